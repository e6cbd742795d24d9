//! Help and version texts. clap's own renderer would add more to the binary than the texts do.

use super::grammar::{BOOL, Grammar, Spec, Table};
use crate::os::text::Shown;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The copyright notices of all that is linked in, and the names of their licences.
pub const LICENCES: &str = include_str!("licences.txt");

/// scripts/release names the commit that it builds.
pub fn version() -> String {
    match option_env!("FLOCKINIT_COMMIT") {
        Some(commit) => format!("flockinit {VERSION} (commit {commit})\n"),
        None => format!("flockinit {VERSION}\n"),
    }
}

/// docker and podman read their init's version in this form.
pub fn version_as_tini() -> String {
    format!("tini version {VERSION}_flockinit\n")
}

pub fn summary<Key>(table: &Table<Key>) -> String {
    let mut text = introduction(table.grammar);
    for (heading, rows) in table.groups {
        add_section(&mut text, heading, "");
        for row in *rows {
            add_option(&mut text, &row.option);
        }
    }
    text
}

fn introduction(grammar: &Grammar) -> String {
    let mut text = format!("{}\n", grammar.about);
    add_section(&mut text, "Usage", grammar.usage);
    text
}

fn add_option(text: &mut String, option: &Spec) {
    let mut forms = String::new();
    for spelling in option.each_spelling() {
        forms += if forms.is_empty() { "" } else { ", " };
        forms += spelling;
    }
    let (separator, value) = if option.value == BOOL { ("", "[=BOOL]") } else { (" ", option.value) };
    *text += &format!("  {:<31} {}\n", format!("{forms}{separator}{value}"), option.help);
}

pub fn add_section(text: &mut String, heading: &str, lines: &str) {
    *text += &format!("\n{heading}:\n");
    for line in lines.as_bytes().split(|&byte| byte == b'\n').filter(|line| !line.is_empty()) {
        *text += &format!("  {}\n", Shown(line));
    }
}
