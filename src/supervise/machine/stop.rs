//! How far a request to stop has come: `--stop-delay`, then `--kill-after`.

use std::time::{Duration, Instant};

use crate::sys::signal::Signal;

#[derive(Clone, Copy, PartialEq)]
pub enum Stop {
    NotRequested,
    /// We have received this signal, and hold it back.
    Delayed {
        signal: Signal,
        until: Instant,
    },
    /// The request has been passed on.
    Requested {
        kill_at: Option<Instant>,
    },
    /// The time for KILL has come.
    Overdue,
}

impl Stop {
    pub fn is_passed_on(self) -> bool {
        matches!(self, Self::Requested { .. } | Self::Overdue)
    }

    /// Only the first request that is passed on starts the clock.
    pub fn note_passed_on(&mut self, kill_after: Option<Duration>, now: Instant) {
        if !self.is_passed_on() {
            *self = Self::Requested { kill_at: kill_after.map(|delay| now + delay) };
        }
    }

    /// Returns true once, when the time for KILL has come.
    pub fn becomes_overdue(&mut self, now: Instant) -> bool {
        let is_due = matches!(*self, Self::Requested { kill_at: Some(kill_at) } if now >= kill_at);
        if is_due {
            *self = Self::Overdue;
        }
        is_due
    }

    pub fn next_deadline(self) -> Option<Instant> {
        match self {
            Self::Delayed { until, .. } => Some(until),
            Self::Requested { kill_at } => kill_at,
            Self::NotRequested | Self::Overdue => None,
        }
    }
}
