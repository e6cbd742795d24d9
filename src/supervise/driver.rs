//! The supervisor's loop. It turns signals and children into events, and actions into system calls.

use std::time::Instant;

use libc::{SIGCHLD, SIGKILL, SIGTERM};
use nix::errno::Errno;
use tracing::{debug, info, warn};

use super::command::SupervisedCommand;
use super::early_unlock::EarlyUnlock;
use super::leftovers::Leftovers;
use super::machine::{Action, Cause, Event, Machine, Notice, TICK};
use super::trial::TrialRunner;
use crate::lock::{End, Held, OwnRecord};
use crate::log::{Pump, Tail};
use crate::os::processes::is_init;
use crate::os::signal_names::SignalName;
use crate::os::terminal::Terminal;
use crate::os::text::Seconds;
use crate::plan::Supervision;
use crate::process::{Descendants, Search, SignalReceiver, reaper};
use crate::report::{Failure, Result};
use crate::sys;
use crate::sys::process::{Change, Children, Ending};
use crate::sys::signal;
use crate::sys::signal::{Arrival, Signal, SignalSet};

/// After this many failures in a row, the command's status is not to be had.
const MOST_WAIT_FAILURES: u32 = 100;
const WAITING_WITH_LOCK: &str =
    "so we wait for that to end, since with -o our exit would free the lock too soon; add CAP_KILL, or leave out -o";

pub struct Driver<'a> {
    machine: Machine<'a>,
    policy: &'a Supervision,
    command: SupervisedCommand<'a>,
    leftovers: Leftovers,
    /// `None` once it has finished its work.
    pump: Option<Pump>,
    early_unlock: EarlyUnlock<'a>,
    /// `None` unless the revision has yet to become current, or stands in.
    trial: Option<TrialRunner<'a>>,
    /// Why we have stopped the revision, if we have.
    trial_failure: Option<Failure>,
    lock: Option<&'a Held>,
    /// What to show if the command fails.
    tail: Option<Tail>,
    /// As PID 1, we may not kill the command. Our exit will.
    has_given_up: bool,
    exit_status: Option<u8>,
}

impl<'a> Driver<'a> {
    pub fn new(
        command: SupervisedCommand<'a>,
        policy: &'a Supervision,
        pump: Option<Pump>,
        lock: Option<&'a Held>,
        search: Search,
        tail: Option<Tail>,
        trial: Option<TrialRunner<'a>>,
    ) -> Self {
        Self {
            machine: Machine::new(policy, trial.as_ref().and_then(TrialRunner::policy), is_init(), Instant::now()),
            policy,
            leftovers: Leftovers::new(policy.drain, Descendants::of(&command.child.watch, search)),
            command,
            pump,
            early_unlock: lock.zip(policy.unlock_port.as_ref()).map_or(EarlyUnlock::Off, EarlyUnlock::AwaitingStop),
            lock,
            tail,
            trial,
            trial_failure: None,
            has_given_up: false,
            exit_status: None,
        }
    }

    pub fn drive(mut self) -> Result<u8> {
        let mut receiver = SignalReceiver::new(SignalSet::ALL);
        let (mut arrival, mut wait_failures) = (None, 0);

        loop {
            let reaped = self.react(arrival);
            if let Some(status) = self.exit_status {
                self.outlast_descendants();
                // When PID 1 exits, the kernel ends the rest.
                if self.machine.owns_leftovers() && !is_init() {
                    self.leftovers.descendants.warn_of_survivors("the command");
                }
                if status != 0
                    && self.end_needs_explaining()
                    && let Some(tail) = &self.tail
                {
                    tail.report(status);
                }
                return self.command.start_failure.or(self.trial_failure).map_or(Ok(status), Err);
            }

            wait_failures = if reaped.is_err() && !self.machine.command_has_ended() { wait_failures + 1 } else { 0 };
            if wait_failures > MOST_WAIT_FAILURES {
                reaped.map_err(|error| Failure::system("wait for the command", error))?;
            }
            let must_poll = wait_failures > 0 || matches!(self.early_unlock, EarlyUnlock::Watching(..));
            let next_look = must_poll.then(|| Instant::now() + TICK);
            let pump_restart = self.pump.as_ref().and_then(Pump::restart_time);
            let deadline =
                [next_look, pump_restart, self.machine.wake_time(Instant::now())].into_iter().flatten().min();
            arrival = receiver.next(deadline, self.command.child.start_pipe());
        }
    }

