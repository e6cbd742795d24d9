//! Fails each system call in turn, with strace.

use crate::scaled;
use crate::support::*;

const OUR_STATUSES: [i32; 8] = [1, 65, 66, 69, 71, 73, 126, 127];
const ERRORS: [&str; 10] =
    ["ENOMEM", "EINTR", "EPERM", "EIO", "EAGAIN", "ENOSYS", "EINVAL", "EBADF", "EACCES", "ENOENT"];

/// `healthy` is the status of a run in which nothing fails.
fn fail_each_call(wrapper: &str, is_contended: bool, healthy: i32) -> usize {
    let run = |injection: &str| {
        let sandbox = Sandbox::new();
        let _held = is_contended.then(|| sandbox.hold("lock"));
        // -b leaves the command itself alone, and -D lets the wrapper's own status through.
        let process = sandbox.start(&format!(
            "strace -D -f -b execve -e quiet=all -o trace {injection} {wrapper} lock puppet is-locked:lock exit:7"
        ));
        eventually(&format!("{wrapper} ends with {injection}"), || process.status_now().is_some());
        process.stderr.whole();
        (process.finish(), sandbox)
    };
    let (outcome, sandbox) = run("");
    assert_eq!(outcome.status, healthy, "{outcome:?}");
    let calls = calls_in(&sandbox.read("trace"));
    assert!(calls.iter().any(|(name, _)| name == "flock"));

    let errors = &ERRORS[..ERRORS.len().min(scaled(3) as usize)];
    for (name, count) in &calls {
        for error in errors {
            let (outcome, _) = run(&format!("-e inject={name}:error={error}:when={count}"));
            let has_message = outcome
                .stderr
                .lines()
                .any(|line| line.starts_with("flock") && !line.contains("waiting for the lock lock: held"));
            let ran_well = outcome.status == 7 && !is_contended && (outcome.stdout == "locked=true\n" || has_message);
            // A message cannot get past the failure of its own write, and flock is silent on a conflict.
            let is_excused = name == "write" || name.ends_with("poll") || (wrapper == "flock" && outcome.status == 1);
            let failed_well = OUR_STATUSES.contains(&outcome.status) && (has_message || is_excused);
            let context = format!("{wrapper}, with {error} from {name} number {count}: {outcome:?}");
            assert!(!outcome.stdout.contains("locked=false") && !outcome.stderr.contains("panicked"), "{context}");
            assert!(ran_well || failed_well, "{context}");
        }
    }
    calls.len() * errors.len()
}

#[test]
fn any_failed_system_call_gives_a_clear_error_or_a_correct_run() {
    let port = free_port();
    let everything = format!(
        "flockinit -g --subreaper --wait-for file:. --wait-port-free {port} --log-file log --also-stdout --log-file-size 1 --drain-timeout 200ms"
    );
    let runs: usize = [
        ("flockinit", false, 7),
        ("flockinit -F", false, 7),
        ("flock", false, 7),
        ("flockinit -w 20ms", true, 1),
        (&everything, false, 7),
    ]
    .map(|(wrapper, is_contended, healthy)| fail_each_call(wrapper, is_contended, healthy))
    .iter()
    .sum();
    println!("{runs} runs, each with one failed call");
}
