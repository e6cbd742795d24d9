//! The lines of an env file, as Docker, systemd and shells write them. Nothing is expanded, and a line that could mean
//! two values is refused.

use bstr::ByteSlice;

use super::shell_word::{self, NEEDS_SHELL, Split, Writer, starts_expansion};
use crate::os::text::{Shown, split_while};

pub type Assignment = (Vec<u8>, Vec<u8>);

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const TYPOGRAPHIC_QUOTES: &str = "\u{2018}\u{2019}\u{201a}\u{201b}\u{201c}\u{201d}\u{201e}\u{201f}\u{ab}\u{bb}\u{2039}\u{203a}\u{300c}\u{300e}\u{301d}\u{ff02}\u{ff07}";

#[derive(Default)]
pub struct EnvFile {
    pub assignments: Vec<Assignment>,
    /// Names with no value, which leave the inherited one.
    pub bare_names: Vec<Vec<u8>>,
}

pub fn parse(content: &[u8]) -> Result<EnvFile, String> {
    // A lone carriage return ends a line too, but not between quotes.
    let text = decode(content)
        .ok_or("it starts as UTF-16, but is not that throughout; save it as UTF-8")?
        .replace("\r\n", "\n");
    let (mut rest, mut file) = (text.as_slice(), EnvFile::default());
    let line_end = if text.contains(&b'\n') { b'\n' } else { b'\r' };
    while !rest.is_empty() {
        let start = rest;
        let line_number = || text[..text.len() - start.len()].split(|&byte| byte == line_end).count();
        // Each of several files that were joined may start with a mark.
        rest = skip_blanks(rest.strip_prefix(BYTE_ORDER_MARK).unwrap_or(rest));
        if !ends_line(rest) && !rest.starts_with(b";") {
            let malformed = || format!("line {} is not of the form KEY=VALUE", line_number());
            let (shell_flags, after_keyword) = split_keyword(rest).unzip();
            let (key, after) = split_name(after_keyword.unwrap_or(rest)).ok_or_else(malformed)?;
            match skip_blanks(after) {
                [b'=', written @ ..] => {
                    let split =
                        shell_flags.map_or_else(|| split_value(written), |flags| split_exported(flags, key, after));
                    let (value, after) = split
                        .and_then(check_for_nul)
                        .map_err(|reason| format!("line {} ({}) {reason}", line_number(), Shown(key)))?;
                    file.assignments.push((key.to_vec(), value));
                    rest = after;
                }
                after if ends_line(after) => file.bare_names.push(key.to_vec()),
                _ => return Err(malformed()),
            }
        }
        rest = next_line(rest);
    }
    Ok(file)
}

/// Windows PowerShell saves UTF-16. Other bytes stay as they are.
fn decode(content: &[u8]) -> Option<Vec<u8>> {
    let unit = match content {
        [0xff, 0xfe, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] => u16::from_be_bytes,
        _ => return Some(content.to_vec()),
    };
    let (pairs, []) = content.as_chunks() else { return None };
    Some(String::from_utf16(&pairs.iter().map(|&pair| unit(pair)).collect::<Vec<_>>()).ok()?.into_bytes())
}

fn skip_blanks(text: &[u8]) -> &[u8] {
    split_while(text, |byte| matches!(byte, b' ' | b'\t')).1
}

fn split_line(text: &[u8]) -> (&[u8], &[u8]) {
    split_while(text, |byte| !matches!(byte, b'\n' | b'\r'))
}

fn next_line(text: &[u8]) -> &[u8] {
    split_line(text).1.get(1..).unwrap_or_default()
}

/// Whether nothing but a comment is left of the line.
fn ends_line(text: &[u8]) -> bool {
    matches!(text.first(), None | Some(b'\n' | b'\r' | b'#'))
}

pub fn split_name(text: &[u8]) -> Option<(&[u8], &[u8])> {
    text.first().filter(|&&first| first.is_ascii_alphabetic() || first == b'_')?;
    Some(split_while(text, |byte| byte.is_ascii_alphanumeric() || b"_.-".contains(byte)))
}

/// If the line is a shell's, returns the flags of its `export` or `declare`, and what follows them.
fn split_keyword(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let (b"export" | b"declare" | b"typeset", rest) = split_name(line)? else { return None };
    let (flags, rest) = match skip_blanks(rest) {
        [b'-', flags @ ..] => {
            Some(split_while(flags, |flag| b"xirlu".contains(flag))).filter(|(_, rest)| rest.starts_with(b" "))?
        }
        rest => (&b""[..], rest),
    };
    split_name(skip_blanks(rest)).map(|_| (flags, skip_blanks(rest)))
}

fn starts_assignment(text: &[u8]) -> bool {
    split_name(split_keyword(text).map_or(text, |(_, rest)| rest)).is_some_and(|(_, rest)| rest.starts_with(b"="))
}

