//! What a program needs, as its own loader tells it. Nothing of the program is run.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bstr::ByteSlice;

use super::launch::Launch;
use super::signals::SignalGate;
use crate::os::environment::Environment;
use crate::os::files::path_of;
use crate::os::text::{Shown, show};
use crate::plan::Command;
use crate::report::{Failure, Kind, Result};

/// A loader takes milliseconds, unless a file system hangs.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Libraries {
    /// Each under the path by which the loader found it.
    pub found: Vec<PathBuf>,
    pub missing: Vec<String>,
    /// Whatever else the loader objects to.
    pub problem: Option<String>,
    undefined_symbols: Vec<String>,
    is_from_glibc: bool,
    last_line: String,
}

impl Libraries {
    /// `file` is a program or a shared object. glibc's list ends at the first missing library, and looks at no symbol.
    pub fn listed(file: &Path, loader: &Path, environment: &Environment, signals: &SignalGate) -> Result<Self> {
        Self::ask(vec![loader.into(), "--list".into(), real_name(file)], environment.clone(), signals)
    }

    /// As `listed`, but with all that is missing.
    pub fn checked(file: &Path, loader: &Path, environment: &Environment, signals: &SignalGate) -> Result<Self> {
        let listed = Self::listed(file, loader, environment, signals)?;
        // Any other loader would ignore these variables and run the program.
        if !listed.is_from_glibc {
            return Ok(listed);
        }
        let mut environment = environment.clone();
        for name in ["LD_TRACE_LOADED_OBJECTS", "LD_WARN", "LD_BIND_NOW"] {
            environment.set(name, "1");
        }
        Self::ask(vec![loader.into(), real_name(file)], environment, signals)
    }

    /// What would keep the program from running.
    pub fn complaint(&self, loader: &Path) -> Option<String> {
        const MOST_NAMED: usize = 5;
        if !self.missing.is_empty() {
            let names = self.missing.join(" ");
            return Some(format!(
                "these shared libraries are missing: {names}; add them to the image with flockinit --export, or link it statically"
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

    fn ask(words: Vec<OsString>, environment: Environment, signals: &SignalGate) -> Result<Self> {
        signals.while_deferring_endings(|| {
            let mut loader = Launch::new(&Command::new(words), environment, signals.state)?.spawn_captured()?;
            let status = loader.finish_by(Some(Instant::now() + PATIENCE), signals)?;
            let status = status.ok_or_else(|| Failure::new(Kind::System, "its loader gave no answer"))?;
            let mut libraries = Self::default();
            loader.output().lines().for_each(|line| libraries.read(line.trim_ascii()));
            if status != 0 && libraries.undefined_symbols.is_empty() {
                libraries.problem.get_or_insert(libraries.last_line.clone());
            }
            Ok(libraries)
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
        self.last_line = Shown(line).to_string();
        if let Some((name, _)) = missing {
            add_once(&mut self.missing, name);
        } else if let Some(symbol) = undefined {
            add_once(&mut self.undefined_symbols, symbol);
        } else if line.contains_str(": version `") {
            self.problem = Some(self.last_line.clone());
        } else if let Some((entry, _address)) = line.rsplit_once_str(" (0x") {
            let path = entry.split_once_str(" => ").map_or(entry, |(_, path)| path);
            self.found.extend(path.contains(&b'/').then(|| path_of(path).into()));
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
