//! What any program assumes, as distroless's images have it, and what tells a scanner the distribution.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::gate::Reach;
use super::inventory::{Content, Inventory};
use crate::os::files::{self, bytes_of};
use crate::os::text::{file_name, show};

const REASON: &str = "programs assume it";
pub const DEBIAN_BUNDLE: &str = "/etc/ssl/certs/ca-certificates.crt";
/// Where Debian's OpenSSL looks for that. Before Debian 12, it has only a directory of 400 files and links.
const OPENSSL_BUNDLE: &str = "/usr/lib/ssl/cert.pem";
const TIME_ZONES: &str = "/usr/share/zoneinfo";

/// Each goes in if the stage has it. A directory goes in empty.
#[rustfmt::skip]
const SMALL_THINGS: [&str; 27] = [
    "/run", "/var/run", "/var/lock", "/var/log", "/var/tmp",
    "/etc/passwd", "/etc/group", "/etc/nsswitch.conf", "/etc/services", "/etc/protocols", "/etc/ethertypes", "/etc/localtime",
    "/etc/debian_version", "/usr/lib/os-release", "/usr/lib/system-release",
    DEBIAN_BUNDLE, OPENSSL_BUNDLE, "/etc/ssl/cert.pem", "/etc/ssl/ca-bundle.pem", "/etc/pki/tls/cert.pem",
    "/etc/pki/tls/certs/ca-bundle.crt", "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/ssl/openssl.cnf", "/usr/lib/ssl/openssl.cnf", "/etc/pki/tls/openssl.cnf",
    // RHEL's configuration includes these.
    "/etc/pki/tls/openssl.d", "/etc/crypto-policies/back-ends/opensslcnf.config",
];
/// What stands in for these two, in a stage that lacks them.
const USERS: [(&str, &str); 2] = [
    ("/etc/passwd", "root:x:0:0::/:/sbin/nologin\nnobody:x:65534:65534::/:/sbin/nologin\n"),
    ("/etc/group", "root:x:0:\nnogroup:x:65534:\n"),
];
const TERMINALS: &[&str] = &["/etc/terminfo", "/lib/terminfo", "/usr/lib/terminfo", "/usr/share/terminfo"];
/// The data that a library opens, by the start of its name. Every system has this data, so no package depends on it.
const LIBRARIES_DATA: [(&str, &[&str]); 3] =
    [("libc.so.6", &["/usr/lib/locale/C.utf8"]), ("libncurses", TERMINALS), ("libtinfo", TERMINALS)];

pub fn add(inventory: &mut Inventory) {
    for path in SMALL_THINGS {
        inventory.add_if_present(Path::new(path), Reach::Unasked, REASON);
    }
    let etc = Path::new("/etc");
    for name in files::names_in(etc).into_iter().flatten().filter(|name| name.as_bytes().ends_with(b"-release")) {
        inventory.add_if_present(&etc.join(name), Reach::Unasked, "scanners read it");
    }
    for (path, content) in USERS {
        if !inventory.has(Path::new(path)) {
            inventory.add_made(Path::new(path), Content::Text(content.into()), REASON);
        }
    }
    let openssl_bundle = Path::new(OPENSSL_BUNDLE);
    if inventory.has(Path::new(DEBIAN_BUNDLE))
        && files::directory_of(openssl_bundle).is_dir()
        && !inventory.has(openssl_bundle)
    {
        inventory.add_made(openssl_bundle, Content::Link(DEBIAN_BUNDLE.into()), REASON);
    }
    // `posix` repeats the zones, and `right` repeats them with leap seconds.
    add_directory(inventory, TIME_ZONES, &["posix", "right"], REASON);
    inventory.add_made(Path::new("/tmp"), Content::Directory { mode: 0o1777, owner: None }, REASON);
}

pub fn add_for_libraries(libraries: &BTreeSet<PathBuf>, inventory: &mut Inventory) {
    for (name, directories) in LIBRARIES_DATA {
        let Some(library) = libraries.iter().find(|path| file_name(bytes_of(path)).starts_with(name.as_bytes())) else {
            continue;
        };
        let reason = format!("{} assumes it", show(library));
        for directory in directories {
            add_directory(inventory, directory, &[], &reason);
        }
    }
}

fn add_directory(inventory: &mut Inventory, directory: &str, skipped: &[&str], reason: &str) {
    if let Some(real) = inventory.add_if_present(Path::new(directory), Reach::Unasked, reason) {
        inventory.add_tree(&real, skipped);
    }
}
