//! A query that is ready to run, and the two things that its rows can become: Arrow batches or a table.

use std::borrow::Borrow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use rayon::prelude::*;
use yokedb_codegen::lower::Placement;
use yokedb_frontend::Plan;
use yokedb_ir::column::{Column, Table};
use yokedb_ir::{Field, Result, Target};
use yokedb_runtime::Timing;
use yokedb_storage::{Backlog, Chunk, PieceSource, StoredTable};

use super::executable::{Executable, Run};
use super::pieces::{self, Log, Piecewise, Stream};
pub use super::placement::reports;
use super::scope::{Origin, Scope};
use super::{Processors, Snapshot};
use crate::rows::Header;
use crate::{Device, PipelineReport, Rows};

pub const REQUESTED: &str = "requested";

const BATCH_ROWS: usize = 1 << 17;

/// A smaller result is converted by the calling thread, which is quicker than waking the pool.
const PARALLEL_ROWS: u64 = 8192;

pub struct Compiled {
    header: Arc<Header>,
    processors: Arc<Processors>,
    purpose: Purpose,
    body: Body,
}

enum Body {
    /// The result is this table, so no kernel runs.
    Columns(StoredTable),
    /// One program, until that turns out not to fit.
    Kernels {
        whole: Executable,
        is_too_large: AtomicBool,
        pieces: Arc<Piecewise>,
    },
    Pieces(Arc<Piecewise>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Answer,
    Store,
    /// The rows go to a file or a backlog, which can be begun again.
    Export,
}

impl Compiled {
    pub fn new(scope: &Scope<'_>, plan: Plan, purpose: Purpose) -> Result<Self> {
        let processors = &scope.snapshot.processors;
        let plan = scope.optimize(plan)?;
        let header = Header::new(plan.fields());
        let pieces = Arc::new(Piecewise::new(scope, plan));
        let needs_pieces = pieces.is_needed();
        let body = match bare_columns(scope, pieces.plan(), purpose) {
            Some(table) if purpose == Purpose::Store || !needs_pieces => {
                match purpose {
                    Purpose::Store => super::placement::load_for_store(scope.snapshot, &table)?,
                    _ => processors.in_pool(|| table.load(&Vec::from_iter(0..table.fields().len())))?,
                }
                Body::Columns(table)
            }
            _ if needs_pieces => Body::Pieces(pieces),
            _ => match executable(scope, pieces.plan()) {
                Ok(whole) => Body::Kernels { whole, is_too_large: false.into(), pieces },
                Err(error) if pieces::is_too_large(&error) => Body::Pieces(pieces),
                Err(error) => return Err(error),
            },
        };
        Ok(Self { header, processors: processors.clone(), purpose, body })
    }

    pub fn rows(&self, cancel: &AtomicBool) -> Result<Rows> {
        self.run(
            |table| {
                self.sized(table.rows(), || {
                    let columns = (0..table.fields().len()).map(|index| table.column(index));
                    self.to_arrow(table.rows(), &columns.collect::<Result<Vec<_>>>()?, vec![on_host(table.rows())])
                })
            },
            |executable| {
                let run = executable.run(cancel, Timing::Stages)?;
                if run.lowered.output.rows(&run.outcome.yields) > 2 * BATCH_ROWS {
                    return self.processors.in_pool(|| self.large_to_arrow(&run));
                }
                let words = run.outcome.yields.iter().map(Vec::len).sum::<usize>() as u64;
                let (rows, columns) = self.sized(words / 4, || run.lowered.output.decode(&run.outcome.yields))?;
                let pipelines = reports(&run);
                drop(run);
                self.sized(rows, || self.to_arrow(rows, &columns, pipelines))
            },
            |pieces| {
                let stream = Stream::start(pieces.clone(), self.header.schema.clone(), self.purpose)?;
                Rows::streamed(self.header.clone(), stream, cancel)
            },
        )
    }

    /// Runs it into a table with these fields, which have the result's types.
    pub fn table(&self, fields: &[Field], cancel: &AtomicBool) -> Result<(StoredTable, Vec<PipelineReport>)> {
        self.stored(fields, cancel, |table| table, |pieces, log| pieces.table(fields, cancel, log))
    }

    /// As [`Self::table`], but the rows need not fit in memory.
    pub fn add_to(&self, rows: &mut Backlog, cancel: &AtomicBool) -> Result<Vec<PipelineReport>> {
        let (fields, rows) = (rows.fields().to_vec(), Mutex::new(rows));
        let add = |table: StoredTable| {
            let rows = &mut **rows.lock();
            self.processors.in_pool(|| rows.push(&table))
        };
        let in_pieces = |pieces: &Piecewise, log: &Log| {
            let table = |chunk| self.processors.in_pool(|| Chunk::table(fields.clone(), vec![chunk]));
            pieces.run(cancel, log, &mut |chunk| add(table(chunk)?)).map(|()| None)
        };
        let (whole, pipelines) = self.stored(&fields, cancel, Some, in_pieces)?;
        whole.map_or(Ok(()), add).map(|()| pipelines)
    }

    fn stored<T: Send>(
        &self,
        fields: &[Field],
        cancel: &AtomicBool,
        of_table: fn(StoredTable) -> T,
        of_pieces: impl FnOnce(&Piecewise, &Log) -> Result<T>,
    ) -> Result<(T, Vec<PipelineReport>)> {
        self.run(
            |table| Ok((of_table(renamed(table, 0.., fields)), vec![on_host(table.rows())])),
            |executable| {
                let run = executable.run(cancel, Timing::Stages)?;
                let pipelines = reports(&run);
                self.processors.in_pool(|| {
                    let (rows, columns) = run.lowered.output.decode(&run.outcome.yields)?;
                    drop(run);
                    Ok((of_table(StoredTable::from_chunks(fields.to_vec(), &[(rows, &columns)])?), pipelines))
                })
            },
            |pieces| {
                let log = Log::default();
                Ok((of_pieces(pieces, &log)?, log.pipelines()))
            },
        )
    }

