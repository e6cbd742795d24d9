//! The mistakes that people make in manifests, and what to tell them.

use std::ffi::CStr;
use std::path::Path;

use super::options::{BOOL, NATIVE};
use super::reader::{Given, Rejection};
use crate::diagnose::{is_executable, suspect_forgotten_lock};
use crate::files::{self, bytes_of, path_of_word};
use crate::report::{self, About, Failure, Result};
use crate::text::{Shown, contains, show, split_while};
use crate::{launch, sys};

const SPLIT_IT: &str = "make each word a list item of its own";

fn has_several_words(word: &[u8]) -> bool {
    word.trim_ascii().iter().any(u8::is_ascii_whitespace)
}

pub fn rejected_option(rejection: Rejection) -> Failure {
    let word = rejection.word();
    let failure = Failure::usage(format_args!("{} '{}'", rejection.problem(), Shown(word)));
    let (name, _) = split_while(&word[1..], |&byte| byte != b'=');
    if has_several_words(word) {
        failure.with_hint(format_args!("{SPLIT_IT}, or join an option and its value with ="))
    } else if NATIVE.options.iter().any(|option| option.longs().any(|long| long.as_bytes() == name)) {
        failure.with_hint(format_args!("write it with two dashes: -{}", Shown(word)))
    } else {
        failure.with_hint(format_args!("see --help, and put COMMAND's options after COMMAND"))
    }
}

pub fn bad_value(name: &str, value: &[u8], expected: &str) -> Failure {
    let failure = Failure::usage(format_args!("invalid value '{}' for {name}: {expected}", Shown(value)));
    if has_several_words(value) && contains(value, " -") || contains(value, " /") {
        failure.with_hint(format_args!("{SPLIT_IT}"))
    } else {
        failure
    }
}

/// `--also-stdout false` would turn the copy on, and lock a file named `false`.
pub fn check_detached_boolean(last_option: Option<&Given>, first_operand: Option<&&CStr>) -> Result<()> {
    match (last_option, first_operand.map(|word| word.to_bytes())) {
        (Some(Given { option, .. }), Some(word @ (b"true" | b"false"))) if option.value == BOOL => {
            Err(Failure::usage(format_args!("join the value to its option: --{}={}", option.name(), Shown(word))))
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
    let candidates = launch::candidates(name);
    let found = candidates.iter().map(|path| path_of_word(path)).find(|path| is_executable(path) && !is_us(path))?;
    Some(if found.is_absolute() { found.to_owned() } else { std::fs::canonicalize(found).ok()? })
}

/// Such a path is legal, but a second instance will hardly name the same one.
pub fn warn_of_odd_lock_path(path: &'static Path) {
    let text = bytes_of(path);
    let oddity = if contains(text, "$(") || contains(text, "${") {
        "has an unexpanded variable; define it in the container's env, and write it as $(NAME)"
    } else if text.last().is_some_and(u8::is_ascii_whitespace) {
        "ends in white space, so it is another file than the one without"
    } else {
        return;
    };
    report::warn(About::Lock(path), format_args!("the lock path '{}' {oddity}", show(path)));
}
