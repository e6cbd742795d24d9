//! `--dry-run`, and the same check by `--started`.

use std::os::unix::net::UnixListener;

use crate::require;
use crate::support::*;

const PASSED: &str = "the dry run found nothing";

#[test]
fn a_dry_run_gives_the_status_and_the_message_of_the_start() {
    for line in [
        "no/lock puppet",
        "text/lock puppet",
        "dangling puppet",
        "new/ puppet",
        "socket puppet",
        "lock /nope",
        "lock ~/text",
        "no/lock /nope",
        "--touch flag no/lock /nope",
        "--run-before /nope lock puppet",
        "--wait-for exec:/nope lock puppet",
        "--copy nope:x lock puppet",
        "--mkdir other --touch flag --copy script:x --copy nope:x lock puppet",
        "--remove lock lock puppet",
        "--env-file nope lock puppet",
        "--env-file text lock puppet",
        "--env-file-if-exists text lock puppet",
        "--env-from-file A=nope lock puppet",
        "--log-file no/log lock puppet",
        "--log-file . -F lock puppet",
        "--log-file lock lock puppet",
        "--log-file script lock puppet",
        "--mkdir . --log-file no/log lock puppet",
        "--copy script:app lock ~/text",
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("text", "not a program\n", 0o644);
        sandbox.write("script", "#!/bin/sh\n", 0o755);
        sandbox.link("dangling", "nowhere");
        drop(UnixListener::bind(sandbox.path("socket")).unwrap());
        let dry = sandbox.run(&format!("flockinit --termination-log why --dry-run {line}"));
        assert_eq!(sandbox.list("."), ["dangling", "flock", "script", "socket", "text"], "{line}");
        let real = sandbox.run(&format!("flockinit {line}"));
        assert_eq!((dry.status, dry.stderr.lines().next()), (real.status, real.stderr.lines().next()), "{line}");
        assert_ne!(dry.status, 0, "{line}");
    }
}

#[test]
fn a_dry_run_lists_every_fault_and_waits_for_nothing() {
    let sandbox = Sandbox::new();
    let _held = sandbox.hold("lock");
    let faults = "--wait-for file:no/flag --remove /tmp --run-before /nope --env-file /tmp --log-file /nodir/x.log";
    let outcome = sandbox.run(&format!("flockinit --logging-format=json --dry-run {faults} lock /absent"));
    assert_eq!(
        (outcome.status, json_objects(&outcome.stderr).iter().filter(|line| line["err"].is_string()).count()),
        (73, 5)
    );
    let helper = helper_for("write:ran=");
    let line = format!(
        "flockinit --dry-run -n --wait-for 'exec:{helper}' --run-before '{helper}' --holder a lock puppet write:ran="
    );
    sandbox.run(&line).fails(0, &[PASSED]);
    assert_eq!(sandbox.list("."), ["flock", "lock"]);
    sandbox.run("flockinit --dry-run --status lock").fails(64, &["cannot be used with"]);
}

#[test]
fn what_an_earlier_step_provides_is_no_fault() {
    for line in [
        "--mkdir a/b --touch a/b/c --chmod 600:a/b/c --log-file a/b/log lock puppet",
        "--mkdir a --mkdir a lock puppet",
        "--copy tree/script:app --chmod 755:app lock ~/app",
        "--copy /bin/sh:interpreter lock ~/needs-interpreter",
        "--remove flock --log-file flock lock puppet",
        "--chmod 644:lock --copy-if-absent nope:lock lock puppet",
        "--holder a --chmod 644:lock.holder lock puppet",
        "--touch tree/a.sock --chmod 600:tree/*.sock lock puppet",
        "--pause",
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("tree/script", "#!/bin/sh\n", 0o644);
        sandbox.write("tree/env", "PATH=new", 0o644);
        sandbox.write("needs-interpreter", format!("#!{}\n", sandbox.path("interpreter").display()), 0o755);
        sandbox.run(&format!("flockinit --dry-run {line}")).fails(0, &[PASSED]);
        if line != "--pause" {
            sandbox.run(&format!("flockinit {line}")).is(0, "");
        }
    }
}

#[test]
fn what_an_earlier_step_writes_is_listed_as_not_checked() {
    for line in [
        "--copy t/.:d --copy u/.:d --env-file d/e",
        "--copy ro:new --mkdir new/x",
        "--chmod 600:n --env-file n",
        "--copy t:new --chmod 600:new/* --copy new/e:env --env-file env",
        "--mkdir new/../other --touch other/file",
    ] {
        let sandbox = Sandbox::new();
        sandbox.copy_programs("bin");
        let prepare = "mkdir t u ro; echo A=1 >t/e; touch u/f; cp t/e n; chmod 555 ro; chmod 0 n";
        sandbox.run(&format!("puppet unprivileged exec /bin/sh -c '{prepare}'")).is(0, "");
        let run = |option| sandbox.run(&format!("puppet unprivileged exec ~/bin/init {option} {line} lock /bin/true"));
        let dry = run("--dry-run");
        assert!(dry.status == 0 && dry.stderr.contains("the lock lock, the file "), "{line}: {dry:?}");
        run("").is(0, "");
    }
}

