//! What flockinit ends, it ends with its descendants, as timeout(1) does.

use libc::*;

use crate::require;
use crate::support::*;

/// Scripts that leave a process with the lock: plainly, in a session of its own, and deaf to TERM.
const JOBS: [&str; 4] = [
    "sleep 100 & echo ready; wait",
    "trap 'exit 3' TERM; echo ready; sleep 100",
    "(setsid sleep 100 &); echo ready; sleep 100",
    "(trap '' TERM; echo ready; exec sleep 100) & wait",
];

fn sandbox_with(job: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("job", format!("#!/bin/sh\nexec 2>/dev/null\n{job}\n"), 0o755);
    sandbox
}

#[test]
fn max_runtime_frees_the_lock_as_timeout_does() {
    for (index, job) in JOBS.iter().enumerate() {
        // timeout(1) signals only its own group, and exits as soon as the command has.
        let oracle = (index < 2).then_some("flock -n lock timeout --kill-after 0.2 0.3");
        let ours = ["", "-g", "--log-file log --also-stdout"]
            .map(|mode| format!("flockinit -n {mode} --max-runtime 0.3 --kill-after 0.2 lock"));
        for line in ours.iter().map(String::as_str).chain(oracle) {
            let sandbox = sandbox_with(job);
            let process = sandbox.start(&format!("{line} ~/job"));
            assert_eq!(process.status(), 124, "{line}: {job}");
            if Some(line) == oracle {
                eventually("the lock is free", || !sandbox.is_locked("lock"));
            }
            assert!(!sandbox.is_locked("lock"), "{line}: {job}");
        }
    }
}

#[test]
fn the_limit_stands_after_a_signal_that_the_command_survives() {
    for line in ["flockinit --max-runtime 0.5 lock", "flockinit --stop-delay 1h --max-runtime 0.5 lock", "timeout 0.5"]
    {
        let process = Sandbox::new().ready(&format!("{line} puppet ignore:INT say:ready linger"));
        // timeout(1) dies of a signal that comes before it has noted its child's id.
        eventually("it waits", || proc::state(process.pid()) == Some('S'));
        process.signal(SIGINT);
        assert_eq!(process.status(), 124, "{line}");
    }
}

#[test]
fn kill_after_kills_the_descendants_too() {
    let sandbox = sandbox_with("trap '' TERM; (setsid sleep 100 &); sleep 100 & echo ready; wait");
    let process = sandbox.ready("flockinit --kill-after 50ms lock ~/job");
    process.signal(SIGTERM);
    assert_eq!((process.status(), sandbox.is_locked("lock")), (137, false));
}

#[test]
fn a_script_is_ended_before_its_children_so_that_it_cannot_go_on() {
    require!(has_strace(), "strace");
    for (trap, line, status) in [
        (":", "--max-runtime 0.3 lock ~/job", 124),
        ("trap '' TERM", "--max-runtime 0.3 --kill-after 50ms lock ~/job", 124),
        (":", "-w 0.3 --run-before ~/job lock puppet", 1),
    ] {
        let sandbox = sandbox_with(&format!("{trap}; (sleep 100; echo inner); echo outer"));
        let outcome = sandbox.run(&format!("strace -o trace -e inject=kill:delay_exit=50ms flockinit {line}"));
        assert_eq!((outcome.status, outcome.stdout.as_str()), (status, ""), "{line}");
    }
}

#[test]
fn a_helper_is_ended_whole_by_the_timeout_and_by_a_stop_request() {
    for job in JOBS {
        let sandbox = sandbox_with(job);
        let process = sandbox.start("flockinit -w 0.3 --run-before ~/job lock puppet");
        assert_eq!((process.status(), sandbox.is_locked("lock")), (1, false), "{job}");
        let process = sandbox.ready("flockinit -g --kill-after 0.2 --run-before ~/job lock puppet");
        process.signal(SIGTERM);
        assert_eq!((process.status(), sandbox.is_locked("lock")), (143, false), "{job}");
    }
}

