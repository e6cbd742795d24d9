//! Starting, replacing, reaping and ending processes, and their capabilities, priorities and umask.

use std::convert::Infallible;
use std::ffi::{CString, OsString, c_char, c_int, c_ulong};
use std::io;
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::{null, null_mut};
use std::sync::atomic::AtomicU32;

use nix::errno::Errno;
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::{ForkResult, Pid};

use super::signal::Signal;

/// Exits at once. We buffer nothing, so the C library has nothing to flush.
pub fn exit(status: u8) -> ! {
    signal_hook::low_level::exit(status.into())
}

/// Replaces this process, and returns only if that fails.
pub fn exec(path: &Path, arguments: &[OsString], environment: &[OsString]) -> io::Error {
    let attempt = || -> io::Result<Infallible> {
        let path = CString::new(path.as_os_str().as_bytes())?;
        let (arguments, environment) = (c_strings(arguments)?, c_strings(environment)?);
        // SAFETY: both arrays end in null and point to C strings that outlive the call.
        unsafe { libc::execve(path.as_ptr(), pointers(&arguments).as_ptr(), pointers(&environment).as_ptr()) };
        Err(io::Error::last_os_error())
    };
    let Err(error) = attempt();
    error
}

fn c_strings(words: &[OsString]) -> io::Result<Vec<CString>> {
    words.iter().map(|word| Ok(CString::new(word.as_bytes())?)).collect()
}

fn pointers(strings: &[CString]) -> Vec<*const c_char> {
    strings.iter().map(|string| string.as_ptr()).chain([null()]).collect()
}

/// Proof that we are a forked child, which exits without returning to the code that forked it.
pub struct Forked(());

impl Forked {
    /// Closes descriptors whose owners stayed behind in the parent.
    pub fn close_parents_descriptors(self, numbers: &[RawFd]) {
        for &number in numbers {
            // SAFETY: the owners are never dropped here, because `fork` does not return in the child.
            unsafe { libc::close(number) };
        }
    }
}

/// Runs `child` in a copy of this process, which exits with the status that `child` returns.
pub fn fork(child: impl FnOnce(Forked) -> u8) -> nix::Result<Pid> {
    // SAFETY: the program has one thread, so the copy inherits no lock that another thread holds.
    match unsafe { nix::unistd::fork() }? {
        ForkResult::Parent { child } => Ok(child),
        ForkResult::Child => exit(child(Forked(()))),
    }
}

/// A word, at first zero, that stays shared with processes forked later.
pub fn shared_word() -> nix::Result<&'static AtomicU32> {
    let (access, sharing) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANONYMOUS);
    // SAFETY: a new anonymous mapping is aligned and zeroed, and this one is never unmapped.
    unsafe { Ok(&*Errno::result(libc::mmap(null_mut(), size_of::<AtomicU32>(), access, sharing, -1, 0))?.cast()) }
}

/// Whether a process has this id. Unlike kill(2), this does not take a thread's id for a process's.
pub fn exists(pid: Pid) -> bool {
    // SAFETY: tgkill takes integers and touches no memory, and signal 0 sends nothing.
    let answer = Errno::result(unsafe { libc::syscall(libc::SYS_tgkill, pid.as_raw(), pid.as_raw(), 0) });
    matches!(answer, Ok(_) | Err(Errno::EPERM))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Exited(u8),
    Killed(Signal),
}

impl Ending {
    /// As a shell gives it.
    pub fn status(self) -> u8 {
        match self {
            Self::Exited(status) => status,
            Self::Killed(signal) => 128 + signal as u8,
        }
    }
}

#[derive(Clone, Copy)]
pub enum Change {
    Ended(Ending),
    Stopped(Signal),
    Continued,
}

/// Some of our children.
#[derive(Clone, Copy)]
pub enum Children {
    All,
    One(Pid),
    InGroup(Pid),
}

/// The next change of state in one of these. ECHILD means that there are none.
pub fn next_change(children: Children) -> nix::Result<Option<(Pid, Change)>> {
    let which = match children {
        Children::All => -1,
        Children::One(pid) => pid.as_raw(),
        Children::InGroup(leader) => -leader.as_raw(),
    };
    waitpid(which, libc::WNOHANG | libc::WUNTRACED | libc::WCONTINUED | libc::__WALL)
}

