//! The queries that run before a statement's own: those that find a PIVOT's values, and the rounds of a recursion.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use yokedb_frontend::{Plan, Recursion};
use yokedb_ir::column::Table;
use yokedb_ir::{Error, ErrorKind, Result, Value};
use yokedb_storage::{Backlog, StoredTable};

use super::compiled::{Compiled, Purpose};
use super::scope::{Origin, Scope};
use super::{Snapshot, check_cancelled};
use crate::{Device, PipelineReport};

/// Past these a recursion is taken to be endless.
const MAX_ROUNDS: u64 = 2_000_000;
const MAX_KERNEL_ROUNDS: u64 = 100_000;
const MAX_ROWS: u64 = 250_000_000;

/// The last round and all rows so far may each take this part of the free memory. The rest go to a file.
const ROUND_SHARE: u64 = 16;

/// Rounds of up to so many rows are watched for a cycle.
const COMPARED_ROWS: u64 = 1024;
/// A round of so few rows is quicker to evaluate than to plan.
const HOST_ROWS: u64 = 32;
/// Rows that the host evaluates are stored once they take so much.
const HOST_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Prelude {
    /// The rows of each query that binding has asked for.
    answers: Vec<Vec<Vec<Value>>>,
    /// How many of them this attempt to bind has taken.
    taken: usize,
    /// The query that stopped it.
    pub question: Option<Plan>,
    /// The pipelines that ran, summed for each device and reason.
    pub pipelines: Vec<PipelineReport>,
}

impl Prelude {
    pub fn answer(&mut self, query: Plan) -> Result<Vec<Vec<Value>>> {
        self.taken += 1;
        self.answers.get(self.taken - 1).cloned().ok_or_else(|| {
            self.question = Some(query);
            Error::invalid("the columns of this PIVOT are not known until it runs")
        })
    }

    fn add(&mut self, report: PipelineReport) {
        match self.pipelines.iter_mut().find(|known| (known.device, &known.reason) == (report.device, &report.reason)) {
            Some(known) => {
                known.rows_in += report.rows_in;
                known.kernel_time += report.kernel_time;
            }
            None => self.pipelines.push(report),
        }
    }
}

impl Scope<'_> {
    /// Binds again after each query that binding asks for. Binding itself runs in the pool, where nothing may be run.
    pub(super) fn answering<T>(&self, bind: impl Fn() -> Result<T>) -> Result<T> {
        loop {
            self.prelude.lock().taken = 0;
            let bound = bind();
            let Some(cancel) = self.cancel else { return bound };
            let Some(question) = self.prelude.lock().question.take() else { return bound };
            let table = self.run(question, cancel)?;
            let rows = self.snapshot.processors.in_pool(|| table.to_rows())?;
            self.prelude.lock().answers.push(rows);
        }
    }

    /// Gives a plan the rows of the recursions that it reads; none, where the statement is not to run.
    pub(super) fn complete_recursions(&self, mut plan: Plan) -> Result<Plan> {
        while let Some(recursion) = plan.next_recursion()? {
            let Snapshot { config, processors, .. } = self.snapshot;
            let most_bytes = config.piece_rows.unwrap_or(processors.memory.available() / ROUND_SHARE);
            let none = Backlog::new(recursion.fields().to_vec(), config.spill_dir(), most_bytes)?;
            let rows = match self.cancel {
                Some(cancel) => Rounds {
                    scope: self,
                    recursion: &recursion,
                    cancel,
                    rounds: 0,
                    kernel_rounds: 0,
                    landmark: Vec::new(),
                    none,
                }
                .all()?,
                None => none,
            };
            plan.complete(&recursion, &self.remember_rows(&rows)?);
        }
        Ok(plan)
    }

    fn run(&self, plan: Plan, cancel: &AtomicBool) -> Result<StoredTable> {
        check_cancelled(cancel)?;
        self.mark_single_use();
        let fields = plan.fields().to_vec();
        let (table, pipelines) = Compiled::new(self, plan, Purpose::Store)?.table(&fields, cancel)?;
        let mut prelude = self.prelude.lock();
        pipelines.into_iter().for_each(|report| prelude.add(report));
        Ok(table)
    }

    fn computed(&self, table: StoredTable) -> Arc<dyn Table> {
        self.remember(Arc::new(table), Origin::Constants)
    }
}

struct Rounds<'a> {
    scope: &'a Scope<'a>,
    recursion: &'a Recursion,
    cancel: &'a AtomicBool,
    rounds: u64,
    kernel_rounds: u64,
    /// The rows of an earlier round.
    landmark: Vec<Vec<Value>>,
    /// No rows. Its copies share a file.
    none: Backlog,
}

/// The rows of the last round.
enum Working {
    Table(Backlog),
    /// With all rows so far, if repeated ones are dropped.
    Rows(Vec<Vec<Value>>, HashSet<Vec<Value>>),
}

