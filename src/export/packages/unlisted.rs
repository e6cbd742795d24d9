//! What installation, or a later step, has made for a package. No list has these files.

use std::collections::BTreeSet;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::accounts::Accounts;
use super::selection::Selection;
use super::services::users_of;
use crate::export::database::{Database, FileSet, Package};
use crate::export::gate::Reach;
use crate::export::inventory::{Inventory, Origin};
use crate::export::omissions::Cause;
use crate::os::files::{self, bytes_of};
use crate::os::text::{file_name, show};

/// Installation makes things in these, also for a package that does not list them.
#[rustfmt::skip]
const COMMON_DIRECTORIES: [&str; 13] = [
    "/bin", "/sbin", "/usr/bin", "/usr/sbin", "/etc", "/etc/default",
    "/run", "/srv", "/var", "/var/cache", "/var/lib", "/var/log", "/var/spool",
];

struct Unlisted<'a> {
    /// By any package.
    listed: &'a FileSet<'a>,
    /// The files of the selection.
    selected: FileSet<'a>,
    /// The directories that the whole packages list, and in which no other package keeps anything.
    own_directories: Vec<&'a Path>,
    /// The names of the whole packages and of their sources.
    names: BTreeSet<&'a [u8]>,
    users: BTreeSet<u32>,
}

pub fn add(
    selection: &Selection,
    database: &Database,
    listed: &FileSet,
    accounts: &Accounts,
    inventory: &mut Inventory,
) {
    let paths_of = |packages: &[&'_ Package]| -> Vec<PathBuf> {
        packages.iter().flat_map(|package| selection.paths_of(package)).map(PathBuf::from).collect()
    };
    let (of_whole, of_data) = (paths_of(&selection.whole), paths_of(&selection.data));
    let is_directory = |path: &&Path| fs::symlink_metadata(path).is_ok_and(|file| file.is_dir());
    let shared = used_directories(database.packages.iter().filter(|package| !selection.has(package)));
    let is_own = |path: &&Path| is_for_one_package(path) && !shared.contains(path);
    let unlisted = Unlisted {
        listed,
        selected: selection.packages().flat_map(|package| selection.paths_of(package)).collect(),
        own_directories: of_whole.iter().map(PathBuf::as_path).filter(is_own).filter(is_directory).collect(),
        names: selection
            .whole
            .iter()
            .flat_map(|package| [package.name.as_bytes(), package.source.as_bytes()])
            .collect(),
        users: selection.whole.iter().flat_map(|package| users_of(package, accounts)).collect(),
    };
    let directories = of_whole.iter().chain(&of_data).map(PathBuf::as_path).chain(COMMON_DIRECTORIES.map(Path::new));
    for directory in directories.filter(is_directory).collect::<BTreeSet<_>>() {
        let is_own = unlisted.own_directories.contains(&directory)
            || unlisted.is_own_configuration(directory)
            || unlisted.is_for_drop_ins(directory);
        unlisted.add_from(directory, is_own, inventory);
    }
}

/// The directories that these packages list empty, or have a file or an empty directory in. systemd only passes
/// through /etc/ssh on the way to its drop-in, so it does not use that.
fn used_directories<'a>(packages: impl Iterator<Item = &'a Package>) -> FileSet<'a> {
    let used_by = |package: &'a Package| {
        let parents: FileSet = package.paths().map(files::directory_of).collect();
        package.paths().filter(move |path| !parents.contains(path)).flat_map(|path| [path, files::directory_of(path)])
    };
    packages.flat_map(used_by).collect()
}

/// Such as /etc/nginx or /var/lib/nginx, and unlike /etc or /var/lib.
fn is_for_one_package(directory: &Path) -> bool {
    let depth = directory.components().count() - 1;
    depth >= if directory.starts_with("/etc") { 2 } else { 3 }
}

fn paths_in(directory: &Path) -> Vec<PathBuf> {
    let mut names = files::names_in(directory).unwrap_or_default();
    // Python writes these again, or does without them.
    names.retain(|name| name != "__pycache__");
    names.sort_unstable();
    names.iter().map(|name| directory.join(name)).collect()
}

/// Whether it is a file with content, or a directory that has one at any depth.
fn has_content(path: &Path) -> bool {
    match fs::symlink_metadata(path) {
        Ok(file) if file.is_dir() => paths_in(path).iter().any(|path| has_content(path)),
        Ok(file) => file.len() > 0,
        Err(_) => false,
    }
}

impl Unlisted<'_> {
    fn add_from(&self, directory: &Path, is_own: bool, inventory: &mut Inventory) {
        for path in paths_in(directory).iter().filter(|path| !self.listed.contains(path)) {
            let Ok(file) = fs::symlink_metadata(path) else { continue };
            let is_configuration = path.starts_with("/etc");
            if file.is_symlink() && self.leads_to_selected_file(path) {
                // It says no more than which of the package's files is in use, so it need not be public.
                inventory.add_bare_link(path, Reach::Asked, "installation made it for a file that goes in");
            } else if is_configuration && (is_own || self.is_named_like_package(path)) {
                self.add_configuration(path, &file, inventory);
            } else if is_own && has_content(path) {
                if !inventory.has(path) && !inventory.note_if_excluded(path) {
                    inventory.omissions.note(path, Cause::State, directory);
                }
            } else if file.is_dir() && (is_own || self.is_servers(path, &file)) {
                let reason = "installation made it for the package";
                if inventory.add_if_present(path, Reach::Asked, reason).is_some() {
                    self.add_from(path, true, inventory);
                }
            }
        }
    }

    fn add_configuration(&self, path: &Path, file: &Metadata, inventory: &mut Inventory) {
        let reason = format!("it is in {}", show(files::directory_of(path)));
        let leads_within = || fs::canonicalize(path).is_ok_and(|real| self.is_own_configuration(&real));
        if file.is_symlink() {
            inventory.add_bare_link(path, Reach::Unasked, &reason);
        }
        if !file.is_symlink() || leads_within() {
            inventory.add_from_package(path, Origin::Package, &reason);
        }
        if file.is_dir() {
            self.add_from(path, true, inventory);
        }
    }

    fn leads_to_selected_file(&self, link: &Path) -> bool {
        fs::canonicalize(link).is_ok_and(|real| self.selected.contains(&real) && real.is_file())
    }

    fn is_own_configuration(&self, path: &Path) -> bool {
        path.starts_with("/etc") && self.own_directories.iter().any(|directory| path.starts_with(directory))
    }

    /// Such as /etc/memcached.conf or /var/lib/valkey.
    fn is_named_like_package(&self, path: &Path) -> bool {
        let name = file_name(bytes_of(path));
        self.names.contains(name.strip_suffix(b".conf").unwrap_or(name))
    }

    /// Such as /etc/logrotate.d, which other packages use too.
    fn is_for_drop_ins(&self, directory: &Path) -> bool {
        let name = bytes_of(directory).strip_prefix(b"/etc/").and_then(|name| name.strip_suffix(b".d"));
        name.is_some_and(|name| self.names.contains(name))
    }

    fn is_servers(&self, directory: &Path, file: &Metadata) -> bool {
        ["/run", "/srv", "/var"].iter().any(|top| directory.starts_with(top))
            && (self.users.contains(&file.uid()) || self.is_named_like_package(directory))
    }
}
