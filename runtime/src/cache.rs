//! Compiled kernels, kept between queries and compiled in parallel.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash, Hasher};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use yokedb_codegen::naga::STACK_BYTES;
use yokedb_ir::kernel::Kernel;
use yokedb_ir::{Error, Result, check_cancelled};

/// Past this many kernels, the half that was used least recently is dropped.
const CAPACITY: usize = 1024;
const CANCEL_PERIOD: Duration = Duration::from_millis(10);

/// A kernel's IR, hashed once.
#[derive(Clone, PartialEq, Eq)]
pub struct KernelKey {
    hash: u64,
    pub kernel: Arc<Kernel>,
}

impl KernelKey {
    pub fn new(kernel: &Arc<Kernel>) -> Self {
        Self { hash: BuildHasherDefault::<DefaultHasher>::new().hash_one(kernel), kernel: kernel.clone() }
    }
}

impl Hash for KernelKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.hash.hash(state);
    }
}

/// Threads that want one kernel at once wait for whichever came first.
type Slot<V> = Arc<OnceLock<Result<Arc<V>>>>;

/// A kernel, and its share of the time spent compiling.
type Found<V> = (Result<Arc<V>>, Duration);

pub struct Cache<K, V> {
    threads: usize,
    slots: Mutex<HashMap<K, (Slot<V>, Instant)>>,
    /// Threads that a cancelled query left in a compiler.
    stragglers: Mutex<Vec<JoinHandle<()>>>,
}

impl<K: Clone + Eq + Hash + Send + 'static, V: Send + Sync + 'static> Cache<K, V> {
    pub fn new(threads: usize) -> Self {
        Self { threads, slots: Mutex::default(), stragglers: Mutex::default() }
    }

    /// Gives each key's kernel. After a cancellation, those that were begun are finished in the background.
    pub fn get(
        &self,
        keys: &[K],
        cancel: &AtomicBool,
        compile: impl Fn(&K) -> Result<V> + Send + Sync + 'static,
    ) -> Result<Vec<Found<V>>> {
        let start = Instant::now();
        let slots = self.slots_of(keys, start);
        let missing: Vec<usize> = (0..keys.len()).filter(|&index| slots[index].get().is_none()).collect();
        let fill = Arc::new(move |(key, slot): &(K, Slot<V>)| {
            let compile = AssertUnwindSafe(|| compile(key).map(Arc::new));
            let guarded = || catch_unwind(compile).unwrap_or_else(|_| Err(Error::internal("a kernel compiler failed")));
            slot.get_or_init(guarded).clone()
        });
        let job = |index: usize| (keys[index].clone(), slots[index].clone());
        let filling = fill.clone();
        self.on_large_stacks(missing.iter().map(|&index| job(index)).collect(), cancel, move |job| drop(filling(job)))?;

        let mut kernels: Vec<_> = (0..keys.len()).map(|index| (fill(&job(index)), Duration::ZERO)).collect();
        let share = start.elapsed() / missing.len().max(1) as u32;
        missing.iter().for_each(|&index| kernels[index].1 = share);
        Ok(kernels)
    }

    pub fn clear(&self) {
        self.slots.lock().clear();
    }

    fn slots_of(&self, keys: &[K], now: Instant) -> Vec<Slot<V>> {
        let mut slots = self.slots.lock();
        if slots.len() > CAPACITY {
            let mut times: Vec<Instant> = slots.values().map(|&(_, used)| used).collect();
            let median = *times.select_nth_unstable(slots.len() / 2).1;
            slots.retain(|_, &mut (_, used)| used > median);
        }
        let slot_of = |key: &K| {
            let (slot, used) = slots.entry(key.clone()).or_insert_with(|| (Slot::default(), now));
            // A driver's refusal may pass.
            if matches!(slot.get(), Some(Err(error)) if error.cause.is_some()) {
                *slot = Slot::default();
            }
            *used = now;
            slot.clone()
        };
        keys.iter().map(slot_of).collect()
    }

    /// The pool is no place for this: its stacks are small, and a slow driver would hold up other queries. If no
    /// thread can be started, nothing is done.
    fn on_large_stacks<J: Send + 'static>(
        &self,
        jobs: VecDeque<J>,
        cancel: &AtomicBool,
        handle: impl Fn(&J) + Clone + Send + 'static,
    ) -> Result<()> {
        let (threads, queue, (busy, all_done)) =
            (jobs.len().min(self.threads), Arc::new(Mutex::new(jobs)), channel::<()>());
        let spawn = |_| {
            let (queue, handle, busy) = (queue.clone(), handle.clone(), busy.clone());
            let work = move || {
                std::iter::from_fn(|| queue.lock().pop_front()).for_each(|job| handle(&job));
                drop((handle, busy));
            };
            std::thread::Builder::new().name("yokedb-compile".into()).stack_size(STACK_BYTES).spawn(work).ok()
        };
        let threads: Vec<_> = (0..threads).map_while(spawn).collect();
        drop(busy);
        while all_done.recv_timeout(CANCEL_PERIOD) == Err(RecvTimeoutError::Timeout) {
            if let Err(cancelled) = check_cancelled(cancel) {
                queue.lock().clear();
                let mut stragglers = self.stragglers.lock();
                stragglers.retain(|thread| !thread.is_finished());
                stragglers.extend(threads);
                return Err(cancelled);
            }
        }
        Ok(())
    }
}

impl<K, V> Drop for Cache<K, V> {
    /// A process that ends while a driver is compiling can crash in the driver's exit handlers.
    fn drop(&mut self) {
        self.stragglers.get_mut().drain(..).for_each(|thread| _ = thread.join());
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::Ordering;

    use super::*;

    #[test]
    fn old_kernels_are_freed_and_one_in_use_stays() {
        let (cache, alive) = (Cache::new(1), Arc::new(()));
        let get = |keys: &[usize]| {
            let alive = alive.clone();
            cache.get(keys, &AtomicBool::new(false), move |_| Ok(alive.clone())).unwrap().remove(0).0.unwrap()
        };
        let first = get(&[0]);
        for batch in Vec::from_iter(1..5 * CAPACITY).chunks(64) {
            get(batch);
            assert!(Arc::ptr_eq(&get(&[0]), &first) && Arc::strong_count(&alive) <= CAPACITY + 70);
        }
    }

    #[test]
    fn a_cancellation_does_not_wait_for_the_compiler() {
        static CANCEL: AtomicBool = AtomicBool::new(false);
        let (cache, gate) = (Cache::new(1), Arc::new(std::sync::Barrier::new(2)));
        let waiting = gate.clone();
        let slow = move |_: &u8| {
            CANCEL.store(true, Ordering::Relaxed);
            waiting.wait();
            Ok(7)
        };
        assert!(cache.get(&[0, 1], &CANCEL, slow).is_err());
        gate.wait();
        let kernels = cache.get(&[0, 1], &AtomicBool::new(false), |_| Ok(8)).unwrap();
        assert_eq!(Vec::from_iter(kernels.into_iter().map(|(kernel, _)| *kernel.unwrap())), [7, 8]);
    }
}
