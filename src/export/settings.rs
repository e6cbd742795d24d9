//! The lines of a configuration file, as systemd and PAM both join them.

use bstr::ByteSlice;

/// Without the lines of comment. One that ends with a backslash is joined to the next.
pub fn lines_of(text: &[u8]) -> Vec<Vec<u8>> {
    let lines = text.lines().map(<[u8]>::trim_ascii).filter(|line| !matches!(line, [b'#' | b';', ..]));
    bstr::join("\n", lines).replace("\\\n", " ").lines().map(<[u8]>::to_vec).collect()
}
