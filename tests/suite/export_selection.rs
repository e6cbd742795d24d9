//! How much of the packages around a named one goes in, and what the export says of the rest.

use crate::require;
use crate::support::*;

fn summary(sandbox: &Sandbox, rest: &str) -> String {
    let outcome = export_inside(sandbox, "stage", &format!("/out {rest}"));
    assert_eq!(outcome.status, 0, "{outcome:?}");
    outcome.stdout
}

#[test]
fn a_dependencys_programs_stay_out_wherever_they_lie() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    stage(&sandbox);
    let files = ["usr/lib/net/settings", "usr/lib/net/bridge", "usr/lib/net/static", "usr/lib/net/script"];
    sandbox.write("stage/usr/lib/net/script", "#!/bin/sh\n", 0o755);
    sandbox.run("cp stage/usr/bin/id stage/usr/lib/net/bridge").is(0, "");
    sandbox.run("cp stage/flockinit stage/usr/lib/net/static").is(0, "");
    install(&sandbox, "dpkg", ["net-plugins", "net", ""], &files);
    install(&sandbox, "dpkg", ["copier", "copier", "net-plugins"], &["usr/bin/copier"]);
    assert!(
        summary(&sandbox, "--package copier").contains("the programs of these dependencies stay out: net-plugins;")
    );
    assert_eq!(gone_in(&sandbox, &files), files[..1]);
    summary(&sandbox, "--package copier /bin/sh");
    assert_eq!(gone_in(&sandbox, &files), [files[0], files[3]]);
    summary(&sandbox, "--package copier,net-plugins");
    assert_eq!(gone_in(&sandbox, &files), files);
}

#[test]
fn modules_go_in_only_with_their_interpreter_or_for_a_package_that_embeds_it() {
    require!(has_namespaces(), NAMESPACES);
    let modules = ["usr/share/perl/5.40/strict.pm", "usr/lib/x86_64-linux-gnu/perl5/5.40/Fast.pm"];
    for (rest, count) in [("dns", 0), ("dns,perl", 2), ("dns /usr/bin/perl", 2), ("embedder", 2)] {
        let sandbox = Sandbox::new();
        bare_stage(&sandbox, &[]);
        // Some modules can also be run.
        sandbox.write(&format!("stage/{}", modules[0]), "#!/usr/bin/perl\n", 0o755);
        install(&sandbox, "dpkg", ["modules", "modules", ""], &[modules[0], modules[1], "usr/share/perlin/noise"]);
        install(&sandbox, "dpkg", ["perl", "perl", ""], &["usr/bin/perl"]);
        install(&sandbox, "dpkg", ["libperl", "libperl", ""], &["usr/lib/libperl.so.5.40"]);
        install(&sandbox, "dpkg", ["dns", "dns", "modules"], &["usr/bin/dns"]);
        install(&sandbox, "dpkg", ["embedder", "embedder", "modules, libperl"], &["usr/bin/embedder"]);
        let is_said = summary(&sandbox, &format!("--package {rest}")).contains("stay out, as perl does: modules;");
        assert_eq!((gone_in(&sandbox, &modules).len(), is_said), (count, count == 0), "{rest}");
        assert!(sandbox.exists("stage/out/usr/share/perlin/noise"));
    }
}

#[test]
fn the_closing_line_names_a_large_package_that_was_not_asked_for() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    bare_stage(&sandbox, &[]);
    let size = binary().metadata().unwrap().len() as usize;
    for (name, size) in [("fonts", size), ("icons", size / 2)] {
        sandbox.write(&format!("stage/usr/share/{name}"), vec![0; size], 0o644);
        install(&sandbox, "dpkg", [name, name, ""], &[&format!("usr/share/{name}")]);
    }
    install(&sandbox, "dpkg", ["draw", "draw", "fonts, icons"], &["usr/bin/draw"]);
    let ending = format!("to /out; {} KiB of that is fonts, which was not asked for\n", size.div_ceil(1024));
    assert!(summary(&sandbox, "--package draw").ends_with(&ending));
    for rest in ["--package draw,fonts", "--package draw /usr/share/fonts"] {
        assert!(summary(&sandbox, rest).ends_with("to /out\n"));
    }
}

#[test]
fn a_record_goes_in_only_with_some_of_the_packages_code_and_its_copyright_either_way() {
    require!(has_namespaces(), NAMESPACES);
    for (manager, licence) in [("dpkg", "usr/share/doc/ssl/copyright"), ("apk", "usr/share/licenses/ssl/COPYING")] {
        for code in ["usr/bin/ssl", "usr/lib/libcrypto.so.3"] {
            let sandbox = Sandbox::new();
            bare_stage(&sandbox, &["app", licence]);
            install(&sandbox, manager, ["ssl", "ssl", ""], &["etc/ssl/openssl.cnf", code]);
            install(&sandbox, manager, ["netbase", "netbase", ""], &["etc/services", "etc/ld.so.conf"]);
            let records = || {
                let all = sandbox.run("grep -rhoE '^(P:|Package: )[a-z]+$' stage/out").stdout;
                ["netbase", "ssl"].map(|name| all.contains(name))
            };
            summary(&sandbox, "/app");
            assert_eq!((records(), gone_in(&sandbox, &[licence]).len()), ([true, false], 1), "{manager} {code}");
            summary(&sandbox, &format!("/{code}"));
            assert_eq!(records(), [true, true], "{manager} {code}");
        }
    }
}

