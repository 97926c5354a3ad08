//! A window whose partitions do not fit in memory. Its rows are sorted and kept, and then worked on a stretch at a time.
//!
//! Kernels compute all values. The host finds the stretches that a row's positions point into, and copies rows to and
//! from them. Positions that keep near their rows, or that few rows differ in, cost a few stretches for each.

mod positions;
mod spans;
mod strip;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use yokedb_frontend::cut::{Call, Computed, Form, Formula, Kept, Method, Operator, Stretched, Whole};
use yokedb_ir::{ColumnId, DataType, Error, Result};
use yokedb_storage::{Chunk, Spool};

use self::strip::{Stretches, Strip};
use super::budget::{Size, Use};
use super::log::HostWork;
use super::scan::Pace;
use super::{Execution, Flow, Sink, Task};

const STRETCH: &str = "a stretch of a window";

struct Sheet<'a> {
    execution: &'a Execution<'a>,
    plan: &'a Stretched,
    stretches: Stretches,
    /// The sorted rows.
    inputs: HashMap<ColumnId, Strip>,
    /// Those of the plan's that have been made. Each says which of its rows came from each stretch.
    kept: Vec<(Strip, Stretches)>,
    /// For a call and some whole stretches, the one row that sums them up.
    totals: RefCell<HashMap<(ColumnId, Range<usize>), Chunk>>,
    in_programs: Cell<Duration>,
}

/// The columns of one stretch that have been needed so far.
struct Cursor {
    rows: Range<u64>,
    columns: HashMap<ColumnId, Chunk>,
}

impl Execution<'_> {
    pub(super) fn large_window(&self, operator: &Operator, whole: &Whole, rows: Spool, sink: Sink<Task>) -> Flow {
        let (plan, columns) = (&self.cut.in_stretches(whole, &operator.columns)?, &whole.input.input.columns);
        let (usage, passes) = (Use::of(whole), plan.kept.len() as u64 + 1);
        self.log.meter().expect(passes * rows.rows());
        let strips = self.spill.spools(columns.len()).into_iter().zip(self.cut.types(columns));
        let mut strips: Vec<_> = strips.map(|(spool, ty)| Strip::new(spool, vec![ty])).collect();
        let (mut stretches, mut open) = (Stretches::default(), Size::default());
        let take: Sink<Chunk> = &mut |chunk| {
            let most = self.budget.largest(usage, Size::of_chunk(&chunk), columns.len());
            self.slices(&chunk, Pace::steady(most), &mut |part| {
                if open.rows > 0 && !self.budget.fits(usage, open + Size::of_chunk(&part), columns.len()) {
                    stretches.push(std::mem::take(&mut open).rows);
                }
                open = open + Size::of_chunk(&part);
                let keep = || strips.iter_mut().enumerate().try_for_each(|(at, strip)| strip.push(&part.select([at])));
                Ok(self.on_host(HostWork::Copying, part.rows, keep)?)
            })
        };
        match &plan.sort {
            Some(sort) => self.pass(sort, rows, take)?,
            None => self.read(&{ rows }, columns, Pace::steady(self.budget.piece), take)?,
        }
        stretches.push(open.rows);

        let (inputs, (kept, totals, in_programs)) = (columns.iter().copied().zip(strips).collect(), Default::default());
        let mut sheet = Sheet { execution: self, plan, stretches, inputs, kept, totals, in_programs };
        for (kept, spool) in plan.kept.iter().zip(self.spill.spools(plan.kept.len())) {
            let made = sheet.keep(kept, spool)?;
            sheet.kept.push(made);
        }
        (0..sheet.stretches.len()).try_for_each(|stretch| {
            let chunk = sheet.visit(stretch, |cursor| sheet.columns(cursor, &operator.columns))?;
            sink(Task::new(STRETCH, chunk, &operator.columns))
        })
    }
}

