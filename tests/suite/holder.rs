//! Who holds the lock, and how the last holder ended.

use libc::*;

use crate::require;
use crate::support::*;

const SAMPLE: &str = include_str!("../samples/version-1.holder");

fn successor(sandbox: &Sandbox) -> Outcome {
    sandbox.run("flockinit --holder new lock puppet say:ran")
}

#[test]
fn a_waiter_in_another_container_names_the_holder() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    let _holder = sandbox.ready("puppet pid-1 exec flockinit --holder api-7 lock puppet say:ready hold say:secret");
    let host = sandbox.read("/proc/sys/kernel/hostname");
    let who = format!("held by api-7 ({} on {}) for ", std::env::current_exe().unwrap().display(), host.trim());

    let outcome = sandbox.run("puppet pid-1 exec flockinit -w 20ms lock puppet");
    assert_eq!(outcome.stderr.lines().filter(|line| line.contains(&who)).count(), 2, "{outcome:?}");
    sandbox.run("puppet pid-1 exec flockinit -n lock puppet").fails(1, &[&who]);
    let mut probe = sandbox.waiting("puppet pid-1 child:4 exec flockinit lock /bin/true hold exec flockinit --started");
    probe.release();
    probe.stdout.expect(&format!("is waiting for the lock lock: {who}"));

    let status = sandbox.run("puppet pid-1 exec flockinit --status lock");
    assert!(status.status == 0 && status.stdout.contains(&who) && status.stdout.starts_with("flockinit: running: "));
    assert!(sandbox.read("lock").is_empty() && !sandbox.read("lock.holder").contains("secret"));
}

#[test]
fn status_as_json_has_the_record_and_its_times_as_numbers() {
    let sandbox = Sandbox::new();
    let status = || json_objects(&sandbox.run("flockinit --logging-format=json --status lock").stdout).remove(0);
    assert_eq!(status()["found"], false);
    let helper = helper_for("nap:30");
    let _holder = sandbox
        .ready(&format!("flockinit --holder '\"é\nx' --wait-for 'exec:{helper}' lock puppet nap:30 say:ready hold"));
    let status = status();
    assert_eq!((&status["found"], &status["holder"], &status["lock"]), (&true.into(), &"\"é x".into(), &"lock".into()));
    assert!(["held", "waited"].iter().all(|&key| status[key].as_f64().unwrap() >= 0.029), "{status}");
    assert!(
        status["since"].as_u64().unwrap() > 1_700_000_000_000
            && status["host"].is_string()
            && status["program"].is_string()
    );
}

#[test]
fn status_never_touches_the_lock_and_never_calls_it_free() {
    require!(has_strace(), "strace");
    let sandbox = Sandbox::new();
    let absent = sandbox.run("flockinit --status lock");
    assert!(absent.status == 1 && absent.stdout.contains("No such file") && !sandbox.exists("lock"));
    successor(&sandbox).is(0, "ran\n");
    let outcome = sandbox.run("strace -o trace flockinit --status lock");
    outcome.is(1, "flockinit: found no holder of the lock lock, but one in another container may not show\n");
    let is_harmful = |call: &str| {
        call.starts_with("flock(") || call.contains("SETLK") || (call.starts_with("open") && call.contains("\"lock\""))
    };
    assert!(sandbox.read("trace").contains("lock.holder") && !sandbox.read("trace").lines().any(is_harmful));
}

#[test]
fn a_dead_writer_or_one_with_another_file_is_never_named() {
    let sandbox = Sandbox::new();
    let holder = sandbox.ready("flockinit --holder old lock puppet say:ready hold");
    let command = holder.only_child();
    std::fs::rename(sandbox.path("lock"), sandbox.path("aside")).unwrap();
    let held = sandbox.hold("lock");
    sandbox.run("flockinit -n lock puppet").fails(1, &[&format!("held by PID {}", std::process::id())]);
    drop(held);

    std::fs::rename(sandbox.path("aside"), sandbox.path("lock")).unwrap();
    holder.signal(SIGKILL);
    holder.status();
    assert!(sandbox.run("flockinit --status lock").stdout.contains(&format!("held by PID {command} ")));
}

