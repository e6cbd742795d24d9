//! A copy is safe for the file's user, and leaves nothing behind.

use std::os::unix::fs::{MetadataExt, chown, lchown};

use crate::require;
use crate::support::*;

fn copy(sandbox: &Sandbox, setup: &str, paths: &str) -> Outcome {
    sandbox.run(&format!("puppet {setup} exec ~/bin/init --no-command --copy {paths}"))
}

fn with_programs() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("bin/init", std::fs::read(binary()).unwrap(), 0o755);
    sandbox.write("source", "new", 0o644);
    sandbox
}

fn ownership(sandbox: &Sandbox, name: &str) -> (u32, u32, u32) {
    let file = sandbox.path(name).metadata().unwrap();
    (file.uid(), file.gid(), file.mode() & 0o7777)
}

#[test]
fn a_copy_keeps_the_owner_and_opens_nothing_up() {
    require!(is_root(), "root");
    for (user, source, old, expected) in [
        ("", (0, 0, 0o644), Some((1000, 1000, 0o600)), (1000, 1000, 0o600)),
        ("", (0, 0, 0o755), Some((1000, 1001, 0o640)), (1000, 1001, 0o750)),
        ("", (0, 0, 0o600), Some((1000, 1000, 0o666)), (1000, 1000, 0o600)),
        ("", (0, 7, 0o640), Some((0, 8, 0o644)), (0, 8, 0o600)),
        ("", (0, 7, 0o640), None, (0, 7, 0o640)),
        ("unprivileged", (65534, 7, 0o640), None, (65534, 65534, 0o600)),
        ("unprivileged", (0, 0, 0o666), Some((1000, 1000, 0o664)), (65534, 65534, 0o644)),
    ] {
        let sandbox = with_programs();
        for (name, (owner, group, mode)) in [("source", source)].into_iter().chain(old.map(|old| ("file", old))) {
            sandbox.write(name, name, mode);
            chown(sandbox.path(name), Some(owner), Some(group)).unwrap();
        }
        copy(&sandbox, user, "source:file").is(0, "");
        assert_eq!((ownership(&sandbox, "file"), sandbox.read("file").as_str()), (expected, "source"));
    }
    let sandbox = with_programs();
    sandbox.write("tmp/planted", "", 0o666);
    sandbox.chmod("tmp", 0o1777);
    chown(sandbox.path("tmp/planted"), Some(1000), None).unwrap();
    copy(&sandbox, "", "source:tmp/planted").is(0, "");
    assert_eq!(ownership(&sandbox, "tmp/planted"), (0, 0, 0o644));
}

#[test]
fn our_own_file_in_a_public_directory_stays_private() {
    let sandbox = with_programs();
    sandbox.write("tmp/file", "", 0o600);
    sandbox.chmod("tmp", 0o1777);
    copy(&sandbox, "", "source:tmp/file").is(0, "");
    assert_eq!(sandbox.mode("tmp/file"), 0o600);
}

#[test]
fn another_users_file_sets_the_mode_unless_anyone_could_have_made_it() {
    require!(is_root() || has_strace(), "root or strace");
    for (directory, expected) in [(0o755, 0o600), (0o777, 0o600), (0o1775, 0o600), (0o1777, 0o644)] {
        let sandbox = with_programs();
        sandbox.write("out/file", "", 0o600);
        sandbox.chmod("out", directory);
        sandbox
            .run(&format!("{} flockinit --no-command --copy source:out/file", sandbox.give_away("out/file")))
            .is(0, "");
        assert_eq!(sandbox.mode("out/file"), expected, "in {directory:o}");
    }
}

#[test]
fn a_copy_keeps_the_acl_and_the_label_and_gains_no_acl() {
    require!(has_program("setfacl") && has_program("setfattr") && is_root(), "root, acl and attr");
    let sandbox = with_programs();
    sandbox.write("out/with", "", 0o600);
    sandbox.write("out/without", "", 0o640);
    sandbox.run("setfacl -m u:1234:rw out/with").is(0, "");
    sandbox.run("setfacl -d -m u:4321:r out").is(0, "");
    sandbox.run("setfattr -n security.selinux -v system_u:object_r:etc_t:s0 out/with").is(0, "");
    copy(&sandbox, "", "source:out/with --copy source:out/without").is(0, "");
    sandbox.run("getfacl -cEn out/with").is(0, "user::rw-\nuser:1234:rw-\ngroup::---\nmask::r--\nother::---\n\n");
    sandbox.run("getfacl -cEn out/without").is(0, "user::rw-\ngroup::r--\nother::---\n\n");
    sandbox.run("getfattr --only-values -n security.selinux out/with").is(0, "system_u:object_r:etc_t:s0");
}

