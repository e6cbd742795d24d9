//! The structure of the source: each module uses only those below it, and no files form a cycle.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use syn::visit::{self, Visit};

/// From the top, so nothing of the init may use `export`. `plan` is above `report` because a request can name a format.
#[rustfmt::skip]
const LAYERS: [&str; 20] = [
    "export", "init", "entry", "run", "install", "inspect", "check", "cli", "supervise", "steps", "env", "log", "lock", "wait",
    "program", "process", "plan", "report", "os", "sys",
];
/// The export uses these too, besides `program` and what is below that.
const SHARED_WITH_THE_EXPORT: [&str; 3] = ["export", "entry", "cli"];

/// A module's path from the crate's root.
type Module = Vec<String>;

/// The paths that a file mentions, as they are written.
#[derive(Default)]
struct Mentions {
    paths: Vec<Vec<String>>,
    prefix: Vec<String>,
}

impl Visit<'_> for Mentions {
    fn visit_use_path(&mut self, path: &syn::UsePath) {
        self.prefix.push(path.ident.to_string());
        visit::visit_use_path(self, path);
        self.prefix.pop();
    }

    fn visit_use_name(&mut self, name: &syn::UseName) {
        self.paths.push([&self.prefix[..], &[name.ident.to_string()]].concat());
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.paths.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}

fn read_sources(directory: &Path, module: &Module, sources: &mut BTreeMap<Module, String>) {
    for path in fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let inner =
            if ["mod", "lib"].contains(&name) { module.clone() } else { [&module[..], &[name.into()]].concat() };
        if ["main", "bin"].contains(&name) {
            continue;
        } else if path.is_dir() {
            read_sources(&path, &inner, sources);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            sources.insert(inner, fs::read_to_string(path).unwrap());
        }
    }
}

fn sources() -> BTreeMap<Module, String> {
    let mut sources = BTreeMap::new();
    read_sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &Vec::new(), &mut sources);
    sources
}

/// For each file, the other files that it uses.
fn imports() -> BTreeMap<Module, BTreeSet<Module>> {
    let sources = sources();
    let used_by = |module: &Module, source: &str| {
        let mut mentions = Mentions::default();
        mentions.visit_file(&syn::parse_file(source).unwrap());
        let resolve = |path: Vec<String>| {
            let supers = path.iter().take_while(|name| *name == "super").count();
            let mut full = match path[0].as_str() {
                "crate" => path[1..].to_vec(),
                _ => [&module[..module.len() - supers], &path[supers..]].concat(),
            };
            while !sources.contains_key(&full) {
                full.pop();
            }
            full
        };
        mentions.paths.into_iter().map(resolve).filter(|used| used != module).collect()
    };
    sources.iter().map(|(module, source)| (module.clone(), used_by(module, source))).collect()
}

#[test]
fn each_module_uses_only_those_below_it() {
    let depth = |module: &Module| module.first().map(|top| LAYERS.iter().position(|layer| layer == top).unwrap());
    let imports = imports();
    assert!(imports[&vec!["init".to_owned()]].contains(&vec!["run".to_owned()]), "the imports are not being read");
    for (module, used) in &imports {
        for used in used {
            assert!(depth(used) >= depth(module), "{} uses {}", module.join("::"), used.join("::"));
        }
    }
}

#[test]
fn the_export_uses_no_part_of_a_run() {
    let lower = &LAYERS[LAYERS.iter().position(|&layer| layer == "program").unwrap()..];
    for (module, used) in imports().iter().filter(|(module, _)| module.first().is_some_and(|top| top == "export")) {
        for top in used.iter().map(|used| used[0].as_str()) {
            assert!(lower.contains(&top) || SHARED_WITH_THE_EXPORT.contains(&top), "{} uses {top}", module.join("::"));
        }
    }
}

#[test]
fn no_files_form_a_cycle() {
    let mut rest = imports();
    while let Some(leaf) = rest.iter().find(|(_, used)| !used.iter().any(|used| rest.contains_key(used))) {
        rest.remove(&leaf.0.clone());
    }
    let names: Vec<_> = rest.keys().map(|module| module.join("::")).collect();
    assert!(names.is_empty(), "these are in a cycle, or use one: {names:?}");
}

#[test]
fn only_sys_is_unsafe_and_only_one_file_changes_the_signal_mask() {
    let files_with = |text: &str| -> Vec<_> {
        sources().into_iter().filter(|(_, source)| source.contains(text)).map(|(module, _)| module.join("::")).collect()
    };
    assert_eq!(files_with("unsafe_code"), ["sys", "sys::start"]);
    assert_eq!(files_with("sigprocmask"), ["sys::signal_state"]);
}
