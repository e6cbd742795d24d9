//! The lines that `flock --verbose` prints on stdout.

use std::time::Duration;

use nix::unistd::isatty;

use crate::plan::{Job, Plan};
use crate::report::{self, Result};
use crate::sys::fd::STDOUT;
use crate::text::show;

/// What is left to print. Unless stdout is a terminal, flock(1) buffers these lines: they follow
/// the command's output, and are lost if it execs. Scripts that capture the output rely on that.
pub struct Narration(String);

impl Narration {
    pub fn begin(plan: &Plan, took: Duration) -> Result<Self> {
        if !plan.narrate {
            return Ok(Self(String::new()));
        }
        let mut lines = format!("flock: getting lock took {}.{:06} seconds\n", took.as_secs(), took.subsec_micros());
        if let Some(command) = plan.job.command() {
            lines += &format!("flock: executing {}\n", show(command.name()));
        }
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
