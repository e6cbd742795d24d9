use std::net::{TcpListener, TcpStream};

use libc::{SIGINT, SIGTERM};

use crate::require;
use crate::support::*;

fn assert_waits_for_listener_on(address: &str) {
    let (sandbox, other, port) = (Sandbox::new(), free_port(), free_port());
    let listener = TcpListener::bind((address, port)).unwrap();
    sandbox
        .run(&format!("flockinit -n --wait-port-free {other} --wait-port-free {port} lock puppet"))
        .fails(1, &[&format!("port {port}")]);
    sandbox
        .run(&format!("flockinit -q -w 30ms -E 9 --wait-port-free {port} --no-lock puppet"))
        .fails(9, &["timed out"]);
    let waiter = sandbox
        .waiting(&format!("flockinit --wait-port-free '{other}, {port}' lock puppet listen:127.0.0.1:{port} say:ran"));
    assert!(sandbox.is_locked("lock"));
    drop(listener);
    let outcome = waiter.finish();
    assert_eq!((outcome.stdout.as_str(), outcome.stderr.lines().count()), ("ran\n", 2));
}

#[test]
fn it_waits_with_the_lock_until_the_ports_are_free() {
    assert_waits_for_listener_on("127.0.0.1");
    assert_waits_for_listener_on("127.0.0.2");
}

#[test]
fn an_ipv6_listener_counts() {
    require!(has_ipv6(), "IPv6 on loopback");
    assert_waits_for_listener_on("::1");
}

#[test]
fn time_wait_does_not_count() {
    after_time_wait(true, |outcome| outcome.is(0, "ran\n"));
}

#[test]
fn time_wait_is_named_where_it_does_count() {
    after_time_wait(false, |outcome| outcome.fails(1, &["closed connections still have it in TIME_WAIT"]));
}

/// A connection inherits its listener's SO_REUSEADDR.
fn after_time_wait(reuses_address: bool, check: impl Fn(Outcome)) {
    let (sandbox, port) = (Sandbox::new(), free_port());
    let listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
    nix::sys::socket::setsockopt(&listener, nix::sys::socket::sockopt::ReuseAddr, &reuses_address).unwrap();
    let client = TcpStream::connect(("127.0.0.1", port)).unwrap();
    drop((listener.accept().unwrap(), listener));
    let is_in_state = |state| {
        std::fs::read_to_string("/proc/net/tcp").unwrap().lines().any(|line| {
            let columns: Vec<_> = line.split_whitespace().collect();
            columns[1].ends_with(&format!(":{port:04X}")) && columns[3] == state
        })
    };
    eventually("the server has closed", || !is_in_state("01") && !is_in_state("0A"));
    drop(client);
    eventually("it is in TIME_WAIT", || is_in_state("06"));
    check(sandbox.run(&format!("flockinit -n --wait-port-free {port} lock puppet say:ran")));
}

#[test]
fn it_works_where_ipv6_is_off() {
    require!(has_strace(), "strace");
    let (sandbox, port) = (Sandbox::new(), free_port());
    let line = format!(
        "strace -o trace -e inject=socket:error=EAFNOSUPPORT:when=1..3 flockinit -n --wait-port-free {port} lock puppet say:ran"
    );
    sandbox.run(&line).is(0, "ran\n");
    let _listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
    sandbox.run(&line).fails(1, &["in use"]);
}

#[test]
fn a_port_that_we_may_not_bind_is_looked_up() {
    require!(has_namespaces(), NAMESPACES);
    require!(has_strace(), "strace");
    let sandbox = Sandbox::new();
    // The first sockets are those that ask the kernel for its list.
    for (strace, has_sock_diag) in [("", true), ("strace -o trace -e inject=socket:error=EPERM:when=1..2", false)] {
        let run = |setup: &str, port: &str| {
            sandbox.run(&format!("puppet private-network {setup} drop-capability:10 exec {strace} flockinit -n --wait-port-free {port} lock puppet say:ran"))
        };
        let listen = "listen:127.0.0.1:443 keep-listener";
        run("", "443").is(0, "ran\n");
        run(listen, "443").fails(1, &["port 443", "in use"]);
        run(listen, "127.0.0.1:443").fails(1, &["in use"]);
        run(listen, "127.0.0.2:443").is(0, "ran\n");
        run(listen, "444").is(0, "ran\n");
        if has_ipv6() {
            run("listen:[::1]:443 keep-listener", "[::1]:443").fails(1, &["in use"]);
        }
        if !has_sock_diag {
            run("private-mounts tmpfs:/proc", "443").fails(71, &["port 443", "/proc/net/tcp"]);
        }
    }
}

