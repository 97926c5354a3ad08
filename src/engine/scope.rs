//! What one statement can see: a snapshot, and the files and constant rows that it opens.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;
use yokedb_frontend::{self as frontend, FileRequest, Parsed, Plan, Rewrites, Statement};
use yokedb_ir::column::Table;
use yokedb_ir::pipeline::{Query, Source};
use yokedb_ir::{Error, Field, Result};
use yokedb_storage::{Backlog, Constraint, FileTable, StoredTable};

use super::Snapshot;
use super::catalog::Relation;
use super::files::{Attempt, format_of};
use super::index::catch_up;
use super::prelude::Prelude;
use crate::Value;

const SMALL_FILE_ROWS: u64 = 1 << 17;

pub struct Scope<'a> {
    pub snapshot: &'a Snapshot,
    pub attempt: Attempt,
    /// Every table that the frontend was given.
    tables: Mutex<Vec<(Arc<StoredTable>, Origin)>>,
    in_place: Mutex<Vec<(Arc<FileTable>, Option<FileRequest>)>>,
    /// The time, once the statement has asked for it.
    now: std::sync::OnceLock<std::time::SystemTime>,
    /// `None` if the statement is only checked or explained, and nothing may run.
    pub cancel: Option<&'a AtomicBool>,
    pub prelude: Mutex<Prelude>,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Origin {
    Catalog,
    Files(FileRequest),
    Constants,
}

impl<'a> Scope<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let (attempt, tables, in_place, now, prelude) = Default::default();
        Self { snapshot, attempt, tables, in_place, now, cancel: None, prelude }
    }

    pub fn bind(&self, parsed: &Parsed, parameters: &[Value]) -> Result<Statement> {
        let (wanted, given) = (parsed.parameters(), parameters.len());
        if wanted != given {
            let plural = if wanted == 1 { "" } else { "s" };
            return Err(Error::invalid(format!("the statement takes {wanted} parameter{plural}, but got {given}")));
        }
        let parameters: Vec<_> = parameters.iter().map(|parameter| (parameter.value.clone(), parameter.ty)).collect();
        let zone = self.snapshot.config.time_zone.map_or_else(yokedb_functions::zone::system, yokedb_ir::Zone::new);
        self.answering(|| self.snapshot.processors.pass(|| zone.enter(|| frontend::bind(parsed, self, &parameters))))
    }

    /// First loads each table's columns together, which the passes would ask for one by one.
    pub fn optimize(&self, plan: Plan) -> Result<Plan> {
        let plan = self.complete_recursions(plan)?;
        let rewrites = if self.snapshot.config.optimizer { Rewrites::All } else { Rewrites::Required };
        self.snapshot.processors.pass(|| {
            for (table, columns) in plan.scans() {
                self.stored(&table).map_or(Ok(()), |(table, _)| table.load(&columns))?;
            }
            frontend::optimize(plan, rewrites)
        })
    }

    /// Also brings the indexes that the pipelines use up to date, and loads what they need of files.
    pub fn split(&self, plan: &Plan) -> Result<Query> {
        self.split_with_rows(plan, u64::MAX)
    }

    /// As [`Self::split`], where the first rows of a large file stand for all of its pieces.
    pub fn split_for_show(&self, plan: &Plan) -> Result<Query> {
        self.split_with_rows(plan, SMALL_FILE_ROWS)
    }

    fn split_with_rows(&self, plan: &Plan, file_rows: u64) -> Result<Query> {
        let mut query = self.snapshot.processors.pass(|| frontend::split(plan))?;
        for pipeline in &mut query.pipelines {
            if let Source::Table { table, .. } = &mut pipeline.source
                && let Some(files) = self.in_place(table)
            {
                let columns: Vec<_> = pipeline.columns.iter().map(|&(_, at)| at).collect();
                *table = Arc::new(self.snapshot.processors.in_pool(|| files.head(&columns, file_rows))?);
                pipeline.columns.iter_mut().enumerate().for_each(|(position, (_, at))| *at = position);
            }
        }
        super::grouping::choose_tables(&mut query, &self.snapshot.config);
        for pipeline in &query.pipelines {
            if let Source::Index(seek) = &pipeline.source
                && let Some((table, _)) = self.stored(&seek.table)
            {
                catch_up(&self.snapshot.processors, &table, &seek.index)?;
            }
        }
        Ok(query)
    }

    pub fn mark_single_use(&self) {
        frontend::Catalog::now(self);
    }

    /// Does some work, and then lets go of the tables that it was given.
    pub fn forgetting<T>(&self, work: impl FnOnce() -> T) -> T {
        let known = (self.tables.lock().len(), self.in_place.lock().len());
        let done = work();
        self.tables.lock().truncate(known.0);
        self.in_place.lock().truncate(known.1);
        done
    }

    /// Whether the plan holds the time, a random seed or rows that were computed for it, and so is good for one run.
    pub fn has_read_clock(&self) -> bool {
        self.now.get().is_some()
    }

    pub fn has_opened_files(&self) -> bool {
        self.tables.lock().iter().any(|(_, origin)| matches!(origin, Origin::Files(_)))
            || !self.in_place.lock().is_empty()
    }

    /// The files behind a table in a plan, if they are too large to be loaded.
    pub fn in_place(&self, table: &Arc<dyn Table>) -> Option<Arc<FileTable>> {
        let is_it = |(files, _): &&(Arc<FileTable>, _)| std::ptr::addr_eq(Arc::as_ptr(files), Arc::as_ptr(table));
        self.in_place.lock().iter().find(is_it).map(|(files, _)| files.clone())
    }

    pub fn files_in_place(&self, plan: &Plan) -> Vec<Arc<FileTable>> {
        plan.scans().iter().filter_map(|(table, _)| self.in_place(table)).collect()
    }

    /// Storage's view of a table in a plan.
    pub fn stored(&self, table: &Arc<dyn Table>) -> Option<(Arc<StoredTable>, Origin)> {
        self.tables.lock().iter().find(|(known, _)| std::ptr::addr_eq(Arc::as_ptr(known), Arc::as_ptr(table))).cloned()
    }

    pub fn remember(&self, table: Arc<StoredTable>, origin: Origin) -> Arc<dyn Table> {
        self.tables.lock().push((table.clone(), origin));
        table
    }

    /// Rows that the statement has computed, as a table for its plans.
    pub fn remember_rows(&self, rows: &Backlog) -> Result<Arc<dyn Table>> {
        if let Some(table) = rows.in_memory() {
            return Ok(self.remember(Arc::new(table.clone()), Origin::Constants));
        }
        let table = Arc::new(rows.in_place()?);
        self.in_place.lock().push((table.clone(), None));
        Ok(table)
    }
}

