//! `--wait-for` and `--probe`. A try that could block for long runs in a child, which we can kill.

use std::fs;
use std::time::{Duration, Instant};

use super::endpoint::{self, TcpWatch};
use super::http;
use super::progress::Awaited;
use super::waiter::{LAST_LOOK, Obstacle, Waiter};
use crate::os::clock::earlier;
use crate::os::environment::Environment;
use crate::os::errors::SystemError;
use crate::os::text::Seconds;
use crate::plan::{Dependency, Endpoint, Server};
use crate::process::{Child, Launch, SignalGate, Watched};
use crate::report::Result;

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
        if matches!(
            endpoint,
            Endpoint::File(_) | Endpoint::NonEmptyFile(_) | Endpoint::Unix(..) | Endpoint::Tcp(Server::Addresses(_))
        ) {
            let (mut watch, answer_time) = (TcpWatch::default(), if may_wait { QUICK_PACE / 2 } else { ONLY_TRY });
            waiter.poll(awaited, QUICK_PACE, |_| match endpoint {
                Endpoint::Tcp(Server::Addresses(addresses)) => {
                    Ok(watch.look(addresses, answer_time).err().map(|errno| errno.text()))
                }
                _ => Ok(look(endpoint).err()),
            })?;
        } else {
            let (limit, announcement) = if may_wait { (LONGEST_TRY, Some(awaited)) } else { (ONLY_TRY, None) };
            waiter.poll(awaited, GENTLE_PACE, |waiter| try_in_child(endpoint, limit, announcement, waiter))?;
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
        Endpoint::File(path) => fs::metadata(path).map(drop).map_err(|error| error.text()),
        Endpoint::NonEmptyFile(path) => match fs::metadata(path).map_err(|error| error.text())?.len() {
            0 => Err("it is empty".to_owned()),
            _ => Ok(()),
        },
        Endpoint::Unix(_, address) => endpoint::connect_unix(address).map_err(|error| error.text()),
        Endpoint::Tcp(server) => endpoint::connect(server).map(drop),
        Endpoint::Http(url) => http::get(url),
        Endpoint::Exec(_) => unreachable!("a helper is started, not looked at"),
    }
}

/// A helper that cannot be run at all is a failure, since waiting would not mend a misspelt path.
fn try_in_child(
    endpoint: &Endpoint,
    limit: Duration,
    announcement: Option<Awaited>,
    waiter: &mut Waiter,
) -> Result<Obstacle> {
    waiter.signals.install_handlers()?;
    let started = Instant::now();
    let end = earlier(Some(started + limit), waiter.deadline.moment().map(|moment| moment.max(started + LAST_LOOK)));
    let signals = waiter.signals;
    signals.while_deferring_endings(|| {
        let mut child = start(endpoint, &signals)?;
        let mut watched = child.watch_until(earlier(end, Some(started + SLOW_TRY)), &signals)?;
        if let Watched::StillRunning = watched {
            let announced = announcement.map_or(Ok(()), |awaited| waiter.begin(awaited, || "no answer yet".to_owned()));
            announced.or_else(|failure| child.kill(&signals).and(Err(failure)))?;
            watched = child.watch_until(end, &signals)?;
        }
        let status = child.finish(watched, &signals)?;
        Ok(match (status, child.last_words()) {
            (Some(0), _) => None,
            (Some(status), words) if words.is_empty() => Some(format!("it ended with status {status}")),
            (Some(status), words) if matches!(endpoint, Endpoint::Exec(_)) => {
                Some(format!("it ended with status {status}: {words}"))
            }
            (Some(_), words) => Some(words),
            (None, _) => Some(format!("no answer within {}", Seconds(started.elapsed()))),
        })
    })
}

fn start(endpoint: &Endpoint, signals: &SignalGate) -> Result<Child> {
    match endpoint {
        Endpoint::Exec(helper) => Launch::new(helper, Environment::inherited(), signals.state)?.spawn_captured(),
        _ => Child::fork(|| look(endpoint)),
    }
}
