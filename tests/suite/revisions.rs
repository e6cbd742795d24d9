//! `--revision` and `--trial`: the right revision serves, whatever others are left.

use libc::*;

use crate::require;
use crate::standby::ask;
use crate::support::*;

pub fn file_with(current: u64, tried: u64) -> String {
    format!("flockinit-revision 1\ncurrent {current}\ntried {tried}\n")
}

fn node_with(current: u64, tried: u64) -> Sandbox {
    let sandbox = Sandbox::on_disk();
    sandbox.write("lock.revision", file_with(current, tried), 0o644);
    sandbox.write("lock", "", 0o644);
    sandbox
}

#[test]
fn the_first_revision_is_current_before_any_step_and_needs_no_write_afterwards() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::on_disk();
    sandbox.mkdir("volume", 0o755);
    let line = "flockinit --revision 7 --copy volume/lock.revision:/dev/stdout volume/lock /bin/true";
    sandbox.run(&format!("puppet umask:077 exec {line}")).is(0, &file_with(7, 7));
    assert_eq!((sandbox.mode("volume/lock.revision"), sandbox.read("volume/lock")), (0o644, String::new()));
    let read_only = format!("puppet private-mounts read-only:volume exec {line}");
    sandbox.run(&read_only).is(0, &file_with(7, 7));
    for option in ["", "--dry-run"] {
        let new = read_only.replace("--revision 7", &format!("{option} --revision 8"));
        sandbox.run(&new).fails(73, &["unable to write the revision file volume/lock.revision", "Read-only"]);
    }
}

#[test]
fn a_new_revision_is_tried_before_any_step_and_current_once_it_has_run_for_its_trial() {
    require!(has_namespaces(), NAMESPACES);
    for setup in ["", "pid-1"] {
        let sandbox = node_with(1, 1);
        let options = "--revision 2 --trial 0.2 --copy lock.revision:/dev/stdout --log-file log --also-stdout";
        let mut new = sandbox.start(&format!("puppet {setup} exec flockinit {options} lock puppet hold exit:3"));
        new.stdout.expect(&file_with(1, 2));
        new.stderr.expect("revision 2 is now current, so the manifests of revisions below 2 can be removed");
        new.release();
        let outcome = new.finish();
        assert_eq!((outcome.status, sandbox.read("lock.revision")), (3, file_with(2, 2)));
        assert_eq!(outcome.stderr.lines().count(), 2, "{outcome:?}");
    }
}

#[test]
fn with_no_trial_a_revision_is_current_before_any_step() {
    let sandbox = node_with(1, 1);
    let outcome = sandbox.run("flockinit -q --revision 2 --trial 0 --copy lock.revision:/dev/stdout lock /bin/false");
    outcome.is(1, &file_with(2, 2));
}

#[test]
fn any_other_end_is_a_failure_and_the_current_revision_says_that_it_is_back() {
    for (options, steps, signal) in [
        ("", "exit:0", 0),
        ("", "exit:1", 0),
        ("", "linger", SIGTERM),
        ("-o", "linger", SIGKILL),
        ("--max-runtime 0.05", "nap:1200", 0),
        ("", "nap:1200", SIGTERM),
        ("--stop-delay 1.2", "linger", SIGTERM),
    ] {
        let sandbox = node_with(1, 1);
        let deaf = if steps.starts_with("nap") { "ignore:TERM" } else { "" };
        let new =
            sandbox.ready(&format!("flockinit --revision 2 --trial 1 {options} lock puppet {deaf} say:ready {steps}"));
        if signal != 0 {
            new.signal(signal);
        }
        new.finish();
        assert_eq!(sandbox.read("lock.revision"), file_with(1, 2), "{options} {steps}");
        let old = sandbox.run("flockinit --revision 1 lock puppet say:ran");
        old.warns(0, "ran\n", &["fell back to revision 1, since revision 2 did not pass its trial"]);
    }
}

#[test]
fn the_trial_begins_with_the_command_and_not_with_the_steps() {
    let sandbox = node_with(1, 1);
    let outcome = sandbox.run("flockinit -q --revision 2 --trial 0.4 --run-before '/bin/sleep 0.5' lock puppet nap:20");
    assert_eq!((outcome.status, sandbox.read("lock.revision")), (0, file_with(1, 2)));
}

