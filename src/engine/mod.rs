//! Takes a statement through every stage: parse, bind, optimize, split, lower, prepare, run.
//!
//! A statement works on one [`Snapshot`]. A change makes the next snapshot and swaps it in, so nothing is ever half
//! done, and no compiled query outlives the tables and settings that it was specialized to.

mod cache;
mod catalog;
mod change;
mod compiled;
mod contention;
mod copy;
mod executable;
mod explain;
mod files;
mod grouping;
mod index;
pub mod lookup;
mod pieces;
mod placement;
mod prelude;
mod processors;
mod scope;
mod waits;
mod write;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::{Mutex, RwLock};
use yokedb_frontend::{Parsed, Statement};
use yokedb_ir::{Cancel, Error, Result, Warnings, check_cancelled};

use self::cache::Cache;
use self::catalog::Catalog;
use self::compiled::{Compiled, Purpose};
use self::files::Attempt;
pub use self::grouping::GroupBy;
pub use self::pieces::SortReport;
pub use self::pieces::Stream;
pub use self::processors::Processors;
use self::scope::Scope;
use crate::{Config, Device, Rows, Stage, Value};

pub struct Engine {
    /// What `RESET` returns to.
    initial: Config,
    current: RwLock<Arc<Snapshot>>,
    /// Held while the next snapshot is made. Readers never wait for it.
    writer: Mutex<()>,
    /// Held by a statement that changes a table's rows or columns, from before it takes its snapshot.
    turn: Mutex<()>,
}

struct Snapshot {
    catalog: Catalog,
    config: Config,
    processors: Arc<Processors>,
    cache: Cache,
    lookups: lookup::Lookups,
}

