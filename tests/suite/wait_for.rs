use std::net::TcpListener;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use crate::require;
use crate::support::*;

#[track_caller]
fn assert_waits_until<T>(sandbox: &Sandbox, what: &str, provide: impl FnOnce() -> T) {
    sandbox.run(&format!("flockinit -n -E 9 --wait-for {what} lock puppet say:ran")).fails(9, &["at once"]);
    let waiter = sandbox.waiting(&format!("flockinit --wait-for {what} lock puppet say:ran"));
    let _provided = provide();
    let outcome = waiter.finish();
    assert_eq!(
        (outcome.status, outcome.stdout.as_str(), outcome.stderr.lines().count()),
        (0, "ran\n", 2),
        "{outcome:?}"
    );
    sandbox.run(&format!("flockinit -n --wait-for {what} lock puppet say:ran")).is(0, "ran\n");
}

#[test]
fn it_waits_for_a_file() {
    let sandbox = Sandbox::new();
    assert_waits_until(&sandbox, "file:~/deep/flag", || sandbox.write("deep/flag", "", 0o000));
}

#[test]
fn it_waits_until_a_unix_socket_accepts() {
    let sandbox = Sandbox::new();
    // A stale socket file is not enough.
    drop(std::os::unix::net::UnixDatagram::bind(sandbox.path("kms.sock")).unwrap());
    assert_waits_until(&sandbox, "unix://~/kms.sock", || {
        std::fs::remove_file(sandbox.path("kms.sock")).unwrap();
        UnixListener::bind(sandbox.path("kms.sock")).unwrap()
    });
    let name = format!("flockinit-test-{}", std::process::id());
    assert_waits_until(&sandbox, &format!("unix:@{name}"), || {
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap()
    });
}

fn assert_waits_for_tcp(hosts: [&str; 2], address: &str) {
    for host in hosts {
        let port = free_port();
        assert_waits_until(&Sandbox::new(), &format!("tcp:{host}:{port}"), || {
            TcpListener::bind((address, port)).unwrap()
        });
    }
}

#[test]
fn it_waits_until_a_tcp_port_accepts() {
    assert_waits_for_tcp(["127.0.0.1", "localhost"], "127.0.0.1");
}

#[test]
fn it_waits_until_an_ipv6_port_accepts() {
    require!(has_ipv6(), "IPv6 on loopback");
    assert_waits_for_tcp(["[::1]", "localhost"], "::1");
}

#[test]
fn a_connection_to_itself_is_not_taken_for_a_server() {
    require!(has_namespaces(), NAMESPACES);
    let only_source_port = "'write:/proc/sys/net/ipv4/ip_local_port_range=40000 40000'";
    let outcome = Sandbox::new().run(&format!(
        "puppet private-network {only_source_port} exec flockinit -n --wait-for tcp:127.0.0.1:40000 lock puppet say:ran"
    ));
    outcome.fails(1, &["Connection refused"]);
}

#[test]
fn dependencies_come_before_the_check_of_the_command_and_the_lock() {
    let sandbox = Sandbox::new();
    let waiter = sandbox.waiting("flockinit --wait-for file:app lock ~/app --puppet say:ran");
    assert!(!sandbox.path("lock").exists());
    sandbox.link("app", std::env::current_exe().unwrap());
    assert_eq!(waiter.finish().stdout, "ran\n");
}

#[test]
fn one_deadline_covers_all_the_waits() {
    let sandbox = Sandbox::new();
    sandbox.run("flockinit -q -w 30ms --wait-for file:flag lock puppet").fails(1, &["timed out", "file:flag"]);

    let _held = sandbox.hold("lock");
    let mut waiter = sandbox.waiting("flockinit -w 1s --wait-for file:flag lock puppet");
    // This wait is meant to use up time.
    std::thread::sleep(std::time::Duration::from_millis(600));
    sandbox.write("flag", "", 0o644);
    waiter.stderr.expect("timed out after ");
    let total: f64 = waiter.stderr.expect("s waiting for").parse().unwrap();
    assert!((1.0..1.6).contains(&total), "a deadline for each wait would give 1.6 s or more, and this was {total}");
}

#[test]
fn a_server_that_is_slower_than_a_look_is_still_heard() {
    require!(has_strace(), "strace");
    let (sandbox, listener) = (Sandbox::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = listener.local_addr().unwrap();
    // The polls are for the first attempt, the pause, the first attempt again, the second, and the next pause.
    for (silent_polls, attempts) in [(1, 1), (5, 2)] {
        let strace = format!("strace -y -o trace -e inject=poll,?ppoll:retval=0:when=1..{silent_polls}");
        sandbox.run(&format!("{strace} flockinit -q -F --wait-for tcp:{address} --no-lock /bin/true")).is(0, "");
        let trace = sandbox.read("trace");
        let polls: Vec<_> = trace.lines().filter_map(|line| line.split_once("poll([{fd=")?.1.split_once(',')).collect();
        assert_eq!((trace.matches("connect(").count(), polls[0].0), (attempts, polls.last().unwrap().0), "{trace}");
        assert_eq!(trace.matches("PR_SET_NAME").count(), 2, "it waited, and did not block in the first look");
    }
}