#[test]
fn what_a_step_removes_or_replaces_is_not_judged_as_it_is() {
    // `x` leads to the first column, and `hop` to `x`.
    for (target, line, status) in [
        ("no/log", "--remove x --log-file x lock /bin/true", 0),
        ("no/log", "--remove x --log-file hop lock /bin/true", 0),
        ("lock", "--remove x --log-file x lock /bin/true", 0),
        ("lock", "--touch lock --log-file x lock /bin/true", 64),
        ("script", "--copy env:x --log-file x lock /bin/true", 0),
        ("env", "--remove script --touch script --log-file script lock /bin/true", 0),
        ("env", "--copy script:x --log-file hop lock /bin/true", 64),
        ("env", "--copy script:x --chmod 755:x lock ~/hop", 0),
        ("env", "--remove x --touch hop lock /bin/true", 73),
        ("env", "--remove x --remove x/env lock /bin/true", 0),
        ("env", "--remove x --mkdir x --log-file x/log lock /bin/true", 0),
        ("env", "--remove env --mkdir env --log-file hop/log lock /bin/true", 0),
        ("env", "--remove x --copy tree:x --copy x/*:old --env-file old/new lock /bin/true", 0),
        ("old", "--remove x --env-file x/env lock /bin/true", 66),
        ("old", "--remove x --log-file x/log lock /bin/true", 73),
        ("old", "--remove x --mkdir x --chmod 600:x/env lock /bin/true", 73),
        ("old", "--remove x --mkdir x --copy x/*:tree lock /bin/true", 66),
        ("old", "--copy tree/.:x --env-file old/new --env-file tree/../hop/env lock /bin/true", 0),
        ("old", "--remove x --mkdir x --touch x/a --copy x/*:tree lock /bin/true", 0),
        ("old", "--copy tree/.:x --copy old/e*:tree lock /bin/true", 0),
        ("hop", "--touch flag --env-file x lock /bin/true", 66),
        ("/dev/stdout", "--remove x --mkdir x --log-file x lock /bin/true", 73),
        ("/dev/stdout", "--remove x --copy env:hop --env-file hop lock /bin/true", 0),
        ("/dev/null", "--copy script:x --log-file x lock /bin/true", 0),
        ("/dev/null", "--copy script:x lock ~/x", 126),
    ] {
        let sandbox = Sandbox::new();
        sandbox.chmod(".", 0o755);
        for name in ["env", "old/env", "tree/new"] {
            sandbox.write(name, "A=1", 0o644);
        }
        sandbox.write("script", "#!/bin/sh\n", 0o644);
        sandbox.link("x", target);
        sandbox.link("hop", "x");
        let [dry, real] = ["--dry-run", ""].map(|option| sandbox.run(&format!("flockinit {option} {line}")));
        let is_unchecked = dry.status == 0 && dry.stderr.contains(", the file ");
        assert!(
            real.status == status && (is_unchecked || dry.status == status),
            "with a link to {target}: {line}: {dry:?}"
        );
    }
}

#[test]
fn what_a_helper_or_an_awaited_file_may_provide_is_unknown() {
    let sandbox = Sandbox::new();
    for options in [
        "--run-before /bin/true",
        "--wait-for exec:/bin/true",
        "--wait-for file:secrets/env",
        "--wait-for file:secrets/ready",
        "--wait-for file:other/ready",
        "--wait-for tcp:127.0.0.1:9",
        "--wait-for http://localhost/",
    ] {
        let outcome = sandbox.run(&format!("flockinit --dry-run {options} --env-file secrets/env lock puppet"));
        outcome.after("warning: cannot tell whether the start will work").fails(0, &[PASSED]);
    }
    sandbox.write("bad", "A=$x", 0o644);
    // The helper may fill the template in.
    sandbox
        .run("flockinit --dry-run --run-before /bin/true --env-file bad lock puppet")
        .after("cannot tell")
        .fails(0, &[PASSED]);
    for (options, status) in [
        ("--wait-for file:. --env-file secrets/env", 66),
        ("--copy nope:x --run-before /bin/true", 66),
        ("--wait-for file:ready --env-file bad", 65),
    ] {
        sandbox.run(&format!("flockinit --dry-run {options} lock puppet")).fails(status, &[]);
    }
}

