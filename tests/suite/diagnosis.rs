use crate::require;
use crate::support::*;

/// Asserts the same diagnosis from a supervised start, from exec and from `--check`.
#[track_caller]
fn assert_diagnosis(sandbox: &Sandbox, prefix: &str, command: &str, status: i32, parts: &[&str]) {
    let [supervised, exec, check] =
        ["lock", "-F lock", "--check"].map(|form| sandbox.run(&format!("{prefix} flockinit {form} {command}")));
    supervised.fails(status, parts);
    assert_eq!((&exec, &check), (&supervised, &supervised));
}

/// Links a dynamic program that would leave a file behind if it ran.
fn compile(sandbox: &Sandbox, name: &str, flags: &str) -> bool {
    sandbox.write("main.c", "int creat(const char *, int); int main(void) { return creat(\"ran\", 0600) < 0; }", 0o644);
    sandbox.run(&format!("cc main.c -o {name} {flags}")).status == 0
}

#[test]
fn files_that_cannot_run_are_explained() {
    let sandbox = Sandbox::new();
    let program = std::fs::read(binary()).unwrap();
    let mut foreign = program.clone();
    // No binfmt_misc handler is likely for this one.
    foreign[18..20].copy_from_slice(&4242_u16.to_ne_bytes());
    sandbox.write("foreign", &foreign, 0o755);
    sandbox.write("truncated", &program[..100], 0o755);
    sandbox.write("no-bit", &program, 0o644);
    sandbox.write("script", "#! /no/such/shell -e\n", 0o755);
    sandbox.write("nested", format!("#!{}\n", sandbox.path("script").display()), 0o755);
    sandbox.write("circular", format!("#!{}\n", sandbox.path("circular").display()), 0o755);
    sandbox.write("crlf", "#!/bin/sh\r\necho\r\n", 0o755);
    sandbox.write("marked", "\u{feff}#!/bin/sh\n", 0o755);
    sandbox.write("text", "echo ran\n", 0o755);
    sandbox.link("dangling", "nowhere");
    sandbox.mkfifo("fifo");
    for (name, status, part) in [
        ("absent", 127, "No such file or directory"),
        ("no/such", 127, "does not exist"),
        ("dangling", 127, "dangling symlink to nowhere"),
        ("script", 127, "#! interpreter /no/such/shell is missing"),
        ("nested", 127, "/no/such/shell is missing"),
        ("crlf", 127, "CRLF"),
        ("circular", 126, "nested too deeply"),
        ("marked", 126, "byte order mark"),
        ("text", 126, "neither an ELF program nor a script"),
        ("foreign", 126, "another architecture, ELF machine 4242"),
        ("truncated", 126, "truncated"),
        ("no-bit", 126, "no execute bit (mode 0644)"),
        ("", 126, "is a directory"),
        ("fifo", 126, "not a regular file"),
    ] {
        assert_diagnosis(&sandbox, "", &format!("~/{name}"), status, &[name, part]);
    }
}

#[test]
fn another_architecture_is_named() {
    let sandbox = Sandbox::new();
    let mut program = std::fs::read(binary()).unwrap();
    let (machine, name) = if cfg!(target_arch = "aarch64") { (62_u16, "amd64") } else { (183, "arm64") };
    program[18..20].copy_from_slice(&machine.to_ne_bytes());
    sandbox.write("foreign", program, 0o755);
    sandbox.run("flockinit --check ~/foreign").fails(126, &[&format!("another architecture, {name}")]);
}

#[test]
fn a_missing_loader_is_named() {
    let sandbox = Sandbox::new();
    require!(compile(&sandbox, "app", "-Wl,--dynamic-linker=/lib/ld-absent.so.1"), "a C compiler");
    assert_diagnosis(&sandbox, "", "~/app", 127, &["the file exists", "ELF loader /lib/ld-absent.so.1 is missing"]);
}

#[test]
fn a_noexec_mount_is_named() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    sandbox.write("volume/script", "#!/bin/sh\n", 0o755);
    assert_diagnosis(&sandbox, "puppet private-mounts noexec:volume exec", "~/volume/script", 126, &["mounted noexec"]);
}

