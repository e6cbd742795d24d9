//! From a command line to a `Request`. Only this module knows that there are two command lines.

mod flock;
mod flock_values;
mod help;
mod native;
mod options;
mod reader;
mod slips;
mod values;

use crate::plan::{Plan, Request, Words};
use crate::report::Result;

/// Also configures `report`, before any error can be returned.
pub fn parse(words: Words) -> Result<Request> {
    let (name, arguments) = words.split_first().unwrap_or((&c"", &[]));
    match name.to_bytes().rsplit(|&byte| byte == b'/').next() {
        Some(b"flock") => flock::parse(arguments),
        _ => native::parse(arguments),
    }
}

/// What another wrapper's command line asks for. This prints nothing.
pub fn plan_of_wrapper(words: Words) -> Option<Box<Plan>> {
    match native::interpret(&native::read(words.get(1..)?)) {
        Ok(Request::Run(plan)) => Some(plan),
        _ => None,
    }
}
