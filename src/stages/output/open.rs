//! Opens the log for the first time, and refuses a file that must not be appended to.

use std::os::fd::OwnedFd;
use std::path::Path;

use nix::fcntl::OFlag;

use crate::diagnose;
use crate::os::files;
use crate::os::text::show;
use crate::report::{About, Failure, Kind, Result};
use crate::stages::lock::Held;

pub(super) const APPEND: OFlag = OFlag::O_WRONLY.union(OFlag::O_APPEND);

pub fn open(path: &'static Path, lock: Option<&Held>) -> Result<OwnedFd> {
    let failure = |kind, why: &str| {
        Failure::new(kind, About::File(path), format_args!("unable to open the log {}", show(path)), why)
    };
    if let Ok(file) = files::stat(path)
        && files::is_regular(&file)
    {
        // Rotating it would admit a second holder.
        if lock.is_some_and(|lock| lock.is_on(&file) == Ok(true)) {
            return Err(failure(Kind::Usage, "it is the lock file; give each a path of its own"));
        }
        if files::is_program(path) {
            return Err(failure(Kind::Usage, "it is a program; does --log-file lack its value?"));
        }
    }
    files::open(path, APPEND.union(OFlag::O_CREAT), 0o644)
        .map_err(|errno| failure(Kind::Write(errno), &diagnose::path::explain(path, errno)))
}
