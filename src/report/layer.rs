//! The `tracing` layer that turns each event into one line on stderr, as text or JSON.

use std::fmt::{Debug, Write};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::PollFlags;
use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer};

use super::{Style, settings};
use crate::files;
use crate::sys::fd::STDERR;
use crate::sys::time::since_epoch;

/// Called before each message, so that a silent start does not pay for it.
pub fn install() {
    if !tracing::dispatcher::has_been_set() {
        let _ = tracing::subscriber::set_global_default(Lines.with_subscriber(NoSpans));
    }
}

struct Lines;

impl Layer<NoSpans> for Lines {
    fn on_event(&self, event: &Event, _: Context<NoSpans>) {
        let mut fields = Fields::default();
        event.record(&mut fields);
        let level = *event.metadata().level();
        let line = match settings().style {
            Style::Json => json_line(level, &fields),
            Style::Text if level == Level::WARN => text_line("flockinit: warning", &fields.msg),
            Style::Text => text_line("flockinit", &fields.msg),
            Style::Flock { .. } => text_line("flock", &fields.msg),
        };
        write_unless_stalled(line.as_bytes(), level);
    }
}

#[derive(Default)]
struct Fields {
    msg: String,
    /// The JSON key for `path`, or empty if there is no path.
    key: String,
    path: String,
    err: String,
}

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        match field.name() {
            "msg" => &mut self.msg,
            "key" => &mut self.key,
            "path" => &mut self.path,
            _ => &mut self.err,
        }
        .push_str(value);
    }

    // Every field is a string. The trait's defaults for numbers would link in their formatting.
    fn record_debug(&mut self, _: &Field, _: &dyn Debug) {}
    fn record_f64(&mut self, _: &Field, _: f64) {}
    fn record_i128(&mut self, _: &Field, _: i128) {}
    fn record_u128(&mut self, _: &Field, _: u128) {}
}

pub fn text_line(prefix: &str, message: &str) -> String {
    let mut line = format!("{prefix}: ");
    push_escaped(&mut line, message, Style::Text);
    line + "\n"
}

/// The keys are those of Kubernetes components, whose `ts` counts milliseconds.
fn json_line(level: Level, fields: &Fields) -> String {
    let now = since_epoch();
    let milliseconds = now.as_secs() * 1000 + u64::from(now.subsec_millis());
    let mut line = format!("{{\"ts\":{milliseconds}.{:03}", now.subsec_micros() % 1000);
    let mut add = |key: &str, value: &str| {
        let _ = write!(line, ",\"{key}\":\"");
        push_escaped(&mut line, value, Style::Json);
        line.push('"');
    };
    add("msg", &fields.msg);
    if !fields.key.is_empty() {
        add(&fields.key, &fields.path);
    }
    if level == Level::ERROR {
        add("err", &fields.err);
    }
    line + match level {
        Level::ERROR => "}\n",
        Level::WARN | Level::INFO => ",\"v\":0}\n",
        _ => ",\"v\":4}\n",
    }
}

/// Escapes whatever could end a line, drive a terminal or reorder the text around it.
fn push_escaped(line: &mut String, text: &str, style: Style) {
    for character in text.chars() {
        let code = u32::from(character);
        let is_control = matches!(code, 0..0x20 | 0x7f..0xa0 | 0x2028..=0x202e | 0x2066..=0x2069);
        let _ = match character {
            '\n' => line.write_str("\\n"),
            '\r' => line.write_str("\\r"),
            '\t' => line.write_str("\\t"),
            '"' | '\\' if style == Style::Json => write!(line, "\\{character}"),
            _ if !is_control => line.write_char(character),
            _ if style == Style::Json || code > 0x7f => write!(line, "\\u{code:04x}"),
            _ => write!(line, "\\x{code:02x}"),
        };
    }
}

/// A stalled reader of stderr must not hold back a signal or a hand-over, so it costs the message.
fn write_unless_stalled(line: &[u8], level: Level) {
    let patience = if level == Level::ERROR { Duration::from_secs(1) } else { Duration::ZERO };
    for piece in line.chunks(libc::PIPE_BUF) {
        let is_stalled = matches!(files::is_ready(STDERR, PollFlags::POLLOUT, patience), Ok(false) | Err(Errno::EINTR));
        if is_stalled || files::write_all(STDERR, piece).is_err() {
            return;
        }
    }
}

/// The subscriber under the layer. We have no spans, so it stores nothing.
struct NoSpans;

impl Subscriber for NoSpans {
    fn enabled(&self, _: &Metadata) -> bool {
        true
    }

    fn new_span(&self, _: &Attributes) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn event(&self, _: &Event) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}
