//! The one heap, for Rust and for musl. musl's own allocator maps and unmaps memory so often that it would add a
//! third to our start-up time.

use std::alloc::{GlobalAlloc, Layout};

use dlmalloc::Dlmalloc;

/// # Safety
/// The caller makes one call on the heap, and keeps no reference to it. That is enough, because the
/// program has one thread and no signal handler allocates.
unsafe fn heap() -> &'static mut Dlmalloc {
    static mut HEAP: Dlmalloc = Dlmalloc::new();
    // SAFETY: the caller's promise means that there is no other reference.
    unsafe { (&raw mut HEAP).as_mut().unwrap_unchecked() }
}

/// dlmalloc, with a say in what happens when memory runs out. Rust's own answer is to abort.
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
        self.checked(unsafe { heap().malloc(layout.size(), layout.align()) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: our caller makes the same promises that dlmalloc asks for.
        unsafe { heap().free(block, layout.size(), layout.align()) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: our caller makes the same promises that dlmalloc asks for.
        self.checked(unsafe { heap().realloc(block, layout.size(), layout.align(), size) })
    }
}

/// musl lets a program replace these, and its own allocator is then not linked. Its calloc calls malloc.
#[cfg(all(target_env = "musl", not(test)))]
mod for_musl {
    use nix::errno::Errno;

    use super::heap;

    fn with_errno(block: *mut u8) -> *mut u8 {
        if block.is_null() {
            Errno::ENOMEM.set();
        }
        block
    }

    #[unsafe(no_mangle)]
    unsafe extern "C" fn malloc(size: usize) -> *mut u8 {
        // SAFETY: any size may be asked for.
        with_errno(unsafe { heap().c_malloc(size) })
    }

    #[unsafe(no_mangle)]
    unsafe extern "C" fn aligned_alloc(alignment: usize, size: usize) -> *mut u8 {
        // SAFETY: C's callers pass a power of two.
        with_errno(unsafe { heap().c_memalign(alignment, size) })
    }

    #[unsafe(no_mangle)]
    unsafe extern "C" fn realloc(block: *mut u8, size: usize) -> *mut u8 {
        // SAFETY: C's callers pass null or a live block from these functions.
        with_errno(unsafe { heap().c_realloc(block, size) })
    }

    #[unsafe(no_mangle)]
    unsafe extern "C" fn free(block: *mut u8) {
        // SAFETY: C's callers pass null or a live block from these functions.
        unsafe { heap().c_free(block) }
    }
}
