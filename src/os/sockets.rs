//! Stream sockets: connecting without blocking, and asking the kernel which of them are on a TCP port.

use std::fmt::{self, Display, Formatter};
use std::fs::File;
use std::io::{self, Read};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpStream};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::time::Duration;

use bstr::ByteSlice;
use nix::errno::Errno;
use nix::poll::PollFlags;
use nix::sys::socket::{self, AddressFamily, SockFlag, SockProtocol, SockType, SockaddrStorage, sockopt};

use super::errors::{if_present, retry};
use super::text::number;
use super::{descriptors, files};
use crate::os::errors::SystemError;
use crate::os::processes::column;
use crate::sys::fd;

pub fn stream_socket(family: AddressFamily) -> nix::Result<OwnedFd> {
    let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
    fd::above_standard_streams(socket::socket(family, SockType::Stream, flags, None)?)
}

/// With SO_REUSEADDR, a socket that never listens does not stand in the way of a server that sets it too.
fn tcp_socket(address: SocketAddr) -> nix::Result<TcpStream> {
    let socket = stream_socket(if address.is_ipv6() { AddressFamily::Inet6 } else { AddressFamily::Inet })?;
    socket::setsockopt(&socket, sockopt::ReuseAddr, &true)?;
    Ok(socket.into())
}

/// Binds as a Go server would. The IPv6 wildcard covers IPv4 too.
pub fn bind(address: SocketAddr) -> nix::Result<TcpStream> {
    let socket = tcp_socket(address)?;
    if address.is_ipv6() {
        socket::setsockopt(&socket, sockopt::Ipv6V6Only, &false)?;
    }
    if !address.ip().is_unspecified() {
        // The address may have yet to be given to this machine.
        socket::setsockopt(&socket, sockopt::IpFreebind, &true)?;
    }
    socket::bind(socket.as_raw_fd(), &SockaddrStorage::from(address))?;
    Ok(socket)
}

/// A TCP connection that has been asked for.
pub struct Connection(pub TcpStream);

impl Connection {
    pub fn start(address: SocketAddr) -> nix::Result<Self> {
        let socket = tcp_socket(address)?;
        match socket::connect(socket.as_raw_fd(), &SockaddrStorage::from(address)) {
            Ok(()) | Err(Errno::EINPROGRESS) => Ok(Self(socket)),
            Err(errno) => Err(errno),
        }
    }

    /// Succeeds once a server has accepted it. ETIMEDOUT means that there is no answer yet.
    pub fn await_answer(&self, timeout: Duration) -> nix::Result<()> {
        if !descriptors::is_ready(self.0.as_fd(), PollFlags::POLLOUT, timeout)? {
            return Err(Errno::ETIMEDOUT);
        }
        match socket::getsockopt(&self.0, sockopt::SocketError)? {
            0 => {}
            errno => return Err(Errno::from_raw(errno)),
        }
        // With no server on a local port, TCP connects to itself once it picks that port as its source.
        let (own, peer) =
            (self.0.local_addr().map_err(|error| error.errno())?, self.0.peer_addr().map_err(|error| error.errno())?);
        if own == peer { Err(Errno::ECONNREFUSED) } else { Ok(()) }
    }
}

/// A TCP port on one address, or on all of them.
#[derive(Clone, Debug, PartialEq)]
pub struct Port {
    /// The address as the user wrote it.
    pub host: String,
    pub address: Option<IpAddr>,
    pub number: u16,
}

impl Port {
    /// Whether a socket that has our number on this address is certainly in the way of a server.
    pub fn is_taken_by(&self, other: IpAddr) -> bool {
        self.may_be_taken_by(other) && self.address.is_none_or(|own| own.is_ipv4() == other.is_ipv4())
    }

    /// Whether the IPv6 wildcard covers IPv4 depends on the socket that has it.
    pub fn may_be_taken_by(&self, other: IpAddr) -> bool {
        self.address.is_none_or(|own| own == other || own.is_unspecified() || other.is_unspecified())
    }
}

impl Display for Port {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let separator = if self.address.is_some() { ":" } else { "" };
        write!(out, "port {}{separator}{}", self.host, self.number)
    }
}

/// A set of TCP states, as sock_diag(7) numbers them.
#[derive(Clone, Copy)]
pub struct States(u32);

impl States {
    pub const LISTENING: Self = Self(1 << 10);
    /// Bound, but neither listening nor connected.
    const ONLY_BOUND: Self = Self(1 << 13);
    /// FIN_WAIT2 and TIME_WAIT, in which the kernel keeps a connection that has been closed.
    pub const LINGERING: Self = Self(1 << 5 | 1 << 6);
    pub const ANY: Self = Self(0x3fff);

