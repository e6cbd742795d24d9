//! Our own command line.

mod choices;
mod command_line;
mod doubts;
mod endpoints;
mod mistakes;
mod needs;
mod reporting;
mod steps;
mod table;

pub use command_line::{accepts_word_at, parse};
