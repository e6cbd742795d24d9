//! `--package`, and the records that scanners read.

use std::path::Path;

use crate::require;
use crate::support::*;

#[test]
fn a_package_brings_its_files_its_alternatives_and_the_data_of_related_packages() {
    require!(has_namespaces(), NAMESPACES);
    for manager in ["dpkg", "apk"] {
        let sandbox = Sandbox::new();
        bare_stage(&sandbox, &["etc/wall/made.conf", "etc/wall/password"]);
        let own = ["usr/sbin/wall-nft", "usr/lib/wall/tcp.plug", "etc/wall/", "etc/wall/wall.conf", "var/lib/wall/"];
        let of_a_system = [
            "usr/share/man/man8/wall.8",
            "usr/share/locale/de/wall.mo",
            "etc/init.d/wall",
            "lib/systemd/system/wall.service",
        ];
        let of_sister = ["usr/share/wall/table", "usr/bin/wall-tool", "usr/include/wall.h", "usr/lib/libwall.a"];
        let of_others = [
            "usr/share/wall/template",
            "usr/share/perl/strict.pm",
            "usr/bin/perl",
            "usr/lib/libz.so.1",
            "usr/share/z/table",
        ];
        install(&sandbox, manager, ["wall", "walls", "perl, libz, media-types"], &[&own[..], &of_a_system].concat());
        install(&sandbox, manager, ["wall-data", "walls", ""], &of_sister);
        install(&sandbox, manager, ["wall-dev", "walls", ""], &of_others[..1]);
        install(&sandbox, manager, ["perl", "perl", ""], &of_others[1..3]);
        install(&sandbox, manager, ["libz", "z", ""], &of_others[3..]);
        install(&sandbox, manager, ["media-types", "media-types", ""], &["etc/mime.types"]);
        sandbox.chmod("stage/etc/wall/password", 0o640);
        sandbox.mkdir("stage/etc/alternatives", 0o755);
        let links = [
            ("usr/sbin/wall", "/etc/alternatives/wall"),
            ("etc/alternatives/wall", "/usr/sbin/wall-nft"),
            ("usr/bin/tool", "wall-tool"),
        ];
        for (name, target) in links {
            sandbox.link(&format!("stage/{name}"), target);
        }
        export_from_stage(&sandbox, "--package wall").warns(
            0,
            "",
            &["leaving out /etc/wall/password, which is private"],
        );
        let made =
            ["etc/wall/made.conf", "usr/sbin/wall", "etc/alternatives/wall", "usr/bin/tool", "etc/wall/password"];
        let all = [&own[..], &of_a_system, &of_sister, &of_others, &made].concat();
        assert_eq!(gone_in(&sandbox, &all), [&own[..], &of_sister[..1], &made[..3]].concat(), "{manager}");
        assert!(sandbox.exists("stage/out/etc/mime.types"));
        run_inside(&sandbox, "stage/out", "--no-lock /usr/sbin/wall --check /usr/sbin/wall").is(0, "");
    }
}

#[test]
fn a_package_without_a_program_of_its_own_stands_for_the_one_behind_it() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    bare_stage(&sandbox, &[]);
    let install = |fields, names: &[&str]| install(&sandbox, "dpkg", fields, names);
    install(["default-vm", "defaults", "vm-17:any (>= 17) | vm-11"], &["usr/share/doc/default-vm/README"]);
    install(["vm-17", "vm", "other"], &["usr/bin/vm"]);
    install(["masq", "masq", "masq-base, other"], &["etc/masq.conf"]);
    install(["masq-base", "masq", ""], &["usr/sbin/masq"]);
    install(["snake3.11", "snake3.11", ""], &["usr/bin/snake3.11"]);
    install(["libsnake3.11", "snake3.11", ""], &["usr/lib/snake3.11/os.py"]);
    sandbox.link("stage/usr/bin/snake", "snake3.11");
    install(["snake", "snake-defaults", ""], &["usr/bin/snake", "usr/share/snake/versions"]);
    let status =
        sandbox.read("stage/var/lib/dpkg/status").replace("Depends: masq-base,", "Pre-Depends: masq-base\nDepends:");
    sandbox.write("stage/var/lib/dpkg/status", status, 0o644);
    install(["other", "other", ""], &["usr/bin/other"]);
    let all = ["usr/bin/vm", "usr/sbin/masq", "usr/lib/snake3.11/os.py", "usr/bin/other"];
    for (count, name) in ["default-vm", "masq:amd64=2.90-4", "snake/stable"].into_iter().enumerate() {
        export_from_stage(&sandbox, &format!("--package {name}")).is(0, "");
        assert_eq!(gone_in(&sandbox, &all), all[..=count]);
    }
}

