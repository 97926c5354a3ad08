//! Keeps a short run of the command line from clearing huge pages that it will not fill.
//!
//! An allocator that asks Linux for them touches several for its first few kilobytes, and more with more threads.
//! Clearing those takes longer than all else that a small query does.

use std::alloc::{GlobalAlloc, Layout};
use std::sync::atomic::{AtomicBool, Ordering};

/// A program that wants this much at once has real data.
const LARGE_BYTES: usize = 256 << 10;

static HAS_STARTED: AtomicBool = AtomicBool::new(false);
static ARE_WITHHELD: AtomicBool = AtomicBool::new(false);

/// An allocator whose process gets no transparent huge pages before its first large allocation.
pub struct LateHugePages<A>(pub A);

// SAFETY: every call is passed on unchanged, and `note` neither allocates nor unwinds.
unsafe impl<A: GlobalAlloc> GlobalAlloc for LateHugePages<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        note(layout.size());
        // SAFETY: the caller's promises are those that this needs, here and below.
        unsafe { self.0.alloc(layout) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        note(layout.size());
        // SAFETY: as above.
        unsafe { self.0.alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn realloc(&self, start: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        note(bytes);
        // SAFETY: as above.
        unsafe { self.0.realloc(start, layout, bytes) }
    }

    #[inline]
    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { self.0.dealloc(start, layout) }
    }
}

/// Ends the withholding, if there is one.
#[cold]
pub fn allow() {
    if ARE_WITHHELD.load(Ordering::Relaxed) && ARE_WITHHELD.swap(false, Ordering::Relaxed) {
        switch(0, 1);
    }
}

/// Withholds them for good, if this is the program's allocator.
pub fn forbid() {
    static ARE_FORBIDDEN: AtomicBool = AtomicBool::new(false);
    if HAS_STARTED.load(Ordering::Relaxed) && !ARE_FORBIDDEN.swap(true, Ordering::Relaxed) {
        ARE_WITHHELD.store(false, Ordering::Relaxed);
        switch(1, 0);
    }
}

#[inline]
fn note(bytes: usize) {
    if !HAS_STARTED.load(Ordering::Relaxed) {
        withhold();
    }
    if bytes >= LARGE_BYTES {
        allow();
    }
}

/// The first allocation comes before the second thread.
#[cold]
fn withhold() {
    HAS_STARTED.store(true, Ordering::Relaxed);
    ARE_WITHHELD.store(switch(1, 0), Ordering::Relaxed);
}

/// Sets the flag that disables them, unless the process inherited another value than `from`.
#[cfg(target_os = "linux")]
fn switch(to: libc::c_ulong, from: libc::c_int) -> bool {
    let unused: libc::c_ulong = 0;
    // SAFETY: both calls take only numbers, and a failure changes nothing.
    unsafe {
        libc::prctl(libc::PR_GET_THP_DISABLE, unused, unused, unused, unused) == from
            && libc::prctl(libc::PR_SET_THP_DISABLE, to, unused, unused, unused) == 0
    }
}

#[cfg(not(target_os = "linux"))]
fn switch(_to: u64, _from: i32) -> bool {
    false
}
