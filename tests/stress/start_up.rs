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
        ("pid-1 block:15", "flockinit -F lock puppet report-until:15 exit:143"),
    ];
    for round in 0..scaled(1500) {
        let (setup, line) = forms[round as usize % forms.len()];
        let mut process = sandbox.ready(&format!("puppet {setup} say:ready hold exec {line}"));
        let wrapper = if setup.is_empty() { process.pid() } else { process.only_child() };
        let released = Instant::now();
        process.release();
        // Sleeping would be too coarse.
        while !sandbox.path("lock").exists() {
            assert!(released.elapsed() < PATIENCE);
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
