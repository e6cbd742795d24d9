//! Each test has a mount namespace of its own, so that it sees no other test's wrappers.

use crate::require;
use crate::support::*;

/// The probe runs each time the test releases the returned process, beside a wrapper with these arguments.
fn container(sandbox: &Sandbox, setup: &str, wrapper: &str) -> Process {
    sandbox.write("probe", "while read -r _; do \"$1\" --started; echo \"status $?\"; done", 0o644);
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
