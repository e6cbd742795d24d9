//! Nothing hangs or dies in silence.

use crate::require;
use crate::support::*;

#[test]
fn a_slow_step_is_named_while_it_runs_and_when_it_is_done() {
    let sandbox = Sandbox::new();
    let mut process =
        sandbox.start(&format!("flockinit --touch quick --run-before '{}' lock puppet", helper_for("hold")));
    assert!(process.stderr.expect("is still running after ").contains("the step --run-before"));
    process.release();
    process.finish().after("still running").fails(0, &["the step --run-before", " took "]);
}

#[test]
fn started_names_the_step() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    sandbox.write("migrate", "#!/bin/sh\necho ready; exec sleep 100\n", 0o755);
    let wrapper = "exec flockinit --touch first --run-before ~/migrate --no-command";
    let mut container = sandbox.ready(&format!("puppet pid-1 child:7 {wrapper} hold exec flockinit --started"));
    container.release();
    container.stdout.expect(&format!("PID 2 has reached --run-before {}", sandbox.path("migrate").display()));
}

#[test]
fn a_wait_says_when_its_reason_changes_and_never_floods() {
    let sandbox = Sandbox::new();
    sandbox.write("reason", "starting", 0o644);
    sandbox.write("check", "#!/bin/sh\ncat reason; exit 1\n", 0o755);
    let mut process = sandbox.waiting("flockinit --wait-for exec:~/check --no-command");
    sandbox.write("next", "recovering", 0o644);
    std::fs::rename(sandbox.path("next"), sandbox.path("reason")).unwrap();
    assert!(process.stderr.expect("status 1: recovering\n").contains("still waiting for exec:"));

    let lines_in_2s = |script: &str| {
        sandbox.write("other", format!("#!/bin/sh\n{script}; exit 1\n"), 0o755);
        sandbox.run("flockinit -w 2 --wait-for exec:~/other --no-command").stderr.matches("still waiting").count()
    };
    assert!((1..=3).contains(&lines_in_2s("echo $$")));
    assert_eq!(lines_in_2s("echo same"), 0);
}

#[test]
fn a_failed_command_with_a_log_shows_the_last_lines_of_this_run() {
    let sandbox = Sandbox::new();
    for options in ["", "--log-file-size 1Mi", "--log-file-size 20"] {
        sandbox.write("log", "an earlier run\n", 0o644);
        let outcome =
            sandbox.run(&format!("flockinit --log-file log {options} lock puppet complain:no-\x1bconfig exit:3"));
        outcome
            .after(&format!("status 3; its log {} ends", sandbox.path("log").display()))
            .fails(3, &["| no-\\x1bconfig\n"]);
    }
    let stderr = sandbox.run("flockinit --log-file log lock puppet lines:99,20 exit:3").stderr;
    assert!(stderr.lines().count() == 11 && stderr.contains("| 00000089") && stderr.contains("| 00000098"), "{stderr}");
    assert!(
        (1000..2000).contains(&sandbox.run("flockinit --log-file log lock puppet lines:1,99999 exit:3").stderr.len())
    );
    sandbox.run("flockinit --log-file log lock puppet exit:3").warns(3, "", &["status 3; its log is"]);
}

#[test]
fn the_last_lines_are_found_through_a_symlink_and_after_a_truncation() {
    let sandbox = Sandbox::new();
    sandbox.link("link", "log");
    for (path, steps) in [("link", "say:last"), ("log", "write:log= say:last")] {
        sandbox.write("log", "an earlier run\n", 0o644);
        let outcome = sandbox.run(&format!("flockinit --log-file {path} lock puppet {steps} exit:3"));
        outcome.after("ends with these lines").fails(3, &["| last\n"]);
    }
}

#[test]
fn the_log_is_not_shown_when_nobody_needs_or_wants_it() {
    let sandbox = Sandbox::new();
    sandbox.link("go-runner", binary());
    sandbox.run("flockinit --log-file log lock puppet say:a").is(0, "");
    sandbox.run("flockinit -q --log-file log lock puppet say:a exit:3").is(3, "");
    sandbox.run("flockinit --log-file log --also-stdout lock puppet say:a exit:3").is(3, "a\n");
    sandbox.run("~/go-runner --log-file log puppet say:a exit:3").is(3, "");
    for stream in ["/dev/null", "/dev/stdout"] {
        sandbox.run(&format!("puppet open:1,w,out exec flockinit --log-file {stream} lock puppet exit:3")).is(3, "");
    }
    let process = sandbox.start("flockinit --log-file stopped lock puppet block:TERM say:a report-until:TERM exit:3");
    sandbox.await_content("stopped", "a\n");
    process.signal(libc::SIGTERM);
    process.finish().is(3, "");
    sandbox.write("secret", "secret\n", 0o600);
    for link in ["ln", "ln -s"] {
        sandbox.write("swap", format!("#!/bin/sh\n{link} -f secret log; exit 3\n"), 0o755);
        sandbox.run("flockinit --remove log --log-file log lock ~/swap").warns(3, "", &["its log is"]);
    }
}

#[test]
fn a_daemon_that_we_end_is_named_unless_a_stop_was_requested() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    let line = "puppet pid-1 exec flockinit --log-file log --also-stdout lock puppet";
    sandbox.run(&format!("{line} child:1 linger")).warns(
        0,
        "",
        &["so we end what it left: PID 4 (suite", "foreground"],
    );
    sandbox.run(line).is(0, "");
    let process = sandbox.ready(&format!("{line} child:1 linger say:ready linger"));
    send_signal(process.only_child(), libc::SIGTERM);
    process.finish().is(143, "ready\n");
}
