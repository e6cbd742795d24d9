//! The mistakes that people make in manifests, and what to tell them.

use std::ffi::CStr;
use std::path::Path;

use super::table::{Key, TABLE};
use crate::cli::grammar::BOOL;
use crate::cli::reader::{Given, Rejection};
use crate::cli::values::{self, Parsed};
use crate::cli::words::Scanner;
use crate::diagnose::command::{is_executable, suspect_forgotten_lock};
use crate::os::environment::Environment;
use crate::os::files::{self, bytes_of, path_of_word};
use crate::os::search::Candidates;
use crate::os::text::{Shown, contains, show, split_while};
use crate::report::{Failure, Result};
use crate::sys;

const SPLIT_IT: &str = "make each word a list item of its own";

fn has_several_words(word: &[u8]) -> bool {
    word.trim_ascii().iter().any(u8::is_ascii_whitespace)
}

pub fn rejected_option(rejection: Rejection) -> Failure {
    let word = rejection.word();
    let failure = rejection.to_failure();
    let (name, _) = split_while(&word[1..], |&byte| byte != b'=');
    if has_several_words(word) {
        failure.with_hint(format_args!("{SPLIT_IT}, or join an option and its value with ="))
    } else if Scanner::of(&TABLE).find_exact_long(name).is_some() {
        failure.with_hint(format_args!("write it with two dashes: -{}", Shown(word)))
    } else {
        failure.with_hint(format_args!("see --help, and put COMMAND's options after COMMAND"))
    }
}

pub fn bad_value(name: &str, value: &[u8], expected: &str) -> Failure {
    let failure = values::invalid(name, value, expected);
    let is_helper = name == "--run-before" || contains(value, "exec:");
    if !is_helper && (has_several_words(value) && contains(value, " -") || contains(value, " /")) {
        failure.with_hint(format_args!("{SPLIT_IT}"))
    } else {
        failure
    }
}

/// The value of one of our variables. An empty one is unset.
pub fn variable<T>(environment: &Environment, name: &str, parse: fn(&[u8]) -> Parsed<T>) -> Result<Option<T>> {
    let value = environment.get(name).map(CStr::to_bytes).filter(|value| !value.is_empty());
    value.map(|value| parse(value).map_err(|expected| bad_value(name, value, expected))).transpose()
}

/// `--also-stdout false` would turn the copy on, and lock a file named `false`.
pub fn check_detached_boolean(last_option: Option<&Given<Key>>, first_operand: Option<&&CStr>) -> Result<()> {
    match (last_option, first_operand.map(|word| word.to_bytes())) {
        (Some(Given { option, .. }), Some(word @ (b"true" | b"false"))) if option.value == BOOL => {
            Err(Failure::usage(format_args!("join the value to its option: {}={}", option.name(), Shown(word))))
        }
        _ => Ok(()),
    }
}

pub fn missing_command(lock: Option<&Path>) -> Failure {
    let Some(lock) = lock else { return Failure::usage(format_args!("missing COMMAND; see --help")) };
    let failure = Failure::usage(format_args!("missing COMMAND after the lock '{}'", show(lock)));
    if has_several_words(bytes_of(lock)) {
        failure.with_hint(format_args!("that is a whole command line in one argument; {SPLIT_IT}"))
    } else {
        failure.with_hint(format_args!("if that is the command, put a lock path before it, or --no-lock"))
    }
}

pub fn option_after_lock(word: &CStr, lock: &Path) -> Failure {
    let failure = Failure::usage(format_args!(
        "'{}' stands where COMMAND should; our options go before LOCK '{}'",
        Shown(word.to_bytes()),
        show(lock)
    ));
    if is_executable(lock) {
        suspect_forgotten_lock(failure, Some(lock))
    } else {
        failure.with_hint(format_args!("if that is the command, put a lock path before it, or --no-lock"))
    }
}

pub fn not_absolute(name: &CStr, lock: Option<&Path>) -> Failure {
    let failure = Failure::usage(format_args!("COMMAND must be an absolute path, not '{}'", Shown(name.to_bytes())));
    let failure = if has_several_words(name.to_bytes()) {
        failure.with_hint(format_args!("if that is a whole command line, {SPLIT_IT}"))
    } else if let Some(path) = real_program(name) {
        failure.with_hint(format_args!("write {}, or add --search-path", show(&path)))
    } else {
        failure.with_hint(format_args!("write it in full, or add --search-path"))
    };
    suspect_forgotten_lock(failure, lock)
}

/// Where the name leads, passing over ourselves: we may be mounted under the component's name.
fn real_program(name: &CStr) -> Option<std::path::PathBuf> {
    let own_file = sys::start::executed_path().and_then(|path| files::stat(path_of_word(path)).ok());
    let is_us =
        |path: &Path| files::stat(path).is_ok_and(|file| own_file.is_some_and(|own| files::is_same(&own, &file)));
    let candidates = Candidates::find(name, &Environment::inherited());
    let found = candidates.paths().find(|path| is_executable(path) && !is_us(path))?;
    if found.is_absolute() { Some(found.to_owned()) } else { files::real_path(found) }
}