#[test]
fn a_copy_gives_only_the_access_that_both_files_gave() {
    require!(has_program("setfacl"), "acl");
    let sandbox = with_programs();
    let user = ownership(&sandbox, "source").0;
    let share = |name: &str| sandbox.run(&format!("setfacl -m u:{user}:r {name}")).is(0, "");
    for (source, has_acl, old, expected) in [
        (0o755, false, 0o640, 0o750),
        (0o777, false, 0o611, 0o711),
        (0o666, false, 0o604, 0o604),
        (0o4750, false, 0o777, 0o750),
        // With an ACL, the group's bits do not say what the group may do.
        (0o640, true, 0o666, 0o600),
        (0o765, true, 0o777, 0o744),
        (0o646, true, 0o666, 0o644),
    ] {
        std::fs::remove_file(sandbox.path("source")).unwrap();
        sandbox.write("source", "new", source);
        has_acl.then(|| share("source"));
        sandbox.write("file", "old", old);
        copy(&sandbox, "", "source:file").is(0, "");
        assert_eq!(sandbox.mode("file"), expected, "{source:o} over {old:o}");
    }
    share("file");
    copy(&sandbox, "", "bin/init:file").is(0, "");
    sandbox
        .run("getfacl -cEn file")
        .is(0, &format!("user::rwx\nuser:{user}:r--\ngroup::r--\nmask::r-x\nother::r-x\n\n"));
}

#[test]
fn where_no_rename_can_work_the_copy_is_made_in_place_with_a_warning() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = with_programs();
    sandbox.write("etc/file", "", 0o644);
    for (setup, reason) in
        [("bind:volume,etc/file", "a mount point"), ("read-only:etc bind:volume,etc/file", "Read-only")]
    {
        sandbox.write("volume", "longer old content", 0o644);
        copy(&sandbox, &format!("private-mounts {setup}"), "source:etc/file --dry-run").fails(0, &["found nothing"]);
        copy(&sandbox, &format!("private-mounts {setup}"), "source:etc/file").warns(0, "", &["not atomic", reason]);
        assert_eq!((sandbox.read("volume"), sandbox.list("etc")), ("new".into(), vec!["file".into()]));
        assert_eq!(sandbox.mode("volume"), 0o644);
    }
    sandbox.chmod("source", 0o600);
    copy(&sandbox, "private-mounts bind:volume,etc/file", "source:etc/file").warns(0, "", &["not atomic"]);
    assert_eq!(sandbox.mode("volume"), 0o600);
    copy(&sandbox, "private-mounts bind:source,etc/file", "source:etc/file").is(0, "");
    assert_eq!(sandbox.read("source"), "new");
    for (setup, option) in [("read-only:etc", ""), ("read-only:etc/file", ""), ("read-only:etc/file", "--dry-run")] {
        let outcome = copy(&sandbox, &format!("private-mounts {setup}"), &format!("source:etc/file {option}"));
        outcome.fails(73, &["Read-only file system: mount a writable volume there\n"]);
    }
}

#[test]
fn a_volume_with_room_for_one_copy_takes_the_new_one_and_keeps_the_old_if_that_cannot_fit() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = with_programs();
    sandbox.mkdir("small", 0o755);
    sandbox.write("source", vec![b'a'; 40_000], 0o644);
    sandbox.write("large", vec![b'b'; 70_000], 0o644);
    let setup = "private-mounts tmpfs:small,size=64k";
    copy(&sandbox, setup, "source:small --copy source:small").warns(0, "", &["not atomic", "No space"]);
    copy(&sandbox, setup, "source:small --copy large:small/source").fails(73, &["No space"]);
    copy(&sandbox, setup, "large:small --dry-run").fails(73, &["No space"]);
}

#[test]
fn a_user_who_may_write_the_file_but_not_its_directory_can_copy_but_not_chmod() {
    require!(is_root(), "root");
    let sandbox = with_programs();
    sandbox.write("etc/file", "", 0o666);
    copy(&sandbox, "unprivileged", "source:etc/file").warns(0, "", &["not atomic", "Permission denied"]);
    assert_eq!((sandbox.read("etc/file").as_str(), sandbox.mode("etc/file")), ("new", 0o666));
    sandbox.write("secret", "secret", 0o600);
    chown(sandbox.path("secret"), Some(65534), None).unwrap();
    copy(&sandbox, "unprivileged", "secret:etc/file").fails(73, &["others could then read"]);
    for option in ["", "--dry-run"] {
        let outcome =
            sandbox.run(&format!("puppet unprivileged exec ~/bin/init {option} --no-command --chmod 770:etc"));
        outcome.fails(73, &["only its owner may change the mode of etc, and that is uid 0"]);
    }
}

