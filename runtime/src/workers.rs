//! Spreads work over its statement's pool and the calling thread.

use std::cell::RefCell;
use std::sync::Arc;

use parking_lot::Mutex;
use rayon::ThreadPool;

use crate::Pools;

/// Large enough that handing a piece of a copy to another thread pays.
pub const PIECE_BYTES: usize = 1 << 20;

thread_local! {
    static CREW: RefCell<Option<Crew>> = const { RefCell::new(None) };
}

/// Other threads, or fewer, than a whole pool.
#[derive(Clone)]
pub struct Crew {
    /// In place of the one that the work names.
    pub pool: Option<Arc<ThreadPool>>,
    /// The most that work at once, the calling one included.
    pub threads: usize,
}

impl Crew {
    pub fn of(threads: usize) -> Self {
        Self { pool: None, threads }
    }

    /// Runs `work` with whatever this thread spreads going to the crew.
    pub fn during<T>(self, work: impl FnOnce() -> T) -> T {
        struct Restore(Option<Crew>);
        impl Drop for Restore {
            fn drop(&mut self) {
                CREW.set(self.0.take());
            }
        }
        let _outer = Restore(CREW.replace(Some(self)));
        work()
    }
}

/// A single item is handled on the spot, with no hand-off.
pub fn for_each<I: ExactSizeIterator + Send>(pools: &Pools, items: I, handle: impl Fn(I::Item) + Sync) {
    let crew = CREW.with_borrow(Clone::clone).unwrap_or_else(|| Crew::of(pools.threads()));
    let threads = items.len().min(crew.threads);
    if threads <= 1 {
        return items.for_each(handle);
    }
    let mut lease = None;
    let pool = crew.pool.as_deref().unwrap_or_else(|| lease.insert(pools.lease()));
    let items = Mutex::new(items);
    let work = || std::iter::from_fn(|| items.lock().next()).for_each(&handle);
    pool.in_place_scope(|scope| {
        (1..threads).for_each(|_| scope.spawn(|_| work()));
        work();
    });
}

pub fn copy(pool: &Pools, from: &[u8], to: &mut [u8]) {
    let pieces = to.chunks_mut(PIECE_BYTES).zip(from.chunks(PIECE_BYTES));
    for_each(pool, pieces, |(to, from)| to.copy_from_slice(from));
}
