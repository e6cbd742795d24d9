//! The steps that change one name, each beside its check for a dry run. None follows a symlink at the end of its path.

use std::fs::{self, Metadata, Permissions};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::statvfs::FsFlags;
use nix::unistd::{UnlinkatFlags, geteuid, unlinkat};

use super::place::{Done, IS_SYMLINK, Missing, Place, open_directory, refuse};
use super::selection::LockFiles;
use crate::os::errors::SystemError;
use crate::os::files;
use crate::os::text::show;
use crate::plan::NewMode;
use crate::sys;

pub fn make_directory(path: &Path) -> Done {
    open_directory(path, Missing::Create).map(drop)
}

pub fn check_make_directory(path: &Path) -> Done {
    let mut existing = PathBuf::from(".");
    for name in path {
        let next = existing.join(name);
        if !files::is_taken(&next) {
            open_directory(&existing, Missing::Fail)?;
            return Ok(files::check_directory_of(&next)?);
        }
        existing = next;
    }
    open_directory(path, Missing::Fail).map(drop)
}

pub fn touch(path: &Path) -> Done {
    let place = Place::find(path)?;
    match place.open(OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL, 0o666) {
        Err(error) if error.errno() != Errno::EEXIST => Err(error.into()),
        // The command would write through the link that we had seemed to vouch for.
        Err(_) if place.occupant()?.is_some_and(|file| file.is_symlink()) => refuse(IS_SYMLINK),
        _ => Ok(()),
    }
}

pub fn check_touch(path: &Path) -> Done {
    match Place::find(path)?.occupant()? {
        Some(file) if file.is_symlink() => refuse(IS_SYMLINK),
        Some(_) => Ok(()),
        None => Ok(files::check_directory_of(path)?),
    }
}

pub fn change_mode(mode: NewMode, path: &Path) -> Done {
    let place = Place::find(path)?;
    // O_PATH needs no permission and opens no device, but only /proc can change the mode through it.
    let file = place.open(OFlag::O_PATH, 0)?;
    let found = file.metadata()?;
    place.check_is_no_link(&found)?;
    let kept = if found.is_dir() && !mode.is_exact { found.mode() & (libc::S_ISUID | libc::S_ISGID) } else { 0 };
    let mode = Permissions::from_mode(mode.bits | kept);
    let changed = match fs::set_permissions(format!("/proc/self/fd/{}", file.as_raw_fd()), mode.clone()) {
        Err(error) if error.errno() == Errno::ENOENT => {
            let file = place.open(OFlag::O_RDONLY, 0)?;
            place.check_is_no_link(&file.metadata()?)?;
            file.set_permissions(mode)
        }
        changed => changed,
    };
    match changed {
        Err(error) if error.errno() == Errno::EPERM && !may_change_mode(&found) => refuse_as_not_ours(path, &found),
        changed => Ok(changed?),
    }
}

pub fn check_change_mode(path: &Path) -> Done {
    let place = Place::find(path)?;
    let file = place.occupant()?.ok_or(Errno::ENOENT)?;
    place.check_is_no_link(&file)?;
    if files::is_mounted(path, FsFlags::ST_RDONLY) {
        return Err(Errno::EROFS.into());
    }
    if may_change_mode(&file) { Ok(()) } else { refuse_as_not_ours(path, &file) }
}

fn may_change_mode(file: &Metadata) -> bool {
    const CAP_FOWNER: u64 = 1 << 3;
    file.uid() == geteuid().as_raw() || sys::process::permitted_capabilities().is_ok_and(|ours| ours & CAP_FOWNER != 0)
}

fn refuse_as_not_ours(path: &Path, file: &Metadata) -> Done {
    refuse(format!(
        "only its owner may change the mode of {}, and that is uid {}, while we are uid {}",
        show(path),
        file.uid(),
        geteuid()
    ))
}

pub fn remove(path: &Path, lock: LockFiles) -> Done {
    let Some(place) = place_to_clear(path, lock)? else { return Ok(()) };
    match unlinkat(&place.directory, &place.name, UnlinkatFlags::NoRemoveDir) {
        Ok(()) | Err(Errno::ENOENT) => Ok(()),
        Err(errno) => Err(errno.into()),
    }
}

pub fn check_remove(path: &Path, lock: LockFiles) -> Done {
    if place_to_clear(path, lock)?.is_some() {
        files::check_directory_of(path)?;
    }
    lock.spare_name(path)
}

fn place_to_clear(path: &Path, lock: LockFiles) -> Done<Option<Place>> {
    let place = match Place::find(path) {
        Err(error) if error.errno() == Some(Errno::ENOENT) => return Ok(None),
        place => place?,
    };
    match place.occupant()? {
        Some(file) if file.is_dir() => refuse("it is a directory, and only a file, a link or a socket is removed"),
        Some(file) => lock.spare(&file).map(|()| Some(place)),
        None => Ok(None),
    }
}