#[test]
fn a_packages_link_to_a_file_brings_it_and_one_to_a_directory_is_only_a_link() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    let names = ["usr/share/fonts/sans", "usr/share/tables/tcp", "usr/lib/other/data", "usr/bin/su"];
    bare_stage(&sandbox, &names);
    let links =
        [("lib", "usr/lib"), ("bin", "usr/bin"), ("usr/share/wall", "tables"), ("usr/share/font", "fonts/sans")];
    for (name, target) in links {
        sandbox.link(&format!("stage/{name}"), target);
    }
    install(&sandbox, "dpkg", ["base", "base", ""], &["lib", "bin"]);
    install(&sandbox, "dpkg", ["wall", "wall", "base"], &["lib", "usr/share/wall", "usr/share/font"]);
    export_from_stage(&sandbox, "--package wall").warns(
        0,
        "",
        &["leaving out /usr/share/tables, to which a symlink leads;"],
    );
    assert_eq!(gone_in(&sandbox, &names), names[..1]);
    assert!(links.iter().all(|(name, _)| sandbox.path(format!("stage/out/{name}")).is_symlink()));
    export_from_stage(&sandbox, "--package wall /usr/share/tables").is(0, "");
}

#[test]
fn a_packages_scripts_bring_no_interpreter_and_its_strays_are_no_fault() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    stage(&sandbox);
    let scripts = ["usr/bin/apply", "usr/bin/report", "usr/bin/undo"];
    for (name, interpreter) in scripts.into_iter().zip(["/bin/sh", "/usr/bin/perl", "/bin/sh -e"]) {
        sandbox.write(&format!("stage/{name}"), format!("#!{interpreter}\n"), 0o755);
    }
    sandbox.write("stage/usr/bin/template", "#!<<PYTHON>>\n", 0o755);
    sandbox.write("stage/usr/bin/unbuffered", "#!/usr/bin/env python -u\n", 0o755);
    let others = ["usr/share/tools/slimmed", "usr/bin/compiled", "usr/bin/template", "usr/bin/unbuffered"];
    install(&sandbox, "dpkg", ["tools", "tools", ""], &[&scripts[..], &others].concat());
    std::fs::remove_file(sandbox.path("stage/usr/share/tools/slimmed")).unwrap();
    let warning = "3 scripts, such as /usr/bin/apply, will not run; if one is needed, name its interpreter: ";
    export_from_stage(&sandbox, "--package tools").warns(
        0,
        "",
        &[&format!("{warning}/bin/sh for 2 of them, /usr/bin/perl (not installed) for 1 of them\n")],
    );
    assert_eq!(gone_in(&sandbox, &[&scripts[..], &["bin/sh"]].concat()), scripts);
    export_from_stage(&sandbox, "/bin/sh --package tools").warns(0, "", &["the script /usr/bin/report will not run"]);
    run_inside(&sandbox, "stage/out", "--no-lock /usr/bin/apply").is(0, "");
}