#[test]
fn a_directory_of_drop_ins_goes_in_with_the_package_that_reads_it() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    let files = ["etc/logrotate.d/wtmp", "etc/logrotate.d/ours", "etc/logrotate.d/web", "etc/logrotate.d/apt"];
    bare_stage(&sandbox, &files);
    install(&sandbox, "dpkg", ["logrotate", "logrotate", ""], &["usr/sbin/logrotate", "etc/logrotate.d/", files[0]]);
    install(&sandbox, "dpkg", ["web", "web", ""], &["usr/sbin/web", "etc/logrotate.d/", files[2]]);
    install(&sandbox, "dpkg", ["apt", "apt", ""], &["usr/bin/apt", "etc/logrotate.d/", files[3]]);
    for (names, count) in [("web", 0), ("logrotate", 2), ("logrotate,web", 3)] {
        summary(&sandbox, &format!("--package {names}"));
        assert_eq!(gone_in(&sandbox, &files), files[..count]);
    }
}

#[test]
fn essential_packages_are_named_for_a_script_or_for_a_program_that_has_their_path() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    bare_stage(&sandbox, &[]);
    for name in ["gzip", "sed", "init-system-helpers"] {
        install(&sandbox, "dpkg", [name, name, ""], &[&format!("usr/bin/{name}")]);
    }
    let status = sandbox.read("stage/var/lib/dpkg/status").replace("Status:", "Essential: yes\nStatus:");
    sandbox.write("stage/var/lib/dpkg/status", status, 0o644);
    sandbox.write("stage/usr/bin/control", "#!/bin/sh\n", 0o755);
    sandbox.write("stage/usr/bin/rotate", "\0/bin/gzip\0/bin/sedate\0", 0o755);
    for name in ["adduser", "debconf", "control", "rotate", "plain"] {
        install(&sandbox, "dpkg", [name, name, "adduser, debconf"], &[&format!("usr/bin/{name}")]);
    }
    assert!(summary(&sandbox, "--package control").contains("essential ones, and they stay out: gzip sed; add"));
    assert!(summary(&sandbox, "--package control,gzip").contains("they stay out: sed; add"));
    assert!(summary(&sandbox, "--package rotate").contains("they stay out: gzip; add"));
    assert_eq!(summary(&sandbox, "--package plain").lines().count(), 1);
}

#[test]
fn a_meta_package_of_wolfi_stands_for_its_dependencies() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    bare_stage(&sandbox, &[]);
    install(&sandbox, "apk", ["base", "base", "box"], &["var/lib/db/sbom/base.spdx.json"]);
    install(&sandbox, "apk", ["box", "box", ""], &["usr/bin/box", "var/lib/db/sbom/box.spdx.json"]);
    summary(&sandbox, "--package base");
    assert!(sandbox.exists("stage/out/usr/bin/box"));
}

#[test]
fn libpam_gets_the_modules_and_the_files_that_its_configuration_names() {
    require!(has_namespaces() && has_program("cc"), "cc");
    let sandbox = Sandbox::new();
    stage(&sandbox);
    sandbox.write("empty.c", "int main() {}", 0o644);
    for (library, needs) in [("libpam.so.0", ""), ("libhash.so.1", ""), ("pam_unix.so", "stage/usr/lib/libhash.so.1")] {
        let options = format!("-Wl,-soname,{library},--no-as-needed empty.c {needs}");
        sandbox.run(&format!("cc -shared -o stage/usr/lib/{library} {options}")).is(0, "");
    }
    sandbox.run("cc -o stage/usr/bin/shell empty.c -Wl,--no-as-needed stage/usr/lib/libpam.so.0").is(0, "");
    let named =
        ["etc/pam.d/common", "usr/lib/pam.d/deep", "usr/lib/security/pam_limits.so", "etc/security/limits.conf"];
    let all =
        [&named[..], &["usr/lib/libhash.so.1", "etc/pam.d/other", "usr/lib/security/pam_other.so", "etc/pam.d/unused"]]
            .concat();
    sandbox.write(
        "stage/etc/pam.d/shell",
        "#@include unused\n@include common\nauth required \\\n /usr/lib/pam_unix.so\n",
        0o644,
    );
    sandbox.write("stage/etc/pam.d/common", "auth substack deep # pam_other.so\n@include shell\n", 0o644);
    sandbox.write("stage/usr/lib/pam.d/deep", "-session [success=1 default=ignore] pam_limits.so\n", 0o644);
    install(&sandbox, "dpkg", ["pam", "pam", ""], &all);
    install(&sandbox, "dpkg", ["shell", "shell", ""], &["usr/bin/shell", "etc/pam.d/shell"]);
    assert!(summary(&sandbox, "/usr/bin/shell").contains("libpam goes in with no configuration"));
    assert!(!summary(&sandbox, "--package shell").contains("pam"));
    assert_eq!(gone_in(&sandbox, &all), all[..6]);
    sandbox.run("cp stage/usr/lib/pam_unix.so stage/usr/lib/security/").is(0, "");
    sandbox.write("stage/etc/pam.d/other", "account required pam_unix.so\n", 0o644);
    assert!(summary(&sandbox, "--package shell").contains("but /etc/shadow never does"));
}