#[test]
fn a_port_with_an_address_ignores_listeners_on_other_addresses() {
    require!(has_ipv6(), "IPv6 on loopback");
    let sandbox = Sandbox::new();
    for (listener, address, is_free) in [
        ("127.0.0.2", "127.0.0.1", true),
        ("127.0.0.2", "127.0.0.2", false),
        ("127.0.0.2", "", false),
        ("127.0.0.2", "0.0.0.0", false),
        ("127.0.0.2", "[::1]", true),
        ("127.0.0.2", "[::]", false),
        ("127.0.0.2", "[::ffff:127.0.0.2]", false),
        ("0.0.0.0", "127.0.0.1", false),
        ("0.0.0.0", "[::1]", true),
        ("::", "127.0.0.1", false),
        ("::1", "127.0.0.1", true),
        ("::1", "0.0.0.0", true),
        ("::1", "[::1]", false),
        ("::1", "192.0.2.1", true),
    ] {
        require!(has_namespaces(), NAMESPACES);
        let listener = std::net::SocketAddr::new(listener.parse().unwrap(), 6443);
        let outcome = sandbox.run(&format!(
            "puppet private-network listen:{listener} keep-listener exec flockinit -n --wait-port-free {address}:6443 lock puppet"
        ));
        assert_eq!(outcome.status, i32::from(!is_free), "{listener} and {address}: {outcome:?}");
    }
}

#[test]
fn a_virtual_address_on_the_port_does_not_keep_the_lock() {
    let (sandbox, port) = (Sandbox::new(), free_port());
    let _balancer = TcpListener::bind(("127.0.0.2", port)).unwrap();
    let steps = format!("block:TERM listen:127.0.0.1:{port} say:ready report-until:TERM unlisten hold");
    let mut process = sandbox.ready(&format!("flockinit --unlock-on-port-free 127.0.0.1:{port} lock puppet {steps}"));
    process.signal(SIGTERM);
    process.stderr.expect(&format!("released the lock, since port 127.0.0.1:{port} is free"));
    assert!(!sandbox.is_locked("lock"));
}

#[test]
fn all_the_ports_must_be_free_at_the_same_time() {
    let (sandbox, [first, second]) = (Sandbox::new(), [free_port(), free_port()]);
    let on_second = sandbox.ready(&format!("puppet listen:127.0.0.1:{second} say:ready hold"));
    let mut waiter = sandbox.waiting(&format!("flockinit --wait-port-free {first},{second} lock puppet say:ran"));
    let on_first = sandbox.ready(&format!("puppet listen:127.0.0.1:{first} say:ready hold"));
    drop(on_second);
    waiter.stderr.expect(&format!("waiting for port {first}"));
    drop(on_first);
    waiter.stdout.expect("ran");
}

#[test]
fn looking_at_a_port_does_not_bind_it() {
    require!(has_strace(), "strace");
    let (sandbox, port) = (Sandbox::new(), free_port());
    let binds_port = || {
        sandbox.run(&format!("strace -o trace -e bind flockinit -n --wait-port-free {port} lock puppet"));
        sandbox.read("trace").contains(&format!("htons({port})"))
    };
    let version: Vec<u32> =
        sandbox.read("/proc/sys/kernel/osrelease").split('.').map_while(|part| part.parse().ok()).collect();
    // An older kernel does not list a socket that is only bound, so there a free port needs a trial.
    assert!(!binds_port() || version[..] < [6, 8][..]);
    let _listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
    assert!(!binds_port());
}

#[test]
fn the_lock_is_released_once_a_stopping_command_closes_its_port() {
    for signal in [SIGTERM, SIGINT] {
        let (sandbox, port) = (Sandbox::new(), free_port());
        let listen = format!("listen:127.0.0.1:{port} say:ready");
        let steps = format!("block:all {listen} report-until:{signal} hold unlisten report-until:USR1 exit:7");
        let mut old = sandbox.ready(&format!("flockinit --unlock-on-port-free {port} lock puppet {steps}"));
        let mut new = sandbox.waiting(&format!("flockinit lock puppet {listen} hold"));
        old.signal(signal);
        old.stdout.expect("signal");
        eventually("the successor is still queued", || proc::is_queued_for_lock(new.pid()));
        old.release();
        new.stdout.expect("ready");
        old.signal(libc::SIGUSR1);
        assert_eq!(old.status(), 7);
        assert!(sandbox.is_locked("lock"));
    }
}

#[test]
fn the_lock_is_kept_if_the_port_was_free_when_the_signal_came() {
    let (sandbox, port) = (Sandbox::new(), free_port());
    let steps = format!("block:all listen:127.0.0.1:{port} unlisten say:ready report-until:64");
    let mut process = sandbox.ready(&format!("flockinit --unlock-on-port-free {port} lock puppet {steps}"));
    // The supervisor looks at the port between any two signals.
    for signal in [SIGTERM, libc::SIGUSR1] {
        process.signal(signal);
        process.stdout.expect(&format!("signal {signal}\n"));
    }
    assert!(sandbox.is_locked("lock"));
}

#[test]
fn a_trial_bind_answers_where_the_kernel_lists_no_sockets() {
    require!(has_namespaces() && has_ipv6(), "namespaces and IPv6");
    require!(has_strace(), "strace");
    let sandbox = Sandbox::new();
    let run = |setup: &str, refusals: u8| {
        let strace = format!("strace -o trace -e inject=socket:error=EAFNOSUPPORT:when=1..{refusals}");
        let wrapper = "flockinit -n --wait-port-free 6443 lock puppet";
        sandbox.run(&format!("puppet private-network private-mounts tmpfs:/proc {setup} exec {strace} {wrapper}"))
    };
    run("listen:[::1]:6443 keep-listener", 2).fails(1, &["in use"]);
    // The third refusal is that of IPv6.
    run("", 3).is(0, "");
}