#[test]
fn a_package_that_cannot_be_exported_gets_a_clear_error() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    bare_stage(&sandbox, &[]);
    export_from_stage(&sandbox, "--package wall").fails(66, &["the package wall", "no database of dpkg or apk"]);
    sandbox.write("stage/var/lib/dpkg/status", "Package: old\nStatus: deinstall ok config-files\n\n", 0o644);
    install(&sandbox, "dpkg", ["wall", "wall", ""], &["usr/bin/wall"]);
    for (name, cause) in [
        ("old", "not installed"),
        ("'wall old'", "the package old: it is not installed"),
        ("wall,old", "the package old: it is not installed"),
        ("/usr/bin/wall", "that is a PATH"),
    ] {
        export_from_stage(&sandbox, &format!("--package wall --package {name}")).fails(66, &[cause]);
    }
    assert!(!sandbox.exists("stage/out"));
    export_from_stage(&sandbox, "--package ' '").fails(64, &["--package"]);
}

#[test]
fn a_package_stands_for_a_dependency_from_its_source_though_it_has_tools_of_its_own() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    bare_stage(&sandbox, &[]);
    let all = ["usr/bin/db-admin", "usr/sbin/dbd", "usr/sbin/cron", "usr/share/proxy/data"];
    install(&sandbox, "dpkg", ["db-proxy", "db", "db-core"], &[all[3], "usr/bin/db-proxy"]);
    install(&sandbox, "dpkg", ["db-server", "db", "db-core, cron"], &all[..1]);
    install(&sandbox, "dpkg", ["db-core", "db", ""], &all[1..2]);
    install(&sandbox, "dpkg", ["cron", "cron", ""], &all[2..3]);
    let outcome = export_inside(&sandbox, "stage", "/out --package db-server");
    assert!(outcome.stdout.contains("the programs of these dependencies stay out: cron;"), "{outcome:?}");
    assert_eq!(gone_in(&sandbox, &all), all[..2]);
}

#[test]
fn a_library_brings_the_data_that_it_depends_on_or_assumes() {
    require!(has_namespaces() && has_program("cc"), "cc");
    let sandbox = Sandbox::new();
    stage(&sandbox);
    sandbox.write("empty.c", "int main() {}", 0o644);
    sandbox.run("cc -shared -o stage/usr/lib/libtinfo.so.6 -Wl,-soname,libtinfo.so.6 empty.c").is(0, "");
    sandbox.run("cc -o stage/usr/bin/top empty.c -Wl,--no-as-needed stage/usr/lib/libtinfo.so.6").is(0, "");
    let all = ["usr/share/terminfo/x/xterm", "usr/lib/tinfo/legacy.so", "usr/share/fonts/sans", "usr/share/tool/data"];
    install(&sandbox, "dpkg", ["top", "top", "libtinfo"], &["usr/bin/top"]);
    install(&sandbox, "dpkg", ["libtinfo", "curses", "provider, tool"], &["usr/lib/libtinfo.so.6"]);
    install(&sandbox, "dpkg", ["terminals", "curses", ""], &all[..1]);
    install(&sandbox, "dpkg", ["provider", "provider", "fonts"], &all[1..2]);
    install(&sandbox, "dpkg", ["fonts", "fonts", ""], &all[2..3]);
    install(&sandbox, "dpkg", ["tool", "tool", ""], &[all[3], "usr/bin/tool"]);
    export_from_stage(&sandbox, "/usr/bin/top").is(0, "");
    assert_eq!(gone_in(&sandbox, &all), all[..1]);
    export_from_stage(&sandbox, "--package top").is(0, "");
    assert_eq!(gone_in(&sandbox, &all), all[..3]);
}

#[test]
fn a_package_of_scripts_brings_its_interpreter_and_its_modules() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    bare_stage(&sandbox, &[]);
    for script in ["keeper", "detect"] {
        sandbox.write(&format!("stage/usr/bin/{script}"), "#!/usr/bin/snake\n", 0o755);
    }
    let all = ["usr/bin/snake", "usr/lib/snake/os", "usr/lib/snake/detect", "usr/bin/detect", "usr/bin/useradd"];
    install(&sandbox, "dpkg", ["keeper", "keeper", "snake, snake-detect, passwd"], &["usr/bin/keeper"]);
    install(&sandbox, "dpkg", ["snake", "snake", "libsnake"], &all[..1]);
    install(&sandbox, "dpkg", ["libsnake", "snake", ""], &all[1..2]);
    install(&sandbox, "dpkg", ["snake-detect", "detect", ""], &all[2..4]);
    install(&sandbox, "dpkg", ["passwd", "shadow", ""], &all[4..]);
    export_from_stage(&sandbox, "--package keeper").warns(0, "", &["keeper brings the interpreter /usr/bin/snake"]);
    assert_eq!(gone_in(&sandbox, &all), all[..3]);
}

