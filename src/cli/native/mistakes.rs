//! The mistakes that people make in manifests, and what to tell them.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bstr::ByteSlice;

use super::table::{Key, TABLE};
use crate::cli::grammar::BOOL;
use crate::cli::reader::{Given, Rejection};
use crate::cli::values::{self, Parsed};
use crate::os::environment::{Candidates, Environment};
use crate::os::files::{self, bytes_of, path_of};
use crate::os::text::{Shown, show, split_while};
use crate::plan::Redacted;
use crate::program::{ONE_LOCK, advice_on_command_line, is_executable, is_second_lock, suspect_forgotten_lock};
use crate::report::{Failure, Result, Subject};
use crate::sys;

const SPLIT_IT: &str = "make each word a list item of its own";
const USE_A_SHELL: &str = "for flock's -c STRING, give the command /bin/sh -c STRING";

fn asks_for_shell(word: &[u8]) -> bool {
    matches!(word, b"-c" | b"--command")
}

/// A word that is out of place may be a helper or a URL.
fn quote(word: impl AsRef<OsStr>) -> Redacted {
    Redacted::word(word.as_ref().as_bytes())
}

fn has_several_words(word: &[u8]) -> bool {
    word.trim_ascii().iter().any(u8::is_ascii_whitespace)
}

pub fn rejected_option(rejection: &Rejection) -> Failure {
    let word = rejection.word();
    let failure = rejection.to_failure();
    let (name, _) = split_while(&word[1..], |&byte| byte != b'=');
    if asks_for_shell(word) {
        failure.with_hint(USE_A_SHELL)
    } else if matches!(name, b"-export" | b"-package") {
        failure.with_hint("to fill a root, run flockinit-export DIR [--package NAME]... [PATH...]")
    } else if has_several_words(word) {
        failure.with_hint(format!("{SPLIT_IT}, or join an option and its value with ="))
    } else if TABLE.find(&[b"--", name].concat()).is_some() {
        failure.with_hint(format!("write it with two dashes: -{}", Redacted::word(word)))
    } else {
        failure.with_hint("see --help, and put COMMAND's options after COMMAND")
    }
}

pub fn bad_value(given: &Given<Key>, expected: &str) -> Failure {
    let failure = given.invalid(expected);
    if given.row.key == Key::RunBefore { failure } else { suspect_joined_words(failure, &given.value) }
}

fn suspect_joined_words(failure: Failure, value: &[u8]) -> Failure {
    let looks_joined = has_several_words(value) && value.contains_str(" -") || value.contains_str(" /");
    if looks_joined && !value.contains_str("exec:") { failure.with_hint(SPLIT_IT) } else { failure }
}

/// The value of one of our variables. An empty one is unset.
pub fn variable<T>(environment: &Environment, name: &str, parse: fn(&[u8]) -> Parsed<T>) -> Result<Option<T>> {
    let value = environment.get(name).filter(|value| !value.is_empty());
    let bad = |value, expected| suspect_joined_words(values::invalid(name, value, expected), value);
    value.map(|value| parse(value).map_err(|expected| bad(value, expected))).transpose()
}

/// `--also-stdout false` would turn the copy on, and lock a file named `false`.
pub fn check_detached_boolean(last_option: Option<&OsString>, first_operand: Option<&OsString>) -> Result<()> {
    let with_two_dashes = last_option.map(|word| [b"--", word.as_bytes().trim_start_with(|sign| sign == '-')].concat());
    match (with_two_dashes.and_then(|word| TABLE.find(&word)), first_operand) {
        (Some(row), Some(word)) if row.value == BOOL && values::boolean(word.as_bytes()).is_ok() => {
            Err(Failure::usage(format!("join the value to its option: {}={}", row.name(), show(word))))
        }
        _ => Ok(()),
    }
}

pub fn missing_command(lock: Option<&Path>) -> Failure {
    let Some(lock) = lock else { return Failure::usage("missing COMMAND; see --help") };
    let failure = Failure::usage(format!("missing COMMAND after the lock '{}'", quote(lock)));
    if has_several_words(bytes_of(lock)) {
        failure.with_hint(advice_on_command_line(bytes_of(lock)))
    } else {
        failure.with_hint("if that is the command, put a lock path before it, or --no-lock")
    }
}

