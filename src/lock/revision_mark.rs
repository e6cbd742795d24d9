//! Shows other containers which revision runs without being current, and whether it is ready.
//!
//! The sign is a read lock on a range of the revision file, so it needs no write and ends with its holder. The range's
//! length is the revision's number, and its start is a position in `STATES`. Versions share a lock, so that list only grows.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;

use super::revision_file::RevisionFile;
use crate::sys::fd;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Trial,
    StandIn,
}

const STATES: [(Role, Option<bool>); 6] = [
    (Role::Trial, None),
    (Role::Trial, Some(false)),
    (Role::Trial, Some(true)),
    (Role::StandIn, None),
    (Role::StandIn, Some(false)),
    (Role::StandIn, Some(true)),
];

#[derive(Clone, Copy)]
pub struct Mark {
    pub number: i64,
    pub role: Role,
    /// `None` if it is not checked.
    pub is_ready: Option<bool>,
}

impl Mark {
    /// This takes no lock.
    pub fn on(file: &RevisionFile) -> Option<Self> {
        let (start, number) = fd::range_of_read_lock(file.open().ok()?.as_fd()).ok()??;
        let (role, is_ready) = *STATES.get(start as usize).unwrap_or(&STATES[0]);
        Some(Self { number, role, is_ready })
    }

    fn set(self, file: &File) -> io::Result<()> {
        let start = STATES.iter().position(|&state| state == (self.role, self.is_ready)).unwrap_or_default();
        fd::lock_range(file.as_fd(), libc::F_RDLCK, start as i64, self.number, false)
    }
}

/// It shows for as long as it is kept.
pub struct OwnMark {
    mark: Mark,
    /// Two ranges of one descriptor would merge, and to unlock first would leave a moment with no mark.
    while_unready: File,
    while_ready: File,
}

impl OwnMark {
    pub fn new(file: &RevisionFile, number: i64, role: Role, is_checked: bool) -> io::Result<Self> {
        let mark = Mark { number, role, is_ready: is_checked.then_some(false) };
        let own = Self { mark, while_unready: file.open()?, while_ready: file.open()? };
        mark.set(&own.while_unready).map(|()| own)
    }

    pub fn show_readiness(&self, is_ready: bool) -> io::Result<()> {
        let (new, old) =
            if is_ready { (&self.while_ready, &self.while_unready) } else { (&self.while_unready, &self.while_ready) };
        Mark { is_ready: Some(is_ready), ..self.mark }.set(new)?;
        fd::lock_range(old.as_fd(), libc::F_UNLCK, 0, 0, false)
    }
}
