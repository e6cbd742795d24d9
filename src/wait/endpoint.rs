//! One look at whether a file exists, or a server answers.

use std::net::{SocketAddr, ToSocketAddrs};
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::socket::{self, AddressFamily, UnixAddr};

use super::http;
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

/// Looks the server up, connects, and sends the HTTP request if there is one. This can block without
/// end, so it runs in a child.
pub fn contact(server: &Server, request: Option<&[u8]>) -> Result<(), String> {
    // A name may have several addresses, and one that never answers must leave time for the others.
    const TURN: Duration = Duration::from_millis(250);
    const TURNS: usize = 8;
    let addresses = match server {
        Server::Addresses(addresses) => addresses,
        Server::Named(host, port) => &look_up(host, *port)?,
    };
    let mut watch = TcpWatch::default();
    let answer =
        (0..TURNS).map(|_| watch.look(addresses, TURN)).find(|answer| !matches!(answer, Err(Errno::ETIMEDOUT)));
    let connection = answer.unwrap_or(Err(Errno::ETIMEDOUT)).map_err(|error| error.text())?;
    request.map_or(Ok(()), |request| http::get(&connection, request))
}

fn look_up(host: &str, port: u16) -> Result<Vec<SocketAddr>, String> {
    (host, port).to_socket_addrs().map(Vec::from_iter).map_err(|error| match error.get_ref() {
        Some(resolvers_answer) => format!("{host}: {resolvers_answer}"),
        None => format!("{host}: {}", error.text()),
    })
}
