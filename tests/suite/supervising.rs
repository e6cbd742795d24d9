use libc::*;

use crate::require;
use crate::support::*;

fn assert_every_signal_is_forwarded_once(prefix: &str, target: fn(&Process) -> i32) {
    let sandbox = Sandbox::new();
    let mut process = sandbox.ready(&format!("{prefix} flockinit lock puppet block:all say:ready report-until:64"));
    let supervisor = target(&process);
    for signal in (1..64).filter(|signal| ![SIGKILL, SIGSTOP, SIGCHLD].contains(signal)) {
        send_signal(supervisor, signal);
        assert_eq!(process.stdout.expect(&format!("signal {signal}\n")), "");
    }
    (0..100).for_each(|_| send_signal(supervisor, 34));
    send_signal(supervisor, 64);
    assert_eq!(process.stdout.expect("signal 64\n"), "signal 34\n".repeat(100));
    assert_eq!(process.status(), 0);
}

#[test]
fn every_signal_is_forwarded_once() {
    assert_every_signal_is_forwarded_once("", Process::pid);
}

#[test]
fn every_signal_is_forwarded_once_as_pid_1() {
    require!(has_namespaces(), NAMESPACES);
    assert_every_signal_is_forwarded_once("puppet pid-1 exec", Process::only_child);
}

#[test]
fn we_exit_with_the_commands_status() {
    let sandbox = Sandbox::new();
    for (step, status) in
        [("exit:0", 0), ("exit:42", 42), ("exit:255", 255), ("raise:KILL", 137), ("raise:34", 162), ("raise:64", 192)]
    {
        sandbox.run(&format!("flockinit -q lock puppet {step}")).is(status, "");
        sandbox.run(&format!("puppet ignore:CHLD exec flockinit -q lock puppet {step}")).is(status, "");
    }
}

#[test]
fn term_is_followed_by_cont_if_the_command_is_stopped() {
    for stop in [SIGSTOP, SIGTSTP] {
        let sandbox = Sandbox::new();
        // A session of its own has no terminal, whatever the tests run in.
        let line =
            format!("puppet new-session exec flockinit -g lock puppet block:TERM pid raise:{stop} report-until:TERM");
        let mut process = spawn(&mut sandbox.command(&line));
        let command = process.stdout.pid();
        eventually("the command stops", || proc::state(command) == Some('T'));
        process.signal(SIGTERM);
        process.stdout.expect("signal 15");
        assert_eq!(process.status(), 0);
    }
}

#[test]
fn tstp_stops_both_and_cont_resumes_both() {
    let sandbox = Sandbox::new();
    let mut process = sandbox.ready("flockinit lock puppet say:ready hold exit:3");
    let both = [process.pid(), process.only_child()];
    for _ in 0..20 {
        for (signal, state) in [(SIGTSTP, 'T'), (SIGCONT, 'S')] {
            process.signal(signal);
            eventually("both follow", || both.iter().all(|&pid| proc::state(pid) == Some(state)));
        }
    }
    process.release();
    assert_eq!(process.status(), 3);
}

#[test]
fn a_failure_to_forward_is_a_warning() {
    require!(has_strace(), "strace");
    let sandbox = Sandbox::new();
    let mut process =
        sandbox.ready("strace -o trace -e inject=kill:error=EPERM:when=1 flockinit lock puppet say:ready hold");
    send_signal(process.only_child(), SIGUSR1);
    process.stderr.expect("warning: unable to forward SIGUSR1");
    send_signal(process.only_child(), SIGTERM);
    assert_eq!(process.status(), 143);
}

#[test]
fn orphans_are_reaped_as_pid_1() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    let mut process = sandbox.ready("puppet pid-1 exec flockinit lock puppet orphans:100 say:ready hold exit:3");
    let init = process.only_child();
    eventually("only the command is left", || proc::children(init).len() == 1);
    process.release();
    assert_eq!(process.status(), 3);
}

#[test]
fn an_idle_supervisor_and_a_waiter_never_wake() {
    let sandbox = Sandbox::new();
    let holder =
        sandbox.ready("flockinit -w 10ms --kill-after 10ms --unlock-on-port-free 1 lock puppet say:ready hold");
    let waiter = sandbox.waiting("flockinit -w 1h lock puppet");
    eventually("both sleep", || proc::is_queued_for_lock(waiter.pid()) && proc::state(holder.pid()) == Some('S'));
    let counts = || [holder.pid(), waiter.pid()].map(proc::wake_ups);
    // The supervisor wakes once, just after the start, to close what it inherited.
    std::thread::sleep(std::time::Duration::from_millis(200));
    let before = counts();
    // An absence can only be shown over time. This outlasts the wake-up that other inits have each second.
    std::thread::sleep(std::time::Duration::from_millis(1200));
    assert_eq!(counts(), before);
}

