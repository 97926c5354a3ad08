//! The threads and the runtime that a configuration asks for.

use std::sync::Arc;

use parking_lot::Mutex;
use yokedb_codegen::lower::Placement;
use yokedb_ir::memory::Account;
use yokedb_ir::{Device, Meter, Result, Warnings};
use yokedb_runtime::{Options, Pools, Runtime};

use super::placement::{Background, Experience};
use super::with_deep_stack;
use crate::{Config, GpuProfile};

pub struct Processors {
    pool: Arc<Pools>,
    pub runtime: Runtime,
    /// The database's host memory. The pool's threads have entered it.
    pub memory: Arc<Account>,
    pub(super) experience: Mutex<Experience>,
    pub(super) background: Background,
}

impl Processors {
    pub fn new(config: &Config) -> Result<Self> {
        Self::charging(config, Account::new(Device::Cpu, config.memory_limit_bytes()))
    }

    pub(super) fn charging(config: &Config, memory: Arc<Account>) -> Result<Self> {
        let threads = config.threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, Into::into));
        let account = memory.clone();
        let pool = Pools::new(threads, move || std::mem::forget(account.enter()))?;
        let mut options = Options::new(pool.clone());
        options.max_binding_bytes = config.gpu_binding_limit_bytes;
        options.memory = memory.clone();
        options.gpu_memory_limit = config.gpu_memory_limit;
        options.unified_memory = config.unified_memory;
        options.gpu_profile = match config.gpu_profile {
            GpuProfile::Native => yokedb_runtime::GpuProfile::Native,
            GpuProfile::Apple => yokedb_runtime::GpuProfile::Apple,
        };
        Ok(Self {
            pool,
            runtime: Runtime::new(options),
            memory,
            experience: Mutex::default(),
            background: Background::default(),
        })
    }

    /// Whether two configurations can share their processors, and with them the resident columns and kernels.
    pub(super) fn serve_both(a: &Config, b: &Config) -> bool {
        (a.threads, a.gpu_profile, a.gpu_binding_limit_bytes) == (b.threads, b.gpu_profile, b.gpu_binding_limit_bytes)
            && (a.gpu_memory_limit, a.unified_memory) == (b.gpu_memory_limit, b.unified_memory)
    }

    /// Runs work that calls storage, which spreads over the pool of the calling thread: here the statement's. A worker that
    /// waits picks up the statement's other work, so this must neither take a lock of the engine nor call the runtime.
    pub(super) fn in_pool<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let (warnings, meter) = (Warnings::current(), Meter::current());
        self.pool.install(|| warnings.during(|| meter.during(work)))
    }

    /// As [`Self::in_pool`], for a recursive pass.
    pub(super) fn pass<T: Send>(&self, pass: impl FnOnce() -> T + Send) -> T {
        self.in_pool(|| with_deep_stack(pass))
    }

    /// Work that frees and allocates much calls this between its steps.
    pub(super) fn keep_resident_within_limit(&self) {
        self.runtime.keep_resident_within(self.memory.limit());
    }

    pub(super) fn threads(&self) -> usize {
        self.pool.threads()
    }

    pub(super) fn on_cpu(&self, reason: &str) -> Placement {
        Placement { target: self.runtime.cpu_target(), reason: reason.to_owned() }
    }
}
