//! What has stayed out of an export though a user may want it, and the one message about that.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};

use tracing::warn;

use crate::os::text::show;

/// The warning lists this many paths for each cause, since a message has a limited length.
const MOST_LISTED: usize = 12;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    Mount,
    Key,
    Credentials,
    Private,
    State,
    LinkTarget,
    Excluded,
}

impl fmt::Display for Cause {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Mount => "which the builder has put into this step",
            Self::Key => "where there are private keys",
            Self::Credentials => "where credentials are kept",
            Self::Private => "which is private",
            Self::State => "which installation or a later step wrote",
            Self::LinkTarget => "to which a symlink leads",
            Self::Excluded => "which is excluded",
        })
    }
}

/// For each file, why it stayed out and the path to name for it.
#[derive(Default)]
pub struct Omissions(BTreeMap<PathBuf, (Cause, PathBuf)>);

impl Omissions {
    pub fn note(&mut self, file: &Path, cause: Cause, to_name: &Path) {
        self.0.entry(file.into()).or_insert((cause, to_name.into()));
    }

    /// Call this for a file that has gone in by another way.
    pub fn forget(&mut self, file: &Path) {
        self.0.remove(file);
    }

    /// The paths that a user would name to bring it all in.
    pub fn by_cause(&self) -> BTreeMap<Cause, BTreeSet<&Path>> {
        let mut by_cause = BTreeMap::<Cause, BTreeSet<&Path>>::new();
        for (cause, path) in self.0.values() {
            by_cause.entry(*cause).or_default().insert(path);
        }
        by_cause
    }

    pub fn warn(&self) {
        let mut by_cause = self.by_cause();
        by_cause.remove(&Cause::Excluded);
        let describe = |(cause, paths)| format!("{}, {cause}", list_of(paths));
        if let Some(first) = by_cause.values().flatten().next() {
            let list = Vec::from_iter(by_cause.iter().map(describe)).join("; ");
            warn!(path = %show(first), "leaving out {list}; name it as a PATH if any of this is meant to go in");
        }
    }
}

/// The first few of these paths, for a message.
pub fn list_of(paths: &BTreeSet<&Path>) -> String {
    let listed = Vec::from_iter(paths.iter().take(MOST_LISTED).map(|path| show(path).to_string())).join(" ");
    match paths.len().saturating_sub(MOST_LISTED) {
        0 => listed,
        more => format!("{listed} and {more} more that -v lists"),
    }
}
