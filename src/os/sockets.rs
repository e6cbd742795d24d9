//! Opening stream sockets, and connecting them without blocking.

use std::net::{SocketAddr, TcpStream};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::PollFlags;
use nix::sys::socket::{self, AddressFamily, SockFlag, SockType, SockaddrStorage, sockopt};

use super::descriptors;
use crate::os::errors::SystemError;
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
    pub fn await_answer(&self, patience: Duration) -> nix::Result<()> {
        if !descriptors::is_ready(self.0.as_fd(), PollFlags::POLLOUT, patience)? {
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
