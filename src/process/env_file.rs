//! `--env-file`: reads `KEY=VALUE` lines. Values may be secrets, so no message shows any part of one.

use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::OFlag;

use super::env_syntax::{self, Assignment, Problem};
use crate::diagnose;
use crate::os::environment::Environment;
use crate::os::files;
use crate::os::text::{Shown, show};
use crate::report::{Failure, Kind, Result};

const LARGEST_FILE: usize = 1 << 20;

/// Our own environment, with each file's variables laid over it in turn.
pub fn environment_with(paths: &[PathBuf]) -> Result<Environment> {
    let mut environment = Environment::inherited();
    for path in paths {
        let failure =
            |failure: Failure| failure.during(format!("unable to read the env file {}", show(path))).about_file(path);
        environment.set_all(&read(path).map_err(failure)?);
    }
    Ok(environment)
}

fn read(path: &Path) -> Result<Vec<Assignment>> {
    // A FIFO with no writer yet would read as an empty file.
    if fs::metadata(path).is_ok_and(|file| file.file_type().is_fifo()) {
        return Err(Failure::new(Kind::Open(Errno::EINVAL.into()), "it is a pipe; give the path of a file"));
    }
    let content = files::open(path, OFlag::O_RDONLY, 0)
        .and_then(|file| files::read_up_to(&file, LARGEST_FILE))
        .map_err(|error| diagnose::path::failure(Kind::Open, path, error))?;
    if content.len() > LARGEST_FILE {
        return Err(Failure::new(Kind::BadData, "it is larger than the limit of 1 MiB"));
    }
    env_syntax::parse(&content).map_err(|Problem { line, key, reason }| {
        let key = key.map_or_else(String::new, |key| format!(" ({})", Shown(&key)));
        Failure::new(Kind::BadData, format!("line {line}{key} {reason}"))
    })
}
