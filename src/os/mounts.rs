//! Which mount a file is on, and what /proc says about that.

use std::fs;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use nix::fcntl::OFlag;
use nix::sys::statfs::{OVERLAYFS_SUPER_MAGIC, statfs};

use super::files;
use super::text::{number, words_of};
use crate::os::processes::column;

/// `None` without /proc.
fn id_of(path: &Path) -> Option<Vec<u8>> {
    let file = files::open_at_once(path, OFlag::O_PATH, 0).ok()?;
    let details = files::read(format!("/proc/self/fdinfo/{}", file.as_raw_fd())).ok()?;
    details.lines().find(|line| column(line, 0) == b"mnt_id:").map(|line| column(line, 1).to_vec())
}

/// Whether two files that exist are on different mounts. Without /proc, only another file system shows.
pub fn differ(one: &Path, other: &Path) -> bool {
    match (id_of(one), id_of(other)) {
        (Some(one), Some(other)) => one != other,
        _ => {
            matches!((fs::metadata(one), fs::metadata(other)), (Ok(one), Ok(other)) if one.is_dir() && one.dev() != other.dev())
        }
    }
}

pub fn is_mount_point(path: &Path) -> bool {
    !path.is_symlink() && differ(path, files::directory_of(path))
}

/// Only an overlay's directories carry its own device number. Another overlay is a volume.
pub fn is_on_own_overlay_root(path: &Path) -> bool {
    let device = |directory: &Path| fs::metadata(directory).map(|found| found.dev()).ok();
    let device_at = |real: &Path| device(&real.join(".")).or_else(|| device(files::directory_of(real)));
    statfs(path).is_ok_and(|system| system.filesystem_type() == OVERLAYFS_SUPER_MAGIC)
        && fs::canonicalize(path).is_ok_and(|real| device_at(&real) == device(Path::new("/")))
}

/// Every mount point. `None` without /proc.
pub fn all_points() -> Option<Vec<PathBuf>> {
    let table = files::read("/proc/self/mountinfo").ok()?;
    // The kernel writes these four characters in octal.
    let unescaped =
        |name: &[u8]| name.replace("\\040", " ").replace("\\011", "\t").replace("\\012", "\n").replace("\\134", "\\");
    Some(table.lines().map(|line| files::path_of(&unescaped(column(line, 4))).to_owned()).collect())
}

/// The line of /proc/self/mountinfo for the mount that has this file.
fn line_for(path: &Path) -> Option<Vec<u8>> {
    let id = id_of(path)?;
    files::lines_of("/proc/self/mountinfo").ok()?.map_while(Result::ok).find(|line| column(line, 0) == id)
}

/// The options of the file system that has this file, such as `local_lock=all`.
pub fn options_of(path: &Path) -> Option<Vec<Vec<u8>>> {
    Some(words_of(&line_for(path)?).last()?.split_str(",").map(<[u8]>::to_vec).collect())
}

/// The major and minor number of the file system that has this file. On btrfs and some overlays, stat gives others.
pub fn device_of(path: &Path) -> Option<(u64, u64)> {
    let line = line_for(path)?;
    let (major, minor) = column(&line, 2).split_once_str(":")?;
    number(major, 10).zip(number(minor, 10))
}