impl Rounds<'_> {
    fn all(mut self) -> Result<Backlog> {
        let Self { scope, recursion, cancel, .. } = self;
        let domain = recursion.domain.clone().map(|domain| scope.run(domain, cancel)).transpose()?;
        let mut found = self.run(recursion.anchor(domain.map(|table| scope.computed(table))))?;
        let (mut working, mut next_check) = (self.working(found.clone(), &found)?, 1);
        while let Some(last) = working {
            // A LIMIT is tested whenever the rows have doubled. A failure in rows that it would not read is none.
            if found.rows() >= next_check {
                next_check = 2 * found.rows();
                if self.has_enough(&found)? {
                    break;
                }
            }
            working = match self.advance(last, &mut found, next_check) {
                Err(error) if error.kind == ErrorKind::Execution && self.has_enough(&found)? => break,
                next => next?,
            };
        }
        Ok(found)
    }

    fn run(&self, plan: Plan) -> Result<Backlog> {
        check_cancelled(self.cancel)?;
        self.scope.mark_single_use();
        let mut rows = self.none.clone();
        let pipelines = Compiled::new(self.scope, plan, Purpose::Export)?.add_to(&mut rows, self.cancel)?;
        pipelines.into_iter().for_each(|report| self.scope.prelude.lock().add(report));
        Ok(rows)
    }

    fn rows_of(&self, values: &[Vec<Value>]) -> Result<Backlog> {
        let (mut rows, fields) = (self.none.clone(), self.recursion.fields().to_vec());
        self.scope.snapshot.processors.in_pool(|| rows.push(&StoredTable::from_rows(fields, values)?))?;
        Ok(rows)
    }

    /// Runs one round, or several on the host, and adds their rows to those found.
    fn advance(&mut self, last: Working, found: &mut Backlog, wanted: u64) -> Result<Option<Working>> {
        let Self { scope, recursion, .. } = *self;
        let (new, next) = match last {
            Working::Table(last) => {
                self.kernel_rounds += 1;
                self.count_round(found)?;
                if last.rows() <= COMPARED_ROWS && recursion.repeats_forever() {
                    self.check_progress(&scope.snapshot.processors.in_pool(|| last.to_rows())?)?;
                }
                let step =
                    || self.run(recursion.step(self.rounds, scope.remember_rows(&last)?, scope.remember_rows(found)?));
                (scope.forgetting(step)?, None)
            }
            Working::Rows(last, seen) => {
                let (start, mut new) = (Instant::now(), Vec::new());
                let next = self.on_host(last, seen, found, wanted, &mut new);
                let reason = "the host evaluates a recursion of few rows".to_owned();
                let (device, rows_in, kernel_time) = (Device::Cpu, new.len() as u64, start.elapsed());
                scope.prelude.lock().add(PipelineReport { device, rows_in, reason, kernel_time });
                (self.rows_of(&new)?, Some(next))
            }
        };
        if new.rows() > 0 {
            scope.snapshot.processors.in_pool(|| found.append(&new))?;
        }
        next.unwrap_or_else(|| self.working(new, found))
    }

    fn on_host(
        &mut self,
        mut last: Vec<Vec<Value>>,
        mut seen: HashSet<Vec<Value>>,
        found: &Backlog,
        wanted: u64,
        new: &mut Vec<Vec<Value>>,
    ) -> Result<Option<Working>> {
        let mut bytes = 0;
        while !last.is_empty() && bytes < HOST_BYTES && found.rows() + (new.len() as u64) < wanted {
            check_cancelled(self.cancel)?;
            self.count_round(found)?;
            self.check_progress(&last)?;
            let next = last.iter().filter_map(|row| self.recursion.next_row(row).transpose());
            last = next.collect::<Result<_>>()?;
            last.retain(|row| !self.recursion.is_distinct() || seen.insert(row.clone()));
            bytes +=
                last.iter().flatten().map(|it| size_of::<Value>() + it.as_text().map_or(0, str::len)).sum::<usize>();
            new.extend_from_slice(&last);
        }
        Ok(match last.is_empty() {
            true => None,
            false if seen.len() as u64 > MAX_ROUNDS => Some(Working::Table(self.rows_of(&last)?)),
            false => Some(Working::Rows(last, seen)),
        })
    }

    /// `gpu` and `hybrid` promise kernels.
    fn working(&self, new: Backlog, found: &Backlog) -> Result<Option<Working>> {
        let (snapshot, is_distinct) = (self.scope.snapshot, self.recursion.is_distinct());
        let few = if is_distinct { found.rows() } else { new.rows() } <= HOST_ROWS;
        if new.rows() == 0 {
            Ok(None)
        } else if few
            && self.recursion.goes_row_by_row()
            && matches!(snapshot.config.device, Device::Auto | Device::Cpu)
        {
            snapshot.processors.in_pool(|| {
                let seen = if is_distinct { found.to_rows()? } else { Vec::new() };
                Ok(Some(Working::Rows(new.to_rows()?, HashSet::from_iter(seen))))
            })
        } else {
            Ok(Some(Working::Table(new)))
        }
    }

    fn has_enough(&self, found: &Backlog) -> Result<bool> {
        self.scope.forgetting(|| match self.recursion.demand(self.scope.remember_rows(found)?) {
            Some((reader, rows)) => Ok(found.rows() >= rows && self.scope.run(reader, self.cancel)?.rows() >= rows),
            None => Ok(false),
        })
    }

    /// Finds a cycle by comparing each round with the last whose number is a power of two.
    fn check_progress(&mut self, rows: &[Vec<Value>]) -> Result<()> {
        if self.recursion.repeats_forever() && self.landmark == rows {
            return Err(self.endless("never ends: its rounds repeat"));
        }
        if self.rounds.is_power_of_two() {
            self.landmark = rows.to_vec();
        }
        Ok(())
    }

    fn count_round(&mut self, found: &Backlog) -> Result<()> {
        self.rounds += 1;
        let counts = [
            (self.rounds, MAX_ROUNDS, "rounds"),
            (self.kernel_rounds, MAX_KERNEL_ROUNDS, "rounds"),
            (found.rows(), MAX_ROWS, "rows"),
        ];
        let Some((_, limit, unit)) = counts.into_iter().find(|(count, limit, _)| count > limit) else { return Ok(()) };
        Err(self.endless(&format!("has not ended after {limit} {unit}")))
    }

    fn endless(&self, fault: &str) -> Error {
        Error::resource(format!("the recursive query `{}` {fault}", self.recursion.name()))
            .hint("give its step a condition that ends it, or write UNION to drop the rows of a cycle".to_owned())
    }
}
