//! The files as they will be once some steps are done, as far as that is simple to foresee.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use nix::errno::Errno;
use nix::unistd::{AccessFlags, geteuid};

use super::finding::{Finding, Prediction};
use crate::os::errors::if_present;
use crate::os::files;
use crate::os::text::show;

/// What will have a name.
#[derive(Clone, PartialEq)]
pub enum Foreseen {
    Removed,
    EmptyFile,
    EmptyDirectory,
    /// Whatever is at this path now, which may be nothing. If that is another path, it is a regular file.
    At(PathBuf),
    /// We have lost track of it, and of all beneath it.
    Unknown,
}

/// The default one shows the files as they are.
#[derive(Default)]
pub struct Forecast {
    files: BTreeMap<PathBuf, Foreseen>,
    modes: BTreeMap<PathBuf, u32>,
}

impl Forecast {
    pub fn note(&mut self, path: &Path, foreseen: Foreseen) {
        let key = self.key_for(path);
        self.modes.remove(&key);
        self.files.insert(key, foreseen);
    }

    pub fn lose_track_of(&mut self, path: &Path) {
        let key = self.resolve(path);
        self.files.retain(|other, _| !other.starts_with(&key));
        self.files.insert(key, Foreseen::Unknown);
    }

    pub fn note_mode(&mut self, path: &Path, mode: u32) {
        self.modes.insert(self.key_for(path), mode);
    }

    pub fn locate(&self, path: &Path) -> Foreseen {
        let change = if self.files.is_empty() { None } else { self.change_at(&self.resolve(path)) };
        change.unwrap_or(Foreseen::At(path.into()))
    }

    /// Where the path will lead, without symlinks. One that a step removes or replaces is not followed.
    pub fn resolve(&self, path: &Path) -> PathBuf {
        files::walk(path, |name| self.change_at(name).is_none())
    }

    /// The other answers about a path hold only if this passes.
    pub fn check_known(&self, path: &Path) -> Prediction {
        let mut new_names = Vec::new();
        let end = files::walk(path, |name| {
            let is_changed = self.change_at(name).is_some();
            if is_changed || fs::symlink_metadata(name).is_err() {
                new_names.push(name.to_owned());
            }
            !is_changed
        });
        // Today's files say nothing of a `..` that leads back out of a new directory.
        let is_known =
            new_names.iter().all(|name| end.starts_with(name)) && self.change_at(&end) != Some(Foreseen::Unknown);
        if is_known { Ok(()) } else { Err(Self::unknown(path)) }
    }

    pub fn unknown(path: &Path) -> Finding {
        Finding::unjudged(path, format!("{} depends on what the steps leave there", show(path)))
    }

    /// One spelling for each name, which may itself be a symlink.
    fn key_for(&self, path: &Path) -> PathBuf {
        match path.file_name() {
            Some(name) => self.resolve(files::directory_of(path)).join(name),
            None => self.resolve(path),
        }
    }

    fn change_at(&self, key: &Path) -> Option<Foreseen> {
        key.ancestors().find_map(|above| match self.files.get(above)? {
            foreseen if above == key || *foreseen == Foreseen::Unknown => Some(foreseen.clone()),
            // What is reached through it today goes with it.
            _ => Some(Foreseen::Removed),
        })
    }

    /// Whether a step creates, replaces or removes what it leads to.
    pub fn changes(&self, path: &Path) -> bool {
        self.locate(path) != Foreseen::At(path.into())
    }

    /// Whether a step creates, replaces or removes this very name.
    pub fn changes_name(&self, path: &Path) -> bool {
        !self.files.is_empty() && self.change_at(&self.key_for(path)).is_some()
    }

    /// Whether a step changes it, or anything beneath it.
    pub fn changes_tree(&self, path: &Path) -> bool {
        let top = self.resolve(path);
        self.changes(path) || self.files.keys().any(|changed| changed.starts_with(&top))
    }

    /// Whether it leads to nothing, as opposed to something that we may not look at.
    pub fn is_absent(&self, path: &Path) -> bool {
        match self.locate(path) {
            Foreseen::Removed => true,
            Foreseen::EmptyFile | Foreseen::EmptyDirectory | Foreseen::Unknown => false,
            Foreseen::At(path) => files::is_absent(&path),
        }
    }

