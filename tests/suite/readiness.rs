//! `--ready` and `--ready-timeout`: a revision becomes current only by being ready.

use libc::*;

use crate::require;
use crate::revisions::{file_with, node_with, status_of};
use crate::support::*;

#[test]
fn a_revision_that_is_never_ready_is_stopped_and_its_last_answer_is_told() {
    require!(has_disk(), DISK);
    require!(has_namespaces(), NAMESPACES);
    for setup in ["", "pid-1", "unprivileged"] {
        let sandbox = node_with(1, 1);
        sandbox.copy_programs("bin");
        let options =
            "--revision 2 --trial 0.01 --ready file:/ --ready file:flag --ready-timeout 0.5 --termination-log why";
        let command = "~/bin/app --puppet block:TERM report-until:TERM";
        let outcome = sandbox.run(&format!("puppet {setup} exec ~/bin/init {options} --remap-exit 0 lock {command}"));
        assert_eq!((outcome.status, outcome.stdout.as_str()), (124, "signal 15\n"), "{outcome:?}");
        for part in ["--ready-timeout of 0.500s", "file:flag is not ready: No such file", "revision 1 takes over"] {
            assert!(outcome.stderr.contains(part) && sandbox.read("why").contains(part), "{outcome:?}");
        }
        assert_eq!(sandbox.read("lock.revision"), file_with(1, 2));
    }
}

#[test]
fn one_that_ignores_the_stop_is_killed_with_what_it_has_started() {
    require!(has_disk(), DISK);
    let sandbox = node_with(1, 1);
    let options = "--revision 2 --ready file:flag --ready-timeout 0.3 --kill-after 0.1 --rewrite TERM:0";
    let new = sandbox.start(&format!("flockinit {options} lock puppet ignore:TERM orphan:1 linger linger"));
    assert_eq!((new.status(), sandbox.is_locked("lock")), (124, false));
}

#[test]
fn a_break_starts_the_trial_again_and_each_change_is_told_once() {
    require!(has_disk(), DISK);
    let sandbox = node_with(1, 1);
    sandbox.write("check", "#!/bin/sh\necho >>checks; test -e flag || { echo no flag; exit 3; }", 0o755);
    let mut new = sandbox.start("flockinit --revision 2 --trial 2.5 --ready exec:~/check lock puppet hold");
    let readiness = || status_of(&sandbox, ["trial_revision", "ready"]);
    for _ in 0..2 {
        new.stderr.expect("revision 2 is unready: exec:");
        new.stderr.expect("status 3: no flag");
        assert_eq!(readiness(), "2 false");
        sandbox.write("flag", "", 0o644);
        new.stderr.expect("revision 2 is ready");
        assert_eq!(readiness(), "2 true");
        assert!(sandbox.run("flockinit --status lock").stdout.ends_with("; revision 2 is on trial, and is ready\n"));
        std::fs::remove_file(sandbox.path("flag")).unwrap();
    }
    new.stderr.expect("is unready");
    let failed_checks = sandbox.read("checks").len();
    sandbox.write("flag", "", 0o644);
    assert_eq!(new.stderr.expect("is now current").matches("ready").count(), 2);
    let checks = sandbox.read("checks").len();
    assert!(checks >= failed_checks + 4 && sandbox.read("lock.revision") == file_with(2, 2));
    std::thread::sleep(std::time::Duration::from_millis(1200));
    assert_eq!((sandbox.read("checks").len(), readiness().as_str()), (checks, "null null"));
}

#[test]
fn paused_time_is_no_evidence() {
    require!(has_disk(), DISK);
    let sandbox = node_with(1, 1);
    let outcome =
        sandbox.run("flockinit --revision 2 --trial 0.5 --ready file:/ --ready-timeout 1.5 lock puppet raise:STOP");
    assert!(outcome.status == 124 && outcome.stderr.contains("stopped by a signal"), "{outcome:?}");

    let mut new = sandbox.start("flockinit --revision 3 --trial 2.1 --ready file:/ lock puppet hold");
    new.stderr.expect("is ready");
    new.signal(SIGSTOP);
    std::thread::sleep(std::time::Duration::from_millis(2200));
    new.signal(SIGCONT);
    new.stderr.expect("is unready: no check has passed within 2");
    new.stderr.expect("is ready");
    assert_eq!(sandbox.read("lock.revision"), file_with(1, 3));
}

