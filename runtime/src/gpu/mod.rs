//! Runs stages on a GPU, through wgpu.
//!
//! Here a resource error means that the GPU cannot do something that the CPU may; [`blame`] names the stage.

mod adapter;
mod binding;
mod borrowed;
mod device;
#[allow(unsafe_code)]
mod import;
mod lazy;
mod memory;
#[allow(unsafe_code)]
mod pipeline;
mod session;
mod slab;
mod staging;
mod submission;
mod supply;
mod transfer;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use yokedb_ir::memory::{Account, Reclaim, Shortage};
use yokedb_ir::program::Contents;
use yokedb_ir::{Cause, Error, ErrorKind, GpuFault, GpuLimits, HostBuffer, Result, check_cancelled};

pub use adapter::{AdapterReport, adapter_reports};
pub use binding::BindGroups;
pub use lazy::LazyGpu;
pub use session::Session;
pub use staging::Landed;

use crate::cache::Cache;
use crate::prepared::Job;
use crate::progress::Progress;
use crate::{Failure, Options, Prepared};
use binding::{Layout, Pages};
use device::Device;
use memory::{Memory, Residency};
use pipeline::{Pipeline, PipelineKey};
use slab::{Piece, Purpose, SlabId};
use staging::{Ahead, Stagings};
use submission::Submitter;
use transfer::Transfers;

/// The GPU that a runtime has opened.
#[derive(Clone, Debug)]
pub struct GpuInfo {
    pub name: String,
    pub limits: GpuLimits,
    /// Whether it is a driver that runs on the CPU.
    pub software: bool,
    /// Whether its memory is its own, and not the host's.
    pub discrete: bool,
    /// Whether it reads tables where they lie, and shares its scratch buffers with the CPU.
    pub unified: bool,
    /// Its scratch buffers and resident copies.
    pub memory: Arc<Account>,
    /// What has been uploaded and downloaded since it was opened, counters and small results aside.
    pub copied_bytes: u64,
}

pub struct Gpu {
    workspace: Mutex<Workspace>,
    pipelines: Cache<PipelineKey, Pipeline>,
    residency: Residency,
    stagings: Arc<Stagings>,
    abandoned_runs: Arc<AtomicU32>,
    host: Arc<Account>,
    device: Arc<Device>,
}

/// What one run at a time may use.
struct Workspace {
    memory: Memory,
    transfers: Transfers,
    submitter: Submitter,
}

impl Workspace {
    fn make_resident(
        &mut self,
        device: &Device,
        source: &HostBuffer,
        purpose: Purpose,
        cancel: &AtomicBool,
    ) -> Result<Pages> {
        let (Self { memory, transfers, .. }, bytes) = (self, source.padded_bytes());
        let pages = memory.allocate(device, bytes.len() as u64, purpose)?;
        transfers.upload_whole(device, memory, source, &pages, cancel).inspect_err(|_| memory.free(&pages))?;
        memory.add_resident(source, None, pages.clone());
        Ok(pages)
    }
}

/// Gives the host's memory back, unless the GPU is busy.
impl Reclaim for Gpu {
    fn idle_bytes(&self) -> u64 {
        self.workspace.try_lock().map_or(0, |it| it.memory.idle_host_bytes(&self.device) + self.stagings.idle_bytes())
    }

    fn reclaim(&self, bytes: u64) {
        let Some(mut workspace) = self.workspace.try_lock() else { return };
        let goal = self.host.used().saturating_sub(bytes);
        workspace.memory.free_orphans();
        self.device.tidy();
        while !self.device.info.discrete && self.host.used() > goal && workspace.memory.make_room() {}
        if self.host.used() > goal {
            self.stagings.release();
        }
    }
}

impl Gpu {
    fn open(options: &Options) -> Result<Arc<Self>> {
        let (device, host, residency) =
            (Arc::new(Device::open(options)?), options.memory.clone(), Residency::default());
        let stagings = Stagings::new(options.pool.clone(), host.clone());
        let workspace = Mutex::new(Workspace {
            memory: Memory::new(&device, host.clone(), residency.clone()),
            transfers: Transfers::new(stagings.clone()),
            submitter: Submitter::new(&device)?,
        });
        let (pipelines, abandoned_runs) = (Cache::new(options.pool.threads()), Arc::default());
        let gpu = Arc::new(Self { workspace, pipelines, residency, stagings, abandoned_runs, host, device });
        options.memory.add_cache(Arc::<Self>::downgrade(&gpu));
        Ok(gpu)
    }

    pub fn info(&self) -> GpuInfo {
        GpuInfo { copied_bytes: self.device.copied_bytes.load(Ordering::Relaxed), ..self.device.info.clone() }
    }

    fn has_failed(&self) -> bool {
        self.device.check_present().is_err()
    }

    pub fn release_idle(&self) {
        let mut workspace = self.workspace.lock();
        while workspace.memory.make_room() {}
    }

    /// Also forgets slabs and kernels, so that even a repeated run allocates and compiles.
    pub fn inject(&self, fault: GpuFault) {
        self.release_idle();
        self.pipelines.clear();
        *self.device.injected.lock() = Some(fault);
    }

    /// If another run has the GPU, spends the wait on staging the host buffers that this program will upload whole.
    pub fn stage_ahead(&self, prepared: &Prepared) -> Option<Ahead> {
        if !self.workspace.is_locked() || prepared.host_bytes > self.device.info.memory.limit() / 2 {
            return None;
        }
        let (program, mut sources) = (prepared.program(), Vec::<&HostBuffer>::new());
        let jobs = prepared.jobs.iter().filter(|job| program.stages[job.stage].device == yokedb_ir::Device::Gpu);
        for view in jobs.flat_map(Job::views) {
            if let Contents::Host(source) = &program.buffers[view.buffer.0].contents
                && source.has_pages()
                && !self.is_resident(source)
                && sources.iter().all(|known| known.id() != source.id())
            {
                sources.push(source);
            }
        }
        (!sources.is_empty()).then(|| self.stagings.fill_ahead(&self.device, &sources))
    }

