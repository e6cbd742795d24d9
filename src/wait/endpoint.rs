//! One look at whether a server accepts a connection.

use std::net::{IpAddr, SocketAddr};
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use bstr::ByteSlice;
use nix::errno::Errno;
use nix::sys::socket;
use nix::sys::socket::{AddressFamily, UnixAddr};

use crate::os::errors::SystemError;
use crate::os::files;
use crate::os::sockets::{Connection, stream_socket};
use crate::os::text::{Shown, split_while, words_of};
use crate::plan::Server;
use crate::sys;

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
        Server::Named(name, port) => connect_by_name(name, *port),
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

/// Tries the names that Go and glibc would, in their order, since musl's own search gives up too soon. musl makes the
/// queries. It asks all name servers at once, and takes the first answer.
fn connect_by_name(name: &str, port: u16) -> Result<Connection, String> {
    let connect = |addresses: &[IpAddr]| connect_to_any(&Vec::from_iter(addresses.iter().map(|&ip| (ip, port).into())));
    let explain = |error| format!("{name}: {error}");
    if let Some(listed) = as_listed_in_hosts(name) {
        return connect(&sys::addresses_of(&listed, libc::AF_UNSPEC).map_err(explain)?);
    }
    let mut lookup_error = String::new();
    for full_name in full_names(name) {
        let mut refusal = None;
        // Asked for together, a failure for one family would hide the other's answer.
        for family in [libc::AF_INET, libc::AF_INET6] {
            match sys::addresses_of(&full_name, family).map(|addresses| connect(&addresses)) {
                Ok(Ok(connection)) => return Ok(connection),
                Ok(Err(error)) => drop(refusal.get_or_insert(error)),
                Err(error) => lookup_error = error,
            }
        }
        // The first name that has an address is the one that was meant.
        if let Some(refusal) = refusal {
            return Err(refusal);
        }
    }
    Err(explain(lookup_error))
}

/// musl looks there only for the name as it is spelt there, and we ask it for names with a final dot.
fn as_listed_in_hosts(name: &str) -> Option<String> {
    let hosts = files::read("/etc/hosts").ok()?;
    let mut names = hosts.lines().flat_map(|line| words_of(split_while(line, |&byte| byte != b'#').0).skip(1));
    names.find(|listed| listed.eq_ignore_ascii_case(name.as_bytes())).map(|listed| Shown(listed).to_string())
}

/// The names to ask for, in order. Each ends in a dot, which turns the C library's own search off.
fn full_names(name: &str) -> Vec<String> {
    if name.ends_with('.') {
        return vec![name.to_owned()];
    }
    // As for the C library, a line that makes no sense is passed over.
    let (settings, _) = resolv_conf::Config::parse_with_errors(&files::read("/etc/resolv.conf").unwrap_or_default());
    let domains = settings
        .get_last_search_or_domain()
        .map(|domain| domain.trim_end_matches('.'))
        .filter(|domain| !domain.is_empty());
    let mut names: Vec<_> = domains.map(|domain| format!("{name}.{domain}.")).collect();
    let has_enough_dots = name.matches('.').count() >= settings.ndots as usize;
    names.insert(if has_enough_dots { 0 } else { names.len() }, format!("{name}."));
    names
}
