//! Recognises what a builder has mounted into its step.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::os::mounts;

/// Builders put things here, whether or not that shows as a mount.
const BUILDERS_OWN: [&str; 3] = ["/run/secrets", "/var/run/secrets", "/run/.containerenv"];
/// A mount at one of these is a part of the stage itself.
const SYSTEM_DIRECTORIES: [&str; 8] = ["/", "/bin", "/etc", "/lib", "/lib64", "/sbin", "/usr", "/var"];

pub struct BuildersMounts {
    places: BTreeSet<PathBuf>,
    /// Without /proc, each directory is compared with its parent.
    are_listed: bool,
}

impl BuildersMounts {
    pub fn find() -> Self {
        let listed = mounts::all_points();
        let are_listed = listed.is_some();
        let mut places: BTreeSet<_> = listed.into_iter().flatten().chain(BUILDERS_OWN.map(PathBuf::from)).collect();
        places.retain(|place| !is_system_directory(place));
        Self { places, are_listed }
    }

    /// Call this for each directory before asking about what is in it.
    pub fn note_directory(&mut self, directory: &Path) {
        if !self.are_listed && !is_system_directory(directory) && mounts::is_mount_point(directory) {
            self.places.insert(directory.into());
        }
    }

    /// The innermost one that is at this real path, or above it.
    pub fn around<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        path.ancestors().find(|place| self.places.contains(*place))
    }
}

fn is_system_directory(path: &Path) -> bool {
    SYSTEM_DIRECTORIES.iter().any(|system| path == Path::new(system))
}
