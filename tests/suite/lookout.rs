//! A waiter's look ahead is advice: whatever happens to it, the start goes on as it would without.

use libc::*;

use crate::require;
use crate::support::*;

/// A lease stands in for a volume that hangs. The start itself reads no env file before it has the lock.
const STALLED: &str = "--env-file stalled";

fn stall(sandbox: &Sandbox) -> Process {
    sandbox.write("stalled", "A=1", 0o644);
    sandbox.lease("stalled")
}

/// Builds `app` with a FIFO for a library, on which its loader hangs.
fn build_program_that_hangs_its_loader(sandbox: &Sandbox) {
    build_dynamic_program(sandbox, "cc");
    std::fs::rename(sandbox.path("lib/libgreet.so"), sandbox.path("libgreet.so")).unwrap();
    sandbox.mkfifo("lib/libgreet.so");
}

#[test]
fn a_slow_try_keeps_its_status_as_pid_1() {
    require!(has_namespaces(), NAMESPACES);
    for seconds in ["1", "1.002", "1.005"] {
        let line =
            format!("puppet pid-1 exec flockinit -w 20 --wait-for 'exec:/bin/sleep {seconds}' lock /bin/echo ran");
        let outcome = Sandbox::new().run(&line);
        assert_eq!((outcome.status, outcome.stdout.as_str()), (0, "ran\n"), "{outcome:?}");
    }
}

#[test]
fn a_look_that_hangs_holds_back_neither_the_timeout_nor_a_stop_request() {
    let sandbox = Sandbox::new();
    let (_held, _lease) = (sandbox.hold("lock"), stall(&sandbox));
    for wait in ["lock", "--wait-for file:/no/flag other"] {
        let outcome = sandbox.run(&format!("flockinit -w 0.2 {STALLED} {wait} puppet"));
        outcome.after("waiting for").fails(1, &["timed out"]);
        let waiter = sandbox.waiting(&format!("flockinit {STALLED} {wait} puppet"));
        let look = waiter.only_child();
        waiter.signal(SIGTERM);
        assert_eq!(waiter.status(), 143);
        eventually("the look ends with the waiter", || proc::is_gone(look));
    }
}

#[test]
fn a_loader_that_hangs_is_ended_with_the_wait_and_nobody_inherits_or_names_it() {
    require!(has_namespaces() && has_program("cc"), NAMESPACES);
    for (setup, mode) in [("", "-F"), ("pid-1", "-F"), ("subreaper", "-F"), ("pid-1", "")] {
        let sandbox = Sandbox::new();
        build_program_that_hangs_its_loader(&sandbox);
        sandbox.write("app.c", "#include <sys/wait.h>\nint main(void) { return waitpid(-1, 0, WNOHANG) + 1; }", 0o644);
        sandbox.run("cc -o app app.c -Llib -Wl,--no-as-needed ./libgreet.so -Wl,-rpath,$ORIGIN/lib").is(0, "");
        std::fs::rename(sandbox.path("libgreet.so"), sandbox.path("sound.so")).unwrap();
        sandbox.link("libgreet.so", "lib/libgreet.so");
        let held = sandbox.hold("lock");
        let waiter = sandbox.waiting(&format!("puppet {setup} exec flockinit {mode} lock ~/app"));
        let is_loader = |pid: &i32| proc::status_field(*pid, "Name").is_some_and(|name| name.starts_with("ld"));
        let sleeping_loader =
            || proc::descendants(waiter.pid()).into_iter().filter(is_loader).find(|&pid| proc::state(pid) == Some('S'));
        eventually("the loader hangs", || sleeping_loader().is_some());
        let loader = sleeping_loader().unwrap();
        std::fs::rename(sandbox.path("sound.so"), sandbox.path("libgreet.so")).unwrap();
        drop(held);
        waiter.finish().after("waiting for").fails(0, &["got the lock"]);
        eventually("the loader is gone", || proc::is_gone(loader));
    }
}

#[test]
fn the_look_has_no_lock_and_no_input_and_its_crash_changes_nothing() {
    let (sandbox, port) = (Sandbox::new(), free_port());
    let (server, lease) = (std::net::TcpListener::bind(("127.0.0.1", port)).unwrap(), stall(&sandbox));
    let waiter = sandbox.waiting(&format!(
        "puppet open:7,w,outer-lock exec flockinit --wait-port-free {port} {STALLED} lock puppet say:ran"
    ));
    let has_only_output = |pid| proc::state(pid) == Some('S') && proc::descriptors(pid).len() == 2;
    eventually("the look has only its output", || proc::children(waiter.pid()).into_iter().any(has_only_output));
    send_signal(waiter.only_child(), SIGKILL);
    drop((lease, server));
    let outcome = waiter.finish();
    assert_eq!((outcome.status, outcome.stdout.as_str(), outcome.stderr.lines().count()), (0, "ran\n", 2));
}

