//! Whether the command's end was asked for. That decides what the log and the holder record say about it.

use std::time::{Duration, Instant};

use tracing::warn;

use crate::os::signal_names::SignalName;
use crate::sys::process::Ending;
use crate::sys::signal::{Signal, SignalSet};

/// A command may take this long to act on a stop request. kube-apiserver can take over a minute.
const LONGEST_STOP: Duration = Duration::from_secs(120);

pub struct Requests {
    /// The signals that we have received or sent. If the command dies of another, that is news.
    pub known_signals: SignalSet,
    last_stop_request: Option<Instant>,
}

impl Requests {
    pub const NONE: Self = Self { known_signals: SignalSet::NONE, last_stop_request: None };

    pub fn note_stop_request(&mut self, now: Instant) {
        self.last_stop_request = Some(now);
    }

    /// A request that the command survived explains neither a crash nor an exit that comes much later.
    pub fn explain(&self, ending: Ending, now: Instant) -> bool {
        self.last_stop_request.is_some_and(|asked| match ending {
            Ending::Killed(signal) => self.known_signals.contains(signal),
            Ending::Exited(_) => now <= asked + LONGEST_STOP,
        })
    }
}

/// Says that the command died of a signal that did not come through us. Like a shell, we pass over PIPE.
pub fn announce_foreign_signal(signal: Signal) {
    let hint = match signal {
        libc::SIGPIPE => return,
        libc::SIGKILL => "; the kernel's OOM killer sends that when memory runs out",
        _ => "",
    };
    warn!("the command was killed by {}, which flockinit did not send{hint}", SignalName(signal));
}

#[test]
fn a_request_explains_only_an_end_that_can_have_followed_from_it() {
    let (mut requests, asked) =
        (Requests { known_signals: SignalSet::of(libc::SIGINT), ..Requests::NONE }, Instant::now());
    assert!(!requests.explain(Ending::Exited(1), asked));
    requests.note_stop_request(asked);
    let ends = [Ending::Exited(1), Ending::Killed(libc::SIGINT), Ending::Killed(libc::SIGSEGV)];
    assert_eq!(ends.map(|ending| requests.explain(ending, asked + LONGEST_STOP)), [true, true, false]);
    assert_eq!(ends.map(|ending| requests.explain(ending, asked + LONGEST_STOP * 2)), [false, true, false]);
}
