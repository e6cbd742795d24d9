//! The functions through which the rest of the program speaks.

use std::fmt::{Arguments, format};
use std::path::Path;
use std::time::Duration;

use tracing::Level;
use tracing::level_filters::LevelFilter;

use super::failure::{About, Failure};
use super::format::json_seconds;
use crate::os::errors::cause;
use crate::os::text::show;

pub fn is_enabled(level: Level) -> bool {
    level <= LevelFilter::current()
}

/// `message` may be worded differently from the failure's own.
pub fn error(failure: &Failure, message: &str) {
    emit(Level::ERROR, failure.about(), format_args!("{message}"), failure.cause(), failure.waited());
}

pub fn warn(about: About, message: Arguments) {
    emit(Level::WARN, about, message, "", None);
}

/// Reports a failure that we can live with, and what follows from it.
pub fn warn_of(failure: &Failure, consequence: &str) {
    warn(failure.about(), format_args!("{consequence}: {}", failure.message()));
}

/// Warns that the kernel has refused what an option asks for, if it has. `answer` is `None` without the option.
pub fn warn_if_refused(option: &str, about: About, answer: Option<nix::Result<()>>, hint: &str) {
    if let Some(Err(errno)) = answer {
        warn(about, format_args!("going on without {option}: {}{hint}", cause(errno)));
    }
}

pub fn info(about: About, message: Arguments) {
    emit(Level::INFO, about, message, "", None);
}

/// As `info`, for the end of a wait. JSON gives its length as a number.
pub fn info_after_wait(about: About, waited: Duration, message: Arguments) {
    emit(Level::INFO, about, message, "", Some(waited));
}

pub fn debug(about: About, message: Arguments) {
    emit(Level::DEBUG, about, message, "", None);
}

/// Every message comes through here, so that all have the same fields.
fn emit(level: Level, about: About, message: Arguments, err: &str, waited: Option<Duration>) {
    if !is_enabled(level) {
        return;
    }
    let (key, path) = match about {
        About::Nothing => ("", Path::new("")),
        About::Lock(path) => ("lock", path),
        About::Command(path) => ("command", path),
        About::File(path) => ("path", path),
    };
    let (message, path) = (format(message), show(path).to_string());
    let waited = waited.map_or_else(String::new, json_seconds);
    let (msg, path, waited) = (message.as_str(), path.as_str(), waited.as_str());
    match level {
        Level::ERROR => tracing::error!(msg, key, path, err, waited),
        Level::WARN => tracing::warn!(msg, key, path),
        Level::INFO => tracing::info!(msg, key, path, waited),
        _ => tracing::debug!(msg, key, path),
    }
}
