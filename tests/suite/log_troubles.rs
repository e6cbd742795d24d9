//! The pump loses no line that it can keep, and says how much it could not.

use std::fs;

use libc::{SIGCONT, SIGKILL, SIGSTOP};

use crate::require;
use crate::support::*;

const PUMPED: &str = "flockinit --log-file logs/app.log --log-file-size 1Gi";

/// The pump is started before the command.
fn pump_of(supervisor: i32) -> i32 {
    proc::children(supervisor)[0]
}

#[test]
fn the_next_line_goes_to_the_file_that_has_the_logs_name() {
    let sandbox = with_log_directory();
    sandbox.write("logs/app.log", "", 0o600);
    let mut process = sandbox.start(&format!("{PUMPED} lock puppet say:1 hold say:2 hold say:3 hold say:4"));
    let log = sandbox.path("logs/app.log");
    sandbox.await_content("logs/app.log", "1\n");
    fs::remove_file(&log).unwrap();
    process.release();
    sandbox.await_content("logs/app.log", "2\n");
    fs::rename(&log, sandbox.path("logs/app.log.1")).unwrap();
    process.release();
    sandbox.await_content("logs/app.log", "3\n");
    assert_eq!(sandbox.mode("logs/app.log"), 0o600);
    fs::rename(&log, sandbox.path("logs/app.log.2")).unwrap();
    sandbox.write("logs/app.log", "theirs\n", 0o644);
    process.release();
    process.finish().is(0, "");
    assert_eq!(
        ["logs/app.log", "logs/app.log.1", "logs/app.log.2"].map(|name| sandbox.read(name)),
        ["theirs\n4\n", "2\n", "3\n"]
    );
}

#[test]
fn a_rival_that_creates_the_next_file_first_costs_no_line_and_a_refusal_is_named() {
    require!(has_strace(), "strace");
    // The pump's first open looks for the new file, and its second creates that.
    for (injection, has_rival, complaint) in [
        ("ENOENT:when=1", true, None),
        ("EACCES:when=1", false, Some("Permission denied")),
        ("EROFS:when=2", false, Some("Read-only file system")),
    ] {
        let sandbox = with_log_directory();
        let strace =
            format!("strace -f -b execve -e quiet=all -o trace -P ~/logs/app.log -e inject=openat:error={injection}");
        let mut process = sandbox.start(&format!("{strace} {PUMPED} lock puppet say:1 hold say:2"));
        sandbox.await_content("logs/app.log", "1\n");
        fs::rename(sandbox.path("logs/app.log"), sandbox.path("old")).unwrap();
        has_rival.then(|| sandbox.write("logs/app.log", "theirs\n", 0o644));
        process.release();
        if let Some(cause) = complaint {
            process.finish().warns(0, "", &["unable to reopen", cause]);
            assert_eq!(sandbox.read("old"), "1\n2\n");
        } else {
            process.finish().is(0, "");
            assert_eq!(sandbox.read("logs/app.log"), "theirs\n2\n");
        }
    }
}

#[test]
fn lines_that_have_nowhere_to_go_are_counted_until_they_have() {
    let sandbox = with_log_directory();
    let steps = "say:1 hold say:22 say:333 hold say:4 hold say:5";
    let mut process = sandbox.start(&format!("{PUMPED} --also-stdout lock puppet {steps}"));
    process.stdout.expect("1\n");
    fs::remove_dir_all(sandbox.path("logs")).unwrap();
    process.release();
    process.stdout.expect("333\n");
    sandbox.mkdir("logs", 0o755);
    process.release();
    process.stderr.expect("unable to reopen the log logs/app.log: No such file or directory");
    assert_eq!(process.stderr.expect("lost 2 lines (7 bytes)\n").lines().count(), 2);
    sandbox.await_content("logs/app.log", "4\n");

    // A file that is only out of place goes on getting the lines.
    fs::rename(sandbox.path("logs"), sandbox.path("moved")).unwrap();
    process.release();
    process.stderr.expect("unable to reopen");
    assert_eq!((process.status(), sandbox.read("moved/app.log").as_str()), (0, "4\n5\n"));
}

