use std::time::{Duration, Instant};

use libc::SIGTERM;

use crate::support::*;
use crate::{random, scaled};

#[test]
fn term_during_start_up_is_never_lost() {
    let (sandbox, mut random) = (Sandbox::new(), random(0));
    // A PID 1 that execs gets TERM only if it handles or blocks it, so that command is one that does.
    let forms = [
        ("", "flockinit lock puppet linger"),
        ("", "flockinit -F lock puppet linger"),
        ("", "flockinit -g --log-file log --also-stdout lock puppet linger"),
        ("pid-1", "flockinit lock puppet linger"),
        ("pid-1", "flock lock puppet linger"),
        ("pid-1 block:TERM", "flockinit -F lock puppet report-until:TERM exit:143"),
    ];
    for round in 0..scaled(1500) {
        let (setup, line) = forms[round as usize % forms.len()];
        let mut process = sandbox.ready(&format!("puppet {setup} say:ready hold exec {line}"));
        let wrapper = if setup.is_empty() { process.pid() } else { process.only_child() };
        let released = Instant::now();
        process.release();
        // Sleeping would be too coarse.
        while !sandbox.path("lock").exists() {
            assert!(released.elapsed() < *TIMEOUT);
        }
        let longest = 1 << random.u8(0..11);
        let moment = Instant::now() + Duration::from_micros(random.u64(0..longest));
        while Instant::now() < moment {}
        send_signal(wrapper, SIGTERM);

        assert!([143, -SIGTERM].contains(&process.status()), "{setup} {line}");
        // A command that was left running would keep this open, and hold the lock.
        process.stdout.whole();
        assert!(!sandbox.is_locked("lock"));
        std::fs::remove_file(sandbox.path("lock")).unwrap();
    }
}

/// Random moments would miss a gap that is as short as one system call.
#[test]
fn term_inside_any_system_call_of_a_hand_over_is_never_lost() {
    let mut runs = 0;
    for wrapper in ["flockinit", "flockinit -F", "flockinit -w 1h --log-file log --also-stdout"] {
        let hand_over = |injection: &str, command: &str| {
            let sandbox = Sandbox::new();
            let held = sandbox.hold("lock");
            let process = sandbox.start(&format!("strace -D -o trace {injection} {wrapper} lock puppet {command}"));
            eventually("it waits or ends", || {
                proc::is_queued_for_lock(process.pid()) || process.status_now().is_some()
            });
            drop(held);
            eventually(&format!("{wrapper} ends with {injection}"), || process.status_now().is_some());
            // strace keeps this open until it has written the whole trace.
            process.stderr.whole();
            (process.status(), sandbox.read("trace"))
        };
        let calls_up_to_start = |trace: &str| {
            let mut calls = calls_in(trace);
            let last = |names: &[&str]| calls.iter().rposition(|(name, _)| names.contains(&name.as_str()));
            let start = if wrapper.ends_with("-F") {
                calls.iter().position(|(name, _)| name == "execve")
            } else {
                last(&["clone", "fork"])
            };
            calls.truncate(start.unwrap() + 1);
            calls
        };
        for call @ (name, count) in &calls_up_to_start(&hand_over("", "").1) {
            let (status, trace) = hand_over(&format!("-e inject={name}:signal=TERM:when={count}"), "nap:3000");
            // How often some calls are made depends on the other locks on the machine, and on how soon a child ends.
            if status == 0 && !calls_up_to_start(&trace).contains(call) {
                continue;
            }
            assert!([143, -SIGTERM].contains(&status), "{wrapper}, with TERM in {name} number {count}: {trace}");
            runs += 1;
        }
    }
    println!("{runs} runs, each with TERM inside one call");
}

#[test]
fn a_megabyte_of_arguments_passes_unchanged_in_linear_time() {
    let (sandbox, mut random) = (Sandbox::new(), random(1));
    for line in ["flockinit lock", "flockinit -F --no-lock", "flock lock"] {
        let [quarter, whole] = [25_000, 100_000].map(|count| {
            let arguments: Vec<String> = (0..count).map(|_| format!("--{:08x}", random.u32(..))).collect();
            let timed = |_| {
                let mut command = sandbox.command(&format!("{line} puppet print-args"));
                command.args(&arguments);
                let start = Instant::now();
                let output = command.output().unwrap();
                let took = start.elapsed();
                let (_name, received) = output.stdout.split_at(output.stdout.len() - count * 11);
                assert!(output.status.success() && received == (arguments.join("\0") + "\0").as_bytes());
                took
            };
            (0..5).map(timed).min().unwrap()
        });
        let ratio = whole.as_secs_f64() / quarter.as_secs_f64();
        println!("{line}: four times the arguments take {ratio:.1} times as long");
        assert!(ratio < 8.0, "quadratic growth would give 16");
    }
}
