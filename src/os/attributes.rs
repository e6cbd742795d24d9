//! The extended attributes that a file keeps when it is copied or replaced.

use std::fs::File;
use std::path::Path;

use tracing::warn;
use xattr::FileExt;

use super::errors::SystemError;
use super::text::show;

pub const CAPABILITIES: &str = "security.capability";
pub const SELINUX_LABEL: &str = "security.selinux";

/// `None` if the file lacks it, or its file system has none.
pub fn get(path: &Path, name: &str) -> Option<Vec<u8>> {
    xattr::get_deref(path, name).ok()?
}

/// Gives `copy` an attribute of the file at `path`, if that has it, and warns if we may not.
pub fn keep(path: &Path, copy: &File, name: &str) {
    if let Some(Err(error)) = get(path, name).map(|value| copy.set_xattr(name, &value)) {
        let meaning = if name == CAPABILITIES { "file capabilities" } else { "SELinux label" };
        warn!(path = %show(path), "unable to keep the {meaning} of {}: {}; set that again", show(path), error.text());
    }
}
