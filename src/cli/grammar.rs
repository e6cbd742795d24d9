//! The shape of a command line's table. The tables feed the parser, the help, the man page and the
//! completions, so they and this file use nothing else from the crate.

use clap::builder::ValueParser;
use clap::{Arg, ArgAction, Command};

/// The value of a switch in Go's style, which is optional and needs an `=`.
pub const BOOL: &str = "BOOL";

/// `Key` names each option of one command line.
pub struct Table<Key: 'static> {
    pub grammar: &'static Grammar,
    /// Headings, and the options under them.
    pub groups: &'static [(&'static str, &'static [Row<Key>])],
}

pub struct Grammar {
    pub name: &'static str,
    pub about: &'static str,
    /// One form a line.
    pub usage: &'static str,
    pub allows_abbreviations: bool,
    /// A word that starts with one of these is a long option with one dash, as in Go.
    pub one_dash_prefixes: &'static [&'static str],
}

pub struct Row<Key> {
    pub key: Key,
    /// What the option would have no effect without. One that needs nothing goes with every form.
    pub needs: Needs,
    pub option: Spec,
}

pub struct Spec {
    /// Each spelling, with its dashes. The first long one names the option in messages.
    pub spellings: &'static str,
    /// The name of its value, or empty if it takes none.
    pub value: &'static str,
    pub help: &'static str,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    /// A run, as opposed to a form such as `--check`. Each of the others implies this one.
    Run,
    Supervisor,
    Command,
    Lock,
    LogFile,
}

/// A set, with one bit for each `Need`.
#[derive(Clone, Copy)]
pub struct Needs(u8);

impl Needs {
    const fn of(needs: &[Need]) -> Self {
        match needs {
            [] => Self(0),
            [first, rest @ ..] => Self(1 << *first as u8 | Self::of(rest).0),
        }
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn contains(self, need: Need) -> bool {
        self.0 & 1 << need as u8 != 0
    }
}

pub const fn row<Key>(
    key: Key,
    spellings: &'static str,
    value: &'static str,
    needs: &'static [Need],
    help: &'static str,
) -> Row<Key> {
    Row { key, needs: Needs::of(needs), option: Spec { spellings, value, help } }
}

impl<Key> Table<Key> {
    pub fn options(&self) -> Vec<&'static Spec> {
        let mut options = Vec::new();
        for (_, rows) in self.groups {
            for row in *rows {
                options.push(&row.option);
            }
        }
        options
    }

    /// `index` is a position in `options`.
    pub fn row(&self, mut index: usize) -> &'static Row<Key> {
        for (_, rows) in self.groups {
            match rows.get(index) {
                Some(row) => return row,
                None => index -= rows.len(),
            }
        }
        unreachable!()
    }
}

impl Grammar {
    /// The clap definition. It has no operands, because those are the command's and reach it untouched.
    // Inlined, its large temporaries would stay on the stack while clap parses, and cost a start more pages.
    #[inline(never)]
    pub fn to_command(&self, options: &[&Spec]) -> Command {
        Command::new(self.name)
            .no_binary_name(true)
            .disable_help_flag(true)
            .infer_long_args(self.allows_abbreviations)
            .args(options.iter().copied())
    }
}

impl Spec {
    pub fn each_spelling(&self) -> impl Iterator<Item = &'static str> {
        self.spellings.split_ascii_whitespace()
    }

    pub fn longs(&self) -> impl Iterator<Item = &'static str> {
        self.each_spelling().filter_map(|spelling| spelling.strip_prefix("--"))
    }

    pub fn has_short(&self, letter: u8) -> bool {
        self.each_spelling().any(|spelling| spelling.as_bytes() == [b'-', letter])
    }

    /// The spelling for messages.
    pub fn name(&self) -> &'static str {
        self.each_spelling().find(|spelling| spelling.starts_with("--")).unwrap_or(self.spellings)
    }

    /// Whether the next word is its value, if none is attached.
    pub fn requires_value(&self) -> bool {
        !matches!(self.value, "" | BOOL)
    }
}

/// Each use is kept, with its position, so that callers can let the last one win.
impl From<&Spec> for Arg {
    fn from(option: &Spec) -> Self {
        let mut arg = Arg::new(option.spellings);
        for spelling in option.each_spelling() {
            arg = match *spelling.as_bytes() {
                [_, letter] if arg.get_short().is_none() => arg.short(char::from(letter)),
                [_, letter] => arg.visible_short_alias(char::from(letter)),
                _ if arg.get_long().is_none() => arg.long(&spelling[2..]),
                _ => arg.visible_alias(&spelling[2..]),
            };
        }
        let (value_count, implied_value) = match option.value {
            "" => (0..=0, Some("")),
            BOOL => (0..=1, Some("true")),
            _ => (1..=1, None),
        };
        arg.action(ArgAction::Append)
            .value_parser(ValueParser::os_string())
            .num_args(value_count)
            .default_missing_value(implied_value)
            .require_equals(option.value == BOOL)
            .allow_hyphen_values(implied_value.is_none())
    }
}
