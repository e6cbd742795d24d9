//! Under the name `flock`. One table runs against ours and against util-linux's, which checks the
//! table. FLOCKINIT_REFERENCE_FLOCK names a flock from util-linux 2.42.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use libc::*;

use crate::require;
use crate::support::*;

/// A message in our own wording, or one that ours continues.
const ANY: &str = "*";

/// A line, then its status, stdout and stderr. A `*` ends what is compared of stderr.
#[rustfmt::skip]
const CASES: &[(&str, i32, &str, &str)] = &[
    // Forms
    ("flock free echo a -n", 0, "a -n\n", ""),
    ("flock directory puppet exit:7", 7, "", ""),
    ("flock free puppet raise:KILL", 137, "", ""),
    ("flock 9 echo a file named 9", 0, "a file named 9\n", ""),
    ("SHELL= flock free -c 'echo $0'", 0, "/bin/sh\n", ""),
    ("SHELL=~/bin/shell flock free --command a", 0, "shell -c a\n", ""),
    ("flock free -c", 64, "", ANY),
    ("flock free -c a b", 64, "", ANY),
    ("flock -c a free", 64, "", ANY),
    ("flock", 64, "", ANY),
    ("flock -x", 64, "", ANY),
    ("flock free", 64, "", ANY),
    ("puppet open:9,r,free exec flock 9", 0, "", ""),
    ("puppet open:9,r,held exec flock -n 09", 1, "", ""),
    ("puppet close:2 open:2,w,errors exec flock --fcntl -s 2", 65, "", ""),
    ("cat errors", 0, "flock: 2: Bad file descriptor\n", ""),
    ("flock 9", 65, "", "flock: 9: Bad file descriptor\n"),
    ("flock -- -1", 65, "", "flock: -1: Bad file descriptor\n"),
    ("flock 99999999999", 64, "", ANY),
    ("/bin/sh -c 'exec 9>own; ./flock 9; ./flock -n own echo no; ./flock -u 9; ./flock -n own echo yes'", 0, "yes\n", ""),
    // Options
    ("flock -n held echo ran", 1, "", ""),
    ("flock --nb -E 0 held echo ran", 0, "", ""),
    ("flock -snE42 held echo ran", 42, "", ""),
    ("flock -xs --nonblock shared echo ran", 0, "ran\n", ""),
    ("flock -sen shared echo ran", 1, "", ""),
    ("flock -u held echo ran", 0, "ran\n", ""),
    ("flock --exclusive --timeout=30 free echo ran", 0, "ran\n", ""),
    ("flock -w 100 --wait .01 held echo ran", 1, "", ""),
    ("flock -w1e-2 --conf=3 held echo ran", 3, "", ""),
    ("flock -w 100 -n held echo ran", 1, "", ""),
    ("flock -w 0.000001 free echo ran", 0, "ran\n", ""),
    ("flock -w 1e18 free echo ran", 0, "ran\n", ""),
    ("flock -w -1 free echo ran", 71, "", "flock: cannot set up timer: Invalid argument\n"),
    ("flock -w 1s free echo ran", 64, "", ANY),
    ("flock -w=1 free echo ran", 64, "", ANY),
    ("flock -w x -w 1 free echo ran", 64, "", ANY),
    ("flock -w x -V", 64, "", ANY),
    ("flock -E 256 free echo ran", 64, "", ANY),
    ("flock -F -o free echo ran", 64, "", ANY),
    ("flock --no free echo ran", 64, "", ANY),
    ("flock --shared=1 free echo ran", 64, "", ANY),
    ("flock -n -- free echo ran", 0, "ran\n", ""),
    ("flock free -- echo ran", 69, "", "flock: failed to execute --: No such file or directory*"),
    ("flock --no-lock echo ran", 64, "", ANY),
    ("flock -v free echo ran", 64, "", ANY),
    ("FLOCKINIT_TIMEOUT=x FLOCKINIT_LOG=debug flock '$(A) ' echo ran", 0, "ran\n", ""),
    // --verbose
    ("flock --verbose free echo ran", 0, "ran\nflock: getting lock took T seconds\nflock: executing echo\n", ""),
    ("flock --verbose -F free echo ran", 0, "ran\n", ""),
    ("puppet open:9,r,free exec flock --verbose 9", 0, "flock: getting lock took T seconds\n", ""),
    ("flock --verbose -w 0 held echo ran", 1, "", "flock: failed to get lock\n"),
    ("flock --verbose -w .01 held echo ran", 1, "", "flock: timeout while waiting to get lock\n"),
    ("puppet open:1,w,/dev/full exec flock --verbose free true", 1, "", "flock: write error: No space left on device\n"),
    // The command
    ("flock free puppet descriptors", 0, "open [0, 1, 2, 3]\n", ""),
    ("flock -o free puppet descriptors", 0, "open [0, 1, 2]\n", ""),
    ("flock -o free flock -n free echo ran", 1, "", ""),
    ("PATH=~/denied:~/bin flock free shell a", 0, "shell a\n", ""),
    ("PATH=~/bin flock free no-hashbang a", 0, "script a\n", ""),
    ("flock -F free bin/no-hashbang a", 0, "script a\n", ""),
    ("PATH=~/denied flock free shell", 69, "", "flock: failed to execute shell: Permission denied*"),
    ("flock free /absent", 69, "", "flock: failed to execute /absent: No such file or directory*"),
    ("flock -n held /absent", 1, "", ""),
    ("puppet ignore:CHLD exec flock free puppet exit:7", 7, "", ""),
    ("puppet ignore:HUP,CHLD exec flock -w 9 free grep SigIgn /proc/self/status", 0, "SigIgn:\t0000000000000001\n", ""),
    ("puppet ignore:CHLD block:ALRM exec flock -F -w 9 free grep -E Sig(Ign|Blk) /proc/self/status", 0, "SigBlk:\t0000000000002000\nSigIgn:\t0000000000000000\n", ""),
    // The file
    ("puppet umask:002 exec flock new stat -c %a new", 0, "664\n", ""),
    ("flock dangling ls target", 0, "target\n", ""),
    ("flock no/lock echo ran", 66, "", "flock: cannot open lock file no/lock: No such file or directory\n"),
    ("flock '' echo ran", 66, "", "flock: cannot open lock file : No such file or directory\n"),
    // fcntl locks
    ("flock --fcntl -n held echo ran", 0, "ran\n", ""),
    ("flock -n ranged echo ran", 0, "ran\n", ""),
    ("flock --fcntl -n ranged echo ran", 1, "", ""),
    ("flock --f -s -w .01 ranged echo ran", 1, "", ""),
    ("flock -n --length 1K ranged echo ran", 0, "ran\n", ""),
    ("flock -n --length 1025 ranged echo ran", 1, "", ""),
    ("flock -n --start 2KiB ranged echo ran", 0, "ran\n", ""),
    ("flock -n --start 2KB ranged echo ran", 1, "", ""),
    ("flock -n --start 0x800 ranged echo ran", 0, "ran\n", ""),
    ("flock -n --start 03777 ranged echo ran", 1, "", ""),
    ("flock -n --start 1.9K ranged echo ran", 0, "ran\n", ""),
    ("flock --start 1Ki ranged echo ran", 64, "", ANY),
    ("flock --start 8E ranged echo ran", 65, "", "flock: ranged: Invalid argument\n"),
    ("flock --start 7E --length 7E ranged echo ran", 65, "", "flock: ranged: Value too large for defined data type\n"),
    ("flock --fcntl directory echo ran", 65, "", "flock: directory: Is a directory\n"),
    ("flock --fcntl -s directory echo ran", 0, "ran\n", ""),
    ("puppet open:9,r,free exec flock --fcntl 9", 65, "", "flock: 9: Bad file descriptor\n"),
    ("flock --fcntl free stat -c %A /proc/self/fd/3", 0, "l-wx------\n", ""),
];