#[test]
fn the_command_inherits_our_signal_state_environment_and_descriptors() {
    let sandbox = Sandbox::new();
    for setup in ["", "ignore:HUP,INT,PIPE,TERM,CHLD,40 block:QUIT,ALRM,CHLD,32,33,34,64 open:7,w,file"] {
        let steps = "puppet signal-state descriptors variable:ODD";
        let expected = sandbox.run(&format!("ODD=a=b puppet {setup} exec {steps}")).stdout;
        for options in ["--no-lock", "-F --no-lock", "-o -w 1h lock", "-g --no-lock"] {
            sandbox.run(&format!("ODD=a=b puppet {setup} exec flockinit {options} {steps}")).is(0, &expected);
        }
    }
}

#[test]
fn a_bad_stderr_ends_nobody_and_its_signals_never_reach_the_command() {
    let sandbox = Sandbox::new();
    for stderr in ["close:2", "broken-pipe:2", "full-pipe:2", "open:2,w,errors limit-file-size:0"] {
        let expected = sandbox.run("puppet block:PIPE,XFSZ exec puppet signal-state").stdout;
        for mode in ["", "-F"] {
            let run = |mask| {
                sandbox.run(&format!("puppet {stderr} {mask} exec flockinit -v {mode} lock puppet signal-state exit:5"))
            };
            assert_eq!(run("").status, 5, "{stderr} {mode}");
            run("block:PIPE,XFSZ").is(5, &expected);
        }
        let process = sandbox
            .ready(&format!("puppet {stderr} exec flockinit -v lock puppet block:all say:ready report-until:64"));
        process.signal(SIGUSR1);
        process.signal(64);
        process.finish().is(0, "ready\nsignal 10\nsignal 64\n");
    }
    assert_eq!(sandbox.read("lock"), "");
}

#[test]
fn listen_pid_names_the_command_only_if_it_named_us() {
    let sandbox = Sandbox::new();
    for mode in ["", "-F"] {
        let mut process = sandbox
            .start(&format!("puppet own-pid-in:LISTEN_PID exec flockinit {mode} lock puppet pid variable:LISTEN_PID"));
        let command = process.stdout.pid();
        process.stdout.expect(&format!("LISTEN_PID={command}\n"));
    }
    let others = "LISTEN_PID=1 WATCHDOG_PID=1 LISTEN_PIDFDID=7";
    sandbox
        .run(&format!(
            "{others} flockinit lock puppet variable:LISTEN_PID variable:WATCHDOG_PID variable:LISTEN_PIDFDID"
        ))
        .is(0, &(others.replace(' ', "\n") + "\n"));
}

#[test]
fn systemds_other_names_for_us_do_not_outlive_the_fork() {
    let sandbox = Sandbox::new();
    let both = "own-pid-in:LISTEN_PID";
    for (name, other, pidfd_id) in [("LISTEN_PID", "", ""), ("WATCHDOG_PID", "", "7"), ("WATCHDOG_PID", both, "")] {
        let setup = format!("LISTEN_PIDFDID=7 puppet {other} own-pid-in:{name}");
        let mut process =
            sandbox.start(&format!("{setup} exec flockinit lock puppet pid variable:{name} variable:LISTEN_PIDFDID"));
        let command = process.stdout.pid();
        process.stdout.expect(&format!("{name}={command}\nLISTEN_PIDFDID={pidfd_id}\n"));
    }
}

#[test]
fn the_supervisor_and_the_pump_leave_the_working_directory() {
    let sandbox = Sandbox::new();
    let steps = "directory chdir:/ say:ready hold say:last";
    let mut process =
        sandbox.ready(&format!("flockinit --log-file log --log-file-size 1 --also-stdout lock puppet {steps}"));
    let is_in_root = |pid| std::fs::read_link(format!("/proc/{pid}/cwd")).unwrap() == std::path::Path::new("/");
    eventually("all have left", || {
        is_in_root(process.pid()) && proc::children(process.pid()).into_iter().all(is_in_root)
    });
    process.release();
    assert!(process.finish().stdout.starts_with(sandbox.path("").to_str().unwrap().trim_end_matches('/')));
    assert_eq!(sandbox.read("log"), "last\n");
}

#[test]
fn a_death_by_a_signal_that_we_did_not_send_is_reported() {
    let sandbox = Sandbox::new();
    sandbox.run("flockinit lock puppet raise:KILL").warns(137, "", &["killed by SIGKILL", "OOM killer"]);
    sandbox.run("flockinit lock puppet raise:USR1").warns(
        138,
        "",
        &["killed by SIGUSR1, which flockinit did not send\n"],
    );
    sandbox.run("flockinit lock puppet raise:PIPE").is(141, "");
    sandbox.run("flockinit lock puppet exit:137").is(137, "");
    for (option, status) in [("", 138), ("--rewrite USR1:USR2", 140)] {
        let process = sandbox.ready(&format!("flockinit {option} lock puppet say:ready hold"));
        process.signal(SIGUSR1);
        process.finish().is(status, "ready\n");
    }
}

