//! The entry point, and what the kernel hands to a new process.

use std::ffi::{CStr, OsStr, OsString, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

unsafe extern "C" {
    static environ: *const *const c_char;
}

/// Makes `$run` the program. It gets the arguments, and returns the exit status.
///
/// We avoid Rust's own start-up. That would ignore SIGPIPE, which the command would inherit, and it
/// aborts when a standard stream is closed and there is no /dev/null.
macro_rules! entry_point {
    ($run:path, on_allocation_failure: $on_failure:path) => {
        #[cfg_attr(not(test), global_allocator)]
        #[cfg_attr(test, allow(dead_code))]
        static ALLOCATOR: $crate::sys::allocator::Allocator =
            $crate::sys::allocator::Allocator { on_failure: $on_failure };

        #[allow(unsafe_code)]
        #[cfg_attr(not(test), unsafe(no_mangle))]
        #[cfg_attr(test, allow(dead_code))]
        extern "C" fn main(_count: std::ffi::c_int, arguments: *const *const std::ffi::c_char) -> std::ffi::c_int {
            // SAFETY: the C library passes the kernel's argument list.
            let arguments = unsafe { $crate::sys::start::strings(arguments) };
            $crate::sys::process::exit($run(&arguments))
        }
    };
}
pub(crate) use entry_point;

/// The environment exactly as it was given, including entries without `=`.
pub fn environment() -> Vec<OsString> {
    // SAFETY: nothing in this program changes the environment, so this is the kernel's list.
    unsafe { strings(environ) }
}

/// The path that execve was given to start this process.
pub fn executed_path() -> Option<PathBuf> {
    // SAFETY: AT_EXECFN is either absent (0) or the address of a C string on the initial stack.
    unsafe { string(libc::getauxval(libc::AT_EXECFN) as *const c_char) }.map(PathBuf::from)
}

/// # Safety
/// `list` is a null-terminated array of C strings.
pub unsafe fn strings(list: *const *const c_char) -> Vec<OsString> {
    // SAFETY: the caller's promise covers every entry up to the null, where the walk ends.
    (0..).map_while(|index| unsafe { string(*list.add(index)) }).collect()
}

/// # Safety
/// `text` is null or a C string.
unsafe fn string(text: *const c_char) -> Option<OsString> {
    // SAFETY: the caller's promise.
    (!text.is_null()).then(|| OsStr::from_bytes(unsafe { CStr::from_ptr(text) }.to_bytes()).to_owned())
}