#[test]
fn a_holder_that_only_inherited_the_descriptor_is_found() {
    let sandbox = Sandbox::new();
    sandbox.write("script", "exec 8>other 9>lock; ./flock 9; echo ready; read -r _", 0o644);
    let _bystander = sandbox.ready("puppet open:9,w,lock exec flockinit third puppet say:ready hold");
    let holder = sandbox.ready("/bin/sh script");
    let status = sandbox.run("flockinit --status lock --logging-format json");
    assert_eq!((status.status, &json_objects(&status.stdout)[0]["pid"]), (0, &holder.pid().into()));
    assert_eq!(sandbox.run("flockinit --status other").status, 1);
}

#[test]
fn an_unclean_end_is_reported_once() {
    let sandbox = Sandbox::new();
    sandbox.write("text", "not a program", 0o755);
    for (rest, how) in [
        ("lock puppet exit:3", "ended with status 3 at 20"),
        ("lock puppet exit:130", "ended with status 130"),
        ("lock puppet raise:ABRT", "was killed by SIGABRT at 20"),
        ("lock ~/text", "ended with status 126"),
        ("--max-runtime 10ms lock puppet hold", "ended with status 124"),
    ] {
        sandbox.run(&format!("flockinit --holder old {rest}"));
        assert!(sandbox.run("flockinit --status lock").stdout.contains(how));
        successor(&sandbox).warns(0, "ran\n", &["the last holder of lock, old (", how]);
        successor(&sandbox).is(0, "ran\n");
    }
    for job in ["lock puppet hold", "--pause lock"] {
        let old = sandbox.start(&format!("flockinit --holder old {job}"));
        eventually("it has started", || {
            sandbox.read("lock.holder").contains("name old") && sandbox.read("lock.holder").contains("started")
        });
        // The supervisor goes first, so that it cannot see its command die.
        old.signal(SIGKILL);
        drop(old);
        eventually("the lock is free", || !sandbox.is_locked("lock"));
        successor(&sandbox).warns(0, "ran\n", &["old (", "vanished, as it would on KILL"]);
    }
}

#[test]
fn a_clean_end_or_a_requested_stop_is_not_reported() {
    let sandbox = Sandbox::new();
    sandbox.run("flockinit --holder old --remap-exit 3 lock puppet exit:3").is(0, "");
    successor(&sandbox).is(0, "ran\n");
    for job in ["lock puppet hold", "--pause lock"] {
        let old = sandbox.start(&format!("flockinit --holder old {job}"));
        eventually("it is under way", || {
            sandbox.read("lock.holder").contains("name old") && sandbox.read("lock.holder").contains("started")
        });
        old.signal(SIGTERM);
        old.status();
        successor(&sandbox).is(0, "ran\n");
    }
}

#[test]
fn a_holder_that_unlocked_early_leaves_its_successors_record_alone() {
    let (sandbox, port) = (Sandbox::new(), free_port());
    let steps = format!("block:TERM listen:127.0.0.1:{port} say:ready report-until:TERM unlisten hold exit:3");
    let mut old = sandbox.ready(&format!("flockinit --holder old --unlock-on-port-free {port} lock puppet {steps}"));
    old.signal(SIGTERM);
    old.stderr.expect("released the lock");
    assert!(sandbox.run("flockinit --status lock").stdout.contains("found no holder"));
    let mut new = sandbox.ready("flockinit --holder new lock puppet say:ready hold");
    let record = sandbox.read("lock.holder");
    old.release();
    assert_eq!((old.status(), sandbox.read("lock.holder")), (3, record));
    assert!(sandbox.run("flockinit --status lock").stdout.contains("held by new"));
    new.release();
    new.finish().is(0, "ready\n");
}

#[test]
fn the_first_version_of_the_record_is_still_read_and_written() {
    let sandbox = Sandbox::new();
    for addition in ["", "later-key value\n"] {
        sandbox.write("lock.holder", format!("{SAMPLE}{addition}"), 0o644);
        let end =
            "kube-apiserver-7 (/usr/local/bin/kube-apiserver on node-1), was killed by SIGKILL at 2026-12-25T01:00:00Z";
        successor(&sandbox).warns(0, "ran\n", &[end]);
    }
    let keys = |record: &str| record.lines().map(|line| line.split(' ').next().unwrap().to_owned()).collect::<Vec<_>>();
    assert_eq!(keys(&sandbox.read("lock.holder")), keys(SAMPLE));
}

