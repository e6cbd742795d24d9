//! After the lock file is deleted, the command never runs beside another holder that we could have known of.

use libc::*;

use crate::require;
use crate::standby::ask;
use crate::support::*;

fn delete_lock(sandbox: &Sandbox) {
    std::fs::remove_file(sandbox.path("lock")).unwrap();
}

#[test]
fn a_start_whose_lock_was_deleted_during_a_wait_does_nothing_more() {
    for rest in ["lock puppet say:ran", "-F lock puppet say:ran", "--touch stepped lock puppet say:ran", "--pause lock"]
    {
        let (sandbox, port) = (Sandbox::new(), free_port());
        let server = std::net::TcpListener::bind(("127.0.0.1", port)).unwrap();
        let holder = sandbox.waiting(&format!("flockinit --wait-port-free {port} {rest}"));
        delete_lock(&sandbox);
        let _rival = sandbox.ready("flockinit lock puppet say:ready hold");
        drop(server);
        holder.finish().after("waiting for").after("got port").fails(65, &["has been removed or replaced"]);
        assert!(!sandbox.exists("stepped"));
    }
}

#[test]
fn the_lock_is_checked_after_the_last_open() {
    for (option, file) in [("--env-file", "env"), ("--log-file", "log")] {
        let sandbox = Sandbox::new();
        sandbox.write(file, "A=1\n", 0o644);
        let lease = sandbox.lease(file);
        let mut holder = sandbox.start(&format!("flockinit -v {option} {file} lock puppet say:ran"));
        holder.stderr.expect("locked lock");
        delete_lock(&sandbox);
        drop(lease);
        holder.finish().after("locked").fails(65, &["has been removed or replaced"]);
    }
}

#[test]
fn every_newcomer_waits_for_the_recorded_holder_of_a_deleted_file() {
    require!(has_namespaces(), NAMESPACES);
    for (options, signal) in [("", SIGTERM), ("--holder new", SIGKILL), ("-F", SIGTERM), ("-s", SIGKILL)] {
        let sandbox = Sandbox::new();
        let old = sandbox.ready("puppet pid-1 exec flockinit --holder old lock puppet say:ready hold");
        delete_lock(&sandbox);
        let line = |limit| format!("puppet pid-1 exec flockinit {limit} {options} lock puppet say:ran");
        sandbox.run(&line("-n")).fails(1, &["deleted or replaced", "held by old ("]);
        sandbox.run(&line("-w 0.05")).after("waiting for the lock").fails(1, &["timed out", "old ("]);
        let new = sandbox.waiting(&line(""));
        assert!(sandbox.run("flockinit --status lock").stdout.contains("newcomers wait for it"));
        assert_eq!(new.status_now(), None);
        send_signal(old.only_child(), signal);
        let outcome = new.finish();
        assert_eq!((outcome.status, outcome.stdout.as_str()), (0, "ran\n"));
        assert_eq!(sandbox.list("."), ["flock", "lock", "lock.holder"]);
    }
}

#[test]
fn under_the_name_flock_a_deleted_file_holds_up_nobody() {
    let sandbox = Sandbox::new();
    let _old = sandbox.ready("flockinit --holder old lock puppet remove:lock say:ready hold");
    sandbox.run("flock -n lock puppet say:ran").is(0, "ran\n");
}

#[test]
fn only_a_record_of_root_of_ours_or_of_the_owner_of_the_lock_or_its_directory_holds_up_a_start() {
    require!(is_root(), "root");
    let sandbox = Sandbox::new();
    let _old = sandbox.ready("flockinit --holder old lock puppet remove:lock say:ready hold");
    sandbox.give_away("lock.holder");
    sandbox.run("flockinit -n lock puppet say:ran").warns(0, "ran\n", &["not waiting for old (", "uid 1234"]);
    for name in ["lock", "."] {
        sandbox.give_away(name);
        sandbox.run("flockinit -n lock puppet say:ran").fails(1, &["held by old ("]);
        delete_lock(&sandbox);
    }
}

#[test]
fn standby_fails_if_another_process_may_hold_a_new_lock_file() {
    require!(has_namespaces(), NAMESPACES);
    for (change, expected) in [("rm lock", 0), ("rm lock; $1 lock /bin/sleep 100 & sleep 0.3", 1)] {
        let sandbox = Sandbox::new();
        let _old = sandbox.hold("lock");
        let question = format!("-V >/dev/null; cd /proc/2/cwd; {change}; $1 --standby");
        let (status, answer) = ask(&sandbox, "flockinit lock /bin/true", "flockinit:lock", &question);
        assert!(status == expected && answer.contains("may hold the new one") == (expected == 1), "{answer}");
    }
}
