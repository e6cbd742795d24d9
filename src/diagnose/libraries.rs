//! Asks a program's own loader which of its libraries are missing.

use std::ffi::{CStr, CString};
use std::path::Path;

use crate::files;
use crate::launch::{self, Inherited};
use crate::sys::start;
use crate::text::{Shown, cause, contains, split_once};

/// Returns what is wrong, if anything is.
pub fn complaint(program: &Path, loader: &[u8], inherited: Inherited) -> Option<String> {
    // $ORIGIN means the directory of the real file.
    let real_path = std::fs::canonicalize(program).unwrap_or_else(|_| program.to_owned());
    let (program, loader_path) = (CString::new(files::bytes_of(&real_path)).ok()?, CString::new(loader).ok()?);
    let mut environment: Vec<&CStr> = start::environment().collect();

    let mut findings = Findings::default();
    let status =
        launch::capture(&[&loader_path, c"--list", &program], &environment, inherited, &mut |line| findings.read(line));
    // glibc's --list stops at the first missing library, and its trace mode does not. Any other
    // loader would ignore the variable and run the program.
    if findings.is_from_glibc {
        environment.push(c"LD_TRACE_LOADED_OBJECTS=1");
        let _ = launch::capture(&[&loader_path, &program], &environment, inherited, &mut |line| findings.read(line));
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
        Err(errno) => cause(errno).to_owned(),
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
