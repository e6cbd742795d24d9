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
fn nothing_that_a_server_sent_is_quoted() {
    let outcome = probe_answered_with("GET /?token=s3cret HTTP/1.1\r\n\r\n");
    assert!(outcome.status == 1 && !outcome.stderr.contains("s3cret"), "{outcome:?}");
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
        ("HTTP/1.1 503 Unavailable\r\n\r\n", "ready: the server answered with status 503"),
        ("HTTP/1.1 101 Switching\r\n\r\n", "101"),
        ("HTTP/1.1 2000 OK\r\n\r\n", "not HTTP"),
        ("HTTP/1.1 200", "closed the connection"),
        ("HTTP/1.1 2", "closed the connection"),
        ("\r\n", "closed the connection"),
        ("", "closed the connection"),
        ("\x15\x03\x01rubbish", "the answer is not HTTP\n"),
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
        // The third is our own process, which watches over the try.
        eventually("the helper has its child", || proc::descendants(process.pid()).len() == 3);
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
    // With no name server, musl would wait ten seconds for one.
    let line = "puppet private-network zone:/dev/null chroot:root exec /init -w 20 --probe tcp:unknown:2379";
    sandbox.run(line).fails(1, &["unknown: "]);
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

/// Answers each request by its target, in which PORT stands for the server's own.
fn serve_redirects() -> (u16, Receiver<String>) {
    let (listener, (sender, targets)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut connection in listener.incoming().map(Result::unwrap) {
            let lines: Vec<_> =
                BufReader::new(&connection).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let target = lines[0].split(' ').nth(1).unwrap().to_owned();
            let (status, location) = match (target.split_once("?to="), target.strip_prefix("/hops/")) {
                (Some((path, location)), _) => {
                    (path.rsplit('/').next().unwrap(), location.replace("PORT", &port.to_string()))
                }
                (_, Some(left)) if left != "0" => ("302", (left.parse::<u32>().unwrap() - 1).to_string()),
                _ => (if target.contains("sick") { "503" } else { "200" }, String::new()),
            };
            let _ = sender.send(target.clone());
            let _ = write!(connection, "HTTP/1.1 {status} X\r\nLOCATION: {location}\r\nContent-Length: 0\r\n\r\n");
        }
    });
    (port, targets)
}

#[test]
fn redirects_are_followed_as_the_kubelet_follows_them() {
    let (port, targets) = serve_redirects();
    for (target, requests, last, reason) in [
        ("/302?to=/sick", 2, "/sick", "status 503"),
        ("/301?to=HTTP://127.0.0.1:PORT/sick?a", 2, "/sick?a", "status 503"),
        ("/307?to=//127.0.0.1:PORT", 2, "/", ""),
        ("/a/b/303?to=../c/./d", 2, "/a/c/d", ""),
        ("/a/b/308?to=..", 2, "/a/", ""),
        ("/a/302?to=?sick", 2, "/a/302?sick", "status 503"),
        ("/302?to=http://localhost:PORT/sick", 1, "", ""),
        ("/302?to=ftp://127.0.0.1:PORT/sick", 1, "", ""),
        ("/300?to=/sick", 1, "", ""),
        ("/302?to=", 1, "", ""),
        ("/302?to=http://127.0.0.1:x/", 1, "", "not valid"),
        ("/hops/9", 10, "/hops/0", ""),
        ("/hops/10", 10, "/hops/1", "stopped after 10 redirects"),
    ] {
        let outcome = Sandbox::new().run(&format!("flockinit -w 20 --probe http://127.0.0.1:{port}{target}"));
        if reason.is_empty() {
            outcome.is(0, "")
        } else {
            outcome.fails(1, &[reason])
        }
        let seen: Vec<_> = targets.try_iter().collect();
        assert!(seen.len() == requests && (requests == 1 || seen[requests - 1] == last), "{target}: {seen:?}");
    }
}

#[test]
fn a_body_in_parts_is_read_to_its_end_and_no_further() {
    for (parts, closes) in [
        (["Content-Length: 4\r\n\r\n", "ab", "c", "d"], false),
        (["Transfer-Encoding: chunked\r\n\r\n", "2;x=y\r\nab\r\n", "1\r\nc\r\n0\r\n", "\r\n"], false),
        (["\r\n", "ab", "c", "d"], true),
    ] {
        let (sender, results) = channel();
        let (port, _) = serve(move |_, connection| {
            let write = |part: &str| {
                std::thread::sleep(Duration::from_millis(30));
                (&*connection).write_all(part.as_bytes()).is_ok()
            };
            sender.send(write("HTTP/1.1 200 OK\r\n") && parts.into_iter().all(write)).unwrap();
            if !closes {
                let _ = std::io::read_to_string(connection);
            }
        });
        Sandbox::new().run(&format!("flockinit -w 20 --probe http://127.0.0.1:{port}")).is(0, "");
        assert!(results.recv().unwrap(), "{parts:?}");
    }
}

