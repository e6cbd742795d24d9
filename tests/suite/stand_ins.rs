//! Under the names of tini, dumb-init, catatonit and go-runner. Each check runs against ours and
//! against the original, which checks the check. FLOCKINIT_REFERENCE_GO_RUNNER names a kube-log-runner,
//! and FLOCKINIT_REFERENCE_MUSL_TINI a tini that is linked against musl.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use libc::*;

use crate::require;
use crate::support::*;

/// A directory in which `name` is this program, with some commands in `bin`.
fn stage(name: &str, program: PathBuf) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.link(name, program);
    sandbox.write("bin/app", "#!/bin/sh\necho app \"$@\"\n", 0o755);
    sandbox.write("bin/no-hashbang", "echo script $1\n", 0o755);
    sandbox.write("bin/denied", "#!/bin/sh\n", 0o644);
    // Some of the originals would take the puppet's own flag for one of theirs.
    sandbox.write("bin/act", format!("#!/bin/sh\nexec {} \"$@\"\n", helper_for("")), 0o755);
    sandbox
}

fn original(name: &str) -> Option<PathBuf> {
    match name {
        "go-runner" | "kube-log-runner" => reference_in("FLOCKINIT_REFERENCE_GO_RUNNER"),
        "tini-muslc-amd64" => reference_in("FLOCKINIT_REFERENCE_MUSL_TINI"),
        _ => find_program(name),
    }
}

/// Makes two tests of a check: one of ours, and one of the original.
macro_rules! on_both {
    ($($check:ident: $name:literal),* $(,)?) => {$(
        mod $check {
            use super::*;

            #[test]
            fn ours() {
                $check(&stage($name, binary()));
            }

            #[test]
            fn the_original() {
                require!(original($name).is_some(), $name);
                $check(&stage($name, original($name).unwrap()));
            }
        }
    )*};
}

on_both! {
    tinis_lines: "tini",
    tinis_signals_and_orphans: "tini",
    dumb_inits_lines: "dumb-init",
    dumb_inits_signals: "dumb-init",
    catatonits_lines: "catatonit",
    catatonits_signals_and_orphans: "catatonit",
    go_runners_lines: "go-runner",
    kube_log_runners_logs: "kube-log-runner",
    tini_on_musl_leaves_the_commands_options_alone: "tini-muslc-amd64",
    tini_takes_no_line_for_flockinits: "tini",
    dumb_init_takes_no_line_for_flockinits: "dumb-init",
    catatonit_takes_no_line_for_flockinits: "catatonit",
    go_runner_takes_no_line_for_flockinits: "go-runner",
    catatonits_pause_closes_every_descriptor: "catatonit",
    dumb_init_unblocks_signals_suspends_and_sends_no_cont: "dumb-init",
}

/// Each row is a line, its status, and its output. The original's usage text does not count as output.
#[track_caller]
fn assert_table(sandbox: &Sandbox, table: &[(&str, i32, &str)]) {
    for &(line, status, stdout) in table {
        let outcome = sandbox.run(&format!("PATH=~/bin {line}"));
        let is_as_expected =
            outcome.stdout == stdout || (stdout == "..." && outcome.stdout.len() + outcome.stderr.len() > 0);
        assert!(outcome.status == status && is_as_expected, "{line}: {outcome:?}");
    }
}

fn tinis_lines(sandbox: &Sandbox) {
    assert_table(
        sandbox,
        &[
            ("~/tini app a", 0, "app a\n"),
            ("~/tini -- ~/bin/app ~/bin/denied -x", 0, &format!("app {} -x\n", sandbox.path("bin/denied").display())),
            ("~/tini -sgw -p SIGTERM -- app -v --help", 0, "app -v --help\n"),
            ("~/tini -s bin/no-hashbang a", 0, "script a\n"),
            ("~/tini app a -s b", 0, "app a b\n"),
            ("~/tini app a -- -s", 0, "app a -s\n"),
            ("POSIXLY_CORRECT=1 ~/tini app a -s", 0, "app a -s\n"),
            ("~/tini act group session", 0, "leader=true foreground=false\nsession=false\n"),
            ("~/tini act exit:42", 42, ""),
            ("~/tini act raise:KILL", 137, ""),
            ("~/tini -e 42 -e143 act exit:42", 0, ""),
            ("~/tini -e 143 act raise:TERM", 0, ""),
            ("~/tini -e 1 act exit:2", 2, ""),
            ("TINI_VERBOSITY=0 ~/tini -vvv app", 0, "app\n"),
            ("~/tini absent", 127, ""),
            ("~/tini -- /missing.sh ~/bin/app", 127, ""),
            ("~/tini ~/bin/denied ~/bin/app", 126, ""),
            ("~/tini", 1, ""),
            ("~/tini -Z app", 1, ""),
            ("~/tini -e 256 app", 1, ""),
            ("~/tini -p SIGNOTHING app", 1, ""),
            ("~/tini -e", 1, ""),
            ("~/tini -h", 0, "..."),
            ("~/tini -l", 0, "..."),
        ],
    );
    assert!(sandbox.run("~/tini --version").stdout.starts_with("tini version "));
    assert_eq!(sandbox.list("."), ["bin", "flock", "tini"]);
}

