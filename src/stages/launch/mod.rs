//! Start a program, by exec or as a child, with the state that we were started with.

mod prepared;
mod setup;
mod starting;

pub use prepared::Prepared;
pub use starting::{Progress, Starting};
