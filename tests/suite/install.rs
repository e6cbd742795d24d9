use std::fs;

use crate::require;
use crate::support::*;

#[test]
fn it_installs_to_a_path_or_into_a_directory() {
    let sandbox = Sandbox::new();
    sandbox.mkdir("bin", 0o755);
    for destination in ["bin", "bin/", "bin/kube-apiserver"] {
        sandbox.run(&format!("puppet umask:077 exec flockinit --install {destination}")).is(0, "");
    }
    assert_eq!(sandbox.list("bin"), ["flockinit", "kube-apiserver"]);
    for copy in ["bin/flockinit", "bin/kube-apiserver"] {
        assert!(fs::read(sandbox.path(copy)).unwrap() == fs::read(binary()).unwrap());
        assert_eq!(sandbox.mode(copy), 0o755);
    }
}

#[test]
fn it_replaces_a_copy_that_is_running() {
    let sandbox = Sandbox::new();
    sandbox.run("flockinit --install copy").is(0, "");
    let mut running = sandbox.ready("~/copy lock puppet say:ready hold exit:3");
    sandbox.run("~/copy --install copy").is(0, "");
    running.release();
    assert_eq!(running.status(), 3);
    sandbox.run("~/copy lock puppet say:ran").is(0, "ran\n");
}

#[test]
fn a_failed_install_leaves_the_old_file_and_no_other() {
    let sandbox = Sandbox::new();
    sandbox.write("bin/copy", "old", 0o755);
    sandbox.mkfifo("bin/fifo");
    sandbox
        .run("puppet limit-file-size:1000 exec flockinit --install bin/copy")
        .fails(73, &["bin/copy", "File too large"]);
    sandbox.run("flockinit --install bin/fifo").fails(73, &["not a regular file"]);
    sandbox.run("flockinit --install bin/absent/").fails(73, &["the directory bin/absent does not exist"]);
    assert_eq!((sandbox.list("bin"), sandbox.read("bin/copy")), (vec!["copy".into(), "fifo".into()], "old".into()));
}

#[test]
fn it_installs_without_proc() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    sandbox.copy_programs("root");
    sandbox.run("puppet private-mounts chroot:root exec /init --install /").is(0, "");
    sandbox.run("~/root/flockinit lock puppet say:ran").is(0, "ran\n");
}

#[test]
fn term_ends_an_install() {
    require!(has_strace(), "strace");
    let sandbox = Sandbox::new();
    let outcome = sandbox.run("strace -o trace -e inject=fsync:signal=TERM flockinit --install copy");
    assert!(outcome.status == 143 && !sandbox.exists("copy"), "{outcome:?}");
}

#[test]
fn an_upgrade_in_a_rootless_container_keeps_the_capabilities() {
    require!(has_namespaces() && has_program("getfattr"), "attr and namespaces");
    let sandbox = Sandbox::new();
    sandbox.write("installed", "old", 0o755);
    sandbox.run("puppet private-mounts set-capability:installed exec flockinit --install installed").is(0, "");
    assert!(sandbox.run("getfattr -m ^security installed").stdout.contains("security.capability"));
    assert_eq!(sandbox.run("~/installed --version").status, 0);
}

#[test]
fn an_upgrade_keeps_the_capabilities_and_the_label_or_warns() {
    require!(is_root() && has_program("getfattr"), "root and attr");
    let sandbox = Sandbox::new();
    sandbox.write("new", std::fs::read(binary()).unwrap(), 0o755);
    sandbox.write("installed", "old", 0o755);
    sandbox.run("puppet set-capability:installed exec setfattr -n security.selinux -v bin_t installed").is(0, "");
    let attributes = |name: &str| sandbox.run(&format!("getfattr -d -m ^security {name}")).stdout;
    let before = attributes("installed");
    sandbox.link("link", "installed");
    sandbox.run("flockinit --install link").is(0, "");
    sandbox.run("flockinit --install installed").is(0, "");
    assert!(
        before.contains("capability")
            && before.contains("bin_t")
            && attributes("installed") == before
            && attributes("link").is_empty()
    );
    let outcome = sandbox.run("puppet unprivileged exec ~/new --install installed");
    assert!(
        outcome.status == 0 && outcome.stderr.contains("unable to keep the file capabilities of installed"),
        "{outcome:?}"
    );
}
