use libc::*;

use crate::require;
use crate::support::*;

const LEFT: &str = "the command has exited, so we end what it left: PID 4 (suite";

#[test]
fn pid_1_keeps_the_lock_until_what_it_told_to_stop_is_gone() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    let leftover = "orphan:3 report-until:TERM hold say:bye";
    let mut process = sandbox
        .start(&format!("puppet pid-1 exec flockinit -o --drain-timeout 1h lock puppet block:TERM {leftover} exit:7"));
    process.stdout.expect("signal 15");
    assert!(sandbox.is_locked("lock"));
    process.release();
    process.finish().warns(7, "signal 15\nbye\n", &[LEFT]);
}

#[test]
fn a_stopped_leftover_is_continued() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    let mut process = sandbox.start(
        "puppet pid-1 exec flockinit --drain-timeout 1h lock puppet block:TERM orphan:2 raise:STOP report-until:TERM hold",
    );
    eventually("the leftover stops", || {
        proc::descendants(process.pid()).into_iter().any(|pid| proc::state(pid) == Some('T'))
    });
    process.release();
    process.finish().warns(0, "signal 15\n", &[LEFT]);
}

#[test]
fn what_ignores_term_is_killed_after_the_drain_timeout() {
    require!(has_namespaces(), NAMESPACES);
    let line = "puppet pid-1 exec flockinit --drain-timeout 50ms lock puppet ignore:TERM orphan:1 linger exit:7";
    Sandbox::new().run(line).after(LEFT).warns(7, "", &["killing what the command left", "PID 4 (suite"]);
}

#[test]
fn five_killed_leftovers_are_named_and_the_rest_are_counted() {
    require!(has_namespaces(), NAMESPACES);
    for (count, ending) in [(5, ")\n"), (7, ") and 2 more\n")] {
        let orphans = "orphan:1 linger ".repeat(count);
        let line = format!("puppet pid-1 exec flockinit --drain-timeout 50ms lock puppet ignore:TERM {orphans}");
        let stderr = Sandbox::new().run(&line).after(LEFT).stderr;
        assert!(stderr.matches("PID ").count() == 5 && stderr.ends_with(ending), "{stderr}");
    }
}

#[test]
fn a_process_that_entered_the_namespace_is_waited_for_too() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    let mut init = sandbox.ready("puppet pid-1 exec flockinit --drain-timeout 1h lock puppet say:ready hold exit:7");
    let mut visitor = sandbox
        .ready(&format!("puppet join:{} block:TERM say:ready report-until:TERM hold say:bye", init.only_child()));
    init.release();
    visitor.stdout.expect("signal 15");
    visitor.release();
    visitor.stdout.expect("bye");
    assert_eq!(init.status(), 7);
}

#[test]
fn when_not_pid_1_no_other_process_is_signalled() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    let init = sandbox.ready("puppet pid-1 say:ready hold");
    let join = format!("puppet join:{}", init.only_child());
    let sibling = sandbox.ready(&format!("{join} block:all say:ready report-until:64"));
    sandbox.run(&format!("{join} exec flockinit --subreaper -g --drain-timeout 0 lock puppet say:ran")).is(0, "ran\n");
    // After a TERM for the group, those that have not had one are signalled one by one.
    sandbox.link("dumb-init", binary());
    let stopped = sandbox.ready(&format!("{join} exec ~/dumb-init puppet say:ready hold"));
    send_signal(stopped.only_child(), SIGTERM);
    stopped.finish().is(0, "ready\n");
    send_signal(sibling.only_child(), SIGRTMAX());
    sibling.finish().is(0, "ready\nsignal 64\n");
}

#[test]
fn another_signal_to_the_group_does_not_stand_in_for_term() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    let steps = "block:USR1,TERM child:1 report-until:TERM say:ready report-until:USR1";
    let process = sandbox.ready(&format!("puppet pid-1 exec flockinit -g --drain-timeout 1h lock puppet {steps}"));
    send_signal(process.only_child(), libc::SIGUSR1);
    assert!(process.finish().stdout.contains("signal 15"));
}

#[test]
fn a_term_that_cannot_be_sent_to_what_is_left_is_a_warning() {
    require!(has_strace(), "strace");
    let sandbox = Sandbox::new();
    sandbox.link("dumb-init", binary());
    let outcome = sandbox.run("strace -o trace -e inject=kill:error=EPERM:when=1 ~/dumb-init puppet exit:3");
    outcome.warns(3, "", &["a process may still be running", "SIGTERM"]);
}
