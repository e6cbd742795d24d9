//! Runs clap over a command line, and returns the options in the order they were given.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use clap::ArgMatches;
use clap::error::ErrorKind;

use super::grammar::{OPERANDS, Row, Table};
use super::values::{self, Parsed};
use crate::plan::{Plan, Redacted, Request};
use crate::report::{self, Failure, Reporting, Subject};

/// All that a command line comes to.
pub struct Invocation {
    /// This is known even if the command line is wrong, so that the error is reported as was asked.
    pub reporting: Reporting,
    /// About a command line that works, but is unlikely to mean what was meant.
    pub warnings: Vec<(Subject, String)>,
    pub request: report::Result<Request>,
}

impl Invocation {
    pub fn new(reporting: Reporting, request: report::Result<Request>) -> Self {
        Self { reporting, warnings: Vec::new(), request }
    }

    pub fn plan(&self) -> Option<&Plan> {
        if let Ok(Request::Run(plan) | Request::DryRun(plan)) = &self.request { Some(plan) } else { None }
    }
}

/// One use of an option.
pub struct Given<Key: 'static> {
    pub row: &'static Row<Key>,
    pub value: Vec<u8>,
}

impl<Key> Given<Key> {
    pub fn name(&self) -> &'static str {
        self.row.name()
    }

    /// Reads the value, and names the option if that fails.
    pub fn read<T>(&self, parse: impl Fn(&[u8]) -> Parsed<T>) -> report::Result<T> {
        parse(&self.value).map_err(|expected| values::invalid(self.name(), &self.value, expected))
    }
}

pub struct Reading<Key: 'static> {
    /// Those before the rejected word, if there is one.
    pub options: Vec<Given<Key>>,
    /// Everything after the options, untouched.
    pub operands: Result<Vec<OsString>, Rejection>,
}

pub struct Rejection {
    /// The command line from the rejected word on.
    pub rest: Vec<OsString>,
    kind: ErrorKind,
}

impl Rejection {
    pub fn word(&self) -> &[u8] {
        self.rest[0].as_bytes()
    }

    pub fn is_unknown(&self) -> bool {
        !matches!(self.kind, ErrorKind::InvalidValue | ErrorKind::TooManyValues)
    }

    pub fn to_failure(&self) -> Failure {
        let problem = match self.kind {
            ErrorKind::InvalidValue => "missing value for option",
            ErrorKind::TooManyValues => "unexpected value in option",
            _ => "unknown option",
        };
        Failure::usage(format!("{problem} '{}'", Redacted::word(self.word())))
    }
}

impl<Key: PartialEq> Reading<Key> {
    pub fn of(table: &Table<Key>, words: &[OsString]) -> Self {
        Self::by(table, table.to_command(), words)
    }

    /// Takes options from among the operands too, as glibc's getopt does.
    pub fn permuted(table: &Table<Key>, words: &[OsString]) -> Self {
        Self::by(table, table.to_command().mut_arg(OPERANDS, |operands| operands.trailing_var_arg(false)), words)
    }

    fn by(table: &Table<Key>, mut definition: clap::Command, typed: &[OsString]) -> Self {
        let words = with_second_dashes(table, typed);
        let mut parse_first = |count: usize| definition.try_get_matches_from_mut(&words[..count]);
        let kind = match parse_first(words.len()) {
            Ok(matches) => {
                let operands = matches.get_raw(OPERANDS).into_iter().flatten().map(OsStr::to_owned).collect();
                return Self { options: in_order(table, &matches), operands: Ok(operands) };
            }
            Err(error) => error.kind(),
        };
        // clap cannot say at which word it stopped. That is the last one of the shortest start of the line that
        // it rejects. A start that only lacks a value is fine, unless it is the whole line.
        let counts: Vec<_> = (1..words.len()).collect();
        let position = counts.partition_point(|&count| {
            parse_first(count).err().is_none_or(|error| error.kind() == ErrorKind::InvalidValue)
        });
        let options = parse_first(position).map(|matches| in_order(table, &matches)).unwrap_or_default();
        Self { options, operands: Err(Rejection { rest: typed[position..].to_vec(), kind }) }
    }

    pub fn has(&self, key: Key) -> bool {
        self.options.iter().any(|given| given.row.key == key)
    }

    /// The word just before the operands, in the line that this was read from.
    pub fn word_before_operands<'a>(&self, words: &'a [OsString]) -> Option<&'a OsString> {
        words.iter().nth_back(self.operands.as_ref().ok()?.len())
    }
}

fn in_order<Key>(table: &Table<Key>, matches: &ArgMatches) -> Vec<Given<Key>> {
    let mut uses = Vec::new();
    for row in matches.ids().filter_map(|name| table.find(name.as_str().as_bytes())) {
        let (positions, values) = (matches.indices_of(row.name()), matches.get_raw(row.name()));
        for (position, value) in positions.into_iter().flatten().zip(values.into_iter().flatten()) {
            uses.push((position, Given { row, value: value.as_bytes().to_vec() }));
        }
    }
    uses.sort_unstable_by_key(|(position, _)| *position);
    uses.into_iter().map(|(_, given)| given).collect()
}

/// Gives Go's flags the second dash that clap needs. Values and operands stay as they are.
fn with_second_dashes<Key>(table: &Table<Key>, typed: &[OsString]) -> Vec<OsString> {
    let mut words = typed.to_vec();
    let mut rest = words.iter_mut();
    while let Some(word) = rest.next().filter(|word| is_option(word)) {
        let text = word.as_bytes();
        if !text.starts_with(b"--") && table.one_dash_prefixes.iter().any(|prefix| text.starts_with(prefix.as_bytes()))
        {
            *word = OsString::from_vec([b"-", text].concat());
        }
        if takes_next_word(table, word.as_bytes()) {
            rest.next();
        }
    }
    words
}

fn takes_next_word<Key>(table: &Table<Key>, word: &[u8]) -> bool {
    let requires_value = |spelling: &[u8]| table.find(spelling).is_some_and(Row::requires_value);
    match word {
        [b'-', b'-', ..] => requires_value(word),
        // In a bundle such as `-nw5`, what follows the first letter that takes a value is that value.
        _ => word.iter().position(|&letter| requires_value(&[b'-', letter])) == Some(word.len() - 1),
    }
}

pub fn is_option(word: &OsStr) -> bool {
    matches!(word.as_bytes(), [b'-', _, ..]) && word != "--"
}
