//! Runs the steps in the order written. The first that fails stops the start.

use std::path::Path;
use std::time::Duration;

use nix::errno::Errno;
use nix::fcntl::OFlag;

use super::file_steps::{self, Done};
use super::helper::Helper;
use super::place::Refusal;
use crate::diagnose;
use crate::os::files;
use crate::os::text::show;
use crate::plan::{Step, StepAction};
use crate::report::{self, About, Failure, Kind, Result};
use crate::stages::lock::Held;
use crate::stages::wait::{Awaited, Waiter};

pub fn run_all(steps: &[Step], lock: Option<&Held>, kill_after: Option<Duration>, waiter: &mut Waiter) -> Result<()> {
    if steps.is_empty() {
        return Ok(());
    }
    waiter.signals.install_handlers()?;
    for step in steps {
        let awaited = Awaited::Step(&step.text);
        waiter.progress.show_in_name(awaited.stage());
        let done = waiter.signals.while_deferring_endings(|| run(step, lock, kill_after, waiter));
        done.and_then(|()| check_lock(lock)).map_err(|failure| match failure.kind() {
            Kind::Timeout(..) | Kind::Stopped(_) => failure,
            _ => failure.during(format_args!("{awaited} failed")),
        })?;
        report::debug(About::Nothing, format_args!("{awaited} is done"));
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
    match step.action {
        StepAction::MakeDirectory(path) => explain(path, file_steps::make_directory(path)),
        StepAction::Touch(path) => explain(path, file_steps::touch(path)),
        StepAction::ChangeMode(mode, path) => explain(path, file_steps::change_mode(mode, path)),
        StepAction::Remove(path) => explain(path, file_steps::remove(path, lock)),
        StepAction::Copy { source, is_optional: true, .. } if files::stat(source).err() == Some(Errno::ENOENT) => {
            Ok(())
        }
        StepAction::Copy { source, destination, .. } => copy(source, destination, lock, &check_time),
        StepAction::Run(ref command) => Helper { command, step: awaited, lock, kill_after }.run(waiter),
    }
}

fn copy(
    source: &'static Path,
    destination: &'static Path,
    lock: Option<&Held>,
    check_time: &dyn Fn() -> Result<()>,
) -> Result<()> {
    let unreadable = |errno, cause: &str| {
        Failure::new(Kind::Open(errno), About::File(source), format_args!("unable to read {}", show(source)), cause)
    };
    if files::stat(source).is_ok_and(|file| !files::is_regular(&file)) {
        return Err(unreadable(Errno::EINVAL, "it is not a regular file"));
    }
    let file = files::open_at_once(source, OFlag::O_RDONLY, 0)
        .map_err(|errno| unreadable(errno, &diagnose::path::explain(source, errno)))?;
    let mut in_time = Ok(());
    let copied = file_steps::place_for_copy(source, destination, lock).and_then(|place| {
        file_steps::copy(&file, &place, &mut || {
            in_time = check_time();
            in_time.is_ok()
        })
    });
    in_time.and(explain(destination, copied))
}

fn explain(path: &'static Path, done: Done) -> Result<()> {
    let (errno, cause) = match done {
        Ok(()) => return Ok(()),
        Err(Refusal::System(errno)) => (errno, diagnose::path::explain(path, errno)),
        Err(Refusal::Unsafe(reason)) => (Errno::EPERM, reason),
    };
    Err(Failure::new(Kind::Write(errno), About::File(path), format_args!(""), &cause))
}

/// A helper can do what our own steps refuse to. The command must not run on a lock that excludes nobody.
fn check_lock(lock: Option<&Held>) -> Result<()> {
    let Some(lock) = lock else { return Ok(()) };
    if lock.is_in_place().map_err(|errno| Failure::system("check the lock", errno))? {
        return Ok(());
    }
    let about = lock.path.map_or(About::Nothing, About::Lock);
    Err(Failure::new(Kind::Lock(Errno::ESTALE), about, format_args!(""), "the lock file has been removed or replaced"))
}
