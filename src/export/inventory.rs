//! What goes into an export: each file at its own place, with every directory and symlink on the way to it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use nix::sys::statfs::{
    CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC, DEBUGFS_MAGIC, DEVPTS_SUPER_MAGIC, FsType, PROC_SUPER_MAGIC,
    SECURITYFS_MAGIC, SYSFS_MAGIC, TRACEFS_MAGIC, statfs,
};
use tracing::warn;

use super::secrets::{self, BuildersMounts, NEVER};
use crate::os::files::{self, bytes_of};
use crate::os::text::{file_name, show};
use crate::report::{self, Failure, Kind};

pub enum Content {
    /// What the stage has at this path.
    Copy(Metadata),
    /// The rest is our own making. This one has a mode.
    Directory(u32),
    Text(Vec<u8>),
    Link(&'static str),
    Ourselves,
}

pub struct Entry {
    pub content: Content,
    /// Why it goes in.
    pub reason: String,
}

impl Entry {
    pub fn is_directory(&self) -> bool {
        matches!(&self.content, Content::Directory(_)) || matches!(&self.content, Content::Copy(file) if file.is_dir())
    }
}

/// A file that may need others.
#[derive(Clone)]
pub struct Runnable {
    pub path: PathBuf,
    pub origin: Origin,
}

/// Why a file goes in. A later one asks for more.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Origin {
    /// What it lacks is no fault, and if it is a script, it brings no interpreter.
    Package,
    /// It merely lies in a directory. What it lacks is no fault.
    Directory,
    /// It was named, or one that was cannot run without it.
    Named,
}

pub struct Inventory {
    /// No path has a symlink before its last name. In this order, a directory comes just before its content.
    pub entries: BTreeMap<PathBuf, Entry>,
    /// Those whose needs have yet to be found.
    pub runnables: VecDeque<Runnable>,
    pub faults: Vec<Failure>,
    /// The real paths of the PATHs.
    pub named: BTreeSet<PathBuf>,
    /// The directory that we fill.
    target: Metadata,
    mounts: BuildersMounts,
    walked: BTreeSet<PathBuf>,
    left_out: BTreeSet<PathBuf>,
}

impl Inventory {
    /// Starts with the PATHs of the command line.
    pub fn new(target: Metadata, paths: &[PathBuf]) -> Self {
        let mut inventory = Self {
            entries: BTreeMap::new(),
            runnables: VecDeque::new(),
            faults: Vec::new(),
            named: paths.iter().filter_map(|path| fs::canonicalize(path).ok()).collect(),
            target,
            mounts: BuildersMounts::find(),
            walked: BTreeSet::new(),
            left_out: BTreeSet::new(),
        };
        paths.iter().for_each(|path| inventory.add_named(path));
        inventory
    }

    fn add_named(&mut self, path: &Path) {
        match self.follow(path, "it was named") {
            Ok(Some(real)) if real.is_dir() => self.add_tree(&real, &[], Origin::Directory),
            Ok(Some(real)) => self.runnables.push_back(Runnable { path: real, origin: Origin::Named }),
            Ok(None) => {
                warn!(path = %show(path), "leaving out {}: an export has no device, kernel file, shadow file or network setting, and not itself", show(path))
            }
            Err(error) => self.note_unreadable(path, error),
        }
    }

    /// Whether this path will lead to something in the export.
    pub fn has(&self, path: &Path) -> bool {
        let mut has_all = true;
        files::walk(path, |name| {
            has_all &= name.parent().is_none() || self.entries.contains_key(name);
            has_all
        });
        has_all
    }

    /// For a file that another needs. Returns the real path, or `None` if there is no such file.
    pub fn add_if_present(&mut self, path: &Path, reason: &str) -> Option<PathBuf> {
        self.follow(path, reason).ok().flatten()
    }

