//! A log's rotated files. The directory is read once, and then we keep the list ourselves. So a rotation costs
//! the same however many files there are.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};
use std::{fs, io, iter};

use nix::errno::Errno;

use super::handshake::Handshake;
use super::retention::{Situation, Stamp, must_remove_oldest};
use crate::os::clock;
use crate::os::errors::if_present;
use crate::os::files::{self, bytes_of, path_of};
use crate::os::text::file_name;
use crate::plan::PumpOptions;

/// A list of up to this many is checked at each rotation for files that someone else has removed.
const SHORT_LIST: usize = 100;

struct Rotated {
    stamp: Stamp,
    path: PathBuf,
    /// When we learnt of it. It is no younger than that, even if a clock that was ahead has dated it.
    seen: Instant,
}

pub struct RotatedFiles {
    options: PumpOptions,
    handshake: Handshake,
    /// The log that the list is of. A symlink may come to lead to another.
    log: PathBuf,
    oldest_first: VecDeque<Rotated>,
}

impl RotatedFiles {
    pub fn new(options: PumpOptions, handshake: Handshake) -> Self {
        Self { options, handshake, log: PathBuf::new(), oldest_first: VecDeque::new() }
    }

    /// Reads the directory and prunes it, unless that has been done for this log.
    pub fn start_on(&mut self, log: &Path) -> io::Result<()> {
        let PumpOptions { size_limit, age_limit, count_limit, prunes_dashed_names, .. } = self.options;
        if self.log == log || (size_limit.is_none() && age_limit.is_none() && count_limit.is_none()) {
            return Ok(());
        }
        (self.log, self.oldest_first) = (log.into(), VecDeque::new());
        let (own_name, seen) = (file_name(bytes_of(log)), Instant::now());
        let rotated = |name: OsString| {
            let stamp = Stamp::in_name(name.as_bytes(), own_name, prunes_dashed_names)?;
            Some(Rotated { stamp, path: log.with_file_name(name), seen })
        };
        let mut found: Vec<_> = files::names_in(files::directory_of(log))?.into_iter().filter_map(rotated).collect();
        found.retain(|file| fs::symlink_metadata(&file.path).is_ok_and(|file| file.is_file()));
        found.sort_unstable_by_key(|file| file.stamp);
        // Earlier runs may have had other clocks, so this once each file's age is looked at.
        let mut removed = Ok(());
        for file in found {
            match must_remove_oldest(
                self.options,
                Situation { count: 1, age: file.age(), was_just_rotated: false, is_disk_full: false },
            ) {
                true => removed = self.remove(&file).map(drop).and(removed),
                false => self.oldest_first.push_back(file),
            }
        }
        self.prune(false).and(removed)
    }

    /// Gives the log a name that sorts after all the others.
    pub fn rotate(&mut self, log: &Path) -> io::Result<()> {
        const MOST_TRIES: usize = 1000;
        let path_with =
            |stamp: Stamp| log.with_file_name(path_of(&[file_name(bytes_of(log)), stamp.suffix().as_bytes()].concat()));
        let next = |stamp: Option<Stamp>| Some(Stamp::after(stamp, SystemTime::now()));
        let stamps =
            iter::successors(next(self.oldest_first.back().map(|newest| newest.stamp)), |&stamp| next(Some(stamp)));
        let stamp = stamps
            .take(MOST_TRIES)
            .find(|&stamp| fs::symlink_metadata(path_with(stamp)).is_err())
            .ok_or(Errno::EEXIST)?;
        // If it is gone, someone has just moved or removed it, which serves as well.
        if if_present(fs::rename(log, path_with(stamp)))?.is_some() {
            self.oldest_first.push_back(Rotated { stamp, path: path_with(stamp), seen: Instant::now() });
        }
        // With no limit, only the newest name matters.
        if self.options.age_limit.is_none() && self.options.count_limit.is_none() {
            self.oldest_first.drain(..self.oldest_first.len().saturating_sub(1));
        }
        Ok(())
    }

    /// Removes the rotated files that are too old, or too many.
    pub fn prune(&mut self, follows_rotation: bool) -> io::Result<()> {
        if self.oldest_first.len() <= SHORT_LIST {
            self.oldest_first.retain(|file| !files::is_absent(&file.path));
        }
        let mut removed = Ok(());
        while let Some(oldest) = self.take_oldest_if_due(follows_rotation, false) {
            removed = self.remove(&oldest).map(drop).and(removed);
        }
        removed
    }

    /// For a full disk. Removes one file if that is allowed, and returns its path.
    pub fn make_room(&mut self) -> Option<PathBuf> {
        while let Some(oldest) = self.take_oldest_if_due(false, true) {
            // One that cannot be removed is passed over. The write that fails in the end is reported.
            if self.remove(&oldest).unwrap_or(false) {
                return Some(oldest.path);
            }
        }
        None
    }

    fn take_oldest_if_due(&mut self, follows_rotation: bool, is_disk_full: bool) -> Option<Rotated> {
        let (count, age) = (self.oldest_first.len(), self.oldest_first.front()?.age());
        let situation = Situation { count, age, was_just_rotated: follows_rotation && count == 1, is_disk_full };
        self.oldest_first.pop_front_if(|_| must_remove_oldest(self.options, situation))
    }

    /// Returns false if it was gone, or the files have been handed over.
    fn remove(&self, file: &Rotated) -> io::Result<bool> {
        let removed = self.handshake.while_files_are_ours(|| if_present(fs::remove_file(&file.path)));
        Ok(removed.transpose()?.flatten().is_some())
    }
}

impl Rotated {
    /// One that is gone counts as old, so that it leaves the list.
    fn age(&self) -> Duration {
        let written = fs::symlink_metadata(&self.path).and_then(|file| file.modified());
        written.map_or(Duration::MAX, clock::time_since).max(self.seen.elapsed())
    }
}
