//! Which packages a name stands for, and how much of each goes in. docs/export.md states the rule.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, ptr};

use super::contents::{is_for_development, is_linked_library, is_program, programs_of, wanted_paths};
use crate::export::database::{Database, Package};
use crate::export::scripts::interpreters_of;
use crate::os::environment::Environment;
use crate::os::executable::{self, FileFormat};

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
}

impl<'a> Selection<'a> {
    pub fn of(named: &[&'a Package], database: &'a Database) -> Self {
        let mut selection =
            Self { database, whole: Vec::new(), scripted: Vec::new(), data: Vec::new(), related: Vec::new() };
        let with_stood_for = |packages| closure(packages, |package| stood_for_by(package, database));
        let mut roots = named.to_vec();
        for &package in named {
            let group = with_stood_for(vec![package]);
            if let Some(interpreters) = interpreters_if_all_are_scripts(&group) {
                roots.extend(database.owners_of(&interpreters.iter().collect()));
                selection.scripted.extend(group);
            }
        }
        selection.whole = with_stood_for(roots);
        selection.add_data(selection.whole.clone(), |package| programs_of(package).next().is_none());
        // A module for a script often has a small script of its own.
        selection.add_data(selection.scripted.clone(), |package| !programs_of(package).any(executable::is_elf));

        let programs = real_programs_of(&selection.whole);
        let mut sources = database.owners_of(&programs.iter().collect());
        sources.extend(&selection.whole);
        let is_related = |package: &&Package| {
            sources.iter().any(|other| other.source == package.source && package.suits(other))
                && !package.name.ends_with("-dev")
        };
        selection.related = database.packages.iter().filter(is_related).collect();
        selection
    }

    /// Adds the data and plug-ins that these libraries depend on. Returns the packages that are new.
    pub fn add_data_for(&mut self, libraries: &BTreeSet<PathBuf>) -> Vec<&'a Package> {
        let known = self.data.len();
        let owners = self.database.owners_of(&libraries.iter().collect());
        self.add_data(owners, |package| programs_of(package).next().is_none());
        self.data[known..].to_vec()
    }

    fn add_data(&mut self, dependents: Vec<&'a Package>, lacks_programs: fn(&Package) -> bool) {
        let data_of = |package: &Package| {
            let mut dependencies = self.database.dependencies_of(package);
            dependencies.retain(|found| lacks_programs(found) && !wanted_paths(found).any(is_linked_library));
            dependencies
        };
        for package in closure(dependents.into_iter().flat_map(data_of).collect(), data_of) {
            if !self.has(package) {
                self.data.push(package);
            }
        }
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
    pub fn paths_of(&self, package: &'a Package) -> impl Iterator<Item = &'a Path> + use<'a> {
        let (is_whole, has_configuration) = (is_among(package, &self.whole), self.has(package));
        wanted_paths(package).filter(move |path| {
            is_whole
                || !(is_program(path) || is_for_development(path) || (path.starts_with("/etc") && !has_configuration))
        })
    }

    /// The dependencies whose programs stay out. One of ours may run them, and nothing tells us.
    pub fn dependencies_with_programs(&self) -> BTreeSet<&'a str> {
        let dependencies =
            self.whole.iter().chain(&self.data).flat_map(|package| self.database.dependencies_of(package));
        dependencies
            .filter(|package| !is_among(package, &self.whole) && programs_of(package).next().is_some())
            .map(|package| package.name.as_str())
            .collect()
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
    let is_empty = !wanted_paths(package).any(|path| fs::symlink_metadata(path).is_ok_and(|file| file.is_file()));
    let programs = real_programs_of(&[package]);
    let programs = programs.iter().collect();
    let mut dependencies = database.dependencies_of(package);
    dependencies.retain(|found| is_empty || found.source == package.source || found.owns_any(&programs));
    dependencies
}

/// The real paths of the interpreters, if these packages have scripts for programs and no compiled one.
fn interpreters_if_all_are_scripts(packages: &[&Package]) -> Option<Vec<PathBuf>> {
    let (environment, mut interpreters) = (Environment::inherited(), Vec::new());
    for program in real_programs_of(packages) {
        match executable::format_of(&program) {
            Ok(FileFormat::Script(line)) => interpreters.extend(interpreters_of(&line, &environment).pop()),
            Ok(FileFormat::Elf { .. }) => return None,
            _ => {}
        }
    }
    let real: Vec<_> = interpreters.iter().filter_map(|path| fs::canonicalize(path).ok()).collect();
    if real.is_empty() { None } else { Some(real) }
}

fn real_programs_of(packages: &[&Package]) -> Vec<PathBuf> {
    packages.iter().flat_map(|package| programs_of(package)).filter_map(|path| fs::canonicalize(path).ok()).collect()
}
