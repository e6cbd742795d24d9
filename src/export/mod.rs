//! The program `flockinit-export`: fills a directory with a root in which some programs run. It first finds all that
//! goes in, so that nothing is written if anything is missing.

mod assumed;
mod builders_mounts;
mod command_line;
mod database;
mod exclusions;
mod gate;
mod inventory;
mod made;
mod omissions;
mod own_files;
mod packages;
mod pam;
mod programs;
mod records;
mod scripts;
mod secrets;
mod settings;
mod shares;
mod summary;
mod table;
mod writer;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use tracing::warn;

use self::command_line::{Export, Request};
use self::database::{Database, FileSet, Package, bare_name};
use self::gate::Gate;
use self::inventory::{Content, Inventory};
use self::own_files::OwnFiles;
use self::packages::Selection;
use self::programs::Needs;
use self::summary::Written;
use crate::cli::about;
use crate::entry;
use crate::os::text::{Shown, show};
use crate::os::{executable, files};
use crate::process::SignalGate;
use crate::report::{self, Failure, Kind, Result};

/// Returns the exit status.
pub fn main(words: &[OsString]) -> u8 {
    entry::run(words, command_line::parse, |request, signals| {
        let signals = SignalGate::with_usual_endings(signals)?;
        match request {
            Request::Export(export) => fill(&export, &signals),
            Request::Print(text) => report::print(&text).map(|()| 0),
        }
    })
}

/// Returns 0, or the status of the first fault.
fn fill(export: &Export, signals: &SignalGate) -> Result<u8> {
    let own = OwnFiles::find()?;
    if files::name_same_file(&files::walk(&export.directory, |_| true), Path::new("/")) {
        let failure = Failure::usage("that is the root; give a directory of its own, such as /out");
        return Err(blame(failure.about_file(&export.directory), export));
    }
    let database = Database::read().map_err(unreadable_database)?;
    match find_and_write(export, own, &database, &database.all_paths(), signals)? {
        Ok(written) => summary::print(export, &written).map(|()| 0),
        Err(faults) => {
            faults.iter().for_each(Failure::report);
            Ok(faults.first().map_or(0, |first| first.kind().status()))
        }
    }
}

fn blame(failure: Failure, export: &Export) -> Failure {
    failure.during(format!("unable to export to {}", show(&export.directory)))
}

fn unreadable_database(error: std::io::Error) -> Failure {
    Failure::system("read the package database", error)
}

/// Returns what has been written, or else all that is missing.
fn find_and_write<'a>(
    export: &Export,
    own: OwnFiles,
    database: &'a Database,
    listed: &'a FileSet<'a>,
    signals: &'a SignalGate,
) -> Result<std::result::Result<Written<'a>, Vec<Failure>>> {
    let (mut faults, mut remarks) = (Vec::new(), Vec::new());
    let named_packages = find_packages(export, database, &mut faults, &mut remarks);
    let mut selection = Selection::of(&named_packages, &export.paths, database);

    let mut inventory = Inventory::new(Gate::new(own.tool, export, &selection.whole, database, listed));
    for path in &export.paths {
        match mistaken_for_path(path, database) {
            Some(fault) => inventory.faults.push(fault),
            None => inventory.add_named(path),
        }
    }
    inventory.faults.extend(faults);
    assumed::add(&mut inventory);
    let mut needs = Needs::new(inventory, signals);
    if !named_packages.is_empty() {
        remarks.extend(packages::add(&mut selection, database, listed, &mut needs)?);
    }
    remarks.extend(pam::add(&needs.add()?, &mut needs.inventory));
    let (libraries, has_scripts) = (needs.add()?, needs.has_scripts);
    let mut inventory = needs.finish()?;
    assumed::add_for_libraries(&libraries, &mut inventory);
    inventory.complete_bare_links();
    if !inventory.faults.is_empty() {
        return Ok(Err(inventory.faults));
    }

    let named_programs: Vec<PathBuf> =
        inventory.gate.named.iter().filter(|path| executable::looks_executable(path)).cloned().collect();
    packages::warn_of_unexported_data(&named_programs, database, &inventory);
    records::warn_of_unrecorded(&libraries, listed);
    let shares = shares::of(database, &inventory);
    records::add(database, &shares, &mut inventory, &export.directory).map_err(unreadable_database)?;
    inventory.add_made(Path::new("/flockinit"), Content::Init(own.init), "it is the init");
    let notices = Content::Text(about::LICENCES.into());
    inventory.add_made(Path::new("/licenses/flockinit/NOTICES.txt"), notices, "flockinit's notices");
    let size = writer::write(&inventory, &export.directory).map_err(|failure| blame(failure, export))?;

    inventory.omissions.warn();
    inventory.gate.exclusions.warn_of_those_without_effect(|real| inventory.entries.contains_key(real));
    warn_of_private_configuration(&inventory);
    remarks.extend(packages::remarks::about_those_left_out(&selection, database, &inventory, has_scripts));
    let unasked = shares.iter().filter(|share| !share.was_asked_for(&inventory.gate));
    let unasked = unasked.map(|share| (share.package.name.as_str(), share.size())).collect();
    Ok(Ok(Written { inventory, size, remarks, unasked }))
}

fn find_packages<'a>(
    export: &Export,
    database: &'a Database,
    faults: &mut Vec<Failure>,
    remarks: &mut Vec<String>,
) -> Vec<&'a Package> {
    let mut found = Vec::new();
    for name in &export.packages {
        match packages::names::find(name, database) {
            Ok(package) => {
                if package.name != bare_name(name) {
                    remarks.push(format!("{} stands for the package {}, which provides it", Shown(name), package.name));
                }
                found.push(package);
            }
            Err(fault) => faults.push(fault),
        }
    }
    found
}

/// `--package nginx haproxy` makes a PATH of the second name.
fn mistaken_for_path(path: &Path, database: &Database) -> Option<Failure> {
    let name = show(path).to_string();
    if name.contains('/') || !files::is_absent(path) || database.find(&bare_name(name.as_bytes())).is_empty() {
        return None;
    }
    let cause = format!(
        "unable to export {name}: there is no such file; if you mean the package, give --package {name}, or join the names with a comma"
    );
    Some(Failure::new(Kind::NoInput, cause))
}

fn warn_of_private_configuration(inventory: &Inventory) {
    let files = inventory.copied_files().filter(|(path, file)| inventory.gate.is_edited_and_private(path, file));
    let paths: BTreeSet<_> = files.map(|(path, _)| path).collect();
    if let Some(first) = paths.first() {
        warn!(
            path = %show(first),
            "this private configuration goes in, and may have been edited: {}; if it has a password, give --exclude",
            omissions::list_of(&paths)
        );
    }
}
