//! Runs each recipe in docs/migrating.md beside its shell line, with their paths moved into the sandbox.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use crate::support::*;

const APP: &str = "#!/bin/sh\necho app $* $GREETING $PASSWORD; umask; nice; ionice\n";

/// Answers every request with 200 until the tests end, and returns its port.
fn serve_health() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            BufReader::new(&client).lines().map_while(Result::ok).find(String::is_empty);
            client.write_all(b"HTTP/1.0 200 OK\r\n\r\n").unwrap();
        }
    });
    port
}

fn fixture() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("usr/bin/app", APP, 0o755);
    for (name, content) in [
        ("etc/app/ca.crt", "certificate"),
        ("etc/app/peer.crt", "another"),
        ("etc/app/app.env", "export GREETING='hello'\n"),
        ("etc/app/password", "s3cret\n"),
        ("run/app/app.sock", ""),
        ("run/app/flockinit.lock", ""),
        ("run/app/backup.lock", ""),
    ] {
        sandbox.write(name, content, 0o644);
    }
    sandbox.mkdir("var/log/app", 0o755);
    sandbox
}

/// Each shell line, and ours.
fn recipes() -> Vec<(&'static str, &'static str)> {
    let lines: Vec<_> =
        include_str!("../../docs/migrating.md").lines().filter_map(|line| line.strip_prefix("    ")).collect();
    lines.windows(2).filter(|pair| pair[1].starts_with("flockinit ")).map(|pair| (pair[0], pair[1])).collect()
}

fn run_in(sandbox: &Sandbox, line: &str) -> Outcome {
    let into_sandbox = |line: String, top: &str| line.replace(&format!("/{top}/"), &format!("~/{top}/"));
    let line = ["etc", "run", "usr", "var"].into_iter().fold(line.to_owned(), into_sandbox);
    let line = line.replace("~/", sandbox.path("").to_str().unwrap());
    let line = line.replace("flockinit ", &format!("{} ", binary().display()));
    spawn(sandbox.command("/bin/sh -c").arg(line)).finish()
}

#[test]
fn each_recipe_does_what_its_shell_line_does() {
    let (health, port) = (serve_health().to_string(), free_port().to_string());
    // What it printed, and the files afterwards.
    let result_of = |line: &str| {
        let sandbox = fixture();
        let outcome = run_in(&sandbox, &line.replace("2381", &health).replace("6443", &port));
        assert_eq!(outcome.status, 0, "{line}: {}", outcome.stderr);
        (outcome.stdout, sandbox.snapshot())
    };
    assert_eq!(recipes().len(), 8);
    for (original, ours) in recipes() {
        if ["curl", "ss"].iter().all(|tool| !original.contains(&format!("{tool} -")) || has_program(tool)) {
            assert_eq!(result_of(ours), result_of(original), "{ours}");
        }
    }
}

#[test]
fn a_backup_neither_overruns_nor_overlaps() {
    let (original, ours) = recipes().pop().unwrap();
    for line in [original, ours] {
        let sandbox = fixture();
        sandbox.write("usr/bin/app", "#!/bin/sh\nsleep 100 & wait\n", 0o755);
        assert_eq!(run_in(&sandbox, &line.replace("1h", "0.2s")).status, 124, "{line}");
        eventually("the lock is free", || !sandbox.is_locked("run/app/backup.lock"));
        let _held = sandbox.hold("run/app/backup.lock");
        assert_eq!(run_in(&sandbox, line).status, 1, "{line}");
    }
}
