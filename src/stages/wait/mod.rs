//! Waiting for what a start needs, with one deadline and one set of signals for all the waits.

mod awaited;
mod child;
mod deadline;
pub mod dependencies;
mod endpoint;
mod http;
pub mod port;
mod progress;
mod signals;
mod waiter;

pub use awaited::Awaited;
pub use child::{Child, Watched};
pub use signals::Signals;
pub use waiter::Waiter;
