//! Whether a server could bind a TCP port.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsRawFd, OwnedFd};

use nix::errno::Errno;
use nix::sys::socket::{self, AddressFamily, SockFlag, SockType, SockaddrStorage, sockopt};

use crate::report::{About, Failure, Kind, Result};
use crate::text::{cause, number, split_once};
use crate::{files, procfs};

pub fn is_free(port: u16) -> Result<bool> {
    let bound = match try_bind((Ipv6Addr::UNSPECIFIED, port).into()) {
        // Any other answer may only mean that IPv6 is off.
        answer @ (Ok(()) | Err(Errno::EADDRINUSE)) => answer,
        Err(_) => try_bind((Ipv4Addr::UNSPECIFIED, port).into()),
    };
    match bound {
        Ok(()) => Ok(true),
        Err(Errno::EADDRINUSE) => Ok(false),
        // We may not bind a low port, but the command may, with a file capability.
        Err(refusal) => has_listener(port).map(|found| !found).map_err(|errno| {
            let attempt = format_args!("unable to tell whether port {} is free", u32::from(port));
            Failure::new(Kind::System, About::Nothing, attempt, cause(refusal)).with_hint(format_args!(
                "/proc/net/tcp would tell, but: {}; mount /proc, or add the NET_BIND_SERVICE capability",
                cause(errno)
            ))
        }),
    }
}

/// With SO_REUSEADDR, a socket that never listens stands in no server's way, and TIME_WAIT does
/// not stand in its own.
pub fn tcp_socket(address: SocketAddr) -> nix::Result<OwnedFd> {
    let family = if address.is_ipv6() { AddressFamily::Inet6 } else { AddressFamily::Inet };
    let socket = stream_socket(family)?;
    socket::setsockopt(&socket, sockopt::ReuseAddr, &true)?;
    Ok(socket)
}

pub fn stream_socket(family: AddressFamily) -> nix::Result<OwnedFd> {
    let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
    files::above_standard_streams(socket::socket(family, SockType::Stream, flags, None)?)
}

fn try_bind(address: SocketAddr) -> nix::Result<()> {
    let socket = tcp_socket(address)?;
    if address.is_ipv6() {
        socket::setsockopt(&socket, sockopt::Ipv6V6Only, &false)?;
    }
    socket::bind(socket.as_raw_fd(), &SockaddrStorage::from(address))
}

fn has_listener(port: u16) -> nix::Result<bool> {
    const LISTENING: &[u8] = b"0A";
    let mut found = false;
    let mut look = |line: &[u8]| {
        let local_port = split_once(procfs::column(line, 1), ":").and_then(|(_, port)| number(port, 16));
        found |= local_port == Some(port.into()) && procfs::column(line, 3) == LISTENING;
    };
    files::for_each_line("/proc/net/tcp", &mut look)?;
    match files::for_each_line("/proc/net/tcp6", &mut look) {
        Ok(()) | Err(Errno::ENOENT) => Ok(found),
        Err(errno) => Err(errno),
    }
}
