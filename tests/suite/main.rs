//! The integration suite. Each test drives the real binary, and is named for the promise it holds.

#[path = "../../examples/manuals/cli.rs"]
mod cli;
#[path = "../support/mod.rs"]
mod support;

mod command_line;
mod diagnosis;
mod docs;
mod drain;
mod flock;
mod flock_properties;
mod init_options;
mod install;
mod lock;
mod logs;
mod messages;
mod ports;
mod started;
mod supervising;
mod terminal;
mod wait_for;
mod waiting;
