//! Messages and failures: what is said, where, and with which exit status.

mod crash;
mod failure;
mod fatal;
mod format;
mod messages;
mod stderr;
mod subscriber;
mod termination_log;

pub use crash::{on_allocation_failure, on_panic};
pub use failure::{About, Failure, Kind, Result};
pub use fatal::{Reporting, Verdict, print};
pub use format::{Format, json_member, json_seconds, text_line};
pub use messages::{debug, error, info, info_after_wait, is_enabled, warn, warn_if_refused, warn_of};
pub use termination_log::TerminationLog;
