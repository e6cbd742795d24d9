//! `--export` fills a directory with a root in which programs run.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::require;
use crate::support::*;

/// The place in `out` of a file in the sandbox.
fn exported(sandbox: &Sandbox, name: &str) -> PathBuf {
    sandbox.path("out").join(sandbox.path(name).strip_prefix("/").unwrap())
}

/// cargo's own LD_LIBRARY_PATH is no part of a stage.
fn export(sandbox: &Sandbox, rest: &str) -> Outcome {
    sandbox.run(&format!("LD_LIBRARY_PATH= flockinit --export out {rest}"))
}

fn export_quietly(sandbox: &Sandbox, rest: &str) -> Outcome {
    let outcome = export(sandbox, rest);
    assert!(
        outcome.status != 0
            || (outcome.stdout.starts_with("flockinit: exported ") && outcome.stdout.lines().count() == 1),
        "{outcome:?}"
    );
    Outcome { stdout: String::new(), ..outcome }
}

fn run_inside(sandbox: &Sandbox, root: &str, line: &str) -> Outcome {
    sandbox.run(&format!(
        "LD_LIBRARY_PATH= puppet pid-1 mkdir:{root}/proc bind:/proc,{root}/proc chroot:{root} exec /flockinit {line}"
    ))
}

/// A stage of its own, whose files the test can change: an export of this machine's `id` and `sh`.
fn stage(sandbox: &Sandbox) {
    assert_eq!(sandbox.run("LD_LIBRARY_PATH= flockinit --export stage /usr/bin/id /bin/sh /usr/bin/env").status, 0);
}

fn listing(sandbox: &Sandbox, directory: &str) -> String {
    let script =
        "cd $0 && find . -mindepth 1 -printf '%p %y %m %U:%G %T@ %l\\n' | sort && find . -type f | sort | xargs cksum";
    spawn(sandbox.command("/bin/sh -c").args([script, directory])).finish().stdout
}

#[test]
fn a_program_runs_in_its_export_with_glibc_and_with_musl() {
    for compiler in ["cc", "musl-gcc"] {
        require!(has_namespaces() && has_program(compiler), compiler);
        let sandbox = Sandbox::new();
        build_dynamic_program(&sandbox, compiler);
        sandbox.link("alternative", "app");
        sandbox.link("name", sandbox.path("alternative"));
        export_quietly(&sandbox, "name").is(0, "");
        run_inside(&sandbox, "out", "/tmp/lock ~/name").is(0, "hello\n");
        assert!(exported(&sandbox, "name").is_symlink() && exported(&sandbox, "alternative").is_symlink());
        assert!(!exported(&sandbox, "lib/empty.so").exists() && !sandbox.path("out/bin/sh").exists());
        std::fs::remove_file(exported(&sandbox, "lib/libgreet.so")).unwrap();
        run_inside(&sandbox, "out", "--check ~/name").fails(127, &["libgreet.so", "flockinit --export"]);
    }
}

#[test]
fn an_export_has_what_programs_and_scanners_assume_and_none_of_the_builders_secrets() {
    require!(has_namespaces() && Path::new("/var/lib/dpkg/status").exists(), "Debian");
    let sandbox = Sandbox::new();
    let outcome = export(&sandbox, "-v /usr/bin/id");
    assert!(
        outcome.stdout.contains("libc.so.6: /usr/bin/id needs it\n")
            && outcome.stdout.contains("libgcc_s.so.1: the C library")
    );
    assert!(outcome.stdout.contains(&format!("exported {} files", outcome.stdout.lines().count() - 1)));
    run_inside(&sandbox, "out", "--no-lock /usr/bin/id -un 0").is(0, "root\n");
    for name in [
        "etc/group",
        "etc/nsswitch.conf",
        "etc/os-release",
        "etc/ld.so.cache",
        "usr/share/doc/libc6/copyright",
        "usr/share/common-licenses/GPL-3",
    ] {
        assert!(sandbox.exists(&format!("out/{name}")), "{name}");
    }
    assert!(sandbox.read("out/licenses/flockinit/NOTICES.txt").contains("Permission is hereby granted"));
    assert_eq!((sandbox.mode("out/tmp"), sandbox.list("out/tmp").len()), (0o1777, 0));
    let records = sandbox.list("out/var/lib/dpkg/status.d");
    assert!(
        ["coreutils", "libc6"].iter().all(|name| records.contains(&name.to_string()))
            && !records.contains(&"bash".into())
    );
    assert!(
        sandbox
            .run("dpkg-query -s coreutils")
            .stdout
            .lines()
            .all(|line| sandbox.read("out/var/lib/dpkg/status.d/coreutils").contains(line))
    );
}

