use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::require;
use crate::support::*;

#[test]
fn arguments_reach_the_command_byte_for_byte() {
    let sandbox = Sandbox::new();
    sandbox.link("hyperkube", std::env::current_exe().unwrap());
    let arguments: [&[u8]; 8] = [b"", b"--", b"-h", b"--timeout=x", b"\xff\xfe", b"a b\n", b"$(HOME)", b"-F"];
    for form in ["lock", "lock --", "-F lock", "--no-lock", "--no-lock --", "-w 5 -- lock --"] {
        let mut command = sandbox.command(&format!("flockinit {form} ~/./hyperkube --puppet print-args"));
        let process = spawn(command.args(arguments.map(OsStr::from_bytes)));
        let name = sandbox.path("./hyperkube");
        let expected = [name.as_os_str().as_bytes(), b"\0", &arguments.join(&0), b"\0"].concat();
        assert_eq!((process.status(), process.stdout.whole()), (0, expected), "{form}");
    }
}

#[test]
fn it_works_under_any_other_name() {
    let sandbox = Sandbox::new();
    for name in ["kube-apiserver", "flock2", "my-flock", "tini-wrapper", "martini"] {
        sandbox.link(name, binary());
        sandbox.run(&format!("~/{name} --no-lock puppet say:ran")).is(0, "ran\n");
    }
}

#[test]
fn it_runs_in_an_empty_root_without_standard_streams() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    sandbox.copy_programs("root");
    for mode in ["", "-F", "-v -g", "--log-file /log --log-file-size 1Mi"] {
        sandbox
            .run(&format!("puppet pid-1 chroot:root close:0,1,2 exec /init {mode} /lock /app --puppet say:ran exit:7"))
            .is(7, "");
    }
    assert_eq!((sandbox.read("root/lock").as_str(), sandbox.read("root/log").as_str()), ("", "ran\n"));
}

#[test]
fn help_and_version_go_to_stdout() {
    let sandbox = Sandbox::new();
    let (short, long) = (sandbox.run("flockinit -h"), sandbox.run("flockinit --help"));
    assert_eq!((short.status, long.status), (0, 0));
    assert!(short.stdout.contains("--timeout <DURATION>") && !short.stdout.contains("Examples"));
    assert!(["--lock-mode <OCTAL>", "Examples", "127"].iter().all(|part| long.stdout.contains(part)));
    for flag in ["-V", "--version"] {
        let version = sandbox.run(&format!("flockinit {flag}")).stdout;
        // A release build adds its commit.
        assert_eq!(version.split(['(', '\n']).next().unwrap().trim(), concat!("flockinit ", env!("CARGO_PKG_VERSION")));
    }
}

#[test]
fn options_are_accepted_as_people_write_them() {
    let sandbox = Sandbox::new();
    for options in [
        "-w30",
        "-w=30",
        "--timeout=1m30s",
        "--wait 0.5",
        "-w '30 '",
        "-xn",
        "-nE0",
        "-s -x -s",
        "-w 1 -w 2h",
        "--exec",
        "--no-fork",
        "--lock-mode 644",
        "--lock-mode=0o600",
        "-v -q",
        "--rewrite sigterm:Quit",
        "--rewrite RTMIN+3:15",
        "--rewrite=winch:0",
        "--also-stdout",
        "--log-file=",
        "--log-file-size=0",
        "--redirect-stderr=False",
        "-F --also-stdout=false",
        "--logging-format JSON",
    ] {
        sandbox.run(&format!("flockinit {options} lock puppet say:ran")).is(0, "ran\n");
    }
}

#[test]
fn search_path_allows_bare_and_relative_commands() {
    let sandbox = Sandbox::new();
    sandbox.write("first/app", "not executable", 0o644);
    sandbox.mkdir("second", 0o755);
    sandbox.link("second/app", std::env::current_exe().unwrap());
    sandbox.run("PATH=~/first:~/second flockinit --search-path lock app --puppet print-args").is(0, "app\0");
    sandbox.run("flockinit --search-path -F lock second/app --puppet say:ran").is(0, "ran\n");
    sandbox.run("PATH=~/first flockinit --search-path lock app").fails(126, &["first/app", "no execute bit"]);
    sandbox.run("PATH=~/first flockinit --search-path lock absent").fails(127, &["absent", "PATH"]);
}

