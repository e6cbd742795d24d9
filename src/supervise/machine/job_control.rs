//! Whether the command is stopped, and whether we should stop with it or wake it up.

use libc::{SIGCONT, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU};

use super::events::Action;
use crate::plan::Suspension;
use crate::sys::signal::Signal;

#[derive(Clone, Copy)]
enum CommandState {
    Running,
    Stopped {
        signal: Signal,
        on_terminal: bool,
    },
    /// It is stopped, and we have already answered that by stopping too.
    StoppedWithUs,
}

/// What the signals that we have forwarded ask for.
#[derive(Clone, Copy, PartialEq)]
enum Wish {
    Nothing,
    Suspension,
    /// A stopped process does not act on TERM, so the next stop is answered with CONT.
    WakeUp,
}

#[derive(Clone, Copy)]
pub struct JobControl {
    suspension: Suspension,
    command: CommandState,
    wish: Wish,
}

impl JobControl {
    pub fn new(suspension: Suspension) -> Self {
        Self { suspension, command: CommandState::Running, wish: Wish::Nothing }
    }

    /// What follows the forwarding of this signal, whatever it was rewritten to.
    pub fn after_forwarding(&self, received: Signal) -> Option<Action> {
        (self.suspension == Suspension::OnSignal && suspends(received))
            .then_some(Action::Suspend { signal: SIGSTOP, asked: true })
    }

    /// `sent` is `None` for a signal that is dropped.
    pub fn note_signal(&mut self, sent: Option<Signal>) {
        let asks_for_suspension =
            self.suspension == Suspension::WithCommand && sent.is_some_and(suspends) && self.wish != Wish::WakeUp;
        if sent == Some(SIGCONT) {
            self.note_running();
        } else if asks_for_suspension {
            self.wish = Wish::Suspension;
        }
    }

    pub fn note_running(&mut self) {
        self.command = CommandState::Running;
        if self.wish == Wish::Suspension {
            self.wish = Wish::Nothing;
        }
    }

    pub fn note_stopped(&mut self, signal: Signal, on_terminal: bool) -> Option<Action> {
        self.command = CommandState::Stopped { signal, on_terminal };
        if self.wish == Wish::WakeUp { self.wake_up() } else { None }
    }

    /// Continues the command now if it is stopped, and otherwise if it turns out to be.
    pub fn wake_up(&mut self) -> Option<Action> {
        if matches!(self.command, CommandState::Running) {
            self.wish = Wish::WakeUp;
            return None;
        }
        (self.command, self.wish) = (CommandState::Running, Wish::Nothing);
        Some(Action::Send(SIGCONT))
    }

    /// The signal to stop ourselves with, if we should.
    pub fn due_suspension(&self) -> Option<Signal> {
        let asked = self.wish == Wish::Suspension;
        match (self.suspension, self.command) {
            (Suspension::OnSignal, _) => None,
            // Some programs answer Ctrl-Z by tidying up and sending themselves STOP. We use TSTP for
            // that, because the kernel ignores it where no shell could continue us.
            (_, CommandState::Stopped { signal: SIGSTOP, on_terminal }) => (on_terminal && asked).then_some(SIGTSTP),
            (_, CommandState::Stopped { signal, on_terminal }) => (on_terminal || asked).then_some(signal),
            (_, CommandState::Running | CommandState::StoppedWithUs) => None,
        }
    }

    pub fn suspend_if_due(&mut self) -> Option<Action> {
        let action = Action::Suspend { signal: self.due_suspension()?, asked: self.wish == Wish::Suspension };
        if matches!(self.command, CommandState::Stopped { .. }) {
            self.command = CommandState::StoppedWithUs;
        }
        self.wish = Wish::Nothing;
        Some(action)
    }
}

fn suspends(signal: Signal) -> bool {
    matches!(signal, SIGTSTP | SIGTTIN | SIGTTOU)
}
