//! The files beside a lock have one place, however the lock is spelled.

use crate::require;
use crate::revisions::{file_with, node_with};
use crate::support::*;

#[test]
fn every_spelling_of_a_lock_has_the_same_record_and_revision_file() {
    require!(has_disk(), DISK);
    let sandbox = Sandbox::on_disk();
    sandbox.mkdir("volume/lock/below", 0o755);
    sandbox.link("link", "volume/lock");
    sandbox.link("link-with-slash", "link/");
    sandbox.link("volume/lock/here", ".");
    let spellings = [
        (".", "volume/lock/"),
        (".", "volume/lock/."),
        (".", "link"),
        (".", "link/"),
        (".", "link-with-slash"),
        (".", "volume/lock/here"),
        ("volume/lock", "."),
        ("volume/lock/below", ".."),
    ];
    for (number, (directory, lock)) in (1..).zip(spellings) {
        let line = format!("flockinit --revision {number} --trial 0 --holder r{number} {lock} puppet say:ready hold");
        let _holder = sandbox.ready(&format!("puppet chdir:{directory} exec {line}"));
        let status = sandbox.run("flockinit --status volume/lock").stdout;
        assert!(status.contains(&format!("held by r{number} (")), "{lock}: {status}");
        assert_eq!(sandbox.read("volume/lock.revision"), file_with(number, number), "{lock}");
    }
    assert_eq!(sandbox.list("volume/lock"), ["below", "here"]);
}

#[test]
fn a_newcomer_waits_for_the_holder_of_a_deleted_file_that_was_locked_through_a_link() {
    let sandbox = Sandbox::new();
    sandbox.write("real.lock", "", 0o644);
    sandbox.link("link.lock", "real.lock");
    let _old = sandbox.ready("flockinit --holder old link.lock puppet remove:real.lock say:ready hold");
    sandbox.run("flockinit -n real.lock puppet say:ran").fails(1, &["deleted or replaced", "held by old ("]);
}

#[test]
fn what_an_earlier_version_left_under_another_spelling_is_still_read() {
    require!(has_disk(), DISK);
    let sandbox = Sandbox::on_disk();
    sandbox.write("real.lock", "", 0o644);
    sandbox.link("link.lock", "real.lock");
    let old = sandbox.ready("flockinit --holder old link.lock puppet say:ready hold");
    std::fs::rename(sandbox.path("real.lock.holder"), sandbox.path("link.lock.holder")).unwrap();
    sandbox.run("flockinit -n link.lock puppet").fails(1, &["held by old ("]);
    drop(old);
    eventually("it has ended", || !sandbox.is_locked("real.lock"));
    sandbox.run("flockinit --holder new link.lock puppet").warns(0, "", &["the last holder", "old ("]);
    sandbox.run("flockinit --holder newer link.lock puppet").is(0, "");

    sandbox.write("volume/..revision", file_with(2, 2), 0o644);
    sandbox.run("puppet chdir:volume exec flockinit -n --revision 1 . puppet").fails(1, &["is retired"]);
    sandbox.run("puppet chdir:volume exec flockinit -q --revision 3 --trial 0 . puppet").is(0, "");
    assert_eq!((sandbox.read("volume/..revision"), sandbox.exists("volume.revision")), (file_with(3, 3), false));
}

#[test]
fn no_line_lets_a_step_replace_the_files_beside_its_lock() {
    require!(has_disk(), DISK);
    let sandbox = node_with(2, 2);
    sandbox.run("flockinit --holder old lock puppet").is(0, "");
    for (name, what) in [("lock.revision", "the revision file"), ("lock.holder", "the holder record")] {
        let before = sandbox.read(name);
        sandbox.write(&format!("backup-of-{name}/{name}"), file_with(1, 1), 0o644);
        for step in [format!("--copy backup-of-{name}/.:."), format!("--remove {name}")] {
            sandbox.run(&format!("flockinit --no-command {step} lock")).fails(73, &[what]);
        }
        assert_eq!(sandbox.read(name), before);
    }
}

#[test]
fn a_revision_file_on_the_containers_own_root_is_refused() {
    require!(has_disk(), DISK);
    let sandbox = Sandbox::on_disk();
    sandbox.copy_programs("lower");
    sandbox.mkdir("volume", 0o755);
    let mounts = "private-mounts mkdir:root mkdir:upper tmpfs:upper mkdir:upper/files mkdir:upper/work overlay:root";
    require!(sandbox.can(mounts), "overlay mounts");
    let setup =
        format!("puppet {mounts} mkdir:root/volume bind:volume,root/volume chroot:root exec /init --revision 1");
    for option in ["", "--dry-run"] {
        sandbox.run(&format!("{setup} {option} /lock /app --puppet say:ran")).fails(65, &["a restart would forget"]);
    }
    sandbox.run(&format!("{setup} /volume/lock /app --puppet say:ran")).is(0, "ran\n");
}
