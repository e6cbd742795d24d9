use std::fs;

use libc::SIGKILL;

use crate::require;
use crate::support::*;

#[test]
fn exclusive_and_shared_locks_conflict_as_flock_2_says() {
    let sandbox = Sandbox::new();
    sandbox.mkdir("directory", 0o755);
    for lock in ["file", "directory"] {
        for (first, second, status) in
            [("", "", 1), ("-x", "-s", 1), ("-s", "-x", 1), ("-s", "-s", 0), ("-F", "", 1), ("-o", "", 1)]
        {
            let mut holder = sandbox.ready(&format!("flockinit -q {first} {lock} puppet say:ready hold"));
            assert_eq!(
                sandbox.run(&format!("flockinit -n {second} {lock} puppet")).status,
                status,
                "{first} {second} {lock}"
            );
            assert!(sandbox.is_locked(lock));
            holder.release();
            holder.finish().is(0, "ready\n");
        }
    }
}

#[test]
fn it_excludes_and_is_excluded_by_the_systems_flock() {
    require!(fs::exists("/usr/bin/flock").unwrap(), "/usr/bin/flock");
    let sandbox = Sandbox::new();
    let mut theirs = sandbox.ready("/usr/bin/flock lock puppet say:ready hold");
    let mut ours = sandbox.waiting("flockinit lock puppet say:ready hold");
    theirs.release();
    ours.stdout.expect("ready");
    sandbox.run("/usr/bin/flock -n lock puppet say:ran").is(1, "");
}

#[test]
fn a_new_lock_file_has_the_asked_mode_whatever_the_umask() {
    let sandbox = Sandbox::new();
    for (name, umask, option, mode) in
        [("a", "000", "", 0o600), ("b", "777", "", 0o600), ("c", "077", "--lock-mode 0644", 0o644)]
    {
        let outcome = sandbox.run(&format!("puppet umask:{umask} exec flockinit {option} {name} /bin/sh -c umask"));
        outcome.is(0, &format!("0{umask}\n"));
        assert_eq!(sandbox.mode(name), mode);
    }
}

#[test]
fn an_existing_lock_needs_only_read_access_and_is_left_as_it_is() {
    let sandbox = Sandbox::new();
    sandbox.copy_programs("bin");
    sandbox.write("lock", "content", 0o444);
    let modified = || fs::metadata(sandbox.path("lock")).unwrap().modified().unwrap();
    let before = modified();
    sandbox.run("puppet unprivileged exec ~/bin/init --lock-mode 0600 lock ~/bin/app --puppet say:ran").is(0, "ran\n");
    assert_eq!((sandbox.read("lock").as_str(), sandbox.mode("lock"), modified()), ("content", 0o444, before));
}

#[test]
fn on_a_read_only_mount_a_lock_can_be_taken_but_not_created() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    sandbox.write("volume/lock", "", 0o644);
    let run =
        |lock| sandbox.run(&format!("puppet private-mounts read-only:volume exec flockinit {lock} puppet say:ran"));
    run("volume/lock").is(0, "ran\n");
    run("volume").is(0, "ran\n");
    run("volume/new").fails(73, &["volume/new", "Read-only file system", "writable volume", "beforehand"]);
}

#[test]
fn a_fifo_does_not_hang_it_and_stays_locked() {
    let sandbox = Sandbox::new();
    sandbox.mkfifo("fifo");
    for program in ["flockinit", "flock"] {
        let mut holder = sandbox.ready(&format!("{program} -o fifo puppet say:ready hold"));
        assert_eq!(sandbox.run("flockinit -n fifo puppet").status, 1);
        holder.release();
        assert_eq!(holder.status(), 0);
    }
}

#[test]
fn nothing_is_created_for_a_missing_directory_or_through_a_dangling_symlink() {
    let sandbox = Sandbox::new();
    sandbox.link("dangling", "target");
    sandbox.link("var-lock", "run/lock");
    sandbox.write("file", "", 0o644);
    let before = sandbox.list("");
    let run = |lock| sandbox.run(&format!("flockinit {lock} puppet say:ran"));
    run("volume/deep/lock").fails(66, &["the directory volume does not exist", "is the volume mounted?"]);
    run("volume/").fails(66, &["the directory volume does not exist"]);
    run("dangling").fails(66, &["dangling is a dangling symlink to target"]);
    run("var-lock/api.lock").fails(66, &["var-lock is a dangling symlink to run/lock"]);
    run("file/lock").fails(66, &["file is not a directory"]);
    assert_eq!(sandbox.list(""), before);
}

