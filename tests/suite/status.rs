//! `--status` leads to the holder, and the record never lies.

use libc::*;
use serde_json::Value;

use crate::require;
use crate::support::*;

fn status(sandbox: &Sandbox) -> Value {
    json_objects(&sandbox.run("flockinit --logging-format=json --status lock").stdout).remove(0)
}

fn message(sandbox: &Sandbox) -> String {
    sandbox.run("flockinit --status lock").stdout
}

fn successor(sandbox: &Sandbox) -> Outcome {
    sandbox.run("flockinit --holder new lock puppet")
}

#[test]
fn from_outside_it_gives_the_pid_and_the_real_program() {
    require!(has_namespaces(), NAMESPACES);
    let program = std::env::current_exe().unwrap().display().to_string();
    for wrapper in ["flockinit lock", "flockinit --holder a lock", "flockinit -F lock", "/usr/bin/flock lock"] {
        let sandbox = Sandbox::new();
        let holder = sandbox.ready(&format!("puppet pid-1 exec {wrapper} puppet say:ready hold"));
        eventually("it is running", || status(&sandbox)["state"] == "running");
        let status = status(&sandbox);
        assert_eq!(
            (&status["pid"], &status["command"]),
            (&holder.only_child().into(), &program.as_str().into()),
            "{wrapper}"
        );
        assert!(
            message(&sandbox).contains(&format!("PID {} (", holder.only_child()))
                && message(&sandbox).contains(&program)
        );
    }
}

#[test]
fn it_says_what_the_holder_is_doing() {
    for option in ["", "--holder a"] {
        let (sandbox, port) = (Sandbox::new(), free_port());
        let server = std::net::TcpListener::bind(("127.0.0.1", port)).unwrap();
        let (helper, command) = (helper_for("say:step hold"), "puppet block:15 say:ready report-until:15 hold");
        let mut holder = sandbox
            .waiting(&format!("flockinit {option} --wait-port-free {port} --run-before '{helper}' lock {command}"));
        assert!(message(&sandbox).contains(&format!("it is waiting for port {port}")));
        drop(server);
        holder.stdout.expect("step");
        assert!(message(&sandbox).contains("it is in the step --run-before"));
        holder.release();
        holder.stdout.expect("ready");
        send_signal(holder.only_child(), SIGSTOP);
        eventually("it shows as stopped", || status(&sandbox)["state"] == "stopped");
        holder.signal(SIGTERM);
        holder.stdout.expect("signal 15");
        let is_recorded = !option.is_empty();
        eventually("the record has caught up", || !is_recorded || sandbox.read("lock.holder").contains("stopping"));
        assert_eq!(
            (message(&sandbox).contains("it is stopping, since 20"), status(&sandbox)["stopping_since"].is_u64()),
            (is_recorded, is_recorded)
        );
    }
}

#[test]
fn a_hidden_holder_and_a_missing_file_get_words_of_their_own() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    assert!(message(&sandbox).contains("there is no lock file lock") && status(&sandbox)["exists"] == false);
    let _held = sandbox.hold("lock");
    let mut container =
        sandbox.waiting("puppet pid-1 child:4 exec flockinit lock /bin/true hold exec flockinit --status lock");
    container.release();
    container.stdout.expect("PID 2 waits for the lock lock, but its holder may be hidden");
    assert_eq!(container.status(), 1);
}

#[test]
fn the_holder_of_a_deleted_file_is_named() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    let old = sandbox.ready("puppet pid-1 exec flockinit --holder old lock puppet say:ready hold");
    std::fs::remove_file(sandbox.path("lock")).unwrap();
    let hidden = sandbox.run("puppet pid-1 exec flockinit --status lock");
    assert!(
        hidden.status == 0 && hidden.stdout.contains("a deleted file of that name") && hidden.stdout.contains("old (")
    );
    sandbox.run("puppet pid-1 exec flockinit lock puppet").warns(0, "", &["while old (", "two holders"]);

    let mut new = sandbox.ready("flockinit --holder new lock puppet say:ready hold");
    new.stderr.expect("two holders");
    assert!(
        message(&sandbox).contains("held by new (")
            && message(&sandbox).contains(&format!("still held by PID {} ", old.only_child()))
    );
    drop(old);
    eventually("only one holder is left", || status(&sandbox)["deleted_file_held"] == false);
    sandbox.mkdir("other", 0o755);
    let _namesake = sandbox.ready("flockinit other/lock puppet remove:other/lock say:ready hold");
    assert_eq!(status(&sandbox)["deleted_file_held"], false);
}

#[test]
fn a_start_that_fails_by_itself_is_recorded_with_its_status() {
    require!(has_strace(), "strace");
    let sandbox = Sandbox::new();
    for (line, status) in [
        ("strace -o trace -e inject=/^(clone|fork):error=EAGAIN flockinit --holder old", 71),
        ("flockinit --holder old --copy absent:new", 66),
    ] {
        sandbox.run(&format!("{line} lock puppet")).fails(status, &[]);
        successor(&sandbox).warns(0, "", &[&format!("ended with status {status}")]);
    }
}

#[test]
fn a_command_that_outlives_its_supervisor_is_not_said_to_have_vanished() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    let holder = sandbox.ready("flockinit --holder old lock puppet say:ready hold");
    holder.signal(SIGKILL);
    holder.status();
    let hidden = sandbox.run("puppet pid-1 exec flockinit --status lock").stdout;
    assert!(hidden.contains("still holds the lock") && !hidden.contains("vanished"), "{hidden}");
}

#[test]
fn a_crash_after_a_survived_request_is_reported() {
    let sandbox = Sandbox::new();
    let mut old = sandbox.ready("flockinit --holder old lock puppet block:2 say:ready report-until:2 raise:6");
    old.signal(SIGINT);
    old.stderr.expect("killed by SIGABRT");
    old.status();
    successor(&sandbox).warns(0, "", &["was killed by SIGABRT"]);
}

#[test]
fn a_kill_during_a_step_is_reported() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    let helper = helper_for("say:ready hold");
    let old = sandbox
        .ready(&format!("puppet pid-1 exec flockinit --holder old --touch a --run-before '{helper}' lock puppet"));
    send_signal(old.only_child(), SIGKILL);
    old.status();
    successor(&sandbox).warns(0, "", &["vanished during the step --run-before", "half done"]);
    sandbox.run("flockinit --holder old --touch a lock puppet").is(0, "");
    assert!(!sandbox.read("lock.holder").contains("step"));
}

#[test]
fn on_a_full_volume_the_old_holder_is_blamed_once() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    sandbox.mkdir("small", 0o755);
    let script = "$1 --holder old small/lock /bin/false; cat /dev/zero >small/filler 2>/dev/null
        for start in 1 2 3; do $1 --holder new small/lock /bin/true; done";
    sandbox.write("script", script, 0o644);
    sandbox.run("puppet private-mounts tmpfs:small,size=64k exec /bin/sh script flockinit").warns(
        0,
        "",
        &["the last holder", "old ("],
    );
}

#[test]
fn a_record_that_lands_outside_the_volume_draws_a_warning() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    sandbox.mkdir("volume", 0o755);
    for mount in ["tmpfs:volume", "bind:volume,volume"] {
        let run = |lock| sandbox.run(&format!("puppet private-mounts {mount} exec flockinit --holder a {lock} puppet"));
        run("volume").warns(0, "", &["volume.holder is outside that volume"]);
        run("volume/lock").is(0, "");
    }
}
