//! Messages and failures: what is said, where, and with which exit status.

mod failure;
mod layer;
mod termination_log;

use std::fmt::Arguments;
use std::path::Path;
use std::sync::OnceLock;

use tracing::Level;

pub use failure::{Failure, Kind, Result};
pub use layer::text_line;

use crate::files;
use crate::sys::fd::STDOUT;
use crate::text::{cause, show};

#[derive(Clone, Copy)]
pub struct Settings {
    pub level: Level,
    pub style: Style,
    pub termination_log: TerminationLog,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Text,
    Json,
    /// The wording and statuses of flock(1), which mentions a conflict only on request.
    Flock {
        tell_conflicts: bool,
    },
}

#[derive(Clone, Copy)]
pub enum TerminationLog {
    None,
    /// The kubelet's default, if it exists.
    Default,
    Path(&'static Path),
}

impl Settings {
    pub const DEFAULT: Self = Self { level: Level::INFO, style: Style::Text, termination_log: TerminationLog::Default };
}

static SETTINGS: OnceLock<Settings> = OnceLock::new();

pub fn configure(settings: Settings) {
    let _ = SETTINGS.set(settings);
}

fn settings() -> &'static Settings {
    SETTINGS.get().unwrap_or(&Settings::DEFAULT)
}

/// The path that a message is about. JSON gives it a field of its own.
#[derive(Clone, Copy)]
pub enum About {
    Nothing,
    Lock(&'static Path),
    Command(&'static Path),
    File(&'static Path),
}

pub fn is_enabled(level: Level) -> bool {
    level <= settings().level
}

pub fn warn(about: About, message: Arguments) {
    emit(Level::WARN, about, message, None);
}

/// Reports a failure that we can live with, and what follows from it.
pub fn warn_of(failure: &Failure, consequence: &str) {
    warn(failure.about(), format_args!("{consequence}: {}", failure.message(Style::Text)));
}

pub fn info(about: About, message: Arguments) {
    emit(Level::INFO, about, message, None);
}

pub fn debug(about: About, message: Arguments) {
    emit(Level::DEBUG, about, message, None);
}

/// Every message comes through here, because each `tracing` call site costs half a kilobyte.
fn emit(level: Level, about: About, message: Arguments, cause: Option<&str>) {
    if !is_enabled(level) {
        return;
    }
    layer::install();
    let message = std::fmt::format(message);
    let (key, path) = match about {
        About::Nothing => ("", Path::new("")),
        About::Lock(path) => ("lock", path),
        About::Command(path) => ("command", path),
        About::File(path) => ("path", path),
    };
    let path = show(path).to_string();
    let (msg, path, err) = (message.as_str(), path.as_str(), cause.unwrap_or_default());
    match level {
        Level::ERROR => tracing::error!(msg, key, path, err),
        Level::WARN => tracing::warn!(msg, key, path),
        Level::INFO => tracing::info!(msg, key, path),
        _ => tracing::debug!(msg, key, path),
    }
}

/// Reports a failure, and returns the status to exit with.
pub fn fatal(failure: &Failure) -> u8 {
    let Settings { style, termination_log, .. } = *settings();
    let is_conflict = matches!(failure.kind(), Kind::Conflict(_));
    if !(is_conflict && style == Style::Flock { tell_conflicts: false }) {
        let message = failure.message(style);
        termination_log::write(termination_log, &message);
        emit(Level::ERROR, failure.about(), format_args!("{message}"), Some(failure.cause()));
    }
    failure.kind().status(style)
}

/// Writes what the user asked to see on stdout. Having no reader is no failure.
pub fn print(text: &str) -> Result<()> {
    use nix::errno::Errno::{EBADF, EPIPE};
    match files::write_all(STDOUT, text.as_bytes()) {
        Ok(()) | Err(EBADF | EPIPE) => Ok(()),
        Err(errno) => Err(Failure::new(Kind::Stdout, About::Nothing, format_args!("write error"), cause(errno))),
    }
}
