//! Finds the directory that a step works in, without letting a planted symlink lead it elsewhere.
//!
//! We walk the path one name at a time and keep each directory open, so nothing can change under us.

use std::ffi::OsStr;
use std::fmt::Display;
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
use crate::report::{self, Failure, Kind};

pub const IS_SYMLINK: &str = "it is a symlink, which a step does not follow; give the real path";

/// Why a step cannot be done.
pub enum StepError {
    /// From a call on the path that the step writes to.
    System(io::Error),
    /// In our own words.
    Refused(String),
    /// One that is about something else, and is explained already.
    Explained(Failure),
}

pub type Done<T = ()> = Result<T, StepError>;

impl StepError {
    pub fn explain(self, path: &Path) -> Failure {
        match self {
            Self::System(error) => report::path::failure(Kind::Write, path, error),
            Self::Refused(reason) => Failure::new(Kind::RefusedWrite, reason).about_file(path),
            Self::Explained(failure) => failure,
        }
    }

    pub fn errno(&self) -> Option<Errno> {
        if let Self::System(error) = self { Some(error.errno()) } else { None }
    }
}

impl From<Failure> for StepError {
    fn from(failure: Failure) -> Self {
        Self::Explained(failure)
    }
}

pub fn refuse<T>(reason: impl Display) -> Done<T> {
    Err(StepError::Refused(reason.to_string()))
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
    /// The last name of `path` is not followed, and need not exist. After a final slash it must be a directory.
    pub fn find(path: &Path) -> Done<Self> {
        let (directory, name) = match path.file_name() {
            Some(name) if !files::names_directory(path) => (files::directory_of(path), name),
            _ => (path, OsStr::new(".")),
        };
        Ok(Self { directory: open_directory(directory, Missing::Fail)?, name: name.into() })
    }

    /// What has the name, which may be a symlink. `None` if nothing has.
    pub fn occupant(&self) -> io::Result<Option<Metadata>> {
        if_present(files::metadata_in(self.directory.as_fd(), &self.name))
    }

    /// Opens what has the name, unless that is a symlink.
    pub fn open(&self, flags: OFlag, mode: u32) -> io::Result<File> {
        files::open_in(self.directory.as_fd(), &self.name, flags | OFlag::O_NOFOLLOW, mode)
    }

    /// Whether nobody but root and us could have put `file` here.
    pub fn vouches_for(&self, file: &Metadata) -> io::Result<bool> {
        Ok(is_trusted_owner(file) && !is_open_to_others(&self.directory)?)
    }

    /// Refuses a file that must not be changed under this name, since the change would reach another one.
    pub fn check_is_no_link(&self, file: &Metadata) -> Done {
        if file.is_symlink() {
            refuse(IS_SYMLINK)
        } else if !file.is_dir() && file.nlink() > 1 && is_open_to_others(&self.directory)? {
            refuse("it is a hard link that another user could have planted")
        } else {
            Ok(())
        }
    }
}

fn is_open_to_others(directory: &File) -> io::Result<bool> {
    let directory = directory.metadata()?;
    Ok(!is_trusted_owner(&directory) || directory.mode() & 0o022 != 0)
}

pub fn is_trusted_owner(file: &Metadata) -> bool {
    file.uid() == 0 || file.uid() == geteuid().as_raw()
}

pub fn open_directory(path: &Path, missing: Missing) -> Done<File> {
    let start = files::open_in(AT_FDCWD, Path::new(if path.is_absolute() { "/" } else { "." }), OFlag::O_PATH, 0)?;
    walk(start, path, missing, &mut 0)
}

fn walk(mut directory: File, path: &Path, missing: Missing, symlinks: &mut usize) -> Done<File> {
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
                return refuse(format!(
                    "'{}' is a symlink that another user could have planted; give the real path",
                    show(name)
                ));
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