#[test]
fn a_dry_run_names_each_wait_and_each_unknown() {
    let sandbox = Sandbox::new();
    let summary = |line: &str| {
        let outcome = sandbox.run(&format!("flockinit --dry-run {line}"));
        assert_eq!(outcome.status, 0, "{outcome:?}");
        outcome.stderr.lines().last().unwrap().strip_prefix("flockinit: the dry run found nothing ").unwrap().to_owned()
    };
    assert_eq!(summary("--no-lock /bin/true"), "that would stop the start");
    assert_eq!(
        summary("--wait-for exec:/bin/false --wait-port-free 9 --run-before /bin/true lock ~/absent"),
        format!(
            "wrong, but did not check the wait for exec:/bin/false, the wait for the lock lock, the wait for port 9, the step --run-before /bin/true, the file {}",
            sandbox.path("absent").display()
        )
    );
    // A SOURCE that is yet to come hides only what depends on it.
    let line = "--wait-for tcp:127.0.0.1:9 --copy late:copy";
    assert!(summary(&format!("{line} lock ~/copy")).contains("the file late, the file /"));
    sandbox.run(&format!("flockinit -q --dry-run {line} lock /absent")).fails(127, &["/absent"]);
}

#[test]
fn a_dry_run_judges_permissions_as_the_current_user() {
    let sandbox = Sandbox::new();
    sandbox.copy_programs("bin");
    sandbox.write("etc/file", "A=1", 0);
    sandbox.chmod("etc", 0o555);
    for (line, status) in [
        ("etc/lock", 66),
        ("etc/file", 66),
        ("--env-file etc/file lock", 66),
        ("--log-file etc/file lock", 73),
        ("--mkdir etc/a/b lock", 73),
        ("--remove etc/file lock", 73),
    ] {
        for option in ["--dry-run", ""] {
            sandbox.run(&format!("puppet unprivileged exec ~/bin/init {option} {line} /bin/true")).fails(status, &[]);
        }
    }
    sandbox.chmod("etc", 0o755);
}

#[test]
fn a_dry_run_judges_mounts() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    sandbox.copy_programs("bin");
    sandbox.write("etc/file", "A=1", 0o600);
    for (setup, line, status) in [
        ("read-only:etc", "etc/lock", 73),
        ("read-only:etc", "--touch etc/new lock", 73),
        ("read-only:etc", "--chmod 644:etc/file lock", 73),
        ("read-only:etc", "--run-before /bin/true --env-file etc/nope lock", 66),
        ("noexec:etc", "--no-lock ~/etc/file", 126),
    ] {
        for option in ["--dry-run", ""] {
            sandbox
                .run(&format!("puppet private-mounts {setup} exec ~/bin/init {option} {line} /bin/true"))
                .fails(status, &[]);
        }
    }
}

#[test]
fn a_missing_library_or_symbol_is_found_without_running_the_program() {
    for compiler in ["cc", "musl-gcc"] {
        require!(has_program(compiler), compiler);
        let sandbox = Sandbox::new();
        build_dynamic_program(&sandbox, compiler);
        sandbox.run("flockinit --check ~/app").is(0, "");
        std::fs::rename(sandbox.path("lib/libgreet.so"), sandbox.path("libgreet.so")).unwrap();
        sandbox.run("flockinit --dry-run lock ~/app").fails(127, &["libraries are missing: libgreet.so"]);
        sandbox.write("env", "LD_LIBRARY_PATH=.", 0o644);
        sandbox.run("flockinit --dry-run --env-file env lock ~/app").fails(0, &[PASSED]);
        sandbox.run("flockinit --dry-run --copy libgreet.so:lib lock ~/app").fails(0, &[PASSED, "the file /"]);
        sandbox.run("flockinit --dry-run --copy env:other --mkdir logs lock ~/app").fails(127, &["libgreet.so"]);
        std::fs::rename(sandbox.path("lib/empty.so"), sandbox.path("lib/libgreet.so")).unwrap();
        assert_eq!(sandbox.run("flockinit lock ~/app").status, 127);
        for form in ["--check", "--dry-run lock"] {
            sandbox.run(&format!("flockinit {form} ~/app")).fails(127, &["no library has these symbols: greet"]);
        }
    }
}

#[test]
fn started_finds_the_missing_library_of_a_waiter() {
    require!(has_namespaces() && has_program("cc"), NAMESPACES);
    let sandbox = Sandbox::new();
    build_dynamic_program(&sandbox, "cc");
    std::fs::remove_file(sandbox.path("lib/libgreet.so")).unwrap();
    let _holder = sandbox.ready("puppet pid-1 exec flockinit lock puppet say:ready hold");
    let mut container =
        sandbox.start("puppet pid-1 child:4 exec flockinit lock ~/app hold chdir:/ exec flockinit --started");
    container.stderr.expect("waiting for");
    let wrapper = proc::children(container.only_child())[0];
    eventually("it waits", || proc::is_queued_for_lock(wrapper));
    container.release();
    let answer = container.finish();
    assert!(
        answer.status == 1 && answer.stdout.contains("the lock lock; its start will fail: unable to run"),
        "{answer:?}"
    );
    assert_eq!(answer.stdout.matches("will fail").count(), 1);
}
