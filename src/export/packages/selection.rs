//! Which packages a name stands for, and how much of each goes in. docs/export.md states the rule.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fs, ptr};

use bstr::ByteSlice;

use super::contents::{is_for_development, is_left_out, is_linked_library, is_program, programs_of, wanted_paths};
use super::languages::Language;
use crate::export::database::{Database, Package};
use crate::export::scripts::interpreters_of;
use crate::os::environment::Environment;
use crate::os::executable::{self, FileFormat};
use crate::os::files::bytes_of;
use crate::os::text::file_name;

pub struct Selection<'a> {
    database: &'a Database,
    /// Those that were named, and those that they stand for. These go in whole.
    pub whole: Vec<&'a Package>,
    /// Those among them that have only scripts for programs, and are of no use without their interpreters.
    pub scripted: Vec<&'a Package>,
    /// The dependencies that have only data, plug-ins or modules.
    pub data: Vec<&'a Package>,
    /// The other packages from the same sources, such as optional plug-ins. Their configuration stays out.
    related: Vec<&'a Package>,
    /// The real paths of the whole packages' programs.
    programs: Vec<PathBuf>,
    /// The real paths of the PATHs, and of their interpreters.
    named_programs: Vec<PathBuf>,
    /// Those whose interpreter goes in, as a program or as a library that one of ours asks for itself.
    languages: BTreeSet<Language>,
}

/// How much of a package that is not whole stays out, beyond what nobody would miss.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Withheld {
    Program,
    Module(Language),
}

impl<'a> Selection<'a> {
    pub fn of(named: &[&'a Package], paths: &[PathBuf], database: &'a Database) -> Self {
        let with_stood_for = |packages| closure(packages, |package| stood_for_by(package, database));
        let (mut roots, mut scripted) = (named.to_vec(), Vec::new());
        for &package in named {
            let group = with_stood_for(vec![package]);
            let programs = real_programs_of(&group);
            if !programs.iter().any(|path| executable::is_elf(path)) {
                let interpreters = Vec::from_iter(programs.iter().filter_map(|path| interpreter_of(path)));
                roots.extend(database.owners_of(&interpreters.iter().collect()));
                scripted.extend(group);
            }
        }
        let whole = with_stood_for(roots);
        let programs = real_programs_of(&whole);
        let mut sources = database.owners_of(&programs.iter().collect());
        sources.extend(&whole);
        // A server that depends on the client library that was named is a user of that, and no part of it.
        let is_user = |package: &Package| {
            programs_of(package).next().is_some()
                && database.dependencies_of(package).iter().any(|dependency| is_among(dependency, &whole))
        };
        let is_related = |package: &&Package| {
            sources.iter().any(|other| other.source == package.source && package.suits(other))
                && !package.name.ends_with("-dev")
                && !is_user(package)
        };
        let related: Vec<_> = database.packages.iter().filter(is_related).collect();
        let named_programs: Vec<_> =
            paths.iter().flat_map(|path| [fs::canonicalize(path).ok(), interpreter_of(path)]).flatten().collect();
        let dependencies = whole.iter().chain(&related).flat_map(|package| database.dependencies_of(package));
        let libraries = dependencies.chain(whole.clone()).flat_map(Package::paths).filter_map(Language::of_library);
        let interpreters = programs.iter().chain(&named_programs).filter_map(|path| Language::of_interpreter(path));
        let languages = interpreters.chain(libraries).collect();
        let mut selection =
            Self { database, whole, scripted, data: Vec::new(), related, programs, named_programs, languages };
        selection.add_data(selection.whole.clone());
        selection
    }

    /// Adds the data and plug-ins that these libraries depend on. Returns the packages that are new.
    pub fn add_data_for(&mut self, libraries: &BTreeSet<PathBuf>) -> Vec<&'a Package> {
        let known = self.data.len();
        self.add_data(self.database.owners_of(&libraries.iter().collect()));
        self.data[known..].to_vec()
    }

    fn add_data(&mut self, dependents: Vec<&'a Package>) {
        let data_of = |package: &Package| {
            let mut dependencies = self.database.dependencies_of(package);
            dependencies.retain(|found| self.is_data(found));
            dependencies
        };
        for package in closure(dependents.into_iter().flat_map(data_of).collect(), data_of) {
            if !self.has(package) {
                self.data.push(package);
            }
        }
    }

    /// A module for an interpreter that goes in counts as data, even if it has a script for that interpreter.
    fn is_data(&self, package: &Package) -> bool {
        let is_ours = |program| interpreter_of(program).is_some_and(|interpreter| self.programs.contains(&interpreter));
        programs_of(package).all(is_ours) && !wanted_paths(package).any(is_linked_library)
    }

