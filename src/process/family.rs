//! The descendants of a child that we may have to end. A process that we did not start is never among them.

use std::collections::BTreeMap;
use std::time::Duration;

use libc::SIGKILL;
use nix::sys::prctl::{get_child_subreaper, set_child_subreaper};
use nix::unistd::{Pid, getpid};

use crate::os::clock::nap;
use crate::os::processes::{self, Process, is_init};
use crate::sys;
use crate::sys::signal::{self, Signal};

/// How often we look again for processes that were forked while we killed the others.
const MOST_KILL_ROUNDS: usize = 200;

pub struct Family {
    /// `None` until the child has been started.
    head: Option<Pid>,
    has_proc: bool,
    /// Whether the kernel hands us the family's orphans, and no others.
    adopts_orphans: bool,
    was_subreaper: bool,
    /// Those that we have seen, with their start times. They stay members when their parents die.
    known: BTreeMap<Pid, u64>,
}

impl Family {
    /// Call this before the child is started.
    pub fn prepare() -> Self {
        let (has_proc, was_subreaper) = (processes::has_own_proc(), get_child_subreaper() != Ok(false));
        // The orphans of a child that we inherited, or of a process that entered our namespace, would pass for ours.
        let adopts_orphans =
            has_proc && !is_init() && !sys::process::has_children() && set_child_subreaper(true).is_ok();
        Self { head: None, has_proc, adopts_orphans, was_subreaper, known: BTreeMap::new() }
    }

    /// Without /proc, only a process group can hold a family together. PID 1 takes all others with it anyway.
    pub fn needs_group(&self) -> bool {
        !self.has_proc && !is_init()
    }

    pub fn set_head(&mut self, head: Pid) {
        self.head = Some(head);
    }

    /// The living members but the head, oldest first. `spared` is a child of ours that is none. Without /proc there
    /// are none.
    pub fn descendants(&mut self, spared: Option<Pid>) -> Vec<Pid> {
        if !self.has_proc || (self.adopts_orphans && !sys::process::has_children()) {
            return Vec::new();
        }
        let (own, mut everyone) = (getpid(), processes::all());
        everyone.sort_unstable_by_key(|process| process.parent);
        let is_member = |process: &&Process| {
            let is_head = Some(process.pid) == self.head;
            (process.parent == own && (is_head || self.adopts_orphans) && Some(process.pid) != spared)
                || Some(process.group) == self.head
                || self.known.get(&process.pid) == Some(&process.start_time)
        };
        let mut unvisited: Vec<_> = everyone.iter().filter(is_member).collect();
        let mut living = Vec::new();
        self.known.clear();
        while let Some(member) = unvisited.pop() {
            if self.known.insert(member.pid, member.start_time).is_none() {
                let later = &everyone[everyone.partition_point(|process| process.parent < member.pid)..];
                unvisited.extend(later.iter().take_while(|process| process.parent == member.pid));
                living.extend((!member.is_dead() && Some(member.pid) != self.head).then_some(member.pid));
            }
        }
        // A script that is signalled after its child would see that end, and go on.
        living.sort_unstable_by_key(|pid| (self.known[pid], *pid));
        living
    }

    /// Signals the descendants. Without /proc, the head's whole group gets it.
    pub fn send(&mut self, signal: Signal, spared: Option<Pid>) {
        // A call fails for one that has just ended, or that is beyond our reach. `exists` still shows the latter.
        if let Some(head) = self.head.filter(|_| !self.has_proc) {
            let _ = signal::send_to_group(head, signal);
        }
        for pid in self.descendants(spared) {
            let _ = signal::send(pid, signal);
        }
    }

    pub fn exists(&mut self, spared: Option<Pid>) -> bool {
        match self.head.filter(|_| !self.has_proc) {
            Some(head) => signal::send_to_group(head, 0).is_ok(),
            None => !self.descendants(spared).is_empty(),
        }
    }

    /// Kills the descendants, and gives them a moment to die.
    pub fn kill(&mut self, spared: Option<Pid>) {
        for _ in 0..MOST_KILL_ROUNDS {
            if !self.exists(spared) {
                return;
            }
            self.send(SIGKILL, spared);
            nap(Duration::from_millis(1));
        }
    }

    /// Whether every child of ours is a member, and so ours to reap.
    pub fn has_all_our_children(&self) -> bool {
        self.adopts_orphans
    }
}

impl Drop for Family {
    fn drop(&mut self) {
        if self.adopts_orphans && !self.was_subreaper {
            // The command would inherit this through exec. The call that set it worked, so this one does.
            let _ = set_child_subreaper(false);
        }
    }
}
