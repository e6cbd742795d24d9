//! `--revision`: the rule that says what a revision is, and whether it may run.

use std::time::Duration;

use super::revision_file::Revisions;
use crate::os::text::Seconds;
use crate::plan::Revision;
use crate::report::{Failure, Result};

/// How long a failed revision leaves the lock to the others. The kubelet usually restarts a container within this time.
const HEAD_START: Duration = Duration::from_secs(30);

/// What a revision is, with what the file says if that matters.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    /// There is no file.
    First,
    Current(Revisions),
    New(Revisions),
    Failed(Revisions),
    Retired(Revisions),
}

impl Standing {
    pub fn of(revision: &Revision, found: Option<Revisions>) -> Self {
        match found {
            None => Self::First,
            Some(found) if revision.number < found.current => Self::Retired(found),
            Some(found) if revision.number == found.current => Self::Current(found),
            Some(found) if revision.number <= found.tried => Self::Failed(found),
            Some(found) => Self::New(found),
        }
    }

    /// Why this revision will never run, and what to do about it.
    pub fn reason_never_to_run(self, revision: &Revision) -> Option<String> {
        let number = revision.number;
        match self {
            Self::Retired(Revisions { current, tried }) => Some(format!(
                "revision {number} is retired and will never run, since revision {current} is current; remove the manifest of revision {number}, or give it a number above {tried} to go back to it"
            )),
            Self::Failed(Revisions { current, tried }) if revision.trial.is_zero() => Some(format!(
                "revision {number} counts as failed and will never run, since with --trial=0 it may change data that revision {current} must read; remove its manifest, or give it a number above {tried}"
            )),
            _ => None,
        }
    }

    /// Why this revision does not run as soon as it gets the lock, though it may run later.
    pub fn reason_to_stand_back(self, revision: &Revision) -> Option<String> {
        let Self::Failed(Revisions { current, tried }) = self else { return None };
        Some(format!(
            "revision {} counts as failed, so it only stands in, if the lock stays free for {}; to replace revision {current} with it, give it a number above {tried}",
            revision.number,
            Seconds(head_start(revision))
        ))
    }

    /// To retire the current revision cannot be undone, so a trial must have a way to give evidence.
    pub fn check_has_evidence(self, revision: &Revision) -> Result<()> {
        match self {
            Self::New(Revisions { current, .. }) if revision.checks.is_empty() && !revision.trial.is_zero() => {
                Err(Failure::usage(format!(
                    "revision {} needs --ready to replace revision {current}; add a check on its own address, as in --ready=https://127.0.0.1:6443/readyz, or --ready=file:/ for a trial by time alone",
                    revision.number
                )))
            }
            _ => Ok(()),
        }
    }

    /// Whether it becomes current before it starts, without any check.
    pub fn skips_trial(self, revision: &Revision) -> bool {
        match self {
            Self::First => revision.trial.is_zero() || revision.checks.is_empty(),
            Self::New(_) => revision.trial.is_zero(),
            Self::Current(_) | Self::Failed(_) | Self::Retired(_) => false,
        }
    }

    /// Whether its checks are run.
    pub fn is_checked(self, revision: &Revision) -> bool {
        !matches!(self, Self::Current(_) | Self::Retired(_)) && !revision.trial.is_zero() && !revision.checks.is_empty()
    }
}

pub fn head_start(revision: &Revision) -> Duration {
    HEAD_START.min(revision.ready_timeout)
}

#[test]
fn the_rule_holds_for_every_order_of_the_three_numbers() {
    use Standing::*;
    let standing = |number, found| {
        Standing::of(&Revision { number, trial: HEAD_START, checks: Vec::new(), ready_timeout: HEAD_START }, found)
    };
    let (settled, failed) = (Revisions { current: 3, tried: 3 }, Revisions { current: 3, tried: 5 });
    assert_eq!(standing(3, None), First);
    assert_eq!([2, 3, 4].map(|number| standing(number, Some(settled))), [Retired, Current, New].map(|is| is(settled)));
    assert_eq!(
        [2, 3, 4, 5, 6].map(|number| standing(number, Some(failed))),
        [Retired, Current, Failed, Failed, New].map(|is| is(failed))
    );
}
