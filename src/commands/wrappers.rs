//! Finds the flockinit wrappers in this container, and how far each has come.
//!
//! A wrapper shows its stage in its process name. Just after its exec it has yet to set that name, so a
//! process that runs flockinit under its plain name counts as started only if it looks the part.

use nix::errno::Errno;
use nix::unistd::{Pid, getpid};

use crate::cli;
use crate::os::environment::{Environment, leak_word};
use crate::os::errors::cause;
use crate::os::process_name::Stage;
use crate::os::procfs::{self, Process, column};
use crate::os::text::contains;
use crate::os::{files, processes};
use crate::plan::{Job, Plan};
use crate::report::{About, Failure, Kind, Result};

#[derive(Clone, Copy)]
pub enum Phase {
    Before(Stage),
    /// It has a child but is not asleep. It is a supervisor at work, or it inherited the child.
    BusyWithChild,
    Started,
}

pub struct Wrapper {
    pub pid: Pid,
    pub phase: Phase,
    pub plan: Option<&'static Plan>,
}

pub fn find_all() -> Result<Vec<Wrapper>> {
    let unreadable = |errno| {
        let attempt = format_args!("unable to look for a waiting wrapper in /proc");
        Failure::new(Kind::Open(errno), About::Nothing, attempt, &cause(errno))
            .with_hint(format_args!("is /proc mounted?"))
    };
    let own = procfs::own_id().and_then(Process::read).map_err(unreadable)?;
    let own_mounts = procfs::read(own.pid, "mountinfo").map_err(unreadable)?;
    let mut ids = procfs::listed_ids().map_err(unreadable)?;
    if contains(&own_mounts, "hidepid=") && own.pid == getpid() {
        ids = processes::find_without_proc();
    }
    let mut everyone = Vec::new();
    for pid in ids.into_iter().filter(|&pid| pid != own.pid) {
        match Process::read(pid) {
            Ok(process) => everyone.push(process),
            Err(Errno::ENOENT | Errno::ESRCH) if own.pid != getpid() || !processes::exists(pid) => {}
            Err(errno) => return Err(cannot_tell(pid, "/proc does not show it to us", errno)),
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
    let command_line = procfs::read(pid, "cmdline").unwrap_or_default();
    let plan = plan_in(&command_line);
    let is_asleep = process.state == b'S';
    let phase = match (stage, plan) {
        (Some(stage), _) => Phase::Before(stage),
        (None, None) if command_line.is_empty() => Phase::Before(Stage::Starting),
        (None, Some(plan)) if plan.waiting.shows_in_process_name => {
            let has_child = everyone.iter().any(|other| other.parent == pid);
            match plan.job {
                Job::Pause(..) if is_asleep => Phase::Started,
                Job::Supervise(..) if has_child && is_asleep => Phase::Started,
                Job::Supervise(..) if has_child => Phase::BusyWithChild,
                _ => Phase::Before(Stage::Starting),
            }
        }
        // It is a probe, or it runs under the name `flock`.
        (None, _) => return None,
    };
    Some(Wrapper { pid, phase, plan })
}

fn runs_flockinit(process: &Process, own: &Process) -> bool {
    let runs_our_file = match (procfs::program_of(process.pid), procfs::program_of(own.pid)) {
        (Ok(theirs), Ok(ours)) => files::is_same(&theirs, &ours),
        // We may not look at a process that has a capability, or whose file we may not read.
        _ => process.name == own.name,
    };
    runs_our_file || process.name == b"flockinit"
}

fn plan_in(command_line: &[u8]) -> Option<&'static Plan> {
    let mut words = Vec::new();
    for word in command_line.strip_suffix(b"\0")?.split(|&byte| byte == 0) {
        words.push(leak_word(word));
    }
    cli::parse(words.leak(), &Environment::default()).plan()
}

/// Containers can share their PID and network namespaces, but each has its own mounts.
fn is_in_our_container(pid: Pid, own: Pid, own_mounts: &[u8]) -> Result<bool> {
    if let (Ok(theirs), Ok(ours)) = (procfs::read_link(pid, "ns/mnt"), procfs::read_link(own, "ns/mnt")) {
        return Ok(theirs == ours);
    }
    // Anyone may read the list of mounts, and each mount's id belongs to one namespace.
    match procfs::read(pid, "mountinfo") {
        Ok(theirs) if !theirs.is_empty() => {
            Ok(mount_ids(own_mounts).any(|own| mount_ids(&theirs).any(|other| other == own)))
        }
        // It is exiting, and has lost its mounts.
        Err(Errno::EINVAL | Errno::ENOENT) => Ok(false),
        // It has ended since we saw it.
        _ if !Process::read(pid).is_ok_and(|process| !process.is_dead()) => Ok(false),
        answer => {
            Err(cannot_tell(pid, "we cannot see which container it is in", answer.err().unwrap_or(Errno::EACCES)))
        }
    }
}

fn mount_ids(table: &[u8]) -> impl Iterator<Item = &[u8]> {
    table.split_inclusive(|&byte| byte == b'\n').map(|line| column(line, 0))
}

fn cannot_tell(pid: Pid, reason: &str, errno: Errno) -> Failure {
    let attempt = format_args!("unable to tell whether PID {} is a waiting wrapper: {reason}", pid.as_raw());
    Failure::new(Kind::Status(1), About::Nothing, attempt, &cause(errno))
        .with_hint(format_args!("run the probe as the wrapper's user, with /proc mounted without hidepid"))
}
