//! `--pause`: run nothing, and reap.

use super::settle::settle;
use crate::os::process_name::OriginalName;
use crate::stages::inbox::Inbox;
use crate::stages::lock::{End, Held};
use crate::sys::process::{self, Ending};
use crate::sys::signal::SignalSet;

/// Returns when one of `stop_signals` comes.
pub fn pause(stop_signals: SignalSet, lock: Option<&Held>, name: Option<OriginalName>) {
    let record = lock.and_then(|lock| lock.record.as_ref());
    record.inspect(|record| record.note_start());
    settle(name.as_ref());
    let mut inbox = Inbox::new(SignalSet::ALL);
    loop {
        // The usual error means that there are no children. After any other, the next signal brings a new try.
        while let Ok(Some(_)) = process::next_change() {}
        if inbox.next(None, None).is_some_and(|arrival| stop_signals.contains(arrival.signal)) {
            break;
        }
    }
    record.inspect(|record| record.note_end(End { ending: Ending::Exited(0), was_requested: true }));
}
