//! Adds the records and copyright files of the packages that an export's files came from, where scanners look for them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use bstr::ByteSlice;
use tracing::warn;

use super::assumed::DEBIAN_BUNDLE;
use super::database::{Database, FileSet, Manager, Package, SEPARATE_RECORDS};
use super::gate::Reach;
use super::inventory::{Content, Inventory};
use super::packages::contents::{is_code, wanted_paths};
use super::shares::Share;
use crate::os::files::{self, path_of};
use crate::os::text::{file_name, show, split_while};

const COMMON_LICENCES: &str = "/usr/share/common-licenses/";

/// `directory` is the one that we fill. It may have an earlier export's records.
pub fn add(database: &Database, shares: &[Share], inventory: &mut Inventory, directory: &Path) -> io::Result<()> {
    if !database.files.iter().all(|file| inventory.would_admit(file)) {
        return Ok(());
    }
    let earlier = match database.apk_path {
        Some(path) => earlier_apk_records(path, directory)?,
        None => Vec::new(),
    };
    let earlier: BTreeSet<_> = earlier.lines().filter_map(|line| line.strip_prefix(b"P:")).collect();
    let mut apk_records = Vec::new();
    for share @ Share { package, .. } in shares {
        let reason = format!("it is about the package {}", package.name);
        let is_source = is_known_source(package, inventory);
        let has_files = is_source || !share.files.is_empty();
        let is_recorded = is_source || (has_files && is_present(share));
        match &package.manager {
            Manager::Dpkg(sums) if is_recorded => add_debian_record(package, sums, &reason, inventory)?,
            Manager::Apk if is_recorded || earlier.contains(package.name.as_bytes()) => {
                apk_records.extend([&package.record[..], b"\n\n"].concat())
            }
            Manager::Dpkg(_) | Manager::Apk => {}
        }
        match &package.manager {
            Manager::Dpkg(_) if has_files => add_debian_copyright(package, &reason, inventory),
            Manager::Apk if has_files => add_alpine_licences(package, &reason, inventory),
            Manager::Dpkg(_) | Manager::Apk => {}
        }
    }
    if let Some(path) = database.apk_path {
        inventory.add_made(path, Content::Text(apk_records), "scanners read it");
    }
    Ok(())
}

fn earlier_apk_records(database: &Path, directory: &Path) -> io::Result<Vec<u8>> {
    let real = fs::canonicalize(database)?;
    let earlier = directory.join(real.strip_prefix("/").unwrap_or(&real));
    if earlier.is_file() { files::read(earlier) } else { Ok(Vec::new()) }
}

/// Whether a package counts as exported, though its list does not show that.
fn is_known_source(package: &Package, inventory: &Inventory) -> bool {
    let Manager::Dpkg(sums) = &package.manager else { return false };
    // The bundle is made when that package is installed, so no list has it.
    let has_made_bundle = package.name == "ca-certificates" && inventory.has(Path::new(DEBIAN_BUNDLE));
    // Older distroless stages do not say which files are whose. A record too many is better than one too few.
    has_made_bundle || (sums.starts_with(SEPARATE_RECORDS) && !sums.exists())
}

/// Whether some of a package's code goes in, or it has none. Otherwise a scanner would report flaws in absent code.
fn is_present(Share { package, files }: &Share) -> bool {
    let exported: FileSet = files.iter().map(|(path, _)| path).collect();
    let is_absent_code = |path: &Path| {
        !exported.contains(path) && fs::symlink_metadata(path).is_ok_and(|file| file.is_file() && is_code(path, &file))
    };
    files.iter().any(|(path, file)| is_code(path, file)) || !wanted_paths(package).any(is_absent_code)
}

fn add_alpine_licences(package: &Package, reason: &str, inventory: &mut Inventory) {
    let licences = Path::new("/usr/share/licenses").join(path_of(file_name(package.name.as_bytes())));
    for file in files::names_in(&licences).into_iter().flatten() {
        inventory.add_if_present(&licences.join(file), Reach::Unasked, reason);
    }
}

fn add_debian_record(package: &Package, sums: &Path, reason: &str, inventory: &mut Inventory) -> io::Result<()> {
    let place = Path::new(SEPARATE_RECORDS).join(package.full_name());
    inventory.add_made(&place, Content::Text([&package.record[..], b"\n"].concat()), reason);
    // From these a scanner knows that a file is Debian's patched build, and not the upstream version.
    if inventory.would_admit(sums) {
        inventory.add_made(&place.with_added_extension("md5sums"), Content::Text(files::read(sums)?), reason);
    }
    Ok(())
}

/// Debian's copyright files refer to the common licences, and do not repeat them.
fn add_debian_copyright(package: &Package, reason: &str, inventory: &mut Inventory) {
    let copyright = inventory.add_if_present(
        Path::new(&format!("/usr/share/doc/{}/copyright", package.name)),
        Reach::Unasked,
        reason,
    );
    let text = copyright.and_then(|real| files::read(real).ok()).unwrap_or_default();
    for mention in text.split_str(COMMON_LICENCES).skip(1) {
        let name = split_while(mention, |byte| byte.is_ascii_alphanumeric() || b"-.".contains(byte)).0;
        let licence = Path::new(COMMON_LICENCES).join(path_of(name.strip_suffix(b".").unwrap_or(name)));
        if licence.is_file() {
            inventory.add_if_present(&licence, Reach::Unasked, reason);
        }
    }
}

/// `libraries` are the real paths of those that a loader has listed.
pub fn warn_of_unrecorded(libraries: &BTreeSet<PathBuf>, listed: &FileSet) {
    let unrecorded: Vec<_> = libraries.iter().filter(|path| !listed.contains(path)).collect();
    if let Some(first) = unrecorded.first() {
        warn!(
            path = %show(first),
            "scanners will not see {} of the libraries, such as {}, since neither dpkg nor apk has a record of them",
            unrecorded.len(),
            show(first)
        );
    }
}
