use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime};

use libc::SIGTERM;

use crate::require;
use crate::support::*;

#[test]
fn output_goes_where_go_runners_flags_say() {
    for (options, log, stdout, stderr) in [
        ("", "out\nerr\n", "", ""),
        ("-F", "out\nerr\n", "", ""),
        ("-log-file log -also-stdout -redirect-stderr=false -log-file-size=1Mi", "out\n", "out\n", "err\n"),
        ("--also-stdout=false", "out\nerr\n", "", ""),
        ("--also-stdout", "out\nerr\n", "out\nerr\n", ""),
        ("-F --redirect-stderr=false", "out\n", "", "err\n"),
        ("--also-stdout=true --redirect-stderr=false", "out\n", "out\n", "err\n"),
        ("--log-file= --redirect-stderr --also-stdout", "", "out\n", "err\n"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("log", "old\n", 0o600);
        let outcome =
            sandbox.run(&format!("flockinit -q --log-file log {options} lock puppet say:out complain:err exit:3"));
        assert_eq!(outcome, Outcome { status: 3, stdout: stdout.into(), stderr: stderr.into() }, "{options}");
        assert_eq!((sandbox.read("log"), sandbox.mode("log")), (format!("old\n{log}"), 0o600), "{options}");
    }
}

#[test]
fn a_new_log_is_0644_less_the_umask_and_leaks_no_descriptor() {
    let sandbox = Sandbox::new();
    for (name, umask, options, mode) in [("a", "000", "-F", 0o644), ("b", "027", "--also-stdout", 0o640)] {
        sandbox
            .run(&format!("puppet umask:{umask} exec flockinit --log-file {name} {options} lock puppet descriptors"));
        assert_eq!((sandbox.mode(name), sandbox.read(name).as_str()), (mode, "open [0, 1, 2, 3]\n"));
    }
}

#[test]
fn a_log_that_cannot_be_used_stops_the_start() {
    let sandbox = Sandbox::new();
    sandbox.mkfifo("fifo");
    sandbox.write("text", "not a program", 0o755);
    sandbox.run("flockinit --log-file no/log lock puppet").fails(73, &["no/log", "is the volume mounted?"]);
    sandbox.run("flockinit --log-file fifo lock puppet").fails(73, &["FIFO"]);
    sandbox.run("flockinit --log-file ./lock lock puppet").fails(64, &["it is the lock file"]);
    let without_descriptors = sandbox.run("puppet limit-descriptors:4 exec flockinit --log-file log lock puppet");
    without_descriptors.fails(71, &["unable to open the log", "Too many open files"]);
    sandbox.run("flockinit -F --log-file log lock ~/text").fails(126, &["unable to run"]);
}

#[test]
fn a_waiter_does_not_open_the_log() {
    let sandbox = Sandbox::new();
    let _held = sandbox.hold("lock");
    assert_eq!(sandbox.run("flockinit -w 20ms --log-file log --log-file-size 1 lock puppet").status, 1);
    assert!(!sandbox.path("log").exists());
}

#[test]
fn rotation_falls_between_lines_and_loses_none() {
    for (size, limit, count, length) in
        [("1Ki", 1024, 5000, 100), ("100k", 100_000, 30_000, 77), ("10", 10, 50, 100), ("1Ki", 1024, 4, 1 << 20)]
    {
        let sandbox = with_log_directory();
        let outcome = sandbox.run(&format!(
            "flockinit --log-file logs/app.log --log-file-size {size} --also-stdout lock puppet lines:{count},{length}"
        ));
        let (files, expected) = (log_files(&sandbox), numbered_lines(count, length));
        assert!(outcome.status == 0 && outcome.stdout.as_bytes() == expected && files.concat() == expected);
        assert!(files.iter().all(|file| file.ends_with(b"\n") && file.len() <= limit + length));
        assert!(files.iter().rev().skip(1).all(|file| file.len() + length > limit));
    }
}

#[test]
fn a_line_without_end_is_split_and_kept() {
    let sandbox = with_log_directory();
    sandbox
        .run("flockinit --log-file logs/app.log --log-file-size 1Ki lock puppet lines:1,5000000 prompt:tail")
        .is(0, "");
    let files = log_files(&sandbox);
    assert!(files.concat() == [numbered_lines(1, 5_000_000), b"tail".into()].concat());
    assert!(files.iter().all(|file| file.len() < 2 << 20));
}

#[test]
fn an_unfinished_line_shows_without_waiting_for_its_end() {
    let sandbox = Sandbox::new();
    sandbox.start("flockinit --log-file log --also-stdout lock puppet prompt:name? hold").stdout.expect("name?");
    assert_eq!(sandbox.read("log"), "name?");
}

#[test]
fn only_old_rotated_files_of_this_log_are_pruned() {
    let sandbox = with_log_directory();
    let (expired, recent) = ("app.log.20200101T000000.000000000Z", "app.log.20200102T000000.000000000Z");
    let kept = [
        "app-20200101-000000.log",
        "app.log",
        "app.log.1",
        "app.log.202001011000000.000000000Z",
        "app.log.20200101T000000.000000000Z.gz",
        recent,
        "app.log.2020010xT000000.000000000Z",
        "other.log.20200101T000000.000000000Z",
    ];
    for name in kept.into_iter().chain([expired]) {
        let age = Duration::from_secs(if name == recent { 3000 } else { 4000 });
        File::create(sandbox.path("logs").join(name)).unwrap().set_modified(SystemTime::now() - age).unwrap();
    }
    sandbox.run("flockinit --log-file logs/app.log --log-file-size 1Mi --log-file-age 1h lock puppet").is(0, "");
    assert_eq!(sandbox.list("logs"), kept);
}

#[test]
fn only_the_newest_rotated_files_are_kept() {
    let sandbox = with_log_directory();
    sandbox.write("logs/app.log.1", "foreign\n", 0o644);
    sandbox.run("flockinit --log-file logs/app.log --log-file-size 1 --log-file-count 2 lock puppet say:1 say:2 say:3 say:4 say:5").is(0, "");
    assert_eq!(log_files(&sandbox).concat(), b"foreign\n3\n4\n5\n");
}

#[test]
fn a_device_may_be_both_the_lock_and_the_log() {
    // This is a dry run, since a real lock on /dev/null would contend with other programs.
    let outcome = Sandbox::new().run("flockinit --dry-run --log-file /dev/null /dev/null puppet");
    assert_eq!(outcome.status, 0, "{outcome:?}");
}

#[test]
fn rotation_keeps_the_mode_owner_and_group() {
    let sandbox = with_log_directory();
    sandbox.write("logs/app.log", "old\n", 0o660);
    if is_root() {
        std::os::unix::fs::chown(sandbox.path("logs/app.log"), Some(1234), Some(5678)).unwrap();
    }
    let ownership =
        || sandbox.path("logs/app.log").metadata().map(|file| (file.mode(), file.uid(), file.gid())).unwrap();
    let before = ownership();
    sandbox.run("flockinit --log-file logs/app.log --log-file-size 1 lock puppet say:new").is(0, "");
    assert_eq!((sandbox.read("logs/app.log").as_str(), ownership()), ("new\n", before));
}

#[test]
fn an_early_unlock_waits_for_a_rotation_that_is_under_way() {
    require!(has_strace(), "strace");
    let (sandbox, port) = (with_log_directory(), free_port());
    let strace = "strace -D -f -b execve -e quiet=all -o trace -e trace=/^rename -e inject=/^rename:delay_exit=300ms";
    let steps = format!("block:TERM listen:127.0.0.1:{port} say:first hold say:second report-until:TERM unlisten hold");
    let mut process = sandbox.start(&format!(
        "{strace} flockinit --unlock-on-port-free {port} --log-file logs/app.log --log-file-size 10 lock puppet {steps}"
    ));
    sandbox.await_content("logs/app.log", "first\n");
    process.release();
    eventually("the log is renamed", || sandbox.list("logs").iter().any(|name| name != "app.log"));
    process.signal(SIGTERM);
    process.stderr.expect("released the lock");
    assert!(sandbox.exists("logs/app.log"));
}

#[test]
fn each_rotation_prunes() {
    let sandbox = with_log_directory();
    let mut process = sandbox.ready("flockinit --log-file logs/app.log --log-file-size 1 --log-file-age 1h --also-stdout lock puppet say:first say:ready hold say:last");
    let first = sandbox.path("logs").join(&sandbox.list("logs")[1]);
    File::open(first).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    process.release();
    assert_eq!(process.status(), 0);
    assert_eq!(log_files(&sandbox).concat(), b"ready\nlast\n");
}

#[test]
fn a_symlink_keeps_leading_to_the_current_log() {
    let sandbox = with_log_directory();
    sandbox.link("link", "logs/app.log");
    sandbox.run("flockinit --log-file link --log-file-size 1 lock puppet say:one say:two").is(0, "");
    assert_eq!((sandbox.read("link").as_str(), log_files(&sandbox).concat()), ("two\n", b"one\ntwo\n".into()));
}

#[test]
fn after_an_early_unlock_nothing_is_rotated() {
    let (sandbox, port) = (with_log_directory(), free_port());
    let steps = format!("block:TERM listen:127.0.0.1:{port} say:ready report-until:TERM unlisten hold lines:100,100");
    let mut process = sandbox.ready(&format!("flockinit --unlock-on-port-free {port} --log-file logs/app.log --log-file-size 100 --also-stdout lock puppet {steps}"));
    process.signal(SIGTERM);
    process.stderr.expect("released the lock");
    process.release();
    assert_eq!(process.status(), 0);
    assert_eq!(log_files(&sandbox), [[b"ready\nsignal 15\n".into(), numbered_lines(100, 100)].concat()]);
}

#[test]
fn a_few_failed_reads_cost_no_line_and_endless_ones_are_reported() {
    require!(has_strace(), "strace");
    let run_failing = |reads: &str| {
        let sandbox = Sandbox::new();
        let outcome = sandbox.run(&format!(
            "strace -f -b execve -e quiet=all -o trace -e inject=read:error=ENOMEM:when={reads} \
             flockinit --log-file log --remap-exit 141 --log-file-size 1Gi lock puppet lines:9000,100"
        ));
        (outcome, sandbox.read("log"))
    };
    let (outcome, log) = run_failing("1..3");
    outcome.is(0, "");
    assert!(log.as_bytes() == numbered_lines(9000, 100));
    run_failing("1+").0.fails(0, &["unable to read the command's output"]);
}

#[test]
fn a_broken_or_closed_stdout_costs_only_the_copy() {
    for setup in ["broken-pipe:1", "close:1"] {
        let sandbox = Sandbox::new();
        sandbox
            .run(&format!(
                "puppet {setup} exec flockinit --log-file log --also-stdout lock puppet lines:9000,100 exit:3"
            ))
            .after("unable to copy the log to stdout")
            .fails(3, &["on stdout lost 9000 lines (900000 bytes)"]);
        assert!(sandbox.read("log").as_bytes() == numbered_lines(9000, 100));
    }
}

fn assert_exit_is_not_held_up(prefix: &str) {
    let sandbox = Sandbox::new();
    let start = format!("{prefix} exec flockinit --drain-timeout 50ms --also-stdout --log-file");
    // The pump takes the first line and blocks, so the rest is still in its pipe at exit.
    sandbox.run(&format!("puppet full-pipe:1 {start} stalled lock puppet say:first lines:500,100 exit:3")).warns(
        3,
        "",
        &["lost 501 lines (50006 bytes)"],
    );
    assert!(sandbox.read("stalled").as_bytes() == [b"first\n".into(), numbered_lines(500, 100)].concat());

    sandbox
        .run(&format!("puppet {start} held -q lock puppet ignore:TERM orphan:1 linger say:last exit:4"))
        .is(4, "last\n");
    assert_eq!(
        sandbox
            .run(&format!(
                "puppet open:1,w,/dev/null {start} noisy other puppet ignore:TERM say:last orphan:1 babble exit:5"
            ))
            .status,
        5
    );
    assert!(sandbox.read("noisy").starts_with("last\n"));
}

#[test]
fn neither_a_stalled_reader_nor_a_leftover_holds_up_the_exit() {
    assert_exit_is_not_held_up("");
}

#[test]
fn neither_a_stalled_reader_nor_a_leftover_holds_up_the_exit_of_pid_1() {
    require!(has_namespaces(), NAMESPACES);
    assert_exit_is_not_held_up("pid-1");
}

#[test]
fn a_stalled_reader_holds_back_no_signal() {
    let sandbox = Sandbox::new();
    let process = sandbox.start("puppet full-pipe:1 copy:1,2 exec flockinit -v --drain-timeout 0 --log-file log --also-stdout lock puppet babble");
    eventually("the pump has started", || fs::metadata(sandbox.path("log")).is_ok_and(|log| log.len() > 0));
    process.signal(SIGTERM);
    assert_eq!(process.status(), 143);
}

#[test]
fn the_pump_survives_signals_to_the_group_and_keeps_the_last_words() {
    let sandbox = Sandbox::new();
    let process = sandbox
        .ready("flockinit --log-file log --also-stdout lock puppet block:all say:ready report-until:TERM say:bye");
    for signal in [libc::SIGALRM, SIGTERM] {
        nix::sys::signal::killpg(
            nix::unistd::Pid::from_raw(process.pid()),
            nix::sys::signal::Signal::try_from(signal).unwrap(),
        )
        .unwrap();
    }
    assert_eq!(process.status(), 0);
    assert!(sandbox.read("log").ends_with("signal 15\nbye\n"));
}

#[test]
fn as_pid_1_a_command_that_opens_its_stderr_afresh_loses_no_line() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    sandbox.write("log", "earlier\n", 0o644);
    let script = "echo first; echo second >/dev/stderr; echo third >/dev/stdout";
    sandbox.run(&format!("puppet pid-1 exec flockinit --log-file log lock /bin/sh -c '{script}'")).is(0, "");
    assert_eq!(sandbox.read("log"), "earlier\nfirst\nsecond\nthird\n");
}

