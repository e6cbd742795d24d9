//! A message as one line of text or of JSON.

use std::time::Duration;

use tracing::Level;

use crate::os::clock::{milliseconds, since_epoch};

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Text,
    Json,
}

#[derive(Default)]
pub struct Fields {
    pub msg: String,
    /// The JSON key for `path`, or empty if there is no path.
    pub key: String,
    pub path: String,
    pub err: String,
    /// A number, or empty if the message is not about the end of a wait.
    pub waited: String,
}

pub fn text_line(program: &str, message: &str) -> String {
    format!("{program}: {}\n", escaped(message, Format::Text))
}

/// The keys are those of Kubernetes components, whose `ts` counts milliseconds.
pub fn json_line(level: Level, fields: &Fields) -> String {
    let now = since_epoch();
    let mut line = format!("{{\"ts\":{}.{:03}", milliseconds(now), now.subsec_micros() % 1000);
    line += &json_member("msg", &fields.msg);
    if !fields.key.is_empty() {
        line += &json_member(&fields.key, &fields.path);
    }
    if !fields.waited.is_empty() {
        line += &format!(",\"waited\":{}", fields.waited);
    }
    match level {
        Level::ERROR => line + &json_member("err", &fields.err) + "}\n",
        Level::WARN | Level::INFO => line + ",\"v\":0}\n",
        _ => line + ",\"v\":4}\n",
    }
}

/// A string member that follows another, with its comma.
pub fn json_member(key: &str, value: &str) -> String {
    format!(",\"{key}\":\"{}\"", escaped(value, Format::Json))
}

pub fn json_seconds(length: Duration) -> String {
    format!("{}.{:03}", length.as_secs(), length.subsec_millis())
}

/// Escapes whatever could end a line, drive a terminal or reorder the text around it.
fn escaped(text: &str, format: Format) -> String {
    let mut line = String::new();
    for character in text.chars() {
        let code = u32::from(character);
        let is_control = matches!(code, 0..0x20 | 0x7f..0xa0 | 0x2028..=0x202e | 0x2066..=0x2069);
        match character {
            '\n' => line += "\\n",
            '\r' => line += "\\r",
            '\t' => line += "\\t",
            '"' | '\\' if format == Format::Json => line.extend(['\\', character]),
            _ if !is_control => line.push(character),
            _ if format == Format::Json || code > 0x7f => line += &format!("\\u{code:04x}"),
            _ => line += &format!("\\x{code:02x}"),
        }
    }
    line
}
