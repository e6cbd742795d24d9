//! `--revision` and `--trial`: the right revision serves, whatever others are left.

use libc::*;

use crate::require;
use crate::standby::ask;
use crate::support::*;

pub fn file_with(current: u64, tried: u64) -> String {
    format!("flockinit-revision 1\ncurrent {current}\ntried {tried}\n")
}

pub fn node_with(current: u64, tried: u64) -> Sandbox {
    let sandbox = Sandbox::on_disk();
    sandbox.write("lock.revision", file_with(current, tried), 0o644);
    sandbox.write("lock", "", 0o644);
    sandbox
}

/// The values of these keys of `--status`, with spaces between them.
pub fn status_of<const COUNT: usize>(sandbox: &Sandbox, keys: [&str; COUNT]) -> String {
    let object = json_objects(&sandbox.run("flockinit --logging-format=json --status lock").stdout).remove(0);
    keys.map(|key| object[key].to_string()).join(" ")
}

#[test]
fn the_first_revision_is_current_before_any_step_and_needs_no_write_afterwards() {
    require!(has_disk(), DISK);
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::on_disk();
    sandbox.mkdir("volume", 0o755);
    let line = "flockinit --revision 7 --copy volume/lock.revision:/dev/stdout volume/lock /bin/true";
    sandbox.run(&format!("puppet umask:077 exec {line}")).is(0, &file_with(7, 7));
    assert_eq!((sandbox.mode("volume/lock.revision"), sandbox.read("volume/lock")), (0o644, String::new()));
    let read_only = format!("puppet private-mounts read-only:volume exec {line}");
    sandbox.run(&read_only).is(0, &file_with(7, 7));
    for option in ["", "--dry-run"] {
        let new = read_only.replace("--revision 7", &format!("{option} --revision 8 --ready file:/"));
        sandbox.run(&new).fails(73, &["unable to write the revision file volume/lock.revision", "Read-only"]);
    }
}

#[test]
fn a_new_revision_is_tried_before_any_step_and_current_once_it_has_been_ready_for_its_trial() {
    require!(has_disk(), DISK);
    require!(has_namespaces(), NAMESPACES);
    for setup in ["", "pid-1"] {
        let sandbox = node_with(1, 1);
        let options =
            "--revision 2 --trial 0.2 --ready file:/ --copy lock.revision:/dev/stdout --log-file log --also-stdout";
        let mut new = sandbox.start(&format!("puppet {setup} exec flockinit {options} lock puppet hold exit:3"));
        new.stdout.expect(&file_with(1, 2));
        new.stderr.expect("revision 2 is now current, so the manifests of revisions below 2 can be removed");
        new.release();
        let outcome = new.finish();
        assert_eq!((outcome.status, sandbox.read("lock.revision")), (3, file_with(2, 2)));
        assert_eq!(outcome.stderr.lines().count(), 3, "{outcome:?}");
    }
}

#[test]
fn with_no_trial_a_revision_is_current_before_any_step() {
    require!(has_disk(), DISK);
    let sandbox = node_with(1, 1);
    let outcome = sandbox.run("flockinit -q --revision 2 --trial 0 --copy lock.revision:/dev/stdout lock /bin/false");
    outcome.is(1, &file_with(2, 2));
}

#[test]
fn any_other_end_is_a_failure_and_the_current_revision_says_that_it_is_back() {
    require!(has_disk(), DISK);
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
        let new = sandbox.ready(&format!(
            "flockinit --revision 2 --trial 1 --ready file:/ {options} lock puppet {deaf} say:ready {steps}"
        ));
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
    require!(has_disk(), DISK);
    let sandbox = node_with(1, 1);
    let outcome = sandbox
        .run("flockinit -q --revision 2 --trial 0.4 --ready file:/ --run-before '/bin/sleep 0.5' lock puppet nap:20");
    assert_eq!((outcome.status, sandbox.read("lock.revision")), (0, file_with(1, 2)));
}

