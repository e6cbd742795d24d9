//! Turns each program's clap definition into a man page and completions.

use std::io::{Result, Write};

use clap::{Arg, Command, ValueHint};
use clap_complete::{Generator, Shell};
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};

use crate::cli::grammar::{OPERANDS, Table};
use crate::cli::{export, init};

/// Each file's name and content.
type Files = Vec<(String, Vec<u8>)>;

pub fn manuals() -> Result<Files> {
    let mut files = manuals_of(&init::TABLE, &init::SECTIONS, "LOCK, then COMMAND and its arguments")?;
    files.extend(manuals_of(&export::TABLE, &export::SECTIONS, "DIR, then each PATH")?);
    Ok(files)
}

fn manuals_of<Key>(table: &Table<Key>, sections: &[(&str, &str)], operands: &'static str) -> Result<Files> {
    let (name, command) = (table.name, described_command(table, operands));
    let mut files = vec![(format!("{name}.1"), man_page(command.clone(), table.usage, sections)?)];
    for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut command.clone(), name, &mut script);
        files.push((shell.file_name(name), script));
    }
    Ok(files)
}

/// The parser's own definition, with the texts that parsing has no use for.
fn described_command<Key>(table: &Table<Key>, operands: &'static str) -> Command {
    let command =
        table.to_command().mut_arg(OPERANDS, |arg| arg.hide(false).value_hint(ValueHint::AnyPath).help(operands));
    let command = command.about(table.about).version(env!("CARGO_PKG_VERSION")).disable_version_flag(true);
    table.rows().fold(command, |command, row| {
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

fn man_page(command: Command, usage: &str, sections: &[(&str, &str)]) -> Result<Vec<u8>> {
    let man = Man::new(command.mut_args(with_aliases_in_help));
    let mut page = Vec::new();
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    write_section("Synopsis", usage, &mut page)?;
    man.render_options_section(&mut page)?;
    for (heading, lines) in sections {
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
