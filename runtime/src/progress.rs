//! The state of a run that both processors share: sizes, counters and reports, and what the counters mean.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use yokedb_codegen::naga::stage_cut_short;
use yokedb_ir::column::MAX_ROWS;
use yokedb_ir::memory::Reservation;
use yokedb_ir::program::{Count, Counter, STATUS, Yield};
use yokedb_ir::{Error, Meter, Result, check_cancelled};

use crate::hybrid::Twin;
use crate::prepared::{Estimate, Job};
use crate::{DispatchReport, Failure, Inputs, Outcome, Prepared, StageReport, Timing};

/// A size that is no larger is not worth lowering.
const SMALL_SIZE: u64 = 1024;

#[derive(Clone)]
pub struct Progress<'a> {
    pub prepared: &'a Prepared,
    pub inputs: &'a [&'a [u8]],
    pub cancel: &'a AtomicBool,
    pub meter: Meter,
    pub timing: Timing,
    pub sizes: Vec<u64>,
    /// The contents of `STATUS` after the latest CPU dispatch or GPU submission.
    pub counters: Vec<u32>,
    /// The first error from a host function in the present stage.
    pub host_error: Option<Error>,
    pub reports: Vec<StageReport>,
    pub charges: Vec<Arc<Reservation>>,
    /// Present while a twin runs.
    pub twin: Option<Twin<'a>>,
    too_small: Vec<Option<u64>>,
    /// How many of the sizes the caller gave.
    given_sizes: usize,
}

/// Why stages did not run to their end.
pub enum Stop {
    Overflow { stage: usize },
    Failed(Failure),
}

impl<T: Into<Failure>> From<T> for Stop {
    fn from(failure: T) -> Self {
        Self::Failed(failure.into())
    }
}

impl<'a> Progress<'a> {
    pub fn new(prepared: &'a Prepared, inputs: Inputs<'a>, cancel: &'a AtomicBool, timing: Timing) -> Result<Self> {
        let (mut sizes, too_small): (Vec<_>, _) =
            prepared.estimates.lock().iter().map(|it| (it.value, it.too_small)).unzip();
        sizes.iter_mut().zip(inputs.sizes).for_each(|(size, given)| *size = *given);
        let counters = vec![0; prepared.words(STATUS, &sizes)?.max(Counter::FIRST_FREE.0.into()) as usize];
        let mut reports = vec![StageReport::default(); prepared.stages.len()];
        for (report, time) in reports.iter_mut().zip(prepared.compile_times.lock().iter_mut()) {
            report.compile = std::mem::take(time);
        }
        if timing == Timing::Dispatches {
            for job in &prepared.jobs {
                let kernel = job.key.kernel.name.clone();
                let report = DispatchReport { kernel, launches: 0, workgroups: 0, time: Duration::ZERO };
                reports[job.stage].dispatches.push(report);
            }
        }
        let meter = Meter::current();
        meter.begin(|| prepared.scanned_rows(&sizes));
        Ok(Self {
            prepared,
            inputs: inputs.buffers,
            cancel,
            meter,
            timing,
            sizes,
            counters,
            host_error: None,
            reports,
            charges: Vec::new(),
            twin: None,
            too_small,
            given_sizes: inputs.sizes.len(),
        })
    }

    pub fn counter(&self, counter: Counter) -> u32 {
        self.counters[counter.0 as usize]
    }

    pub fn check_cancel(&self) -> Result<()> {
        check_cancelled(self.cancel)
    }

    /// Whether a loop with this end should stop. Rounds after an overflow would be wasted.
    pub fn reached(&self, (counter, value): (Counter, u32)) -> bool {
        self.counter(counter) >= value || self.counter(Counter::OVERFLOW) != 0
    }

    /// The rows that a job scans in a round and for a ticket, if anybody watches the statement's progress.
    pub fn scanned(&self, job: &Job, iteration: u64) -> Option<(u64, u64)> {
        let (rows, morsel) = job.arguments.scanned.as_ref().filter(|_| self.meter.is_watched())?;
        Some((rows.evaluate(&self.sizes, iteration), *morsel))
    }

    pub fn record_launch(&mut self, job: usize, workgroups: u32, time: Duration) {
        let stage = self.prepared.jobs[job].stage;
        if let Some(report) = self.reports[stage].dispatches.get_mut(job - self.prepared.stages[stage].jobs.start) {
            report.launches += 1;
            report.workgroups += u64::from(workgroups);
            report.time += time;
        }
    }