#[test]
fn a_servers_directories_go_in_empty_with_their_owners_and_its_state_is_named() {
    require!(has_namespaces() && is_root(), "root");
    let sandbox = Sandbox::new();
    bare_stage(&sandbox, &["var/lib/store/table", "var/lib/other/table", "var/log/dpkg.log"]);
    sandbox.write("stage/etc/passwd", "root:x:0:0::/:\nkeeper:x:70:71::/:\nother:x:80:80::/:\n", 0o644);
    sandbox.write("stage/etc/group", "root:x:0:\nkeeper:x:71:\nadm:x:4:\n", 0o644);
    let (unit, table) = ("usr/lib/systemd/system/db.service", "usr/lib/tmpfiles.d/db.conf");
    sandbox.write(
        &format!("stage/{unit}"),
        "User=keeper\nRuntimeDirectory=db db-%i\nRuntimeDirectoryMode=2750\n",
        0o644,
    );
    sandbox.write(&format!("stage/{table}"), "d /var/log/db 0770 keeper adm\nf /var/log/file\n", 0o644);
    sandbox.mkdir("stage/var/lib/store/spool", 0o700);
    sandbox.chmod("stage/var/lib/store", 0o750);
    sandbox.run("chown -R 70:71 stage/var/lib/store").is(0, "");
    sandbox.run("chown 80:80 stage/var/lib/other").is(0, "");
    install(&sandbox, "dpkg", ["db", "db", ""], &["usr/sbin/dbd", unit, table]);
    let outcome = sandbox.run("puppet chroot:stage exec /flockinit-export /out --package db");
    assert!(
        outcome.stderr.contains("leaving out /var/lib/store, which installation or a later step wrote;"),
        "{outcome:?}"
    );
    sandbox.run("/bin/sh -c 'cd stage/out && find run var/log var/lib/store -printf \"%p %m %U:%G\\n\" | sort'").is(
        0,
        "run 755 0:0\nrun/db 2750 70:71\nvar/lib/store 750 70:71\nvar/lib/store/spool 700 70:71\nvar/log 755 0:0\nvar/log/db 770 70:4\n",
    );
    assert!(!sandbox.exists("stage/out/var/lib/other"));
}

#[test]
fn what_installation_made_goes_in_though_another_package_lists_the_directory() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    let made = ["etc/ssh/made", "etc/ssh/by-ucf", "etc/ssh/closed/on", "usr/share/ssh/functions", "etc/default/stray"];
    bare_stage(&sandbox, &[made[0], made[1], made[4]]);
    let own = [
        "usr/sbin/sshd",
        "etc/ssh/",
        "etc/ssh/closed/",
        "etc/ssh/closed/module",
        "etc/default/",
        "etc/default/ssh",
        made[3],
    ];
    install(&sandbox, "dpkg", ["sshd", "openssh", ""], &own);
    install(&sandbox, "dpkg", ["init", "init", ""], &["etc/ssh/", "etc/ssh/d/", "etc/ssh/d/init", "etc/default/init"]);
    sandbox.link("stage/bin", "usr/bin");
    install(&sandbox, "dpkg", ["zsh", "zsh", ""], &["usr/bin/zsh", "usr/share/zsh/functions"]);
    sandbox.write("stage/var/lib/ucf/registry", "sshd \t /etc/ssh/by-ucf\n", 0o644);
    sandbox.link("stage/etc/ssh/closed/on", "module");
    sandbox.chmod("stage/etc/ssh/by-ucf", 0o600);
    sandbox.chmod("stage/etc/ssh/closed", 0o750);
    export_from_stage(&sandbox, "--package sshd,zsh").warns(0, "", &["may have been edited: /etc/ssh/by-ucf"]);
    assert_eq!(gone_in(&sandbox, &[&made[..], &["etc/ssh/d/init"]].concat()), made[..4]);
    assert!(sandbox.exists("stage/out/usr/share/zsh/functions") && sandbox.exists("stage/out/bin/zsh"));
}

