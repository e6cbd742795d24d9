//! A new file or directory that appears under its name all at once, or not at all.
//!
//! Until then it has one of a few hidden names, and its writer holds a lock on it. So the next writer in that
//! directory can tell the file of a writer that was killed from a live one, and removes it.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use fs2::FileExt;
use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, renameat};
use nix::sys::stat::{Mode, fchmod, mkdirat};
use nix::unistd::{UnlinkatFlags, geteuid, linkat, unlinkat};

use super::errors::if_present;
use super::files;
use crate::os::errors::SystemError;
use crate::sys::fd;

/// How many writers one directory can have at once.
const SLOTS: usize = 1024;
/// The search for abandoned temporary files ends after this many unused names.
const SPARE_SLOTS: usize = 8;
/// No temporary file of ours is deeper.
const DEEPEST: usize = 100;

/// Dropping it before it is published removes it.
pub struct TempFile<'a> {
    directory: BorrowedFd<'a>,
    pub name: PathBuf,
    /// This holds the lock. It is open for reading only, so it keeps nobody from executing the file.
    guard: File,
}

impl<'a> TempFile<'a> {
    /// Also returns the file, open for writing. Only its owner may read it.
    pub fn create(directory: BorrowedFd<'a>) -> io::Result<(Self, File)> {
        Self::claim(directory, |name| {
            files::open_in(directory, name, OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL, 0o600)
        })
    }

    pub fn create_directory(directory: BorrowedFd<'a>, mode: Mode) -> io::Result<Self> {
        let create = |name: &Path| {
            mkdirat(directory, name, mode)?;
            files::open_in(directory, name, OFlag::O_PATH | OFlag::O_NOFOLLOW, 0)
        };
        Ok(Self::claim(directory, create)?.0)
    }

    fn claim(directory: BorrowedFd<'a>, create: impl Fn(&Path) -> io::Result<File>) -> io::Result<(Self, File)> {
        remove_abandoned(directory);
        for name in names() {
            let file = match create(&name) {
                Err(error) if error.errno() == Errno::EEXIST => continue,
                file => file?,
            };
            // Until we have the lock, another writer may take the temporary file for abandoned. Then we start again.
            let Some(guard) = if_present(open(directory, &name, OFlag::O_RDONLY))? else { continue };
            let is_contested = FileExt::try_lock_shared(&guard).is_err_and(|error| error.errno() == Errno::EWOULDBLOCK);
            if !is_contested && is_named(directory, &name, &guard) && is_named(directory, &name, &file) {
                return Ok((Self { directory, name, guard }, file));
            }
        }
        Err(Errno::EEXIST.into())
    }

    /// A rename leaves a running program of that name alone, and replaces a symlink without following it.
    pub fn publish(self, name: &Path) -> io::Result<()> {
        Ok(renameat(self.directory, &self.name, self.directory, name)?)
    }

    /// Does nothing if the name is taken, even by a writer that races with us.
    pub fn publish_if_absent(self, name: &Path) -> io::Result<()> {
        let published = match fd::rename_without_replacing(self.directory, &self.name, name) {
            // NFS and old kernels have no such rename. A plain one replaces no directory that has content.
            Err(error) if matches!(error.errno(), Errno::EINVAL | Errno::ENOSYS) => {
                match self.guard.metadata()?.is_dir() {
                    true => self.publish(name),
                    false => linkat(self.directory, &self.name, self.directory, name, AtFlags::empty())
                        .map_err(io::Error::from),
                }
            }
            published => published,
        };
        published.or_else(
            |error| if matches!(error.errno(), Errno::EEXIST | Errno::ENOTEMPTY) { Ok(()) } else { Err(error) },
        )
    }
}

impl Drop for TempFile<'_> {
    fn drop(&mut self) {
        // After a rename, the name may already be another writer's.
        if is_named(self.directory, &self.name, &self.guard) {
            // If this fails, the next writer tries again.
            let _ = remove_tree(self.directory, &self.name);
        }
    }
}

fn names() -> impl Iterator<Item = PathBuf> {
    (0..SLOTS).map(|slot| PathBuf::from(format!(".flockinit-draft-{slot}")))
}

/// Removes the temporary files of writers that were killed, as far as that is permitted.
pub fn remove_abandoned(directory: BorrowedFd) {
    let mut unused = 0;
    for name in names() {
        if remove_if_abandoned(directory, &name).is_err_and(|error| error.errno() == Errno::ENOENT) {
            unused += 1;
        }
        if unused == SPARE_SLOTS {
            return;
        }
    }
}

fn open(directory: BorrowedFd, name: &Path, access: OFlag) -> io::Result<File> {
    files::open_in(directory, name, access | OFlag::O_NOFOLLOW, 0)
}

fn is_named(directory: BorrowedFd, name: &Path, file: &File) -> bool {
    matches!((files::metadata_in(directory, name), file.metadata()), (Ok(named), Ok(file)) if files::is_same(&named, &file))
}

fn remove_if_abandoned(directory: BorrowedFd, name: &Path) -> io::Result<()> {
    let found = files::metadata_in(directory, name)?;
    let may_be_ours = found.is_file() || (found.is_dir() && found.uid() == geteuid().as_raw());
    if !may_be_ours {
        return Ok(());
    }
    let lock =
        |access| open(directory, name, access).and_then(|file| FileExt::try_lock_exclusive(&file).map(|()| file));
    let locked = match lock(OFlag::O_RDONLY) {
        // NFS gives this lock only to a writer.
        Err(error) if error.errno() == Errno::EBADF => lock(OFlag::O_RDWR),
        locked => locked,
    }?;
    if is_named(directory, name, &locked) { remove_tree(directory, name) } else { Ok(()) }
}

/// Removes a file, or a directory with all that is in it. It follows no symlink.
pub fn remove_tree(directory: BorrowedFd, name: &Path) -> io::Result<()> {
    remove(directory, name, DEEPEST)
}

fn remove(directory: BorrowedFd, name: &Path, depth_left: usize) -> io::Result<()> {
    match unlinkat(directory, name, UnlinkatFlags::NoRemoveDir) {
        Err(Errno::EISDIR) if depth_left > 0 => {}
        removed => return Ok(removed?),
    }
    let inner = open(directory, name, OFlag::O_DIRECTORY)?;
    // It may be a copy of a read-only one. If this fails, so does a removal below.
    let _ = fchmod(&inner, Mode::S_IRWXU);
    for name in files::names_at(inner.as_fd(), Path::new("."))? {
        remove(inner.as_fd(), Path::new(&name), depth_left - 1)?;
    }
    Ok(unlinkat(directory, name, UnlinkatFlags::RemoveDir)?)
}
