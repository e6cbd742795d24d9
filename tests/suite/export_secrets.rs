//! No secret goes into an export unasked.

use crate::require;
use crate::support::*;

const KEY: &str = "-----BEGIN EC PRIVATE KEY-----\nMHcCAQEEIBd0x5Zk3yQnW1uJ8vTqLr2HcYs7pGmAe9oXfN4iKbVDoAoGCCqGSM49\n";

fn export_with_mounts(sandbox: &Sandbox, mounts: &str, paths: &str) -> Outcome {
    let proc = "mkdir:stage/proc bind:/proc,stage/proc";
    sandbox.run(&format!("puppet pid-1 {proc} {mounts} chroot:stage exec /flockinit-export /out {paths}"))
}

#[test]
fn secrets_devices_and_the_export_itself_stay_out_of_a_directory() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    stage(&sandbox);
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
        sandbox.write(&format!("stage/etc/{name}"), KEY, 0o600);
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
    let outcome = export_inside(&sandbox, "stage", "/etc/out /etc /etc/app /proc /etc/shadow");
    let keys = "/etc/ssh/ssh_host_rsa_key /etc/ssl/private /keys/far.pem, where there are private keys";
    assert!(outcome.stderr.contains(keys), "{outcome:?}");
    assert_eq!((outcome.status, outcome.stderr.matches("leaving out").count()), (0, 3), "{outcome:?}");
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
    let outcome = export_inside(&sandbox, "stage", "/etc/out /etc/ssl/private/snakeoil.key /keys/far.pem");
    assert_eq!(outcome.stderr, "");
    assert!(out("etc/ssl/private/snakeoil.key") && out("keys/far.pem"));
}

#[test]
fn what_the_builder_has_put_into_the_step_goes_in_only_by_its_own_name() {
    require!(has_namespaces(), NAMESPACES);
    let secrets = ["run/secrets/token", "run/.containerenv", "srv/app/.npmrc", "srv/app/cache/token"];
    let all = [&secrets[..], &["run/app/state", "srv/app/index"]].concat();
    let sandbox = Sandbox::new();
    bare_stage(&sandbox, &all);
    sandbox.write("npmrc", "secret", 0o600);
    sandbox.link("stage/srv/app/link", "/run/secrets/token");
    let mounts = "bind:npmrc,stage/srv/app/.npmrc bind:stage/srv/app/cache,stage/srv/app/cache";
    let outcome = export_with_mounts(&sandbox, mounts, "/run /srv");
    assert_eq!(gone_in(&sandbox, &all), all[4..], "{outcome:?}");
    assert_eq!(sandbox.list("stage/out/srv/app/cache"), [""; 0], "the mount point stays, to be mounted on");
    let places = "/run/.containerenv /run/secrets /srv/app/.npmrc /srv/app/cache";
    assert!(outcome.stderr.contains(&format!("leaving out {places}, which the builder has put")), "{outcome:?}");
    let paths = "/run /srv /run/secrets /run/.containerenv /srv/app/.npmrc /srv/app/cache";
    assert_eq!(export_with_mounts(&sandbox, mounts, paths).stderr, "");
    assert_eq!(gone_in(&sandbox, &all), all);
}

#[test]
fn verbose_lists_all_that_stays_out_however_much_that_is() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    bare_stage(&sandbox, &[]);
    let keys = Vec::from_iter((0..200).map(|number| format!("/srv/deep/a-key-with-a-long-name-{number}.pem")));
    keys.iter().for_each(|key| sandbox.write(&format!("stage{key}"), KEY, 0o644));
    let outcome = export_inside(&sandbox, "stage", "/out /srv -v");
    assert!(outcome.stderr.contains("and 188 more that -v lists"), "{outcome:?}");
    for key in keys {
        assert!(outcome.stdout.contains(&format!("left out {key}, where there are private keys\n")), "{outcome:?}");
    }
}

#[test]
fn without_proc_another_file_system_still_stays_out() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    bare_stage(&sandbox, &["srv/keys/token", "srv/index"]);
    let line = "puppet pid-1 tmpfs:stage/srv/keys write:stage/srv/keys/token=secret chroot:stage exec /flockinit-export /out /srv";
    assert!(sandbox.run(line).stderr.contains("leaving out /srv/keys"));
    assert_eq!(gone_in(&sandbox, &["srv/keys/token", "srv/index"]), ["srv/index"]);
}

