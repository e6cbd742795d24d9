//! `--probe`, and the waits that need a process: HTTP, helpers and host names.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use libc::SIGTERM;

use crate::require;
use crate::support::*;

/// Serves each connection in turn with `answer`, which is told its number. Returns the port and the requests.
fn serve(answer: impl Fn(usize, &mut TcpStream) + Send + 'static) -> (u16, Receiver<String>) {
    let (listener, (sender, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for (number, mut connection) in listener.incoming().map(Result::unwrap).enumerate() {
            let lines = BufReader::new(&connection).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let _ = sender.send(lines.collect::<Vec<_>>().join("\n"));
            answer(number, &mut connection);
        }
    });
    (port, requests)
}

fn probe_answered_with(answer: &'static str) -> Outcome {
    let (port, _) = serve(|_, connection| drop(connection.write_all(answer.as_bytes())));
    Sandbox::new().run(&format!("flockinit -w 20 --probe http://127.0.0.1:{port}/"))
}

#[test]
fn http_passes_on_200_to_399_only() {
    for answer in [
        "HTTP/1.1 200 OK\r\n\r\n",
        "HTTP/1.0 399\n",
        format!("HTTP/1.1 103 Early Hints\r\nLink: {}\r\n\r\nHTTP/1.1 200 OK\r\n\r\n", "a".repeat(15_000)).leak(),
        "HTTP/1.1 103 Early Hints\r\nLink: a\r\n\r\nHTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 204 No Content\r\n\r\n",
    ] {
        probe_answered_with(answer).is(0, "");
    }
    for (answer, reason) in [
        ("HTTP/1.1 400 Bad Request\r\n\r\n", "400"),
        ("HTTP/1.1 503 Unavailable\r\n\r\n", "503"),
        ("HTTP/1.1 101 Switching\r\n\r\n", "101"),
        ("HTTP/1.1 2000 OK\r\n\r\n", "not HTTP"),
        ("HTTP/1.1 200", "closed the connection"),
        ("", "closed the connection"),
        ("\x15\x03\x01rubbish", r"not HTTP: '\x15\x03\x01rubbish'"),
    ] {
        probe_answered_with(answer).fails(1, &["is not ready", reason]);
    }
}

#[test]
fn the_request_has_the_path_the_query_and_the_host() {
    let (port, requests) = serve(|_, connection| drop(connection.write_all(b"HTTP/1.1 200 OK\r\n")));
    for (rest, target) in [("", "/"), ("?a=b", "/?a=b"), ("/readyz?verbose&x=a b#part", "/readyz?verbose&x=a%20b")] {
        Sandbox::new().run(&format!("flockinit -w 20 --probe 'http://localhost:{port}{rest}'")).is(0, "");
        assert!(requests.recv().unwrap().starts_with(&format!("GET {target} HTTP/1.1\nHost: localhost:{port}\n")));
    }
}

#[test]
fn a_probe_fails_for_a_server_that_is_frozen_or_never_stops_talking() {
    let sandbox = Sandbox::new();
    let frozen = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = frozen.local_addr().unwrap();
    let started = Instant::now();
    sandbox.run(&format!("FLOCKINIT_TIMEOUT=1h flockinit --probe http://{address}")).fails(1, &["no answer within 1."]);
    assert!(started.elapsed() >= Duration::from_secs(1));

    let (port, _) = serve(|_, connection| while connection.write_all(b"HTTP/1.1 100 Continue\r\n\r\n").is_ok() {});
    sandbox.run(&format!("flockinit -w 1h --probe http://127.0.0.1:{port}")).fails(1, &["no final status"]);
}

#[test]
fn a_probe_takes_anything_that_wait_for_takes() {
    let (sandbox, port) = (Sandbox::new(), free_port());
    let probe = |what: &str| sandbox.run(&format!("flockinit --termination-log why -w 20 --probe '{what}'"));
    for what in ["file:flag", "unix:socket", &format!("tcp:localhost:{port}"), "exec:/absent"] {
        probe(what).fails(1, &[what, "is not ready"]);
    }
    probe(&format!("exec:{}", helper_for("say:noise complain:reason exit:3"))).fails(1, &["status 3: reason"]);
    probe(&format!("exec:{}", helper_for("lines:9000,100 exit:3"))).fails(1, &["status 3: 00008999x"]);
    probe(&format!("exec:{}", helper_for("exit:3"))).fails(1, &["status 3\n"]);
    assert!(!sandbox.exists("why"));

    sandbox.write("flag", "", 0o644);
    let _servers =
        (std::os::unix::net::UnixListener::bind(sandbox.path("socket")), TcpListener::bind(("127.0.0.1", port)));
    for what in
        ["file:flag", "unix:socket", &format!("tcp:localhost:{port}"), &format!("exec:{}", helper_for("say:noise"))]
    {
        probe(what).is(0, "");
    }
}