#[test]
fn secrets_devices_and_the_export_itself_stay_out_of_a_directory() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    stage(&sandbox);
    let key = "-----BEGIN EC PRIVATE KEY-----\n";
    for name in [
        "shadow",
        "gshadow-",
        "hosts",
        "resolv.conf",
        "ssl/private/snakeoil.key",
        "ssh/ssh_host_rsa_key",
        "../keys/far.pem",
        "app/own.pem",
    ] {
        sandbox.write(&format!("stage/etc/{name}"), key, 0o600);
    }
    sandbox.write("stage/opt/conf/far.conf", "", 0o644);
    sandbox.mkfifo("stage/etc/app/fifo");
    for (name, target) in [
        ("key", "/keys/far.pem"),
        ("conf", "/opt/conf"),
        ("all", "/usr"),
        ("status", "/proc/self/status"),
        ("gone", "/nowhere"),
    ] {
        sandbox.link(&format!("stage/etc/app/{name}"), target);
    }
    let outcome = run_inside(&sandbox, "stage", "--export /etc/out /etc /proc /etc/shadow");
    assert_eq!((outcome.status, outcome.stderr.matches("leaving out").count()), (0, 5), "{outcome:?}");
    let out = |name: &str| sandbox.exists(&format!("stage/etc/out/{name}"));
    for name in [
        "etc/shadow",
        "etc/gshadow-",
        "etc/hosts",
        "etc/resolv.conf",
        "etc/ssl/private",
        "etc/ssh/ssh_host_rsa_key",
        "keys",
        "etc/app/fifo",
        "etc/out",
        "proc",
        "usr/bin",
    ] {
        assert!(!out(name), "{name}");
    }
    assert!(["etc/app/own.pem", "etc/app/key", "etc/app/gone", "opt/conf/far.conf"].into_iter().all(out));
    assert_eq!(run_inside(&sandbox, "stage", "--export /etc/out /etc/ssl/private /keys/far.pem").stderr, "");
    assert!(out("etc/ssl/private/snakeoil.key") && out("keys/far.pem"));
}

#[test]
fn a_script_brings_its_interpreter_and_a_shell_draws_a_warning() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    sandbox.write("through-env", "#!/usr/bin/env cat\n", 0o755);
    export_quietly(&sandbox, "through-env").is(0, "");
    run_inside(&sandbox, "out", "--no-lock ~/through-env").is(0, "#!/usr/bin/env cat\n");
    sandbox.write("data/start", "#!/bin/sh\necho ran\n", 0o755);
    sandbox.write("data/example", "#!/bin/bash\n", 0o644);
    export_quietly(&sandbox, "data").warns(0, "", &["data/start brings the shell /bin/sh"]);
    run_inside(&sandbox, "out", "--no-lock ~/data/start").is(0, "ran\n");
    run_inside(&sandbox, "out", "--check ~/through-env").is(0, "");
}

#[test]
fn a_plug_in_brings_its_libraries_and_each_processor_gets_its_build() {
    require!(has_program("cc"), "cc");
    let sandbox = Sandbox::new();
    build_dynamic_program(&sandbox, "cc");
    sandbox.write("plug.c", "void greet(void), of_host(void); void go(void) { greet(); of_host(); }", 0o644);
    sandbox.run("cc -shared -fPIC -o plug.so plug.c -Llib -lgreet -Wl,-rpath,$ORIGIN/lib").is(0, "");
    let builds =
        ["lib/glibc-hwcaps/x86-64-v2/libgreet.so", "lib/glibc-hwcaps/x86-64-v9/libgreet.so", "lib/libgreet.so"];
    builds[..2].iter().for_each(|name| sandbox.write(name, std::fs::read(sandbox.path(builds[2])).unwrap(), 0o755));
    export_quietly(&sandbox, "plug.so").is(0, "");
    assert!(builds.iter().all(|name| exported(&sandbox, name).exists()));
}

