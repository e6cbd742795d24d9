//! `--export`: fills a directory with a root in which some programs run. It first finds all that goes in, so that
//! nothing is written if anything is missing.

mod inventory;
mod packages;
mod programs;
mod writer;

use std::fs::{self, File};
use std::path::Path;

use nix::fcntl::OFlag;
use serde_json::Value;
use tracing::{Level, enabled};

use self::inventory::{Content, Inventory};
use crate::os::files;
use crate::os::text::show;
use crate::plan::Export;
use crate::process::SignalGate;
use crate::report::{self, Failure, Kind, MessageFormat, Result};
use crate::{cli, diagnose};

/// What programs assume, and what tells a scanner the distribution. Each goes in if the stage has it.
const SMALL_THINGS: [&str; 11] = [
    "/etc/passwd",
    "/etc/group",
    "/etc/nsswitch.conf",
    "/etc/os-release",
    "/etc/debian_version",
    "/etc/alpine-release",
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/ssl/cert.pem",
    "/etc/ssl/ca-bundle.pem",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/usr/lib/ssl/cert.pem",
];
/// What stands in for the first two, in a stage that lacks them.
const USERS: [(&str, &str); 2] = [
    ("/etc/passwd", "root:x:0:0::/:/sbin/nologin\nnobody:x:65534:65534::/:/sbin/nologin\n"),
    ("/etc/group", "root:x:0:\nnogroup:x:65534:\n"),
];

/// Returns 0, or the status of the first fault.
pub fn fill(export: &Export, signals: &SignalGate) -> Result<u8> {
    let directory = &export.directory;
    let blame = |failure: Failure| failure.during(format!("unable to export to {}", show(directory)));
    let root = open_root(directory).map_err(blame)?;
    let mut inventory =
        Inventory::new(root.metadata().map_err(|error| Failure::system("examine the directory", error))?);
    for path in &export.paths {
        inventory.add_named(path);
    }
    programs::add_needs(&mut inventory, signals)?;
    for fault in &inventory.faults {
        fault.report_as(fault);
    }
    if let Some(first) = inventory.faults.first() {
        return Ok(first.kind().status());
    }

    for path in SMALL_THINGS {
        inventory.add_if_present(Path::new(path), "programs assume it");
    }
    for (path, content) in USERS.into_iter().filter(|(path, _)| !Path::new(path).exists()) {
        inventory.add_made(Path::new(path), Content::Text(content.into()), "programs assume it");
    }
    inventory.add_made(Path::new("/tmp"), Content::Directory(0o1777), "programs assume it");
    packages::add_records(&mut inventory, directory)
        .map_err(|error| Failure::system("read the package database", error))?;
    inventory.add_made(Path::new("/flockinit"), Content::Ourselves, "it is the init");
    inventory.add_made(
        Path::new("/licenses/flockinit/NOTICES.txt"),
        Content::Text(cli::LICENCES.into()),
        "flockinit's notices",
    );

    let size = writer::write(&inventory, &root, directory).map_err(blame)?;
    summarise(export, &inventory, size).map(|()| 0)
}

fn open_root(directory: &Path) -> Result<File> {
    let opened = fs::create_dir_all(directory).and_then(|()| files::open(directory, OFlag::O_DIRECTORY, 0));
    let root = opened.map_err(|error| diagnose::path::failure(Kind::Write, directory, error))?;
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
    for (path, entry) in files().filter(|_| enabled!(Level::DEBUG)) {
        print(format!("{}: {}", show(path), entry.reason), &[("path", show(path).to_string().into())])?;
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