#[test]
fn no_way_of_dying_piles_up_temp_files() {
    require!(has_strace(), "strace");
    let sandbox = Sandbox::new();
    sandbox.write("tree/sub/file", "content", 0o644);
    sandbox.mkdir("out", 0o755);
    let temp_files = || sandbox.list("out").iter().filter(|name| name.starts_with('.')).count();
    for line in [
        "--no-command --copy tree/sub/file:out",
        "--no-command --copy-if-absent tree:out/tree",
        "--install out/init",
        "--holder a out/lock /bin/true",
    ] {
        for _ in 0..3 {
            assert_eq!(
                sandbox
                    .run(&format!(
                        "strace -o trace -e inject=write,copy_file_range,sendfile:signal=KILL flockinit {line}"
                    ))
                    .status,
                -9
            );
            assert_eq!(temp_files(), 1, "{line}");
        }
        assert_eq!(
            sandbox
                .run(&format!(
                    "strace -o trace -e inject=write,copy_file_range,sendfile:signal=TERM:when=1 flockinit {line}"
                ))
                .status,
            143
        );
        assert_eq!(temp_files(), 0, "{line}");
    }
    assert_eq!(sandbox.list("out"), ["lock", "lock.holder"]);
}

#[test]
fn a_live_temp_file_is_left_alone_and_the_loser_of_a_race_changes_nothing() {
    require!(has_strace(), "strace");
    for (slow, fast, name) in [("slow/file", "fast/file", "out/new"), ("slow", "fast", "out/new/file")] {
        for (option, refusal, winner) in [
            ("--copy", "", "slow"),
            ("--copy-if-absent", "", "fast"),
            ("--copy-if-absent", "-e inject=renameat2:error=EINVAL", "fast"),
        ] {
            let sandbox = Sandbox::new();
            sandbox.write("slow/file", "slow", 0o644);
            sandbox.write("fast/file", "fast", 0o644);
            sandbox.mkdir("out", 0o755);
            if option == "--copy" && slow == "slow" {
                continue;
            }
            let strace = format!("strace -D -o trace -e inject=fsync:signal=STOP:when=1 {refusal}");
            let first = sandbox.start(&format!("{strace} flockinit -q --no-command {option} {slow}:out/new"));
            eventually("it is stopped", || {
                std::fs::read_to_string(sandbox.path("trace")).is_ok_and(|trace| trace.contains("stopped by"))
            });
            sandbox.run(&format!("flockinit --no-command {option} {fast}:out/new")).is(0, "");
            first.signal(libc::SIGCONT);
            first.finish().is(0, "");
            assert_eq!(
                (sandbox.read(name).as_str(), sandbox.list("out")),
                (winner, vec!["new".into()]),
                "{option} {slow}"
            );
        }
    }
}

#[test]
fn the_next_start_removes_the_temp_file_of_a_loser_that_was_killed() {
    require!(has_strace(), "strace");
    for paths in ["tree:out/new", "tree/inner/file:out/new", "tree/.:out"] {
        let sandbox = Sandbox::new();
        sandbox.write("tree/inner/file", "", 0o644);
        sandbox.mkdir("out", 0o755);
        let line = format!("flockinit --no-command --copy-if-absent {paths}");
        let loser = sandbox.start(&format!("strace -D -o trace -e inject=fsync:signal=STOP:when=1 {line}"));
        eventually("it is stopped", || {
            std::fs::read_to_string(sandbox.path("trace")).is_ok_and(|trace| trace.contains("stopped by"))
        });
        sandbox.run(&line).is(0, "");
        loser.signal(libc::SIGKILL);
        loser.finish();
        let has_temp_file = || !sandbox.run("find out -name .flockinit-draft-*").stdout.is_empty();
        assert!(has_temp_file(), "{paths}");
        sandbox.run(&line).is(0, "");
        assert!(!has_temp_file(), "{paths}");
    }
}

#[test]
fn a_tree_with_a_symlink_that_leads_to_its_copy_is_refused_whole() {
    for (destination, target) in
        [("out", "../../out"), ("out/tree", "../../out/tree"), ("out/tree/z", "../../out/tree/z")]
    {
        let sandbox = Sandbox::new();
        sandbox.write("tree/a", "", 0o644);
        sandbox.mkdir("tree/z", 0o755);
        sandbox.mkdir(destination, 0o755);
        sandbox.link("tree/z/link", target);
        let before = sandbox.snapshot();
        for option in ["--dry-run", ""] {
            let outcome = sandbox.run(&format!("flockinit {option} --no-command --copy tree:out"));
            outcome.fails(73, &["tree/z/link cannot be copied into itself"]);
        }
        assert_eq!(sandbox.snapshot(), before);
    }
}

