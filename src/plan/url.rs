//! Servers and URLs, from the command line or from a redirect. None can be printed, since a query may be a secret.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use bstr::ByteSlice;

use crate::os::text::{Shown, number, split_while};

#[derive(Clone)]
pub enum Server {
    /// Any one of these.
    Addresses(Vec<SocketAddr>),
    /// A host name, which is looked up at each try, and a port.
    Named(String, u16),
}

impl Server {
    pub fn new(host: &[u8], port: u16) -> Result<Self, &'static str> {
        let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"-._".contains(byte);
        let is_name = host.iter().all(is_in_name) && host.iter().any(u8::is_ascii_alphabetic) && host.len() <= 254;
        match address_in(host) {
            Some(address) => Ok(Self::Addresses(vec![(address, port).into()])),
            // An image may have no /etc/hosts.
            None if host.trim_ascii().eq_ignore_ascii_case(b"localhost") => {
                Ok(Self::Addresses(vec![(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()]))
            }
            None if is_name => Ok(Self::Named(Shown(host).to_string(), port)),
            None => Err("give a host name, or an IP address as in 10.0.0.1 or [::1]"),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Scheme {
    Http,
    Https,
}

impl Scheme {
    pub fn named(name: &[u8]) -> Option<Self> {
        [Self::Http, Self::Https].into_iter().find(|scheme| name.eq_ignore_ascii_case(scheme.name().as_bytes()))
    }

    fn name(self) -> &'static str {
        if self == Self::Https { "https" } else { "http" }
    }

    fn usual_port(self) -> u16 {
        if self == Self::Https { 443 } else { 80 }
    }
}

#[derive(Clone)]
pub struct Url {
    pub scheme: Scheme,
    pub server: Server,
    host: String,
    /// `None` if the URL names none.
    port: Option<u16>,
    /// The path and the query, with every byte escaped that a request may not have.
    target: String,
}

impl Url {
    /// `text` is what follows the `://`.
    pub fn parse(scheme: Scheme, text: &[u8]) -> Result<Self, &'static str> {
        let (authority, target) = split_while(text, |byte| !b"/?#".contains(byte));
        if authority.contains(&b'@') {
            return Err("a user or password is not sent; use exec: with a program that can");
        }
        let (host, port) = split_port(authority).map_or((authority, None), |(host, port)| (host, Some(port)));
        let port = port.map(port_number).transpose()?;
        let server = Server::new(host, port.unwrap_or(scheme.usual_port()))?;
        let slash = if target.starts_with(b"/") { "" } else { "/" };
        Ok(Self {
            scheme,
            server,
            host: Shown(host.trim_ascii()).to_string(),
            port,
            target: format!("{slash}{}", escaped(target)),
        })
    }

    /// As `parse`, for what a user has typed. A password that was not escaped may have a slash, and then the user
    /// would be taken for a host, and the rest of the password for a path.
    pub fn parse_typed(scheme: Scheme, text: &[u8]) -> Result<Self, &'static str> {
        match Self::parse(scheme, text)? {
            Self { server: Server::Named(..), .. } if text.contains(&b'@') => Err(
                "an @ may end a user and password, which are not sent; if it is part of the path or the query, write %40",
            ),
            url => Ok(url),
        }
    }

    pub fn without_query(&self) -> String {
        format!("{}://{}{}", self.scheme.name(), self.authority(), self.target.split('?').next().unwrap_or_default())
    }

    fn authority(&self) -> String {
        self.port.map_or_else(|| self.host.clone(), |port| format!("{}:{port}", self.host))
    }

    pub fn request(&self) -> String {
        let (target, authority) = (&self.target, self.authority());
        format!(
            "GET {target} HTTP/1.1\r\nHost: {authority}\r\nUser-Agent: flockinit\r\nAccept: */*\r\nConnection: close\r\n\r\n"
        )
    }

    /// Where a Location header leads. `None` if that is another host, or neither http nor https.
    pub fn redirected_to(&self, location: &[u8]) -> Result<Option<Self>, &'static str> {
        let (name, rest) = split_while(location, |byte| !b":/?#".contains(byte));
        let (scheme, location) = match (rest.strip_prefix(b":"), Scheme::named(name)) {
            (Some(rest), Some(scheme)) => (scheme, rest),
            (Some(_), None) => return Ok(None),
            (None, _) => (self.scheme, location),
        };
        if let Some(absolute) = location.strip_prefix(b"//") {
            let authority = split_while(absolute, |byte| !b"/?#".contains(byte)).0;
            let host = split_port(authority).map_or(authority, |(host, _)| host);
            return if host == self.host.as_bytes() { Self::parse(scheme, absolute).map(Some) } else { Ok(None) };
        }
        let (location, own_path) = (escaped(location), self.target.split('?').next().unwrap_or_default());
        let target = match location.as_bytes().first() {
            None => self.target.clone(),
            Some(b'/') => location,
            Some(b'?') => format!("{own_path}{location}"),
            Some(_) => format!("{}/{location}", own_path.rsplit_once('/').unwrap_or_default().0),
        };
        Ok(Some(Self { target: without_dots(&target), ..self.clone() }))
    }
}

/// A fragment is never sent.
fn escaped(target: &[u8]) -> String {
    let escape =
        |&byte: &u8| if byte.is_ascii_graphic() { char::from(byte).to_string() } else { format!("%{byte:02x}") };
    target.iter().take_while(|&&byte| byte != b'#').map(escape).collect()
}

fn without_dots(target: &str) -> String {
    let (path, query) = target.split_at(target.find('?').unwrap_or(target.len()));
    let mut names = Vec::new();
    for name in path.split('/').skip(1) {
        match name {
            "." => {}
            ".." => drop(names.pop()),
            name => names.push(name),
        }
    }
    names.extend((path.ends_with("/.") || path.ends_with("/..")).then_some(""));
    format!("/{}{query}", names.join("/"))
}

pub fn split_port(text: &[u8]) -> Option<(&[u8], &[u8])> {
    if text.ends_with(b"]") { None } else { text.rsplit_once_str(":") }
}

pub fn port_number(text: &[u8]) -> Result<u16, &'static str> {
    let port = number(text.trim_ascii(), 10).and_then(|port| port.try_into().ok());
    port.filter(|&port| port != 0).ok_or("give a port number from 1 to 65535")
}

pub fn address_in(host: &[u8]) -> Option<IpAddr> {
    let literal = host.strip_prefix(b"[").and_then(|host| host.strip_suffix(b"]")).unwrap_or(host);
    str::from_utf8(literal).ok()?.parse().ok()
}
