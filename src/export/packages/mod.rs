//! `--package`: adds the files that a package's name stands for.

mod accounts;
pub mod contents;
mod declarations;
mod languages;
pub mod names;
pub mod remarks;
mod selection;
mod services;
mod unlisted;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use tracing::warn;

use self::accounts::Accounts;
use self::contents::{is_left_out, is_linked_library, is_program, programs_of};
pub use self::selection::Selection;
use self::selection::is_among;
use super::database::{Database, FileSet, Package, without_usr};
use super::gate::{Reach, Verdict};
use super::inventory::{Content, Inventory, Origin};
use super::omissions::Cause;
use super::programs::Needs;
use crate::os::files::{self, path_of};
use crate::os::text::show;
use crate::report::Result;

/// Returns remarks for the summary. This fails only at a stop request.
pub fn add<'a>(
    selection: &mut Selection<'a>,
    database: &'a Database,
    listed: &FileSet,
    needs: &mut Needs,
) -> Result<Vec<String>> {
    let mut packages: Vec<_> = selection.packages().collect();
    // A library depends on plug-ins, and those bring more libraries.
    while !packages.is_empty() {
        packages.iter().for_each(|package| add_listed(package, selection, &mut needs.inventory));
        packages = selection.add_data_for(&needs.add()?);
    }
    let (accounts, inventory) = (Accounts::read(), &mut needs.inventory);
    unlisted::add(selection, database, listed, &accounts, inventory);
    let remarks = services::add_declared_directories(&selection.whole, &accounts, inventory);
    for package in &selection.whole {
        for (meant, moved) in &package.diverted {
            if inventory.has(moved) && !inventory.has(meant) {
                inventory.add_made(meant, Content::Link(moved.clone()), "a diversion has moved the package's file");
            }
        }
    }
    // With a merged /usr, scripts and users still write /bin/zsh for a package's /usr/bin/zsh.
    for link in ["/bin", "/sbin"].map(Path::new) {
        if fs::canonicalize(link).is_ok_and(|real| inventory.has(&real)) {
            inventory.add_if_present(link, Reach::Unasked, "programs are known by this name too");
        }
    }
    Ok(remarks)
}

fn add_listed<'a>(package: &'a Package, selection: &Selection<'a>, inventory: &mut Inventory) {
    let reason = format!("it is in the package {}", package.name);
    let (is_whole, is_scripted) = (is_among(package, &selection.whole), is_among(package, &selection.scripted));
    for path in selection.paths_of(package) {
        if path.is_symlink() {
            if fs::canonicalize(path).is_ok_and(|real| is_left_out(&real, &[&selection.whole[..], &[package]].concat()))
            {
                continue;
            }
            // The message names a directory that the link leaves empty, but not for the links of a merged /usr.
            if is_whole && files::directory_of(path) != Path::new("/") {
                inventory.add_bare_link(path, Reach::Unasked, &reason);
            }
        }
        let origin = if is_scripted && is_program(path) { Origin::Directory } else { Origin::Package };
        if let Some(Verdict::Out(cause, place)) = inventory.add_from_package(path, origin, &reason)
            && is_whole
            && is_program(path)
            && cause != Cause::Excluded
        {
            inventory.note_withheld(
                &place,
                cause,
                &format!("{} is a program of the package {}", show(path), package.name),
            );
        }
    }
}

/// Warns if the packages of the programs that were named as PATHs have plug-ins or data that stay out.
pub fn warn_of_unexported_data(named_programs: &[PathBuf], database: &Database, inventory: &Inventory) {
    // What a toolbox such as coreutils has is seldom for the one tool that was named.
    const TOOLBOX: usize = 40;
    let lacks = |path: &&Path| {
        let is_data = ["/lib", "/libexec", "/share"].iter().any(|top| path_of(without_usr(path)).starts_with(top));
        is_data && !is_program(path) && !is_linked_library(path) && path.is_file() && !inventory.has(path)
    };
    let (mut options, mut example) = (BTreeSet::new(), None);
    for package in database.owners_of(&named_programs.iter().collect()) {
        if programs_of(package).count() > TOOLBOX {
            continue;
        }
        let selection = Selection::of(&[package], &[], database);
        if let Some(path) = selection.packages().flat_map(|package| selection.paths_of(package)).find(lacks) {
            options.insert(format!("--package {}", package.name));
            example.get_or_insert(path);
        }
    }
    if let Some(path) = example {
        let options = Vec::from_iter(options).join(" ");
        warn!(path = %show(path), "plug-ins or data such as {} do not go in; if the program needs them, give {options}", show(path));
    }
}
