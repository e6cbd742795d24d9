//! Reads a copy's source: one file, or a tree with its symlinks followed.
//!
//! Each directory stays open while we are in it, so nothing can be swapped for a symlink under us.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::fcntl::{AT_FDCWD, OFlag};

use super::place::is_trusted_owner;
use crate::os::files;
use crate::os::text::show;
use crate::report::{self, Failure, Kind, Result};

const DEEPEST: usize = 64;
const MOST_FILES: u64 = 100_000;
const MOST_BYTES: u64 = 4 << 30;

/// An open regular file or directory.
pub struct Source {
    pub path: PathBuf,
    pub file: File,
    pub metadata: Metadata,
}

impl Source {
    /// The user has named this one, so any symlink is followed.
    pub fn named(path: &Path) -> Result<Self> {
        let found = fs::metadata(path).map_err(|error| unreadable(path, error))?;
        Self::open(AT_FDCWD, path, path, &found)
    }

    /// We have come upon this one, by a pattern or in a tree. So we follow no symlink that another user has
    /// pointed at a file that is not theirs.
    pub fn found(directory: BorrowedFd, name: &Path, path: &Path) -> Result<Self> {
        let entry = files::metadata_in(directory, name).map_err(|error| unreadable(path, error))?;
        if !entry.is_symlink() {
            return Self::open(directory, name, path, &entry);
        }
        let target = files::open_in(directory, name, OFlag::O_PATH, 0).and_then(|target| target.metadata());
        let target = target.map_err(|error| unreadable(path, error))?;
        if !is_trusted_owner(&entry) && entry.uid() != target.uid() {
            return Err(unsuitable(path, "it is a symlink that another user could have planted"));
        }
        Self::open(directory, name, path, &target)
    }

    fn open(directory: BorrowedFd, name: &Path, path: &Path, expected: &Metadata) -> Result<Self> {
        if !expected.is_file() && !expected.is_dir() {
            return Err(unsuitable(path, "it is not a regular file or a directory"));
        }
        let opened = files::open_in(directory, name, OFlag::O_RDONLY, 0).and_then(|file| Ok((file.metadata()?, file)));
        let (metadata, file) = opened.map_err(|error| unreadable(path, error))?;
        // The kubelet may have put a new version in its place. That has the same owner.
        if (metadata.uid(), metadata.file_type()) != (expected.uid(), expected.file_type()) {
            return Err(unsuitable(path, "it was replaced while we opened it"));
        }
        Ok(Self { path: path.into(), file, metadata })
    }

    /// Where one of this tree's entries goes, in a copy of the tree at `top`.
    pub fn place_of(&self, entry: &Self, top: &Path) -> PathBuf {
        top.join(entry.path.strip_prefix(&self.path).unwrap_or(&entry.path))
    }

    /// Refuses a tree that cannot be read whole, or is past the limits, or has an entry that fails `check`.
    pub fn check_tree(&self, check: &dyn Fn(&Self) -> Result<()>) -> Result<()> {
        let (mut count, mut bytes) = (0, 0);
        self.walk(&mut |entry| {
            count += 1;
            bytes += if entry.metadata.is_file() { entry.metadata.len() } else { 0 };
            if count > MOST_FILES || bytes > MOST_BYTES {
                return Err(unsuitable(&self.path, "it has more than the limit of 100,000 files or 4 GiB"));
            }
            check(entry)
        })
    }

    /// Visits all that is below this directory in sorted order, each directory before its content.
    pub fn walk(&self, visit: &mut dyn FnMut(&Self) -> Result<()>) -> Result<()> {
        self.walk_below(&[], visit)
    }

    fn walk_below(&self, above: &[&Metadata], visit: &mut dyn FnMut(&Self) -> Result<()>) -> Result<()> {
        if above.iter().any(|directory| files::is_same(directory, &self.metadata)) {
            return Err(unsuitable(&self.path, "it leads back to a directory above it, which is a loop"));
        } else if above.len() == DEEPEST {
            return Err(unsuitable(&self.path, "it is deeper than the limit of 64 directories"));
        }
        let mut names =
            files::names_at(self.file.as_fd(), Path::new(".")).map_err(|error| unreadable(&self.path, error))?;
        names.sort_unstable();
        // In a ConfigMap or a Secret, each key is a symlink into `..data`. Such names are the kubelet's own.
        if names.iter().any(|name| name == "..data") {
            names.retain(|name| !name.as_bytes().starts_with(b".."));
        }
        for name in names {
            let entry = Self::found(self.file.as_fd(), Path::new(&name), &self.path.join(&name))?;
            visit(&entry)?;
            if entry.metadata.is_dir() {
                entry.walk_below(&[above, &[&self.metadata]].concat(), visit)?;
            }
        }
        Ok(())
    }
}

pub fn unreadable(path: &Path, error: io::Error) -> Failure {
    report::path::failure(Kind::Open, path, error).during(format!("unable to read {}", show(path)))
}

fn unsuitable(path: &Path, reason: &str) -> Failure {
    Failure::new(Kind::NoInput, reason).during(format!("unable to read {}", show(path))).about_file(path)
}
