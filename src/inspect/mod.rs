//! Looks at the wrappers and the holders that are running, and changes nothing.

pub mod standby;
pub mod started;
pub mod status;
mod wrappers;
