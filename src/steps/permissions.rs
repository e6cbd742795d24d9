//! Who may use a copy. Nobody but its owner gains access that its source, or the file that it replaces, denied.

use std::fs::{File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use nix::unistd::{Gid, Uid, fchown};
use xattr::FileExt;

use super::source::Source;
use crate::os::attributes::{self, SELINUX_LABEL};

const ACL: &str = "system.posix_acl_access";

/// The file that a copy replaces.
pub struct Replaced<'a> {
    pub path: &'a Path,
    pub metadata: &'a Metadata,
}

/// Gives a finished temporary file its owner, group, mode, ACL and label.
pub fn apply(temp_file: &File, source: &Source, replaced: Option<Replaced>) -> io::Result<()> {
    // Each of these calls is made where it is permitted. The mode then follows from the group that we got.
    let Some(Replaced { path, metadata: old }) = replaced else {
        if group_has_more_than_others(source.metadata.mode()) {
            let _ = fchown(temp_file, None, Some(Gid::from_raw(source.metadata.gid())));
        }
        return temp_file.set_permissions(Permissions::from_mode(mode_from(source, temp_file.metadata()?.gid())));
    };
    let _ = fchown(temp_file, None, Some(Gid::from_raw(old.gid())));
    let group = temp_file.metadata()?.gid();
    let old_mode = if group == old.gid() { old.mode() } else { for_another_group(old.mode()) };
    let mode = narrowed(mode_from(source, group), old_mode);
    match attributes::get(path, ACL) {
        Some(acl) => temp_file.set_xattr(ACL, &with_mode(acl, mode))?,
        // The temporary file may have one from its directory. Usually there is none to remove.
        None => drop(temp_file.remove_xattr(ACL)),
    }
    temp_file.set_permissions(Permissions::from_mode(mode))?;
    attributes::keep(path, temp_file, SELINUX_LABEL);
    // This comes last, because the rest may need us to be the owner.
    let _ = fchown(temp_file, Some(Uid::from_raw(old.uid())), None);
    Ok(())
}

/// Takes from a file that we are about to write into the read access that the source denies.
pub fn narrow_in_place(file: &File, source: &Source) -> io::Result<()> {
    let old = file.metadata()?;
    let excess = old.mode() & 0o044 & !mode_from(source, old.gid());
    if excess == 0 { Ok(()) } else { file.set_permissions(Permissions::from_mode(old.mode() & 0o777 & !excess)) }
}

/// The source's mode, for a copy that has this group. A set-ID bit would lend our rights to someone else's program.
fn mode_from(source: &Source, group: u32) -> u32 {
    let mode = source.metadata.mode() & 0o777;
    // With an ACL, the group's bits are only an upper limit.
    let is_same_group = group == source.metadata.gid() && attributes::get(&source.path, ACL).is_none();
    if is_same_group { mode } else { for_another_group(mode) }
}

fn group_has_more_than_others(mode: u32) -> bool {
    mode >> 3 & !mode & 0o7 != 0
}

/// Anyone may be in or out of another group. So it and the others get only what both had.
fn for_another_group(mode: u32) -> u32 {
    let common = mode >> 3 & mode & 0o7;
    (mode & 0o700) + (common << 3) + common
}

/// Read and write need the consent of both modes. The source alone says whether it is a program, for those who may read it.
fn narrowed(source: u32, old: u32) -> u32 {
    let may_execute = (old & 0o444) >> 2 | old & 0o111;
    source & ((old & 0o666) + may_execute)
}

/// Setting an ACL sets the mode too, so the old one as it is would open the file for a moment.
fn with_mode(mut acl: Vec<u8>, mode: u32) -> Vec<u8> {
    const OWNER: u8 = 0x01;
    const MASK: u8 = 0x10;
    const OTHERS: u8 = 0x20;
    // After a version come entries of a tag, permissions and an id, all little-endian.
    for [tag, _, permissions, ..] in acl.get_mut(4..).unwrap_or_default().as_chunks_mut::<8>().0 {
        *permissions = match *tag {
            OWNER => mode >> 6,
            MASK => mode >> 3 & 0o7,
            OTHERS => mode & 0o7,
            _ => continue,
        } as u8;
    }
    acl
}

#[cfg(test)]
mod tests {
    use super::*;

    // Only root can see these from outside, or only for a moment.
    #[test]
    fn the_group_matters_only_if_it_has_a_right_that_others_lack() {
        assert_eq!([0o640, 0o616, 0o775].map(group_has_more_than_others), [true; 3]);
        assert_eq!([0o600, 0o644, 0o607, 0o777].map(group_has_more_than_others), [false; 4]);
    }

    #[test]
    fn an_acl_takes_the_mode_and_keeps_its_named_entries() {
        let acl = |rights: [u8; 5]| {
            let entries = [0x01, 0x02, 0x04, 0x10, 0x20].into_iter().zip(rights);
            [2, 0, 0, 0].into_iter().chain(entries.flat_map(|(tag, rights)| [tag, 0, rights, 0, 9, 9, 0, 0])).collect()
        };
        let expected: Vec<u8> = acl([6, 7, 7, 4, 1]);
        assert_eq!(with_mode(acl([7; 5]), 0o641), expected);
    }
}