#[test]
fn mistakes_in_manifests_are_named() {
    let sandbox = Sandbox::new();
    sandbox.write("bin/etcd", "#!/bin/sh\n", 0o755);
    sandbox.mkdir("sbin", 0o755);
    sandbox.link("sbin/etcd", binary());
    let real_etcd = format!("write {}", sandbox.path("bin/etcd").display());
    let cases: &[(&str, &[&str])] = &[
        ("flockinit", &["missing LOCK"]),
        ("flockinit --no-lock", &["missing COMMAND"]),
        ("flockinit '' /bin/sh", &["LOCK is empty"]),
        ("PATH=~/bin flockinit lock etcd", &["absolute", &real_etcd]),
        ("PATH=~/sbin:~/bin ~/sbin/etcd lock etcd", &[&real_etcd]),
        ("flockinit lock bin/etcd", &["absolute", &real_etcd]),
        ("flockinit lock 'etcd --name a'", &["absolute", "list item"]),
        ("flockinit '/lock /bin/etcd --name a'", &["whole command line"]),
        ("flockinit '--timeout 30' lock /bin/sh", &["--timeout ...", "list item"]),
        ("flockinit '-w 30 /lock' /bin/sh", &["list item"]),
        ("flockinit lock --timeout=30 /bin/sh", &["--timeout=...", "before LOCK"]),
        ("flockinit ~/bin/etcd", &["missing COMMAND", "--no-lock"]),
        ("flockinit -- ~/bin/etcd --name=a", &["is a program", "--no-lock"]),
        ("flockinit ~/bin/etcd serve", &["is a program", "--no-lock"]),
        ("flockinit -w 1,5 lock /bin/sh", &["'1,5'", "1.5"]),
        ("flockinit -w -1 lock /bin/sh", &["'-1'", "--timeout"]),
        ("flockinit -w", &["missing value", "-w"]),
        ("FLOCKINIT_TIMEOUT=soon flockinit lock /bin/sh", &["FLOCKINIT_TIMEOUT", "'soon'"]),
        ("FLOCKINIT_LOG=loud flockinit lock /bin/sh", &["FLOCKINIT_LOG", "'loud'"]),
        ("flockinit -E 256 lock /bin/sh", &["0 to 255"]),
        ("flockinit --lock-mode 0689 lock /bin/sh", &["octal"]),
        ("flockinit -n -w 1 --bogus -x lock /bin/sh", &["unknown option '--bogus'"]),
        ("flockinit --time=3 lock /bin/sh", &["unknown option"]),
        ("flockinit --shared=yes lock /bin/sh", &["unexpected value", "--shared=..."]),
        ("flockinit --fcntl lock /bin/sh", &["unknown option"]),
        ("flockinit -kill-after=1 --no-lock /bin/sh", &["two dashes: --kill-after=..."]),
        ("flockinit -log-files=a --no-lock /bin/sh", &["unknown option"]),
        ("flockinit --log-file=log --also-stdout false /bin/sh", &["--also-stdout=false"]),
        ("flockinit --log-file=log --also-stdout No /bin/sh", &["--also-stdout=No"]),
        ("flockinit --log-file --also-stdout lock /bin/sh", &["--log-file", "missing"]),
        ("flockinit --log-file=log --log-file-size=10m lock /bin/sh", &["M or Mi"]),
        ("flockinit --log-file-size=10M lock /bin/sh", &["needs --log-file"]),
        ("flockinit --rewrite KILL:TERM lock /bin/sh", &["never forwarded"]),
        ("flockinit --rewrite TERM:65 lock /bin/sh", &["1 to 64"]),
        ("flockinit --wait-for /run/kms.sock lock /bin/sh", &["unix:PATH"]),
        ("flockinit --wait-for tcp:10.0.0:2379 lock /bin/sh", &["host name, or an IP address"]),
        ("flockinit --wait-port-free 80,,443 lock /bin/sh", &["1 to 65535"]),
        ("flockinit --no-lock -s /bin/sh", &["--shared needs a LOCK"]),
        ("flockinit --pause lock /bin/sh", &["runs no command"]),
        ("flockinit -w1m -m lock /bin/sh", &["unknown option '-m'"]),
        ("flockinit -E -Z -nZ lock /bin/sh", &["'-Z' for --conflict-exit-code"]),
        ("flockinit -x -né -s lock /bin/sh", &["unknown option '-né'"]),
        ("flockinit --stop-signal KILL lock /bin/sh", &["never forwarded"]),
        ("flockinit --holder a -s lock /bin/sh", &["--holder needs an exclusive lock"]),
        ("flockinit --holder a --no-lock /bin/sh", &["--holder needs a LOCK"]),
        ("flockinit --holder= lock /bin/sh", &["1 to 512 bytes"]),
        ("flockinit --no-command --umask 077 lock", &["--umask needs a command"]),
        ("flockinit --no-command --pause", &["cannot be used with --no-command"]),
        ("flockinit --no-command lock /bin/sh", &["runs no command"]),
        ("flockinit --pause --max-runtime 1", &["needs a command"]),
        ("flockinit --log-file-count 2 lock /bin/sh", &["needs --log-file"]),
        ("flockinit --chmod u+x:file lock /bin/sh", &["octal mode"]),
        ("flockinit --copy a lock /bin/sh", &["two paths"]),
        ("flockinit --copy a:b:c lock /bin/sh", &["ambiguous"]),
        ("flockinit --run-before 'sh -c true' lock /bin/sh", &["absolute path", "--search-path"]),
        ("flockinit --run-before '/bin/sh -c \"true' lock /bin/sh", &["never closed"]),
        ("flockinit --nice high lock /bin/sh", &["whole number"]),
        ("flockinit --ionice best-effort:8 lock /bin/sh", &["0 to 7"]),
        ("flockinit --probe http://user:secret@localhost/", &["exec:"]),
        ("flockinit --probe file:. -n", &["cannot be used with --probe"]),
        ("flockinit --wait-port-free ::1:6443 lock /bin/sh", &["brackets"]),
        ("flockinit --wait-port-free node:6443 lock /bin/sh", &["IP address"]),
        ("flockinit --started --pause", &["cannot be used with --started"]),
    ];
    for (line, parts) in cases {
        sandbox.run(line).fails(64, parts);
    }
    sandbox.run("flockinit lock '~/bin/etcd --name a'").fails(127, &["whole command line"]);
    sandbox.run("flockinit ~/bin/etcd /etc/passwd").fails(126, &["is a program", "--no-lock"]);
    assert!(!sandbox.path("lock").exists());
}