#[test]
fn a_secret_that_is_mounted_over_an_assumed_file_stays_out() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    bare_stage(&sandbox, &["etc/ssl/cert.pem", "app"]);
    sandbox.write("proxy.pem", "", 0o644);
    let outcome = export_with_mounts(&sandbox, "bind:proxy.pem,stage/etc/ssl/cert.pem", "/app");
    assert!(outcome.stderr.contains("leaving out /etc/ssl/cert.pem"), "{outcome:?}");
    assert_eq!(gone_in(&sandbox, &["etc/ssl/cert.pem", "app"]), ["app"]);
}

#[test]
fn a_private_key_goes_in_only_if_its_own_directory_is_named() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    bare_stage(&sandbox, &["etc/ssh/ssh_host_rsa_key", "etc/ssh/ssh_host_rsa_key.pub"]);
    for (name, text) in [
        ("account.json", &*serde_json::json!({"private_key": KEY}).to_string()),
        ("both.pem", &format!("-----BEGIN CERTIFICATE-----\nMIIB\n{KEY}")),
        ("parser.py", "START = '-----BEGIN RSA PRIVATE KEY-----'\n"),
        ("public.pem", &KEY.replace("EC PRIVATE", "PUBLIC")),
    ] {
        sandbox.write(&format!("stage/srv/deep/{name}"), text, 0o644);
    }
    let keys = ["etc/ssh/ssh_host_rsa_key", "srv/deep/account.json", "srv/deep/both.pem"];
    let others = ["etc/ssh/ssh_host_rsa_key.pub", "srv/deep/parser.py", "srv/deep/public.pem"];
    export_from_stage(&sandbox, "/etc /srv").warns(0, "", &[&format!("leaving out /{}, where", keys.join(" /"))]);
    assert_eq!(gone_in(&sandbox, &[keys, others].concat()), others);
    export_from_stage(&sandbox, "/etc /srv /etc/ssh /srv/deep").is(0, "");
    assert_eq!(gone_in(&sandbox, &keys), keys);
}

#[test]
fn a_key_that_a_package_ships_goes_in_unless_it_has_been_edited() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    let keys = ["usr/share/web/sample.pem", "etc/web/sample.pem", "etc/web/edited.pem"];
    bare_stage(&sandbox, &[]);
    keys.iter().for_each(|name| sandbox.write(&format!("stage/{name}"), KEY, 0o644));
    install(&sandbox, "dpkg", ["web", "web", ""], &keys);
    let sum = sandbox.run("md5sum stage/etc/web/sample.pem").stdout[..32].to_owned();
    let status = sandbox.read("stage/var/lib/dpkg/status");
    let status = format!("{}\nConffiles:\n /{} {sum}\n /{} {sum}\n", status.trim_end(), keys[1], keys[2]);
    sandbox.write("stage/var/lib/dpkg/status", status, 0o644);
    sandbox.write("stage/etc/web/edited.pem", format!("{KEY}ours"), 0o644);
    export_from_stage(&sandbox, "--package web").warns(0, "", &["leaving out /etc/web/edited.pem, where"]);
    assert_eq!(gone_in(&sandbox, &keys), keys[..2]);
}

#[test]
fn configuration_that_no_named_package_lists_goes_in_only_if_it_is_public_and_its_own() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    let all = ["etc/web/site", "opt/app/token", "opt/app/index", "etc/web/closed/wg0.conf", "etc/server/server.conf"];
    bare_stage(&sandbox, &all);
    install(&sandbox, "dpkg", ["web", "web", ""], &["usr/bin/web", "etc/web/", "etc/web/closed/"]);
    install(&sandbox, "dpkg", ["web-server", "web", "web"], &["etc/server/", all[4]]);
    sandbox.link("stage/etc/web/app", "/opt/app");
    sandbox.chmod("stage/opt/app/token", 0o600);
    sandbox.chmod("stage/etc/web/closed", 0o700);
    let message = "leaving out /etc/web/closed/wg0.conf, which is private; /opt/app, to which a symlink leads; name it";
    export_from_stage(&sandbox, "--package web").warns(0, "", &[message]);
    assert_eq!(gone_in(&sandbox, &all), all[..1]);
    export_from_stage(&sandbox, "--package web /opt/app /etc/web/closed").is(0, "");
    assert_eq!(gone_in(&sandbox, &all), all[..4]);
}

#[test]
fn a_link_to_a_directory_at_the_top_is_not_left_dangling_in_silence() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    bare_stage(&sandbox, &["app/index", "data/table"]);
    sandbox.link("stage/app/data", "/data");
    export_from_stage(&sandbox, "/app").warns(0, "", &["leaving out /data, to which a symlink leads"]);
    export_from_stage(&sandbox, "/app /data").is(0, "");
}