#[test]
fn a_diverted_file_goes_in_and_answers_to_its_own_name() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    bare_stage(&sandbox, &["usr/share/config", "usr/share/config.moved"]);
    install(&sandbox, "dpkg", ["library", "library", ""], &["usr/share/config"]);
    install(&sandbox, "dpkg", ["wrapper", "wrapper", ""], &["usr/share/config"]);
    sandbox.write("stage/var/lib/dpkg/diversions", "/usr/share/config\n/usr/share/config.moved\nwrapper\n", 0o644);
    export_from_stage(&sandbox, "--package library").is(0, "");
    assert_eq!(sandbox.path("stage/out/usr/share/config").read_link().unwrap(), Path::new("/usr/share/config.moved"));
    assert_eq!(sandbox.list("stage/out/var/lib/dpkg/status.d"), ["library"]);
    export_from_stage(&sandbox, "--package library,wrapper").is(0, "");
    assert_eq!(sandbox.read("stage/out/usr/share/config"), "usr/share/config");
}

#[test]
fn a_name_means_one_installed_package_of_the_stages_own_architecture() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    let files = ["usr/lib/amd64/plug", "usr/lib/i386/plug"];
    bare_stage(&sandbox, &[files[0], files[1], "etc/shared"]);
    let mut status = String::new();
    for (name, architecture, provides) in
        [("web", "i386", ""), ("web", "amd64", "httpd, httpd-cgi"), ("dpkg", "amd64", ""), ("lite", "all", "httpd")]
    {
        status += &format!("Package: {name}\nArchitecture: {architecture}\nVersion: 1.26-3\nProvides: {provides}\n\n");
        let list = if name == "web" { format!("/usr/lib/{architecture}/plug\n/etc/shared\n") } else { String::new() };
        sandbox.write(&format!("stage/var/lib/dpkg/info/{name}:{architecture}.list"), list, 0o644);
    }
    sandbox.write("stage/var/lib/dpkg/status", status, 0o644);
    for (name, cause) in [
        ("web=9.9", "which has web 1.26-3 for i386, web 1.26-3 for amd64"),
        ("web:arm64", "not installed"),
        ("'web>1'", "cannot be checked"),
        ("httpd", "give the one that you mean: web, lite"),
        ("web lite", "give --package lite, or join the names with a comma"),
    ] {
        export_from_stage(&sandbox, &format!("--package {name}")).fails(66, &[cause]);
    }
    for name in ["web", "web:amd64=1.26-3", "'web=1.2*'", "web:any", "web/stable", "web,lite:amd64"] {
        export_from_stage(&sandbox, &format!("--package {name}")).is(0, "");
    }
    let summary = export_inside(&sandbox, "stage", "/out --package httpd-cgi").stdout;
    assert!(summary.contains("httpd-cgi stands for the package web"), "{summary}");
    assert_eq!(
        (gone_in(&sandbox, &files), sandbox.list("stage/out/var/lib/dpkg/status.d")),
        (vec![files[0]], vec!["web".into()])
    );
    export_from_stage(&sandbox, "--package web,web:i386").is(0, "");
    assert!(sandbox.read("stage/out/var/lib/dpkg/status.d/web").contains("amd64"));
    assert!(sandbox.read("stage/out/var/lib/dpkg/status.d/web:i386").contains("i386"));
    export_inside(&sandbox, "stage", "/out /etc/shared -q").is(0, "");

    // An export is a stage too, and its records still tell the two apart.
    export_inside(&sandbox, "stage/out", "/again /etc/shared -q").is(0, "");
    assert!(sandbox.read("stage/out/again/var/lib/dpkg/status.d/web").contains("amd64"));
    assert!(sandbox.read("stage/out/again/var/lib/dpkg/status.d/web:i386").contains("i386"));
}

