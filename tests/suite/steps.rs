//! The steps before the start.

use std::os::unix::net::UnixListener;

use libc::*;

use crate::require;
use crate::support::*;

#[test]
fn steps_run_in_order_and_may_provide_the_command() {
    for mode in ["", "-F"] {
        let sandbox = Sandbox::new();
        sandbox.write("source", "#!/bin/sh\necho ran\n", 0o640);
        sandbox.write("kept", "content", 0o644);
        sandbox.link("link", "kept");
        drop(UnixListener::bind(sandbox.path("socket")).unwrap());
        let steps = "--mkdir a/b/ --mkdir a --touch a/new --touch kept --copy source:a/b --copy source:a/app --chmod 4750:a/app \
             --chmod 700:a/b --copy-if-exists absent:a/none --copy-if-exists kept:a/copy --remove link --remove socket \
             --remove absent --remove no/where --touch gone --remove gone";
        sandbox.run(&format!("flockinit {mode} {steps} --log-file a/log lock ~/a/app")).is(0, "");
        assert_eq!(sandbox.list("a"), ["app", "b", "copy", "log", "new"]);
        assert_eq!(
            ["a/log", "a/new", "a/copy", "kept"].map(|name| sandbox.read(name)),
            ["ran\n", "", "content", "content"]
        );
        assert_eq!(
            ["a", "a/b", "a/new", "a/b/source", "a/app"].map(|name| sandbox.mode(name)),
            [0o755, 0o700, 0o644, 0o640, 0o4750]
        );
        assert!(!["link", "socket", "gone"].iter().any(|name| sandbox.exists(name)));
    }
}

#[test]
fn steps_wait_for_the_lock_and_the_ports() {
    let (sandbox, port) = (Sandbox::new(), free_port());
    let (held, server) =
        (sandbox.hold("lock"), sandbox.ready(&format!("puppet listen:127.0.0.1:{port} say:ready hold")));
    let helper = helper_for("is-locked:lock descriptors");
    let mut process = sandbox.waiting(&format!(
        "flockinit --touch flag --wait-port-free {port} --run-before '{helper}' lock puppet say:ran"
    ));
    drop(held);
    process.stderr.expect("waiting for port");
    assert!(!sandbox.exists("flag"));
    drop(server);
    assert_eq!(process.finish().stdout, "locked=true\nopen [0, 1, 2, 3]\nran\n");
    assert!(sandbox.exists("flag"));
}

#[test]
fn a_command_that_no_step_provides_fails_a_dry_run_and_then_the_start() {
    let sandbox = Sandbox::new();
    let held = sandbox.hold("lock");
    sandbox.run("flockinit --dry-run --touch flag lock /absent").fails(127, &["/absent"]);
    let process = sandbox.waiting("flockinit --touch flag lock /absent");
    drop(held);
    assert_eq!(process.status(), 127);
}

#[test]
fn a_copy_replaces_a_running_program_and_drops_set_user_id() {
    let sandbox = Sandbox::new();
    sandbox.copy_programs("bin");
    sandbox.write("a:b", "new", 0o4755);
    let _running = sandbox.ready("~/bin/app --puppet say:ready hold");
    sandbox.run("flockinit --no-command --copy a:b:~/bin/app").is(0, "");
    assert_eq!((sandbox.read("bin/app").as_str(), sandbox.mode("bin/app")), ("new", 0o755));
    assert_eq!(sandbox.list("bin"), ["app", "init"]);
}