pub fn option_after_lock(word: &OsStr, lock: &Path) -> Failure {
    if asks_for_shell(word.as_bytes()) && !is_executable(lock) {
        return Failure::usage(format!("'{}' stands where COMMAND should", quote(word))).with_hint(USE_A_SHELL);
    }
    let failure = Failure::usage(format!(
        "'{}' stands where COMMAND should; our options go before LOCK '{}'",
        quote(word),
        quote(lock)
    ));
    if is_executable(lock) {
        suspect_forgotten_lock(failure, Some(lock))
    } else {
        failure.with_hint("if that is the command, put a lock path before it, or --no-lock")
    }
}

pub fn not_absolute(name: &OsStr, lock: Option<&Path>) -> Failure {
    let failure = Failure::usage(format!("COMMAND must be an absolute path, not '{}'", quote(name)));
    let failure = if has_several_words(name.as_bytes()) {
        failure.with_hint(advice_on_command_line(name.as_bytes()))
    } else if lock.is_some() && is_second_lock(Path::new(name)) {
        failure.with_hint(ONE_LOCK)
    } else if let Some(path) = real_program(name) {
        failure.with_hint(format!("write {}, or add --search-path", show(&path)))
    } else {
        failure.with_hint("write it in full, or add --search-path")
    };
    suspect_forgotten_lock(failure, lock)
}

/// Where the name leads, passing over ourselves: we may be mounted under the component's name.
fn real_program(name: &OsStr) -> Option<std::path::PathBuf> {
    let own_file = sys::start::executed_path().and_then(|path| fs::metadata(path).ok());
    let is_us = |path: &Path| {
        fs::metadata(path).is_ok_and(|file| own_file.as_ref().is_some_and(|own| files::is_same(own, &file)))
    };
    let candidates = Candidates::find(Path::new(name), &Environment::inherited());
    let found = candidates.paths().find(|path| is_executable(path) && !is_us(path))?;
    if found.is_absolute() { Some(found.to_owned()) } else { fs::canonicalize(found).ok() }
}

/// A lock on another file than the one that was meant excludes nobody.
pub fn check_lock_path(path: &Path) -> Result<()> {
    oddity_in(bytes_of(path))
        .map_or(Ok(()), |oddity| Err(Failure::usage(format!("the lock path '{}' {oddity}", quote(path)))))
}

/// A warning about a value that works, but that hardly means what was meant.
pub fn about_option(given: &Given<Key>) -> Option<(Subject, String)> {
    let (name, value) = (given.name(), &given.value[..]);
    let (subject, oddity) = match given.row.key {
        Key::LogFile
        | Key::TerminationLog
        | Key::EnvFile
        | Key::EnvFileIfExists
        | Key::Mkdir
        | Key::Touch
        | Key::Remove => (Subject::File(path_of(value).into()), oddity_in(value)?),
        Key::Chmod | Key::Copy | Key::CopyIfExists | Key::CopyIfAbsent | Key::Holder => {
            (Subject::Nothing, oddity_in(value)?)
        }
        Key::EnvFromFile if value.split_once_str("=")?.1.starts_with(b"/") => (Subject::Nothing, oddity_in(value)?),
        // A helper's words may be a script for a shell.
        Key::WaitFor | Key::Ready if !value.to_ascii_lowercase().contains_str("exec:") => {
            return Some((Subject::Nothing, format!("a value of {name} {}", oddity_in(value)?)));
        }
        _ => return None,
    };
    Some((subject, format!("{name} '{}' {oddity}", Shown(value))))
}

/// Such a path is legal, but nobody means it.
fn oddity_in(path: &[u8]) -> Option<&'static str> {
    let starts_with_any = |starts: &[&str]| starts.iter().any(|start| path.starts_with(start.as_bytes()));
    let starts_variable = |pair: &[u8]| matches!(pair, [b'$', b'(' | b'{' | b'_' | b'a'..=b'z' | b'A'..=b'Z']);
    Some(if path.windows(2).any(starts_variable) {
        "has an unexpanded variable; define it in the container's env, and write it as $(NAME)"
    } else if starts_with_any(&["\u{2010}", "\u{2011}", "\u{2012}", "\u{2013}", "\u{2014}", "\u{2212}"]) {
        "starts with a typographic dash; if it is an option, type it with plain hyphens"
    } else if starts_with_any(&[" ", "\t", "\n", "\u{a0}", "\u{feff}", "\u{200b}"]) {
        "starts with white space, so it is a relative path; remove that"
    } else if path.last().is_some_and(u8::is_ascii_whitespace) {
        "ends in white space, so it is another file than the one without"
    } else {
        return None;
    })
}
