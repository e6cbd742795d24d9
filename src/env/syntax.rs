//! The syntax of an env file, as Docker, systemd and shells write it. Nothing in it is expanded.

use bstr::ByteSlice;

use crate::os::text::{Shown, number, split_while};

pub type Assignment = (Vec<u8>, Vec<u8>);
/// A value and the rest of the file, or what is wrong.
type Split<'a> = Result<(Vec<u8>, &'a [u8]), &'static str>;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const UNCLOSED: &str = "has a quote that is never closed";
const NEEDS_SHELL: &str =
    "needs a shell to evaluate it; write the final value, in single quotes if it is meant literally";
const GOES_ON: &str = "goes on after its closing quote; put the whole value in one pair of quotes";
const TYPOGRAPHIC: &str = "starts with a typographic quote; use a straight one";
/// A file of a megabyte must not fill the log.
const MOST_WARNINGS: usize = 10;

#[derive(Default)]
pub struct EnvFile {
    pub assignments: Vec<Assignment>,
    /// Names with no value, which leave the inherited one.
    pub bare_names: Vec<String>,
    pub warnings: Vec<String>,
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
            let (key, after) = split_key(rest).ok_or_else(malformed)?;
            let describe = |reason| format!("line {} ({}) {reason}", line_number(), Shown(key));
            match skip_blanks(after) {
                [b'=', written @ ..] => {
                    let (value, after) = split_value(written).map_err(describe)?;
                    if value.contains(&0) {
                        return Err(describe("has a NUL byte, which no variable can hold"));
                    } else if let Some(doubt) =
                        likely_mistake(skip_blanks(&written[..written.len() - after.len()]), &value)
                        && file.warnings.len() < MOST_WARNINGS
                    {
                        file.warnings.push(describe(doubt));
                    }
                    file.assignments.push((key.to_vec(), value));
                    rest = after;
                }
                after if ends_line(after) => file.bare_names.push(Shown(key).to_string()),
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

/// Passes over the `export` or `declare -x` that shells print before a key.
fn split_key(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let (first, rest) = split_name(line)?;
    let after_keyword = match (first, skip_blanks(rest)) {
        (b"export" | b"declare" | b"typeset", [b'-', flags @ ..]) => {
            split_while(flags, |flag| b"xirlu".contains(flag)).1.strip_prefix(b" ")
        }
        (b"export", rest) => Some(rest),
        _ => None,
    };
    after_keyword.and_then(split_name).or(Some((first, rest)))
}

fn starts_assignment(text: &[u8]) -> bool {
    split_key(text).is_some_and(|(_, rest)| rest.starts_with(b"="))
}

/// A line with no quotes means what it means to Docker. If that is not safe, it may be a shell's word, or go on in
/// the next line as for systemd.
fn split_value(text: &[u8]) -> Split<'_> {
    let (line, rest) = split_line(text);
    match (skip_blanks(text), unquoted(line)) {
        (quoted @ [b'\'' | b'"', ..], _) => split_shell_word(quoted),
        (_, Ok(value)) => Ok((value.to_vec(), rest)),
        (word, Err(NEEDS_SHELL)) => {
            let (joined, rest) = join_lines(text)?;
            split_shell_word(word).or_else(|_| Ok((unquoted(&joined)?.to_vec(), rest)))
        }
        (_, Err(reason)) => Err(reason),
    }
}

/// Joins each line that ends in a backslash to the next.
fn join_lines(text: &[u8]) -> Split<'_> {
    let (mut joined, (mut line, mut rest)) = (Vec::new(), split_line(text));
    while line.iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1 {
        let next = next_line(rest);
        if next.is_empty() || starts_assignment(next) {
            return Err(
                "ends in a backslash, which may be its own or join the next line; put the value in single quotes",
            );
        }
        joined.extend_from_slice(&line[..line.len() - 1]);
        (line, rest) = split_line(next);
    }
    Ok(([&joined, line].concat(), rest))
}

/// Quoted parts and escaped characters, one after another, as `export -p` and `printf %q` write them.
fn split_shell_word(mut rest: &[u8]) -> Split<'_> {
    let (mut value, mut follows_quote) = (Vec::new(), false);
    if rest.starts_with(b"~") {
        return Err(NEEDS_SHELL);
    }
    loop {
        let is_quote = matches!(rest, [b'\'' | b'"', ..] | [b'$', b'\'', ..]);
        let (part, after) = match rest {
            [] | [b'\n' | b'\r' | b' ' | b'\t', ..] if ends_line(skip_blanks(rest)) => return Ok((value, rest)),
            [b'\'', quoted @ ..] => {
                quoted.split_once_str("'").map(|(part, after)| (part.to_vec(), after)).ok_or(UNCLOSED)?
            }
            [b'"', quoted @ ..] => split_double_quoted(quoted)?,
            [b'$', b'\'', quoted @ ..] => split_c_quoted(quoted)?,
            [b'\\', b'\n' | b'\r', after @ ..] => (Vec::new(), after),
            [b'\\', byte, after @ ..] => (vec![*byte], after),
            _ if follows_quote => return Err(GOES_ON),
            [byte, after @ ..] if !b" \t\\$`;&|<>()".contains(byte) => (vec![*byte], after),
            _ => return Err(NEEDS_SHELL),
        };
        value.extend(part);
        (rest, follows_quote) = (after, is_quote);
    }
}

