//! One run's use of the GPU: where its buffers lie, and its stages gathered into as few submissions as possible.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;
use yokedb_codegen::naga::report_params;
use yokedb_ir::program::{BufferId, Count, Counter, Fill, STATUS};
use yokedb_ir::{Error, GpuFault, Result};

use super::staging::{Ahead, Landed};
use super::submission::{Batch, Launch, PREFETCH_BYTES, has_timestamps};
use super::supply::Slot;
use super::{Gpu, Pages, Piece, Purpose, Workspace, blame};
use crate::cpu::HostScratch;
use crate::hybrid::Rounds;
use crate::pages::Mapping;
use crate::progress::{Progress, Stop};
use crate::{Failure, Timing, workers};

/// How much is fetched early from a yield with room for far more, since that room is often mostly unused.
const PREFIX_BYTES: u64 = 64 << 10;
/// A match in a join takes as long as reading this much.
const MATCH_BYTES: u64 = 4;

pub struct Session<'a> {
    pub(crate) gpu: &'a Gpu,
    pub(super) workspace: MutexGuard<'a, Workspace>,
    pub(super) cancel: &'a AtomicBool,
    /// Each buffer's pages, and the stage that placed it.
    pub(super) placed: Vec<Option<(Pages, usize)>>,
    pub(super) slots: Vec<Slot>,
    /// The buffers that the CPU reads in place, and the CPU's blocks that the GPU does.
    pub(super) lent: Vec<BufferId>,
    pub(super) borrowed: Vec<Arc<Mapping>>,
    /// At least as much as its scratch buffers take.
    pub(super) scratch_bytes: u64,
    batch: Batch,
    /// Launches in the queue that have not been seen to end.
    sent: Vec<Launch>,
    /// The first stage that has not been seen to succeed.
    pub(super) unjudged: usize,
    /// The first words of each yield, from the program's last submission.
    prefetched: Vec<Vec<u32>>,
}

impl<'a> Session<'a> {
    pub(super) fn new(gpu: &'a Gpu, mut workspace: MutexGuard<'a, Workspace>, progress: &Progress<'a>) -> Self {
        workspace.memory.evict_orphans();
        Self {
            gpu,
            workspace,
            cancel: progress.cancel,
            placed: vec![None; progress.prepared.program().buffers.len()],
            slots: Vec::new(),
            lent: Vec::new(),
            borrowed: Vec::new(),
            scratch_bytes: 0,
            batch: Batch::default(),
            sent: Vec::new(),
            unjudged: 0,
            prefetched: Vec::new(),
        }
    }

    pub fn run(
        &mut self,
        stages: Range<usize>,
        progress: &mut Progress<'_>,
        host: &HostScratch<'_>,
    ) -> Result<(), Stop> {
        let prepared = progress.prepared;
        self.unjudged = stages.start;
        self.provide_counters(stages.start, progress).map_err(blame(stages.start))?;
        let one_at_a_time = progress.timing == Timing::Dispatches && !has_timestamps(&self.gpu.device);
        for stage in stages.clone() {
            self.allocate_stage(stage, progress)?;
            for repeat in &prepared.stages[stage].loops {
                let mut rounds = Rounds::new(repeat, progress);
                while let Some(iteration) = rounds.next(progress, |progress| self.submit(stage, progress))? {
                    if let Some(until) = repeat.until.filter(|_| iteration > 0) {
                        self.submit(stage, progress)?;
                        if progress.reached(until) {
                            break;
                        }
                    }
                    for job in repeat.jobs.clone() {
                        if self.batch.is_full(&self.gpu.device) || (one_at_a_time && !self.batch.launches.is_empty()) {
                            self.submit(stage, progress)?;
                        }
                        self.launch(job, iteration, progress, host).map_err(blame(stage))?;
                    }
                }
            }
        }
        self.submit(stages.end, progress)
    }

    fn provide_counters(&mut self, stage: usize, progress: &Progress<'_>) -> Result<()> {
        if self.placed[STATUS.0].is_none() {
            let bytes = progress.prepared.readable_bytes(STATUS, &progress.sizes)?;
            if progress.counters.iter().all(|&counter| counter == 0) {
                return self.allocate(STATUS, bytes, Fill::Zeros, stage).map(drop);
            }
            self.allocate(STATUS, bytes, Fill::Any, stage)?;
        }
        self.upload(bytemuck::cast_slice(&progress.counters), &self.pages(STATUS)?)
    }

    pub(super) fn allocate(&mut self, buffer: BufferId, bytes: u64, fill: Fill, stage: usize) -> Result<Pages> {
        let pages = self.workspace.memory.allocate(&self.gpu.device, bytes, Purpose::Scratch(fill))?;
        if fill == Fill::Zeros {
            pages.iter().for_each(|&page| self.batch.clear(page));
        }
        self.placed[buffer.0] = Some((pages.clone(), stage));
        Ok(pages)
    }

