//! The capabilities that are attached to a program's file, and what would keep it from getting them.

use std::path::Path;

use nix::sys::prctl;
use nix::sys::statvfs::FsFlags;

use crate::os::text::show;
use crate::os::{attributes, files};
use crate::sys;

/// In the order of their numbers.
#[rustfmt::skip]
const NAMES: [&str; 41] = [
    "CHOWN", "DAC_OVERRIDE", "DAC_READ_SEARCH", "FOWNER", "FSETID", "KILL", "SETGID", "SETUID", "SETPCAP",
    "LINUX_IMMUTABLE", "NET_BIND_SERVICE", "NET_BROADCAST", "NET_ADMIN", "NET_RAW", "IPC_LOCK", "IPC_OWNER",
    "SYS_MODULE", "SYS_RAWIO", "SYS_CHROOT", "SYS_PTRACE", "SYS_PACCT", "SYS_ADMIN", "SYS_BOOT", "SYS_NICE",
    "SYS_RESOURCE", "SYS_TIME", "SYS_TTY_CONFIG", "MKNOD", "LEASE", "AUDIT_WRITE", "AUDIT_CONTROL", "SETFCAP",
    "MAC_OVERRIDE", "MAC_ADMIN", "SYSLOG", "WAKE_ALARM", "BLOCK_SUSPEND", "AUDIT_READ", "PERFMON", "BPF",
    "CHECKPOINT_RESTORE",
];

struct FileCapabilities {
    permitted: u64,
    is_effective: bool,
}

impl FileCapabilities {
    /// `None` if the file has none that apply here.
    fn of(path: &Path) -> Option<Self> {
        let value = attributes::get(path, attributes::CAPABILITIES)?;
        // Little-endian words: flags, then permitted and inheritable bits 0-31, then the same for 32-63.
        // There is a sixth if the attribute was set for another user namespace.
        let &[flags, low, _, high, _] = value.as_chunks().0 else { return None };
        let [flags, low, high] = [flags, low, high].map(|word| u64::from(u32::from_le_bytes(word)));
        let is_ignored = files::is_mounted(path, FsFlags::ST_NOSUID);
        (!is_ignored).then_some(Self { permitted: high << 32 | low, is_effective: flags & 1 != 0 })
    }

    /// The names of those that `is_chosen` accepts, such as `CAP_CHOWN,CAP_KILL`, if there are any.
    fn names(&self, is_chosen: impl Fn(u32) -> bool) -> Option<String> {
        let chosen = (0..).zip(NAMES).filter(|&(number, _)| self.permitted >> number & 1 != 0 && is_chosen(number));
        let names: Vec<_> = chosen.map(|(_, name)| format!("CAP_{name}")).collect();
        (!names.is_empty()).then(|| names.join(","))
    }
}

/// The kernel refuses a program whose file capabilities are marked effective but cannot all be granted.
pub fn reason_for_refusal(path: &Path) -> Option<String> {
    let capabilities = FileCapabilities::of(path).filter(|capabilities| capabilities.is_effective)?;
    let dropped = capabilities.names(|number| sys::process::may_gain_capability(number) == Ok(false))?;
    Some(format!(
        "this container has dropped its file capability {dropped}; list that under securityContext.capabilities.add, or run setcap -r {}",
        show(path)
    ))
}

pub fn can_be_lost() -> bool {
    prctl::get_no_new_privs() == Ok(true)
}

/// Under no_new_privs, a program gets only those of its file capabilities that we have ourselves.
pub fn explain_loss(path: &Path) -> Option<String> {
    let (capabilities, ours) = (FileCapabilities::of(path)?, sys::process::permitted_capabilities().ok()?);
    let lost = capabilities
        .names(|number| ours >> number & 1 == 0 && sys::process::may_gain_capability(number) == Ok(true))?;
    Some(format!(
        "{} will lose its file capability {lost}, because no_new_privs is set (allowPrivilegeEscalation: false) and flockinit lacks it; run setcap {}=+p on flockinit's file",
        show(path),
        lost.to_ascii_lowercase()
    ))
}
