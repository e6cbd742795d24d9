//! One file for each thing that a user can ask for.

pub mod check;
pub mod dry_run;
pub mod export;
mod foresight;
pub mod install;
pub mod probe;
pub mod run;
pub mod standby;
pub mod started;
pub mod status;
mod wrappers;
