//! A list of environment variables, and the one search of its PATH.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::{fs, io};

use bstr::ByteSlice;
use nix::errno::Errno;

use super::files::{bytes_of, path_of};
use crate::os::errors::SystemError;
use crate::sys::start;

/// Ours, or the one that is being built for the command. Each entry is `NAME=VALUE`.
#[derive(Clone, Default)]
pub struct Environment(Vec<OsString>);

impl Environment {
    pub fn inherited() -> Self {
        Self(start::environment())
    }

    /// From the content of /proc/PID/environ.
    pub fn parse(entries: &[u8]) -> Self {
        Self(entries.split_str("\0").filter(|entry| !entry.is_empty()).map(|entry| path_of(entry).into()).collect())
    }

    pub fn entries(&self) -> &[OsString] {
        &self.0
    }

    /// The value of a variable. An empty one is `Some`.
    pub fn get(&self, name: &str) -> Option<&[u8]> {
        self.0.iter().find_map(|entry| value_in(entry, name))
    }

    /// Those of its variables that have these names.
    pub fn only(&self, names: &[&str]) -> Self {
        Self(self.0.iter().filter(|entry| names.iter().any(|name| value_in(entry, name).is_some())).cloned().collect())
    }

    pub fn remove(&mut self, name: &str) {
        self.0.retain(|entry| value_in(entry, name).is_none());
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.remove(name);
        self.0.push(format!("{name}={value}").into());
    }
}

impl FromIterator<Vec<u8>> for Environment {
    fn from_iter<I: IntoIterator<Item = Vec<u8>>>(entries: I) -> Self {
        Self(entries.into_iter().map(OsString::from_vec).collect())
    }
}

fn value_in<'a>(entry: &'a OsStr, name: &str) -> Option<&'a [u8]> {
    entry.as_bytes().strip_prefix(name.as_bytes())?.strip_prefix(b"=")
}

/// The files that a command's name can mean, in the order to try them.
#[derive(Clone)]
pub struct Candidates(pub Vec<PathBuf>);

/// Why no candidate would run, and the position of the one to blame.
pub struct ExecError {
    pub index: usize,
    pub error: io::Error,
}

impl Candidates {
    pub fn find(name: &Path, environment: &Environment) -> Self {
        let may_exist = |path: &Path| {
            !fs::symlink_metadata(path).is_err_and(|error| matches!(error.errno(), Errno::ENOENT | Errno::ENOTDIR))
        };
        Self::among(name, environment, may_exist)
    }

    pub fn among(name: &Path, environment: &Environment, may_exist: impl Fn(&Path) -> bool) -> Self {
        if bytes_of(name).is_empty() || bytes_of(name).contains(&b'/') {
            return Self(vec![name.into()]);
        }
        let directories = environment.get("PATH").unwrap_or(b"/bin:/usr/bin").split_str(":").map(path_of);
        Self(directories.map(|directory| directory.join(name)).filter(|path| may_exist(path)).collect())
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().map(PathBuf::as_path)
    }

    /// Returns the first candidate that `attempt` accepts, and its answer. `attempt` is execve, or predicts that.
    ///
    /// As in a shell, the search goes on past a file that is denied or lacks its interpreter.
    pub fn first_that_runs<T>(&self, attempt: impl Fn(&Path) -> io::Result<T>) -> Result<(&Path, T), ExecError> {
        let mut refusal = ExecError { index: 0, error: Errno::ENOENT.into() };
        for (index, path) in self.paths().enumerate() {
            match attempt(path) {
                Ok(answer) => return Ok((path, answer)),
                Err(error) if error.errno() == Errno::ENOENT => {}
                Err(error) if error.errno() == Errno::EACCES => refusal = ExecError { index, error },
                Err(error) => return Err(ExecError { index, error }),
            }
        }
        Err(refusal)
    }
}
