//! Recognises the files that hold secrets, by their place, their inode or their content.

use std::cell::OnceCell;
use std::fs::{self, Metadata};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use nix::fcntl::OFlag;

use crate::os::files::{self, bytes_of};
use crate::os::text::file_name;

/// The builder's secrets and its network. A runtime provides the last three itself. These stay out even if named.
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
/// How the paths of the well-known credential files end. docs/export.md has this list too.
#[rustfmt::skip]
const CREDENTIAL_FILES: [&str; 14] = [
    ".docker/config.json", ".env", ".env.local", ".env.production", ".git-credentials", ".htpasswd", ".kube/config",
    ".my.cnf", ".netrc", ".npmrc", ".pgpass", ".pypirc", "apt/auth.conf", "registry/htpasswd",
];
const CREDENTIAL_DIRECTORIES: [&str; 6] = [".aws", ".azure", ".config/gcloud", ".git", ".gnupg", "apt/auth.conf.d"];
/// Whatever lies in one of these counts as a key, since a key in DER form has no header to find.
const KEY_DIRECTORIES: [&str; 3] = ["ssl/private", "tls/private", ".ssh"];

/// Knows secret files under their other names.
pub struct SecretInodes {
    never: Vec<Metadata>,
    /// The credentials and keys that lie where their programs look for them.
    usual: OnceCell<Vec<Metadata>>,
}

impl SecretInodes {
    pub fn find() -> Self {
        // A store that merges equal files gives all the empty ones one inode.
        let never = NEVER.iter().filter_map(|path| fs::metadata(path).ok()).filter(|file| file.len() > 0);
        Self { never: never.collect(), usual: OnceCell::new() }
    }

    pub fn is_never_exported(&self, path: &Path, file: &Metadata) -> bool {
        NEVER.iter().any(|never| bytes_of(path) == never.as_bytes())
            || self.never.iter().any(|never| files::is_same(never, file))
    }

    pub fn is_link_to_credentials(&self, file: &Metadata) -> bool {
        file.is_file()
            && file.nlink() > 1
            && self.usual.get_or_init(usual_secrets).iter().any(|secret| files::is_same(secret, file))
    }
}

fn usual_secrets() -> Vec<Metadata> {
    let paths_in = |directory: &Path| {
        Vec::from_iter(files::names_in(directory).into_iter().flatten().map(|name| directory.join(name)))
    };
    let tops = ["/root", "/etc", "/etc/pki"].map(PathBuf::from).into_iter().chain(paths_in(Path::new("/home")));
    let names = [&CREDENTIAL_FILES[..], &CREDENTIAL_DIRECTORIES, &KEY_DIRECTORIES].concat();
    let mut ahead: Vec<_> = tops.flat_map(|top| names.iter().map(move |name| top.join(name))).collect();
    let mut found = Vec::new();
    while let Some(path) = ahead.pop() {
        match fs::symlink_metadata(&path) {
            Ok(file) if file.is_dir() => ahead.extend(paths_in(&path)),
            Ok(file) if file.len() > 0 => found.push(file),
            _ => {}
        }
    }
    found
}

/// The outermost credential file or directory that is at this real path, or above it.
pub fn credentials_around<'a>(path: &'a Path, file: &Metadata) -> Option<&'a Path> {
    let is_credentials = |place: &&Path| {
        let ends_with =
            |end: &&str| bytes_of(place).strip_suffix(end.as_bytes()).is_some_and(|start| start.ends_with(b"/"));
        // A directory named .env is a virtual environment of Python.
        CREDENTIAL_DIRECTORIES.iter().any(ends_with)
            || (*place == path && !file.is_dir() && CREDENTIAL_FILES.iter().any(ends_with))
    };
    path.ancestors().filter(is_credentials).last()
}

pub fn is_in_key_directory(path: &Path) -> bool {
    let path = [bytes_of(path), b"/"].concat();
    KEY_DIRECTORIES.iter().any(|directory| path.contains_str(format!("/{directory}/")))
}

fn is_host_key(path: &Path) -> bool {
    let name = file_name(bytes_of(path));
    name.starts_with(b"ssh_host_") && name.ends_with(b"_key")
}

/// Looks for a key in PEM form in the first 64 KiB, however it is quoted or wrapped.
pub fn holds_key(path: &Path) -> bool {
    const SEARCHED: usize = 64 * 1024;
    let mut start = Vec::with_capacity(SEARCHED);
    let file = files::open_at_once(path, OFlag::O_RDONLY, 0);
    // A file that cannot be read cannot be copied either, and that is reported.
    let _ = file.and_then(|file| file.take(SEARCHED as u64).read_to_end(&mut start));
    let begins_key = |text: &[u8]| {
        text.split_once_str("-----").is_some_and(|(label, rest)| {
            label.contains_str("PRIVATE KEY") && rest.split_str("-----END").next().is_some_and(has_key_material)
        })
    };
    is_host_key(path) || (!start.starts_with(b"\x7fELF") && start.split_str("-----BEGIN ").skip(1).any(begins_key))
}

/// Whether the text after a header soon has half a line of base64, which has more capitals than a name or a path.
fn has_key_material(text: &[u8]) -> bool {
    const SOON: usize = 1024;
    // JSON and URLs escape some of base64's signs.
    let mut runs = text[..text.len().min(SOON)].split(|byte| !byte.is_ascii_alphanumeric() && !b"+/\\%".contains(byte));
    runs.any(|run| run.len() >= 32 && run.iter().filter(|byte| byte.is_ascii_uppercase()).count() >= 8)
}
