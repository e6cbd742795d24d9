//! Runs clap over a command line, and returns the options in the order they were given.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use clap::ArgMatches;
use clap::error::ErrorKind;

use super::grammar::{OPERANDS, Row, Table};
use super::values::{self, Parsed};
use crate::plan::{self, Plan, Redacted, Request};
use crate::report::{self, Failure, Reporting, Subject};

/// All that a command line comes to.
pub struct Invocation<Request = plan::Request> {
    /// This is known even if the command line is wrong, so that the error is reported as was asked.
    pub reporting: Reporting,
    /// About a command line that works, but is unlikely to mean what was meant.
    pub warnings: Vec<(Subject, String)>,
    pub request: report::Result<Request>,
}

impl<Request> Invocation<Request> {
    pub fn new(reporting: Reporting, request: report::Result<Request>) -> Self {
        Self { reporting, warnings: Vec::new(), request }
    }
}

impl Invocation {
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
        parse(&self.value).map_err(|expected| self.invalid(expected))
    }

    pub fn invalid(&self, expected: &str) -> Failure {
        if self.row.may_hold_secret {
            Failure::usage(format!("invalid value for {}: {expected}", self.name()))
        } else {
            values::invalid(self.name(), &self.value, expected)
        }
    }

    /// An option that lacks its value takes the next word for it.
    pub fn check_is_no_option(&self) -> Parsed<()> {
        if self.value.starts_with(b"--") { Err("that is an option, so the value is missing") } else { Ok(()) }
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
    pub fn of(table: &Table<Key>, typed: &[OsString]) -> Self {
        let words = with_second_dashes(table, typed);
        Self::by(table, table.to_command_for(&words), &words, typed)
    }

    /// Takes options from among the operands too, as glibc's getopt does.
    pub fn permuted(table: &Table<Key>, typed: &[OsString]) -> Self {
        let words = with_second_dashes(table, typed);
        let definition = table.to_command_for(&words).mut_arg(OPERANDS, |operands| operands.trailing_var_arg(false));
        Self::by(table, definition, &words, typed)
    }

    /// `words` is what was `typed`, as clap needs it.
    fn by(table: &Table<Key>, mut definition: clap::Command, words: &[OsString], typed: &[OsString]) -> Self {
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

#[test]
fn leaving_out_the_options_that_a_line_cannot_name_changes_no_reading() {
    use super::grammar::{BOOL, row};
    const ROWS: &[Row<u8>] = &[
        row(0, &["-n", "--nonblock", "--nb"], "", &[], ""),
        row(1, &["--no-fork", "-F"], "", &[], ""),
        row(2, &["-w", "--wait"], "TIME", &[], ""),
        row(3, &["--also"], BOOL, &[], ""),
    ];
    const WORDS: &str =
        "-n -Fn -nw -w5 -x -xn --n --no --non --nb --nb=1 --wait --wait=-n --w --also --also=x --= -- - a";
    let summary = |reading: Reading<u8>| {
        let options = Vec::from_iter(reading.options.into_iter().map(|given| (given.row.key, given.value)));
        (options, reading.operands.map_err(|rejection| (rejection.kind, rejection.rest)))
    };
    let (words, mut random) = (Vec::from_iter(WORDS.split(' ')), fastrand::Rng::with_seed(1));
    for round in 0..2000 {
        let allows_abbreviations = round % 2 == 0;
        let table = Table {
            name: "",
            about: "",
            usage: "",
            allows_abbreviations,
            one_dash_prefixes: &[],
            groups: &[("", ROWS)],
        };
        let line = Vec::from_iter((0..random.usize(..5)).map(|_| OsString::from(words[random.usize(..words.len())])));
        let with_all = Reading::by(&table, table.to_command(), &line, &line);
        assert_eq!(summary(Reading::of(&table, &line)), summary(with_all), "{line:?}");
    }
}
