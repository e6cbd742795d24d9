//! Adds what each program, script and plug-in of an export needs.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use nix::errno::Errno;
use tracing::warn;

use super::inventory::{Inventory, Runnable};
use crate::diagnose::{self, is_executable};
use crate::os::environment::{Candidates, Environment};
use crate::os::executable::{self, FileFormat, Shebang};
use crate::os::files::{self, bytes_of, path_of};
use crate::os::text::{Shown, file_name, show, split_while, words_of};
use crate::process::{Libraries, SignalGate};
use crate::report::{Failure, Kind, Result};

/// The directories in which glibc prefers a build for this processor, besides those under glibc-hwcaps.
const OLD_VARIANTS: [&str; 12] =
    ["tls", "x86_64", "haswell", "avx512_1", "xeon_phi", "atomics", "neon", "vfp", "power9", "power10", "z13", "z14"];

struct Needs<'a> {
    inventory: &'a mut Inventory,
    signals: &'a SignalGate,
    environment: Environment,
    /// Those of the programs so far. A plug-in names none.
    loaders: Vec<PathBuf>,
    libraries: BTreeSet<PathBuf>,
}

/// What cannot be found becomes a fault in the inventory, or a warning. This fails only at a stop request.
pub fn add_needs(inventory: &mut Inventory, signals: &SignalGate) -> Result<()> {
    let mut environment = Environment::inherited();
    environment.remove("LD_PRELOAD");
    let mut needs = Needs { inventory, signals, environment, loaders: Vec::new(), libraries: BTreeSet::new() };
    // A file may come up as a stray first, and as essential later.
    let mut seen = BTreeMap::new();
    while let Some(Runnable { path, is_essential }) = needs.inventory.runnables.pop_front() {
        if seen.get(&path) >= Some(&is_essential) {
            continue;
        }
        seen.insert(path.clone(), is_essential);
        match needs.add_for(&path, is_essential) {
            Err(failure) if failure.is_stop_request() => return Err(failure),
            Err(failure) if is_essential => needs
                .inventory
                .faults
                .push(failure.during(format!("unable to export {}", show(&path))).about_file(&path)),
            Err(failure) => failure.about_file(&path).warn(&format!("{} goes in, but will not work", show(&path))),
            Ok(()) => {}
        }
    }
    Ok(())
}

fn cannot_run(errno: Errno, cause: impl Display) -> Failure {
    Failure::new(Kind::Exec(errno.into()), cause)
}

