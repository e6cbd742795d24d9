//! Sends one HTTP request, and judges the answer as the kubelet does. This blocks, so it runs in a child.

use std::io::Read;
use std::net::TcpStream;

use crate::os::descriptors;
use crate::os::errors::{SystemError, retry};
use crate::os::sockets::Connection;
use crate::os::text::{Shown, number, words_of};

/// How much we read while we look for the final status line.
const LONGEST_ANSWER: usize = 16 * 1024;

pub fn get(connection: &Connection, request: &[u8]) -> Result<(), String> {
    let socket = &connection.0;
    socket
        .set_nonblocking(false)
        .and_then(|()| descriptors::write_all(socket, request))
        .map_err(|error| error.text())?;
    match read_status(socket)? {
        200..400 => Ok(()),
        status => Err(format!("the server answered with status {status}")),
    }
}

fn read_status(mut socket: &TcpStream) -> Result<u64, String> {
    let (mut answer, mut chunk) = (Vec::new(), [0; 1024]);
    while answer.len() < LONGEST_ANSWER {
        match retry(|| socket.read(&mut chunk)).map_err(|error| error.text())? {
            0 => return Err("the server closed the connection without an HTTP answer".to_owned()),
            length => answer.extend_from_slice(&chunk[..length]),
        }
        if let Some(status) = final_status(&answer)? {
            return Ok(status);
        }
    }
    Err("the server's answer has no final status in its first 16 KiB".to_owned())
}

/// `None` if more must be read. An interim answer, such as 103, is passed over with its headers.
fn final_status(answer: &[u8]) -> Result<Option<u64>, String> {
    let not_http = || format!("the answer is not HTTP: '{}'", Shown(answer[..answer.len().min(40)].trim_ascii()));
    if !b"HTTP/".iter().zip(answer).all(|(expected, byte)| expected == byte) {
        return Err(not_http());
    }
    let mut lines = answer.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n"));
    while let Some(line) = lines.next() {
        let code = words_of(line).nth(1).filter(|code| line.starts_with(b"HTTP/") && code.len() == 3);
        match code.and_then(|code| number(code, 10)).ok_or_else(not_http)? {
            100 | 102..200 => drop(lines.find(|header| header.trim_ascii().is_empty())),
            status => return Ok(Some(status)),
        }
    }
    Ok(None)
}
