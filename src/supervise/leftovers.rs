//! What the supervisor does with the processes that outlive the command. Each of them gets one TERM.

use std::collections::BTreeSet;

use libc::{SIGCONT, SIGTERM};
use nix::unistd::{Pid, getpgid};
use tracing::warn;

use crate::os::processes::{self, is_init};
use crate::plan::DrainPolicy;
use crate::process::{Descendants, send_to_each};
use crate::sys::signal::Signal;

pub struct Leftovers {
    policy: DrainPolicy,
    pub descendants: Descendants,
    /// The descendants that are about to get a signal.
    found: Vec<Pid>,
    /// Those that have had TERM along with the command.
    terminated: Option<BTreeSet<Pid>>,
}

impl Leftovers {
    pub fn new(policy: DrainPolicy, descendants: Descendants) -> Self {
        Self { policy, descendants, found: Vec::new(), terminated: None }
    }

    /// Call this just before the command gets the signal.
    pub fn find_descendants(&mut self) {
        self.found = self.descendants.living();
    }

    /// `signalled_group` is one that has had the signal already.
    pub fn send_to_descendants(&mut self, signal: Signal, signalled_group: Option<Pid>) {
        let mut found = std::mem::take(&mut self.found);
        if signal == SIGTERM && !found.is_empty() {
            self.terminated.get_or_insert_default().extend(&found);
        }
        if let Some(group) = signalled_group {
            found.retain(|&pid| getpgid(Some(pid)) != Ok(group));
        }
        send_to_each(&found, signal);
    }

    /// Call this just before the group is sent TERM. Processes that are started later still need one.
    pub fn note_term_for_group(&mut self) {
        if is_init() || self.policy.terminates_group {
            self.terminated.get_or_insert_default().extend(self.descendants.in_group());
        }
    }

    pub fn terminate(&mut self) {
        match self.terminated.take() {
            None => self.descendants.send(SIGTERM),
            Some(terminated) => {
                let mut rest = self.descendants.living();
                rest.retain(|pid| !terminated.contains(pid));
                send_to_each(&rest, SIGTERM);
            }
        }
        if self.policy.continues_stopped {
            self.descendants.send(SIGCONT);
        }
    }

    /// Their names, if there are any.
    pub fn names(&mut self) -> Option<String> {
        let left = if self.descendants.remain() { self.descendants.living() } else { Vec::new() };
        (!left.is_empty()).then(|| processes::describe_all(&left))
    }

    pub fn kill(&mut self) {
        let names = if self.policy.announces_kill { self.names() } else { None };
        self.descendants.kill();
        if let Some(names) = names {
            warn!("killing what the command left, which did not end in time: {names}");
        }
    }
}
