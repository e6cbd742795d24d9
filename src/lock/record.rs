//! The format of `LOCK.holder`, and reading it. docs/reference.md describes the format.
//!
//! The record is advice, and anyone who can write to the directory may have made it. So a record that
//! is not as we expect counts as none.

use std::fs::{self, File, Metadata};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bstr::ByteSlice;
use nix::fcntl::OFlag;

use super::place;
use crate::os::clock::{show_date, since_epoch, time_since};
use crate::os::files;
use crate::os::signal_names::SignalName;
use crate::os::text::{Seconds, Shown, number};
use crate::sys::fd;
use crate::sys::process::Ending;

const SUFFIX: &str = ".holder";
const FIRST_LINE: &str = "flockinit-holder 1\n";
/// Our own records are far smaller, even with the longest path.
const LARGEST: usize = 32 * 1024;

pub(super) const STARTED_LINE: &str = "started yes\n";
pub(super) const RELEASED_LINE: &str = "released yes\n";

pub struct Record {
    pub name: String,
    pub host: String,
    /// Empty for a holder that runs no command.
    pub program: String,
    pub lock_inode: u64,
    pub waited: Duration,
    pub locked_at: SystemTime,
    /// The step that it is in, or was killed in.
    pub step: Option<String>,
    pub has_started: bool,
    /// When it first passed a stop request on.
    pub stopping_since: Option<SystemTime>,
    /// Whether it gave up the lock before its command ended.
    pub has_released: bool,
    pub end: Option<(End, SystemTime)>,
}

#[derive(Clone, Copy)]
pub struct End {
    pub ending: Ending,
    pub was_requested: bool,
}

impl End {
    pub(super) fn to_line(self, time: SystemTime) -> String {
        let (how, number) = match self.ending {
            Ending::Exited(status) => ("status", i32::from(status)),
            Ending::Killed(signal) => ("signal", signal),
        };
        let why = if self.was_requested { "requested" } else { "unrequested" };
        format!("ended {} {how} {number} {why}\n", since_epoch(time).as_millis())
    }

    fn parse(text: &[u8]) -> Option<(Self, SystemTime)> {
        let mut words = text.split(|&byte| byte == b' ');
        let time = date_in(words.next()?)?;
        let ending = match (words.next()?, u8::try_from(number(words.next()?, 10)?).ok()?) {
            (b"status", status) => Ending::Exited(status),
            (b"signal", signal @ 1..=64) => Ending::Killed(signal.into()),
            _ => return None,
        };
        Some((Self { ending, was_requested: words.next()? == b"requested" }, time))
    }
}

impl Record {
    pub fn path_for(lock: &Path) -> PathBuf {
        files::with_suffix(&place::real_path(lock), SUFFIX)
    }

    /// The record beside this lock, and its file if its writer still claims the lock.
    pub fn read(lock: &Path) -> Option<(Self, Option<File>)> {
        // Up to 0.5.0, a holder put its record beside the lock as it had spelled that.
        let mut paths = vec![files::with_suffix(lock, SUFFIX), Self::path_for(lock)];
        paths.dedup();
        let records = paths.iter().filter_map(|path| Self::read_from(path));
        records.max_by_key(|(record, claimed)| (claimed.is_some(), record.locked_at))
    }

    fn read_from(path: &Path) -> Option<(Self, Option<File>)> {
        fs::symlink_metadata(path).ok().filter(Metadata::is_file)?;
        let file = files::open_at_once(path, OFlag::O_RDONLY | OFlag::O_NOFOLLOW, 0).ok()?;
        // This is asked first, so that the content of a record with no writer is final.
        let is_locked = fd::has_range_writer(file.as_fd()).ok()?;
        let record = Self::parse(&files::read_up_to(&file, LARGEST).ok().filter(|content| content.len() <= LARGEST)?)?;
        let is_claimed = is_locked && !record.has_released;
        Some((record, is_claimed.then_some(file)))
    }

    /// The record of the live holder of `file`, which is what `lock` names.
    pub fn of_holder(lock: &Path, file: &Metadata) -> Option<Self> {
        let (record, claimed) = Self::read(lock)?;
        (claimed.is_some() && record.lock_inode == file.ino()).then_some(record)
    }

