//! The integration suite. Each test drives the real binary, and is named for the promise it holds.

#[path = "../../examples/manuals/cli.rs"]
mod cli;
#[path = "../support/mod.rs"]
mod support;

mod command_line;
mod copies;
mod coreutils;
mod deleted_lock;
mod diagnosis;
mod docs;
mod drain;
mod dry_run;
mod dry_run_properties;
mod ending;
mod env_properties;
mod environment;
mod export;
mod export_libraries;
mod export_packages;
mod export_secrets;
mod flock;
mod flock_properties;
mod holder;
mod https;
mod init_options;
mod install;
mod launch;
mod layers;
mod lock;
mod log_retention;
mod log_troubles;
mod logs;
mod messages;
mod names;
mod ports;
mod probes;
mod readiness;
mod reaping;
mod recipes;
mod revision_properties;
mod revisions;
mod secrets;
mod silence;
mod spared_files;
mod stand_ins;
mod standby;
mod started;
mod status;
mod steps;
mod stopping;
mod supervising;
mod terminal;
mod wait_for;
mod waiter_alone;
mod waiting;
