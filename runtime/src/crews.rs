//! The threads that help with work other than a statement's own kernels, and must not queue behind those.

use std::sync::{Arc, OnceLock};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::cpu::Cpu;
use crate::workers::Crew;
use crate::{Runtime, pools, system};

/// More threads than this copy no faster.
const MAX_HELPERS: usize = 8;
/// While columns cross the bus, one core in this many copies them.
const CORES_PER_COPIER: usize = 4;

/// A pool that is started at its first use.
#[derive(Default)]
pub struct Helpers(OnceLock<Option<Arc<ThreadPool>>>);

impl Helpers {
    /// The calling thread and these, `threads` in all. Each helper first calls `start`.
    pub fn crew(&self, threads: usize, start: fn()) -> Crew {
        let threads = threads.clamp(1, MAX_HELPERS);
        let build = || {
            let builder = ThreadPoolBuilder::new().num_threads(threads - 1).start_handler(move |_| start());
            builder.thread_name(|index| format!("yokedb-helper-{index}")).build().ok().map(Arc::new)
        };
        let pool = self.0.get_or_init(|| (threads > 1).then(build).flatten()).clone();
        Crew { threads: if pool.is_some() { threads } else { 1 }, pool }
    }
}

impl Cpu {
    /// They copy for the thread that feeds the GPU, while the pool is busy.
    pub fn copiers(&self) -> Crew {
        self.copiers.crew(self.copier_threads(), || ())
    }

    pub fn copier_threads(&self) -> usize {
        (self.pool().threads() / CORES_PER_COPIER).max(1)
    }
}

impl Runtime {
    /// Lowers the calling thread's priority for good, and runs work on it that then takes only cores that are idle.
    pub fn in_background<T>(&self, work: impl FnOnce() -> T) -> T {
        system::lower_priority();
        pools::stand_aside();
        self.background.crew(self.cpu.pool().threads() / 2, system::lower_priority).during(work)
    }

    /// Runs work that copies to the GPU while a statement has every core. The calling thread is of no use to a statement
    /// afterwards.
    pub fn on_the_side<T>(&self, work: impl FnOnce() -> T) -> T {
        pools::stand_aside();
        self.cpu.copiers().during(work)
    }

    /// Runs work whose kernels leave half of the cores idle.
    pub fn giving_way<T>(&self, work: impl FnOnce() -> T) -> T {
        Crew::of(self.cpu.pool().threads().div_ceil(2)).during(work)
    }
}