/// Whether we have any of these, living or not. This reaps none.
pub fn has(children: Children) -> bool {
    let id = match children {
        Children::All => Id::All,
        Children::One(pid) => Id::Pid(pid),
        Children::InGroup(leader) => Id::PGid(leader),
    };
    let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT | WaitPidFlag::__WALL;
    waitid(id, flags) != Err(Errno::ECHILD)
}

/// Sleeps until this child ends.
pub fn wait_for_end(child: Pid) -> nix::Result<Ending> {
    match waitpid(child.as_raw(), 0)? {
        Some((_, Change::Ended(ending))) => Ok(ending),
        // The kernel reports another change only to a tracer.
        _ => Err(Errno::EINTR),
    }
}

/// nix's version loses the status of a child that a real-time signal killed.
fn waitpid(which: libc::pid_t, flags: c_int) -> nix::Result<Option<(Pid, Change)>> {
    let mut status = 0;
    // SAFETY: `status` is a valid place for the result.
    let pid = Errno::result(unsafe { libc::waitpid(which, &mut status, flags) })?;
    let change = if libc::WIFEXITED(status) {
        Change::Ended(Ending::Exited(libc::WEXITSTATUS(status) as u8))
    } else if libc::WIFCONTINUED(status) {
        Change::Continued
    } else if libc::WIFSTOPPED(status) {
        Change::Stopped(libc::WSTOPSIG(status))
    } else {
        Change::Ended(Ending::Killed(libc::WTERMSIG(status)))
    };
    Ok((pid != 0).then_some((Pid::from_raw(pid), change)))
}

/// Whether the bounding set still has this capability.
pub fn may_gain_capability(number: u32) -> nix::Result<bool> {
    // SAFETY: PR_CAPBSET_READ takes one integer and touches no memory.
    let answer = unsafe { libc::prctl(libc::PR_CAPBSET_READ, c_ulong::from(number)) };
    Ok(Errno::result(answer)? == 1)
}

/// Our permitted capabilities, one bit for each.
pub fn permitted_capabilities() -> nix::Result<u64> {
    const VERSION_3: u32 = 0x2008_0522;
    let mut version_and_pid = [VERSION_3, 0];
    // The effective, permitted and inheritable sets: first their low halves, then their high ones.
    let mut halves = [[0_u32; 3]; 2];
    // SAFETY: both arrays have the layouts that version 3 of this call uses.
    Errno::result(unsafe { libc::syscall(libc::SYS_capget, &mut version_and_pid, &mut halves) })?;
    Ok(u64::from(halves[1][1]) << 32 | u64::from(halves[0][1]))
}

/// Returns the umask from before. nix's version panics if a seccomp filter makes the call fail.
pub fn set_umask(mask: u32) -> nix::Result<u32> {
    // SAFETY: umask takes one integer and touches no memory.
    Errno::result(unsafe { libc::umask(mask) } as i32).map(|before| before as u32)
}

/// Adds to our niceness. The kernel keeps the sum within its limits.
pub fn add_niceness(adjustment: i32) -> nix::Result<()> {
    // SAFETY: both calls take integers and touch no memory.
    unsafe {
        // The raw call answers with 20 less the niceness, so that no answer looks like an error.
        let niceness = 20 - Errno::result(libc::syscall(libc::SYS_getpriority, libc::PRIO_PROCESS, 0))? as i32;
        Errno::result(libc::setpriority(libc::PRIO_PROCESS, 0, niceness + adjustment)).map(drop)
    }
}

pub fn set_io_priority(class: u8, level: u8) -> nix::Result<()> {
    const ONE_PROCESS: i32 = 1;
    let priority = i32::from(class) << 13 | i32::from(level);
    // SAFETY: ioprio_set takes integers and touches no memory.
    Errno::result(unsafe { libc::syscall(libc::SYS_ioprio_set, ONE_PROCESS, 0, priority) }).map(drop)
}