#[test]
fn an_http_wait_goes_on_at_a_gentle_pace_until_the_server_is_ready() {
    let answer = |number, connection: &mut TcpStream| {
        drop(write!(connection, "HTTP/1.1 {} \r\n", if number < 2 { 500 } else { 200 }))
    };
    let (port, requests) = serve(answer);
    let started = Instant::now();
    let outcome = Sandbox::new().run(&format!("flockinit --wait-for http://127.0.0.1:{port} lock puppet say:ran"));
    assert!(started.elapsed() >= Duration::from_millis(500));
    assert_eq!((outcome.stdout.as_str(), outcome.stderr.lines().count(), requests.try_iter().count()), ("ran\n", 2, 3));
    assert!(outcome.stderr.contains("500"));
}

#[test]
fn an_exec_wait_goes_on_until_the_helper_passes() {
    let sandbox = Sandbox::new();
    let mut process = sandbox.waiting("flockinit --wait-for 'exec:/bin/sh -c \"test -e flag\"' lock puppet say:ran");
    sandbox.write("flag", "", 0o644);
    process.stdout.expect("ran");
    sandbox.run("flockinit -n --wait-for exec:/bin/false lock puppet").fails(1, &["at once", "status 1"]);
    sandbox.run("flockinit --wait-for exec:/absent lock puppet").fails(127, &["unable to run /absent"]);
}

#[test]
fn a_helper_that_hangs_is_announced_and_killed_with_its_children() {
    let sandbox = Sandbox::new();
    let line = |timeout| {
        format!("flockinit -w {timeout} --wait-for 'exec:{}' lock puppet", helper_for("child:1 linger linger"))
    };
    for (timeout, status) in [("1h", 143), ("1200ms", 1)] {
        let mut process = sandbox.start(&line(timeout));
        eventually("the helper has its child", || proc::descendants(process.pid()).len() == 2);
        let helpers = proc::descendants(process.pid());
        if status == 143 {
            process.signal(SIGTERM);
        } else {
            process.stderr.expect("no answer yet");
        }
        assert_eq!(process.status(), status);
        eventually("they are gone", || helpers.iter().all(|&pid| proc::is_gone(pid)));
    }
}

#[test]
fn a_host_name_is_looked_up_afresh_in_an_empty_root() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    sandbox.copy_programs("root");
    sandbox.write("root/etc/hosts", "127.0.0.2 etcd\n", 0o644);
    let setup = "private-network listen:127.0.0.3:2379 keep-listener chroot:root";
    let mut process =
        sandbox.waiting(&format!("puppet {setup} exec /init --wait-for tcp:etcd:2379 /lock /app --puppet say:ran"));
    sandbox.write("root/etc/hosts", "127.0.0.3 etcd\n", 0o644);
    process.stdout.expect("ran");
    sandbox.run(&format!("puppet {setup} exec /init -w 20 --probe tcp:unknown:2379")).fails(1, &["unknown: "]);
}

#[test]
fn a_name_server_is_asked_and_a_silent_one_holds_up_neither_the_deadline_nor_a_stop() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    sandbox.copy_programs("root");
    sandbox.write("root/etc/resolv.conf", "nameserver 127.0.0.1\noptions timeout:30 attempts:5\n", 0o644);
    let line = |server, rest| {
        format!(
            "puppet private-network listen:127.0.0.3:2379 keep-listener name-server:{server} chroot:root exec /init {rest}"
        )
    };
    sandbox.run(&line("127.0.0.3", "-w 20 --probe tcp:etcd.example:2379")).is(0, "");
    sandbox
        .run(&line("silent", "-q -w 100ms --wait-for http://etcd.example:2379 --no-command"))
        .fails(1, &["timed out"]);
    let process = sandbox.start(&line("silent", "--wait-for tcp:etcd.example:2379 --no-command"));
    eventually("it is looking the name up", || proc::children(process.pid()).len() == 2);
    process.signal(SIGTERM);
    assert_eq!(process.status(), 143);
}
