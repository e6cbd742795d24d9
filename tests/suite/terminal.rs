//! Job control, on a real pseudo-terminal.

use libc::*;

use crate::require;
use crate::support::*;

const CTRL_C: &str = "\x03";
const CTRL_BACKSLASH: &str = "\x1c";
const CTRL_Z: &str = "\x1a";

#[test]
fn ctrl_c_reaches_the_command_once() {
    for (option, forwarded) in [("", 0), ("-g", 0), ("--rewrite INT:USR1", 1)] {
        let sandbox = Sandbox::new();
        let mut session = Session::start(
            &sandbox,
            &format!("exec flockinit -v {option} lock puppet block:INT,USR1,64 group report-until:64"),
            None,
        );
        session.expect("foreground=true");
        // One that comes just after the fork is forwarded in any case.
        session.process.stderr.expect("started");
        session.press(CTRL_C);
        session.expect("signal 2\n");
        session.process.signal(64);
        let outcome = session.process.finish();
        // Two INTs can merge in the command, so count what was sent as well, less the final signal.
        assert_eq!(
            (outcome.stdout.matches("signal 2\n").count(), outcome.stderr.matches("sent SIG").count() - 1),
            (1, forwarded),
            "{option}"
        );
    }
}

#[test]
fn quit_and_a_new_window_size_reach_the_command_once() {
    let sandbox = Sandbox::new();
    let mut session =
        Session::start(&sandbox, "exec flockinit -v lock puppet block:QUIT,WINCH,64 say:ready report-until:64", None);
    session.process.stderr.expect("started");
    session.expect("ready");
    session.press(CTRL_BACKSLASH);
    session.expect("signal 3\n");
    session.resize();
    session.expect("signal 28\n");
    session.process.signal(64);
    assert_eq!(session.process.finish().stderr.matches("sent SIG").count(), 1);
}

#[test]
fn a_ctrl_c_from_before_the_fork_is_forwarded() {
    require!(has_strace(), "strace");
    let sandbox = Sandbox::new();
    let strace = "strace -DD -o trace -e trace=pipe2 -e inject=pipe2:delay_exit=300ms:when=1";
    let mut session = Session::start(&sandbox, &format!("exec {strace} flockinit lock puppet linger"), None);
    eventually("it is about to fork", || {
        std::fs::read_to_string(sandbox.path("trace")).is_ok_and(|trace| trace.contains("pipe2"))
    });
    session.press(CTRL_C);
    assert_eq!(session.process.status(), 130);
}

