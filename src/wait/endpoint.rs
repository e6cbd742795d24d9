//! One look at whether a file exists, or a server answers.

use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::socket::{self, AddressFamily, UnixAddr};

use super::names;
use crate::os::errors::SystemError;
use crate::os::sockets::{Connection, stream_socket};
use crate::plan::Server;

/// How long we keep a connection attempt that has no answer, which bounds the round trip.
const LONGEST_ATTEMPT: Duration = Duration::from_secs(1);

pub fn connect_unix(address: &UnixAddr) -> nix::Result<()> {
    socket::connect(stream_socket(AddressFamily::Unix)?.as_raw_fd(), address)
}

/// Looks at TCP addresses again and again, without blocking for long.
#[derive(Default)]
pub struct TcpWatch {
    /// Each look makes a new attempt, since the kernel is slow to repeat a lost one. An older one
    /// is kept too, since a distant server may never answer within a look.
    unanswered: Option<(Connection, Instant)>,
}

impl TcpWatch {
    /// Returns a connection to any of the addresses, or else the first one's error.
    pub fn look(&mut self, addresses: &[SocketAddr], answer_time: Duration) -> nix::Result<Connection> {
        if let Some((connection, since)) = self.unanswered.take() {
            match connection.await_answer(Duration::ZERO) {
                Ok(()) => return Ok(connection),
                Err(Errno::ETIMEDOUT) if Instant::now() < since + LONGEST_ATTEMPT => {
                    self.unanswered = Some((connection, since))
                }
                // The new attempts below give a fresher answer.
                Err(_) => {}
            }
        }
        let mut first_error = None;
        for &address in addresses {
            match self.connect(address, answer_time) {
                Ok(connection) => return Ok(connection),
                Err(errno) => first_error.get_or_insert(errno),
            };
        }
        Err(first_error.unwrap_or(Errno::EDESTADDRREQ))
    }

    fn connect(&mut self, address: SocketAddr, answer_time: Duration) -> nix::Result<Connection> {
        let connection = Connection::start(address)?;
        let Err(errno) = connection.await_answer(answer_time) else { return Ok(connection) };
        if errno == Errno::ETIMEDOUT {
            self.unanswered.get_or_insert((connection, Instant::now()));
        }
        Err(errno)
    }
}

/// Looks the server up and connects. This can block without end, so it runs in a child.
pub fn connect(server: &Server) -> Result<Connection, String> {
    match server {
        Server::Addresses(addresses) => connect_to_any(addresses),
        Server::Named(name, port) => names::connect_to(name, |addresses| {
            connect_to_any(&addresses.iter().map(|&address| (address, *port).into()).collect::<Vec<_>>())
        }),
    }
}

fn connect_to_any(addresses: &[SocketAddr]) -> Result<Connection, String> {
    // An address that never answers must leave time for the others.
    const TURN: Duration = Duration::from_millis(250);
    const TURNS: usize = 8;
    let mut watch = TcpWatch::default();
    let answer =
        (0..TURNS).map(|_| watch.look(addresses, TURN)).find(|answer| !matches!(answer, Err(Errno::ETIMEDOUT)));
    answer.unwrap_or(Err(Errno::ETIMEDOUT)).map_err(|error| error.text())
}
