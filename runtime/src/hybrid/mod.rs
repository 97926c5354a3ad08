//! Runs the twins of a [`Share`] at once: the GPU's from the calling thread, and the CPU's on the pool.
//!
//! Each twin has its own copy of the counters and writes only its own buffers, so no atomic crosses processors. The
//! fence after both joins the counters. The CPU's twin leaves cores to the thread that feeds the GPU, whose copying
//! has helpers of its own and so never queues behind a worker.

mod queue;
mod rounds;

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use yokedb_ir::Error;
use yokedb_ir::program::{Contents, Counter, STATUS, Share};

pub use rounds::{Rounds, Twin};

use crate::cpu::{Cpu, HostScratch};
use crate::gpu::{Session, blame};
use crate::progress::{Progress, Stop};
use crate::workers::Crew;
use queue::{CPU, GPU, Pace, Queue};

/// What a share's latest run showed.
#[derive(Clone, Copy, Default)]
pub struct History {
    paces: [Option<Pace>; 2],
    /// The paces of a first run, with its uploads and page faults, would mislead.
    has_run: bool,
}

/// The CPU's twin must have its inputs on the host.
pub fn run<'a>(
    (position, share): (usize, &'a Share),
    cpu: &Cpu,
    session: &mut Session<'_>,
    progress: &mut Progress<'a>,
    host: &mut HostScratch<'_>,
) -> Result<(), Stop> {
    let (prepared, [gpu_stage, cpu_stage]) = (progress.prepared, share.twins());
    upload_inputs(gpu_stage, session, progress, host)?;

    let history = prepared.histories.lock()[position];
    let mut views = prepared.jobs[prepared.stages[gpu_stage].jobs.clone()].iter().flat_map(|job| job.views());
    let streams = views.any(|view| match &prepared.program().buffers[view.buffer.0].contents {
        Contents::Host(column) => view.window_bytes.is_some() && !session.gpu.is_resident(column),
        Contents::Input(_) | Contents::Scratch { .. } => false,
    });
    let queue = Queue::new(share.rows, share.lanes[GPU].chunk_rows, streams, share.gpu_rows, history.paces);
    let (queue, start) = (Arc::new(Mutex::new(queue)), Instant::now());
    let twin = |side| Some(Twin { share, side, queue: queue.clone(), start, has_its_rows: false });
    let mut forked = progress.clone();
    (progress.twin, forked.twin) = (twin(GPU), twin(CPU));
    let ended = |succeeded: bool| {
        if !succeeded {
            queue.lock().close();
        }
        start.elapsed()
    };

    let workers = Crew::of(cpu.pool().threads() - if streams { cpu.copier_threads() } else { 1 });
    let nothing = cpu.begin(prepared.program().buffers.len());
    let mut on_cpu = None;
    let (on_gpu, gpu_time) = cpu.pool().lease().in_place_scope(|scope| {
        scope.spawn(|_| {
            let result = workers.during(|| cpu.run(cpu_stage, &mut forked, host));
            on_cpu = Some((ended(result.is_ok()), result));
        });
        let result = cpu.copiers().during(|| session.run(gpu_stage..cpu_stage, progress, &nothing));
        let time = ended(result.is_ok());
        (result, time)
    });
    progress.twin = None;
    if let Err(failure @ Stop::Failed(_)) = on_gpu {
        return Err(failure);
    }
    let (cpu_time, on_cpu) = on_cpu.ok_or_else(|| Error::internal("the CPU's twin did not run"))?;
    on_cpu?;

    progress.join(forked, cpu_stage);
    match (on_gpu, progress.judge(cpu_stage..share.merge())) {
        (Ok(()), Ok(())) => {}
        (Ok(()), Err(failure @ Stop::Failed(_))) => return Err(failure),
        // The twins may meet elsewhere next time, so both run again.
        _ => {
            progress.grow(cpu_stage)?;
            return Err(Stop::Overflow { stage: gpu_stage });
        }
    }
    let queue = queue.lock();
    progress.reports[gpu_stage].rows_in = queue.taken(GPU);
    progress.reports[cpu_stage].rows_in = queue.taken(CPU);
    let pace = |(side, time): (usize, Duration)| queue.pace(side, time.as_secs_f64()).filter(|_| history.has_run);
    prepared.histories.lock()[position] =
        History { paces: [(GPU, gpu_time), (CPU, cpu_time)].map(pace), has_run: true };
    Ok(())
}

/// Brings to the GPU what earlier stages left on the host, which the CPU's twin is about to have to itself.
fn upload_inputs(
    stage: usize,
    session: &mut Session<'_>,
    progress: &Progress<'_>,
    host: &HostScratch<'_>,
) -> Result<(), Stop> {
    let prepared = progress.prepared;
    for view in prepared.jobs[prepared.stages[stage].jobs.clone()].iter().flat_map(|job| job.views()) {
        let is_scratch = matches!(prepared.program().buffers[view.buffer.0].contents, Contents::Scratch { .. });
        if is_scratch && view.buffer != STATUS && host.bytes(view.buffer).is_some() {
            session.bring_scratch(view.buffer, stage, progress, host).map_err(blame(stage))?;
        }
    }
    Ok(())
}

impl Progress<'_> {
    /// Takes over what a copy has found out about one stage, which is not the last.
    fn join(&mut self, mut copy: Self, stage: usize) {
        let stages = &self.prepared.program().stages;
        let own = stages[stage].failure.0 as usize..stages[stage + 1].failure.0 as usize;
        self.counters[own.clone()].copy_from_slice(&copy.counters[own]);
        self.counters[Counter::OVERFLOW.0 as usize] |= copy.counter(Counter::OVERFLOW);
        for &size in &self.prepared.stages[stage].sizes {
            self.sizes[size] = copy.sizes[size];
        }
        self.reports[stage] = std::mem::take(&mut copy.reports[stage]);
        self.host_error = copy.host_error;
    }

    /// What to expect that the next run needs of a size. A twin may then get far more of the rows.
    pub fn expected_need(&self, size: usize) -> u64 {
        let program = self.prepared.program();
        let used = u64::from(self.counter(program.sizes[size].used));
        let twin = program.owner(program.sizes[size].used).and_then(|stage| Some((stage, program.share_of(stage)?)));
        twin.map_or(used, |(stage, share)| {
            let of_all_rows = used.saturating_mul(share.rows.div_ceil(self.reports[stage].rows_in.max(1)));
            of_all_rows.min(self.sizes[size] / 17 * 16).max(used)
        })
    }
}
