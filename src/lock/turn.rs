//! Waits until a revision may run, with its lock.

use std::path::Path;
use std::time::{Duration, Instant};

use super::candidate::Candidate;
use super::held::Held;
use super::revision::{Standing, head_start};
use super::revision_file::RevisionFile;
use crate::os::clock::time_until;
use crate::plan::Revision;
use crate::report::{Failure, Result};
use crate::wait::{Awaited, Waiter};

/// How often a failed revision looks, while it stands back, whether another has taken the lock.
const LOOKS: u32 = 30;

/// Returns the lock that `acquire` takes, and the revision unless it is current. One that may never run only fails.
pub fn wait_for<'a>(
    revision: &'a Revision,
    path: &Path,
    waiter: &mut Waiter,
    acquire: impl Fn(&mut Waiter) -> Result<Held>,
) -> Result<(Held, Option<Candidate<'a>>)> {
    let awaited = Awaited::Turn(revision.number, path);
    // This look is only to tell the user early. The holder may yet undo its write, so the one under the lock decides.
    if let Ok(found) = RevisionFile::beside(path).and_then(|file| file.read()) {
        let standing = Standing::of(revision, found);
        standing.check_has_evidence(revision)?;
        if let Some(reason) = standing.reason_never_to_run(revision) {
            waiter.begin(awaited, || reason.clone())?;
        }
    }
    let (mut held, mut has_stood_back) = (acquire(waiter)?, false);
    // Another may have the lock between two of our looks, so the file is read again after each wait.
    loop {
        let file = RevisionFile::beside(path)?;
        file.cancel_earlier_writes();
        let standing = Standing::of(revision, file.read()?);
        standing.check_has_evidence(revision)?;
        if let Some(reason) = standing.reason_never_to_run(revision) {
            if has_stood_back {
                waiter.progress.abandon_wait();
            }
            drop((held, file));
            return Err(waiter.wait_in_vain(awaited, &reason));
        }
        let Some(reason) = standing.reason_to_stand_back(revision).filter(|_| !has_stood_back) else {
            waiter.progress.announce_start_after(awaited);
            let candidate =
                waiter.signals.while_deferring_endings(|| Candidate::begin(revision, standing, file, &held))?;
            return Ok((held, candidate));
        };
        has_stood_back = stand_back(&held, head_start(revision), awaited, &reason, waiter)?;
        if !has_stood_back {
            waiter.progress.abandon_wait();
            drop(held);
            held = acquire(waiter)?;
        }
    }
}

/// Lets go of the lock. Returns true, with the lock held again, if nobody else has taken it for this long.
fn stand_back(held: &Held, length: Duration, awaited: Awaited, reason: &str, waiter: &mut Waiter) -> Result<bool> {
    let end = Instant::now() + length;
    loop {
        held.release().map_err(|error| Failure::system("release the lock", error))?;
        waiter.begin(awaited, || reason.to_owned())?;
        if waiter.deadline.has_passed() {
            return Err(waiter.deadline.timeout(awaited, reason));
        }
        waiter.pause(time_until(end).min(length / LOOKS));
        if !held.try_to_take_again() {
            return Ok(false);
        } else if Instant::now() >= end {
            waiter.signals.drop_held_back();
            return Ok(true);
        }
    }
}
