//! The `tracing` subscriber, which turns each event into one line on stderr.

use std::fmt::Debug;

use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer};

use super::format::{Fields, Format, json_line, text_line};
use super::stderr;
use crate::sys::signal_state::SignalState;

pub fn install(program: &'static str, level: Level, format: Format, signals: Option<SignalState>) {
    let lines = Lines { program, level, format, signals };
    // This fails only if it is called twice, and then messages are being written already.
    let _ = tracing::subscriber::set_global_default(lines.with_subscriber(NoSpans));
}

struct Lines {
    program: &'static str,
    level: Level,
    format: Format,
    signals: Option<SignalState>,
}

impl Layer<NoSpans> for Lines {
    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(self.level.into())
    }

    fn on_event(&self, event: &Event, _: Context<NoSpans>) {
        let mut fields = Fields::default();
        event.record(&mut fields);
        let level = *event.metadata().level();
        let line = match self.format {
            Format::Json => json_line(level, &fields),
            Format::Text if level == Level::WARN => text_line(self.program, &format!("warning: {}", fields.msg)),
            Format::Text => text_line(self.program, &fields.msg),
        };
        stderr::write_unless_stalled(line.as_bytes(), level, self.signals);
    }
}

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        match field.name() {
            "msg" => &mut self.msg,
            "key" => &mut self.key,
            "path" => &mut self.path,
            "waited" => &mut self.waited,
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
