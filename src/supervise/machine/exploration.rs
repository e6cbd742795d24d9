//! Runs the machine through every sequence of events up to a depth, and checks its promises after each step.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use libc::{SIGCONT, SIGHUP, SIGINT, SIGKILL, SIGSTOP, SIGTERM, SIGTSTP, SIGUSR1};

use super::drain::{GRACE, LONGEST_TICK};
use super::events::{Action, Event};
use super::{Cause, Machine};
use crate::plan::{DrainPolicy, Supervision, Suspension};
use crate::sys::process::Ending;
use crate::sys::signal::{Signal, SignalSet};

const DEPTH: usize = 5;
/// Time passes in steps of this length, and each timer is a multiple of it.
const STEP: Duration = LONGEST_TICK;
const STATUS: u8 = 3;
const ENDED: Event = Event::Ended { ending: Ending::Exited(STATUS), had_terminal: false, waiting: SignalSet::NONE };

const fn sent(signal: Signal) -> Event {
    Event::Signal { signal, reached_command: false }
}

const WHILE_RUNNING: [Event; 11] = [
    sent(SIGTERM),
    Event::Signal { signal: SIGINT, reached_command: true },
    sent(SIGHUP),
    sent(SIGUSR1),
    sent(SIGTSTP),
    sent(SIGCONT),
    Event::Stopped { signal: SIGTSTP, on_terminal: true },
    Event::Stopped { signal: SIGSTOP, on_terminal: false },
    Event::Continued,
    Event::Woke { is_idle: true },
    ENDED,
];

const AFTER_THE_END: [Event; 7] = [
    sent(SIGTERM),
    sent(SIGUSR1),
    Event::Woke { is_idle: true },
    Event::Remaining { pump: true, processes: true },
    Event::Remaining { pump: false, processes: true },
    Event::Remaining { pump: true, processes: false },
    Event::Remaining { pump: false, processes: false },
];

/// The machine, and what an observer knows from the events and actions alone.
#[derive(Clone)]
struct World<'a> {
    machine: Machine<'a>,
    policy: &'a Supervision,
    is_init: bool,
    history: Vec<Event>,
    started: Instant,
    now: Instant,
    /// A stop request that is being held back, and since when.
    held: Option<(Signal, Instant)>,
    stop_passed_on_at: Option<Instant>,
    is_out_of_time: bool,
    was_killed: bool,
    is_stopped: bool,
    ended_at: Option<Instant>,
    leftover_terms: usize,
    has_exited: bool,
}

