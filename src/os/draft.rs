//! A new file that appears under its name all at once, or not at all.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use nix::fcntl::{OFlag, renameat};
use nix::sys::stat::{Mode, fchmod};
use nix::unistd::{UnlinkatFlags, getpid, unlinkat};

use super::errors::retry;
use super::{clock, descriptors, files};

/// A file under a hidden name. Dropping it before it is published removes it.
pub struct Draft<'a> {
    directory: BorrowedFd<'a>,
    /// `None` once it is published.
    name: Option<PathBuf>,
    file: File,
}

impl<'a> Draft<'a> {
    pub fn create(directory: BorrowedFd<'a>) -> io::Result<Self> {
        // The time tells apart writers that are each PID 1.
        let name =
            PathBuf::from(format!(".flockinit-{}-{}", getpid(), clock::since_epoch(SystemTime::now()).subsec_nanos()));
        let file = files::open_in(directory, &name, OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL, 0o600)?;
        Ok(Self { directory, name: Some(name), file })
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// Copies the next part of `source`. Returns false at its end.
    pub fn copy_some(&self, mut source: &File) -> io::Result<bool> {
        let mut buffer = [0; 64 * 1024];
        let length = retry(|| source.read(&mut buffer))?;
        descriptors::write_all(self.file.as_fd(), &buffer[..length]).map(|()| length > 0)
    }

    /// A rename leaves a running program of that name alone, and replaces a symlink without following it.
    pub fn publish(self, name: &Path, mode: u32) -> io::Result<()> {
        fchmod(&self.file, Mode::from_bits_truncate(mode))?;
        self.file.sync_all()?;
        self.publish_without_sync(name)
    }

    /// For a file that is not worth a wait for the disk. It may be empty after a power cut.
    pub fn publish_without_sync(mut self, name: &Path) -> io::Result<()> {
        renameat(self.directory, self.name.as_deref().unwrap_or(name), self.directory, name)?;
        self.name = None;
        Ok(())
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        if let Some(name) = &self.name {
            // We are on our way out with the failure that matters.
            let _ = unlinkat(self.directory, name, UnlinkatFlags::NoRemoveDir);
        }
    }
}
