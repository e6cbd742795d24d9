//! `--status`: who holds a lock, where, and what it is doing. It never opens the lock file, let alone locks it.

use std::fmt::{self, Display, Formatter};
use std::fs::{self, Metadata};
use std::path::Path;
use std::time::Duration;

use nix::errno::Errno;
use nix::unistd::Pid;
use serde_json::Value;

use super::started;
use super::wrappers::{self, StartState, Wrapper};
use crate::lock::{Mark, Record, RevisionFile, Revisions, Role};
use crate::os::cgroups::Cgroups;
use crate::os::clock::{for_at_most, since_epoch, time_since};
use crate::os::errors::SystemError;
use crate::os::process_name::Stage;
use crate::os::processes::{self, Process};
use crate::os::text::{Seconds, Shown, show};
use crate::os::{files, lock_holders};
use crate::plan::Plan;
use crate::report::{self, MessageFormat, Result};
use crate::wait::Awaited;

const SEARCH_TIME: Duration = Duration::from_secs(10);

/// Returns 0 if it finds a holder, and 1 if not.
pub fn report_holder(lock: &Path, format: MessageFormat) -> Result<u8> {
    let file = fs::metadata(lock);
    let in_time = for_at_most(SEARCH_TIME);
    let holder_of = |file| HolderInfo::new(Record::of_holder(lock, file), lock_holders::find(lock, file, &in_time));
    let holder = file.as_ref().ok().and_then(holder_of);
    let stray = Record::of_earlier_file(lock, file.as_ref().ok()).map(|(record, _)| record);
    let stray_process = lock_holders::find_of_deleted(lock, stray.as_ref().map(|record| record.lock_inode), &in_time);
    let stray = HolderInfo::new(stray, stray_process);
    let path = show(lock);
    let mut message = match (&holder, &file) {
        (Some(holder), _) => format!("{}: the lock {path} is held by {holder}", holder.headline()),
        (None, Ok(file)) => match waiter_for(file) {
            Some(waiter) => format!(
                "PID {waiter} waits for the lock {path}, but its holder may be hidden from this container; run --status on the node"
            ),
            None => format!("found no holder of the lock {path}, but one in another container may not show"),
        },
        (None, Err(error)) if error.errno() == Errno::ENOENT => {
            format!(
                "there is no lock file {path}: {}; check the path, which may differ inside a container",
                report::path::explain(lock, error)
            )
        }
        (None, Err(error)) => format!("found no holder of the lock {path}: {}", report::path::explain(lock, error)),
    };
    match &stray {
        Some(stray) => {
            let headline = stray.headline();
            let effect = if stray.record.is_some() {
                "newcomers wait for it"
            } else {
                "it keeps no record, so a newcomer would run beside it; stop it before you start another"
            };
            message += &format!("; a deleted file of that name is still held by {stray}, {headline}; {effect}")
        }
        None if holder.is_none() => message.extend(last_on_record(lock)),
        None => {}
    }
    let revisions = revisions_of(lock).unwrap_or_else(|failure| {
        message += &format!("; {failure}");
        Vec::new()
    });
    message.extend(revisions.iter().map(|(_, _, clause)| clause.as_str()));
    let found = holder.as_ref().or(stray.as_ref());
    report::print(&match format {
        MessageFormat::Text => report::text_line("flockinit", &message),
        MessageFormat::Json => {
            let mut members =
                vec![("found", found.is_some().into()), ("msg", message.into()), ("lock", path.to_string().into())];
            members.extend([("exists", file.is_ok().into()), ("deleted_file_held", stray.is_some().into())]);
            members.extend(found.map(HolderInfo::members).unwrap_or_default());
            members.extend(revisions.into_iter().map(|(key, value, _)| (key, value)));
            report::json_line(&members)
        }
    })?;
    Ok(u8::from(found.is_none()))
}

/// What is known of the revisions: each fact's JSON key, its value, and its words in the message.
fn revisions_of(lock: &Path) -> Result<Vec<(&'static str, Value, String)>> {
    let Ok(file) = RevisionFile::beside(lock) else { return Ok(Vec::new()) };
    let Some(Revisions { current, tried }) = file.read()? else { return Ok(Vec::new()) };
    let fact = |key, number: i64, state| (key, number.into(), format!("; revision {number} {state}"));
    let (mut facts, mark) = (vec![fact("current_revision", current, "is current")], Mark::on(&file));
    if let Some(Mark { number, role, is_ready }) = mark {
        facts.push(match role {
            Role::Trial => fact("trial_revision", number, "is on trial"),
            Role::StandIn => fact("stand_in_revision", number, "stands in"),
        });
        let words = |is_ready| if is_ready { ", and is ready" } else { ", and is unready" };
        facts.extend(is_ready.map(|is_ready| ("ready", is_ready.into(), words(is_ready).to_owned())));
    }
    if tried > current && !mark.is_some_and(|mark| mark.role == Role::Trial && mark.number == tried) {
        facts.push(fact("failed_revision", tried, "has failed"));
    }
    Ok(facts)
}

/// A wrapper in this container that waits for this lock, which shows that somebody has it.
fn waiter_for(file: &Metadata) -> Option<Pid> {
    let waits_for_file = |wrapper: &Wrapper| {
        let lock = wrapper.plan.as_ref().and_then(|plan| plan.lock_path());
        let lock = lock.and_then(|path| fs::metadata(processes::path_for(wrapper.pid, "cwd").join(path)).ok());
        matches!(wrapper.state, StartState::Before(Stage::Lock)) && lock.is_some_and(|lock| files::is_same(&lock, file))
    };
    Some(wrappers::find_all().ok()?.into_iter().find(waits_for_file)?.pid)
}

