//! Sorts a package's files by their paths: programs, libraries, development files, and what no container needs.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use bstr::ByteSlice;

use super::languages::Language;
use crate::export::database::{Package, without_usr};
use crate::os::files::{self, bytes_of, path_of};
use crate::os::text::file_name;

/// Manuals, translations, and what only a full system uses. Each is named without its /usr.
#[rustfmt::skip]
const LEFT_OUT: [&str; 45] = [
    "/share/doc", "/share/doc-base", "/share/info", "/share/man", "/share/locale",
    "/share/applications", "/share/bash-completion", "/share/binfmts", "/share/bug", "/share/debianutils", "/share/fish",
    "/share/initramfs-tools", "/share/lintian", "/share/menu", "/share/runit", "/share/zsh",
    "/lib/NetworkManager", "/lib/systemd/system", "/lib/systemd/user", "/lib/sysusers.d", "/lib/tmpfiles.d", "/lib/udev/rules.d",
    "/etc/apparmor.d", "/etc/bash_completion.d", "/etc/conf.d", "/etc/cron.d", "/etc/cron.daily", "/etc/cron.hourly",
    "/etc/cron.monthly", "/etc/cron.weekly", "/etc/dhcp/dhclient-exit-hooks.d", "/etc/init", "/etc/init.d", "/etc/insserv.conf.d",
    "/etc/logcheck", "/etc/logrotate.d", "/etc/network", "/etc/periodic", "/etc/ppp", "/etc/resolvconf", "/etc/runit", "/etc/sv",
    "/etc/systemd", "/etc/ufw", "/etc/update-motd.d",
];

pub fn wanted_paths(package: &Package) -> impl Iterator<Item = &Path> {
    package.paths().filter(|path| !is_left_out(path, &[package]))
}

pub fn programs_of(package: &Package) -> impl Iterator<Item = &Path> {
    wanted_paths(package).filter(|path| is_program(path))
}

/// What lies in /usr/share/zsh or /etc/logrotate.d is for zsh or logrotate, so it stays in if that is among the `users`.
pub fn is_left_out(path: &Path, users: &[&Package]) -> bool {
    let name = without_usr(path);
    let is_under = |top: &&str| {
        matches!(name.strip_prefix(top.as_bytes()), Some([] | [b'/', ..]))
            && !users.iter().any(|package| Path::new(top).file_stem().is_some_and(|stem| *stem == *package.source))
    };
    LEFT_OUT.iter().any(is_under) || name.ends_with(b".mo") || name.contains_str("/man/man")
}

pub fn is_program(path: &Path) -> bool {
    matches!(file_name(bytes_of(files::directory_of(path))), b"bin" | b"sbin")
}

/// A library at the top of /lib is one that programs link to, so a loader lists it. One further down is a plug-in.
pub fn is_linked_library(path: &Path) -> bool {
    let (name, directory) = (file_name(bytes_of(path)), files::directory_of(path_of(without_usr(path))));
    name.starts_with(b"lib")
        && name.contains_str(".so")
        && (directory == Path::new("/lib") || file_name(bytes_of(directory)).contains_str("-linux-"))
}

pub fn is_for_development(path: &Path) -> bool {
    // libltdl opens plug-ins through their .la files, so those are not among these.
    let has_suffix = [".a", ".cmake", ".h", ".pc"].iter().any(|suffix| bytes_of(path).ends_with(suffix.as_bytes()));
    has_suffix || path.starts_with("/usr/include")
}

/// A program, a script, a library or a module.
pub fn is_code(path: &Path, file: &Metadata) -> bool {
    let name = file_name(bytes_of(path));
    let is_library = name.split_str(".so").skip(1).any(|rest| matches!(rest, [] | [b'.', b'0'..=b'9', ..]));
    file.mode() & 0o111 != 0 || is_library || name.ends_with(b".jar") || Language::of_module(path).is_some()
}
