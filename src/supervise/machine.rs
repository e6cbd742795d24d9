//! What a supervisor does about each event. This makes no system calls.

use std::time::Duration;

use libc::{SIGCONT, SIGINT, SIGKILL, SIGSTOP, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU};

use crate::plan::Supervision;
use crate::sys::signal::Signal;

/// How often we look for what sends us no signal, while there is any such thing.
pub const TICK: Duration = Duration::from_millis(10);
/// How long the pump gets to finish, and killed processes to die. Only a hung disk takes that long.
const GRACE: Duration = Duration::from_secs(1);

pub enum Event {
    /// `reached_command` if the terminal sent it to the command as well.
    Signal {
        signal: Signal,
        reached_command: bool,
    },
    Stopped {
        signal: Signal,
        on_terminal: bool,
    },
    Continued,
    Ended(u8),
    /// We woke up while the command is there. `is_idle` if no signal was pending.
    Woke {
        is_idle: bool,
    },
    /// We woke up after it ended, and these are left.
    Left {
        pump: bool,
        processes: bool,
    },
}

#[derive(Debug, PartialEq)]
pub enum Action {
    /// To the command, or to its group.
    Send(Signal),
    /// The command is about to be asked to stop.
    WatchPort,
    WarnOfKill,
    /// Stop ourselves, because job control stopped the command. `asked` if we were told to as well.
    Suspend {
        signal: Signal,
        asked: bool,
    },
    SendToNamespace(Signal),
    HurryPump,
    Exit(u8),
}

#[derive(Clone, Copy)]
enum State {
    Running,
    /// The command was asked to stop.
    Stopping {
        kill_at: Option<Duration>,
    },
    /// The command has ended, and others may end by themselves until the deadline.
    Draining {
        status: u8,
        deadline: Duration,
    },
    /// The rest was killed.
    Reaping {
        status: u8,
        deadline: Duration,
    },
}

pub struct Machine<'a> {
    policy: &'a Supervision,
    is_init: bool,
    state: State,
    stopped_by: Option<Signal>,
    /// Whether the command stopped on a terminal. None if it runs, or we have stopped with it.
    unanswered_stop: Option<bool>,
    /// We passed on a request to suspend, and no CONT since.
    asked_to_suspend: bool,
    /// We sent TERM, and have not followed it with CONT.
    term_needs_cont: bool,
}

impl<'a> Machine<'a> {
    pub fn new(policy: &'a Supervision, is_init: bool) -> Self {
        Self {
            policy,
            is_init,
            state: State::Running,
            stopped_by: None,
            unanswered_stop: None,
            asked_to_suspend: false,
            term_needs_cont: false,
        }
    }

    pub fn command_has_ended(&self) -> bool {
        matches!(self.state, State::Draining { .. } | State::Reaping { .. })
    }

    /// How long we may sleep if no signal comes.
    pub fn patience(&self, now: Duration) -> Option<Duration> {
        match self.state {
            State::Draining { .. } | State::Reaping { .. } => Some(TICK),
            _ if self.suspension().is_some() => Some(Duration::ZERO),
            State::Running => None,
            State::Stopping { kill_at } => kill_at.map(|kill_at| kill_at.saturating_sub(now)),
        }
    }

    pub fn step(&mut self, event: Event, now: Duration) -> Vec<Action> {
        let mut actions = Vec::new();
        match event {
            Event::Left { pump, processes } => self.drain(pump, processes, now, &mut actions),
            // Its id may belong to another process by now.
            _ if self.command_has_ended() => {}
            Event::Signal { signal, reached_command } => self.forward(signal, reached_command, now, &mut actions),
            Event::Stopped { signal, on_terminal } => {
                (self.stopped_by, self.unanswered_stop) = (Some(signal), Some(on_terminal));
                if self.term_needs_cont {
                    self.wake_for_term(&mut actions);
                }
            }
            Event::Continued => (self.stopped_by, self.asked_to_suspend) = (None, false),
            Event::Ended(status) => {
                let status = if self.policy.successful_statuses.contains(&status) { 0 } else { status };
                self.state = State::Draining { status, deadline: now + self.policy.drain_timeout };
                if self.is_init {
                    actions.push(Action::SendToNamespace(SIGTERM));
                    actions.push(Action::SendToNamespace(SIGCONT));
                }
            }
            Event::Woke { is_idle } => {
                if matches!(self.state, State::Stopping { kill_at: Some(kill_at) } if now >= kill_at) {
                    self.state = State::Stopping { kill_at: None };
                    actions.push(Action::WarnOfKill);
                    actions.push(Action::Send(SIGKILL));
                    self.stopped_by = None;
                }
                // Only when idle, because stopping would throw away a pending CONT and strand a TERM.
                if is_idle && let Some(signal) = self.suspension() {
                    self.unanswered_stop = None;
                    actions.push(Action::Suspend { signal, asked: std::mem::take(&mut self.asked_to_suspend) });
                }
            }
        }
        actions
    }

