//! Where the command's output goes: straight to a log file, or to it through a pump.

mod pump;
mod rotation;

use std::os::fd::OwnedFd;
use std::path::Path;

use nix::fcntl::OFlag;

pub use pump::Pump;

use crate::lock::Held;
use crate::plan::LogFile;
use crate::report::{About, Failure, Kind, Result};
use crate::text::show;
use crate::{diagnose, files};

pub struct Output {
    pub log: LogFile,
    /// What the command writes to.
    pub destination: OwnedFd,
}

pub fn open(log: LogFile, lock: Option<&Held>) -> Result<Output> {
    let failure = |kind, why: &str| {
        Failure::new(kind, About::File(log.path), format_args!("unable to open the log {}", show(log.path)), why)
    };
    // Rotating it would admit a second holder.
    if lock.is_some_and(|lock| {
        files::stat(log.path).is_ok_and(|file| files::kind(&file) == libc::S_IFREG && lock.is_on(&file))
    }) {
        return Err(failure(Kind::Usage, "it is the lock file; give each a path of its own"));
    }
    let destination =
        append_to(log.path).map_err(|errno| failure(Kind::Write, &diagnose::path::explain(log.path, errno)))?;
    Ok(Output { log, destination })
}

fn append_to(path: &Path) -> nix::Result<OwnedFd> {
    files::open(path, OFlag::O_WRONLY | OFlag::O_APPEND | OFlag::O_CREAT, 0o644)
}
