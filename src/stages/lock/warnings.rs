//! Lock files that work, but are unlikely to be what the user meant.

use std::path::Path;

use nix::sys::statfs::{NFS_SUPER_MAGIC, OVERLAYFS_SUPER_MAGIC};

use super::lock_file::LockFile;
use crate::os::environment::Environment;
use crate::os::files;
use crate::os::search::Candidates;
use crate::os::text::show;
use crate::plan::Command;
use crate::report::{self, About};

/// With LOCK left out, the entrypoint is locked and skipped. But a script may well lock itself.
pub fn warn_if_program(path: &'static Path, command: Option<&Command>) {
    if !files::stat(path).is_ok_and(|file| files::looks_executable(&file)) {
        return;
    }
    let is_lock = |command: &Command| {
        Candidates::find(command.words[0], &Environment::inherited())
            .paths()
            .any(|file| files::name_same_file(file, path))
    };
    if !command.is_some_and(is_lock) {
        let message = format_args!(
            "the lock {} is an executable file, and is locked but not run; if it should run, put a lock path before it",
            show(path)
        );
        report::warn(About::Lock(path), message);
    }
}

pub(super) fn warn_if_it_excludes_too_few(file: &LockFile, path: &'static Path) {
    match file.file_system {
        Some(OVERLAYFS_SUPER_MAGIC) => warn_if_on_own_root(path),
        Some(NFS_SUPER_MAGIC) if file.stat().is_ok_and(|file| files::kind(&file) == libc::S_IFDIR) => {
            let message = format_args!(
                "the lock {} is a directory on NFS, where it excludes nobody who uses another mount; lock a file in it",
                show(path)
            );
            report::warn(About::Lock(path), message);
        }
        _ => {}
    }
}

fn warn_if_on_own_root(path: &'static Path) {
    // Only an overlay's directories carry its own device number. Another overlay is a volume.
    let Some(real) = files::real_path(path) else { return };
    let device = |directory: &Path| files::stat(directory).map(|found| found.st_dev).ok();
    if device(&real.join(".")).or_else(|| device(files::directory_of(&real))) == device(Path::new("/")) {
        let message = format_args!(
            "the lock {} is on this container's own overlay root, where it excludes no other container; put it on a shared volume",
            show(path)
        );
        report::warn(About::Lock(path), message);
    }
}