#[rustfmt::skip]
const FAULT_CASES: &[(&str, i32, &str, &str)] = &[
    ("strace -o trace -e inject=flock:error=EACCES:when=1 flock -E 9 free echo ran", 9, "", ""),
    ("strace -o trace -e inject=flock:error=ENOLCK flock free echo ran", 71, "", "flock: free: No locks available\n"),
    ("strace -o trace -e inject=flock:error=ENOMEM flock free echo ran", 71, "", "flock: free: Cannot allocate memory\n"),
    ("strace -o trace -e inject=flock:error=EOPNOTSUPP flock free echo ran", 65, "", "flock: free: Operation not supported\n"),
    ("strace -o trace -e inject=flock:error=EIO flock free echo ran", 65, "", "flock: free: Input/output error\n"),
    ("strace -o trace -e inject=flock:error=EIO:when=1 flock free echo ran", 0, "ran\n", ""),
    ("strace -o trace -e inject=flock:error=EIO:when=1 flock -s free echo ran", 65, "", ANY),
    ("strace -o trace -e inject=flock:error=EINTR:when=1 flock -w 9 free echo ran", 0, "ran\n", ""),
];

/// `--fd`, which the reference lacks, and the differences that we intend.
#[rustfmt::skip]
const OWN_CASES: &[(&str, i32, &str, &str)] = &[
    ("puppet open:9,r,free exec flock --fd 9 puppet descriptors exit:7", 7, "open [0, 1, 2, 9]\n", ""),
    ("puppet open:9,r,free exec flock --fd 9 -o puppet descriptors", 0, "open [0, 1, 2]\n", ""),
    ("puppet open:9,r,free exec flock -o --fd=9 flock -n free echo ran", 1, "", ""),
    ("SHELL= puppet open:9,r,free exec flock --fd 9 -n -c 'echo a=b'", 0, "a=b\n", ""),
    ("puppet open:9,r,held exec flock -n --fd 9 echo ran", 1, "", ""),
    ("puppet open:9,w,ranged exec flock -n --fcntl --fd 9 echo ran", 1, "", ""),
    ("flock --fd 0", 64, "", ANY),
    ("flock --fd 0 -c", 64, "", ANY),
    ("flock --fd 9 echo ran", 65, "", "flock: 9: Bad file descriptor\n"),
    ("flock free ./broken-elf", 69, "", "flock: failed to execute ./broken-elf: Exec format error: it is an ELF file*"),
    ("flock -V -Z", 0, concat!("flock from flockinit ", env!("CARGO_PKG_VERSION"), "\n"), ""),
];

