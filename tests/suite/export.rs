//! flockinit-export fills a directory with a root in which programs run.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::require;
use crate::support::*;

fn listing(sandbox: &Sandbox, directory: &str) -> String {
    let script =
        "cd $0 && find . -mindepth 1 -printf '%p %y %m %U:%G %T@ %l\\n' | sort && find . -type f | sort | xargs cksum";
    spawn(sandbox.command("/bin/sh -c").args([script, directory])).finish().stdout
}

#[test]
fn a_program_runs_in_its_export_with_glibc_and_with_musl() {
    for compiler in ["cc", "musl-gcc"] {
        require!(has_namespaces() && has_program(compiler), compiler);
        let Some(sandbox) = Sandbox::outside_mounts() else { return skip(UNMOUNTED_DIRECTORY) };
        build_dynamic_program(&sandbox, compiler);
        sandbox.link("alternative", "app");
        sandbox.link("name", sandbox.path("alternative"));
        export_quietly(&sandbox, "name").is(0, "");
        run_inside(&sandbox, "out", "/tmp/lock ~/name").is(0, "hello\n");
        assert!(exported(&sandbox, "name").is_symlink() && exported(&sandbox, "alternative").is_symlink());
        assert!(!exported(&sandbox, "lib/empty.so").exists() && !sandbox.path("out/bin/sh").exists());
        std::fs::remove_file(exported(&sandbox, "lib/libgreet.so")).unwrap();
        run_inside(&sandbox, "out", "--check ~/name").fails(127, &["libgreet.so", "flockinit-export"]);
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
fn a_script_brings_its_interpreter_and_a_shell_draws_a_warning() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    sandbox.write("through-env", "#!/usr/bin/env cat\n", 0o755);
    export_quietly(&sandbox, "through-env").warns(0, "", &["through-env brings the interpreter /usr/bin/cat"]);
    run_inside(&sandbox, "out", "--no-lock ~/through-env").is(0, "#!/usr/bin/env cat\n");
    sandbox.write("data/start", "#!/bin/sh\necho ran\n", 0o755);
    sandbox.write("data/example", "#!/bin/bash\n", 0o644);
    export_quietly(&sandbox, "data").warns(0, "", &["data/start brings the shell /bin/sh"]);
    run_inside(&sandbox, "out", "--no-lock ~/data/start").is(0, "ran\n");
    run_inside(&sandbox, "out", "--check ~/through-env").is(0, "");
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
    // To make it would change the time of the directory above `data`.
    sandbox.mkdir("out", 0o755);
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
    bare_stage(&sandbox, &[]);
    sandbox.write("data/tool", "", 0o4755);
    sandbox.chmod("data", 0o555);
    for _ in 0..2 {
        sandbox.run("puppet unprivileged exec ~/stage/flockinit-export -q out data /usr/bin/id").is(0, "");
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
        export_inside(&sandbox, "stage", &format!("{directory} /usr/bin/id")).fails(64, &["that is the root"]);
    }
    sandbox.mkdir("stage/out/usr", 0o755);
    let outcome = sandbox
        .run("puppet private-mounts bind:stage/usr,stage/out/usr chroot:stage exec /flockinit-export /out /usr/bin/id");
    outcome.fails(73, &["own directory is mounted"]);
    sandbox.run("flockinit-export out").fails(64, &["missing PATH"]);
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
        "another architecture, s390x",
        "absent-tool is missing",
        "is no loader",
        "missing: libgreet.so empty.so",
    ];
    assert!(outcome.stderr.lines().zip(causes).all(|(line, cause)| line.contains(cause)), "{outcome:?}");
    assert_eq!((outcome.status, outcome.stderr.lines().count(), sandbox.exists("out")), (66, 6, false));
    sandbox.write("data/stray.so", std::fs::read(sandbox.path("data-app")).unwrap(), 0o644);
    export_quietly(&sandbox, "data").warns(0, "", &["stray.so goes in, but will not work", "libgreet.so"]);
}

#[test]
fn a_full_disk_is_named() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    sandbox.mkdir("out", 0o755);
    sandbox
        .run("puppet private-mounts tmpfs:out,size=64k exec flockinit-export out /usr/bin/id")
        .fails(73, &["No space left", "free some"]);
}

#[test]
fn a_failed_export_removes_the_directories_that_it_made_and_no_other() {
    let sandbox = Sandbox::new();
    sandbox.mkdir("there", 0o755);
    for directory in ["there", "there/made/too"] {
        sandbox.run(&format!("flockinit-export {directory} absent")).fails(66, &["absent"]);
        assert_eq!(sandbox.list("there"), [""; 0]);
    }
    sandbox
        .run("puppet ignore:XFSZ limit-file-size:9 exec flockinit-export -q there/made /usr/bin/id")
        .fails(73, &["File too large"]);
    assert_eq!(sandbox.list("there"), [""; 0]);
}