#[test]
fn a_descendant_gets_one_term_and_time_to_act_on_it() {
    let steps = "block:TERM child:4 say:ready report-until:TERM nap:100 say:tidied report-until:TERM";
    let sandbox = Sandbox::new();
    let process = sandbox.ready(&format!("flockinit --run-before '{}' lock puppet", helper_for(steps)));
    process.signal(SIGTERM);
    assert!(process.finish().stdout.ends_with("tidied\n"));
    let counter = "trap 'echo term' TERM; i=0; while [ $i -lt 8 ]; do sleep 0.1 & wait; i=$((i+1)); done; echo done";
    let sandbox = sandbox_with(&format!("({counter}) & wait"));
    sandbox.run("flockinit --max-runtime 0.3 lock ~/job").warns(124, "term\ndone\n", &["--max-runtime"]);
    // This command outlasts TERM, so it ends only if its child gets one at the same time.
    let sandbox = sandbox_with("trap : TERM; setsid sleep 100; echo child ended with $?");
    for mode in ["", "-g"] {
        let outcome = sandbox.run(&format!("flockinit {mode} --max-runtime 0.3 lock ~/job"));
        outcome.warns(124, "child ended with 143\n", &["--max-runtime"]);
    }
}

#[test]
fn a_descendant_gets_term_in_a_group_that_the_command_made() {
    let sandbox = sandbox_with("trap : TERM; sleep 100; echo child ended with $?");
    let outcome = sandbox.run("flockinit --max-runtime 0.3 lock puppet new-group exec ~/job");
    outcome.warns(124, "child ended with 143\n", &["--max-runtime"]);
}

#[test]
fn a_process_that_we_did_not_start_is_never_signalled() {
    // The stranger is our child by inheritance, and leaves an orphan while we run.
    let stranger = "child:6 block:all nap:100 orphan:2 pid report-until:64 report-until:64";
    for line in ["--max-runtime 0.4 lock ~/job", "-w 0.4 --run-before ~/job lock puppet"] {
        let sandbox = sandbox_with(JOBS[0]);
        let mut process = sandbox.start(&format!("puppet {stranger} exec flockinit {line}"));
        let orphan = process.stdout.pid();
        process.status();
        assert!(!sandbox.is_locked("lock"));
        send_signal(orphan, 64);
        assert!(!process.stdout.expect("signal 64").contains("signal"));
    }
}

#[test]
fn a_command_that_exits_by_itself_keeps_what_it_left() {
    let sandbox = sandbox_with("sleep 100 &");
    let process = sandbox.start("flockinit --max-runtime 1h --kill-after 1ms lock ~/job");
    assert_eq!((process.status(), sandbox.is_locked("lock")), (0, true));
}

#[test]
fn a_child_that_we_inherited_is_left_for_the_command_to_reap() {
    let line = format!("flockinit -F --run-before '{}' lock puppet say:ready hold", helper_for("nap:50"));
    let process = Sandbox::new().ready(&format!("puppet child:1 exit:5 exec {line}"));
    assert_eq!(proc::children(process.pid()).len(), 1);
}

#[test]
fn a_command_that_we_become_adopts_orphans_only_if_we_did() {
    for (setup, adopts) in [("", false), ("puppet subreaper exec", true)] {
        let sandbox = sandbox_with("(sleep 100 & echo pid $!); echo ready; read -r _");
        let mut process = sandbox.start(&format!("{setup} flockinit -F --run-before /bin/true lock ~/job"));
        let orphan = process.stdout.pid();
        process.stdout.expect("ready");
        assert_eq!(proc::children(process.pid()), if adopts { vec![orphan] } else { vec![] }, "{setup}");
    }
}

#[test]
fn with_proc_what_we_may_have_to_end_stays_in_our_group() {
    let line =
        format!("puppet new-session exec flockinit --max-runtime 1h --run-before '{}' lock", helper_for("group"));
    // A group's leader cannot start a session.
    let outcome = spawn(&mut Sandbox::new().command(&format!("{line} puppet group"))).finish();
    outcome.is(0, &"leader=false foreground=false\n".repeat(2));
}

#[test]
fn descendants_end_as_pid_1_and_without_proc() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    sandbox.copy_programs("root");
    let job = "/app --puppet child:1 linger linger";
    for setup in ["pid-1", "pid-1 chroot:root", "private-mounts chroot:root"] {
        let root = if setup.contains("chroot") { "" } else { "~/root" };
        for (line, status) in [
            (format!("--max-runtime 0.2 {root}/lock {root}{job}"), 124),
            (format!("-w 0.2 --run-before '{root}{job}' {root}/lock {root}/app"), 1),
        ] {
            let process = sandbox.start(&format!("puppet {setup} exec {root}/init {line}"));
            assert_eq!((process.status(), sandbox.is_locked("root/lock")), (status, false), "{setup}: {line}");
        }
    }
}
