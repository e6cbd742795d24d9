//! `--dry-run`: whether a line would start its command. It lists every fault, and changes nothing.

use std::ffi::OsString;

use tracing::info;

use super::foresight::Foresight;
use super::run;
use crate::diagnose::{Certainty, Finding, Program};
use crate::os::environment::Environment;
use crate::plan::Plan;
use crate::process::SignalGate;
use crate::report::Result;

/// Returns the status that the start would fail with, or 0. `words` is the command line that the plan was made from.
pub fn report(plan: &Plan, words: &[OsString], signals: &SignalGate) -> Result<u8> {
    let environment = Environment::inherited();
    let own_words: Vec<_> = words.iter().filter(|word| *word != "--dry-run").cloned().collect();
    run::check_is_not_us_again(plan, &own_words)?;
    let foresight = Foresight::of_plan(plan, &environment, signals)?;
    for (subject, warning) in &foresight.warnings {
        subject.warn(warning);
    }
    for Finding { failure, certainty } in &foresight.findings {
        match certainty {
            Certainty::Unknown => failure.warn("unknown, since a step, a helper or an awaited file may yet mend this"),
            Certainty::Certain | Certainty::Likely => failure.report_as(failure),
        }
    }
    if let Some(command) = plan.job.command() {
        Program::find(command, &environment).warn_of_lost_capabilities();
    }
    let status = foresight.faults().next().map(|failure| failure.kind().status());
    if status.is_none() {
        info!("the dry run found nothing that would stop the start");
    }
    Ok(status.unwrap_or(0))
}