#[test]
fn a_failed_export_spares_what_another_has_put_beside_it_or_into_it() {
    require!(has_strace(), "strace");
    let sandbox = Sandbox::new();
    sandbox.write("small", "", 0o644);
    let strace = "strace -D -e quiet=all -o trace -e inject=mkdirat:signal=STOP:when=1 -P ~/all/bad";
    let bad = sandbox
        .start(&format!("{strace} puppet ignore:XFSZ limit-file-size:9 exec flockinit-export -q all/bad /usr/bin/id"));
    eventually("it has begun to write", || sandbox.exists("trace") && sandbox.read("trace").contains("stopped by"));
    for directory in ["all/good", "all/bad/good"] {
        sandbox.run(&format!("flockinit-export -q {directory} small")).is(0, "");
    }
    bad.signal(libc::SIGCONT);
    assert_eq!(bad.status(), 73);
    assert_eq!(sandbox.list("all/bad"), ["good"]);
    assert!(sandbox.exists("all/good/flockinit") && sandbox.exists("all/bad/good/flockinit"));
}

#[test]
fn each_interpreter_draws_one_warning_with_a_count() {
    let sandbox = Sandbox::new();
    for (name, interpreter) in
        [("a", "/bin/sh"), ("b", "/bin/sh -e"), ("c", "/bin/cat"), ("d", "/bin/cat"), ("e", "/absent")]
    {
        sandbox.write(&format!("data/{name}"), format!("#!{interpreter}\n"), 0o755);
    }
    export_quietly(&sandbox, "data")
        .after(&format!("2 scripts, such as {}, bring the interpreter /bin/cat", sandbox.path("data/c").display()))
        .after("bring the shell /bin/sh")
        .warns(0, "", &["data/e will not run; if it is needed, name its interpreter: /absent (not installed)\n"]);
}

#[test]
fn what_any_program_assumes_goes_in_where_the_stage_has_it() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    let wanted = [
        "etc/services",
        "etc/protocols",
        "etc/lsb-release",
        "etc/system-release",
        "etc/ssl/openssl.cnf",
        "etc/ssl/certs/ca-certificates.crt",
        "etc/pki/tls/cert.pem",
        "etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
        "usr/share/zoneinfo/Europe/Paris",
    ];
    let unwanted = ["run/app.pid", "usr/lib/ssl/other", "usr/share/zoneinfo/right/UTC", "usr/share/zoneinfo/posix/UTC"];
    let all = [&wanted[..], &unwanted, &["var/app"]].concat();
    bare_stage(&sandbox, &all);
    sandbox.link("stage/var/run", "/run");
    export_from_stage(&sandbox, "/var/app").is(0, "");
    assert_eq!(gone_in(&sandbox, &all), [&wanted[..], &["var/app"]].concat());
    let target_of = |name: &str| sandbox.path(format!("stage/out/{name}")).read_link().unwrap();
    assert_eq!((target_of("var/run"), sandbox.list("stage/out/run").len()), ("/run".into(), 0));
    // This stage is as Debian 11, whose OpenSSL looks there and finds nothing.
    assert_eq!(target_of("usr/lib/ssl/cert.pem"), Path::new("/etc/ssl/certs/ca-certificates.crt"));
}

#[test]
fn the_init_only_names_the_program_that_exports() {
    let sandbox = Sandbox::new();
    for line in ["--export out /bin/true", "-q --export=out --package bash", "--package bash --export out"] {
        sandbox.run(&format!("flockinit {line}")).fails(64, &["run flockinit-export DIR"]);
    }
    assert!(!sandbox.exists("out"));
}

#[test]
fn the_init_beside_the_tools_real_path_goes_in_and_the_tool_does_not() {
    let sandbox = Sandbox::new();
    add_export_tool(&sandbox, "tools");
    sandbox.link("link", "tools/flockinit-export");
    sandbox.write("flockinit", "beside the link", 0o755);
    let init = sandbox.path("tools/flockinit").display().to_string();
    sandbox.run("~/link made/out tools").fails(66, &[&init, "No such file"]);
    sandbox.mkdir("tools/flockinit", 0o755);
    sandbox.run("~/link made/out tools").fails(66, &[&init, "not a regular file"]);
    assert!(!sandbox.exists("made"));

    std::fs::remove_dir(&init).unwrap();
    sandbox.write("tools/flockinit", "beside the tool", 0o700);
    sandbox.run("~/link -q out tools").is(0, "");
    assert_eq!((sandbox.read("out/flockinit").as_str(), sandbox.mode("out/flockinit")), ("beside the tool", 0o755));
    assert!(exported(&sandbox, "tools/flockinit").exists() && !exported(&sandbox, "tools/flockinit-export").exists());
}

#[test]
fn the_tool_has_a_command_line_of_its_own() {
    let sandbox = Sandbox::new();
    let printed = |line| sandbox.run(line).stdout;
    assert_eq!(printed("flockinit-export -V"), printed("flockinit -V").replace("flockinit", "flockinit-export"));
    assert_eq!(printed("flockinit-export --licenses"), printed("flockinit --licenses"));
    for (line, cause) in [
        ("", "missing DIR"),
        ("out", "missing PATH"),
        ("out --package", "missing value"),
        ("out --package --quiet", "the value is missing"),
        ("out --no-lock /bin/true", "unknown option '--no-lock'"),
        ("--logging-format=xml out /bin/true", "give text or json"),
    ] {
        sandbox.run(&format!("flockinit-export {line}")).fails(64, &["flockinit-export: ", cause]);
    }
    assert!(json_objects(&printed("flockinit-export out /bin/true --logging-format json"))[0]["files"].is_u64());
}
