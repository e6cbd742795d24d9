//! `--subreaper` and `--parent-death-signal`. A command without them is better than no command.

use nix::sys::prctl::set_child_subreaper;
use nix::unistd::{getpid, getppid};

use crate::plan::Parentage;
use crate::report::{self, About};
use crate::sys::signal::{self, Signal};

pub fn establish(parentage: Parentage) {
    let answer = parentage.parent_death_signal.map(watch_parent);
    report::warn_if_refused("--parent-death-signal", About::Nothing, answer, "");
    let answer = parentage.adopts_orphans.then(|| set_child_subreaper(true));
    report::warn_if_refused("--subreaper", About::Nothing, answer, "");
}

fn watch_parent(death_signal: Signal) -> nix::Result<()> {
    let parent = getppid();
    signal::send_on_parent_death(death_signal)?;
    // The kernel sends nothing for a parent that died just before the call.
    if getppid() == parent { Ok(()) } else { signal::send(getpid(), death_signal) }
}
