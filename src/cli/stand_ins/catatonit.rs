//! catatonit, which podman mounts as podman-init.

use std::ffi::OsString;

use tracing::Level;

use super::common::{command_in, parse_permuting, plain_supervision, verdict_with};
use crate::cli::about;
use crate::cli::grammar::{Table, row};
use crate::cli::reader::{Invocation, Reading};
use crate::os::environment::Environment;
use crate::os::processes::is_init;
use crate::plan::{Grouping, Job, Pause, Request, STOP_SIGNALS};
use crate::report::{Reporting, Result};

#[derive(Clone, Copy, PartialEq)]
enum Key {
    Group,
    Pause,
    Licence,
    Help,
    Version,
}

#[rustfmt::skip]
const TABLE: Table<Key> = Table {
    name: "catatonit",
    about: "Run a program as a correct PID 1. This is flockinit, with catatonit's command line.",
    usage: "catatonit [-g] [--] COMMAND [ARG...]\ncatatonit -P",
    allows_abbreviations: false,
    one_dash_prefixes: &[],
    groups: &[("Options", &[
    row(Key::Group, &["-g"], "", &[], "Signal the command's whole group"),
    row(Key::Pause, &["-P"], "", &[], "Run nothing, reap, and exit 0 on TERM or INT"),
    row(Key::Licence, &["-L"], "", &[], "Print the copyright notices and licence names"),
    row(Key::Help, &["-h"], "", &[], "Print this summary"),
    row(Key::Version, &["-V", "--version"], "", &[], "Print the version"),
])],
};

pub fn parse(words: &[OsString], environment: &Environment) -> Invocation {
    parse_permuting(&TABLE, interpret, words, environment)
}

fn interpret(reading: &Reading<Key>, _: &Environment) -> Invocation {
    Invocation::new(Reporting::new("catatonit", Level::WARN, |failure| verdict_with(1, failure)), request(reading))
}

fn request(reading: &Reading<Key>) -> Result<Request> {
    let mut supervision = plain_supervision(Grouping::OwnGroup);
    supervision.parentage.adopts_orphans = !is_init();
    for given in &reading.options {
        match given.row.key {
            Key::Group => supervision.grouping = Grouping::SignalledGroup,
            Key::Pause => {}
            Key::Licence => return Ok(Request::Print(about::LICENCES.to_owned())),
            Key::Help => return Ok(Request::Print(TABLE.help())),
            Key::Version => return Ok(Request::Print(about::version_as_tini())),
        }
    }
    if reading.has(Key::Pause) && reading.operands.is_ok() {
        return Ok(Job::Pause(Pause {
            parentage: supervision.parentage,
            stop_signals: STOP_SIGNALS,
            closes_inherited_files: true,
        })
        .into_request());
    }
    Ok(Job::Supervise(command_in(&reading.operands)?, supervision).into_request())
}
