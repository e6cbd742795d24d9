//! The processes that outlive the command. As PID 1 those are all the others. Otherwise they are its descendants
//! if we ended it ourselves, and its group if not.

use std::collections::BTreeSet;

use libc::{SIGCONT, SIGKILL, SIGTERM};
use nix::errno::Errno;
use nix::unistd::{Pid, getpgid};
use tracing::warn;

use crate::os::processes::{self, is_init};
use crate::os::signal_names::SignalName;
use crate::plan::DrainPolicy;
use crate::process::Family;
use crate::report::Failure;
use crate::sys::signal::{self, Signal};

pub struct Leftovers {
    policy: DrainPolicy,
    group: Pid,
    /// We have this if we may have to end the command.
    family: Option<Family>,
    has_ended_command: bool,
    /// The descendants that are about to get a signal.
    found: Vec<Pid>,
    /// The log pump is our child too.
    pub pump: Option<Pid>,
    /// Those that have had TERM along with the command.
    terminated: Option<BTreeSet<Pid>>,
}

impl Leftovers {
    pub fn new(policy: DrainPolicy, command: Pid, mut family: Option<Family>) -> Self {
        family.iter_mut().for_each(|family| family.set_head(command));
        Self {
            policy,
            group: command,
            family,
            has_ended_command: false,
            found: Vec::new(),
            pump: None,
            terminated: None,
        }
    }

    /// The family, if that is what is left.
    fn family(&mut self) -> Option<&mut Family> {
        self.family.as_mut().filter(|_| self.has_ended_command && !is_init())
    }

    /// This also finds processes that entered the namespace and are not our children.
    pub fn exist(&mut self) -> bool {
        let pump = self.pump;
        self.family().map_or_else(|| signal::send_to_namespace(0).is_ok(), |family| family.exists(pump))
    }

    /// Call this just before the command gets the signal, since a parent that dies hides whose children they were.
    pub fn find_descendants(&mut self) {
        self.has_ended_command = true;
        self.found = self.family.as_mut().map(|family| family.descendants(self.pump)).unwrap_or_default();
    }

    /// `group_has_it` says that the command's whole group has had the signal.
    pub fn send_to_descendants(&mut self, signal: Signal, group_has_it: bool) {
        let descendants = std::mem::take(&mut self.found);
        for &pid in descendants.iter().filter(|&&pid| !group_has_it || getpgid(Some(pid)) != Ok(self.group)) {
            warn_if_refused(signal, signal::send(pid, signal));
        }
        if signal == SIGTERM && !descendants.is_empty() {
            self.terminated.get_or_insert_default().extend(descendants);
        }
    }

    /// Call this just before the group is sent TERM. Processes that are started later still need one.
    pub fn note_term_for_group(&mut self) {
        if is_init() || self.policy.terminates_group {
            let members = self.members_of_group();
            self.terminated.get_or_insert_default().extend(members);
        }
    }

    fn members_of_group(&self) -> Vec<Pid> {
        let mut members = processes::others();
        members.retain(|&pid| getpgid(Some(pid)) == Ok(self.group));
        members
    }

    pub fn terminate(&mut self) {
        let pump = self.pump;
        match self.terminated.take() {
            None => self.send(SIGTERM),
            Some(terminated) => {
                let everyone = match self.family() {
                    Some(family) => family.descendants(pump),
                    None if is_init() => processes::others(),
                    None => self.members_of_group(),
                };
                for pid in everyone.into_iter().filter(|pid| !terminated.contains(pid)) {
                    warn_if_refused(SIGTERM, signal::send(pid, SIGTERM));
                }
            }
        }
        if self.policy.continues_stopped {
            self.send(SIGCONT);
        }
    }

    pub fn send(&mut self, signal: Signal) {
        let pump = self.pump;
        match self.family() {
            Some(family) => family.send(signal, pump),
            None if is_init() => warn_if_refused(signal, signal::send_to_namespace(signal)),
            None => warn_if_refused(signal, signal::send_to_group(self.group, signal)),
        }
    }

    /// The names of those that are ours to end, if there are any.
    pub fn names(&mut self) -> Option<String> {
        let pump = self.pump;
        let mut left = match self.family() {
            Some(family) => family.descendants(pump),
            None if signal::send_to_namespace(0).is_ok() => processes::living_others(),
            None => Vec::new(),
        };
        left.retain(|&pid| Some(pid) != pump);
        (!left.is_empty()).then(|| processes::describe_all(&left))
    }

    pub fn kill(&mut self) {
        if let Some(names) = self.policy.announces_kill.then(|| self.names()).flatten() {
            warn!("killing what the command left, which did not end in time: {names}");
        }
        let pump = self.pump;
        match self.family() {
            Some(family) => family.kill(pump),
            None => self.send(SIGKILL),
        }
    }
}

fn warn_if_refused(signal: Signal, sent: nix::Result<()>) {
    match sent {
        // ESRCH means that they have ended by themselves.
        Ok(()) | Err(Errno::ESRCH) => {}
        Err(errno) => {
            Failure::system(format!("send {}", SignalName(signal)), errno).warn("what the command left may go on")
        }
    }
}
