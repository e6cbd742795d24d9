//! What is done with the lock held, just before the command starts: the steps, then its environment.

pub mod env_file;
mod env_syntax;
mod file_steps;
mod helper;
mod place;
pub mod steps;
