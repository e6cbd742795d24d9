//! Adds the modules and the included files that an export's PAM configuration names, since libpam opens those by itself.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::inventory::{Inventory, Origin};
use super::settings::lines_of;
use crate::os::files::{self, bytes_of, path_of};
use crate::os::text::{file_name, show, words_of};

const CONFIGURATION: [&str; 2] = ["/etc/pam.d", "/usr/lib/pam.d"];
const MODULES: [&str; 2] = ["/lib/security", "/usr/lib/security"];

/// `libraries` are the real paths of those that go in. Returns a remark on what PAM still lacks.
pub fn add(libraries: &BTreeSet<PathBuf>, inventory: &mut Inventory) -> Option<String> {
    let library = libraries.iter().find(|path| file_name(bytes_of(path)).starts_with(b"libpam.so"))?;
    let module_directories = [library.with_file_name("security"), MODULES[0].into(), MODULES[1].into()];
    let is_configuration =
        |path: &&PathBuf| CONFIGURATION.iter().any(|directory| path.parent() == Some(Path::new(directory)));
    let mut ahead: Vec<_> = inventory.entries.keys().filter(is_configuration).cloned().collect();
    if ahead.is_empty() {
        return Some(
            "libpam goes in with no configuration; if it is used, name the program's file in /etc/pam.d".into(),
        );
    }
    // What a program's file does not settle, this one does.
    let fallback = find(b"other", &CONFIGURATION);
    ahead
        .extend(fallback.filter(|path| inventory.add_from_package(path, Origin::Package, "libpam reads it").is_some()));
    let mut seen = BTreeSet::new();
    while let Some(file) = ahead.pop() {
        if !inventory.has(&file) || !seen.insert(file.clone()) {
            continue;
        }
        let reason = format!("{} names it", show(&file));
        let mut add = |path: &Path| inventory.add_from_package(path, Origin::Package, &reason);
        for line in lines_of(&files::read(&file).unwrap_or_default()) {
            let words = Vec::from_iter(words_of(&line).take_while(|word| !word.starts_with(b"#")));
            if let [b"@include", name, ..] | [_, b"include" | b"substack", name, ..] = words[..] {
                let included = find(name, &CONFIGURATION);
                ahead.extend(included.filter(|path| add(path).is_some()));
            } else if let Some(name) = words.iter().find(|word| word.ends_with(b".so")) {
                let needed = find(name, &module_directories).into_iter().chain(settings_of(name));
                needed.for_each(|path| drop(add(&path)));
            }
        }
    }
    let checks_passwords = find(b"pam_unix.so", &module_directories).is_some_and(|module| inventory.has(&module));
    checks_passwords.then(|| "pam_unix.so goes in, but /etc/shadow never does; mount one if PAM checks accounts".into())
}

/// An absolute name stands for itself.
fn find(name: &[u8], directories: &[impl AsRef<Path>]) -> Option<PathBuf> {
    directories.iter().map(|directory| directory.as_ref().join(path_of(name))).find(|path| path.exists())
}

/// Such as /etc/security/limits.conf for pam_limits.so, or pam_env.conf for pam_env.so.
fn settings_of(module: &[u8]) -> [PathBuf; 2] {
    let name = file_name(module);
    [name, name.strip_prefix(b"pam_").unwrap_or(name)]
        .map(|name| Path::new("/etc/security").join(path_of(name)).with_extension("conf"))
}