    fn record(&self) -> Option<&'a OwnRecord> {
        self.lock?.record.as_ref()
    }

    /// When PID 1 exits, the kernel closes its files before it kills the rest. With `-o`, a successor would then overlap.
    fn must_outlast_descendants(&self) -> bool {
        is_init() && self.lock.is_some_and(Held::is_ours_alone)
    }

    fn outlast_descendants(&self) {
        if self.must_outlast_descendants() && sys::process::has(Children::All) {
            warn!("unable to end all that the command started, {WAITING_WITH_LOCK}");
            reaper::outlast(Children::All, None);
        }
    }

    /// Does all that is due after a wake-up. The error is waitpid's.
    fn react(&mut self, arrival: Option<Arrival>) -> nix::Result<()> {
        if self.command.check_start() {
            self.handle(Event::Started);
        }
        // Children come first, so that a signal meets the command's present state.
        let reaped = self.reap(arrival.as_ref().map_or(SignalSet::NONE, |arrival| SignalSet::of(arrival.signal)));
        let is_idle = arrival.is_none();
        if let Some(arrival) = arrival.filter(|arrival| arrival.signal != SIGCHLD) {
            let reached_command = self.command.has_also_received(&arrival);
            self.handle(Event::Signal { signal: arrival.signal, reached_command });
        }
        if let Some(pump) = &mut self.pump {
            pump.restart_if_due();
        }
        self.collect_from_trial();
        if !self.machine.is_writing_revision() {
            self.early_unlock.unlock_if_free(self.pump.as_ref());
        }
        let event = match self.machine.command_has_ended() {
            true => {
                let processes =
                    self.machine.owns_leftovers() && !self.has_given_up && self.leftovers.descendants.remain();
                Event::Remaining { pump: self.pump.is_some(), processes }
            }
            false => Event::Woke { is_idle },
        };
        self.handle(event);
        // A child that could not be started sends no signal.
        self.collect_from_trial();
        reaped
    }

    fn collect_from_trial(&mut self) {
        if let Some(event) = self.trial.as_mut().and_then(TrialRunner::take_event) {
            self.handle(event);
        }
    }

    /// `taken` has the signal that we have taken, and have yet to handle.
    fn reap(&mut self, taken: SignalSet) -> nix::Result<()> {
        let collected = reaper::collect_all(|orphan| {
            if self.policy.parentage.announces_reaped_orphans {
                warn!("reaped the orphan PID {orphan}");
            }
        });
        self.pump.take_if(|pump| pump.has_finished());
        match self.command.child.watch.take_change() {
            Some(Change::Ended(ending)) => self.note_end_of_command(ending, taken),
            Some(Change::Continued) => self.handle(Event::Continued),
            Some(Change::Stopped(signal)) => {
                self.handle(Event::Stopped { signal, on_terminal: Terminal::find().is_some() })
            }
            None => {}
        }
        collected
    }

    fn note_end_of_command(&mut self, ending: Ending, taken: SignalSet) {
        let (status, had_terminal) = (ending.status(), self.command.note_end());
        debug!("the command ended with status {status}");
        let waiting = signal::pending().unwrap_or(SignalSet::NONE).union(taken);
        let actions = self.machine.step(Event::Ended { ending, had_terminal, waiting }, Instant::now());
        let (cause, explains) = (self.machine.cause_of_end(), self.end_needs_explaining());
        // They must be named before they are signalled.
        let left = if explains && self.machine.owns_leftovers() { self.leftovers.names() } else { None };
        self.perform(actions);
        if explains && let Some(Cause::ForeignSignal(signal)) = cause {
            announce_foreign_signal(signal);
        }
        if let Some(names) = left {
            warn!(
                "the command has exited, so we end what it left: {names}; if that is a daemon, run it in the foreground"
            );
        }
        if let Some(record) = self.record() {
            let own_status = self.command.start_failure.as_ref().map(|failure| failure.kind().status());
            let final_status = own_status.unwrap_or(self.machine.final_status(status));
            record.note_end(End {
                ending: if final_status == status { ending } else { Ending::Exited(final_status) },
                was_requested: cause == Some(Cause::Request),
            });
        }
    }

    /// A failed start has a message of its own.
    fn end_needs_explaining(&self) -> bool {
        let is_unexpected = self.machine.cause_of_end().is_some_and(Cause::is_unexpected);
        self.policy.explains_end && is_unexpected && self.command.start_failure.is_none()
    }

    fn handle(&mut self, event: Event) {
        let actions = self.machine.step(event, Instant::now());
        let kills = actions.contains(&Action::Send(SIGKILL));
        self.perform(actions);
        if !(kills && is_init() && self.command.child.watch.send(0) == Err(Errno::EPERM)) {
            return;
        }
        if self.must_outlast_descendants() {
            warn!("unable to kill the command, {WAITING_WITH_LOCK}");
        } else {
            self.has_given_up = true;
            warn!("exiting, so that the kernel kills the command in our place");
            self.note_end_of_command(Ending::Killed(SIGKILL), SignalSet::NONE);
        }
    }

    fn perform(&mut self, actions: Vec<Action>) {
        for action in actions {
            match action {
                Action::Send(signal) => {
                    if signal == SIGTERM && self.policy.grouping.signals_group() {
                        self.leftovers.note_term_for_group();
                    }
                    self.command.send(signal);
                }
                Action::FindDescendants => self.leftovers.find_descendants(),
                Action::SendToDescendants(signal) => {
                    let signalled_group = self.policy.grouping.signals_group().then_some(self.command.child.watch.pid);
                    self.leftovers.send_to_descendants(signal, signalled_group)
                }
                Action::WatchPort => self.early_unlock.watch_if_in_use(),
                Action::RecordStop => {
                    if let Some(record) = self.record() {
                        record.note_stopping();
                    }
                }
                Action::Announce(notice) => self.announce(notice),
                Action::Suspend { signal, asked } => self.command.suspend_with_it(signal, asked),
                Action::TerminateLeftovers => self.leftovers.terminate(),
                Action::SendToLeftovers(signal) => self.leftovers.descendants.send(signal),
                Action::KillLeftovers => self.leftovers.kill(),
                Action::HurryPump => {
                    if let Some(pump) = &self.pump {
                        if !self.machine.owns_leftovers() {
                            pump.warn_of_writers();
                        }
                        pump.hurry();
                    }
                }
                Action::StartCheck => self.in_trial(TrialRunner::start_check),
                Action::KillCheck => self.in_trial(TrialRunner::kill_check),
                Action::NoteUnreadiness(reason) => self.in_trial(|trial| trial.note_unreadiness(reason)),
                Action::WriteCurrent => self.in_trial(TrialRunner::start_write),
                Action::EndTrial => {
                    self.in_trial(TrialRunner::kill_check);
                    self.trial = None;
                }
                Action::Exit(status) => self.exit_status = Some(status),
            }
        }
    }

    fn in_trial(&mut self, act: impl FnOnce(&mut TrialRunner<'a>)) {
        if let Some(trial) = &mut self.trial {
            act(trial);
        }
    }

    fn announce(&mut self, notice: Notice) {
        match notice {
            Notice::StopDelayed(signal) => {
                let delay = Seconds(self.policy.stop_delay.unwrap_or_default());
                info!("holding {} back for {delay}", SignalName(signal));
            }
            Notice::RuntimeOver => {
                let limit = Seconds(self.policy.max_runtime.unwrap_or_default());
                warn!("the command has run for its --max-runtime of {limit}; stopping it");
            }
            Notice::Ready | Notice::Unready => self.in_trial(|trial| trial.announce_readiness(notice == Notice::Ready)),
            Notice::NeverReady => self.trial_failure = self.trial.as_ref().map(|trial| trial.announce_timeout()),
            Notice::NotPassed => self.in_trial(|trial| trial.announce_failure()),
            Notice::CommandOverdue if self.policy.kill_after.is_none() => {
                warn!("the command has not stopped in time; killing it")
            }
            Notice::CommandOverdue => warn!("the command outlived --kill-after; killing it"),
            Notice::StopDuringDrain => debug!("asked to stop, and the command has already ended"),
            Notice::PumpUnfinished => {
                if let Some(pump) = &self.pump {
                    pump.warn_of_unfinished_work();
                }
            }
        }
    }
}

/// Like a shell, we pass over PIPE.
fn announce_foreign_signal(signal: Signal) {
    let hint = match signal {
        libc::SIGPIPE => return,
        libc::SIGKILL => "; the kernel's OOM killer sends that when memory runs out",
        _ => "",
    };
    warn!("the command was killed by {}, which flockinit did not send{hint}", SignalName(signal));
}
