//! What the summary says of the packages that stay out, though the image may need them.

use std::collections::BTreeSet;
use std::fs;

use bstr::ByteSlice;

use super::contents::programs_of;
use super::selection::{Selection, Withheld};
use crate::export::database::{Database, Package, without_usr};
use crate::export::inventory::Inventory;
use crate::os::files;

const ONLY_FOR_INSTALLATION: [&str; 6] = ["adduser", "base-passwd", "debconf", "dpkg", "init-system-helpers", "ucf"];
/// A larger program is not searched for the names of others, since that would slow the export.
const LARGEST_SEARCHED: u64 = 1 << 20;

pub fn about_those_left_out(
    selection: &Selection,
    database: &Database,
    inventory: &Inventory,
    has_scripts: bool,
) -> Vec<String> {
    let list = |mut names: BTreeSet<&str>| {
        names.retain(|name| !ONLY_FOR_INSTALLATION.contains(name));
        (!names.is_empty()).then(|| Vec::from_iter(names).join(" "))
    };
    let mut remarks = Vec::new();
    for (what, names) in selection.withheld_dependencies() {
        remarks.extend(list(names).map(|names| match what {
            Withheld::Program => {
                format!("the programs of these dependencies stay out: {names}; add a --package for any that is run")
            }
            Withheld::Module(language) => format!(
                "the modules of these dependencies stay out, as {} does: {names}; add a --package for it if it is run",
                language.0
            ),
        }));
    }
    let is_missing =
        |package: &&Package| package.is_essential() && !selection.has(package) && programs_of(package).next().is_some();
    let essential: Vec<_> = database.packages.iter().filter(is_missing).collect();
    let needed = match has_scripts {
        true => essential.iter().map(|package| package.name.as_str()).collect(),
        false => called_by_path(&essential, selection, inventory),
    };
    remarks.extend(list(needed).map(|names| {
        format!("no package declares that it runs these essential ones, and they stay out: {names}; add a --package for any that is run")
    }));
    remarks
}

/// Those among `packages` whose programs are named in ours, as /bin/gzip is in logrotate.
fn called_by_path<'a>(packages: &[&'a Package], selection: &Selection, inventory: &Inventory) -> BTreeSet<&'a str> {
    let ours = selection.whole.iter().flat_map(|package| programs_of(package));
    let small = ours
        .filter(|path| fs::symlink_metadata(path).is_ok_and(|file| file.is_file() && file.len() <= LARGEST_SEARCHED));
    let mut mentioned = BTreeSet::new();
    for text in small.filter_map(|path| files::read(path).ok()) {
        let strings = text.find_iter("/bin/").filter_map(|start| text[start..].split_once_str("\0"));
        mentioned.extend(strings.map(|(path, _)| path.to_vec()));
    }
    let is_called = |path| mentioned.contains(without_usr(path)) && !inventory.has(path);
    packages.iter().filter(|package| programs_of(package).any(is_called)).map(|package| package.name.as_str()).collect()
}