#[test]
fn an_endless_body_passes_and_a_stalled_or_short_one_fails() {
    for (header, part) in
        [("", "x"), ("Content-Length: 99999999999\r\n", "x"), ("Transfer-Encoding: chunked\r\n", "3\r\nabc\r\n")]
    {
        let (port, _) = serve(move |_, connection| {
            write!(connection, "HTTP/1.1 200 OK\r\n{header}\r\n").unwrap();
            while connection.write_all(part.repeat(100).as_bytes()).is_ok() {}
        });
        Sandbox::new().run(&format!("flockinit -w 20 --probe http://127.0.0.1:{port}")).is(0, "");
    }
    for (status, is_ready) in [("200 OK", false), ("204 No Content", true)] {
        let (port, _) = serve(move |_, connection| {
            write!(connection, "HTTP/1.1 {status}\r\n\r\n").unwrap();
            let _ = std::io::read_to_string(connection);
        });
        let limit = if is_ready { "20" } else { "200ms" };
        assert_eq!(
            Sandbox::new().run(&format!("flockinit -w {limit} --probe http://127.0.0.1:{port}")).status == 0,
            is_ready
        );
    }
    probe_answered_with("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nshort")
        .fails(1, &["status 200, but its body was cut short"]);
}

#[test]
fn a_body_must_be_whole_for_its_first_10_kib() {
    for (header, part) in [("Content-Length: 99999", "ab"), ("Transfer-Encoding: chunked", "2\r\nab\r\n")] {
        let probe =
            |parts| probe_answered_with(format!("HTTP/1.1 200 OK\r\n{header}\r\n\r\n{}", part.repeat(parts)).leak());
        probe(5120).is(0, "");
        probe(5119).fails(1, &["status 200, but its body was cut short"]);
    }
}

#[test]
fn no_control_character_reaches_a_request() {
    let (port, requests) = serve(|_, connection| drop(connection.write_all(b"HTTP/1.1 200 OK\r\n\r\n")));
    Sandbox::new().run(&format!("flockinit -w 20 --probe 'http://localhost\t:{port}\r\n/a\nb\x7f\n'")).is(0, "");
    let headers = "User-Agent: flockinit\nAccept: */*\nConnection: close";
    assert_eq!(requests.recv().unwrap(), format!("GET /a%0ab%7f HTTP/1.1\nHost: localhost:{port}\n{headers}"));
}

#[test]
fn a_try_gets_no_input_and_leaves_no_process() {
    let sandbox = Sandbox::new();
    sandbox.write("input", "payload\n", 0o644);
    sandbox.run("puppet open:0,r,input exec flockinit --no-lock --wait-for exec:/bin/cat /bin/cat").is(0, "payload\n");
    sandbox.write(
        "try",
        "#!/bin/sh\nsleep 100 & echo $! >>ids; setsid sleep 100 & echo $! >>ids; test $(wc -l <ids) = 6",
        0o755,
    );
    let _process = sandbox.ready("flockinit --wait-for exec:~/try lock puppet say:ready hold");
    assert!(sandbox.read("ids").lines().all(|pid| proc::state(pid.parse().unwrap()).is_none()));
}

#[test]
fn a_last_look_comes_before_a_timeout() {
    let sandbox = Sandbox::new();
    // The deadline comes before the second try is due.
    for (second_try, status, reason) in [("exit 0", 0, "got exec:"), ("echo fresh; exit 1", 1, "status 1: fresh\n")] {
        sandbox.write(
            "try",
            format!("#!/bin/sh\nif rm tried 2>/dev/null; then {second_try}; fi; : >tried; exit 1"),
            0o755,
        );
        let outcome = sandbox.run("flockinit -w 240ms --wait-for exec:~/try --no-command");
        assert!(outcome.status == status && outcome.stderr.contains(reason), "{outcome:?}");
    }
}

#[test]
fn a_slow_try_is_repeated_unless_it_lasted_until_the_timeout() {
    let sandbox = Sandbox::new();
    sandbox.write("slow", "#!/bin/sh\nrm tried 2>/dev/null && exit; : >tried; sleep 0.6; exit 1", 0o755);
    sandbox.run("flockinit -q -w 1h --wait-for exec:~/slow --no-command").is(0, "");
    sandbox.write("hung", "#!/bin/sh\necho try >>tries; exec sleep 100", 0o755);
    assert_eq!(sandbox.run("flockinit -w 1 --wait-for exec:~/hung --no-command").status, 1);
    assert_eq!(sandbox.read("tries"), "try\n");
}

#[test]
fn nonempty_waits_for_content_as_test_does() {
    let sandbox = Sandbox::new();
    sandbox.write("env", "", 0o644);
    for name in ["env", "absent", "flock"] {
        assert_eq!(
            sandbox.run(&format!("flockinit --probe nonempty:{name}")).status,
            sandbox.run(&format!("test -s {name}")).status
        );
    }
    let mut process = sandbox.waiting("flockinit --wait-for nonempty:env --env-file env lock puppet variable:A");
    process.stderr.expect("nonempty:env: it is empty");
    sandbox.write("env", "A=1\n", 0o644);
    assert_eq!(process.finish().stdout, "A=1\n");
}

#[test]
fn every_probe_that_is_given_must_pass() {
    let sandbox = Sandbox::new();
    sandbox.run("flockinit -w 20 --probe file:/ --probe exec:/bin/true").is(0, "");
    for line in ["--probe file:/nope --probe file:/", "--probe file:/ --probe file:/nope"] {
        sandbox.run(&format!("flockinit -w 20 {line}")).fails(1, &["file:/nope is not ready"]);
    }
    sandbox.run("flockinit --probe nonsense --probe file:/").fails(64, &["--probe"]);
}