impl frontend::Catalog for Scope<'_> {
    fn relation(&self, name: &str) -> Option<frontend::Relation> {
        Some(match &self.snapshot.catalog.get(name)?.relation {
            Relation::Table(table) => frontend::Relation::Table(self.remember(table.clone(), Origin::Catalog)),
            Relation::View(view) => frontend::Relation::View(view.clone()),
        })
    }

    fn rules(&self, table: &str) -> frontend::Rules {
        let mut rules = frontend::Rules::default();
        let Some(entry) = self.snapshot.catalog.get(table) else { return rules };
        let Relation::Table(table) = &entry.relation else { return rules };
        for constraint in table.constraints() {
            match constraint {
                Constraint::NotNull(column) => rules.not_null.push(column),
                Constraint::PrimaryKey(columns) => rules.keys.push(frontend::Key { columns, primary: true }),
                Constraint::Unique(columns) => rules.keys.push(frontend::Key { columns, primary: false }),
            }
        }
        frontend::Rules { defaults: entry.defaults.to_vec(), temporary: entry.temporary, ..rules }
    }

    fn answer(&self, query: Plan) -> Result<Vec<Vec<yokedb_ir::Value>>> {
        self.prelude.lock().answer(query)
    }

    fn now(&self) -> std::time::SystemTime {
        *self.now.get_or_init(std::time::SystemTime::now)
    }

    fn definitions(&self) -> Option<&frontend::Definitions> {
        Some(&self.snapshot.catalog.definitions)
    }

    fn names(&self) -> Vec<String> {
        self.snapshot.catalog.names().map(str::to_owned).collect()
    }

    fn files(&self, request: &FileRequest) -> Result<Arc<dyn Table>> {
        let origin = Origin::Files(request.clone());
        if let Some((table, _)) = self.tables.lock().iter().find(|(_, known)| *known == origin) {
            return Ok(table.clone());
        }
        if let Some((files, _)) = self.in_place.lock().iter().find(|(_, known)| known.as_ref() == Some(request)) {
            return Ok(files.clone());
        }
        self.snapshot.processors.keep_resident_within_limit();
        let options = self.attempt.options(&request.options, yokedb_ir::Zone::session());
        let files = Arc::new(yokedb_storage::open_files(format_of(request)?, &request.paths, &options)?);
        // Loading a small file is as quick as any scan, and the plan then has exact statistics.
        let Snapshot { config, processors, .. } = self.snapshot;
        if files.is_small(config.piece_rows.unwrap_or(SMALL_FILE_ROWS), processors.memory.available() / 32) {
            return Ok(self.remember(Arc::new(files.load()?), origin));
        }
        self.in_place.lock().push((files.clone(), Some(request.clone())));
        Ok(files)
    }

    fn constant_table(&self, fields: Vec<Field>, rows: &[Vec<yokedb_ir::Value>]) -> Result<Arc<dyn Table>> {
        Ok(self.remember(Arc::new(StoredTable::from_rows(fields, rows)?), Origin::Constants))
    }
}
