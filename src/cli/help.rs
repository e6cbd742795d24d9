//! Help and version texts. clap's own renderer would add more to the binary than the texts do.

use std::fmt::Write;

use super::options::{BOOL, Grammar, NATIVE_SECTIONS};

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn version() -> String {
    format!("flockinit {VERSION}\n")
}

pub fn flock_version() -> String {
    format!("flock from {}", version())
}

pub fn summary(grammar: &Grammar) -> String {
    let mut options = String::new();
    for option in grammar.options {
        let mut forms = String::new();
        for spelling in option.spellings.split_ascii_whitespace() {
            let _ = write!(forms, "{}{spelling}", if forms.is_empty() { "" } else { ", " });
        }
        let _ = match option.value {
            BOOL => writeln!(options, "{:<31} {}", forms + "[=BOOL]", option.help),
            value => writeln!(options, "{:<31} {}", forms + " " + value, option.help),
        };
    }
    format!("{}\n{}{}", grammar.about, section("Usage", grammar.usage), section("Options", &options))
}

pub fn full(grammar: &Grammar) -> String {
    NATIVE_SECTIONS.iter().fold(summary(grammar), |text, (heading, lines)| text + &section(heading, lines))
}

fn section(heading: &str, lines: &str) -> String {
    lines.lines().fold(format!("\n{heading}:\n"), |text, line| text + "  " + line + "\n")
}
