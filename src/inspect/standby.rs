//! `--standby`: whether the old revision may be stopped. It must never pass wrongly, and it changes nothing.

use std::fs;
use std::path::Path;
use std::time::Duration;

use super::started;
use super::wrappers::{self, StartState, Wrapper};
use crate::lock::RevisionFile;
use crate::os::process_name::Stage;
use crate::plan::{Endpoint, Plan};
use crate::process::SignalGate;
use crate::report::{self, Result};
use crate::wait::{Awaited, dependencies};

const TRY_TIME: Duration = Duration::from_secs(1);
const IS_ANOTHER_LOCK: &str = "so the old revision does not use this lock; compare their lock paths and mounts";

/// Returns 0 if every wrapper that has yet to start waits for its lock alone and can start, and there is one.
pub fn answer(signals: &SignalGate) -> Result<u8> {
    let wrappers = wrappers::find_all().map_err(|failure| failure.with_kind(report::Kind::Status(1)))?;
    let mut is_ready = None;
    for wrapper in &wrappers {
        if let StartState::Before(stage) = wrapper.state {
            let (is_on_standby, verdict) = judge(wrapper, stage, signals)?;
            report::print(&report::text_line("flockinit", &format!("PID {} {verdict}", wrapper.pid)))?;
            is_ready = Some(is_on_standby && is_ready != Some(false));
        }
    }
    if is_ready.is_none() {
        report::print(&report::text_line("flockinit", &why_nobody_waits(&wrappers)))?;
    }
    Ok(u8::from(is_ready != Some(true)))
}

fn judge(wrapper: &Wrapper, stage: Stage, signals: &SignalGate) -> Result<(bool, String)> {
    let Some(plan) = wrapper.plan.as_deref() else {
        return Ok((false, "has a command line that we cannot read, so we cannot tell what it waits for".to_owned()));
    };
    let (Some(lock), awaited) = (plan.lock_path(), started::awaited(stage, plan)) else {
        return Ok((
            false,
            "takes no lock, so nothing keeps it from running beside the old revision; give both the same LOCK"
                .to_owned(),
        ));
    };
    let (path, lock) = (lock, Awaited::Lock(lock));
    let place = wrapper.take_its_place();
    let faults = || match &place {
        Ok(environment) => started::dry_run_clauses(plan, stage, environment, signals),
        Err(refusal) => Ok(format!("; cannot tell whether its start will work: {refusal}")),
    };
    let verdict = match awaited {
        _ if wrapper.is_stopped => "is stopped, so it cannot take over; send it CONT".to_owned(),
        // If the path names nothing, the wrapper will make a new file, which nobody holds.
        Some(Awaited::Lock(_)) if place.is_ok() && fs::metadata(path).is_ok_and(|file| !wrapper.has_open(&file)) => {
            format!(
                "is waiting for a file that was once {lock}, and another process may hold the new one; run --status on the node, which names both holders"
            )
        }
        Some(Awaited::Lock(_)) => {
            let (faults, holder) =
                (faults()? + &running_trial(plan, path), started::holder_of(lock).unwrap_or_default());
            let is_sound = faults.is_empty();
            let ending =
                if is_sound { "; a dry run finds no fault, so the old revision may be stopped" } else { &faults };
            return Ok((is_sound, format!("is waiting for {lock}{holder}{ending}")));
        }
        Some(awaited @ Awaited::Dependency(_, dependency)) => {
            // A helper may change things, so we run none. A path is the wrapper's own only from its directory.
            let obstacle = if matches!(dependency.endpoint, Endpoint::Exec(_)) || place.is_err() {
                "its log says why".to_owned()
            } else {
                dependencies::try_once(dependency, TRY_TIME, signals)?
                    .unwrap_or("that has just become ready, so ask again".into())
            };
            format!("is still waiting for {awaited}: {obstacle}{}", faults()?)
        }
        Some(awaited @ Awaited::Turn(..)) => format!("is waiting for {awaited}{}", faults()?),
        Some(awaited) => format!("has {lock} already, {IS_ANOTHER_LOCK}; it is now at {awaited}"),
        None => format!("is not waiting for {lock}; ask again"),
    };
    Ok((false, verdict))
}

/// A clause about another revision's trial, if there is one.
fn running_trial(plan: &Plan, lock: &Path) -> String {
    let has_revision = plan.lock.as_ref().is_some_and(|lock| lock.revision.is_some());
    match RevisionFile::beside(lock).ok().and_then(|file| file.revision_on_trial()) {
        Some(number) if has_revision => {
            format!(
                "; revision {number} is on trial, and a stop would fail it; ask again once its log says that it is current"
            )
        }
        _ => String::new(),
    }
}

fn why_nobody_waits(wrappers: &[Wrapper]) -> String {
    let holder = wrappers.iter().find_map(|wrapper| Some((wrapper.pid, wrapper.plan.as_ref()?.lock_path()?)));
    match (holder, wrappers) {
        (Some((pid, lock)), _) => {
            format!("PID {pid} has {} already and has started, {IS_ANOTHER_LOCK}", Awaited::Lock(lock))
        }
        (None, [wrapper, ..]) => format!("PID {} takes no lock, and has started its command", wrapper.pid),
        (None, []) => {
            "no flockinit waits in this container; with -F, it has had the lock already and has become its command"
                .to_owned()
        }
    }
}
