//! Adds what each program, script and plug-in of an export needs.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use tracing::warn;

use super::gate::{Reach, Verdict};
use super::inventory::{Inventory, Origin, Runnable};
use super::omissions::Cause;
use super::scripts::Scripts;
use crate::os::environment::Environment;
use crate::os::executable::{self, FileFormat};
use crate::os::files::{self, bytes_of, path_of};
use crate::os::text::{Shown, file_name, show, split_while, words_of};
use crate::process::SignalGate;
use crate::program::{self, Libraries, Library};
use crate::report::{self, Failure, Kind, Result};

/// The directories in which glibc prefers a build for this processor, besides those under glibc-hwcaps.
const OLD_VARIANTS: [&str; 12] =
    ["tls", "x86_64", "haswell", "avx512_1", "xeon_phi", "atomics", "neon", "vfp", "power9", "power10", "z13", "z14"];
const FOR_ANOTHER_PROCESSOR: &str = "another processor may need it";

pub struct Needs<'a> {
    pub inventory: Inventory<'a>,
    pub has_scripts: bool,
    signals: &'a SignalGate,
    environment: Environment,
    loaders: BTreeSet<PathBuf>,
    /// As the loaders have named them.
    libraries: BTreeSet<PathBuf>,
    scripts: Scripts,
    /// These name no loader, so they wait until all the programs have named theirs.
    plug_ins: Vec<Runnable>,
    gaps: Vec<Gap>,
    /// A file may come up as a stray first, and as named later.
    seen: BTreeMap<PathBuf, Origin>,
    /// The settings of a loader that the gate has refused, each with that loader.
    withheld_settings: Vec<(PathBuf, Cause, PathBuf)>,
}

/// The libraries that a loader did not find for a file.
struct Gap {
    file: Runnable,
    is_plug_in: bool,
    missing: Vec<String>,
}

fn missing_part(cause: impl Display) -> Failure {
    Failure::new(Kind::MissingPart, cause)
}

impl<'a> Needs<'a> {
    pub fn new(inventory: Inventory<'a>, signals: &'a SignalGate) -> Self {
        let mut environment = Environment::inherited();
        environment.remove("LD_PRELOAD");
        Self {
            inventory,
            has_scripts: false,
            signals,
            environment,
            loaders: BTreeSet::new(),
            libraries: BTreeSet::new(),
            scripts: Scripts::default(),
            plug_ins: Vec::new(),
            gaps: Vec::new(),
            seen: BTreeMap::new(),
            withheld_settings: Vec::new(),
        }
    }

    /// Serves the files that have gone in since the last call, and returns the real paths of all libraries so far.
    /// What cannot be found becomes a fault in the inventory, or a warning. This fails only at a stop request.
    pub fn add(&mut self) -> Result<BTreeSet<PathBuf>> {
        loop {
            if let Some(file) = self.inventory.runnables.pop_front() {
                if self.seen.get(&file.path) < Some(&file.origin) {
                    self.seen.insert(file.path.clone(), file.origin);
                    let added = self.add_for(&file);
                    self.note_outcome(&file, added)?;
                }
            } else if let Some(plug_in) = self.plug_ins.pop() {
                if self.seen.get(&plug_in.path) == Some(&plug_in.origin) {
                    let added = self.add_for_plug_in(&plug_in);
                    self.note_outcome(&plug_in, added)?;
                }
            } else {
                return Ok(self.libraries.iter().filter_map(|library| fs::canonicalize(library).ok()).collect());
            }
        }
    }

