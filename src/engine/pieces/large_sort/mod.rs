//! The sample sort for rows that do not fit the device, and perhaps not the host either.
//!
//! ```text
//! input → chunks ─sort→ runs, in memory or in a file ─split→ buckets ─sort→ output
//! ```
//!
//! Both sorts are the ordinary program for ORDER BY, on whichever device the settings ask for. Several chunks or buckets
//! are under way at once, each on a thread that takes it through every stage, so disk, host and device work together.

mod lanes;
mod report;
mod sizes;
mod sorter;
mod turns;

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::thread::Scope;
use std::time::Instant;

use yokedb_frontend::cut::Sort;
use yokedb_ir::Result;
use yokedb_storage::Chunk;
use yokedb_storage::sorted::{Batch, Buckets, Order, Run, RunStore};

use self::lanes::Lanes;
pub use self::report::SortReport;
use self::sizes::Sizes;
use self::sorter::{Rows, Sorter};
use super::budget::Size;
use super::{Execution, Flow, Sink};
use crate::engine::check_cancelled;

pub(super) struct LargeSort<'a> {
    sorter: Sorter<'a>,
    sizes: Sizes,
    /// The ranks of the rows that are wanted.
    wanted: Range<u64>,
}

/// Makes runs of the rows that it is given.
pub(super) struct Intake<'scope, 'env> {
    sort: &'env LargeSort<'env>,
    waiting: Batch,
    lanes: Lanes<'scope, 'env, Vec<Run>>,
    runs: Vec<Run>,
    idle_since: Option<Instant>,
}

impl<'a> LargeSort<'a> {
    /// It takes no memory, thread or file until it is given rows.
    pub fn new(execution: &Execution<'a>, sort: &'a Sort) -> Result<Self> {
        let (snapshot, types) = (&execution.query.snapshot, execution.cut.types(&sort.input.columns));
        let sizes = Sizes::new(snapshot, &execution.budget, types.len())?;
        let (memory, folder) = (snapshot.processors.memory.clone(), snapshot.config.spill_dir());
        let store = RunStore::new(types, Order(sort.keys.clone()), sizes.store, memory, folder);
        let wanted = sort.offset..sort.limit.map_or(u64::MAX, |limit| limit.saturating_add(sort.offset));
        Ok(Self { sorter: Sorter::new(execution, sort, store, &sizes), sizes, wanted })
    }

    pub fn intake<'scope, 'env>(&'env self, scope: &'scope Scope<'scope, 'env>) -> Intake<'scope, 'env> {
        let lanes = Lanes::new(scope, &self.sorter.snapshot.processors.memory, self.sizes.lanes);
        Intake { sort: self, waiting: Batch::default(), lanes, runs: Vec::new(), idle_since: None }
    }

    /// Gives `take` the wanted rows of the runs, in order.
    pub fn finish(&self, runs: Vec<Run>, take: Sink<Chunk>) -> Flow {
        let (sorter, count) = (&self.sorter, runs.len());
        let outcome = self.fewer(runs).and_then(|runs| {
            self.combine(runs, self.wanted.clone(), &Ok, &mut |chunk| sorter.stages.output.during(|| take(chunk)))
        });
        sorter.log.add_sort(SortReport::new(count, &sorter.stages, &sorter.store));
        outcome
    }

    /// Sorts neighbouring runs into longer ones, until they are few enough to be gathered from at once.
    fn fewer(&self, mut runs: Vec<Run>) -> Flow<Vec<Run>> {
        let most = self.sizes.most_runs(&runs);
        while runs.len() > most {
            self.sorter.store.close_file();
            let mut rest = std::mem::take(&mut runs).into_iter();
            while rest.len() > 1 && runs.len() + rest.len() > most {
                let count = most.min(runs.len() + rest.len() - most + 1);
                let (group, mut longer): (Vec<_>, _) = (rest.by_ref().take(count).collect(), Run::default());
                self.sorter.log.meter().expect(group.iter().map(Run::rows).sum());
                self.combine(group, 0..self.wanted.end, &|chunk| self.sorter.keep(chunk), &mut |more| {
                    longer.append(more);
                    Ok(())
                })?;
                runs.push(longer);
            }
            runs.extend(rest);
        }
        Ok(runs)
    }

