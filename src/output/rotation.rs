//! A log file that is rotated between lines, and whose old rotations are pruned.

use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::stat::fstat;

use super::append_to;
use super::pump::Flags;
use crate::files;
use crate::plan::Pumping;
use crate::report::{self, About};
use crate::sys::time::{now, since_epoch};
use crate::text::{cause, show};

/// A longer line may be split between files.
const LONGEST_LINE: usize = 1 << 20;
/// What follows the log's name in a rotated file's. Each 0 is a digit, and the time is UTC.
const STAMP_SHAPE: &[u8] = b".00000000T000000.000000000Z";

pub struct Log {
    file: OwnedFd,
    given_path: &'static Path,
    /// Where the file really is, if it is one that may be renamed: not a device, not a symlink.
    real_path: Option<PathBuf>,
    limits: Pumping,
    flags: Flags,
    /// How much of an unfinished line has been written.
    line_so_far: usize,
    last_stamp: Duration,
    next_pruning: Duration,
    has_warned: bool,
}

impl Log {
    pub fn new(file: OwnedFd, given_path: &'static Path, limits: Pumping, flags: Flags) -> Self {
        let is_regular = fstat(&file).is_ok_and(|found| files::kind(&found) == libc::S_IFREG);
        let mut log = Self {
            file,
            given_path,
            real_path: std::fs::canonicalize(given_path).ok().filter(|_| is_regular),
            limits,
            flags,
            line_so_far: 0,
            last_stamp: Duration::ZERO,
            next_pruning: Duration::ZERO,
            has_warned: false,
        };
        log.prune();
        log
    }

    /// Never fails: what cannot be written is dropped, so that the command goes on.
    pub fn write(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let length = match self.fitting(bytes) {
                0 if self.rotate() => continue,
                0 => bytes.len(),
                length => length,
            };
            let (piece, rest) = bytes.split_at(length);
            if let Err(errno) = files::write_all(self.file.as_fd(), piece) {
                self.warn_once("write", errno);
            }
            self.line_so_far = match piece.iter().rposition(|&byte| byte == b'\n') {
                Some(newline) => length - newline - 1,
                None => self.line_so_far.saturating_add(length),
            };
            bytes = rest;
        }
    }

    /// How many of these bytes belong in the current file.
    fn fitting(&self, bytes: &[u8]) -> usize {
        let (Some(limit), Some(_)) = (self.limits.size_limit, &self.real_path) else { return bytes.len() };
        // Asked each time, since a predecessor may still append, or someone may truncate.
        let size = fstat(&self.file).map_or(0, |file| file.st_size as u64);
        let room = usize::try_from(limit.saturating_sub(size)).unwrap_or(usize::MAX);
        if bytes.len() <= room {
            bytes.len()
        } else if let Some(newline) = bytes[..room].iter().rposition(|&byte| byte == b'\n') {
            newline + 1
        } else if size == 0 || (1..=LONGEST_LINE).contains(&self.line_so_far) {
            bytes.iter().position(|&byte| byte == b'\n').map_or(bytes.len(), |newline| newline + 1)
        } else {
            0
        }
    }

    fn rotate(&mut self) -> bool {
        let mut outcome = None;
        let flags = self.flags;
        flags.while_ours(&mut || outcome = Some(self.start_new_file()));
        match outcome {
            Some(Ok(())) => self.prune(),
            Some(Err(errno)) => self.warn_once("rotate", errno),
            None => {}
        }
        outcome == Some(Ok(()))
    }

    fn start_new_file(&mut self) -> nix::Result<()> {
        let path = self.real_path.as_deref().ok_or(Errno::EINVAL)?;
        let rotated = loop {
            self.last_stamp = since_epoch().max(self.last_stamp + Duration::from_nanos(1));
            let mut name = path.as_os_str().to_owned();
            name.push(stamp(self.last_stamp));
            if files::lstat(Path::new(&name)).is_err() {
                break name;
            }
        };
        match files::rename(path, Path::new(&rotated)) {
            // Someone removed it, or the last rotation got only this far.
            Ok(()) | Err(Errno::ENOENT) => self.file = append_to(path)?,
            Err(errno) => return Err(errno),
        }
        Ok(())
    }

    fn prune(&mut self) {
        let started = now();
        let (Some(age), Some(path), true) = (self.limits.age_limit, &self.real_path, started >= self.next_pruning)
        else {
            return;
        };
        let oldest_kept = since_epoch().saturating_sub(age);
        let (directory, log_name) = (files::directory_of(path), path.file_name().unwrap_or_default());
        let is_expired = |path: &Path| {
            files::lstat(path).is_ok_and(|file| {
                let written = Duration::new(file.st_mtime.max(0) as u64, file.st_mtime_nsec as u32);
                files::kind(&file) == libc::S_IFREG && written < oldest_kept
            })
        };
        let mut removed = Ok(());
        let listed = files::for_each_name(directory, &mut |name| {
            if name.strip_prefix(log_name.as_encoded_bytes()).is_some_and(is_stamp) {
                let rotated = directory.join(files::path_of(name));
                if is_expired(&rotated) {
                    self.flags.while_ours(&mut || removed = removed.and(files::remove(&rotated)));
                }
            }
        });
        if let Err(errno) = listed.and(removed) {
            self.warn_once("prune", errno);
        }
        // With thousands of small files, a scan at each rotation would slow the command down.
        let took = now().saturating_sub(started);
        self.next_pruning = if took > Duration::from_millis(5) { started + took * 10 } else { started };
    }

    fn warn_once(&mut self, action: &str, errno: Errno) {
        if !std::mem::replace(&mut self.has_warned, true) {
            let path = self.given_path;
            let message =
                format_args!("unable to {action} the log {}: {}; the command goes on", show(path), cause(errno));
            report::warn(About::File(path), message);
        }
    }
}

fn is_stamp(suffix: &[u8]) -> bool {
    suffix.len() == STAMP_SHAPE.len()
        && suffix
            .iter()
            .zip(STAMP_SHAPE)
            .all(|(byte, shape)| byte == shape || (*shape == b'0' && byte.is_ascii_digit()))
}

fn stamp(time: Duration) -> String {
    let (mut day, second) = (time.as_secs() / 86_400, time.as_secs() % 86_400);
    let (mut year, mut month) = (1970_u64, 1_u64);
    loop {
        let length = match month {
            2 if year % 4 == 0 && (year % 100 != 0 || year % 400 == 0) => 29,
            2 => 28,
            4 | 6 | 9 | 11 => 30,
            _ => 31,
        };
        if day < length {
            break;
        }
        day -= length;
        (year, month) = if month == 12 { (year + 1, 1) } else { (year, month + 1) };
    }
    let (hour, minute) = (second / 3600, second / 60 % 60);
    format!(".{year}{month:02}{:02}T{hour:02}{minute:02}{:02}.{:09}Z", day + 1, second % 60, time.subsec_nanos())
}

#[test]
fn stamps_follow_the_calendar() {
    for (seconds, expected) in [
        (0, ".19700101T000000.000000007Z"),
        (951_868_799, ".20000229T235959.000000007Z"),
        (1_798_761_600, ".20270101T000000.000000007Z"),
        (4_107_542_400, ".21000301T000000.000000007Z"),
    ] {
        assert_eq!(stamp(Duration::new(seconds, 7)), expected);
        assert!(is_stamp(expected.as_bytes()));
    }
}
