//! What a supervisor does about each event. Nothing in this folder makes a system call.

mod drain;
mod events;
#[cfg(test)]
mod exploration;
mod job_control;
#[cfg(test)]
mod scenarios;
mod stop;
mod trial;
#[cfg(test)]
mod trial_exploration;

use std::time::{Duration, Instant};

use libc::{SIGINT, SIGKILL, SIGTERM};

use self::drain::Drain;
use self::events::SignalHistory;
use self::job_control::JobControl;
use self::stop::Stop;
use self::trial::{Progress, Trial};
use crate::os::clock::earlier;
use crate::plan::Supervision;
use crate::sys::process::Ending;
use crate::sys::signal::Signal;

pub use events::{Action, Cause, Event, Notice, TICK, Unreadiness, WriteOutcome};
pub use trial::{EVIDENCE_LIFETIME, TrialPolicy};

/// As in timeout(1).
pub const OUT_OF_TIME: u8 = 124;
/// Without `--kill-after`, a revision that we stop gets this long. No kubelet will kill it, and another waits for its lock.
const UNREADY_KILL_AFTER: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq)]
enum Runtime {
    Unlimited,
    Until(Instant),
    /// We have set about ending the command.
    Exceeded,
}

/// It forwards signals while the command runs, and then hands over to the drain.
#[derive(Clone)]
pub struct Machine<'a> {
    policy: &'a Supervision,
    /// As PID 1, or once we have set about ending the command, what it leaves is ours to end.
    owns_leftovers: bool,
    runtime: Runtime,
    stop: Stop,
    job_control: JobControl,
    signals: SignalHistory,
    /// `None` unless a revision is being checked.
    trial: Option<Trial>,
    /// `None` until the command has been reaped. After that, its id may belong to another process.
    ended: Option<(Cause, Drain)>,
}

impl<'a> Machine<'a> {
    pub fn new(policy: &'a Supervision, trial: Option<TrialPolicy>, is_init: bool, now: Instant) -> Self {
        Self {
            policy,
            owns_leftovers: is_init,
            runtime: policy.max_runtime.map_or(Runtime::Unlimited, |limit| Runtime::Until(now + limit)),
            stop: Stop::NotRequested,
            job_control: JobControl::new(policy.suspension),
            signals: SignalHistory::default(),
            trial: trial.map(|policy| Trial::new(policy, now)),
            ended: None,
        }
    }

    pub fn command_has_ended(&self) -> bool {
        self.ended.is_some()
    }

    /// The writer shares the lock, which must not be released before the write is over.
    pub fn is_writing_revision(&self) -> bool {
        self.trial.is_some_and(|trial| trial.is_writing())
    }

    pub fn cause_of_end(&self) -> Option<Cause> {
        self.ended.map(|(cause, _)| cause)
    }

    pub fn owns_leftovers(&self) -> bool {
        self.owns_leftovers
    }

    /// The status to exit with, if the command has this one.
    pub fn final_status(&self, status: u8) -> u8 {
        match self.runtime {
            Runtime::Exceeded => OUT_OF_TIME,
            _ if self.policy.successful_statuses.contains(&status) => 0,
            _ => status,
        }
    }

    /// When we must wake if no signal comes.
    pub fn wake_time(&self, now: Instant) -> Option<Instant> {
        let for_command = match (&self.ended, self.runtime) {
            // The pump's exit wakes us, but that of a process from outside does not.
            (Some((_, drain)), _) => drain.has_sent_term().then_some(now + TICK),
            _ if self.job_control.due_suspension().is_some() => Some(now),
            (None, Runtime::Until(end)) => earlier(Some(end), self.stop.next_deadline()),
            (None, _) => self.stop.next_deadline(),
        };
        earlier(for_command, self.trial.and_then(|trial| trial.wake_time(now)))
    }

    pub fn step(&mut self, event: Event, now: Instant) -> Vec<Action> {
        let mut actions = Vec::new();
        match (&mut self.ended, event) {
            (Some((_, drain)), Event::Remaining { pump, processes }) => {
                self.stop.becomes_overdue(now);
                drain.tick(pump, processes, self.stop, now, &mut actions);
            }
            (Some((_, drain)), Event::Signal { signal, .. }) => {
                let leftovers_had_term = drain.has_sent_term();
                actions.extend(self.receive_during_drain(signal, leftovers_had_term, now));
            }
            (Some(_), _)
            | (None, Event::Remaining { .. } | Event::Started | Event::Checked { .. } | Event::Written(_)) => {}
            (None, Event::Signal { signal, reached_command }) => {
                self.note_arrival(signal, now);
                self.receive(signal, reached_command, now, &mut actions);
                actions.extend(self.job_control.after_forwarding(signal));
            }
            (None, Event::Stopped { signal, on_terminal }) => {
                actions.extend(self.job_control.note_stopped(signal, on_terminal));
            }
            (None, Event::Continued) => self.job_control.note_running(),
            (None, Event::Woke { is_idle }) => {
                self.meet_deadlines(now, &mut actions);
                // Stopping would throw away a pending CONT, and leave a pending TERM unanswered.
                if is_idle {
                    actions.extend(self.job_control.suspend_if_due());
                }
            }
            (None, Event::Ended { ending, had_terminal, waiting }) => {
                for signal in waiting.iter() {
                    self.note_arrival(signal, now);
                }
                self.end(ending, had_terminal, now, &mut actions);
            }
        }
        self.follow_trial(event, now, &mut actions);
        for action in &actions {
            if let Action::Send(signal) = *action {
                self.signals.note(signal);
            }
        }
        // A write may block on a hung volume, so every signal goes first.
        actions.sort_by_key(|action| matches!(action, Action::RecordStop | Action::Announce(_) | Action::EndTrial));
        actions
    }

