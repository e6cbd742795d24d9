use std::time::{Duration, Instant};

use libc::*;

use crate::require;
use crate::support::*;

const ENDING: [i32; 4] = [SIGTERM, SIGINT, SIGHUP, SIGQUIT];

#[test]
fn a_waiter_says_once_who_holds_the_lock_and_then_how_long_it_took() {
    let sandbox = Sandbox::new();
    let mut holder = sandbox.ready("flockinit lock puppet say:ready hold");
    let waiter = sandbox.waiting("flockinit lock puppet say:ran");
    eventually("it sleeps in the kernel", || proc::is_queued_for_lock(waiter.pid()));
    holder.release();
    let outcome = waiter.finish();
    let name = binary().file_name().unwrap().to_str().unwrap().chars().take(15).collect::<String>();
    let lines: Vec<_> = outcome.stderr.lines().collect();
    assert_eq!((outcome.status, outcome.stdout.as_str(), lines.len()), (0, "ran\n", 2));
    assert_eq!(lines[0], format!("flockinit: waiting for the lock lock: held by PID {} ({name})", holder.pid()));
    assert!(lines[1].starts_with("flockinit: got the lock lock after "), "{}", lines[1]);
}

#[test]
fn a_conflict_or_timeout_gives_the_conflict_status() {
    let sandbox = Sandbox::new();
    let _held = sandbox.hold("lock");
    for (line, status, message) in [
        ("flockinit -n", 1, "at once"),
        ("flockinit -w 0 -E 75", 75, "at once"),
        ("flockinit -n -E 0", 0, "at once"),
        ("flockinit -q -n -E 0", 0, ""),
        ("flockinit -q -w 20ms -E 0", 0, ""),
        ("flockinit -q -F -w 1ns", 1, "timed out"),
        ("FLOCKINIT_TIMEOUT=20ms flockinit -q", 1, "timed out"),
        ("FLOCKINIT_TIMEOUT=1h flockinit -n", 1, "at once"),
        ("FLOCKINIT_TIMEOUT=nonsense flockinit -q -w 20ms", 1, "timed out"),
        ("puppet ignore:ALRM block:ALRM exec flockinit -q -w 20ms", 1, "timed out"),
        ("puppet full-pipe:2 copy:2,1 exec flockinit -w 20ms", 1, ""),
    ] {
        let outcome = sandbox.run(&format!("{line} lock puppet say:ran"));
        if message.is_empty() { outcome.is(status, "") } else { outcome.fails(status, &["the lock lock", message]) }
    }
}

#[test]
fn a_timeout_never_comes_early_and_never_fails_a_free_lock() {
    let sandbox = Sandbox::new();
    sandbox.run("FLOCKINIT_TIMEOUT= flockinit lock puppet say:ran").is(0, "ran\n");
    sandbox.run("flockinit -w 1ns lock puppet say:ran").is(0, "ran\n");
    let (_held, start) = (sandbox.hold("lock"), Instant::now());
    assert_eq!(sandbox.run("flockinit -w 300ms lock puppet").status, 1);
    assert!(start.elapsed() >= Duration::from_millis(300));
}

fn assert_signals_end_each_wait(prefix: &str, target: fn(&Process) -> i32) {
    let (sandbox, port) = (Sandbox::new(), free_port());
    let _obstacles = (sandbox.hold("lock"), std::net::TcpListener::bind(("127.0.0.1", port)).unwrap());
    for wait in
        ["lock", "-F lock", "-w 1h lock", "--wait-for file:absent other", &format!("-F --wait-port-free {port} other")]
    {
        for signal in ENDING {
            let waiter = sandbox.waiting(&format!("{prefix} flockinit {wait} puppet say:ran"));
            send_signal(target(&waiter), signal);
            let outcome = waiter.finish();
            assert_eq!((outcome.status, outcome.stdout.as_str()), (128 + signal, ""), "{wait}");
        }
    }
}

#[test]
fn term_int_hup_and_quit_end_the_wait() {
    assert_signals_end_each_wait("", Process::pid);
}

#[test]
fn term_int_hup_and_quit_end_the_wait_as_pid_1() {
    require!(has_namespaces(), NAMESPACES);
    assert_signals_end_each_wait("puppet pid-1 exec", Process::only_child);
}

