//! Runs clap over a command line, and returns the options in the order they were given.

use std::ffi::{CStr, OsString};

use clap::ArgMatches;
use clap::error::ErrorKind;

use super::options::{Grammar, OPERANDS, Opt};
use crate::files::path_of_word;
use crate::plan::Words;

pub struct Given {
    pub option: &'static Opt,
    pub value: &'static [u8],
}

pub struct Reading {
    /// Those before the rejected word, if there is one.
    pub options: Vec<Given>,
    /// Everything after the options, untouched.
    pub operands: Result<Words, Rejection>,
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
        self.kind == ErrorKind::UnknownArgument
    }

    pub fn problem(&self) -> &'static str {
        match self.kind {
            ErrorKind::InvalidValue => "missing value for option",
            ErrorKind::TooManyValues => "unexpected value in option",
            _ => "unknown option",
        }
    }
}

pub fn read(grammar: &Grammar, words: Words) -> Reading {
    let head = &words[..head_length(words)];
    let options = options_in_play(grammar, head);
    let parse = |words: Words, leniently| {
        let words = words.iter().map(|word| path_of_word(word).as_os_str());
        grammar.to_command(&options).ignore_errors(leniently).try_get_matches_from(words).map_err(|error| error.kind())
    };
    let (matches, operands) = match parse(head, false) {
        Ok(matches) => {
            let count = matches.get_raw(OPERANDS).map_or(0, |operands| operands.len());
            (matches, Ok(&words[head.len() - count..]))
        }
        Err(kind) => {
            // The shortest start that fails in this way ends in the word to blame. A value can only
            // be missing from the last word. This costs less than clap's `error-context` feature.
            let (mut passing, mut failing) = (0, head.len());
            while kind != ErrorKind::InvalidValue && failing - passing > 1 {
                let middle = passing.midpoint(failing);
                *(if parse(&head[..middle], false).err() == Some(kind) { &mut failing } else { &mut passing }) = middle;
            }
            (parse(&head[..failing], true).unwrap_or_default(), Err(Rejection { rest: &words[failing - 1..], kind }))
        }
    };
    Reading { options: in_order(&options, &matches), operands }
}

fn is_dashed(word: &CStr) -> bool {
    word.to_bytes().starts_with(b"-")
}

/// How many words clap needs to see: up to one that can be neither an option nor an option's
/// value. It would copy every one of the command's arguments several times.
fn head_length(words: Words) -> usize {
    let mut may_be_value = false;
    for (index, word) in words.iter().enumerate() {
        if !is_dashed(word) && !may_be_value {
            return index + 1;
        }
        may_be_value = is_dashed(word) && *word != c"--" && !word.to_bytes().contains(&b'=');
    }
    words.len()
}

/// Leaves out the options that no word could mean, because defining them is most of clap's work.
fn options_in_play(grammar: &Grammar, words: Words) -> Vec<&'static Opt> {
    let could_mean = |word: &[u8], option: &Opt| match word {
        [b'-', b'-', initial, ..] => option.longs().any(|long| long.as_bytes()[0] == *initial),
        [b'-', letters @ ..] => option.shorts().any(|short| letters.contains(&(short as u8))),
        _ => false,
    };
    grammar.options.iter().filter(|option| words.iter().any(|word| could_mean(word.to_bytes(), option))).collect()
}

fn in_order(options: &[&'static Opt], matches: &ArgMatches) -> Vec<Given> {
    let mut by_position: Vec<Option<Given>> = Vec::new();
    for &option in options {
        let (Some(positions), Some(values)) = (matches.indices_of(option.name()), matches.get_raw(option.name()))
        else {
            continue;
        };
        for (position, value) in positions.zip(values) {
            by_position.resize_with(by_position.len().max(position + 1), || None);
            by_position[position] = Some(Given { option, value: OsString::from(value).into_encoded_bytes().leak() });
        }
    }
    by_position.into_iter().flatten().collect()
}