#[test]
fn a_full_disk_is_pruned_and_the_log_goes_on() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = with_log_directory();
    let rotated = "logs/app.log.20200101T000000.000000000Z";
    // The rotated file fills the disk. It is too young to prune at the start, and old enough soon after.
    let fill = format!("write:{rotated}={}", "x".repeat(12 * 1024));
    let steps = "nap:350 lines:100,100 await-size:10000,logs/app.log copy:2,1 show:logs/app.log";
    let outcome = sandbox.run(&format!(
        "puppet private-mounts tmpfs:logs,size=16k {fill} exec {PUMPED} --log-file-age 300ms --redirect-stderr=false --also-stdout lock puppet {steps}"
    ));
    let outcome = outcome.after("so we remove its oldest rotated files");
    assert!(outcome.stderr.as_bytes() == [numbered_lines(100, 100), b"\n".into()].concat(), "{outcome:?}");
}

#[test]
fn after_a_full_disk_the_next_line_stands_alone_and_the_loss_is_told() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = with_log_directory();
    let fill = format!("write:logs/other={}", "x".repeat(12 * 1024));
    let steps = "lines:100,100 hold remove:logs/other say:after hold";
    let mut process = sandbox.start(&format!(
        "puppet private-mounts tmpfs:logs,size=16k {fill} exec {PUMPED} --also-stdout lock puppet {steps}"
    ));
    process.stdout.expect(&format!("00000099{}\n", "x".repeat(91)));
    process.release();
    process.stdout.expect("after\n");
    let log = fs::read(format!("/proc/{}/root{}", process.pid(), sandbox.path("logs/app.log").display())).unwrap();
    assert!(log == [&numbered_lines(100, 100)[..4096], b"\nafter\n"].concat());
    process.release();
    let stderr = process.finish().stderr;
    let lines: Vec<_> = stderr.lines().collect();
    assert!(
        lines.len() == 2 && lines[0].contains("No space left") && lines[1].contains("lost 60 lines (5904 bytes)"),
        "{stderr}"
    );
}

#[test]
fn a_limit_on_file_size_costs_only_the_log() {
    let sandbox = with_log_directory();
    let outcome = sandbox
        .run(&format!("puppet limit-file-size:1000 exec {PUMPED} --also-stdout lock puppet lines:9000,100 exit:3"));
    assert!(outcome.status == 3 && outcome.stdout.as_bytes() == numbered_lines(9000, 100));
    assert!(outcome.stderr.contains("File too large") && outcome.stderr.contains("lost 8990 lines (899000 bytes)"));
    assert_eq!(outcome.stderr.lines().count(), 2);
}

#[test]
fn a_log_that_is_a_mount_point_is_explained_once_and_loses_nothing() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = with_log_directory();
    ["real", "logs/app.log"].into_iter().for_each(|name| sandbox.write(name, "", 0o644));
    sandbox
        .run("puppet private-mounts bind:real,logs/app.log exec flockinit --log-file logs/app.log --log-file-size 100 lock puppet lines:900,100")
        .warns(0, "", &["unable to rotate", "mount point", "mount its directory"]);
    assert!(sandbox.read("real").as_bytes() == numbered_lines(900, 100));
}

#[test]
fn a_device_or_a_descriptor_is_never_rotated_away() {
    let sandbox = with_log_directory();
    sandbox.run("flockinit --log-file /dev/stdout --log-file-size 1 lock puppet say:1 say:2").is(0, "1\n2\n");
    sandbox.run("puppet open:5,w,logs/app.log exec flockinit --log-file /dev/fd/5 --log-file-size 1 lock puppet say:1 say:2").is(0, "");
    assert_eq!((sandbox.list("logs").len(), sandbox.read("logs/app.log").as_str()), (2, "2\n"));
}

