//! The steps that change one name, each beside its prediction. None follows a symlink at the end of its path.

use std::fs::{self, Metadata, Permissions};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::statvfs::FsFlags;
use nix::unistd::{AccessFlags, UnlinkatFlags, geteuid, unlinkat};

use super::place::{Done, IS_SYMLINK, Missing, Place, open_directory, refuse};
use super::selection::LockFiles;
use crate::diagnose::{Forecast, Foreseen};
use crate::os::errors::SystemError;
use crate::os::files;
use crate::os::text::show;
use crate::plan::NewMode;
use crate::sys;

const IS_DIRECTORY: &str = "it is a directory, and only a file, a link or a socket is removed";

pub fn make_directory(path: &Path) -> Done {
    open_directory(path, Missing::Create).map(drop)
}

pub fn predict_make_directory(path: &Path, files: &mut Forecast) -> Done {
    if files.is_taken(path) || path.parent().is_none() {
        return match files.changes(path) {
            true if files.is_directory(path) => Ok(()),
            true => Err(Errno::ENOTDIR.into()),
            false => open_directory(path, Missing::Fail).map(drop),
        };
    }
    predict_make_directory(files::directory_of(path), files)?;
    files.check_directory_of(path)?;
    files.note(path, Foreseen::EmptyDirectory);
    Ok(())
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

pub fn predict_touch(path: &Path, files: &mut Forecast) -> Done {
    if present_occupant(path, files)?.is_some_and(|(_, file)| file.is_symlink()) {
        return refuse(IS_SYMLINK);
    }
    if !files.is_taken(path) {
        files.check_directory_of(path)?;
        files.note(path, Foreseen::EmptyFile);
    }
    Ok(())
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

pub fn predict_change_mode(mode: NewMode, path: &Path, files: &mut Forecast) -> Done {
    match present_occupant(path, files)? {
        Some((place, file)) => {
            place.check_is_no_link(&file)?;
            if files::is_mounted(path, FsFlags::ST_RDONLY) {
                return Err(Errno::EROFS.into());
            } else if !may_change_mode(&file) {
                return refuse_as_not_ours(path, &file);
            }
            // What we cannot look into today, we cannot judge later either.
            let wanted = if file.is_dir() { AccessFlags::R_OK | AccessFlags::X_OK } else { AccessFlags::R_OK };
            if files::check_access(path, wanted).is_err() {
                files.lose_track_of(path);
            }
        }
        None if files.is_absent(path) => return Err(Errno::ENOENT.into()),
        None => {}
    }
    files.note_mode(path, mode.bits);
    Ok(())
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
    let Some(place) = place_to_clear(path, lock, &Forecast::default())? else { return Ok(()) };
    match unlinkat(&place.directory, &place.name, UnlinkatFlags::NoRemoveDir) {
        Ok(()) | Err(Errno::ENOENT) => Ok(()),
        Err(errno) => Err(errno.into()),
    }
}

pub fn predict_remove(path: &Path, lock: LockFiles, files: &mut Forecast) -> Done {
    if place_to_clear(path, lock, files)?.is_some() {
        files.check_directory_of(path)?;
    } else if files.is_directory(path) {
        return refuse(IS_DIRECTORY);
    }
    lock.spare_name(path)?;
    files.note(path, Foreseen::Removed);
    Ok(())
}

fn place_to_clear(path: &Path, lock: LockFiles, files: &Forecast) -> Done<Option<Place>> {
    match present_occupant(path, files) {
        Ok(Some((_, file))) if file.is_dir() => refuse(IS_DIRECTORY),
        Ok(Some((place, file))) => lock.spare(&file).map(|()| Some(place)),
        Err(error) if error.errno() != Some(Errno::ENOENT) => Err(error),
        Ok(None) | Err(_) => Ok(None),
    }
}

/// Goes to `path` as a step does, and returns what is there today, unless an earlier step changes that.
pub fn present_occupant(path: &Path, files: &Forecast) -> Done<Option<(Place, Metadata)>> {
    let directory = if files::names_directory(path) { path } else { files::directory_of(path) };
    if files.changes(directory) {
        let errno = if files.is_absent(directory) { Errno::ENOENT } else { Errno::ENOTDIR };
        return if files.is_directory(directory) { Ok(None) } else { Err(errno.into()) };
    }
    let place = Place::find(path)?;
    match place.occupant()? {
        Some(file) if !files.changes_name(path) => Ok(Some((place, file))),
        _ => Ok(None),
    }
}
