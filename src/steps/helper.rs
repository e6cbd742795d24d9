//! `--run-before`: runs a helper program to its end.

use std::time::{Duration, Instant};

use libc::SIGCONT;
use nix::unistd::Pid;
use tracing::warn;

use crate::lock::Held;
use crate::os::clock::{earlier, nap};
use crate::os::environment::Environment;
use crate::os::terminal::{self, Terminal};
use crate::plan::{Command, DrainPolicy, Grouping};
use crate::process::{Child, Descendants, Search, Watched, reaper, send_to_each};
use crate::program::Launch;
use crate::report::{Failure, Kind, Result, Subject};
use crate::sys::signal::Arrival;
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
        let search = Search::choose();
        // In a group of its own, it could not read from our terminal.
        if search.needs_group() && Terminal::find().is_none() {
            launch.grouping = Grouping::OwnGroup;
        }
        let mut child = launch.spawn()?;
        let mut descendants = Descendants::of(&child.watch, search);
        let mut watched = child.watch_until(earlier(Some(slow_time), waiter.deadline.moment()), &waiter.signals)?;
        if matches!(watched, Watched::StillRunning) && !waiter.deadline.has_passed() {
            on_slow();
            watched = child.watch_until(waiter.deadline.moment(), &waiter.signals)?;
        }
        let failure = match watched {
            Watched::Ended(0) => return Ok(()),
            Watched::Ended(status) => {
                let failure = Failure::new(Kind::Status(status), format!("the helper ended with status {status}"));
                return Err(failure.about(Subject::Command(self.command.name().into())));
            }
            Watched::StillRunning => waiter.deadline.timeout(self.step, "it was killed"),
            Watched::Interrupted(arrival) => {
                let failure = Failure::stopped_by(arrival.signal);
                self.stop(child, &mut descendants, arrival, waiter).err().unwrap_or(failure)
            }
        };
        descendants.kill();
        descendants.warn_of_survivors("the helper");
        Err(failure)
    }

    /// Passes on each stop request until the helper has ended, and gives its descendants some time to do the same.
    fn stop(
        &self,
        mut child: Child,
        descendants: &mut Descendants,
        mut arrival: Arrival,
        waiter: &Waiter,
    ) -> Result<()> {
        let kill_time = earlier(self.kill_after.map(|delay| Instant::now() + delay), waiter.deadline.moment());
        loop {
            forward(&arrival, [vec![child.watch.pid], descendants.living()].concat());
            match child.watch_until(kill_time, &waiter.signals)? {
                Watched::Ended(_) => break,
                Watched::Interrupted(next) => arrival = next,
                Watched::StillRunning => {
                    warn!("{} did not stop in time; killing it", self.step);
                    return Ok(());
                }
            }
        }
        let end = earlier(kill_time, Some(Instant::now() + DrainPolicy::USUAL.timeout));
        while reaper::collect_all(drop).is_ok()
            && descendants.remain()
            && end.is_some_and(|end| Instant::now() < end)
            && waiter.signals.check_for_ending().is_ok()
        {
            nap(Duration::from_millis(10));
        }
        Ok(())
    }
}

fn forward(arrival: &Arrival, family: Vec<Pid>) {
    let mut unreached = family.clone();
    unreached.retain(|&pid| !terminal::has_also_signalled(pid, arrival));
    send_to_each(&unreached, arrival.signal);
    // A stopped process would not act on it.
    send_to_each(&family, SIGCONT);
}
