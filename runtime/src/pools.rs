//! Threads for statements: a pool for each that is at work, so that none waits in a queue behind another.
//!
//! The system shares the cores among the pools. One statement at a time, as is usual, only ever uses the first.

use std::cell::Cell;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rayon::{ThreadPool, ThreadPoolBuilder};
use yokedb_ir::{Cancel, CancelRelay, Error, Result};

const STACK_BYTES: usize = 16 << 20;
/// Any more have only this fraction of the threads, since that many statements keep the cores busy anyway.
const FULL_POOLS: usize = 4;

thread_local! {
    static STANDS_ASIDE: Cell<bool> = const { Cell::new(false) };
}

pub struct Pools {
    threads: usize,
    start: Arc<dyn Fn() + Send + Sync>,
    seats: Mutex<Vec<Seat>>,
}

struct Seat {
    pool: Arc<ThreadPool>,
    relay: CancelRelay,
    /// The statement that has it, or had it last, and its leases.
    statement: u64,
    leases: usize,
}

/// While it lasts, the pool works for one statement, and its threads have that statement's [`Cancel`].
pub struct Lease<'a> {
    pools: &'a Pools,
    seat: usize,
    pool: Arc<ThreadPool>,
}

impl Pools {
    /// Each thread first calls `start`.
    pub fn new(threads: usize, start: impl Fn() + Send + Sync + 'static) -> Result<Arc<Self>> {
        let pools = Self { threads, start: Arc::new(start), seats: Mutex::default() };
        let first = pools.seat(threads)?;
        pools.seats.lock().push(first);
        Ok(Arc::new(pools))
    }

    /// The most that work on one statement.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Runs work that spreads over the pool of its thread. It must not wait for another statement.
    pub fn install<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        if STANDS_ASIDE.get() { work() } else { self.lease().install(work) }
    }

    /// The pool of this thread's statement. Only if the system refuses more threads does it wait for one.
    pub(crate) fn lease(&self) -> Lease<'_> {
        let cancel = Cancel::current();
        loop {
            let mut seats = self.seats.lock();
            let own = seats.iter().position(|seat| seat.leases > 0 && seat.statement == cancel.statement());
            let found = own.or_else(|| seats.iter().position(|seat| seat.leases == 0)).or_else(|| {
                let threads = if seats.len() < FULL_POOLS { self.threads } else { self.threads.div_ceil(FULL_POOLS) };
                seats.push(self.seat(threads).ok()?);
                Some(seats.len() - 1)
            });
            if let Some(index) = found {
                let seat = &mut seats[index];
                if std::mem::replace(&mut seat.statement, cancel.statement()) != cancel.statement() {
                    seat.relay.pass_on(cancel);
                }
                seat.leases += 1;
                return Lease { pools: self, seat: index, pool: seat.pool.clone() };
            }
            drop(seats);
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    fn seat(&self, threads: usize) -> Result<Seat> {
        let (relay, start) = (CancelRelay::default(), self.start.clone());
        let followed = relay.clone();
        let builder = ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK_BYTES).start_handler(move |_| {
            followed.follow();
            start();
        });
        let pool = builder.thread_name(|index| format!("yokedb-{index}")).build();
        let pool = pool.map_err(|error| Error::resource(format!("cannot start {threads} threads: {error}")))?;
        Ok(Seat { pool: Arc::new(pool), relay, statement: u64::MAX, leases: 0 })
    }
}

/// From now on the calling thread does by itself what it would install. It then takes no pool from a statement, and
/// starts none, whose threads would inherit its priority.
pub(crate) fn stand_aside() {
    STANDS_ASIDE.set(true);
}

impl std::fmt::Debug for Pools {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Pools").field("threads", &self.threads).finish_non_exhaustive()
    }
}

impl Deref for Lease<'_> {
    type Target = ThreadPool;

    fn deref(&self) -> &ThreadPool {
        &self.pool
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        self.pools.seats.lock()[self.seat].leases -= 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_statement_has_a_pool_whose_threads_see_its_cancellation() {
        let (pools, flag) = (Pools::new(2, || ()).unwrap(), Arc::default());
        let [first, twin, other] = [Cancel::new(Arc::clone(&flag)), Cancel::new(flag), Cancel::default()];
        let leases = [&first, &first, &twin, &other].map(|cancel| cancel.during(|| pools.lease()));
        assert_eq!(leases.each_ref().map(|lease| lease.seat), [0, 0, 1, 2]);
        first.set();
        let seen = |lease: &Lease| lease.broadcast(|_| Cancel::check_current().is_err());
        assert_eq!(leases.each_ref().map(seen), [[true; 2], [true; 2], [true; 2], [false; 2]]);
        drop(leases);
        let next = pools.lease();
        assert_eq!((next.seat, seen(&next)), (0, vec![false; 2]));
    }
}
