//! What the driver tells the machine, what the machine asks of the driver, and why the command ended.

use std::time::{Duration, Instant};

use crate::sys::process::Ending;
use crate::sys::signal::{Signal, SignalSet};

/// How often we look at something that sends us no signal, while there is any such thing.
pub const TICK: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug)]
pub enum Event {
    /// `reached_command` is true if the terminal sent it to the command as well.
    Signal {
        signal: Signal,
        reached_command: bool,
    },
    Stopped {
        signal: Signal,
        on_terminal: bool,
    },
    Continued,
    /// The command's exec has succeeded.
    Started,
    /// The check that `StartCheck` asked for has ended.
    Checked {
        has_passed: bool,
    },
    /// The write that `WriteCurrent` asked for has ended.
    Written(WriteOutcome),
    Ended {
        ending: Ending,
        /// Whether its own group had the terminal, so that we got none of the terminal's signals.
        had_terminal: bool,
        /// The signals whose events are yet to come. One that was sent to both of us may have ended it.
        waiting: SignalSet,
    },
    /// We woke up while the command is there. `is_idle` is true if no signal was pending.
    Woke {
        is_idle: bool,
    },
    /// We woke up after the command ended. This says what is still there.
    Remaining {
        pump: bool,
        processes: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WriteOutcome {
    Done,
    /// The file is as it was.
    Failed,
    /// The writer was killed.
    Unknown,
}

/// Why a revision is not ready.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unreadiness {
    Failed,
    /// The last success is too old.
    Lapsed,
    Paused,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    /// To the command, or to its group.
    Send(Signal),
    /// We are about to end the command ourselves. From now on, its descendants are the left-over processes.
    FindDescendants,
    /// To those that were found. It follows `Send`, or a script would see its child end, and go on.
    SendToDescendants(Signal),
    /// The command is about to be asked to stop, so its port may come free.
    WatchPort,
    /// Note in the holder record that a stop request has been passed on.
    RecordStop,
    Announce(Notice),
    /// Stop ourselves, so that a shell sees its job stop. `asked` is true if we got the signal too.
    Suspend {
        signal: Signal,
        asked: bool,
    },
    /// Send TERM and CONT to the left-over processes that have not had TERM from us.
    TerminateLeftovers,
    /// This and the next are asked for only of PID 1, or after `FindDescendants`.
    SendToLeftovers(Signal),
    KillLeftovers,
    HurryPump,
    /// Try each `--ready` once.
    StartCheck,
    KillCheck,
    /// Keep this for the next message about readiness.
    NoteUnreadiness(Unreadiness),
    /// Make the revision the current one.
    WriteCurrent,
    /// Kill any check, and no longer show the revision as one that may yet serve.
    EndTrial,
    Exit(u8),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Notice {
    StopDelayed(Signal),
    RuntimeOver,
    Ready,
    Unready,
    /// The unready time has added up to `--ready-timeout`.
    NeverReady,
    /// A stop request or the command's end has failed the trial.
    NotPassed,
    CommandOverdue,
    StopDuringDrain,
    PumpUnfinished,
}

/// A command may take this long to act on a stop request. kube-apiserver can take over a minute.
const LONGEST_STOP: Duration = Duration::from_secs(120);

/// Why the command ended. That decides what the log and the holder record say about it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    Request,
    /// `--max-runtime` or `--ready-timeout`.
    OutOfTime,
    /// A signal that did not come through us.
    ForeignSignal(Signal),
    Itself,
}

impl Cause {
    pub fn is_unexpected(self) -> bool {
        matches!(self, Self::ForeignSignal(_) | Self::Itself)
    }
}

#[derive(Clone, Copy, Default)]
pub struct SignalHistory {
    /// The signals that we have received or sent.
    known: SignalSet,
    last_stop_request: Option<Instant>,
}

impl SignalHistory {
    pub fn note(&mut self, signal: Signal) {
        self.known = self.known.with(signal);
    }

    pub fn note_stop_request(&mut self, now: Instant) {
        self.last_stop_request = Some(now);
    }

    /// A request that the command survived explains neither a crash nor an exit that comes much later.
    pub fn cause_of(&self, ending: Ending, now: Instant) -> Cause {
        match (ending, self.last_stop_request) {
            (Ending::Killed(signal), _) if !self.known.contains(signal) => Cause::ForeignSignal(signal),
            (Ending::Killed(_), Some(_)) => Cause::Request,
            (Ending::Exited(_), Some(asked)) if now <= asked + LONGEST_STOP => Cause::Request,
            _ => Cause::Itself,
        }
    }
}
