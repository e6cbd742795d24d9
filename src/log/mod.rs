//! Where the command's output goes: straight to a log file, or to it through a pump.

mod current_file;
mod handshake;
mod line_reader;
mod pump;
mod rotated_files;
mod warnings;
mod writer;

use std::fs::{self, File};
use std::path::Path;

use nix::fcntl::OFlag;

use self::current_file::APPEND;
use crate::diagnose;
use crate::lock::Held;
use crate::os::text::show;
use crate::os::{executable, files};
use crate::report::{Failure, Kind, Result};

pub use pump::Pump;

/// Opens the log for the first time, and refuses a file that must not be appended to.
pub fn open(path: &Path, lock: Option<&Held>) -> Result<File> {
    let opened = match fs::metadata(path) {
        // Rotating it would admit a second holder.
        Ok(file) if file.is_file() && lock.is_some_and(|lock| lock.is_on(&file).unwrap_or(false)) => {
            Err(Failure::usage("it is the lock file; give each a path of its own"))
        }
        _ if executable::is_program(path) => Err(Failure::usage("it is a program; does --log-file lack its value?")),
        _ => files::open(path, APPEND | OFlag::O_CREAT, 0o644)
            .map_err(|error| diagnose::path::failure(Kind::Write, path, error)),
    };
    opened.map_err(|failure| failure.during(format!("unable to open the log {}", show(path))).about_file(path))
}
