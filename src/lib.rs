//! The code of flockinit and flockinit-export. This is no public API: the interface is their command lines.

// docs/architecture.md lists these as layers. Each uses only those below it.
mod check;
mod cli;
mod entry;
mod env;
mod export;
mod init;
mod inspect;
mod install;
mod lock;
mod log;
mod os;
mod plan;
mod process;
mod program;
mod report;
mod run;
mod steps;
mod supervise;
mod sys;
mod wait;

#[doc(hidden)]
pub use {export::main as export, init::main as init, report::on_allocation_failure, sys::start};
