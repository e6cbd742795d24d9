//! The one way to start, watch and end a child process.

mod child;
mod descendants;
mod inbox;
pub mod reaper;
mod signals;

pub use child::{Child, Lifetime, StartError, Watched};
pub use descendants::{Descendants, Search, send_to_each};
pub use inbox::Inbox;
pub use signals::SignalGate;
