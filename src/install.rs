//! `--install`: copy the running binary, so that an init container can hand it to another image.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use nix::fcntl::OFlag;
use tracing::{debug, warn};

use crate::os::attributes::{self, CAPABILITIES, SELINUX_LABEL};
use crate::os::errors::SystemError;
use crate::os::temp_file::TempFile;
use crate::os::text::{Shown, show};
use crate::os::{files, processes};
use crate::process::SignalGate;
use crate::program;
use crate::report::{self, Failure, Kind, Result};

pub fn copy_self(destination: &Path, signals: &SignalGate) -> Result<()> {
    let is_directory = destination.is_dir() || files::bytes_of(destination).ends_with(b"/");
    let target = if is_directory { destination.join("flockinit") } else { destination.to_owned() };
    signals.while_deferring_endings(|| install(&target, signals)).map_err(|failure| {
        failure.during(format!("unable to install to {}", show(destination))).about_file(destination)
    })?;
    if let Some(loader) = program::loader_of(&target) {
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
    let source = processes::open_own_file().map_err(|error| {
        let cause = format!("reading our own file: {}", error.text());
        Failure::new(Kind::Open(error), cause)
    })?;
    if fs::metadata(target).is_ok_and(|file| !file.is_file()) {
        let reason = format!("{} is not a regular file; choose another path", show(target));
        return Err(Failure::new(Kind::RefusedWrite, reason));
    }
    let unwritable = |error| report::path::failure(Kind::Write, target, error);
    let directory = files::open(files::directory_of(target), OFlag::O_PATH, 0).map_err(unwritable)?;
    let (temp_file, file) = TempFile::create(directory.as_fd()).map_err(unwritable)?;
    fill(file, &source, target).map_err(unwritable)?;
    signals.check_for_ending()?;
    temp_file.publish(Path::new(target.file_name().unwrap_or_default())).map_err(unwritable)
}

/// This closes the file, since one that is open for writing cannot be executed.
fn fill(mut file: File, mut source: &File, target: &Path) -> io::Result<()> {
    io::copy(&mut source, &mut file)?;
    file.set_permissions(Permissions::from_mode(0o755))?;
    // Those of the file behind a symlink, such as busybox, are not meant for us.
    if !target.is_symlink() {
        attributes::keep(target, &file, CAPABILITIES);
        attributes::keep(target, &file, SELINUX_LABEL);
    }
    file.sync_all()
}