#[test]
fn a_denied_lock_names_our_uid_and_the_owner_and_mode() {
    let sandbox = Sandbox::new();
    sandbox.copy_programs("bin");
    sandbox.write("secret", "", 0o200);
    sandbox.mkdir("closed", 0o555);
    sandbox.mkdir("hidden", 0o600);
    sandbox.link("shortcut", "hidden/lock");
    let owner = nix::unistd::geteuid().as_raw();
    let (us, owner) = (format!("uid {}", if is_root() { 65534 } else { owner }), format!("owner {owner}:"));
    for (lock, action, mode) in [
        ("secret", "open secret", "0200"),
        ("closed/lock", "create files in closed", "0555"),
        ("hidden/deep/lock", "search the directory hidden", "0600"),
        ("shortcut", "hidden", "0600"),
    ] {
        sandbox
            .run(&format!("puppet unprivileged exec ~/bin/init {lock} ~/bin/app"))
            .fails(66, &[&us, action, &owner, mode]);
    }
}

#[test]
fn a_waiter_starts_again_when_the_lock_file_was_replaced() {
    for program in ["flockinit", "flock"] {
        let sandbox = Sandbox::new();
        let old = sandbox.hold("lock");
        let mut waiter = sandbox.start(&format!("{program} lock puppet say:ready hold"));
        eventually("it queues", || proc::is_queued_for_lock(waiter.pid()));
        fs::remove_file(sandbox.path("lock")).unwrap();
        let new = sandbox.hold("lock");
        drop(old);
        let has_new_file = || proc::descriptors(waiter.pid()).iter().any(|target| target.ends_with("/lock"));
        eventually("it queues for the new file", || has_new_file() && proc::is_queued_for_lock(waiter.pid()));
        fs::remove_file(sandbox.path("lock")).unwrap();
        drop(new);
        waiter.stdout.expect("ready");
        assert!(sandbox.is_locked("lock"));
        waiter.release();
        assert_eq!(waiter.finish().stderr.matches("waiting for").count(), usize::from(program == "flockinit"));
    }
}

#[test]
fn the_lock_outlasts_closed_descriptors_unless_we_exec() {
    for (option, is_held) in [("", true), ("-o", true), ("-F", false)] {
        let sandbox = Sandbox::new();
        let _holder = sandbox.ready(&format!("flockinit {option} lock puppet close-above-2 say:ready hold"));
        assert_eq!(sandbox.is_locked("lock"), is_held, "{option}");
    }
}

#[test]
fn the_lock_outlasts_a_killed_supervisor_unless_it_held_it_alone() {
    for (option, is_held) in [("", true), ("-o", false), ("-o --log-file log --also-stdout", false)] {
        let sandbox = Sandbox::new();
        let holder = sandbox.ready(&format!("flockinit {option} lock puppet say:ready hold"));
        holder.signal(SIGKILL);
        holder.status();
        assert_eq!(sandbox.is_locked("lock"), is_held, "{option}");
    }
}

#[test]
fn the_lock_is_on_the_lowest_descriptor_above_the_standard_streams() {
    let sandbox = Sandbox::new();
    for program in ["flockinit", "flockinit -F", "flock", "flock -F"] {
        sandbox.run(&format!("{program} lock puppet descriptors")).is(0, "open [0, 1, 2, 3]\n");
        sandbox.run(&format!("puppet close:0,2 exec {program} lock puppet descriptors")).is(0, "open [1, 3]\n");
        sandbox
            .run(&format!("puppet open:3,w,other exec {program} lock puppet descriptors"))
            .is(0, "open [0, 1, 2, 3, 4]\n");
    }
    sandbox.run("flockinit -o lock puppet descriptors").is(0, "open [0, 1, 2]\n");
}

/// Each successor becomes the holder that the next round kills.
fn hand_over_a_port_by_kill(prefix: &str, victim: fn(&Process) -> i32) {
    let (sandbox, port) = (Sandbox::new(), free_port());
    let line = format!("{prefix} lock puppet listen:127.0.0.1:{port} say:ready hold");
    let mut holder = sandbox.ready(&line);
    for _ in 0..25 {
        let mut successor = sandbox.waiting(&line);
        send_signal(victim(&holder), SIGKILL);
        successor.stdout.expect("ready");
        holder = successor;
    }
}

#[test]
fn the_successors_first_bind_succeeds_after_a_kill() {
    hand_over_a_port_by_kill("flockinit", Process::only_child);
    hand_over_a_port_by_kill("flockinit -F", Process::pid);
}

#[test]
fn the_successors_first_bind_succeeds_after_a_kill_of_pid_1() {
    require!(has_namespaces(), NAMESPACES);
    hand_over_a_port_by_kill("puppet pid-1 exec flockinit", Process::only_child);
}

