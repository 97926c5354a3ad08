//! The command's allocator: mimalloc, which is quick, and the system's for large blocks once memory is short.
//!
//! mimalloc keeps megabytes for each thread and each size of block, and one live block holds on to all its neighbours.
//! The C library can give back any free page.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering};

use mimalloc::MiMalloc;
use yokedb_runtime::LateHugePages;

const LARGE_BYTES: usize = 8 << 10;

#[global_allocator]
static ALLOCATOR: LateHugePages<Thrifty> = LateHugePages(Thrifty);

static IS_SHORT: AtomicBool = AtomicBool::new(false);

// SAFETY: these are mimalloc's own signatures. Any thread may call them at any time, and the second only looks an
// address up.
unsafe extern "C" {
    safe fn mi_collect(force: bool);
    safe fn mi_is_in_heap_region(address: *const c_void) -> bool;
}

/// Gives free memory back to the system, and keeps less of it from now on.
pub fn trim() {
    if !IS_SHORT.swap(true, Ordering::Relaxed) {
        yokedb_runtime::tighten_c_heap();
    }
    mi_collect(true);
}

struct Thrifty;

#[inline]
fn is_for_system(bytes: usize) -> bool {
    bytes >= LARGE_BYTES && IS_SHORT.load(Ordering::Relaxed)
}

/// Whoever has one of the system's blocks has also seen the flag, since its allocation came after that.
#[inline]
fn is_from_system(start: *mut u8, layout: Layout) -> bool {
    is_for_system(layout.size()) && !mi_is_in_heap_region(start.cast())
}

// SAFETY: each call is passed on unchanged, and a block goes back to the allocator that it came from.
unsafe impl GlobalAlloc for Thrifty {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are those that these need, here and below.
        unsafe { if is_for_system(layout.size()) { System.alloc(layout) } else { MiMalloc.alloc(layout) } }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        unsafe {
            if is_for_system(layout.size()) { System.alloc_zeroed(layout) } else { MiMalloc.alloc_zeroed(layout) }
        }
    }

    #[inline]
    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe {
            if is_from_system(start, layout) { System.dealloc(start, layout) } else { MiMalloc.dealloc(start, layout) }
        }
    }

    #[inline]
    unsafe fn realloc(&self, start: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: as above. The caller also promises that `bytes` makes a valid layout, and both blocks have at least
        // the bytes that are copied.
        unsafe {
            match (is_from_system(start, layout), is_for_system(bytes)) {
                (false, false) => MiMalloc.realloc(start, layout, bytes),
                (true, true) => System.realloc(start, layout, bytes),
                _ => {
                    let moved = self.alloc(Layout::from_size_align_unchecked(bytes, layout.align()));
                    if !moved.is_null() {
                        moved.copy_from_nonoverlapping(start, bytes.min(layout.size()));
                        self.dealloc(start, layout);
                    }
                    moved
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_keeps_its_bytes_as_it_moves_between_the_allocators() {
        let is_mimallocs = |block: &Vec<u8>| mi_is_in_heap_region(block.as_ptr().cast());
        let mut block: Vec<u8> = (0..=255).cycle().take(2 * LARGE_BYTES).collect();
        assert!(is_mimallocs(&block));
        trim();
        for (room, len) in
            [(4 * LARGE_BYTES, LARGE_BYTES), (64 * LARGE_BYTES, LARGE_BYTES), (300, 300), (LARGE_BYTES, 300)]
        {
            block.truncate(len);
            block.shrink_to(room);
            block.reserve_exact(room - len);
            assert_eq!(is_mimallocs(&block), room < LARGE_BYTES);
            assert!(block.iter().copied().eq((0..=255).cycle().take(len)));
        }
    }
}
