//! Where the command's output goes: straight to a log file, or to it through a pump.

mod current_file;
mod handshake;
mod line_reader;
mod pump;
mod rotated_files;
mod tail;
mod warnings;
mod writer;

use std::fs::File;
use std::path::Path;

use nix::fcntl::OFlag;

use self::current_file::APPEND;
use crate::diagnose::{self, Forecast};
use crate::os::text::show;
use crate::os::{executable, files};
use crate::report::{Failure, Kind, Result};

pub use pump::Pump;
pub use tail::Tail;

/// Opens the log for the first time, and refuses a file that must not be appended to.
pub fn open(path: &Path, lock: Option<&Path>) -> Result<File> {
    let opened = check_is_a_log(path, lock).and_then(|()| {
        files::open(path, APPEND | OFlag::O_CREAT, 0o644)
            .map_err(|error| diagnose::path::failure(Kind::Write, path, error))
    });
    opened.map_err(|failure| blame(path, failure))
}

/// Fails as `open` would.
pub fn predict(path: &Path, lock: Option<&Path>, files: &Forecast) -> Result<()> {
    let checked = if files.is_absent(path) && path.exists() { Ok(()) } else { check_is_a_log(path, lock) };
    let opened = checked
        .and_then(|()| files.check_writable(path).map_err(|error| diagnose::path::failure(Kind::Write, path, error)));
    opened.map_err(|failure| blame(path, failure))
}

fn check_is_a_log(path: &Path, lock: Option<&Path>) -> Result<()> {
    // Rotating the lock file would admit a second holder.
    if lock.is_some_and(|lock| files::name_same_file(path, lock)) && (path.is_file() || !path.exists()) {
        Err(Failure::usage("it is the lock file; give each a path of its own"))
    } else if executable::is_program(path) {
        Err(Failure::usage("it is a program; does --log-file lack its value?"))
    } else {
        Ok(())
    }
}

fn blame(path: &Path, failure: Failure) -> Failure {
    failure.during(format!("unable to open the log {}", show(path))).about_file(path)
}