#[test]
fn a_check_that_hangs_has_no_lock_and_delays_nothing() {
    require!(has_disk(), DISK);
    require!(has_namespaces(), NAMESPACES);
    for (setup, ending) in [("", SIGTERM), ("", SIGKILL), ("pid-1", SIGTERM), ("pid-1", 0)] {
        let sandbox = node_with(1, 1);
        let check = helper_for("orphan:1 linger write:checking= linger");
        let line = format!("flockinit --revision 2 --holder new -o --ready 'exec:{check}' lock puppet hold exit:3");
        let mut new = sandbox.start(&format!("puppet {setup} exec {line}"));
        eventually("it is being checked", || sandbox.exists("checking"));
        let init = if setup.is_empty() { new.pid() } else { new.only_child() };
        let family = proc::descendants(init);
        for pid in &family {
            let files = std::fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
            let mut names = files.filter_map(|file| file.path().read_link().ok());
            assert!(!names.any(|name| name.ends_with("lock") || name.ends_with("lock.holder")));
        }
        if ending == 0 {
            new.release()
        } else {
            send_signal(init, ending)
        }
        assert_eq!(
            new.status(),
            if ending == SIGKILL {
                -SIGKILL
            } else if ending == 0 {
                3
            } else {
                143
            }
        );
        if ending == SIGKILL {
            new.release();
        }
        eventually("all have ended", || family.iter().all(|&pid| proc::state(pid).is_none_or(|state| state == 'Z')));
        assert!(!new.finish().stderr.contains("warning"));
    }
    let sandbox = node_with(1, 1);
    let outcome =
        sandbox.run("flockinit --revision 2 --ready 'exec:/bin/sleep 100' --ready-timeout 2.7 lock puppet hold");
    assert!(
        outcome.status == 124 && outcome.stderr.contains("exec:/bin/sleep is not ready: no answer within"),
        "{outcome:?}"
    );
}

#[test]
fn a_failed_revision_only_stands_in_and_gives_way_when_it_is_unready() {
    require!(has_disk(), DISK);
    let sandbox = node_with(1, 2);
    sandbox.write("flag", "", 0o644);
    let mut failed = sandbox.start(
        "flockinit --revision 2 --trial 0.01 --ready file:flag --ready-timeout 1 lock puppet is-locked:lock hold",
    );
    failed.stderr.expect("got revision 2's turn after");
    assert!(failed.stderr.expect("s\n").trim().parse::<f64>().unwrap() >= 0.99);
    failed.stdout.expect("locked=true");
    failed.stderr.expect("revision 2 is ready");
    assert_eq!(
        status_of(&sandbox, ["trial_revision", "stand_in_revision", "ready", "failed_revision"]),
        "null 2 true 2"
    );
    let mut current = sandbox.waiting("flockinit --revision 1 lock puppet say:ran");
    std::fs::remove_file(sandbox.path("flag")).unwrap();
    current.stdout.expect("ran");
    assert_eq!((failed.status(), sandbox.read("lock.revision")), (124, file_with(1, 2)));

    let _unchecked =
        sandbox.ready("flockinit --revision 2 --trial 0.01 --ready-timeout 0.01 lock puppet nap:300 say:ready hold");
    assert!(sandbox.run("flockinit --status lock").stdout.ends_with("; revision 2 stands in; revision 2 has failed\n"));
    assert_eq!(sandbox.read("lock.revision"), file_with(1, 2));
}

#[test]
fn the_current_revision_is_never_checked_or_stopped() {
    require!(has_disk(), DISK);
    let sandbox = node_with(2, 2);
    let options = "--revision 2 --ready 'exec:/bin/mkdir checked' --ready-timeout 0.01";
    sandbox.run(&format!("flockinit {options} lock puppet nap:300 say:alive")).is(0, "alive\n");
    assert!(!sandbox.exists("checked"));
}

