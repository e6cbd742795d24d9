//! The file that has the log's name now. Someone may remove or rename it at any time.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::stat::{Mode, fchmod};
use nix::unistd::{Gid, Uid, fchown};

use crate::os::errors::SystemError;
use crate::os::files;

pub const APPEND: OFlag = OFlag::O_WRONLY.union(OFlag::O_APPEND);

pub struct CurrentFile {
    /// The absolute path to follow. A device or a pipe has none, and is never replaced.
    path: Option<PathBuf>,
    file: Option<File>,
    /// How the file looked when we last saw it. A new one gets this mode, owner and group.
    last_seen: Metadata,
}

impl CurrentFile {
    pub fn new(file: File, given_path: &Path) -> io::Result<Self> {
        let last_seen = file.metadata()?;
        let path = if last_seen.is_file() { path_to_follow(given_path) } else { None };
        Ok(Self { path, file: Some(file), last_seen })
    }

    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.file.as_ref().map(AsFd::as_fd)
    }

    pub fn close_if_it_can_be_reopened(&mut self) {
        self.file.take_if(|_| self.path.is_some());
    }

    /// The file's own name, past any symlink. `None` if it is not one that may be rotated.
    pub fn real_path(&self) -> Option<PathBuf> {
        if self.last_seen.is_file() { self.path.as_deref().map(files::link_target) } else { None }
    }

    /// As of the last call of `follow_path`.
    pub fn size(&self) -> u64 {
        self.last_seen.len()
    }

    /// Makes sure that we have the file that the path names now, and creates that if need be.
    /// After an error we keep the old file, unless that has been deleted.
    pub fn follow_path(&mut self) -> io::Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        let reopened = match fs::metadata(path) {
            Ok(found) if self.file.is_some() && files::is_same(&found, &self.last_seen) => {
                self.last_seen = found;
                return Ok(());
            }
            // We may not look at the path, as when a directory above it is closed to us. That is no sign of a change.
            Err(error) if error.errno() == Errno::EACCES && self.file.is_some() => Ok(()),
            _ => self.open(path).map(|file| self.file = Some(file)),
        };
        match self.file.as_ref().map(File::metadata) {
            Some(Ok(file)) if file.nlink() == 0 && reopened.is_err() => self.file = None,
            Some(file) => self.last_seen = file?,
            None => {}
        }
        reopened
    }

    fn open(&self, path: &Path) -> io::Result<File> {
        match files::open_at_once(path, APPEND, 0) {
            Err(error) if error.errno() == Errno::ENOENT => {}
            opened => return opened,
        }
        let mode = self.last_seen.mode() & 0o777;
        match files::open_at_once(&files::link_target(path), APPEND.union(OFlag::O_CREAT).union(OFlag::O_EXCL), mode) {
            // logrotate, a predecessor or a successor has just created it.
            Err(error) if error.errno() == Errno::EEXIST => files::open_at_once(path, APPEND, 0),
            Err(error) => Err(error),
            Ok(created) => {
                self.pass_on_ownership(&created, mode);
                Ok(created)
            }
        }
    }

    /// Lets those who may write to the log open this pipe by name, as a command that has dropped root opens /dev/stdout.
    pub fn share_writers_with(&self, pipe: &File) {
        self.pass_on_ownership(pipe, 0o600 | (self.last_seen.mode() & 0o022));
    }

    /// Each part is kept where that is permitted. A user may be allowed to keep the group but not the owner.
    fn pass_on_ownership(&self, file: &File, mode: u32) {
        let _ = fchmod(file, Mode::from_bits_truncate(mode));
        let _ = fchown(file, None, Some(Gid::from_raw(self.last_seen.gid())));
        let _ = fchown(file, Some(Uid::from_raw(self.last_seen.uid())), None);
    }

    pub fn ends_within_line(&self) -> bool {
        self.path.as_ref().zip(self.file.as_ref()).is_some_and(|(path, file)| ends_within_line(path, file))
    }
}

/// Whether a full disk or a KILL has torn the last line of this log. If we may not read it, we take it to be whole.
pub fn ends_within_line(path: &Path, log: &File) -> bool {
    let last_byte = || {
        let found = log.metadata().ok().filter(|found| found.is_file() && found.len() > 0)?;
        let (reader, mut last) = (files::open_at_once(path, OFlag::O_RDONLY, 0).ok()?, [0]);
        std::os::unix::fs::FileExt::read_exact_at(&reader, &mut last, found.len() - 1).ok().map(|()| last)
    };
    last_byte().is_some_and(|last| last != *b"\n")
}

/// The path is made absolute because the pump leaves the working directory. `None` if it cannot be.
fn path_to_follow(given: &Path) -> Option<PathBuf> {
    // A path such as /dev/stdout or /dev/fd/5 names a descriptor, and would follow the file through a rename.
    let end = files::walk(given, |name| !name.starts_with("/proc"));
    if fs::canonicalize(files::directory_of(&end)).is_ok_and(|real| real.starts_with("/proc")) {
        fs::canonicalize(given).ok()
    } else {
        std::path::absolute(given).ok()
    }
}