/// `after_key` starts with the `=`, or with blanks before it.
fn split_exported<'a>(flags: &[u8], key: &[u8], after_key: &'a [u8]) -> Split<'a> {
    let Some(written) = after_key.strip_prefix(b"=").filter(|_| key.find_byteset(".-").is_none()) else {
        return Err(
            "is a shell's line that a shell would refuse; put no space before the =, and no . or - in the name",
        );
    };
    let (value, rest) = split_only_word(written, Writer::Shell)?;
    let is_changed_by = |flag: &u8| match flag {
        b'i' => value
            .to_str()
            .ok()
            .and_then(|text| text.parse::<i64>().ok())
            .is_none_or(|number| number.to_string().as_bytes() != value),
        b'l' => !value.is_ascii() || value != value.to_ascii_lowercase(),
        b'u' => !value.is_ascii() || value != value.to_ascii_uppercase(),
        _ => false,
    };
    if flags.iter().any(is_changed_by) { Err(NEEDS_SHELL) } else { Ok((value, rest)) }
}

fn split_only_word(text: &[u8], writer: Writer) -> Split<'_> {
    check_for_typographic_quote(text)?;
    match shell_word::split(text, writer)? {
        (value, rest) if ends_line(skip_blanks(rest)) => Ok((value, rest)),
        _ => Err("goes on after a space, where a shell ends the value; put the whole value in one pair of quotes"),
    }
}

/// The value of a line that does not say whose it is. A quote at its start, `$'` or an escaped space shows that it is a
/// shell's word. Otherwise it means what it means to Docker, and may go on in the next line as for systemd.
fn split_value(text: &[u8]) -> Split<'_> {
    let word = skip_blanks(text);
    let first_word = split_while(split_line(word).0, |byte| *byte != b' ').0;
    let has_escaped_space = first_word.len() < split_line(word).0.len() && ends_in_escape(first_word);
    if has_escaped_space || matches!(word, [b'\'' | b'"', ..] | [b'$', b'\'', ..]) {
        return split_only_word(word, Writer::Unknown);
    }
    let (joined, rest) = join_lines(text)?;
    Ok((unquoted(&joined)?.to_vec(), rest))
}

fn ends_in_escape(text: &[u8]) -> bool {
    text.iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1
}

/// Joins each line that ends in a backslash to the next.
fn join_lines(text: &[u8]) -> Split<'_> {
    let (mut joined, (mut line, mut rest)) = (Vec::new(), split_line(text));
    while ends_in_escape(line) {
        let next = next_line(rest);
        let is_line_of_its_own = ends_line(skip_blanks(next)) || starts_assignment(next);
        if is_line_of_its_own || line.contains_str(" #") || line.contains_str("\t#") {
            return Err(
                "ends in a backslash, which may be its own or join the next line; put the value in single quotes",
            );
        }
        joined.extend_from_slice(&line[..line.len() - 1]);
        (line, rest) = split_line(next);
    }
    Ok(([&joined, line].concat(), rest))
}

/// Spaces and most punctuation stand for themselves, as they do for Docker and systemd.
fn unquoted(line: &[u8]) -> Result<&[u8], &'static str> {
    let (value, comment) =
        line.split_at(line.windows(2).position(|pair| matches!(pair, b" #" | b"\t#")).unwrap_or(line.len()));
    let value = value.trim_ascii();
    check_for_typographic_quote(value)?;
    let has_shell_syntax = (0..value.len()).any(|index| starts_expansion(&value[index..]))
        || ["; ", " &", " |", " <", " >", ":~/", "$'"].iter().any(|operator| value.contains_str(operator))
        || matches!(value, [b'~'] | [b'~', b'/', ..] | [b'(', .., b')'] | [.., b';']);
    // Nobody escapes a letter or a digit, so a backslash before one is the value's own, as in C:\Users.
    let starts_with_escaped = |after: &[u8]| !after.first().is_some_and(u8::is_ascii_alphanumeric);
    if comment.get(2).is_some_and(|byte| !byte.is_ascii_whitespace()) {
        Err(
            "has a # that may start a comment or be part of the value; put the value in single quotes, or a space after the #",
        )
    } else if has_shell_syntax {
        Err(NEEDS_SHELL)
    } else if value.split_str("\\").skip(1).any(starts_with_escaped) {
        Err(
            "has a backslash, which Docker keeps and a shell or systemd drops; write the value as it should be, in single quotes",
        )
    } else if value.split(u8::is_ascii_whitespace).skip(1).any(starts_assignment) {
        Err("could set one variable or several; quote the value, or give each variable a line of its own")
    } else {
        Ok(value)
    }
}

fn check_for_typographic_quote(written: &[u8]) -> Result<(), &'static str> {
    match written.chars().next() {
        Some(first) if TYPOGRAPHIC_QUOTES.contains(first) => {
            Err("starts with a typographic quote; use a straight one, or put the value in single quotes if it is meant")
        }
        _ => Ok(()),
    }
}

fn check_for_nul((value, rest): (Vec<u8>, &[u8])) -> Split<'_> {
    if value.contains(&0) { Err("has a NUL byte, which no variable can hold") } else { Ok((value, rest)) }
}
