//! How our messages are to look, and where a fatal one goes. Even a usage error follows these options.

use std::path::Path;

use tracing::Level;

use super::mistakes;
use super::table::{Key, TABLE};
use crate::cli::reader::Reading;
use crate::cli::values;
use crate::os::environment::Environment;
use crate::os::files::{self, path_of, path_of_word};
use crate::report::{Failure, Reporting, TerminationLog, Verdict};

/// Also returns an error in FLOCKINIT_LOG, which matters only for a run.
pub fn choose(reading: &Reading<Key>, environment: &Environment) -> (Reporting, Option<Failure>) {
    let after_rejection = reading.operands.err().map(|rejection| Reading::of(&TABLE, &rejection.rest[1..]));
    let readings = || [reading].into_iter().chain(&after_rejection);
    let mut reporting = Reporting::new("flockinit", Level::INFO, Verdict::usual);
    let (mut level, mut path, mut log, mut is_probe) = (None, None, None, false);
    for given in readings().flat_map(|reading| &reading.options) {
        match given.key {
            Key::Verbose => level = Some(Level::DEBUG),
            Key::Quiet => level = Some(Level::ERROR),
            Key::LoggingFormat => reporting.format = values::format(given.value).unwrap_or(reporting.format),
            Key::TerminationLog if !given.value.starts_with(b"--") => path = Some(absolute(path_of(given.value))),
            Key::LogFile => log = Some(absolute(path_of(given.value))),
            Key::Started | Key::Probe | Key::Status => is_probe = true,
            _ => {}
        }
    }
    // A probe shares the file with the container that it probes.
    if !is_probe {
        let first_operand = readings().find_map(|reading| reading.operands.ok()?.words.first());
        let lock = first_operand.filter(|_| !reading.has(Key::NoLock) && !reading.has(Key::Check));
        reporting.termination_log =
            Some(TerminationLog { path, lock: lock.map(|lock| absolute(path_of_word(lock))), log });
    }
    let level =
        if level.is_some() { Ok(level) } else { mistakes::variable(environment, "FLOCKINIT_LOG", values::level) };
    if let Ok(Some(level)) = level {
        reporting.level = level;
    }
    (reporting, level.err())
}

/// A supervisor leaves its working directory.
fn absolute(path: &'static Path) -> &'static Path {
    files::absolute(path).map_or(path, |path| path.leak())
}
