//! Starting, replacing, reaping and ending processes.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr::{null, null_mut};
use std::sync::atomic::AtomicU32;

use nix::errno::Errno;
use nix::unistd::{ForkResult, Pid};

use super::signal::Signal;

/// Exits at once. We buffer nothing, so the C library has nothing to flush.
pub fn exit(status: u8) -> ! {
    signal_hook::low_level::exit(status.into())
}

/// Replaces this process, and returns only if that fails.
pub fn exec(path: &CStr, arguments: &[&CStr], environment: &[&CStr]) -> Errno {
    let (arguments, environment) = (pointers(arguments), pointers(environment));
    // SAFETY: both arrays end in null and point to C strings that outlive the call.
    unsafe { libc::execve(path.as_ptr(), arguments.as_ptr(), environment.as_ptr()) };
    Errno::last()
}

fn pointers(strings: &[&CStr]) -> Vec<*const c_char> {
    strings.iter().map(|string| string.as_ptr()).chain([null()]).collect()
}

/// Runs `child` in a new process that borrows our memory, as with vfork, which saves copying our
/// page tables. Returns once it has called exec or ended with the status that it returns.
pub fn spawn(child: &dyn Fn() -> u8) -> nix::Result<Pid> {
    extern "C" fn enter(child: *mut c_void) -> c_int {
        // SAFETY: this points to `spawn`'s argument, and `spawn` is suspended until we are done.
        exit(unsafe { (*child.cast::<&dyn Fn() -> u8>())() })
    }
    const STACK_SIZE: usize = 128 * 1024;
    let mut stack = Vec::<MaybeUninit<u8>>::with_capacity(STACK_SIZE);
    let top = stack.as_mut_ptr().wrapping_add(STACK_SIZE).map_addr(|address| address & !15);
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    // SAFETY: the child has a stack of its own, and CLONE_VFORK keeps our only thread from running
    // while it uses our memory.
    let pid = unsafe { libc::clone(enter, top.cast(), flags, (&raw const child).cast_mut().cast()) };
    Errno::result(pid).map(Pid::from_raw)
}

/// Runs `child` in a copy of this process, which exits when it returns.
pub fn fork(child: &mut dyn FnMut()) -> nix::Result<Pid> {
    // SAFETY: the program has one thread, so the copy inherits no lock held by another.
    match unsafe { nix::unistd::fork() }? {
        ForkResult::Parent { child } => Ok(child),
        ForkResult::Child => {
            child();
            exit(0)
        }
    }
}

/// A word, at first zero, that stays shared with processes forked later.
pub fn shared_word() -> nix::Result<&'static AtomicU32> {
    let size = size_of::<AtomicU32>();
    let (access, sharing) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANONYMOUS);
    // SAFETY: a new anonymous mapping is aligned and zeroed, and this one is never unmapped.
    unsafe {
        let page = Errno::result(libc::mmap(null_mut(), size, access, sharing, -1, 0))?;
        Ok(AtomicU32::from_ptr(page.cast()))
    }
}

pub enum Change {
    /// With its exit status, or 128 plus the signal that killed it.
    Ended(u8),
    Stopped(Signal),
    Continued,
}

/// The next change of state in any child. ECHILD means that we have no children.
pub fn next_change() -> nix::Result<Option<(Pid, Change)>> {
    waitpid(-1, libc::WNOHANG | libc::WUNTRACED | libc::WCONTINUED | libc::__WALL)
}

pub fn wait_for_exit(child: Pid) -> nix::Result<u8> {
    loop {
        match waitpid(child.as_raw(), 0) {
            Ok(Some((_, Change::Ended(status)))) => return Ok(status),
            Ok(_) | Err(Errno::EINTR) => {}
            Err(errno) => return Err(errno),
        }
    }
}

/// nix's version loses the status of a child that a real-time signal killed.
fn waitpid(which: libc::pid_t, flags: c_int) -> nix::Result<Option<(Pid, Change)>> {
    let mut status = 0;
    // SAFETY: `status` is a valid place for the result.
    let pid = Errno::result(unsafe { libc::waitpid(which, &mut status, flags) })?;
    let change = if libc::WIFEXITED(status) {
        Change::Ended(libc::WEXITSTATUS(status) as u8)
    } else if libc::WIFCONTINUED(status) {
        Change::Continued
    } else if libc::WIFSTOPPED(status) {
        Change::Stopped(libc::WSTOPSIG(status))
    } else {
        Change::Ended(128 + libc::WTERMSIG(status) as u8)
    };
    Ok((pid != 0).then_some((Pid::from_raw(pid), change)))
}
