use libc::*;

use crate::require;
use crate::support::*;

#[test]
fn only_with_signal_group_do_signals_reach_the_commands_children() {
    let sandbox = Sandbox::new();
    for (option, is_group) in [("-g", true), ("", false)] {
        let steps = "group block:USR1,USR2 child:2 pid report-until:USR2 copy:2,1 report-until:USR1 hold";
        let mut process = sandbox.start(&format!("flockinit {option} lock puppet {steps}"));
        process.stdout.expect(&format!("leader={is_group}"));
        let child = process.stdout.pid();
        process.signal(SIGUSR1);
        process.stderr.expect("signal 10\n");
        send_signal(child, SIGUSR2);
        assert_eq!(process.stdout.expect("signal 12\n"), if is_group { "signal 10\n" } else { "" });
        process.release();
        assert_eq!(process.status(), 0);
    }
}

#[test]
fn a_subreaper_adopts_and_reaps_orphans() {
    let sandbox = Sandbox::new();
    let mut process = sandbox.start("flockinit --subreaper lock puppet orphan:2 pid linger hold");
    let orphan = process.stdout.pid();
    eventually("it is adopted", || proc::children(process.pid()).contains(&orphan));
    send_signal(orphan, SIGKILL);
    eventually("it is reaped", || proc::state(orphan).is_none());
}

#[test]
fn a_refused_optional_feature_is_a_warning() {
    require!(has_strace(), "strace");
    for option in ["--subreaper", "--parent-death-signal=TERM"] {
        let outcome = Sandbox::new()
            .run(&format!("strace -o trace -e inject=prctl:error=EINVAL flockinit {option} lock puppet exit:3"));
        outcome.fails(3, &["warning", option.split('=').next().unwrap()]);
    }
}

#[test]
fn the_parents_death_acts_as_the_chosen_signal() {
    let sandbox = Sandbox::new();
    let mut parent = sandbox.ready("puppet parent:1 hold exec flockinit --parent-death-signal rtmin+1 lock puppet block:35 say:ready report-until:35");
    parent.release();
    parent.stdout.expect("signal 35");

    let _held = sandbox.hold("other");
    let mut parent = sandbox.waiting("puppet parent:1 hold exec flockinit --parent-death-signal TERM other puppet");
    let waiter = parent.only_child();
    parent.release();
    eventually("the wait ends", || proc::is_gone(waiter));
}

#[test]
fn signals_are_rewritten_once_or_dropped() {
    let sandbox = Sandbox::new();
    let rules = "--rewrite hup:usr1 --rewrite SIGHUP:12 --rewrite USR2:INT --rewrite 15:0 --rewrite RTMAX-1:rtmin --kill-after 0";
    let mut process = sandbox.ready(&format!("flockinit {rules} lock puppet block:all say:ready report-until:34"));
    process.signal(SIGHUP);
    process.stdout.expect("signal 12\n");
    process.signal(SIGTERM);
    process.signal(63);
    process.finish().is(0, "ready\nsignal 12\nsignal 34\n");
}

#[test]
fn remap_exit_covers_the_commands_statuses_but_not_ours() {
    let sandbox = Sandbox::new();
    let run = |command| {
        sandbox.run(&format!("flockinit --remap-exit 3 --remap-exit 143 --remap-exit 127 lock {command}")).status
    };
    assert_eq!(["puppet exit:3", "puppet raise:TERM", "puppet exit:4", "/absent"].map(run), [0, 0, 4, 127]);
}

#[test]
fn pause_holds_its_lock_until_term_or_int() {
    let sandbox = Sandbox::new();
    for signal in [SIGTERM, SIGINT] {
        let held = sandbox.hold("lock");
        let pause = sandbox.waiting("flockinit --pause lock");
        drop(held);
        eventually("it has started", || !proc::status_field(pause.pid(), "Name").unwrap().contains(':'));
        assert!(sandbox.is_locked("lock"));
        pause.signal(SIGHUP);
        pause.signal(signal);
        assert_eq!(pause.status(), 0);
        assert!(!sandbox.is_locked("lock"));
    }
}

#[test]
fn pause_reaps_as_a_pods_sandbox() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    let pause = sandbox.start("puppet pid-1 exec flockinit --pause");
    let init = pause.only_child();
    eventually("it has started", || std::fs::read_link(format!("/proc/{init}/exe")).is_ok_and(|path| path == binary()));
    sandbox.run(&format!("puppet join:{init} orphans:20 say:done")).is(0, "done\n");
    eventually("all are reaped", || proc::children(init).is_empty());
    send_signal(init, SIGTERM);
    pause.finish().is(0, "");
}