#[test]
fn a_failed_step_is_named_and_stops_the_start() {
    let sandbox = Sandbox::new();
    sandbox.write("file", "", 0o644);
    sandbox.mkdir("directory/file", 0o755);
    sandbox.mkfifo("fifo");
    let failing_helper = format!("--run-before '{}'", helper_for("exit:42"));
    for (step, status, cause) in [
        ("--mkdir file/a", 73, "Not a directory"),
        ("--touch no/file", 73, "does not exist"),
        ("--chmod 600:absent", 73, "No such file"),
        ("--copy absent:new", 66, "unable to read absent"),
        ("--copy fifo:new", 66, "not a regular file"),
        ("--copy file:fifo", 73, "not a regular file"),
        ("--copy file:directory", 73, "not a regular file"),
        ("--copy file:no/", 73, "does not exist"),
        ("--copy-if-exists file:no/file", 73, "does not exist"),
        ("--copy-if-exists file/a:new", 66, "Not a directory"),
        ("--remove directory", 73, "failed: it is a directory"),
        ("--remove dir*", 73, "failed: directory: it is a directory"),
        ("--remove file/a", 73, "Not a directory"),
        ("--run-before /absent", 127, "No such file"),
        (&failing_helper, 42, "status 42"),
    ] {
        let outcome = sandbox.run(&format!("flockinit --termination-log why {step} --touch later lock puppet say:ran"));
        outcome.fails(
            status,
            &[&format!("the step {} failed", step.replace('\'', "").split(" --puppet").next().unwrap()), cause],
        );
        assert!(sandbox.read("why") == outcome.stderr && !sandbox.exists("later") && !sandbox.exists("new"));
    }
}

#[test]
fn no_step_removes_or_replaces_the_lock() {
    let sandbox = Sandbox::new();
    sandbox.chmod(".", 0o755);
    sandbox.write("real/lock", "", 0o644);
    sandbox.write("lock", "other", 0o644);
    sandbox.link("inner", "real");
    sandbox.link("outer", "inner");
    for step in ["--remove real/lock", "--remove outer", "--remove inner", "--copy lock:real", "--copy lock:outer/lock"]
    {
        sandbox.run(&format!("flockinit {step} outer/lock puppet say:ran")).fails(73, &["the lock file"]);
        assert_eq!(sandbox.read("outer/lock"), "");
    }
    sandbox.run("flockinit --remove lock outer/lock puppet").is(0, "");
    let helper = helper_for("remove:real/lock");
    sandbox
        .run(&format!("flockinit --run-before '{helper}' real/lock puppet say:ran"))
        .fails(65, &["removed or replaced"]);
}

#[test]
fn a_planted_link_redirects_no_write_and_no_chmod() {
    let sandbox = Sandbox::new();
    sandbox.write("private/secret", "secret", 0o600);
    sandbox.write("source", "copy", 0o644);
    sandbox.mkdir("volume", 0o777);
    sandbox.link("volume/directory", "../private");
    sandbox.link("volume/file", "../private/secret");
    sandbox.link("volume/dangling", "../private/new");
    std::fs::hard_link(sandbox.path("private/secret"), sandbox.path("volume/hard")).unwrap();
    for step in [
        "--chmod 666:volume/file",
        "--chmod 666:volume/hard",
        "--chmod 666:volume/directory/secret",
        "--chmod 777:volume/directory/",
        "--touch volume/dangling",
        "--touch volume/directory/new",
        "--mkdir volume/directory/new",
        "--copy source:volume/directory",
        "--remove volume/directory/secret",
    ] {
        sandbox.run(&format!("flockinit {step} lock puppet say:ran")).fails(73, &["link"]);
    }
    sandbox.run("flockinit --no-command --copy source:volume/file --chmod 666:volume/file").is(0, "");
    assert_eq!(sandbox.read("volume/file"), "copy");
    assert_eq!((sandbox.list("private"), sandbox.read("private/secret")), (vec!["secret".into()], "secret".into()));
    assert_eq!(["private", "private/secret"].map(|name| sandbox.mode(name)), [0o755, 0o600]);
}

