//! Turns the native command line's clap definition into a man page and completions.

use std::io::{Result, Write};

use clap::{Arg, Command, ValueHint};
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};

use crate::cli::grammar::OPERANDS;
use crate::cli::table::{SECTIONS, TABLE};

/// Each file's name and content.
pub fn manuals() -> Result<Vec<(&'static str, Vec<u8>)>> {
    let mut files = vec![("flockinit.1", man_page()?)];
    for (name, shell) in [("flockinit.bash", Shell::Bash), ("_flockinit", Shell::Zsh), ("flockinit.fish", Shell::Fish)]
    {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut described_command(), TABLE.name, &mut script);
        files.push((name, script));
    }
    Ok(files)
}

/// The parser's own definition, with the texts that parsing has no use for.
fn described_command() -> Command {
    let operands =
        |arg: Arg| arg.hide(false).value_hint(ValueHint::AnyPath).help("LOCK, then COMMAND and its arguments");
    let command = TABLE.to_command().mut_arg(OPERANDS, operands);
    let command = command.about(TABLE.about).version(env!("CARGO_PKG_VERSION")).disable_version_flag(true);
    TABLE.rows().fold(command, |command, row| {
        command.mut_arg(row.name(), |arg| match row.value {
            "" => row.describe(arg),
            "PATH" | "LOCK" => row.describe(arg).value_hint(ValueHint::AnyPath),
            _ => row.describe(arg).value_hint(ValueHint::Other),
        })
    })
}

/// clap_mangen leaves aliases out.
fn with_aliases_in_help(arg: Arg) -> Arg {
    let aliases = arg.get_visible_aliases().unwrap_or_default();
    let mentions: String = aliases.iter().map(|alias| format!(". Also --{alias}")).collect();
    let help = format!("{}{mentions}", arg.get_help().cloned().unwrap_or_default());
    arg.help(help)
}

fn man_page() -> Result<Vec<u8>> {
    let man = Man::new(described_command().mut_args(with_aliases_in_help));
    let mut page = Vec::new();
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    write_section("Synopsis", TABLE.usage, &mut page)?;
    man.render_options_section(&mut page)?;
    for (heading, lines) in SECTIONS {
        write_section(heading, lines, &mut page)?;
    }
    Ok(page)
}

fn write_section(heading: &str, lines: &str, page: &mut dyn Write) -> Result<()> {
    let mut section = Roff::new();
    section.control("SH", [heading.to_uppercase().as_str()]).control("nf", []);
    for line in lines.lines() {
        section.text([roman(line)]);
    }
    section.control("fi", []).to_writer(page)
}
