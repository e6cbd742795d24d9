//! A new file that appears under its name all at once, or not at all.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use nix::fcntl::OFlag;
use nix::sys::stat::{Mode, fchmod};
use nix::unistd::{fsync, getpid};

use super::{clock, files, streams};

/// A file under a hidden name. Dropping it before it is published removes it.
pub struct Draft<'a> {
    directory: BorrowedFd<'a>,
    /// `None` once it is published.
    name: Option<PathBuf>,
    file: OwnedFd,
}

impl<'a> Draft<'a> {
    pub fn create(directory: BorrowedFd<'a>) -> nix::Result<Self> {
        // The time tells apart writers that are each PID 1.
        let name = PathBuf::from(format!(".flockinit-{}-{}", getpid().as_raw(), clock::since_epoch().subsec_nanos()));
        let file = files::open_in(directory, &name, OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL, 0o600)?;
        Ok(Self { directory, name: Some(name), file })
    }

    pub fn file(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }

    /// Copies the next part of `source`. Returns false at its end.
    pub fn copy_some(&self, source: BorrowedFd) -> nix::Result<bool> {
        let mut buffer = [0; 64 * 1024];
        let length = streams::read(source, &mut buffer)?;
        streams::write_all(self.file.as_fd(), &buffer[..length]).map(|()| length > 0)
    }

    /// A rename leaves a running program of that name alone, and replaces a symlink without following it.
    pub fn publish(self, name: &Path, mode: u32) -> nix::Result<()> {
        fchmod(&self.file, Mode::from_bits_truncate(mode))?;
        fsync(&self.file)?;
        self.publish_without_sync(name)
    }

    /// For a file that is not worth a wait for the disk. It may be empty after a power cut.
    pub fn publish_without_sync(mut self, name: &Path) -> nix::Result<()> {
        files::rename_in(self.directory, self.name.as_deref().unwrap_or(name), name)?;
        self.name = None;
        Ok(())
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        if let Some(name) = &self.name {
            // We are on our way out with the failure that matters.
            let _ = files::remove_in(self.directory, name);
        }
    }
}
