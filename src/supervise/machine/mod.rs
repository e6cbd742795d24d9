//! What a supervisor does about each event. Nothing in this folder makes a system call.

mod decisions;
mod drain;
#[cfg(test)]
mod exploration;
mod job_control;
#[cfg(test)]
mod scenarios;
mod stop;
mod vocabulary;

pub use decisions::Machine;
pub use vocabulary::{Action, Event, Notice, TICK};
