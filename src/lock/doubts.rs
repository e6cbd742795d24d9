//! Locks that work, but may not be what the user meant. A start and a dry run both ask here.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::sys::statfs::{FUSE_SUPER_MAGIC, FsType, NFS_SUPER_MAGIC, OVERLAYFS_SUPER_MAGIC, statfs};

use super::place;
use super::record::Record;
use super::revision_file::RevisionFile;
use crate::os::environment::{Candidates, Environment};
use crate::os::text::{Shown, file_name, show};
use crate::os::{executable, files, mounts};
use crate::plan::{Command, Lock};
use crate::report::{Failure, Kind, Result, Subject};

/// NFS, and SMB under its two numbers.
const NETWORK_FILE_SYSTEMS: [u32; 3] = [0x6969, 0xff53_4d42, 0xfe53_4d42];

/// Returns the warnings about this lock, or fails if it is known not to exclude, or to lose its revision file.
pub fn warnings_about(lock: &Lock, command: Option<&Command>) -> Result<Vec<(Subject, String)>> {
    let Some(path) = lock.path() else { return Ok(Vec::new()) };
    if lock.revision.is_some() {
        RevisionFile::check_place(path)?;
    }
    let mut doubts = Vec::new();
    if executable::looks_executable(path) && !command.is_some_and(|command| runs_file(command, path)) {
        doubts.push(
            "is an executable file, and is locked but not run; if it should run, put a lock path before it".into(),
        );
    }
    if lock.guards_containers {
        doubts.extend(doubt_about_file_system(path)?);
    }
    if lock.holder.is_some() && mounts::is_mount_point(&place::real_path(path)) {
        doubts.push(format!(
            "is a mount of its own, so its record {} is outside that volume, where other containers do not see it; lock a file in a mounted directory",
            show(&Record::path_for(path))
        ));
    }
    Ok(doubts.iter().map(|doubt| (Subject::Lock(path.into()), format!("the lock {} {doubt}", show(path)))).collect())
}

/// With LOCK left out, the entrypoint is locked and skipped. But a script may well lock itself, and be run through a
/// shell or another wrapper.
fn runs_file(command: &Command, path: &Path) -> bool {
    let is_separator = |byte: &u8| byte.is_ascii_whitespace() || b";&|()'\"".contains(byte);
    let mut words = command.words.iter().flat_map(|word| word.as_bytes().split(is_separator).chain([word.as_bytes()]));
    words.any(|word| file_name(word) == file_name(files::bytes_of(path)))
        || Candidates::find(command.name(), &Environment::inherited())
            .paths()
            .any(|file| files::name_same_file(file, path))
}

fn doubt_about_file_system(path: &Path) -> Result<Option<String>> {
    let existing = if path.exists() { path } else { files::directory_of(path) };
    Ok(match statfs(existing).map(|system| system.filesystem_type()) {
        Ok(NFS_SUPER_MAGIC) if path.is_dir() => {
            let cause = "it is a directory on NFS, where a lock excludes nobody who uses another mount";
            let failure = Failure::new(Kind::BadData, cause).during(format!("unable to lock {}", show(path)));
            let hint = format!("lock the file {} instead", show(&path.join("flockinit.lock")));
            return Err(failure.with_hint(hint).about(Subject::Lock(path.into())));
        }
        Ok(FUSE_SUPER_MAGIC) => Some(
            "is on a FUSE file system, where it may exclude nobody who uses another mount; put it on a local one, such as /run".into(),
        ),
        Ok(OVERLAYFS_SUPER_MAGIC) if mounts::is_on_own_overlay_root(existing) => {
            Some("is on this container's own overlay root, where it excludes no other container; put it on a shared volume".into())
        }
        Ok(FsType(magic)) if NETWORK_FILE_SYSTEMS.contains(&(magic as u32)) => option_that_keeps_locks_local(existing).map(|option| {
            format!("is on a mount with the option {}, where it excludes nobody on another machine; mount it without that", Shown(&option))
        }),
        _ => None,
    })
}

fn option_that_keeps_locks_local(path: &Path) -> Option<Vec<u8>> {
    let mut options = mounts::options_of(path)?.into_iter();
    options.find(|option| matches!(&option[..], b"nolock" | b"local_lock=all" | b"local_lock=flock" | b"nobrl"))
}
