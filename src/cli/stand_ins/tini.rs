//! tini, which Docker ships as docker-init.

use std::ffi::OsString;

use nix::errno::Errno;
use tracing::Level;

use super::common::{command_in, parse_permuting, plain_supervision, verdict_with};
use crate::cli::grammar::{Table, row};
use crate::cli::reader::{Invocation, Reading};
use crate::cli::{about, values};
use crate::os::environment::Environment;
use crate::os::errors::SystemError;
use crate::os::text::number;
use crate::plan::{Grouping, Job, Request};
use crate::report::{Failure, Kind, Reporting, Result, Verdict};

#[derive(Clone, Copy, PartialEq)]
enum Key {
    Subreaper,
    ParentDeathSignal,
    Verbose,
    WarnOnReap,
    Group,
    RemapExit,
    Licence,
    Help,
    Version,
}

#[rustfmt::skip]
const TABLE: Table<Key> = Table {
    name: "tini",
    about: "Run a program as a correct PID 1. This is flockinit, with tini's command line.",
    usage: "tini [OPTIONS] [--] COMMAND [ARG...]",
    allows_abbreviations: false,
    one_dash_prefixes: &[],
    groups: &[("Options", &[
    row(Key::Subreaper, &["-s"], "", &[], "Adopt orphans when not PID 1 (TINI_SUBREAPER)"),
    row(Key::ParentDeathSignal, &["-p"], "SIG", &[], "Act as if sent SIG when our parent dies"),
    row(Key::Verbose, &["-v"], "", &[], "Print more messages (TINI_VERBOSITY)"),
    row(Key::WarnOnReap, &["-w"], "", &[], "Warn when an orphan is reaped"),
    row(Key::Group, &["-g"], "", &[], "Signal the whole group (TINI_KILL_PROCESS_GROUP)"),
    row(Key::RemapExit, &["-e"], "CODE", &[], "Exit 0 when the command's status is CODE"),
    row(Key::Licence, &["-l"], "", &[], "Print the copyright notices and licence names"),
    row(Key::Help, &["-h"], "", &[], "Print this summary"),
    row(Key::Version, &["--version"], "", &[], "Print the version"),
])],
};

/// Its releases have names such as `tini-static-amd64` and `tini-muslc-amd64`.
pub fn is_its_name(name: &[u8]) -> bool {
    const RELEASE_PARTS: &[&str] =
        &["static", "muslc", "amd64", "arm64", "armel", "armhf", "i386", "mips64el", "ppc64el", "ppc64le", "s390x"];
    let mut parts = name.split(|&byte| byte == b'-');
    name == b"docker-init"
        || (parts.next() == Some(b"tini") && parts.all(|part| values::is_one_of(part, RELEASE_PARTS)))
}

pub fn parse(words: &[OsString], environment: &Environment) -> Invocation {
    parse_permuting(&TABLE, interpret, words, environment)
}

pub fn parse_as_on_musl(words: &[OsString], environment: &Environment) -> Invocation {
    interpret(&Reading::of(&TABLE, words), environment)
}

fn interpret(reading: &Reading<Key>, environment: &Environment) -> Invocation {
    let level = match environment.get("TINI_VERBOSITY").map(|text| number(text, 10)) {
        Some(None | Some(0)) => Level::ERROR,
        Some(Some(2..)) => Level::DEBUG,
        None if reading.has(Key::Verbose) => Level::DEBUG,
        None | Some(Some(1)) => Level::WARN,
    };
    Invocation::new(Reporting::new("tini", level, verdict), request(reading, environment))
}

fn request(reading: &Reading<Key>, environment: &Environment) -> Result<Request> {
    let mut supervision = plain_supervision(Grouping::OwnGroup);
    // These two count if they are set at all, even to 0.
    supervision.parentage.adopts_orphans = environment.get("TINI_SUBREAPER").is_some();
    if environment.get("TINI_KILL_PROCESS_GROUP").is_some() {
        supervision.grouping = Grouping::SignalledGroup;
    }
    for given in &reading.options {
        match given.row.key {
            Key::Subreaper => supervision.parentage.adopts_orphans = true,
            Key::ParentDeathSignal => supervision.parentage.parent_death_signal = Some(given.read(values::signal)?),
            Key::Verbose => {}
            Key::WarnOnReap => supervision.parentage.announces_reaped_orphans = true,
            Key::Group => supervision.grouping = Grouping::SignalledGroup,
            Key::RemapExit => supervision.successful_statuses.push(given.read(values::exit_status)?),
            Key::Licence => return Ok(Request::Print(about::LICENCES.to_owned())),
            Key::Help => return Ok(Request::Print(TABLE.help())),
            Key::Version => return Ok(Request::Print(about::version_as_tini())),
        }
    }
    Ok(Job::Supervise(command_in(&reading.operands)?, supervision).into_request())
}

fn verdict(failure: &Failure) -> Verdict {
    let status = match failure.kind() {
        Kind::Exec(error) if error.errno() == Errno::ENOENT => 127,
        Kind::Exec(error) if error.errno() == Errno::EACCES => 126,
        _ => 1,
    };
    verdict_with(status, failure)
}
