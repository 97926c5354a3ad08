//! Runs a query a piece at a time, when it reads files in place or does not fit in memory.
//!
//! Each operator hands its rows to a sink as [tasks](Task): a piece, and the layers that have still to run on it.
//! Filters and probes only add a layer, so all between two pipeline breakers is one fused program for each piece. A
//! breaker runs the tasks, and keeps their chunks within a [budget](Budget) by combining or partitioning them.

mod budget;
mod gather;
mod group;
mod join;
mod large_sort;
mod log;
mod progress;
mod read_ahead;
mod scan;
mod sort;
mod stream;
mod task;
mod window;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use yokedb_frontend::Plan;
use yokedb_frontend::cut::{self, Cut, Kind, Operator};
use yokedb_ir::{Cause, Error, Expr, Field, Result};
use yokedb_storage::{Chunk, FileTable, Spill, Spool, StoredTable};

use self::budget::Budget;
pub use self::large_sort::SortReport;
use self::log::HostWork;
pub use self::log::Log;
pub use self::stream::Stream;
use self::task::Task;
use super::scope::Scope;
use super::{Snapshot, check_cancelled, with_deep_stack};

/// How often a query that has given no rows starts again with a smaller budget.
const MAX_RESTARTS: usize = 3;

/// An optimized plan, with all that it needs to run after its statement has returned.
pub struct Piecewise {
    plan: Plan,
    cut: OnceLock<Cut>,
    files: Vec<Arc<FileTable>>,
    /// The settings and the processors, with no tables.
    snapshot: Snapshot,
}

impl Piecewise {
    pub fn new(scope: &Scope<'_>, plan: Plan) -> Self {
        Self { files: scope.files_in_place(&plan), plan, cut: OnceLock::new(), snapshot: scope.snapshot.emptied() }
    }

