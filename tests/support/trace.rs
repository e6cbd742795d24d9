//! Reads strace's output.

use std::collections::HashMap;

/// Each call from our first on, and how many of its kind that process has made by then. strace counts in each process
/// alike, so a child's call is left out if the C library makes one of that number before our code runs.
pub fn calls_in(trace: &str) -> Vec<(String, u32)> {
    let mut counts = HashMap::new();
    let (mut calls, mut before_ours) = (Vec::new(), Vec::new());
    // The first line is the execve that started us, which strace does not count.
    for line in trace.lines().skip(1) {
        let (pid, rest) = line.split_at(line.bytes().take_while(u8::is_ascii_digit).count());
        let Some((name, _)) = rest.trim_start().split_once('(').filter(|(name, _)| !name.contains(' ')) else {
            continue;
        };
        let count = counts.entry((pid, name)).and_modify(|count| *count += 1).or_insert(1);
        let call = (name.to_owned(), *count);
        if calls.is_empty() && name != "rt_sigprocmask" {
            before_ours.push(call);
        } else if !["exit_group", "rt_sigreturn"].contains(&name)
            && !calls.contains(&call)
            && !before_ours.contains(&call)
        {
            calls.push(call);
        }
    }
    calls
}
