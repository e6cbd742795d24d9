//! `--run-before`: runs a helper program to its end.

use std::time::{Duration, Instant};

use libc::{SIGCONT, SIGINT, SIGQUIT};
use nix::unistd::{getpgid, getpgrp};
use tracing::warn;

use crate::lock::Held;
use crate::os::clock::earlier;
use crate::os::environment::Environment;
use crate::os::signal_names::SignalName;
use crate::plan::Command;
use crate::process::{Child, Launch, Watched};
use crate::report::{Failure, Kind, Result, Subject};
use crate::sys::signal::{self, Arrival};
use crate::wait::{Awaited, Waiter};

pub struct Helper<'a> {
    pub command: &'a Command,
    pub step: Awaited<'a>,
    pub lock: Option<&'a Held>,
    /// How long it may take to end after a stop request.
    pub kill_after: Option<Duration>,
}

impl Helper<'_> {
    /// Calls `on_slow` if it is still running at `slow_time`.
    pub fn run(&self, waiter: &Waiter, slow_time: Instant, on_slow: impl FnOnce()) -> Result<()> {
        let mut launch = Launch::new(self.command, Environment::inherited(), waiter.signals.state)?;
        launch.lock = self.lock.and_then(Held::for_command);
        // A Ctrl-C from before this moment is ours alone, and would pass for one that the helper got too.
        waiter.signals.check_for_ending()?;
        let mut child = launch.spawn_with_family()?;
        let mut watched = child.watch_until(earlier(Some(slow_time), waiter.deadline.moment()), &waiter.signals)?;
        if matches!(watched, Watched::StillRunning) && !waiter.deadline.has_passed() {
            on_slow();
            watched = child.watch_until(waiter.deadline.moment(), &waiter.signals)?;
        }
        match watched {
            Watched::Ended(0) => Ok(()),
            Watched::Ended(status) => {
                Err(Failure::new(Kind::Status(status), format!("the helper ended with status {status}"))
                    .about(Subject::Command(self.command.name().into())))
            }
            Watched::StillRunning => {
                child.kill(&waiter.signals).and(Err(waiter.deadline.timeout(self.step, "it was killed")))
            }
            Watched::Interrupted(arrival) => {
                let first_signal = arrival.signal;
                self.stop(child, arrival, waiter).and(Err(Failure::stopped_by(first_signal)))
            }
        }
    }

    /// Passes on each stop request until the helper has ended. We keep the lock until then.
    fn stop(&self, mut child: Child, mut arrival: Arrival, waiter: &Waiter) -> Result<()> {
        let kill_time = earlier(self.kill_after.map(|delay| Instant::now() + delay), waiter.deadline.moment());
        loop {
            forward(&arrival, &mut child);
            match child.watch_until(kill_time, &waiter.signals)? {
                Watched::Ended(_) => return child.outlast_descendants(kill_time, &waiter.signals),
                Watched::Interrupted(next) => arrival = next,
                Watched::StillRunning => {
                    warn!("{} did not stop in time; killing it", self.step);
                    return child.kill(&waiter.signals);
                }
            }
        }
    }
}

fn forward(arrival: &Arrival, helper: &mut Child) {
    // A terminal sends these to the whole group. A hang-up's HUP may not have reached the helper.
    let has_reached =
        |pid| arrival.from_kernel && matches!(arrival.signal, SIGINT | SIGQUIT) && getpgid(Some(pid)) == Ok(getpgrp());
    let send = |pid| {
        let sent = if has_reached(pid) { Ok(()) } else { signal::send(pid, arrival.signal) };
        // A stopped process would not act on it.
        sent.and_then(|()| signal::send(pid, SIGCONT))
    };
    // They are looked for first, since a parent that dies hides whose children they were.
    let descendants = helper.descendants();
    let sent = send(helper.pid);
    // One that has ended since is no loss, and the rest get KILL in the end.
    for pid in descendants {
        let _ = send(pid);
    }
    if let Err(errno) = sent {
        let action = format!("forward {} to the helper", SignalName(arrival.signal));
        Failure::system(action, errno).warn("waiting for it to end");
    }
}
