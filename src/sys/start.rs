//! The entry point, the heap, and what the kernel hands to a new process.

use std::alloc::{GlobalAlloc, Layout};
use std::ffi::{CStr, OsStr, OsString, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use dlmalloc::GlobalDlmalloc;

unsafe extern "C" {
    static environ: *const *const c_char;
}

/// Makes `$run` the program. It gets the arguments, and returns the exit status.
///
/// We avoid Rust's own start-up. That would ignore SIGPIPE, which the command would inherit, and it
/// aborts when a standard stream is closed and there is no /dev/null.
#[doc(hidden)]
#[macro_export]
macro_rules! entry_point {
    ($run:path) => {
        #[global_allocator]
        static ALLOCATOR: $crate::start::Allocator =
            $crate::start::Allocator { on_failure: $crate::on_allocation_failure };

        #[allow(unsafe_code)]
        #[unsafe(no_mangle)]
        extern "C" fn main(_count: std::ffi::c_int, arguments: *const *const std::ffi::c_char) -> std::ffi::c_int {
            // SAFETY: the C library passes the kernel's argument list.
            unsafe { $crate::start::enter(arguments, $run) }
        }
    };
}

/// # Safety
/// `arguments` is a null-terminated array of C strings.
pub unsafe fn enter(arguments: *const *const c_char, run: fn(&[OsString]) -> u8) -> ! {
    // SAFETY: the caller's promise.
    super::process::exit(run(&unsafe { strings(arguments) }))
}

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
unsafe fn strings(list: *const *const c_char) -> Vec<OsString> {
    // SAFETY: the caller's promise covers every entry up to the null, where the walk ends.
    (0..).map_while(|index| unsafe { string(*list.add(index)) }).collect()
}

/// # Safety
/// `text` is null or a C string.
unsafe fn string(text: *const c_char) -> Option<OsString> {
    // SAFETY: the caller's promise.
    (!text.is_null()).then(|| OsStr::from_bytes(unsafe { CStr::from_ptr(text) }.to_bytes()).to_owned())
}

/// dlmalloc, with a say in what happens when memory runs out. Rust's own answer is to abort.
/// musl's own allocator maps and unmaps memory so often that it would add a third to our start-up time.
pub struct Allocator {
    pub on_failure: fn() -> !,
}

impl Allocator {
    fn checked(&self, block: *mut u8) -> *mut u8 {
        if block.is_null() { (self.on_failure)() } else { block }
    }
}

// SAFETY: every call goes to dlmalloc unchanged, and `on_failure` cannot unwind, because a panic ends the process.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: our caller makes the same promises that dlmalloc asks for.
        self.checked(unsafe { GlobalDlmalloc.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: our caller makes the same promises that dlmalloc asks for.
        self.checked(unsafe { GlobalDlmalloc.alloc_zeroed(layout) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: our caller makes the same promises that dlmalloc asks for.
        unsafe { GlobalDlmalloc.dealloc(block, layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: our caller makes the same promises that dlmalloc asks for.
        self.checked(unsafe { GlobalDlmalloc.realloc(block, layout, size) })
    }
}

/// musl lets a program replace these. With them, musl and std's own bookkeeping use the one heap too, so running
/// out of memory ends the same way everywhere. musl's calloc calls malloc.
#[cfg(all(target_env = "musl", not(test)))]
mod for_musl {
    use std::alloc::{self, Layout};
    use std::ptr::null_mut;

    /// C does not say how large a block is when it frees one. So its layout stands before it, in this many bytes.
    const HEADER: usize = 16;

    #[unsafe(no_mangle)]
    extern "C" fn malloc(size: usize) -> *mut u8 {
        let Ok(layout) = Layout::from_size_align(size.saturating_add(HEADER), HEADER) else { return null_mut() };
        // SAFETY: our allocator never returns null, and the block is large and aligned enough for a layout.
        unsafe {
            let start = alloc::alloc(layout);
            start.cast::<Layout>().write(layout);
            start.add(HEADER)
        }
    }

    #[unsafe(no_mangle)]
    extern "C" fn aligned_alloc(alignment: usize, size: usize) -> *mut u8 {
        if alignment <= HEADER { malloc(size) } else { null_mut() }
    }

    #[unsafe(no_mangle)]
    unsafe extern "C" fn realloc(block: *mut u8, size: usize) -> *mut u8 {
        let new = malloc(size);
        if !block.is_null() && !new.is_null() {
            // SAFETY: C's callers pass a live block from `malloc`, and no more is copied than either block holds.
            unsafe {
                new.copy_from(block, size.min(block.sub(HEADER).cast::<Layout>().read().size() - HEADER));
                free(block);
            }
        }
        new
    }

    #[unsafe(no_mangle)]
    unsafe extern "C" fn free(block: *mut u8) {
        if !block.is_null() {
            // SAFETY: C's callers pass a live block from `malloc`.
            unsafe { alloc::dealloc(block.sub(HEADER), block.sub(HEADER).cast::<Layout>().read()) }
        }
    }
}
