//! Waiting for what a start needs, with one deadline and one set of signals for all the waits.

pub mod dependencies;
mod endpoint;
mod http;
pub mod port;
mod progress;
mod tls;
mod waiter;

pub use progress::Awaited;
pub use waiter::Waiter;
