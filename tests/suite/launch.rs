//! The way from the fork to the exec, and the search of PATH.

use libc::*;

use crate::require;
use crate::support::*;

/// A supervisor whose child is blocked in exec, and the lease that blocks it.
fn blocked_in_exec(sandbox: &Sandbox, setup: &str, options: &str) -> (Process, Process) {
    sandbox.copy_programs("bin");
    let lease = sandbox.lease("bin/app");
    let process = sandbox.start(&format!("puppet {setup} exec flockinit {options} lock ~/bin/app --puppet say:ran"));
    let child = process.only_child();
    eventually("the exec blocks", || proc::state(child) == Some('S'));
    (process, lease)
}

#[test]
fn term_and_kill_after_work_while_the_exec_blocks() {
    for (setup, options, status) in [("", "", 143), ("", "-g", 143), ("ignore:TERM", "-q --kill-after 20ms", 137)] {
        let sandbox = Sandbox::new();
        let (process, _lease) = blocked_in_exec(&sandbox, setup, options);
        process.signal(SIGTERM);
        process.finish().is(status, "");
    }
}

#[test]
fn tstp_while_the_exec_blocks_stops_both_and_the_start_goes_on_later() {
    let sandbox = Sandbox::new();
    let (process, lease) = blocked_in_exec(&sandbox, "", "");
    process.signal(SIGTSTP);
    eventually("both stop", || [process.pid(), process.only_child()].map(proc::state) == [Some('T'); 2]);
    drop(lease);
    process.signal(SIGCONT);
    process.finish().is(0, "ran\n");
}

#[test]
fn the_supervisor_takes_back_its_name_without_waiting_for_a_signal() {
    let sandbox = Sandbox::new();
    sandbox.link("wrapper", binary());
    let process = sandbox.ready("~/wrapper --log-file log --also-stdout lock puppet say:ready hold");
    let names =
        || [process.pid(), proc::children(process.pid())[0]].map(|pid| proc::status_field(pid, "Name").unwrap());
    eventually("it and the pump have their name", || names() == ["wrapper"; 2]);
}

#[test]
fn a_start_a_wait_and_a_check_search_path_alike() {
    let sandbox = Sandbox::new();
    sandbox.write("broken/app", "#!/no/such/shell\n", 0o755);
    sandbox.write("denied/app", "#!/bin/sh\n", 0o644);
    sandbox.write("garbage/app", "no format", 0o755);
    for name in ["first", "second"] {
        sandbox.write(&format!("{name}/app"), format!("#!/bin/sh\necho {name}\n"), 0o755);
    }
    sandbox.write("app", "#!/bin/sh\necho here\n", 0o755);
    for (path, status, stdout) in [
        ("first:second", 0, "first\n"),
        ("absent:broken:denied:second:first", 0, "second\n"),
        ("absent::first", 0, "here\n"),
        ("absent:broken", 127, ""),
        ("denied:broken", 126, ""),
        ("garbage:first", 126, ""),
        ("broken:garbage:first", 126, ""),
    ] {
        let line = |options| format!("PATH={path} flockinit --search-path {options} app");
        let free = sandbox.run(&line("lock"));
        let held = sandbox.hold("lock");
        let waiter = sandbox.start(&line("lock"));
        eventually("it waits or fails", || proc::is_queued_for_lock(waiter.pid()) || waiter.status_now().is_some());
        drop(held);
        for outcome in [free, waiter.finish(), sandbox.run(&line("-F lock"))] {
            assert_eq!((outcome.status, outcome.stdout.as_str()), (status, stdout), "{path}");
        }
        assert_eq!(sandbox.run(&line("--check")).status, status, "{path}");
    }
}

#[test]
fn without_path_only_bin_and_usr_bin_are_searched() {
    let sandbox = Sandbox::new();
    sandbox.write("app", "#!/bin/sh\n", 0o755);
    let run =
        |name| spawn(sandbox.command(&format!("flockinit --search-path lock {name}")).env_remove("PATH")).finish();
    run("true").is(0, "");
    run("app").fails(127, &["no directory in PATH"]);
}

#[test]
fn a_failure_between_fork_and_exec_is_reported_and_never_remapped() {
    require!(has_strace(), "strace");
    let sandbox = Sandbox::new();
    let line = "strace -f -e quiet=all -o trace -e inject=/^dup[23]:error=EIO flockinit --remap-exit 71 --log-file log lock puppet";
    sandbox.run(line).fails(71, &["unable to prepare the command's process: Input/output error"]);
    let line = "strace -o trace -e inject=/^(clone|fork)$:error=EAGAIN flockinit lock puppet";
    sandbox.run(line).fails(71, &["unable to start a process", "raise the limit"]);
}

#[test]
fn a_script_that_would_run_itself_for_ever_fails() {
    let sandbox = Sandbox::new();
    for name in ["wrapper", "tini", "dumb-init"] {
        sandbox.link(name, binary());
    }
    let run = |first_line: &str| {
        let first_line = first_line.replace('~', sandbox.path("").to_str().unwrap());
        sandbox.write("script", format!("#!{first_line}\necho ran\n"), 0o755);
        sandbox.run("~/script argument")
    };
    for (first_line, status) in [
        ("~wrapper lock", 64),
        ("~wrapper --no-lock", 64),
        ("/usr/bin/env -S ~wrapper -F lock", 64),
        ("~flock lock", 64),
        ("~tini --", 1),
        ("~dumb-init", 1),
    ] {
        run(first_line).fails(status, &["would run itself for ever", "name an interpreter"]);
    }
    for first_line in ["/usr/bin/env -S ~wrapper lock /bin/sh", "~dumb-init /bin/sh", "~tini /bin/sh"] {
        run(first_line).is(0, "ran\n");
    }
}

#[test]
fn a_pipe_that_stays_open_does_not_hang_the_supervisor() {
    require!(has_strace(), "strace");
    Sandbox::new().run("strace -o trace -e inject=close:error=EPERM flockinit lock puppet exit:3").is(3, "");
}
