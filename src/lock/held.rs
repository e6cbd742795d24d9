//! The proof that we have the lock, and whether its path still names the file that we locked.

use std::cell::Cell;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::path::{Path, PathBuf};

use fs2::FileExt;
use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::statfs::{NFS_SUPER_MAGIC, fstatfs};

use super::own_record::OwnRecord;
use super::record::End;
use crate::os::errors::SystemError;
use crate::os::files;
use crate::os::text::show;
use crate::report::{Failure, Kind, Result, Subject};
use crate::sys::process::Ending;

pub struct Held {
    /// This is dropped before the lock, so that a successor never finds the record still claimed.
    pub record: Option<OwnRecord>,
    locked: LockFile,
    /// `None` for a lock on a descriptor that we were given.
    pub path: Option<PathBuf>,
    is_passed_on: bool,
    is_released: Cell<bool>,
}

impl Held {
    pub(super) fn new(locked: LockFile, path: Option<PathBuf>, is_passed_on: bool) -> Self {
        Self { locked, path, is_passed_on, is_released: Cell::new(false), record: None }
    }

    /// The descriptor that the command is to inherit, if there is one.
    pub fn for_command(&self) -> Option<BorrowedFd<'_>> {
        // Of a descriptor that we were given, the command inherits the original, and not our copy.
        (self.is_passed_on && self.path.is_some()).then(|| self.locked.file.as_fd())
    }

    /// Whether our exit would free it while the command's processes are still there.
    pub fn is_ours_alone(&self) -> bool {
        !self.is_passed_on && !self.is_released.get()
    }

    /// The descriptors through which a forked child would keep the lock, and the record's claim to it.
    pub fn descriptors(&self) -> Vec<RawFd> {
        [self.locked.file.as_raw_fd()].into_iter().chain(self.record.as_ref().map(OwnRecord::descriptor)).collect()
    }

    /// Nothing may run on a lock that excludes nobody.
    pub fn check_is_in_place(&self) -> Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        if self.locked.is_still_at(path).map_err(|error| Failure::system("check the lock", error))? {
            return Ok(());
        }
        let cause = format!(
            "the lock file has been removed or replaced, so another process may hold {} by now; never delete a lock file",
            show(path)
        );
        Err(Failure::new(Kind::LockReplaced, cause).about(Subject::Lock(path.clone())))
    }

    /// Notes in the holder record, if there is one, that this has ended the run.
    pub fn record_failure(&self, failure: &Failure) {
        if let Some(record) = &self.record {
            let ending = Ending::Exited(failure.kind().status());
            record.note_end(End { ending, was_requested: failure.is_stop_request() });
        }
    }

    /// Releases the lock for the command too, which shares it with us.
    pub fn release(&self) -> io::Result<()> {
        FileExt::unlock(&self.locked.file)?;
        self.is_released.set(true);
        if let Some(record) = &self.record {
            record.note_release();
        }
        Ok(())
    }

    /// After `release`. False if another has it, the path names another file by now, or we cannot tell.
    pub(super) fn try_to_take_again(&self) -> bool {
        self.is_released.set(FileExt::try_lock_exclusive(&self.locked.file).is_err());
        !self.is_released.get() && self.check_is_in_place().is_ok()
    }

    pub fn metadata(&self) -> io::Result<Metadata> {
        self.locked.file.metadata()
    }
}

pub(super) struct LockFile {
    pub file: File,
    is_on_nfs: bool,
}

impl LockFile {
    pub fn new(file: File) -> Self {
        Self { is_on_nfs: fstatfs(&file).is_ok_and(|system| system.filesystem_type() == NFS_SUPER_MAGIC), file }
    }

    /// A lock on a file that was deleted or replaced excludes no newcomer.
    pub fn is_still_at(&self, path: &Path) -> io::Result<bool> {
        // NFS answers from its cache of names for up to a minute. Opening their directory makes it ask the server.
        if self.is_on_nfs {
            // If we may not read the directory, the cache's answer is all that we can have.
            let _ = files::open(files::directory_of(&files::link_target(path)), OFlag::O_RDONLY, 0);
        }
        match fs::metadata(path).and_then(|found| Ok(files::is_same(&self.file.metadata()?, &found))) {
            Err(error) if matches!(error.errno(), Errno::ENOENT | Errno::ENOTDIR | Errno::ESTALE) => Ok(false),
            answer => answer,
        }
    }
}
