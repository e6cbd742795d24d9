//! The supervisor's loop: turns signals and children into events, and actions into system calls.

use std::time::Duration;

use libc::{SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTSTP, SIGTTIN, SIGTTOU, SIGWINCH};
use nix::errno::Errno;
use nix::unistd::{Pid, getpgid, getpgrp, getpid, getsid};

use super::early_unlock::EarlyUnlock;
use super::machine::{Action, Event, Machine, TICK};
use super::{Terminal, is_init};
use crate::lock::Held;
use crate::output::Pump;
use crate::plan::Supervision;
use crate::report::{self, About, Failure, Result};
use crate::signals::Name;
use crate::sys::process::{self, Change};
use crate::sys::signal::{self, Arrival, Signal, SignalSet};
use crate::sys::time::{nap, now};
use crate::text::cause;

/// After this many failures in a row, the command's status is not to be had.
const MOST_WAIT_FAILURES: u32 = 100;

/// The only place where a supervisor sleeps.
pub fn next_signal(patience: Option<Duration>) -> Option<Arrival> {
    let arrival = signal::take(SignalSet::ALL, patience);
    if !matches!(arrival, Ok(_) | Err(Errno::EAGAIN | Errno::EINTR)) {
        nap(TICK);
    }
    arrival.ok()
}

pub struct Driver<'a> {
    machine: Machine<'a>,
    command: Pid,
    own_group: bool,
    /// Our terminal, if the command's own group is to have it in our place.
    terminal: Option<Terminal>,
    /// None once it has been reaped.
    pump: Option<Pump>,
    early_unlock: EarlyUnlock<'a>,
    status: Option<u8>,
}

impl<'a> Driver<'a> {
    pub fn new(
        command: Pid,
        policy: &'a Supervision,
        terminal: Option<Terminal>,
        pump: Option<Pump>,
        lock: Option<&'a Held>,
    ) -> Self {
        Self {
            machine: Machine::new(policy, is_init()),
            command,
            own_group: policy.signal_group,
            terminal,
            pump,
            early_unlock: EarlyUnlock::new(lock, policy.unlock_port),
            status: None,
        }
    }

    pub fn drive(&mut self) -> Result<u8> {
        let mut arrival = None;
        let mut wait_failures = 0;
        loop {
            // Children first, so that a signal meets the command's present state.
            let reaped = self.reap();
            let is_idle = arrival.is_none();
            if let Some(arrival) = arrival.filter(|arrival: &Arrival| arrival.signal != SIGCHLD) {
                self.handle(Event::Signal { signal: arrival.signal, reached_command: self.reached_command(&arrival) });
            }
            self.early_unlock.unlock_if_free(self.pump.as_ref());
            if self.machine.command_has_ended() {
                // This also finds processes that entered the namespace and are not our children.
                let processes = signal::send_to_namespace(0).is_ok();
                self.handle(Event::Left { pump: self.pump.is_some(), processes });
            } else {
                self.handle(Event::Woke { is_idle });
            }
            if let Some(status) = self.status {
                return Ok(status);
            }

            wait_failures = if reaped.is_err() && !self.machine.command_has_ended() { wait_failures + 1 } else { 0 };
            if wait_failures > MOST_WAIT_FAILURES {
                reaped.map_err(|errno| Failure::system("wait for the command", errno))?;
            }
            let must_poll = wait_failures > 0 || self.early_unlock.is_watching;
            arrival = next_signal(if must_poll { Some(TICK) } else { self.machine.patience(now()) });
        }
    }

    fn reap(&mut self) -> nix::Result<()> {
        while let Some((pid, change)) = process::next_change()? {
            if pid == self.command && !self.machine.command_has_ended() {
                let event = self.event_for(change);
                self.handle(event);
            } else if let Change::Ended(status) = change
                && self.pump.take_if(|pump| pump.pid == pid).is_some()
                && status != 0
            {
                report::warn(
                    About::Nothing,
                    format_args!("the log pump ended with status {}; output is lost", u32::from(status)),
                );
            }
        }
        Ok(())
    }

    fn event_for(&self, change: Change) -> Event {
        match change {
            Change::Stopped(signal) => Event::Stopped { signal, on_terminal: Terminal::find().is_some() },
            Change::Continued => Event::Continued,
            Change::Ended(status) => {
                if let Some(terminal) = &self.terminal {
                    terminal.take_back_from(self.command);
                }
                report::debug(About::Nothing, format_args!("the command ended with status {}", u32::from(status)));
                Event::Ended(status)
            }
        }
    }

    /// A terminal signals a whole process group, except that a hang-up goes to the session leader alone.
    fn reached_command(&self, arrival: &Arrival) -> bool {
        arrival.from_kernel
            && match arrival.signal {
                SIGINT | SIGQUIT | SIGTSTP | SIGTTIN | SIGTTOU | SIGWINCH => true,
                SIGHUP => getsid(None) != Ok(getpid()),
                _ => false,
            }
            && getpgid(Some(self.command)) == Ok(getpgrp())
    }

    fn handle(&mut self, event: Event) {
        for action in self.machine.step(event, now()) {
            match action {
                Action::Send(signal) => self.send(signal),
                Action::WatchPort => self.early_unlock.watch_if_in_use(),
                Action::WarnOfKill => {
                    report::warn(About::Nothing, format_args!("the command outlived --kill-after; killing it"));
                }
                Action::Suspend { signal, asked } => self.suspend(signal, asked),
                Action::SendToNamespace(signal) => drop(signal::send_to_namespace(signal)),
                Action::HurryPump => self.pump.iter().for_each(Pump::hurry),
                Action::Exit(status) => self.status = Some(status),
            }
        }
    }

    fn send(&self, signal: Signal) {
        // A shell's `fg` gives the terminal to our group.
        if signal == SIGCONT
            && let Some(terminal) = self.terminal_to_pass_on()
        {
            terminal.give_to(self.command);
        }
        let sent = match self.own_group.then(|| signal::send_to_group(self.command, signal)) {
            // An empty group means that the command has left it.
            None | Some(Err(Errno::ESRCH)) => signal::send(self.command, signal),
            Some(sent) => sent,
        };
        match sent {
            Ok(()) => report::debug(About::Nothing, format_args!("sent {} to the command", Name(signal))),
            Err(errno) => {
                report::warn(
                    About::Nothing,
                    format_args!("unable to forward {} to the command: {}", Name(signal), cause(errno)),
                );
            }
        }
    }

    fn terminal_to_pass_on(&self) -> Option<&Terminal> {
        self.terminal.as_ref().filter(|terminal| terminal.is_ours())
    }

    /// Stops us, so that the shell sees its job stop. The CONT that wakes us is forwarded as usual.
    fn suspend(&self, stop: Signal, asked: bool) {
        // `fg` sends no CONT to a running job, so the command finds out by touching the terminal.
        if stop != SIGTSTP && self.terminal_to_pass_on().is_some() {
            return self.send(SIGCONT);
        }
        let _ = signal::send(getpid(), stop);
        let _ = signal::unblock(SignalSet::of(stop)).and_then(signal::set_mask);
        let was_stopped = signal::discard(SignalSet::of(SIGCONT));
        // If we cannot stop, as PID 1 cannot, there is no shell to undo a Ctrl-Z that only the
        // command's group got.
        if was_stopped {
            let _ = signal::send(getpid(), SIGCONT);
        } else if self.own_group && stop == SIGTSTP && !asked {
            self.send(SIGCONT);
        }
    }
}