#[test]
fn a_waiter_that_cannot_fork_still_checks_its_command_and_starts() {
    require!(has_strace(), "strace");
    let sandbox = Sandbox::new();
    sandbox.write("script", "#!/no/such/shell\n", 0o755);
    let held = sandbox.hold("lock");
    let wrapper = "strace -o trace -e inject=/^(clone|fork):error=EAGAIN flockinit -F lock";
    sandbox.run(&format!("{wrapper} ~/script")).fails(127, &["/no/such/shell"]);
    let waiter = sandbox.waiting(&format!("{wrapper} /bin/true"));
    drop(held);
    waiter.finish().after("waiting for").fails(0, &["got the lock"]);
}

#[test]
fn a_terminals_input_is_left_for_the_start() {
    let sandbox = Sandbox::new();
    let held = sandbox.hold("lock");
    let mut session = Session::start(&sandbox, "exec flockinit --env-file /dev/stdin lock puppet variable:A", None);
    session.press("A=typed\n\x04");
    let waiter = session.process.pid();
    eventually("the look is over", || proc::is_queued_for_lock(waiter) && proc::children(waiter).is_empty());
    drop(held);
    let outcome = session.process.finish();
    assert_eq!((outcome.stdout.as_str(), outcome.stderr.lines().count()), ("A=typed\n", 2), "{outcome:?}");
}

#[test]
fn the_check_before_the_wait_keeps_to_the_deadline() {
    require!(has_strace(), "strace");
    let sandbox = Sandbox::new();
    let _held = sandbox.hold("lock");
    sandbox.link("shell", "/bin/sh");
    sandbox.write("script", format!("#!{}\n", sandbox.path("shell").display()), 0o755);
    let strace = "strace -D -f -e quiet=all -o trace -P ~/shell -e inject=access,faccessat:signal=STOP";
    let outcome = sandbox.run(&format!("{strace} flockinit -q -w 0.1 lock ~/script"));
    outcome.fails(1, &["timed out"]);
    assert!(sandbox.read("trace").contains("stopped by"));
}

#[test]
fn started_takes_the_look_for_no_wrapper() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    let (_held, lease) = (sandbox.hold("lock"), stall(&sandbox));
    let mut container = sandbox.waiting(&format!(
        "puppet pid-1 child:6 exec flockinit {STALLED} lock /bin/true hold exec flockinit --started"
    ));
    let wrapper = proc::children(container.only_child())[0];
    send_signal(proc::children(wrapper)[0], SIGSTOP);
    drop(lease);
    container.release();
    assert_eq!(container.finish().stdout, "flockinit: PID 2 is waiting for the lock lock\n");
}

#[test]
fn only_a_loader_is_run_and_it_writes_no_file() {
    require!(has_program("cc"), "cc");
    let sandbox = Sandbox::new();
    sandbox.write("empty.c", "int main(void) { return 0; }", 0o644);
    sandbox.write("writer.c", "#include <fcntl.h>\nint main(void) { return creat(\"ran\", 0600) < 0; }", 0o644);
    // Alpine's gcompat has a stub like this in the place of glibc's loader.
    sandbox.write("stub.c", "#include <stdio.h>\nint main(void) { return puts(\"not meant to be run\") > 0; }", 0o644);
    for (loader, source, reason) in [("ldd", "writer.c", "is no loader"), ("ld-stub.so.2", "stub.c", "gave no answer")]
    {
        sandbox.run(&format!("cc -static -o {loader} {source}")).is(0, "");
        sandbox.run(&format!("cc -o app empty.c -Wl,--dynamic-linker=~/{loader}")).is(0, "");
        for form in ["--check", "--dry-run lock"] {
            let outcome = sandbox.run(&format!("flockinit {form} ~/app"));
            assert!(outcome.status == 0 && outcome.stderr.contains(reason), "{outcome:?}");
        }
    }
    sandbox.write("env", "LD_DEBUG=all\nLD_DEBUG_OUTPUT=debug", 0o644);
    let before = sandbox.list(".");
    assert_eq!(sandbox.run("flockinit --dry-run --env-file env lock /bin/true").status, 0);
    assert_eq!((sandbox.list("."), sandbox.exists("ran")), (before, false));
}