#[test]
fn an_option_that_needs_a_supervisor_is_refused_with_exec() {
    let sandbox = Sandbox::new();
    for option in [
        "-o",
        "-g",
        "--subreaper",
        "--kill-after=1",
        "--drain-timeout=1",
        "--rewrite=1:2",
        "--remap-exit=1",
        "--parent-death-signal=TERM",
        "--unlock-on-port-free=80",
        "--also-stdout",
        "--log-file-size=1M",
        "--log-file-age=1h",
        "--log-file-count=1",
        "--max-runtime=1",
        "--stop-delay=1",
        "--holder=a",
    ] {
        sandbox
            .run(&format!("flockinit -F --log-file=log {option} lock puppet say:ran"))
            .fails(64, &["needs a supervisor", "-F"]);
    }
    sandbox.run("flockinit -F --pause").fails(64, &["needs a supervisor"]);
}

#[test]
fn a_doubtful_line_draws_a_warning_and_is_used_as_written() {
    for (words, file, parts) in [
        ("--log-file=$(LOG) lock", "$(LOG)", ["unexpanded variable", "--log-file"]),
        ("--mkdir=${DIR} lock", "${DIR}", ["unexpanded variable", "--mkdir"]),
    ] {
        let sandbox = Sandbox::new();
        sandbox.run(&format!("flockinit {words} puppet")).warns(0, "", &parts);
        assert!(sandbox.exists(file), "{words}");
        sandbox.run(&format!("flockinit -q {words} puppet")).is(0, "");
    }
    Sandbox::new().run("flockinit --log-file log$ --log-file-age 1m lock puppet").is(0, "");
}

