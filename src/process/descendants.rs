//! The one way to find, signal and end a child's descendants. A process that we did not start is never among them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use libc::SIGKILL;
use nix::errno::Errno;
use nix::sys::prctl::{get_child_subreaper, set_child_subreaper};
use nix::unistd::{Pid, getpgid, getpgrp, getpid};
use tracing::warn;

use super::reaper::{self, Watch};
use crate::os::clock::nap;
use crate::os::processes::{self, Process};
use crate::os::signal_names::SignalName;
use crate::report::Failure;
use crate::sys;
use crate::sys::process::Children;
use crate::sys::signal::{self, Signal};

pub const NEEDS_CAP_KILL: &str = "to signal a process of another user, flockinit needs the capability CAP_KILL";

/// How often we look again for processes that were forked while we killed the others.
const MOST_KILL_ROUNDS: usize = 200;

/// How we find them. This is chosen before the child, their head, is started.
pub enum Search {
    /// The kernel hands us their orphans, so they are all that is below us.
    BelowUs(Adoption),
    /// The orphans of a child that we inherited would pass for theirs, so we adopt none. They are those that we have
    /// seen below the head.
    BelowHead,
    /// Without /proc, only the head's process group holds them together.
    Group(Option<Adoption>),
    /// For the command of PID 1. Once that has ended, all that is in the namespace is about to end with us.
    Namespace,
}

impl Search {
    pub fn choose() -> Self {
        if !processes::has_own_proc() {
            Self::Group(Adoption::begin())
        } else if reaper::has_inherited_children() {
            Self::BelowHead
        } else {
            Adoption::begin().map_or(Self::BelowHead, Self::BelowUs)
        }
    }

    pub fn needs_group(&self) -> bool {
        matches!(self, Self::Group(_))
    }
}

/// We are a subreaper while this lasts.
pub struct Adoption {
    was_subreaper: bool,
    /// What earlier helpers have left, which is spared.
    earlier: Vec<Process>,
    earlier_but_hidden: Vec<Pid>,
    had_children: bool,
}

impl Adoption {
    fn begin() -> Option<Self> {
        let was_subreaper = get_child_subreaper() != Ok(false);
        set_child_subreaper(true).ok()?;
        let had_children = sys::process::has(Children::All);
        let (mut earlier, mut earlier_but_hidden) = (Vec::new(), Vec::new());
        if had_children && processes::has_own_proc() {
            earlier = with_descendants(processes::all(), |process| process.parent == getpid());
            earlier_but_hidden = processes::own_children();
            earlier_but_hidden.retain(|&pid| Process::read(pid).is_err());
        }
        Some(Self { was_subreaper, earlier, earlier_but_hidden, had_children })
    }

    /// Our children, living or not, that are orphans of the head.
    fn orphans(&self) -> Vec<Pid> {
        let (mut children, watched) = (processes::own_children(), reaper::watched());
        children.retain(|pid| !watched.contains(pid) && !self.spares(*pid));
        children
    }

    /// A daemon has a group of its own, which tells its later orphans too.
    fn spares(&self, pid: Pid) -> bool {
        let has_kin = |process: Process| {
            self.earlier.iter().any(|known| {
                (known.pid, known.start_time) == (pid, process.start_time)
                    || (known.group == process.group && known.group != getpgrp())
            })
        };
        self.earlier_but_hidden.contains(&pid) || (!self.earlier.is_empty() && Process::read(pid).is_ok_and(has_kin))
    }

    /// The kernel's own word, which holds for those that /proc does not show.
    fn has_orphans(&self) -> bool {
        !self.had_children && reaper::watched().is_empty() && sys::process::has(Children::All)
    }
}

impl Drop for Adoption {
    fn drop(&mut self) {
        if !self.was_subreaper {
            // The command would inherit this through exec. The call that set it worked, so this one does.
            let _ = set_child_subreaper(false);
        }
    }
}

pub struct Descendants {
    head: Watch,
    search: Search,
    /// Those that we have seen, with their start times. They stay among them when their parents die.
    seen: BTreeMap<Pid, u64>,
}

impl Descendants {
    pub fn of(head: &Watch, search: Search) -> Self {
        Self { head: head.clone(), search, seen: BTreeMap::new() }
    }

    /// Parents come first, because a script that is signalled after its child would see that end, and go on.
    /// Ask before the head is signalled, since a parent that dies hides whose children they were.
    pub fn living(&mut self) -> Vec<Pid> {
        let mut living = match &self.search {
            Search::BelowUs(adoption) => self.trace_from(adoption.orphans()),
            Search::Namespace if self.head.is_reaped() => without_own_helpers(processes::living_others()),
            Search::BelowHead | Search::Namespace => self.trace_from(Vec::new()),
            Search::Group(_) => self.in_group(),
        };
        let own = reaper::watched();
        living.retain(|pid| !own.contains(pid));
        living
    }

    fn trace_from(&mut self, orphans: Vec<Pid>) -> Vec<Pid> {
        let everyone = if processes::has_own_proc() { processes::all() } else { Vec::new() };
        let mut hidden = BTreeSet::from_iter(orphans);
        let mut found = with_descendants(everyone, |process| {
            let is_with_head = !self.head.is_reaped() && [process.pid, process.group].contains(&self.head.pid);
            hidden.remove(&process.pid) || is_with_head || self.seen.get(&process.pid) == Some(&process.start_time)
        });
        self.seen = found.iter().map(|process| (process.pid, process.start_time)).collect();
        found.sort_unstable_by_key(|process| (process.start_time, process.pid));
        hidden.into_iter().chain(found.iter().filter(|process| !process.is_dead()).map(|process| process.pid)).collect()
    }

