//! The one way to start, watch and end a child process.

mod child;
mod descendants;
pub mod reaper;
mod signal_receiver;
mod signals;

pub use child::{Child, Lifetime, StartError, Watched};
pub use descendants::{Descendants, NEEDS_CAP_KILL, Search, send_to_each};
pub use signal_receiver::SignalReceiver;
pub use signals::SignalGate;
