//! The program `flockinit-export`: fills a directory with a root in which some programs run. It first finds all that
//! goes in, so that nothing is written if anything is missing.

mod assumed;
mod command_line;
mod database;
mod gate;
mod inventory;
mod omissions;
mod own_files;
mod packages;
mod programs;
mod records;
mod scripts;
mod secrets;
mod table;
mod writer;

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use nix::fcntl::{AT_FDCWD, OFlag};
use serde_json::Value;
use tracing::{Level, enabled};

use self::command_line::{Export, Request};
use self::database::{Database, FileSet, Package, bare_name};
use self::gate::Gate;
use self::inventory::{Content, Inventory};
use self::own_files::OwnFiles;
use self::packages::Selection;
use self::programs::Needs;
use crate::cli::about;
use crate::entry;
use crate::os::text::{Shown, show};
use crate::os::{executable, files, temp_file};
use crate::process::SignalGate;
use crate::report::{self, Failure, Kind, MessageFormat, Result};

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
    let directory = files::walk(&export.directory, |_| true);
    let first_made = directory.ancestors().take_while(|path| files::is_absent(path)).last();
    let database = Database::read().map_err(unreadable_database)?;
    let listed = database.all_paths();
    let outcome = find_and_write(export, own, &database, &listed, signals);
    if let Some(made) = first_made
        && !matches!(outcome, Ok(Ok(_)))
    {
        // The failure is reported in any case, and a builder throws the whole step away.
        let _ = temp_file::remove_tree(AT_FDCWD, made);
    }
    match outcome? {
        Ok(written) => summarise(export, &written).map(|()| 0),
        Err(faults) => {
            faults.iter().for_each(Failure::report);
            Ok(faults.first().map_or(0, |first| first.kind().status()))
        }
    }
}

struct Written<'a> {
    inventory: Inventory<'a>,
    size: u64,
    /// What the summary says about the packages.
    remarks: Vec<String>,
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
    let directory = &export.directory;
    let blame = |failure: Failure| failure.during(format!("unable to export to {}", show(directory)));
    let root = open_root(directory).map_err(blame)?;
    let target = root.metadata().map_err(|error| Failure::system("examine the directory", error))?;
    let (mut faults, mut remarks) = (Vec::new(), Vec::new());
    let named_packages = find_packages(export, database, &mut faults, &mut remarks);
    let mut selection = Selection::of(&named_packages, database);

    let mut inventory =
        Inventory::new(Gate::new([target, own.tool], &export.paths, &selection.whole, database, listed));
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
        packages::add(&mut selection, database, listed, &mut needs)?;
    }
    let libraries = needs.add()?;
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
    records::add(database, &mut inventory, directory).map_err(unreadable_database)?;
    inventory.add_made(Path::new("/flockinit"), Content::Init(own.init), "it is the init");
    let notices = Content::Text(about::LICENCES.into());
    inventory.add_made(Path::new("/licenses/flockinit/NOTICES.txt"), notices, "flockinit's notices");
    let size = writer::write(&inventory, &root, directory).map_err(blame)?;
    inventory.omissions.warn();
    let dependencies = Vec::from_iter(selection.dependencies_with_programs()).join(" ");
    if !dependencies.is_empty() {
        remarks.push(format!(
            "the programs of these dependencies stay out: {dependencies}; add a --package for any that is run"
        ));
    }
    Ok(Ok(Written { inventory, size, remarks }))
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

fn open_root(directory: &Path) -> Result<File> {
    let opened = fs::create_dir_all(directory).and_then(|()| files::open(directory, OFlag::O_DIRECTORY, 0));
    let root = opened.map_err(|error| report::path::failure(Kind::Write, directory, error))?;
    if files::name_same_file(directory, Path::new("/")) {
        return Err(Failure::usage("that is the root; give a directory of its own, such as /out").about_file(directory));
    }
    Ok(root)
}

/// These lines go to stdout, where none is dropped if the reader is slow.
fn summarise(export: &Export, Written { inventory, size, remarks }: &Written) -> Result<()> {
    let print = |message: String, members: &[(&str, Value)]| {
        report::print(&match export.format {
            MessageFormat::Text => report::text_line(table::TABLE.name, &message),
            MessageFormat::Json => report::json_line(&[&[("msg", message.into())], members].concat()),
        })
    };
    let files = || inventory.entries.iter().filter(|(_, entry)| !entry.is_directory());
    if enabled!(Level::DEBUG) {
        for (path, entry) in files() {
            print(format!("{}: {}", show(path), entry.reason), &[("path", show(path).to_string().into())])?;
        }
        for (cause, paths) in inventory.omissions.by_cause() {
            for path in paths.into_iter().map(show) {
                print(format!("left out {path}, {cause}"), &[("left_out", path.to_string().into())])?;
            }
        }
    }
    if enabled!(Level::INFO) {
        remarks.iter().try_for_each(|remark| print(remark.clone(), &[]))?;
        let (count, directory) = (files().count(), show(&export.directory));
        print(
            format!("exported {count} files, {} KiB, to {directory}", size.div_ceil(1024)),
            &[("files", count.into()), ("bytes", (*size).into())],
        )?;
    }
    Ok(())
}
