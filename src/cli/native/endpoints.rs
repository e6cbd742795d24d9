//! The values that name something to wait for: a port, a file, a server or a helper.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use nix::sys::socket::UnixAddr;

use super::steps;
use crate::cli::values::{self, Parsed, is_one_of};
use crate::os::files::{c_path, path_of};
use crate::os::listeners::Port;
use crate::os::text::{number, split_once, split_while};
use crate::plan::{Dependency, Endpoint, Server};

/// PORT, or ADDRESS:PORT. As in Go, `:PORT` means every address.
pub fn port(text: &'static [u8]) -> Parsed<Port> {
    let (host, digits) = split_port(text.trim_ascii()).unwrap_or((b"", text));
    let address = match host {
        b"" => None,
        _ if host.contains(&b':') && !host.starts_with(b"[") => {
            return Err("put an IPv6 address in brackets, as in [::1]:6443");
        }
        _ => Some(address(host).ok_or("give PORT, or an IP address and a port, as in 10.0.0.1:6443 or [::1]:6443")?),
    };
    Ok(Port { host, address: address.map(|address| address.to_canonical()), number: port_number(digits)? })
}

fn port_number(text: &[u8]) -> Parsed<u16> {
    let port = number(text.trim_ascii(), 10).and_then(|port| port.try_into().ok());
    port.filter(|&port| port != 0).ok_or("give a port number from 1 to 65535")
}

fn split_port(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let colon = text.iter().rposition(|&byte| byte == b':').filter(|_| !text.ends_with(b"]"))?;
    Some((&text[..colon], &text[colon + 1..]))
}

fn address(host: &[u8]) -> Option<IpAddr> {
    let literal = host.strip_prefix(b"[").and_then(|host| host.strip_suffix(b"]")).unwrap_or(host);
    str::from_utf8(literal).ok()?.parse().ok()
}

pub fn dependency(text: &'static [u8], searches_path: bool) -> Parsed<Dependency> {
    const EXPECTED: &str = "give file:PATH, unix:PATH, tcp:HOST:PORT, http://HOST:PORT/PATH or exec:PROGRAM";
    let (scheme, rest) = split_once(text, ":").ok_or(EXPECTED)?;
    // As in the URL of a KMS provider, unix:///run/kms.sock.
    let place = rest.strip_prefix(b"//").unwrap_or(rest);
    let endpoint = if is_one_of(scheme, "file") {
        Endpoint::File(values::path(place)?)
    } else if is_one_of(scheme, "unix") {
        let address = match place.strip_prefix(b"@").or(place.strip_prefix(b"/@")) {
            Some(name) => UnixAddr::new_abstract(name),
            None => c_path(values::path(place)?).and_then(|path| UnixAddr::new(&*path)),
        };
        Endpoint::Unix(path_of(place), Box::new(address.or(Err("a socket's path can have at most 107 bytes"))?))
    } else if is_one_of(scheme, "tcp") {
        let (host, port) = split_port(place).ok_or(EXPECTED)?;
        Endpoint::Tcp(server(host, port_number(port)?)?)
    } else if is_one_of(scheme, "http") {
        http(place.trim_ascii())?
    } else if is_one_of(scheme, "https") {
        return Err(
            "there is no TLS here; use exec: with a program that has it, or tcp: to see only that the port is open",
        );
    } else if is_one_of(scheme, "exec") {
        Endpoint::Exec(steps::helper(rest, searches_path)?)
    } else {
        return Err(EXPECTED);
    };
    Ok(Dependency { text, endpoint })
}

fn server(host: &'static [u8], port: u16) -> Parsed<Server> {
    let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"-._".contains(byte);
    let is_name = host.iter().all(is_in_name) && host.iter().any(u8::is_ascii_alphabetic) && host.len() <= 254;
    match (address(host), str::from_utf8(host)) {
        (Some(address), _) => Ok(Server::Addresses(vec![(address, port).into()])),
        // An image may have no /etc/hosts.
        _ if is_one_of(host, "localhost") => {
            Ok(Server::Addresses(vec![(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()]))
        }
        (None, Ok(name)) if is_name => Ok(Server::Named(name, port)),
        _ => Err("give a host name, or an IP address as in 10.0.0.1 or [::1]"),
    }
}

/// `url` is what follows `http://`.
fn http(url: &'static [u8]) -> Parsed<Endpoint> {
    let (authority, target) = split_while(url, |byte| !b"/?#".contains(byte));
    if authority.contains(&b'@') {
        return Err("a user or password is not sent; use exec: with a program that can");
    }
    let (host, port) = split_port(authority).unwrap_or((authority, b"80"));
    let mut request = if target.starts_with(b"/") { b"GET ".to_vec() } else { b"GET /".to_vec() };
    for &byte in split_while(target, |&byte| byte != b'#').0 {
        match byte {
            b'!'..=b'~' => request.push(byte),
            _ => request.extend_from_slice(format!("%{:02x}", u32::from(byte)).as_bytes()),
        }
    }
    let headers = b"\r\nUser-Agent: flockinit\r\nAccept: */*\r\nConnection: close\r\n\r\n";
    Ok(Endpoint::Http(
        server(host, port_number(port)?)?,
        [&request, &b" HTTP/1.1\r\nHost: "[..], authority, headers].concat(),
    ))
}