#[test]
fn a_killed_pump_is_replaced_and_the_command_runs_on() {
    let sandbox = with_log_directory();
    let mut process =
        sandbox.ready(&format!("{PUMPED} --also-stdout lock puppet say:ready hold lines:9000,100 exit:3"));
    send_signal(pump_of(process.pid()), SIGKILL);
    process.stderr.expect("the log pump ended with status 137; starting another");
    process.release();
    assert_eq!(process.status(), 3);
    assert!(sandbox.read("logs/app.log").as_bytes() == [b"ready\n".into(), numbered_lines(9000, 100)].concat());
}

#[test]
fn a_pause_during_the_drain_loses_no_line() {
    let sandbox = with_log_directory();
    let mut process = sandbox
        .ready(&format!("{PUMPED} -v --also-stdout --drain-timeout 100ms lock puppet say:ready hold lines:500,100"));
    let pump = pump_of(process.pid());
    send_signal(pump, SIGSTOP);
    process.release();
    process.stderr.expect("the command ended");
    process.signal(SIGSTOP);
    // This outlasts the drain and the pump's grace.
    std::thread::sleep(std::time::Duration::from_millis(1200));
    process.signal(SIGCONT);
    assert_eq!(process.status(), 0);
    assert!(sandbox.read("logs/app.log").as_bytes() == [b"ready\n".into(), numbered_lines(500, 100)].concat());
}

#[test]
fn a_pump_that_hangs_is_reported_and_does_not_keep_us() {
    require!(has_strace(), "strace");
    let sandbox = with_log_directory();
    let strace = "strace -D -f -b execve -e quiet=all -o trace -P ~/logs/app.log -e inject=write:delay_enter=60s";
    let mut process = sandbox.start(&format!("{strace} {PUMPED} --drain-timeout 0 lock puppet say:last exit:3"));
    process.stderr.expect("the log pump did not finish in time");
    assert_eq!(process.status(), 3);
}

#[test]
fn an_orphan_is_not_taken_for_the_pump() {
    let sandbox = Sandbox::new();
    let mut process =
        sandbox.ready("flockinit --subreaper --log-file log --also-stdout lock puppet orphans:3 say:ready hold");
    eventually("the orphans are reaped", || proc::children(process.pid()).len() == 2);
    send_signal(pump_of(process.pid()), SIGKILL);
    process.stderr.expect("starting another");
}

#[test]
fn a_pump_that_keeps_dying_is_not_restarted_at_once() {
    let (sandbox, started) = (with_log_directory(), std::time::Instant::now());
    let mut process = sandbox.ready(&format!("{PUMPED} --also-stdout lock puppet say:ready hold say:again"));
    send_signal(pump_of(process.pid()), SIGKILL);
    process.stderr.expect("starting another");
    process.release();
    process.stdout.expect("again");
    assert!(started.elapsed().as_millis() >= 250);
}

#[test]
fn a_pump_with_nothing_to_do_or_no_room_sleeps_and_alone_has_the_log_open() {
    for setup in ["", "full-pipe:1 non-blocking:1"] {
        let sandbox = with_log_directory();
        let process = sandbox.start(&format!("puppet {setup} exec {PUMPED} --also-stdout lock puppet say:1 linger"));
        sandbox.await_content("logs/app.log", "1\n");
        eventually("it sleeps", || proc::state(pump_of(process.pid())) == Some('S'));
        assert!(!proc::descriptors(process.pid()).iter().any(|file| file.ends_with("app.log")));
    }
}

#[test]
fn the_copy_goes_on_after_a_failed_or_short_write() {
    require!(has_strace(), "strace");
    // strace makes the first write fail, or claims that it wrote one byte.
    for (injection, copy) in [("error=ENOSPC", "two\n"), ("retval=1", "ne\ntwo\n")] {
        let sandbox = with_log_directory();
        let strace = format!("strace -f -b execve -e quiet=all -o trace -P ~/out -e inject=write:{injection}:when=1");
        let mut process = sandbox.start(&format!(
            "puppet open:1,w,out exec {strace} {PUMPED} --also-stdout lock puppet say:one hold say:two"
        ));
        sandbox.await_content("logs/app.log", "one\n");
        process.release();
        assert_eq!((process.status(), sandbox.read("out").as_str()), (0, copy));
    }
}