impl Snapshot {
    /// The same settings and processors, with no tables.
    fn emptied(&self) -> Self {
        Self {
            catalog: Catalog::default(),
            config: self.config.clone(),
            processors: self.processors.clone(),
            cache: Cache::default(),
            lookups: Default::default(),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub sql: &'a str,
    pub parameters: &'a [Value],
    pub cancel: &'a Arc<AtomicBool>,
}

impl Engine {
    pub fn new(config: Config) -> Result<Self> {
        config.check()?;
        let processors = Arc::new(Processors::new(&config)?);
        let snapshot = Snapshot {
            catalog: Catalog::default(),
            config: config.clone(),
            processors,
            cache: Cache::default(),
            lookups: Default::default(),
        };
        Ok(Self {
            initial: config,
            current: RwLock::new(Arc::new(snapshot)),
            writer: Mutex::new(()),
            turn: Mutex::new(()),
        })
    }

    pub fn execute(&self, request: Request<'_>) -> Result<Rows> {
        statement(|| {
            check_cancelled(request.cancel)?;
            let snapshot = self.snapshot();
            let _charged = snapshot.processors.memory.enter();
            match snapshot.cache.get(request.sql, request.parameters) {
                Some(compiled) => Cancel::new(request.cancel.clone()).during(|| compiled.rows(request.cancel)),
                None => {
                    let attempt = |attempt| self.execute_new(&snapshot, request, attempt);
                    let attempts = || with_deep_stack(|| Attempt::at_most_two(attempt));
                    let rows = Cancel::new(request.cancel.clone()).during(attempts);
                    // The GPU may be all that still holds a table which the statement dropped.
                    drop(snapshot);
                    self.snapshot().processors.runtime.free_orphans();
                    rows
                }
            }
        })
        .map(|rows| rows.cancelled_by(request.cancel, request.sql))
    }

    fn execute_new(&self, snapshot: &Snapshot, request: Request<'_>, attempt: Attempt) -> Result<Rows> {
        let parsed = waits::parse(request.sql)?;
        let turn = parsed.rewrites_table().then(|| waits::lock(&self.turn)).transpose()?;
        let latest = turn.as_ref().map(|_| self.snapshot());
        let snapshot = latest.as_deref().unwrap_or(snapshot);
        let mut scope = Scope::new(snapshot);
        (scope.attempt, scope.cancel) = (attempt, Some(&**request.cancel));
        let statement = scope.bind(&parsed, request.parameters)?;
        scope.cancel.take_if(|_| matches!(statement, Statement::Explain { analyze: false, .. }));
        if snapshot.config.device == Device::Gpu && matches!(statement, Statement::CreateTable(_)) {
            snapshot.processors.runtime.start_gpu();
        }
        let rows = match statement {
            Statement::Query(plan) => {
                let compiled = Arc::new(Compiled::new(&scope, plan, Purpose::Answer)?);
                // A plan that was made without the statistics that a cancellation cut short is not kept.
                check_cancelled(request.cancel)?;
                // A file may change between runs.
                if !scope.has_opened_files() && !scope.has_read_clock() {
                    snapshot.cache.insert(request.sql, request.parameters, compiled.clone());
                }
                compiled.rows(request.cancel)
            }
            Statement::Explain { analyze, format, statement } => {
                explain::statement(&scope, *statement, format.as_deref(), analyze.then_some(&**request.cancel))
            }
            Statement::CreateTable(create) => self.create_table(&scope, create, request.cancel),
            Statement::Insert(insert) => self.insert(&scope, insert, request.cancel),
            Statement::CopyTo(copy) => copy::to_file(&scope, copy, request.cancel),
            Statement::Change(change) => self.change(&scope, change, request.cancel),
            Statement::AlterTable(alter) => self.alter_table(&scope, alter, request.cancel),
            Statement::CreateView { name, view, on_existing } => self.create_view(&name, view, on_existing),
            Statement::Define(definition) => self.define(definition),
            Statement::Drop { kind, name, if_exists } => self.drop_relation(kind, &name, if_exists),
            Statement::CreateIndex(create) => self.create_index(snapshot, create, request.cancel),
            Statement::DropIndex { name, if_exists } => self.drop_index(&name, if_exists),
            Statement::Set { name, value } => self.configure(|config| config.with(&name, &value)),
            Statement::Reset { name } => self.configure(|config| config.with_reset(&name, &self.initial)),
        }?;
        if scope.cancel.is_some() {
            self.keep_rejects(std::mem::take(&mut scope.attempt.rejects.lock()))?;
        }
        Ok(rows.after(std::mem::take(&mut scope.prelude.lock().pipelines)))
    }

    /// Finds the faults of a statement that do not depend on its parameters' values.
    pub fn check(&self, sql: &str) -> Result<()> {
        self.with_stand_ins(sql, |_, _| Ok(())).map(drop)
    }

    pub fn explain(&self, sql: &str, stage: Stage) -> Result<String> {
        self.with_stand_ins(sql, |scope, statement| explain::text(scope, statement, stage))?.ok_or_else(|| {
            Error::invalid("the statement cannot be explained without its parameters or the values of its PIVOT")
                .hint("compile it with `EXPLAIN` in front, and run that with the parameters".to_owned())
        })
    }

    /// Binds with a value for every parameter. A fault that does not change with that value is the statement's own;
    /// after any other there is nothing to give.
    fn with_stand_ins<T>(&self, sql: &str, then: impl FnOnce(&Scope<'_>, Statement) -> Result<T>) -> Result<Option<T>> {
        let snapshot = self.snapshot();
        let scope = Scope::new(&snapshot);
        let bind = |parsed: &Parsed, value: Value| scope.bind(parsed, &vec![value; parsed.parameters()]);
        guarded(|| {
            with_deep_stack(|| {
                let parsed = yokedb_frontend::parse(sql)?;
                let mut faults = Vec::new();
                for stand_in in [1.into(), "2000-01-01".into(), Value::NULL] {
                    match bind(&parsed, stand_in) {
                        Ok(statement) => return then(&scope, statement).map(Some),
                        Err(_) if scope.prelude.lock().question.is_some() => return Ok(None),
                        Err(fault) if parsed.parameters() == 0 => return Err(fault),
                        Err(fault) => faults.push(fault),
                    }
                }
                faults.dedup();
                if faults.len() == 1 { Err(faults.remove(0)) } else { Ok(None) }
            })
        })
    }

    fn snapshot(&self) -> Arc<Snapshot> {
        self.current.read().clone()
    }

    /// Edits a copy of the latest snapshot, which replaces it if the edit succeeds.
    fn commit(&self, edit: impl FnOnce(&mut Snapshot) -> Result<()>) -> Result<()> {
        let _writer = waits::lock(&self.writer)?;
        let latest = self.snapshot();
        let mut next = Snapshot {
            catalog: latest.catalog.clone(),
            config: latest.config.clone(),
            processors: latest.processors.clone(),
            cache: Cache::default(),
            lookups: Default::default(),
        };
        edit(&mut next)?;
        *self.current.write() = Arc::new(next);
        Ok(())
    }
}

/// Does a statement's work. The [`Rows`] that it makes have the warnings of every layer.
pub fn statement(work: impl FnOnce() -> Result<Rows>) -> Result<Rows> {
    Warnings::default().during(|| guarded(work))
}

/// Turns a panic into an error. Shared state stays sound, because it changes only by a swap.
pub fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<&str>().copied().or_else(|| panic.downcast_ref::<String>().map(|s| &**s));
        Err(Error::internal(format!("internal error: {}", text.unwrap_or("a panic")))
            .hint("this is a bug in yokedb; RUST_BACKTRACE=1 shows where".to_owned()))
    })
}

/// Gives the recursive passes room for any statement within the limits. Pages that they never touch cost nothing.
fn with_deep_stack<T>(work: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(128 << 20, 256 << 20, work)
}

pub fn did_you_mean<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let name: String = name.chars().take(200).collect::<String>().to_ascii_lowercase();
    let distances = known.into_iter().map(|known| (strsim::osa_distance(&name, &known.to_ascii_lowercase()), known));
    let (_, nearest) = distances.min().filter(|&(distance, _)| distance <= name.len().div_ceil(3))?;
    Some(format!("did you mean `{nearest}`?"))
}

#[cfg(test)]
mod tests {
    use yokedb_ir::ErrorKind;

    use super::*;

    #[test]
    fn a_panic_becomes_an_internal_error() {
        let error = guarded::<()>(|| with_deep_stack(|| panic!("broken {}", 1))).unwrap_err();
        assert_eq!((error.kind, error.message.as_str()), (ErrorKind::Internal, "internal error: broken 1"));
    }
}