    fn follow_trial(&mut self, event: Event, now: Instant, actions: &mut Vec<Action>) {
        let is_disturbed = self.ended.is_some() || self.stop != Stop::NotRequested;
        let Some(trial) = &mut self.trial else { return };
        match trial.step(event, is_disturbed, now, actions) {
            Progress::GoesOn => return,
            Progress::Over => {}
            Progress::TimedOut => {
                self.stop.note_passed_on(self.policy.kill_after.or(Some(UNREADY_KILL_AFTER)), now);
                self.stop_command(Notice::NeverReady, now, actions);
            }
        }
        self.trial = None;
        actions.push(Action::EndTrial);
    }

    fn note_arrival(&mut self, signal: Signal, now: Instant) {
        self.signals.note(signal);
        if self.policy.is_stop_request(signal) {
            self.signals.note_stop_request(now);
        }
    }

    fn end(&mut self, ending: Ending, had_terminal: bool, now: Instant, actions: &mut Vec<Action>) {
        let by_ctrl_c = had_terminal && ending.status() == Ending::Killed(SIGINT).status();
        let cause = match self.runtime {
            _ if by_ctrl_c => Cause::Request,
            Runtime::Exceeded => Cause::OutOfTime,
            Runtime::Unlimited | Runtime::Until(_) => self.signals.cause_of(ending, now),
        };
        if by_ctrl_c || matches!(self.stop, Stop::Delayed { .. }) {
            self.stop.note_passed_on(self.policy.kill_after, now);
        }
        let status = self.final_status(ending.status());
        self.ended = Some((cause, Drain::begin(self.policy.drain, self.owns_leftovers, status, now, actions)));
    }

    fn receive(&mut self, signal: Signal, reached_command: bool, now: Instant, actions: &mut Vec<Action>) {
        let is_first_request = self.stop == Stop::NotRequested && self.policy.is_stop_request(signal);
        match self.policy.stop_delay {
            // What a terminal has sent to the command cannot be held back.
            Some(delay) if is_first_request && !reached_command => {
                self.stop = Stop::Delayed { signal, until: now + delay };
                actions.push(Action::Announce(Notice::StopDelayed(signal)));
            }
            _ => self.forward(signal, self.policy.rewrite(signal), reached_command, now, actions),
        }
    }

    fn forward(
        &mut self,
        received: Signal,
        sent: Option<Signal>,
        reached_command: bool,
        now: Instant,
        actions: &mut Vec<Action>,
    ) {
        self.job_control.note_signal(sent);
        let Some(sent) = sent else { return };
        let was_stopping = self.stop.is_passed_on();
        if self.policy.is_stop_request(received) || self.policy.stop_signals().contains(sent) {
            self.stop.note_passed_on(self.policy.kill_after, now);
            actions.push(Action::WatchPort);
        }
        if !reached_command || sent != received {
            actions.push(Action::Send(sent));
        }
        let needs_answer = self.policy.chosen_stop_signals.with(SIGTERM);
        if needs_answer.contains(received) || needs_answer.contains(sent) {
            actions.extend(self.job_control.wake_up());
        }
        if self.stop.is_passed_on() && !was_stopping && self.runtime != Runtime::Exceeded {
            actions.push(Action::RecordStop);
        }
    }

    fn meet_deadlines(&mut self, now: Instant, actions: &mut Vec<Action>) {
        if matches!(self.runtime, Runtime::Until(end) if now >= end) {
            self.stop_command(Notice::RuntimeOver, now, actions);
        } else if let Stop::Delayed { signal, until } = self.stop
            && now >= until
        {
            self.forward(signal, self.policy.rewrite(signal), false, now, actions);
        }
        if self.stop.becomes_overdue(now) {
            self.owns_leftovers = true;
            actions.extend([
                Action::FindDescendants,
                Action::Send(SIGKILL),
                Action::SendToDescendants(SIGKILL),
                Action::Announce(Notice::CommandOverdue),
            ]);
            self.job_control.note_running();
        }
    }

    /// Sends a stop request of our own.
    fn stop_command(&mut self, notice: Notice, now: Instant, actions: &mut Vec<Action>) {
        (self.runtime, self.owns_leftovers) = (Runtime::Exceeded, true);
        // `--rewrite TERM:0` drops the requests of others, and not our own.
        let signal = self.policy.rewrite(SIGTERM).unwrap_or(SIGTERM);
        actions.push(Action::FindDescendants);
        self.forward(SIGTERM, Some(signal), false, now, actions);
        actions.extend([Action::SendToDescendants(signal), Action::Announce(notice)]);
    }

    /// The drain's TERM answers the first stop request, since many servers take a second as "exit now".
    fn receive_during_drain(&mut self, signal: Signal, leftovers_had_term: bool, now: Instant) -> Option<Action> {
        let sent = self.policy.rewrite(signal)?;
        if !self.policy.is_stop_request(signal) {
            None
        } else if self.stop == Stop::NotRequested {
            self.stop.note_passed_on(self.policy.kill_after, now);
            Some(Action::Announce(Notice::StopDuringDrain))
        } else {
            (self.owns_leftovers && leftovers_had_term).then_some(Action::SendToLeftovers(sent))
        }
    }
}
