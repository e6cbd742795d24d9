//! `--revision`: whether a revision that has got the lock may run.

use std::fs::{File, Metadata};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use tracing::{info, warn};

use super::held::Held;
use super::revision_file::{RevisionFile, Revisions};
use crate::os::clock::time_until;
use crate::os::errors::SystemError;
use crate::os::process_name::Stage;
use crate::os::text::{Seconds, show};
use crate::plan::Revision;
use crate::report::{Failure, Kind, Result};
use crate::wait::{Awaited, Waiter};

/// How long a failed revision leaves the lock to the others. The kubelet restarts a container well within this time.
const HEAD_START: Duration = Duration::from_secs(30);
/// How often it looks in that time whether another has taken the lock.
const LOOKS: u32 = 30;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    Current,
    New,
    Failed,
    Retired,
}

/// The rule. Returns what this revision is, and what the file must say before it runs.
pub fn judge(Revision { number, trial }: Revision, found: Option<Revisions>) -> (Standing, Revisions) {
    let Some(found) = found else { return (Standing::Current, Revisions { current: number, tried: number }) };
    let standing = match number {
        _ if number < found.current => return (Standing::Retired, found),
        _ if number == found.current => Standing::Current,
        _ if number <= found.tried => Standing::Failed,
        _ => Standing::New,
    };
    (
        standing,
        Revisions { current: if trial.is_zero() { number } else { found.current }, tried: found.tried.max(number) },
    )
}

/// Why a revision does not run when it gets the lock, and what to do about it. `None` if it does run.
pub fn obstacle(revision: Revision, standing: Standing, Revisions { current, tried }: Revisions) -> Option<String> {
    let number = revision.number;
    match standing {
        Standing::Current | Standing::New => None,
        Standing::Retired => Some(format!(
            "revision {number} is retired and will never run, since revision {current} is current; remove the manifest of revision {number}, or give it a number above {tried} to go back to it"
        )),
        Standing::Failed => Some(format!(
            "revision {number} counts as failed, so it runs only if the lock stays free for {}; to replace revision {current} with it, give it a number above {tried}",
            Seconds(HEAD_START.min(revision.trial))
        )),
    }
}

/// A revision that runs, and has yet to become current.
pub struct Trial {
    pub revision: Revision,
    file: RevisionFile,
    locked: Metadata,
    /// `--status` and `--standby` see the trial while this is open.
    _mark: Option<File>,
}

/// Returns once this revision may run, with the lock that `acquire` takes. A retired one only ever fails.
pub fn await_turn(
    revision: Revision,
    path: &Path,
    waiter: &mut Waiter,
    acquire: impl Fn(&mut Waiter) -> Result<Held>,
) -> Result<(Held, Option<Trial>)> {
    RevisionFile::check_place(path)?;
    let awaited = Awaited::Turn(revision.number, path);
    let (mut held, mut has_stood_back) = (acquire(waiter)?, false);
    // Another may have the lock between two of our looks, so the file is read again after each wait.
    loop {
        let file = RevisionFile::beside(path)?;
        let found = file.read()?;
        let (standing, wanted) = judge(revision, found);
        match (standing, found.and_then(|found| obstacle(revision, standing, found))) {
            (Standing::Retired, Some(obstacle)) => {
                drop((held, file));
                return Err(waiter.wait_in_vain(awaited, &obstacle));
            }
            (Standing::Failed, Some(obstacle)) if !has_stood_back => {
                has_stood_back = stand_back(&held, HEAD_START.min(revision.trial), awaited, &obstacle, waiter)?;
                if !has_stood_back {
                    drop(held);
                    held = acquire(waiter)?;
                }
            }
            _ => {
                let begin = || begin(revision, standing, found, wanted, file, &held);
                let trial = waiter.signals.while_deferring_endings(begin)?;
                return Ok((held, trial));
            }
        }
    }
}

