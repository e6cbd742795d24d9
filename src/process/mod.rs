//! The one way to start, watch and end a child process, and what a program is started with.

mod child;
mod descendants;
pub mod env_file;
mod env_syntax;
mod inbox;
mod launch;
mod libraries;
pub mod reaper;
mod signals;

pub use child::{Child, Watched};
pub use descendants::{Descendants, Search, send_to_each};
pub use inbox::Inbox;
pub use launch::Launch;
pub use libraries::{Libraries, Library};
pub use signals::SignalGate;
