//! `--install`: copy the running binary, so that an init container can hand it to another image.

use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::stat::{Mode, fchmod};
use nix::unistd::{fsync, getpid};

use crate::report::{self, About, Failure, Kind, Result};
use crate::text::{cause, show};
use crate::{diagnose, files, sys};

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
        return Err(failure(Kind::Write, &format!("{} is not a regular file; choose another path", show(&target))));
    }

    // Renaming leaves a running copy alone, and lets nobody see half a file. The time tells apart
    // installers that are each PID 1.
    let draft = format!(".flockinit-{}-{}", getpid().as_raw(), sys::time::since_epoch().subsec_nanos());
    let draft = files::directory_of(&target).join(draft);
    let copy = files::open(&draft, OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL, 0o700)
        .map_err(|errno| failure(Kind::Write, &diagnose::path::explain(&draft, errno)))?;
    fill(&copy, &source).and_then(|()| files::rename(&draft, &target)).map_err(|errno| {
        let _ = files::remove(&draft);
        failure(Kind::Write, &diagnose::path::explain(&target, errno))
    })?;
    report::debug(About::File(destination), format_args!("installed {}", show(&target)));
    Ok(())
}

fn open_self() -> nix::Result<OwnedFd> {
    files::open(Path::new("/proc/self/exe"), OFlag::O_RDONLY, 0).or_else(|_| {
        files::open(files::path_of_word(sys::start::executed_path().ok_or(Errno::ENOENT)?), OFlag::O_RDONLY, 0)
    })
}

fn fill(copy: &OwnedFd, source: &OwnedFd) -> nix::Result<()> {
    let mut buffer = [0; 16 * 1024];
    loop {
        match files::read(source.as_fd(), &mut buffer)? {
            0 => break,
            length => files::write_all(copy.as_fd(), &buffer[..length])?,
        }
    }
    fchmod(copy, Mode::from_bits_truncate(0o755))?;
    fsync(copy)
}