    /// As `add_if_present`, unless the builder has mounted it. An empty directory gives nothing away.
    pub fn add_unasked(&mut self, path: &Path, reason: &str) -> Option<PathBuf> {
        let real = fs::canonicalize(path).ok()?;
        if !real.is_dir() && self.is_builders(&real, Path::new("/")) { None } else { self.add_if_present(path, reason) }
    }

    /// Adds one name from a package's list, if the stage has it. A directory goes in without its content.
    pub fn add_from_package(&mut self, path: &Path, reason: &str) {
        let (Ok(file), Some(name)) = (fs::symlink_metadata(path), path.file_name()) else { return };
        let Ok(directory) = fs::canonicalize(files::directory_of(path)) else { return };
        if self.is_builders(&directory.join(name), Path::new("/")) {
            return;
        }
        let added = match self.follow(files::directory_of(path), reason) {
            Ok(Some(_)) if file.is_dir() => self.add_one(&directory.join(name), reason).map(|_| None),
            Ok(Some(_)) => self.add_from_tree(&directory.join(name), &directory, reason),
            not_added => not_added.map(|_| None),
        };
        match added {
            Ok(Some((real, file))) if file.is_dir() => self.add_tree(&real, &[], Origin::Package),
            Ok(Some((real, file))) => self.note_if_runnable(real, &file, Origin::Package),
            Ok(None) => {}
            Err(error) => self.note_unreadable(path, error),
        }
    }

    /// Adds a file of our own making. Its directories are the stage's, as far as it has them.
    pub fn add_made(&mut self, path: &Path, content: Content, reason: &str) {
        let existing = files::nearest_existing(files::directory_of(path));
        let real = self.follow(existing, reason).ok().flatten().unwrap_or(existing.into());
        let path = real.join(path.strip_prefix(existing).unwrap_or(path));
        for above in path.ancestors().skip(1).filter(|above| above.parent().is_some()) {
            self.entries
                .entry(above.into())
                .or_insert(Entry { content: Content::Directory(0o755), reason: reason.to_owned() });
        }
        self.entries.insert(path, Entry { content, reason: reason.to_owned() });
    }

    /// Adds each name on the way to a file, and returns its real path. `None` if it is one that stays out.
    pub fn follow(&mut self, path: &Path, reason: &str) -> io::Result<Option<PathBuf>> {
        // The kernel finds a loop or a gap first, so that no link is added that leads nowhere.
        fs::metadata(path)?;
        let mut goes_in = Ok(true);
        let real = files::walk(path, |name| {
            if matches!(goes_in, Ok(true)) {
                goes_in = self.add_one(name, reason).map(|added| added.is_some());
            }
            true
        });
        Ok(goes_in?.then_some(real))
    }

    fn add_one(&mut self, path: &Path, reason: &str) -> io::Result<Option<Metadata>> {
        if let Some(Entry { content: Content::Copy(file), .. }) = self.entries.get(path) {
            return Ok(Some(file.clone()));
        }
        let file = fs::symlink_metadata(path)?;
        let goes_in = self.may_go_in(path, &file);
        if goes_in && path.parent().is_some() {
            self.entries.insert(path.into(), Entry { content: Content::Copy(file.clone()), reason: reason.to_owned() });
        }
        Ok(goes_in.then_some(file))
    }

    fn may_go_in(&self, path: &Path, file: &Metadata) -> bool {
        if file.is_dir() {
            !files::is_same(file, &self.target) && !is_kernels(path)
        } else {
            (file.is_file() || file.is_symlink()) && !NEVER.iter().any(|never| bytes_of(path) == never.as_bytes())
        }
    }

