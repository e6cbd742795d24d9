//! `--package`, and the records that scanners read.

use std::path::Path;

use crate::require;
use crate::support::*;

/// Gives `stage` a package. A name that ends with a slash is a directory, and one in bin is a static program.
fn install(sandbox: &Sandbox, manager: &str, [name, source, depends]: [&str; 3], names: &[&str]) {
    for name in names {
        let path = format!("stage/{name}");
        if name.ends_with('/') {
            sandbox.mkdir(&path, 0o755);
        } else if sandbox.exists(&path) {
            continue;
        } else if name.contains("bin/") {
            sandbox.write(&path, "", 0o755);
            std::fs::remove_file(sandbox.path(&path)).unwrap();
            std::fs::hard_link(sandbox.path("stage/flockinit"), sandbox.path(&path)).unwrap();
        } else {
            sandbox.write(&path, name, 0o644);
        }
    }
    let (database, record) = if manager == "dpkg" {
        let list: String = names.iter().map(|name| format!("/{}\n", name.trim_end_matches('/'))).collect();
        sandbox.write(&format!("stage/var/lib/dpkg/info/{name}:amd64.list"), list, 0o644);
        let fields = format!("Architecture: amd64\nSource: {source} (1.0)\nDepends: {depends}");
        ("stage/var/lib/dpkg/status", format!("Package: {name}\nStatus: install ok installed\n{fields}\n"))
    } else {
        let entry = |name: &&str| match name.rsplit_once('/').unwrap() {
            (directory, "") => format!("F:{directory}\n"),
            (directory, file) => format!("F:{directory}\nR:{file}\n"),
        };
        let list: String = names.iter().map(entry).collect();
        ("stage/lib/apk/db/installed", format!("P:{name}\no:{source}\nD:{}\n{list}", depends.replace(',', "")))
    };
    let earlier = std::fs::read_to_string(sandbox.path(database)).unwrap_or_default();
    sandbox.write(database, format!("{earlier}{record}\n"), 0o644);
}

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
fn a_packages_own_symlink_brings_its_target_and_one_of_a_merged_usr_does_not() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    let names = ["usr/share/tables/tcp", "usr/lib/other/data"];
    bare_stage(&sandbox, &names);
    sandbox.link("stage/lib", "usr/lib");
    sandbox.link("stage/usr/share/wall", "tables");
    install(
        &sandbox,
        "dpkg",
        ["wall", "wall", ""],
        &["lib", "lib/systemd/system/wall.service", "lib/systemd", "usr/share/wall"],
    );
    export_from_stage(&sandbox, "--package wall").is(0, "");
    assert_eq!(gone_in(&sandbox, &names), names[..1]);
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
    install(&sandbox, "dpkg", ["tools", "tools", ""], &[&scripts[..], &["usr/share/tools/slimmed"]].concat());
    std::fs::remove_file(sandbox.path("stage/usr/share/tools/slimmed")).unwrap();
    let warning = "3 of the scripts will not run, such as /usr/bin/apply; if one is needed, name its interpreter: ";
    export_from_stage(&sandbox, "--package tools").warns(0, "", &[warning, "/bin/sh for 2, /usr/bin/perl for 1"]);
    assert_eq!(gone_in(&sandbox, &[&scripts[..], &["bin/sh"]].concat()), scripts);
    export_from_stage(&sandbox, "/bin/sh --package tools").warns(0, "", &["1 of the scripts will not run"]);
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
    sandbox.run("flockinit --package wall lock /bin/true").fails(64, &["--export"]);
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
