//! Tells the words that are options from their values, and from the operands. It judges none of them.
//!
//! clap cannot say at which word it stopped. We need that to pass the command's words on untouched, to
//! give Go's flags their second dash, and to quote a rejected word as it was typed.

use std::ffi::CStr;

use super::grammar::{Grammar, Spec, Table};
use crate::os::environment::leak_word;
use crate::os::text::split_while;
use crate::plan::Words;

pub struct Scanner {
    pub grammar: &'static Grammar,
    pub options: Vec<&'static Spec>,
}

/// The words before the operands.
#[derive(Default)]
pub struct Head {
    /// As clap is to see them.
    pub words: Vec<&'static CStr>,
    /// Which of them are options, and not values.
    pub option_positions: Vec<usize>,
}

impl Scanner {
    pub fn of<Key>(table: &Table<Key>) -> Self {
        Self { grammar: table.grammar, options: table.options() }
    }

    /// Returns the head, and the words after it. Those may start with `--`.
    pub fn split(&self, words: Words) -> (Head, Words) {
        let (mut head, mut rest) = (Head::default(), words.iter());
        while let Some(&word) = rest.as_slice().first().filter(|word| is_option(word)) {
            rest.next();
            let word = self.with_second_dash(word);
            head.option_positions.push(head.words.len());
            head.words.push(word);
            if self.takes_next_word(word.to_bytes()) {
                head.words.extend(rest.next());
            }
        }
        (head, rest.as_slice())
    }

    /// Moves the options before the operands, as glibc's getopt does.
    pub fn permute(&self, mut words: Words) -> Words {
        let (mut options, mut operands) = (Vec::new(), vec![c"--"]);
        loop {
            let (head, rest) = self.split(words);
            options.extend(head.words);
            match rest {
                [operand, more @ ..] if *operand != c"--" => {
                    operands.push(operand);
                    words = more;
                }
                _ => return [&options, &operands, rest.get(1..).unwrap_or_default()].concat().leak(),
            }
        }
    }

    /// Whether this word is, or holds, the option that a clap error names.
    pub fn mentions(&self, word: &[u8], option: &[u8]) -> bool {
        match (word, option) {
            ([b'-', b'-', ..], _) => {
                let (name, value) = split_while(word, |&byte| byte != b'=');
                // clap gives the usual name of an option that has a value but takes none.
                let is_switch_with_value =
                    !value.is_empty() && self.find_long(&name[2..]).is_some_and(|known| known.value.is_empty());
                is_switch_with_value || (name == option && self.find_exact_long(&name[2..]).is_none())
            }
            ([b'-', bundle @ ..], [b'-', letter]) => self.letters_in(bundle).contains(letter),
            _ => false,
        }
    }

    fn with_second_dash(&self, word: &'static CStr) -> &'static CStr {
        let text = word.to_bytes();
        let is_go_flag = self.grammar.one_dash_prefixes.iter().any(|prefix| text.starts_with(prefix.as_bytes()));
        if is_go_flag && !text.starts_with(b"--") { leak_word(&[b"-", text].concat()) } else { word }
    }

    fn takes_next_word(&self, word: &[u8]) -> bool {
        match word.strip_prefix(b"--") {
            Some(name) => self.find_long(name).is_some_and(Spec::requires_value),
            None => {
                let letters = self.letters_in(&word[1..]);
                letters.len() == word.len() - 1 && letters.last().is_some_and(|&last| self.takes_value(last))
            }
        }
    }

    /// The options in a bundle such as `nw5`. The rest of it is the last one's value.
    fn letters_in<'b>(&self, bundle: &'b [u8]) -> &'b [u8] {
        bundle.iter().position(|&letter| self.takes_value(letter)).map_or(bundle, |last| &bundle[..=last])
    }

    fn takes_value(&self, letter: u8) -> bool {
        self.options.iter().any(|option| option.requires_value() && option.has_short(letter))
    }

    /// clap rejects an abbreviation that is ambiguous, so any match will do.
    fn find_long(&self, name: &[u8]) -> Option<&Spec> {
        let is_abbreviated = |option: &&Spec| option.longs().any(|long| long.as_bytes().starts_with(name));
        let mut abbreviated = self.options.iter().copied().filter(|_| self.grammar.allows_abbreviations);
        self.find_exact_long(name).or_else(|| abbreviated.find(is_abbreviated))
    }

    pub fn find_exact_long(&self, name: &[u8]) -> Option<&Spec> {
        self.options.iter().copied().find(|option| option.longs().any(|long| long.as_bytes() == name))
    }
}

pub fn is_option(word: &CStr) -> bool {
    matches!(word.to_bytes(), [b'-', _, ..]) && word != c"--"
}
