//! The `tracing` subscriber, which turns each event into one line of text or JSON on stderr.

use std::time::SystemTime;
use std::{fmt, iter};

use serde_json::Value;
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Metadata, Subscriber, span};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use super::stderr::Stderr;
use crate::os::clock::since_epoch;
use crate::sys::signal_state::SignalState;

/// A pipe takes a write of this size whole or not at all, and the kubelet reads no more of a termination log.
const LONGEST_LINE: usize = libc::PIPE_BUF;

#[derive(Clone, Copy, PartialEq)]
pub enum MessageFormat {
    Text,
    Json,
}

pub fn text_line(program: &str, message: &str) -> String {
    fitted(|limit| format!("{program}: {}\n", escaped(&shortened(message, limit), MessageFormat::Text)))
}

/// Escapes whatever could end a line, drive a terminal or reorder the text around it.
fn escaped(text: &str, format: MessageFormat) -> String {
    let mut line = String::new();
    for character in text.chars() {
        let code = u32::from(character);
        let is_control = matches!(code, 0..0x20 | 0x7f..0xa0 | 0x2028..=0x202e | 0x2066..=0x2069);
        match character {
            '\n' => line += "\\n",
            '\r' => line += "\\r",
            '\t' => line += "\\t",
            _ if !is_control => line.push(character),
            _ if format == MessageFormat::Json || code > 0x7f => line += &format!("\\u{code:04x}"),
            _ => line += &format!("\\x{code:02x}"),
        }
    }
    line
}

/// `signals` is `None` only if we could not take them over.
pub fn install(program: &'static str, level: Level, format: MessageFormat, signals: Option<SignalState>) {
    let subscriber = NoSpans.with(Lines { program, format, signals }).with(LevelFilter::from_level(level));
    // This fails only if it is called twice, and then messages are being written already.
    let _ = tracing::subscriber::set_global_default(subscriber);
}

struct Lines {
    program: &'static str,
    format: MessageFormat,
    signals: Option<SignalState>,
}

impl Layer<NoSpans> for Lines {
    fn on_event(&self, event: &Event, _: Context<NoSpans>) {
        let (level, mut fields) = (*event.metadata().level(), Fields::default());
        event.record(&mut fields);
        let line = match self.format {
            MessageFormat::Json => fields.into_json(level),
            MessageFormat::Text if level == Level::WARN => {
                text_line(self.program, &format!("warning: {}", fields.message))
            }
            MessageFormat::Text => text_line(self.program, &fields.message),
        };
        Stderr::new(level, self.signals).write_unless_stalled(line.as_bytes());
    }
}

/// What the layers lie on. The usual registry keeps track of spans, and we have none.
struct NoSpans;

impl Subscriber for NoSpans {
    fn enabled(&self, _: &Metadata) -> bool {
        true
    }

    fn new_span(&self, _: &span::Attributes) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn event(&self, _: &Event) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

#[derive(Default)]
struct Fields {
    message: String,
    others: Vec<(&'static str, Value)>,
}

impl Fields {
    /// The keys are those of Kubernetes components, whose `ts` counts milliseconds.
    fn into_json(self, level: Level) -> String {
        let time = since_epoch(SystemTime::now()).as_micros() as f64 / 1000.0;
        let mut members = vec![("ts", time.into()), ("msg", self.message.into())];
        members.extend(self.others);
        match level {
            Level::ERROR => {}
            Level::WARN | Level::INFO => members.push(("v", 0.into())),
            _ => members.push(("v", 4.into())),
        }
        json_line(&members)
    }
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        match field.name() {
            "message" => self.message = value.to_owned(),
            name => self.others.push((name, value.into())),
        }
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.others.push((field.name(), value.into()));
    }
}

/// An object with its members in this order.
pub fn json_line(members: &[(&str, Value)]) -> String {
    fitted(|limit| {
        let short = |value: &Value| {
            value.as_str().map_or_else(|| value.to_string(), |text| Value::from(shortened(text, limit)).to_string())
        };
        let members: Vec<_> = members.iter().map(|(key, value)| format!("\"{key}\":{}", short(value))).collect();
        format!("{{{}}}\n", escaped(&members.join(","), MessageFormat::Json))
    })
}

/// Makes the line with ever shorter values until it fits. Escapes make it hard to say beforehand how short.
fn fitted(line_with: impl Fn(usize) -> String) -> String {
    let limits = iter::successors(Some(LONGEST_LINE), |&limit| (limit > 0).then_some(limit * 3 / 4));
    limits.map(line_with).find(|line| line.len() <= LONGEST_LINE).unwrap_or_default()
}

/// Cuts from the middle, since the cause comes last.
fn shortened(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    let (head, tail) = (text.floor_char_boundary(limit / 2), text.ceil_char_boundary(text.len() - limit / 2));
    format!("{}...{}", &text[..head], &text[tail..])
}