    /// Finds the first trouble in stages that have run to their end, or a loop cut short in the stage after them.
    pub fn judge(&self, finished: Range<usize>) -> Result<(), Stop> {
        let program = self.prepared.program();
        let cut_short = stage_cut_short(self.counter(Counter::CUT_SHORT));
        for stage in finished.take_while(|&stage| Some(stage) != cut_short) {
            if self.prepared.stages[stage].sizes.iter().any(|&size| self.counter(program.sizes[size].wanted) != 0) {
                return Err(Stop::Overflow { stage });
            }
            if let Some(index) = self.counter(program.stages[stage].failure).checked_sub(1) {
                let failure = program.failures.get(index as usize).cloned();
                return Err(failure.unwrap_or_else(|| Error::internal("a kernel reported an unknown failure")).into());
            }
        }
        if let Some(stage) = cut_short {
            return Err(Failure::NotOnGpu { stage, reason: "the GPU driver cut a long loop short".into() }.into());
        }
        self.host_error.clone().map_or(Ok(()), |error| Err(error.into()))
    }

    /// Raises the sizes that the stage overflowed, and forgets what it and later stages counted.
    pub fn grow(&mut self, stage: usize) -> Result<()> {
        let program = self.prepared.program();
        for &index in &self.prepared.stages[stage].sizes {
            let (size, value) = (&program.sizes[index], self.sizes[index]);
            let (wanted, used) = (u64::from(self.counter(size.wanted)), u64::from(self.counter(size.used)));
            if wanted == 0 {
                continue;
            }
            let need = wanted.max(used).max(value + 1);
            if need > MAX_ROWS {
                let message = format!("an intermediate result is too large: {} would exceed {MAX_ROWS}", size.name);
                return Err(Error::too_much_at_once(message));
            }
            self.too_small[index] = self.too_small[index].max(Some(value));
            self.sizes[index] = (need + need / 4).min(MAX_ROWS);
        }
        self.counters[..Counter::FIRST_FREE.0 as usize].fill(0);
        self.counters[program.stages[stage].failure.0 as usize..].fill(0);
        self.host_error = None;
        self.reports[stage].retries += 1;
        Ok(())
    }

    /// The bytes of each buffer that a stage allocates.
    pub fn scratch_bytes(&self, stage: usize) -> Result<Vec<u64>> {
        let allocations = self.prepared.stages[stage].allocations.iter();
        allocations.map(|&(buffer, _)| self.prepared.readable_bytes(buffer, &self.sizes)).collect()
    }

    /// Halves the stage's sizes that may be mere guesses, so that a generous estimate does not cost the query its
    /// memory. One that is then too small overflows, and grows to the real need. False if none saves anything.
    pub fn shrink(&mut self, stage: usize) -> Result<bool> {
        let mut shrunk = false;
        for &index in &self.prepared.stages[stage].sizes {
            let value = self.sizes[index];
            if index >= self.given_sizes && self.too_small[index].is_none() && value > SMALL_SIZE {
                let before = self.scratch_bytes(stage)?;
                self.sizes[index] = value / 2;
                if self.scratch_bytes(stage)? == before {
                    self.sizes[index] = value;
                }
                shrunk |= self.sizes[index] < value;
            }
        }
        Ok(shrunk)
    }

    pub fn count(&self, count: Count) -> u64 {
        match count {
            Count::Known(value) => value,
            Count::Counted(counter) => self.counter(counter).into(),
        }
    }

    /// The words in a yield of this many rows, as far as its buffer holds whole ones.
    pub fn yield_words(&self, yielded: Yield, rows: u64) -> Result<u64> {
        let row_words = u64::from(yielded.row_words);
        Ok(rows.min(self.prepared.words(yielded.buffer, &self.sizes)? / row_words.max(1)) * row_words)
    }

    /// Ends a successful run, and leaves its sizes for the next.
    pub fn finish(mut self, yields: Vec<Vec<u32>>, read_back: Duration) -> Outcome {
        let program = self.prepared.program();
        let estimates = (0..program.sizes.len()).map(|index| {
            let estimate = Estimate { value: self.sizes[index], too_small: self.too_small[index] };
            Estimate { value: next_value(estimate, self.expected_need(index)), ..estimate }
        });
        *self.prepared.estimates.lock() = estimates.collect();
        for (index, stage) in program.stages.iter().enumerate().filter(|&(index, _)| program.share_of(index).is_none())
        {
            self.reports[index].rows_in = self.count(stage.rows_in);
        }
        Outcome { yields, stages: self.reports, charges: self.charges, read_back }
    }
}

/// A little more than was used.
fn next_value(estimate: Estimate, used: u64) -> u64 {
    // Where a value overflowed although it was at least `used`, that is no measure of the need.
    let misleading = estimate.too_small >= Some(used);
    // `used` can vary a little between runs; a steady value keeps buffers in place, and so bind groups valid.
    let close = (used + used / 32..=used + used / 11).contains(&estimate.value);
    (if misleading || close { estimate.value } else { used + used / 16 }).clamp(1, MAX_ROWS)
}
