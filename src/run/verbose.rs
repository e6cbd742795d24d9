//! The lines that flock's `--verbose` prints on stdout.

use std::time::Duration;

use nix::unistd::isatty;

use crate::plan::{Job, Plan};
use crate::report::{self, Result};
use crate::sys::fd::STDOUT;

/// Unless stdout is a terminal, flock(1) buffers these lines: they follow the command's output, and are lost if it
/// execs. Scripts that capture the output rely on that.
pub fn around(plan: &Plan, waited: Duration, start: impl FnOnce() -> Result<u8>) -> Result<u8> {
    let Some(lines) = plan.verbose_lines.map(|word| word(waited, plan.job.command())) else { return start() };
    if isatty(STDOUT) == Ok(true) {
        report::print(&lines)?;
        start()
    } else if matches!(plan.job, Job::Exec(..)) {
        start()
    } else {
        let (outcome, printed) = (start(), report::print(&lines));
        outcome.and_then(|status| printed.map(|()| status))
    }
}
