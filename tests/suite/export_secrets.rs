//! No secret goes into an export unasked.

use crate::require;
use crate::support::*;

fn export_with_mounts(sandbox: &Sandbox, mounts: &str, paths: &str) -> Outcome {
    let proc = "mkdir:stage/proc bind:/proc,stage/proc";
    sandbox.run(&format!("puppet pid-1 {proc} {mounts} chroot:stage exec /flockinit --export /out {paths}"))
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
    let outcome = run_inside(&sandbox, "stage", "--export /etc/out /etc/ssl/private/snakeoil.key /keys/far.pem");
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
    assert_eq!(outcome.stderr.matches("which the builder has put into this step; name it").count(), 4, "{outcome:?}");
    let paths = "/run /srv /run/secrets /run/.containerenv /srv/app/.npmrc /srv/app/cache";
    assert_eq!(export_with_mounts(&sandbox, mounts, paths).stderr, "");
    assert_eq!(gone_in(&sandbox, &all), all);
}

#[test]
fn without_proc_another_file_system_still_stays_out() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    bare_stage(&sandbox, &["srv/keys/token", "srv/index"]);
    let line = "puppet pid-1 tmpfs:stage/srv/keys write:stage/srv/keys/token=secret chroot:stage exec /flockinit --export /out /srv";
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
fn a_private_key_that_was_not_named_itself_draws_a_warning() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    bare_stage(&sandbox, &["etc/ssh/ssh_host_rsa_key", "etc/ssh/ssh_host_rsa_key.pub"]);
    for (name, text) in [
        ("account.json", r#"{"private_key": "-----BEGIN PRIVATE KEY-----\nMIIE"}"#),
        ("both.pem", "-----BEGIN CERTIFICATE-----\nMIIB\n-----BEGIN RSA PRIVATE KEY-----\r\nMIIE"),
        ("parser.py", "START = '-----BEGIN RSA PRIVATE KEY-----'\n"),
        ("public.pem", "-----BEGIN PUBLIC KEY-----\n"),
    ] {
        sandbox.write(&format!("stage/srv/{name}"), text, 0o644);
    }
    let keys = "/etc/ssh/ssh_host_rsa_key /srv/account.json /srv/both.pem";
    export_from_stage(&sandbox, "/etc/ssh /srv").warns(0, "", &[&format!("without being named: {keys};")]);
    assert!(sandbox.exists("stage/out/etc/ssh/ssh_host_rsa_key"));
    export_from_stage(&sandbox, &format!("/etc/ssh /srv {keys}")).is(0, "");
}
