//! The entry point, and what the kernel hands to a new process.

use std::ffi::{CStr, c_char};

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
            $crate::sys::process::exit($run(arguments.leak()))
        }
    };
}
pub(crate) use entry_point;

/// The environment exactly as it was given, including entries without `=`.
pub fn environment() -> Vec<&'static CStr> {
    // SAFETY: nothing in this program changes the environment, so this is the kernel's list.
    unsafe { strings(environ) }
}

/// The path that execve was given to start this process.
pub fn executed_path() -> Option<&'static CStr> {
    // SAFETY: AT_EXECFN is either absent (0) or the address of a C string on the initial stack.
    unsafe {
        let path = libc::getauxval(libc::AT_EXECFN) as *const c_char;
        (!path.is_null()).then(|| CStr::from_ptr(path))
    }
}

/// # Safety
/// `list` is a null-terminated array of C strings, all of which last as long as the process.
pub unsafe fn strings(list: *const *const c_char) -> Vec<&'static CStr> {
    // SAFETY: the caller's promise covers every entry up to the null, where the walk ends.
    let entry_at = |index| unsafe {
        let entry: *const c_char = *list.add(index);
        (!entry.is_null()).then(|| CStr::from_ptr(entry))
    };
    (0..).map_while(entry_at).collect()
}
