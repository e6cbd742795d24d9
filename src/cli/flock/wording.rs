//! flock's messages and exit statuses, which scripts match.

use std::time::Duration;

use nix::errno::Errno;

use crate::os::errors::SystemError;
use crate::os::text::show;
use crate::plan::Command;
use crate::report::{Failure, Kind, Subject, Verdict};

/// Without `--verbose`, a conflict is silent.
pub fn verdict(failure: &Failure) -> Verdict {
    let verdict = verbose_verdict(failure);
    let is_conflict = matches!(failure.kind(), Kind::Conflict(_) | Kind::Timeout(..));
    if is_conflict { Verdict { message: None, ..verdict } } else { verdict }
}

pub fn verbose_verdict(failure: &Failure) -> Verdict {
    let message = match (failure.kind(), failure.subject()) {
        (Kind::Conflict(_), _) => "failed to get lock".to_owned(),
        (Kind::Timeout(..), _) => "timeout while waiting to get lock".to_owned(),
        (Kind::Open(error), Subject::Lock(path)) => format!("cannot open lock file {}: {}", show(path), error.text()),
        (Kind::Lock(error), Subject::Lock(path)) => format!("{}: {}", show(path), error.text()),
        (Kind::Exec(error), Subject::Command(name)) if failure.cause().starts_with(&error.text()) => {
            format!("failed to execute {}: {}", show(name), failure.cause())
        }
        (Kind::Exec(error), Subject::Command(name)) => {
            format!("failed to execute {}: {}: {}", show(name), error.text(), failure.cause())
        }
        _ => return Verdict::usual(failure),
    };
    let status = match failure.kind() {
        Kind::Exec(error) if error.errno() != Errno::ENOMEM => 69,
        Kind::Open(error) if error.errno() == Errno::EDQUOT => 66,
        kind => kind.status(),
    };
    Verdict { message: Some(message), status, is_error: true }
}

/// The lines that `--verbose` prints on stdout.
pub fn narration(took: Duration, command: Option<&Command>) -> String {
    let locking = format!("flock: getting lock took {}.{:06} seconds\n", took.as_secs(), took.subsec_micros());
    command.map_or(locking.clone(), |command| format!("{locking}flock: executing {}\n", show(command.name())))
}