    /// Whether it goes in whole or as data.
    pub fn has(&self, package: &Package) -> bool {
        is_among(package, &self.whole) || is_among(package, &self.data)
    }

    pub fn packages(&self) -> impl Iterator<Item = &'a Package> {
        let others = self.related.iter().filter(|package| !self.has(package));
        self.whole.iter().chain(&self.data).chain(others).copied()
    }

    /// The files of one of these packages that go in.
    pub fn paths_of(&self, package: &'a Package) -> impl Iterator<Item = &'a Path> {
        let (is_whole, has_configuration) = (is_among(package, &self.whole), self.has(package));
        let users = [&self.whole[..], &[package]].concat();
        package.paths().filter(move |path| {
            let is_unwanted = || is_for_development(path) || (path.starts_with("/etc") && !has_configuration);
            !is_left_out(path, &users) && (is_whole || (!is_unwanted() && self.withheld(path).is_none()))
        })
    }

    /// For a file of a package that is not whole.
    fn withheld(&self, path: &Path) -> Option<Withheld> {
        match Language::of_module(path) {
            Some(language) => (!self.languages.contains(&language)).then_some(Withheld::Module(language)),
            None => (is_program(path) || self.is_program_elsewhere(path)).then_some(Withheld::Program),
        }
    }

    /// A script for an interpreter that goes in may be a module too, and a library may have a loader.
    fn is_program_elsewhere(&self, path: &Path) -> bool {
        let is_ours = |interpreter| self.programs.contains(&interpreter) || self.named_programs.contains(&interpreter);
        executable::looks_executable(path)
            && match executable::format_of(path) {
                Ok(FileFormat::Elf { is_plug_in, .. }) => !is_plug_in && !file_name(bytes_of(path)).contains_str(".so"),
                Ok(FileFormat::Script(_)) => interpreter_of(path).is_some_and(|interpreter| !is_ours(interpreter)),
                _ => false,
            }
    }

    /// The dependencies that lose programs or modules. One of ours may run those, and nothing tells us.
    pub fn withheld_dependencies(&self) -> BTreeMap<Withheld, BTreeSet<&'a str>> {
        let mut withheld = BTreeMap::<_, BTreeSet<_>>::new();
        for package in self.whole.iter().chain(&self.data).flat_map(|package| self.database.dependencies_of(package)) {
            if !self.has(package) && programs_of(package).next().is_some() {
                withheld.entry(Withheld::Program).or_default().insert(package.name.as_str());
            }
        }
        for package in &self.data {
            for what in wanted_paths(package).filter(|path| !is_program(path)).filter_map(|path| self.withheld(path)) {
                withheld.entry(what).or_default().insert(package.name.as_str());
            }
        }
        withheld
    }
}

pub fn is_among(package: &Package, packages: &[&Package]) -> bool {
    packages.iter().any(|other| ptr::eq(*other, package))
}

/// These packages, and all that `next` leads to from them, each once.
fn closure<'a>(mut ahead: Vec<&'a Package>, next: impl Fn(&'a Package) -> Vec<&'a Package>) -> Vec<&'a Package> {
    let mut found = Vec::new();
    while let Some(package) = ahead.pop() {
        if !is_among(package, &found) {
            found.push(package);
            ahead.extend(next(package));
        }
    }
    found
}

/// A package stands for its dependencies from the same source, and for those that its programs are symlinks into. One
/// with no file at all, such as default-jre-headless, stands for all its dependencies.
fn stood_for_by<'a>(package: &Package, database: &'a Database) -> Vec<&'a Package> {
    // Each package of Wolfi has a file there.
    let mut paths = wanted_paths(package).filter(|path| !path.starts_with("/var/lib/db/sbom"));
    let is_empty = !paths.any(|path| fs::symlink_metadata(path).is_ok_and(|file| file.is_file()));
    let programs = real_programs_of(&[package]);
    let programs = programs.iter().collect();
    let mut dependencies = database.dependencies_of(package);
    dependencies.retain(|found| is_empty || found.source == package.source || found.owns_any(&programs));
    dependencies
}

/// The real path of a script's interpreter. `None` for any other file.
fn interpreter_of(program: &Path) -> Option<PathBuf> {
    let Ok(FileFormat::Script(line)) = executable::format_of(program) else { return None };
    fs::canonicalize(interpreters_of(&line, &Environment::inherited()).last()?).ok()
}

fn real_programs_of(packages: &[&Package]) -> Vec<PathBuf> {
    packages.iter().flat_map(|package| programs_of(package)).filter_map(|path| fs::canonicalize(path).ok()).collect()
}
