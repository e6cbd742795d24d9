//! `LOCK.revision`: which revision is current, and the highest that was tried. docs/reference.md gives the format.
//!
//! A start depends on it, so unlike the holder record it is synced before the act, and is never passed over.

use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::statfs::{FsType, TMPFS_MAGIC, statfs};
use nix::unistd::{AccessFlags, geteuid};

use crate::os::errors::{SystemError, if_present};
use crate::os::temp_file::TempFile;
use crate::os::text::{number, show};
use crate::os::{descriptors, files, mounts};
use crate::report::{self, Failure, Kind, Result};
use crate::sys::fd;

const VERSION_LINE: &str = "flockinit-revision 1\n";
const SUFFIX: &str = ".revision";
const RAMFS_MAGIC: FsType = FsType(0x8584_58f6_u32 as _);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Revisions {
    pub current: i64,
    /// Never below `current`.
    pub tried: i64,
}

impl Revisions {
    fn parse(content: &[u8]) -> Option<Self> {
        let lines = content.strip_prefix(VERSION_LINE.as_bytes())?.strip_prefix(b"current ")?.strip_suffix(b"\n")?;
        let (current, tried) = lines.split_once_str("\ntried ")?;
        let [current, tried] = [current, tried].map(|digits| i64::try_from(number(digits, 10)?).ok());
        Some(Self { current: current?, tried: tried? }).filter(|found| (1..=found.tried).contains(&found.current))
    }
}

/// The directory stays open, because a supervisor leaves its working directory.
pub struct RevisionFile {
    directory: File,
    lock_name: PathBuf,
    path: PathBuf,
}

impl RevisionFile {
    /// It lies beside the real lock, so that every symlink to that leads to the same one.
    pub fn path_for(lock: &Path) -> PathBuf {
        files::with_suffix(&files::link_target(lock.components().as_path()), SUFFIX)
    }

    pub fn beside(lock: &Path) -> Result<Self> {
        let real_lock = files::link_target(lock.components().as_path());
        let path = files::with_suffix(&real_lock, SUFFIX);
        let lock_name = real_lock.iter().next_back().unwrap_or_default().into();
        let directory = files::open_at_once(files::directory_of(&path), OFlag::O_PATH, 0);
        Ok(Self { directory: directory.map_err(|error| failure(Kind::Open, "read", &path, error))?, lock_name, path })
    }

    /// Refuses a lock beside which the file would be lost.
    pub fn check_place(lock: &Path) -> Result<()> {
        let path = Self::path_for(lock);
        let directory = files::directory_of(&path);
        let cause = if statfs(directory)
            .is_ok_and(|system| [TMPFS_MAGIC, RAMFS_MAGIC].contains(&system.filesystem_type()))
        {
            "it is on tmpfs, so a reboot would forget which revision is current; put it on the node's disk, as in /var/lib/flockinit"
        } else if mounts::differ(lock, directory) {
            "it is a mount of its own, so the revision file beside it would be outside that volume; lock a file in a mounted directory"
        } else {
            return Ok(());
        };
        Err(Failure::new(Kind::BadData, cause)
            .during(format!("unable to use --revision with the lock {}", show(lock)))
            .about_file(lock))
    }

    fn name(&self) -> &Path {
        Path::new(self.path.file_name().unwrap_or_default())
    }

    fn open(&self) -> io::Result<File> {
        files::open_in(self.directory.as_fd(), self.name(), OFlag::O_RDONLY | OFlag::O_NOFOLLOW, 0)
    }

