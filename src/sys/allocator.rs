//! The heap. musl's own allocator maps and unmaps memory so often that it would add a third to our start-up time.

use std::alloc::{GlobalAlloc, Layout};

use dlmalloc::GlobalDlmalloc;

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
