//! Stop requests, and the timers around them. A timer is only ever checked for coming too early.

use std::time::{Duration, Instant};

use libc::*;

use crate::require;
use crate::support::*;

const DELAY: Duration = Duration::from_millis(150);
const REPORTER: &str = "puppet block:all say:ready report-until:64";

#[test]
fn kill_after_counts_from_any_stop_request() {
    let sandbox = Sandbox::new();
    for (option, signal) in [
        ("", SIGTERM),
        ("", SIGINT),
        ("--rewrite TERM:USR2", SIGTERM),
        ("--rewrite USR2:TERM", SIGUSR2),
        ("--stop-signal WINCH --stop-signal USR1", SIGWINCH),
    ] {
        let mut process = sandbox.ready(&format!("flockinit --kill-after 150ms {option} lock {REPORTER}"));
        process.signal(SIGHUP);
        process.stdout.expect("signal 1\n");
        let asked = Instant::now();
        process.signal(signal);
        process.stderr.expect("outlived --kill-after");
        assert!(asked.elapsed() >= DELAY);
        assert_eq!(process.status(), 137);
    }
}

#[test]
fn more_requests_do_not_restart_kill_after() {
    let sandbox = Sandbox::new();
    let process = sandbox.ready("flockinit --kill-after 150ms lock puppet ignore:TERM say:ready hold");
    eventually("it ends although the requests keep coming", || {
        process.signal(SIGTERM);
        process.status_now() == Some(137)
    });
}

#[test]
fn a_stop_signal_is_forwarded_unchanged_and_ends_a_wait_or_a_pause() {
    let sandbox = Sandbox::new();
    for (option, signal, forwarded) in [
        ("--stop-signal WINCH", SIGWINCH, SIGWINCH),
        ("--stop-signal RTMIN+3", 37, 37),
        ("--stop-signal 34", 34, 34),
        ("--stop-signal SEGV", SIGSEGV, SIGSEGV),
        ("--rewrite USR1:TERM", SIGUSR1, SIGTERM),
        ("--rewrite USR2:INT", SIGUSR2, SIGINT),
    ] {
        let mut holder = sandbox.ready(&format!("flockinit {option} lock {REPORTER}"));
        let waiter = sandbox.waiting(&format!("flockinit {option} lock puppet say:ran"));
        waiter.signal(signal);
        assert_eq!(waiter.status(), 128 + signal, "{option}");
        holder.signal(signal);
        holder.stdout.expect(&format!("signal {forwarded}\n"));
        holder.signal(64);
        assert_eq!(holder.status(), 0);
    }
    let pause = sandbox.start("flockinit --stop-signal USR1 --pause paused");
    eventually("it has the lock", || sandbox.exists("paused"));
    pause.signal(SIGUSR1);
    assert_eq!(pause.status(), 0);
}

#[test]
fn max_runtime_asks_for_a_stop_and_gives_124() {
    let sandbox = Sandbox::new();
    let started = Instant::now();
    let outcome = sandbox.run(
        "puppet block:TERM exec flockinit --max-runtime 150ms --remap-exit 3 lock puppet report-until:TERM exit:3",
    );
    assert!(started.elapsed() >= DELAY);
    outcome.warns(124, "signal 15\n", &["--max-runtime of 0.150s"]);

    let outcome =
        sandbox.run("puppet ignore:TERM exec flockinit --max-runtime 10ms --kill-after 10ms lock puppet hold");
    assert!(outcome.status == 124 && outcome.stderr.contains("outlived --kill-after"));
    for limit in ["1h", "0"] {
        sandbox.run(&format!("flockinit --max-runtime {limit} lock puppet nap:20 exit:3")).is(3, "");
    }
}

#[test]
fn max_runtime_does_not_count_the_wait() {
    let sandbox = Sandbox::new();
    let helper = helper_for("nap:300");
    let mut process = sandbox.start(&format!("flockinit --max-runtime 150ms --run-before '{helper}' lock puppet hold"));
    let started = Instant::now();
    process.stderr.expect("--max-runtime");
    assert!(started.elapsed() >= DELAY * 5 / 2);
}

#[test]
fn stop_delay_holds_back_the_first_request_only() {
    let sandbox = Sandbox::new();
    let mut process = sandbox.ready(&format!("flockinit --stop-delay 150ms lock {REPORTER}"));
    let asked = Instant::now();
    process.signal(SIGTERM);
    process.stdout.expect("signal 15\n");
    assert!(asked.elapsed() >= DELAY);
    drop(process);

    let mut process = sandbox.ready(&format!("flockinit --stop-delay 1h --kill-after 1h other {REPORTER}"));
    process.signal(SIGTERM);
    process.stderr.expect("holding SIGTERM back for 3600.000s");
    for signal in [SIGHUP, SIGINT] {
        process.signal(signal);
        assert_eq!(process.stdout.expect(&format!("signal {signal}\n")), "");
    }
}

