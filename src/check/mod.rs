//! `--dry-run` and `--check`: whether a line would start its command. They run nothing of it, and change nothing.

mod findings;
mod step_writes;

use std::ffi::OsString;

use tracing::{debug, info};

use crate::os::environment::Environment;
use crate::os::files::show_command;
use crate::os::text::show;
use crate::plan::{Command, Plan, StepAction};
use crate::process::SignalGate;
use crate::program::Program;
use crate::report::Result;
use crate::wait::Awaited;

pub use findings::{Finding, Findings, Judgement};

/// Returns the status that the start would fail with, or 0. `words` is the command line that the plan was made from.
pub fn dry_run(plan: &Plan, words: &[OsString], signals: &SignalGate) -> Result<u8> {
    let environment = Environment::inherited();
    let program = plan.job.command().map(|command| (Program::find(command, &environment), command.words.len()));
    if let Some((program, word_count)) = &program {
        let own_words: Vec<_> =
            words[..words.len() - word_count].iter().filter(|word| *word != "--dry-run").cloned().collect();
        program.check_is_not_us_again(&own_words)?;
    }
    let findings = Findings::of_plan(plan, 0, &environment, signals)?;
    for (subject, warning) in &findings.warnings {
        subject.warn(warning);
    }
    for Finding { failure, judgement } in &findings.list {
        match judgement {
            Judgement::Fault => failure.report(),
            Judgement::Unknown => failure.warn(&judgement.verdict_on("the start")),
            Judgement::WrittenByStep => debug!("{failure}"),
        }
    }
    if let Some((program, _)) = program {
        program.warn_of_lost_capabilities();
    }
    if let Some(fault) = findings.list.iter().find(|finding| finding.judgement == Judgement::Fault) {
        return Ok(fault.failure.kind().status());
    }
    let unchecked = unchecked(plan, &findings);
    let verdict =
        if unchecked.is_empty() || !findings.warnings.is_empty() { "that would stop the start" } else { "wrong" };
    let exception = if unchecked.is_empty() { "" } else { ", but did not check " };
    info!("the dry run found nothing {verdict}{exception}{}", unchecked.join(", "));
    Ok(0)
}

/// What may yet stop the start: each wait, each helper, each check, and each file that may change first.
fn unchecked(plan: &Plan, findings: &Findings) -> Vec<String> {
    let dependencies = plan.dependencies.iter().map(|dependency| Awaited::Dependency(0, dependency));
    let waits =
        dependencies.chain(plan.lock_path().map(Awaited::Lock)).chain(plan.free_ports.iter().map(Awaited::Port));
    let helpers = plan.steps.iter().filter(|step| matches!(step.action, StepAction::Run(_)));
    let mut unchecked: Vec<_> = waits.map(|awaited| format!("the wait for {awaited}")).collect();
    unchecked.extend(helpers.map(|step| format!("the step {}", step.text)));
    unchecked.extend(findings.checks.iter().map(|check| format!("the readiness of {check}")));
    unchecked.extend(
        findings.list.iter().filter_map(|finding| Some(format!("the file {}", finding.failure.subject().shown()?))),
    );
    unchecked.dedup();
    unchecked
}

/// `--check`.
pub fn command(command: &Command, signals: &SignalGate) -> Result<()> {
    let environment = Environment::inherited();
    let program = Program::find(command, &environment);
    match Findings::of_command(command, &environment, signals)?.list.pop() {
        Some(Finding { failure, judgement: Judgement::Fault }) => return Err(failure),
        Some(Finding { failure, judgement }) => failure.warn(&judgement.verdict_on("the start")),
        None => {
            debug!(command = %show_command(command.name()), "{} can be run", show(program.file().unwrap_or(command.name())))
        }
    }
    program.warn_of_lost_capabilities();
    Ok(())
}
