//! `--exclude`.

use crate::require;
use crate::support::*;

fn finds(sandbox: &Sandbox, name: &str) -> bool {
    !sandbox.run(&format!("find stage/out -name '{name}'")).stdout.is_empty()
}

#[test]
fn what_is_excluded_stays_out_under_any_spelling_and_with_the_links_to_it() {
    require!(has_namespaces(), NAMESPACES);
    for spelling in ["/bin/rm", "/usr/bin/rm", "usr/bin/../bin/rm", "'/bin/r?'", "'/usr/bin/[q-r]m*'"] {
        let sandbox = Sandbox::new();
        bare_stage(&sandbox, &[]);
        let programs = ["usr/bin/ls", "usr/bin/rm", "usr/bin/erase"];
        sandbox.link("stage/bin", "usr/bin");
        install(&sandbox, "dpkg", ["tools", "tools", ""], &programs[..2]);
        sandbox.link("stage/usr/bin/erase", "rm");
        let outcome = export_inside(&sandbox, "stage", &format!("/out -v --package tools --exclude {spelling}"));
        assert!(outcome.stdout.contains("left out /usr/bin/rm, which is excluded\n"), "{outcome:?}");
        assert!(outcome.status == 0 && !outcome.stderr.contains("warning"), "{outcome:?}");
        assert_eq!(sandbox.list("stage/out/usr/bin"), ["ls"], "{spelling}");
    }
}

#[test]
fn a_pattern_means_what_it_means_in_a_step() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    let kept = ["app/a1", "app/.hidden.bak", "app/deep/b.bak", "app/cache-list"];
    let all = [&kept[..], &["app/a[1]", "app/b.bak", "app/cache/file", "srv/data/file"]].concat();
    bare_stage(&sandbox, &all);
    sandbox.link("stage/app/data", "/srv/data");
    let excluded = "--exclude '/app/a[1]' --exclude '/app/*.bak' --exclude '/app/cache*/' --exclude=/app/data";
    export_from_stage(&sandbox, &format!("/app /srv {excluded}")).is(0, "");
    assert_eq!(gone_in(&sandbox, &all), kept);
}

#[test]
fn what_every_export_has_can_be_excluded_too() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    bare_stage(&sandbox, &["app", "usr/share/zoneinfo/UTC", "etc/passwd"]);
    export_from_stage(&sandbox, "/app --exclude /usr/share/zoneinfo --exclude /etc/passwd --exclude /tmp").is(0, "");
    assert_eq!(gone_in(&sandbox, &["usr/share/zoneinfo", "etc/passwd", "tmp", "etc/group"]), ["etc/group"]);
}

#[test]
fn an_excluded_program_brings_no_library_and_a_remaining_one_keeps_what_it_needs() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    stage(&sandbox);
    sandbox.write("stage/app/script", "#!/bin/sh\n", 0o755);
    sandbox.run("cp stage/usr/bin/id stage/app/id").is(0, "");
    let library = sandbox.run("/bin/sh -c 'cd stage && find usr lib -name libc.so.6'").stdout;
    let library = library.lines().next().unwrap();
    let outcome = export_from_stage(&sandbox, &format!("/app/id --exclude /{library}"));
    outcome.fails(66, &[library, "which is excluded, though /app/id needs", "exclude both or neither"]);
    let outcome = export_from_stage(&sandbox, "/app --exclude /bin/sh");
    assert!(
        outcome.status == 66 && outcome.stderr.contains("/sh, which is excluded, though /app/script"),
        "{outcome:?}"
    );
    assert!(!sandbox.exists("stage/out"));
    export_from_stage(&sandbox, "/app --exclude '/app/*'").is(0, "");
    assert!(!finds(&sandbox, "libc.so*") && finds(&sandbox, "app"));
}

#[test]
fn an_exclusion_that_does_less_or_more_than_it_seems_to_draws_a_warning() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    bare_stage(&sandbox, &["app/deep/real", "opt/other"]);
    sandbox.link("stage/app/link", "deep/real");
    for (rest, warning) in [
        ("'/app/*.bak'", "--exclude /app/*.bak matches nothing"),
        ("'/app/*/real'", "only its last name may be a pattern"),
        ("/opt/other", "--exclude /opt/other matches nothing that would go in"),
        ("/app/link", "only a symlink; to leave out its target, give --exclude /app/deep/real"),
        ("/opt /opt/other", "leaving out /opt/other though it was named, because of /opt, which is excluded"),
    ] {
        export_from_stage(&sandbox, &format!("/app --exclude {rest}")).warns(0, "", &[warning]);
    }
    export_from_stage(&sandbox, "/app --exclude /app/..").fails(64, &["that is the root"]);
    export_from_stage(&sandbox, "/app --exclude ''").fails(64, &["give a path"]);
}