impl Sheet<'_> {
    fn keep(&self, Kept { values, form }: &Kept, spool: Spool) -> Flow<(Strip, Stretches)> {
        let (stretches, mut counts) = (0..self.stretches.len(), Stretches::default());
        let types = if let Form::Values = form { values.formula.types() } else { vec![DataType::BigInt] };
        let (mut strip, mut unordered, mut last_row) = (Strip::new(spool, types), self.execution.spill.spool(), None);
        for stretch in stretches {
            self.visit(stretch, |cursor| {
                let (first, mut chunk) = (cursor.rows.start, self.computed(cursor, values)?);
                chunk = match form {
                    Form::Values => chunk,
                    Form::Where => self.marked(&chunk, first, false)?,
                    Form::Runs(differs) => self.run_starts(differs, &chunk, first, &mut last_row)?,
                    Form::Ordered(_) => {
                        counts.push(chunk.rows);
                        return self
                            .in_pool(|| chunk.push_sequence(first.into(), 1).and_then(|()| unordered.push(chunk)));
                    }
                };
                counts.push(chunk.rows);
                self.in_pool(|| strip.push(&chunk))
            })?;
        }
        if let Form::Ordered(pass) = form {
            self.execution.pass(pass, unordered, &mut |chunk| Ok(self.in_pool(|| strip.push(&chunk))?))?;
        }
        Ok((strip, counts))
    }

    /// Does some work on a stretch, and counts what of it is the host's.
    fn visit<T>(&self, stretch: usize, work: impl FnOnce(&mut Cursor) -> Result<T>) -> Result<T> {
        let (start, log, rows) = (Instant::now(), self.execution.log, self.stretches.range(stretch));
        let count = rows.end - rows.start;
        let done = work(&mut Cursor { rows, columns: HashMap::new() });
        log.add_host(HostWork::Routing, count, start.elapsed().saturating_sub(self.in_programs.take()));
        log.meter().advance(count);
        done
    }

    fn columns(&self, cursor: &mut Cursor, ids: &[ColumnId]) -> Result<Chunk> {
        let mut chunk = Chunk::bare(cursor.rows.end - cursor.rows.start);
        for id in ids {
            if !cursor.columns.contains_key(id) {
                let column = match (self.inputs.get(id), self.plan.calls.iter().find(|call| call.output == *id)) {
                    (Some(strip), _) => self.read(strip, cursor.rows.clone())?,
                    (None, Some(call)) => self.call(cursor, call)?,
                    (None, None) => return Err(Error::internal("a window reads a column that it does not have")),
                };
                cursor.columns.insert(*id, column);
            }
            chunk = chunk.beside(&cursor.columns[id]);
        }
        Ok(chunk)
    }

    fn computed(&self, cursor: &mut Cursor, Computed { reads, formula }: &Computed) -> Result<Chunk> {
        self.run(formula, self.columns(cursor, reads)?)
    }

    fn call(&self, cursor: &mut Cursor, call: &Call) -> Result<Chunk> {
        let arguments = self.computed(cursor, &call.arguments)?;
        let numbers = match &call.method {
            Method::Value => return Ok(arguments),
            &Method::Own(kept) => return self.read(&self.kept[kept].0, cursor.rows.clone()),
            &Method::Fetch(kept) => return self.fetch(kept, &arguments.integers(0)),
            Method::Fold(kept, folding) => return self.fold(call.output, *kept, folding, &arguments),
            &Method::Nearest(kept) => return self.nearest(kept, &arguments),
            Method::WithinFrame(whole) => {
                return self.within_frames(whole, cursor.rows.clone(), &self.spans(&arguments, 0));
            }
            Method::Position => (cursor.rows.start as i64..cursor.rows.end as i64).collect(),
            &Method::CountBefore(kept) => self.count_before(kept, &arguments)?,
            &Method::Locate(kept) => self.locate(kept, &arguments)?,
            Method::Search(kept, formula) => self.search(call.output, *kept, formula, &arguments)?,
            Method::CountBelow(kept, formula) => {
                self.count_below(*kept, formula, &self.positions(&arguments, 0), &self.spans(&arguments, 1))?
            }
            Method::NthLeast { kept, nth, count_below } => self.nth_least(*kept, [nth, count_below], &arguments)?,
        };
        Chunk::of_integers(&numbers)
    }

    /// The result's columns are as a table's.
    fn run(&self, formula: &Formula, chunk: Chunk) -> Result<Chunk> {
        if let Some(columns) = formula.as_selection() {
            return Ok(chunk.select(columns));
        }
        let (fields, types) = (formula.fields(), formula.types());
        let table = Arc::new(self.in_pool(|| Chunk::table(fields, vec![chunk]))?);
        let start = Instant::now();
        let result = self.execution.run_plan(&formula.plan(STRETCH, table), true)?;
        self.in_programs.update(|before| before + start.elapsed());
        self.in_pool(|| Chunk::concat(&types, vec![result]))
    }

    fn read(&self, strip: &Strip, rows: Range<u64>) -> Result<Chunk> {
        self.in_pool(|| strip.read(rows))
    }

    fn in_pool<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        self.execution.in_pool(work)
    }
}
