//! No descendant escapes us, and no stranger passes for one.

use libc::*;

use crate::require;
use crate::support::*;

/// Runs a script as PID 1 of a namespace, which ends all that it leaves. `$1` is flockinit, and `$2 $3` the puppet.
fn in_namespace(sandbox: &Sandbox, script: &str) -> Outcome {
    sandbox.write("script", script, 0o644);
    sandbox.run("puppet pid-1 exec /bin/sh script flockinit puppet")
}

#[test]
fn a_stranger_that_gets_the_commands_id_is_left_alone() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    sandbox.write("job", "#!/bin/sh\necho $$ >id; (trap '' TERM; exec sleep 20) & wait", 0o755);
    let script = r#"
        $1 -q --max-runtime 0.3 --drain-timeout 1 lock $PWD/job & wrapper=$!
        until [ -s id ] && read -r id <id && [ ! -e /proc/$id ]; do sleep 0.01; done
        echo $((id - 1)) >/proc/sys/kernel/ns_last_pid
        setsid sh -c 'sleep 2; echo "the stranger has $(($$ - $0)) and $?"' $id &
        wait $wrapper; echo "status $?"; wait"#;
    in_namespace(&sandbox, script).is(0, "status 124\nthe stranger has 0 and 0\n");
}

#[test]
fn max_runtime_frees_the_lock_from_descendants_that_are_hard_to_see() {
    require!(has_namespaces(), NAMESPACES);
    let daemon = helper_for("close:3 orphan:4 new-session nap:100 orphan:1 linger");
    for options in [String::new(), format!("--run-before '{daemon}'"), "--log-file log --also-stdout".to_owned()] {
        for steps in ["orphan:2 new-session linger", "orphan:2 ignore:TERM end-main-thread", "orphan:2 ignore:TERM hop"]
        {
            let script = format!(
                "$1 -q {options} --max-runtime 0.3 --drain-timeout 0.1 lock $2 $3 {steps} linger; echo $?; $2 $3 is-locked:lock"
            );
            let outcome = in_namespace(&Sandbox::new(), &script);
            assert_eq!(outcome.stdout, "124\nlocked=false\n", "{script}");
        }
    }
}

#[test]
fn what_an_earlier_helper_left_is_spared_with_its_own_orphans() {
    let sandbox = Sandbox::new();
    let daemon =
        helper_for("close:3 orphan:8 new-session block:all pid nap:100 orphan:2 pid report-until:64 report-until:64");
    let mut process = sandbox.start(&format!("flockinit --run-before '{daemon}' --max-runtime 0.5 lock puppet linger"));
    let spared = [(); 2].map(|()| process.stdout.pid());
    assert_eq!(process.status(), 124);
    for pid in spared {
        send_signal(pid, 64);
        assert!(!process.stdout.expect("signal 64").contains("signal"));
    }
}

#[test]
fn a_descendant_that_proc_hides_is_ended_and_one_beyond_our_reach_is_reported() {
    require!(has_namespaces() && is_root(), "root");
    let sandbox = Sandbox::new();
    sandbox.copy_programs("bin");
    sandbox.write("lock", "", 0o644);
    let wrapper = "$PWD/bin/init --max-runtime 0.3 --drain-timeout 0.1 lock $PWD/bin/app --puppet";
    let script = format!(
        "$2 $3 hide-processes:2 unprivileged exec {wrapper} orphan:3 undumpable ignore:TERM linger linger 2>&1; $2 $3 is-locked:lock"
    );
    let stdout = in_namespace(&sandbox, &script).stdout;
    assert!(stdout.ends_with("locked=false\n") && !stdout.contains("unable"), "{stdout}");

    let script = format!("setpriv --bounding-set -kill {wrapper} orphan:2 unprivileged linger linger 2>&1");
    let stdout = in_namespace(&sandbox, &script).stdout;
    assert!(stdout.contains("unable to end all that the command started") && stdout.ends_with("(app)\n"), "{stdout}");
}

#[test]
fn status_finds_a_holder_whose_main_thread_has_ended() {
    let sandbox = Sandbox::new();
    let holder = sandbox.ready("flockinit -F lock puppet say:ready end-main-thread");
    eventually("it shows as a zombie", || proc::state(holder.pid()) == Some('Z'));
    let outcome = sandbox.run("flockinit --status lock");
    assert!(outcome.status == 0 && outcome.stdout.contains(&format!("PID {} ", holder.pid())), "{outcome:?}");
}

#[test]
fn pid_1_ends_what_a_try_leaves_and_spares_a_visitors_orphan() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    let helper = helper_for("orphan:2 new-session linger write:trying= await-size:1,go");
    let mut container =
        sandbox.start(&format!("puppet pid-1 exec flockinit --wait-for 'exec:{helper}' lock puppet say:ready hold"));
    let init = container.only_child();
    eventually("a try runs", || sandbox.exists("trying"));
    let visitor = sandbox.start(&format!("puppet join:{init} orphan:1 linger"));
    assert_eq!(visitor.status(), 0);
    sandbox.write("go", "1", 0o644);
    container.stdout.expect("ready");
    assert_eq!(proc::descendants(init).len(), 2, "the command and the visitor's orphan");
}

#[test]
fn a_try_ends_whole_even_if_we_are_killed() {
    let sandbox = Sandbox::new();
    let helper = helper_for("orphan:2 new-session linger write:trying= linger");
    let waiter = sandbox.start(&format!("flockinit --wait-for 'exec:{helper}' lock puppet"));
    eventually("a try runs", || sandbox.exists("trying"));
    let family = proc::descendants(waiter.pid());
    waiter.signal(SIGKILL);
    eventually("nothing is left", || family.iter().all(|&pid| proc::is_gone(pid)));
}

#[test]
fn a_stop_request_and_an_early_unlock_come_before_their_lines_in_the_record() {
    require!(has_strace(), "strace");
    let port = free_port();
    // The record's writes under its own name are `started`, `stopping` and `released`.
    for (stalled_write, is_locked) in [(2, true), (3, false)] {
        let sandbox = Sandbox::new();
        let strace =
            format!("strace -D -o trace -P ~/lock.holder -e inject=write:delay_enter=60s:when={stalled_write}");
        let mut holder = sandbox.ready(&format!(
            "{strace} flockinit --holder a --unlock-on-port-free {port} lock puppet listen:127.0.0.1:{port} block:TERM say:ready report-until:TERM unlisten linger"
        ));
        holder.signal(SIGTERM);
        holder.stdout.expect("signal 15");
        eventually("the lock is as it should be", || sandbox.is_locked("lock") == is_locked);
    }
}
