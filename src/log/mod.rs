//! Where the command's output goes: straight to a log file, or to it through a pump.

mod current_file;
mod handshake;
mod line_reader;
mod pump;
mod retention;
mod rotated_files;
mod stdout_copy;
mod tail;
mod warnings;
mod writer;

use std::fs::File;
use std::io;
use std::path::Path;

use nix::fcntl::OFlag;
use nix::unistd::AccessFlags;
use tracing::warn;

use self::current_file::APPEND;
use crate::os::text::show;
use crate::os::{descriptors, executable, files};
use crate::report::{self, Failure, Kind, Result};

pub use pump::Pump;
pub use tail::Tail;

/// Opens the log for the first time, and refuses a file that must not be appended to.
pub fn open(path: &Path, lock: Option<&Path>) -> Result<File> {
    check_is_a_log(path, lock)?;
    let opened = stream_named_by(path).unwrap_or_else(|| files::open(path, APPEND | OFlag::O_CREAT, 0o644));
    let file = opened.map_err(|error| blame(path, report::path::failure(Kind::Write, path, error)))?;
    if current_file::ends_within_line(path, &file) {
        // If this fails, so do the command's writes. The pump tries again.
        let _ = descriptors::write_all(&file, b"\n");
    }
    if path.is_file() && files::free_space(path) == Some(0) {
        warn!(path = %show(path), "the file system of the log {} has no room, so the command's output may be lost; free some space there", show(path));
    }
    Ok(file)
}

/// Our own descriptor, if the path names one. It may be a socket or another user's pipe, which cannot be opened.
/// A file that we may open is opened afresh, so that we can append to it.
fn stream_named_by(path: &Path) -> Option<io::Result<File>> {
    let number = files::descriptor_behind(path)?;
    let can_be_opened = path.is_file() && files::check_access(path, AccessFlags::W_OK).is_ok();
    (!can_be_opened).then(|| descriptors::copy_of_inherited(number))
}

/// Fails as `open` would.
pub fn check(path: &Path, lock: Option<&Path>) -> Result<()> {
    check_is_a_log(path, lock)?;
    let opened = stream_named_by(path).map_or_else(|| files::check_writable(path), |stream| stream.map(drop));
    opened.map_err(|error| blame(path, report::path::failure(Kind::Write, path, error)))
}

fn check_is_a_log(path: &Path, lock: Option<&Path>) -> Result<()> {
    let is_the_log = |lock| files::name_same_file(path, lock) && (path.is_file() || !path.exists());
    // Rotating the lock file would admit a second holder.
    if lock.is_some_and(is_the_log) {
        Err(blame(path, Failure::usage("it is the lock file; give each a path of its own")))
    } else if executable::is_program(path) {
        Err(blame(path, Failure::usage("it is a program; does --log-file lack its value?")))
    } else {
        Ok(())
    }
}

fn blame(path: &Path, failure: Failure) -> Failure {
    failure.during(format!("unable to open the log {}", show(path))).about_file(path)
}
