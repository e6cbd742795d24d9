//! `--wait-for` and `--probe`. A try that could block for long runs in a child, which we can kill.

use std::os::fd::AsFd;
use std::time::Duration;

use super::awaited::Awaited;
use super::child::{Child, Watched};
use super::endpoint::{self, TcpWatch};
use super::waiter::{Obstacle, Waiter};
use crate::os::clock::{earlier, now};
use crate::os::environment::Environment;
use crate::os::errors::cause;
use crate::os::text::Seconds;
use crate::os::{files, streams};
use crate::plan::{Dependency, Endpoint, Grouping, Server};
use crate::report::{Failure, Result};
use crate::stages::launch::{Prepared, Starting};
use crate::sys::{process, signal};

/// The pause between looks that cost a system call or two.
pub(super) const QUICK_PACE: Duration = Duration::from_millis(20);
/// The pause between tries that cost a process, and work for a server.
const GENTLE_PACE: Duration = Duration::from_millis(250);
/// When there will be no second try, a distant server gets this long to answer the first.
const ONLY_TRY: Duration = Duration::from_secs(1);
/// A try that takes longer is announced as a wait.
const SLOW_TRY: Duration = Duration::from_secs(1);
/// A try that takes longer is taken to hang, and a new one is made.
const LONGEST_TRY: Duration = Duration::from_secs(30);

pub fn wait_for_all(dependencies: &[Dependency], waiter: &mut Waiter) -> Result<()> {
    for (index, dependency) in dependencies.iter().enumerate() {
        let (awaited, endpoint) = (Awaited::Dependency(index, dependency), &dependency.endpoint);
        let may_wait = waiter.deadline.allows_waiting();
        if matches!(endpoint, Endpoint::File(_) | Endpoint::Unix(..) | Endpoint::Tcp(Server::Addresses(_))) {
            let (mut watch, answer_time) = (TcpWatch::default(), if may_wait { QUICK_PACE / 2 } else { ONLY_TRY });
            waiter.poll(awaited, QUICK_PACE, &mut |_| match endpoint {
                Endpoint::Tcp(Server::Addresses(addresses)) => Ok(watch.look(addresses, answer_time).err().map(cause)),
                _ => Ok(look(endpoint).err()),
            })?;
        } else {
            let (limit, announcement) = if may_wait { (LONGEST_TRY, Some(awaited)) } else { (ONLY_TRY, None) };
            waiter.poll(awaited, GENTLE_PACE, &mut |waiter| try_in_child(endpoint, limit, announcement, waiter))?;
        }
    }
    Ok(())
}

/// One try. Even a file is looked at from a child, since it may be on a mount that hangs.
pub fn probe(dependency: &Dependency, limit: Duration, waiter: &mut Waiter) -> Result<Obstacle> {
    try_in_child(&dependency.endpoint, limit, None, waiter)
}

/// Any error may pass with time, as when a server sets its socket's mode after it has bound it.
fn look(endpoint: &Endpoint) -> std::result::Result<(), String> {
    match endpoint {
        Endpoint::File(path) => files::stat(path).map(drop).map_err(cause),
        Endpoint::Unix(_, address) => endpoint::connect_unix(address).map_err(cause),
        Endpoint::Tcp(server) => endpoint::contact(server, None),
        Endpoint::Http(server, request) => endpoint::contact(server, Some(request)),
        Endpoint::Exec(_) => unreachable!("a helper is started, not looked at"),
    }
}

fn try_in_child(
    endpoint: &Endpoint,
    limit: Duration,
    announcement: Option<Awaited>,
    waiter: &mut Waiter,
) -> Result<Obstacle> {
    waiter.signals.install_handlers()?;
    let started = now();
    let end = earlier(Some(started + limit), waiter.deadline.moment());
    let signals = waiter.signals;
    signals.while_deferring_endings(|| {
        let (mut child, helper) = start(endpoint, waiter)?;
        let mut watched = child.watch_until(earlier(end, Some(started + SLOW_TRY)))?;
        if let Watched::StillRunning = watched {
            if let Some(awaited) = announcement {
                waiter.begin(awaited, &|| "no answer yet".to_owned())?;
            }
            watched = child.watch_until(end)?;
        }
        match watched {
            Watched::Ended(0) => Ok(None),
            Watched::Ended(status) => explain_failed_try(status, child.last_words(), helper).map(Some),
            Watched::StillRunning => {
                let obstacle = format!("no answer within {}", Seconds(now().saturating_sub(started)));
                child.kill().map(|()| Some(obstacle))
            }
            Watched::Interrupted(arrival) => child.kill().and(Err(Failure::stopped_by(arrival.signal))),
        }
    })
}

fn start<'a>(endpoint: &'a Endpoint, waiter: &Waiter) -> Result<(Child, Option<Starting<'a>>)> {
    if let Endpoint::Exec(command) = endpoint {
        let mut helper = Prepared::new(command, Environment::inherited(), waiter.signals.state)?;
        // With a group of its own, whatever it starts is killed along with it.
        helper.setup.grouping = Grouping::OwnGroup;
        let output = helper.capture_output()?;
        let helper = helper.spawn()?;
        return Ok((Child::new(helper.pid, Some(output), &waiter.signals), Some(helper)));
    }
    let failure = |errno| Failure::system("start a process", errno);
    let (reader, writer) = streams::pipe().map_err(failure)?;
    let child = process::fork(|_| {
        // Without this, a child that hangs would outlive a parent that is killed. It does no other harm.
        let _ = signal::send_on_parent_death(libc::SIGKILL);
        let Err(obstacle) = look(endpoint) else { return 0 };
        // If this fails, the parent still has the status.
        let _ = streams::write_all(writer.as_fd(), obstacle.as_bytes());
        1
    });
    Ok((Child::new(child.map_err(failure)?, Some(reader), &waiter.signals), None))
}

/// A helper that cannot be run at all is a failure, since waiting would not mend a misspelt path.
fn explain_failed_try(status: u8, last_words: String, helper: Option<Starting>) -> Result<String> {
    let ending = format!("it ended with status {}", u32::from(status));
    let is_helper = helper.map(Starting::outcome).transpose()?.is_some();
    Ok(match is_helper {
        _ if last_words.is_empty() => ending,
        true => format!("{ending}: {last_words}"),
        false => last_words,
    })
}
