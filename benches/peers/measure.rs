//! One sample of each measurement. A wrapper is the words that go before the command.

use std::collections::BTreeSet;
use std::fs;
use std::io::Read;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
use nix::time::{ClockId, clock_gettime};

use crate::proc;

static WORKLOAD: LazyLock<String> = LazyLock::new(|| fs::canonicalize("workload").unwrap().display().to_string());

/// With no environment, as in a scratch image, flock does not spend time on locales.
fn command(words: &[&str]) -> Command {
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).env_clear();
    command
}

fn finish(mut child: Child) {
    assert!(child.wait().unwrap().success());
}

fn wait_until(is_true: impl Fn() -> bool) {
    let start = Instant::now();
    while !is_true() {
        assert!(start.elapsed() < Duration::from_secs(300));
        std::thread::sleep(Duration::from_micros(500));
    }
}

fn start_stamping(wrapper: &[&str]) -> Child {
    let words = [wrapper, &[WORKLOAD.as_str(), "stamp"]].concat();
    command(&words).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap()
}

fn next_stamp(child: &mut Child) -> i64 {
    let mut bytes = [0; 8];
    child.stdout.as_mut().unwrap().read_exact(&mut bytes).unwrap();
    i64::from_ne_bytes(bytes)
}

/// The clock of the stamps, in nanoseconds.
fn now() -> i64 {
    Duration::from(clock_gettime(ClockId::CLOCK_MONOTONIC).unwrap()).as_nanos() as i64
}

fn family(child: &Child) -> Vec<i32> {
    [vec![child.id() as i32], proc::descendants(child.id() as i32)].concat()
}

fn wait_until_asleep(child: &Child) {
    wait_until(|| family(child).into_iter().all(|pid| proc::state(pid) == Some('S')));
}

fn is_workload(pid: i32) -> bool {
    proc::status_field(pid, "Name").as_deref() == Some("workload")
}

fn private_memory(pid: i32) -> f64 {
    proc::memory(pid, "Anonymous").unwrap().into()
}

/// KiB of this kind in the wrapper while its command runs.
pub fn memory(wrapper: &[&str], kind: &str) -> f64 {
    let child = command(&[wrapper, &[WORKLOAD.as_str(), "nap"]].concat()).stderr(Stdio::null()).spawn().unwrap();
    wait_until(|| family(&child).into_iter().any(is_workload));
    wait_until_asleep(&child);
    let kibibytes = proc::memory(child.id() as i32, kind).unwrap();
    finish(child);
    kibibytes.into()
}

/// Microseconds from the last act of the holder's command to the first of the successor's.
pub fn hand_over(wrapper: &[&str]) -> f64 {
    let mut holder = start_stamping(wrapper);
    next_stamp(&mut holder);
    let mut successor = start_stamping(wrapper);
    wait_until(|| family(&successor).into_iter().any(proc::is_queued_for_lock));
    wait_until_asleep(&successor);
    drop(holder.stdin.take());
    let started = next_stamp(&mut successor);
    let ended = next_stamp(&mut holder);
    finish(holder);
    finish(successor);
    (started - ended) as f64 / 1e3
}

/// Milliseconds from the last act of the holder's command to the end of the successor's `kube-apiserver --version`.
/// That file is not in the page cache when the successor begins its wait of a second.
pub fn cold_hand_over(wrapper: &[&str]) -> f64 {
    let program = fs::canonicalize("kube-apiserver").unwrap();
    let file = fs::File::open(&program).unwrap();
    file.sync_all().unwrap();
    posix_fadvise(&file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED).unwrap();

    let mut holder = start_stamping(wrapper);
    next_stamp(&mut holder);
    let words = [wrapper, &[program.to_str().unwrap(), "--version"]].concat();
    let successor = command(&words).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    std::thread::sleep(Duration::from_secs(1));
    drop(holder.stdin.take());
    finish(successor);
    let finished = now();
    let ended = next_stamp(&mut holder);
    finish(holder);
    (finished - ended) as f64 / 1e6
}

/// Milliseconds to put 1 GiB into the file `log` and onto stdout. A wrapper that ends in `|` reads
/// from a pipe.
pub fn logging(wrapper: &[&str]) -> f64 {
    let workload = [WORKLOAD.as_str(), "lines", "1024"];
    let start = Instant::now();
    if let [reader @ .., "|"] = wrapper {
        let mut source = command(&workload).stdin(Stdio::null()).stdout(Stdio::piped()).spawn().unwrap();
        finish(command(reader).stdin(source.stdout.take().unwrap()).stdout(Stdio::null()).spawn().unwrap());
        finish(source);
    } else {
        let mut wrapper = command(&[wrapper, &workload].concat());
        finish(wrapper.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    }
    let milliseconds = start.elapsed().as_secs_f64() * 1e3;
    let names = fs::read_dir(".").unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let logs: Vec<_> = names.filter(|name| name.starts_with("log")).collect();
    let kept_mebibytes = logs.iter().map(|log| size(log)).sum::<f64>() / 1024.0;
    // kube-log-runner names a file for the second of its rotation, and overwrites one of the same second.
    // So all that it is sure to keep is one rotated file.
    assert!(kept_mebibytes >= if wrapper[0] == "./kube-log-runner" { 100.0 } else { 1024.0 });
    logs.iter().for_each(|log| fs::remove_file(log).unwrap());
    milliseconds
}

/// KiB of private memory in the supervisor and its log pump, once this many MiB have passed through.
pub fn logging_memory(wrapper: &[&str], mebibytes: u32) -> f64 {
    let amount = mebibytes.to_string();
    let words = [wrapper, &[WORKLOAD.as_str(), "lines", &amount]].concat();
    let child = command(&words).stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    wait_until(|| Path::new("log").exists() && size("log") >= f64::from(mebibytes << 10));
    let kibibytes = family(&child).into_iter().filter(|&pid| !is_workload(pid)).map(private_memory).sum();
    finish(child);
    fs::remove_file("log").unwrap();
    kibibytes
}

/// KiB in these programs and in the files that they load.
pub fn size_with_libraries(programs: &[&str]) -> f64 {
    let listing = String::from_utf8(Command::new("ldd").args(programs).output().unwrap().stdout).unwrap();
    let libraries = listing.split_whitespace().filter(|word| word.starts_with('/') && !word.ends_with(':'));
    libraries.chain(programs.iter().copied()).collect::<BTreeSet<_>>().into_iter().map(size).sum()
}

/// KiB
fn size(path: &str) -> f64 {
    fs::metadata(path).unwrap().len() as f64 / 1024.0
}

/// Microseconds from the spawn to the command's first act, and from its last act to the wrapper's exit.
/// The command outlives the wrapper's set-up, as a server does.
pub fn start_and_exit(wrapper: &[&str]) -> f64 {
    let mut command = command(&[wrapper, &[WORKLOAD.as_str(), "outlive"]].concat());
    let spawned = now();
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    assert!(child.wait().unwrap().success());
    let exited = now();
    let (first, last) = (next_stamp(&mut child), next_stamp(&mut child));
    (first - spawned + exited - last) as f64 / 1e3
}
