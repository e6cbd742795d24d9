//! Each test has a mount namespace of its own, so that it sees no other test's wrappers.

use crate::require;
use crate::support::*;

/// The probe runs each time the test releases the returned process, beside a wrapper with these arguments.
fn container(sandbox: &Sandbox, setup: &str, wrapper: &str) -> Process {
    sandbox.write("probe", "while read -r _; do \"$1\" --started 2>&1; echo \"status $?\"; done", 0o644);
    let probe = format!("exec /bin/sh probe {}", sandbox.path("bin/init").display());
    sandbox.waiting(&format!(
        "puppet {setup} parent:4 {probe} exec ~/bin/init {wrapper} ~/bin/app --puppet say:ready linger"
    ))
}

fn probe(container: &mut Process) -> String {
    container.release();
    container.stdout.expect("status ") + &container.stdout.expect("\n")
}

#[test]
fn started_names_each_wait_and_passes_once_the_command_runs() {
    require!(has_namespaces(), NAMESPACES);
    let setup = if is_root() { "private-mounts unprivileged" } else { "private-mounts" };
    for mode in ["", "-F"] {
        let (sandbox, port) = (Sandbox::new(), free_port());
        sandbox.copy_programs("bin");
        let (held, listener) = (sandbox.hold("lock"), std::net::TcpListener::bind(("127.0.0.1", port)).unwrap());
        sandbox.chmod("lock", 0o644);
        let mut container = container(
            &sandbox,
            setup,
            &format!("{mode} --wait-for file:. --wait-for file:flag --wait-port-free {port} lock"),
        );
        let wrapper = container.only_child();
        let waiting_for = |what: &str| format!("flockinit: PID {wrapper} is waiting for {what}\n1");

        assert_eq!(probe(&mut container), waiting_for("file:flag"));
        sandbox.write("flag", "", 0o644);
        container.stderr.expect("waiting for the lock");
        assert_eq!(probe(&mut container), waiting_for("the lock lock"));
        drop(held);
        container.stderr.expect("waiting for port");
        assert_eq!(probe(&mut container), waiting_for(&format!("port {port}")));
        drop(listener);
        container.stdout.expect("ready\n");
        assert_eq!(probe(&mut container), "0");
    }
}

#[test]
fn started_ignores_the_wrappers_of_other_containers() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    sandbox.copy_programs("bin");
    let _held = sandbox.hold("lock");
    let _other = container(&sandbox, "private-mounts", "lock");
    sandbox.run("puppet private-mounts exec flockinit --started").is(0, "");
    if is_root() {
        sandbox.run("puppet private-mounts unprivileged exec ~/bin/init --started").is(0, "");
    }
}

#[test]
fn started_sees_a_wrapper_whose_details_it_may_not_read() {
    require!(has_namespaces(), NAMESPACES);
    require!(is_root(), "root");
    for setup in ["", "set-capability:bin/init"] {
        let sandbox = Sandbox::new();
        sandbox.copy_programs("bin");
        sandbox.chmod("bin/init", if setup.is_empty() { 0o711 } else { 0o755 });
        let held = sandbox.hold("lock");
        sandbox.chmod("lock", 0o644);
        let mut container = container(&sandbox, &format!("{setup} private-mounts unprivileged"), "lock");
        assert!(probe(&mut container).ends_with("is waiting for the lock lock\n1"));
        sandbox.run("puppet private-mounts unprivileged exec ~/bin/init --started").is(0, "");
        drop(held);
        container.stdout.expect("ready\n");
        assert_eq!(probe(&mut container), "0");
    }
}

#[test]
fn started_fails_and_says_why_if_proc_hides_a_process() {
    require!(has_namespaces(), NAMESPACES);
    require!(is_root(), "root");
    let sandbox = Sandbox::new();
    sandbox.copy_programs("bin");
    for level in [1, 2] {
        let line = format!("puppet pid-1 hide-processes:{level} child:1 linger unprivileged exec ~/bin/init --started");
        sandbox.run(&line).fails(1, &["unable to tell whether PID 2", "hidepid"]);
        sandbox.run(&line.replace("child:1 linger", "")).is(0, "");
    }
}

