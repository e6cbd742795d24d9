//! Recognises what a builder has mounted into its step, and private keys.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use nix::fcntl::OFlag;

use crate::os::files::{self, bytes_of};
use crate::os::mounts;
use crate::os::text::file_name;

/// The builder's secrets and its network. A runtime provides the last three itself. These stay out even if named.
pub const NEVER: [&str; 8] = [
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/security/opasswd",
    "/etc/hosts",
    "/etc/hostname",
    "/etc/resolv.conf",
];
/// Builders put things here, whether or not that shows as a mount.
const BUILDERS_OWN: [&str; 3] = ["/run/secrets", "/var/run/secrets", "/run/.containerenv"];
/// A mount at one of these is a part of the stage itself.
const SYSTEM_DIRECTORIES: [&str; 8] = ["/", "/bin", "/etc", "/lib", "/lib64", "/sbin", "/usr", "/var"];

pub struct BuildersMounts {
    places: BTreeSet<PathBuf>,
    /// Without /proc, each directory is compared with its parent.
    are_listed: bool,
}

impl BuildersMounts {
    pub fn find() -> Self {
        let listed = mounts::all_points();
        let are_listed = listed.is_some();
        let mut places: BTreeSet<_> = listed.into_iter().flatten().chain(BUILDERS_OWN.map(PathBuf::from)).collect();
        places.retain(|place| !is_system_directory(place));
        Self { places, are_listed }
    }

    /// Call this for each directory before asking about what is in it.
    pub fn note_directory(&mut self, directory: &Path) {
        if !self.are_listed && !is_system_directory(directory) && mounts::is_mount_point(directory) {
            self.places.insert(directory.into());
        }
    }

    /// The innermost one that is at this real path, or above it.
    pub fn around<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        path.ancestors().find(|place| self.places.contains(*place))
    }
}

fn is_system_directory(path: &Path) -> bool {
    SYSTEM_DIRECTORIES.iter().any(|system| path == Path::new(system))
}

/// Whatever lies in one of these counts as a key, since a key in DER form has no header to find.
pub fn is_in_key_directory(path: &Path) -> bool {
    let path = [bytes_of(path), b"/"].concat();
    ["/ssl/private/", "/tls/private/", "/.ssh/"].iter().any(|directory| path.contains_str(directory))
}

fn is_host_key(path: &Path) -> bool {
    let name = file_name(bytes_of(path));
    name.starts_with(b"ssh_host_") && name.ends_with(b"_key")
}

/// Looks for the first line of a key in PEM form, also within a JSON string, in the first 64 KiB.
pub fn holds_key(path: &Path) -> bool {
    const SEARCHED: usize = 64 * 1024;
    let mut start = Vec::with_capacity(SEARCHED);
    let file = files::open_at_once(path, OFlag::O_RDONLY, 0);
    // A file that cannot be read cannot be copied either, and that is reported.
    let _ = file.and_then(|file| file.take(SEARCHED as u64).read_to_end(&mut start));
    let begins_key = |text: &[u8]| {
        text.split_once_str("-----").is_some_and(|(label, rest)| {
            label.contains_str("PRIVATE KEY") && matches!(rest, [b'\n' | b'\r', ..] | [b'\\', b'n', ..])
        })
    };
    is_host_key(path) || (!start.starts_with(b"\x7fELF") && start.split_str("-----BEGIN ").skip(1).any(begins_key))
}
