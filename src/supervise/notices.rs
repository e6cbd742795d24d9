//! What a supervisor tells the user.

use libc::{SIGKILL, SIGPIPE};
use tracing::{debug, info, warn};

use super::machine::Notice;
use crate::os::signal_names::SignalName;
use crate::os::text::Seconds;
use crate::plan::Supervision;
use crate::sys::signal::Signal;

pub fn announce(notice: Notice, policy: &Supervision) {
    match notice {
        Notice::StopDelayed(signal) => {
            let delay = Seconds(policy.stop_delay.unwrap_or_default());
            info!("holding {} back for {delay}", SignalName(signal));
        }
        Notice::RuntimeOver => {
            let limit = Seconds(policy.max_runtime.unwrap_or_default());
            warn!("the command has run for its --max-runtime of {limit}; stopping it");
        }
        Notice::CommandOverdue => warn!("the command outlived --kill-after; killing it"),
        Notice::StopDuringDrain => {
            debug!("asked to stop, and the command has already ended");
        }
        Notice::PumpUnfinished => {
            warn!("the log pump did not finish in time, so the last lines may be lost");
        }
    }
}

/// Says that the command died of a signal that did not come through us. Like a shell, we pass over PIPE.
pub fn announce_foreign_signal(signal: Signal) {
    let hint = match signal {
        SIGPIPE => return,
        SIGKILL => "; the kernel's OOM killer sends that when memory runs out",
        _ => "",
    };
    let name = SignalName(signal);
    warn!("the command was killed by {name}, which flockinit did not send{hint}");
}
