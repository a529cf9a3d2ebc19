//! An allocator with a cap of 1 GiB, and what the tests that run under it share.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

pub const CAP: isize = 1 << 30;

/// Fails any allocation that would take its thread past [`CAP`].
struct Capped;

thread_local! {
    static LIVE: Cell<isize> = const { Cell::new(0) };
    pub static PEAK: Cell<isize> = const { Cell::new(0) };
}

// SAFETY: every call goes to `System` unchanged, or reports failure with a null pointer. The
// counters have no destructor and never allocate.
unsafe impl GlobalAlloc for Capped {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let live = LIVE.get() + layout.size() as isize;
        if live > CAP {
            return std::ptr::null_mut();
        }
        LIVE.set(live);
        PEAK.set(PEAK.get().max(live));
        // SAFETY: the caller's contract is the one that `System` has.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE.set(LIVE.get() - layout.size() as isize);
        // SAFETY: as above, and `pointer` came from `System`.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Capped = Capped;

pub fn peak_mebibytes() -> isize {
    PEAK.get() >> 20
}

pub fn joined(count: usize, item: impl Fn(usize) -> String) -> String {
    Vec::from_iter((0..count).map(item)).join(",")
}
