//! The command lines of the programs that we stand in for. Each is one table and one function.

pub mod catatonit;
mod common;
pub mod dumb_init;
pub mod go_runner;
pub mod tini;