#[test]
fn a_lock_path_that_would_exclude_nobody_and_an_age_that_would_delete_logs_are_refused() {
    for (words, cause) in [
        ("'$(NODE).lock'", "unexpanded variable"),
        ("'$NODE.lock'", "unexpanded variable"),
        ("'lock '", "ends in white space"),
        ("' lock'", "starts with white space"),
        ("\u{2013}no-lock", "typographic dash"),
        ("--log-file log --log-file-age 30 lock", "as in 30d"),
        ("--log-file log --log-file-age 1.5 lock", "as in 30d"),
        ("--log-file log --log-file-age 1M lock", "as in 30d"),
        ("--log-file log --log-file-age 6M15d lock", "as in 30d"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.run(&format!("flockinit {words} puppet")).fails(64, &[cause]);
        assert_eq!(sandbox.list("."), ["flock"]);
    }
    let sandbox = Sandbox::new();
    sandbox.run("flockinit --log-file log --log-file-age 0 lock puppet").is(0, "");
    sandbox.link("go-runner", binary());
    sandbox.run("~/go-runner -log-file log -log-file-age 30 /bin/true").fails(2, &["as in 30d"]);
}

#[test]
fn go_runners_flags_keep_one_dash_where_they_are_values_or_the_commands() {
    let sandbox = Sandbox::new();
    let many = "-also-stdout ".repeat(1000);
    let outcome = sandbox.run(&format!("flockinit -log-file -log-file {many} lock puppet print-args -log-file=a"));
    assert!(outcome.status == 0 && outcome.stdout.ends_with("\0-log-file=a\0"), "{outcome:?}");
    assert_eq!(sandbox.read("-log-file"), outcome.stdout);
}

#[test]
fn the_help_groups_the_options() {
    let help = Sandbox::new().run("flockinit --help").stdout;
    let group_of =
        |option: &str| help[..help.find(option).unwrap()].rsplit("\n\n").next().unwrap().lines().next().unwrap();
    assert_eq!(["--shared", "--wait-for", "--log-file"].map(group_of), ["The lock:", "Waiting:", "The log:"]);
}

#[test]
fn a_switch_that_has_its_value_may_be_followed_by_an_operand_named_true() {
    let sandbox = Sandbox::new();
    for options in ["--also-stdout=true", "--also-stdout --"] {
        let outcome = sandbox.run(&format!("flockinit -q --log-file log {options} true puppet say:ran"));
        outcome.is(0, "ran\n");
    }
    sandbox.run("flockinit --search-path --no-lock --also-stdout=true true").is(0, "");
}

#[test]
fn a_script_that_would_run_itself_is_the_file_that_path_gives() {
    let sandbox = Sandbox::new();
    let runs_itself = format!("#!/usr/bin/env -S {} --search-path --no-lock\n", binary().display());
    sandbox.write("job", &runs_itself, 0o755);
    sandbox.write("good/job", "#!/bin/sh\necho ran\n", 0o755);
    sandbox.run("PATH=~/good flockinit --search-path --no-lock job").is(0, "ran\n");
    sandbox.write("bad/other", &runs_itself, 0o755);
    sandbox.run("PATH=~/bad flockinit --search-path --no-lock other").fails(64, &["other would run itself"]);
}

#[test]
fn term_and_int_end_a_request_that_is_stuck_on_a_full_stdout() {
    let sandbox = Sandbox::new();
    let _held = sandbox.hold("lock");
    let _waiter = sandbox.waiting("flockinit lock puppet");
    for (request, signal) in [("--help", libc::SIGTERM), ("--status lock", libc::SIGINT), ("--started", libc::SIGTERM)]
    {
        let process = sandbox.start(&format!("puppet full-pipe:1 exec flockinit {request}"));
        let is_stuck = || {
            proc::status_field(process.pid(), "Name").unwrap() == "flockinit" && proc::state(process.pid()) == Some('S')
        };
        eventually("it is stuck", is_stuck);
        process.signal(signal);
        assert_eq!(process.status(), 128 + signal, "{request}");
    }
}
