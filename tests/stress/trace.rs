//! Reads strace's output.

use std::collections::HashMap;

/// Each call from our first on, and how many of its kind that process has made by then.
pub fn calls_in(trace: &str) -> Vec<(String, u32)> {
    let mut counts = HashMap::new();
    let mut calls = Vec::new();
    // The first line is the execve that started us, which strace does not count.
    for line in trace.lines().skip(1) {
        let (pid, rest) = line.split_at(line.bytes().take_while(u8::is_ascii_digit).count());
        let Some((name, _)) = rest.trim_start().split_once('(').filter(|(name, _)| !name.contains(' ')) else {
            continue;
        };
        let count = counts.entry((pid, name)).and_modify(|count| *count += 1).or_insert(1);
        let is_ours = !calls.is_empty() || name == "rt_sigprocmask";
        if is_ours && !["exit_group", "rt_sigreturn"].contains(&name) && !calls.contains(&(name.to_owned(), *count)) {
            calls.push((name.to_owned(), *count));
        }
    }
    calls
}
