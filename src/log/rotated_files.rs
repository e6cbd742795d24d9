//! The names of a log's rotated files, and the pruning of old ones.

use std::fs::{self, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use super::handshake::Handshake;
use crate::os::clock::{self, time_since};
use crate::os::errors::if_present;
use crate::os::files;
use crate::plan::PumpOptions;

/// What follows the log's name in a rotated file's. Each 0 is a digit, and the time is UTC.
const STAMP_SHAPE: &[u8] = b".00000000T000000.000000000Z";
/// What go-runner puts before the log's extension.
const DASHED_SHAPE: &[u8] = b"-00000000-000000";
/// With thousands of files, a scan at each rotation would slow the command down. So a scan that takes
/// longer than this is followed by a rest that is ten times as long as it was.
const SLOW_SCAN: Duration = Duration::from_millis(5);

pub struct RotatedFiles {
    options: PumpOptions,
    handshake: Handshake,
    last_stamp: SystemTime,
    rest_until: Option<Instant>,
    has_skipped_pruning: bool,
}

impl RotatedFiles {
    pub fn new(options: PumpOptions, handshake: Handshake) -> Self {
        Self { options, handshake, last_stamp: UNIX_EPOCH, rest_until: None, has_skipped_pruning: false }
    }

    /// An unused name that sorts after all that we gave before, even if the clock is set back.
    pub fn next_path(&mut self, log: &Path) -> PathBuf {
        const MOST_TRIES: usize = 1000;
        let mut path = PathBuf::new();
        for _ in 0..MOST_TRIES {
            self.last_stamp = SystemTime::now().max(self.last_stamp + Duration::from_nanos(1));
            path = log.to_owned();
            path.as_mut_os_string().push(stamp(self.last_stamp));
            if fs::symlink_metadata(&path).is_err() {
                break;
            }
        }
        path
    }

    /// Ends a rest. Returns whether a pruning was skipped because of it.
    pub fn reclaim_skipped_pruning(&mut self) -> bool {
        self.rest_until = None;
        self.has_skipped_pruning
    }

    /// Removes the rotated files that are too old, or too many.
    pub fn prune(&mut self, log: &Path) -> io::Result<()> {
        let started = Instant::now();
        self.has_skipped_pruning = self.rest_until.is_some_and(|end| started < end);
        if self.has_skipped_pruning || (self.options.age_limit.is_none() && self.options.count_limit.is_none()) {
            return Ok(());
        }
        let pruned = self.remove_excess(log);
        self.rest_until = end_of_rest(started, started.elapsed());
        pruned
    }

    fn remove_excess(&self, log: &Path) -> io::Result<()> {
        let names = files::names_in(files::directory_of(log))?.into_iter();
        let mut oldest_first: Vec<_> =
            names.filter_map(|name| Some((self.time_in_name(name.as_bytes(), log)?, name))).collect();
        oldest_first.sort_unstable();
        let (mut kept, mut removed) = (0, Ok(()));
        for (_, name) in oldest_first.iter().rev() {
            let path = files::directory_of(log).join(name);
            let Some(file) = fs::symlink_metadata(&path).ok().filter(Metadata::is_file) else { continue };
            if self.options.age_limit.is_some_and(|age| file.modified().is_ok_and(|written| time_since(written) > age))
                || self.options.count_limit == Some(kept)
            {
                match self.handshake.while_files_are_ours(|| if_present(fs::remove_file(&path))) {
                    // If it is gone, someone else has pruned it.
                    None | Some(Ok(_)) => {}
                    Some(Err(error)) => removed = Err(error),
                }
            } else {
                kept += 1;
            }
        }
        removed
    }

    /// The digits of the time of rotation, if this is the name of a rotated file of `log`.
    fn time_in_name(&self, name: &[u8], log: &Path) -> Option<Vec<u8>> {
        let log = log.file_name()?.as_encoded_bytes();
        let (stem, extension) = log.split_at(log.iter().rposition(|&byte| byte == b'.').unwrap_or(log.len()));
        let ours = name.strip_prefix(log).filter(|stamp| has_shape(stamp, STAMP_SHAPE));
        let dashed = name.strip_prefix(stem).and_then(|rest| rest.strip_suffix(extension));
        let dashed = dashed.filter(|stamp| self.options.prunes_dashed_names && has_shape(stamp, DASHED_SHAPE));
        let mut digits = ours.or(dashed)?.to_vec();
        digits.retain(u8::is_ascii_digit);
        Some(digits)
    }
}

fn end_of_rest(scan_started: Instant, took: Duration) -> Option<Instant> {
    (took > SLOW_SCAN).then(|| scan_started + took * 10)
}

fn has_shape(text: &[u8], shape: &[u8]) -> bool {
    text.len() == shape.len()
        && text.iter().zip(shape).all(|(byte, shape)| byte == shape || (*shape == b'0' && byte.is_ascii_digit()))
}

fn stamp(time: SystemTime) -> String {
    format!(".{}", humantime::format_rfc3339_nanos(clock::printable(time))).replace(['-', ':'], "")
}

#[test]
fn stamps_follow_the_calendar() {
    for (seconds, expected) in [
        (0, ".19700101T000000.000000007Z"),
        (951_868_799, ".20000229T235959.000000007Z"),
        (1_798_761_600, ".20270101T000000.000000007Z"),
        (4_107_542_400, ".21000301T000000.000000007Z"),
    ] {
        assert_eq!(stamp(UNIX_EPOCH + Duration::new(seconds, 7)), expected);
        assert!(has_shape(expected.as_bytes(), STAMP_SHAPE));
    }
}

#[test]
fn a_slow_scan_is_followed_by_a_rest_and_the_skipped_pruning_is_owed() {
    let start = Instant::now();
    let ends = [SLOW_SCAN, SLOW_SCAN * 2].map(|took| end_of_rest(start, took));
    assert_eq!(ends, [None, Some(start + SLOW_SCAN * 20)]);

    let options = PumpOptions { count_limit: Some(1), ..PumpOptions::default() };
    let (mut files, log) = (RotatedFiles::new(options, Handshake::new().unwrap()), Path::new("/no/such/log"));
    files.rest_until = Some(start + Duration::from_secs(3600));
    assert_eq!((files.prune(log).is_ok(), files.reclaim_skipped_pruning()), (true, true));
    assert_eq!((files.prune(log).is_ok(), files.reclaim_skipped_pruning()), (false, false));
}
