//! A bump allocator in front of malloc, which under musl would spend a fifth of our start-up
//! mapping and unmapping memory.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::{Cell, UnsafeCell};

const CAPACITY: usize = 256 * 1024;

#[repr(C)]
struct Arena {
    used: Cell<usize>,
    bytes: UnsafeCell<[u8; CAPACITY]>,
}

// SAFETY: the program never starts a thread and its signal handlers never allocate. A child that
// shares our memory runs only while we are suspended.
unsafe impl Sync for Arena {}

#[global_allocator]
static ARENA: Arena = Arena { used: Cell::new(0), bytes: UnsafeCell::new([0; CAPACITY]) };

impl Arena {
    fn base(&self) -> *mut u8 {
        self.bytes.get().cast()
    }
}

// SAFETY: a block comes from the unused end of `bytes`, aligned and in bounds, or from the system
// allocator, and its address says which of the two takes it back.
unsafe impl GlobalAlloc for Arena {
    #[inline(never)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let unused = self.base().wrapping_add(self.used.get());
        let start = self.used.get() + (unused.addr().wrapping_neg() & (layout.align() - 1));
        if start.saturating_add(layout.size()) > CAPACITY {
            // SAFETY: the caller's layout is passed on unchanged.
            return unsafe { System.alloc(layout) };
        }
        self.used.set(start + layout.size());
        self.base().wrapping_add(start)
    }

    #[inline(never)]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let start = block.addr().wrapping_sub(self.base().addr());
        if start >= CAPACITY {
            // SAFETY: a block outside the arena came from the system allocator, with this layout.
            unsafe { System.dealloc(block, layout) }
        } else if start + layout.size() == self.used.get() {
            self.used.set(start);
        }
    }
}
