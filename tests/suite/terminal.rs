//! Job control, on a real pseudo-terminal.

use std::fs::File;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::fs::OpenOptionsExt;

use libc::*;
use nix::fcntl::OFlag;
use nix::pty::{grantpt, posix_openpt, ptsname_r, unlockpt};

use crate::require;
use crate::support::*;

const CTRL_C: &str = "\x03";
const CTRL_Z: &str = "\x1a";

/// A line that runs as the leader of a session with a terminal. Only its stdin is that terminal,
/// so that closing `keyboard` hangs it up.
struct Session {
    keyboard: File,
    process: Process,
}

impl Session {
    fn start(sandbox: &Sandbox, line: &str, extra: Option<&str>) -> Self {
        let master = posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC).unwrap();
        grantpt(&master).and(unlockpt(&master)).unwrap();
        let terminal =
            File::options().read(true).write(true).custom_flags(O_NOCTTY).open(ptsname_r(&master).unwrap()).unwrap();
        let mut command = sandbox.command(&format!("puppet new-session take-terminal {line}"));
        let process = spawn(command.args(extra).stdin(terminal));
        Self { keyboard: OwnedFd::from(master).into(), process }
    }

    /// Runs a script in a shell with job control. `$init` and `$app` are flockinit and the puppet.
    fn shell(sandbox: &Sandbox, script: &str) -> Self {
        let (init, app) = (binary(), std::env::current_exe().unwrap());
        let script = format!("init='{}' app='{}'; set -m; {script}", init.display(), app.display());
        Self::start(sandbox, "copy:0,2 exec /bin/sh -c", Some(&script))
    }

    fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    #[track_caller]
    fn expect(&mut self, text: &str) -> String {
        self.process.stdout.expect(text)
    }
}

#[test]
fn ctrl_c_reaches_the_command_once() {
    for (option, forwarded) in [("", 0), ("-g", 0), ("--rewrite INT:USR1", 1)] {
        let sandbox = Sandbox::new();
        let mut session = Session::start(
            &sandbox,
            &format!("exec flockinit -v {option} lock puppet block:2,10,64 group report-until:64"),
            None,
        );
        session.expect("foreground=true");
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
fn ctrl_z_and_fg_work() {
    for (option, steps) in [("", ""), ("-g", ""), ("", "block:20 say:armed report-until:20 raise:19")] {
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
    let script = r#""$init" lock "$app" --puppet block:10 pid raise:19 report-until:10; echo "ended $?""#;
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
        r#""$init" lock "$app" --puppet block:20 say:ready report-until:20 hold; echo "ended $?""#,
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
        Session::start(&sandbox, "pid-1 exec flockinit -g lock puppet block:18 say:ready report-until:18", None);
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
            &format!("exec flockinit {option} lock puppet block:1 say:ready report-until:1 exit:7"),
            None,
        );
        session.expect("ready");
        drop(session.keyboard);
        session.process.finish().is(7, "ready\nsignal 1\n");
    }
}
