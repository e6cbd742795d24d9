//! Asks a program's own loader which of its libraries are missing.

use std::ffi::CStr;
use std::os::fd::AsFd;
use std::path::Path;

use crate::os::environment::{Environment, leak_word};
use crate::os::text::{Shown, contains, split_once};
use crate::os::{files, streams};
use crate::plan::Command;
use crate::report::{Failure, Result};
use crate::stages::launch::Prepared;
use crate::sys::signal_state::SignalState;

/// Returns what is wrong, if anything is.
pub fn complaint(program: &Path, loader: &[u8], signals: SignalState) -> Option<String> {
    // $ORIGIN means the directory of the real file.
    let real_path = files::real_path(program);
    let (program, loader_path) =
        (leak_word(files::bytes_of(real_path.as_deref().unwrap_or(program))), leak_word(loader));
    let mut environment = Environment::inherited();

    let mut findings = Findings::default();
    let status = findings.read_from(vec![loader_path, c"--list", program], environment.clone(), signals);
    // glibc's --list stops at the first missing library, and its trace mode does not. Any other
    // loader would ignore the variable and run the program.
    if findings.is_from_glibc {
        environment.set(b"LD_TRACE_LOADED_OBJECTS", b"1");
        // If this fails, we still know of one missing library.
        let _ = findings.read_from(vec![loader_path, program], environment, signals);
    }

    if !findings.missing.is_empty() {
        return Some(format!(
            "these shared libraries are missing:{}; add them to the image, or link it statically",
            findings.missing.trim_end()
        ));
    }
    let problem = match status {
        Ok(0) => findings.version_problem?,
        Ok(_) => findings.version_problem.unwrap_or(findings.last_line),
        Err(failure) => failure.cause().to_owned(),
    };
    Some(format!("its loader {} cannot load it: {problem}", Shown(loader)))
}

#[derive(Default)]
struct Findings {
    /// Each name has a space before and after it.
    missing: String,
    is_from_glibc: bool,
    version_problem: Option<String>,
    last_line: String,
}

impl Findings {
    /// Runs the loader, and returns its status.
    fn read_from(&mut self, words: Vec<&'static CStr>, environment: Environment, signals: SignalState) -> Result<u8> {
        let command = Command::new(words.leak());
        let mut loader = Prepared::new(&command, environment, signals)?;
        let output = loader.capture_output()?;
        let loader = loader.spawn()?;
        streams::for_each_line(output.as_fd(), &mut |line| self.read(line))
            .map_err(|errno| Failure::system("read the loader's answer", errno))?;
        loader.wait()
    }

    fn read(&mut self, line: &[u8]) {
        let name_after = |marker| split_once(split_once(line, marker)?.1, ": ");
        let stopped_at =
            name_after("error while loading shared libraries: ").filter(|(_, why)| why.starts_with(b"cannot open"));
        self.is_from_glibc |= stopped_at.is_some();
        let missing = stopped_at
            .or_else(|| name_after("Error loading shared library "))
            .or_else(|| split_once(line, " => not found"));
        self.last_line = Shown(line).to_string();
        if let Some((name, _)) = missing {
            let entry = format!(" {} ", Shown(name.trim_ascii()));
            if !contains(self.missing.as_bytes(), &entry) {
                self.missing.pop();
                self.missing += &entry;
            }
        } else if contains(line, ": version `") {
            self.version_problem = Some(self.last_line.clone());
        }
    }
}
