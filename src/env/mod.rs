//! The files that give the command variables. Values may be secrets, so no message shows any part of one.

mod shell_word;
mod syntax;

use std::collections::BTreeMap;
use std::os::unix::fs::FileTypeExt;
use std::{fs, io};

use bstr::ByteSlice;
use nix::fcntl::OFlag;
use nix::sys::resource::{Resource, getrlimit, rlim_t};
use nix::unistd::{SysconfVar, sysconf};

use self::syntax::Assignment;
use crate::os::environment::Environment;
use crate::os::errors::SystemError;
use crate::os::files;
use crate::os::text::{Shown, show, split_while};
use crate::plan::{Command, EnvSource};
use crate::report::{self, Failure, Kind, Result, Subject};

const LARGEST_FILE: usize = 1 << 20;

/// Our own environment, with the variables of each of the command's files laid over it in turn.
pub fn environment_for(command: &Command) -> Result<Environment> {
    if command.env_files.is_empty() {
        return Ok(Environment::inherited());
    }
    let mut variables = Variables::new(&Environment::inherited(), command);
    for source in &command.env_files {
        if let Some((subject, warning)) = variables.load(source)? {
            subject.warn(warning);
        }
    }
    Ok(variables.into_environment())
}

/// An environment that is being built.
pub struct Variables {
    /// Each `NAME=VALUE`, by its name.
    entries: BTreeMap<Vec<u8>, Vec<u8>>,
    /// What they and the command's words take of the room that execve has.
    size: usize,
}

impl Variables {
    pub fn new(inherited: &Environment, command: &Command) -> Self {
        let size = command.words.iter().map(|word| size_in_exec(word.len())).sum();
        let mut variables = Self { entries: BTreeMap::new(), size };
        // Of two with one name, getenv finds the first.
        inherited.entries().iter().rev().for_each(|entry| variables.set(entry.as_encoded_bytes().to_vec()));
        variables
    }

    fn set(&mut self, entry: Vec<u8>) {
        self.size += size_in_exec(entry.len());
        let replaced = self.entries.insert(split_while(&entry, |&byte| byte != b'=').0.to_vec(), entry);
        self.size -= replaced.map_or(0, |replaced| size_in_exec(replaced.len()));
    }

    /// Sets the variables of one file, and returns the warning about it, if there is one.
    pub fn load(&mut self, source: &EnvSource) -> Result<Option<(Subject, String)>> {
        let path = source.path();
        let name = match source {
            EnvSource::OptionalFile(_) if files::is_absent(path) => return Ok(None),
            EnvSource::Value(key, _) if path.is_relative() => format!("the file for {}", Shown(key)),
            EnvSource::Value(key, _) => format!("{} for {}", show(path), Shown(key)),
            EnvSource::File(_) | EnvSource::OptionalFile(_) => format!("the env file {}", show(path)),
        };
        let emptiness = self
            .read_and_set(source)
            .map_err(|failure| failure.during(format!("unable to read {name}")).about(source.subject()))?;
        Ok(emptiness.map(|words| (source.subject(), format!("{name}: {words}; has it been written yet?"))))
    }

    /// Returns the words for a file that has nothing in it.
    fn read_and_set(&mut self, source: &EnvSource) -> Result<Option<&'static str>> {
        let content = read(source)?;
        let (assignments, emptiness) = if let EnvSource::Value(key, _) = source {
            let value = as_one_value(content)?;
            let emptiness = value.is_empty().then_some("it is empty");
            (vec![(key.clone(), value)], emptiness)
        } else {
            let file = syntax::parse(&content).map_err(|problem| Failure::new(Kind::BadData, problem))?;
            let is_empty =
                file.assignments.is_empty() && !file.bare_names.iter().any(|name| self.entries.contains_key(name));
            (file.assignments, is_empty.then_some("it sets no variable"))
        };
        check_values(&assignments)?;
        for (key, value) in assignments {
            self.set([&key, &b"="[..], &value].concat());
        }
        if self.are_too_large() {
            let cause = format!(
                "with it, the command's variables and arguments pass the kernel's limit of {} KiB; let the command read the large values from files",
                room_in_exec() / 1024
            );
            return Err(Failure::new(Kind::BadData, cause));
        }
        Ok(emptiness)
    }

    pub fn are_too_large(&self) -> bool {
        self.size > room_in_exec()
    }

    pub fn into_environment(self) -> Environment {
        self.entries.into_values().collect()
    }
}

/// A string has a final NUL, and a pointer to it.
fn size_in_exec(length: usize) -> usize {
    length + 1 + size_of::<usize>()
}

/// The kernel allows a quarter of the stack's limit, within these bounds.
fn room_in_exec() -> usize {
    getrlimit(Resource::RLIMIT_STACK).map_or(rlim_t::MAX, |(soft, _)| soft / 4).clamp(128 << 10, 6 << 20) as usize
}

pub fn is_name(text: &[u8]) -> bool {
    syntax::split_name(text).is_some_and(|(_, rest)| rest.is_empty())
}

fn read(source: &EnvSource) -> Result<Vec<u8>> {
    let path = source.path();
    let failure = |error: io::Error| match source.subject() {
        Subject::Hidden(_) => {
            let cause =
                format!("{}; its path is relative, and is not shown, since it may be the value itself", error.text());
            Failure::new(Kind::Open(error), cause)
        }
        _ => report::path::failure(Kind::Open, path, error),
    };
    // A FIFO with no writer yet would read as an empty file.
    if fs::metadata(path).is_ok_and(|file| file.file_type().is_fifo()) {
        return Err(Failure::new(Kind::NoInput, "it is a pipe; give the path of a file"));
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
fn as_one_value(mut value: Vec<u8>) -> Result<Vec<u8>> {
    value.truncate(value.rfind_not_byteset("\n").map_or(0, |last| last + 1));
    if value.contains(&0) {
        return Err(Failure::new(Kind::BadData, "it has a NUL byte, which no variable can hold"));
    }
    Ok(value)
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