    /// Adds all that is in a directory but the `skipped` names at its top, and what its symlinks lead to.
    pub fn add_tree(&mut self, top: &Path, skipped: &[&str], origin: Origin) {
        let reason = format!("it is in {}", show(top));
        let mut directories = vec![top.to_owned()];
        while let Some(directory) = directories.pop() {
            if !self.walked.insert(directory.clone()) {
                continue;
            }
            let mut names = files::names_in(&directory)
                .map_err(|error| self.note_unreadable(&directory, error))
                .unwrap_or_default();
            names.retain(|name| directory != top || !skipped.iter().any(|skipped| name == skipped));
            names.sort_unstable();
            for path in names.iter().map(|name| directory.join(name)) {
                match self.add_from_tree(&path, top, &reason) {
                    Ok(Some((path, file))) if file.is_dir() => directories.push(path),
                    Ok(Some((path, file))) => self.note_if_runnable(path, &file, origin),
                    Ok(None) => {}
                    Err(error) => self.note_unreadable(&path, error),
                }
            }
        }
    }

    fn note_if_runnable(&mut self, path: PathBuf, file: &Metadata, origin: Origin) {
        if file.mode() & 0o111 != 0 || file_name(bytes_of(&path)).contains_str(".so") {
            self.runnables.push_back(Runnable { path, origin });
        }
    }

    /// Returns the file or directory that this has added, which for a symlink is the one that it leads to.
    fn add_from_tree(&mut self, path: &Path, top: &Path, reason: &str) -> io::Result<Option<(PathBuf, Metadata)>> {
        if self.is_secret(path, top) {
            return Ok(None);
        }
        match self.add_one(path, reason)? {
            Some(file) if file.is_symlink() => {}
            added => return Ok(added.map(|file| (path.into(), file))),
        }
        // A link that leads nowhere goes in as it is. One to a directory above it, or at the top, would bring in everything.
        let Ok(real) = fs::canonicalize(path) else { return Ok(None) };
        let is_too_wide = real.is_dir() && (path.starts_with(&real) || real.components().count() <= 2);
        if is_too_wide || self.is_secret(&real, top) {
            return Ok(None);
        }
        let added = self.follow(path, &format!("{} leads to it", show(path)))?;
        added.map(|real| Ok((real.clone(), fs::metadata(real)?))).transpose()
    }

    fn is_secret(&mut self, path: &Path, top: &Path) -> bool {
        if self.is_builders(path, top) {
            return true;
        }
        let is_key = secrets::is_unmeant_key(path, top);
        if is_key {
            self.leave_out(path, "which holds private keys");
        }
        is_key
    }

    /// Whether this real path is in something that the builder has mounted, and `top` is not. Warns of one that is.
    fn is_builders(&mut self, path: &Path, top: &Path) -> bool {
        let Some(mount) = self.mounts.around(path).filter(|mount| !top.starts_with(mount)) else { return false };
        let is_named = path.ancestors().any(|above| above.starts_with(mount) && self.named.contains(above));
        // The kernel's files and the network's settings stay out in any case, and in silence.
        if !is_named
            && mount.ancestors().all(|above| fs::symlink_metadata(above).is_ok_and(|file| self.may_go_in(above, &file)))
        {
            self.leave_out(mount, "which the builder has put into this step");
        }
        !is_named
    }

    /// Warns once, unless it goes in by its own name.
    pub fn leave_out(&mut self, path: &Path, why: &str) {
        if !self.named.contains(path) && self.left_out.insert(path.into()) {
            warn!(path = %show(path), "leaving out {}, {why}; name it if it is meant to go in", show(path));
        }
    }

    fn note_unreadable(&mut self, path: &Path, error: io::Error) {
        self.faults
            .push(report::path::failure(Kind::Open, path, error).during(format!("unable to export {}", show(path))));
    }
}

/// Whether a directory holds the kernel's files or its devices.
fn is_kernels(directory: &Path) -> bool {
    const KERNELS: [FsType; 8] = [
        PROC_SUPER_MAGIC,
        SYSFS_MAGIC,
        DEVPTS_SUPER_MAGIC,
        CGROUP_SUPER_MAGIC,
        CGROUP2_SUPER_MAGIC,
        DEBUGFS_MAGIC,
        TRACEFS_MAGIC,
        SECURITYFS_MAGIC,
    ];
    directory == Path::new("/dev") || statfs(directory).is_ok_and(|system| KERNELS.contains(&system.filesystem_type()))
}
