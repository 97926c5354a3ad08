//! Joins: against one table if that fits, else partition by partition, and block by block where keys cannot spread.

use std::time::Instant;

use yokedb_frontend::cut::{Blockwise, Input, Join, Operator};
use yokedb_ir::column::Encoding;
use yokedb_ir::{ColumnId, Comparison, DataType, Error, Expr, ExprKind, Result, Value};
use yokedb_storage::{Chunk, Spool, Zones};

use super::budget::{Size, Use};
use super::gather::{Gathered, Shape};
use super::log::HostWork;
use super::scan::Pace;
use super::{Demand, Execution, Flow, Sink, Task};

/// A table with this many times fewer rows than a piece costs little to build again.
const SMALL_TABLE: u64 = 32;
const BUILT: &str = "built rows";
const PROBING: &str = "probing rows";

impl Execution<'_> {
    pub(super) fn join(&self, operator: &Operator, join: &Join, demand: Demand, sink: Sink<Task>) -> Flow {
        let gathered = self.gather(&join.build, Use::Join)?;
        let footprint = match &gathered {
            Gathered::Whole(chunks) => {
                built(join, chunks.iter().map(Size::of_chunk).fold(Size::default(), |a, b| a + b)).bytes
            }
            Gathered::Partitions(_) => self.budget.tables.bytes / 8 * 7,
        };
        if demand.built.bytes + footprint <= self.budget.tables.bytes {
            return self.probe(join, gathered, demand, sink);
        }
        // There is no room for its table beside those of the joins above, so it is a program by itself.
        let mut runner = self.runner(&operator.columns, operator.ordered);
        let alone = Demand { built: Size::default(), growth: None, aggregated: false, ..demand };
        self.probe(join, gathered, alone, &mut |task| {
            runner.run(task, &mut |chunk| sink(Task::new("joined rows", chunk, &operator.columns)))
        })
    }

    fn probe(&self, join: &Join, gathered: Gathered, mut demand: Demand, sink: Sink<Task>) -> Flow {
        if !demand.aggregated && join.growth > 2.0 {
            demand.growth = Some(demand.growth.unwrap_or(1.0) * join.growth);
        }
        let (probe, build) = (Shape::of(&join.probe), Shape::of(&join.build));
        let partitions = match gathered {
            Gathered::Whole(chunks) => {
                let table = self.input(BUILT, chunks, build.columns)?;
                let rows = Chunk::of_table(&*table.table, 0..build.columns.len())?;
                let mut size = built(join, Size::of_chunk(&rows));
                let nearby = self.nearby(join, rows)?;
                if nearby.is_some() {
                    size.rows = 0;
                }
                demand.built = demand.built + size;
                demand.tests.extend(key_ranges(join, &table)?);
                return self.tasks(&join.probe.input, demand, &mut |task| {
                    let own = nearby.as_ref().map(|(key, zones)| self.table_near(&task, *key, zones, build.columns));
                    sink(task.joined(&join.layer, own.transpose()?.flatten().as_ref().unwrap_or(&table)))
                });
            }
            Gathered::Partitions(partitions) => partitions,
        };
        let unjoined = Demand { tests: demand.tests.clone(), ..Demand::default() };
        if let [all] = &partitions[..] {
            return self.chunks(&join.probe.input, unjoined, &mut |piece| self.join_blocks(join, piece, all, sink));
        }
        let mut probing = self.gatherer(probe, None);
        self.chunks(&join.probe.input, unjoined, &mut |chunk| Ok(probing.push(chunk)?))?;
        let inputs = [partitions, probing.into_partitions()?];
        self.visit_partitions(inputs, [build, probe], Use::Join, &mut |[entries, probing], fits| {
            let pace = self.pace(&Demand { built: demand.built + Size::of_spool(&entries), ..demand.clone() });
            if !fits {
                let pace = Pace::steady(self.budget.piece);
                return self
                    .read(&probing, probe.columns, pace, &mut |piece| self.join_blocks(join, piece, &entries, sink));
            }
            if probing.rows() == 0 {
                return Ok(());
            }
            let table = self.input(BUILT, self.load(entries, build.columns)?, build.columns)?;
            self.read(&probing, probe.columns, pace, &mut |piece| {
                sink(Task::new(PROBING, piece, probe.columns).joined(&join.layer, &table))
            })
        })
    }

    /// A key by which each probing piece can pick the few built rows that it may match, if the table is worth that.
    fn nearby(&self, join: &Join, rows: Chunk) -> Result<Option<(ColumnId, Zones)>> {
        if rows.rows * SMALL_TABLE < self.budget.usual_rows.min(self.budget.piece.rows) {
            return Ok(None);
        }
        let mut keys = join.probe.keys.iter().map(|&at| join.probe.input.columns[at]).zip(&join.build.keys);
        let Some((key, &at)) = keys.find(|&(key, _)| self.is_clustered(&join.probe.input, key)) else {
            return Ok(None);
        };
        self.in_pool(|| Ok(Zones::new(rows, at).map(|zones| (key, zones))))
    }

    fn table_near(&self, task: &Task, key: ColumnId, zones: &Zones, columns: &[ColumnId]) -> Result<Option<Input>> {
        let Some(values) = task.source_column(key) else { return Ok(None) };
        let start = Instant::now();
        let Some(rows) = self.in_pool(|| zones.near(values))? else { return Ok(None) };
        self.log.add_host(HostWork::Partitioning, rows.rows, start.elapsed());
        self.input(BUILT, vec![rows], columns).map(Some)
    }

    /// Joins one piece with more rows than a table can have.
    fn join_blocks(&self, join: &Join, piece: Chunk, entries: &Spool, sink: Sink<Task>) -> Flow {
        let (probe, build) = (&join.probe.input.columns[..], &join.build.input.columns[..]);
        let mut piece = self.concat(vec![piece], probe)?;
        let task = Task::new(PROBING, piece.clone(), probe);
        let pace = Pace::steady(self.budget.largest(Use::Join, Size::of_spool(entries), build.len()));
        let blocks = |take: Sink<Chunk>| self.read(entries, build, pace, take);
        let with = |extra: ColumnId| [probe, &[extra]].concat();
        match &join.blockwise {
            Blockwise::Pairs => {
                blocks(&mut |block| sink(task.clone().joined(&join.layer, &self.input(BUILT, vec![block], build)?)))
            }
            Blockwise::Flags { number, matches, single, pairs, flag, finish } => {
                let (mut numbered, mut flags) = (piece.clone(), vec![false; piece.rows as usize]);
                self.in_pool(|| numbered.push_sequence(0, 1))?;
                let numbered = Task::new(PROBING, numbered, &with(*number));
                let mut runner = self.runner(std::slice::from_ref(number), false);
                blocks(&mut |block| {
                    let table = self.input(BUILT, vec![block], build)?;
                    runner.run(numbered.clone().joined(matches, &table), &mut |rows| {
                        Ok(mark(&rows, &mut flags, *single)?)
                    })?;
                    pairs.as_ref().map_or(Ok(()), |pairs| sink(task.clone().joined(pairs, &table)))
                })?;
                self.in_pool(|| piece.push_flags(&flags))?;
                sink(Task::new(PROBING, piece, &with(*flag)).then_all(finish))
            }
            Blockwise::Nearest { matched } => {
                let (mut nearest, mut runner) = (Vec::new(), self.runner(build, false));
                blocks(&mut |block| {
                    let table = self.input(BUILT, nearest.drain(..).chain([block]).collect(), build)?;
                    runner.run(task.clone().joined(&join.layer, &table).then(matched), &mut |rows| {
                        nearest.push(rows);
                        Ok(())
                    })
                })?;
                sink(task.joined(&join.layer, &self.input(BUILT, nearest, build)?))
            }
        }
    }
}

