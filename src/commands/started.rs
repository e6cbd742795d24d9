//! `--started`: whether every wrapper in this container has started its command. It must never pass wrongly.

use std::time::Duration;

use nix::unistd::Pid;

use super::wrappers::{self, Phase, Wrapper};
use crate::os::clock::nap;
use crate::os::files;
use crate::os::process_name::Stage;
use crate::plan::{LockTarget, Plan};
use crate::report::{self, Result};
use crate::stages::lock::Holder;
use crate::stages::wait::Awaited;

/// A wrapper that is between two stages soon shows which way it is going, so we look again.
const MOST_LOOKS: u32 = 50;
const PAUSE: Duration = Duration::from_millis(2);

/// Returns 1, and prints what is awaited, if a wrapper has yet to start its command.
pub fn probe() -> Result<u8> {
    // A look is no snapshot. A wrapper can start another after we have listed the processes, and then
    // pass for started. So the answer is yes only if the next look finds no wrapper that is new.
    let mut known_started: Option<Vec<Pid>> = None;
    let mut wrappers = Vec::new();
    for look in 1..=MOST_LOOKS {
        wrappers = wrappers::find_all()?;
        let has_started = |wrapper: &Wrapper| match wrapper.phase {
            Phase::Started => true,
            Phase::BusyWithChild => look == MOST_LOOKS,
            Phase::Before(_) => false,
        };
        let all_have_started = wrappers.iter().all(has_started);
        let is_known = |wrapper: &Wrapper| known_started.as_ref().is_some_and(|known| known.contains(&wrapper.pid));
        if all_have_started && (look == MOST_LOOKS || (known_started.is_some() && wrappers.iter().all(is_known))) {
            return Ok(0);
        }
        known_started = all_have_started.then(|| wrappers.iter().map(|wrapper| wrapper.pid).collect());
        if wrappers.iter().any(|wrapper| matches!(wrapper.phase, Phase::Before(stage) if stage != Stage::Starting)) {
            break;
        }
        nap(PAUSE);
    }
    for wrapper in &wrappers {
        if let Phase::Before(stage) = wrapper.phase {
            report::print(&describe(wrapper, stage))?;
        }
    }
    Ok(1)
}

fn describe(wrapper: &Wrapper, stage: Stage) -> String {
    let activity = match wrapper.plan.and_then(|plan| awaited(stage, plan)) {
        Some(awaited) => &format!("is waiting for {awaited}{}", holder_of(awaited).unwrap_or_default()),
        None if stage == Stage::Steps => "is doing its steps",
        None => "has yet to start its command",
    };
    report::text_line("flockinit", &format!("PID {} {activity}", wrapper.pid.as_raw()))
}

/// A process name has no room for a path, but the wrapper's command line has it.
fn awaited(stage: Stage, plan: &Plan) -> Option<Awaited<'_>> {
    match (stage, plan.lock.as_ref().map(|lock| lock.target)) {
        (Stage::Lock, Some(LockTarget::Path(path, _))) => Some(Awaited::Lock(path)),
        (Stage::Dependency(index), _) => Some(Awaited::Dependency(index, plan.dependencies.get(index)?)),
        (Stage::Port(number), _) => {
            plan.free_ports.iter().find(|port| port.number == number).copied().map(Awaited::Port)
        }
        (Stage::Lock | Stage::Starting | Stage::Steps, _) => None,
    }
}

fn holder_of(awaited: Awaited) -> Option<String> {
    let Awaited::Lock(path) = awaited else { return None };
    Some(format!(": held by {}", Holder::in_record(path, &files::stat(path).ok()?)?.describe()))
}