#[test]
fn a_dropped_file_capability_is_named() {
    let sandbox = Sandbox::new();
    sandbox.copy_programs("bin");
    let honours_capabilities =
        !nix::sys::statvfs::statvfs(&sandbox.path("")).unwrap().flags().contains(nix::sys::statvfs::FsFlags::ST_NOSUID);
    require!(
        honours_capabilities && sandbox.can("private-mounts set-capability:bin/app"),
        "file capabilities in the temporary directory"
    );
    let prefix = "puppet private-mounts drop-capability:10 exec";
    assert_diagnosis(&sandbox, prefix, "~/bin/app --puppet", 126, &["CAP_NET_BIND_SERVICE", "capabilities.add"]);
    sandbox.run("puppet private-mounts exec flockinit --check ~/bin/app").is(0, "");
}

#[test]
fn check_passes_a_good_program_without_running_it() {
    let sandbox = Sandbox::new();
    require!(compile(&sandbox, "app", ""), "a C compiler");
    sandbox.write("script", "#!/bin/sh\n: >ran\n", 0o755);
    for command in ["~/app", "~/script", "puppet say:ran", "--search-path sh"] {
        sandbox.run(&format!("flockinit --check {command}")).is(0, "");
    }
    sandbox.run("flockinit --check sh").fails(64, &["absolute"]);
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn check_names_every_missing_library() {
    let sandbox = Sandbox::new();
    sandbox.mkdir("lib", 0o755);
    let libraries = ["one", "two"].iter().all(|name| compile(&sandbox, &format!("lib/lib{name}.so"), "-shared -fPIC"));
    require!(libraries && compile(&sandbox, "app", "-Llib -Wl,--no-as-needed -lone -ltwo"), "a C compiler");
    sandbox.write("script", format!("#!{}\n", sandbox.path("app").display()), 0o755);
    for command in ["~/app", "~/script"] {
        sandbox.run(&format!("flockinit --check {command}")).fails(127, &["missing: libone.so libtwo.so;"]);
    }
    sandbox.run("LD_LIBRARY_PATH=~/lib flockinit --check ~/app").is(0, "");
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn check_finds_a_missing_library_among_many_that_are_there() {
    let sandbox = Sandbox::new();
    require!(compile(&sandbox, "libgone.so", "-shared -fPIC"), "a C compiler");
    let mut flags = "-L. -Wl,--no-as-needed -lgone".to_owned();
    for number in 0..20 {
        let name = format!("{number:0200}.so");
        sandbox.write(&name, std::fs::read(sandbox.path("libgone.so")).unwrap(), 0o755);
        flags += &format!(" -l:{name}");
    }
    assert!(compile(&sandbox, "app", &flags));
    std::fs::remove_file(sandbox.path("libgone.so")).unwrap();
    sandbox.run("LD_LIBRARY_PATH=. flockinit --check ~/app").fails(127, &["missing: libgone.so;"]);
}

#[test]
fn check_follows_env_and_passes_a_crlf_line_that_runs() {
    let sandbox = Sandbox::new();
    let check = |first_line: &str| {
        sandbox.write("script", first_line, 0o755);
        sandbox.run("flockinit --check ~/script")
    };
    check("#!/usr/bin/env no-such-program\n").fails(127, &["no-such-program", "PATH"]);
    check("#!/usr/bin/env -S no-such-program -x\n").fails(127, &["no-such-program"]);
    check("#!/usr/bin/env sh\r\n").fails(127, &["CRLF"]);
    check("#!/bin/sh -e\r\n").fails(127, &["CRLF"]);
    check("#!/usr/bin/env sh\n").is(0, "");
    require!(std::path::Path::new("/usr/bin/perl").exists(), "perl");
    check("#!/usr/bin/perl -w\r\nprint 'ran';\r\n").is(0, "");
    sandbox.run("flockinit lock ~/script").is(0, "ran");
}

#[test]
fn a_capability_that_no_new_privs_takes_away_draws_a_warning_then_and_only_then() {
    require!(is_root(), "root");
    let sandbox = Sandbox::new();
    sandbox.copy_programs("bin");
    require!(sandbox.can("set-capability:bin/app"), "file capabilities");
    let run = |setup: &str| {
        let outcome =
            sandbox.run(&format!("puppet {setup} exec ~/bin/init --no-lock ~/bin/app --puppet show:/proc/self/status"));
        let has_capability = !outcome.stdout.contains("CapPrm:\t0000000000000000");
        assert_eq!(
            outcome.stderr.contains("setcap cap_net_bind_service=+p"),
            !has_capability,
            "{setup}: {}",
            outcome.stderr
        );
        has_capability
    };
    assert_eq!(["unprivileged", "no-new-privileges", "unprivileged no-new-privileges"].map(run), [true, true, false]);
    // A runtime that starts the wrapper has the capability itself, and so can pass it on under no_new_privs.
    assert!(run("set-capability:bin/init keep-capabilities unprivileged no-new-privileges"));
}

#[test]
fn a_script_that_locks_itself_through_a_shell_or_a_wrapper_draws_no_warning() {
    let sandbox = Sandbox::new();
    sandbox.write("job.sh", "#!/bin/sh\necho ran\n", 0o755);
    for command in ["-c ./job.sh", "-c 'true;./job.sh'", "sh job.sh", "nice ~/job.sh"] {
        sandbox.run(&format!("flock -n job.sh {command}")).is(0, "ran\n");
    }
    let dry = sandbox.run("flockinit --dry-run job.sh /bin/true");
    dry.after("is locked but not run").fails(0, &["nothing that would stop the start"]);
}

#[test]
fn a_second_lock_and_a_line_for_a_shell_get_advice_that_works() {
    let sandbox = Sandbox::new();
    sandbox.write("b.lock", "", 0o644);
    for (second, status) in [("~/b.lock", 126), ("~/absent.lock", 127), ("b.lock", 64)] {
        let outcome = sandbox.run(&format!("flockinit a.lock {second} /bin/true"));
        outcome.fails(status, &["if that is a second lock"]);
        assert!(!outcome.stderr.contains("chmod"));
    }
    sandbox
        .run("flockinit a.lock flockinit -F b.lock puppet is-locked:a.lock is-locked:b.lock")
        .is(0, "locked=true\nlocked=true\n");
    sandbox.link("tini", binary());
    for line in [
        "~/tini -- 'echo a > out.log'",
        "~/tini -- '/bin/echo a | cat'",
        "flockinit a.lock 'echo a > b'",
        "flockinit 'a && b'",
    ] {
        let stderr = sandbox.run(line).stderr;
        assert!(stderr.contains("/bin/sh -c") && !stderr.contains("list item"), "{line}: {stderr}");
    }
}

#[test]
fn a_program_that_was_cut_short_is_named_as_that() {
    let (sandbox, whole) = (Sandbox::new(), std::fs::read("/bin/sh").unwrap());
    sandbox.write("app", &whole[..whole.len() / 2], 0o755);
    sandbox.link("tini", binary());
    for wrapper in ["flockinit lock", "flockinit -F lock", "~/tini", "flock lock"] {
        let outcome = sandbox.run(&format!("{wrapper} ~/app"));
        assert!(outcome.status != 0 && outcome.stderr.contains("app is truncated"), "{wrapper}: {outcome:?}");
    }
}

#[test]
fn the_commands_file_is_read_once_and_again_only_if_it_has_changed() {
    require!(has_strace(), "strace");
    let (sandbox, program) = (Sandbox::new(), std::fs::read("/bin/true").unwrap());
    sandbox.write("app", &program, 0o755);
    sandbox.run("puppet no-new-privileges exec strace -o trace -e trace=/^open flockinit lock ~/app").is(0, "");
    assert_eq!(sandbox.read("trace").matches("/app\"").count(), 1);

    let held = sandbox.hold("lock");
    let waiter = sandbox.waiting("flockinit lock ~/app");
    sandbox.write("app", &program[..4096], 0o755);
    drop(held);
    assert!(waiter.finish().stderr.contains("is truncated"));
}
