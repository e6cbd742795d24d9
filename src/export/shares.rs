//! Which packages an export's files came from, and how much of each.

use std::collections::HashMap;
use std::fs::Metadata;
use std::path::{Path, PathBuf};

use super::database::{Database, Package, without_usr};
use super::gate::Gate;
use super::inventory::Inventory;

pub struct Share<'a> {
    pub package: &'a Package,
    /// Its regular files that go in, by their real paths.
    pub files: Vec<(PathBuf, Metadata)>,
}

impl Share<'_> {
    pub fn was_asked_for(&self, gate: &Gate) -> bool {
        self.files.iter().any(|(path, _)| gate.was_asked_for(path))
    }

    pub fn size(&self) -> u64 {
        self.files.iter().map(|(_, file)| file.len()).sum()
    }
}

/// One for each installed package, in the database's order.
pub fn of<'a>(database: &'a Database, inventory: &Inventory) -> Vec<Share<'a>> {
    let exported: HashMap<_, _> = inventory.copied_files().map(|file| (without_usr(file.0), file)).collect();
    // The builds of a package for two architectures share files, and those are the native one's.
    let is_natives = |foreign: &Package, path: &Path| {
        database.find(&foreign.name).iter().any(|build| !build.is_foreign && build.paths().any(|listed| listed == path))
    };
    let share_of = |package: &'a Package| {
        let files = package.paths().filter_map(|path| {
            let &(real, file) = exported.get(without_usr(path))?;
            (!package.is_foreign || !is_natives(package, path)).then(|| (real.to_owned(), file.clone()))
        });
        Share { package, files: files.collect() }
    };
    database.packages.iter().map(share_of).collect()
}
