//! The `tracing` subscriber, which turns each event into one line of text or JSON on stderr.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};
use std::{fmt, io, iter};

use nix::errno::Errno;
use nix::poll::PollFlags;
use serde_json::Value;
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Metadata, Subscriber, span};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::layer::SubscriberExt;

use crate::os::clock::{since_epoch, time_until};
use crate::os::errors::SystemError;
use crate::os::{clock, descriptors};
use crate::sys::fd::STDERR;
use crate::sys::signal_state::SignalState;

/// A pipe takes a write of this size whole or not at all, and the kubelet reads no more of a termination log.
const LONGEST_LINE: usize = libc::PIPE_BUF;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum MessageFormat {
    #[default]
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
    let subscriber = Lines { program, format, signals }.with(LevelFilter::from_level(level));
    // This fails only if it is called twice, and then messages are being written already.
    let _ = tracing::subscriber::set_global_default(subscriber);
}

struct Lines {
    program: &'static str,
    format: MessageFormat,
    signals: Option<SignalState>,
}

impl Subscriber for Lines {
    fn event(&self, event: &Event) {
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

    fn enabled(&self, _: &Metadata) -> bool {
        true
    }

    // We have no spans.
    fn new_span(&self, _: &span::Attributes) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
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

/// How long an error waits for room. Other messages do not wait.
const ERROR_TIMEOUT: Duration = Duration::from_secs(1);
/// How long a write may block. It can do so although there was room, if another writer takes that first.
const WRITE_TIMEOUT: Duration = Duration::from_millis(20);

/// A stalled reader of stderr must not hold back a signal or a hand-over, so it costs the message.
#[derive(Clone, Copy)]
pub struct Stderr {
    timeout: Duration,
    /// Without these, a write cannot be interrupted.
    signals: Option<SignalState>,
}

impl Stderr {
    /// For a message of this level.
    pub fn new(level: Level, signals: Option<SignalState>) -> Self {
        Self { timeout: if level == Level::ERROR { ERROR_TIMEOUT } else { Duration::ZERO }, signals }
    }

    pub fn write_unless_stalled(self, line: &[u8]) {
        /// A terminal or a socket may take only part of a line. The next one must not be glued to that.
        static IS_WITHIN_LINE: AtomicBool = AtomicBool::new(false);
        if IS_WITHIN_LINE.load(Ordering::Relaxed) && self.write_some(b"\n") == 0 {
            return;
        }
        IS_WITHIN_LINE.store((1..line.len()).contains(&self.write_some(line)), Ordering::Relaxed);
    }

    /// Returns how much was written.
    fn write_some(self, whole: &[u8]) -> usize {
        let mut line = whole;
        let deadline = Instant::now() + self.timeout;
        while !line.is_empty() && descriptors::is_ready(STDERR, PollFlags::POLLOUT, time_until(deadline)) != Ok(false) {
            match self.write_briefly(line) {
                Ok(written) => line = &line[written..],
                Err(error) if error.errno() == Errno::EINTR && Instant::now() < deadline => {}
                // There is nowhere to report that stderr is broken.
                Err(_) => break,
            }
        }
        whole.len() - line.len()
    }

    fn write_briefly(self, piece: &[u8]) -> io::Result<usize> {
        let mut written = None;
        if let Some(signals) = self.signals {
            // If timers are refused, the write below goes ahead without one.
            let _ = clock::interrupt_at(Instant::now() + WRITE_TIMEOUT, signals, || {
                written = Some(descriptors::write(STDERR, piece))
            });
        }
        written.unwrap_or_else(|| descriptors::write(STDERR, piece))
    }
}
