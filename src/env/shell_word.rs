//! One word, as bash reads it in an assignment. One that bash would expand is refused.

use bstr::ByteSlice;

use crate::os::text::number;

/// A value and the rest of the file, or what is wrong.
pub type Split<'a> = Result<(Vec<u8>, &'a [u8]), &'static str>;

pub const NEEDS_SHELL: &str =
    "needs a shell to evaluate it; write the final value, in single quotes if it is meant literally";
const UNCLOSED: &str = "has a quote that is never closed";
const GOES_ON: &str = "goes on after its closing quote; put the whole value in one pair of quotes";
const TWO_READINGS_OF_ESCAPE: &str = "has an escape such as \\n, which a shell keeps and dotenv turns into a control character; use single quotes to keep it, or $'...' for the character";

#[derive(Clone, Copy, PartialEq)]
pub enum Writer {
    Shell,
    /// The line may be for Docker, systemd or dotenv too, so what they read differently from a shell is refused.
    Unknown,
}

/// Quoted parts and escaped characters, one after another, up to the first blank.
pub fn split(mut rest: &[u8], writer: Writer) -> Split<'_> {
    let (mut value, mut follows_quote) = (Vec::new(), false);
    loop {
        let is_quote = matches!(rest, [b'\'' | b'"', ..] | [b'$', b'\'', ..]);
        let (part, after) = match rest {
            [] | [b'\n' | b'\r' | b' ' | b'\t', ..] => return Ok((value, rest)),
            [b'\'', quoted @ ..] => {
                quoted.split_once_str("'").map(|(part, after)| (part.to_vec(), after)).ok_or(UNCLOSED)?
            }
            [b'"', quoted @ ..] => split_double_quoted(quoted, writer)?,
            [b'$', b'\'', quoted @ ..] => split_c_quoted(quoted)?,
            [b'\\', b'\n' | b'\r', after @ ..] => (Vec::new(), after),
            [b'\\', byte, after @ ..] => (vec![*byte], after),
            _ if follows_quote && writer == Writer::Unknown => return Err(GOES_ON),
            [b'~', ..] if matches!(value.last(), None | Some(b':' | b'=')) => return Err(NEEDS_SHELL),
            [b'\\' | b';' | b'&' | b'|' | b'<' | b'>' | b'(' | b')' | b'{', ..] | [b'$', b'"', ..] => {
                return Err(NEEDS_SHELL);
            }
            _ if starts_expansion(rest) => return Err(NEEDS_SHELL),
            [byte, after @ ..] => (vec![*byte], after),
        };
        value.extend(part);
        (rest, follows_quote) = (after, is_quote);
    }
}

fn split_double_quoted(mut rest: &[u8], writer: Writer) -> Split<'_> {
    let mut value = Vec::new();
    loop {
        rest = match rest {
            [] => return Err(UNCLOSED),
            [b'"', after @ ..] => return Ok((value, after)),
            _ if starts_expansion(rest) => return Err(NEEDS_SHELL),
            [b'\\', letter, ..] if writer == Writer::Unknown && b"abfnrtv'".contains(letter) => {
                return Err(TWO_READINGS_OF_ESCAPE);
            }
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

pub fn starts_expansion(text: &[u8]) -> bool {
    match text {
        // The name may follow on the next line.
        [b'$', b'\\', b'\n' | b'\r', ..] => true,
        [b'$', next, ..] => next.is_ascii_alphanumeric() || b"_{([@*#?$!-".contains(next),
        _ => text.starts_with(b"`"),
    }
}
