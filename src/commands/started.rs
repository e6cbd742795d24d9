//! `--started`: whether every wrapper in this container has started its command. It must never pass wrongly.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use nix::unistd::{Pid, geteuid};

use super::foresight::Foresight;
use super::wrappers::{self, StartState, Wrapper};
use crate::lock::Holder;
use crate::os::clock::nap;
use crate::os::environment::Environment;
use crate::os::process_name::Stage;
use crate::os::processes;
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
            format!(
                "is waiting for {awaited}{}{}",
                holder_of(awaited).unwrap_or_default(),
                faults_of(wrapper, signals)?
            )
        }
        (None, Stage::Step(_) | Stage::Steps) => "is doing its steps".to_owned(),
        (None, _) => "has yet to start its command".to_owned(),
    };
    Ok(report::text_line("flockinit", &format!("PID {} {activity}", wrapper.pid)))
}

/// What would make its start fail. We can judge that only as its own user, and from its directory and variables.
fn faults_of(wrapper: &Wrapper, signals: &SignalGate) -> Result<String> {
    let is_our_user =
        fs::metadata(processes::path_for(wrapper.pid, "")).is_ok_and(|process| process.uid() == geteuid().as_raw());
    let is_in_place = is_our_user && std::env::set_current_dir(processes::path_for(wrapper.pid, "cwd")).is_ok();
    let (Some(plan), Ok(variables), true) = (&wrapper.plan, processes::read(wrapper.pid, "environ"), is_in_place)
    else {
        return Ok(String::new());
    };
    let foresight = Foresight::of_plan(plan, &Environment::parse(&variables), signals)?;
    Ok(foresight.faults().map(|fault| format!("; its start will fail: {fault}")).collect())
}

/// A process name has no room for a path, but the wrapper's command line has it.
pub(super) fn awaited(stage: Stage, plan: &Plan) -> Option<Awaited<'_>> {
    match stage {
        Stage::Lock => plan.lock.as_ref()?.path().map(Awaited::Lock),
        Stage::Dependency(index) => Some(Awaited::Dependency(index, plan.dependencies.get(index)?)),
        Stage::Port(number) => plan.free_ports.iter().find(|port| port.number == number).map(Awaited::Port),
        Stage::Step(index) => Some(Awaited::Step(index, &plan.steps.get(index)?.text)),
        Stage::Starting | Stage::Steps => None,
    }
}

fn holder_of(awaited: Awaited) -> Option<String> {
    let Awaited::Lock(path) = awaited else { return None };
    Some(format!(": held by {}", Holder::Recorded(Holder::in_record(path, &fs::metadata(path).ok()?)?).describe()))
}
