//! `--subreaper` and `--parent-death-signal`. A command without them is better than no command.

use nix::sys::prctl::set_child_subreaper;
use nix::unistd::{getpid, getppid};

use crate::os::errors::cause;
use crate::plan::Parentage;
use crate::report::{self, About};
use crate::sys::signal::{self, Signal};

pub fn establish(parentage: Parentage) {
    let warn_if_refused = |option: &str, answer: Option<nix::Result<()>>| {
        if let Some(Err(errno)) = answer {
            report::warn(About::Nothing, format_args!("going on without {option}: {}", cause(errno)));
        }
    };
    warn_if_refused("--parent-death-signal", parentage.parent_death_signal.map(watch_parent));
    warn_if_refused("--subreaper", parentage.adopts_orphans.then(|| set_child_subreaper(true)));
}

fn watch_parent(death_signal: Signal) -> nix::Result<()> {
    let parent = getppid();
    signal::send_on_parent_death(death_signal)?;
    // The kernel sends nothing for a parent that died just before the call.
    if getppid() == parent { Ok(()) } else { signal::send(getpid(), death_signal) }
}
