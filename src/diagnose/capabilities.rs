//! The capabilities that are attached to a program's file, and what would keep it from getting them.

use std::path::Path;

use nix::sys::prctl;
use nix::sys::statvfs::FsFlags;

use crate::os::files;
use crate::os::text::{Shown, show, words_of};
use crate::sys::{fd, privileges};

/// In the order of their numbers.
const NAMES: &str = "CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID KILL SETGID SETUID SETPCAP \
    LINUX_IMMUTABLE NET_BIND_SERVICE NET_BROADCAST NET_ADMIN NET_RAW IPC_LOCK IPC_OWNER SYS_MODULE SYS_RAWIO \
    SYS_CHROOT SYS_PTRACE SYS_PACCT SYS_ADMIN SYS_BOOT SYS_NICE SYS_RESOURCE SYS_TIME SYS_TTY_CONFIG MKNOD LEASE \
    AUDIT_WRITE AUDIT_CONTROL SETFCAP MAC_OVERRIDE MAC_ADMIN SYSLOG WAKE_ALARM BLOCK_SUSPEND AUDIT_READ PERFMON \
    BPF CHECKPOINT_RESTORE";

struct FileCapabilities {
    permitted: u64,
    is_effective: bool,
}

impl FileCapabilities {
    /// `None` if the file has none that apply here.
    fn of(path: &Path) -> Option<Self> {
        // The attribute is longer if it was set for another user namespace.
        const LENGTH: usize = 20;
        // Little-endian words: flags, then permitted and inheritable bits 0-31, then the same for 32-63.
        let mut value = [[0; 4]; 6];
        let length =
            fd::attribute(&files::c_path(path).ok()?, c"security.capability", value.as_flattened_mut()).ok()?;
        let word = |index: usize| u32::from_le_bytes(value[index]);
        let permitted = u64::from(word(3)) << 32 | u64::from(word(1));
        let is_ignored = files::is_mounted(path, FsFlags::ST_NOSUID);
        (length <= LENGTH && !is_ignored).then_some(Self { permitted, is_effective: word(0) & 1 != 0 })
    }

    /// The names of those that `is_chosen` accepts, such as `CAP_CHOWN,CAP_KILL`, if there are any.
    fn names(&self, is_chosen: &dyn Fn(u32) -> bool) -> Option<String> {
        let mut names = String::new();
        for (number, name) in (0..).zip(words_of(NAMES.as_bytes())) {
            if self.permitted >> number & 1 != 0 && is_chosen(number) {
                names += &format!("CAP_{},", Shown(name));
            }
        }
        names.pop().map(|_| names)
    }
}

/// The kernel refuses a program whose file capabilities are marked effective but cannot all be granted.
pub fn reason_for_refusal(path: &Path) -> Option<String> {
    let capabilities = FileCapabilities::of(path).filter(|capabilities| capabilities.is_effective)?;
    let dropped = capabilities.names(&|number| privileges::may_gain_capability(number) == Ok(false))?;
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
    let (capabilities, ours) = (FileCapabilities::of(path)?, privileges::permitted_capabilities().ok()?);
    let lost =
        capabilities.names(&|number| ours >> number & 1 == 0 && privileges::may_gain_capability(number) == Ok(true))?;
    Some(format!(
        "{} will lose its file capability {lost}, because no_new_privs is set (allowPrivilegeEscalation: false) and flockinit lacks it; run setcap {}=+p on flockinit's file",
        show(path),
        lost.to_ascii_lowercase()
    ))
}