/// Whether a signal reaches the command's child as well as the command.
fn signals_group(sandbox: &Sandbox, wrapper: &str) -> bool {
    let mut process = sandbox.start(&format!(
        "{wrapper} bin/act block:USR1,USR2 child:2 pid report-until:USR2 copy:2,1 report-until:USR1 hold"
    ));
    let child = process.stdout.pid();
    process.signal(SIGUSR1);
    process.stderr.expect("signal 10\n");
    send_signal(child, SIGUSR2);
    let got_it_too = process.stdout.expect("signal 12\n") == "signal 10\n";
    process.release();
    assert_eq!(process.status(), 0);
    got_it_too
}

fn adopts_orphans(sandbox: &Sandbox, wrapper: &str) -> bool {
    let mut process = sandbox.start(&format!("{wrapper} bin/act orphan:2 pid linger complain:orphaned hold"));
    let orphan = process.stdout.pid();
    process.stderr.expect("orphaned");
    let is_adopted = proc::children(process.pid()).contains(&orphan);
    send_signal(orphan, SIGKILL);
    if wrapper.contains("-w") {
        process.stderr.expect(&orphan.to_string());
    }
    is_adopted
}

fn tinis_signals_and_orphans(sandbox: &Sandbox) {
    assert_eq!(
        ["~/tini", "~/tini -g", "TINI_KILL_PROCESS_GROUP=0 ~/tini"].map(|line| signals_group(sandbox, line)),
        [false, true, true]
    );
    assert_eq!(
        ["~/tini", "~/tini -s -w", "TINI_SUBREAPER= ~/tini"].map(|line| adopts_orphans(sandbox, line)),
        [false, true, true]
    );
    let mut parent =
        sandbox.ready("puppet parent:1 hold exec ~/tini -p SIGUSR1 bin/act block:USR1 say:ready report-until:USR1");
    parent.release();
    parent.stdout.expect("signal 10");
}

fn dumb_inits_lines(sandbox: &Sandbox) {
    assert_table(
        sandbox,
        &[
            ("~/dumb-init app -c --help", 0, "app -c --help\n"),
            ("~/dumb-init -cv -r15:3 --rewrite=9:0 --rew 2:0 -- app", 0, "app\n"),
            ("~/dumb-init no-hashbang a", 0, "script a\n"),
            ("~/dumb-init act session", 0, "session=true\n"),
            ("~/dumb-init --single act session group", 0, "session=false\nleader=false foreground=false\n"),
            ("DUMB_INIT_SETSID=0 ~/dumb-init act session", 0, "session=false\n"),
            ("DUMB_INIT_SETSID=no ~/dumb-init act session", 0, "session=true\n"),
            ("~/dumb-init act exit:42", 42, ""),
            ("~/dumb-init act raise:TERM", 143, ""),
            ("~/dumb-init absent", 2, ""),
            ("~/dumb-init denied", 2, ""),
            ("~/dumb-init", 1, ""),
            ("~/dumb-init -Z app", 1, ""),
            ("~/dumb-init -r 15 app", 1, ""),
            ("~/dumb-init -r 0:1 app", 1, ""),
            ("~/dumb-init --help", 0, "..."),
            ("~/dumb-init -V", 0, "..."),
            ("DUMB_INIT_DEBUG=1 ~/dumb-init act", 0, "..."),
        ],
    );
    sandbox.run("DUMB_INIT_DEBUG=0 ~/dumb-init bin/act").is(0, "");
}