impl World<'_> {
    #[track_caller]
    fn promise(&self, is_kept: bool, promise: &str) {
        assert!(is_kept, "{promise}, after {:#?}", self.history);
    }

    /// This and the next restate the manual, and share no code with the machine.
    fn rewritten(&self, received: Signal) -> Option<Signal> {
        let rules = BTreeMap::from_iter(self.policy.rewrites.iter().copied());
        Some(*rules.get(&received).unwrap_or(&received)).filter(|&sent| sent != 0)
    }

    fn is_stop_request(&self, received: Signal) -> bool {
        let asks = |signal| signal == SIGTERM || signal == SIGINT || self.policy.chosen_stop_signals.contains(signal);
        matches!(self.rewritten(received), Some(sent) if asks(received) || asks(sent))
    }

    fn kill_time(&self) -> Option<Instant> {
        Some(self.stop_passed_on_at? + self.policy.kill_after?)
    }

    fn is_kill_due(&self) -> bool {
        self.kill_time().is_some_and(|time| self.now >= time)
    }

    fn step(&mut self, event: Event) {
        self.history.push(event);
        if matches!(event, Event::Woke { .. } | Event::Remaining { .. }) {
            self.now += STEP;
        }
        let actions = self.machine.step(event, self.now);
        let writes = |action: &Action| matches!(action, Action::RecordStop | Action::Announce(_));
        self.promise(actions.iter().skip_while(|action| !writes(action)).all(writes), "no signal waits for a write");
        if let Event::Ended { .. } = event {
            self.check_cause();
            self.ended_at = Some(self.now);
            if self.held.take().is_some() {
                self.stop_passed_on_at = Some(self.now);
            }
        }
        match self.ended_at {
            None => self.check_while_running(event, &actions),
            Some(ended_at) => self.check_after_the_end(event, &actions, ended_at),
        }
    }

    fn check_cause(&self) {
        let is_request = |event: &Event| matches!(*event, Event::Signal { signal, .. } if self.is_stop_request(signal));
        let cause = match (self.is_out_of_time, self.history.iter().any(is_request)) {
            (true, _) => Cause::OutOfTime,
            (false, true) => Cause::Request,
            (false, false) => Cause::Itself,
        };
        self.promise(self.machine.cause_of_end() == Some(cause), "an end is requested only if someone asked");
    }

    /// The signal that this event must send, CONT and KILL aside, and whether it passes on a stop request.
    fn expected_forward(&mut self, event: Event) -> (Option<Signal>, bool) {
        let is_first = self.held.is_none() && self.stop_passed_on_at.is_none();
        let runtime_is_over = self.policy.max_runtime.is_some_and(|limit| self.now >= self.started + limit);
        match (event, self.held) {
            (Event::Signal { signal, reached_command }, _) => {
                let is_request = self.is_stop_request(signal);
                if is_request && is_first && self.policy.stop_delay.is_some() && !reached_command {
                    self.held = Some((signal, self.now));
                    return (None, false);
                }
                (self.rewritten(signal).filter(|&sent| !reached_command || sent != signal), is_request)
            }
            (Event::Woke { .. }, _) if runtime_is_over && !self.is_out_of_time => {
                self.is_out_of_time = true;
                (self.rewritten(SIGTERM).or(Some(SIGTERM)), true)
            }
            (Event::Woke { .. }, Some((signal, since))) => {
                let is_due = self.now >= since + self.policy.stop_delay.unwrap();
                if is_due { (self.rewritten(signal), true) } else { (None, false) }
            }
            _ => (None, false),
        }
    }

    fn check_while_running(&mut self, event: Event, actions: &[Action]) {
        let was_out_of_time = self.is_out_of_time;
        let (expected, passes_on_stop) = self.expected_forward(event);
        let is_first_from_outside = passes_on_stop && self.stop_passed_on_at.is_none() && !self.is_out_of_time;
        self.promise(actions.contains(&Action::RecordStop) == is_first_from_outside, "a stop is recorded once");
        if passes_on_stop {
            self.held = None;
            self.stop_passed_on_at.get_or_insert(self.now);
        }
        let signals =
            actions.iter().filter_map(|action| if let Action::Send(signal) = action { Some(*signal) } else { None });
        let forwarded: Vec<_> =
            signals.filter(|&signal| expected == Some(signal) || ![SIGCONT, SIGKILL].contains(&signal)).collect();
        self.promise(forwarded == Vec::from_iter(expected), "one arrival is forwarded once");
        self.promise(actions.contains(&Action::WatchPort) == passes_on_stop, "only a stop request leads to an unlock");

        let must_kill = matches!(event, Event::Woke { .. }) && self.is_kill_due() && !self.was_killed;
        self.promise(actions.contains(&Action::Send(SIGKILL)) == must_kill, "KILL comes once, and on time");
        self.was_killed |= must_kill;
        let reaches_descendants = actions.iter().any(|action| matches!(action, Action::SendToDescendants(_)));
        let we_end_it = must_kill || self.is_out_of_time != was_out_of_time;
        self.promise(reaches_descendants == we_end_it, "what we end, and only that, we end whole");
        for (index, action) in actions.iter().enumerate() {
            if let Action::SendToDescendants(signal) = *action {
                let mut since_search = actions[..index].iter().skip_while(|&&action| action != Action::FindDescendants);
                self.promise(since_search.any(|&action| action == Action::Send(signal)), "the command is ended first");
            }
        }

        let is_running = matches!(event, Event::Continued) || must_kill || actions.contains(&Action::Send(SIGCONT));
        self.is_stopped = (self.is_stopped || matches!(event, Event::Stopped { .. })) && !is_running;
        self.promise(!(self.is_stopped && expected == Some(SIGTERM)), "TERM wakes a stopped command");
        let follows_command = self.is_stopped || self.policy.suspension == Suspension::OnSignal;
        for action in actions {
            match action {
                Action::Suspend { .. } => self.promise(follows_command, "we stop only with the command"),
                Action::FindDescendants | Action::SendToDescendants(_) => {}
                Action::Send(_) | Action::WatchPort | Action::RecordStop | Action::Announce(_) => {}
                _ => self.promise(false, "nothing is drained while the command runs"),
            }
        }

        let deadlines = [
            if self.was_killed { None } else { self.kill_time() },
            self.held.map(|(_, since)| since + self.policy.stop_delay.unwrap()),
            if self.is_out_of_time { None } else { self.policy.max_runtime.map(|limit| self.started + limit) },
        ];
        if let Some(deadline) = deadlines.into_iter().flatten().min() {
            let wakes_at = self.machine.wake_time(self.now);
            self.promise(wakes_at.is_some_and(|time| time <= deadline.max(self.now)), "we never sleep past a deadline");
        }
    }

    fn check_after_the_end(&mut self, event: Event, actions: &[Action], ended_at: Instant) {
        let is_request = matches!(event, Event::Signal { signal, .. } if self.is_stop_request(signal));
        let is_repeated_request = is_request && self.stop_passed_on_at.is_some();
        if is_request {
            self.stop_passed_on_at.get_or_insert(self.now);
        }
        let is_overdue = self.now >= ended_at + self.policy.drain.timeout || self.is_kill_due();
        let nothing_remains = matches!(event, Event::Remaining { pump: false, processes: false });
        let owns_leftovers = self.is_init || self.is_out_of_time || self.was_killed;
        for &action in actions {
            match action {
                Action::FindDescendants
                | Action::SendToDescendants(_)
                | Action::Send(_)
                | Action::Suspend { .. }
                | Action::RecordStop
                | Action::WatchPort => {
                    self.promise(false, "a reaped PID is never signalled");
                }
                Action::TerminateLeftovers => {
                    self.leftover_terms += 1;
                    self.promise(self.leftover_terms == 1, "what is left gets one TERM");
                    self.promise(owns_leftovers || self.policy.drain.terminates_group, "others are left alone");
                }
                Action::SendToLeftovers(_) => {
                    self.promise(owns_leftovers && is_repeated_request, "one request is one TERM")
                }
                Action::KillLeftovers => {
                    self.promise(
                        owns_leftovers && is_overdue && self.leftover_terms == 1,
                        "no KILL comes before its time",
                    );
                }
                Action::HurryPump => self.promise(is_overdue, "the pump gets its time"),
                Action::Exit(status) => {
                    self.has_exited = true;
                    self.promise(nothing_remains || is_overdue, "we keep the lock while something remains");
                    self.promise(
                        status == if self.is_out_of_time { 124 } else { STATUS },
                        "the status is the command's",
                    );
                }
                Action::Announce(_) => {}
                _ => self.promise(false, "there is no trial"),
            }
        }
        self.promise(self.has_exited || !nothing_remains, "we exit as soon as nothing remains");
    }

    /// Even if nothing else ever ends, we exit in bounded time once the command has ended and a stop is requested.
    fn check_exit_comes(mut self) {
        if self.ended_at.is_none() {
            self.step(ENDED);
        }
        let mut limit = self.policy.drain.timeout;
        if self.policy.drain.awaits_end_of_output {
            self.step(sent(SIGTERM));
            limit = DrainPolicy::USUAL.timeout;
        }
        let end_of_drain = self.kill_time().map_or(self.now + limit, |time| time.clamp(self.now, self.now + limit));
        while !self.has_exited {
            self.promise(self.now <= end_of_drain + GRACE * 2 + STEP, "an exit always comes");
            self.step(Event::Remaining { pump: true, processes: true });
            self.promise(self.machine.wake_time(self.now).is_some(), "we do not sleep through a drain");
        }
    }

    /// Returns the number of sequences.
    fn explore(&self) -> usize {
        if self.has_exited || self.history.len() == DEPTH {
            return 1;
        }
        if self.history.len() < DEPTH - 1 {
            self.clone().check_exit_comes();
        }
        let events: &[Event] = if self.ended_at.is_none() { &WHILE_RUNNING } else { &AFTER_THE_END };
        let explore_after = |&event: &Event| {
            let mut next = self.clone();
            next.step(event);
            next.explore()
        };
        events.iter().map(explore_after).sum()
    }
}

