//! `--started`: whether every wrapper in this container has started its command. It must never pass wrongly.

use std::fs;
use std::time::Duration;

use nix::unistd::Pid;

use super::wrappers::{self, StartState, Wrapper};
use crate::check::{Findings, Judgement};
use crate::lock::Record;
use crate::os::clock::nap;
use crate::os::environment::Environment;
use crate::os::files;
use crate::os::process_name::Stage;
use crate::os::text::show;
use crate::plan::Plan;
use crate::process::SignalGate;
use crate::report::{self, Result};
use crate::wait::Awaited;

/// A wrapper that is between two stages soon shows which way it is going, so we look again.
const MOST_LOOKS: u32 = 50;
const PAUSE: Duration = Duration::from_millis(2);

/// Returns 1, and prints what is awaited, if a wrapper has yet to start its command.
pub fn probe(signals: &SignalGate) -> Result<u8> {
    // A look is no snapshot. A wrapper can start another after we have listed the processes, and then
    // pass for started. So the answer is yes only if the next look finds no wrapper that is new.
    let mut known_started: Option<Vec<Pid>> = None;
    let mut wrappers = Vec::new();
    for look in 1..=MOST_LOOKS {
        wrappers = wrappers::find_all()?;
        let has_started = |wrapper: &Wrapper| match wrapper.state {
            StartState::Started => true,
            StartState::BusyWithChild => look == MOST_LOOKS,
            StartState::Before(_) => false,
        };
        let all_have_started = wrappers.iter().all(has_started);
        let is_known = |wrapper: &Wrapper| known_started.as_ref().is_some_and(|known| known.contains(&wrapper.pid));
        if all_have_started && (look == MOST_LOOKS || (known_started.is_some() && wrappers.iter().all(is_known))) {
            return Ok(0);
        }
        known_started = all_have_started.then(|| wrappers.iter().map(|wrapper| wrapper.pid).collect());
        if wrappers.iter().any(|wrapper| matches!(wrapper.state, StartState::Before(stage) if stage != Stage::Starting))
        {
            break;
        }
        nap(PAUSE);
    }
    for wrapper in &wrappers {
        if let StartState::Before(stage) = wrapper.state {
            report::print(&describe(wrapper, stage, signals)?)?;
        }
    }
    Ok(1)
}

fn describe(wrapper: &Wrapper, stage: Stage, signals: &SignalGate) -> Result<String> {
    let plan = wrapper.plan.as_deref();
    let activity = match (plan.and_then(|plan| awaited(stage, plan)), stage) {
        (Some(Awaited::Step(_, step)), _) => format!("has reached {step} and is doing its steps"),
        (Some(awaited), _) => {
            // From another user's place we can tell nothing, and a probe should not say so every few seconds.
            let faults = match (plan, wrapper.take_its_place()) {
                (Some(plan), Ok(environment)) => dry_run_clauses(plan, stage, &environment, signals)?,
                _ => String::new(),
            };
            format!("is waiting for {awaited}{}{faults}", holder_of(awaited).unwrap_or_default())
        }
        (None, Stage::Step(_)) => "is doing its steps".to_owned(),
        (None, _) => "has yet to start its command".to_owned(),
    };
    Ok(report::text_line("flockinit", &format!("PID {} {activity}", wrapper.pid)))
}

/// Makes a dry run of the rest of a wrapper's line. Returns a clause for each fault and each doubt.
pub(super) fn dry_run_clauses(
    plan: &Plan,
    stage: Stage,
    environment: &Environment,
    signals: &SignalGate,
) -> Result<String> {
    let passed = if let Stage::Dependency(index) = stage { index } else { plan.dependencies.len() };
    let (findings, mut clauses) = (Findings::of_plan(plan, passed, environment, signals)?, String::new());
    for finding in &findings.list {
        let (judgement, cause) = match finding.path() {
            _ if finding.judgement == Judgement::WrittenByStep || findings.awaits_subject_of(finding) => continue,
            // A path such as /dev/stdin means another file in each process.
            Some(path) if files::descriptor_behind(path).is_some() => {
                (Judgement::Unknown, format!("{} is a descriptor of its own", show(path)))
            }
            // This is about the revision, and says itself what follows.
            None => {
                clauses += &format!("; {}", finding.failure);
                continue;
            }
            Some(_) => (finding.judgement, finding.failure.to_string()),
        };
        clauses += &format!("; {}: {cause}", judgement.verdict_on("its start"));
    }
    Ok(clauses)
}

/// A process name has no room for a path, but the wrapper's command line has it.
pub(super) fn awaited(stage: Stage, plan: &Plan) -> Option<Awaited<'_>> {
    match stage {
        Stage::Lock => plan.lock_path().map(Awaited::Lock),
        Stage::Turn => Some(Awaited::Turn(plan.revision()?.number, plan.lock_path()?)),
        Stage::Dependency(index) => Some(Awaited::Dependency(index, plan.dependencies.get(index)?)),
        Stage::Port(number) => plan.free_ports.iter().find(|port| port.number == number).map(Awaited::Port),
        Stage::Step(index) => Some(Awaited::Step(index, &plan.steps.get(index)?.text)),
        Stage::Starting => None,
    }
}

pub(super) fn holder_of(awaited: Awaited) -> Option<String> {
    let Awaited::Lock(path) = awaited else { return None };
    Some(format!(": held by {}", Record::of_holder(path, &fs::metadata(path).ok()?)?.describe()))
}
