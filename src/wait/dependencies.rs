//! `--wait-for`, `--probe` and `--ready`. A try that could block for long runs in a child, which we can kill.

use std::fs;
use std::time::{Duration, Instant};

use super::endpoint::{self, TcpWatch};
use super::http;
use super::progress::Awaited;
use super::waiter::{LAST_LOOK, Obstacle, Waiter};
use crate::os::clock::time_until;
use crate::os::environment::Environment;
use crate::os::errors::SystemError;
use crate::os::text::Seconds;
use crate::plan::{Dependency, Endpoint, Server};
use crate::process::{Child, SignalGate, Watched};
use crate::program::Launch;
use crate::report::{Failure, Kind, Result};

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

pub fn wait_for_each(dependencies: &[Dependency], waiter: &mut Waiter) -> Result<()> {
    for (index, dependency) in dependencies.iter().enumerate() {
        let endpoint = &dependency.endpoint;
        let mut wait = DependencyWait { endpoint, tcp: TcpWatch::default(), slow_try: None };
        while !waiter.look(Awaited::Dependency(index, dependency), |waiter| wait.look(waiter))? {
            if wait.slow_try.is_none() {
                waiter.pause(if needs_child(endpoint) { GENTLE_PACE } else { QUICK_PACE });
            }
        }
    }
    Ok(())
}

/// What the wait for one dependency keeps between its looks.
struct DependencyWait<'a> {
    endpoint: &'a Endpoint,
    tcp: TcpWatch,
    /// A slow first try. It goes on once the wait has begun.
    slow_try: Option<Try>,
}

impl DependencyWait<'_> {
    fn look(&mut self, waiter: &mut Waiter) -> Result<Obstacle> {
        match self.endpoint {
            Endpoint::Tcp(Server::Addresses(addresses)) => {
                let answer_time = if waiter.deadline.allows_waiting() { QUICK_PACE / 2 } else { ONLY_TRY };
                Ok(self.tcp.look(addresses, answer_time).err().map(|errno| errno.text()))
            }
            endpoint if !needs_child(endpoint) => Ok(look(endpoint).err()),
            _ => self.try_in_child(waiter),
        }
    }

    fn try_in_child(&mut self, waiter: &mut Waiter) -> Result<Obstacle> {
        waiter.signals.install_handlers()?;
        let limit = match waiter.deadline.moment() {
            Some(moment) => time_until(moment).clamp(LAST_LOOK, LONGEST_TRY),
            None if waiter.deadline.allows_waiting() => LONGEST_TRY,
            None => ONLY_TRY,
        };
        waiter.signals.while_deferring_endings(|| {
            let mut attempt =
                match self.slow_try.take().map_or_else(|| Try::start(self.endpoint, limit, &waiter.signals), Ok) {
                    Ok(attempt) => attempt,
                    // There was a process for the first try, so there will be one again.
                    Err(failure) if waiter.progress.is_waiting() => return Ok(Some(failure.to_string())),
                    Err(failure) => return Err(failure),
                };
            let slow_time = attempt.started + SLOW_TRY;
            let until = if waiter.progress.is_waiting() { attempt.end } else { attempt.end.min(slow_time) };
            let watched = attempt.child.watch_until(Some(until), &waiter.signals)?;
            if matches!(watched, Watched::StillRunning) && Instant::now() < attempt.end {
                self.slow_try = Some(attempt);
                return Ok(Some("no answer yet".to_owned()));
            }
            attempt.judge(watched, self.endpoint)
        })
    }
}

fn needs_child(endpoint: &Endpoint) -> bool {
    matches!(endpoint, Endpoint::Tcp(Server::Named(..)) | Endpoint::Http(_) | Endpoint::Exec(_))
}

/// Tries each in turn, within one limit. Every failure has status 1, since Docker gives other statuses of a HEALTHCHECK
/// a meaning of their own.
pub fn probe(dependencies: &[Dependency], limit: Duration, signals: &SignalGate) -> Result<()> {
    let end = Instant::now() + limit;
    for dependency in dependencies {
        if let Some(obstacle) = try_once(dependency, time_until(end), signals)? {
            let awaited = Awaited::Dependency(0, dependency);
            let failure = Failure::new(Kind::Status(1), obstacle).during(format!("{awaited} is not ready"));
            return Err(failure.about(awaited.subject()));
        }
    }
    Ok(())
}

/// Even a file is looked at from a child, since it may be on a mount that hangs. This fails only at a stop request.
pub fn try_once(dependency: &Dependency, limit: Duration, signals: &SignalGate) -> Result<Obstacle> {
    let answer = signals.while_deferring_endings(|| {
        let mut attempt = Try::start(&dependency.endpoint, limit, signals)?;
        let watched = attempt.child.watch_until(Some(attempt.end), signals)?;
        attempt.judge(watched, &dependency.endpoint)
    });
    answer.or_else(|failure| if failure.is_stop_request() { Err(failure) } else { Ok(Some(failure.to_string())) })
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

struct Try {
    child: Child,
    started: Instant,
    end: Instant,
}

impl Try {
    fn start(endpoint: &Endpoint, limit: Duration, signals: &SignalGate) -> Result<Self> {
        let started = Instant::now();
        let child = match endpoint {
            Endpoint::Exec(helper) => Launch::new(helper, Environment::inherited(), signals.state)?.spawn_try()?,
            _ => Child::fork(|| look(endpoint))?,
        };
        Ok(Self { child, started, end: started + limit })
    }

    /// Ends it. A helper that could not be run has failed its watch, since waiting would not mend a misspelt path.
    fn judge(self, watched: Watched, endpoint: &Endpoint) -> Result<Obstacle> {
        Ok(match (self.child.finish(watched)?, self.child.last_words()) {
            (Some(0), _) => None,
            (Some(status), words) if words.is_empty() => Some(format!("it ended with status {status}")),
            (Some(status), words) if matches!(endpoint, Endpoint::Exec(_)) => {
                Some(format!("it ended with status {status}: {words}"))
            }
            (Some(_), words) => Some(words),
            (None, _) => Some(format!("no answer within {}", Seconds(self.started.elapsed()))),
        })
    }
}
