//! The supervisor's loop. It turns signals and children into events, and actions into system calls.

use std::time::Instant;

use libc::{SIGCHLD, SIGINT, SIGTERM};
use tracing::{debug, info, warn};

use super::command::SupervisedCommand;
use super::early_unlock::EarlyUnlock;
use super::end::{Requests, announce_foreign_signal};
use super::leftovers::Leftovers;
use super::machine::{Action, Event, Machine, Notice, TICK};
use crate::lock::{End, Held, OwnRecord};
use crate::log::{Pump, Tail};
use crate::os::clock::earlier;
use crate::os::processes::is_init;
use crate::os::signal_names::SignalName;
use crate::os::terminal::Terminal;
use crate::os::text::Seconds;
use crate::plan::Supervision;
use crate::process::{Descendants, Inbox, Search, reaper};
use crate::report::{Failure, Result};
use crate::sys::process::{Change, Ending};
use crate::sys::signal::{self, Arrival, Signal, SignalSet};

/// After this many failures in a row, the command's status is not to be had.
const MOST_WAIT_FAILURES: u32 = 100;

pub struct Driver<'a> {
    machine: Machine<'a>,
    policy: &'a Supervision,
    command: SupervisedCommand<'a>,
    leftovers: Leftovers,
    /// `None` once it has finished its work.
    pump: Option<Pump>,
    early_unlock: EarlyUnlock<'a>,
    record: Option<&'a OwnRecord>,
    requests: Requests,
    /// What to show if the command fails.
    tail: Option<Tail>,
    /// Whether the command has ended without being asked to.
    has_ended_by_itself: bool,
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
    ) -> Self {
        Self {
            machine: Machine::new(policy, is_init(), Instant::now()),
            policy,
            leftovers: Leftovers::new(policy.drain, Descendants::of(&command.child.watch, search)),
            command,
            pump,
            early_unlock: EarlyUnlock::new(lock, policy.unlock_port.as_ref()),
            record: lock.and_then(|lock| lock.record.as_ref()),
            requests: Requests::NONE,
            tail,
            has_ended_by_itself: false,
            exit_status: None,
        }
    }

    pub fn drive(mut self) -> Result<u8> {
        let mut inbox = Inbox::new(SignalSet::ALL);
        let (mut arrival, mut wait_failures) = (None, 0);

        loop {
            let reaped = self.react(arrival);
            if let Some(status) = self.exit_status {
                // When PID 1 exits, the kernel ends the rest.
                if self.machine.owns_leftovers() && !is_init() {
                    self.leftovers.descendants.warn_of_survivors("the command");
                }
                if let Some(tail) = self.tail.filter(|_| self.has_ended_by_itself && status != 0) {
                    tail.report(status);
                }
                return self.command.start_failure.map_or(Ok(status), Err);
            }

            wait_failures = if reaped.is_err() && !self.machine.command_has_ended() { wait_failures + 1 } else { 0 };
            if wait_failures > MOST_WAIT_FAILURES {
                reaped.map_err(|error| Failure::system("wait for the command", error))?;
            }
            let must_poll = wait_failures > 0 || self.early_unlock.is_watching();
            let next_look = must_poll.then(|| Instant::now() + TICK);
            let pump_restart = self.pump.as_ref().and_then(Pump::restart_time);
            let deadline = earlier(earlier(next_look, pump_restart), self.machine.wake_time(Instant::now()));
            arrival = inbox.next(deadline, self.command.child.start_pipe());
        }
    }

    /// Does all that is due after a wake-up. The error is waitpid's.
    fn react(&mut self, arrival: Option<Arrival>) -> nix::Result<()> {
        if let Some(arrival) = &arrival {
            self.note_signal(arrival.signal);
        }
        self.command.check_start();
        // Children come first, so that a signal meets the command's present state.
        let reaped = self.reap();
        let is_idle = arrival.is_none();
        if let Some(arrival) = arrival.filter(|arrival| arrival.signal != SIGCHLD) {
            let reached_command = self.command.has_also_received(&arrival);
            self.handle(Event::Signal { signal: arrival.signal, reached_command });
        }
        self.pump.iter_mut().for_each(Pump::restart_if_due);
        self.early_unlock.unlock_if_free(self.pump.as_ref());
        let event = match self.machine.command_has_ended() {
            true => {
                let processes = self.machine.owns_leftovers() && self.leftovers.descendants.remain();
                Event::Remaining { pump: self.pump.is_some(), processes }
            }
            false => Event::Woke { is_idle },
        };
        self.handle(event);
        reaped
    }

    fn note_signal(&mut self, signal: Signal) {
        self.requests.known_signals = self.requests.known_signals.with(signal);
        if self.machine.is_request_from_outside(signal) {
            self.requests.note_stop_request(Instant::now());
        }
    }

    fn reap(&mut self) -> nix::Result<()> {
        let collected = reaper::collect_all(|orphan| {
            if self.policy.parentage.announces_reaped_orphans {
                warn!("reaped the orphan PID {orphan}");
            }
        });
        self.pump.take_if(|pump| pump.has_finished());
        match self.command.child.watch.take_change() {
            Some(Change::Ended(ending)) => self.note_end_of_command(ending),
            Some(Change::Continued) => self.handle(Event::Continued),
            Some(Change::Stopped(signal)) => {
                self.handle(Event::Stopped { signal, on_terminal: Terminal::find().is_some() })
            }
            None => {}
        }
        collected
    }

    fn note_end_of_command(&mut self, ending: Ending) {
        let status = ending.status();
        let by_ctrl_c = self.command.note_end() && status == Ending::Killed(SIGINT).status();
        debug!("the command ended with status {status}");
        // A signal that was sent to both of us can end the command before we have taken our own.
        signal::pending().unwrap_or(SignalSet::NONE).iter().for_each(|signal| self.note_signal(signal));
        let is_out_of_time = self.machine.has_run_out_of_time();
        let was_requested = by_ctrl_c || (self.requests.explain(ending, Instant::now()) && !is_out_of_time);
        self.has_ended_by_itself = !was_requested && !is_out_of_time && self.command.start_failure.is_none();

        let is_explained = self.policy.explains_end && self.has_ended_by_itself;
        let left = if is_explained && self.machine.owns_leftovers() { self.leftovers.names() } else { None };
        self.handle(Event::Ended { status, by_ctrl_c });
        if is_explained
            && let Ending::Killed(signal) = ending
            && !self.requests.known_signals.contains(signal)
        {
            announce_foreign_signal(signal);
        }
        if let Some(names) = left {
            warn!(
                "the command has exited, so we end what it left: {names}; if that is a daemon, run it in the foreground"
            );
        }
        if let Some(record) = self.record {
            let own_status = self.command.start_failure.as_ref().map(|failure| failure.kind().status());
            let final_status = own_status.unwrap_or(self.machine.final_status(status));
            record.note_end(End {
                ending: if final_status == status { ending } else { Ending::Exited(final_status) },
                was_requested,
            });
        }
    }

    fn handle(&mut self, event: Event) {
        for action in self.machine.step(event, Instant::now()) {
            match action {
                Action::Send(signal) => {
                    if signal == SIGTERM && self.policy.grouping.signals_group() {
                        self.leftovers.note_term_for_group();
                    }
                    self.requests.known_signals = self.requests.known_signals.with(signal);
                    self.command.send(signal);
                }
                Action::FindDescendants => self.leftovers.find_descendants(),
                Action::SendToDescendants(signal) => {
                    let signalled_group = self.policy.grouping.signals_group().then_some(self.command.child.watch.pid);
                    self.leftovers.send_to_descendants(signal, signalled_group)
                }
                Action::WatchPort => self.early_unlock.watch_if_in_use(),
                Action::RecordStop => {
                    if let Some(record) = self.record {
                        record.note_stopping();
                    }
                }
                Action::Announce(notice) => announce(notice, self.policy),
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
                Action::Exit(status) => self.exit_status = Some(status),
            }
        }
    }
}

fn announce(notice: Notice, policy: &Supervision) {
    match notice {
        Notice::StopDelayed(signal) => {
            let delay = Seconds(policy.stop_delay.unwrap_or_default());
            info!("holding {} back for {delay}", SignalName(signal));
        }
        Notice::RuntimeOver => {
            let limit = Seconds(policy.max_runtime.unwrap_or_default());
            warn!("the command has run for its --max-runtime of {limit}; stopping it");
        }
        Notice::CommandOverdue => warn!("the command outlived --kill-after; killing it"),
        Notice::StopDuringDrain => {
            debug!("asked to stop, and the command has already ended");
        }
        Notice::PumpUnfinished => {
            warn!("the log pump did not finish in time, so the last lines may be lost");
        }
    }
}
