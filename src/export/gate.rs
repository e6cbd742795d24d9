//! The one rule that keeps secrets out of an export. Nothing is copied from the stage unless it has passed here.

use std::collections::BTreeSet;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::sys::statfs::{
    CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC, DEBUGFS_MAGIC, DEVPTS_SUPER_MAGIC, FsType, PROC_SUPER_MAGIC,
    SECURITYFS_MAGIC, SYSFS_MAGIC, TRACEFS_MAGIC, statfs,
};

use super::database::{Database, FileSet, Package};
use super::omissions::Cause;
use super::secrets::{self, BuildersMounts, NEVER};
use crate::os::files::{self, bytes_of};

/// How the export has come to a file.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// It is a directory or a symlink on the way to another file, so it gives away only a name.
    OnTheWay,
    /// It is in a named directory, or a program cannot run without it.
    Asked,
    /// A package or a default has led to it.
    Unasked,
}

/// What becomes of a file that is offered to the export.
pub enum Verdict {
    /// With its real path.
    In(PathBuf, Metadata),
    /// With the path that a user would name to bring it in.
    Out(Cause, PathBuf),
    /// Naming it would not help.
    Never,
}

pub struct Gate<'a> {
    /// The real paths of the PATHs.
    pub named: BTreeSet<PathBuf>,
    links_to_named: BTreeSet<PathBuf>,
    /// The files of the packages that were named, and of those that they stand for.
    of_named_packages: FileSet<'a>,
    /// The files of any package.
    listed: &'a FileSet<'a>,
    /// Those among them that a user may have edited.
    configuration: FileSet<'a>,
    database: &'a Database,
    mounts: BuildersMounts,
    /// The directory that we fill, and this program.
    own: [Metadata; 2],
}

impl<'a> Gate<'a> {
    pub fn new(
        own: [Metadata; 2],
        paths: &[PathBuf],
        packages: &[&'a Package],
        database: &'a Database,
        listed: &'a FileSet<'a>,
    ) -> Self {
        let mut links_to_named = BTreeSet::new();
        for path in paths {
            files::walk(path, |name| {
                links_to_named.extend(name.is_symlink().then(|| name.to_owned()));
                true
            });
        }
        let configuration = database.packages.iter().flat_map(|package| &package.configuration);
        Self {
            named: paths.iter().filter_map(|path| fs::canonicalize(path).ok()).collect(),
            links_to_named,
            of_named_packages: packages.iter().flat_map(|package| package.paths()).collect(),
            listed,
            configuration: configuration.map(|(path, _)| path).collect(),
            database,
            mounts: BuildersMounts::find(),
            own,
        }
    }

    /// `path` has no symlink before its last name, and its directories have been judged already.
    pub fn judge(&mut self, path: &Path, file: Metadata, reach: Reach) -> Verdict {
        if file.is_dir() {
            self.mounts.note_directory(path);
        }
        if self.is_never_exported(path, &file) {
            Verdict::Never
        } else if self.named.contains(path) || self.links_to_named.contains(path) {
            Verdict::In(path.into(), file)
        } else if let Some(mount) = self.unnamed_mount_around(path)
            && !(file.is_dir() && (mount == path || reach == Reach::OnTheWay))
        {
            Verdict::Out(Cause::Mount, mount.into())
        } else if reach == Reach::OnTheWay {
            Verdict::In(path.into(), file)
        } else if self.is_unnamed_key(path, &file) {
            Verdict::Out(Cause::Key, path.into())
        } else if reach == Reach::Unasked && !self.of_named_packages.contains(path) && !is_public(path, &file) {
            Verdict::Out(Cause::Private, path.into())
        } else {
            Verdict::In(path.into(), file)
        }
    }

    fn is_never_exported(&self, path: &Path, file: &Metadata) -> bool {
        if self.own.iter().any(|own| files::is_same(file, own)) {
            true
        } else if file.is_dir() {
            is_kernels(path)
        } else {
            !(file.is_file() || file.is_symlink()) || NEVER.iter().any(|never| bytes_of(path) == never.as_bytes())
        }
    }

    /// To name a mount, or a directory in it, is to name what that holds. To name a directory above it is not.
    fn unnamed_mount_around<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        let mount = self.mounts.around(path)?;
        let is_named = path.ancestors().any(|above| above.starts_with(mount) && self.named.contains(above));
        if is_named { None } else { Some(mount) }
    }

    fn is_unnamed_key(&self, path: &Path, file: &Metadata) -> bool {
        // A symlink holds no key, and its target is judged by itself.
        if file.is_symlink() || (self.listed.contains(path) && !self.configuration.contains(path)) {
            return false;
        }
        if file.is_dir() {
            return secrets::is_in_key_directory(path);
        }
        !self.named.contains(files::directory_of(path))
            && (secrets::is_in_key_directory(path) || secrets::holds_key(path))
            && !self.database.is_unedited_configuration(path)
    }
}

/// Whether anyone could read a file, through all of its directories. A directory itself gives nothing away.
fn is_public(path: &Path, file: &Metadata) -> bool {
    let mut directories = path.ancestors().skip(1).filter(|directory| directory.parent().is_some());
    (file.is_dir() || file.mode() & 0o004 != 0)
        && directories.all(|directory| fs::metadata(directory).is_ok_and(|directory| directory.mode() & 0o001 != 0))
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
