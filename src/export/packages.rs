//! `--package`: which files a package's name stands for. docs/export.md states the rule.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, ptr};

use bstr::ByteSlice;
use nix::errno::Errno;
use tracing::warn;

use super::database::{Database, FileSet, Package, bare_name, without_usr};
use super::inventory::Inventory;
use crate::os::executable;
use crate::os::files::{self, bytes_of, path_of};
use crate::os::text::{Shown, file_name, show};
use crate::report::{Failure, Kind};

/// Manuals, translations, and what only a full system uses. Each is named without its /usr.
#[rustfmt::skip]
const LEFT_OUT: [&str; 44] = [
    "/share/doc", "/share/doc-base", "/share/info", "/share/man", "/share/locale",
    "/share/applications", "/share/bash-completion", "/share/binfmts", "/share/bug", "/share/debianutils", "/share/fish",
    "/share/initramfs-tools", "/share/lintian", "/share/menu", "/share/runit", "/share/zsh",
    "/lib/NetworkManager", "/lib/systemd/system", "/lib/systemd/user", "/lib/sysusers.d", "/lib/tmpfiles.d", "/lib/udev/rules.d",
    "/etc/apparmor.d", "/etc/bash_completion.d", "/etc/conf.d", "/etc/cron.d", "/etc/cron.daily", "/etc/cron.hourly",
    "/etc/cron.monthly", "/etc/cron.weekly", "/etc/dhcp/dhclient-exit-hooks.d", "/etc/init", "/etc/init.d", "/etc/insserv.conf.d",
    "/etc/logcheck", "/etc/logrotate.d", "/etc/network", "/etc/periodic", "/etc/ppp", "/etc/resolvconf", "/etc/runit", "/etc/sv",
    "/etc/systemd", "/etc/ufw",
];
/// Where installation puts links to programs, as update-alternatives and busybox do.
const PROGRAM_DIRECTORIES: [&str; 4] = ["/bin", "/sbin", "/usr/bin", "/usr/sbin"];

struct Selection<'a> {
    /// These go in with their programs.
    whole: Vec<&'a Package>,
    /// These are built from the same sources, or are dependencies that have only data. They go in without their programs and development files.
    related: Vec<&'a Package>,
}

impl<'a> Selection<'a> {
    fn of(named: Vec<&'a Package>, database: &'a Database) -> Self {
        let (mut whole, mut visited) = (named, 0);
        while let Some(&package) = whole.get(visited) {
            visited += 1;
            for dependency in stood_for_by(package, database) {
                if !is_among(dependency, &whole) {
                    whole.push(dependency);
                }
            }
        }
        let owners = database.owners_of(&real_programs_of(&whole).collect());
        let sources: BTreeSet<_> = whole.iter().chain(&owners).map(|package| &package.source).collect();
        let mut data: Vec<_> = whole.iter().flat_map(|package| database.dependencies_of(package)).collect();
        data.retain(|package| !wanted_paths(package).any(|path| is_program(path) || is_shared_object(path)));
        let is_related_package = |package: &&Package| {
            let is_related = sources.contains(&package.source) || is_among(package, &data);
            is_related && !is_among(package, &whole) && !package.name.ends_with("-dev")
        };
        Self { related: database.packages.iter().filter(is_related_package).collect(), whole }
    }

    fn paths(&self) -> impl Iterator<Item = (&'a Package, &'a Path)> {
        let paths_of = |&package: &&'a Package| wanted_paths(package).map(move |path| (package, path));
        let of_related = self.related.iter().flat_map(paths_of);
        let data = of_related.filter(|(_, path)| !is_program(path) && !is_for_development(path));
        self.whole.iter().flat_map(paths_of).chain(data)
    }

    /// The directories under /etc that these packages have, and no others.
    fn own_configuration(&self, database: &Database) -> Vec<&'a Path> {
        let is_other = |package: &&Package| !is_among(package, &self.whole) && !is_among(package, &self.related);
        let others = database.packages.iter().filter(is_other).flat_map(Package::paths);
        let shared: FileSet = others.filter(|path| path.starts_with("/etc")).collect();
        let paths = self.paths().map(|(_, path)| path);
        paths
            .filter(|path| files::directory_of(path).starts_with("/etc") && !shared.contains(path) && path.is_dir())
            .collect()
    }
}

fn is_among(package: &Package, packages: &[&Package]) -> bool {
    packages.iter().any(|other| ptr::eq(*other, package))
}

/// A package with no compiled program, such as dnsmasq, stands for its dependencies from the same source. One with
/// no file at all, such as default-jre-headless, stands for all of them.
fn stood_for_by<'a>(package: &Package, database: &'a Database) -> Vec<&'a Package> {
    if programs_of(package).any(executable::is_elf) {
        return Vec::new();
    }
    let is_empty = !wanted_paths(package).any(|path| fs::symlink_metadata(path).is_ok_and(|file| file.is_file()));
    let mut dependencies = database.dependencies_of(package);
    dependencies.retain(|dependency| is_empty || dependency.source == package.source);
    dependencies
}

fn wanted_paths(package: &Package) -> impl Iterator<Item = &Path> {
    package.paths().filter(|path| !is_left_out(path))
}

fn programs_of(package: &Package) -> impl Iterator<Item = &Path> {
    wanted_paths(package).filter(|path| is_program(path))
}

fn real_programs_of(packages: &[&Package]) -> impl Iterator<Item = PathBuf> {
    packages.iter().flat_map(|package| programs_of(package)).filter_map(|path| fs::canonicalize(path).ok())
}

