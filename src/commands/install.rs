//! `--install`: copy the running binary, so that an init container can hand it to another image.

use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::OFlag;

use crate::diagnose;
use crate::os::draft::Draft;
use crate::os::errors::cause;
use crate::os::files;
use crate::os::text::{Shown, show};
use crate::report::{self, About, Failure, Kind, Result};
use crate::sys::start;

pub fn copy_self(destination: &'static Path) -> Result<()> {
    let failure = |kind, why: &str| {
        Failure::new(kind, About::File(destination), format_args!("unable to install to {}", show(destination)), why)
    };
    let source =
        open_self().map_err(|errno| failure(Kind::Open(errno), &format!("reading our own file: {}", cause(errno))))?;

    let kind_of = |path: &Path| files::stat(path).map(|found| files::kind(&found));
    let is_directory = kind_of(destination) == Ok(libc::S_IFDIR) || files::bytes_of(destination).ends_with(b"/");
    let target = if is_directory { destination.join("flockinit") } else { destination.to_owned() };
    if kind_of(&target).is_ok_and(|kind| kind != libc::S_IFREG) {
        let reason = format!("{} is not a regular file; choose another path", show(&target));
        return Err(failure(Kind::Write(Errno::EINVAL), &reason));
    }
    copy(&source, &target).map_err(|errno| failure(Kind::Write(errno), &diagnose::path::explain(&target, errno)))?;

    if let Some(loader) = diagnose::command::loader_of(&target) {
        let message = format_args!(
            "{} needs the loader {}, so it will not run in an image that lacks that; install a static build",
            show(&target),
            Shown(&loader)
        );
        report::warn(About::File(destination), message);
    }
    report::debug(About::File(destination), format_args!("installed {}", show(&target)));
    Ok(())
}

fn open_self() -> nix::Result<OwnedFd> {
    files::open(Path::new("/proc/self/exe"), OFlag::O_RDONLY, 0)
        .or_else(|_| files::open(files::path_of_word(start::executed_path().ok_or(Errno::ENOENT)?), OFlag::O_RDONLY, 0))
}

fn copy(source: &OwnedFd, target: &Path) -> nix::Result<()> {
    let directory = files::open(files::directory_of(target), OFlag::O_PATH, 0)?;
    let draft = Draft::create(directory.as_fd())?;
    while draft.copy_some(source.as_fd())? {}
    draft.publish(Path::new(target.file_name().ok_or(Errno::EISDIR)?), 0o755)
}
