//! The syntax of an env file: what Docker, systemd and a shell would all read in the same way.

use bstr::ByteSlice;

use crate::os::text::split_while;

pub type Assignment = (Vec<u8>, Vec<u8>);

pub struct Problem {
    pub line: usize,
    pub key: Option<Vec<u8>>,
    pub reason: &'static str,
}

const UNCLOSED: &str = "has a quote that is never closed";
const NEEDS_SHELL: &str =
    "needs a shell to evaluate it; write the final value, in single quotes if it is meant literally";

pub fn parse(content: &[u8]) -> Result<Vec<Assignment>, Problem> {
    let text = normalise(content);
    let (mut rest, mut assignments) = (text.as_slice(), Vec::new());
    while !rest.is_empty() {
        let start = rest;
        let problem = |key: Option<&[u8]>, reason| Problem {
            line: text[..text.len() - start.len()].split(|&byte| byte == b'\n').count(),
            key: key.map(<[u8]>::to_vec),
            reason,
        };
        rest = skip_blanks(rest);
        if !ends_line(rest) {
            let (key, after) = split_key(rest).ok_or_else(|| problem(None, "is not of the form KEY=VALUE"))?;
            let (value, after) = split_value(after).map_err(|reason| problem(Some(key), reason))?;
            if value.contains(&0) {
                return Err(problem(Some(key), "has a NUL byte, which no variable can hold"));
            }
            assignments.push((key.to_vec(), value));
            rest = after;
        }
        rest = split_line(rest).1.get(1..).unwrap_or_default();
    }
    Ok(assignments)
}

/// Gives UTF-8 with no byte order mark, and with LF at the end of each line.
fn normalise(content: &[u8]) -> Vec<u8> {
    let from_utf_16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let characters = char::decode_utf16(bytes.as_chunks().0.iter().map(|&pair| unit(pair)));
        characters.map(|character| character.unwrap_or(char::REPLACEMENT_CHARACTER)).collect::<String>().into_bytes()
    };
    let text = match content {
        [0xef, 0xbb, 0xbf, rest @ ..] => rest.to_vec(),
        // Windows PowerShell saves UTF-16.
        [0xff, 0xfe, rest @ ..] => from_utf_16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => from_utf_16(rest, u16::from_be_bytes),
        _ => content.to_vec(),
    };
    text.replace("\r\n", "\n").replace("\r", "\n")
}

fn skip_blanks(text: &[u8]) -> &[u8] {
    split_while(text, |byte| matches!(byte, b' ' | b'\t')).1
}

fn split_line(text: &[u8]) -> (&[u8], &[u8]) {
    split_while(text, |&byte| byte != b'\n')
}

/// Whether nothing but a comment is left of the line.
fn ends_line(text: &[u8]) -> bool {
    matches!(text.first(), None | Some(b'\n' | b'#'))
}

fn split_name(text: &[u8]) -> Option<(&[u8], &[u8])> {
    text.first().filter(|&&first| first.is_ascii_alphabetic() || first == b'_')?;
    Some(split_while(text, |byte| byte.is_ascii_alphanumeric() || b"_.-".contains(byte)))
}

/// Returns the key, and what follows its `=`.
fn split_key(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let (mut key, mut rest) = split_name(line)?;
    if let (b"export", Some(exported)) = (key, split_name(skip_blanks(rest))) {
        (key, rest) = exported;
    }
    Some((key, skip_blanks(rest).strip_prefix(b"=")?))
}

/// Returns the value, and the rest of the file.
fn split_value(text: &[u8]) -> Result<(Vec<u8>, &[u8]), &'static str> {
    let (value, rest) = match skip_blanks(text) {
        [b'\'', quoted @ ..] => {
            let (value, rest) = split_while(quoted, |&byte| byte != b'\'');
            (value.to_vec(), rest.get(1..).ok_or(UNCLOSED)?)
        }
        [b'"', quoted @ ..] => split_double_quoted(quoted)?,
        _ => {
            let (line, rest) = split_line(text);
            return Ok((unquoted(line)?.to_vec(), rest));
        }
    };
    let is_alone = ends_line(skip_blanks(rest)) && !rest.starts_with(b"#");
    if is_alone {
        Ok((value, rest))
    } else {
        Err("goes on after its closing quote; put the whole value in one pair of quotes")
    }
}

fn split_double_quoted(mut rest: &[u8]) -> Result<(Vec<u8>, &[u8]), &'static str> {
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
    } else if value.starts_with("\u{201c}".as_bytes()) || value.starts_with("\u{2018}".as_bytes()) {
        Err("starts with a typographic quote; use a straight one")
    } else {
        Ok(value)
    }
}