#[test]
fn a_library_outside_the_default_path_is_found_in_the_export_too() {
    require!(
        has_namespaces() && has_program("musl-gcc") && Path::new("/sbin/ldconfig").exists(),
        "musl-gcc and ldconfig"
    );
    for compiler in ["cc", "musl-gcc"] {
        let sandbox = Sandbox::new();
        build_dynamic_program(&sandbox, compiler);
        sandbox.run(&format!("{compiler} -o plain app.c -Llib -lgreet")).is(0, "");
        let outcome = sandbox.run("LD_LIBRARY_PATH=~/lib flockinit -q --export stage plain /sbin/ldconfig");
        assert_eq!(outcome.status, 0);
        assert!(
            sandbox
                .run("LD_LIBRARY_PATH=~/lib flockinit --export other plain")
                .stderr
                .contains("through LD_LIBRARY_PATH")
        );
        for settings in ["ld.so.conf".to_owned(), format!("ld-musl-{}.path", std::env::consts::ARCH)] {
            sandbox.write(&format!("stage/etc/{settings}"), sandbox.path("lib").display().to_string(), 0o644);
        }
        if compiler == "cc" {
            sandbox.run("/sbin/ldconfig -r stage").is(0, "");
        }
        run_inside(&sandbox, "stage", "-q --export /out ~/plain").is(0, "");
        run_inside(&sandbox, "stage/out", "--no-lock ~/plain").is(0, "hello\n");
    }
}

#[test]
fn details_are_kept_and_two_exports_are_identical() {
    require!(is_root() && has_program("getfattr"), "root and attr");
    let sandbox = Sandbox::new();
    sandbox.write("data/closed/file", "content", 0o640);
    sandbox.write("data/tool", "", 0o755);
    std::fs::hard_link(sandbox.path("data/closed/file"), sandbox.path("data/twin")).unwrap();
    sandbox.link("data/link", "twin");
    sandbox.run("chown -hR 12:34 data").is(0, "");
    sandbox.chmod("data/closed", 0o2555);
    sandbox.chmod("data/tool", 0o4755);
    sandbox.run("puppet set-capability:data/tool").is(0, "");
    export_quietly(&sandbox, "data /usr/bin/id").warns(0, "", &["data/tool is set-user-ID"]);
    let copy = exported(&sandbox, "data");
    assert_eq!(listing(&sandbox, copy.to_str().unwrap()), listing(&sandbox, "data"));
    assert_eq!(copy.join("twin").metadata().unwrap().nlink(), 2);
    assert!(sandbox.run(&format!("getfattr -n security.capability {}/tool", copy.display())).status == 0);
    let first = listing(&sandbox, "out");
    export_quietly(&sandbox, "data /usr/bin/id");
    assert_eq!(listing(&sandbox, "out"), first);
    std::fs::remove_dir_all(sandbox.path("out/usr")).unwrap();
    export_quietly(&sandbox, "/usr/bin/id data");
    assert_eq!(listing(&sandbox, "out"), first);
}

#[test]
fn a_user_who_is_not_root_can_export_twice_and_lends_no_rights() {
    require!(is_root(), "root");
    let sandbox = Sandbox::new();
    sandbox.write("init", std::fs::read(binary()).unwrap(), 0o755);
    sandbox.write("data/tool", "", 0o4755);
    sandbox.chmod("data", 0o555);
    for _ in 0..2 {
        sandbox.run("puppet unprivileged exec ~/init -q --export out data /usr/bin/id").is(0, "");
    }
    assert_eq!(
        ["data", "data/tool"].map(|name| exported(&sandbox, name).metadata().unwrap().mode() & 0o7777),
        [0o555, 0o755]
    );
}

#[test]
fn nothing_is_written_outside_the_directory() {
    let sandbox = Sandbox::new();
    sandbox.write("outside/passwd", "kept", 0o644);
    sandbox.mkdir("out/etc", 0o755);
    sandbox.link("out/etc/passwd", sandbox.path("outside/passwd"));
    std::fs::hard_link(sandbox.path("outside/passwd"), sandbox.path("out/etc/group")).unwrap();
    export_quietly(&sandbox, "/usr/bin/id").is(0, "");
    std::fs::remove_dir_all(sandbox.path("out/etc")).unwrap();
    sandbox.link("out/etc", "../outside");
    export_quietly(&sandbox, "/usr/bin/id").fails(73, &["/etc: it is a directory in this stage"]);
    assert_eq!((sandbox.list("outside"), sandbox.read("outside/passwd")), (vec!["passwd".into()], "kept".into()));
}