fn explore(policy: &Supervision, is_init: bool) {
    let started = Instant::now();
    let world = World {
        machine: Machine::new(policy, None, is_init, started),
        policy,
        is_init,
        history: Vec::new(),
        started,
        now: started,
        held: None,
        stop_passed_on_at: None,
        is_out_of_time: false,
        was_killed: false,
        is_stopped: false,
        ended_at: None,
        leftover_terms: 0,
        has_exited: false,
    };
    assert!(world.explore() > 100_000);
}

const SHORT_DRAIN: DrainPolicy = DrainPolicy { timeout: STEP.saturating_mul(3), ..DrainPolicy::USUAL };

#[test]
fn pid_1_keeps_its_promises_with_kill_after_and_rewrites() {
    let rewrites = vec![(SIGHUP, 0), (SIGHUP, SIGTERM), (SIGUSR1, 0)];
    explore(&Supervision { kill_after: Some(STEP * 2), rewrites, ..Supervision::default() }, true);
}

#[test]
fn pid_1_keeps_its_promises_with_every_timer() {
    let policy = Supervision {
        stop_delay: Some(STEP * 2),
        kill_after: Some(STEP),
        max_runtime: Some(STEP * 3),
        chosen_stop_signals: SignalSet::of(SIGUSR1),
        drain: SHORT_DRAIN,
        ..Supervision::default()
    };
    explore(&policy, true);
}

#[test]
fn another_process_keeps_its_promises() {
    let rewrites = vec![(SIGTERM, 0), (SIGINT, SIGHUP)];
    explore(
        &Supervision { max_runtime: Some(STEP * 2), rewrites, drain: SHORT_DRAIN, ..Supervision::default() },
        false,
    );
}

#[test]
fn the_stand_ins_keep_their_promises() {
    let drain = DrainPolicy { terminates_group: true, awaits_end_of_output: true, ..SHORT_DRAIN };
    explore(&Supervision { suspension: Suspension::OnSignal, drain, ..Supervision::default() }, true);
}
