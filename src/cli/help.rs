//! Help and version texts. clap's own renderer would add more to the binary than the texts do.

use super::grammar::{BOOL, Grammar, Spec, Table};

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
    let mut text = introduction(&table.grammar);
    for (heading, rows) in table.groups {
        text += &section(heading, &rows.iter().fold(String::new(), |lines, row| lines + &line_for(&row.option)));
    }
    text
}

fn introduction(grammar: &Grammar) -> String {
    format!("{}\n{}", grammar.about, section("Usage", grammar.usage))
}

fn line_for(option: &Spec) -> String {
    let forms = option.spellings.split_ascii_whitespace().collect::<Vec<_>>().join(", ");
    let forms = if option.value == BOOL { forms + "[=BOOL]" } else { forms + " " + option.value };
    format!("{forms:<31} {}\n", option.help)
}

pub fn section(heading: &str, lines: &str) -> String {
    lines.lines().fold(format!("\n{heading}:\n"), |text, line| text + "  " + line + "\n")
}
