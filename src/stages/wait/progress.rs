//! Shows what we wait for: to people in messages, and to `--started` in the process name.

use std::time::Duration;

use tracing::Level;

use super::awaited::Awaited;
use crate::os::clock::now;
use crate::os::process_name::{OriginalName, Stage};
use crate::os::text::Seconds;
use crate::report::{self, Failure};

enum Name {
    /// The plan leaves our name alone.
    Kept,
    Replaced(OriginalName),
    /// The kernel refused to change it, which matters only if we have to wait.
    Refused(nix::Error),
}

pub struct Progress {
    name: Name,
    /// When we announced the present wait. `None` between waits.
    waiting_since: Option<Duration>,
}

impl Progress {
    pub fn new(shows_in_process_name: bool) -> Self {
        let name = match shows_in_process_name {
            true => OriginalName::replace_with(Stage::Starting).map_or_else(Name::Refused, Name::Replaced),
            false => Name::Kept,
        };
        Self { name, waiting_since: None }
    }

    pub fn is_waiting(&self) -> bool {
        self.waiting_since.is_some()
    }

    pub fn show_in_name(&self, stage: Stage) {
        let shown = match self.name {
            Name::Kept => Ok(()),
            Name::Replaced(_) => stage.show(),
            Name::Refused(errno) => Err(errno),
        };
        if let Err(errno) = shown {
            report::warn_of(&Failure::system("set the process name", errno), "--started may not see this wait");
        }
    }

    pub fn announce_wait(&mut self, awaited: Awaited, obstacle: &dyn Fn() -> String) {
        self.waiting_since = Some(now());
        self.show_in_name(awaited.stage());
        if report::is_enabled(Level::INFO) {
            report::info(awaited.about(), format_args!("waiting for {awaited}: {}", obstacle()));
        }
    }

    /// Says how long the wait took, if there was one.
    pub fn announce_success(&mut self, awaited: Awaited) {
        if let Some(since) = self.waiting_since.take() {
            let took = now().saturating_sub(since);
            report::info_after_wait(awaited.about(), took, format_args!("got {awaited} after {}", Seconds(took)));
        }
    }

    /// The name to go back to once the command has started.
    pub fn into_original_name(self) -> Option<OriginalName> {
        match self.name {
            Name::Replaced(name) => Some(name),
            Name::Kept | Name::Refused(_) => None,
        }
    }
}
