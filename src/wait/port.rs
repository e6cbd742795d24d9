//! Whether a server could bind a TCP port.

use std::net::{Ipv4Addr, Ipv6Addr};

use nix::errno::Errno;

use super::dependencies::QUICK_PACE;
use super::progress::Awaited;
use super::waiter::Waiter;
use crate::os::errors::SystemError;
use crate::os::sockets::{self, Port, States};
use crate::report::{Failure, Kind, Result};

/// The ports must all be free at the same time, so after a wait we start again with the first.
pub fn wait_until_all_are_free(ports: &[Port], waiter: &mut Waiter) -> Result<()> {
    let mut next = 0;
    while let Some(port) = ports.get(next) {
        next += 1;
        while !waiter.look(Awaited::Port(port), |_| Ok((!is_free(port)?).then(|| obstacle(port).to_owned())))? {
            waiter.pause(QUICK_PACE);
            next = 0;
        }
    }
    Ok(())
}

fn obstacle(port: &Port) -> &'static str {
    let has = |states| sockets::has_socket(port.number, states, |address| port.may_be_taken_by(address)).ok();
    match (has(States::LINGERING.others()), has(States::LINGERING)) {
        (Some(false), Some(true)) => "closed connections still have it in TIME_WAIT, which lasts about a minute",
        _ => "in use by another process",
    }
}

/// A trial bind that succeeds holds the port for a moment, and a server without SO_REUSEADDR that
/// binds just then fails. So we bind only if the kernel's list of sockets does not settle the question.
pub fn is_free(port: &Port) -> Result<bool> {
    let has_listener = || sockets::has_socket(port.number, States::LISTENING, |address| port.is_taken_by(address));
    let has_any_socket = || sockets::has_socket(port.number, States::ANY, |address| port.may_be_taken_by(address));
    if has_listener().is_ok_and(|answer| answer) {
        Ok(false)
    } else if sockets::sees_every_socket().is_ok_and(|answer| answer) && has_any_socket().is_ok_and(|answer| !answer) {
        Ok(true)
    } else {
        can_bind(port)
    }
}

fn can_bind(port: &Port) -> Result<bool> {
    let bound = match sockets::bind((port.address.unwrap_or(Ipv6Addr::UNSPECIFIED.into()), port.number).into()) {
        // Any other answer may only mean that IPv6 is off.
        Err(errno) if errno != Errno::EADDRINUSE && port.address.is_none() => {
            sockets::bind((Ipv4Addr::UNSPECIFIED, port.number).into())
        }
        answer => answer,
    };
    match bound {
        Ok(_) => Ok(true),
        Err(Errno::EADDRINUSE) => Ok(false),
        // We may not bind a low port, but the command may, with a file capability.
        Err(refusal) => sockets::proc_shows_listener(port).map(|found| !found).map_err(|error| {
            Failure::new(Kind::System, refusal.text())
                .during(format!("unable to tell whether {port} is free"))
                .with_hint(format!(
                    "/proc/net/tcp would tell, but: {}; mount /proc, or add the NET_BIND_SERVICE capability",
                    error.text()
                ))
        }),
    }
}
