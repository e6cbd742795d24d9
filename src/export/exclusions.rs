//! `--exclude`: which paths the user wants left out.

use std::cell::Cell;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use tracing::warn;

use crate::os::files;
use crate::os::text::show;
use crate::sys::fd::matches_pattern;

pub struct Exclusions(Vec<Exclusion>);

struct Exclusion {
    given: PathBuf,
    /// A real path.
    directory: PathBuf,
    name: OsString,
    /// As in a step, a name is no pattern if a file has that very name.
    may_be_pattern: bool,
    has_matched: Cell<bool>,
}

impl Exclusion {
    fn new(given: &Path) -> Self {
        // A symlink to a file stands only for itself, since many programs may be links to one.
        let real = match given.file_name() {
            Some(name) if !given.is_dir() => files::walk(files::directory_of(given), |_| true).join(name),
            _ => files::walk(given, |_| true),
        };
        Self {
            given: given.into(),
            directory: files::directory_of(&real).into(),
            name: real.file_name().unwrap_or_default().into(),
            may_be_pattern: !files::is_taken(&real),
            has_matched: Cell::new(false),
        }
    }

    fn matches(&self, path: &Path) -> bool {
        let is_name = |name| name == self.name || (self.may_be_pattern && matches_pattern(&self.name, name));
        path.parent() == Some(&self.directory)
            && path.file_name().is_some_and(is_name)
            && (!files::names_directory(&self.given) || path.is_dir())
    }
}

impl Exclusions {
    pub fn new(paths: &[PathBuf]) -> Self {
        Self(paths.iter().map(|path| Exclusion::new(path)).collect())
    }

    /// The excluded file or directory that this path is, lies in, or leads to.
    pub fn covering(&self, path: &Path) -> Option<PathBuf> {
        // A walk reads each link on the way, which an export with no --exclude need not pay for.
        self.0.first()?;
        let mut first = None;
        files::walk(path, |name| {
            for exclusion in self.0.iter().filter(|exclusion| exclusion.matches(name)) {
                exclusion.has_matched.set(true);
                first.get_or_insert(name.to_owned());
            }
            true
        });
        first
    }

    /// Call this once all has been judged. `has` tells whether a real path goes in.
    pub fn warn_of_those_without_effect(&self, has: impl Fn(&Path) -> bool) {
        for Exclusion { given, has_matched, .. } in &self.0 {
            let (path, real) = (show(given), files::walk(given, |_| true));
            if has(&real) {
                warn!(%path, "--exclude {path} leaves out only a symlink; to leave out its target, give --exclude {}", show(&real));
            } else if !has_matched.get() {
                warn!(%path, "--exclude {path} matches nothing that would go in; only its last name may be a pattern");
            }
        }
    }
}
