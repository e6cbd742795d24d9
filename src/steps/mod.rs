//! Runs the steps in the order written, with the lock held. The first that fails stops the start.

mod copy;
mod file_steps;
mod helper;
mod permissions;
mod place;
mod selection;
mod source;
mod transfer;

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tracing::{debug, info};

use self::copy::Copier;
use self::helper::Helper;
use self::place::{Done, StepError};
use self::selection::{LockFiles, expand};
use crate::lock::Held;
use crate::os::files;
use crate::os::text::{Seconds, show};
use crate::plan::{Job, Lock, Plan, Step, StepAction};
use crate::report::{Failure, Kind, Result};
use crate::wait::{Awaited, Waiter};

pub use selection::is_pattern;

/// A step that takes longer is named.
const SLOW: Duration = Duration::from_millis(1500);

pub fn run_all(plan: &Plan, lock: Option<&Held>, waiter: &mut Waiter) -> Result<()> {
    if plan.steps.is_empty() {
        return Ok(());
    }
    // A wait may have come before the first step, and a helper can do what our own steps refuse to.
    let check_lock = || lock.map_or(Ok(()), Held::check_is_in_place);
    check_lock()?;
    waiter.signals.install_handlers()?;
    let note_step = |text| {
        if let Some(record) = lock.and_then(|lock| lock.record.as_ref()) {
            record.note_step(text);
        }
    };
    waiter.signals.while_deferring_endings(|| {
        for (index, step) in plan.steps.iter().enumerate() {
            let awaited = Awaited::Step(index, &step.text);
            waiter.progress.show_in_name(awaited.stage());
            note_step(Some(&step.text));
            let running = RunningStep { awaited, waiter, started: Instant::now(), is_announced: Cell::new(false) };
            run(step, plan, lock, &running).and_then(|()| check_lock()).map_err(|failure| blame(step, failure))?;
            running.announce_end();
        }
        note_step(None);
        Ok(())
    })?;
    waiter.signals.drop_held_back();
    Ok(())
}

fn run(step: &Step, plan: &Plan, held: Option<&Held>, running: &RunningStep) -> Result<()> {
    let (lock, may_go_on) = (LockFiles(plan.lock.as_ref()), || running.check_time());
    let for_each =
        |pattern, act: &dyn Fn(&Path) -> Done| for_each_match(pattern, lock, |path| may_go_on().map(|()| act(path))?);
    may_go_on()?;
    match &step.action {
        StepAction::MakeDirectory(path) => file_steps::make_directory(path).map_err(|error| error.explain(path)),
        StepAction::Touch(path) => file_steps::touch(path).map_err(|error| error.explain(path)),
        StepAction::ChangeMode(mode, pattern) => for_each(pattern, &|path| file_steps::change_mode(*mode, path)),
        StepAction::Remove(pattern) => for_each(pattern, &|path| file_steps::remove(path, lock)),
        StepAction::Copy(step) => Copier { step, lock, may_go_on: &may_go_on }.run(),
        StepAction::Run(command) => {
            let kill_after = if let Job::Supervise(_, policy) = &plan.job { policy.kill_after } else { None };
            let helper = Helper { command, step: running.awaited, lock: held, kill_after };
            helper.run(running.waiter, running.started + SLOW, || running.announce_if_slow())
        }
    }
}

/// Fails as this step would with the files as they are. A helper is the caller's to judge.
pub fn check(step: &Step, lock: Option<&Lock>) -> Result<()> {
    let lock = LockFiles(lock);
    match &step.action {
        StepAction::MakeDirectory(path) => file_steps::check_make_directory(path).map_err(|error| error.explain(path)),
        StepAction::Touch(path) => file_steps::check_touch(path).map_err(|error| error.explain(path)),
        StepAction::ChangeMode(_, pattern) => for_each_match(pattern, lock, file_steps::check_change_mode),
        StepAction::Remove(pattern) => for_each_match(pattern, lock, |path| file_steps::check_remove(path, lock)),
        StepAction::Copy(step) => copy::check(step, lock),
        StepAction::Run(_) => Ok(()),
    }
}

/// The paths that this step would change, with the files as they are.
pub fn paths_written_by(step: &Step, lock: Option<&Lock>) -> Vec<PathBuf> {
    let lock = LockFiles(lock);
    match &step.action {
        StepAction::MakeDirectory(path) | StepAction::Touch(path) => {
            path.ancestors().filter(|name| name.file_name().is_some() && !name.exists()).map(Path::to_owned).collect()
        }
        StepAction::ChangeMode(_, pattern) | StepAction::Remove(pattern) => {
            expand(pattern, lock).unwrap_or_default().into_iter().filter(|path| files::is_taken(path)).collect()
        }
        StepAction::Copy(step) => copy::paths_written_by(step, lock),
        StepAction::Run(_) => Vec::new(),
    }
}

/// Names the step in its failure.
pub fn blame(step: &Step, failure: Failure) -> Failure {
    match failure.kind() {
        Kind::Timeout(..) | Kind::Stopped(_) => failure,
        _ => failure.during(format!("the step {} failed", step.text)),
    }
}

fn for_each_match(pattern: &Path, lock: LockFiles, act: impl Fn(&Path) -> Done) -> Result<()> {
    for path in expand(pattern, lock).map_err(|error| error.explain(pattern))? {
        match act(&path) {
            Err(error @ (StepError::System(_) | StepError::Refused(_))) if path != pattern => {
                return Err(error.explain(&path).during(show(&path)));
            }
            done => done.map_err(|error| error.explain(&path))?,
        }
    }
    Ok(())
}

struct RunningStep<'a> {
    awaited: Awaited<'a>,
    waiter: &'a Waiter,
    started: Instant,
    is_announced: Cell<bool>,
}

impl RunningStep<'_> {
    /// Fails after a stop request, or past the deadline.
    fn check_time(&self) -> Result<()> {
        self.announce_if_slow();
        self.waiter.signals.check_for_ending()?;
        let deadline = &self.waiter.deadline;
        if deadline.has_passed() { Err(deadline.timeout(self.awaited, "it is not done")) } else { Ok(()) }
    }

    fn announce_if_slow(&self) {
        if self.started.elapsed() >= SLOW && !self.is_announced.replace(true) {
            info!("{} is still running after {}", self.awaited, Seconds(self.started.elapsed()));
        }
    }

    fn announce_end(&self) {
        match Seconds(self.started.elapsed()) {
            took if took.0 >= SLOW => info!(waited = took.number(), "{} took {took}", self.awaited),
            _ => debug!("{} is done", self.awaited),
        }
    }
}
