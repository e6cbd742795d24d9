//! The file that has the log's name now. Someone may remove or rename it at any time.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag};
use nix::sys::stat::{FileStat, Mode, fchmod, fstat};
use nix::unistd::{Gid, Uid, fchown};

use super::open::APPEND;
use crate::os::files;

pub struct CurrentFile {
    /// The absolute path to follow. A device or a pipe has none, and is never replaced.
    path: Option<PathBuf>,
    file: Option<OwnedFd>,
    /// How the file looked when we last saw it. A new one gets this mode, owner and group.
    last_seen: FileStat,
}

impl CurrentFile {
    pub fn new(file: OwnedFd, given_path: &Path) -> nix::Result<Self> {
        let last_seen = fstat(&file)?;
        let path = if files::is_regular(&last_seen) { path_to_follow(given_path) } else { None };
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
        self.path.as_deref().filter(|_| files::is_regular(&self.last_seen)).map(files::link_target)
    }

    /// As of the last call of `follow_path`.
    pub fn size(&self) -> u64 {
        self.last_seen.st_size as u64
    }

    /// Makes sure that we have the file that the path names now, and creates that if need be.
    /// After an error we keep the old file, unless that has been deleted.
    pub fn follow_path(&mut self) -> nix::Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        let reopened = match files::stat(path) {
            Ok(found) if self.file.is_some() && files::is_same(&found, &self.last_seen) => {
                self.last_seen = found;
                return Ok(());
            }
            // We may not look at the path, as when a directory above it is closed to us. That is no sign of a change.
            Err(Errno::EACCES) if self.file.is_some() => Ok(()),
            _ => self.open(path).map(|file| self.file = Some(file)),
        };
        match self.descriptor().map(fstat) {
            Some(Ok(file)) if file.st_nlink == 0 && reopened.is_err() => self.file = None,
            Some(file) => self.last_seen = file?,
            None => {}
        }
        reopened
    }

    fn open(&self, path: &Path) -> nix::Result<OwnedFd> {
        match files::open_at_once(path, APPEND, 0) {
            Err(Errno::ENOENT) => {}
            opened => return opened,
        }
        let mode = self.last_seen.st_mode & 0o777;
        match files::open_at_once(&files::link_target(path), APPEND.union(OFlag::O_CREAT).union(OFlag::O_EXCL), mode) {
            // logrotate, a predecessor or a successor has just created it.
            Err(Errno::EEXIST) => files::open_at_once(path, APPEND, 0),
            created => created.inspect(|file| self.pass_on_ownership(file, mode)),
        }
    }

    /// Each part is kept where that is permitted. A user may be allowed to keep the group but not the owner.
    fn pass_on_ownership(&self, file: &OwnedFd, mode: u32) {
        let _ = fchmod(file, Mode::from_bits_truncate(mode));
        let _ = fchown(file, None, Some(Gid::from_raw(self.last_seen.st_gid)));
        let _ = fchown(file, Some(Uid::from_raw(self.last_seen.st_uid)), None);
    }

    /// Gives the file another name. The next call of `follow_path` starts a new one.
    pub fn rename(real_path: &Path, new_path: &Path) -> nix::Result<()> {
        match files::rename_in(AT_FDCWD, real_path, new_path) {
            // Someone has just moved or removed it, which serves as well.
            Err(Errno::ENOENT) => Ok(()),
            renamed => renamed,
        }
    }
}

/// The path is made absolute because the pump leaves the working directory. `None` if it cannot be.
fn path_to_follow(given: &Path) -> Option<PathBuf> {
    // A path such as /dev/stdout or /dev/fd/5 names a descriptor, and would follow the file through a rename.
    let is_in_proc = |link: &PathBuf| {
        files::real_path(files::directory_of(link)).is_some_and(|real| files::bytes_of(&real).starts_with(b"/proc/"))
    };
    if files::symlink_chain(given).iter().any(is_in_proc) { files::real_path(given) } else { files::absolute(given) }
}
