//! The shape of a command line's table, and its clap definition. The tables also feed the man page and
//! the completions, so they and this file use nothing else from the crate.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use clap::builder::ValueParser;
use clap::{Arg, ArgAction, Command};

/// The value of a switch in Go's style, which is optional and needs an `=`.
pub const BOOL: &str = "BOOL";
/// clap's name for all that follows the options.
pub const OPERANDS: &str = "OPERANDS";

/// `Key` names each option of one command line.
pub struct Table<Key: 'static> {
    pub name: &'static str,
    pub about: &'static str,
    /// One form a line.
    pub usage: &'static str,
    pub allows_abbreviations: bool,
    /// A word that starts with one of these is a long option with one dash, as in Go.
    pub one_dash_prefixes: &'static [&'static str],
    /// Headings, and the options under them.
    pub groups: &'static [(&'static str, &'static [Row<Key>])],
}

pub struct Row<Key> {
    pub key: Key,
    /// Each spelling, with its dashes.
    pub spellings: &'static [&'static str],
    /// The name of its value, or empty if it takes none.
    pub value: &'static str,
    /// What the option would have no effect without. One that needs nothing goes with every form.
    pub needs: &'static [Need],
    pub help: &'static str,
    /// Any part of such a value may be a secret. We cannot tell which in one that did not parse, so none is shown.
    pub may_hold_secret: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    /// A run, as opposed to a form such as `--check`. Each of the others implies this one.
    Run,
    Supervisor,
    Command,
    Lock,
    /// With `Lock`.
    ExclusiveLock,
    Revision,
    LogFile,
}

pub const fn row<Key>(
    key: Key,
    spellings: &'static [&str],
    value: &'static str,
    needs: &'static [Need],
    help: &'static str,
) -> Row<Key> {
    Row { key, spellings, value, needs, help, may_hold_secret: false }
}

impl<Key> Table<Key> {
    pub fn rows(&self) -> impl Iterator<Item = &'static Row<Key>> {
        self.groups.iter().flat_map(|(_, rows)| *rows)
    }

    pub fn find(&self, spelling: &[u8]) -> Option<&'static Row<Key>> {
        self.rows().find(|row| row.spellings.iter().any(|known| known.as_bytes() == spelling))
    }

    pub fn to_command(&self) -> Command {
        self.to_command_with(|_| true)
    }

    /// Leaves out the options that these words cannot name. Each costs clap memory that a supervisor would keep.
    pub fn to_command_for(&self, words: &[OsString]) -> Command {
        self.to_command_with(|row| words.iter().any(|word| row.may_be_named_by(word.as_bytes())))
    }

    /// The first operand ends the options.
    fn to_command_with(&self, is_wanted: impl Fn(&Row<Key>) -> bool) -> Command {
        let mut command = Command::new(self.name)
            .no_binary_name(true)
            .disable_help_flag(true)
            .infer_long_args(self.allows_abbreviations);
        for (heading, rows) in self.groups {
            command =
                command.args(rows.iter().filter(|row| is_wanted(row)).map(|row| row.to_arg().help_heading(heading)));
        }
        let operands = Arg::new(OPERANDS).value_parser(ValueParser::os_string()).action(ArgAction::Append);
        command.arg(operands.num_args(1..).trailing_var_arg(true).hide(true))
    }

    pub fn help(&self) -> String {
        let described =
            self.rows().fold(self.to_command(), |command, row| command.mut_arg(row.name(), |arg| row.describe(arg)));
        described.about(self.about).override_usage(self.usage.replace('\n', "\n       ")).render_help().to_string()
    }

    /// The help, followed by sections that each have a heading and some lines.
    pub fn help_with(&self, sections: &[(&str, &str)]) -> String {
        let indented = |(heading, lines): &(&str, &str)| format!("\n{heading}:\n  {}\n", lines.replace('\n', "\n  "));
        self.help() + &String::from_iter(sections.iter().map(indented))
    }
}

impl<Key> Row<Key> {
    pub const fn with_secret_value(mut self) -> Self {
        self.may_hold_secret = true;
        self
    }

    /// In full, abbreviated, or as a letter in a bundle such as `-nw5`.
    fn may_be_named_by(&self, word: &[u8]) -> bool {
        let name = word.split(|&byte| byte == b'=').next().unwrap_or(word);
        self.spellings.iter().any(|spelling| match (word, spelling.as_bytes()) {
            (b"--", _) => false,
            ([b'-', b'-', ..], spelling) => spelling.starts_with(name),
            ([b'-', letters @ ..], [_, letter]) => letters.contains(letter),
            _ => false,
        })
    }

    /// The spelling for messages, which is the first long one.
    pub fn name(&self) -> &'static str {
        self.spellings.iter().find(|spelling| spelling.starts_with("--")).unwrap_or(&self.spellings[0])
    }

    /// Whether the next word is its value, if none is attached.
    pub fn requires_value(&self) -> bool {
        !matches!(self.value, "" | BOOL)
    }

    /// Adds the texts that parsing has no use for.
    pub fn describe(&self, arg: Arg) -> Arg {
        if self.value.is_empty() { arg.help(self.help) } else { arg.help(self.help).value_name(self.value) }
    }

    /// Each use is kept, with its position, so that callers can let the last one win.
    fn to_arg(&self) -> Arg {
        let mut arg = Arg::new(self.name());
        for spelling in self.spellings {
            arg = match *spelling.as_bytes() {
                [_, letter] if arg.get_short().is_none() => arg.short(char::from(letter)),
                [_, letter] => arg.visible_short_alias(char::from(letter)),
                _ if arg.get_long().is_none() => arg.long(&spelling[2..]),
                _ => arg.visible_alias(&spelling[2..]),
            };
        }
        let (value_count, implied_value) = match self.value {
            "" => (0..=0, Some("")),
            BOOL => (0..=1, Some("true")),
            _ => (1..=1, None),
        };
        arg.action(ArgAction::Append)
            .value_parser(ValueParser::os_string())
            .num_args(value_count)
            .default_missing_value(implied_value)
            .require_equals(self.value == BOOL)
            .allow_hyphen_values(self.requires_value())
    }
}