/// The rows and the footprint of a join's table.
fn built(join: &Join, size: Size) -> Size {
    Size { bytes: Use::Join.footprint(size, join.build.input.columns.len()), ..size }
}

/// Tests that a probing row passes if it has a match, by which a scan can skip parts of a file.
fn key_ranges(join: &Join, built: &Input) -> Result<Vec<Expr>> {
    let mut tests = Vec::new();
    for (key, at) in join.required.iter().filter(|(key, _)| key.ty != DataType::Interval) {
        let (min, max) = match &built.table.column(*at)?.encoding {
            Encoding::Int(ints) => (Value::Int(ints.range.min), Value::Int(ints.range.max)),
            Encoding::Dictionary { strings, .. } => (strings.get(0).into(), strings.get(strings.len - 1).into()),
            Encoding::Float(_) | Encoding::Text(_) => continue,
        };
        tests.extend([(Comparison::Ge, min), (Comparison::Le, max)].map(|(comparison, bound)| {
            let kind = ExprKind::Compare(comparison, key.clone().into(), Expr::literal(bound, key.ty).into());
            Expr::new(kind, DataType::Boolean)
        }));
    }
    Ok(tests)
}

/// Sets the flags of the rows whose numbers a chunk lists.
fn mark(numbers: &Chunk, flags: &mut [bool], single: bool) -> Result<()> {
    let Encoding::Int(ints) = &numbers.columns[0].encoding else {
        return Err(Error::internal("the numbers of rows are not integers"));
    };
    for row in 0..numbers.rows as usize {
        if std::mem::replace(&mut flags[ints.get(row) as usize], true) && single {
            return Err(Error::execution("a scalar subquery gave more than one row"));
        }
    }
    Ok(())
}
