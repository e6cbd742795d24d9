//! Whether a file exists, or a socket accepts connections.

use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::PollFlags;
use nix::sys::socket::{self, AddressFamily, SockaddrStorage, sockopt};

use super::port::{stream_socket, tcp_socket};
use crate::files;
use crate::plan::Endpoint;
use crate::sys::time::now;

/// How long we keep a connection attempt that has no answer, which bounds the round trip.
const LONGEST_ATTEMPT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Probe {
    /// Each look makes a new attempt, since the kernel is slow to repeat a lost one. An older one
    /// is kept too, since a distant server may never answer within a look.
    unanswered: Option<(OwnedFd, Duration)>,
}

impl Probe {
    /// Succeeds if the endpoint is there. Any error may pass, as when a server sets its socket's
    /// mode after binding it.
    pub fn look(&mut self, endpoint: &Endpoint, answer_time: Duration) -> nix::Result<()> {
        match endpoint {
            Endpoint::File(path) => files::stat(path).map(drop),
            Endpoint::Unix(_, address) => socket::connect(stream_socket(AddressFamily::Unix)?.as_raw_fd(), address),
            Endpoint::Tcp(addresses) => {
                if let Some((socket, since)) = self.unanswered.take() {
                    match outcome(&socket, Duration::ZERO) {
                        Ok(()) => return Ok(()),
                        Err(Errno::ETIMEDOUT) if now() < since + LONGEST_ATTEMPT => {
                            self.unanswered = Some((socket, since))
                        }
                        Err(_) => {}
                    }
                }
                let mut first_error = None;
                for &address in addresses {
                    let Err(errno) = self.connect(address, answer_time) else { return Ok(()) };
                    first_error.get_or_insert(errno);
                }
                Err(first_error.unwrap_or(Errno::EDESTADDRREQ))
            }
        }
    }

    fn connect(&mut self, address: SocketAddr, answer_time: Duration) -> nix::Result<()> {
        let socket = tcp_socket(address)?;
        match socket::connect(socket.as_raw_fd(), &SockaddrStorage::from(address)) {
            Ok(()) | Err(Errno::EINPROGRESS) => {}
            Err(errno) => return Err(errno),
        }
        let answer = outcome(&socket, answer_time);
        if answer == Err(Errno::ETIMEDOUT) {
            self.unanswered.get_or_insert((socket, now()));
        }
        answer
    }
}

fn outcome(socket: &OwnedFd, answer_time: Duration) -> nix::Result<()> {
    if !files::is_ready(socket.as_fd(), PollFlags::POLLOUT, answer_time)? {
        return Err(Errno::ETIMEDOUT);
    }
    match socket::getsockopt(socket, sockopt::SocketError)? {
        0 => {}
        errno => return Err(Errno::from_raw(errno)),
    }
    // With no server on a local port, TCP connects to itself once it picks that port as its source.
    let own: SockaddrStorage = socket::getsockname(socket.as_raw_fd())?;
    if own == socket::getpeername(socket.as_raw_fd())? { Err(Errno::ECONNREFUSED) } else { Ok(()) }
}