#[test]
fn the_root_is_refused_under_any_name() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    stage(&sandbox);
    sandbox.link("stage/link", "/");
    for directory in ["/", "/tmp/..", "/link"] {
        run_inside(&sandbox, "stage", &format!("--export {directory} /usr/bin/id")).fails(64, &["that is the root"]);
    }
    sandbox.mkdir("stage/out/usr", 0o755);
    let outcome = sandbox.run(
        "puppet private-mounts bind:stage/usr,stage/out/usr chroot:stage exec /flockinit --export /out /usr/bin/id",
    );
    outcome.fails(73, &["own directory is mounted"]);
    sandbox.run("flockinit --export out").fails(64, &["missing PATH"]);
}

#[test]
fn all_that_is_missing_is_named_at_once_and_a_stray_only_draws_a_warning() {
    require!(has_program("cc"), "cc");
    let sandbox = Sandbox::new();
    build_dynamic_program(&sandbox, "cc");
    sandbox.run("cc -o data-app app.c -Llib -lgreet -Wl,--no-as-needed -l:empty.so").is(0, "");
    sandbox.run("cc -o odd app.c -Llib -lgreet -Wl,--dynamic-linker=/usr/bin/touch").is(0, "");
    let mut foreign = std::fs::read(sandbox.path("app")).unwrap();
    foreign[18] = 22;
    sandbox.write("foreign", foreign, 0o755);
    sandbox.write("script", "#!/usr/bin/env absent-tool\n", 0o755);
    sandbox.link("loop", "loop");
    let outcome = export(&sandbox, "absent loop data-app foreign script odd");
    let causes = [
        "No such file",
        "leads back to itself",
        "missing: libgreet.so empty.so",
        "another architecture, s390x",
        "absent-tool is missing",
        "is no loader",
    ];
    assert!(outcome.stderr.lines().zip(causes).all(|(line, cause)| line.contains(cause)), "{outcome:?}");
    assert_eq!((outcome.status, outcome.stderr.lines().count(), sandbox.list("out").len()), (66, 6, 0));
    sandbox.write("data/stray.so", std::fs::read(sandbox.path("data-app")).unwrap(), 0o644);
    export_quietly(&sandbox, "data").warns(0, "", &["stray.so goes in, but will not work", "libgreet.so"]);
}

#[test]
fn a_full_disk_is_named() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    sandbox.mkdir("out", 0o755);
    sandbox
        .run("puppet private-mounts tmpfs:out,size=64k exec flockinit --export out /usr/bin/id")
        .fails(73, &["No space left", "free some"]);
}

#[test]
fn alpines_and_distroless_records_are_kept_and_a_second_export_adds_to_them() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    sandbox.write("stage/flockinit", std::fs::read(binary()).unwrap(), 0o755);
    let record = |name: &str| format!("P:{name}\nV:1.0-r0\nF:etc\nR:other\nF:usr/bin\nR:{name}\n\n");
    sandbox.write("stage/lib/apk/db/installed", ["a", "b", "c"].map(record).concat(), 0o644);
    sandbox.write("stage/var/lib/dpkg/status.d/base", "Package: base\nVersion: 1\n", 0o644);
    sandbox.write("stage/var/lib/dpkg/status.d/base.md5sums", "0123  usr/bin/c\n", 0o644);
    ["bin/a", "bin/b", "bin/c", "share/licenses/a/COPYING"]
        .iter()
        .for_each(|name| sandbox.write(&format!("stage/usr/{name}"), "", 0o755));
    for name in ["c", "a"] {
        run_inside(&sandbox, "stage", &format!("-q --export /out /usr/bin/{name}")).is(0, "");
    }
    assert_eq!(sandbox.read("stage/out/lib/apk/db/installed"), ["a", "c"].map(record).concat());
    assert_eq!(sandbox.read("stage/out/var/lib/dpkg/status.d/base"), "Package: base\nVersion: 1\n");
    assert!(
        sandbox.exists("stage/out/usr/share/licenses/a/COPYING")
            && sandbox.read("stage/out/etc/passwd").starts_with("root:")
    );
    let summary =
        &json_objects(&run_inside(&sandbox, "stage", "--logging-format=json --export /out /usr/bin/b").stdout)[0];
    assert!(summary["files"].is_u64() && summary["bytes"].as_u64().unwrap() > binary().metadata().unwrap().len());
}
