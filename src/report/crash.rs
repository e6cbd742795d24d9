//! The last line of a process that cannot go on. It avoids the subscriber, which may be what failed.

use std::panic::PanicHookInfo;

use tracing::Level;

use super::format::text_line;
use super::stderr::write_unless_stalled;
use crate::sys::process::exit;

pub fn on_panic(panic: &PanicHookInfo) {
    let reason = panic.payload_as_str().unwrap_or("no reason was given");
    let line = text_line("flockinit", &format!("internal error: {reason}; please report this as a bug"));
    write_unless_stalled(line.as_bytes(), Level::ERROR, None);
    exit(70)
}

pub fn on_allocation_failure() -> ! {
    write_unless_stalled(b"flockinit: out of memory; raise the limit on memory\n", Level::ERROR, None);
    exit(71)
}
