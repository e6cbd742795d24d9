//! Users' text as a message may show it. Anyone who can read a pod sees our messages.

use std::fmt::{self, Display, Formatter};

use bstr::ByteSlice;

use super::url::{port_number, split_port};
use crate::os::text::{Shown, split_while, words_of};

/// A URL without its user, password and query, or a helper without its arguments. The rest is not kept, so it
/// cannot be printed by mistake.
pub struct Redacted(String);

impl Redacted {
    /// The value of `--run-before`, or what follows `exec:`.
    pub fn helper(words: &[u8]) -> Self {
        Self::word(words_of(words).next().unwrap_or_default())
    }

    /// The value of `--wait-for` or `--probe`, which need not be valid.
    pub fn dependency(text: &[u8]) -> Self {
        let (scheme, rest) = text.split_once_str(":").unwrap_or((b"", text));
        match &scheme.trim_ascii().to_ascii_lowercase()[..] {
            b"file" | b"nonempty" | b"unix" => Self(Shown(text).to_string()),
            b"exec" => Self(format!("{}:{}", Shown(scheme), Self::helper(rest))),
            _ if rest.starts_with(b"//") => Self::word(text),
            // A helper that lacks its `exec:`, or a database's list of settings.
            _ if words_of(text).nth(1).is_some() => Self::helper(text),
            b"tcp" | b"http" | b"https" => Self(format!("{}:{}", Shown(scheme), place_in(rest))),
            _ => Self(place_in(text)),
        }
    }

    /// Any word that an error quotes. It may be an option with its value, or a whole command line.
    pub fn word(text: &[u8]) -> Self {
        let lower_case = text.to_ascii_lowercase();
        let ends =
            ["exec:", "run-before=", "run-before ", "://"].map(|marker| Some(lower_case.find(marker)? + marker.len()));
        let Some((start, rest)) = ends.into_iter().flatten().min().map(|end| text.split_at(end)) else {
            return Self(Shown(text).to_string());
        };
        let rest = if start.ends_with(b"://") {
            place_in(rest)
        } else {
            Shown(words_of(rest).next().unwrap_or_default()).to_string()
        };
        Self(format!("{}{rest}", Shown(start)))
    }
}

/// The host, port and path in what follows a URL's `//`. A password that was not escaped may have any character.
fn place_in(url: &[u8]) -> String {
    let authority = split_while(url, |byte| !b"/?#".contains(byte)).0;
    let is_only_server =
        !authority.contains(&b'@') && split_port(authority).is_none_or(|(_, port)| port_number(port).is_ok());
    let place = match url.rsplit_once_str("@") {
        _ if is_only_server => url,
        // The `@` may be in the password or in the query, so nothing is safe to show.
        Some((before, _)) if before.find_byteset("?#").is_some() => b"...",
        Some((_, place)) => place,
        None => url,
    };
    Shown(split_while(place, |byte| !b"?#".contains(byte)).0).to_string()
}

impl Display for Redacted {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}
