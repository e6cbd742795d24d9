//! The processes that outlive the command: all the others if we are PID 1, and otherwise its group.

use libc::{SIGCONT, SIGKILL, SIGTERM};
use nix::errno::Errno;
use nix::unistd::{Pid, getpgid};
use tracing::warn;

use crate::os::processes::{self, is_init};
use crate::os::signal_names::SignalName;
use crate::plan::DrainPolicy;
use crate::report::Failure;
use crate::sys::signal::{self, Signal};

pub struct Leftovers {
    policy: DrainPolicy,
    group: Pid,
    /// Those that have had TERM as members of the command's group.
    terminated: Option<Vec<Pid>>,
}

impl Leftovers {
    pub fn new(policy: DrainPolicy, group: Pid) -> Self {
        Self { policy, group, terminated: None }
    }

    /// This also finds processes that entered the namespace and are not our children.
    pub fn exist(&self) -> bool {
        signal::send_to_namespace(0).is_ok()
    }

    /// Call this just before the group is sent TERM. Processes that are started later still need one.
    pub fn note_term_for_group(&mut self) {
        if is_init() || self.policy.terminates_group {
            self.terminated = Some(self.members_of_group());
        }
    }

    fn members_of_group(&self) -> Vec<Pid> {
        let mut members = processes::others();
        members.retain(|&pid| getpgid(Some(pid)) == Ok(self.group));
        members
    }

    pub fn terminate(&self) {
        match &self.terminated {
            None => self.send(SIGTERM),
            Some(terminated) => {
                let everyone = if is_init() { processes::others() } else { self.members_of_group() };
                for pid in everyone.into_iter().filter(|pid| !terminated.contains(pid)) {
                    warn_if_refused(SIGTERM, signal::send(pid, SIGTERM));
                }
            }
        }
        self.send(SIGCONT);
    }

    pub fn send(&self, signal: Signal) {
        let sent =
            if is_init() { signal::send_to_namespace(signal) } else { signal::send_to_group(self.group, signal) };
        warn_if_refused(signal, sent);
    }

    pub fn kill(&self) {
        let left = if self.policy.announces_kill { processes::living_others() } else { Vec::new() };
        if !left.is_empty() {
            warn!("killing what the command left, which did not end in time: {}", names_of(&left));
        }
        self.send(SIGKILL);
    }
}

fn warn_if_refused(signal: Signal, sent: nix::Result<()>) {
    match sent {
        // ESRCH means that they have ended by themselves.
        Ok(()) | Err(Errno::ESRCH) => {}
        Err(errno) => {
            let failure = Failure::system(format!("send {}", SignalName(signal)), errno);
            failure.warn("what the command left may go on");
        }
    }
}

fn names_of(processes: &[Pid]) -> String {
    const MOST_NAMED: usize = 5;
    let names: Vec<_> = processes.iter().take(MOST_NAMED).map(|&pid| processes::describe(pid)).collect();
    match processes.len() - names.len() {
        0 => names.join(", "),
        rest => format!("{} and {rest} more", names.join(", ")),
    }
}