#[test]
fn a_link_that_only_we_could_have_made_is_followed() {
    let sandbox = Sandbox::new();
    sandbox.mkdir("image/run", 0o755);
    sandbox.chmod("image", 0o755);
    sandbox.link("image/var-run", "run");
    sandbox.link("image/loop", "loop");
    sandbox.link("image/dangling", "absent");
    sandbox.run("flockinit --no-command --mkdir image/var-run/app --touch image/var-run/app/flag").is(0, "");
    std::fs::hard_link(sandbox.path("image/run/app/flag"), sandbox.path("image/hard")).unwrap();
    sandbox.run("flockinit --no-command --chmod 600:image/hard").is(0, "");
    assert_eq!(sandbox.mode("image/run/app/flag"), 0o600);
    sandbox.run("flockinit --no-command --mkdir image/loop/a").fails(73, &["Too many levels"]);
    sandbox.run("flockinit --no-command --mkdir image/dangling/a").fails(73, &["dangling"]);
}

#[test]
fn a_link_or_a_directory_that_another_user_owns_is_not_trusted() {
    require!(is_root() || has_strace(), "root or strace");
    for theirs in ["image/link", "image"] {
        let sandbox = Sandbox::new();
        sandbox.mkdir("image/run", 0o755);
        sandbox.chmod("image", 0o755);
        sandbox.link("image/link", "run");
        let line = format!("{} flockinit --no-command --touch image/link/flag", sandbox.give_away(theirs));
        sandbox.run(&line).fails(73, &["another user could have planted"]);
    }
}

#[test]
fn another_user_trusts_roots_link_and_needs_a_capability_to_chmod_roots_file() {
    require!(has_namespaces() && has_strace(), "strace and namespaces");
    const CAP_FOWNER: u32 = 3;
    let sandbox = Sandbox::new();
    sandbox.write("image/run/file", "", 0o644);
    sandbox.chmod("image", 0o755);
    sandbox.link("image/link", "run");
    let chmod = |setup: &str, injection: &str, option: &str| {
        sandbox.run(&format!(
            "puppet private-mounts {setup} exec {AS_IF_UID_1234} {injection} flockinit {option} --no-command --chmod 600:image/link/file"
        ))
    };
    let without_it = format!("drop-capability:{CAP_FOWNER}");
    let refusal = |errno| format!("-e inject=?chmod,fchmodat:error={errno}");
    chmod("", "", "--dry-run").fails(0, &["found nothing"]);
    chmod(&without_it, "", "--dry-run").fails(73, &["only its owner", "uid 0, while we are uid 1234"]);
    chmod(&without_it, &refusal("EPERM"), "").fails(73, &["only its owner"]);
    chmod(&without_it, &refusal("EIO"), "").fails(73, &["error"]);
}

#[test]
fn the_limits_of_a_tree_count_what_its_links_lead_to() {
    let sandbox = Sandbox::new();
    sandbox.write("hundred/file", "", 0o644);
    sandbox.mkdir("tree", 0o755);
    (1..100).for_each(|number| sandbox.write(&format!("hundred/{number}"), "", 0o644));
    (0..1000).for_each(|number| sandbox.link(&format!("tree/{number}"), "../hundred"));
    sandbox.run("flockinit -q --no-command --copy tree:new").fails(66, &["limit of 100,000 files"]);
    assert!(!sandbox.exists("new"));
}

#[test]
fn a_refused_chmod_of_our_own_file_does_not_blame_its_owner() {
    require!(has_strace(), "strace");
    let strace = "strace -o trace -e inject=?chmod,fchmodat:error=EPERM";
    let outcome = Sandbox::new().run(&format!("{strace} flockinit --no-command --touch file --chmod 600:file"));
    outcome.fails(73, &["Operation not permitted"]);
}

#[test]
fn chmod_works_without_proc() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    sandbox.copy_programs("root");
    sandbox.run("puppet private-mounts chroot:root exec /init --no-command --mkdir /logs --chmod 0700:/logs").is(0, "");
    assert_eq!(sandbox.mode("root/logs"), 0o700);
}