fn dumb_inits_signals(sandbox: &Sandbox) {
    assert_eq!(["~/dumb-init", "~/dumb-init -c"].map(|line| signals_group(sandbox, line)), [true, false]);
    let mut process =
        sandbox.ready("~/dumb-init -r 15:3 -r 1:0 bin/act block:HUP,QUIT,TERM say:ready report-until:QUIT hold");
    [SIGHUP, SIGTERM].into_iter().for_each(|signal| process.signal(signal));
    assert_eq!(process.stdout.expect("signal 3\n"), "");
    let both = [process.pid(), process.only_child()];
    for (signal, state) in [(SIGTSTP, 'T'), (SIGCONT, 'S'), (SIGTTIN, 'T'), (SIGCONT, 'S')] {
        process.signal(signal);
        eventually("both follow", || both.map(proc::state) == [Some(state); 2]);
    }
    sandbox.start("~/dumb-init bin/act block:TERM child:1 report-until:TERM").stdout.expect("signal 15");
}

fn catatonits_lines(sandbox: &Sandbox) {
    assert_table(
        sandbox,
        &[
            ("~/catatonit app a", 0, "app a\n"),
            ("~/catatonit -g -- app -g", 0, "app -g\n"),
            ("~/catatonit app a -g", 0, "app a\n"),
            ("~/catatonit no-hashbang a", 0, "script a\n"),
            ("~/catatonit act group session", 0, "leader=true foreground=false\nsession=false\n"),
            ("~/catatonit act exit:42", 42, ""),
            ("~/catatonit act raise:TERM", 143, ""),
            ("~/catatonit absent", 1, ""),
            ("~/catatonit denied", 1, ""),
            ("~/catatonit", 1, ""),
            ("~/catatonit -Z app", 1, ""),
            ("~/catatonit -h", 0, "..."),
            ("~/catatonit -L", 0, "..."),
        ],
    );
    for flag in ["-V", "--version"] {
        assert!(sandbox.run(&format!("~/catatonit {flag}")).stdout.starts_with("tini version "));
    }
}

fn catatonits_signals_and_orphans(sandbox: &Sandbox) {
    assert_eq!(["~/catatonit", "~/catatonit -g"].map(|line| signals_group(sandbox, line)), [false, true]);
    assert!(adopts_orphans(sandbox, "~/catatonit"));
    let pause = sandbox.start("~/catatonit -P");
    eventually("it sleeps", || proc::state(pause.pid()) == Some('S'));
    pause.signal(SIGTERM);
    assert_eq!(pause.status(), 0);
}

fn go_runners_lines(sandbox: &Sandbox) {
    assert_table(
        sandbox,
        &[
            ("~/go-runner app -log-file=a", 0, "app -log-file=a\n"),
            ("~/go-runner -- act say:out complain:err input", 0, "out\nerr\ninput \"\"\n"),
            ("~/go-runner -redirect-stderr=false act say:out complain:err", 0, "out\n"),
            (
                "~/go-runner -log-file= -also-stdout -log-file-size=1e+6 -log-file-age 24h -flush-interval=-1s app",
                0,
                "app\n",
            ),
            ("~/go-runner --log-file log --log-file-size 10m --flush-interval 5s app", 0, ""),
            ("~/go-runner -log-file log -also-stdout=T app", 0, "app\n"),
            ("~/go-runner no-hashbang", 1, ""),
            ("~/go-runner absent", 1, ""),
            ("~/go-runner -log-file=no/log app", 1, ""),
            ("~/go-runner -log-file=log -log-file-size=-1 app", 1, ""),
            ("~/go-runner -log-file=log -log-file-age=-1h app", 1, ""),
            ("~/go-runner", 1, ""),
            ("~/go-runner -bogus app", 2, ""),
            ("~/go-runner -log-file-size=big app", 2, ""),
            ("~/go-runner -also-stdout=maybe app", 2, ""),
            ("~/go-runner -log-file", 2, ""),
            ("~/go-runner -h", 0, "..."),
            ("~/go-runner --help", 0, "..."),
        ],
    );
}