#[test]
fn the_first_revision_is_never_stopped_and_retires_nobody_until_it_is_ready() {
    require!(has_disk(), DISK);
    let sandbox = Sandbox::on_disk();
    let line = "flockinit --revision 3 --ready file:flag --ready-timeout 0.01 lock puppet nap:300 say:ready hold";
    let broken = sandbox.ready(line);
    broken.signal(SIGTERM);
    assert_eq!((broken.status(), sandbox.exists("lock.revision")), (143, false));
    let mut first = sandbox.ready(&line.replace("revision 3", "revision 2"));
    sandbox.write("flag", "", 0o644);
    first.stderr.expect("revision 2 is now current");
    assert_eq!(sandbox.read("lock.revision"), file_with(2, 2));
}

#[test]
fn a_new_revision_with_no_check_is_refused_before_it_waits_or_writes() {
    require!(has_disk(), DISK);
    let sandbox = node_with(1, 1);
    let (_held, before) = (sandbox.hold("lock"), sandbox.snapshot());
    for option in ["", "--dry-run"] {
        let line = format!("flockinit {option} --revision 2 --holder new --touch stepped lock puppet");
        sandbox.run(&line).fails(64, &["needs --ready", "--ready=https://127.0.0.1:6443/readyz", "--ready=file:/"]);
    }
    assert_eq!(sandbox.snapshot(), before);

    let (held, mut waiter) = (sandbox.hold("other"), sandbox.waiting("flockinit --revision 2 other puppet"));
    sandbox.write("other.revision", file_with(1, 1), 0o644);
    drop(held);
    waiter.stderr.expect("needs --ready");
    assert_eq!((waiter.status(), sandbox.read("other.revision")), (64, file_with(1, 1)));
}

#[test]
fn with_no_trial_the_file_is_written_as_late_as_is_safe() {
    require!(has_disk(), DISK);
    let (sandbox, taken) = (node_with(1, 1), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    sandbox.write("empty", "", 0o644);
    let port = taken.local_addr().unwrap().port();
    for (rest, status) in [
        ("--env-file absent lock /bin/true", 66),
        ("--log-file absent/log lock /bin/true", 73),
        ("--env-file empty --search-path lock absent", 127),
        (&format!("-n --wait-port-free {port} --touch stepped lock /bin/true"), 1),
    ] {
        assert_eq!(sandbox.run(&format!("flockinit --revision 2 --trial 0 {rest}")).status, status);
        assert_eq!(sandbox.read("lock.revision"), file_with(1, 1), "{rest}");
    }
    let line = "flockinit -q --revision 2 --trial 0 --ready file:absent --ready-timeout 0.01 lock puppet show:lock.revision nap:200";
    sandbox.run(line).is(0, &format!("{}\n", file_with(2, 2)));
    std::fs::remove_file(sandbox.path("lock.revision")).unwrap();
    sandbox.run(line).is(0, &format!("{}\n", file_with(2, 2)));
}

#[test]
fn a_failed_revision_with_no_trial_never_stands_in() {
    require!(has_disk(), DISK);
    let sandbox = node_with(1, 2);
    let outcome = sandbox.run("flockinit -w 0.3 --revision 2 --trial 0 --ready-timeout 0.01 lock puppet say:ran");
    outcome.after("will never run").fails(1, &["timed out", "may change data that revision 1 must read"]);
    assert_eq!(sandbox.read("lock.revision"), file_with(1, 2));
}

#[test]
fn a_dry_run_judges_a_checks_program_and_runs_no_check() {
    require!(has_disk(), DISK);
    let sandbox = node_with(1, 1);
    let dry_run = |options| sandbox.run(&format!("flockinit --dry-run {options} lock /bin/true"));
    dry_run("--revision 2 --ready 'exec:/bin/mkdir checked'")
        .fails(0, &["did not check", "the readiness of exec:/bin/mkdir"]);
    assert!(!sandbox.exists("checked"));
    dry_run("--revision 2 --ready exec:/absent").fails(127, &["unable to run /absent"]);
    assert!(!dry_run("--revision 1 --ready exec:/absent").stderr.contains("/absent"));
}