/// Lets go of the lock. Returns true, with the lock held again, if nobody else has taken it for this long.
fn stand_back(held: &Held, length: Duration, awaited: Awaited, obstacle: &str, waiter: &mut Waiter) -> Result<bool> {
    let end = Instant::now() + length;
    loop {
        held.release().map_err(|error| Failure::system("release the lock", error))?;
        waiter.begin(awaited, || obstacle.to_owned())?;
        if waiter.deadline.has_passed() {
            return Err(waiter.deadline.timeout(awaited, obstacle));
        }
        waiter.pause(time_until(end).min(length / LOOKS));
        if !held.try_to_take_again() {
            waiter.progress.abandon_wait();
            return Ok(false);
        } else if Instant::now() >= end {
            waiter.signals.drop_held_back();
            waiter.progress.show_in_name(Stage::Starting);
            waiter.progress.announce_success(awaited);
            return Ok(true);
        }
    }
}

fn begin(
    revision: Revision,
    standing: Standing,
    found: Option<Revisions>,
    wanted: Revisions,
    file: RevisionFile,
    held: &Held,
) -> Result<Option<Trial>> {
    let number = revision.number;
    if found == Some(wanted) {
        // Its writer may have been killed before this last act. A current revision must start on a broken disk too.
        let _ = file.sync_directory();
    } else {
        file.write(wanted, found)?;
    }
    let (Revisions { current, tried }, lock) = (wanted, held.path.as_deref().map(|path| show(path).to_string()));
    if current != number {
        info!(
            lock,
            "revision {number} is on trial for {}; if it ends before then, revision {current} takes over again",
            Seconds(revision.trial)
        );
        let locked = held.metadata().map_err(|error| Failure::system("examine the lock", error))?;
        let mark = file.mark_trial(number).inspect_err(warn_of_unmarked_trial).ok();
        return Ok(Some(Trial { revision, file, locked, _mark: mark }));
    } else if standing != Standing::Current {
        announce_current(number);
    } else if tried > number {
        warn!(
            lock,
            "fell back to revision {number}, since revision {tried} did not pass its trial; the next revision needs a number above {tried}"
        );
    }
    Ok(None)
}

fn warn_of_unmarked_trial(error: &io::Error) {
    warn!(
        "--status and --standby will take this trial for a failed one: unable to lock the revision file: {}",
        error.text()
    );
}

fn announce_current(number: i64) {
    info!("revision {number} is now current, so the manifests of revisions below {number} can be removed");
}

impl Trial {
    /// Makes it the current revision.
    pub fn pass(&self) -> Result<()> {
        if !self.file.is_beside(&self.locked) {
            return Err(Failure::new(Kind::LockReplaced, "the lock file has been removed or replaced"));
        }
        let (standing, wanted) = judge(Revision { trial: Duration::ZERO, ..self.revision }, self.file.read()?);
        if standing != Standing::Retired {
            self.file.write(wanted, None)?;
            announce_current(self.revision.number);
        }
        Ok(())
    }
}

#[test]
fn the_rule_holds_for_every_order_of_the_three_numbers() {
    use Standing::*;
    let file = |current, tried| Revisions { current, tried };
    // The number and the file, then the standing, and the file before a run with a trial and without one.
    for (number, found, standing, with_trial, without) in [
        (3, None, Current, file(3, 3), file(3, 3)),
        (2, Some(file(3, 3)), Retired, file(3, 3), file(3, 3)),
        (3, Some(file(3, 3)), Current, file(3, 3), file(3, 3)),
        (4, Some(file(3, 3)), New, file(3, 4), file(4, 4)),
        (2, Some(file(3, 5)), Retired, file(3, 5), file(3, 5)),
        (3, Some(file(3, 5)), Current, file(3, 5), file(3, 5)),
        (4, Some(file(3, 5)), Failed, file(3, 5), file(4, 5)),
        (5, Some(file(3, 5)), Failed, file(3, 5), file(5, 5)),
        (6, Some(file(3, 5)), New, file(3, 6), file(6, 6)),
    ] {
        assert_eq!(judge(Revision { number, trial: HEAD_START }, found), (standing, with_trial));
        assert_eq!(judge(Revision { number, trial: Duration::ZERO }, found), (standing, without));
    }
}
