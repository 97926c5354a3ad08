//! Memory that has been freed, but that the allocator keeps and the system still counts.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use yokedb_ir::memory::Reclaim;

use crate::{huge_pages, system};

/// Less than this is not worth the page faults of taking it again.
const MIN_GROWTH_BYTES: u64 = 16 << 20;

/// With huge pages an allocator holds about half of this for each thread, however little is in use.
const ROOMY_THREAD_BYTES: u64 = 56 << 20;

static TRIM: OnceLock<fn()> = OnceLock::new();

/// Says how the program's allocator gives free memory back to the system, beside the C library's.
pub fn set_trim(trim: fn()) {
    _ = TRIM.set(trim);
}

/// Gives free memory back if the process is near a limit, and has grown since the last time.
pub(crate) fn keep_within(limit: u64, threads: usize, arena: &dyn Reclaim) {
    static LEAST_BYTES: AtomicU64 = AtomicU64::new(0);
    if limit < ROOMY_THREAD_BYTES * threads as u64 {
        huge_pages::forbid();
    }
    let Some(resident) = system::resident_bytes() else { return };
    let least = LEAST_BYTES.fetch_min(resident, Ordering::Relaxed);
    let near = limit / 8 * 7;
    if resident < near || resident < least.saturating_add(MIN_GROWTH_BYTES.max(limit / 16)) {
        return;
    }
    TRIM.get().inspect(|trim| trim());
    system::trim_c_heap();
    arena.reclaim(system::resident_bytes().unwrap_or(0).saturating_sub(near));
    LEAST_BYTES.store(system::resident_bytes().unwrap_or(0), Ordering::Relaxed);
}