#[test]
fn a_retired_revision_lets_go_does_nothing_and_stays_until_it_is_stopped() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = node_with(2, 3);
    let line = "--revision 1 --holder old --touch stepped lock puppet say:ran";
    let why = "revision 1 is retired and will never run, since revision 2 is current";
    let mut old = sandbox.waiting(&format!("puppet pid-1 exec flockinit {line}"));
    old.stderr.expect(why);
    old.stderr.expect("a number above 3");
    assert!(!sandbox.is_locked("lock"));
    let init = old.only_child();
    eventually("it sleeps", || proc::state(init) == Some('S'));
    send_signal(init, SIGTERM);
    assert_eq!((old.status(), old.finish().stdout.as_str()), (143, ""));
    sandbox.run(&format!("flockinit -n -E 9 {line}")).fails(9, &[why]);
    sandbox.run(&format!("flockinit -w 0.05 {line}")).after(why).fails(1, &["timed out", why]);
    sandbox.run(&format!("flockinit --dry-run {line}")).fails(1, &[why]);
    assert_eq!(sandbox.list("."), ["flock", "lock", "lock.revision"]);
    sandbox.run("flockinit lock puppet say:ran").is(0, "ran\n");
}

#[test]
fn a_failed_revision_leaves_the_lock_to_the_current_one_at_every_restart() {
    let sandbox = node_with(1, 2);
    let mut failed = sandbox.start("flockinit --revision 2 --trial 20 lock puppet say:ran");
    for _ in 0..2 {
        failed.stderr.expect("revision 2 counts as failed, so it runs only if the lock stays free for 20.000s");
        let mut current = sandbox.ready("flockinit --revision 1 lock puppet say:ready hold");
        failed.stderr.expect("waiting for the lock");
        current.release();
        assert_eq!(current.status(), 0);
    }
    failed.signal(SIGTERM);
    assert_eq!(failed.finish().stdout, "");
    sandbox.run("flockinit -n --revision 2 lock puppet").fails(1, &["counts as failed", "30.000s"]);
    sandbox.run("flockinit -w 0.05 --revision 2 lock puppet").after("counts as failed").fails(1, &["timed out"]);
}

#[test]
fn a_failed_revision_runs_on_trial_again_if_nobody_else_comes() {
    let sandbox = node_with(1, 3);
    let mut failed = sandbox.start("flockinit --revision 2 --trial 0.2 lock puppet is-locked:lock hold");
    failed.stderr.expect("got revision 2's turn after");
    assert!(failed.stderr.expect("s\n").trim().parse::<f64>().unwrap() >= 0.19);
    failed.stdout.expect("locked=true");
    failed.stderr.expect("is on trial");
    sandbox.await_content("lock.revision", &file_with(2, 3));
}

#[test]
fn a_failed_revision_that_is_retired_while_it_stands_back_never_runs() {
    let sandbox = node_with(1, 2);
    let mut failed = sandbox.waiting("flockinit --revision 2 --trial 1 lock puppet say:ran");
    sandbox.run("flockinit -q --revision 3 --trial 0 lock puppet").is(0, "");
    failed.stderr.expect("revision 2 is retired");
}

#[test]
fn a_stored_file_of_version_1_is_read_and_status_gives_its_revisions() {
    let sandbox = Sandbox::on_disk();
    sandbox.write("lock.revision", include_str!("../samples/version-1.revision"), 0o644);
    let status = || {
        let object = json_objects(&sandbox.run("flockinit --logging-format=json --status lock").stdout).remove(0);
        ["current_revision", "trial_revision", "failed_revision"].map(|key| object[key].as_u64())
    };
    assert_eq!(status(), [Some(2), None, Some(3)]);
    assert!(
        sandbox.run("flockinit --status lock").stdout.ends_with("; revision 2 is current; revision 3 has failed\n")
    );
    let new = sandbox.ready("flockinit --revision 4 lock puppet ignore:TERM say:ready hold");
    assert_eq!(status(), [Some(2), Some(4), None]);
    assert!(sandbox.run("flockinit --status lock").stdout.ends_with("; revision 4 is on trial\n"));
    new.signal(SIGTERM);
    eventually("the trial has failed", || status() == [Some(2), None, Some(4)]);
}

