//! Command lines that work, and so must go on working, but that hardly mean what was meant.

use super::table::Key;
use crate::cli::grammar::BOOL;
use crate::cli::reader::{Given, Reading};
use crate::cli::values;
use crate::os::files::{bytes_of, path_of};
use crate::os::text::{Seconds, Shown, contains, split_while};
use crate::plan::{LockTarget, Plan};
use crate::report::About;

pub fn about(reading: &Reading<Key>, plan: &Plan) -> Vec<(About, String)> {
    let mut warnings = Vec::new();
    let mut note = |warning: Option<_>| warning.into_iter().for_each(|warning| warnings.push(warning));
    for given in &reading.options {
        note(about_option(given));
    }
    note(about_lock(reading.options.last(), plan));
    warnings
}

fn about_lock(last_option: Option<&Given<Key>>, plan: &Plan) -> Option<(About, String)> {
    let LockTarget::Path(path, _) = plan.lock.as_ref()?.target else { return None };
    let text = bytes_of(path);
    let oddity = match last_option.filter(|given| given.option.value == BOOL && values::boolean(text).is_ok()) {
        Some(given) => &format!("looks like a value; write {}={}", given.option.name(), Shown(text)),
        None => oddity_in(text)?,
    };
    Some((About::Lock(path), format!("the lock path '{}' {oddity}", Shown(text))))
}

fn about_option(given: &Given<Key>) -> Option<(About, String)> {
    let (name, value) = (given.option.name(), given.value);
    let (about, oddity) = match given.key {
        Key::LogFileAge => (About::Nothing, &*oddity_in_age(value)?),
        Key::LogFile | Key::TerminationLog | Key::EnvFile | Key::Mkdir | Key::Touch | Key::Remove => {
            (About::File(path_of(value)), oddity_in(value)?)
        }
        Key::Chmod | Key::Copy | Key::CopyIfExists | Key::Holder => (About::Nothing, oddity_in(value)?),
        // A helper's words may be a script for a shell.
        Key::WaitFor if !contains(&value.to_ascii_lowercase(), "exec:") => (About::Nothing, oddity_in(value)?),
        _ => return None,
    };
    Some((about, format!("{name} '{}' {oddity}", Shown(value))))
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

/// People who write `1M` or `30` for a log's age mean months and days.
fn oddity_in_age(age: &[u8]) -> Option<String> {
    let length = values::duration_unless_zero(age).ok()??;
    let unit = split_while(age.trim_ascii(), |byte| b"+.0123456789 ".contains(byte)).1;
    matches!(unit, b"" | b"M").then(|| format!("is read as {}; for days, write a unit, as in 30d", Seconds(length)))
}