#[test]
fn a_stream_gets_no_pump_so_a_reader_that_pauses_loses_nothing() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    sandbox.write("script", "\"$@\" | { sleep 1.5; wc -c; }", 0o644);
    for options in ["", "--also-stdout --log-file-size 1M"] {
        let line = format!("flockinit --drain-timeout 0.01 --log-file /dev/stdout {options} lock puppet lines:970,100");
        sandbox.run(&format!("/bin/sh script puppet pid-1 exec {line}")).is(0, "97000\n");
    }
}

#[test]
fn what_a_slow_reader_has_not_taken_at_the_exit_is_counted() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "script",
        "{ \"$@\"; touch done; } | { until [ -e done ]; do sleep 0.02; done; rm done; wc -c; }",
        0o644,
    );
    for setup in ["exec flockinit --log-file log", "copy:1,5 open:1,w,copy exec flockinit --log-file /dev/fd/5"] {
        let outcome = sandbox.run(&format!(
            "/bin/sh script puppet {setup} --drain-timeout 0.05 --also-stdout lock puppet lines:970,100"
        ));
        let lost = 97_000 - outcome.stdout.trim().parse::<usize>().unwrap();
        assert!(lost > 0 && outcome.stderr.contains(&format!(" lines ({lost} bytes)")), "{outcome:?}");
    }
}