#[test]
fn other_signals_neither_end_the_wait_nor_reach_the_command() {
    let sandbox = Sandbox::new();
    let expected = sandbox.run("puppet ignore:HUP block:USR1,34 exec puppet signal-state").stdout;
    for options in ["", "-F", "-w 1h", "-F -w 1h"] {
        let held = sandbox.hold("lock");
        let mut waiter = sandbox.waiting(&format!(
            "puppet ignore:HUP block:USR1,34 exec flockinit {options} lock puppet say:ready hold signal-state"
        ));
        for signal in (1..=64).filter(|signal| ![SIGTERM, SIGINT, SIGQUIT, SIGKILL, SIGSTOP, SIGTSTP].contains(signal))
        {
            waiter.signal(signal);
            waiter.signal(signal);
        }
        eventually("it is still queued", || proc::is_queued_for_lock(waiter.pid()));
        drop(held);
        waiter.stdout.expect("ready\n");
        waiter.release();
        let outcome = waiter.finish();
        assert_eq!((outcome.status, outcome.stdout), (0, format!("ready\n{expected}")), "{options}");
    }
}

#[test]
fn a_signal_between_the_lock_and_the_start_reaches_the_command() {
    require!(has_strace(), "strace");
    let sandbox = Sandbox::new();
    let outcome = sandbox.run(
        "puppet block:USR1 exec strace -o trace -e inject=flock:signal=USR1 flockinit lock puppet report-until:USR1",
    );
    outcome.is(0, "signal 10\n");
}

#[test]
fn dropping_the_signals_of_a_wait_spares_term_and_later_ones() {
    require!(has_strace(), "strace");
    for (injection, status, stdout) in
        [("rt_sigtimedwait:signal=TERM:when=1", 143, ""), ("timer_delete:signal=USR1", 0, "signal 10\n")]
    {
        let sandbox = Sandbox::new();
        let held = sandbox.hold("lock");
        // A relative name and an env file rule out the check before the wait, which could make the first such call.
        sandbox.link("app", std::env::current_exe().unwrap());
        let line = "flockinit -w 1h --search-path --env-file-if-exists absent lock ./app --puppet report-until:USR1";
        let waiter = sandbox.waiting(&format!("puppet block:USR1 exec strace -o trace -e inject={injection} {line}"));
        drop(held);
        let outcome = waiter.finish();
        assert_eq!((outcome.status, outcome.stdout.as_str()), (status, stdout), "{injection}");
    }
}

#[test]
fn ctrl_z_stops_a_waiter() {
    let sandbox = Sandbox::new();
    let held = sandbox.hold("lock");
    let waiter = sandbox.waiting("flockinit lock puppet say:ran");
    waiter.signal(SIGTSTP);
    eventually("it stops", || proc::state(waiter.pid()) == Some('T'));
    drop(held);
    waiter.signal(SIGCONT);
    assert_eq!(waiter.finish().stdout, "ran\n");
}

#[test]
fn a_bad_command_shows_before_the_wait() {
    let sandbox = Sandbox::new();
    let _held = sandbox.hold("lock");
    sandbox.write("plain", "", 0o644);
    sandbox.write("script", "#!/no/such/shell\n", 0o755);
    sandbox.write("text", "echo", 0o755);
    sandbox.run("flockinit lock /no-such-program").fails(127, &["/no-such-program"]);
    sandbox.run("flockinit lock ~/plain").fails(126, &["plain"]);
    sandbox.run("flockinit lock ~/script").fails(127, &["/no/such/shell"]);
    // binfmt_misc may know its format.
    sandbox.waiting("flockinit lock ~/text");
}

#[test]
fn a_skip_is_no_error_and_flocks_shell_option_gets_a_pointer() {
    let sandbox = Sandbox::new();
    let _held = sandbox.hold("lock");
    let outcome = sandbox.run("flockinit --logging-format=json --termination-log why -n -E 0 lock puppet");
    assert_eq!((&json_objects(&outcome.stderr)[0]["v"], sandbox.exists("why")), (&0.into(), false));
    for line in ["lock -c true", "lock --command true", "-c true lock"] {
        sandbox.run(&format!("flockinit {line}")).fails(64, &["/bin/sh -c STRING"]);
    }
}
