//! When to print the lines on stdout that tell of the lock and the command.

use std::time::Duration;

use nix::unistd::isatty;

use crate::plan::{Job, Plan};
use crate::report::{self, Result};
use crate::sys::fd::STDOUT;

/// What is left to print. Unless stdout is a terminal, flock(1) buffers these lines: they follow
/// the command's output, and are lost if it execs. Scripts that capture the output rely on that.
pub struct Narration(String);

impl Narration {
    pub fn begin(plan: &Plan, took: Duration) -> Result<Self> {
        let Some(word) = plan.narration else { return Ok(Self(String::new())) };
        let mut lines = word(took, plan.job.command());
        if isatty(STDOUT) == Ok(true) {
            report::print(&lines)?;
            lines.clear();
        } else if matches!(plan.job, Job::Exec(..)) {
            lines.clear();
        }
        Ok(Self(lines))
    }

    pub fn end(self, outcome: Result<u8>) -> Result<u8> {
        let printed = report::print(&self.0);
        outcome.and_then(|status| printed.map(|()| status))
    }
}