#[test]
fn a_signal_to_the_whole_group_is_not_taken_for_a_foreign_one() {
    let sandbox = Sandbox::new();
    let process = sandbox.ready("flockinit lock puppet say:ready hold");
    let command = process.only_child();
    // The supervisor finds the command dead before it takes its own TERM, which comes after CHLD's turn.
    process.signal(SIGSTOP);
    eventually("it stops", || proc::state(process.pid()) == Some('T'));
    [command, process.pid()].into_iter().for_each(|pid| send_signal(pid, SIGRTMIN()));
    eventually("the command dies", || proc::is_gone(command));
    process.signal(SIGCONT);
    process.finish().is(128 + SIGRTMIN(), "ready\n");
}

#[test]
fn a_refusal_to_hand_us_signals_is_reported_once() {
    require!(has_strace(), "strace");
    let sandbox = Sandbox::new();
    let refuse =
        |calls| format!("strace -D -o trace -e inject={calls}:error=EPERM flockinit lock puppet say:ready hold exit:3");
    let mut process = sandbox.ready(&refuse("rt_sigtimedwait"));
    process.stderr.expect("unable to receive signals");
    process.release();
    let outcome = process.finish();
    assert_eq!((outcome.status, outcome.stderr.lines().count()), (3, 1));
}

#[test]
fn a_status_that_cannot_be_had_is_a_failure_and_not_a_hang() {
    require!(has_strace(), "strace");
    let sandbox = Sandbox::new();
    let refuse = |when| {
        sandbox.run(&format!("strace -o trace -e inject=wait4:error=EPERM:when={when} flockinit lock puppet exit:3"))
    };
    refuse("1..20").is(3, "");
    let started = std::time::Instant::now();
    refuse("1+").fails(71, &["unable to wait for the command"]);
    assert!(started.elapsed().as_secs() >= 1, "it tries for a second");
}

fn assert_only_channels_are_closed(sandbox: &Sandbox, setup: &str, rest: &str) {
    let inherited =
        format!("listen:127.0.0.1:{} keep-listener broken-pipe:40 open:41,w,outer open:42,r,.", free_port());
    let process = sandbox.ready(&format!("puppet {inherited} {setup} exec {rest} descriptors say:ready hold"));
    let count =
        |prefix: &str| proc::descriptors(process.pid()).iter().filter(|target| target.starts_with(prefix)).count();
    eventually("only the standard pipes are left", || count("socket:") == 0 && count("pipe:") == 3);
    assert_eq!(count("/"), 3);
    assert_eq!(proc::descriptors(process.only_child()).len(), 8);
}

#[test]
fn the_supervisor_closes_inherited_sockets_and_pipes_but_not_files() {
    assert_only_channels_are_closed(&Sandbox::new(), "", "flockinit lock puppet");
}

#[test]
fn the_supervisor_finds_inherited_sockets_and_pipes_without_proc() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    sandbox.copy_programs("root");
    assert_only_channels_are_closed(&sandbox, "private-mounts chroot:root", "/init /lock /app --puppet");
}

#[test]
fn an_early_answer_to_the_wait_for_signals_loses_none() {
    require!(has_strace(), "strace");
    for error in ["EAGAIN", "EINTR"] {
        let line = format!(
            "strace -D -o trace -e inject=rt_sigtimedwait:error={error}:when=1..50 flockinit lock puppet say:ready hold"
        );
        let sandbox = Sandbox::new();
        let process = sandbox.ready(&line);
        process.signal(SIGTERM);
        process.finish().is(143, "ready\n");
    }
}

#[test]
fn inherited_channels_are_closed_before_the_first_sleep() {
    require!(has_strace(), "strace");
    let sandbox = Sandbox::new();
    sandbox.run("puppet broken-pipe:40 exec strace -o trace flockinit lock puppet nap:50").is(0, "");
    let trace = sandbox.read("trace");
    assert!(trace.find("close(40)").unwrap() < trace.find("rt_sigtimedwait").unwrap(), "{trace}");
}

#[test]
fn a_pause_closes_inherited_sockets_and_pipes() {
    let sandbox = Sandbox::new();
    let process = sandbox.ready("puppet broken-pipe:40 open:41,w,outer say:ready exec flockinit --pause");
    eventually("only the file is left", || proc::descriptors(process.pid()).len() == 4);
    assert!(proc::descriptors(process.pid())[3].ends_with("outer"));
}
