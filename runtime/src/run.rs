//! Takes a program through its stages, going back to any that overflows, and collects its yields.

use std::time::Instant;

use yokedb_ir::program::{BufferId, Contents, Counter, Fill, STATUS, Yield};
use yokedb_ir::{Device, Error, Result};

use crate::cpu::{Cpu, HostScratch};
use crate::gpu::{Gpu, Landed, Session, blame, fault_or_error};
use crate::progress::{Progress, Stop};
use crate::{Failure, Outcome, hybrid, pages, system};

/// Of a result, between two looks for a cancellation.
const COPIED_AT_ONCE_BYTES: usize = 64 << 20;

pub fn run(cpu: &Cpu, gpu: Option<&Gpu>, mut progress: Progress<'_>) -> Result<Outcome, Failure> {
    let program = progress.prepared.program();
    let start = Instant::now();
    let ahead = gpu.and_then(|gpu| gpu.stage_ahead(progress.prepared));
    if let Some(first) = progress.reports.first_mut().filter(|_| ahead.is_some()) {
        first.transfer += start.elapsed();
    }
    let session = gpu.map(|gpu| gpu.begin(&progress)).transpose()?.map(|session| session.after_staging(ahead));
    let mut run = Run { cpu, host: cpu.begin(program.buffers.len()), session, progress };
    let mut next = 0;
    while next < program.stages.len() {
        run.progress.check_cancel()?;
        next = match run.advance(next) {
            Ok(end) => end,
            Err(Stop::Overflow { stage }) => run.go_back(stage)?,
            Err(Stop::Failed(failure)) => return Err(failure),
        };
    }
    let start = Instant::now();
    let yields = run.collect_all().map_err(|error| fault_or_error(next.saturating_sub(1), error))?;
    let read_back = start.elapsed();
    if let Some(last) = run.progress.reports.last_mut() {
        last.transfer += read_back;
    }
    Ok(run.progress.finish(yields, read_back))
}

struct Run<'a> {
    cpu: &'a Cpu,
    host: HostScratch<'a>,
    session: Option<Session<'a>>,
    progress: Progress<'a>,
}

impl Run<'_> {
    /// Runs one CPU stage, two twins, or all the GPU stages up to the next, and gives the stage after them.
    fn advance(&mut self, first: usize) -> Result<usize, Stop> {
        let program = self.progress.prepared.program();
        if let Some((position, share)) = program.shares.iter().enumerate().find(|(_, share)| share.stage == first) {
            self.download_inputs(first + 1)?;
            let session = self.session.as_mut().ok_or_else(|| Error::internal("a share has no GPU"))?;
            hybrid::run((position, share), self.cpu, session, &mut self.progress, &mut self.host)?;
            return Ok(share.merge());
        }
        let is_whole_on_gpu =
            |&stage: &usize| program.stages[stage].device == Device::Gpu && program.share_of(stage).is_none();
        let on_gpu = (first..program.stages.len()).take_while(is_whole_on_gpu).count();
        match &mut self.session {
            Some(session) if on_gpu > 0 => session.run(first..first + on_gpu, &mut self.progress, &self.host)?,
            _ => {
                self.download_inputs(first)?;
                self.cpu.run(first, &mut self.progress, &mut self.host)?;
                self.progress.judge(first..first + 1)?;
            }
        }
        if self.progress.counter(Counter::OVERFLOW) != 0 {
            return Err(Error::internal("a kernel ran out of room, but named no size of its stage").into());
        }
        Ok(first + on_gpu.max(1))
    }

    fn go_back(&mut self, stage: usize) -> Result<usize> {
        self.progress.grow(stage)?;
        self.host.release_from(stage);
        if let Some(session) = &mut self.session {
            session.release_from(stage);
        }
        Ok(stage)
    }

    /// Copies to the host what a CPU stage reads and a GPU stage wrote.
    fn download_inputs(&mut self, stage: usize) -> Result<(), Failure> {
        let Some(session) = &mut self.session else { return Ok(()) };
        let (start, prepared) = (Instant::now(), self.progress.prepared);
        let is_scratch =
            |buffer: BufferId| matches!(prepared.program().buffers[buffer.0].contents, Contents::Scratch { .. });
        for view in prepared.jobs[prepared.stages[stage].jobs.clone()].iter().flat_map(|job| job.views()) {
            let buffer = view.buffer;
            let wanted = buffer != STATUS && is_scratch(buffer) && self.host.bytes(buffer).is_none();
            if let Some(writer) = session.placed_by(buffer).filter(|_| wanted) {
                if let Some(memory) = session.lend(buffer) {
                    self.host.adopt(buffer, memory, writer);
                    continue;
                }
                let bytes = prepared.readable_bytes(buffer, &self.progress.sizes)?;
                // The copy stays valid for as long as the original does.
                let copy = self.host.allocate(buffer, bytes, Fill::Any, writer)?;
                session.download(buffer, copy).map_err(blame(writer))?;
            }
        }
        self.progress.reports[stage].transfer += start.elapsed();
        Ok(())
    }

    /// The next run may have the GPU while the end of the last yield is copied.
    fn collect_all(&mut self) -> Result<Vec<Vec<u32>>> {
        let all = &self.progress.prepared.program().yields;
        let collect = |(index, &yielded)| {
            let (mut words, rest) = self.collect(index, yielded)?;
            if index + 1 == all.len() {
                self.session = None;
            }
            rest.map_or(Ok(()), |rest| rest.append_to(&mut words)).map(|()| words)
        };
        all.iter().enumerate().map(collect).collect()
    }

    /// A yield's first words, and any others.
    fn collect(&mut self, index: usize, yielded: Yield) -> Result<(Vec<u32>, Option<Landed>)> {
        let len = self.progress.yield_words(yielded, self.progress.count(yielded.rows))? as usize;
        if let Some(words) = self.session.as_mut().and_then(|session| session.take_prefetched(index, len)) {
            return Ok((words, None));
        }
        system::check_room(4 * len as u64)?;
        self.progress.charges.push(self.host.account().reserve(4 * len as u64)?.into());
        let (mut words, mut rest) = (Vec::new(), None);
        words.try_reserve_exact(len).map_err(|_| Error::refused_memory(4 * len as u64))?;
        let mut append = |bytes: &[u8]| pages::append(self.cpu.pool(), &mut words, bytes);
        match (self.host.bytes(yielded.buffer), &mut self.session) {
            (Some(source), _) => (source[..4 * len].chunks(COPIED_AT_ONCE_BYTES))
                .try_for_each(|bytes| self.progress.check_cancel().map(|()| append(bytes)))?,
            (None, Some(session)) => {
                rest = Some(session.start_download(yielded.buffer, 4 * len as u64, &mut append)?)
            }
            (None, None) => return Err(Error::internal("a program yields a buffer that no stage allocates")),
        }
        Ok((words, rest))
    }
}
