//! The entry point, and what the kernel hands to a new process.

use std::ffi::{CStr, c_char, c_int};

unsafe extern "C" {
    static environ: *const *const c_char;
}

/// Rust's own start-up would ignore SIGPIPE, which the command would inherit, and would abort
/// when a standard stream is closed and there is no /dev/null.
#[cfg_attr(not(test), unsafe(no_mangle))]
#[cfg_attr(test, allow(dead_code))]
extern "C" fn main(_count: c_int, arguments: *const *const c_char) -> c_int {
    // SAFETY: the C library passes the kernel's argument list.
    super::process::exit(crate::run(unsafe { strings(arguments) }.collect::<Vec<_>>().leak()))
}

/// The environment exactly as it was given, entries without `=` included.
pub fn environment() -> impl Iterator<Item = &'static CStr> {
    // SAFETY: nothing in this program changes the environment, so this is the kernel's list.
    unsafe { strings(environ) }
}

/// The value of an environment variable. An empty one is `Some`.
pub fn variable(name: &str) -> Option<&'static CStr> {
    environment().find_map(|entry| {
        let value = entry.to_bytes_with_nul().strip_prefix(name.as_bytes())?.strip_prefix(b"=")?;
        CStr::from_bytes_with_nul(value).ok()
    })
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
unsafe fn strings(list: *const *const c_char) -> impl Iterator<Item = &'static CStr> {
    // SAFETY: the caller's promise covers every entry up to the null, where the walk ends.
    (0..).map_while(move |index| unsafe {
        let entry = *list.add(index);
        (!entry.is_null()).then(|| CStr::from_ptr(entry))
    })
}
