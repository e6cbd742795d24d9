//! Runs clap over a command line, and returns the options in the order they were given.

use std::ffi::CStr;
use std::mem::ManuallyDrop;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{ArgMatches, Id};

use super::grammar::{Needs, Spec, Table};
use super::values::{self, Parsed};
use super::words::{Head, Scanner};
use crate::os::files::path_of_word;
use crate::os::text::Shown;
use crate::plan::Words;
use crate::report::{self, Failure};

pub struct Given<Key> {
    pub key: Key,
    pub needs: Needs,
    pub option: &'static Spec,
    pub value: &'static [u8],
}

impl<Key> Given<Key> {
    /// Reads the value, and names the option if that fails.
    pub fn read<T>(&self, parse: fn(&[u8]) -> Parsed<T>) -> report::Result<T> {
        parse(self.value).map_err(|expected| values::invalid(self.option.name(), self.value, expected))
    }
}

pub struct Reading<Key> {
    /// Those before the rejected word, if there is one.
    pub options: Vec<Given<Key>>,
    pub operands: Result<Operands, Rejection>,
}

/// Everything after the options, untouched.
#[derive(Clone, Copy)]
pub struct Operands {
    pub words: Words,
    pub follow_double_dash: bool,
}

#[derive(Clone, Copy)]
pub struct Rejection {
    /// The command line from the rejected word on.
    pub rest: Words,
    kind: ErrorKind,
}

impl Rejection {
    pub fn word(&self) -> &'static [u8] {
        self.rest[0].to_bytes()
    }

    pub fn is_unknown(&self) -> bool {
        !matches!(self.kind, ErrorKind::InvalidValue | ErrorKind::TooManyValues)
    }

    pub fn to_failure(self) -> Failure {
        let problem = match self.kind {
            ErrorKind::InvalidValue => "missing value for option",
            ErrorKind::TooManyValues => "unexpected value in option",
            _ => "unknown option",
        };
        Failure::usage(format_args!("{problem} '{}'", Shown(self.word())))
    }
}

impl<Key: Copy + PartialEq> Reading<Key> {
    pub fn of(table: &Table<Key>, words: Words) -> Self {
        Self::with_keys(table, &Uses::of(&Scanner::of(table), words))
    }

    pub fn with_keys(table: &Table<Key>, uses: &Uses) -> Self {
        let mut options = Vec::new();
        for &Use { index, value, .. } in &uses.options {
            let row = table.row(index);
            options.push(Given { key: row.key, needs: row.needs, option: &row.option, value });
        }
        Self { options, operands: uses.operands }
    }

    pub fn has(&self, key: Key) -> bool {
        self.options.iter().any(|given| given.key == key)
    }
}

/// A `Reading` without its keys, for the code that serves several command lines.
pub struct Uses {
    options: Vec<Use>,
    pub operands: Result<Operands, Rejection>,
}

struct Use {
    /// On the command line.
    position: usize,
    /// In the table.
    index: usize,
    value: &'static [u8],
}

impl Uses {
    pub fn of(scanner: &Scanner, words: Words) -> Self {
        let (head, rest) = scanner.split(words);
        match parse(scanner, &head.words) {
            Ok(options) => {
                let follow_double_dash = rest.first() == Some(&c"--");
                let words = &rest[usize::from(follow_double_dash)..];
                Self { options, operands: Ok(Operands { words, follow_double_dash }) }
            }
            Err(error) => {
                let position = position_to_blame(scanner, &head, &error);
                let options = parse(scanner, &head.words[..position]).unwrap_or_default();
                Self { options, operands: Err(Rejection { rest: &words[position..], kind: error.kind() }) }
            }
        }
    }
}

fn parse(scanner: &Scanner, words: &[&CStr]) -> Result<Vec<Use>, clap::Error> {
    if words.is_empty() {
        return Ok(Vec::new());
    }
    let words = words.iter().map(|word| path_of_word(word).as_os_str());
    // Freeing the table's forty kilobytes piece by piece would make a start with options 3% slower.
    let mut definition = ManuallyDrop::new(scanner.grammar.to_command(&scanner.options));
    Ok(in_order(&scanner.options, &definition.try_get_matches_from_mut(words)?))
}

fn position_to_blame(scanner: &Scanner, head: &Head, error: &clap::Error) -> usize {
    let named = match error.get(ContextKind::InvalidArg) {
        Some(ContextValue::String(option)) => option.as_bytes(),
        _ => b"",
    };
    let is_to_blame = |&&position: &&usize| match head.words[position].to_str() {
        // A value can be missing only from the last word.
        _ if error.kind() == ErrorKind::InvalidValue => false,
        Ok(word) if word.is_ascii() => scanner.mentions(word.as_bytes(), named),
        // clap cannot quote such a word exactly.
        _ => !named.is_ascii() || scanner.mentions(head.words[position].to_bytes(), named),
    };
    *head.option_positions.iter().find(is_to_blame).or(head.option_positions.last()).unwrap_or(&0)
}

fn in_order(options: &[&'static Spec], matches: &ArgMatches) -> Vec<Use> {
    let mut uses = Vec::new();
    for id in matches.ids().map(Id::as_str) {
        let index = options.iter().position(|option| option.spellings == id);
        let (Some(index), Some(positions), Some(values)) = (index, matches.indices_of(id), matches.get_raw(id)) else {
            unreachable!("clap matched an option that is not in the table");
        };
        for (position, value) in positions.zip(values) {
            uses.push(Use { position, index, value: value.as_encoded_bytes().to_vec().leak() });
        }
    }
    uses.sort_unstable_by_key(|given| given.position);
    uses
}