fn last_on_record(lock: &Path) -> Option<String> {
    let (record, _) = Record::read(lock).filter(|(_, claimed)| claimed.is_none())?;
    Some(if record.may_have_left_command() {
        let who = record.who();
        format!(
            "; the last one on record, {who}, has lost its supervisor, and its command was killed too or still holds the lock"
        )
    } else {
        format!("; the last one on record, {}", record.unclean_end()?)
    })
}

/// A holder, as its record and /proc show it. At least one of them does.
struct HolderInfo {
    record: Option<Record>,
    process: Option<Process>,
    /// What it runs, if it is a wrapper, and otherwise its own file.
    command: Option<String>,
    container: Option<String>,
    pod: Option<String>,
    /// One word, and the same for people.
    state: (&'static str, String),
}

impl HolderInfo {
    fn new(record: Option<Record>, process: Option<Process>) -> Option<Self> {
        if record.is_none() && process.is_none() {
            return None;
        }
        let plan = process.as_ref().and_then(wrappers::plan_of);
        let own_file = || {
            fs::read_link(processes::path_for(process.as_ref()?.thread, "exe")).ok().map(|path| show(&path).to_string())
        };
        let groups = process.as_ref().map(|process| Cgroups::of(process.thread));
        let state = match &process {
            _ if groups.as_ref().is_some_and(Cgroups::is_frozen) => ("frozen", "frozen".to_owned()),
            Some(process) if is_stopped(process) => ("stopped", "stopped by a signal".to_owned()),
            _ => progress_of(record.as_ref(), process.as_ref(), plan.as_deref()),
        };
        Some(Self {
            command: plan
                .as_ref()
                .and_then(|plan| Some(files::show_command(plan.job.command()?.name())))
                .or_else(own_file),
            container: groups.as_ref().and_then(Cgroups::container_id),
            pod: groups.as_ref().and_then(Cgroups::pod_uid),
            record,
            process,
            state,
        })
    }

    /// Its state, and its container as `crictl ps` shows that.
    fn headline(&self) -> String {
        const SHORT_ID: usize = 13;
        match &self.container {
            Some(id) => format!("{}, in container {}", self.state.1, &id[..SHORT_ID]),
            None => self.state.1.clone(),
        }
    }

    fn members(&self) -> Vec<(&'static str, Value)> {
        let milliseconds = |date| Value::from(since_epoch(date).as_millis() as u64);
        let (record, process) = (self.record.as_ref(), self.process.as_ref());
        let program =
            record.map(|record| record.program.clone()).or(process.map(|process| Shown(&process.name).to_string()));
        let members = [
            ("holder", record.map(|record| record.name.as_str().into())),
            ("host", record.map(|record| record.host.as_str().into())),
            ("pid", process.map(|process| process.pid.as_raw().into())),
            ("program", program.map(Value::from)),
            ("since", record.map(|record| milliseconds(record.locked_at))),
            ("held", record.map(|record| Seconds(time_since(record.locked_at)).number().into())),
            ("waited", record.map(|record| Seconds(record.waited).number().into())),
            ("command", self.command.clone().map(Value::from)),
            ("container", self.container.clone().map(Value::from)),
            ("pod_uid", self.pod.clone().map(Value::from)),
            ("state", Some(self.state.0.into())),
            ("stopping_since", record.and_then(|record| record.stopping_since).map(milliseconds)),
        ];
        members.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
    }
}

impl Display for HolderInfo {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let mut parts = Vec::from_iter(self.record.as_ref().map(Record::describe));
        parts.extend(self.process.as_ref().map(Process::describe));
        // A record names the program already.
        if let (None, Some(command)) = (&self.record, &self.command) {
            parts.push(format!("which runs {command}"));
        }
        out.write_str(&parts.join(", "))
    }
}

/// A supervisor waits for its command, so it is as good as stopped when that is.
fn is_stopped(holder: &Process) -> bool {
    processes::all()
        .iter()
        .any(|process| (process.pid == holder.pid || process.parent == holder.pid) && process.state == b'T')
}

fn progress_of(record: Option<&Record>, process: Option<&Process>, plan: Option<&Plan>) -> (&'static str, String) {
    let stage = process.and_then(|process| Stage::in_name(&process.name));
    match (record, stage.zip(plan).and_then(|(stage, plan)| started::awaited(stage, plan))) {
        (Some(Record { stopping_since: Some(since), .. }), _) => {
            ("stopping", format!("stopping for {}", Seconds(time_since(*since))))
        }
        (Some(Record { end: Some(_), .. }), _) => ("draining", "draining what its command left".to_owned()),
        (Some(Record { step: Some(step), .. }), _) => ("step", format!("in the step {step}")),
        (_, Some(step @ Awaited::Step(..))) => ("step", format!("in {step}")),
        (_, Some(awaited)) => ("starting", format!("starting, and waiting for {awaited}")),
        _ if stage.is_some() || record.is_some_and(|record| !record.has_started) => ("starting", "starting".to_owned()),
        (Some(_), _) => ("running", "running".to_owned()),
        // Only a record shows a stop request.
        (None, _) => ("running", "running or stopping".to_owned()),
    }
}
