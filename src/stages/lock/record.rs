//! The format of `LOCK.holder`, and reading it. docs/holder.md describes the format.
//!
//! The record is advice, and anyone who can write to the directory may have made it. So a record that
//! is not as we expect counts as none.

use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::fcntl::OFlag;

use crate::os::calendar::Date;
use crate::os::clock::milliseconds;
use crate::os::signal_names::SignalName;
use crate::os::text::{Shown, as_text, number, split_once};
use crate::os::{files, streams};
use crate::sys::fd;
use crate::sys::process::Ending;

const FIRST_LINE: &str = "flockinit-holder 1\n";
/// Our own records are far smaller, even with the longest path.
const LARGEST: usize = 32 * 1024;

pub(super) const STARTED_LINE: &str = "started yes\n";
pub(super) const RELEASED_LINE: &str = "released yes\n";

#[derive(Default)]
pub struct Record {
    pub name: String,
    pub host: String,
    /// Empty for a holder that runs no command.
    pub program: String,
    pub lock_inode: u64,
    pub waited: Duration,
    /// Times count from 1970.
    pub locked_at: Duration,
    pub has_started: bool,
    /// Whether it gave up the lock before its command ended.
    pub has_released: bool,
    pub end: Option<(End, Duration)>,
}

#[derive(Clone, Copy)]
pub struct End {
    pub ending: Ending,
    pub was_requested: bool,
}

impl End {
    pub(super) fn to_line(self, time: Duration) -> String {
        let (how, number) = match self.ending {
            Ending::Exited(status) => ("status", i32::from(status)),
            Ending::Killed(signal) => ("signal", signal),
        };
        let why = if self.was_requested { "requested" } else { "unrequested" };
        format!("ended {} {how} {number} {why}\n", milliseconds(time))
    }

    fn parse(text: &[u8]) -> Option<(Self, Duration)> {
        let mut words = text.split(|&byte| byte == b' ');
        let time = Duration::from_millis(number(words.next()?, 10)?);
        let ending = match (as_text(words.next()?), u8::try_from(number(words.next()?, 10)?).ok()?) {
            ("status", status) => Ending::Exited(status),
            ("signal", signal @ 1..=64) => Ending::Killed(signal.into()),
            _ => return None,
        };
        Some((Self { ending, was_requested: words.next()? == b"requested" }, time))
    }
}

impl Record {
    pub(super) fn path_for(lock: &Path) -> PathBuf {
        // This drops a slash at the end, which a directory's path may have.
        let mut path = lock.components().as_path().to_owned();
        path.as_mut_os_string().push(".holder");
        path
    }

    /// The record beside this lock, and whether its writer still claims the lock.
    pub fn read(lock: &Path) -> Option<(Self, bool)> {
        let path = Self::path_for(lock);
        files::lstat(&path).ok().filter(files::is_regular)?;
        let file = files::open_at_once(&path, OFlag::O_RDONLY | OFlag::O_NOFOLLOW, 0).ok()?;
        // This is asked first, so that the content of a record with no writer is final.
        let is_claimed = fd::has_range_writer(file.as_fd()).ok()?;
        let content = streams::read_up_to(file.as_fd(), LARGEST).ok().filter(|content| content.len() <= LARGEST)?;
        Some((Self::parse(&content)?, is_claimed))
    }

    fn parse(content: &[u8]) -> Option<Self> {
        let lines = content.strip_prefix(FIRST_LINE.as_bytes())?.strip_suffix(b"\n")?;
        let mut record = Self::default();
        for line in lines.split(|&byte| byte == b'\n') {
            let (key, value) = split_once(line, " ")?;
            match as_text(key) {
                "name" => record.name = Shown(value).to_string(),
                "host" => record.host = Shown(value).to_string(),
                "program" => record.program = Shown(value).to_string(),
                "lock-inode" => record.lock_inode = number(value, 10)?,
                "waited" => record.waited = Duration::from_millis(number(value, 10)?),
                "locked" => record.locked_at = Duration::from_millis(number(value, 10)?),
                "started" => record.has_started = true,
                "released" => record.has_released = true,
                "ended" => record.end = Some(End::parse(value)?),
                // A later release may add keys without a new version.
                _ => {}
            }
        }
        (!record.name.is_empty() && !record.locked_at.is_zero()).then_some(record)
    }

    /// What is known when the lock is taken. The other lines are appended as things happen.
    pub(super) fn first_lines(&self) -> String {
        format!(
            "{FIRST_LINE}name {}\nhost {}\nprogram {}\nlock-inode {}\nwaited {}\nlocked {}\n",
            on_one_line(&self.name),
            on_one_line(&self.host),
            on_one_line(&self.program),
            self.lock_inode,
            milliseconds(self.waited),
            milliseconds(self.locked_at)
        )
    }

    /// Who ended and how, unless the end was clean or asked for. Call this only if the writer is gone.
    pub fn unclean_end(&self) -> Option<String> {
        let how = match self.end {
            Some((End { was_requested: true, .. } | End { ending: Ending::Exited(0), .. }, _)) => return None,
            Some((End { ending: Ending::Exited(status), .. }, time)) => {
                format!("ended with status {} at {}", u32::from(status), Date::of(time))
            }
            Some((End { ending: Ending::Killed(signal), .. }, time)) => {
                format!("was killed by {} at {}", SignalName(signal), Date::of(time))
            }
            // A stop request before the start leaves no note, and one came before any early release.
            None if !self.has_started || self.has_released => return None,
            None => format!("took the lock at {} and vanished, as it would on KILL", Date::of(self.locked_at)),
        };
        Some(format!("{}, {how}", self.who()))
    }

    /// Such as `apiserver-7 (/bin/kube-apiserver on node-1)`.
    pub fn who(&self) -> String {
        let program = if self.program.is_empty() { "a pause" } else { &self.program };
        format!("{} ({program} on {})", self.name, self.host)
    }
}

fn on_one_line(text: &str) -> String {
    let mut line = String::new();
    text.chars().for_each(|letter| line.push(if letter == '\n' { ' ' } else { letter }));
    line
}