#[test]
fn started_sees_a_wrapper_under_another() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    sandbox.copy_programs("bin");
    let held = sandbox.hold("inner");
    let mut container = container(&sandbox, "private-mounts", "outer ~/bin/init inner");
    assert!(probe(&mut container).ends_with("is waiting for the lock inner\n1"));
    drop(held);
    container.stdout.expect("ready\n");
    assert_eq!(probe(&mut container), "0");
}

/// The probe's answer while something holds up a wrapper before its start.
fn answer_beside(sandbox: &Sandbox, wrapper: &str, is_held_up: impl Fn(i32) -> bool) -> String {
    sandbox.write("probe", "read -r _; \"$1\" --started; echo \"status $?\"", 0o644);
    let mut container =
        sandbox.start(&format!("puppet private-mounts parent:4 exec /bin/sh probe flockinit exec {wrapper}"));
    eventually("the wrapper is held up", || proc::descendants(container.pid()).into_iter().any(&is_held_up));
    probe(&mut container)
}

#[test]
fn started_sees_a_wrapper_that_has_yet_to_name_itself() {
    require!(has_namespaces(), NAMESPACES);
    require!(has_strace(), "strace");
    for options in ["lock puppet", "-F lock puppet", "--pause"] {
        let wrapper = format!("strace -o trace -e trace=prctl -e inject=prctl:delay_enter=60s flockinit {options}");
        let sandbox = Sandbox::new();
        let is_held_up = |_| std::fs::read_to_string(sandbox.path("trace")).is_ok_and(|trace| trace.contains("prctl"));
        assert!(
            answer_beside(&sandbox, &wrapper, is_held_up).ends_with("has yet to start its command\n1"),
            "{options}"
        );
    }
}

#[test]
fn started_covers_the_steps_and_an_exec_that_blocks() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    let wrapper = format!("flockinit --run-before '{}' lock puppet", helper_for("write:busy= linger"));
    assert!(answer_beside(&sandbox, &wrapper, |_| sandbox.exists("busy")).ends_with("is doing its steps\n1"));

    sandbox.copy_programs("bin");
    let _lease = sandbox.lease("bin/app");
    let has_forked = |pid| proc::children(pid).len() == 1;
    assert!(
        answer_beside(&sandbox, "flockinit other ~/bin/app", has_forked).ends_with("has yet to start its command\n1")
    );
}

#[test]
fn started_passes_beside_a_pause_and_a_flock() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    let is_asleep =
        |pid| proc::state(pid) == Some('S') && proc::descriptors(pid).iter().any(|file| file.ends_with("lock"));
    assert_eq!(answer_beside(&sandbox, "flockinit --pause lock", is_asleep), "0");
    let _held = sandbox.hold("held");
    assert_eq!(answer_beside(&sandbox, "flock held puppet", proc::is_queued_for_lock), "0");
}

#[test]
fn started_passes_over_a_wrapper_that_is_exiting() {
    require!(has_namespaces(), NAMESPACES);
    require!(has_strace(), "strace");
    let sandbox = Sandbox::new();
    let _held = sandbox.hold("lock");
    // This is how /proc answers for a process that has lost its mounts, but is no zombie yet.
    for error in ["EINVAL", "ENOENT"] {
        let paths = "-P /proc/2/mountinfo -P /proc/2/ns/mnt";
        let strace = format!("strace -D -e quiet=all -o trace {paths} -e inject=openat,/^readlink:error={error}");
        let mut probe = sandbox.waiting(&format!(
            "puppet pid-1 child:4 exec flockinit lock /bin/true hold exec {strace} flockinit --started"
        ));
        probe.release();
        assert_eq!(probe.status(), 0, "{error}");
    }
}
