//! The one place that starts and reaps our children. Each status goes to whoever watches that child.

use std::cell::{Cell, OnceCell, RefCell};
use std::mem::ManuallyDrop;
use std::rc::Rc;
use std::time::Instant;

use libc::SIGCHLD;
use nix::errno::Errno;
use nix::unistd::{Pid, getpid, getppid};

use super::signal_receiver::SignalReceiver;
use crate::os::errors::retry;
use crate::os::processes::is_init;
use crate::sys;
use crate::sys::process::{Change, Children, Ending, Forked};
use crate::sys::signal::{self, Disposition, Signal, SignalSet};

#[derive(Default)]
struct Reaper {
    /// The children that we have started and not yet reaped.
    watched: Vec<Watch>,
    /// Whether we had children before we started any.
    has_inherited: OnceCell<bool>,
}

thread_local! {
    /// We exit without running destructors. To register one, musl would change the signal mask and not check that.
    static REAPER: RefCell<ManuallyDrop<Reaper>> = RefCell::default();
}

#[derive(Default)]
struct News {
    is_reaped: Cell<bool>,
    last_change: Cell<Option<Change>>,
}

/// A child that we have started. Once it is reaped its id may be a stranger's, so it gets no signal through this.
#[derive(Clone)]
pub struct Watch {
    pub pid: Pid,
    news: Rc<News>,
}

impl Watch {
    pub fn is_reaped(&self) -> bool {
        self.news.is_reaped.get()
    }

    /// What it has done since this was last asked, as far as that has been collected.
    pub fn take_change(&self) -> Option<Change> {
        self.news.last_change.take()
    }

    pub fn take_ending(&self) -> Option<Ending> {
        if let Some(Change::Ended(ending)) = self.take_change() { Some(ending) } else { None }
    }

    pub fn send(&self, signal: Signal) -> nix::Result<()> {
        if self.is_reaped() { Err(Errno::ESRCH) } else { signal::send(self.pid, signal) }
    }

    /// Signals the group that it leads or led. A child of ours in that group keeps the id from going to a stranger.
    pub fn send_to_group(&self, signal: Signal) -> nix::Result<()> {
        if self.is_reaped() && !sys::process::has(Children::InGroup(self.pid)) {
            return Err(Errno::ESRCH);
        }
        signal::send_to_group(self.pid, signal)
    }

    /// Blocks until it has ended.
    pub fn wait(self) -> nix::Result<Ending> {
        let ending = retry(|| sys::process::wait_for_end(self.pid))?;
        deliver(self.pid, Change::Ended(ending));
        Ok(ending)
    }
}

/// Runs `work` in a copy of this process, which exits with the status that `work` returns.
pub fn fork(work: impl FnOnce(Forked) -> u8) -> nix::Result<Watch> {
    has_inherited_children();
    let pid = sys::process::fork(|forked| {
        REAPER.set(ManuallyDrop::default());
        work(forked)
    })?;
    let watch = Watch { pid, news: Rc::default() };
    REAPER.with_borrow_mut(|reaper| reaper.watched.push(watch.clone()));
    Ok(watch)
}

/// As `fork`, for a child that must not outlive us. It gets `signal` when we end, even by KILL.
pub fn fork_tied(signal: Signal, work: impl FnOnce(Forked) -> u8) -> nix::Result<Watch> {
    let parent = getpid();
    fork(|forked| {
        // Without this it merely runs to its end.
        let _ = signal::send_on_parent_death(signal);
        // The kernel sends nothing for a parent that died just before the call.
        if getppid() == parent { work(forked) } else { 1 }
    })
}

/// Such children are from before our exec. Their orphans could not be told from those of our own children.
pub fn has_inherited_children() -> bool {
    REAPER.with_borrow(|reaper| *reaper.has_inherited.get_or_init(|| sys::process::has(Children::All)))
}

/// The children that we have started and not yet reaped.
pub fn watched() -> Vec<Pid> {
    REAPER.with_borrow(|reaper| reaper.watched.iter().map(|watch| watch.pid).collect())
}

/// Reaps what has ended, before the command has started. Unless we are PID 1, a child that we inherited may be the
/// command's to reap after exec.
pub fn collect() -> nix::Result<()> {
    if is_init() || !has_inherited_children() {
        return collect_all(drop);
    }
    watched().into_iter().try_for_each(|pid| collect_from(Children::One(pid), drop))
}

/// Reaps what has ended, once no command can inherit it. `on_orphan` gets each that nobody watched.
pub fn collect_all(on_orphan: impl FnMut(Pid)) -> nix::Result<()> {
    match collect_from(Children::All, on_orphan) {
        Err(Errno::ECHILD) if watched().is_empty() => Ok(()),
        collected => collected,
    }
}

fn collect_from(children: Children, mut on_orphan: impl FnMut(Pid)) -> nix::Result<()> {
    while let Some((pid, change)) = sys::process::next_change(children)? {
        let was_watched = deliver(pid, change);
        match (change, children) {
            (Change::Ended(_), Children::One(_)) => break,
            (Change::Ended(_), _) if !was_watched => on_orphan(pid),
            _ => {}
        }
    }
    Ok(())
}

/// Returns whether anyone watched that child.
fn deliver(pid: Pid, change: Change) -> bool {
    REAPER.with_borrow_mut(|reaper| {
        let Some(index) = reaper.watched.iter().position(|watch| watch.pid == pid) else { return false };
        reaper.watched[index].news.last_change.set(Some(change));
        if let Change::Ended(_) = change {
            reaper.watched.swap_remove(index).news.is_reaped.set(true);
        }
        true
    })
}

/// Reaps these children as they end, until none is left or the deadline passes. SIGCHLD must be blocked.
pub fn outlast(children: Children, deadline: Option<Instant>) {
    let mut receiver = SignalReceiver::new(SignalSet::of(SIGCHLD));
    // The usual error means that none is left. After any other, they are reaped later.
    while collect_from(children, drop).is_ok()
        && sys::process::has(children)
        && deadline.is_none_or(|deadline| Instant::now() < deadline)
    {
        receiver.next(deadline, None);
    }
}

/// Makes a call that may block for days. If we are PID 1, the kernel reaps the orphans in our place meanwhile.
pub fn while_asleep<T>(call: impl FnOnce() -> T) -> nix::Result<T> {
    if !is_init() {
        return Ok(call());
    }
    let Ok(disposition) = Disposition::ignore().apply_to(SIGCHLD) else { return Ok(call()) };
    // After an error, a zombie stays until the call is over.
    let _ = collect();
    let answer = call();
    disposition.apply_to(SIGCHLD)?;
    REAPER.with_borrow_mut(|reaper| {
        for gone in reaper.watched.extract_if(.., |watch| !sys::process::has(Children::One(watch.pid))) {
            gone.news.is_reaped.set(true);
        }
    });
    Ok(answer)
}
