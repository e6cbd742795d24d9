//! The steps that change files. None of them follows a symlink at the end of its path.

use std::fs::{self, File, Metadata};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag};
use nix::sys::stat::{FchmodatFlags, Mode, fchmod, fchmodat};
use nix::unistd::{UnlinkatFlags, unlinkat};

use super::place::{Missing, Place, StepError, open_directory};
use crate::lock::Held;
use crate::os::draft::Draft;
use crate::os::errors::SystemError;
use crate::os::files::{self, MOST_SYMLINKS};

pub type Done = Result<(), StepError>;

fn refuse<T>(reason: &str) -> Result<T, StepError> {
    Err(StepError::Unsafe(reason.to_owned()))
}

const IS_SYMLINK: &str = "it is a symlink, which a step does not follow; give the real path";

pub fn make_directory(path: &Path) -> Done {
    open_directory(path, Missing::Create).map(drop)
}

pub fn touch(path: &Path) -> Done {
    let place = Place::find(path)?;
    match files::open_in(place.directory.as_fd(), &place.name, OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL, 0o666)
    {
        Ok(_) => Ok(()),
        // The command would write through the link that we had seemed to vouch for.
        Err(error) if error.errno() == Errno::EEXIST && place.occupant()?.is_some_and(|file| file.is_symlink()) => {
            refuse(IS_SYMLINK)
        }
        Err(error) if error.errno() == Errno::EEXIST => Ok(()),
        Err(errno) => Err(errno.into()),
    }
}

pub fn change_mode(mode: u32, path: &Path) -> Done {
    let (place, mode) = (Place::find(path)?, Mode::from_bits_truncate(mode));
    let open = |flags| files::open_in(place.directory.as_fd(), &place.name, flags | OFlag::O_NOFOLLOW, 0);
    let check = |file: &File| match file.metadata()? {
        file if file.is_symlink() => refuse(IS_SYMLINK),
        file if !file.is_dir() && file.nlink() > 1 && place.is_open_to_others()? => {
            refuse("it is a hard link that another user could have planted")
        }
        _ => Ok(()),
    };
    // O_PATH needs no permission and opens no device, but only /proc can change the mode through it.
    let file = open(OFlag::O_PATH)?;
    check(&file)?;
    let through_proc = format!("/proc/self/fd/{}", file.as_raw_fd());
    match fchmodat(AT_FDCWD, through_proc.as_str(), mode, FchmodatFlags::FollowSymlink) {
        Err(Errno::ENOENT) => {
            let file = open(OFlag::O_RDONLY)?;
            check(&file)?;
            Ok(fchmod(file, mode)?)
        }
        changed => Ok(changed?),
    }
}

pub fn remove(path: &Path, lock: Option<&Held>) -> Done {
    let place = match Place::find(path) {
        Err(StepError::System(error)) if error.errno() == Errno::ENOENT => return Ok(()),
        place => place?,
    };
    let Some(file) = place.occupant()? else { return Ok(()) };
    if file.is_dir() {
        return refuse("it is a directory, and only a file, a link or a socket is removed");
    }
    spare_lock(&file, lock)?;
    match unlinkat(&place.directory, &place.name, UnlinkatFlags::NoRemoveDir) {
        Ok(()) | Err(Errno::ENOENT) => Ok(()),
        Err(errno) => Err(errno.into()),
    }
}

/// Where a copy of `source` goes: to `destination`, or into it if that is a directory.
pub fn place_for_copy(source: &Path, destination: &Path, lock: Option<&Held>) -> Result<Place, StepError> {
    let is_directory = fs::metadata(destination).is_ok_and(|file| file.is_dir());
    let place = match source.file_name().filter(|_| is_directory || files::bytes_of(destination).ends_with(b"/")) {
        Some(name) => Place::find(&destination.join(name))?,
        None => Place::find(destination)?,
    };
    match place.occupant()? {
        Some(file) if file.is_file() || file.is_symlink() => spare_lock(&file, lock)?,
        Some(_) => refuse("the destination is not a regular file")?,
        None => {}
    }
    Ok(place)
}

/// Copies in parts. `may_go_on` is asked after each, and the copy is dropped if it says no.
pub fn copy(source: &File, place: &Place, mut may_go_on: impl FnMut() -> bool) -> Done {
    // The copy belongs to us, so a set-user-ID bit would lend our rights to someone else's program.
    let mode = source.metadata()?.mode() & 0o777;
    let draft = Draft::create(place.directory.as_fd())?;
    while draft.copy_some(source)? {
        if !may_go_on() {
            return Err(Errno::EINTR.into());
        }
    }
    Ok(draft.publish(&place.name, mode)?)
}

/// Removing or replacing the lock file, or a symlink on the way to it, would admit a second holder.
fn spare_lock(file: &Metadata, lock: Option<&Held>) -> Done {
    let Some(lock) = lock else { return Ok(()) };
    if lock.is_on(file)? || lock.path.as_ref().is_some_and(|path| leads_through(path, file)) {
        return refuse("that would remove or replace the lock file");
    }
    Ok(())
}

fn leads_through(path: &Path, link: &Metadata) -> bool {
    let mut paths: Vec<PathBuf> = vec![path.to_owned()];
    // Each target repeats the directories before it, so one symlink can come up several times.
    for _ in 0..MOST_SYMLINKS * MOST_SYMLINKS {
        let Some(path) = paths.pop() else { return false };
        for start in path.ancestors() {
            if fs::symlink_metadata(start).is_ok_and(|found| files::is_same(&found, link)) {
                return true;
            }
            if let Some(target) = files::follow_once(start) {
                paths.push(target);
            }
        }
    }
    true
}
