//! Finds the directory that a step works in, without letting a planted symlink lead it elsewhere.
//!
//! We walk the path one name at a time and keep each directory open, so nothing can change under us.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, readlinkat};
use nix::sys::stat::{Mode, mkdirat};
use nix::unistd::geteuid;

use crate::os::errors::{SystemError, if_present};
use crate::os::files::{self, MOST_SYMLINKS};
use crate::os::text::show;

/// Why a step cannot be done.
pub enum StepError {
    System(io::Error),
    /// In our own words.
    Unsafe(String),
}

impl From<Errno> for StepError {
    fn from(errno: Errno) -> Self {
        Self::System(errno.into())
    }
}

impl From<io::Error> for StepError {
    fn from(error: io::Error) -> Self {
        Self::System(error)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Missing {
    Fail,
    Create,
}

/// A name in a directory that we have open.
pub struct Place {
    pub directory: File,
    pub name: PathBuf,
}

impl Place {
    /// The last name of `path` is not followed, and need not exist.
    pub fn find(path: &Path) -> Result<Self, StepError> {
        let (directory, name) = match path.file_name() {
            Some(name) => (files::directory_of(path), name),
            None => (path, OsStr::new(".")),
        };
        Ok(Self { directory: open_directory(directory, Missing::Fail)?, name: name.into() })
    }

    /// What has the name, which may be a symlink. `None` if nothing has.
    pub fn occupant(&self) -> io::Result<Option<Metadata>> {
        if_present(files::metadata_in(self.directory.as_fd(), &self.name))
    }

    /// Whether anyone but root and us could have put something here.
    pub fn is_open_to_others(&self) -> io::Result<bool> {
        is_open_to_others(&self.directory)
    }
}

fn is_open_to_others(directory: &File) -> io::Result<bool> {
    let directory = directory.metadata()?;
    Ok(!is_trusted_owner(&directory) || directory.mode() & 0o022 != 0)
}

fn is_trusted_owner(file: &Metadata) -> bool {
    file.uid() == 0 || file.uid() == geteuid().as_raw()
}

pub fn open_directory(path: &Path, missing: Missing) -> Result<File, StepError> {
    let start = files::open_in(AT_FDCWD, Path::new(if path.is_absolute() { "/" } else { "." }), OFlag::O_PATH, 0)?;
    walk(start, path, missing, &mut 0)
}

fn walk(mut directory: File, path: &Path, missing: Missing, symlinks: &mut usize) -> Result<File, StepError> {
    for name in path {
        let open = || files::open_in(directory.as_fd(), Path::new(name), OFlag::O_PATH | OFlag::O_NOFOLLOW, 0);
        let next = match open() {
            Err(error) if error.errno() == Errno::ENOENT && missing == Missing::Create => {
                match mkdirat(&directory, name, Mode::from_bits_truncate(0o777)) {
                    // Someone else may have created it since we looked.
                    Ok(()) | Err(Errno::EEXIST) => open()?,
                    Err(errno) => return Err(errno.into()),
                }
            }
            next => next?,
        };
        let found = next.metadata()?;
        directory = match found.mode() & libc::S_IFMT {
            libc::S_IFDIR => next,
            libc::S_IFLNK if !is_trusted_owner(&found) || is_open_to_others(&directory)? => {
                let reason =
                    format!("'{}' is a symlink that another user could have planted; give the real path", show(name));
                return Err(StepError::Unsafe(reason));
            }
            libc::S_IFLNK if *symlinks == MOST_SYMLINKS => return Err(Errno::ELOOP.into()),
            libc::S_IFLNK => {
                *symlinks += 1;
                // Like mkdir -p, we create nothing behind a dangling symlink.
                walk(directory, Path::new(&readlinkat(&next, "")?), Missing::Fail, symlinks)?
            }
            _ => return Err(Errno::ENOTDIR.into()),
        };
    }
    Ok(directory)
}
