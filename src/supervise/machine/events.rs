//! What the driver tells the machine, and what the machine asks of the driver.

use std::time::Duration;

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
    Exit(u8),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Notice {
    StopDelayed(Signal),
    RuntimeOver,
    CommandOverdue,
    StopDuringDrain,
    PumpUnfinished,
}
