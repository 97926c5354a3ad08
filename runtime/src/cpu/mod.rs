//! Runs stages as native code on the pool.

#[allow(unsafe_code)]
mod arena;
#[allow(unsafe_code)]
mod launch;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use yokedb_codegen::cranelift::{self, NativeKernel};
use yokedb_ir::memory::Reclaim;
use yokedb_ir::program::{Fill, STATUS};
use yokedb_ir::{Device, Result};

pub use arena::HostScratch;

use crate::cache::{Cache, KernelKey};
use crate::crews::Helpers;
use crate::hybrid::Rounds;
use crate::prepared::Job;
use crate::progress::Progress;
use crate::{GpuProfile, Options, Pools, Prepared};
use arena::Arena;

pub struct Cpu {
    pool: Arc<Pools>,
    pub arena: Arc<Arena>,
    kernels: Cache<KernelKey, NativeKernel>,
    pub copiers: Helpers,
    /// Whether each kernel must also compile for an Apple CPU.
    checks_for_apple: bool,
}

impl Cpu {
    pub fn new(options: &Options) -> Self {
        let kernels = Cache::new(options.pool.threads());
        let checks_for_apple = options.gpu_profile == GpuProfile::Apple && !cfg!(target_arch = "aarch64");
        Self {
            pool: options.pool.clone(),
            copiers: Helpers::default(),
            arena: Arena::new(&options.memory),
            kernels,
            checks_for_apple,
        }
    }

    pub fn pool(&self) -> &Pools {
        &self.pool
    }

    pub fn release_idle(&self) {
        self.arena.reclaim(u64::MAX);
    }

    pub fn begin(&self, buffers: usize) -> HostScratch<'_> {
        HostScratch::new(&self.arena, &self.pool, buffers)
    }

    pub fn precompile(&self, prepared: &Prepared, cancel: &AtomicBool) -> Result<()> {
        let jobs = prepared.first_jobs(Device::Cpu, &prepared.sizes());
        self.compile(&jobs, cancel, |stage, time| prepared.compile_times.lock()[stage] += time)
    }

    fn compile(&self, jobs: &[&Job], cancel: &AtomicBool, mut spend: impl FnMut(usize, Duration)) -> Result<()> {
        let keys: Vec<KernelKey> = jobs.iter().map(|job| job.key.clone()).collect();
        let checks_for_apple = self.checks_for_apple;
        let compile = move |key: &KernelKey| {
            if checks_for_apple {
                cranelift::check_for_apple(&key.kernel)?;
            }
            cranelift::compile(&key.kernel)
        };
        for (job, (native, time)) in jobs.iter().zip(self.kernels.get(&keys, cancel, compile)?) {
            let native = native?;
            job.native.get_or_init(|| native);
            spend(job.stage, time);
        }
        Ok(())
    }

    /// Runs a stage whose inputs are all on the host.
    pub fn run(&self, stage: usize, progress: &mut Progress<'_>, host: &mut HostScratch<'_>) -> Result<()> {
        let (start, compiled_before) = (Instant::now(), progress.reports[stage].compile);
        let prepared = progress.prepared;
        let schedule = &prepared.stages[stage];
        let status = host.allocate(STATUS, prepared.readable_bytes(STATUS, &progress.sizes)?, Fill::Any, stage)?;
        status[..4 * progress.counters.len()].copy_from_slice(bytemuck::cast_slice(&progress.counters));
        allocate(stage, progress, host)?;
        for repeat in &schedule.loops {
            let mut rounds = Rounds::new(repeat, progress);
            while let Some(iteration) = rounds.next(progress, |progress| progress.check_cancel())? {
                self.round(repeat.jobs.clone(), iteration, progress, host)?;
                if repeat.until.is_some_and(|until| progress.reached(until)) {
                    break;
                }
            }
        }
        host.settle();
        let report = &mut progress.reports[stage];
        report.run += start.elapsed().saturating_sub(report.compile - compiled_before);
        Ok(())
    }

    fn round(
        &self,
        jobs: std::ops::Range<usize>,
        iteration: u64,
        progress: &mut Progress<'_>,
        host: &mut HostScratch<'_>,
    ) -> Result<()> {
        let prepared = progress.prepared;
        let workgroups = |job: &Job| job.workgroups.evaluate(&progress.sizes, iteration) as u32;
        let launches: Vec<_> = jobs.map(|job| (job, workgroups(&prepared.jobs[job]))).filter(|it| it.1 > 0).collect();
        let uncompiled = launches.iter().map(|&(job, _)| &prepared.jobs[job]).filter(|job| job.native.get().is_none());
        let uncompiled: Vec<&Job> = uncompiled.collect();
        if !uncompiled.is_empty() {
            self.compile(&uncompiled, progress.cancel, |stage, time| progress.reports[stage].compile += time)?;
        }
        for (job, workgroups) in launches {
            let start = Instant::now();
            let host_error = launch::dispatch(&self.pool, &prepared.jobs[job], workgroups, iteration, progress, host)?;
            progress.check_cancel()?;
            progress.host_error = progress.host_error.take().or(host_error);
            progress.record_launch(job, workgroups, start.elapsed());
        }
        if let Some(status) = host.bytes(STATUS) {
            let counters: &mut [u8] = bytemuck::cast_slice_mut(&mut progress.counters);
            counters.copy_from_slice(&status[..counters.len()]);
        }
        Ok(())
    }
}

/// Gives a stage its scratch buffers. Where memory is short, dead buffers and generous guesses make way first.
fn allocate(stage: usize, progress: &mut Progress<'_>, host: &mut HostScratch<'_>) -> Result<()> {
    let (prepared, account) = (progress.prepared, host.account());
    let mut lengths = progress.scratch_bytes(stage)?;
    if host.cost(&lengths) > account.unused() / 2 && host.cost(&lengths) > account.available() / 2 {
        host.release(|buffer, _| prepared.is_dead(buffer, stage));
        while host.cost(&lengths) > account.available() / 8 * 7 && progress.shrink(stage)? {
            lengths = progress.scratch_bytes(stage)?;
        }
    }
    for (index, &(buffer, fill)) in prepared.stages[stage].allocations.iter().enumerate() {
        if let Err(error) = host.allocate(buffer, lengths[index], fill, stage).map(drop) {
            let (held, missing, available) = (host.held_bytes(), host.cost(&lengths[index..]), account.available());
            let is_the_limit = error.shortage().is_some() && missing > available;
            return Err(if is_the_limit { account.shortage(held + missing, held + available) } else { error });
        }
    }
    Ok(())
}