    /// Whether it should not even be tried in one piece.
    pub fn is_needed(&self) -> bool {
        // A result takes several times its size on its way to Arrow.
        const VALUE_BYTES: f64 = 16.0;
        let result_bytes = || self.plan.estimated_rows() * self.plan.fields().len() as f64 * VALUE_BYTES;
        !self.files.is_empty()
            || self.snapshot.config.piece_rows.is_some()
            || result_bytes() > self.snapshot.processors.memory.available() as f64
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Gives `take` the result's chunks, in order. None is empty.
    pub fn run(&self, cancel: &AtomicBool, log: &Log, take: &mut dyn FnMut(Chunk) -> Result<()>) -> Result<()> {
        with_deep_stack(|| {
            let cut = self.cut.get_or_init(|| self.snapshot.processors.pass(|| cut::cut(&self.plan)));
            let (mut budget, mut restarts) = (Budget::new(&self.snapshot)?, 0);
            loop {
                let may_restart = Cell::new(restarts < MAX_RESTARTS);
                let spill = Spill::new(self.snapshot.config.spill_dir(), budget.waiting_bytes);
                let (shared, may_restart) = (RefCell::default(), &may_restart);
                let execution = Execution { query: self, cut, budget, spill, cancel, log, may_restart, shared };
                progress::begin(log.meter(), cut);
                // A piece's program says nothing about how far the statement is.
                let outcome = yokedb_ir::Meter::default().during(|| {
                    execution.chunks(&cut.root, Demand::default(), &mut |chunk| {
                        may_restart.set(false);
                        log.add_result(chunk.rows);
                        Ok(take(chunk)?)
                    })
                });
                log.add_spilled(execution.spill.written_bytes());
                match outcome {
                    Err(Stop::Failed(error)) if is_too_large(&error) && may_restart.get() => {
                        (budget, restarts) = (budget.smaller(), restarts + 1);
                    }
                    Err(Stop::Failed(error)) => return Err(error),
                    Ok(()) | Err(Stop::Enough) => return Ok(()),
                }
            }
        })
    }

    /// Runs it into a table with these fields, which have the result's types.
    pub fn table(&self, fields: &[Field], cancel: &AtomicBool, log: &Log) -> Result<StoredTable> {
        let (processors, mut chunks) = (&self.snapshot.processors, Vec::new());
        self.run(cancel, log, &mut |chunk| processors.in_pool(|| chunk.tightened()).map(|more| chunks.extend(more)))?;
        processors.in_pool(|| Chunk::table(fields.to_vec(), chunks))
    }
}

/// Whether less data at a time might not give this error.
pub fn is_too_large(error: &Error) -> bool {
    error.shortage().is_some() || error.cause.as_deref() == Some(&Cause::TooMuchAtOnce)
}

/// Why an operator gives no more rows.
enum Stop {
    /// A LIMIT above it is met.
    Enough,
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

type Flow<T = ()> = Result<T, Stop>;
type Sink<'a, T> = &'a mut dyn FnMut(T) -> Flow;

/// What an operator's source should know of the layers that will be added to its tasks.
#[derive(Clone, Default)]
struct Demand {
    /// The tables that they build again for each piece: all their rows, and their footprints.
    built: budget::Size,
    /// They drop every row for which one of these is not true.
    tests: Vec<Expr>,
    /// No more rows than these are wanted of them.
    limit: Option<u64>,
    /// The estimated rows that they give for each; `None` for one, or if they end in an aggregate.
    growth: Option<f64>,
    aggregated: bool,
    /// There are none, so the device does not limit a piece, and it may have this size.
    piece: Option<budget::Size>,
}

/// One try at a query.
struct Execution<'a> {
    query: &'a Piecewise,
    cut: &'a Cut,
    budget: Budget,
    spill: Arc<Spill>,
    cancel: &'a AtomicBool,
    log: &'a Log,
    may_restart: &'a Cell<bool>,
    /// The shared rows that have been computed, with how many scans have yet to read them.
    shared: RefCell<HashMap<usize, (Rc<Spool>, usize)>>,
}

impl Execution<'_> {
    /// Gives `sink` tasks whose results, one after another, are the operator's rows.
    fn tasks(&self, operator: &Operator, mut demand: Demand, sink: Sink<Task>) -> Flow {
        check_cancelled(self.cancel)?;
        match &operator.kind {
            Kind::Scan(scan) => self.scan(scan, &demand, sink),
            Kind::Map { input, layer, tests } => {
                demand.tests.extend_from_slice(tests);
                self.tasks(input, demand, &mut |task| sink(task.then(layer)))
            }
            Kind::Join(join) => self.join(operator, join, demand, sink),
            Kind::Grouping(grouping) => self.grouping(grouping, sink),
            Kind::Whole(whole) => self.whole(operator, whole, sink),
            Kind::Sort(sort) => self.sort(sort, &demand, sink),
            Kind::Numbered { input, number } => {
                let (columns, mut first) = ([&input.columns[..], &[*number]].concat(), 0);
                self.chunks(input, Demand::default(), &mut |mut chunk| {
                    self.in_pool(|| chunk.push_sequence(first, 1))?;
                    first += i128::from(chunk.rows);
                    sink(Task::new("numbered rows", chunk, &columns))
                })
            }
            Kind::Union(inputs) => inputs.iter().try_for_each(|input| self.tasks(input, demand.clone(), sink)),
        }
    }

    /// Gives `take` the operator's rows, with its columns. No chunk is empty.
    fn chunks(&self, operator: &Operator, demand: Demand, take: Sink<Chunk>) -> Flow {
        let mut runner = self.runner(&operator.columns, operator.ordered);
        self.tasks(operator, demand, &mut |task| runner.run(task, take))
    }

    /// As [`Self::in_pool`], for work on so many rows that the log is to show.
    fn on_host<T: Send>(&self, kind: HostWork, rows: u64, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        self.query.snapshot.processors.keep_resident_within_limit();
        let start = Instant::now();
        self.in_pool(work).inspect(|_| self.log.add_host(kind, rows, start.elapsed()))
    }

    /// Runs work of storage's.
    fn in_pool<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        check_cancelled(self.cancel)?;
        self.query.snapshot.processors.in_pool(work)
    }
}
