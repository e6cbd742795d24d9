//! How both programs begin and end: block signals, parse, serve the request, and report a failure.

use std::ffi::OsString;

use crate::cli::Invocation;
use crate::os::environment::Environment;
use crate::report::{self, Failure, Result};
use crate::sys::signal_state::SignalState;

/// Returns the exit status.
pub fn run<Request>(
    words: &[OsString],
    parse: fn(&[OsString], &Environment) -> Invocation<Request>,
    serve: impl FnOnce(Request, SignalState) -> Result<u8>,
) -> u8 {
    // This comes first, because the kernel discards a signal to PID 1 that is neither handled nor blocked.
    let signals = SignalState::take_over();
    std::panic::set_hook(Box::new(report::on_panic));

    let Invocation { reporting, warnings, request } = parse(words, &Environment::inherited());
    reporting.start(signals.ok());
    for (subject, warning) in warnings {
        subject.warn(warning);
    }
    let signals = signals.map_err(|error| Failure::system("block signals", error));
    signals.and_then(|signals| serve(request?, signals)).unwrap_or_else(|failure| reporting.conclude(failure))
}
