//! `--export`: fills a directory with a root in which some programs run. It first finds all that goes in, so that
//! nothing is written if anything is missing.

mod assumed;
mod database;
mod inventory;
mod packages;
mod programs;
mod records;
mod scripts;
mod secrets;
mod writer;

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use nix::fcntl::{AT_FDCWD, OFlag};
use serde_json::Value;
use tracing::{Level, enabled};

use self::database::Database;
use self::inventory::{Content, Inventory};
use crate::cli;
use crate::os::text::show;
use crate::os::{executable, files, temp_file};
use crate::plan::Export;
use crate::process::SignalGate;
use crate::report::{self, Failure, Kind, MessageFormat, Result};

/// Returns 0, or the status of the first fault.
pub fn fill(export: &Export, signals: &SignalGate) -> Result<u8> {
    let directory = files::walk(&export.directory, |_| true);
    let first_made = directory.ancestors().take_while(|path| files::is_absent(path)).last();
    let outcome = find_and_write(export, signals);
    if let Some(made) = first_made
        && !matches!(outcome, Ok(Ok(_)))
    {
        // The failure is reported in any case, and a builder throws the whole step away.
        let _ = temp_file::remove_tree(AT_FDCWD, made);
    }
    match outcome? {
        Ok((inventory, size)) => summarise(export, &inventory, size).map(|()| 0),
        Err(faults) => {
            faults.iter().for_each(Failure::report);
            Ok(faults.first().map_or(0, |first| first.kind().status()))
        }
    }
}

/// Returns what has been written and its size, or else all that is missing.
fn find_and_write(
    export: &Export,
    signals: &SignalGate,
) -> Result<std::result::Result<(Inventory, u64), Vec<Failure>>> {
    let directory = &export.directory;
    let blame = |failure: Failure| failure.during(format!("unable to export to {}", show(directory)));
    let unreadable_database = |error| Failure::system("read the package database", error);
    let root = open_root(directory).map_err(blame)?;
    let database = Database::read().map_err(unreadable_database)?;
    let target = root.metadata().map_err(|error| Failure::system("examine the directory", error))?;
    let mut inventory = Inventory::new(target, &export.paths);
    if !export.packages.is_empty() {
        packages::add(&export.packages, &database, &mut inventory);
    }
    assumed::add(&mut inventory);
    let libraries = programs::add_needs(&mut inventory, signals)?;
    if !inventory.faults.is_empty() {
        return Ok(Err(inventory.faults));
    }

    let named_programs: Vec<PathBuf> =
        inventory.named.iter().filter(|path| executable::looks_executable(path)).cloned().collect();
    packages::warn_of_unexported_data(&named_programs, &database, &inventory);
    records::warn_of_unrecorded(&libraries, &database);
    records::add(&database, &mut inventory, directory).map_err(unreadable_database)?;
    inventory.add_made(Path::new("/flockinit"), Content::Ourselves, "it is the init");
    let notices = Content::Text(cli::LICENCES.into());
    inventory.add_made(Path::new("/licenses/flockinit/NOTICES.txt"), notices, "flockinit's notices");
    let size = writer::write(&inventory, &root, directory).map_err(blame)?;
    Ok(Ok((inventory, size)))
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
fn summarise(export: &Export, inventory: &Inventory, size: u64) -> Result<()> {
    let print = |message: String, members: &[(&str, Value)]| {
        report::print(&match export.format {
            MessageFormat::Text => report::text_line("flockinit", &message),
            MessageFormat::Json => report::json_line(&[&[("msg", message.into())], members].concat()),
        })
    };
    let files = || inventory.entries.iter().filter(|(_, entry)| !entry.is_directory());
    if enabled!(Level::DEBUG) {
        for (path, entry) in files() {
            print(format!("{}: {}", show(path), entry.reason), &[("path", show(path).to_string().into())])?;
        }
    }
    if enabled!(Level::INFO) {
        let (count, directory) = (files().count(), show(&export.directory));
        print(
            format!("exported {count} files, {} KiB, to {directory}", size.div_ceil(1024)),
            &[("files", count.into()), ("bytes", size.into())],
        )?;
    }
    Ok(())
}