fn kube_log_runners_logs(sandbox: &Sandbox) {
    let (expired, foreign) = ("logs/app-20200131-235959.log", "logs/other-20200131-235959.log");
    for name in [expired, foreign] {
        sandbox.write(name, "", 0o644);
        std::fs::File::open(sandbox.path(name))
            .unwrap()
            .set_modified(SystemTime::now() - Duration::from_secs(7200))
            .unwrap();
    }
    sandbox.write("logs/app.log", "x".repeat(200), 0o644);
    let line = "~/kube-log-runner -log-file=logs/app.log -log-file-size=100 -log-file-age=1h bin/act say:out linger";
    let process = sandbox.start(line);
    eventually("the old file is pruned", || !sandbox.exists(expired));
    assert!(sandbox.exists(foreign));
    drop(process);

    // A process that still holds the pipe keeps it running.
    assert_eq!(
        sandbox.run("~/kube-log-runner -log-file=late bin/act child:2 nap:300 say:late complain:early").status,
        0
    );
    assert_eq!(sandbox.read("late"), "early\nlate\n");
}

#[test]
fn go_runner_gives_the_commands_status_and_syncs_the_log() {
    require!(has_strace(), "strace");
    let sandbox = stage("kube-log-runner", binary());
    let syncs = || std::fs::read_to_string(sandbox.path("trace")).unwrap_or_default().matches("fsync(").count();
    let line = |rest| format!("strace -f -o trace -e fsync ~/kube-log-runner -log-file=log {rest}");
    sandbox.run(&line("bin/act say:a exit:42")).is(42, "");
    assert_eq!(syncs(), 0);
    sandbox.run(&line("-flush-interval=1h bin/act say:a nap:20 say:b")).is(0, "");
    assert_eq!(syncs(), 1);
    std::fs::remove_file(sandbox.path("trace")).unwrap();
    let _process = sandbox.start(&line("-flush-interval=10ms bin/act say:a linger"));
    eventually("it syncs while the command runs", || syncs() == 1);
}

#[test]
fn every_name_of_a_stand_in_selects_its_command_line() {
    for name in ["docker-init", "tini-static", "tini-static-amd64", "tini-muslc-amd64", "podman-init"] {
        let sandbox = stage(name, binary());
        sandbox.run(&format!("~/{name} -- bin/app a")).is(0, "app a\n");
        sandbox
            .run(&format!("~/{name} --version"))
            .is(0, concat!("tini version ", env!("CARGO_PKG_VERSION"), "_flockinit\n"));
    }
}

#[test]
fn words_that_tini_would_take_draw_a_warning_and_those_it_would_refuse_pass() {
    let sandbox = stage("tini", binary());
    sandbox.run("~/tini bin/app -g a").warns(0, "app a\n", &["put -- before bin/app"]);
    for words in ["--port 80", "-h", "-g -Z"] {
        sandbox.run(&format!("~/tini bin/app {words}")).is(0, &format!("app {words}\n"));
    }
}

#[test]
fn an_init_exits_without_a_word_soon_after_its_command() {
    require!(has_namespaces(), NAMESPACES);
    for name in ["tini", "dumb-init", "catatonit", "go-runner"] {
        let sandbox = stage(name, binary());
        sandbox
            .run(&format!("puppet pid-1 exec ~/{name} bin/act ignore:TERM child:2 nap:3000 say:late exit:7"))
            .is(7, "");
    }
}

fn assert_takes_no_line_for_flockinits(sandbox: &Sandbox, name: &str) {
    sandbox.write("empty.lock", "", 0o644);
    for words in ["~/launcher", "~/a.lock", "-- ~/a.lock", "~/empty.lock", "~/bin", "--no-lock", "--timeout 5 ~/a.lock"]
    {
        let outcome = sandbox.run(&format!("~/{name} {words} /bin/touch ran"));
        assert_ne!(outcome.status, 0, "{words}");
        assert_eq!(["ran", "launcher", "a.lock"].map(|file| sandbox.exists(file)), [false; 3], "{words}");
    }
}

fn tini_takes_no_line_for_flockinits(sandbox: &Sandbox) {
    assert_takes_no_line_for_flockinits(sandbox, "tini");
    assert_eq!(sandbox.run("~/tini ~/launcher /bin/echo RAN").status, 127);
}

fn dumb_init_takes_no_line_for_flockinits(sandbox: &Sandbox) {
    assert_takes_no_line_for_flockinits(sandbox, "dumb-init");
}

fn catatonit_takes_no_line_for_flockinits(sandbox: &Sandbox) {
    assert_takes_no_line_for_flockinits(sandbox, "catatonit");
}