#[test]
fn it_reopens_for_writing_when_nfs_asks_for_that() {
    require!(has_strace(), "strace");
    let sandbox = Sandbox::new();
    for errno in ["EBADF", "EIO"] {
        let run = |when| {
            sandbox.run(&format!(
                "strace -o trace -e inject=flock:error={errno}:when={when} flockinit lock puppet descriptors"
            ))
        };
        run("1").is(0, "open [0, 1, 2, 3]\n");
        assert!(sandbox.read("trace").contains("\"lock\", O_RDWR"));
        run("1+").fails(65, &["unable to lock lock"]);
    }
    for (program, part) in [("flockinit", "a file that we may open for writing"), ("flock", "Is a directory")] {
        let outcome = sandbox.run(&format!("strace -o trace -e inject=flock:error=EBADF:when=1 {program} . puppet"));
        outcome.fails(65, &[part]);
    }
}

#[test]
fn smbs_way_to_refuse_a_lock_is_a_conflict() {
    require!(has_strace(), "strace");
    let line = "strace -o trace -e inject=flock:error=EACCES flockinit -q -E 9 lock puppet say:ran";
    Sandbox::new().run(line).fails(9, &["unable to get the lock", "Permission denied"]);
}

#[test]
fn a_path_that_cannot_be_looked_at_is_not_taken_for_a_replaced_file() {
    require!(has_strace(), "strace");
    let strace = "strace -e quiet=all -o trace -P lock -e inject=?stat,?newfstatat,?statx:error=ELOOP";
    Sandbox::new().run(&format!("{strace} flockinit lock puppet say:ran")).fails(66, &["unable to open the lock"]);
}

#[test]
fn a_file_system_without_locks_is_a_clear_error() {
    require!(has_strace(), "strace");
    for (errno, status) in [("ENOLCK", 71), ("ENOSYS", 65), ("EOPNOTSUPP", 65)] {
        let outcome =
            Sandbox::new().run(&format!("strace -o trace -e inject=flock:error={errno} flockinit lock puppet say:ran"));
        outcome.fails(status, &["unable to lock lock", "does not support locks"]);
    }
}

#[test]
fn running_out_of_descriptors_is_71() {
    let sandbox = Sandbox::new();
    sandbox
        .run("puppet limit-descriptors:3 exec flockinit lock puppet say:ran")
        .fails(71, &["Too many open files", "limit"]);
}

#[test]
fn a_lock_on_the_containers_overlay_root_draws_one_warning() {
    let sandbox = Sandbox::new();
    sandbox.copy_programs("lower");
    let mounts = "private-mounts mkdir:root mkdir:upper tmpfs:upper mkdir:upper/files mkdir:upper/work overlay:root mkdir:root/volume tmpfs:root/volume";
    require!(sandbox.can(mounts), "overlay mounts");
    let run = |lock| sandbox.run(&format!("puppet {mounts} chroot:root exec /init {lock} /app --puppet"));
    run("/lock").fails(0, &["warning", "/lock", "excludes no other container"]);
    run("/").fails(0, &["excludes no other container"]);
    assert!(run("--dry-run /lock").stderr.contains("excludes no other container"));
    run("/volume/lock").is(0, "");
    run("/volume").is(0, "");
    // To a process outside, the overlay is a volume. Under this name, a warning is not taken for one about the host.
    sandbox.run(&format!("puppet {mounts} exec flockinit /proc/self/cwd/root/lock puppet")).is(0, "");
    sandbox.link("lower/flock", "init");
    sandbox.run(&format!("puppet {mounts} chroot:root exec /flock /lock /app --puppet")).is(0, "");
}

#[test]
fn an_open_that_blocks_is_covered_by_the_timeout() {
    let sandbox = Sandbox::new();
    sandbox.write("lock", "", 0o644);
    let lease = sandbox.lease("lock");
    let started = std::time::Instant::now();
    sandbox.run("flockinit -n lock puppet").fails(1, &["at once", "lease"]);
    assert!(started.elapsed().as_millis() >= 100, "a file server had no time to give up its lease");
    sandbox.run("flockinit -q -w 150ms -E 9 lock puppet").fails(9, &["timed out", "lease"]);
    sandbox.run("flock -w 0.15 lock puppet").is(1, "");
    let mut waiter = sandbox.waiting("flockinit lock puppet say:ran");
    drop(lease);
    waiter.stdout.expect("ran");
}

#[test]
fn a_lock_that_is_a_program_draws_a_warning_unless_it_is_the_command() {
    let sandbox = Sandbox::new();
    sandbox.write("entry", "#!/bin/sh\necho entry\n", 0o755);
    for wrapper in ["flockinit", "flock"] {
        sandbox.run(&format!("{wrapper} ~/entry puppet say:ran")).warns(0, "ran\n", &["executable file", "not run"]);
        sandbox.run(&format!("{wrapper} entry ~/entry")).is(0, "entry\n");
    }
}

#[test]
fn a_file_that_can_never_be_created_ends_the_start() {
    require!(has_strace(), "strace");
    let sandbox = Sandbox::new();
    sandbox.write("lock", "", 0o644);
    let line = "strace -e quiet=all -o trace -P lock -e inject=openat:error=ENOENT:when=1+2 flockinit lock puppet";
    sandbox.run(line).fails(66, &["unable to open the lock"]);
}