impl Needs<'_> {
    fn add_for(&mut self, path: &Path, is_essential: bool) -> Result<()> {
        if fs::metadata(path).is_ok_and(|file| file.mode() & (libc::S_ISUID | libc::S_ISGID) != 0) {
            warn!(path = %show(path), "{} is set-user-ID or set-group-ID, so whoever runs it gains its owner's rights", show(path));
        }
        match executable::format_of(path).map_err(|error| diagnose::path::failure(Kind::Open, path, error))? {
            FileFormat::Script(line) => self.add_interpreter(path, &line, is_essential),
            FileFormat::Elf { architecture, loader, is_plug_in } => {
                diagnose::check_architecture(architecture).map_err(|fault| cannot_run(fault.errno, fault.text))?;
                match loader {
                    Some(loader) => self.add_libraries(path, &[path_of(&loader).into()]),
                    None if is_plug_in => {
                        self.add_libraries(path, &[self.loaders.clone(), executable::installed_loaders()].concat())
                    }
                    None => Ok(()),
                }
            }
            FileFormat::BrokenElf if is_essential && executable::looks_executable(path) => {
                Err(cannot_run(Errno::ENOEXEC, "it is an ELF file, but truncated, damaged or not a program"))
            }
            FileFormat::BrokenElf | FileFormat::Unknown { .. } => Ok(()),
        }
    }

    fn add_interpreter(&mut self, script: &Path, line: &Shebang, is_essential: bool) -> Result<()> {
        for name in [Some(line.interpreter()), line.program_behind_env()].into_iter().flatten().map(path_of) {
            let missing = || cannot_run(Errno::ENOENT, format!("its #! interpreter {} is missing", show(name)));
            let candidates = Candidates::find(name, &self.environment);
            let found =
                candidates.paths().find(|path| path.is_absolute() && is_executable(path)).ok_or_else(missing)?;
            let real =
                self.inventory.add_if_present(found, &format!("{} is run by it", show(script))).ok_or_else(missing)?;
            if executable::is_shell(bytes_of(found)) || executable::is_shell(bytes_of(&real)) {
                warn!(path = %show(script), "the script {} brings the shell {} into the image", show(script), show(found));
            }
            self.inventory.runnables.push_back(Runnable { path: real, is_essential });
        }
        Ok(())
    }

    /// Takes the answer of the first of these loaders that can load the file.
    fn add_libraries(&mut self, file: &Path, loaders: &[PathBuf]) -> Result<()> {
        let mut first_failure = None;
        for loader in loaders {
            match self.ask(file, loader) {
                Ok(libraries) => return self.add_found(file, loader, &libraries),
                Err(failure) if failure.is_stop_request() => return Err(failure),
                Err(failure) => first_failure.get_or_insert(failure),
            };
        }
        Err(first_failure
            .unwrap_or(cannot_run(Errno::ENOENT, "it needs libraries, and this stage has no loader to find them")))
    }

    fn ask(&self, file: &Path, loader: &Path) -> Result<Vec<PathBuf>> {
        let listed = Libraries::listed(file, loader, &self.environment, self.signals)
            .map_err(|failure| if failure.is_stop_request() { failure } else { cannot_run(Errno::ENOENT, failure) })?;
        match (&listed.missing[..], listed.problem) {
            ([], None) => Ok(listed.found),
            ([], Some(problem)) => {
                Err(cannot_run(Errno::ENOENT, format!("its loader {} cannot load it: {problem}", show(loader))))
            }
            _ => {
                let names = Libraries::checked(file, loader, &self.environment, self.signals)?.missing.join(" ");
                Err(cannot_run(
                    Errno::ENOENT,
                    format!("these shared libraries are missing: {names}; install them in this stage"),
                ))
            }
        }
    }

    fn add_found(&mut self, file: &Path, loader: &Path, libraries: &[PathBuf]) -> Result<()> {
        let reason = format!("{} needs it", show(file));
        for library in libraries.iter().map(PathBuf::as_path).chain([loader]) {
            if self.libraries.insert(library.into()) {
                let unreadable = |error| diagnose::path::failure(Kind::Open, library, error).during(show(library));
                std::path::absolute(library)
                    .and_then(|library| self.inventory.follow(&library, &reason))
                    .map_err(unreadable)?;
                self.add_companions(library);
            }
        }
        if !self.loaders.iter().any(|known| known == loader) {
            self.loaders.push(loader.into());
            let name = Shown(file_name(bytes_of(loader))).to_string();
            let settings = match name.strip_suffix(".so.1").filter(|stem| stem.starts_with("ld-musl-")) {
                Some(stem) => vec![format!("/etc/{stem}.path")],
                None => vec!["/etc/ld.so.cache".to_owned(), "/etc/ld.so.preload".to_owned()],
            };
            for path in settings {
                self.inventory.add_if_present(Path::new(&path), "the loader reads it");
            }
        }
        Ok(())
    }

    /// What a loader's list does not show: the builds of a library for other processors, and what glibc loads by itself.
    fn add_companions(&mut self, library: &Path) {
        let (found_in, name) = (files::directory_of(library), path_of(file_name(bytes_of(library))));
        let is_variant = |directory: &&Path| {
            files::directory_of(directory).ends_with("glibc-hwcaps")
                || directory.ends_with("glibc-hwcaps")
                || OLD_VARIANTS.iter().any(|variant| directory.ends_with(variant))
        };
        let plain = found_in.ancestors().find(|directory| !is_variant(directory)).unwrap_or(found_in);
        let variants = plain.join("glibc-hwcaps");
        let builds = files::names_in(&variants)
            .into_iter()
            .flatten()
            .map(|variant| variants.join(variant))
            .chain([plain.into()]);
        for build in builds.filter(|directory| directory != found_in).collect::<BTreeSet<_>>() {
            self.add_optional(&build.join(name), "another processor may need it");
        }
        if found_in.starts_with(&variants) && !plain.join(name).exists() {
            warn!(path = %show(library), "{} has no build for every processor beside it, so the image may not run on an older one", show(library));
        }
        if self
            .environment
            .get("LD_LIBRARY_PATH")
            .is_some_and(|list| list.split_str(":").any(|directory| path_of(directory) == plain))
        {
            warn!(path = %show(library), "{} was found through LD_LIBRARY_PATH; set that in the image too", show(library));
        }
        if name == Path::new("libc.so.6") {
            for companion in name_service_modules().into_iter().chain(["libgcc_s.so.1".to_owned()]) {
                // Where /usr is not merged, a library is on either side of it.
                for directory in [plain.to_owned(), Path::new("/usr").join(plain.strip_prefix("/").unwrap_or(plain))] {
                    self.add_optional(&directory.join(&companion), "the C library loads it by itself");
                }
            }
        }
    }

    fn add_optional(&mut self, library: &Path, reason: &str) {
        let added = self.inventory.add_if_present(library, reason);
        self.inventory.runnables.extend(added.map(|path| Runnable { path, is_essential: false }));
    }
}

/// The modules through which glibc looks up users and hosts.
fn name_service_modules() -> BTreeSet<String> {
    let settings = files::read("/etc/nsswitch.conf").unwrap_or_default();
    let lines = settings.lines().filter_map(|line| split_while(line, |&byte| byte != b'#').0.split_once_str(":"));
    let services = lines
        .filter(|(database, _)| matches!(database.trim_ascii(), b"passwd" | b"group" | b"hosts"))
        .flat_map(|(_, services)| words_of(services));
    services.chain([&b"files"[..], b"dns"]).map(|service| format!("libnss_{}.so.2", Shown(service))).collect()
}
