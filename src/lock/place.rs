//! Where the files beside a lock lie, however its path is spelled.

use std::path::{Path, PathBuf};
use std::{fs, iter};

use crate::os::files;

/// The lock under its own name in its own directory. Its holder record and its revision file add a suffix to this.
///
/// The directories on the way are left to the kernel, which alone can follow a path such as /proc/PID/root.
pub fn real_path(lock: &Path) -> PathBuf {
    let tidy = |path: &Path| path.components().as_path().to_owned();
    let follow = |link: &PathBuf| Some(tidy(&files::directory_of(link).join(fs::read_link(link).ok()?)));
    let end = iter::successors(Some(tidy(lock)), follow).take(files::MOST_SYMLINKS).last().unwrap_or_default();
    // `.` and `..` have no name of their own.
    if end.file_name().is_none() { fs::canonicalize(&end).unwrap_or(end) } else { end }
}
