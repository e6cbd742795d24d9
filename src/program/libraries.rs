//! What a program needs, as its own loader tells it. Nothing of the program is run.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bstr::ByteSlice;

use super::launch::Launch;
use crate::os::environment::Environment;
use crate::os::executable;
use crate::os::files::path_of;
use crate::os::text::{Shown, show};
use crate::plan::Command;
use crate::process::{Lifetime, SignalGate};
use crate::report::{Failure, Kind, Result};

/// A loader takes milliseconds, unless a file system hangs.
const TIMEOUT: Duration = Duration::from_secs(10);

/// The variables that decide what a loader finds. It gets no others, since some make it write files or run code.
const SEARCH_VARIABLES: [&str; 4] = ["LD_LIBRARY_PATH", "LD_PRELOAD", "LD_HWCAP_MASK", "GLIBC_TUNABLES"];

/// How the loaders of glibc and musl word their other objections.
const REFUSALS: [&str; 4] =
    [": version `", "error while loading shared libraries: ", "Error relocating ", "Not a valid dynamic program"];

pub struct Library {
    /// What it was asked for by, which is usually its soname.
    pub name: PathBuf,
    /// Where the loader found it.
    pub path: PathBuf,
}

#[derive(Default)]
pub struct Libraries {
    pub found: Vec<Library>,
    pub missing: Vec<String>,
    /// Whatever else the loader objects to.
    pub problem: Option<String>,
    undefined_symbols: Vec<String>,
    is_from_glibc: bool,
}

impl Libraries {
    /// `file` is a program or a shared object. glibc's list ends at the first missing library, and looks at no symbol.
    /// This and `checked` fail if there is no answer to be had, which says nothing about the file.
    pub fn listed(file: &Path, loader: &Path, environment: &Environment, signals: &SignalGate) -> Result<Self> {
        Self::ask(loader, &["--list".into(), real_name(file)], environment.only(&SEARCH_VARIABLES), signals)
    }

    /// As `listed`, but with all that is missing.
    pub fn checked(file: &Path, loader: &Path, environment: &Environment, signals: &SignalGate) -> Result<Self> {
        Self::listed(file, loader, environment, signals)?.completed(file, loader, environment, signals)
    }

    /// Asks again for what a list has left out.
    pub fn completed(
        self,
        file: &Path,
        loader: &Path,
        environment: &Environment,
        signals: &SignalGate,
    ) -> Result<Self> {
        // Any other loader would ignore these variables and run the program.
        if !self.is_from_glibc {
            return Ok(self);
        }
        let mut environment = environment.only(&SEARCH_VARIABLES);
        for name in ["LD_TRACE_LOADED_OBJECTS", "LD_WARN", "LD_BIND_NOW"] {
            environment.set(name, "1");
        }
        Self::ask(loader, &[real_name(file)], environment, signals)
    }

    /// What would keep the program from running.
    pub fn complaint(&self, loader: &Path) -> Option<String> {
        const MOST_NAMED: usize = 5;
        if !self.missing.is_empty() {
            let names = self.missing.join(" ");
            return Some(format!(
                "these shared libraries are missing: {names}; add them to the image with flockinit-export, or link it statically"
            ));
        }
        let symbols = &self.undefined_symbols[..self.undefined_symbols.len().min(MOST_NAMED)];
        let problem = self.problem.clone().or_else(|| {
            symbols.first().map(|_| {
                format!("no library has these symbols: {}; use the libraries that it was built with", symbols.join(" "))
            })
        })?;
        Some(format!("its loader {} cannot load it: {problem}", show(loader)))
    }

    fn ask(loader: &Path, arguments: &[OsString], environment: Environment, signals: &SignalGate) -> Result<Self> {
        let unanswered = |reason| Failure::new(Kind::System, format!("its ELF loader {} {reason}", show(loader)));
        // A file can name any program as its loader, and we run nothing else.
        if !executable::is_loader(loader) {
            return Err(unanswered("is missing, or is no loader"));
        }
        signals.while_deferring_endings(|| {
            let command = Command::new([&[loader.into()], arguments].concat());
            let mut child = Launch::new(&command, environment, signals.state)?.spawn_captured(Lifetime::Tied)?;
            let watched = child.watch_until(Some(Instant::now() + TIMEOUT), signals)?;
            let status = child.finish(watched)?;
            let mut libraries = Self::default();
            child.output().lines().for_each(|line| libraries.read(line.trim_ascii()));
            let has_passed = status == Some(0) && !child.output().is_empty();
            if has_passed || libraries.complaint(loader).is_some() {
                Ok(libraries)
            } else {
                Err(unanswered("gave no answer"))
            }
        })
    }

    fn read(&mut self, line: &[u8]) {
        let name_after = |marker: &str| line.split_once_str(marker)?.1.split_once_str(": ");
        let stopped_at =
            name_after("error while loading shared libraries: ").filter(|(_, why)| why.starts_with(b"cannot open"));
        self.is_from_glibc |=
            stopped_at.is_some() || line.starts_with(b"linux-vdso") || line.starts_with(b"linux-gate");
        let missing = stopped_at
            .or_else(|| name_after("Error loading shared library "))
            .or_else(|| line.split_once_str(" => not found"));
        let by_musl = || line.strip_suffix(b": symbol not found")?.rsplit_str(": ").next();
        let undefined = line
            .strip_prefix(b"undefined symbol: ")
            .and_then(|rest| rest.split(|byte| b",\t".contains(byte)).next())
            .or_else(by_musl);
        if let Some((name, _)) = missing {
            add_once(&mut self.missing, name);
        } else if let Some(symbol) = undefined {
            add_once(&mut self.undefined_symbols, symbol);
        } else if REFUSALS.iter().any(|words| line.contains_str(words)) {
            self.problem = Some(Shown(line).to_string());
        } else if let Some((entry, _address)) = line.rsplit_once_str(" (0x") {
            let (name, path) = entry.split_once_str(" => ").unwrap_or((entry, entry));
            if path.contains(&b'/') {
                self.found.push(Library { name: path_of(name).into(), path: path_of(path).into() });
            }
        }
    }
}

fn add_once(names: &mut Vec<String>, name: &[u8]) {
    const MOST: usize = 1000;
    let name = Shown(name).to_string();
    if names.len() < MOST && !names.contains(&name) {
        names.push(name);
    }
}

/// $ORIGIN means the directory of the real file.
fn real_name(file: &Path) -> OsString {
    fs::canonicalize(file).unwrap_or(file.into()).into()
}
