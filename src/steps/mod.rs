//! Runs the steps in the order written, with the lock held. The first that fails stops the start.

mod copy;
mod file_steps;
mod helper;
mod permissions;
mod place;
mod selection;
mod source;

use std::cell::Cell;
use std::path::Path;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use tracing::{debug, info};

use self::copy::Copier;
use self::helper::Helper;
use self::selection::{LockFiles, expand};
use crate::diagnose::{Forecast, Prediction};
use crate::lock::Held;
use crate::os::text::{Seconds, show};
use crate::plan::{Lock, Plan, Step, StepAction};
use crate::report::{Failure, Kind, Result, Subject};
use crate::wait::{Awaited, Waiter};

pub use copy::copy_content;
pub use permissions::{CAPABILITIES, SELINUX_LABEL, keep_attribute};
pub use place::{Done, refuse};

/// A step that takes longer is named.
const SLOW: Duration = Duration::from_millis(1500);

pub fn run_all(plan: &Plan, lock: Option<&Held>, waiter: &mut Waiter) -> Result<()> {
    if plan.steps.is_empty() {
        return Ok(());
    }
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
            run(step, plan, lock, &running).and_then(|()| check_lock(lock)).map_err(|failure| blame(step, failure))?;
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
    let for_each_match = |pattern: &Path, act: &dyn Fn(&Path) -> Done| {
        let paths = expand(pattern, lock, &Forecast::default()).map_err(|error| error.explain(pattern))?;
        paths.iter().try_for_each(|path| may_go_on().and_then(|()| explain_match(pattern, path, act(path))))
    };
    may_go_on()?;
    match &step.action {
        StepAction::MakeDirectory(path) => file_steps::make_directory(path).map_err(|error| error.explain(path)),
        StepAction::Touch(path) => file_steps::touch(path).map_err(|error| error.explain(path)),
        StepAction::ChangeMode(mode, pattern) => for_each_match(pattern, &|path| file_steps::change_mode(*mode, path)),
        StepAction::Remove(pattern) => for_each_match(pattern, &|path| file_steps::remove(path, lock)),
        StepAction::Copy(step) => Copier { step, lock, may_go_on: &may_go_on }.run(),
        StepAction::Run(command) => {
            let helper = Helper { command, step: running.awaited, lock: held, kill_after: plan.job.kill_after() };
            helper.run(running.waiter, running.started + SLOW, || running.announce_if_slow())
        }
    }
}

/// Notes in `files` what this step would leave, and fails if the step would. A helper is the caller's to judge.
pub fn predict(step: &Step, lock: Option<&Lock>, files: &mut Forecast) -> Prediction {
    let lock = LockFiles(lock);
    let mut for_each_match = |pattern: &Path, act: &dyn Fn(&Path, &mut Forecast) -> Done| {
        files.check_known(pattern)?;
        for path in expand(pattern, lock, files).map_err(|error| error.explain(pattern))? {
            files.check_known(&path)?;
            explain_match(pattern, &path, act(&path, files))?;
        }
        Ok(())
    };
    let for_one = |path: &Path, files: &mut Forecast, act: fn(&Path, &mut Forecast) -> Done| {
        files.check_known(path)?;
        Ok(act(path, files).map_err(|error| error.explain(path))?)
    };
    match &step.action {
        StepAction::MakeDirectory(path) => for_one(path, files, file_steps::predict_make_directory),
        StepAction::Touch(path) => for_one(path, files, file_steps::predict_touch),
        StepAction::ChangeMode(mode, pattern) => {
            for_each_match(pattern, &|path, files| file_steps::predict_change_mode(*mode, path, files))
        }
        StepAction::Remove(pattern) => {
            for_each_match(pattern, &|path, files| file_steps::predict_remove(path, lock, files))
        }
        StepAction::Copy(step) => copy::predict(step, lock, files),
        StepAction::Run(_) => Ok(()),
    }
}

/// Names the step in its failure.
pub fn blame(step: &Step, failure: Failure) -> Failure {
    match failure.kind() {
        Kind::Timeout(..) | Kind::Stopped(_) => failure,
        _ => failure.during(format!("the step {} failed", step.text)),
    }
}

fn explain_match(pattern: &Path, path: &Path, done: Done) -> Result<()> {
    done.map_err(|error| if path == pattern { error.explain(path) } else { error.explain(path).during(show(path)) })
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

/// A helper can do what our own steps refuse to. The command must not run on a lock that excludes nobody.
fn check_lock(lock: Option<&Held>) -> Result<()> {
    let Some(lock) = lock else { return Ok(()) };
    if lock.is_in_place().map_err(|error| Failure::system("check the lock", error))? {
        return Ok(());
    }
    let failure = Failure::new(Kind::Lock(Errno::ESTALE.into()), "the lock file has been removed or replaced");
    Err(failure.about(lock.path.clone().map_or(Subject::Nothing, Subject::Lock)))
}