#[test]
fn a_helpers_words_are_split_and_never_expanded() {
    let sandbox = Sandbox::new();
    let words = helper_for("print-args  'a b' \"it's\" '' $HOME * x\"y z\" \\n");
    let outcome = spawn(sandbox.command("flockinit --no-command --run-before").arg(words)).finish();
    assert_eq!(outcome.stdout.split_once('\0').unwrap().1, "a b\0it's\0\0$HOME\0*\0xy z\0\\n\0");
    sandbox.run("flockinit --no-command --run-before 'echo found' --search-path").is(0, "found\n");
}

#[test]
fn a_stop_request_reaches_the_helper_and_ends_the_start() {
    let sandbox = Sandbox::new();
    for (option, signal) in [("-o", SIGTERM), ("-F", SIGINT), ("--stop-signal USR1", SIGUSR1)] {
        let helper = helper_for(&format!("block:{signal} say:ready report-until:{signal} hold say:tidied"));
        let mut process =
            sandbox.ready(&format!("flockinit {option} --run-before '{helper}' --touch later lock puppet say:ran"));
        process.signal(signal);
        process.stdout.expect(&format!("signal {signal}\n"));
        assert!(sandbox.is_locked("lock"));
        process.release();
        process.finish().is(128 + signal, &format!("ready\nsignal {signal}\ntidied\n"));
        assert!(!sandbox.exists("later"));
    }
}

#[test]
fn a_helper_is_killed_by_the_timeout_and_by_kill_after() {
    let sandbox = Sandbox::new();
    let mut process =
        sandbox.start(&format!("flockinit -w 300ms -E 9 --run-before '{}' lock puppet", helper_for("pid linger")));
    let helper = process.stdout.pid();
    assert!(!process.stderr.expect("waiting for the step --run-before").contains("failed"));
    assert!(process.status() == 9 && proc::state(helper).is_none());

    let stubborn = helper_for("ignore:TERM say:ready linger");
    let process = sandbox.ready(&format!("flockinit --kill-after 100ms --run-before '{stubborn}' lock puppet"));
    let asked = std::time::Instant::now();
    process.signal(SIGTERM);
    process.finish().warns(143, "ready\n", &["did not stop in time"]);
    assert!(asked.elapsed().as_millis() >= 100);
}

#[test]
fn a_copy_that_is_cut_short_leaves_nothing_behind() {
    require!(has_strace(), "strace");
    let sandbox = Sandbox::new();
    sandbox.write("source", vec![0; 1 << 20], 0o644);
    sandbox.mkdir("out", 0o755);
    for (injection, option, status) in
        [("signal=TERM", "", 143), ("delay_exit=200ms", "-w 100ms", 1), ("error=ENOSPC", "", 73)]
    {
        let line = format!(
            "strace -o trace -e inject=write:{injection}:when=2 flockinit {option} --no-command --copy source:out"
        );
        assert_eq!((sandbox.run(&line).status, sandbox.list("out").len()), (status, 0), "{injection}");
    }
}

#[test]
fn pid_1_reaps_what_a_helper_leaves_and_drops_other_signals_from_that_time() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    let helper = helper_for("orphans:5 say:ready hold");
    let mut process =
        sandbox.ready(&format!("puppet pid-1 exec flockinit --run-before '{helper}' lock puppet nap:20 say:ran"));
    let init = process.only_child();
    eventually("only the helper is left", || proc::children(init).len() == 1);
    send_signal(init, SIGUSR1);
    process.release();
    process.finish().is(0, "ready\nran\n");

    let helper = helper_for("orphans:5 nap:20 exit:42");
    sandbox.run(&format!("puppet pid-1 exec flockinit --run-before '{helper}' lock puppet")).fails(42, &["status 42"]);
}

#[test]
fn no_command_waits_locks_and_exits_0() {
    let sandbox = Sandbox::new();
    let held = sandbox.hold("lock");
    let process = sandbox.waiting("flockinit --no-command --touch flag lock");
    assert!(!sandbox.exists("flag"));
    drop(held);
    assert!(process.status() == 0 && sandbox.exists("flag"));
}
