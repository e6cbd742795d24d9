//! Why the command ended. That decides what the log and the holder record say about it.

use std::time::{Duration, Instant};

use crate::sys::process::Ending;
use crate::sys::signal::{Signal, SignalSet};

/// A command may take this long to act on a stop request. kube-apiserver can take over a minute.
const LONGEST_STOP: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    Request,
    MaxRuntime,
    /// A signal that did not come through us.
    ForeignSignal(Signal),
    Itself,
}

impl Cause {
    pub fn is_unexpected(self) -> bool {
        matches!(self, Self::ForeignSignal(_) | Self::Itself)
    }
}

#[derive(Clone, Copy)]
pub struct SignalHistory {
    /// The signals that we have received or sent.
    known: SignalSet,
    last_stop_request: Option<Instant>,
}

impl SignalHistory {
    pub const EMPTY: Self = Self { known: SignalSet::NONE, last_stop_request: None };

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
