//! What a package tells the system about its server: the users that it runs as, and the directories that it needs.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use super::accounts::Accounts;
use super::declarations::{self, Declared};
use crate::export::database::{Package, without_usr};
use crate::export::gate::Reach;
use crate::export::inventory::{Content, Inventory};
use crate::os::files::{self, bytes_of, path_of};

const UNITS: &str = "/lib/systemd/system/";
const TMPFILES: &str = "/lib/tmpfiles.d/";
const SYSUSERS: &str = "/lib/sysusers.d/";
/// A file in a later one replaces its namesake in an earlier one.
const UNIT_PLACES: [&str; 3] = [UNITS, "/usr/lib/systemd/system/", "/etc/systemd/system/"];
const REASON: &str = "a package declares it";

/// The users other than root that are named like a package, or that its installation or its units mention.
pub fn users_of(package: &Package, accounts: &Accounts) -> BTreeSet<u32> {
    let declarations = [UNITS, TMPFILES, SYSUSERS].into_iter().flat_map(|directory| texts_in(directory, package));
    let text = bstr::join(" ", declarations.chain([package.installation_script()]));
    let words = text.split(|byte| !byte.is_ascii_alphanumeric() && !b"-_".contains(byte));
    let words = words.chain([package.name.as_bytes(), package.source.as_bytes()]);
    words.filter_map(|word| accounts.user_named(word)).filter(|&user| user != 0).collect()
}

/// No systemd runs in a build or in the image, so we make these directories. Returns remarks on those that we cannot.
pub fn add_declared_directories(packages: &[&Package], accounts: &Accounts, inventory: &mut Inventory) -> Vec<String> {
    let (mut by_path, mut remarks) = (BTreeMap::<PathBuf, Vec<Declared>>::new(), Vec::new());
    for package in packages {
        let of_units = units_of(package).into_iter().flat_map(|name| declarations::in_unit(&unit(&name), accounts));
        let of_tmpfiles = texts_in(TMPFILES, package).flat_map(|table| declarations::in_tmpfiles(&table, accounts));
        let mut unclear = BTreeSet::new();
        for declaration in of_tmpfiles.chain(of_units) {
            match declaration {
                Ok(declared) => by_path.entry(files::walk(&declared.path, |_| true)).or_default().push(declared),
                Err(text) => unclear.extend([text]),
            }
        }
        if !unclear.is_empty() {
            remarks.push(format!(
                "only systemd can tell the name, owner or mode of what {} declares with {}; if that is needed, make it in this stage and name it",
                package.name,
                Vec::from_iter(unclear).join(", ")
            ));
        }
    }
    for (real, declared) in by_path.iter().filter(|(real, _)| real.starts_with("/run") || real.starts_with("/var")) {
        add_directory(real, declared, inventory);
    }
    remarks
}

/// It allows only what each of its declarations does.
fn add_directory(real: &Path, declared: &[Declared], inventory: &mut Inventory) {
    // The sticky bit takes a right away, and the set-ID bits give none.
    let both = |one: u32, other: u32| (one & other & 0o777) | ((one | other) & 0o7000);
    let mode = declared.iter().filter_map(|declared| declared.mode).reduce(both);
    let owner = declared.iter().map(|declared| declared.owner).find(|&owner| owner != (0, 0));
    let (mode, owner) = match fs::metadata(real) {
        Ok(found) if !found.is_dir() || inventory.gate.named.contains(real) => return,
        // Installation has given it its owner.
        Ok(found) if found.uid() != 0 || owner.is_none() => {
            inventory.add_if_present(real, Reach::Asked, REASON);
            let found_mode = found.mode() & 0o7777;
            let Some(mode) = mode.map(|mode| both(mode, found_mode)).filter(|&mode| mode != found_mode) else {
                return add_links(real, declared, inventory);
            };
            (mode, (found.uid(), found.gid()))
        }
        found => (mode.unwrap_or(found.map_or(0o755, |found| found.mode() & 0o7777)), owner.unwrap_or_default()),
    };
    inventory.add_made(real, Content::Directory { mode, owner: Some(owner) }, REASON);
    add_links(real, declared, inventory);
}

fn add_links(real: &Path, declared: &[Declared], inventory: &mut Inventory) {
    for link in declared.iter().filter_map(|declared| declared.link.as_deref()) {
        if !inventory.has(link) {
            inventory.add_made(link, Content::Link(real.into()), REASON);
        }
    }
}

fn texts_in(directory: &str, package: &Package) -> impl Iterator<Item = Vec<u8>> {
    let paths = package.paths().filter(move |path| without_usr(path).starts_with(directory.as_bytes()));
    paths.filter_map(|path| files::read(path).ok())
}

/// The names of the units that it has, or has drop-ins for. A symlink is only another name for one.
fn units_of(package: &Package) -> BTreeSet<Vec<u8>> {
    let name_in = |path| {
        let top = without_usr(path).strip_prefix(UNITS.as_bytes())?.split_str("/").next()?;
        Some(top.strip_suffix(b".d").unwrap_or(top).to_vec())
    };
    package.paths().filter_map(|path| name_in(path).filter(|_| !path.is_symlink())).collect()
}

/// A unit's text, followed by that of its drop-ins. An instance has those of its template too.
fn unit(name: &[u8]) -> Vec<u8> {
    let template = name.split_once_str("@").zip(name.rsplit_once_str("."));
    let template = template.map(|((stem, _), (_, kind))| [stem, b"@.", kind].concat());
    let names = template.as_deref().into_iter().chain([name]);
    let places: Vec<_> = names.flat_map(|name| UNIT_PLACES.map(|place| Path::new(place).join(path_of(name)))).collect();
    let mut drop_ins = BTreeMap::new();
    for directory in places.iter().map(|place| files::with_suffix(place, ".d")) {
        drop_ins
            .extend(files::names_in(&directory).into_iter().flatten().map(|name| (name.clone(), directory.join(name))));
    }
    let own = places.iter().rfind(|place| place.is_file());
    let paths = own.into_iter().chain(drop_ins.values().filter(|path| bytes_of(path).ends_with(b".conf")));
    bstr::join("\n\n", paths.filter_map(|path| files::read(path).ok()))
}