fn assert_cases(program: PathBuf, cases: &[(&str, i32, &str, &str)]) {
    let (sandbox, _holders) = flock_stage(program);
    sandbox.write("free", "", 0o644);
    sandbox.write("broken-elf", "\x7fELF\necho ran\n", 0o755);
    for &(line, status, stdout, stderr) in cases {
        let outcome = sandbox.run(&format!("LC_ALL=C {line}"));
        let stderr_matches = match stderr.strip_suffix('*') {
            Some(start) => !outcome.stderr.is_empty() && outcome.stderr.starts_with(start),
            None => outcome.stderr == stderr,
        };
        assert!(
            outcome.status == status && timeless(&outcome.stdout) == stdout && stderr_matches,
            "{line}: {outcome:?}"
        );
    }
}

fn assert_signals_are_left_alone(program: PathBuf) {
    let (sandbox, _holders) = flock_stage(program);
    for signal in [SIGTERM, SIGUSR1] {
        let waiter = sandbox.start("flock held echo ran");
        eventually("it queues", || proc::is_queued_for_lock(waiter.pid()));
        waiter.signal(signal);
        waiter.finish().is(-signal, "");
    }
    let mut parent = sandbox.ready("flock free puppet say:ready hold say:survived");
    parent.signal(SIGTERM);
    assert_eq!(parent.status(), -SIGTERM);
    parent.release();
    parent.stdout.expect("survived");
}

#[test]
fn ours_passes_the_table() {
    assert_cases(binary(), CASES);
    assert_cases(binary(), OWN_CASES);
    assert_signals_are_left_alone(binary());
}

#[test]
fn the_reference_passes_the_table() {
    let Some(reference) = reference_flock() else { return skip(REFERENCE_FLOCK) };
    assert_cases(reference.clone(), CASES);
    assert_signals_are_left_alone(reference);
}

#[test]
fn ours_passes_the_table_of_faults() {
    require!(has_strace(), "strace");
    assert_cases(binary(), FAULT_CASES);
}

#[test]
fn the_reference_passes_the_table_of_faults() {
    require!(has_strace(), "strace");
    let Some(reference) = reference_flock() else { return skip(REFERENCE_FLOCK) };
    assert_cases(reference, FAULT_CASES);
}

#[test]
fn as_pid_1_it_is_an_init() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    let holder =
        sandbox.ready("puppet pid-1 exec flock lock puppet block:TERM orphans:5 say:ready report-until:TERM exit:7");
    eventually("the orphans are reaped", || proc::children(holder.only_child()).len() == 1);
    for options in ["--timeout=30", "-F"] {
        let waiter = sandbox.start(&format!("puppet pid-1 exec flock {options} lock echo ran"));
        eventually("it queues", || proc::is_queued_for_lock(waiter.only_child()));
        send_signal(waiter.only_child(), SIGTERM);
        waiter.finish().is(143, "");
    }
    send_signal(holder.only_child(), SIGTERM);
    holder.finish().is(7, "ready\nsignal 15\n");
}

/// A rival takes the lock and lets it go as fast as it can, so that it often comes free while a refusal is being worded.
fn assert_a_refusal_leaves_the_descriptor_unlocked(program: PathBuf) {
    let (sandbox, _holders) = flock_stage(program);
    let (ours, rivals) = (File::create(sandbox.path("raced")).unwrap(), File::open(sandbox.path("raced")).unwrap());
    let (is_over, mut refusals) = (AtomicBool::new(false), 0);
    let is_locked_by_us =
        || std::fs::read_to_string(format!("/proc/self/fdinfo/{}", ours.as_raw_fd())).unwrap().contains("FLOCK");
    let mut wrongly_locked = 0;
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(Ordering::Relaxed) {
                for step in [File::lock, File::unlock] {
                    step(&rivals).unwrap();
                    std::thread::sleep(Duration::from_micros(300));
                }
            }
        });
        for options in ["-n", "-w .0001"].repeat(150) {
            let asked = spawn(sandbox.command(&format!("flock {options} 0")).stdin(ours.try_clone().unwrap()));
            let is_refused = asked.status() == 1;
            refusals += u32::from(is_refused);
            wrongly_locked += u32::from(is_refused && is_locked_by_us());
            ours.unlock().unwrap();
        }
        is_over.store(true, Ordering::Relaxed);
    });
    assert!(refusals > 0 && wrongly_locked == 0, "{wrongly_locked} of {refusals}");
}

#[test]
fn ours_leaves_a_descriptor_unlocked_after_a_refusal() {
    assert_a_refusal_leaves_the_descriptor_unlocked(binary());
}

#[test]
fn the_reference_leaves_a_descriptor_unlocked_after_a_refusal() {
    let Some(reference) = reference_flock() else { return skip(REFERENCE_FLOCK) };
    assert_a_refusal_leaves_the_descriptor_unlocked(reference);
}
