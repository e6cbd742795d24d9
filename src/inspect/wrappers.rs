//! Finds the flockinit wrappers in this container, and how far each has come.
//!
//! A wrapper shows its stage in its process name. Just after its exec it has yet to set that name, so a
//! process that runs flockinit under its plain name counts as started only if it looks the part.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::{fs, io};

use bstr::ByteSlice;
use nix::errno::Errno;
use nix::unistd::{Pid, getegid, geteuid, getpid};

use crate::cli;
use crate::os::environment::Environment;
use crate::os::errors::SystemError;
use crate::os::files::{self, path_of};
use crate::os::process_name::Stage;
use crate::os::processes::{self, Process, column};
use crate::plan::{Job, Plan, Request};
use crate::report::{Failure, Kind, Result};

#[derive(Clone, Copy)]
pub enum StartState {
    Before(Stage),
    /// It has a child but is not asleep. It is a supervisor at work, or it inherited the child.
    BusyWithChild,
    Started,
}

pub struct Wrapper {
    pub pid: Pid,
    pub state: StartState,
    pub plan: Option<Box<Plan>>,
    pub is_stopped: bool,
}

impl Wrapper {
    /// Whether it has this file open. False if we may not look.
    pub fn has_open(&self, file: &fs::Metadata) -> bool {
        let directory = processes::path_for(self.pid, "fd");
        let is_file = |number| fs::metadata(directory.join(number)).is_ok_and(|open| files::is_same(&open, file));
        files::names_in(&directory).into_iter().flatten().any(is_file)
    }

    /// Goes to its directory and returns its variables, or says why we cannot see the files as it does.
    pub fn take_its_place(&self) -> std::result::Result<Environment, String> {
        let refusal = |error: io::Error| format!("we may not look into it: {}; ask as its user", error.text());
        let details = |name| fs::metadata(processes::path_for(self.pid, name)).map_err(refusal);
        let (owner, root) = (details("environ")?, details("root")?);
        if (owner.uid(), owner.gid()) != (geteuid().as_raw(), getegid().as_raw()) {
            return Err("it has another user, group or capability than we have; ask as its user".to_owned());
        } else if !fs::metadata("/").is_ok_and(|ours| files::is_same(&ours, &root)) {
            return Err("it has another root directory".to_owned());
        }
        std::env::set_current_dir(processes::path_for(self.pid, "cwd")).map_err(refusal)?;
        Ok(Environment::parse(&processes::read(self.pid, "environ").map_err(refusal)?))
    }
}

pub fn find_all() -> Result<Vec<Wrapper>> {
    let unreadable = |error: io::Error| {
        let cause = error.text();
        Failure::new(Kind::Open(error), cause)
            .during("unable to look for a waiting wrapper in /proc")
            .with_hint("is /proc mounted?")
    };
    let own = processes::own_id().and_then(Process::read).map_err(unreadable)?;
    let own_mounts = processes::read(own.pid, "mountinfo").map_err(unreadable)?;
    let mut ids = processes::listed_ids().map_err(unreadable)?;
    if own_mounts.contains_str("hidepid=") && own.pid == getpid() {
        ids = processes::find_without_proc();
    }
    let mut everyone = Vec::new();
    for pid in ids.into_iter().filter(|&pid| pid != own.pid) {
        match Process::read(pid) {
            Ok(process) => everyone.push(process),
            Err(error)
                if matches!(error.errno(), Errno::ENOENT | Errno::ESRCH)
                    && (own.pid != getpid() || !processes::exists(pid)) => {}
            Err(error) => return Err(cannot_tell(pid, "/proc does not show it to us", error)),
        }
    }
    let mut wrappers = Vec::new();
    // A forked copy has its parent's name, and its parent speaks for it.
    for process in everyone.iter().filter(|process| process.has_called_exec && !process.is_dead()) {
        if let Some(wrapper) = as_wrapper(process, &own, &everyone)
            && is_in_our_container(process.pid, own.pid, &own_mounts)?
        {
            wrappers.push(wrapper);
        }
    }
    Ok(wrappers)
}

