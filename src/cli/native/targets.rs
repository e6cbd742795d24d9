//! The values that have several parts: a port, a file, a server or a helper to wait for, and a step's paths.

use std::os::unix::ffi::OsStrExt;

use bstr::ByteSlice;
use nix::sys::socket::UnixAddr;

use crate::cli::values::{self, Parsed, is_one_of};
use crate::env;
use crate::os::files::path_of;
use crate::os::sockets::Port;
use crate::os::text::{Shown, number, show};
use crate::plan::{
    Command, CopyCondition, CopyStep, Dependency, Endpoint, EnvSource, NewMode, Scheme, Server, StepAction, Url,
    address_in, port_number, split_port,
};

/// PORT, or ADDRESS:PORT. As in Go, `:PORT` means every address.
pub fn port(text: &[u8]) -> Parsed<Port> {
    let (host, digits) = split_port(text.trim_ascii()).unwrap_or((b"", text));
    let address = match host {
        b"" => None,
        _ if host.contains(&b':') && !host.starts_with(b"[") => {
            return Err("put an IPv6 address in brackets, as in [::1]:6443");
        }
        _ => Some(address_in(host).ok_or("give PORT, or an IP address and a port, as in 10.0.0.1:6443 or [::1]:6443")?),
    };
    Ok(Port {
        host: Shown(host).to_string(),
        address: address.map(|address| address.to_canonical()),
        number: port_number(digits)?,
    })
}

pub fn dependency(text: &[u8], searches_path: bool) -> Parsed<Dependency> {
    const EXPECTED: &str = "give file:PATH, nonempty:PATH, unix:PATH, tcp:HOST:PORT, http://HOST:PORT/PATH, the same with https, or exec:PROGRAM";
    let (scheme, rest) = text.split_once_str(":").ok_or(EXPECTED)?;
    // As in the URL of a KMS provider, unix:///run/kms.sock.
    let place = rest.strip_prefix(b"//").unwrap_or(rest);
    let endpoint = if is_one_of(scheme, &["file"]) {
        Endpoint::File(values::path(place)?)
    } else if is_one_of(scheme, &["nonempty"]) {
        Endpoint::NonEmptyFile(values::path(place)?)
    } else if is_one_of(scheme, &["unix"]) {
        let address = match place.strip_prefix(b"@").or(place.strip_prefix(b"/@")) {
            Some(name) => UnixAddr::new_abstract(name),
            None => UnixAddr::new(&values::path(place)?),
        };
        Endpoint::Unix(path_of(place).into(), Box::new(address.or(Err("a socket's path can have at most 107 bytes"))?))
    } else if is_one_of(scheme, &["tcp"]) {
        let (host, port) = split_port(place).ok_or(EXPECTED)?;
        Endpoint::Tcp(Server::new(host, port_number(port)?)?)
    } else if let Some(scheme) = Scheme::named(scheme.trim_ascii()) {
        Endpoint::Http(Url::parse_typed(scheme, place.trim_ascii())?)
    } else if is_one_of(scheme, &["exec"]) {
        Endpoint::Exec(helper(rest, searches_path)?)
    } else {
        return Err(EXPECTED);
    };
    let name = match &endpoint {
        Endpoint::Http(url) => url.without_query(),
        Endpoint::Exec(helper) => format!("exec:{}", show(helper.name())),
        Endpoint::File(_) | Endpoint::NonEmptyFile(_) | Endpoint::Unix(..) | Endpoint::Tcp(_) => {
            Shown(text).to_string()
        }
    };
    Ok(Dependency { name, endpoint })
}

pub fn change_mode(text: &[u8]) -> Parsed<StepAction> {
    const EXPECTED: &str = "give an octal mode and a path, as in 0700:/var/log/app";
    let (mode, path) = text.split_once_str(":").ok_or(EXPECTED)?;
    let mode = mode.trim_ascii();
    let digits = mode.strip_prefix(b"0o").unwrap_or(mode);
    let bits = number(digits, 8).filter(|&bits| bits <= 0o7777).ok_or(EXPECTED)?;
    Ok(StepAction::ChangeMode(NewMode { bits: bits as u32, is_exact: digits.len() > 4 }, values::path(path)?))
}

/// A path may have colons of its own. Then the one before a slash divides the two.
pub fn copy(text: &[u8], condition: CopyCondition) -> Parsed<StepAction> {
    let (first, second) = text.split_once_str(":").ok_or("give two paths, as in /etc/a.crt:/run/a.crt")?;
    let colon = match text.split_once_str(":/") {
        _ if !second.contains_str(":") => first.len(),
        Some((source, rest)) if !rest.contains_str(":/") => source.len(),
        _ => return Err("it is ambiguous which colon ends SOURCE; it must be the only one that a slash follows"),
    };
    let (source, destination) = (values::path(&text[..colon])?, values::path(&text[colon + 1..])?);
    Ok(StepAction::Copy(CopyStep { source, destination, condition }))
}

pub fn variable_in_file(text: &[u8]) -> Parsed<EnvSource> {
    let (key, path) = text.split_once_str("=").ok_or("give a name and a path, as in PASSWORD=/run/secrets/password")?;
    if !env::is_name(key.trim_ascii()) {
        return Err("a variable's name starts with a letter or _, and has no white space");
    }
    Ok(EnvSource::Value(key.trim_ascii().to_vec(), values::path(path)?))
}

pub fn helper(text: &[u8], searches_path: bool) -> Parsed<Command> {
    let words = values::split_words(text)?;
    match words.first().map(|program| program.as_bytes()) {
        None => Err("give a program and its arguments"),
        // Messages name the program, so it must be nothing else.
        Some(program) if program.split_once_str("=").is_some_and(|(name, _)| env::is_name(name)) => {
            Err("only a shell sets a variable before the program; start with /usr/bin/env, or set it in the container")
        }
        Some(program) if program.find_byteset(" \t\n:").is_some() && !path_of(program).exists() => {
            Err("the first word is no program; put no quotes around the whole line")
        }
        Some(program) if !program.starts_with(b"/") && !searches_path => {
            Err("the program must be an absolute path; write it in full, or add --search-path")
        }
        Some(_) => Ok(Command::new(words)),
    }
}
