//! The files that give the command variables. Values may be secrets, so no message shows any part of one.

mod syntax;

use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use bstr::ByteSlice;
use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::unistd::{SysconfVar, sysconf};

use self::syntax::Assignment;
use crate::os::environment::Environment;
use crate::os::files;
use crate::os::text::{Shown, show};
use crate::plan::EnvSource;
use crate::report::{self, Failure, Kind, Result, Subject};

const LARGEST_FILE: usize = 1 << 20;

/// Our own environment, with each file's variables laid over it in turn.
pub fn environment_with(sources: &[EnvSource]) -> Result<Environment> {
    let mut environment = Environment::inherited();
    for source in sources {
        for (subject, warning) in apply(source, &mut environment)? {
            subject.warn(warning);
        }
    }
    Ok(environment)
}

/// Sets the variables of one file, and returns the warnings about it.
pub fn apply(source: &EnvSource, environment: &mut Environment) -> Result<Vec<(Subject, String)>> {
    let path = source.path();
    let (loaded, name) = match source {
        EnvSource::OptionalFile(_) if files::is_absent(path) => return Ok(Vec::new()),
        EnvSource::Value(key, _) => {
            (read(path).and_then(|value| as_one_variable(key, value)), format!("{} for {}", show(path), Shown(key)))
        }
        _ => (read(path).and_then(|content| parse(&content, environment)), format!("the env file {}", show(path))),
    };
    let loaded =
        loaded.and_then(|(assignments, warnings)| check_values(&assignments).map(|()| (assignments, warnings)));
    let (assignments, warnings) =
        loaded.map_err(|failure| failure.during(format!("unable to read {name}")).about_file(path))?;
    environment.set_all(&assignments);
    Ok(warnings.iter().map(|warning| (Subject::File(path.into()), format!("{name}: {warning}"))).collect())
}

pub fn is_name(text: &[u8]) -> bool {
    syntax::split_name(text).is_some_and(|(_, rest)| rest.is_empty())
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let failure = |error| report::path::failure(Kind::Open, path, error);
    // A FIFO with no writer yet would read as an empty file.
    if fs::metadata(path).is_ok_and(|file| file.file_type().is_fifo()) {
        return Err(Failure::new(Kind::Open(Errno::EINVAL.into()), "it is a pipe; give the path of a file"));
    }
    let content = files::open(path, OFlag::O_RDONLY, 0)
        .and_then(|file| files::read_up_to(&file, LARGEST_FILE))
        .map_err(failure)?;
    if content.len() > LARGEST_FILE {
        Err(Failure::new(Kind::BadData, "it is larger than the limit of 1 MiB"))
    } else {
        Ok(content)
    }
}

/// As `KEY=$(cat PATH)` does, this drops the final newlines.
fn as_one_variable(key: &[u8], mut value: Vec<u8>) -> Result<(Vec<Assignment>, Vec<String>)> {
    value.truncate(value.rfind_not_byteset("\n").map_or(0, |last| last + 1));
    if value.contains(&0) {
        return Err(Failure::new(Kind::BadData, "it has a NUL byte, which no variable can hold"));
    }
    let warning = value.is_empty().then(|| "it is empty; has it been written yet?".to_owned());
    Ok((vec![(key.to_vec(), value)], warning.into_iter().collect()))
}

fn parse(content: &[u8], environment: &Environment) -> Result<(Vec<Assignment>, Vec<String>)> {
    let file = syntax::parse(content).map_err(|problem| Failure::new(Kind::BadData, problem))?;
    let mut warnings = file.warnings;
    if file.assignments.is_empty() && !file.bare_names.iter().any(|name| environment.get(name).is_some()) {
        warnings.push("it sets no variable; has it been written yet?".to_owned());
    }
    Ok((file.assignments, warnings))
}

fn check_values(assignments: &[Assignment]) -> Result<()> {
    // One variable may fill 32 pages, with its name, its `=` and its final NUL.
    let limit = 32 * sysconf(SysconfVar::PAGE_SIZE).ok().flatten().unwrap_or(4096) as usize;
    match assignments.iter().find(|(key, value)| key.len() + value.len() + 2 > limit) {
        Some((key, _)) => Err(Failure::new(
            Kind::BadData,
            format!("{} is larger than the kernel's limit of {} KiB for one variable", Shown(key), limit / 1024),
        )),
        None => Ok(()),
    }
}
