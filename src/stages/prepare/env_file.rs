//! `--env-file`: reads `KEY=VALUE` lines. Values may be secrets, so no message shows any part of one.

use std::os::fd::AsFd;
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::OFlag;

use super::env_syntax::{self, Problem};
use crate::diagnose;
use crate::os::environment::Environment;
use crate::os::text::{Shown, show};
use crate::os::{files, streams};
use crate::report::{About, Failure, Kind, Result};

const LARGEST_FILE: usize = 1 << 20;

/// Our own environment, with each file's variables laid over it in turn.
pub fn environment_with(paths: &[&'static Path]) -> Result<Environment> {
    let mut environment = Environment::inherited();
    for &path in paths {
        let failure = |kind, cause: &str| {
            Failure::new(kind, About::File(path), format_args!("unable to read the env file {}", show(path)), cause)
        };
        // A FIFO with no writer yet would read as an empty file.
        if files::stat(path).is_ok_and(|file| files::kind(&file) == libc::S_IFIFO) {
            return Err(failure(Kind::Open(Errno::EINVAL), "it is a pipe; give the path of a file"));
        }
        let content = files::open(path, OFlag::O_RDONLY, 0)
            .and_then(|file| streams::read_up_to(file.as_fd(), LARGEST_FILE))
            .map_err(|errno| failure(Kind::Open(errno), &diagnose::path::explain(path, errno)))?;
        if content.len() > LARGEST_FILE {
            return Err(failure(Kind::BadData, "it is larger than the limit of 1 MiB"));
        }
        let assignments = env_syntax::parse(&content).map_err(|Problem { line, key, reason }| {
            let key = key.map_or_else(String::new, |key| format!(" ({})", Shown(&key)));
            failure(Kind::BadData, &format!("line {line}{key} {reason}"))
        })?;
        environment.set_all(&assignments);
    }
    Ok(environment)
}
