//! flock's messages and exit statuses, which scripts match.

use std::time::Duration;

use nix::errno::Errno;

use crate::os::errors::cause;
use crate::os::text::show;
use crate::plan::Command;
use crate::report::{About, Failure, Kind, Verdict};

/// Without `--verbose`, a conflict is silent.
pub fn verdict(failure: &Failure) -> Verdict {
    let verdict = verbose_verdict(failure);
    let is_conflict = matches!(failure.kind(), Kind::Conflict(_) | Kind::Timeout(..));
    Verdict { message: verdict.message.filter(|_| !is_conflict), ..verdict }
}

pub fn verbose_verdict(failure: &Failure) -> Verdict {
    let message = match (failure.kind(), failure.about()) {
        (Kind::Conflict(_), _) => "failed to get lock".to_owned(),
        (Kind::Timeout(..), _) => "timeout while waiting to get lock".to_owned(),
        (Kind::Open(errno), About::Lock(path)) => format!("cannot open lock file {}: {}", show(path), cause(errno)),
        (Kind::Lock(errno), About::Lock(path)) => format!("{}: {}", show(path), cause(errno)),
        (Kind::Exec(errno), About::Command(name)) if failure.cause().starts_with(&cause(errno)) => {
            format!("failed to execute {}: {}", show(name), failure.cause())
        }
        (Kind::Exec(errno), About::Command(name)) => {
            format!("failed to execute {}: {}: {}", show(name), cause(errno), failure.cause())
        }
        _ => return Verdict::usual(failure),
    };
    let status = match failure.kind() {
        Kind::Exec(errno) if errno != Errno::ENOMEM => 69,
        Kind::Open(Errno::EDQUOT) => 66,
        kind => kind.status(),
    };
    Verdict { message: Some(message), status }
}

/// The lines that `--verbose` prints on stdout.
pub fn narration(took: Duration, command: Option<&Command>) -> String {
    let locking = format!("flock: getting lock took {}.{:06} seconds\n", took.as_secs(), took.subsec_micros());
    command.map_or(locking.clone(), |command| format!("{locking}flock: executing {}\n", show(command.name())))
}
