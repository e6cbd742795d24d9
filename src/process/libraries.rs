//! Asks a program's own loader which of its libraries are missing.

use bstr::ByteSlice;
use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use super::launch::Launch;
use super::signals::SignalGate;
use crate::os::environment::Environment;
use crate::os::files::path_of;
use crate::os::text::Shown;
use crate::plan::Command;
use crate::report::{Failure, Kind, Result};

/// A loader takes milliseconds, unless a file system hangs.
const PATIENCE: Duration = Duration::from_secs(30);

/// Returns what is wrong, if anything is. It fails only at a stop request.
pub fn complaint(program: &Path, loader: &[u8], signals: &SignalGate) -> Result<Option<String>> {
    // $ORIGIN means the directory of the real file.
    let program = fs::canonicalize(program).unwrap_or(program.into());
    let (mut environment, mut findings) = (Environment::inherited(), Findings::default());
    let words = vec![path_of(loader).into(), "--list".into(), program.clone().into()];
    let mut status = findings.read_from(words, environment.clone(), signals);
    // glibc's --list stops at the first missing library, and its trace mode does not. Any other
    // loader would ignore the variable and run the program.
    if findings.is_from_glibc {
        environment.set("LD_TRACE_LOADED_OBJECTS", "1");
        status = findings.read_from(vec![path_of(loader).into(), program.into()], environment, signals);
    }
    let problem = match status {
        Err(failure) if matches!(failure.kind, Kind::Stopped(_)) => return Err(failure),
        _ if !findings.missing.is_empty() => {
            let names = findings.missing.join(" ");
            return Ok(Some(format!(
                "these shared libraries are missing: {names}; add them to the image, or link it statically"
            )));
        }
        Ok(0) => findings.version_problem,
        Ok(_) => findings.version_problem.or(Some(findings.last_line)),
        Err(failure) => Some(failure.cause),
    };
    Ok(problem.map(|problem| format!("its loader {} cannot load it: {problem}", Shown(loader))))
}

#[derive(Default)]
struct Findings {
    missing: Vec<String>,
    is_from_glibc: bool,
    version_problem: Option<String>,
    last_line: String,
}

impl Findings {
    /// Runs the loader, and returns its status.
    fn read_from(&mut self, words: Vec<OsString>, environment: Environment, signals: &SignalGate) -> Result<u8> {
        signals.while_deferring_endings(|| {
            let mut loader = Launch::new(&Command::new(words), environment, signals.state)?.spawn_captured()?;
            let status = loader.finish_by(Some(Instant::now() + PATIENCE), signals)?;
            loader.output().lines().for_each(|line| self.read(line));
            status.ok_or_else(|| Failure::new(Kind::System, "it gave no answer"))
        })
    }

    fn read(&mut self, line: &[u8]) {
        let name_after = |marker: &str| line.split_once_str(marker)?.1.split_once_str(": ");
        let stopped_at =
            name_after("error while loading shared libraries: ").filter(|(_, why)| why.starts_with(b"cannot open"));
        self.is_from_glibc |= stopped_at.is_some();
        let missing = stopped_at
            .or_else(|| name_after("Error loading shared library "))
            .or_else(|| line.split_once_str(" => not found"));
        self.last_line = Shown(line).to_string();
        match missing.map(|(name, _)| Shown(name.trim_ascii()).to_string()) {
            Some(name) if !self.missing.contains(&name) => self.missing.push(name),
            None if line.contains_str(": version `") => self.version_problem = Some(self.last_line.clone()),
            _ => {}
        }
    }
}
