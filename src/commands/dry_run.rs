//! `--dry-run`: whether a line would start its command. It lists every fault, and changes nothing.

use std::ffi::OsString;

use tracing::info;

use super::foresight::Foresight;
use super::run;
use crate::diagnose::{Certainty, Finding, Program};
use crate::os::environment::Environment;
use crate::os::text::show;
use crate::plan::{Lock, Plan, StepAction};
use crate::process::SignalGate;
use crate::report::Result;
use crate::wait::Awaited;

/// Returns the status that the start would fail with, or 0. `words` is the command line that the plan was made from.
pub fn report(plan: &Plan, words: &[OsString], signals: &SignalGate) -> Result<u8> {
    let environment = Environment::inherited();
    let own_words: Vec<_> = words.iter().filter(|word| *word != "--dry-run").cloned().collect();
    run::check_is_not_us_again(plan, &own_words)?;
    let foresight = Foresight::of_plan(plan, 0, &environment, signals)?;
    for (subject, warning) in &foresight.warnings {
        subject.warn(warning);
    }
    for Finding { failure, certainty } in &foresight.findings {
        match certainty {
            Certainty::Unknown => failure.warn(&certainty.verdict_on("the start")),
            Certainty::Certain | Certainty::Likely => failure.report_as(failure),
        }
    }
    if let Some(command) = plan.job.command() {
        Program::find(command, &environment).warn_of_lost_capabilities();
    }
    if let Some(fault) = foresight.findings.iter().find(|finding| finding.certainty != Certainty::Unknown) {
        return Ok(fault.failure.kind().status());
    }
    match &unchecked(plan, &foresight.findings)[..] {
        [] => info!("the dry run found nothing that would stop the start"),
        unchecked => info!("the dry run found nothing wrong, but did not check {}", unchecked.join(", ")),
    }
    Ok(0)
}

/// What may yet stop the start: each wait, each helper, and each file that we cannot judge.
fn unchecked(plan: &Plan, unknown: &[Finding]) -> Vec<String> {
    let dependencies = plan.dependencies.iter().map(|dependency| Awaited::Dependency(0, dependency));
    let lock = plan.lock.as_ref().and_then(Lock::path).map(Awaited::Lock);
    let waits = dependencies.chain(lock).chain(plan.free_ports.iter().map(Awaited::Port));
    let helpers = plan.steps.iter().filter(|step| matches!(step.action, StepAction::Run(_)));
    let mut unchecked: Vec<_> = waits.map(|awaited| format!("the wait for {awaited}")).collect();
    unchecked.extend(helpers.map(|step| format!("the step {}", step.text)));
    unchecked.extend(unknown.iter().filter_map(Finding::path).map(|path| format!("the file {}", show(path))));
    unchecked.dedup();
    unchecked
}