fn go_runner_takes_no_line_for_flockinits(sandbox: &Sandbox) {
    assert_takes_no_line_for_flockinits(sandbox, "go-runner");
}

fn tini_on_musl_leaves_the_commands_options_alone(sandbox: &Sandbox) {
    assert_table(sandbox, &[("~/tini-muslc-amd64 -s app -g off -- -v", 0, "app -g off -- -v\n")]);
}

#[test]
fn the_roots_loaders_say_whether_options_are_taken_from_among_the_commands() {
    require!(has_namespaces(), NAMESPACES);
    let (musl, glibc) = ("lib/ld-musl-x86_64.so.1", "lib64/ld-linux-x86-64.so.2");
    for (files, links_glibcs_name, keeps_option) in [
        (&[musl][..], false, true),
        (&[musl], true, true),
        (&[musl, glibc, "lib/libgcompat.so.0"], false, true),
        (&[musl, glibc], false, false),
        (&[], false, false),
    ] {
        let sandbox = Sandbox::new();
        sandbox.copy_programs("root");
        sandbox.mkdir("root/lib64", 0o755);
        files.iter().for_each(|name| sandbox.write(&format!("root/{name}"), "", 0o755));
        if links_glibcs_name {
            sandbox.link(&format!("root/{glibc}"), format!("/{musl}"));
        }
        for name in ["tini", "catatonit"] {
            sandbox.link(&format!("root/{name}"), "init");
            // The inner flockinit refuses -g with -F, so its status shows whether it got that word.
            let status = sandbox
                .run(&format!("puppet private-mounts chroot:root exec /{name} /init -g -- -F --no-lock /init -V"))
                .status;
            assert_eq!(status == 64, keeps_option, "{name} with {files:?}");
        }
    }
}

fn assert_pause_closes_every_descriptor(sandbox: &Sandbox, program: &str) {
    let process =
        sandbox.ready(&format!("puppet broken-pipe:40 open:41,w,file open:42,r,. say:ready exec {program} -P"));
    let is_closed = |target: &String| !target.starts_with('/');
    eventually("only the standard pipes are left", || {
        let open = proc::descriptors(process.pid());
        open.iter().filter(|target| target.starts_with("pipe:")).count() == 3 && open.iter().all(is_closed)
    });
    process.signal(SIGTERM);
    assert_eq!(process.status(), 0);
}

fn catatonits_pause_closes_every_descriptor(sandbox: &Sandbox) {
    assert_pause_closes_every_descriptor(sandbox, "~/catatonit");
}

#[test]
fn catatonits_pause_is_ours_under_our_own_name_too() {
    assert_pause_closes_every_descriptor(&Sandbox::new(), "flockinit");
    Sandbox::new().run("flockinit -P lock puppet").fails(64, &["unknown option"]);
}

fn dumb_init_unblocks_signals_suspends_and_sends_no_cont(sandbox: &Sandbox) {
    assert!(
        sandbox
            .run("puppet block:USR1,TERM exec ~/dumb-init puppet signal-state")
            .stdout
            .contains("SigBlk:\t0000000000000000")
    );
    for rewritten in [SIGUSR1, SIGTERM] {
        let mut process = sandbox
            .ready(&format!("~/dumb-init -r {SIGTSTP}:{rewritten} puppet block:{rewritten} say:ready report-until:64"));
        process.signal(SIGTSTP);
        process.stdout.expect(&format!("signal {rewritten}\n"));
        eventually("it has stopped", || proc::state(process.pid()) == Some('T'));
    }
    let mut process = sandbox.start("~/dumb-init puppet block:all child:2 pid report-until:64 hold");
    let leftover = process.stdout.pid();
    process.release();
    process.status();
    send_signal(leftover, 64);
    assert_eq!(process.stdout.expect("signal 64"), "signal 15\n");
}

#[test]
fn go_runner_waits_for_what_is_left_only_if_it_has_a_pipe() {
    let sandbox = stage("go-runner", binary());
    assert_eq!(sandbox.start("~/go-runner --log-file log puppet child:1 linger say:direct").status(), 0);
    sandbox.run("~/go-runner --log-file log --also-stdout puppet child:2 nap:300 say:late").is(0, "late\n");
    assert_eq!(sandbox.read("log"), "direct\nlate\n");
}
