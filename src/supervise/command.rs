//! The command while we supervise it: its start, its signals, its process group and its terminal.

use std::path::PathBuf;
use std::time::Duration;

use libc::{SIGCONT, SIGTSTP, SIGTTIN, SIGTTOU};
use nix::errno::Errno;
use nix::poll::PollFlags;
use nix::unistd::{chdir, getpgrp, getpid};
use tracing::{debug, warn};

use crate::os::descriptors;
use crate::os::errors::SystemError;
use crate::os::process_name::OriginalName;
use crate::os::processes::is_init;
use crate::os::signal_names::SignalName;
use crate::os::terminal::{self, Terminal};
use crate::os::text::show;
use crate::plan::Grouping;
use crate::process::{Child, NEEDS_CAP_KILL};
use crate::program::Launch;
use crate::report::{Failure, Result};
use crate::sys::signal::{self, Arrival, Signal, SignalSet};
use crate::sys::signal_state::SignalState;

pub struct SupervisedCommand<'a> {
    pub child: Child,
    program: PathBuf,
    pub start_failure: Option<Failure>,
    name: Option<OriginalName>,
    grouping: Grouping,
    /// Our terminal, if the command's own group is to have it in our place.
    terminal: Option<&'a Terminal>,
    /// These were pending just after the fork, so a terminal may have sent them before there was a child.
    early_signals: SignalSet,
    signals: SignalState,
}

impl<'a> SupervisedCommand<'a> {
    pub fn spawn(mut launch: Launch<'a>, terminal: Option<&'a Terminal>, name: Option<OriginalName>) -> Result<Self> {
        launch.terminal = terminal.filter(|terminal| terminal.is_ours());
        let (program, grouping, signals) = (launch.program.name.clone(), launch.grouping, launch.signals);
        let child = launch.spawn()?;
        descriptors::close_inherited_channels();
        // If we cannot know, a signal that arrives twice is better than one that is lost.
        let early_signals = signal::pending().unwrap_or(SignalSet::ALL);
        Ok(Self { child, program, start_failure: None, name, grouping, terminal, early_signals, signals })
    }

    /// Returns true once, when the exec has succeeded. This never blocks. If poll fails, `note_end` learns the truth.
    pub fn check_start(&mut self) -> bool {
        let has_news = |pipe| descriptors::is_ready(pipe, PollFlags::POLLIN, Duration::ZERO) == Ok(true);
        if !self.child.start_pipe().is_some_and(has_news) {
            return false;
        }
        self.start_failure = self.child.check_start().err();
        if self.start_failure.is_none() {
            finish_start_up(self.name.as_ref());
            let program = show(&self.program);
            debug!(command = %program, "started {program} as PID {}", self.child.watch.pid);
        }
        self.start_failure.is_none()
    }

    /// Call this when it has been reaped. Returns whether its own group had the terminal.
    pub fn note_end(&mut self) -> bool {
        self.check_start();
        if let Err(failure) = self.child.check_start() {
            self.start_failure = Some(failure);
        }
        let Some(terminal) = self.terminal.filter(|terminal| terminal.belongs_to(self.child.watch.pid)) else {
            return false;
        };
        terminal.give_to(getpgrp());
        true
    }

    /// Whether the terminal has sent this to the command too.
    pub fn has_also_received(&mut self, arrival: &Arrival) -> bool {
        let came_early = self.early_signals.contains(arrival.signal);
        self.early_signals = self.early_signals.without(arrival.signal);
        !came_early && terminal::has_also_signalled(self.child.watch.pid, arrival)
    }

    pub fn send(&self, signal: Signal) {
        let mut is_for_group = self.grouping.signals_group();
        // A shell's `fg` gives the terminal to our group, and the whole of the command's group needs it.
        if signal == SIGCONT
            && let Some(terminal) = self.terminal_to_pass_on()
        {
            terminal.give_to(self.child.watch.pid);
            is_for_group = true;
        }
        let sent = match is_for_group.then(|| self.child.watch.send_to_group(signal)) {
            // There is no such group if the command has left it, or has yet to make its session.
            None | Some(Err(Errno::ESRCH)) => self.child.watch.send(signal),
            Some(sent) => sent,
        };
        let name = SignalName(signal);
        match sent {
            Ok(()) => debug!("sent {name} to the command"),
            Err(Errno::EPERM) => {
                warn!("unable to forward {name} to the command: {}; {NEEDS_CAP_KILL}", Errno::EPERM.text())
            }
            Err(errno) => warn!("unable to forward {name} to the command: {}", errno.text()),
        }
    }

    fn terminal_to_pass_on(&self) -> Option<&Terminal> {
        self.terminal.filter(|terminal| terminal.is_ours())
    }

    /// Stops us, so that the shell sees its job stop. The CONT that wakes us is forwarded as usual.
    pub fn suspend_with_it(&self, stop: Signal, asked: bool) {
        // Stopping would throw away a CONT that has come already.
        if signal::pending().is_ok_and(|pending| pending.contains(SIGCONT)) {
            return;
        }
        // `fg` sends no CONT to a running job, so the command finds out by touching the terminal.
        if matches!(stop, SIGTTIN | SIGTTOU) && self.terminal_to_pass_on().is_some() {
            return self.send(SIGCONT);
        }
        // The terminal has stopped only the command's own group. A shell goes on waiting until the rest
        // of its job stops too: a pipeline's other commands, or the script that started us.
        let stands_in_for_terminal = self.terminal.is_some() && !asked;
        // If we cannot stop, as PID 1 cannot, there is no shell to undo a Ctrl-Z.
        if !self.stop_ourselves(stop, stands_in_for_terminal && !is_init()) && stands_in_for_terminal && stop == SIGTSTP
        {
            self.send(SIGCONT);
        }
    }

    /// Returns whether we did stop, which the CONT that woke us shows.
    fn stop_ourselves(&self, stop: Signal, with_our_group: bool) -> bool {
        let sent = if with_our_group { signal::send_to_own_group(stop) } else { signal::send(getpid(), stop) };
        let stopped = sent.and_then(|()| self.signals.while_allowing(SignalSet::of(stop), drop));
        // If a call was refused, the caller's fallback keeps the command running.
        stopped.and_then(|()| signal::pending()).is_ok_and(|pending| pending.contains(SIGCONT))
    }
}

/// Lets go of the working directory, and takes back our name.
pub fn finish_start_up(name: Option<&OriginalName>) {
    if let Err(errno) = chdir(c"/") {
        Failure::system("leave the working directory", errno).warn("it cannot be unmounted");
    }
    if let Some(Err(errno)) = name.map(OriginalName::restore) {
        Failure::system("restore the process name", errno).warn("--started will not pass");
    }
}