#[test]
fn a_bad_record_never_stops_a_start() {
    let sandbox = Sandbox::new();
    for content in [
        String::new(),
        "rubbish\0\n".into(),
        SAMPLE.replace("holder 1", "holder 2"),
        SAMPLE.replace("signal 9", "signal 200"),
        SAMPLE.replace("name kube-apiserver-7\n", ""),
        SAMPLE.replace("locked 1798156800000\n", ""),
        SAMPLE.trim_end().into(),
        SAMPLE.to_owned() + &"padding x\n".repeat(4000),
    ] {
        sandbox.write("lock.holder", content, 0o644);
        successor(&sandbox).is(0, "ran\n");
        assert!(sandbox.read("lock.holder").contains("name new\n"));
    }
    let remove = || std::fs::remove_file(sandbox.path("lock.holder")).unwrap();
    remove();
    sandbox.mkfifo("lock.holder");
    successor(&sandbox).is(0, "ran\n");
    remove();
    sandbox.write("victim", SAMPLE, 0o644);
    sandbox.link("lock.holder", "victim");
    successor(&sandbox).is(0, "ran\n");
    assert_eq!(sandbox.read("victim"), SAMPLE);
    sandbox.write("lock.holder", "#!/bin/sh\n", 0o755);
    successor(&sandbox).warns(0, "ran\n", &["going on without the record", "something else has that name"]);
    remove();
    sandbox.mkdir("lock.holder", 0o755);
    successor(&sandbox).warns(0, "ran\n", &["going on without the record lock.holder"]);
    assert_eq!(sandbox.list("."), ["flock", "lock", "lock.holder", "victim"]);
}

#[test]
fn the_record_can_be_read_by_those_who_can_read_the_lock() {
    let sandbox = Sandbox::new();
    sandbox.mkdir("directory", 0o755);
    for (lock, record, mode) in
        [("a", "a.holder", 0o600), ("--lock-mode 0666 b", "b.holder", 0o644), ("directory/", "directory.holder", 0o644)]
    {
        sandbox.run(&format!("flockinit --holder new {lock} puppet descriptors")).is(0, "open [0, 1, 2, 3]\n");
        assert_eq!(sandbox.mode(record), mode);
    }
}

#[test]
fn a_large_record_with_unknown_keys_is_read() {
    let sandbox = Sandbox::new();
    sandbox.write("lock.holder", SAMPLE.to_owned() + &"padding x\n".repeat(3000), 0o644);
    successor(&sandbox).warns(0, "ran\n", &["kube-apiserver-7"]);
}

#[test]
fn the_record_never_replaces_the_lock_itself() {
    let sandbox = Sandbox::new();
    sandbox.write("lock.holder", "", 0o644);
    std::fs::hard_link(sandbox.path("lock.holder"), sandbox.path("lock")).unwrap();
    let outcome = sandbox.run("flockinit --holder new lock puppet is-locked:lock");
    outcome.warns(0, "locked=true\n", &["something else has that name"]);
}

#[test]
fn a_record_that_cannot_be_replaced_is_not_said_to_be_the_last_holders() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    sandbox.write("volume/lock", "", 0o644);
    sandbox.write("volume/lock.holder", SAMPLE, 0o644);
    let outcome = sandbox.run("puppet private-mounts read-only:volume exec flockinit --holder new volume/lock puppet");
    outcome.after("an earlier holder of volume/lock").warns(0, "", &["going on without the record", "Read-only"]);
}

#[test]
fn a_record_that_lacks_a_line_blames_nobody() {
    require!(has_strace(), "strace");
    let sandbox = Sandbox::new();
    let strace = "strace -o trace -e inject=write:error=ENOSPC:when=3";
    let outcome = sandbox.run(&format!("{strace} flockinit --holder old lock puppet"));
    outcome.warns(0, "", &["unable to update the holder record: No space"]);
    successor(&sandbox).is(0, "ran\n");
}
