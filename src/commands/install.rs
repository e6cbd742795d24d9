//! `--install`: copy the running binary, so that an init container can hand it to another image.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::OFlag;
use tracing::{debug, warn};

use crate::diagnose;
use crate::os::draft::Draft;
use crate::os::errors::SystemError;
use crate::os::files;
use crate::os::text::{Shown, show};
use crate::report::{Failure, Kind, Result};
use crate::sys::start;

pub fn copy_self(destination: &Path) -> Result<()> {
    let is_directory = destination.is_dir() || files::bytes_of(destination).ends_with(b"/");
    let target = if is_directory { destination.join("flockinit") } else { destination.to_owned() };
    install(&target).map_err(|failure| {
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

fn install(target: &Path) -> Result<()> {
    let source = open_self().map_err(|error| {
        let cause = format!("reading our own file: {}", error.text());
        Failure::new(Kind::Open(error), cause)
    })?;
    if fs::metadata(target).is_ok_and(|file| !file.is_file()) {
        let reason = format!("{} is not a regular file; choose another path", show(target));
        return Err(Failure::new(Kind::Write(Errno::EINVAL.into()), reason));
    }
    copy(&source, target).map_err(|error| diagnose::path::failure(Kind::Write, target, error))
}

fn open_self() -> io::Result<File> {
    files::open(Path::new("/proc/self/exe"), OFlag::O_RDONLY, 0)
        .or_else(|_| files::open(&start::executed_path().ok_or(Errno::ENOENT)?, OFlag::O_RDONLY, 0))
}

fn copy(source: &File, target: &Path) -> io::Result<()> {
    let directory = files::open(files::directory_of(target), OFlag::O_PATH, 0)?;
    let draft = Draft::create(directory.as_fd())?;
    while draft.copy_some(source)? {}
    draft.publish(Path::new(target.file_name().ok_or(Errno::EISDIR)?), 0o755)
}