#[test]
fn a_file_that_is_damaged_or_of_a_later_version_stops_the_start_and_is_kept() {
    let good = file_with(2, 3);
    let cut = (0..good.len()).map(|length| (good[..length].to_owned(), "damaged"));
    let others = [
        (file_with(3, 2), "damaged"),
        (file_with(0, 0), "damaged"),
        (file_with(1, u64::MAX), "damaged"),
        (format!("{good}more\n"), "damaged"),
        (good.replace("revision 1", "revision 2"), "a later version"),
    ];
    let sandbox = Sandbox::on_disk();
    for (content, cause) in cut.chain(others) {
        sandbox.write("lock.revision", &content, 0o644);
        for option in ["", "--dry-run"] {
            sandbox
                .run(&format!("flockinit {option} --revision 2 lock puppet say:ran"))
                .fails(65, &["lock.revision", cause]);
        }
        assert!(sandbox.run("flockinit --status lock").stdout.contains(cause));
        assert_eq!(sandbox.read("lock.revision"), content);
    }
    sandbox.run("flockinit lock puppet say:ran").is(0, "ran\n");
    sandbox.mkfifo("fifo.revision");
    sandbox.link("link.revision", "nowhere");
    for lock in ["fifo", "link"] {
        sandbox.run(&format!("flockinit --revision 2 {lock} puppet")).fails(65, &["damaged"]);
    }
}

#[test]
fn a_place_where_the_file_would_be_lost_is_refused() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::on_disk();
    sandbox.write("volume/lock", "", 0o644);
    sandbox.write("lock", "", 0o644);
    sandbox.link("link", "volume/lock");
    for (setup, lock, cause) in [
        ("tmpfs:volume", "volume/lock", "a reboot would forget"),
        ("tmpfs:volume write:volume/lock=", "link", "a reboot would forget"),
        ("bind:volume/lock,lock", "lock", "a mount of its own"),
    ] {
        for option in ["", "--dry-run"] {
            let line = format!("puppet private-mounts {setup} exec flockinit {option} --revision 1 {lock} /bin/true");
            sandbox.run(&line).fails(65, &[cause]);
        }
    }
    sandbox.run("flockinit --revision 1 link /bin/true").is(0, "");
    assert_eq!(sandbox.read("volume/lock.revision"), file_with(1, 1));
}

#[test]
fn it_needs_a_supervised_command_and_an_exclusive_lock() {
    let sandbox = Sandbox::on_disk();
    for (line, cause) in [
        ("--revision 1 -F lock /bin/true", "needs a supervisor"),
        ("--revision 1 --pause lock", "needs a command"),
        ("--revision 1 -s lock /bin/true", "needs an exclusive lock"),
        ("--revision 1 --no-lock /bin/true", "needs a LOCK"),
        ("--trial 1m lock /bin/true", "needs --revision"),
        ("--revision 0 lock /bin/true", "a whole number from 1"),
        ("--revision r2 lock /bin/true", "a whole number from 1"),
        ("--revision 1.5 lock /bin/true", "a whole number from 1"),
    ] {
        sandbox.run(&format!("flockinit {line}")).fails(64, &[cause]);
    }
}

#[test]
fn no_step_removes_the_file() {
    let sandbox = node_with(1, 1);
    sandbox.run("flockinit --revision 1 --remove lock.revision lock puppet").fails(73, &["the revision file"]);
    sandbox.run("flockinit --remove lock* lock puppet").is(0, "");
    assert_eq!(sandbox.read("lock.revision"), file_with(1, 1));
}

#[test]
fn the_file_and_its_directory_are_synced_once_before_the_command_starts() {
    require!(has_strace(), "strace");
    let sandbox = node_with(1, 1);
    sandbox.run("strace -f -o trace -e trace=fsync,/^rename,execve flockinit -q --revision 2 lock /bin/true").is(0, "");
    let trace = sandbox.read("trace");
    let calls: Vec<_> = trace.lines().filter_map(|line| line.split_whitespace().nth(1)?.get(..5)).collect();
    assert_eq!(calls[..5], ["execv", "fsync", "renam", "fsync", "execv"], "{trace}");
    assert_eq!(trace.matches("fsync").count(), 2);
}

/// The calls of a write, as strace counts them.
const WRITE_CALLS: [&str; 5] = ["fchmod:when=1", "write:when=1", "fsync:when=1", "/^rename:when=1", "fsync:when=2"];

#[test]
fn after_a_fault_in_the_first_write_the_new_revision_has_not_started_and_the_old_one_serves() {
    require!(has_strace(), "strace");
    for (call, trial) in WRITE_CALLS.into_iter().flat_map(|call| [(call, "1h"), (call, "0")]) {
        let new = |fault| {
            format!(
                "strace -o trace -e inject={call}:{fault} flockinit --revision 2 --trial {trial} lock puppet say:ran"
            )
        };
        let sandbox = node_with(1, 1);
        sandbox.run(&new("error=EIO")).fails(73, &["unable to write the revision file"]);
        assert_eq!(sandbox.list("."), ["flock", "lock", "lock.revision", "trace"]);
        sandbox.run("flockinit --revision 1 lock puppet say:ran").is(0, "ran\n");

        assert_eq!(sandbox.run(&new("signal=KILL")).stdout, "");
        let written = if trial == "0" { file_with(2, 2) } else { file_with(1, 2) };
        assert!([file_with(1, 1), written].contains(&sandbox.read("lock.revision")), "{call}");
    }
}

