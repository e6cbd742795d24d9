//! The proof that we have the lock.

use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use fs2::FileExt;
use nix::sys::stat::FileStat;

use super::lock_file::LockFile;
use super::own_record::OwnRecord;
use crate::os::errors::errno_of;

pub struct Held {
    /// We never close it. At exit the kernel closes the command's ports first, so a successor can bind them at once.
    locked: &'static LockFile,
    /// `None` for a lock on a descriptor that we were given.
    pub path: Option<&'static Path>,
    is_passed_on: bool,
    pub record: Option<OwnRecord>,
}

impl Held {
    pub(super) fn new(locked: LockFile, path: Option<&'static Path>, is_passed_on: bool) -> Self {
        Self { locked: Box::leak(Box::new(locked)), path, is_passed_on, record: None }
    }

    /// The descriptor that the command is to inherit, if there is one.
    pub fn for_command(&self) -> Option<BorrowedFd<'static>> {
        self.is_passed_on.then(|| self.locked.file.as_fd())
    }

    pub fn stat(&self) -> nix::Result<FileStat> {
        self.locked.stat()
    }

    pub fn is_on(&self, file: &FileStat) -> nix::Result<bool> {
        self.locked.is(file)
    }

    pub fn is_in_place(&self) -> nix::Result<bool> {
        self.path.map_or(Ok(true), |path| self.locked.is_still_at(path))
    }

    /// Releases the lock for the command too, which shares it with us.
    pub fn release(&self) -> nix::Result<()> {
        self.record.iter().for_each(OwnRecord::note_release);
        FileExt::unlock(&self.locked.file).map_err(errno_of)
    }
}