#[test]
fn a_log_that_we_may_no_longer_open_goes_on_until_we_must() {
    let sandbox = with_log_directory();
    sandbox.copy_programs("bin");
    sandbox.write("logs/app.log", "", 0o666);
    let wrapper = PUMPED.replace("flockinit", "puppet unprivileged exec ~/bin/init");
    let steps = "say:ready hold say:1 hold say:2 hold say:3";
    let mut process = sandbox.ready(&format!("{wrapper} --also-stdout lock ~/bin/app --puppet {steps}"));
    for (name, line) in [("logs/app.log", "1\n"), ("logs", "2\n")] {
        sandbox.chmod(name, 0);
        process.release();
        process.stdout.expect(line);
    }
    send_signal(pump_of(process.pid()), SIGKILL);
    assert!(!process.stderr.expect("starting another").contains("unable"));
    process.release();
    process.stderr.expect("unable to reopen the log logs/app.log: Permission denied");
    ["logs", "logs/app.log"].into_iter().for_each(|name| sandbox.chmod(name, 0o700));
    assert_eq!(sandbox.read("logs/app.log"), "ready\n1\n2\n");
}

#[test]
fn a_new_file_starts_clean_and_a_second_loss_is_not_told_at_once() {
    let sandbox = with_log_directory();
    let steps = format!("{} complain:end", "lines:2,100 hold say:after hold ".repeat(2));
    let mut process = sandbox.start(&format!(
        "puppet limit-file-size:150 exec {PUMPED} --also-stdout --redirect-stderr=false lock puppet {steps}"
    ));
    for _ in 0..2 {
        process.stdout.expect(&format!("00000001{}\n", "x".repeat(91)));
        fs::remove_file(sandbox.path("logs/app.log")).unwrap();
        process.release();
        process.stdout.expect("after\n");
        assert_eq!(sandbox.read("logs/app.log"), "after\n");
        process.release();
    }
    assert_eq!(process.stderr.expect("end\n").matches("lost").count(), 1);
    process.stderr.expect("lost");
}

#[test]
fn a_daemon_that_will_lose_its_output_is_named() {
    let sandbox = Sandbox::new();
    let line = "flockinit --log-file log --log-file-size 1M --drain-timeout 50ms lock puppet";
    let outcome = sandbox.run(&format!("{line} orphan:2 pid linger nap:100"));
    let daemon = sandbox.read("log").trim().replace("pid", "PID");
    outcome.warns(0, "", &["gets SIGPIPE at its next output", &format!(": {daemon} (")]);
    sandbox.run(&format!("{line} orphan:2 close:1,2 linger nap:100")).is(0, "");
}

#[test]
fn whoever_may_write_to_the_log_can_open_the_pumps_pipe() {
    require!(is_root(), "root");
    for (owner, mode, opens) in
        [("0:0", 0o666, true), ("65534:0", 0o600, true), ("0:65534", 0o660, true), ("0:0", 0o644, false)]
    {
        for pump in ["", "--log-file-size 1M"] {
            let sandbox = Sandbox::new();
            sandbox.write("log", "", mode);
            sandbox.run(&format!("chown {owner} log")).is(0, "");
            let command = "puppet unprivileged exec /bin/sh -c 'echo line >>/dev/stdout'";
            let outcome = sandbox.run(&format!("flockinit -q --log-file log {pump} lock {command}"));
            assert_eq!(
                (outcome.status == 0, sandbox.read("log") == "line\n"),
                (opens, opens),
                "{owner} {mode:o} {pump}"
            );
        }
    }
}
