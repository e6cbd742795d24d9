//! The log keeps its newest lines.

use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, SystemTime};

use crate::require;
use crate::support::*;

fn rotated(number: usize, year: u32) -> String {
    format!("logs/app.log.{year}0101T000000.{number:09}Z")
}

/// The outcome of a run on a small volume, with the volume's files joined on stdout, oldest first.
fn on_small_volume(sandbox: &Sandbox, size: &str, line: &str) -> Outcome {
    sandbox.write("script", "\"$@\"; cat logs/app.log.* logs/app.log 2>/dev/null; true", 0o644);
    sandbox.run(&format!("puppet private-mounts tmpfs:logs,size={size} exec /bin/sh script {line}"))
}

#[test]
fn a_full_disk_costs_the_oldest_files_if_there_is_a_limit_and_the_newest_lines_if_not() {
    require!(has_namespaces(), NAMESPACES);
    let (sandbox, all) = (with_log_directory(), numbered_lines(600, 1000));
    let run = |limit| {
        on_small_volume(
            &sandbox,
            "256k",
            &format!("flockinit --log-file logs/app.log --log-file-size 50Ki {limit} lock puppet lines:600,1000"),
        )
    };
    for limit in ["--log-file-count 10", "--log-file-age 30d"] {
        let Outcome { stdout, stderr, .. } = run(limit);
        assert!(stdout.len() > 150_000 && all.ends_with(stdout.as_bytes()), "{limit}");
        assert!(stderr.lines().count() == 1 && stderr.contains("disk is full, so we remove its oldest"), "{stderr}");
    }
    let Outcome { stdout, stderr, .. } = run("");
    assert!(all.starts_with(&stdout.as_bytes()[..200_000]) && !stderr.contains("remove"));
    assert!(stderr.lines().next().unwrap().contains("we are losing its lines"), "{stderr}");
}

#[test]
fn a_log_with_no_room_draws_a_warning_at_the_start() {
    require!(has_namespaces(), NAMESPACES);
    let fill = format!("write:logs/other={}", "x".repeat(4096));
    let line = format!(
        "puppet private-mounts tmpfs:logs,size=4k {fill} exec flockinit -F --log-file logs/app.log lock puppet"
    );
    with_log_directory().run(&line).warns(0, "", &["logs/app.log has no room"]);
}

#[test]
fn a_count_prunes_at_the_start_even_if_nothing_is_rotated() {
    let sandbox = with_log_directory();
    for year in [2020, 2021] {
        sandbox.write(&rotated(0, year), format!("{year}\n"), 0o644);
    }
    sandbox.run("flockinit --log-file logs/app.log --log-file-count 1 lock puppet say:new").is(0, "");
    assert_eq!(log_files(&sandbox).concat(), b"2021\nnew\n");
}

#[test]
fn the_directory_is_read_once_and_the_count_holds_at_each_rotation() {
    require!(has_strace(), "strace");
    let sandbox = with_log_directory();
    (0..3000).for_each(|number| drop(std::fs::File::create(sandbox.path(rotated(number, 2020)))));
    let line = "flockinit --log-file logs/app.log --log-file-size 100 --log-file-count 3 lock puppet lines:200,100";
    sandbox.run(&format!("strace -f --seccomp-bpf -y -o trace -e trace=getdents64,/^rename,/^unlink {line}")).is(0, "");
    let trace = sandbox.read("trace");
    let (_, rotating) = trace.split_once("rename").unwrap();
    // strace prints a call in two parts if another process does something meanwhile.
    let calls = rotating.lines().filter(|line| !line.contains(" resumed>")).collect::<String>();
    assert!(
        !calls.contains("/logs>")
            && calls.split(" rename").all(|after_rotation| after_rotation.matches(" unlink").count() == 1),
        "{rotating}"
    );
    assert_eq!(sandbox.list("logs").len(), 4);
}

#[test]
fn a_file_that_we_have_just_rotated_is_the_newest_whatever_the_names_say() {
    let sandbox = with_log_directory();
    for number in 0..3 {
        sandbox.write(&rotated(number, 2040), "ahead\n", 0o644);
    }
    let contents = || sandbox.list("logs").iter().map(|name| sandbox.read(&format!("logs/{name}"))).collect::<String>();
    let run = |steps| {
        sandbox
            .run(&format!("flockinit --log-file logs/app.log --log-file-size 1 --log-file-count 3 lock puppet {steps}"))
    };
    run("say:1 say:2 say:3").is(0, "");
    assert_eq!(contents(), "3\nahead\n1\n2\n");
    run("say:4 say:5").is(0, "");
    assert_eq!(contents(), "5\n2\n3\n4\n");
}

#[test]
fn a_file_dated_by_a_wrong_clock_neither_blocks_pruning_nor_goes_at_once() {
    let sandbox = with_log_directory();
    let date = |name: &str, date| std::fs::File::create(sandbox.path(name)).unwrap().set_modified(date).unwrap();
    date(&rotated(0, 2020), SystemTime::now() + Duration::from_secs(1 << 28));
    date(&rotated(1, 2020), SystemTime::UNIX_EPOCH);
    sandbox.write("logs/app.log", "written in 1970\n", 0o644);
    std::fs::File::open(sandbox.path("logs/app.log")).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    sandbox
        .run("flockinit --log-file logs/app.log --log-file-size 1 --log-file-age 300ms lock puppet nap:700 say:now")
        .is(0, "");
    let names = sandbox.list("logs");
    assert_eq!((names.len(), sandbox.read(&format!("logs/{}", names[1])).as_str()), (2, "written in 1970\n"));
}

