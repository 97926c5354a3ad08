//! Takes one chunk or bucket through the device.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use yokedb_frontend::cut::{Cut, Input, Sort};
use yokedb_ir::Result;
use yokedb_runtime::Timing;
use yokedb_storage::Chunk;
use yokedb_storage::sorted::{Batch, Room, Run, RunStore};

use super::report::Stages;
use super::sizes::Sizes;
use super::turns::Turns;
use crate::engine::executable::Executable;
use crate::engine::pieces::{Execution, Log, is_too_large};
use crate::engine::scope::Scope;
use crate::engine::{Snapshot, check_cancelled};

/// If this much less than the planned chunk does not fit, then its size is not what matters.
const MAX_SHRINKING: u64 = 64;

pub(super) struct Sorter<'a> {
    pub snapshot: &'a Snapshot,
    pub cancel: &'a AtomicBool,
    pub log: &'a Log,
    pub store: RunStore,
    pub stages: Stages,
    cut: &'a Cut,
    sort: &'a Sort,
    least_bytes: u64,
    room: Mutex<Room>,
    device: Turns,
}

#[derive(Clone, Copy)]
pub(super) enum Rows {
    /// In any order. Only so many of the first can be wanted.
    Chunk { first: u64 },
    /// Sorted stretches.
    Bucket,
}

impl<'a> Sorter<'a> {
    pub fn new(execution: &Execution<'a>, sort: &'a Sort, store: RunStore, sizes: &Sizes) -> Self {
        let &Execution { query, cut, cancel, log, .. } = execution;
        Self {
            snapshot: &query.snapshot,
            cancel,
            log,
            store,
            stages: Stages::default(),
            cut,
            sort,
            least_bytes: sizes.chunk.bytes / MAX_SHRINKING,
            room: Mutex::new(sizes.chunk),
            device: Turns::new(sizes.turns),
        }
    }

    /// What fits, as far as is known.
    pub fn room(&self) -> Room {
        *self.room.lock()
    }

    /// Gives `take` the rows sorted. If they turn out not to fit, it gets a chunk as several runs, and a bucket as
    /// several buckets.
    pub fn sort(&self, mut batch: Batch, rows: Rows, take: &mut dyn FnMut(Chunk) -> Result<()>) -> Result<()> {
        self.snapshot.processors.keep_resident_within_limit();
        let (size, order) = (batch.size(), &self.store.order);
        let chunk = self.stages.gather.during(|| self.in_pool(|| batch.join(&self.store.types)))?;
        let sorted = match rows {
            Rows::Chunk { first } => self.run("chunks to sort", chunk, (first < size.rows).then_some(first)),
            Rows::Bucket if order.is_met(&batch) => Ok(chunk),
            Rows::Bucket => self.run("buckets to sort", chunk, None),
        };
        match sorted {
            Ok(sorted) => {
                drop(batch);
                self.stages.buckets.fetch_add(matches!(rows, Rows::Bucket).into(), Ordering::Relaxed);
                take(sorted)
            }
            Err(error) if is_too_large(&error) && size.rows > 1 && size.bytes > self.least_bytes => {
                let mut room = self.room.lock();
                room.bytes = room.bytes.min(size.bytes / 4 * 3).max(self.least_bytes);
                drop(room);
                let half = Room { rows: size.rows.div_ceil(2), bytes: u64::MAX };
                let parts = match rows {
                    Rows::Chunk { .. } => vec![batch.take_within(half), batch],
                    Rows::Bucket => order.split(batch, half),
                };
                parts.into_iter().try_for_each(|part| self.sort(part, rows, take))
            }
            Err(error) => Err(error),
        }
    }

    /// Stores sorted rows.
    pub fn keep(&self, sorted: Chunk) -> Result<Run> {
        let mut run = self.stages.unpack.during(|| self.in_pool(|| self.store.run_of(sorted)))?;
        self.store.keep(&mut run, &|| check_cancelled(self.cancel))?;
        Ok(run)
    }

    pub fn in_pool<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        check_cancelled(self.cancel)?;
        self.snapshot.processors.in_pool(work)
    }

    fn run(&self, name: &str, chunk: Chunk, limit: Option<u64>) -> Result<Chunk> {
        let (columns, stages) = (&self.sort.input.columns[..], &self.stages);
        let executable = stages.compile.during(|| {
            let table = Arc::new(self.in_pool(|| Chunk::table(self.cut.fields(columns), vec![chunk]))?);
            let input = Input { name: name.into(), table, columns: columns.into() };
            let plan = self.cut.plan(&input, &[(self.sort.layer(0, limit), None)], columns);
            Executable::as_set(Arc::new(Scope::new(self.snapshot).split(&plan)?), self.snapshot)
        })?;
        let turn = self.device.wait();
        let run = executable.run(self.cancel, Timing::Stages)?;
        drop(turn);
        self.log.add_run(&run);
        let outcome = &run.outcome;
        let transfer: Duration = outcome.stages.iter().map(|stage| stage.transfer).sum();
        stages.upload.add(transfer.saturating_sub(outcome.read_back));
        stages.sort.add(outcome.stages.iter().map(|stage| stage.run).sum());
        stages.download.add(outcome.read_back);
        let (rows, columns) = stages.unpack.during(|| self.in_pool(|| run.lowered.output.decode(&outcome.yields)))?;
        Ok(Chunk::of_result(rows, columns))
    }
}
