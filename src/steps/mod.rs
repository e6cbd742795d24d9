//! Runs the steps in the order written, with the lock held. The first that fails stops the start.

mod file_steps;
mod helper;
mod place;

use std::fs;
use std::path::Path;
use std::time::Duration;

use nix::errno::Errno;
use nix::fcntl::OFlag;
use tracing::debug;

use self::file_steps::Done;
use self::helper::Helper;
use self::place::StepError;
use crate::diagnose;
use crate::lock::Held;
use crate::os::files;
use crate::os::text::show;
use crate::plan::{Step, StepAction};
use crate::report::{Failure, Kind, Result, Subject};
use crate::wait::{Awaited, Waiter};

pub fn run_all(steps: &[Step], lock: Option<&Held>, kill_after: Option<Duration>, waiter: &mut Waiter) -> Result<()> {
    if steps.is_empty() {
        return Ok(());
    }
    waiter.signals.install_handlers()?;
    for step in steps {
        let awaited = Awaited::Step(&step.text);
        waiter.progress.show_in_name(awaited.stage());
        let done = waiter.signals.while_deferring_endings(|| run(step, lock, kill_after, waiter));
        done.and_then(|()| check_lock(lock)).map_err(|failure| match failure.kind {
            Kind::Timeout(..) | Kind::Stopped(_) => failure,
            _ => failure.during(format!("{awaited} failed")),
        })?;
        debug!("{awaited} is done");
    }
    waiter.signals.drop_held_back();
    Ok(())
}

fn run(step: &Step, lock: Option<&Held>, kill_after: Option<Duration>, waiter: &Waiter) -> Result<()> {
    let awaited = Awaited::Step(&step.text);
    let check_time = || {
        waiter.signals.check_for_ending()?;
        if waiter.deadline.has_passed() { Err(waiter.deadline.timeout(awaited, "it is not done")) } else { Ok(()) }
    };
    check_time()?;
    match &step.action {
        StepAction::MakeDirectory(path) => explain(path, file_steps::make_directory(path)),
        StepAction::Touch(path) => explain(path, file_steps::touch(path)),
        StepAction::ChangeMode(mode, path) => explain(path, file_steps::change_mode(*mode, path)),
        StepAction::Remove(path) => explain(path, file_steps::remove(path, lock)),
        StepAction::Copy { source, is_optional: true, .. } if files::is_absent(source) => Ok(()),
        StepAction::Copy { source, destination, .. } => copy(source, destination, lock, check_time),
        StepAction::Run(command) => Helper { command, step: awaited, lock, kill_after }.run(waiter),
    }
}

fn copy(source: &Path, destination: &Path, lock: Option<&Held>, check_time: impl Fn() -> Result<()>) -> Result<()> {
    let file = match fs::metadata(source) {
        Ok(file) if !file.is_file() => Err(Failure::new(Kind::Open(Errno::EINVAL.into()), "it is not a regular file")),
        _ => files::open_at_once(source, OFlag::O_RDONLY, 0)
            .map_err(|error| diagnose::path::failure(Kind::Open, source, error)),
    };
    let file = file.map_err(|failure| failure.during(format!("unable to read {}", show(source))).about_file(source))?;
    let mut in_time = Ok(());
    let copied = file_steps::place_for_copy(source, destination, lock).and_then(|place| {
        file_steps::copy(&file, &place, || {
            in_time = check_time();
            in_time.is_ok()
        })
    });
    in_time.and(explain(destination, copied))
}

fn explain(path: &Path, done: Done) -> Result<()> {
    done.map_err(|error| match error {
        StepError::System(error) => diagnose::path::failure(Kind::Write, path, error),
        StepError::Unsafe(reason) => Failure::new(Kind::Write(Errno::EPERM.into()), reason).about_file(path),
    })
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
