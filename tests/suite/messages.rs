use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;

use serde_json::Value;

use crate::require;
use crate::support::*;

#[test]
fn a_flag_beats_the_variable_for_the_level() {
    let sandbox = Sandbox::new();
    let _held = sandbox.hold("lock");
    for (prefix, option, lines) in [
        ("", "", 3),
        ("", "-q", 1),
        ("FLOCKINIT_LOG=", "", 3),
        ("FLOCKINIT_LOG=WARN", "", 2),
        ("FLOCKINIT_LOG=error", "", 1),
        ("FLOCKINIT_LOG=error", "-v", 3),
        ("FLOCKINIT_LOG=nonsense", "-q", 1),
    ] {
        let outcome = sandbox.run(&format!("{prefix} flockinit {option} -w 1ms --touch '$X' lock puppet"));
        assert_eq!((outcome.status, outcome.stderr.lines().count()), (1, lines), "{prefix} {option}");
    }
    assert!(sandbox.run("FLOCKINIT_LOG=debug flockinit free puppet").stderr.contains("started"));
}

#[test]
fn control_characters_are_escaped_and_other_text_is_kept() {
    let sandbox = Sandbox::new();
    let name = ["/é\n\x1b[2J\u{9b}\u{202e}\"".as_bytes(), b"\xff"].concat();
    let outcome =
        spawn(sandbox.command("flockinit --env-file").arg(OsStr::from_bytes(&name)).args(["lock", "/bin/true"]))
            .finish();
    outcome.fails(66, &[r#"/é\n\x1b[2J\u009b\u202e"\xff"#]);
}

#[test]
fn json_lines_have_kubernetes_keys_and_paths_as_fields() {
    let sandbox = Sandbox::new();
    let lock = "a\"b\\c\n\x1bé";
    let _held = sandbox.hold(lock);
    let outcome = sandbox.run(&format!("flockinit --logging-format=json -w 1ms '{lock}' puppet"));
    let [waiting, failure] = &json_objects(&outcome.stderr)[..] else { panic!("{outcome:?}") };
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as f64;
    assert!((now - 600_000.0..now + 1.0).contains(&waiting["ts"].as_f64().unwrap()));
    assert_eq!((&waiting["v"], &waiting["lock"], &waiting["err"]), (&0.into(), &lock.into(), &Value::Null));
    assert_eq!((&failure["v"], &failure["lock"]), (&Value::Null, &lock.into()));
    assert!(failure["msg"].as_str().unwrap().contains("timed out") && failure["err"].is_string());

    assert_eq!(
        json_objects(&sandbox.run("flockinit --logging-format json free /absent").stderr)[0]["command"],
        "/absent"
    );
    let outcome = sandbox.run("flockinit --logging-format=json -n --wait-for file:absent free puppet");
    assert_eq!(json_objects(&outcome.stderr)[0]["path"], "absent");
    for line in ["--logging-format=json --bogus", "--bogus --logging-format=json", "-w x --logging-format=json"] {
        assert!(json_objects(&sandbox.run(&format!("flockinit {line} free /app")).stderr)[0]["err"].is_string());
    }
}

#[test]
fn our_own_failures_go_to_the_termination_log_in_place() {
    let sandbox = Sandbox::new();
    let _held = sandbox.hold("held");
    sandbox.write("text", "not a program", 0o755);
    sandbox.write("why", "", 0o666);
    let inode = || sandbox.path("why").metadata().unwrap().ino();
    let before = inode();
    for rest in [
        "--bogus",
        "-w x lock /app",
        "-n held puppet",
        "-w 1ms held puppet",
        "no/lock puppet",
        "lock ~/text",
        "-F lock ~/text",
        "--log-file no/log lock puppet",
    ] {
        let is_usage_error = rest.starts_with("--bogus") || rest.starts_with("-w x");
        sandbox.write("why", "stale ".repeat(if is_usage_error { 0 } else { 200 }), 0o666);
        let outcome = sandbox.run(&format!("flockinit -q --termination-log why {rest}"));
        assert!(outcome.status != 0 && outcome.stderr.len() > 20);
        assert_eq!((sandbox.read("why"), inode()), (outcome.stderr, before));
    }
}

#[test]
fn the_termination_log_is_left_alone_when_the_command_fails() {
    let sandbox = Sandbox::new();
    sandbox.run("flockinit --termination-log why lock puppet exit:127").is(127, "");
    assert!(!sandbox.path("why").exists());
}

#[test]
fn a_long_message_keeps_its_cause_within_4096_bytes() {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("flockinit --termination-log why lock /{}", "é".repeat(5000))).fails(126, &[]);
    let message = sandbox.read("why");
    assert!(
        message.len() <= 4096
            && message.starts_with("flockinit: unable to run")
            && message.contains("File name too long")
    );
}

#[test]
fn the_default_termination_log_is_used_only_if_it_exists() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    sandbox.copy_programs("root");
    sandbox.mkdir("root/dev", 0o755);
    let run = |rest| sandbox.run(&format!("puppet private-mounts chroot:root exec /init {rest}"));
    run("/lock /absent").fails(127, &[]);
    assert_eq!(sandbox.list("root/dev"), [""; 0]);
    sandbox.write("root/dev/termination-log", "", 0o666);
    run("--started").fails(66, &["is /proc mounted?"]);
    assert_eq!(sandbox.read("root/dev/termination-log"), "");
    assert_eq!(run("/lock /absent").stderr, sandbox.read("root/dev/termination-log"));
}

#[test]
fn the_time_waited_is_a_number_in_json() {
    let sandbox = Sandbox::new();
    let held = sandbox.hold("lock");
    let waited = |outcome: Outcome| json_objects(&outcome.stderr).last().unwrap()["waited"].as_f64().unwrap();
    assert!(waited(sandbox.run("flockinit --logging-format=json -w 30ms lock puppet")) >= 0.03);
    let waiter = sandbox.waiting("flockinit --logging-format=json lock puppet");
    drop(held);
    assert!(waited(waiter.finish()) < TIMEOUT.as_secs_f64());
}

#[test]
fn a_write_to_stderr_that_blocks_holds_back_no_signal() {
    require!(has_strace(), "strace");
    // poll reports room that is not there, as it does when another writer takes that first.
    let strace = "strace -D -o trace -e inject=/poll:retval=1";
    let sandbox = Sandbox::new();
    let process = sandbox.ready(&format!("puppet full-pipe:2 exec {strace} flockinit -v lock puppet say:ready linger"));
    process.signal(libc::SIGTERM);
    assert_eq!(process.status(), 143);
}

#[test]
fn a_panic_or_a_failed_allocation_leaves_one_line() {
    require!(has_strace(), "strace");
    let sandbox = Sandbox::new();
    sandbox.write("env", "", 0o644);
    // A read that claims more than its buffer holds is nothing that we check for.
    let line = "strace -e quiet=all -o trace -P env -e inject=read:retval=1000000 flockinit --env-file env lock puppet";
    sandbox.run(line).fails(70, &["flockinit: internal error at ", ".rs:"]);
    // Before our code runs, musl maps a page for its thread-local variables, and cannot go on without it.
    sandbox.run("strace -o trace -e trace=mmap flockinit -V");
    let first = 1 + sandbox.read("trace").lines().take_while(|call| !call.contains(", 65536,")).count();
    sandbox
        .run(&format!("strace -o trace -e inject=mmap:error=ENOMEM:when={first}+ flockinit lock puppet"))
        .fails(71, &["out of memory"]);
}
