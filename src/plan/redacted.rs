//! Users' text as a message may show it. Anyone who can read a pod sees our messages.

use std::fmt::{self, Display, Formatter};

use bstr::ByteSlice;

use crate::os::text::{Shown, split_while};

/// The start of a word that is wrong or out of place. It may be a helper with its arguments, a URL, or an option with
/// its value, so what follows the first separator is not kept, and cannot be printed by mistake.
pub struct Redacted(String);

impl Redacted {
    pub fn word(text: &[u8]) -> Self {
        let (start, rest) = split_while(text, |byte| !byte.is_ascii_whitespace() && !b"=:@?#".contains(byte));
        Self(match rest {
            [] => Shown(start).to_string(),
            // It starts with a user.
            [b'@' | b':', ..] if rest.contains_str("@") && !rest.starts_with(b"://") => "...".to_owned(),
            [separator, ..] => format!("{}{}...", Shown(start), char::from(*separator)),
        })
    }
}

impl Display for Redacted {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}
