use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use libc::SIGKILL;

use crate::support::*;
use crate::{random, scaled};

const CONTENDERS: u64 = 64;
const KINDS: [&str; 6] =
    ["flockinit", "flockinit -F", "flockinit -w 60", "flockinit -w 20ms", "/usr/bin/flock", "/usr/bin/flock -F"];

/// Tries for the lock once. Returns whether it got in, and whether it was killed there.
fn contend(sandbox: &Sandbox, kind: &str, random: &mut fastrand::Rng) -> (bool, bool) {
    let mut child = sandbox
        .command(&format!("{kind} lock puppet is-alone:witness pid hold"))
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let (input, mut output) = (child.stdin.take(), BufReader::new(child.stdout.take().unwrap()));
    let mut lines = output.by_ref().lines().map(Result::unwrap);
    let Some(first) = lines.next() else {
        assert_eq!((kind, child.wait().unwrap().code()), ("flockinit -w 20ms", Some(1)));
        return (false, false);
    };
    assert_eq!(first, "alone=true", "two holders at once");
    let command = lines.next().unwrap().strip_prefix("pid ").unwrap().parse().unwrap();

    // The command lives until its input closes, and the wrapper's id is ours until we reap it.
    let victim = match random.u8(0..8) {
        0 => Some(command),
        1 => Some(child.id() as i32),
        _ => None,
    };
    victim.into_iter().for_each(|pid| send_signal(pid, SIGKILL));
    std::thread::sleep(Duration::from_micros(random.u64(0..if victim.is_some() { 5000 } else { 200 })));
    drop(input);
    let status = child.wait().unwrap();
    assert!(status.success() || victim.is_some(), "{kind}: {status}");
    (true, victim.is_some())
}

#[test]
fn never_two_inside_and_no_waiter_stuck() {
    let (sandbox, goal) = (Sandbox::new(), scaled(10_000));
    let (entries, kills) = (AtomicU64::new(0), AtomicU64::new(0));
    std::thread::scope(|scope| {
        let contender = |index: u64| {
            let mut random = random(index);
            while entries.load(Relaxed) < goal {
                let (entered, killed) = contend(&sandbox, KINDS[random.usize(..KINDS.len())], &mut random);
                entries.fetch_add(entered.into(), Relaxed);
                kills.fetch_add(killed.into(), Relaxed);
            }
        };
        let threads: Vec<_> = (0..CONTENDERS).map(|index| scope.spawn(move || contender(index))).collect();
        let (mut last_count, mut last_progress) = (0, std::time::Instant::now());
        while !threads.iter().all(|thread| thread.is_finished()) {
            std::thread::sleep(Duration::from_millis(100));
            if std::mem::replace(&mut last_count, entries.load(Relaxed)) != last_count {
                last_progress = std::time::Instant::now();
            } else if last_progress.elapsed() > *TIMEOUT {
                proc::descendants(std::process::id() as i32).into_iter().for_each(|pid| send_signal(pid, SIGKILL));
                panic!("the waiters are stuck");
            }
        }
    });
    assert!(!sandbox.is_locked("lock"));
    println!("{entries:?} entries, {kills:?} of them killed");
}
