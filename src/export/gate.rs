//! The one rule that keeps secrets out of an export. Nothing is copied from the stage unless it has passed here.

use std::collections::BTreeSet;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::sys::statfs::{
    CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC, DEBUGFS_MAGIC, DEVPTS_SUPER_MAGIC, FsType, PROC_SUPER_MAGIC,
    SECURITYFS_MAGIC, SYSFS_MAGIC, TRACEFS_MAGIC, statfs,
};

use super::builders_mounts::BuildersMounts;
use super::command_line::Export;
use super::database::{Database, FileSet, Package};
use super::exclusions::Exclusions;
use super::omissions::Cause;
use super::secrets::{self, SecretInodes};
use crate::os::files;

/// How the export has come to a file.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// It is a directory or a symlink on the way to another file, so it gives away only a name.
    OnTheWay,
    /// It was named, or a program cannot run without it.
    Asked,
    /// A directory, a symlink, a package or a default has led to it.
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
    pub exclusions: Exclusions,
    /// The files of the packages that were named, and of those that they stand for.
    of_named_packages: FileSet<'a>,
    /// The files of any package.
    listed: &'a FileSet<'a>,
    /// Those among them that a user may have edited.
    configuration: FileSet<'a>,
    database: &'a Database,
    mounts: BuildersMounts,
    secret_inodes: SecretInodes,
    /// This program, and the directory that we fill if it exists.
    own: Vec<Metadata>,
}

impl<'a> Gate<'a> {
    pub fn new(
        tool: Metadata,
        Export { directory, paths, excluded, .. }: &Export,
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
            exclusions: Exclusions::new(excluded),
            of_named_packages: packages.iter().flat_map(|package| package.paths()).collect(),
            listed,
            configuration: configuration.map(|(path, _)| path).collect(),
            database,
            mounts: BuildersMounts::find(),
            secret_inodes: SecretInodes::find(),
            own: fs::metadata(directory).into_iter().chain([tool]).collect(),
        }
    }

    /// `path` has no symlink before its last name, and its directories have been judged already.
    pub fn judge(&mut self, path: &Path, file: Metadata, reach: Reach) -> Verdict {
        if file.is_dir() {
            self.mounts.note_directory(path);
        }
        let is_passed_through = file.is_dir() && reach == Reach::OnTheWay;
        if let Some(excluded) = self.exclusions.covering(path) {
            Verdict::Out(Cause::Excluded, excluded)
        } else if self.is_never_exported(path, &file) {
            Verdict::Never
        } else if self.named.contains(path) || self.links_to_named.contains(path) {
            Verdict::In(path.into(), file)
        } else if let Some(mount) = self.mounts.around(path).filter(|mount| !self.is_named_within(mount, path))
            && !(is_passed_through || (file.is_dir() && mount == path))
        {
            Verdict::Out(Cause::Mount, mount.into())
        } else if !is_passed_through && let Some(place) = self.unnamed_credentials_around(path, &file) {
            Verdict::Out(Cause::Credentials, place.into())
        } else if reach == Reach::OnTheWay {
            Verdict::In(path.into(), file)
        } else if self.is_unnamed_key(path, &file) {
            Verdict::Out(Cause::Key, path.into())
        } else if reach == Reach::Unasked && !self.was_asked_for(path) && !is_public(path, &file) {
            Verdict::Out(Cause::Private, path.into())
        } else {
            Verdict::In(path.into(), file)
        }
    }

    /// Whether a file that has gone in is a named package's configuration, to which someone may have added a password.
    pub fn is_edited_and_private(&self, path: &Path, file: &Metadata) -> bool {
        // apk does not say which files are configuration.
        (path.starts_with("/etc") || self.configuration.contains(path))
            && file.is_file()
            && self.of_named_packages.contains(path)
            && !self.named.contains(path)
            && !is_public(path, file)
            && !self.database.is_unedited_configuration(path)
    }

    /// Whether a real path lies in a PATH, or belongs to a named package.
    pub fn was_asked_for(&self, path: &Path) -> bool {
        self.is_named_within(Path::new("/"), path) || self.of_named_packages.contains(path)
    }

    fn is_never_exported(&self, path: &Path, file: &Metadata) -> bool {
        if self.own.iter().any(|own| files::is_same(file, own)) {
            true
        } else if file.is_dir() {
            is_kernels(path)
        } else {
            !(file.is_file() || file.is_symlink()) || self.secret_inodes.is_never_exported(path, file)
        }
    }

    /// To name a place, or a directory in it, is to name what that holds. To name a directory above it is not.
    fn is_named_within(&self, place: &Path, path: &Path) -> bool {
        path.ancestors().any(|above| above.starts_with(place) && self.named.contains(above))
    }

    fn unnamed_credentials_around<'p>(&self, path: &'p Path, file: &Metadata) -> Option<&'p Path> {
        let place = match secrets::credentials_around(path, file) {
            Some(place) => place,
            // The rule for keys judges these.
            None if secrets::is_in_key_directory(path) => return None,
            None => self.secret_inodes.is_link_to_credentials(file).then_some(path)?,
        };
        (!self.listed.contains(path) && !self.is_named_within(place, path)).then_some(place)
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
