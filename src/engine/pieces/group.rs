//! Aggregates and windows: partial results that are combined, or else whole groups, a partition at a time.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use yokedb_frontend::cut::{Grouping, Operator, Pass, Whole};
use yokedb_ir::ColumnId;
use yokedb_storage::{Chunk, Spool};

use super::budget::{Size, Use};
use super::gather::{Gathered, Shape};
use super::scan::Pace;
use super::task::Division;
use super::{Demand, Execution, Flow, Sink, Task};

/// Partial results are combined when there are this many, however small they are.
const MAX_PARTIALS: usize = 1024;
/// A piece that has more groups than this share of its rows was not worth grouping by itself.
const FUTILE_SHARE: f64 = 0.75;
/// After such a piece so many are partitioned row by row, and then one is grouped again.
const UNGROUPED_PIECES: u32 = 15;

impl Execution<'_> {
    pub(super) fn grouping(&self, grouping: &Grouping, sink: Sink<Task>) -> Flow {
        let Grouping { input, partial, singles, columns, keys, combine, partials } = grouping;
        let positions = Vec::from_iter(0..*keys);
        let shape = Shape { columns, keys: &positions };
        let combined = |chunks| -> Flow<Task> {
            let task = Task::new("partial groups", self.concat(chunks, columns)?, partials);
            Ok(task.divided(Division::by(0..*keys)).then_all(combine))
        };
        let mut gather = self.gatherer(shape, Some(Use::Group));
        let (mut runner, mut combiner) = (self.runner(columns, false), self.runner(columns, false));
        // Combining is worth its pass while the rows since the last time are at least as many as it left.
        let (mut results, mut fresh_rows, mut combined_rows) = (0, 0, 0);
        let mut ungrouped = 0;
        self.tasks(input, Demand { aggregated: true, ..Demand::default() }, &mut |task| {
            // The rows that a join gives the aggregate are not known.
            let (rows, is_counted, mut groups) = (task.source_rows(), *keys > 0 && !task.has_joins(), 0);
            // No partitioning would spread the rows of a frequent key.
            let is_grouped = ungrouped == 0 || !is_counted || gather.excess_rows() > rows / 2;
            runner.run(task.then(if is_grouped { partial } else { singles }), &mut |chunk| {
                let is_full = !gather.has_room(Size::of_chunk(&chunk)) || results >= MAX_PARTIALS;
                if is_full && gather.is_whole() && results > 1 && fresh_rows >= combined_rows {
                    (results, fresh_rows, combined_rows) = (1, 0, 0);
                    combiner.run(combined(gather.take())?, &mut |groups| {
                        combined_rows += groups.rows;
                        Ok(gather.push(groups)?)
                    })?;
                }
                (results, fresh_rows, groups) = (results + 1, fresh_rows + chunk.rows, groups + chunk.rows);
                Ok(gather.push(chunk)?)
            })?;
            let is_futile = is_counted && !gather.is_whole() && groups as f64 > FUTILE_SHARE * rows as f64;
            ungrouped = match is_grouped {
                true if is_futile => UNGROUPED_PIECES,
                true => 0,
                false => ungrouped - 1,
            };
            Ok(())
        })?;
        match gather.finish()? {
            Gathered::Whole(chunks) if results == 1 => {
                sink(Task::new("groups", self.concat(chunks, columns)?, columns))
            }
            Gathered::Whole(chunks) => sink(combined(chunks)?),
            Gathered::Partitions(partitions) => {
                self.visit_partitions([partitions], [shape], Use::Group, &mut |[partition], _| {
                    let combine = |piece, keep: Sink<Chunk>| combiner.run(combined(vec![piece])?, keep);
                    let partition = self.shrink(partition, columns, combine)?;
                    sink(combined(self.load(partition, columns)?)?)
                })
            }
        }
    }

    /// Combines a partition piece by piece, until it fits or stops shrinking: a frequent key may have too many rows to
    /// combine at once.
    fn shrink(
        &self,
        mut partition: Spool,
        columns: &[ColumnId],
        mut combine: impl FnMut(Chunk, Sink<Chunk>) -> Flow,
    ) -> Flow<Spool> {
        while !self.budget.fits(Use::Group, Size::of_spool(&partition), columns.len()) {
            let size = Size::of_spool(&partition);
            let pace = Pace::steady(self.budget.largest(Use::Group, size, columns.len()));
            partition = self.spooled(|keep| self.read(&partition, columns, pace, &mut |piece| combine(piece, keep)))?;
            if partition.rows() as f64 >= FUTILE_SHARE * size.rows as f64 {
                break;
            }
        }
        Ok(partition)
    }

    pub(super) fn whole(&self, operator: &Operator, whole: &Whole, sink: Sink<Task>) -> Flow {
        let shape = Shape::of(&whole.input);
        let task = |chunks: Vec<Chunk>| -> Flow<Task> {
            let task = Task::new("whole groups", self.concat(chunks, shape.columns)?, shape.columns);
            Ok(task.divided(Division::by(shape.keys.iter().copied())).then(&whole.layer))
        };
        let usage = Use::of(whole);
        let partitions = match self.gather(&whole.input, usage)? {
            Gathered::Whole(chunks) => return sink(task(chunks)?),
            Gathered::Partitions(partitions) => partitions,
        };
        self.visit_partitions([partitions], [shape], usage, &mut |[partition], fits| {
            if partition.rows() == 0 {
                Ok(())
            } else if fits {
                sink(task(self.load(partition, shape.columns)?)?)
            } else if let Use::Window { .. } = usage {
                self.large_window(operator, whole, partition, sink)
            } else {
                let pass = self.cut.in_passes(whole, &operator.columns, partition.rows())?;
                self.pass(&pass, partition, &mut |chunk| sink(Task::new("groups", chunk, &operator.columns)))
            }
        })
    }

    /// Gives `take` what a pass makes of these rows.
    pub(super) fn pass(&self, Pass { cut, given }: &Pass, rows: Spool, take: Sink<Chunk>) -> Flow {
        let shared = RefCell::new(HashMap::from([(*given, (Rc::new(rows), cut.shared[given].readers))]));
        Execution { cut, shared, spill: self.spill.clone(), ..*self }.chunks(&cut.root, Demand::default(), take)
    }
}
