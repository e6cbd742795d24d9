//! How one file gets to its destination.

use std::fs::{self, Metadata};
use std::os::fd::RawFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

use crate::diagnose::Forecast;
use crate::os::files;
use crate::steps::file_steps::present_occupant;
use crate::steps::place::{Done, refuse};
use crate::steps::selection::LockFiles;

pub enum Route {
    /// To a new name, or in place of a symlink, or in place of this regular file.
    Rename(Option<Metadata>),
    Descriptor(RawFd),
    Device,
}

impl Route {
    pub fn to(target: &Path, lock: LockFiles, files: &Forecast) -> Done<Self> {
        if let Some(number) = files::descriptor_named_by(target) {
            return Ok(Self::Descriptor(number));
        }
        let Some((place, old)) = present_occupant(target, files)? else { return Ok(Self::Rename(None)) };
        let (descriptor, special_file) = if files.changes(target) {
            (None, None)
        } else {
            (
                files::descriptor_behind(target),
                fs::metadata(target).ok().filter(|file| !file.is_file() && !file.is_dir()),
            )
        };
        match (descriptor, special_file) {
            (None, None) if !old.is_dir() => lock.spare(&old).map(|()| Self::Rename(old.is_file().then_some(old))),
            _ if old.is_symlink() && !place.vouches_for(&old)? => {
                refuse("it is a symlink to a device or a stream, and another user could have planted it")
            }
            (Some(number), _) => Ok(Self::Descriptor(number)),
            (None, Some(file)) if file.file_type().is_char_device() => Ok(Self::Device),
            _ => refuse("the destination is not a regular file"),
        }
    }
}

/// Whether a file of this size fits, in place of the old one if need be.
pub fn has_room(path: &Path, old: Option<&Metadata>, size: u64) -> bool {
    files::free_space(path).is_none_or(|free| free.saturating_add(old.map_or(0, |old| old.blocks() * 512)) >= size)
}
