//! What this run has made, so that a failure removes that and nothing else.

use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};

use crate::os::files;

/// Each directory comes before its content.
#[derive(Default)]
pub struct Made(Vec<(PathBuf, Metadata)>);

impl Made {
    pub fn note(&mut self, path: PathBuf, file: Metadata) {
        self.0.push((path, file));
    }

    /// Makes a directory and its parents, as far as they are absent.
    pub fn create_directories(&mut self, directory: &Path) -> io::Result<()> {
        let absent: Vec<_> =
            directory.ancestors().take_while(|path| *path != Path::new("") && !path.exists()).collect();
        for path in absent.into_iter().rev() {
            match fs::create_dir(path) {
                Ok(()) => self.note(path.into(), fs::symlink_metadata(path)?),
                // Another export may have made it just now.
                Err(_) if path.is_dir() => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// A directory into which someone else has put something stays. Errors are ignored, since the export has failed already.
    pub fn remove(self) {
        let is_still_ours = |(path, made): &&(PathBuf, Metadata)| {
            fs::symlink_metadata(path).is_ok_and(|found| files::is_same(&found, made))
        };
        // A finished directory may be read-only, so it gets back the mode that it was made with.
        for (path, made) in self.0.iter().filter(|(_, made)| made.is_dir()).filter(is_still_ours) {
            let _ = fs::set_permissions(path, made.permissions());
        }
        for (path, made) in self.0.iter().rev().filter(is_still_ours) {
            let _ = if made.is_dir() { fs::remove_dir(path) } else { fs::remove_file(path) };
        }
    }
}