    fn launch(
        &mut self,
        index: usize,
        iteration: u64,
        progress: &mut Progress<'_>,
        host: &HostScratch<'_>,
    ) -> Result<()> {
        let prepared = progress.prepared;
        let job = &prepared.jobs[index];
        let workgroups = job.workgroups.evaluate(&progress.sizes, iteration) as u32;
        if workgroups == 0 {
            return Ok(());
        }
        let limits = self.gpu.device.info.limits;
        if job.views().any(|view| view.window_bytes > Some(limits.page_bytes)) {
            return Err(Error::internal("a window is longer than a page"));
        }
        let regions = self.regions(job, iteration, progress, host)?;
        let (mut work_bytes, mut window) = (MATCH_BYTES.saturating_mul(job.arguments.matches).min(u64::MAX >> 16), 0);
        for (view, pages) in job.views().zip(&regions) {
            work_bytes += pages.iter().map(|page| page.bytes).sum::<u64>().min(view.window_bytes.unwrap_or(u64::MAX));
            if view.window_bytes.is_some() {
                window = iteration;
            }
        }
        let bound = prepared.bind_groups.lock().bind((index, window), job, regions, self.pages(STATUS)?[0], limits)?;
        let mut params = job.params(&progress.sizes, iteration)?;
        params.extend(report_params(job.stage).iter().chain(&bound.layout.bases));
        self.batch.launch(index, workgroups, bound, &params, work_bytes);
        Ok(())
    }

    /// Puts the batch in the queue, and leaves its judging to the next submission.
    pub(super) fn send(&mut self, progress: &mut Progress<'_>) -> Result<()> {
        if self.batch.launches.is_empty() {
            return Ok(());
        }
        let mut batch = std::mem::take(&mut self.batch);
        self.create_bind_groups(&batch, progress).map_err(Failure::into_error)?;
        let Workspace { memory, submitter, .. } = &mut *self.workspace;
        let sent = submitter.send(&self.gpu.device, memory, &batch);
        self.sent.append(&mut batch.launches);
        sent
    }

    /// Runs the batch, which completes every stage before `unfinished`, and judges those.
    pub(super) fn submit(&mut self, unfinished: usize, progress: &mut Progress<'_>) -> Result<(), Stop> {
        progress.check_cancel()?;
        let mut batch = std::mem::take(&mut self.batch);
        self.create_bind_groups(&batch, progress)?;
        let (start, first, device) = (Instant::now(), self.unjudged, &self.gpu.device);
        let mut reads = vec![Piece { bytes: 4 * progress.counters.len() as u64, ..self.pages(STATUS)?[0] }];
        if unfinished == progress.prepared.stages.len() {
            reads.extend(self.early_reads(progress)?);
        }
        let Workspace { memory, submitter, .. } = &mut *self.workspace;
        let timed = progress.timing == Timing::Dispatches && self.sent.is_empty();
        let landed = submitter.submit(device, memory, &batch, &reads, timed, self.cancel);
        self.sent.append(&mut batch.launches);
        let mut landed = landed.map_err(blame(first))?;

        let launches = std::mem::take(&mut self.sent);
        let launched = launches.iter().map(|launch| launch.workgroups);
        let expected = launched.fold(progress.counter(Counter::COMPLETED), u32::wrapping_add);
        progress.counters = landed.reads.remove(0);
        self.prefetched = landed.reads;
        if progress.counter(Counter::COMPLETED) != expected {
            // Uploads may have been stopped with it.
            let stopped = Error::gpu(GpuFault::Stopped, "the GPU driver stopped a kernel before its end");
            return Err(blame(first)(device.fail(stopped)).into());
        }
        record_times(&launches, landed.times, start.elapsed(), progress);
        self.unjudged = unfinished;
        progress.judge(first..unfinished)
    }

    fn create_bind_groups(&self, batch: &Batch, progress: &mut Progress<'_>) -> Result<(), Failure> {
        let jobs = &progress.prepared.jobs;
        let unready: Vec<_> = batch.launches.iter().filter(|launch| launch.bound.ready.get().is_none()).collect();
        if unready.is_empty() {
            return Ok(());
        }
        let wanted: Vec<_> = unready.iter().map(|launch| (&jobs[launch.job], &launch.bound.layout)).collect();
        let pipelines =
            self.gpu.compile(&wanted, self.cancel, |stage, time| progress.reports[stage].compile += time)?;
        for ((launch, (job, layout)), pipeline) in unready.iter().zip(wanted).zip(pipelines) {
            if launch.bound.ready.get().is_none() {
                let params = self.workspace.submitter.params_binding(layout.plan.params_bytes(&job.key.kernel));
                let group = layout.create_group(&self.gpu.device, &self.workspace.memory, &pipeline, params);
                let group = group.map_err(blame(job.stage))?;
                launch.bound.ready.get_or_init(|| (pipeline, group));
            }
        }
        Ok(())
    }

