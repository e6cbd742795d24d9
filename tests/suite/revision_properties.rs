//! Revisions come and go at random, and are killed, stopped and rebooted. A loop restarts them, as the kubelet would.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use libc::{SIGKILL, SIGTERM};

use crate::require;
use crate::revisions::file_with;
use crate::support::*;

/// It notes its revision and the current one, which cannot change while it has the lock, and then serves or fails.
const SERVER: &str = r#"#!/bin/sh
{ read -r _; read -r _ current; } <lock.revision
echo "$1 $current" >>starts
case $2 in
broken) exit 1 ;;
paused) kill -STOP $$ ;;
esac
exec sleep 100
"#;

/// It notes the time of each success, and each failure. A slow server needs two checks, and a flapping one fails every other.
const CHECK: &str = r#"#!/bin/sh
count=$(cat "checks-$1" 2>/dev/null | wc -l)
case $2-$((count % 2))-$count in
unready-* | flapping-1-* | slow-0-0) echo failed >>"checks-$1"; exit 1 ;;
esac
date +%s%3N >>"checks-$1"
"#;
const KINDS: [&str; 8] = ["sound", "sound", "sound", "broken", "unready", "slow", "flapping", "paused"];

struct Node {
    sandbox: Sandbox,
    /// By revision: its line, and its container if that has been started.
    pods: BTreeMap<u64, (String, Option<Process>)>,
}

impl Node {
    fn restart_what_has_ended(&mut self) {
        for (line, container) in self.pods.values_mut() {
            if container.as_ref().is_none_or(|container| container.status_now().is_some()) {
                *container = Some(self.sandbox.start(line));
            }
        }
    }

    /// Each start's revision, and the revision that was current then.
    fn starts(&self) -> Vec<(u64, u64)> {
        let pair = |line: &str| line.split_once(' ').map(|(one, other)| (one.parse().unwrap(), other.parse().unwrap()));
        self.sandbox.read("starts").lines().filter_map(pair).collect()
    }

    fn current(&self) -> Option<u64> {
        let file = std::fs::read_to_string(self.sandbox.path("lock.revision")).ok()?;
        Some(file.lines().nth(1).unwrap().strip_prefix("current ").unwrap().parse().unwrap())
    }

    fn signal(&self, revision: u64, signal: i32) {
        let Some((_, Some(container))) = self.pods.get(&revision) else { return };
        for init in proc::children(container.pid()) {
            // It may have ended by itself just now. Its parent is ours, and is still there to keep the id.
            let _ = nix::sys::signal::kill(
                nix::unistd::Pid::from_raw(init),
                nix::sys::signal::Signal::try_from(signal).ok(),
            );
        }
    }

    /// Whatever holds the lock now, the current revision gets it next, unless a higher one passes its trial.
    fn await_current(&mut self) {
        let Some(current) = self.current().filter(|current| self.pods.contains_key(current)) else { return };
        let earlier = self.starts().len();
        self.signal(current, SIGKILL);
        eventually(&format!("revision {current} runs"), || {
            self.restart_what_has_ended();
            self.current() > Some(current)
                || self.starts()[earlier..].iter().any(|&(revision, _)| revision == current)
                || {
                    // It may not have had a process to kill yet.
                    self.starts().last().is_some_and(|&(revision, _)| revision == current)
                        && self.sandbox.is_locked("lock")
                }
        });
    }
}

#[test]
fn none_is_current_without_its_ready_time_none_below_runs_and_the_current_one_always_comes_to_run() {
    require!(has_disk(), DISK);
    require!(has_namespaces(), NAMESPACES);
    let (mut random, mut node) = (Rng::with_seed(1), Node { sandbox: Sandbox::on_disk(), pods: BTreeMap::new() });
    node.sandbox.write("server", SERVER, 0o755);
    node.sandbox.write("starts", "", 0o644);
    node.sandbox.write("check", CHECK, 0o755);
    // The first revision needs no trial, so it is given here.
    node.sandbox.write("lock.revision", file_with(1, 1), 0o644);
    let (mut highest, mut currents, mut trials) = (1, Vec::new(), BTreeMap::new());
    for _ in 0..250 {
        let chosen = random.choice(node.pods.keys().copied().collect::<Vec<_>>()).unwrap_or(0);
        match random.u8(..10) {
            0..3 if node.pods.len() < 5 => {
                highest += 1;
                let (trial, kind) = (random.choice([0, 40, 40, 150]).unwrap(), random.choice(KINDS).unwrap());
                let timeout = if kind == "slow" { "2s" } else { "400ms" };
                let options =
                    format!("--trial {trial}ms --ready 'exec:~/check {highest} {kind}' --ready-timeout {timeout}");
                let line = format!(
                    "puppet pid-1 exec flockinit --revision {highest} {options} lock ~/server {highest} {kind}"
                );
                trials.insert(highest, (trial, kind));
                node.pods.insert(highest, (line, None));
            }
            0..4 => drop(node.pods.remove(&chosen)),
            4 => node.signal(chosen, SIGKILL),
            5..7 => node.signal(node.starts().last().map_or(chosen, |&(revision, _)| revision), SIGTERM),
            7 => node.pods.values_mut().for_each(|(_, container)| *container = None),
            _ => node.await_current(),
        }
        node.restart_what_has_ended();
        std::thread::sleep(Duration::from_millis(random.u64(..40)));
        currents.extend(node.current());
    }
    node.pods.clear();
    let starts = node.starts();
    assert!(starts.iter().all(|(revision, current)| revision >= current), "{starts:?}");
    assert!(starts.is_sorted_by_key(|(_, current)| *current) && currents.is_sorted(), "{starts:?}");
    currents.dedup();
    let tried =
        currents.iter().filter_map(|revision| Some((revision, trials.get(revision).filter(|(trial, _)| *trial > 0)?)));
    assert!(tried.clone().count() > 1, "{currents:?}");
    for (revision, &(trial, kind)) in tried {
        let checks = node.sandbox.read(&format!("checks-{revision}"));
        let unbroken = Vec::from_iter(checks.lines().rev().map_while(|line| line.parse::<u64>().ok()));
        assert!(["sound", "slow"].contains(&kind), "revision {revision} is {kind}");
        assert!(unbroken[0] - unbroken[unbroken.len() - 1] >= trial, "revision {revision}: {checks}");
    }
    assert!(currents.len() > 5 && starts.iter().any(|(revision, current)| revision > current), "{starts:?}");
}