    /// A dangling symlink has its name too.
    pub fn is_taken(&self, path: &Path) -> bool {
        if self.changes_name(path) { !self.is_absent(path) } else { fs::symlink_metadata(path).is_ok() }
    }

    pub fn is_directory(&self, path: &Path) -> bool {
        match self.locate(path) {
            Foreseen::At(path) => path.is_dir(),
            foreseen => matches!(foreseen, Foreseen::EmptyDirectory | Foreseen::Unknown),
        }
    }

    /// The path at which its content can be read today. `None` for a file that will be empty.
    pub fn content_of(&self, path: &Path) -> io::Result<Option<PathBuf>> {
        match self.locate(path) {
            Foreseen::Removed => Err(Errno::ENOENT.into()),
            Foreseen::EmptyDirectory => Err(Errno::EISDIR.into()),
            Foreseen::EmptyFile | Foreseen::Unknown => Ok(None),
            Foreseen::At(path) => Ok(Some(path)),
        }
    }

    /// The mode that a step gives it, if one does.
    pub fn new_mode(&self, path: &Path) -> Option<u32> {
        let changed = if self.modes.is_empty() { None } else { self.modes.get(&self.resolve(path)) };
        changed.copied().or_else(|| match self.locate(path) {
            Foreseen::EmptyFile => Some(0o644),
            Foreseen::EmptyDirectory => Some(0o755),
            Foreseen::At(source) if source != path => Some(fs::metadata(source).ok()?.mode() & 0o777),
            Foreseen::At(_) | Foreseen::Removed | Foreseen::Unknown => None,
        })
    }

    /// The names in a directory, sorted.
    pub fn names_in(&self, directory: &Path) -> io::Result<Vec<OsString>> {
        let is_new = self.changes(directory);
        let mut names = if is_new { Vec::new() } else { if_present(files::names_in(directory))?.unwrap_or_default() };
        if !self.files.is_empty() {
            let key = self.resolve(directory);
            let inside = self.files.keys().filter(|path| path.parent() == Some(&key));
            names.extend(inside.filter_map(|path| path.file_name()).map(OsStr::to_owned));
            names.retain(|name| self.is_taken(&directory.join(name)));
        }
        names.sort_unstable();
        names.dedup();
        Ok(names)
    }

    /// Whether a step may bring or take a file of this name, in any directory.
    pub fn may_bring(&self, name: &str) -> bool {
        self.files.iter().any(|(path, foreseen)| *foreseen == Foreseen::Unknown || path.ends_with(name))
    }

    /// Fails as creating or removing this name would.
    pub fn check_directory_of(&self, path: &Path) -> io::Result<()> {
        let directory = files::directory_of(path);
        match self.new_mode(directory) {
            Some(_) if !self.is_directory(directory) => Err(Errno::ENOTDIR.into()),
            Some(mode) => check_owners_bits(mode, 0o300),
            None if self.changes(directory) => Err(Errno::ENOENT.into()),
            None => files::check_access(&directory.join("."), AccessFlags::W_OK | AccessFlags::X_OK),
        }
    }

    /// Fails as opening this file for writing would, if it is created when it is absent.
    pub fn check_writable(&self, path: &Path) -> io::Result<()> {
        match self.new_mode(path) {
            _ if self.is_directory(path) || (files::names_directory(path) && self.is_absent(path)) => {
                Err(Errno::EISDIR.into())
            }
            _ if self.locate(path) == Foreseen::Removed => self.check_directory_of(&self.resolve(path)),
            _ if self.is_absent(path) => self.check_directory_of(&files::link_target(path)),
            Some(mode) => check_owners_bits(mode, 0o200),
            None => files::check_access(path, AccessFlags::W_OK),
        }
    }
}

/// What a step has made or changed is our own.
fn check_owners_bits(mode: u32, wanted: u32) -> io::Result<()> {
    if mode & wanted == wanted || geteuid().is_root() { Ok(()) } else { Err(Errno::EACCES.into()) }
}
