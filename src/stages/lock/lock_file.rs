//! An open lock file, and whether its path still names it.

use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::stat::FileStat;
use nix::sys::statfs::{FsType, NFS_SUPER_MAGIC, fstatfs};

use crate::os::files;

pub(super) struct LockFile {
    pub file: File,
    /// `None` if the kernel will not say.
    pub file_system: Option<FsType>,
}

impl LockFile {
    pub fn new(file: OwnedFd) -> Self {
        Self { file_system: fstatfs(&file).ok().map(|system| system.filesystem_type()), file: file.into() }
    }

    /// A lock on a file that was deleted or replaced excludes no newcomer.
    pub fn is_still_at(&self, path: &Path) -> nix::Result<bool> {
        // NFS answers from its cache of names for up to a minute. Opening their directory makes it ask the server.
        if self.file_system == Some(NFS_SUPER_MAGIC) {
            // If we may not read the directory, the cache's answer is all that we can have.
            let _ = files::open(files::directory_of(&files::link_target(path)), OFlag::O_RDONLY, 0);
        }
        match files::stat(path).and_then(|found| self.is(&found)) {
            Err(Errno::ENOENT | Errno::ENOTDIR | Errno::ESTALE) => Ok(false),
            answer => answer,
        }
    }

    pub fn is(&self, other: &FileStat) -> nix::Result<bool> {
        Ok(files::is_same(&self.stat()?, other))
    }

    pub fn stat(&self) -> nix::Result<FileStat> {
        files::stat_open(self.file.as_fd())
    }
}