fn as_wrapper(process: &Process, own: &Process, everyone: &[Process]) -> Option<Wrapper> {
    let (pid, stage) = (process.pid, Stage::in_name(&process.name));
    if stage.is_none() && !runs_flockinit(process, own) {
        return None;
    }
    // The command line is empty for a moment during exec.
    let command_line = processes::read(pid, "cmdline").unwrap_or_default();
    let plan = plan_in(&command_line);
    let is_asleep = process.state == b'S';
    let state = match (stage, &plan) {
        (Some(stage), _) => StartState::Before(stage),
        (None, None) if command_line.is_empty() => StartState::Before(Stage::Starting),
        (None, Some(plan)) if !plan.waiting.keeps_process_name => {
            let has_child = everyone.iter().any(|other| other.parent == pid);
            match plan.job {
                Job::Pause(..) if is_asleep => StartState::Started,
                Job::Supervise(..) if has_child && is_asleep => StartState::Started,
                Job::Supervise(..) if has_child => StartState::BusyWithChild,
                _ => StartState::Before(Stage::Starting),
            }
        }
        // It is a probe, or it runs under the name `flock`.
        (None, _) => return None,
    };
    Some(Wrapper { pid, state, plan, is_stopped: process.state == b'T' })
}

/// The plan of a process in any container, if it is a wrapper. util-linux's flock has the same command line as ours.
pub fn plan_of(process: &Process) -> Option<Box<Plan>> {
    let own = processes::own_id().and_then(Process::read).ok()?;
    let program = fs::read_link(processes::path_for(process.pid, "exe")).unwrap_or_default();
    let is_wrapper = Stage::in_name(&process.name).is_some()
        || process.name == b"flock"
        || program.ends_with("flockinit")
        || runs_flockinit(process, &own);
    if is_wrapper { plan_in(&processes::read(process.pid, "cmdline").ok()?) } else { None }
}

fn runs_flockinit(process: &Process, own: &Process) -> bool {
    let runs_our_file = match (
        fs::metadata(processes::path_for(process.pid, "exe")),
        fs::metadata(processes::path_for(own.pid, "exe")),
    ) {
        (Ok(theirs), Ok(ours)) => files::is_same(&theirs, &ours),
        // We may not look at a process that has a capability, or whose file we may not read.
        _ => process.name == own.name,
    };
    runs_our_file || process.name == b"flockinit"
}

fn plan_in(command_line: &[u8]) -> Option<Box<Plan>> {
    let words: Vec<_> =
        command_line.strip_suffix(b"\0")?.split(|&byte| byte == 0).map(|word| path_of(word).into()).collect();
    if let Ok(Request::Run(plan)) = cli::parse(&words, &Environment::default()).request { Some(plan) } else { None }
}

/// Containers can share their PID and network namespaces, but each has its own mounts.
fn is_in_our_container(pid: Pid, own: Pid, own_mounts: &[u8]) -> Result<bool> {
    if let (Ok(theirs), Ok(ours)) =
        (fs::read_link(processes::path_for(pid, "ns/mnt")), fs::read_link(processes::path_for(own, "ns/mnt")))
    {
        return Ok(theirs == ours);
    }
    // Anyone may read the list of mounts, and each mount's id belongs to one namespace.
    match processes::read(pid, "mountinfo") {
        Ok(theirs) if !theirs.is_empty() => Ok(!mount_ids(own_mounts).is_disjoint(&mount_ids(&theirs))),
        // It is exiting, and has lost its mounts.
        Err(error) if matches!(error.errno(), Errno::EINVAL | Errno::ENOENT) => Ok(false),
        // It has ended since we saw it.
        _ if !Process::read(pid).is_ok_and(|process| !process.is_dead()) => Ok(false),
        answer => Err(cannot_tell(
            pid,
            "we cannot see which container it is in",
            answer.err().unwrap_or(Errno::EACCES.into()),
        )),
    }
}

fn mount_ids(table: &[u8]) -> BTreeSet<&[u8]> {
    table.lines().map(|line| column(line, 0)).collect()
}

fn cannot_tell(pid: Pid, reason: &str, error: io::Error) -> Failure {
    Failure::new(Kind::Status(1), error.text())
        .during(format!("unable to tell whether PID {pid} is a waiting wrapper: {reason}"))
        .with_hint("run the probe as the wrapper's user, with /proc mounted without hidepid")
}
