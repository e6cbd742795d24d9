//! `--check`: whether the command could start. Nothing of it is run.

use tracing::debug;

use super::foresight::Foresight;
use crate::diagnose::{Certainty, Program};
use crate::os::environment::Environment;
use crate::os::text::show;
use crate::plan::Command;
use crate::process::SignalGate;
use crate::report::Result;

pub fn check(command: &Command, signals: &SignalGate) -> Result<()> {
    let environment = Environment::inherited();
    let foresight = Foresight::of_command(command, &environment, signals)?;
    if let Some(finding) = foresight.findings.into_iter().next() {
        if finding.certainty != Certainty::Unknown {
            return Err(finding.failure);
        }
        finding.failure.warn(&finding.certainty.verdict_on("the start"));
        return Ok(());
    }
    Program::find(command, &environment).warn_of_lost_capabilities();
    debug!(command = %show(command.name()), "{} can be run", show(&foresight.command_file.unwrap_or_default()));
    Ok(())
}
