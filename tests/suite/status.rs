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
        let (helper, command) = (helper_for("say:step hold"), "puppet block:TERM say:ready report-until:TERM hold");
        let mut holder = sandbox
            .waiting(&format!("flockinit {option} --wait-port-free {port} --run-before '{helper}' lock {command}"));
        assert!(message(&sandbox).starts_with(&format!("flockinit: starting, and waiting for port {port}")));
        drop(server);
        holder.stdout.expect("step");
        assert!(message(&sandbox).starts_with("flockinit: in the step --run-before"));
        holder.release();
        holder.stdout.expect("ready");
        send_signal(holder.only_child(), SIGSTOP);
        eventually("it shows as stopped", || status(&sandbox)["state"] == "stopped");
        holder.signal(SIGTERM);
        holder.stdout.expect("signal 15");
        let is_recorded = !option.is_empty();
        eventually("the record has caught up", || !is_recorded || sandbox.read("lock.holder").contains("stopping"));
        assert_eq!(
            (message(&sandbox).starts_with("flockinit: stopping for "), status(&sandbox)["stopping_since"].is_u64()),
            (is_recorded, is_recorded)
        );
        assert_eq!(message(&sandbox).starts_with("flockinit: running or stopping"), !is_recorded);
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

    let new = sandbox.waiting("flockinit --holder new lock puppet");
    let (text, pid) = (message(&sandbox), format!("PID {} ", old.only_child()));
    assert!(text.contains(&format!("held by PID {}", new.pid())), "{text}");
    assert!(text.split_once("still held by old (").unwrap().1.contains(&pid));
    send_signal(old.only_child(), libc::SIGTERM);
    assert_eq!(new.status(), 0);
    eventually("no holder is left", || status(&sandbox)["deleted_file_held"] == false);
    successor(&sandbox).is(0, "");
    assert_eq!(sandbox.list("."), ["flock", "lock", "lock.holder"]);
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
    let mut old = sandbox.ready("flockinit --holder old lock puppet block:INT say:ready report-until:INT raise:ABRT");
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

#[test]
fn a_step_that_term_cut_short_is_reported() {
    let sandbox = Sandbox::new();
    let old =
        sandbox.ready(&format!("flockinit --holder old --run-before '{}' lock puppet", helper_for("say:ready hold")));
    old.signal(SIGTERM);
    assert_eq!(old.status(), 143);
    successor(&sandbox).warns(0, "", &["was stopped at", "during the step --run-before", "half done"]);
}

#[test]
fn a_long_hold_is_given_in_hours_or_days() {
    let sandbox = Sandbox::new();
    let _holder = sandbox.ready("flockinit --holder old lock puppet say:ready hold");
    let record = sandbox.read("lock.holder");
    let locked = record.lines().find_map(|line| line.strip_prefix("locked ")).unwrap();
    for (minutes, shown) in [(41 * 24 * 60 + 200, " for 41 days,"), (47 * 60 + 5, " for 47h5m,"), (59, " for 354")] {
        let earlier = locked.parse::<u64>().unwrap() - minutes * 60_000;
        std::fs::write(sandbox.path("lock.holder"), record.replace(locked, &earlier.to_string())).unwrap();
        assert!(message(&sandbox).contains(shown), "{}", message(&sandbox));
    }
}

#[test]
fn another_users_record_in_a_sticky_directory_is_explained_and_not_believed() {
    require!(is_root(), "root");
    let sandbox = Sandbox::new();
    sandbox.copy_programs("bin");
    sandbox.mkdir("shared", 0o1777);
    assert_eq!(sandbox.run("flockinit --lock-mode 644 --holder old shared/lock /bin/false").status, 1);
    let outcome = sandbox.run("puppet unprivileged exec ~/bin/init --holder new shared/lock /bin/true");
    outcome.warns(0, "", &["belongs to uid 0, who alone may replace it in a sticky directory"]);
}