#[test]
fn a_record_without_a_version_matches_no_version() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    bare_stage(&sandbox, &[]);
    sandbox.write("stage/var/lib/dpkg/status", "Package: web\nArchitecture: all\n", 0o644);
    export_from_stage(&sandbox, "--package web=1.26").fails(66, &["not installed"]);
}

#[test]
fn an_export_by_path_stays_exact_and_points_to_the_package() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    bare_stage(&sandbox, &[]);
    let names = ["usr/sbin/wall", "usr/lib/wall/tcp.plug", "etc/wall.conf", "usr/share/man/man8/wall.8"];
    install(&sandbox, "dpkg", ["wall", "wall", ""], &names);
    export_from_stage(&sandbox, "/usr/sbin/wall").warns(
        0,
        "",
        &["such as /usr/lib/wall/tcp.plug", "give --package wall"],
    );
    assert_eq!(gone_in(&sandbox, &names), names[..1]);
    export_from_stage(&sandbox, "/usr/sbin/wall /usr/lib/wall").is(0, "");
}

#[test]
fn an_export_of_an_export_keeps_its_records_and_their_sums() {
    require!(has_namespaces() && Path::new("/var/lib/dpkg/status").exists(), "Debian");
    let sandbox = Sandbox::new();
    stage(&sandbox);
    export_from_stage(&sandbox, "/usr/bin/id").is(0, "");
    let records = |root: &str, name: &str| sandbox.read(&format!("{root}/var/lib/dpkg/status.d/{name}"));
    assert_eq!(
        records("stage", "coreutils.md5sums"),
        sandbox.run("dpkg-query --control-show coreutils md5sums").stdout
    );
    for name in ["coreutils", "coreutils.md5sums", "libc6", "libc6.md5sums"] {
        assert_eq!(records("stage/out", name), records("stage", name));
    }
    assert_eq!(gone_in(&sandbox, &["var/lib/dpkg/status.d/dash", "usr/bin/env"]), [""; 0]);
    export_from_stage(&sandbox, "--package coreutils").is(0, "");
    assert!(sandbox.exists("stage/out/usr/bin/env"));
}

#[test]
fn alpines_and_distroless_records_are_kept_and_a_second_export_adds_to_them() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    bare_stage(&sandbox, &[]);
    let record = |name: &str| format!("P:{name}\nV:1.0-r0\nF:etc\nR:other\nF:usr/bin\nR:{name}\n\n");
    sandbox.write("stage/lib/apk/db/installed", ["a", "b", "c"].map(record).concat(), 0o644);
    sandbox.write("stage/var/lib/dpkg/status.d/base", "Package: base\nVersion: 1\n", 0o644);
    sandbox.write("stage/var/lib/dpkg/status.d/base.md5sums", "0123  usr/bin/c\n", 0o644);
    ["bin/a", "bin/b", "bin/c", "share/licenses/a/COPYING"]
        .iter()
        .for_each(|name| sandbox.write(&format!("stage/usr/{name}"), "", 0o755));
    for name in ["c", "a"] {
        export_inside(&sandbox, "stage", &format!("-q /out /usr/bin/{name}")).is(0, "");
    }
    assert_eq!(sandbox.read("stage/out/lib/apk/db/installed"), ["a", "c"].map(record).concat());
    assert_eq!(sandbox.read("stage/out/var/lib/dpkg/status.d/base"), "Package: base\nVersion: 1\n");
    assert!(
        sandbox.exists("stage/out/usr/share/licenses/a/COPYING")
            && sandbox.read("stage/out/etc/passwd").starts_with("root:")
    );
    let summary = &json_objects(&export_inside(&sandbox, "stage", "--logging-format=json /out /usr/bin/b").stdout)[0];
    assert!(summary["files"].is_u64() && summary["bytes"].as_u64().unwrap() > binary().metadata().unwrap().len());
}
