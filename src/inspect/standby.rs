//! `--standby`: whether the old revision may be stopped. It must never pass wrongly, and it changes nothing.

use std::fs;
use std::path::Path;
use std::time::Duration;

use super::started;
use super::wrappers::{self, StartState, Wrapper};
use crate::lock::revision::Standing;
use crate::lock::{Mark, RevisionFile, Role};
use crate::os::process_name::Stage;
use crate::plan::{Endpoint, Plan};
use crate::process::SignalGate;
use crate::report::{self, Result};
use crate::wait::{Awaited, dependencies};

const TRY_TIME: Duration = Duration::from_secs(1);
const IF_BOTH_RUN: &str = "if another revision runs beside it, compare their lock paths and mounts";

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
            // A relative path is the wrapper's own only from its directory.
            let risk = if place.is_ok() { risk_of_stopping(plan, path) } else { None };
            let faults = faults()? + &risk.map(|risk| format!("; {risk}")).unwrap_or_default();
            let (is_sound, holder) = (faults.is_empty(), started::holder_of(lock).unwrap_or_default());
            let ending = match plan.revision() {
                _ if !is_sound => &faults,
                Some(revision) if revision.trial.is_zero() => {
                    "; a dry run finds no fault, so the old revision may be stopped, but with --trial=0 there is no way back"
                }
                _ => "; a dry run finds no fault, so the old revision may be stopped",
            };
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
        Some(awaited) => format!("has {lock} already, and is now at {awaited}; {IF_BOTH_RUN}"),
        None => format!("is not waiting for {lock}; ask again"),
    };
    Ok((false, verdict))
}

/// What a stop of the holder would put at risk, besides what the dry run has found.
fn risk_of_stopping(plan: &Plan, lock: &Path) -> Option<String> {
    const NO_FALL_BACK: &str = "so a stop would leave no fall-back";
    let file = RevisionFile::beside(lock).ok()?;
    let found = file.read();
    let Some(revision) = plan.revision() else {
        let has_file = !matches!(found, Ok(None));
        return has_file.then(|| {
            format!("it has no --revision, though this lock has a revision file, {NO_FALL_BACK}; give it a number")
        });
    };
    if let Some(Mark { number, role: Role::Trial, .. }) = Mark::on(&file) {
        return Some(format!(
            "revision {number} is on trial, and a stop would fail it; ask again once its log says that it is current"
        ));
    }
    match Standing::of(revision, found.ok()?) {
        Standing::First => Some(format!(
            "there is no revision file yet, {NO_FALL_BACK}; the holder must first be a revision, and have been ready"
        )),
        Standing::Current(found) => Some(format!(
            "its number is that of the current revision, {NO_FALL_BACK}; a new revision needs a number above {}",
            found.tried
        )),
        Standing::New(_) | Standing::Failed(_) | Standing::Retired(_) => None,
    }
}

fn why_nobody_waits(wrappers: &[Wrapper]) -> String {
    let holder = wrappers.iter().find_map(|wrapper| Some((wrapper.pid, wrapper.plan.as_ref()?.lock_path()?)));
    match (holder, wrappers) {
        (Some((pid, lock)), _) => {
            format!(
                "PID {pid} has {} already and runs its command, so nothing in this container waits; {IF_BOTH_RUN}",
                Awaited::Lock(lock)
            )
        }
        (None, [wrapper, ..]) => format!("PID {} takes no lock, and has started its command", wrapper.pid),
        (None, []) => {
            "no flockinit waits in this container; with -F, it has had the lock already and has become its command"
                .to_owned()
        }
    }
}