#[test]
fn one_stop_request_gives_each_process_one_term() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    sandbox.copy_programs("root");
    // The worker is in the command's group. The loner is not, and the latecomer starts after the request.
    let worker = "child:3 say:ready report-until:CONT say:worker-done";
    let loner = "child:5 new-group copy:2,1 say:ready report-until:TERM say:loner-done";
    let latecomer = "child:3 copy:2,1 report-until:TERM say:late-done";
    for wrapper in ["exec flockinit", "chroot:root exec /init"] {
        let app = if wrapper.contains("chroot") { "/app --puppet" } else { "puppet" };
        let steps = format!("block:TERM,CONT {worker} {loner} hold {latecomer} exit:7");
        let mut process = sandbox.ready(&format!("puppet pid-1 {wrapper} -g --drain-timeout 1h lock {app} {steps}"));
        process.stderr.expect("ready\n");
        send_signal(process.only_child(), SIGTERM);
        process.stdout.expect("signal 15\n");
        process.release();
        let outcome = process.finish();
        assert_eq!((outcome.status, outcome.stdout.as_str()), (7, "ready\nsignal 15\nsignal 18\nworker-done\n"));
        assert!(outcome.stderr.contains("loner-done") && outcome.stderr.contains("late-done"));
    }
}

#[test]
fn kill_after_covers_the_drain() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    let line = "puppet pid-1 exec flockinit --kill-after 150ms --drain-timeout 1h lock puppet block:TERM,64 child:1 report-until:64 say:ready";
    for (last_step, asks_during_drain, status) in [("exit:7", true, 7), ("report-until:TERM", false, 0)] {
        let mut process = sandbox.ready(&format!("{line} {last_step}"));
        if asks_during_drain {
            process.stdout.expect("signal 15\n");
        }
        let asked = Instant::now();
        send_signal(process.only_child(), SIGTERM);
        process.stderr.expect("killing what the command left");
        assert!(asked.elapsed() >= DELAY);
        assert_eq!(process.status(), status);
    }
}

#[test]
fn a_second_request_during_the_drain_reaches_what_is_left() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    let mut process = sandbox
        .start("puppet pid-1 exec flockinit -v --drain-timeout 1h lock puppet block:INT,TERM child:1 report-until:INT");
    process.stdout.expect("signal 15\n");
    send_signal(process.only_child(), SIGTERM);
    process.stderr.expect("the command has already ended");
    send_signal(process.only_child(), SIGINT);
    assert_eq!(process.stdout.expect("signal 2\n"), "");
}

#[test]
fn the_drains_kill_names_a_few_of_many() {
    require!(has_namespaces(), NAMESPACES);
    let line = format!(
        "puppet pid-1 exec flockinit --drain-timeout 0 lock puppet ignore:TERM {}",
        "child:1 linger ".repeat(7)
    );
    let outcome = Sandbox::new().run(&line).after("so we end what it left");
    assert_eq!(outcome.stderr.matches("PID").count(), 5);
    outcome.warns(0, "", &["and 2 more"]);
}

#[test]
fn pid_1_exits_if_it_may_not_kill_its_command() {
    require!(has_namespaces() && is_root() && has_program("setpriv"), "root and setpriv");
    let sandbox = Sandbox::new();
    let command =
        format!("{} --reuid 1000 /bin/sh -c 'echo ready; exec sleep 100'", find_program("setpriv").unwrap().display());
    let start = |options| {
        sandbox.ready(&format!(
            "puppet pid-1 exec setpriv --bounding-set -kill flockinit --kill-after 0.1 {options} lock {command}"
        ))
    };
    let (timed_out, stopped) = (start("--max-runtime 0.5").finish(), start("-g --log-file log --also-stdout"));
    send_signal(stopped.only_child(), libc::SIGTERM);
    for (outcome, status) in [(timed_out, 124), (stopped.finish(), 137)] {
        assert!(outcome.status == status && outcome.stderr.contains("CAP_KILL"), "{outcome:?}");
    }
    assert_eq!((sandbox.is_locked("lock"), sandbox.read("log").as_str()), (false, "ready\n"));
}

#[test]
fn after_a_refused_kill_pid_1_waits_only_if_the_lock_is_its_alone() {
    require!(has_namespaces(), NAMESPACES);
    require!(has_strace(), "strace");
    let sandbox = Sandbox::new();
    for (option, decision) in
        [("-o", "our exit would free the lock too soon"), ("", "so that the kernel kills the command")]
    {
        let line = format!("flockinit {option} --max-runtime 0.05 --kill-after 0.01 lock puppet hold");
        let mut init =
            sandbox.start(&format!("strace -f -o trace -e inject=kill:error=EPERM puppet pid-1 exec {line}"));
        init.stderr.expect(decision);
        init.release();
        assert_eq!(init.status(), 124);
    }
}

#[test]
fn with_close_pid_1_keeps_the_lock_for_as_long_as_what_it_may_not_kill() {
    require!(has_namespaces() && is_root() && has_program("setpriv"), "root and setpriv");
    let sandbox = Sandbox::new();
    for (options, steps, status) in [
        ("--max-runtime 0.3 --kill-after 0.01", "unprivileged hold is-locked:lock", 124),
        ("--drain-timeout 0.01", "unprivileged child:2 hold is-locked:lock exit:3", 3),
    ] {
        let line = format!("flockinit -o --lock-mode 644 {options} lock puppet {steps}");
        let mut init = sandbox.start(&format!("puppet pid-1 exec setpriv --bounding-set -kill {line}"));
        init.stderr.expect("with -o our exit would free the lock too soon");
        init.release();
        init.stdout.expect("locked=true");
        assert_eq!(init.status(), status);
    }
}
