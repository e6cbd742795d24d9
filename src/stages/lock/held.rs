//! The proof that we have the lock.

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use fs2::FileExt;
use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::stat::{FileStat, fstat};
use nix::sys::statfs::{NFS_SUPER_MAGIC, fstatfs};

use super::own_record::OwnRecord;
use crate::os::errors::errno_of;
use crate::os::files;

pub struct Held {
    /// We never close it. At exit the kernel closes the command's ports first, so a successor can bind them at once.
    file: &'static File,
    /// `None` for a lock on a descriptor that we were given.
    pub path: Option<&'static Path>,
    is_passed_on: bool,
    pub record: Option<OwnRecord>,
}

impl Held {
    pub(super) fn new(file: File, path: Option<&'static Path>, is_passed_on: bool) -> Self {
        Self { file: Box::leak(Box::new(file)), path, is_passed_on, record: None }
    }

    /// The descriptor that the command is to inherit, if there is one.
    pub fn for_command(&self) -> Option<BorrowedFd<'static>> {
        self.is_passed_on.then(|| self.file.as_fd())
    }

    pub fn stat(&self) -> nix::Result<FileStat> {
        fstat(self.file)
    }

    pub fn is_on(&self, file: &FileStat) -> nix::Result<bool> {
        Ok(files::is_same(&self.stat()?, file))
    }

    pub fn is_in_place(&self) -> nix::Result<bool> {
        self.path.map_or(Ok(true), |path| is_still_at(path, self.file))
    }

    /// Releases the lock for the command too, which shares it with us.
    pub fn release(&self) -> nix::Result<()> {
        self.record.iter().for_each(OwnRecord::note_release);
        FileExt::unlock(self.file).map_err(errno_of)
    }
}

/// A lock on a file that was deleted or replaced excludes no newcomer.
pub(super) fn is_still_at(path: &Path, file: &File) -> nix::Result<bool> {
    match fstat(file).and_then(|locked| Ok(files::is_same(&locked, &look_afresh(path, file)?))) {
        Err(Errno::ENOENT | Errno::ENOTDIR | Errno::ESTALE) => Ok(false),
        answer => answer,
    }
}

/// NFS answers from its cache of names for up to a minute. Opening their directory makes it ask the server.
fn look_afresh(path: &Path, locked: &File) -> nix::Result<FileStat> {
    if fstatfs(locked).is_ok_and(|system| system.filesystem_type() == NFS_SUPER_MAGIC) {
        // If we may not read the directory, the cache's answer is all that we can have.
        let _ = files::open(files::directory_of(&files::link_target(path)), OFlag::O_RDONLY, 0);
    }
    files::stat(path)
}
