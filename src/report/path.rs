//! Explains why a path could not be opened, by walking it.

use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::unistd::{getegid, geteuid};

use super::failure::{Failure, Kind};
use crate::os::errors::SystemError;
use crate::os::files::{self, directory_of};
use crate::os::text::show;

/// The failure of a call on `path`. `kind` says what the call was for.
pub fn failure(kind: fn(io::Error) -> Kind, path: &Path, error: io::Error) -> Failure {
    let cause = explain(path, &error);
    Failure::new(kind(error), cause).about_file(path)
}

/// The error's text, then what is wrong and what to do about it, as far as the files show.
pub fn explain(path: &Path, error: &io::Error) -> String {
    let detail = match error.errno() {
        Errno::ENOENT | Errno::ENOTDIR => obstacle(path),
        Errno::EACCES | Errno::EPERM => obstacle(path).or_else(|| denial(path)),
        Errno::EROFS => Some("mount a writable volume there".to_owned()),
        Errno::ENOSPC | Errno::EDQUOT => Some("free some space or inodes there".to_owned()),
        Errno::EMFILE | Errno::ENFILE => Some("raise the limit on open files".to_owned()),
        Errno::ELOOP => Some("a symlink in the path leads back to itself".to_owned()),
        Errno::EISDIR => Some("give the path of a file".to_owned()),
        Errno::ENXIO => Some("it is a socket, or a FIFO that nobody reads; give the path of a file".to_owned()),
        _ => None,
    };
    with_detail(error, detail)
}

pub fn with_detail(error: &impl SystemError, detail: Option<String>) -> String {
    match detail {
        Some(detail) => format!("{}: {detail}", error.text()),
        None => error.text(),
    }
}

/// What keeps us from reaching the last name in `path`, or from following it if it is a symlink.
pub fn obstacle(path: &Path) -> Option<String> {
    let (mut step, mut errno, mut is_last) = first_failing_step(path)?;
    if step.is_symlink() && errno != Errno::ENOENT {
        (step, errno, is_last) = first_failing_step(&files::walk(&step, |_| true))?;
    }
    let parent = directory_of(&step);
    Some(match (fs::read_link(&step), errno) {
        (Ok(target), Errno::ENOENT) => format!(
            "{} is a dangling symlink to {}; create that, or mount the volume there",
            show(&step),
            show(&target)
        ),
        (_, Errno::ENOENT) if is_last && !files::bytes_of(path).ends_with(b"/") => return None,
        (_, Errno::ENOENT) => format!("the directory {} does not exist; is the volume mounted?", show(&step)),
        (_, Errno::ENOTDIR) => format!("{} is not a directory", show(parent)),
        (_, Errno::EACCES) => ownership("search the directory", parent, &fs::metadata(parent).ok()?),
        _ => return None,
    })
}

/// The shortest start of `path` that cannot be reached, why not, and whether that is the whole path.
fn first_failing_step(path: &Path) -> Option<(PathBuf, Errno, bool)> {
    let (mut step, mut components) = (PathBuf::new(), path.iter());
    loop {
        step.push(components.next()?);
        if let Err(error) = fs::metadata(&step) {
            return Some((step, error.errno(), components.next().is_none()));
        }
    }
}

fn denial(path: &Path) -> Option<String> {
    let directory = directory_of(path);
    Some(match fs::metadata(path) {
        Ok(file) => ownership("open", path, &file),
        Err(_) => ownership("create files in", directory, &fs::metadata(directory).ok()?),
    })
}

pub fn ownership(action: &str, path: &Path, file: &Metadata) -> String {
    format!(
        "uid {} (gid {}) may not {action} {}, which has owner {}:{} and mode {:04o}; change those, or run as another user",
        geteuid(),
        getegid(),
        show(path),
        file.uid(),
        file.gid(),
        file.mode() & 0o7777
    )
}