    /// Calls the closure for its body. A program that does not fit gives way to pieces.
    fn run<T>(
        &self,
        of_columns: impl FnOnce(&StoredTable) -> Result<T>,
        of_program: impl FnOnce(&Executable) -> Result<T>,
        of_pieces: impl FnOnce(&Arc<Piecewise>) -> Result<T>,
    ) -> Result<T> {
        match &self.body {
            Body::Columns(table) => of_columns(table),
            Body::Kernels { whole, is_too_large, pieces } if !is_too_large.load(Ordering::Relaxed) => {
                match of_program(whole) {
                    Err(error) if pieces::is_too_large(&error) => {
                        is_too_large.store(true, Ordering::Relaxed);
                        of_pieces(pieces)
                    }
                    outcome => outcome,
                }
            }
            Body::Kernels { pieces, .. } | Body::Pieces(pieces) => of_pieces(pieces),
        }
    }

    fn sized<T: Send>(&self, rows: u64, work: impl FnOnce() -> T + Send) -> T {
        if rows < PARALLEL_ROWS { work() } else { self.processors.in_pool(work) }
    }

    fn to_arrow(
        &self,
        rows: u64,
        columns: &[impl Borrow<Column> + Sync],
        pipelines: Vec<PipelineReport>,
    ) -> Result<Rows> {
        let (memory, fields) = (&self.processors.memory, self.header.schema.fields());
        let bytes = || fields.iter().zip(columns).map(|(field, column)| arrow_bytes(field, column.borrow())).sum();
        let charge = match self.body {
            _ if rows < PARALLEL_ROWS => None,
            // It has no pieces to give way to.
            Body::Columns(_) => Some(memory.overdraw(bytes())),
            _ => Some(memory.reserve(bytes())?),
        };
        let batches = yokedb_storage::to_arrow(&self.header.schema, columns, 0..rows as usize)?;
        Ok(Rows::new(self.header.clone(), batches, pipelines).holding(charge))
    }

    /// Each batch is unpacked and converted while it is in the cache, so the result never exists as whole columns.
    fn large_to_arrow(&self, run: &Run) -> Result<Rows> {
        let (output, yields, schema) = (&run.lowered.output, &run.outcome.yields, &self.header.schema);
        let (rows, charge) = (output.rows(yields), Mutex::new(self.processors.memory.reserve(0)?));
        let batches = (0..rows).into_par_iter().step_by(BATCH_ROWS).map(|first| {
            let len = BATCH_ROWS.min(rows - first);
            let columns = output.decode_rows(yields, first..first + len)?;
            let bytes: u64 = schema.fields().iter().zip(&columns).map(|(field, it)| arrow_bytes(field, it)).sum();
            let mut charge = charge.lock();
            let total = charge.bytes() + bytes;
            charge.resize(total)?;
            drop(charge);
            yokedb_storage::to_arrow(schema, &columns, 0..len)
        });
        let batches = batches.collect::<Result<Vec<_>>>()?.concat();
        Ok(Rows::new(self.header.clone(), batches, reports(run)).holding(Some(charge.into_inner())))
    }
}

/// About what a column takes as Arrow arrays.
fn arrow_bytes(field: &arrow::datatypes::Field, column: &Column) -> u64 {
    column.rows * (field.data_type().primitive_width().unwrap_or(4) as u64 + yokedb_storage::mean_text_bytes(column))
}

/// Compiles an optimized plan for the device that the settings ask for.
pub fn executable(scope: &Scope<'_>, plan: &Plan) -> Result<Executable> {
    Executable::as_set(Arc::new(scope.split(plan)?), scope.snapshot)
}

pub fn placement(Snapshot { config, processors, .. }: &Snapshot) -> Result<Placement> {
    Ok(match config.device {
        Device::Gpu => {
            Placement { target: Target::Gpu(processors.runtime.gpu()?.limits), reason: REQUESTED.to_owned() }
        }
        device => processors.on_cpu(reason_for_cpu(device)),
    })
}

pub fn reason_for_cpu(device: Device) -> &'static str {
    match device {
        Device::Auto => super::placement::STARTS_ON_CPU,
        Device::Hybrid => "hybrid leaves this work to the CPU",
        _ => REQUESTED,
    }
}

/// The table that a plan's result is, if it only picks columns. `gpu` promises to scan a stored table even so.
pub fn bare_columns(scope: &Scope<'_>, plan: &Plan, purpose: Purpose) -> Option<StoredTable> {
    let (table, indices) = plan.as_table_columns()?;
    if let Some(files) = scope.in_place(&table) {
        let table = (purpose == Purpose::Store).then(|| files.by_columns().ok())???;
        return Some(renamed(&table, indices, plan.fields()));
    }
    let (table, origin) = scope.stored(&table)?;
    let promised =
        scope.snapshot.config.device == Device::Gpu && purpose == Purpose::Answer && origin == Origin::Catalog;
    (!promised).then(|| renamed(&table, indices, plan.fields()))
}

fn renamed(table: &StoredTable, indices: impl IntoIterator<Item = usize>, fields: &[Field]) -> StoredTable {
    table.project(&Vec::from_iter(indices.into_iter().zip(fields.iter().map(|field| field.name.clone()))))
}

pub fn on_host(rows_in: u64) -> PipelineReport {
    let reason = "the columns are passed on unchanged".to_owned();
    PipelineReport { device: Device::Cpu, rows_in, reason, kernel_time: Duration::ZERO }
}