#[test]
fn an_error_without_a_text_is_given_by_its_number() {
    require!(has_strace(), "strace");
    Sandbox::new().run("strace -o trace -e inject=flock:error=524 flockinit lock puppet").fails(65, &["error 524"]);
}

#[test]
fn a_rival_that_creates_the_file_first_is_no_error() {
    require!(has_strace(), "strace");
    let sandbox = Sandbox::new();
    sandbox.write("lock", "", 0o644);
    let line = "strace -e quiet=all -o trace -P lock -e inject=openat:error=ENOENT:when=1 flockinit lock puppet is-locked:lock";
    sandbox.run(line).is(0, "locked=true\n");
}

const NFS: libc::c_ulong = 0x6969;
const SMB: libc::c_ulong = 0xfe53_4d42;
const FUSE: libc::c_ulong = 0x6573_5546;

/// strace writes this number over the type of the file system.
fn run_as_if_on(file_system: libc::c_ulong, sandbox: &Sandbox, line: &str) -> Outcome {
    let number: String = file_system.to_ne_bytes().iter().map(|byte| format!("{byte:02x}")).collect();
    sandbox.run(&format!("strace -o trace -e inject=statfs,fstatfs:poke_exit=@arg2={number} {line}"))
}

#[test]
fn a_mount_that_may_keep_locks_to_itself_draws_a_warning() {
    require!(has_namespaces() && has_strace(), "strace and namespaces");
    let sandbox = Sandbox::new();
    // The mount is looked up through the first file that is opened.
    sandbox.write("proc/self/fdinfo/3", "mnt_id:\t7\n", 0o644);
    for (file_system, option, warning) in [
        (NFS, "nolock", Some("the option nolock")),
        (NFS, "local_lock=all", Some("the option local_lock=all")),
        (NFS, "local_lock=flock", Some("the option local_lock=flock")),
        (NFS, "local_lock=posix", None),
        (SMB, "nobrl", Some("the option nobrl")),
        (SMB, "vers=3", None),
        (FUSE, "rw", Some("a FUSE file system")),
    ] {
        let table = format!("6 1 0:6 / /a rw - nfs a:/ rw,nolock\n7 1 0:7 / /b rw - any b:/ rw,{option},hard\n");
        sandbox.write("proc/self/mountinfo", table, 0o644);
        let line = "puppet private-mounts bind:proc,/proc exec flockinit -F lock puppet say:ran";
        match (run_as_if_on(file_system, &sandbox, line), warning) {
            (outcome, Some(warning)) => outcome.warns(0, "ran\n", &[warning]),
            (outcome, None) => outcome.is(0, "ran\n"),
        }
    }
}

#[test]
fn on_nfs_a_directory_is_refused() {
    require!(has_strace(), "strace");
    let sandbox = Sandbox::new();
    run_as_if_on(NFS, &sandbox, "flockinit lock puppet").is(0, "");
    run_as_if_on(NFS, &sandbox, "flockinit . puppet").fails(65, &["NFS", "./flockinit.lock"]);
}

#[test]
fn on_nfs_the_locks_directory_is_opened_once_the_lock_is_held() {
    require!(has_strace(), "strace");
    let sandbox = Sandbox::new();
    let opened_directory = || sandbox.read("trace").split_once("flock(").unwrap().1.contains("\".\", O_RDONLY");
    run_as_if_on(NFS, &sandbox, "flockinit lock puppet").is(0, "");
    assert!(opened_directory());
    sandbox.run("strace -o trace flockinit lock puppet").is(0, "");
    assert!(!opened_directory());
}

#[test]
fn a_lock_on_fuse_admits_two_holders_and_draws_a_warning() {
    require!(is_root() && has_program("bindfs") && std::path::Path::new("/dev/fuse").exists(), "root and bindfs");
    let sandbox = Sandbox::new();
    ["real", "one", "two"].into_iter().for_each(|name| sandbox.mkdir(name, 0o755));
    sandbox.write(
        "script",
        "bindfs real one && bindfs real two && $1 -q one/lock $1 -n two/lock /bin/echo both",
        0o644,
    );
    sandbox.run("puppet pid-1 exec /bin/sh script flockinit").warns(
        0,
        "both\n",
        &["two/lock is on a FUSE file system"],
    );
}

#[test]
fn a_start_on_a_local_disk_does_not_read_the_mount_table() {
    require!(has_strace(), "strace");
    let sandbox = Sandbox::new();
    sandbox.run("strace -o trace flockinit --holder a lock puppet").is(0, "");
    assert!(sandbox.read("trace").contains("fstatfs") && !sandbox.read("trace").contains("/proc/self/mount"));
}
