//! A static arena in front of malloc, which under musl would spend a fifth of our start-up mapping
//! and unmapping memory. Freed blocks are reused, so memory stays flat however long we run.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::{Cell, UnsafeCell};
use std::ptr::null_mut;

const CAPACITY: usize = 512 * 1024;
/// Also the alignment of every block.
const SMALLEST_BLOCK: usize = 16;

#[repr(C, align(16))]
struct Bytes([u8; CAPACITY]);

#[repr(C)]
struct Arena {
    /// For each power of two, a list of the free blocks of that size, linked through their first word.
    free: [Cell<*mut u8>; usize::BITS as usize],
    used: Cell<usize>,
    bytes: UnsafeCell<Bytes>,
}

// SAFETY: the program never starts a thread and its signal handlers never allocate. A child that
// shares our memory runs only while we are suspended.
unsafe impl Sync for Arena {}

#[global_allocator]
static ARENA: Arena = Arena {
    free: [const { Cell::new(null_mut()) }; _],
    used: Cell::new(0),
    bytes: UnsafeCell::new(Bytes([0; CAPACITY])),
};

impl Arena {
    fn base(&self) -> *mut u8 {
        self.bytes.get().cast()
    }

    /// The size of the block that serves this layout, and the list of free ones.
    fn class_of(&self, layout: Layout) -> (usize, &Cell<*mut u8>) {
        let size = layout.size().max(SMALLEST_BLOCK).next_power_of_two();
        (size, &self.free[size.ilog2() as usize])
    }
}

// SAFETY: a block is a freed one of the same size, or new from the unused end of `bytes`, or from
// the system allocator, and its address says which of the two allocators takes it back.
unsafe impl GlobalAlloc for Arena {
    #[inline(never)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let (size, free) = self.class_of(layout);
        if layout.align() > SMALLEST_BLOCK || (free.get().is_null() && size > CAPACITY - self.used.get()) {
            // SAFETY: the caller's layout is passed on unchanged.
            unsafe { System.alloc(layout) }
        } else if free.get().is_null() {
            self.base().wrapping_add(self.used.replace(self.used.get() + size))
        } else {
            // SAFETY: `dealloc` stored the next link in this block.
            free.replace(unsafe { free.get().cast::<*mut u8>().read() })
        }
    }

    #[inline(never)]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if block.addr().wrapping_sub(self.base().addr()) < CAPACITY {
            // SAFETY: the block is ours again, and is aligned and large enough for a pointer.
            unsafe { block.cast::<*mut u8>().write(self.class_of(layout).1.replace(block)) }
        } else {
            // SAFETY: a block outside the arena came from the system allocator, with this layout.
            unsafe { System.dealloc(block, layout) }
        }
    }
}
