//! The one way to start, watch and end a child process, and what a program is started with.

mod child;
pub mod env_file;
mod env_syntax;
mod family;
mod inbox;
mod launch;
mod libraries;
mod signals;

pub use child::{Child, Watched};
pub use family::Family;
pub use inbox::Inbox;
pub use launch::Launch;
pub use libraries::Libraries;
pub use signals::SignalGate;