    /// `None` if there is no file.
    pub fn read(&self) -> Result<Option<Revisions>> {
        const LARGEST: usize = 4096;
        let content = match if_present(self.open().and_then(|file| files::read_up_to(&file, LARGEST))) {
            Ok(None) => return Ok(None),
            Ok(Some(content)) => content,
            // A symlink or a directory has its name.
            Err(error) if matches!(error.errno(), Errno::ELOOP | Errno::EISDIR) => Vec::new(),
            Err(error) => return Err(failure(Kind::Open, "read", &self.path, error)),
        };
        let version = content.lines().next().and_then(|line| number(line.strip_prefix(b"flockinit-revision ")?, 10));
        let cause = match (Revisions::parse(&content), version) {
            (Some(revisions), _) => return Ok(Some(revisions)),
            (None, Some(2..)) => "a later version of flockinit has written it; run that version",
            (None, _) => {
                "it is damaged; keep only the manifest of the revision that should serve, and then delete this file"
            }
        };
        let attempt = format!("unable to read the revision file {}", show(&self.path));
        Err(Failure::new(Kind::BadData, cause).during(attempt).about_file(&self.path))
    }

    /// Call this only with the lock held. After a failure the file says `earlier`, as far as it can be made to.
    pub fn write(&self, revisions: Revisions, earlier: Option<Revisions>) -> Result<()> {
        let written = self.replace(revisions).and_then(|()| {
            self.sync_directory().inspect_err(|_| {
                // We do not act on it, so the earlier revision must not either. The first error is the one to report.
                let _ = earlier.map(|earlier| self.replace(earlier));
            })
        });
        written.map_err(|error| self.unwritable(error))
    }

    fn replace(&self, Revisions { current, tried }: Revisions) -> io::Result<()> {
        let (temp_file, file) = TempFile::create(self.directory.as_fd())?;
        // The revision that takes over may run as another user.
        file.set_permissions(Permissions::from_mode(0o644))?;
        descriptors::write_all(&file, format!("{VERSION_LINE}current {current}\ntried {tried}\n").as_bytes())?;
        file.sync_all()?;
        temp_file.publish(self.name())
    }

    pub fn sync_directory(&self) -> io::Result<()> {
        files::open_in(self.directory.as_fd(), Path::new("."), OFlag::O_DIRECTORY, 0)?.sync_all()
    }

    /// Fails as `write` would, and writes nothing.
    pub fn check_writable(&self) -> Result<()> {
        let directory = files::directory_of(&self.path);
        let is_anothers = |file: &Metadata| !geteuid().is_root() && file.uid() != geteuid().as_raw();
        let is_protected = fs::metadata(directory)
            .is_ok_and(|found| found.mode() & libc::S_ISVTX != 0 && is_anothers(&found))
            && fs::metadata(&self.path).is_ok_and(|file| is_anothers(&file));
        let lacks_inodes = statfs(directory).is_ok_and(|system| system.files() > 0 && system.files_free() == 0);
        let answer = match files::check_access(directory, AccessFlags::R_OK | AccessFlags::W_OK | AccessFlags::X_OK) {
            Ok(()) if lacks_inodes || files::free_space(directory) == Some(0) => Err(Errno::ENOSPC.into()),
            Ok(()) if is_protected => Err(Errno::EPERM.into()),
            answer => answer,
        };
        answer.map_err(|error| self.unwritable(error))
    }

    fn unwritable(&self, error: io::Error) -> Failure {
        failure(Kind::Write, "write", &self.path, error)
    }

    /// Whether the lock's name still leads to this file.
    pub fn is_beside(&self, locked: &Metadata) -> bool {
        files::metadata_in(self.directory.as_fd(), &self.lock_name).is_ok_and(|found| files::is_same(&found, locked))
    }

    /// Shows other containers that this revision is on trial, for as long as the returned file is open. The sign is a
    /// range lock whose length is the number, so it needs no write and ends with its holder.
    pub fn mark_trial(&self, number: i64) -> io::Result<File> {
        let file = self.open()?;
        fd::lock_range(file.as_fd(), libc::F_RDLCK, 0, number, false).map(|()| file)
    }

    pub fn revision_on_trial(&self) -> Option<i64> {
        fd::length_of_read_lock(self.open().ok()?.as_fd()).ok()?
    }
}

fn failure(kind: fn(io::Error) -> Kind, verb: &str, path: &Path, error: io::Error) -> Failure {
    report::path::failure(kind, path, error).during(format!("unable to {verb} the revision file {}", show(path)))
}
