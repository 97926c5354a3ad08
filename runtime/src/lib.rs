//! Runs programs on the CPU and the GPU. It owns memory, devices and compiled kernels, and knows no operator.

mod cache;
mod cpu;
mod crews;
#[allow(unsafe_code)]
mod experiments;
mod gpu;
#[allow(unsafe_code)]
mod huge_pages;
mod hybrid;
mod options;
mod outcome;
#[allow(unsafe_code)]
mod pages;
mod pools;
mod prepared;
mod progress;
mod resident;
mod run;
#[allow(unsafe_code)]
mod system;
#[cfg(test)]
mod tests;
mod workers;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use yokedb_ir::program::Program;
use yokedb_ir::{Cancel, Device, Error, GpuFault, HostBuffer, Result, Target};

pub use experiments::Race;
pub use gpu::{AdapterReport, GpuInfo};
pub use huge_pages::LateHugePages;
pub use options::{GpuProfile, Inputs, Options};
pub use outcome::{DispatchReport, Failure, Outcome, StageReport, Timing};
pub use pools::Pools;
pub use prepared::Prepared;
pub use resident::set_trim;
pub use system::{cache_bytes, exit, host_memory_bytes, may_have_gpu, quiet_drivers, tighten_c_heap};

use cpu::Cpu;
use gpu::{Gpu, LazyGpu, fault_or_error};

/// Any number of threads may share it; they take turns on the GPU. Its pool's own threads must not call it.
pub struct Runtime {
    options: Options,
    cpu: Cpu,
    gpu: LazyGpu,
    background: crews::Helpers,
}

impl Runtime {
    /// Touches no GPU.
    pub fn new(options: Options) -> Self {
        Self { cpu: Cpu::new(&options), gpu: LazyGpu::new(options.clone()), background: Default::default(), options }
    }

    pub fn cpu_target(&self) -> Target {
        Target::Cpu { threads: self.options.pool.threads() as u32 }
    }

    /// Begins to open the GPU in the background, unless that has begun already. Dropping the runtime then waits for
    /// the driver; [`exit`] does not.
    pub fn start_gpu(&self) {
        self.gpu.start();
    }

    /// Whether the opening that [`Self::start_gpu`] began is still going on.
    pub fn is_opening_gpu(&self) -> bool {
        self.gpu.is_opening()
    }

    /// What [`Self::gpu`] would give, if it would not have to wait.
    pub fn gpu_if_ready(&self) -> Option<Result<GpuInfo>> {
        self.gpu.if_ready().map(|gpu| Ok(gpu?.info()))
    }

    /// Opens the GPU, or waits for it. One that has failed is opened again, with the same limits.
    pub fn gpu(&self) -> Result<GpuInfo> {
        Ok(self.gpu.get()?.info())
    }

    /// Whether the GPU is open, and could read the buffer with no upload. It waits for nothing.
    pub fn is_resident(&self, buffer: &HostBuffer) -> bool {
        matches!(self.gpu.if_ready(), Some(Ok(gpu)) if gpu.is_resident(buffer))
    }

    /// Whether the GPU is still at work that a cancelled run left behind, which another run would have to wait for.
    pub fn is_gpu_draining(&self) -> bool {
        matches!(self.gpu.if_ready(), Some(Ok(gpu)) if gpu.is_draining())
    }

    /// Makes a buffer resident ahead of its use. False if that would evict anything, or leave little for scratch.
    pub fn upload(&self, buffer: &HostBuffer, cancel: &AtomicBool) -> Result<bool> {
        self.gpu.get()?.upload(buffer, cancel)
    }

    /// For tests: makes the GPU fail in this way at its next chance, once.
    pub fn inject(&self, fault: GpuFault) -> Result<()> {
        self.gpu.get().map(|gpu| gpu.inject(fault))
    }

    /// Frees what the GPU keeps for host buffers that are gone, unless it is busy.
    pub fn free_orphans(&self) {
        if let Some(Ok(gpu)) = self.gpu.if_ready() {
            gpu.free_orphans();
        }
    }

    /// Gives the system the memory that nothing uses, if the process has nearly so much.
    pub fn keep_resident_within(&self, limit_bytes: u64) {
        resident::keep_within(limit_bytes, self.options.pool.threads(), &*self.cpu.arena);
    }

    fn gpu_for(&self, prepared: &Prepared) -> Result<Option<Arc<Gpu>>, Failure> {
        let first = prepared.program().stages.iter().position(|stage| stage.device == Device::Gpu);
        first.map(|stage| self.gpu.get().map_err(|error| fault_or_error(stage, error))).transpose()
    }

    /// Every adapter, the preferred one first.
    pub fn adapters(&self) -> Vec<AdapterReport> {
        gpu::adapter_reports(&self.options)
    }

    /// Compiles the kernels that a first run will launch, unless the thread's statement is cancelled.
    pub fn prepare(&self, program: Program) -> Result<Prepared, Failure> {
        if cfg!(debug_assertions) {
            program.verify()?;
        }
        let prepared = Prepared::new(program);
        let cancel = Cancel::current();
        self.cpu.precompile(&prepared, &cancel.0)?;
        if let Some(gpu) = self.gpu_for(&prepared)? {
            gpu.precompile(&prepared, &cancel.0)?;
        }
        Ok(prepared)
    }

    /// Runs a program that this runtime prepared, until it ends or `cancel` is set.
    pub fn run(&self, prepared: &Prepared, cancel: &AtomicBool, timing: Timing) -> Result<Outcome, Failure> {
        self.run_with(prepared, Inputs::default(), cancel, timing)
    }

    /// As [`Self::run`], for a program that has inputs.
    pub fn run_with(
        &self,
        prepared: &Prepared,
        inputs: Inputs<'_>,
        cancel: &AtomicBool,
        timing: Timing,
    ) -> Result<Outcome, Failure> {
        let run = || self.run_once(prepared, inputs, cancel, timing);
        match run() {
            // The GPU failed another run while this one waited for its turn.
            Err(Failure::Error(error)) if error.gpu_fault().is_some() => run().map_err(|failure| match failure {
                Failure::Error(error) => fault_or_error(0, error),
                failure => failure,
            }),
            outcome => outcome,
        }
    }

    fn run_once(
        &self,
        prepared: &Prepared,
        inputs: Inputs<'_>,
        cancel: &AtomicBool,
        timing: Timing,
    ) -> Result<Outcome, Failure> {
        let gpu = self.gpu_for(prepared)?;
        let gpu = gpu.as_deref();
        if gpu.is_none() {
            self.free_orphans();
        }
        let run = || run::run(&self.cpu, gpu, progress::Progress::new(prepared, inputs, cancel, timing)?);
        if gpu.is_none() || rayon::current_thread_index().is_none() {
            return run();
        }
        // A thread of another rayon pool takes up that pool's jobs whenever it waits. One of them could be a
        // second run, which would wait forever for the GPU that this one holds.
        let statement = Cancel::current();
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().spawn_scoped(scope, || statement.during(run));
            let thread = thread.map_err(|fault| Error::resource(format!("cannot start a thread: {fault}")))?;
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }
}