fn split_double_quoted(mut rest: &[u8]) -> Split<'_> {
    let mut value = Vec::new();
    loop {
        rest = match rest {
            [] => return Err(UNCLOSED),
            [b'"', after @ ..] => return Ok((value, after)),
            _ if starts_expansion(rest) => return Err(NEEDS_SHELL),
            [b'\\', b'\n', after @ ..] => after,
            [b'\\', byte @ (b'"' | b'\\' | b'$' | b'`'), after @ ..] | [byte, after @ ..] => {
                value.push(*byte);
                after
            }
        };
    }
}

/// What is in `$'...'`, with the escapes that shells print.
fn split_c_quoted(mut rest: &[u8]) -> Split<'_> {
    const LETTERS: &[u8] = b"abEefnrtv\\'\"";
    const MEANINGS: &[u8] = b"\x07\x08\x1b\x1b\x0c\n\r\t\x0b\\'\"";
    let mut value = Vec::new();
    loop {
        let (byte, after) = match rest {
            [] => return Err(UNCLOSED),
            [b'\'', after @ ..] => return Ok((value, after)),
            [b'\\', b'0'..=b'3', b'0'..=b'7', b'0'..=b'7', after @ ..] => {
                (number(&rest[1..4], 8).ok_or(NEEDS_SHELL)? as u8, after)
            }
            [b'\\', letter, after @ ..] => (MEANINGS[LETTERS.find_byte(*letter).ok_or(NEEDS_SHELL)?], after),
            [byte, after @ ..] => (*byte, after),
        };
        value.push(byte);
        rest = after;
    }
}

fn starts_expansion(text: &[u8]) -> bool {
    match text {
        [b'$', next, ..] => next.is_ascii_alphanumeric() || b"_{(@*#?$!-'".contains(next),
        _ => text.starts_with(b"`"),
    }
}

/// Spaces and most punctuation stand for themselves, as they do for Docker. What looks like shell is refused.
fn unquoted(line: &[u8]) -> Result<&[u8], &'static str> {
    let comment = line.windows(2).position(|pair| matches!(pair, b" #" | b"\t#"));
    let value = line[..comment.unwrap_or(line.len())].trim_ascii();
    let has_shell_syntax = (0..value.len()).any(|index| starts_expansion(&value[index..]))
        || ["; ", " &", " |", " <", " >", "\\ "].iter().any(|operator| value.contains_str(operator))
        || matches!(value, [b'~'] | [b'~', b'/', ..] | [b'(', .., b')'] | [.., b'\\' | b';']);
    let is_assignment = |word: &[u8]| split_name(word).is_some_and(|(_, rest)| rest.starts_with(b"="));
    if has_shell_syntax {
        Err(NEEDS_SHELL)
    } else if value.split(u8::is_ascii_whitespace).skip(1).any(is_assignment) {
        Err("could set one variable or several; quote the value, or give each variable a line of its own")
    } else if value.starts_with_str("\u{201c}") || value.starts_with_str("\u{2018}") {
        Err(TYPOGRAPHIC)
    } else {
        Ok(value)
    }
}

/// About a value that loads, but that the tool which wrote it may have meant otherwise.
fn likely_mistake(written: &[u8], value: &[u8]) -> Option<&'static str> {
    const QUOTES: &str = "\u{2019}\u{201a}\u{201b}\u{201d}\u{201e}\u{201f}\u{ab}\u{bb}\u{2039}\u{203a}\u{300c}\u{300e}\u{301d}\u{ff02}\u{ff07}";
    let is_literal = written.starts_with(value);
    let escapes = |letters: &[u8]| {
        written.replace("\\\\", "").windows(2).any(|pair| pair[0] == b'\\' && letters.contains(&pair[1]))
    };
    if written.starts_with(b"\"") && escapes(b"nrt") {
        Some(
            "keeps a backslash and a letter, as in a shell, where dotenv would read a control character; use single quotes, or $'...'",
        )
    } else if is_literal && escapes(b"'\"&;|<>()!#*?[]{}^,~$") {
        Some("keeps its backslashes, as for Docker, where a shell would drop them; put the value in single quotes")
    } else if is_literal && value.chars().next().is_some_and(|first| QUOTES.contains(first)) {
        Some(TYPOGRAPHIC)
    } else {
        None
    }
}
