//! The one search of PATH. A start, `--check` and the check before a wait all go through it.

use std::ffi::CStr;
use std::path::Path;

use nix::errno::Errno;

use super::environment::Environment;
use super::files::{self, path_of, path_of_word};

/// The files that a command's name can mean, in the order to try them.
pub struct Candidates(Vec<Box<CStr>>);

/// Why no candidate would run, and the position of the one to blame.
#[derive(Clone, Copy)]
pub struct Refusal {
    pub index: usize,
    pub errno: Errno,
}

impl Candidates {
    pub fn find(name: &CStr, environment: &Environment) -> Self {
        if name.is_empty() || name.to_bytes().contains(&b'/') {
            return Self(vec![name.into()]);
        }
        let mut present = Vec::new();
        for directory in environment.get("PATH").unwrap_or(c"/bin:/usr/bin").to_bytes().split(|&byte| byte == b':') {
            let path = path_of(directory).join(path_of_word(name));
            if !matches!(files::lstat(&path), Err(Errno::ENOENT | Errno::ENOTDIR))
                && let Ok(path) = files::c_path(&path)
            {
                present.push(path);
            }
        }
        Self(present)
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().map(|path| path_of_word(path))
    }

    /// Returns the first candidate that `attempt` accepts. `attempt` is execve, or predicts its answer.
    ///
    /// As in a shell, the search goes on past a file that is denied or lacks its interpreter.
    pub fn first_that_runs(&self, attempt: &mut dyn FnMut(&CStr) -> nix::Result<()>) -> Result<&Path, Refusal> {
        let mut refusal = Refusal { index: 0, errno: Errno::ENOENT };
        for (index, path) in self.0.iter().enumerate() {
            match attempt(path) {
                Ok(()) => return Ok(path_of_word(path)),
                Err(Errno::ENOENT) => {}
                Err(errno @ Errno::EACCES) => refusal = Refusal { index, errno },
                Err(errno) => return Err(Refusal { index, errno }),
            }
        }
        Err(refusal)
    }
}
