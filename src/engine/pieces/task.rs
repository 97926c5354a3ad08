//! A piece with the work that is still to be done on it, and the running of that work within memory.

use std::sync::Arc;

use yokedb_codegen::lower::Placement;
use yokedb_frontend::Plan;
use yokedb_frontend::cut::{Input, Layer};
use yokedb_ir::column::Column;
use yokedb_ir::pipeline::{Order, Sink as PipelineSink};
use yokedb_ir::{ColumnId, Error, Result};
use yokedb_runtime::Timing;
use yokedb_storage::Chunk;

use super::budget::Size;
use super::log::HostWork;
use super::{Execution, Flow, Sink, is_too_large};
use crate::Device;
use crate::engine::Snapshot;
use crate::engine::compiled::reason_for_cpu;
use crate::engine::executable::Executable;
use crate::engine::scope::Scope;

/// With a piece this many times smaller than the tables that it probes, they are what does not fit.
const SMALL_PIECE: u64 = 16;
/// Apart from those that partitioning uses.
const FIRST_HALVING_SEED: u32 = 1 << 16;

#[derive(Clone)]
pub(super) struct Task {
    name: Arc<str>,
    chunk: Chunk,
    columns: Arc<[ColumnId]>,
    layers: Vec<(Layer, Option<Input>)>,
    division: Division,
}

/// How a task can be made into two whose results, one after the other, serve for its own.
#[derive(Clone)]
pub(super) enum Division {
    Rows,
    /// By a hash of the columns at these positions, with this seed.
    Keys(Vec<usize>, u32),
    None,
}

impl Division {
    pub fn by(keys: impl IntoIterator<Item = usize>) -> Self {
        let keys = Vec::from_iter(keys);
        if keys.is_empty() { Self::None } else { Self::Keys(keys, FIRST_HALVING_SEED) }
    }
}

impl Task {
    /// `name` says to people where the rows come from.
    pub fn new(name: &str, chunk: Chunk, columns: &[ColumnId]) -> Self {
        Self { name: name.into(), chunk, columns: columns.into(), layers: Vec::new(), division: Division::Rows }
    }

    pub fn divided(self, division: Division) -> Self {
        Self { division, ..self }
    }

    pub fn then(mut self, layer: &Layer) -> Self {
        self.layers.push((layer.clone(), None));
        self
    }

    pub fn then_all(self, layers: &[Layer]) -> Self {
        layers.iter().fold(self, Self::then)
    }

    pub fn joined(mut self, layer: &Layer, built: &Input) -> Self {
        self.layers.push((layer.clone(), Some(built.clone())));
        self
    }

    /// The values of a column in its piece. Its layers can only drop or repeat them.
    pub fn source_column(&self, id: ColumnId) -> Option<&Column> {
        self.columns.iter().position(|&own| own == id).map(|at| &*self.chunk.columns[at])
    }

    /// The rows of its piece.
    pub fn source_rows(&self) -> u64 {
        self.chunk.rows
    }

    pub fn has_joins(&self) -> bool {
        self.layers.iter().any(|(_, built)| built.is_some())
    }

    pub fn has_layers(&self) -> bool {
        !self.layers.is_empty()
    }

    fn built_rows(&self) -> u64 {
        self.layers.iter().filter_map(|(_, built)| built.as_ref()).map(|built| built.table.rows()).sum()
    }

    fn halves(&self) -> Result<Option<[Self; 2]>> {
        let rows = self.chunk.rows;
        let (chunks, division) = match &self.division {
            Division::Rows if rows > 1 => {
                ([self.chunk.slice(0..rows / 2)?, self.chunk.slice(rows / 2..rows)?], Division::Rows)
            }
            Division::Keys(keys, seed) => {
                let mut halves = [None, None];
                yokedb_storage::partition(&self.chunk, keys, *seed, &mut halves, |half, chunk| {
                    *half = Some(chunk);
                    Ok(())
                })?;
                let [Some(first), Some(second)] = halves else { return Ok(None) };
                ([first, second], Division::Keys(keys.clone(), seed + 1))
            }
            Division::Rows | Division::None => return Ok(None),
        };
        Ok(Some(chunks.map(|chunk| Self { chunk, division: division.clone(), ..self.clone() })))
    }
}

/// Runs the tasks of one consumer, and learns how large they may be.
pub(super) struct Runner<'a> {
    execution: &'a Execution<'a>,
    columns: &'a [ColumnId],
    ordered: bool,
    most_rows: u64,
}