#[test]
fn a_rotated_file_that_someone_else_has_removed_does_not_count() {
    let sandbox = with_log_directory();
    let line = "flockinit --log-file logs/app.log --log-file-size 1 --log-file-count 2 --also-stdout lock puppet say:1 say:2 say:ready hold say:4";
    let mut process = sandbox.ready(line);
    std::fs::remove_file(sandbox.path("logs").join(&sandbox.list("logs")[2])).unwrap();
    process.release();
    assert_eq!((process.status(), sandbox.list("logs").len()), (0, 3));
    assert_eq!(sandbox.read(&format!("logs/{}", sandbox.list("logs")[1])), "1\n");
}

#[test]
fn a_runs_first_line_starts_on_a_line_of_its_own() {
    for options in ["", "-F", "--log-file-size 1Mi"] {
        let sandbox = Sandbox::new();
        sandbox.write("log", "{\"older\"", 0o644);
        for _ in 0..2 {
            sandbox.run(&format!("flockinit --log-file log {options} lock puppet say:new")).is(0, "");
        }
        assert_eq!(sandbox.read("log"), "{\"older\"\nnew\nnew\n");
    }
}

#[test]
fn a_torn_line_that_has_no_room_for_its_newline_gets_it_later() {
    require!(has_namespaces(), NAMESPACES);
    let page = "x".repeat(4096);
    let line = format!(
        "puppet write:logs/app.log={page} write:logs/other={page} \
         exec flockinit --log-file logs/app.log --log-file-size 1Mi lock puppet remove:logs/other say:new"
    );
    on_small_volume(&with_log_directory(), "8k", &line).warns(0, &format!("{page}\nnew\n"), &["has no room"]);
}

#[test]
fn a_log_that_names_our_own_descriptor_works_on_a_socket_and_shows_each_line_once() {
    let sandbox = Sandbox::new();
    sandbox.link("link", "/dev/stdout");
    for path in ["/dev/stdout", "/dev/stderr", "/proc/self/fd/1", "/dev/fd/7", "link"] {
        for options in ["", "-F", "--also-stdout", "--log-file-size 1"] {
            let (mut ours, theirs) = UnixStream::pair().unwrap();
            let line = format!(
                "puppet copy:1,2 copy:1,7 exec flockinit -q --log-file {path} {options} lock puppet say:1 complain:2"
            );
            assert_eq!(spawn(sandbox.command(&line).stdout(OwnedFd::from(theirs))).status(), 0, "{line}");
            ours.set_nonblocking(true).unwrap();
            let mut received = [0; 16];
            let length = ours.read(&mut received).unwrap();
            assert_eq!(&received[..length], b"1\n2\n", "{line}");
        }
    }
    sandbox.run("flockinit --log-file /dev/fd/3 lock puppet").fails(64, &["it is the lock file"]);
    sandbox.run("flockinit --dry-run --log-file /dev/fd/9 lock puppet").fails(73, &["Bad file descriptor"]);
}

#[test]
fn a_log_on_stdout_works_on_another_users_pipe_and_on_one_that_does_not_block() {
    let sandbox = Sandbox::new();
    sandbox.write("init", std::fs::read(binary()).unwrap(), 0o755);
    sandbox.run("puppet unprivileged exec ~/init --log-file /dev/stdout lock /bin/echo ran").is(0, "ran\n");
    sandbox.write("script", "\"$@\" | { sleep 0.3; cat; }", 0o644);
    let outcome = sandbox.run("/bin/sh script puppet non-blocking:1 exec flockinit --log-file log --also-stdout --no-lock puppet lines:9000,100");
    assert!(outcome.stdout.as_bytes() == numbered_lines(9000, 100) && outcome.stderr.is_empty());
}

#[test]
fn a_long_message_is_shortened_inside_and_written_at_once() {
    let sandbox = Sandbox::new();
    for letter in ["x", "é", "\x01"] {
        let path = format!("/{}/end", letter.repeat(5000));
        for format in ["json", "text"] {
            let outcome = sandbox.run(&format!("flockinit --logging-format {format} lock '{path}'"));
            outcome.fails(126, &["unable to run /", "...", "/end: File name too long"]);
            assert!(
                (1000..=4096).contains(&outcome.stderr.len())
                    && (format == "text" || json_objects(&outcome.stderr).len() == 1)
            );
        }
    }
}

#[test]
fn a_message_after_a_torn_one_starts_on_a_line_of_its_own() {
    require!(has_strace(), "strace");
    // The first write claims to have taken one byte, and then stderr has no room.
    let strace = "strace -o trace -P ~/err -e inject=write:retval=1:when=1 -e inject=poll,?ppoll:retval=0:when=2";
    let sandbox = Sandbox::new();
    sandbox.run(&format!("puppet open:2,w,err exec {strace} flockinit --touch '$X' lock /absent"));
    assert!(sandbox.read("err").starts_with("\nflockinit: unable to run"));
}
