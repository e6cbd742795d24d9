//! `--install`: copy the running binary, so that an init container can hand it to another image.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::OFlag;
use tracing::{debug, warn};

use crate::diagnose;
use crate::os::draft::Draft;
use crate::os::errors::SystemError;
use crate::os::files;
use crate::os::text::{Shown, show};
use crate::process::SignalGate;
use crate::report::{Failure, Kind, Result};
use crate::steps::{self, Done};
use crate::sys::start;

pub fn copy_self(destination: &Path, signals: &SignalGate) -> Result<()> {
    let is_directory = destination.is_dir() || files::bytes_of(destination).ends_with(b"/");
    let target = if is_directory { destination.join("flockinit") } else { destination.to_owned() };
    signals.while_deferring_endings(|| install(&target, signals)).map_err(|failure| {
        failure.during(format!("unable to install to {}", show(destination))).about_file(destination)
    })?;
    if let Some(loader) = diagnose::loader_of(&target) {
        warn!(
            path = %show(destination),
            "{} needs the loader {}, so it will not run in an image that lacks that; install a static build",
            show(&target),
            Shown(&loader)
        );
    }
    debug!(path = %show(destination), "installed {}", show(&target));
    Ok(())
}

fn install(target: &Path, signals: &SignalGate) -> Result<()> {
    let source = open_self().map_err(|error| {
        let cause = format!("reading our own file: {}", error.text());
        Failure::new(Kind::Open(error), cause)
    })?;
    if fs::metadata(target).is_ok_and(|file| !file.is_file()) {
        let reason = format!("{} is not a regular file; choose another path", show(target));
        return Err(Failure::new(Kind::Write(Errno::EINVAL.into()), reason));
    }
    copy(&source, target, signals).map_err(|error| error.explain(target))
}

pub fn open_self() -> io::Result<File> {
    files::open(Path::new("/proc/self/exe"), OFlag::O_RDONLY, 0)
        .or_else(|_| files::open(&start::executed_path().ok_or(Errno::ENOENT)?, OFlag::O_RDONLY, 0))
}

fn copy(source: &File, target: &Path, signals: &SignalGate) -> Done {
    let directory = files::open(files::directory_of(target), OFlag::O_PATH, 0)?;
    let (draft, file) = Draft::create(directory.as_fd())?;
    steps::copy_content(source, &file, &|| signals.check_for_ending())?;
    file.set_permissions(Permissions::from_mode(0o755))?;
    // Those of the file behind a symlink, such as busybox, are not meant for us.
    if !target.is_symlink() {
        steps::keep_attribute(target, &file, steps::CAPABILITIES, "file capabilities");
        steps::keep_attribute(target, &file, steps::SELINUX_LABEL, "SELinux label");
    }
    file.sync_all()?;
    // A file that is open for writing cannot be executed.
    drop(file);
    signals.check_for_ending()?;
    Ok(draft.publish(Path::new(target.file_name().ok_or(Errno::EISDIR)?))?)
}