#[test]
fn a_retired_revision_lets_go_does_nothing_and_stays_until_it_is_stopped() {
    require!(has_disk(), DISK);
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
    require!(has_disk(), DISK);
    let sandbox = node_with(1, 2);
    let mut failed = sandbox.start("flockinit --revision 2 --ready-timeout 20 lock puppet say:ran");
    for _ in 0..2 {
        failed.stderr.expect("revision 2 counts as failed, so it only stands in, if the lock stays free for 20.000s");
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
fn a_retired_revision_says_so_while_another_holds_the_lock() {
    require!(has_disk(), DISK);
    let sandbox = node_with(2, 2);
    let held = sandbox.hold("lock");
    sandbox.run("flockinit -n --revision 1 lock puppet").fails(1, &["revision 1 is retired"]);
    let mut old = sandbox.waiting("flockinit --revision 1 lock puppet say:ran");
    old.stderr.expect("revision 1 is retired");
    // A holder whose sync fails puts the earlier numbers back.
    sandbox.write("lock.revision", file_with(1, 1), 0o644);
    drop(held);
    old.stdout.expect("ran");
}

#[test]
fn a_failed_revision_that_is_retired_while_it_stands_back_never_runs() {
    require!(has_disk(), DISK);
    let sandbox = node_with(1, 2);
    let mut failed = sandbox.waiting("flockinit --revision 2 --ready-timeout 1 lock puppet say:ran");
    sandbox.run("flockinit -q --revision 3 --trial 0 lock puppet").is(0, "");
    failed.stderr.expect("revision 2 is retired");
}

#[test]
fn a_stored_file_of_version_1_is_read_and_status_gives_its_revisions() {
    require!(has_disk(), DISK);
    let sandbox = Sandbox::on_disk();
    sandbox.write("lock.revision", include_str!("../samples/version-1.revision"), 0o644);
    let status = || status_of(&sandbox, ["current_revision", "trial_revision", "failed_revision"]);
    assert_eq!(status(), "2 null 3");
    assert!(
        sandbox.run("flockinit --status lock").stdout.ends_with("; revision 2 is current; revision 3 has failed\n")
    );
    let new = sandbox.ready("flockinit --revision 4 --ready file:absent lock puppet ignore:TERM say:ready hold");
    assert_eq!(status(), "2 4 null");
    assert!(sandbox.run("flockinit --status lock").stdout.ends_with("; revision 4 is on trial, and is unready\n"));
    new.signal(SIGTERM);
    eventually("the trial has failed", || status() == "2 null 4");
}

#[test]
fn a_file_that_is_damaged_or_of_a_later_version_stops_the_start_and_is_kept() {
    require!(has_disk(), DISK);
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
fn a_file_that_cannot_be_read_is_not_said_to_be_damaged() {
    require!(has_disk(), DISK);
    require!(has_strace(), "strace");
    let sandbox = node_with(1, 1);
    let strace = "strace -o trace -P ~/lock.revision -e inject=read:error=EIO";
    let outcome = sandbox.run(&format!("{strace} flockinit --revision 1 lock puppet say:ran"));
    outcome.fails(66, &["unable to read the revision file lock.revision"]);
}

#[test]
fn a_start_removes_the_drafts_of_its_own_file_and_nothing_else() {
    require!(has_disk(), DISK);
    let sandbox = node_with(1, 1);
    for name in ["12", "lock.revision.draft-12", "lock.revision.draft-notes", "other.revision.draft-12"] {
        sandbox.write(name, "", 0o644);
    }
    sandbox.run("flockinit --revision 1 lock puppet").is(0, "");
    let kept = ["12", "flock", "lock", "lock.revision", "lock.revision.draft-notes", "other.revision.draft-12"];
    assert_eq!(sandbox.list("."), kept);
}

#[test]
fn a_dry_run_foresees_a_volume_with_no_room_for_the_file() {
    require!(has_disk(), DISK);
    let sandbox = Sandbox::on_disk();
    sandbox.write("lower/lock.revision", file_with(1, 1), 0o644);
    sandbox.write("lower/lock", "", 0o644);
    // An overlay has the limits of a small tmpfs, and is not refused as that is.
    let mounts = |limit| {
        format!(
            "private-mounts mkdir:root mkdir:upper tmpfs:upper,{limit} mkdir:upper/files mkdir:upper/work overlay:root"
        )
    };
    require!(sandbox.can(&mounts("size=64k")), "overlay mounts");
    for (limit, filling, status) in [
        ("nr_inodes=32", "touch $(seq -f root/%g 32)", 73),
        ("size=64k", "head -c 64k /dev/zero >root/filler", 73),
        // Some file systems do not count their inodes.
        ("nr_inodes=0", "true", 0),
    ] {
        for option in ["--dry-run", ""] {
            let start = format!("flockinit -q {option} --revision 2 --trial 0 root/lock /bin/true");
            let outcome = sandbox
                .run(&format!("puppet {} exec /bin/sh -c '{filling} 2>/dev/null; exec $*' sh {start}", mounts(limit)));
            let is_full = outcome.stderr.contains("No space left");
            assert_eq!(
                (outcome.status, is_full, outcome.stderr.is_empty()),
                (status, status != 0, status == 0),
                "{outcome:?}"
            );
        }
    }
}

#[test]
fn only_a_sticky_directory_keeps_another_user_from_replacing_the_file() {
    require!(has_disk(), DISK);
    require!(has_strace(), "strace");
    let sandbox = node_with(1, 1);
    for (user, mode, status) in [(AS_IF_UID_1234, 0o1777, 73), (AS_IF_UID_1234, 0o777, 0), ("", 0o1777, 0)] {
        sandbox.chmod(".", mode);
        let outcome = sandbox.run(&format!("{user} flockinit --dry-run --revision 2 --trial 0 lock puppet"));
        assert_eq!(outcome.status, status, "{user} {mode:o}: {outcome:?}");
    }
}

#[test]
fn a_dry_run_foresees_who_may_replace_the_file_in_a_sticky_directory() {
    require!(has_disk(), DISK);
    require!(is_root(), "root");
    const NOBODY: u32 = 65534;
    for (user, mode, owner_of_directory, owner_of_file, status) in [
        ("unprivileged", 0o1777, 0, 0, 73),
        ("unprivileged", 0o777, 0, 0, 0),
        ("unprivileged", 0o1777, NOBODY, 0, 0),
        ("unprivileged", 0o1777, 0, NOBODY, 0),
        ("", 0o1777, NOBODY, NOBODY, 0),
    ] {
        let sandbox = node_with(1, 1);
        sandbox.copy_programs("bin");
        sandbox.chmod(".", mode);
        for (name, owner) in [(".", owner_of_directory), ("lock.revision", owner_of_file)] {
            std::os::unix::fs::chown(sandbox.path(name), Some(owner), None).unwrap();
        }
        for option in ["--dry-run", ""] {
            let outcome =
                sandbox.run(&format!("puppet {user} exec bin/init {option} --revision 2 --trial 0 lock /bin/true"));
            assert_eq!(outcome.status, status, "{user} {mode:o} {owner_of_directory} {owner_of_file}: {outcome:?}");
        }
    }
}

#[test]
fn a_place_where_the_file_would_be_lost_is_refused() {
    require!(has_disk(), DISK);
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
    require!(has_disk(), DISK);
    let sandbox = Sandbox::on_disk();
    for (line, cause) in [
        ("--revision 1 -F lock /bin/true", "needs a supervisor"),
        ("--revision 1 --pause lock", "needs a command"),
        ("--revision 1 -s lock /bin/true", "needs an exclusive lock"),
        ("--revision 1 --no-lock /bin/true", "needs a LOCK"),
        ("--trial 1m lock /bin/true", "needs --revision"),
        ("--ready file:/ lock /bin/true", "needs --revision"),
        ("--ready-timeout 1m lock /bin/true", "needs --revision"),
        ("--revision 1 --ready-timeout 0 lock /bin/true", "at once or never"),
        ("--revision 1 --ready http://user:secret@host/ lock /bin/true", "invalid value for --ready: "),
        ("--revision 0 lock /bin/true", "a whole number from 1"),
        ("--revision r2 lock /bin/true", "a whole number from 1"),
        ("--revision 1.5 lock /bin/true", "a whole number from 1"),
    ] {
        sandbox.run(&format!("flockinit {line}")).fails(64, &[cause]);
    }
}

#[test]
fn no_step_removes_the_file() {
    require!(has_disk(), DISK);
    let sandbox = node_with(1, 1);
    sandbox.run("flockinit --revision 1 --remove lock.revision lock puppet").fails(73, &["the revision file"]);
    sandbox.run("flockinit --remove lock* lock puppet").is(0, "");
    assert_eq!(sandbox.read("lock.revision"), file_with(1, 1));
}

#[test]
fn the_file_and_its_directory_are_synced_once_before_the_command_starts() {
    require!(has_disk(), DISK);
    require!(has_strace(), "strace");
    let sandbox = node_with(1, 1);
    for options in ["--revision 2 --ready file:absent", "--revision 3 --trial 0"] {
        sandbox
            .run(&format!("strace -f -o trace -e trace=fsync,/^rename,execve flockinit -q {options} lock /bin/true"))
            .is(0, "");
        let trace = sandbox.read("trace");
        let calls: Vec<_> = trace.lines().filter_map(|line| line.split_whitespace().nth(1)?.get(..5)).collect();
        assert_eq!(calls[..5], ["execv", "fsync", "renam", "fsync", "execv"], "{trace}");
        assert_eq!(trace.matches("fsync").count(), 2);
    }
}

#[test]
fn a_file_system_that_cannot_sync_a_directory_is_no_fault() {
    require!(has_disk(), DISK);
    require!(has_strace(), "strace");
    let sandbox = node_with(1, 1);
    let strace = "strace -o trace -e inject=fsync:when=2:error=EINVAL";
    sandbox.run(&format!("{strace} flockinit -q --revision 2 --trial 0 lock puppet say:ran")).is(0, "ran\n");
    assert_eq!(sandbox.read("lock.revision"), file_with(2, 2));
}

/// The calls of a write, as strace counts them.
const WRITE_CALLS: [&str; 5] = ["fchmod:when=1", "write:when=1", "fsync:when=1", "/^rename:when=1", "fsync:when=2"];

#[test]
fn after_a_fault_in_the_first_write_the_new_revision_has_not_started_and_the_old_one_serves() {
    require!(has_disk(), DISK);
    require!(has_strace(), "strace");
    for (call, trial) in WRITE_CALLS.into_iter().flat_map(|call| [(call, "1h"), (call, "0")]) {
        let new = |fault| {
            format!(
                "strace -o trace -e inject={call}:{fault} flockinit --revision 2 --trial {trial} --ready file:/ lock puppet say:ran"
            )
        };
        let sandbox = node_with(1, 1);
        sandbox.run(&new("error=EIO")).fails(73, &["unable to write the revision file"]);
        assert_eq!(sandbox.list("."), ["flock", "lock", "lock.revision", "trace"]);
        sandbox.run("flockinit --revision 1 lock puppet say:ran").is(0, "ran\n");

        assert_eq!(sandbox.run(&new("signal=KILL")).stdout, "");
        let written = if trial == "0" { file_with(2, 2) } else { file_with(1, 2) };
        assert!([file_with(1, 1), written].contains(&sandbox.read("lock.revision")), "{call}");
        sandbox.run("flockinit -q --revision 3 --trial 0 lock puppet").is(0, "");
        assert_eq!(sandbox.list("."), ["flock", "lock", "lock.revision", "trace"]);
    }
}

/// Starts revision 2, and lets its trial pass only once strace injects this fault. Returns it, and strace.
fn passing_with_fault(sandbox: &Sandbox, fault: &str, options: &str, steps: &str) -> (Process, Process) {
    let line = format!("flockinit --revision 2 --trial 0.01 --ready file:flag {options} lock puppet {steps}");
    let mut new = sandbox.start(&format!("puppet traceable exec {line}"));
    new.stderr.expect("is unready");
    let mut tracer = sandbox.start(&format!("strace -f -I 2 -o trace -e inject={fault} -p {}", new.pid()));
    tracer.stderr.expect("attached");
    sandbox.write("flag", "", 0o644);
    (new, tracer)
}

#[test]
fn a_write_that_fails_at_the_end_of_the_trial_is_told_and_tried_again() {
    require!(has_disk(), DISK);
    require!(has_strace(), "strace");
    for fault in ["fchmod:error=ENOSPC", "fsync:error=EIO", "/^rename:error=ENOSPC", "fsync:when=2:signal=KILL"] {
        let sandbox = node_with(1, 1);
        let (mut new, tracer) = passing_with_fault(&sandbox, fault, "", "hold say:alive");
        if fault.ends_with("KILL") {
            eventually("two writers are killed", || sandbox.read("trace").matches("killed by").count() > 1);
        } else {
            new.stderr.expect("not current yet, and we will try again: unable to write the revision file");
        }
        // strace lets go of it, and so ends the faults.
        tracer.signal(SIGKILL);
        new.stderr.expect("revision 2 is now current");
        new.release();
        new.stdout.expect("alive");
        assert_eq!(sandbox.read("lock.revision"), file_with(2, 2));
    }
}

#[test]
fn the_log_agrees_with_the_file_if_the_sync_fails_after_the_rename() {
    require!(has_disk(), DISK);
    require!(has_strace(), "strace");
    let sandbox = node_with(1, 1);
    let (mut new, _tracer) = passing_with_fault(&sandbox, "fsync:when=2:error=EIO", "", "hold");
    new.stderr.expect("a power cut may yet bring the earlier revision back");
    new.stderr.expect("revision 2 is now current");
    new.signal(SIGTERM);
    assert!(!new.finish().stderr.contains("has not passed") && sandbox.read("lock.revision") == file_with(2, 2));
}

#[test]
fn a_write_that_hangs_holds_back_no_signal_and_keeps_the_lock() {
    require!(has_disk(), DISK);
    require!(has_strace(), "strace");
    let (sandbox, port) = (node_with(1, 1), free_port());
    let steps = format!("listen:127.0.0.1:{port} block:TERM report-until:TERM unlisten say:closed hold");
    let (mut new, _tracer) =
        passing_with_fault(&sandbox, "/^rename:signal=STOP", &format!("--unlock-on-port-free {port}"), &steps);
    eventually("the writer hangs", || sandbox.read("trace").contains("stopped by"));
    new.signal(SIGTERM);
    new.stdout.expect("closed");
    std::thread::sleep(std::time::Duration::from_millis(100));
    assert!(sandbox.is_locked("lock"));
    proc::children(new.pid()).into_iter().for_each(|child| send_signal(child, SIGCONT));
    new.stderr.expect("released the lock");
}

#[test]
fn a_slow_write_never_lands_on_the_numbers_of_a_later_lock_file() {
    require!(has_disk(), DISK);
    require!(has_strace(), "strace");
    for call in ["fsync", "rename"] {
        let sandbox = node_with(1, 1);
        let (mut slow, tracer) = passing_with_fault(&sandbox, &format!("/^{call}:delay_enter=100s"), "", "hold");
        eventually("the writer hangs", || sandbox.read("trace").contains(call));
        std::fs::remove_file(sandbox.path("lock")).unwrap();
        sandbox.run("flockinit -q --revision 3 --trial 0 lock puppet").is(0, "");
        tracer.signal(SIGKILL);
        slow.stderr.expect("unable to write the revision file");
        assert_eq!(sandbox.read("lock.revision"), file_with(3, 3));
    }
}

#[test]
fn a_trial_does_not_pass_once_its_lock_file_is_gone() {
    require!(has_disk(), DISK);
    let sandbox = node_with(1, 1);
    let mut new = sandbox.start("flockinit --revision 2 --trial 0.5 --ready file:/ lock puppet remove:lock hold");
    new.stderr.expect("the lock file has been removed");
    assert_eq!(sandbox.read("lock.revision"), file_with(1, 2));
}

#[test]
fn standby_passes_only_for_a_revision_that_will_run_and_can_be_written() {
    require!(has_disk(), DISK);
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
    refuses("--revision 1", "flockinit:turn", "revision 1 is retired");
    refuses("--revision 3", "flockinit:lock", "revision 3 counts as failed");
    refuses("--revision 2", "flockinit:lock", "that of the current revision, so a stop would leave no fall-back");
    refuses("", "flockinit:lock", "no --revision, though this lock has a revision file");
    assert!(
        matches!(standby("--revision 4 --ready file:/", "flockinit:lock"), (0, answer) if answer.ends_with("stopped\n"))
    );
    assert!(
        matches!(standby("--revision 4 --trial 0", "flockinit:lock"), (0, answer) if answer.contains("no way back"))
    );
    std::fs::rename(sandbox.path("lock.revision"), sandbox.path("aside")).unwrap();
    refuses("--revision 4 --ready file:/", "flockinit:lock", "no revision file yet");
    let restoring = format!(
        "-V >/dev/null; mv {} {}; $1 --standby",
        sandbox.path("aside").display(),
        sandbox.path("lock.revision").display()
    );
    let (status, answer) = ask(&sandbox, "flockinit --revision 4 lock /bin/true", "flockinit:lock", &restoring);
    assert!(status == 1 && answer.contains("needs --ready"), "{answer}");
    let on_read_only =
        "puppet private-mounts read-only:~ chdir:~ exec flockinit --revision 4 --ready file:/ lock /bin/true";
    let (status, answer) = ask(&sandbox, on_read_only, "flockinit:lock", "-V >/dev/null; nsenter -t 2 -m $1 --standby");
    assert!(status == 1 && answer.contains("unable to write the revision file"), "{answer}");
    drop(current);

    let _on_trial = sandbox.ready("flockinit --revision 4 --ready file:/ lock puppet say:ready hold");
    refuses("--revision 5 --ready file:/", "flockinit:lock", "revision 4 is on trial");
}
