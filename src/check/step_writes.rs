//! The paths that a line's steps write. A check of today's files says nothing about those.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::os::files;

/// No path here has a symlink before its last name. Each stands for all that is beneath it too.
#[derive(Default)]
pub struct StepWrites(BTreeSet<PathBuf>);

impl StepWrites {
    /// Notes the name itself, and not what a symlink of that name leads to.
    pub fn note(&mut self, path: &Path) {
        self.0.insert(match path.file_name() {
            Some(name) => self.resolve(files::directory_of(path)).join(name),
            None => self.resolve(path),
        });
    }

    /// Where the path leads, up to any symlink that a step removes or replaces.
    pub fn resolve(&self, path: &Path) -> PathBuf {
        files::walk(path, |name| !self.0.contains(name))
    }

    /// Whether a step writes this file, or a directory or a symlink on the way to it.
    pub fn affect(&self, path: &Path) -> bool {
        let mut is_affected = false;
        files::walk(path, |name| {
            is_affected |= self.0.contains(name);
            !is_affected
        });
        is_affected
    }

    /// Whether a step writes anything beneath this directory.
    pub fn are_inside(&self, directory: &Path) -> bool {
        let directory = self.resolve(directory);
        self.0.iter().any(|path| path.starts_with(&directory))
    }

    pub fn include_name(&self, name: &str) -> bool {
        self.0.iter().any(|path| path.ends_with(name))
    }
}
