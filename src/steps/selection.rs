//! Which files a step's path means, and which of them it must leave alone.

use std::fs::{self, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use super::place::{Done, refuse};
use crate::lock::{Record, RevisionFile};
use crate::os::errors::if_present;
use crate::os::files;
use crate::plan::Lock;
use crate::sys::fd;

/// The files of our lock, if we have one.
#[derive(Clone, Copy)]
pub struct LockFiles<'a>(pub Option<&'a Lock>);

const IS_LOCK: &str = "that would remove or replace the lock file";

impl LockFiles<'_> {
    /// Removing or replacing the lock file, or a symlink on the way to it, would admit a second holder.
    pub fn spare(self, file: &Metadata) -> Done {
        if self.is_lock(file) {
            refuse(IS_LOCK)
        } else if self.is_beside(Record::path_for, file) {
            refuse("that would remove or replace the holder record")
        } else if self.is_beside(RevisionFile::path_for, file) {
            refuse("that would remove or replace the revision file")
        } else {
            Ok(())
        }
    }

    /// The same, for a lock file that has yet to be created.
    pub fn spare_name(self, path: &Path) -> Done {
        let is_lock = !path.is_symlink() && self.path().is_some_and(|lock| files::name_same_file(path, lock));
        if is_lock { refuse(IS_LOCK) } else { Ok(()) }
    }

    fn path(&self) -> Option<&Path> {
        self.0?.path()
    }

    fn is_lock(self, file: &Metadata) -> bool {
        self.path().is_some_and(|lock| match file.is_symlink() {
            true => leads_through(lock, file),
            false => fs::metadata(lock).is_ok_and(|lock| files::is_same(&lock, file)),
        })
    }

    /// Whether this is the file that has its place beside the lock at `path_for`.
    fn is_beside(self, path_for: fn(&Path) -> PathBuf, file: &Metadata) -> bool {
        self.path()
            .is_some_and(|lock| fs::symlink_metadata(path_for(lock)).is_ok_and(|found| files::is_same(&found, file)))
    }

    pub fn include(self, path: &Path) -> bool {
        match fs::symlink_metadata(path) {
            Ok(file) => {
                self.is_lock(&file)
                    || self.is_beside(Record::path_for, &file)
                    || self.is_beside(RevisionFile::path_for, &file)
            }
            Err(_) => self.spare_name(path).is_err(),
        }
    }
}

fn leads_through(path: &Path, link: &Metadata) -> bool {
    let mut is_on_the_way = false;
    files::walk(path, |name| {
        is_on_the_way |= fs::symlink_metadata(name).is_ok_and(|found| files::is_same(&found, link));
        // Another process's root reads as `/`, and only the kernel can follow it.
        !(name.starts_with("/proc") && name.ends_with("root"))
    });
    is_on_the_way
}

pub fn is_pattern(path: &Path) -> bool {
    path.file_name().unwrap_or_default().as_bytes().find_byteset(b"*?[").is_some()
}

/// The paths that match the pattern in the last name, sorted. As in a shell, a pattern with no match stands for itself.
pub fn expand(path: &Path, lock: LockFiles) -> Done<Vec<PathBuf>> {
    if !is_pattern(path) || files::is_taken(path) {
        return Ok(vec![path.into()]);
    }
    let pattern = path.file_name().unwrap_or_default();
    let mut names = if_present(files::names_in(files::directory_of(path)))?.unwrap_or_default();
    names.sort_unstable();
    let matches = names.iter().filter(|name| fd::matches_pattern(pattern, name)).map(|name| path.with_file_name(name));
    let is_chosen = |found: &PathBuf| !lock.include(found) && (!files::names_directory(path) || found.is_dir());
    let chosen: Vec<_> = matches.filter(is_chosen).collect();
    Ok(if chosen.is_empty() { vec![path.into()] } else { chosen })
}
