//! Turns the command line of flockinit-export into a request.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use tracing::Level;

use super::table::{Key, SECTIONS, TABLE};
use crate::cli::about;
use crate::cli::reader::{Invocation, Reading};
use crate::cli::values::{self, Parsed};
use crate::os::environment::Environment;
use crate::os::files::{self, path_of};
use crate::report::{Failure, MessageFormat, Reporting, Result, Verdict};

pub enum Request {
    Export(Export),
    Print(String),
}

/// Fill a directory with a root in which these files work.
#[derive(Default)]
pub struct Export {
    pub directory: PathBuf,
    pub paths: Vec<PathBuf>,
    pub packages: Vec<Vec<u8>>,
    pub excluded: Vec<PathBuf>,
    pub format: MessageFormat,
}

pub fn parse(words: &[OsString], environment: &Environment) -> Invocation<Request> {
    let reading = Reading::permuted(&TABLE, words.get(1..).unwrap_or_default());
    let level = environment.get("FLOCKINIT_LOG").and_then(|level| values::level(level).ok());
    let mut reporting = Reporting::new(TABLE.name, level.unwrap_or(Level::INFO), Verdict::usual);
    // Even a usage error follows these options.
    for given in &reading.options {
        match given.row.key {
            Key::Verbose => reporting.level = Level::DEBUG,
            Key::Quiet => reporting.level = Level::ERROR,
            Key::LoggingFormat => reporting.format = values::format(&given.value).unwrap_or(reporting.format),
            _ => {}
        }
    }
    Invocation::new(reporting, interpret(&reading))
}

fn interpret(reading: &Reading<Key>) -> Result<Request> {
    let mut export = Export::default();
    for given in &reading.options {
        given.check_is_no_option().map_err(|expected| given.invalid(expected))?;
        match given.row.key {
            Key::Package => export.packages.extend(given.read(package_names)?),
            Key::Exclude => export.excluded.push(given.read(excluded_path)?),
            Key::LoggingFormat => export.format = given.read(values::format)?,
            Key::Verbose | Key::Quiet => {}
            Key::Help => return Ok(Request::Print(TABLE.help_with(&SECTIONS))),
            Key::Version => return Ok(Request::Print(about::version(TABLE.name))),
            Key::Licenses => return Ok(Request::Print(about::LICENCES.to_owned())),
        }
    }
    let operands = reading.operands.as_ref().map_err(|rejection| {
        rejection.to_failure().with_hint("see --help, and put -- before a PATH that starts with a dash")
    })?;
    let missing = |what| {
        Failure::usage(format!(
            "missing {what}; give a directory to fill, and then --package NAME, or the programs and files for it"
        ))
    };
    let (directory, paths) = operands.split_first().filter(|(first, _)| !first.is_empty()).ok_or(missing("DIR"))?;
    if (paths.is_empty() && export.packages.is_empty()) || paths.iter().any(|path| path.is_empty()) {
        return Err(missing("PATH"));
    }
    Ok(Request::Export(Export {
        directory: directory.into(),
        paths: paths.iter().map(PathBuf::from).collect(),
        ..export
    }))
}

/// No package's name has a comma or a space, so those can only make a list.
fn package_names(list: &[u8]) -> Parsed<Vec<Vec<u8>>> {
    let names = list.fields_with(|letter| letter == ',' || letter.is_whitespace());
    let names: Vec<_> = names.map(<[u8]>::to_vec).collect();
    if names.is_empty() { Err("give the name of a package") } else { Ok(names) }
}

fn excluded_path(text: &[u8]) -> Parsed<PathBuf> {
    if text.is_empty() {
        Err("give a path")
    } else if files::name_same_file(path_of(text), Path::new("/")) {
        Err("that is the root, so nothing would be left")
    } else {
        Ok(path_of(text).into())
    }
}