    /// For each yield, the part that is worth copying before its number of rows is known.
    fn early_reads(&self, progress: &Progress<'_>) -> Result<Vec<Piece>> {
        let mut budget = PREFETCH_BYTES;
        let mut reads = Vec::new();
        for &yielded in &progress.prepared.program().yields {
            let most_rows = if let Count::Known(rows) = yielded.rows { rows } else { u64::MAX };
            let capacity = 4 * progress.yield_words(yielded, most_rows)?;
            let first_page = self.placed[yielded.buffer.0].as_ref().map_or(Piece::default(), |(pages, _)| pages[0]);
            let bytes = if capacity <= budget { capacity } else { PREFIX_BYTES.min(budget) }.min(first_page.bytes);
            budget -= bytes;
            reads.push(Piece { bytes, ..first_page });
        }
        Ok(reads)
    }

    /// A yield's words, if that many came back with the counters.
    pub fn take_prefetched(&mut self, index: usize, len: usize) -> Option<Vec<u32>> {
        let mut words = std::mem::take(self.prefetched.get_mut(index).filter(|words| words.len() >= len)?);
        words.truncate(len);
        Some(words)
    }

    /// The stage that put a scratch buffer on the GPU.
    pub fn placed_by(&self, buffer: BufferId) -> Option<usize> {
        self.placed[buffer.0].as_ref().map(|&(_, stage)| stage)
    }

    /// Its uploads start with what has been staged already.
    pub fn after_staging(mut self, ahead: Option<Ahead>) -> Self {
        self.workspace.transfers.ahead = ahead;
        self
    }

    pub fn download(&mut self, buffer: BufferId, mut bytes: &mut [u8]) -> Result<()> {
        let (gpu, len) = (self.gpu, bytes.len() as u64);
        let mut read = |part: &[u8]| {
            workers::copy(&gpu.stagings.pool, part, bytes.split_off_mut(..part.len()).unwrap_or_default());
        };
        self.start_download(buffer, len, &mut read)?.read(&mut read)
    }

    /// Shows `read` a buffer's first bytes, but for the last few, which can be read after the session has ended.
    pub fn start_download(&mut self, buffer: BufferId, bytes: u64, read: &mut dyn FnMut(&[u8])) -> Result<Landed> {
        let pages = self.pages(buffer)?;
        let Workspace { memory, transfers, .. } = &mut *self.workspace;
        transfers.download(&self.gpu.device, memory, &pages, bytes, self.cancel, read)
    }

    pub(super) fn upload(&mut self, bytes: &[u8], pages: &[Piece]) -> Result<()> {
        let Workspace { memory, transfers, .. } = &mut *self.workspace;
        transfers.upload(&self.gpu.device, memory, bytes, pages, self.cancel)
    }

    /// Frees the scratch buffers of this stage and later ones.
    pub fn release_from(&mut self, stage: usize) {
        self.release(|_, placed_by| placed_by >= stage);
    }

    /// Frees the slots, and the buffers that `unwanted` picks by their ids and stages. No launch may be waiting.
    pub(super) fn release(&mut self, unwanted: impl Fn(BufferId, usize) -> bool) {
        let placed = self.placed.iter_mut().enumerate();
        let freed = placed.filter_map(|(index, placed)| placed.take_if(|(_, by)| unwanted(BufferId(index), *by)));
        for pages in freed.map(|(pages, _)| pages).chain(self.slots.drain(..).map(|slot| slot.pages)) {
            self.workspace.memory.free(&pages);
        }
    }

    fn pages(&self, buffer: BufferId) -> Result<Pages> {
        self.placed[buffer.0].as_ref().map(|(pages, _)| pages.clone()).ok_or_else(unallocated)
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        // A block that an abandoned launch may still read is never used again.
        if self.sent.is_empty() {
            self.borrowed.iter().for_each(|mapping| mapping.lent.store(false, Ordering::Release));
        } else if !self.gpu.has_failed() {
            self.gpu.abandon();
        }
        self.gpu.device.suffers(GpuFault::Allocation);
        self.workspace.transfers.ahead = None;
        self.slots.iter().for_each(|slot| self.workspace.memory.free(&slot.pages));
        self.workspace.memory.end_run(if self.gpu.device.info.discrete { 4 << 30 } else { 256 << 20 });
    }
}

fn record_times(launches: &[Launch], times: Option<Vec<Duration>>, elapsed: Duration, progress: &mut Progress<'_>) {
    let share = elapsed / launches.len().max(1) as u32;
    for (index, launch) in launches.iter().enumerate() {
        let time = times.as_ref().map_or(share, |times| times[index]);
        progress.reports[progress.prepared.jobs[launch.job].stage].run += time;
        progress.record_launch(launch.job, launch.workgroups, time);
        if let Some((rows, _)) = progress.scanned(&progress.prepared.jobs[launch.job], 0) {
            progress.meter.advance(rows);
        }
    }
}

pub(super) fn unallocated() -> Error {
    Error::internal("a buffer is used before it is allocated")
}
