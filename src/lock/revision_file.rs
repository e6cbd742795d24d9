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
use nix::fcntl::{OFlag, renameat};
use nix::sys::statfs::{FsType, TMPFS_MAGIC, statfs};
use nix::unistd::{AccessFlags, UnlinkatFlags, geteuid, unlinkat};

use super::place;
use crate::os::errors::{SystemError, if_present};
use crate::os::files::bytes_of;
use crate::os::text::{number, show};
use crate::os::{descriptors, files, mounts};
use crate::report::{self, Failure, Kind, Result};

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
    pub fn path_for(lock: &Path) -> PathBuf {
        files::with_suffix(&Self::named_after(lock), SUFFIX)
    }

    /// Up to 0.5.0, a LOCK of `.` had its file under that very name. Such a file stays in use, as those versions read it.
    fn named_after(lock: &Path) -> PathBuf {
        let earlier = files::link_target(lock.components().as_path());
        if files::is_taken(&files::with_suffix(&earlier, SUFFIX)) { earlier } else { place::real_path(lock) }
    }

    pub fn beside(lock: &Path) -> Result<Self> {
        let real_lock = Self::named_after(lock);
        let path = files::with_suffix(&real_lock, SUFFIX);
        let lock_name = real_lock.iter().next_back().unwrap_or_default().into();
        let directory = files::open_at_once(files::directory_of(&path), OFlag::O_PATH, 0);
        Ok(Self { directory: directory.map_err(|error| failure(Kind::Open, "read", &path, error))?, lock_name, path })
    }

    /// Refuses a lock beside which the file would be lost.
    pub(super) fn check_place(lock: &Path) -> Result<()> {
        let path = Self::path_for(lock);
        let directory = files::directory_of(&path);
        let cause = if statfs(directory)
            .is_ok_and(|system| [TMPFS_MAGIC, RAMFS_MAGIC].contains(&system.filesystem_type()))
        {
            "it is on tmpfs, so a reboot would forget which revision is current; put it on the node's disk, as in /var/lib/flockinit"
        } else if mounts::is_on_own_overlay_root(directory) && !mounts::differ(lock, directory) {
            "it is on this container's own root, so a restart would forget which revision is current; put it on a volume from the node's disk, as in /var/lib/flockinit"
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

    pub(super) fn open(&self) -> io::Result<File> {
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

    /// Replaces and syncs the file. After a failure it says `earlier`, as far as it can be made to.
    pub(super) fn write(&self, revisions: Revisions, earlier: Option<Revisions>, locked: &Metadata) -> Result<()> {
        self.replace(revisions, locked)?;
        self.sync_directory().inspect_err(|_| {
            // We do not act on it, so no other revision may either. The first error is the one to report.
            match earlier {
                Some(earlier) => drop(self.replace(earlier, locked)),
                None => self.remove(self.name()),
            }
        })
    }

    /// `locked` is the lock file that we hold. If this fails, the file is as it was.
    pub(super) fn replace(&self, revisions: Revisions, locked: &Metadata) -> Result<()> {
        let draft = files::with_suffix(&self.draft_prefix(), &locked.ino().to_string());
        let replaced = self.write_draft(&draft, revisions).map_err(|error| self.unwritable(error)).and_then(|()| {
            // If the lock file is replaced after this look, its new holder finds our draft, and cancels the rename.
            self.check_is_beside(locked)?;
            renameat(&self.directory, &draft, &self.directory, self.name())
                .map_err(|errno| self.unwritable(errno.into()))
        });
        replaced.inspect_err(|_| self.remove(&draft))
    }

    /// The inode number of the writer's lock file follows this, so two holders never use one name.
    fn draft_prefix(&self) -> PathBuf {
        files::with_suffix(self.name(), ".draft-")
    }

    fn write_draft(&self, name: &Path, Revisions { current, tried }: Revisions) -> io::Result<()> {
        // A writer of ours may have been killed.
        self.remove(name);
        let file =
            files::open_in(self.directory.as_fd(), name, OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL, 0o600)?;
        // The revision that takes over may run as another user.
        file.set_permissions(Permissions::from_mode(0o644))?;
        descriptors::write_all(&file, format!("{VERSION_LINE}current {current}\ntried {tried}\n").as_bytes())?;
        file.sync_all()
    }

    /// Removes every draft, so that the holder of an earlier lock file cannot put its numbers over ours. Call this with
    /// the lock held, before the file is read.
    pub(super) fn cancel_earlier_writes(&self) {
        let (prefix, names) = (self.draft_prefix(), files::names_at(self.directory.as_fd(), Path::new(".")));
        for name in names.iter().flatten().map(Path::new) {
            if bytes_of(name).strip_prefix(bytes_of(&prefix)).is_some_and(|inode| number(inode, 10).is_some()) {
                self.remove(name);
            }
        }
    }

    /// Where nothing can be removed, nothing can be renamed either.
    fn remove(&self, name: &Path) {
        let _ = unlinkat(&self.directory, name, UnlinkatFlags::NoRemoveDir);
    }

    pub(super) fn sync_directory(&self) -> Result<()> {
        let directory = files::open_in(self.directory.as_fd(), Path::new("."), OFlag::O_DIRECTORY, 0);
        match directory.and_then(|directory| directory.sync_all()) {
            // This file system has no such thing as a sync of a directory.
            Err(error) if error.errno() == Errno::EINVAL => Ok(()),
            synced => synced.map_err(|error| self.unwritable(error)),
        }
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

    /// Fails unless the lock's name still leads to this file.
    fn check_is_beside(&self, locked: &Metadata) -> Result<()> {
        if files::metadata_in(self.directory.as_fd(), &self.lock_name).is_ok_and(|found| files::is_same(&found, locked))
        {
            return Ok(());
        }
        let failure = Failure::new(Kind::LockReplaced, "the lock file has been removed or replaced");
        Err(failure.during(format!("unable to write the revision file {}", show(&self.path))).about_file(&self.path))
    }
}

fn failure(kind: fn(io::Error) -> Kind, verb: &str, path: &Path, error: io::Error) -> Failure {
    report::path::failure(kind, path, error).during(format!("unable to {verb} the revision file {}", show(path)))
}
