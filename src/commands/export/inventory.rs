//! What goes into an export: each file at its own place, with every directory and symlink on the way to it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::statfs::{
    CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC, DEBUGFS_MAGIC, DEVPTS_SUPER_MAGIC, FsType, PROC_SUPER_MAGIC,
    SECURITYFS_MAGIC, SYSFS_MAGIC, TRACEFS_MAGIC, statfs,
};
use tracing::warn;

use crate::diagnose;
use crate::os::files::{self, MOST_SYMLINKS, bytes_of};
use crate::os::text::{file_name, show};
use crate::report::{Failure, Kind};

/// The builder's secrets and its network. A runtime provides the last three itself.
const NEVER: [&str; 8] = [
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/security/opasswd",
    "/etc/hosts",
    "/etc/hostname",
    "/etc/resolv.conf",
];

pub enum Content {
    /// What the stage has at this path.
    Copy(Metadata),
    /// The rest is our own making. This one has a mode.
    Directory(u32),
    Text(Vec<u8>),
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
pub struct Runnable {
    pub path: PathBuf,
    /// False of one that merely lies in a directory. What that lacks is no fault.
    pub is_essential: bool,
}

pub struct Inventory {
    /// No path has a symlink before its last name. In this order, a directory comes just before its content.
    pub entries: BTreeMap<PathBuf, Entry>,
    /// Those whose needs have yet to be found.
    pub runnables: VecDeque<Runnable>,
    pub faults: Vec<Failure>,
    /// The directory that we fill.
    target: Metadata,
    walked: BTreeSet<PathBuf>,
}

impl Inventory {
    pub fn new(target: Metadata) -> Self {
        Self {
            entries: BTreeMap::new(),
            runnables: VecDeque::new(),
            faults: Vec::new(),
            target,
            walked: BTreeSet::new(),
        }
    }

    /// Adds a PATH of the command line.
    pub fn add_named(&mut self, path: &Path) {
        match std::path::absolute(path).and_then(|path| self.follow(&path, "it was named")) {
            Ok(Some(real)) if real.is_dir() => self.add_tree(real),
            Ok(Some(real)) => self.runnables.push_back(Runnable { path: real, is_essential: true }),
            Ok(None) => {
                warn!(path = %show(path), "leaving out {}: an export has no device, kernel file, shadow file or network setting, and not itself", show(path))
            }
            Err(error) => self.note_unreadable(path, error),
        }
    }

    /// Returns the real path, or `None` if there is no such file.
    pub fn add_if_present(&mut self, path: &Path, reason: &str) -> Option<PathBuf> {
        path.exists().then(|| self.follow(path, reason).ok()?)?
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
        let (mut real, mut names) = (PathBuf::from("/"), path.iter().rev().map(OsStr::to_owned).collect::<Vec<_>>());
        let mut links = 0;
        while let Some(name) = names.pop() {
            if name == ".." {
                real.pop();
            } else if name != "." {
                real.push(&name);
            }
            match self.add_one(&real, reason)? {
                None => return Ok(None),
                Some(_) if links > MOST_SYMLINKS => return Err(Errno::ELOOP.into()),
                Some(file) if file.is_symlink() => {
                    links += 1;
                    names.extend(fs::read_link(&real)?.iter().rev().map(OsStr::to_owned));
                    real.pop();
                }
                Some(_) => {}
            }
        }
        Ok(Some(real))
    }

    fn add_one(&mut self, path: &Path, reason: &str) -> io::Result<Option<Metadata>> {
        if let Some(Entry { content: Content::Copy(file), .. }) = self.entries.get(path) {
            return Ok(Some(file.clone()));
        }
        let file = fs::symlink_metadata(path)?;
        let goes_in = match file.is_dir() {
            true => !files::is_same(&file, &self.target) && !is_kernels(path),
            false => {
                (file.is_file() || file.is_symlink()) && !NEVER.iter().any(|never| bytes_of(path) == never.as_bytes())
            }
        };
        if goes_in && path.parent().is_some() {
            self.entries.insert(path.into(), Entry { content: Content::Copy(file.clone()), reason: reason.to_owned() });
        }
        Ok(goes_in.then_some(file))
    }

    /// Adds all that is in a named directory, and what its symlinks lead to.
    fn add_tree(&mut self, named: PathBuf) {
        let reason = format!("it is in {}", show(&named));
        let mut directories = vec![named.clone()];
        while let Some(directory) = directories.pop() {
            if !self.walked.insert(directory.clone()) {
                continue;
            }
            let mut names = files::names_in(&directory)
                .map_err(|error| self.note_unreadable(&directory, error))
                .unwrap_or_default();
            names.sort_unstable();
            for path in names.iter().map(|name| directory.join(name)) {
                match self.add_from_tree(&path, &named, &reason) {
                    Ok(Some((path, file))) if file.is_dir() => directories.push(path),
                    Ok(Some((path, file)))
                        if file.mode() & 0o111 != 0 || file_name(bytes_of(&path)).contains_str(".so") =>
                    {
                        self.runnables.push_back(Runnable { path, is_essential: false });
                    }
                    Ok(_) => {}
                    Err(error) => self.note_unreadable(&path, error),
                }
            }
        }
    }

    /// Returns the file or directory that this has added, which for a symlink is the one that it leads to.
    fn add_from_tree(&mut self, path: &Path, named: &Path, reason: &str) -> io::Result<Option<(PathBuf, Metadata)>> {
        if is_unnamed_key(path, named) {
            return Ok(None);
        }
        match self.add_one(path, reason)? {
            Some(file) if file.is_symlink() => {}
            added => return Ok(added.map(|file| (path.into(), file))),
        }
        // A link that leads nowhere goes in as it is. One to a directory above it, or at the top, would bring in everything.
        let Ok(real) = fs::canonicalize(path) else { return Ok(None) };
        let is_too_wide = real.is_dir() && (path.starts_with(&real) || real.components().count() <= 2);
        if is_too_wide || is_unnamed_key(&real, named) {
            return Ok(None);
        }
        let added = self.follow(path, &format!("{} leads to it", show(path)))?;
        added.map(|real| Ok((real.clone(), fs::metadata(real)?))).transpose()
    }

    fn note_unreadable(&mut self, path: &Path, error: io::Error) {
        self.faults
            .push(diagnose::path::failure(Kind::Open, path, error).during(format!("unable to export {}", show(path))));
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

/// A key in a named directory was named with it. But nobody who names /etc means the system's own keys, nor a key that
/// a symlink leads out to. Warns of one that stays out.
fn is_unnamed_key(path: &Path, named: &Path) -> bool {
    let name = file_name(bytes_of(path));
    let is_key_directory =
        [Path::new("ssl/private"), Path::new("tls/private"), Path::new(".ssh")].iter().any(|end| path.ends_with(end));
    let is_host_key = name.starts_with(b"ssh_host_") && name.ends_with(b"_key") && path.parent() != Some(named);
    let has_key = || {
        let start = files::open_at_once(path, OFlag::O_RDONLY, 0).and_then(|file| files::read_up_to(&file, 64 * 1024));
        start.is_ok_and(|start| {
            start.lines().any(|line| line.starts_with(b"-----BEGIN") && line.contains_str("PRIVATE KEY"))
        })
    };
    let is_key = is_key_directory || is_host_key || (!path.starts_with(named) && path.is_file() && has_key());
    if is_key {
        warn!(path = %show(path), "leaving out {}, which holds private keys; name it if it is meant to go in", show(path));
    }
    is_key
}