#[test]
fn a_program_can_be_executed_as_soon_as_it_has_its_name() {
    require!(has_strace(), "strace");
    for line in ["--install new", "--no-command --copy bin/init:new"] {
        let sandbox = with_programs();
        let _writer = sandbox.start(&format!("strace -o trace -e inject=/^rename:delay_exit=60s flockinit {line}"));
        eventually("it has its name", || sandbox.exists("new"));
        sandbox.run("flockinit --no-lock ~/new --no-command").is(0, "");
    }
}

#[test]
fn a_link_to_a_stream_or_a_device_is_never_replaced() {
    let sandbox = with_programs();
    sandbox.mkfifo("fifo");
    for (directory, mode) in [("ours", 0o755), ("open", 0o777)] {
        sandbox.mkdir(directory, mode);
        for (name, target, printed) in
            [("out", "/dev/stdout", Some("new")), ("null", "/dev/null", Some("")), ("fifo", "../fifo", None)]
        {
            let link = format!("{directory}/{name}");
            sandbox.link(&link, target);
            match (copy(&sandbox, "", &format!("source:{link}")), printed.filter(|_| directory == "ours")) {
                (outcome, Some(printed)) => outcome.is(0, printed),
                (outcome, None) => outcome.fails(73, &[]),
            }
            assert!(sandbox.path(&link).is_symlink());
        }
    }
    sandbox.run("flockinit --no-command --copy source:/dev/fd/3 lock").fails(73, &["Bad file descriptor"]);
    assert_eq!(copy(&sandbox, "full-pipe:1", "source:/dev/stdout -w 100ms").status, 1);
}

#[test]
fn a_pattern_passes_over_the_lock_and_its_record() {
    let sandbox = Sandbox::new();
    sandbox.write("run/stale", "", 0o644);
    sandbox.mkdir("out", 0o755);
    sandbox.run("flockinit --holder a --chmod 444:run/* --copy run/*:out --remove run/* run/lock puppet").is(0, "");
    assert_eq!(
        (sandbox.list("run"), sandbox.list("out")),
        (vec!["lock".into(), "lock.holder".into()], vec!["stale".into()])
    );
    assert_eq!(["run/lock", "run/lock.holder"].map(|name| sandbox.mode(name)), [0o600; 2]);
    sandbox.run("flockinit --holder a --remove run/lock.holder run/lock puppet").fails(73, &["holder record"]);
    sandbox.write("out/lock", "", 0o644);
    sandbox.run("flockinit --copy out/.:run run/lock puppet").fails(73, &["the lock file"]);
}

#[test]
fn a_tree_past_a_limit_or_with_a_planted_link_is_refused_before_any_copy() {
    let sandbox = with_programs();
    sandbox.write(&format!("deep/{}file", "d/".repeat(64)), "", 0o644);
    copy(&sandbox, "", "deep/d:fits").is(0, "");
    copy(&sandbox, "", "deep:new").fails(66, &["limit of 64"]);
    sandbox.mkdir("large", 0o755);
    std::fs::File::create(sandbox.path("large/sparse")).unwrap().set_len((4 << 30) + 1).unwrap();
    copy(&sandbox, "", "large:new").fails(66, &["4 GiB"]);
    std::fs::File::create(sandbox.path("large/sparse")).unwrap().set_len(4 << 30).unwrap();
    copy(&sandbox, "", "large:new --dry-run").fails(0, &["found nothing"]);
    sandbox.mkdir("odd", 0o755);
    sandbox.mkfifo("odd/fifo");
    copy(&sandbox, "", "odd:new").fails(66, &["odd/fifo", "not a regular file"]);
    if is_root() {
        sandbox.mkdir("volume", 0o777);
        sandbox.link("volume/key", "../source");
        lchown(sandbox.path("volume/key"), Some(1234), None).unwrap();
        for source in ["volume", "volume/k*"] {
            copy(&sandbox, "", &format!("{source}:new")).fails(66, &["another user could have planted"]);
        }
    }
    assert!(!sandbox.exists("new"));
}

#[test]
fn in_a_rootless_container_a_pattern_follows_no_link_of_the_hosts_root_to_our_file() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    sandbox.copy_programs("bin");
    let rootless = "unprivileged exec unshare --map-root-user ~/bin/app --puppet write:own=text open:0,r,own";
    copy(&sandbox, rootless, "/dev/stdi?:/dev/stdout").fails(66, &["another user could have planted"]);
    copy(&sandbox, rootless, "/dev/stdin:/dev/stdout").is(0, "text");
    sandbox.run("puppet unprivileged exec ln -s /etc/passwd link").is(0, "");
    copy(&sandbox, rootless, "lin?:/dev/null").is(0, "");
}
