//! Explains why a path could not be opened, by walking it.

use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::sys::stat::FileStat;
use nix::unistd::{getegid, geteuid};

use crate::os::errors::cause;
use crate::os::files::{self, MOST_SYMLINKS, directory_of};
use crate::os::text::show;

/// The error's text, then what is wrong and what to do about it, as far as the files show.
pub fn explain(path: &Path, errno: Errno) -> String {
    let detail = match errno {
        Errno::ENOENT | Errno::ENOTDIR => obstacle(path),
        Errno::EACCES | Errno::EPERM => obstacle(path).or_else(|| denial(path)),
        Errno::EROFS => Some("mount a writable volume there, or create the file beforehand".to_owned()),
        Errno::ENOSPC | Errno::EDQUOT => Some("free some space or inodes there".to_owned()),
        Errno::EMFILE | Errno::ENFILE => Some("raise the limit on open files".to_owned()),
        Errno::ELOOP => Some("a symlink in the path leads back to itself".to_owned()),
        Errno::EISDIR => Some("give the path of a file".to_owned()),
        Errno::ENXIO => Some("it is a socket, or a FIFO that nobody reads; give the path of a file".to_owned()),
        _ => None,
    };
    with_detail(errno, detail)
}

pub fn with_detail(errno: Errno, detail: Option<String>) -> String {
    match detail {
        Some(detail) => format!("{}: {detail}", cause(errno)),
        None => cause(errno),
    }
}

/// What keeps us from reaching the last name in `path`, or from following it if it is a symlink.
pub fn obstacle(path: &Path) -> Option<String> {
    let mut path = path.to_owned();
    for _ in 0..MOST_SYMLINKS {
        let (step, errno, is_last) = first_failing_step(&path)?;
        let parent = directory_of(&step);
        return Some(match (files::read_link(&step), errno) {
            (Ok(target), Errno::ENOENT) => format!(
                "{} is a dangling symlink to {}; create that, or mount the volume there",
                show(&step),
                show(&target)
            ),
            (Ok(target), _) => {
                path = parent.join(target);
                continue;
            }
            (_, Errno::ENOENT) if is_last && !files::bytes_of(&path).ends_with(b"/") => return None,
            (_, Errno::ENOENT) => format!("the directory {} does not exist; is the volume mounted?", show(&step)),
            (_, Errno::ENOTDIR) => format!("{} is not a directory", show(parent)),
            (_, Errno::EACCES) => ownership("search the directory", parent, &files::stat(parent).ok()?),
            _ => return None,
        });
    }
    None
}

/// The shortest start of `path` that cannot be reached, why not, and whether that is the whole path.
fn first_failing_step(path: &Path) -> Option<(PathBuf, Errno, bool)> {
    let (mut step, mut components) = (PathBuf::new(), path.iter());
    loop {
        step.push(components.next()?);
        if let Err(errno) = files::stat(&step) {
            return Some((step, errno, components.next().is_none()));
        }
    }
}

fn denial(path: &Path) -> Option<String> {
    let directory = directory_of(path);
    Some(match files::stat(path) {
        Ok(file) => ownership("open", path, &file),
        Err(_) => ownership("create files in", directory, &files::stat(directory).ok()?),
    })
}

pub fn ownership(action: &str, path: &Path, file: &FileStat) -> String {
    format!(
        "uid {} (gid {}) may not {action} {}, which has owner {}:{} and mode {:04o}; change those, or run as another user",
        geteuid().as_raw(),
        getegid().as_raw(),
        show(path),
        file.st_uid,
        file.st_gid,
        file.st_mode & 0o7777
    )
}