#[test]
fn a_mount_over_what_a_program_needs_fails_the_export_and_one_over_anything_else_stays_out() {
    require!(has_namespaces() && std::path::Path::new("/var/lib/dpkg/status").exists(), "Debian");
    let sandbox = Sandbox::new();
    stage(&sandbox);
    let library = sandbox.run("/bin/sh -c 'cd stage && find usr lib -name libc.so.6'").stdout;
    let library = library.lines().next().unwrap();
    let over = |name: &str| format!("bind:stage/{name},stage/{name}");
    export_with_mounts(&sandbox, &over(library), "/usr/bin/id").fails(66, &[library, "the builder", "name it"]);
    assert!(!sandbox.exists("stage/out"));
    sandbox.write("stage/usr/share/zoneinfo/UTC", "", 0o644);
    let sums = "var/lib/dpkg/status.d/libc6.md5sums";
    let mounted = ["etc/ld.so.cache", "usr/share/doc/libc6/copyright", "usr/share/zoneinfo", sums];
    let outcome = export_with_mounts(&sandbox, &mounted.map(over).join(" "), "/usr/bin/id");
    assert!(outcome.stderr.contains(&format!("leaving out /{}, which", mounted.join(" /"))), "{outcome:?}");
    assert_eq!(gone_in(&sandbox, &[mounted[0], mounted[1], "usr/share/zoneinfo/UTC", sums]), [""; 0]);
    run_inside(&sandbox, "stage/out", "--no-lock /usr/bin/id -un 0").is(0, "root\n");
    assert_eq!(export_with_mounts(&sandbox, &over(library), &format!("/usr/bin/id /{library}")).status, 0);
}

#[test]
fn no_marker_comes_out_of_a_generated_tree_of_links_modes_and_mounts() {
    require!(has_namespaces(), NAMESPACES);
    // The package owns the first two, the third is named, and nothing asks for the last.
    let tops = ["etc/web", "usr/share/web", "srv", "opt/far"];
    let (sandbox, mut random) = (Sandbox::new(), fastrand::Rng::with_seed(1));
    bare_stage(&sandbox, &[]);
    let (mut mounts, mut targets, mut plain) = (Vec::new(), Vec::new(), Vec::new());
    let mut listed = vec!["etc/web/".to_owned(), "usr/share/web/".to_owned()];
    let mut directories = Vec::from(tops.map(String::from));
    for number in 0..300 {
        let parent = random.choice(&directories).unwrap().clone();
        let (name, is_named) = (format!("{parent}/{number}"), parent.starts_with("srv"));
        let write = |name: &str, text: &str, mode| sandbox.write(&format!("stage/{name}"), text, mode);
        let mut mount = |name: &str| mounts.push(format!("bind:stage/{name},stage/{name}"));
        match random.u8(..9) {
            0 => {
                sandbox.mkdir(&format!("stage/{name}"), 0o755);
                directories.push(name.clone());
            }
            1 => {
                write(&name, "MARKER", 0o644);
                mount(&name);
            }
            2 => {
                write(&format!("{name}/inner/file"), "MARKER", 0o644);
                mount(&name);
                targets.push(format!("{name}/inner/file"));
            }
            3 => write(&format!("{name}/key"), &format!("{KEY}MARKER"), 0o644),
            4 if !is_named => write(&name, "MARKER", 0o640),
            5 if !is_named => {
                write(&format!("{name}/file"), "MARKER", 0o644);
                sandbox.chmod(&format!("stage/{name}"), 0o750);
                targets.push(format!("{name}/file"));
            }
            6 | 7 => {
                let Some(target) = random.choice(&targets) else { continue };
                sandbox.mkdir(&format!("stage/{parent}"), 0o755);
                sandbox.link(&format!("stage/{name}"), format!("/{target}"));
                listed.extend((random.bool() && !is_named).then(|| name.clone()));
            }
            _ => {
                write(&name, "plain", 0o644);
                plain.extend((is_named || parent.starts_with("etc")).then(|| name.clone()));
            }
        }
        targets.push(name);
    }
    let listed: Vec<_> = listed.iter().map(String::as_str).collect();
    install(&sandbox, "dpkg", ["web", "web", ""], &listed);
    assert_eq!(export_with_mounts(&sandbox, &mounts.join(" "), "--package web /srv").status, 0);
    sandbox.run("grep -rl --exclude=flockinit MARKER stage/out").is(1, "");
    let plain: Vec<_> = plain.iter().map(String::as_str).collect();
    assert!(plain.len() > 10 && gone_in(&sandbox, &plain) == plain);
}
