//! A revision that has its lock and is not current, and the writes that make it current.

use std::fs::Metadata;

use tracing::{info, warn};

use super::held::Held;
use super::revision::Standing;
use super::revision_file::{RevisionFile, Revisions};
use super::revision_mark::{OwnMark, Role};
use crate::os::errors::SystemError;
use crate::os::text::{Seconds, show};
use crate::plan::Revision;
use crate::report::{Failure, Result};

pub struct Candidate<'a> {
    pub revision: &'a Revision,
    /// First, new or failed.
    pub standing: Standing,
    file: RevisionFile,
    locked: Metadata,
    mark: Option<OwnMark>,
}

impl<'a> Candidate<'a> {
    /// Records a new revision's try, and says what happens next. `None` for the current revision.
    pub(super) fn begin(
        revision: &'a Revision,
        standing: Standing,
        file: RevisionFile,
        held: &Held,
    ) -> Result<Option<Self>> {
        let (number, lock) = (revision.number, held.path.as_deref().map(|path| show(path).to_string()));
        let locked = held.metadata().map_err(|error| Failure::system("examine the lock", error))?;
        let role = match standing {
            _ if standing.skips_trial(revision) => None,
            Standing::First => {
                info!(lock, "there is no revision file, so revision {number} becomes current as soon as it is ready");
                None
            }
            Standing::New(found @ Revisions { current, .. }) => {
                file.write(Revisions { current, tried: number }, Some(found), &locked)?;
                info!(
                    lock,
                    "revision {number} is on trial until it has been ready for {}; if it ends before then, or is unready for {} in all, revision {current} takes over again",
                    Seconds(revision.trial),
                    Seconds(revision.ready_timeout)
                );
                Some(Role::Trial)
            }
            Standing::Failed(Revisions { current, tried }) => {
                warn!(
                    lock,
                    "revision {number} stands in for revision {current}, and will never become current; to replace revision {current} with it, give it a number above {tried}"
                );
                Some(Role::StandIn)
            }
            Standing::Current(Revisions { tried, .. }) | Standing::Retired(Revisions { tried, .. }) => {
                // Its writer may have been killed before this last act. A current revision must start on a broken disk too.
                let _ = file.sync_directory();
                if tried > number {
                    warn!(
                        lock,
                        "fell back to revision {number}, since revision {tried} did not pass its trial; the next revision needs a number above {tried}"
                    );
                }
                return Ok(None);
            }
        };
        let mark = role.map(|role| OwnMark::new(&file, number, role, standing.is_checked(revision))).transpose();
        let mark = mark.unwrap_or_else(|error| {
            warn!(
                "--status and --standby will not see this revision: unable to lock the revision file: {}",
                error.text()
            );
            None
        });
        Ok(Some(Self { revision, standing, file, locked, mark }))
    }

    pub fn skips_trial(&self) -> bool {
        self.standing.skips_trial(self.revision)
    }

    /// For one that skips its trial. If this fails, the file is as it was, and the start must not go on.
    pub fn become_current(self) -> Result<()> {
        let number = self.revision.number;
        let earlier = if let Standing::New(found) = self.standing { Some(found) } else { None };
        self.file.write(Revisions { current: number, tried: number }, earlier, &self.locked)?;
        if earlier.is_some() {
            self.announce_current();
        }
        Ok(())
    }

    /// For one that has passed its trial. If this fails, it has not become current.
    pub fn pass(&self) -> Result<()> {
        let number = self.revision.number;
        let tried = match Standing::of(self.revision, self.file.read()?) {
            // Someone has put a file there by hand.
            Standing::Retired(_) => return Ok(()),
            Standing::Current(found) | Standing::Failed(found) => found.tried,
            Standing::First | Standing::New(_) => number,
        };
        self.file.replace(Revisions { current: number, tried }, &self.locked)?;
        if let Err(failure) = self.file.sync_directory() {
            failure.warn("a power cut may yet bring the earlier revision back");
        }
        self.announce_current();
        Ok(())
    }

    fn announce_current(&self) {
        let number = self.revision.number;
        info!("revision {number} is now current, so the manifests of revisions below {number} can be removed");
    }

    /// Tells `--status`.
    pub fn show_readiness(&self, is_ready: bool) {
        if let Some(Err(error)) = self.mark.as_ref().map(|mark| mark.show_readiness(is_ready)) {
            warn!("--status may be wrong about readiness: unable to lock the revision file: {}", error.text());
        }
    }
}
