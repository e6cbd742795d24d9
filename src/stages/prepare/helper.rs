//! `--run-before`: runs a helper program to its end.

use std::time::Duration;

use libc::{SIGCONT, SIGINT, SIGQUIT};
use nix::unistd::{Pid, getpgid, getpgrp};

use crate::os::clock::{earlier, now};
use crate::os::environment::Environment;
use crate::os::signal_names::SignalName;
use crate::plan::Command;
use crate::report::{self, About, Failure, Kind, Result};
use crate::stages::launch::Prepared;
use crate::stages::lock::Held;
use crate::stages::wait::{Awaited, Child, Waiter, Watched};
use crate::sys::signal::{self, Arrival};

pub struct Helper<'a> {
    pub command: &'a Command,
    pub step: Awaited<'a>,
    pub lock: Option<&'a Held>,
    /// How long it may take to end after a stop request.
    pub kill_after: Option<Duration>,
}

impl Helper<'_> {
    pub fn run(&self, waiter: &Waiter) -> Result<()> {
        let mut prepared = Prepared::new(self.command, Environment::inherited(), waiter.signals.state)?;
        prepared.setup.lock = self.lock.and_then(Held::for_command);
        // A Ctrl-C from before this moment is ours alone, and would pass for one that the helper got too.
        waiter.signals.check_for_ending()?;
        let starting = prepared.spawn()?;
        let mut child = Child::new(starting.pid, None, &waiter.signals);
        match child.watch_until(waiter.deadline.moment())? {
            Watched::Ended(0) => Ok(()),
            Watched::Ended(status) => starting.outcome().and_then(|()| {
                let cause = format!("the helper ended with status {}", u32::from(status));
                Err(Failure::new(Kind::Status(status), About::Command(self.command.name()), format_args!(""), &cause))
            }),
            Watched::StillRunning => child.kill().and(Err(waiter.deadline.timeout(self.step, "it was killed"))),
            Watched::Interrupted(arrival) => {
                let first_signal = arrival.signal;
                self.stop(child, arrival, waiter).and(Err(Failure::stopped_by(first_signal)))
            }
        }
    }

    /// Passes on each stop request until the helper has ended. We keep the lock until then.
    fn stop(&self, mut child: Child, mut arrival: Arrival, waiter: &Waiter) -> Result<()> {
        let kill_time = earlier(self.kill_after.map(|delay| now() + delay), waiter.deadline.moment());
        loop {
            forward(&arrival, child.pid);
            match child.watch_until(kill_time)? {
                Watched::Ended(_) => return Ok(()),
                Watched::Interrupted(next) => arrival = next,
                Watched::StillRunning => {
                    report::warn(About::Nothing, format_args!("{} did not stop in time; killing it", self.step));
                    return child.kill();
                }
            }
        }
    }
}

fn forward(arrival: &Arrival, helper: Pid) {
    // A terminal sends these to the whole group. A hang-up's HUP may not have reached the helper.
    let has_reached_helper =
        arrival.from_kernel && matches!(arrival.signal, SIGINT | SIGQUIT) && getpgid(Some(helper)) == Ok(getpgrp());
    let sent = if has_reached_helper { Ok(()) } else { signal::send(helper, arrival.signal) };
    // A stopped helper would not act on it.
    if let Err(errno) = sent.and_then(|()| signal::send(helper, SIGCONT)) {
        let action = format!("forward {} to the helper", SignalName(arrival.signal));
        report::warn_of(&Failure::system(&action, errno), "waiting for it to end");
    }
}
