//! A name server on loopback, for a puppet in a network namespace of its own.
//!
//! Each line of its zone is a name, `A` or `AAAA`, and an answer: an address, `empty`, `servfail`, or `tcp:ADDRESS` for an
//! address that is given only over TCP. `*` stands for every name. Any other question gets NXDOMAIN.

use std::io::{Read, Write};
use std::net::{IpAddr, TcpListener, UdpSocket};

use nix::unistd::fork;

/// With no zone, it never answers.
pub fn start(zone: Option<String>) {
    let (datagrams, streams) = (UdpSocket::bind("127.0.0.1:53").unwrap(), TcpListener::bind("127.0.0.1:53").unwrap());
    if unsafe { fork() }.unwrap().is_parent() {
        return;
    }
    let mut query = [0; 512];
    let Some(zone) = zone else {
        loop {
            datagrams.recv(&mut query).unwrap();
        }
    };
    if unsafe { fork() }.unwrap().is_parent() {
        loop {
            let (length, client) = datagrams.recv_from(&mut query).unwrap();
            datagrams.send_to(&answer(&zone, &query[..length], false), client).unwrap();
        }
    }
    loop {
        let (mut client, mut length) = (streams.accept().unwrap().0, [0; 2]);
        while client.read_exact(&mut length).is_ok() {
            let query = &mut query[..u16::from_be_bytes(length).into()];
            client.read_exact(query).unwrap();
            let answer = answer(&zone, query, true);
            client.write_all(&[&(answer.len() as u16).to_be_bytes(), &answer[..]].concat()).unwrap();
        }
    }
}

fn answer(zone: &str, query: &[u8], is_over_tcp: bool) -> Vec<u8> {
    let (mut labels, mut at) = (Vec::new(), 12);
    while query[at] != 0 {
        labels.push(String::from_utf8_lossy(&query[at + 1..][..query[at].into()]));
        at += 1 + usize::from(query[at]);
    }
    let kind = query[at + 2];
    let entry_for = |name: &str| {
        zone.lines().find_map(|line| line.strip_prefix(&format!("{name} {} ", if kind == 1 { "A" } else { "AAAA" })))
    };
    // The question comes back marked as an answer.
    let mut answer = query[..at + 5].to_vec();
    (answer[2], answer[3], answer[11]) = (0x81, 0x80, 0);
    match entry_for(&labels.join(".")).or(entry_for("*")) {
        None => answer[3] |= 3,
        Some("servfail") => answer[3] |= 2,
        Some("empty") => {}
        Some(entry) if entry.starts_with("tcp:") && !is_over_tcp => answer[2] |= 2,
        Some(entry) => {
            let address = match entry.trim_start_matches("tcp:").parse().unwrap() {
                IpAddr::V4(address) => address.octets().to_vec(),
                IpAddr::V6(address) => address.octets().to_vec(),
            };
            answer[7] = 1;
            answer.extend([0xc0, 12, 0, kind, 0, 1, 0, 0, 0, 0, 0, address.len() as u8].into_iter().chain(address));
        }
    }
    answer
}