    /// Sorts the buckets that have these ranks. `then` works on the lanes, and `take` gets its results in order.
    fn combine<T: Send>(
        &self,
        runs: Vec<Run>,
        ranks: Range<u64>,
        then: &(dyn Fn(Chunk) -> Result<T> + Sync),
        take: Sink<T>,
    ) -> Flow {
        let (sorter, ranks, unwanted) = (&self.sorter, &ranks, &AtomicBool::new(false));
        let sort_bucket = move |(mut first, bucket): (u64, Batch)| -> Result<Vec<T>> {
            let mut results = Vec::new();
            sorter.sort(bucket, Rows::Bucket, &mut |chunk| {
                let kept = ranks.start.saturating_sub(first)..chunk.rows.min(ranks.end.saturating_sub(first));
                first += chunk.rows;
                if !kept.is_empty() {
                    results.push(then(sorter.in_pool(move || chunk.slice(kept))?)?);
                }
                Ok(())
            })?;
            Ok(results)
        };
        std::thread::scope(|scope| {
            let memory = &sorter.snapshot.processors.memory;
            let (mut reader, mut lanes) = (Lanes::new(scope, memory, 1), Lanes::new(scope, memory, self.sizes.lanes));
            let (sender, buckets) = mpsc::sync_channel(self.sizes.waiting_buckets);
            reader.start(move || self.gather(runs, ranks, unwanted, sender))?;
            let work = || -> Flow {
                for bucket in buckets {
                    lanes.start(move || sort_bucket(bucket))?.into_iter().flatten().try_for_each(&mut *take)?;
                }
                reader.finish_one()?;
                while let Some(results) = lanes.finish_one()? {
                    results.into_iter().try_for_each(&mut *take)?;
                }
                Ok(())
            };
            work().inspect_err(|_| unwanted.store(true, Ordering::Relaxed))
        })
    }

    /// Sends each bucket that has some of these ranks, with its first.
    fn gather(
        &self,
        runs: Vec<Run>,
        ranks: &Range<u64>,
        unwanted: &AtomicBool,
        sender: mpsc::SyncSender<(u64, Batch)>,
    ) -> Result<()> {
        let (sorter, store) = (&self.sorter, &self.sorter.store);
        let check = || check_cancelled(sorter.cancel).and_then(|()| check_cancelled(unwanted));
        let (mut buckets, mut first) = (sorter.in_pool(|| Ok(Buckets::new(store, runs)))?, 0);
        while first < ranks.end
            && let Some(large) = buckets.next(self.sizes.window, &check)?
        {
            check()?;
            for bucket in sorter.stages.split.during(|| store.order.split(large, sorter.room())) {
                let rows = bucket.size().rows;
                if first + rows > ranks.start && first < ranks.end && sender.send((first, bucket)).is_err() {
                    return Ok(());
                }
                sorter.log.meter().advance(rows);
                first += rows;
            }
        }
        Ok(())
    }
}

impl Intake<'_, '_> {
    /// How much to read at once of an input that no program has to run on.
    pub fn piece(&self) -> Size {
        self.sort.sizes.piece
    }

    pub fn has_rows(&self) -> bool {
        self.idle_since.is_some()
    }

    pub fn push(&mut self, chunk: Chunk) -> Result<()> {
        let sorter = &self.sort.sorter;
        sorter.stages.input.add(self.idle_since.map(|since| since.elapsed()).unwrap_or_default());
        sorter.log.meter().expect(chunk.rows);
        self.waiting.push(chunk)?;
        while !sorter.room().holds(self.waiting.size()) {
            self.start_run()?;
        }
        self.idle_since = Some(Instant::now());
        Ok(())
    }

    /// The runs, in the order of their rows in the input.
    pub fn finish(mut self) -> Result<Vec<Run>> {
        while !self.waiting.is_empty() {
            self.start_run()?;
        }
        while let Some(runs) = self.lanes.finish_one()? {
            self.runs.extend(runs);
        }
        Ok(self.runs)
    }

    fn start_run(&mut self) -> Result<()> {
        let LargeSort { sorter, wanted, .. } = self.sort;
        let chunk = self.waiting.take_within(sorter.room());
        let earlier = self.lanes.start(move || {
            let mut runs = Vec::new();
            sorter.sort(chunk, Rows::Chunk { first: wanted.end }, &mut |sorted| {
                sorter.keep(sorted).map(|run| runs.push(run))
            })?;
            Ok(runs)
        })?;
        self.runs.extend(earlier.into_iter().flatten());
        Ok(())
    }
}
