//! `--check`: whether the command could start. Nothing of it is run.

use nix::errno::Errno;
use tracing::debug;

use crate::diagnose::{Prediction, Program};
use crate::os::environment::Environment;
use crate::os::text::show;
use crate::plan::Command;
use crate::process::{SignalGate, libraries};
use crate::report::Result;

pub fn check(command: &Command, signals: &SignalGate) -> Result<()> {
    let environment = Environment::inherited();
    let program = Program::find(command, &environment);
    let (path, binary) = program.predict_start(&environment).map_err(Prediction::into_failure)?;
    if let Some(loader) = &binary.loader
        && let Some(complaint) = libraries::complaint(&binary.path, loader, signals)?
    {
        return Err(program.failure(path, Errno::ENOENT, complaint));
    }
    program.warn_of_lost_capabilities();
    debug!(command = %show(command.name()), "{} can be run", show(path));
    Ok(())
}