    /// Waits for the GPU to be free, and keeps it until the session is dropped.
    pub fn begin<'a>(&'a self, progress: &Progress<'a>) -> Result<Session<'a>> {
        let workspace = self.lock(progress.cancel)?;
        self.device.check_present()?;
        Ok(Session::new(self, workspace, progress))
    }

    fn lock(&self, cancel: &AtomicBool) -> Result<MutexGuard<'_, Workspace>> {
        loop {
            check_cancelled(cancel)?;
            if let Some(workspace) = self.workspace.try_lock_for(Duration::from_millis(20)) {
                return Ok(workspace);
            }
        }
    }

    /// Whether it is still at work that a cancelled run left behind.
    pub fn is_draining(&self) -> bool {
        let is_draining = || self.abandoned_runs.load(Ordering::Relaxed) > 0;
        is_draining() && {
            self.device.tidy();
            is_draining()
        }
    }

    /// Notes that no run is going to wait for what has been submitted.
    fn abandon(&self) {
        let runs = self.abandoned_runs.clone();
        runs.fetch_add(1, Ordering::Relaxed);
        self.device.queue.on_submitted_work_done(move || _ = runs.fetch_sub(1, Ordering::Relaxed));
    }

    pub fn is_resident(&self, source: &HostBuffer) -> bool {
        self.device.info.unified || self.residency.lock().contains(&source.id())
    }

    pub fn upload(&self, source: &HostBuffer, cancel: &AtomicBool) -> Result<bool> {
        let mut workspace = self.lock(cancel)?;
        workspace.memory.free_orphans();
        let (account, bytes) = (&self.device.info.memory, source.padded_bytes().len() as u64);
        if self.is_resident(source) || bytes + account.limit() / 4 > account.unused() {
            return Ok(self.is_resident(source));
        }
        let uploaded = workspace.make_resident(&self.device, source, Purpose::Ahead, cancel);
        workspace.memory.unpin();
        uploaded.map(|_| true).or_else(|error| if supply::lacks_room(&error) { Ok(false) } else { Err(error) })
    }

    /// Frees the copies of host buffers that are gone, unless the GPU is busy.
    pub fn free_orphans(&self) {
        if let Some(mut workspace) = self.workspace.try_lock() {
            workspace.memory.free_orphans();
        }
    }

    /// Compiles the kernels whose binding plans do not depend on where buffers will lie.
    pub fn precompile(&self, prepared: &Prepared, cancel: &AtomicBool) -> Result<(), Failure> {
        let (sizes, limits) = (prepared.sizes(), self.device.info.limits);
        let mut wanted = Vec::new();
        for job in prepared.first_jobs(yokedb_ir::Device::Gpu, &sizes) {
            let mut regions = Vec::new();
            for view in job.views() {
                let bytes = prepared.readable_bytes(view.buffer, &sizes)?;
                let pages = if view.window_bytes.is_some() { 1 } else { bytes.div_ceil(limits.page_bytes) };
                let writable = !matches!(prepared.program().buffers[view.buffer.0].contents, Contents::Host(_));
                let apart = Piece { slab: SlabId(regions.len() as u64), offset: 0, bytes: 0, writable };
                regions.push(Pages::from(vec![apart; pages as usize]));
            }
            if let Ok(layout) = Layout::choose(job, &regions, Piece::default(), limits) {
                wanted.push((job, layout));
            }
        }
        let wanted: Vec<_> = wanted.iter().map(|(job, layout)| (*job, layout)).collect();
        self.compile(&wanted, cancel, |stage, time| prepared.compile_times.lock()[stage] += time).map(drop)
    }

    fn compile(
        &self,
        wanted: &[(&Job, &Layout)],
        cancel: &AtomicBool,
        mut spend: impl FnMut(usize, Duration),
    ) -> Result<Vec<Arc<Pipeline>>, Failure> {
        let keys: Vec<PipelineKey> =
            wanted.iter().map(|(job, layout)| (job.key.clone(), layout.plan.clone())).collect();
        let device = self.device.clone();
        let compile = move |(key, plan): &PipelineKey| pipeline::compile(&device, &key.kernel, plan);
        let pipelines = self.pipelines.get(&keys, cancel, compile)?;
        let checked = wanted.iter().zip(pipelines).map(|((job, _), (pipeline, time))| {
            spend(job.stage, time);
            pipeline.map_err(blame(job.stage))
        });
        checked.collect()
    }
}

/// As [`blame`], for an error that moving the stage to the CPU for good would not answer.
pub fn fault_or_error(stage: usize, error: Error) -> Failure {
    if error.gpu_fault().is_some() { blame(stage)(error) } else { Failure::Error(error) }
}

/// Says what an error on the GPU means for the stage.
pub fn blame(stage: usize) -> impl Fn(Error) -> Failure {
    move |error| match error.cause.as_deref() {
        Some(&Cause::Gpu(fault)) => Failure::GpuFault { stage, fault, error },
        Some(Cause::Shortage(Shortage { device: yokedb_ir::Device::Gpu, .. })) => {
            Failure::OutOfGpuMemory { stage, error }
        }
        None if error.kind == ErrorKind::Resource => Failure::NotOnGpu { stage, reason: error.message },
        _ => Failure::Error(error),
    }
}
