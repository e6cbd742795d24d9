//! Shows what we wait for: to people in messages, and to `--started` in the process name.

use std::fmt::{self, Display, Formatter};
use std::path::Path;
use std::time::{Duration, Instant};

use tracing::{Level, enabled, info};

use crate::os::process_name::{OriginalName, Stage};
use crate::os::sockets::Port;
use crate::os::text::{Seconds, show};
use crate::plan::Dependency;
use crate::report::{Failure, Subject};

/// The pause before the next change of reason is announced starts at this, and doubles up to ten minutes.
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);

/// The last reason that we gave for the present wait.
struct Reason {
    text: String,
    given: Instant,
    pause: Duration,
}

pub struct Progress {
    reason: Option<Reason>,
    /// `None` if the plan leaves our name alone. A refusal to change it matters only if we have to wait.
    name: Option<nix::Result<OriginalName>>,
    /// The present wait, and when we announced it. `None` between waits.
    wait: Option<(Stage, Instant)>,
}

impl Progress {
    pub fn new(shows_in_process_name: bool) -> Self {
        let name = shows_in_process_name.then(|| OriginalName::replace_with(Stage::Starting));
        Self { reason: None, name, wait: None }
    }

    pub fn is_waiting(&self) -> bool {
        self.wait.is_some()
    }

    /// Ends the wait for a lock or a turn, if that is the present one.
    pub fn announce_start_after(&mut self, awaited: Awaited) {
        if self.wait.is_some_and(|(stage, _)| stage == awaited.stage()) {
            // Otherwise a start that then hangs on a file would pass for one that is still on standby.
            self.show_in_name(Stage::Starting);
            self.announce_success(awaited);
        }
    }

    pub fn show_in_name(&self, stage: Stage) {
        if let Some(Err(errno)) = self.name.clone().map(|replaced| replaced.and_then(|_| stage.show())) {
            Failure::system("set the process name", errno).warn("--started may not see this wait");
        }
    }

    pub fn announce_wait(&mut self, awaited: Awaited, obstacle: impl Fn() -> String) {
        self.wait = Some((awaited.stage(), Instant::now()));
        if enabled!(Level::INFO) {
            self.give_reason(awaited, "waiting", obstacle(), FIRST_PAUSE);
        }
    }

    /// Says so if the reason for the wait has changed, but ever more seldom, since some reasons change at each try.
    pub fn note_obstacle(&mut self, awaited: Awaited, obstacle: &str) {
        if let Some(last) = self.reason.take_if(|last| last.text != obstacle && last.given.elapsed() >= last.pause) {
            self.give_reason(awaited, "still waiting", obstacle.to_owned(), LONGEST_PAUSE.min(last.pause * 2));
        }
    }

    fn give_reason(&mut self, awaited: Awaited, state: &str, text: String, pause: Duration) {
        let subject = awaited.subject();
        info!(lock = subject.lock(), path = subject.path(), "{state} for {awaited}: {text}");
        self.reason = Some(Reason { text, given: Instant::now(), pause });
    }

    /// Says how long the wait took, if there was one.
    pub fn announce_success(&mut self, awaited: Awaited) {
        if let Some((_, since)) = self.wait.take() {
            let (subject, took) = (awaited.subject(), Seconds(since.elapsed()));
            info!(lock = subject.lock(), path = subject.path(), waited = took.number(), "got {awaited} after {took}");
        }
    }

    /// Ends a wait for what has not come, since another wait takes its place.
    pub fn abandon_wait(&mut self) {
        self.wait = None;
    }

    /// The name to go back to once the command has started.
    pub fn into_original_name(self) -> Option<OriginalName> {
        self.name?.ok()
    }
}

/// The thing that a wait is for.
#[derive(Clone, Copy)]
pub enum Awaited<'a> {
    /// With its position among the `--wait-for` options.
    Dependency(usize, &'a Dependency),
    Lock(&'a Path),
    /// A revision's number, and its lock.
    Turn(i64, &'a Path),
    Port(&'a Port),
    /// Its position among the steps, and its name.
    Step(usize, &'a str),
}

impl Awaited<'_> {
    pub fn subject(self) -> Subject {
        match self {
            Self::Lock(path) | Self::Turn(_, path) => Subject::Lock(path.into()),
            Self::Dependency(_, dependency) => {
                dependency.endpoint.path().map_or(Subject::Nothing, |path| Subject::File(path.into()))
            }
            _ => Subject::Nothing,
        }
    }

    pub fn stage(self) -> Stage {
        match self {
            Self::Dependency(index, _) => Stage::Dependency(index),
            Self::Lock(_) => Stage::Lock,
            Self::Turn(..) => Stage::Turn,
            Self::Port(port) => Stage::Port(port.number),
            Self::Step(index, _) => Stage::Step(index),
        }
    }
}

impl Display for Awaited<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match *self {
            Self::Dependency(_, dependency) => dependency.name.fmt(out),
            Self::Lock(path) => write!(out, "the lock {}", show(path)),
            Self::Turn(number, _) => write!(out, "revision {number}'s turn"),
            Self::Port(port) => port.fmt(out),
            Self::Step(_, text) => write!(out, "the step {text}"),
        }
    }
}