fn is_left_out(path: &Path) -> bool {
    let name = without_usr(path);
    let is_under = |top: &&str| matches!(name.strip_prefix(top.as_bytes()), Some([] | [b'/', ..]));
    LEFT_OUT.iter().any(is_under) || name.ends_with(b".mo") || name.contains_str("/man/man")
}

fn is_program(path: &Path) -> bool {
    matches!(file_name(bytes_of(files::directory_of(path))), b"bin" | b"sbin")
}

fn is_shared_object(path: &Path) -> bool {
    let name = file_name(bytes_of(path));
    name.ends_with(b".so") || name.contains_str(".so.")
}

fn is_for_development(path: &Path) -> bool {
    // libltdl opens plug-ins through their .la files, so those are not among these.
    let has_suffix = [".a", ".cmake", ".h", ".pc"].iter().any(|suffix| bytes_of(path).ends_with(suffix.as_bytes()));
    has_suffix || path.starts_with("/usr/include")
}

/// Adds the files that these names stand for. One that is not installed becomes a fault.
pub fn add(names: &[Vec<u8>], database: &Database, inventory: &mut Inventory) {
    let mut named = Vec::new();
    for name in names {
        let found = database.find(&bare_name(name));
        if found.is_empty() {
            inventory.faults.push(not_installed(name, database));
        }
        named.extend(found);
    }
    let selection = Selection::of(named, database);
    let all_listed = selection.whole.iter().chain(&selection.related).flat_map(|package| package.paths());
    let directories: BTreeSet<_> = all_listed.map(files::directory_of).collect();
    for (package, path) in selection.paths() {
        let reason = format!("it is in the package {}", package.name);
        if directories.contains(path) {
            // The stage may have a symlink in its place, as at /lib. What that leads to is not the package's.
            inventory.add_unasked(path, &reason);
        } else if !(path.is_symlink() && fs::canonicalize(path).is_ok_and(|real| is_left_out(&real))) {
            inventory.add_from_package(path, &reason);
        }
    }
    let listed: FileSet = selection.paths().map(|(_, path)| path).collect();
    for directory in selection.own_configuration(database) {
        add_made_configuration(directory, &listed, inventory);
    }
    add_alternatives(&selection, database, inventory);
}

fn not_installed(name: &[u8], database: &Database) -> Failure {
    let cause = if database.packages.is_empty() {
        "this stage has no database of dpkg or apk, and RPM's is not read; name the files as PATHs"
    } else if name.starts_with(b"/") {
        "that is a PATH, which needs no --package"
    } else {
        "it is not installed in this stage"
    };
    Failure::new(Kind::Open(Errno::ENOENT.into()), cause)
        .during(format!("unable to export the package {}", Shown(name)))
}

/// Installation writes much of a package's configuration, which is then in no list. It writes keys and passwords too.
fn add_made_configuration(directory: &Path, listed: &FileSet, inventory: &mut Inventory) {
    let mut names = files::names_in(directory).unwrap_or_default();
    names.sort_unstable();
    for path in names.iter().map(|name| directory.join(name)).filter(|path| !listed.contains(path)) {
        let Ok(file) = fs::metadata(&path) else { continue };
        if file.mode() & 0o004 == 0 {
            inventory.leave_out(&path, "which is private and in no package");
            continue;
        }
        inventory.add_from_package(&path, &format!("it is in {}", show(directory)));
        if file.is_dir() && !path.is_symlink() && inventory.has(&path) {
            add_made_configuration(&path, listed, inventory);
        }
    }
}

/// The links that no package lists, and that lead to a program of those that go in whole.
fn add_alternatives(selection: &Selection, database: &Database, inventory: &mut Inventory) {
    let real: BTreeSet<_> = real_programs_of(&selection.whole).collect();
    let listed: FileSet = database.packages.iter().flat_map(Package::paths).filter(|path| is_program(path)).collect();
    for directory in PROGRAM_DIRECTORIES.map(Path::new) {
        for path in files::names_in(directory).into_iter().flatten().map(|name| directory.join(name)) {
            if !listed.contains(&path) && fs::canonicalize(&path).is_ok_and(|target| real.contains(&target)) {
                inventory.add_from_package(&path, "it is an alternative");
            }
        }
    }
}

/// Warns if the packages of the programs that were named as PATHs have plug-ins or data that stay out.
pub fn warn_of_unexported_data(named_programs: &[PathBuf], database: &Database, inventory: &Inventory) {
    // What a toolbox such as coreutils has is seldom for the one tool that was named.
    const TOOLBOX: usize = 40;
    let lacks = |path: &Path| {
        let name = path_of(without_usr(path));
        // A library at the top of /lib is one that the loader would have listed.
        let is_plain_library = file_name(bytes_of(name)).starts_with(b"lib")
            && (files::directory_of(name) == Path::new("/lib")
                || file_name(bytes_of(files::directory_of(name))).contains_str("-linux-"));
        let is_data = ["/lib", "/libexec", "/share"].iter().any(|top| name.starts_with(top));
        is_data && !is_program(path) && !is_plain_library && path.is_file() && !inventory.has(path)
    };
    let (mut options, mut example) = (BTreeSet::new(), None);
    for package in database.owners_of(&named_programs.iter().collect()) {
        if programs_of(package).count() <= TOOLBOX
            && let Some((_, path)) = Selection::of(vec![package], database).paths().find(|(_, path)| lacks(path))
        {
            options.insert(format!("--package {}", package.name));
            example.get_or_insert(path);
        }
    }
    if let Some(path) = example {
        let options = Vec::from_iter(options).join(" ");
        warn!(path = %show(path), "plug-ins or data such as {} do not go in; if the program needs them, give {options}", show(path));
    }
}
