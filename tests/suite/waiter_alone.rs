//! A waiter only waits: it starts no process, and a line that starts at once starts after a wait too.

use libc::*;

use crate::require;
use crate::support::*;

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
fn a_waiter_starts_no_process_and_only_it_reads_the_command_ahead() {
    require!(has_strace(), "strace");
    let (sandbox, port) = (Sandbox::new(), free_port());
    let wrapper =
        format!("strace -f -o trace flockinit -F --wait-for file:flag --wait-port-free {port} lock /bin/true");
    let calls = || ["clone", "fork", "POSIX_FADV_WILLNEED"].map(|call| sandbox.read("trace").contains(call));
    let (held, server) = (sandbox.hold("lock"), std::net::TcpListener::bind(("127.0.0.1", port)).unwrap());
    let mut waiter = sandbox.waiting(&wrapper);
    sandbox.write("flag", "", 0o644);
    waiter.stderr.expect("waiting for the lock");
    drop(held);
    waiter.stderr.expect("waiting for port");
    drop(server);
    assert_eq!((waiter.status(), calls()), (0, [false, false, true]));
    sandbox.run(&wrapper).is(0, "");
    assert_eq!(calls(), [false; 3]);
}

#[test]
fn a_wait_needs_no_more_memory_than_a_start() {
    require!(has_program("prlimit"), "prlimit");
    let sandbox = Sandbox::new();
    let line = |limit| format!("prlimit --data={limit} flockinit --no-command lock");
    let limit = (100_000..).step_by(20_000).find(|&limit| sandbox.run(&line(limit)).status == 0).unwrap();
    let held = sandbox.hold("lock");
    let waiter = sandbox.waiting(&line(limit + 70_000));
    drop(held);
    assert_eq!(waiter.status(), 0);
}

#[test]
fn an_inherited_childs_signal_outlasts_a_wait() {
    let sandbox = Sandbox::new();
    let held = sandbox.hold("lock");
    let mut waiter =
        sandbox.waiting("puppet block:CHLD child:2 hold exit:0 exec flockinit -F lock puppet report-until:CHLD");
    let child = waiter.only_child();
    waiter.release();
    eventually("the child has ended", || proc::is_gone(child));
    drop(held);
    waiter.stdout.expect(&format!("signal {SIGCHLD}"));
}

#[test]
fn pid_1_reaps_orphans_while_it_sleeps_on_the_lock() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    let _held = sandbox.hold("lock");
    let mut container = sandbox.waiting("puppet pid-1 child:2 hold exit:0 exec flockinit -F -w 1h lock /bin/true");
    let init = container.only_child();
    eventually("it sleeps", || proc::is_queued_for_lock(init));
    let wake_ups = proc::wake_ups(init);
    send_signal(init, SIGALRM);
    eventually("it sleeps again", || proc::wake_ups(init) != wake_ups && proc::is_queued_for_lock(init));
    container.release();
    eventually("the child is reaped", || proc::children(init).is_empty());
}

#[test]
fn a_missing_interpreter_fails_before_the_wait_and_a_lease_does_not_block_that_check() {
    let sandbox = Sandbox::new();
    sandbox.write("script", "#!/no/such/shell\n", 0o755);
    let _held = sandbox.hold("lock");
    sandbox.run("flockinit lock ~/script").fails(127, &["/no/such/shell"]);
    let _lease = sandbox.lease("script");
    sandbox.run("flockinit -q -w 0.1 lock ~/script").fails(1, &["timed out"]);
}

#[test]
fn a_waiter_neither_searches_the_processes_nor_tries_the_lock_for_its_message() {
    require!(has_strace(), "strace");
    let sandbox = Sandbox::new();
    // The process that took the lock is gone, so only a search could name the holder.
    let mut holder =
        sandbox.ready("puppet open:7,w,lock exec /bin/sh -c '\"$0\" 7 && exec \"$@\"' flock puppet say:ready hold");
    let waiter = sandbox.waiting("strace -o trace flockinit -F lock /bin/true");
    holder.release();
    assert_eq!(waiter.status(), 0);
    let trace = sandbox.read("trace");
    assert_eq!((trace.matches("\nflock(").count(), trace.contains("getdents")), (2, false), "{trace}");
}

#[test]
fn a_terminals_input_is_left_for_the_start() {
    let sandbox = Sandbox::new();
    let held = sandbox.hold("lock");
    let mut session = Session::start(&sandbox, "exec flockinit --env-file /dev/stdin lock puppet variable:A", None);
    session.press("A=typed\n\x04");
    let waiter = session.process.pid();
    eventually("it waits", || proc::is_queued_for_lock(waiter));
    drop(held);
    let outcome = session.process.finish();
    assert_eq!((outcome.stdout.as_str(), outcome.stderr.lines().count()), ("A=typed\n", 2), "{outcome:?}");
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
