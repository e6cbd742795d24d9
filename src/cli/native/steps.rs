//! The values of the steps that have several parts.

use std::ffi::CStr;

use crate::cli::values::{self, Parsed};
use crate::os::environment::leak_word;
use crate::os::text::{contains, number, split_once};
use crate::plan::{Command, StepAction};

pub fn change_mode(text: &'static [u8]) -> Parsed<StepAction> {
    const EXPECTED: &str = "give an octal mode and a path, as in 0700:/var/log/app";
    let (mode, path) = split_once(text, ":").ok_or(EXPECTED)?;
    let mode = mode.trim_ascii();
    let mode = number(mode.strip_prefix(b"0o").unwrap_or(mode), 8).filter(|&mode| mode <= 0o7777).ok_or(EXPECTED)?;
    Ok(StepAction::ChangeMode(mode as u32, values::path(path)?))
}

/// A path may have colons of its own. Then the one before a slash divides the two.
pub fn copy(text: &'static [u8], is_optional: bool) -> Parsed<StepAction> {
    let (first, second) = split_once(text, ":").ok_or("give two paths, as in /etc/a.crt:/run/a.crt")?;
    let colon = match split_once(text, ":/") {
        _ if !contains(second, ":") => first.len(),
        Some((source, rest)) if !contains(rest, ":/") => source.len(),
        _ => return Err("it is ambiguous which colon ends SOURCE; it must be the only one that a slash follows"),
    };
    let (source, destination) = (values::path(&text[..colon])?, values::path(&text[colon + 1..])?);
    Ok(StepAction::Copy { source, destination, is_optional })
}

pub fn helper(text: &[u8], searches_path: bool) -> Parsed<Command> {
    let words = split_words(text)?;
    match words.first().map(|program| program.to_bytes()) {
        None => Err("give a program and its arguments"),
        Some(program) if !program.starts_with(b"/") && !searches_path => {
            Err("the program must be an absolute path; write it in full, or add --search-path")
        }
        Some(_) => Ok(Command::new(words.leak())),
    }
}

/// White space ends a word, except between single or double quotes. Nothing else is special.
fn split_words(text: &[u8]) -> Parsed<Vec<&'static CStr>> {
    let mut words = Vec::new();
    let (mut word, mut open_quote) = (None::<Vec<u8>>, None);
    for &byte in text.iter().chain(b" ") {
        match open_quote {
            Some(quote) if byte == quote => open_quote = None,
            None if byte.is_ascii_whitespace() => words.extend(word.take().map(|word| leak_word(&word))),
            None if matches!(byte, b'\'' | b'"') => {
                open_quote = Some(byte);
                word.get_or_insert_default();
            }
            _ => word.get_or_insert_default().push(byte),
        }
    }
    if open_quote.is_none() { Ok(words) } else { Err("a quote is never closed") }
}
