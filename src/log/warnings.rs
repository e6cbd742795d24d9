//! Tells the user what goes wrong with the log and how much that costs, without flooding stderr.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{fmt, io};

use nix::errno::Errno;
use tracing::warn;

use crate::os::errors::SystemError;
use crate::os::text::show;

/// A disk that is nearly full can fail and recover at every line.
const LOSS_REPORT_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq)]
pub enum Task {
    Reopen,
    Write,
    Rotate,
    Prune,
    Sync,
}

#[derive(Default)]
pub struct Loss {
    bytes: u64,
    lines: u64,
}

impl Loss {
    pub fn add(&mut self, bytes: &[u8]) {
        self.bytes += bytes.len() as u64;
        self.lines += bytes.iter().filter(|&&byte| byte == b'\n').count() as u64;
    }
}

impl fmt::Display for Loss {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} lines ({} bytes)", self.lines, self.bytes)
    }
}

pub struct LogWarnings<'a> {
    path: &'a Path,
    reported: Vec<(Task, Errno)>,
    unreported_loss: Option<Loss>,
    next_loss_report: Instant,
    next_removal_report: Instant,
}

impl<'a> LogWarnings<'a> {
    pub fn new(path: &'a Path) -> Self {
        Self {
            path,
            reported: Vec::new(),
            unreported_loss: None,
            next_loss_report: Instant::now(),
            next_removal_report: Instant::now(),
        }
    }

    /// Warns once of each kind of trouble.
    pub fn warn(&mut self, task: Task, error: &io::Error, loses_lines: bool) {
        let errno = error.errno();
        if self.reported.contains(&(task, errno)) {
            return;
        }
        self.reported.push((task, errno));
        let verb = match task {
            Task::Reopen => "reopen",
            Task::Write => "write",
            Task::Rotate => "rotate",
            Task::Prune => "prune",
            Task::Sync => "sync",
        };
        let loss = if loses_lines { ", but we are losing its lines" } else { "" };
        let cause = match (task, errno) {
            (Task::Rotate, Errno::EBUSY) => {
                "it is a mount point, which cannot be renamed; mount its directory instead".to_owned()
            }
            _ => error.text(),
        };
        warn!(path = %show(self.path), "unable to {verb} the log {}: {cause}; the command goes on{loss}", show(self.path));
    }

    pub fn note_removal_for_room(&mut self, removed: &Path) {
        if Instant::now() >= self.next_removal_report {
            warn!(path = %show(self.path), "the log's disk is full, so we remove its oldest rotated files as need be, starting with {}", show(removed));
            self.next_removal_report = Instant::now() + LOSS_REPORT_INTERVAL;
        }
    }

    pub fn count_as_lost(&mut self, bytes: &[u8]) {
        self.unreported_loss.get_or_insert_default().add(bytes);
    }

    pub fn note_successful_write(&mut self) {
        if self.unreported_loss.is_some() && Instant::now() >= self.next_loss_report {
            self.report_loss();
        }
    }

    pub fn report_loss(&mut self) {
        let Some(loss) = self.unreported_loss.take() else { return };
        warn!(path = %show(self.path), "the log {} lost {loss}", show(self.path));
        self.next_loss_report = Instant::now() + LOSS_REPORT_INTERVAL;
        // If the same trouble comes back, it is a new event.
        self.reported.retain(|(task, _)| !matches!(task, Task::Write | Task::Reopen));
    }
}