    fn forward(&mut self, received: Signal, reached_command: bool, now: Duration, actions: &mut Vec<Action>) {
        let sent = self.policy.rewrites.iter().rfind(|(from, _)| *from == received).map_or(received, |(_, to)| *to);
        if sent == 0 {
            return;
        }
        if matches!(received, SIGTERM | SIGINT) || matches!(sent, SIGTERM | SIGINT) {
            actions.push(Action::WatchPort);
            if matches!(self.state, State::Running) {
                self.state = State::Stopping { kill_at: self.policy.kill_after.map(|delay| now + delay) };
            }
        }
        if !reached_command || sent != received {
            actions.push(Action::Send(sent));
        }
        if received == SIGTERM || sent == SIGTERM {
            self.term_needs_cont = true;
            if self.stopped_by.is_some() {
                self.wake_for_term(actions);
            }
        } else if matches!(sent, SIGTSTP | SIGTTIN | SIGTTOU) {
            self.asked_to_suspend = true;
        } else if sent == SIGCONT {
            (self.stopped_by, self.asked_to_suspend) = (None, false);
        }
    }

    fn wake_for_term(&mut self, actions: &mut Vec<Action>) {
        (self.stopped_by, self.term_needs_cont) = (None, false);
        actions.push(Action::Send(SIGCONT));
    }

    /// The signal to stop ourselves with, if it was job control that stopped the command.
    fn suspension(&self) -> Option<Signal> {
        let on_terminal = self.unanswered_stop?;
        match self.stopped_by? {
            // Some programs answer Ctrl-Z by tidying up and sending themselves STOP. We never do:
            // the kernel ignores only the other stop signals where no shell could continue us.
            SIGSTOP => (on_terminal && self.asked_to_suspend).then_some(SIGTSTP),
            signal => (on_terminal || self.asked_to_suspend).then_some(signal),
        }
    }

    fn drain(&mut self, pump: bool, processes: bool, now: Duration, actions: &mut Vec<Action>) {
        let (State::Draining { status, deadline } | State::Reaping { status, deadline }) = self.state else { return };
        let is_done = !pump && !processes;
        if !is_done && now < deadline {
            return;
        }
        if is_done || matches!(self.state, State::Reaping { .. }) {
            actions.push(Action::Exit(status));
        } else if pump && now < deadline + GRACE {
            // Before the KILL, which would take the pump and its last lines too.
            actions.push(Action::HurryPump);
        } else if self.is_init {
            self.state = State::Reaping { status, deadline: now + GRACE };
            actions.push(Action::SendToNamespace(SIGKILL));
        } else {
            actions.push(Action::Exit(status));
        }
    }
}

/// Orders of events that real processes cannot be made to produce on demand.
#[cfg(test)]
mod tests {
    use super::*;

    const START: Duration = Duration::ZERO;

    fn signal(signal: Signal) -> Event {
        Event::Signal { signal, reached_command: false }
    }

    #[test]
    fn a_stop_that_overtakes_term_is_continued() {
        let policy = Supervision::default();
        let mut machine = Machine::new(&policy, true);
        assert_eq!(machine.step(signal(SIGTERM), START), [Action::WatchPort, Action::Send(SIGTERM)]);
        assert_eq!(
            machine.step(Event::Stopped { signal: SIGSTOP, on_terminal: false }, START),
            [Action::Send(SIGCONT)]
        );
    }

    #[test]
    fn a_cont_that_overtakes_our_own_stop_cancels_it() {
        let policy = Supervision::default();
        for (is_continued, expected) in
            [(false, vec![Action::Suspend { signal: SIGTSTP, asked: true }]), (true, vec![])]
        {
            let mut machine = Machine::new(&policy, false);
            machine.step(signal(SIGTSTP), START);
            assert_eq!(machine.step(Event::Stopped { signal: SIGTSTP, on_terminal: false }, START), []);
            assert_eq!(machine.step(Event::Woke { is_idle: false }, START), []);
            if is_continued {
                assert_eq!(machine.step(signal(SIGCONT), START), [Action::Send(SIGCONT)]);
            }
            assert_eq!(machine.step(Event::Woke { is_idle: true }, START), expected);
            assert_eq!(machine.patience(START), None);
        }
    }

    #[test]
    fn nothing_is_sent_to_a_command_that_was_reaped() {
        let policy = Supervision { kill_after: Some(TICK), ..Supervision::default() };
        let mut machine = Machine::new(&policy, false);
        machine.step(signal(SIGTERM), START);
        assert_eq!(machine.step(Event::Ended(3), START), []);
        assert_eq!(machine.step(signal(SIGTERM), START), []);
        assert_eq!(machine.step(Event::Woke { is_idle: true }, GRACE), []);
    }

    #[test]
    fn a_hung_pump_and_unkillable_processes_do_not_keep_us() {
        let policy = Supervision { drain_timeout: START, ..Supervision::default() };
        let mut machine = Machine::new(&policy, true);
        let left = || Event::Left { pump: true, processes: true };
        machine.step(Event::Ended(3), START);
        assert_eq!(machine.step(left(), START), [Action::HurryPump]);
        assert_eq!(machine.step(left(), GRACE), [Action::SendToNamespace(SIGKILL)]);
        assert_eq!(machine.step(left(), GRACE * 2), [Action::Exit(3)]);
    }
}