    pub fn others(self) -> Self {
        Self(Self::ANY.0 & !self.0)
    }
}

/// Whether a socket in one of these states has this local port, on an address that `counts` accepts.
/// Unlike a trial bind, this disturbs no server.
pub fn has_socket(port: u16, states: States, counts: impl Fn(IpAddr) -> bool + Copy) -> io::Result<bool> {
    let look_in = |family| family_has_socket(family, port, states, counts);
    Ok(look_in(libc::AF_INET)? || look_in(libc::AF_INET6)?)
}

/// Whether `has_socket` sees a socket that is only bound. Older kernels leave those out, and do not say so.
pub fn sees_every_socket() -> io::Result<bool> {
    let sample = bind((Ipv4Addr::LOCALHOST, 0).into())?;
    let port = sample.local_addr()?.port();
    family_has_socket(libc::AF_INET, port, States::ONLY_BOUND, |_| true)
}

fn family_has_socket(
    family: i32,
    port: u16,
    states: States,
    counts: impl Fn(IpAddr) -> bool + Copy,
) -> io::Result<bool> {
    const SOCK_DIAG_BY_FAMILY: u16 = 20;
    const REQUEST_SIZE: usize = 72;
    const HEADER_SIZE: usize = 16;

    // A netlink header (length, type, flags, two unused words), then an inet_diag_req_v2.
    let mut request = [
        &(REQUEST_SIZE as u32).to_ne_bytes()[..],
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &((libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16).to_ne_bytes(),
        &[0; 8],
        &[family as u8, libc::IPPROTO_TCP as u8, 0, 0],
        &states.0.to_ne_bytes(),
        &port.to_be_bytes(),
    ]
    .concat();
    request.resize(REQUEST_SIZE, 0);
    let (flags, protocol) = (SockFlag::SOCK_CLOEXEC, SockProtocol::NetlinkSockDiag);
    let mut channel = File::from(socket::socket(AddressFamily::Netlink, SockType::Datagram, flags, protocol)?);
    descriptors::write_all(channel.as_fd(), &request)?;

    let mut buffer = [0; 8192];
    loop {
        let length = retry(|| channel.read(&mut buffer))?;
        let mut messages = &buffer[..length];
        loop {
            let header: &[u8; HEADER_SIZE] = messages.first_chunk().ok_or(Errno::EBADMSG)?;
            let size = u32::from_ne_bytes([header[0], header[1], header[2], header[3]]) as usize;
            let body = messages.get(HEADER_SIZE..size).ok_or(Errno::EBADMSG)?;
            if u16::from_ne_bytes([header[4], header[5]]) != SOCK_DIAG_BY_FAMILY {
                // The last message holds an error number, which is 0 if the list is whole.
                return if body.starts_with(&[0; 4]) { Ok(false) } else { Err(Errno::EOPNOTSUPP.into()) };
            }
            // The kernel filters by port in some states only. An inet_diag_msg has the port at byte 4,
            // and the address at byte 8.
            let address = body.get(8..if family == libc::AF_INET { 12 } else { 24 }).and_then(address_from);
            if body.get(4..6) == Some(&port.to_be_bytes()) && address.is_none_or(counts) {
                return Ok(true);
            }
            match messages.get(size.next_multiple_of(4)..) {
                None | Some([]) => break,
                Some(rest) => messages = rest,
            }
        }
    }
}

fn address_from(bytes: &[u8]) -> Option<IpAddr> {
    let address = <[u8; 4]>::try_from(bytes).map(IpAddr::from).or(<[u8; 16]>::try_from(bytes).map(IpAddr::from));
    Some(address.ok()?.to_canonical())
}

/// /proc prints each four bytes of an address as a number, in the machine's byte order.
fn address_in_proc(hex: &[u8]) -> Option<IpAddr> {
    let mut bytes = Vec::new();
    for word in hex.chunks(8) {
        bytes.extend_from_slice(&(number(word, 16)? as u32).to_ne_bytes());
    }
    address_from(&bytes)
}

/// Looks for a listener in /proc, for a kernel or a sandbox that has no sock_diag.
pub fn proc_shows_listener(port: &Port) -> io::Result<bool> {
    const LISTENING: &[u8] = b"0A";
    // There is no second file where IPv6 is off.
    for line in
        files::lines_of("/proc/net/tcp")?.chain(if_present(files::lines_of("/proc/net/tcp6"))?.into_iter().flatten())
    {
        let line = line?;
        let (address, local_port) = column(&line, 1).split_once_str(":").unwrap_or_default();
        if number(local_port, 16) == Some(port.number.into())
            && column(&line, 3) == LISTENING
            && address_in_proc(address).is_none_or(|address| port.may_be_taken_by(address))
        {
            return Ok(true);
        }
    }
    Ok(false)
}
