//! Lock files that work, but are unlikely to be what the user meant.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::sys::statfs::{FUSE_SUPER_MAGIC, FsType, NFS_SUPER_MAGIC, OVERLAYFS_SUPER_MAGIC};
use tracing::warn;

use super::held::{Held, LockFile};
use super::record::Record;
use crate::os::environment::{Candidates, Environment};
use crate::os::text::{Shown, show};
use crate::os::{executable, files, mounts};
use crate::plan::Command;

/// With LOCK left out, the entrypoint is locked and skipped. But a script may well lock itself.
pub fn warn_if_program(path: &Path, command: Option<&Command>) {
    if !executable::looks_executable(path) {
        return;
    }
    let is_lock = |command: &Command| {
        Candidates::find(command.name(), &Environment::inherited())
            .paths()
            .any(|file| files::name_same_file(file, path))
    };
    if !command.is_some_and(is_lock) {
        warn!(lock = %show(path),
            "the lock {} is an executable file, and is locked but not run; if it should run, put a lock path before it",
            show(path)
        );
    }
}

pub(super) fn warn_if_it_excludes_too_few(file: &LockFile, path: &Path) {
    match file.file_system {
        Some(FUSE_SUPER_MAGIC) => warn!(
            lock = %show(path),
            "the lock {} is on a FUSE file system, where it may exclude nobody who uses another mount; put it on a local one, such as /run",
            show(path)
        ),
        Some(OVERLAYFS_SUPER_MAGIC) => warn_if_on_own_root(path),
        Some(NFS_SUPER_MAGIC) if file.file.metadata().is_ok_and(|file| file.is_dir()) => {
            warn!(lock = %show(path),
                "the lock {} is a directory on NFS, where it excludes nobody who uses another mount; lock a file in it",
                show(path)
            );
        }
        Some(FsType(magic)) if NETWORK_FILE_SYSTEMS.contains(&(magic as u32)) => warn_if_locks_stay_local(path),
        _ => {}
    }
}

/// NFS, and SMB under its two numbers.
const NETWORK_FILE_SYSTEMS: [u32; 3] = [0x6969, 0xff53_4d42, 0xfe53_4d42];

fn warn_if_locks_stay_local(path: &Path) {
    let keeps_locks_local =
        |option: &Vec<u8>| matches!(&option[..], b"nolock" | b"local_lock=all" | b"local_lock=flock" | b"nobrl");
    if let Some(option) = mounts::options_of(path).into_iter().flatten().find(keeps_locks_local) {
        warn!(
            lock = %show(path),
            "the lock {} is on a mount with the option {}, where it excludes nobody on another machine; mount it without that",
            show(path),
            Shown(&option)
        );
    }
}

fn warn_if_on_own_root(path: &Path) {
    // Only an overlay's directories carry its own device number. Another overlay is a volume.
    let Ok(real) = fs::canonicalize(path) else { return };
    let device = |directory: &Path| fs::metadata(directory).map(|found| found.dev()).ok();
    if device(&real.join(".")).or_else(|| device(files::directory_of(&real))) == device(Path::new("/")) {
        warn!(lock = %show(path),
            "the lock {} is on this container's own overlay root, where it excludes no other container; put it on a shared volume",
            show(path)
        );
    }
}

/// After `rm LOCK` we have a new file, and nothing keeps us from running beside the old file's holder.
pub fn warn_of_second_holder(path: &Path, held: &Held) {
    if let Ok(file) = held.metadata()
        && let Some(record) = Record::of_earlier_file(path, Some(&file))
    {
        warn!(
            lock = %show(path),
            "the lock file {} was deleted or replaced while {} held it, and that still runs, so there are now two holders; stop one, and never delete a lock file",
            show(path),
            record.who()
        );
    }
}

pub fn warn_if_record_is_off_the_volume(lock: &Path) {
    let record = Record::path_for(lock);
    if !lock.is_symlink() && mounts::differ(lock, files::directory_of(&record)) {
        warn!(
            lock = %show(lock),
            "the lock {} is a mount of its own, so its record {} is outside that volume, where other containers do not see it; lock a file in a mounted directory",
            show(lock),
            show(&record)
        );
    }
}