    /// The members of the head's group.
    pub fn in_group(&self) -> Vec<Pid> {
        let mut members = if self.send_to_group(0).is_ok() { processes::others() } else { Vec::new() };
        members.retain(|&pid| getpgid(Some(pid)) == Ok(self.head.pid));
        members
    }

    fn send_to_group(&self, signal: Signal) -> nix::Result<()> {
        match self.search {
            // The members are no children of ours. But a stranger's group starts with a process of that id.
            Search::Group(None) if !processes::exists(self.head.pid) => signal::send_to_group(self.head.pid, signal),
            _ => self.head.send_to_group(signal),
        }
    }

    /// Whether any are left, once the head has been reaped.
    pub fn remain(&mut self) -> bool {
        match &self.search {
            // One that forks and exits quickly is dead whenever we look, so the dead count until they are reaped.
            Search::BelowUs(adoption) => adoption.has_orphans() || !adoption.orphans().is_empty(),
            Search::BelowHead => !self.living().is_empty(),
            Search::Group(adoption) => {
                self.send_to_group(0).is_ok() || adoption.as_ref().is_some_and(Adoption::has_orphans)
            }
            Search::Namespace => signal::send_to_namespace(0).is_ok(),
        }
    }

    pub fn send(&mut self, signal: Signal) {
        match self.search {
            Search::BelowUs(_) | Search::BelowHead => send_to_each(&self.living(), signal),
            Search::Group(_) => warn_if_refused(signal, self.send_to_group(signal)),
            Search::Namespace => warn_if_refused(signal, signal::send_to_namespace(signal)),
        }
    }

    /// Kills them and the head, and gives them a moment to die. No command may be started afterwards.
    pub fn kill(&mut self) {
        if let Search::Namespace = self.search {
            return self.send(SIGKILL);
        }
        // A call fails for one that has just ended, or that is beyond our reach. `remain` still shows the latter.
        let kill = |pid| signal::send(pid, SIGKILL).unwrap_or_default();
        for _ in 0..MOST_KILL_ROUNDS {
            let _ = reaper::collect_all(drop);
            if self.head.is_reaped() && !self.remain() {
                return;
            }
            // A search of /proc takes longer than some processes live.
            if let Search::BelowUs(adoption) = &self.search {
                adoption.orphans().into_iter().for_each(kill);
            }
            let living = self.living();
            let _ = self.head.send(SIGKILL);
            let _ = self.send_to_group(SIGKILL);
            living.into_iter().for_each(kill);
            nap(Duration::from_millis(1));
        }
    }

    /// `owner` is what they descend from, such as `the command`.
    pub fn warn_of_survivors(&mut self, owner: &str) {
        let mut survivors = Vec::from_iter((!self.head.is_reaped()).then_some(self.head.pid));
        if survivors.is_empty() && !self.remain() {
            return;
        }
        survivors.extend(self.living());
        let names = match survivors[..] {
            [] => "a process that /proc does not show".to_owned(),
            _ => processes::describe_all(&survivors),
        };
        warn!("unable to end all that {owner} started, and what is left keeps any lock that it has: {names}");
    }
}

/// What our other children have started, as a readiness check does, is nothing that the head has left.
fn without_own_helpers(mut living: Vec<Pid>) -> Vec<Pid> {
    let own = reaper::watched();
    if !own.is_empty() && processes::has_own_proc() {
        // One that has ended since we listed it can no longer be told from the others, and is gone anyway.
        let everyone = processes::all();
        living.retain(|&pid| everyone.iter().any(|process| process.pid == pid) || processes::exists(pid));
        let helpers = with_descendants(everyone, |process| own.contains(&process.pid));
        living.retain(|&pid| !helpers.iter().any(|helper| helper.pid == pid));
    }
    living
}

/// Those that `is_root` picks, and all below them.
fn with_descendants(everyone: Vec<Process>, mut is_root: impl FnMut(&Process) -> bool) -> Vec<Process> {
    let (mut found, mut by_parent) = (Vec::new(), BTreeMap::<Pid, Vec<Process>>::new());
    for process in everyone {
        if is_root(&process) { found.push(process) } else { by_parent.entry(process.parent).or_default().push(process) }
    }
    let mut visited = 0;
    while let Some(parent) = found.get(visited).map(|process| process.pid) {
        found.extend(by_parent.remove(&parent).unwrap_or_default());
        visited += 1;
    }
    found
}

/// Signals those that `Descendants::living` has just found.
pub fn send_to_each(descendants: &[Pid], signal: Signal) {
    for &pid in descendants {
        warn_if_refused(signal, signal::send(pid, signal));
    }
}

fn warn_if_refused(signal: Signal, sent: nix::Result<()>) {
    match sent {
        // ESRCH means that they have ended by themselves.
        Ok(()) | Err(Errno::ESRCH) => {}
        Err(Errno::EPERM) => {
            warn!("a process may still be running: unable to send {}; {NEEDS_CAP_KILL}", SignalName(signal))
        }
        Err(errno) => {
            Failure::system(format!("send {}", SignalName(signal)), errno).warn("a process may still be running")
        }
    }
}