    /// Judges what is still missing, now that all else is in.
    pub fn finish(mut self) -> Result<Inventory<'a>> {
        self.gaps.retain(|gap| self.seen.get(&gap.file.path) == Some(&gap.file.origin));
        self.judge_gaps()?;
        self.judge_withheld_settings();
        self.scripts.warn(&self.inventory);
        Ok(self.inventory)
    }

    /// Without its settings, a loader is sure to find only the libraries that lie beside it.
    fn judge_withheld_settings(&mut self) {
        let real_directory = |path: &Path| fs::canonicalize(path).ok().and_then(|real| Some(real.parent()?.to_owned()));
        for (loader, cause, settings) in &self.withheld_settings {
            if let Some(library) = self.libraries.iter().find(|path| real_directory(path) != real_directory(loader)) {
                let reason = format!("the loader may need it to find {}", show(library));
                self.inventory.note_withheld(settings, *cause, &reason);
            }
        }
    }

    fn note_outcome(&mut self, file: &Runnable, outcome: Result<()>) -> Result<()> {
        let path = &file.path;
        match outcome {
            Err(failure) if failure.is_stop_request() => return Err(failure),
            Err(failure) if file.origin == Origin::Named => {
                self.inventory.faults.push(failure.during(format!("unable to export {}", show(path))).about_file(path))
            }
            Err(failure) => failure.about_file(path).warn(&format!("{} goes in, but will not work", show(path))),
            Ok(()) => {}
        }
        Ok(())
    }

    fn add_for(&mut self, file: &Runnable) -> Result<()> {
        let path = &file.path;
        if fs::metadata(path).is_ok_and(|file| file.mode() & (libc::S_ISUID | libc::S_ISGID) != 0) {
            warn!(path = %show(path), "{} is set-user-ID or set-group-ID, so whoever runs it gains its owner's rights", show(path));
        }
        match executable::format_of(path).map_err(|error| report::path::failure(Kind::Open, path, error))? {
            FileFormat::Script(line) => {
                self.has_scripts = true;
                self.scripts.add(file, &line, &self.environment, &mut self.inventory)
            }
            FileFormat::Elf { architecture, loader, is_plug_in } => {
                program::check_architecture(architecture)
                    .map_err(|fault| Failure::new(Kind::NotRunnable, fault.text))?;
                if let Some(loader) = loader.as_deref().map(path_of) {
                    let libraries = self.ask(path, loader)?;
                    return self.add_found(file, false, loader, libraries);
                } else if is_plug_in {
                    self.plug_ins.push(file.clone());
                }
                Ok(())
            }
            FileFormat::BrokenElf | FileFormat::TruncatedElf
                if file.origin == Origin::Named && executable::looks_executable(path) =>
            {
                Err(Failure::new(Kind::NotRunnable, "it is an ELF file, but truncated, damaged or not a program"))
            }
            FileFormat::BrokenElf | FileFormat::TruncatedElf | FileFormat::Unknown { .. } => Ok(()),
        }
    }

    /// Takes the answer of the first loader whose C library the plug-in was built for. musl's comes last, because it
    /// takes glibc's libraries for its own.
    fn add_for_plug_in(&mut self, file: &Runnable) -> Result<()> {
        let mut loaders = Vec::from_iter(self.loaders.iter().cloned());
        loaders.extend(executable::installed_loaders().into_iter().filter(|loader| !self.loaders.contains(loader)));
        let (musl, others): (Vec<_>, Vec<_>) =
            loaders.into_iter().partition(|loader| bytes_of(loader).contains_str("ld-musl-"));
        let mut first_answer = None;
        for loader in others.into_iter().chain(musl) {
            let answer = self.ask(&file.path, &loader);
            let fits = |libraries: &Libraries| {
                let is_refused =
                    libraries.problem.is_some() || libraries.missing.iter().any(|name| name.starts_with("libc."));
                !is_refused || libraries.found.iter().any(|library| library.name == Path::new("libc.so.6"))
            };
            match answer {
                Ok(libraries) if fits(&libraries) => return self.add_found(file, true, &loader, libraries),
                Err(failure) if failure.is_stop_request() => return Err(failure),
                answer => first_answer.get_or_insert((loader, answer)),
            };
        }
        match first_answer {
            Some((loader, answer)) => self.add_found(file, true, &loader, answer?),
            None => Err(missing_part("it needs libraries, and this stage has no loader to find them")),
        }
    }

    fn ask(&self, file: &Path, loader: &Path) -> Result<Libraries> {
        let answer = match Libraries::listed(file, loader, &self.environment, self.signals) {
            // One missing library must not hide the others.
            Ok(listed) if !listed.missing.is_empty() => listed.completed(file, loader, &self.environment, self.signals),
            answer => answer,
        };
        answer.map_err(|failure| if failure.is_stop_request() { failure } else { missing_part(failure) })
    }

    fn add_found(&mut self, file: &Runnable, is_plug_in: bool, loader: &Path, libraries: Libraries) -> Result<()> {
        let reason = format!("{} needs it", show(&file.path));
        let itself = Library { name: loader.into(), path: loader.into() };
        for library in libraries.found.iter().chain([&itself]) {
            let path = &library.path;
            if self.libraries.insert(path.clone()) {
                let unreadable = |error| report::path::failure(Kind::Open, path, error).during(show(path));
                if let Verdict::Out(cause, place) =
                    self.inventory.offer(path, Reach::Asked, &reason).map_err(unreadable)?
                {
                    self.inventory.note_withheld(&place, cause, &format!("{} needs {}", show(&file.path), show(path)));
                }
                self.add_companions(library);
            }
        }
        if self.loaders.insert(loader.into()) {
            let name = Shown(file_name(bytes_of(loader))).to_string();
            let settings = match name.strip_suffix(".so.1").filter(|stem| stem.starts_with("ld-musl-")) {
                Some(stem) => vec![format!("/etc/{stem}.path")],
                None => vec!["/etc/ld.so.cache".to_owned(), "/etc/ld.so.preload".to_owned()],
            };
            for path in settings {
                let verdict = self.inventory.offer(Path::new(&path), Reach::Asked, "the loader reads it");
                if let Ok(Verdict::Out(cause, place)) = verdict {
                    self.withheld_settings.push((loader.into(), cause, place));
                }
            }
        }
        if !libraries.missing.is_empty() {
            self.gaps.push(Gap { file: file.clone(), is_plug_in, missing: libraries.missing });
        } else if let Some(problem) = libraries.problem {
            return Err(missing_part(format!("its loader {} cannot load it: {problem}", show(loader))));
        }
        Ok(())
    }

    /// A plug-in's host may have loaded a library already, so a name that the export has counts as found.
    fn judge_gaps(&mut self) -> Result<()> {
        let mut absent: BTreeSet<_> = self.gaps.iter().flat_map(|gap| gap.missing.clone()).collect();
        for name in self.inventory.entries.keys().filter_map(|path| path.file_name()?.to_str()) {
            absent.remove(name);
        }
        for Gap { file, is_plug_in, missing } in std::mem::take(&mut self.gaps) {
            let names: Vec<_> = missing.iter().filter(|name| absent.contains(*name)).map(String::as_str).collect();
            if !names.is_empty() {
                let cause =
                    format!("these shared libraries are missing: {}; install them in this stage", names.join(" "));
                self.note_outcome(&file, Err(missing_part(cause)))?;
            } else if !is_plug_in {
                let (path, names) = (show(&file.path), missing.join(" "));
                warn!(%path, "the loader of {path} does not find {names}, though that goes in; set LD_LIBRARY_PATH in the image");
            }
        }
        Ok(())
    }

    /// What a loader's list does not show: the builds of a library for other processors, and what glibc loads by itself.
    fn add_companions(&mut self, Library { name, path: library }: &Library) {
        let (found_in, name) = (files::directory_of(library), path_of(file_name(bytes_of(name))));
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
            self.add_optional(&build.join(name), FOR_ANOTHER_PROCESSOR);
            if build == plain {
                continue;
            }
            // ldconfig makes no links there, so a build may have only a longer name, or that of the one that was found.
            let (longer, real) = ([bytes_of(name), b"."].concat(), fs::canonicalize(library).unwrap_or_default());
            for other in files::names_in(&build).into_iter().flatten() {
                if other.as_bytes().starts_with(&longer) || Some(&*other) == real.file_name() {
                    self.add_optional(&build.join(other), FOR_ANOTHER_PROCESSOR);
                }
            }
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
        let added = self.inventory.add_if_present(library, Reach::Asked, reason);
        self.inventory.runnables.extend(added.map(|path| Runnable { path, origin: Origin::Package }));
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
