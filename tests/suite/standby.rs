//! `--standby` says whether the old revision may be stopped.

use crate::require;
use crate::support::*;

/// Runs a wrapper in a container, and asks from another directory once its process name is `name`.
pub fn ask(sandbox: &Sandbox, wrapper: &str, name: &str, question: &str) -> (i32, String) {
    sandbox.write("probe", format!("read -r _; cd /; $1 {question} 2>&1; echo exit=$?"), 0o644);
    let mut container = sandbox.start(&format!("puppet pid-1 parent:4 exec /bin/sh probe flockinit exec {wrapper}"));
    let has_name = |pid| proc::status_field(pid, "Name").as_deref() == Some(name) && proc::state(pid) == Some('S');
    let init = container.only_child();
    eventually("the wrapper is there", || proc::children(init).into_iter().any(has_name));
    container.release();
    let answer = container.stdout.expect("exit=");
    (container.stdout.expect("\n").parse().unwrap(), answer)
}

#[test]
fn a_sound_waiter_passes_and_nothing_is_changed() {
    require!(has_namespaces(), NAMESPACES);
    let (sandbox, port) = (Sandbox::new(), free_port());
    let _old = (sandbox.hold("lock"), std::net::TcpListener::bind(("127.0.0.1", port)).unwrap());
    sandbox.write("env", "A=1", 0o644);
    for options in [
        "",
        "-F -q",
        "--no-lock flockinit",
        &format!("--holder new --wait-port-free {port} --mkdir logs --log-file logs/log --run-before /bin/false"),
        "--wait-for exec:/bin/true --env-file env",
        "--mkdir new --copy env:new/env --chmod 600:new/* --env-file new/env --log-file new/log",
    ] {
        let wrapper = format!("flockinit {options} lock /bin/true");
        sandbox.write("probe", "", 0o644);
        let before = sandbox.list(".");
        let nested = options.contains("flockinit");
        let name = if nested { "flockinit" } else { "flockinit:lock" };
        let question = if nested { "--no-command --wait-for 'exec:/bin/sleep 0.3'; $1 --standby" } else { "--standby" };
        let (status, answer) = ask(&sandbox, &wrapper, name, question);
        assert!(
            status == 0 && answer.contains("is waiting for the lock lock; a dry run finds no fault"),
            "{options}: {answer}"
        );
        assert_eq!(sandbox.list("."), before);
    }
}

#[test]
fn any_other_wrapper_fails_with_its_reason() {
    require!(has_namespaces(), NAMESPACES);
    let (sandbox, port, closed) = (Sandbox::new(), free_port(), free_port());
    let _old = (sandbox.hold("lock"), std::net::TcpListener::bind(("127.0.0.1", port)).unwrap());
    sandbox.mkfifo("fifo");
    let port_name = format!("flockinit:{port}");
    for (line, name, reason) in [
        ("--wait-for file:flag lock", "flockinit:#0", "is still waiting for file:flag: No such file"),
        (&format!("--wait-for file:. --wait-for tcp:127.0.0.1:{closed} lock"), "flockinit:#1", "Connection refused"),
        ("--wait-for exec:/bin/false lock", "flockinit:#0", "is still waiting for exec:/bin/false"),
        (&format!("--wait-port-free {port} lokc"), &port_name, "has the lock lokc already, and is now at port"),
        ("--run-before '/bin/sleep 100' lokc", "flockinit:s0", "has the lock lokc already"),
        ("lokc", "flockinit", "has the lock lokc already and runs its command, so nothing in this container waits"),
        ("-F lokc", "sleep", "no flockinit waits in this container"),
        ("--no-lock", "flockinit", "takes no lock"),
        ("--wait-for file:flag --no-lock", "flockinit:#0", "takes no lock"),
        ("--env-file nope lock", "flockinit:lock", "its start will fail: unable to read the env file nope"),
        ("--wait-for exec:/bin/true --env-file nope lock", "flockinit:lock", "its start will fail: unable to read"),
        ("--run-before /bin/true --env-file nope lock", "flockinit:lock", "cannot tell whether its start will work"),
        ("--log-file fifo lock", "flockinit:lock", "fails unless a process is reading it"),
        ("--log-file /dev/fd/9 lock", "flockinit:lock", "cannot tell whether its start will work"),
    ] {
        let (status, answer) = ask(&sandbox, &format!("flockinit {line} /bin/sleep 100"), name, "--standby");
        assert!(status == 1 && answer.contains(reason) && answer.lines().count() == 1, "{line}: {answer}");
    }
    let (status, answer) = ask(
        &sandbox,
        "flockinit lock /bin/true",
        "flockinit:lock",
        "-V >/dev/null; kill -STOP 2; sleep 0.1; $1 --standby",
    );
    assert!(status == 1 && answer.contains("is stopped"), "{answer}");
    sandbox.run("flockinit --standby lock").fails(64, &["unexpected argument"]);
}

#[test]
fn a_start_that_hangs_after_its_wait_is_not_on_standby() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    sandbox.write("env", "A=1", 0o644);
    let (held, _lease) = (sandbox.hold("lock"), sandbox.lease("env"));
    let mut container = sandbox
        .waiting("puppet pid-1 child:6 exec flockinit --env-file env lock /bin/true hold exec flockinit --standby");
    drop(held);
    container.stderr.expect("got the lock");
    container.release();
    let outcome = container.finish();
    assert!(outcome.status == 1 && outcome.stdout.contains("is not waiting for the lock"), "{outcome:?}");
}

#[test]
fn it_never_passes_when_it_cannot_tell() {
    require!(has_namespaces() && is_root(), "root");
    let sandbox = Sandbox::new();
    sandbox.copy_programs("bin");
    let _held = sandbox.hold("lock");
    sandbox.chmod("lock", 0o644);
    let (status, answer) =
        ask(&sandbox, "puppet unprivileged exec ~/bin/init lock /bin/true", "flockinit:lock", "--standby");
    assert!(status == 1 && answer.contains("cannot tell") && answer.contains("ask as its user"), "{answer}");
    sandbox.run("puppet private-mounts chroot:bin exec /init --standby").fails(1, &["is /proc mounted?"]);
}

#[test]
fn a_helper_that_has_passed_hides_nothing_from_started() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    let _held = sandbox.hold("lock");
    let wrapper = "flockinit --wait-for exec:/bin/true --env-file nope lock /bin/true";
    assert!(ask(&sandbox, wrapper, "flockinit:lock", "--started").1.contains("its start will fail"));
}