    /// The record of a live holder whose file `lock` no longer names. `file` is what it names now.
    pub fn of_earlier_file(lock: &Path, file: Option<&Metadata>) -> Option<(Self, File)> {
        let (record, claimed) = Self::read(lock)?;
        (Some(record.lock_inode) != file.map(Metadata::ino)).then_some((record, claimed?))
    }

    fn parse(content: &[u8]) -> Option<Self> {
        let lines = content.strip_prefix(FIRST_LINE.as_bytes())?.strip_suffix(b"\n")?;
        let mut record = Self::default();
        for line in lines.split(|&byte| byte == b'\n') {
            let (key, value) = line.split_once_str(" ")?;
            match key {
                b"name" => record.name = Shown(value).to_string(),
                b"host" => record.host = Shown(value).to_string(),
                b"program" => record.program = Shown(value).to_string(),
                b"lock-inode" => record.lock_inode = number(value, 10)?,
                b"waited" => record.waited = Duration::from_millis(number(value, 10)?),
                b"locked" => record.locked_at = date_in(value)?,
                b"step" => record.step = Some(Shown(value).to_string()),
                b"started" => record.has_started = true,
                b"stopping" => record.stopping_since = date_in(value),
                b"released" => record.has_released = true,
                b"ended" => record.end = Some(End::parse(value)?),
                // A later release may add keys without a new version.
                _ => {}
            }
        }
        (!record.name.is_empty() && record.locked_at != UNIX_EPOCH).then_some(record)
    }

    /// What is known when the lock is taken. The other lines are appended as things happen.
    pub(super) fn first_lines(&self) -> String {
        format!(
            "{FIRST_LINE}name {}\nhost {}\nprogram {}\nlock-inode {}\nwaited {}\nlocked {}\n",
            self.name,
            self.host.replace('\n', " "),
            self.program.replace('\n', " "),
            self.lock_inode,
            self.waited.as_millis(),
            since_epoch(self.locked_at).as_millis()
        )
    }

    /// Who ended and how, unless the end was clean or asked for. Call this only if the writer is gone.
    pub fn unclean_end(&self) -> Option<String> {
        let is_clean = match self.end {
            _ if self.step.is_some() => false,
            Some((End { ending, was_requested }, _)) => was_requested || ending == Ending::Exited(0),
            // A stop request before the start leaves no note, and one came before any early release.
            None => !self.may_have_left_command(),
        };
        (!is_clean).then(|| self.how_it_ended())
    }

    fn how_it_ended(&self) -> String {
        let how = match self.end {
            Some((End { was_requested: true, .. }, time)) => format!("was stopped at {}", show_date(time)),
            Some((End { ending: Ending::Exited(status), .. }, time)) => {
                format!("ended with status {status} at {}", show_date(time))
            }
            Some((End { ending: Ending::Killed(signal), .. }, time)) => {
                format!("was killed by {} at {}", SignalName(signal), show_date(time))
            }
            None if self.step.is_some() => "vanished".to_owned(),
            None => format!(
                "took the lock at {}, and its supervisor vanished, as it would on KILL, so the command's end is not known",
                show_date(self.locked_at)
            ),
        };
        match &self.step {
            Some(step) => format!("{}, {how} during the step {step}, so that may be half done", self.who()),
            None => format!("{}, {how}", self.who()),
        }
    }

    /// Whether a command that outlived this writer may still have the lock. Call this only if the writer is gone.
    pub fn may_have_left_command(&self) -> bool {
        self.has_started && !self.has_released && self.end.is_none()
    }

    /// Who it is, and how long it has had the lock.
    pub fn describe(&self) -> String {
        format!("{} for {}", self.who(), Seconds(time_since(self.locked_at)))
    }

    /// Such as `apiserver-7 (/bin/kube-apiserver on node-1)`.
    pub fn who(&self) -> String {
        let program = if self.program.is_empty() { "a pause" } else { &self.program };
        format!("{} ({program} on {})", self.name, self.host)
    }
}

impl Default for Record {
    fn default() -> Self {
        Self {
            name: String::new(),
            host: String::new(),
            program: String::new(),
            lock_inode: 0,
            waited: Duration::ZERO,
            locked_at: UNIX_EPOCH,
            step: None,
            has_started: false,
            stopping_since: None,
            has_released: false,
            end: None,
        }
    }
}

/// Dates are milliseconds since 1970.
fn date_in(digits: &[u8]) -> Option<SystemTime> {
    UNIX_EPOCH.checked_add(Duration::from_millis(number(digits, 10)?))
}
