//! The stages of a run. Each takes its part of the `Plan`, and returns a value that proves it is done.

pub mod inbox;
pub mod launch;
pub mod lock;
pub mod output;
pub mod prepare;
pub mod wait;