impl Runner<'_> {
    /// Gives `take` the task's rows, in as many chunks as memory demands. None is empty.
    pub fn run(&mut self, task: Task, take: Sink<Chunk>) -> Flow {
        let execution = self.execution;
        let mut pending = vec![task];
        while let Some(task) = pending.pop() {
            let rows = task.chunk.rows;
            if rows > self.most_rows
                && let Some(halves) = execution.halves(&task)?
            {
                pending.extend(halves.into_iter().rev());
                continue;
            }
            match execution.run_on(&task, self.columns, self.ordered, None) {
                Ok(chunk) => {
                    if chunk.rows > rows && chunk.bytes() > 2 * execution.budget.piece.bytes {
                        let size = Size { rows, bytes: chunk.bytes() };
                        self.most_rows = self.most_rows.min(2 * size.rows_within(execution.budget.piece));
                    }
                    drop(task);
                    if chunk.rows > 0 {
                        take(chunk)?;
                    }
                }
                Err(error) => {
                    let is_hopeless = rows * SMALL_PIECE < task.built_rows() && execution.may_restart.get();
                    if !is_too_large(&error) || is_hopeless {
                        return Err(error.into());
                    }
                    let Some(halves) = execution.halves(&task)? else {
                        let placement = Some(execution.last_resort(error)?);
                        let chunk = execution.run_on(&task, self.columns, self.ordered, placement)?;
                        if chunk.rows > 0 {
                            take(chunk)?;
                        }
                        continue;
                    };
                    self.most_rows = self.most_rows.min(rows - rows / 4);
                    pending.extend(halves.into_iter().rev());
                }
            }
        }
        Ok(())
    }
}

impl Execution<'_> {
    pub(super) fn runner<'a>(&'a self, columns: &'a [ColumnId], ordered: bool) -> Runner<'a> {
        Runner { execution: self, columns, ordered, most_rows: u64::MAX }
    }

    /// Chunks as a table that programs can read.
    pub(super) fn input(&self, name: &str, chunks: Vec<Chunk>, columns: &[ColumnId]) -> Result<Input> {
        let (fields, all) = (self.cut.fields(columns), self.concat(chunks, columns)?);
        let table = Arc::new(self.in_pool(|| Chunk::table(fields, vec![all]))?);
        Ok(Input { name: name.into(), table, columns: columns.into() })
    }

    /// Chunks as one.
    pub(super) fn concat(&self, chunks: Vec<Chunk>, columns: &[ColumnId]) -> Result<Chunk> {
        if let [only] = &chunks[..]
            && only.is_stored()
        {
            return Ok(only.clone());
        }
        let (types, rows) = (self.cut.types(columns), chunks.iter().map(|chunk| chunk.rows).sum());
        self.on_host(HostWork::Copying, rows, || Chunk::concat(&types, chunks))
    }

    fn halves(&self, task: &Task) -> Result<Option<[Task; 2]>> {
        let work = if let Division::Keys(..) = task.division { HostWork::Partitioning } else { HostWork::Copying };
        self.on_host(work, task.chunk.rows, || task.halves())
    }

    /// Runs a task as one program.
    pub(super) fn run(&self, task: &Task, columns: &[ColumnId], ordered: bool) -> Result<Chunk> {
        self.run_on(task, columns, ordered, None)
            .or_else(|error| self.run_on(task, columns, ordered, Some(self.last_resort(error)?)))
    }

    pub(super) fn run_plan(&self, plan: &Plan, ordered: bool) -> Result<Chunk> {
        self.run_plan_on(plan, ordered, None)
            .or_else(|error| self.run_plan_on(plan, ordered, Some(self.last_resort(error)?)))
    }

    /// What cannot be made to fit the GPU runs on the CPU.
    fn last_resort(&self, error: Error) -> Result<Placement> {
        let Snapshot { config, processors, .. } = &self.query.snapshot;
        let is_for_gpu = error.shortage().map_or(is_too_large(&error), |it| it.device == yokedb_ir::Device::Gpu);
        if !is_for_gpu || config.device != Device::Gpu || self.may_restart.get() {
            return Err(error);
        }
        Ok(processors.on_cpu(&error.message))
    }

    /// With no placement, the settings choose.
    fn run_on(&self, task: &Task, columns: &[ColumnId], ordered: bool, placement: Option<Placement>) -> Result<Chunk> {
        if task.layers.is_empty() {
            return Ok(task
                .chunk
                .select(columns.iter().filter_map(|id| task.columns.iter().position(|own| own == id))));
        }
        let input = self.input(&task.name, vec![task.chunk.clone()], &task.columns)?;
        self.run_plan_on(&self.cut.plan(&input, &task.layers, columns), ordered, placement)
    }

    fn run_plan_on(&self, plan: &Plan, ordered: bool, placement: Option<Placement>) -> Result<Chunk> {
        let snapshot = &self.query.snapshot;
        snapshot.processors.keep_resident_within_limit();
        let mut query = Scope::new(snapshot).split(plan)?;
        if let Some(PipelineSink::Collect(collect)) = query.pipelines.last_mut().map(|last| &mut last.sink)
            && matches!(collect.order, Order::Source)
            && !ordered
        {
            collect.order = Order::Any;
        }
        // Opening a GPU takes memory that no limit covers, and a piece is read too few times to repay it.
        let is_closed = snapshot.config.device == Device::Auto && snapshot.processors.runtime.gpu_if_ready().is_none();
        let placement =
            placement.or_else(|| is_closed.then(|| snapshot.processors.on_cpu(reason_for_cpu(Device::Auto))));
        let executable = match placement {
            Some(placement) => Executable::new(Arc::new(query), snapshot.processors.clone(), placement),
            None => Executable::as_set(Arc::new(query), snapshot),
        };
        let run = executable?.run(self.cancel, Timing::Stages)?;
        self.log.add_run(&run);
        let (rows, columns) = self.in_pool(|| run.lowered.output.decode(&run.outcome.yields))?;
        Ok(Chunk::of_result(rows, columns))
    }
}
