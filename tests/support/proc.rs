//! What /proc shows about the processes under test.

use std::fs;

fn field(pid: i32, file: &str, key: &str) -> Option<String> {
    let text = fs::read_to_string(format!("/proc/{pid}/{file}")).ok()?;
    text.lines().find_map(|line| Some(line.strip_prefix(key)?.strip_prefix(':')?.trim().to_owned()))
}

pub fn status_field(pid: i32, key: &str) -> Option<String> {
    field(pid, "status", key)
}

/// KiB of this kind, counted from the page tables, since the figures in /proc/PID/status are approximate.
pub fn memory(pid: i32, kind: &str) -> Option<u32> {
    field(pid, "smaps_rollup", kind)?.strip_suffix(" kB")?.parse().ok()
}

pub fn state(pid: i32) -> Option<char> {
    status_field(pid, "State")?.chars().next()
}

pub fn is_gone(pid: i32) -> bool {
    matches!(state(pid), None | Some('Z' | 'X'))
}

pub fn children(pid: i32) -> Vec<i32> {
    if let Ok(list) = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")) {
        return list.split_whitespace().map(|child| child.parse().unwrap()).collect();
    }
    let everyone = fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    everyone.filter(|&other| status_field(other, "PPid") == Some(pid.to_string())).collect()
}

pub fn descendants(pid: i32) -> Vec<i32> {
    children(pid).into_iter().flat_map(|child| [vec![child], descendants(child)].concat()).collect()
}

/// What each open descriptor leads to.
pub fn descriptors(pid: i32) -> Vec<String> {
    let entries = fs::read_dir(format!("/proc/{pid}/fd")).unwrap();
    entries.filter_map(|entry| Some(fs::read_link(entry.ok()?.path()).ok()?.display().to_string())).collect()
}

/// Whether the process sleeps in the kernel's queue for a flock(2) lock.
pub fn is_queued_for_lock(pid: i32) -> bool {
    let locks = fs::read_to_string("/proc/locks").unwrap();
    locks.lines().any(|line| line.contains("->") && line.split_whitespace().nth(5) == Some(&pid.to_string()))
}

pub fn wake_ups(pid: i32) -> String {
    status_field(pid, "voluntary_ctxt_switches").unwrap()
}