#[test]
fn ctrl_z_stops_the_whole_job_when_the_command_has_its_own_group() {
    let line = r#""$init" -g lock "$app" --puppet hold say:ready hold say:done"#;
    for job in [format!("{line} | cat"), format!(r#"export init app; /bin/sh -c '{line}; true'"#)] {
        let sandbox = Sandbox::new();
        let mut session =
            Session::shell(&sandbox, &format!(r#"{job}; echo "stopped $?"; fg >/dev/null; echo "ended $?""#));
        // The shell hands out the terminal as it starts each part of a pipeline, so let it finish that.
        let shell = session.process.pid();
        eventually("the job has started", || {
            proc::descendants(shell).len() == 3
                && proc::descendants(shell).iter().all(|&pid| proc::state(pid) == Some('S'))
        });
        session.press("\n");
        session.expect("ready");
        session.press(CTRL_Z);
        session.expect(&format!("stopped {}", 128 + SIGTSTP));
        session.press("\n");
        session.expect("done\nended 0");
    }
}

#[test]
fn a_ctrl_c_that_only_the_commands_group_got_starts_kill_after() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    let steps = "orphan:3 ignore:INT,TERM say:ready linger linger";
    let mut session = Session::start(
        &sandbox,
        &format!("pid-1 exec flockinit -g --kill-after 50ms --drain-timeout 1h lock puppet {steps}"),
        None,
    );
    session.expect("ready");
    session.press(CTRL_C);
    session.process.finish().warns(130, "ready\n", &["killing what the command left"]);
}

#[test]
fn dumb_inits_session_gets_the_terminal_and_no_hang_up() {
    let sandbox = Sandbox::new();
    sandbox.link("dumb-init", binary());
    let mut session =
        Session::start(&sandbox, "exec ~/dumb-init puppet block:HUP,INT,CONT session group report-until:INT", None);
    session.expect("session=true\nleader=true foreground=true\n");
    session.press(CTRL_C);
    assert_eq!(session.expect("signal 2\n"), "");
}

#[test]
fn ctrl_c_reaches_a_helper_once() {
    let sandbox = Sandbox::new();
    let helper = helper_for("block:INT,TERM say:ready report-until:TERM");
    let mut session =
        Session::start(&sandbox, &format!("exec flockinit --run-before '{helper}' lock puppet say:ran"), None);
    session.expect("ready");
    session.press(CTRL_C);
    session.expect("signal 2\n");
    session.process.signal(SIGTERM);
    session.process.finish().is(130, "ready\nsignal 2\nsignal 15\n");
}

#[test]
fn ctrl_z_and_fg_work() {
    for (option, steps) in [("", ""), ("-g", ""), ("", "block:TSTP say:armed report-until:TSTP raise:STOP")] {
        let sandbox = Sandbox::new();
        let script = format!(
            r#""$init" {option} lock "$app" --puppet pid {steps} hold group exit:7; echo "stopped $?"; read -r _; fg >/dev/null; echo "ended $?""#
        );
        let mut session = Session::shell(&sandbox, &script);
        let command = session.process.stdout.pid();
        if !steps.is_empty() {
            session.expect("armed");
        }
        session.press(CTRL_Z);
        session.expect(&format!("stopped {}", 128 + SIGTSTP));
        assert_eq!(proc::state(command), Some('T'));
        session.press("\n\n");
        session.expect("foreground=true\nended 7");
    }
}

#[test]
fn a_background_job_gets_the_terminal_only_after_fg() {
    let sandbox = Sandbox::new();
    let mut session = Session::shell(
        &sandbox,
        r#""$init" -g lock "$app" --puppet group hold group & read -r _; fg >/dev/null; echo "ended $?""#,
    );
    session.expect("leader=true foreground=false");
    let supervisor = session.process.only_child();
    eventually("reading the terminal stops the job", || proc::state(supervisor) == Some('T'));
    session.press("\n\n");
    session.expect("foreground=true\nended 0");
}

#[test]
fn the_terminal_comes_back_after_a_command_with_its_own_group() {
    let sandbox = Sandbox::new();
    sandbox.write("text", "not a program", 0o755);
    let mut session = Session::shell(
        &sandbox,
        r#"set +m; "$init" -g lock "$app" --puppet; "$init" -g lock "$PWD/text"; "$app" --puppet group"#,
    );
    session.expect("foreground=true");
}

#[test]
fn the_supervisor_does_not_stop_unless_job_control_stopped_the_command() {
    let sandbox = Sandbox::new();
    let script = r#""$init" lock "$app" --puppet block:USR1 pid raise:STOP report-until:USR1; echo "ended $?""#;
    let mut session = Session::shell(&sandbox, script);
    let command = session.process.stdout.pid();
    eventually("the command stops", || proc::state(command) == Some('T'));
    send_signal(session.process.only_child(), SIGTERM);
    session.expect("ended 143");
}

#[test]
fn a_command_that_ignores_ctrl_z_keeps_its_supervisor_running() {
    let sandbox = Sandbox::new();
    let mut session = Session::shell(
        &sandbox,
        r#""$init" lock "$app" --puppet block:TSTP say:ready report-until:TSTP hold; echo "ended $?""#,
    );
    session.expect("ready");
    session.press(CTRL_Z);
    session.expect("signal 20");
    session.press("\n");
    session.expect("ended 0");
}

#[test]
fn ctrl_z_does_not_strand_the_command_of_pid_1() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    let mut session =
        Session::start(&sandbox, "pid-1 exec flockinit -g lock puppet block:CONT say:ready report-until:CONT", None);
    session.expect("ready");
    session.press(CTRL_Z);
    session.expect("signal 18");
}

#[test]
fn a_hang_up_reaches_the_command() {
    for option in ["", "-g"] {
        let sandbox = Sandbox::new();
        let mut session = Session::start(
            &sandbox,
            &format!("exec flockinit {option} lock puppet block:HUP say:ready report-until:HUP exit:7"),
            None,
        );
        session.expect("ready");
        drop(session.keyboard);
        session.process.finish().is(7, "ready\nsignal 1\n");
    }
}

#[test]
fn a_hang_up_that_the_whole_group_got_is_not_forwarded() {
    let sandbox = Sandbox::new();
    let line = "parent:1 hold exec flockinit -v lock puppet block:HUP,CONT say:ready report-until:HUP nap:100";
    let mut session = Session::start(&sandbox, line, None);
    session.process.stderr.expect("started");
    session.expect("ready");
    // The session's leader exits.
    session.press("\n");
    session.expect("signal 1\n");
    assert!(!session.process.stderr.expect("the command ended").contains("SIGHUP"));
}

#[test]
fn a_tstp_that_is_sent_to_us_leaves_the_rest_of_the_pipeline_running() {
    let sandbox = Sandbox::new();
    let mut session = Session::shell(&sandbox, r#""$init" -g lock "$app" --puppet pid linger | cat"#);
    let command = session.process.stdout.pid();
    let supervisor: i32 = proc::status_field(command, "PPid").unwrap().parse().unwrap();
    let cat = proc::children(session.process.pid()).into_iter().find(|&pid| pid != supervisor).unwrap();
    send_signal(supervisor, SIGTSTP);
    eventually("we stop", || proc::state(supervisor) == Some('T'));
    eventually("cat sleeps on", || proc::state(cat) == Some('S'));
}
