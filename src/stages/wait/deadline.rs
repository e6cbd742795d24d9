//! The one deadline that covers all the waits, and the failures that it leads to.

use std::time::Duration;

use super::awaited::Awaited;
use crate::os::clock::now;
use crate::os::text::Seconds;
use crate::plan::Patience;
use crate::report::{Failure, Kind};

pub struct Deadline {
    patience: Patience,
    started: Duration,
    conflict_status: u8,
}

impl Deadline {
    pub fn start(patience: Patience, conflict_status: u8) -> Self {
        Self { patience, started: now(), conflict_status }
    }

    pub fn allows_waiting(&self) -> bool {
        self.patience != Patience::None
    }

    pub fn elapsed(&self) -> Duration {
        now().saturating_sub(self.started)
    }

    pub fn moment(&self) -> Option<Duration> {
        match self.patience {
            Patience::Limited(limit) => Some(self.started + limit),
            Patience::None | Patience::Unlimited => None,
        }
    }

    pub fn has_passed(&self) -> bool {
        self.moment().is_some_and(|moment| now() >= moment)
    }

    pub fn conflict(&self, awaited: Awaited, obstacle: &str) -> Failure {
        let attempt = format_args!("unable to get {awaited} at once");
        Failure::new(Kind::Conflict(self.conflict_status), awaited.about(), attempt, obstacle)
            .with_hint(format_args!("give --timeout in place of --nonblock to wait for it"))
    }

    pub fn timeout(&self, awaited: Awaited, obstacle: &str) -> Failure {
        let waited = self.elapsed();
        let attempt = format_args!("timed out after {} waiting for {awaited}", Seconds(waited));
        Failure::new(Kind::Timeout(self.conflict_status, waited), awaited.about(), attempt, obstacle)
            .with_hint(format_args!("see to that, or raise --timeout"))
    }
}