#[test]
fn a_write_that_fails_at_the_end_of_the_trial_is_told_and_tried_again() {
    require!(has_strace(), "strace");
    // A failed revision writes nothing at its start, so the first write is the one at the end.
    for call in ["fchmod", "fsync", "fsync:when=2", "/^rename", "fsync:when=2:signal=KILL"] {
        let sandbox = node_with(1, 2);
        let strace = format!("strace -f -I 2 -e quiet=all -o trace -e inject={call}:error=ENOSPC");
        let mut tracer =
            sandbox.start(&format!("{strace} flockinit --revision 2 --trial 0.05 lock puppet hold say:alive"));
        if call.ends_with("KILL") {
            eventually("two writers are killed", || {
                sandbox.exists("trace") && sandbox.read("trace").matches("killed by").count() > 1
            });
        } else {
            tracer.stderr.expect("not current yet, and we will try again: unable to write the revision file");
        }
        // strace lets go of it, and so ends the faults.
        send_signal(tracer.pid(), SIGKILL);
        tracer.stderr.expect("revision 2 is now current");
        tracer.release();
        tracer.stdout.expect("alive");
        assert_eq!(sandbox.read("lock.revision"), file_with(2, 2));
    }
}

#[test]
fn a_write_that_hangs_holds_back_no_signal_and_keeps_the_lock() {
    require!(has_strace(), "strace");
    let (sandbox, port) = (node_with(1, 2), free_port());
    let strace = "strace -D -f -e quiet=all -o trace -e inject=/^rename:signal=STOP";
    let command = format!("puppet listen:127.0.0.1:{port} block:TERM report-until:TERM unlisten say:closed hold");
    let mut new = sandbox
        .start(&format!("{strace} flockinit --revision 2 --trial 0.5 --unlock-on-port-free {port} lock {command}"));
    eventually("the writer hangs", || sandbox.exists("trace") && sandbox.read("trace").contains("stopped by"));
    new.signal(SIGTERM);
    new.stdout.expect("closed");
    std::thread::sleep(std::time::Duration::from_millis(100));
    assert!(sandbox.is_locked("lock"));
    proc::children(new.pid()).into_iter().for_each(|child| send_signal(child, SIGCONT));
    new.stderr.expect("released the lock");
}

#[test]
fn a_trial_does_not_pass_once_its_lock_file_is_gone() {
    let sandbox = node_with(1, 1);
    let mut new = sandbox.start("flockinit --revision 2 --trial 0.5 lock puppet remove:lock hold");
    new.stderr.expect("the lock file has been removed");
    assert_eq!(sandbox.read("lock.revision"), file_with(1, 2));
}

#[test]
fn standby_passes_only_for_a_revision_that_will_run_and_can_be_written() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = node_with(2, 3);
    let standby =
        |wrapper: &str, name| ask(&sandbox, &format!("flockinit {wrapper} lock /bin/true"), name, "--standby");
    let refuses = |wrapper, name, cause| {
        let (status, answer) = standby(wrapper, name);
        assert!(status == 1 && answer.contains(cause), "{wrapper}: {answer}");
    };
    refuses("--revision 1", "flockinit:turn", "revision 1 is retired");
    refuses("--revision 3", "flockinit:turn", "revision 3 counts as failed");
    let (status, answer) = ask(&sandbox, "flockinit --revision 1 lock /bin/true", "flockinit:turn", "--started");
    assert!(status == 1 && answer.contains("revision 1 is retired"), "{answer}");

    let current = sandbox.ready("flockinit --revision 2 lock puppet say:ready hold");
    refuses("--revision 1", "flockinit:lock", "revision 1 is retired");
    refuses("--revision 3", "flockinit:lock", "revision 3 counts as failed");
    assert_eq!(standby("--revision 4", "flockinit:lock").0, 0);
    let on_read_only = "puppet private-mounts read-only:~ chdir:~ exec flockinit --revision 4 lock /bin/true";
    let (status, answer) = ask(&sandbox, on_read_only, "flockinit:lock", "-V >/dev/null; nsenter -t 2 -m $1 --standby");
    assert!(status == 1 && answer.contains("unable to write the revision file"), "{answer}");
    drop(current);

    let _on_trial = sandbox.ready("flockinit --revision 4 lock puppet say:ready hold");
    refuses("--revision 5", "flockinit:lock", "revision 4 is on trial");
}
