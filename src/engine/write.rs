//! Statements that change something. Each computes its rows on its own snapshot, with no lock held, and then
//! commits them to the latest one.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use arrow::array::RecordBatch;
use yokedb_frontend::{self as frontend, CreateTable, Definition, Insert, OnExisting, RelationKind, View};
use yokedb_ir::column::Table;
use yokedb_ir::{Error, Result};
use yokedb_storage::{Constraint, StoredTable};

use super::catalog::{Entry, Relation};
use super::change::returned;
use super::compiled::{Compiled, Purpose, on_host};
use super::files::Rejects;
use super::scope::Scope;
use super::{Engine, Processors, check_cancelled, guarded, placement};
use crate::{Config, Rows};

impl Engine {
    pub fn register(&self, name: &str, batches: &[RecordBatch]) -> Result<()> {
        let Some(first) = batches.first() else {
            return Err(Error::invalid(format!("`{name}` has no batch to take its columns from"))
                .hint("`RecordBatch::new_empty(schema)` makes an empty table".to_owned()));
        };
        guarded(|| {
            let table = self.snapshot().processors.in_pool(|| StoredTable::from_arrow(first.schema_ref(), batches))?;
            self.commit(|next| next.catalog.create(name, Relation::Table(Arc::new(table)), OnExisting::Replace))?;
            placement::preload(&self.snapshot());
            Ok(())
        })
    }

    pub(super) fn create_table(&self, scope: &Scope<'_>, create: CreateTable, cancel: &AtomicBool) -> Result<Rows> {
        let CreateTable { name, on_existing, fields, not_null, defaults, keys, query, temporary } = create;
        if !scope.snapshot.catalog.admits(RelationKind::Table, &name, on_existing)? {
            return Ok(Rows::none(Vec::new()));
        }
        let keys = keys.into_iter().map(|key| match key.primary {
            true => Constraint::PrimaryKey(key.columns),
            false => Constraint::Unique(key.columns),
        });
        let constraints: Vec<_> = not_null.into_iter().map(Constraint::NotNull).chain(keys).collect();
        let (table, pipelines) = match query {
            None => (StoredTable::empty(fields, &constraints)?, Vec::new()),
            Some(plan) => {
                placement::expect_rows(scope.snapshot, plan.scans().iter().map(|(table, _)| table.rows()).sum());
                let (mut table, pipelines) = Compiled::new(scope, plan, Purpose::Store)?.table(&fields, cancel)?;
                if !constraints.is_empty() {
                    let empty = StoredTable::empty(fields, &constraints)?;
                    table = scope.snapshot.processors.in_pool(|| empty.append(&table))?;
                }
                (table, pipelines)
            }
        };
        check_cancelled(cancel)?;
        self.commit(|next| {
            next.catalog.create_with_defaults(&name, Relation::Table(Arc::new(table)), defaults, temporary, on_existing)
        })?;
        placement::preload(&self.snapshot());
        Ok(Rows::none(pipelines))
    }

    pub(super) fn insert(&self, scope: &Scope<'_>, insert: Insert, cancel: &AtomicBool) -> Result<Rows> {
        let (name, processors) = (&insert.table, &scope.snapshot.processors);
        let Some(Entry { identity, relation: Relation::Table(bound), .. }) = scope.snapshot.catalog.get(name) else {
            return Err(Error::invalid(format!("`{name}` is not a table")));
        };
        let (more, pipelines) = match insert.rows {
            frontend::Rows::Query(plan) => {
                let fields = plan.fields().to_vec();
                Compiled::new(scope, plan, Purpose::Store)?.table(&fields, cancel)?
            }
            frontend::Rows::Constant(rows) => {
                let more = processors.in_pool(|| StoredTable::from_rows(bound.fields().to_vec(), &rows))?;
                (more, vec![on_host(rows.len() as u64)])
            }
        };
        let result = returned(scope, &more, insert.returned, pipelines)?;
        let more = more.project(&Vec::from_iter(bound.fields().iter().map(|field| field.name.clone()).enumerate()));
        check_cancelled(cancel)?;
        self.commit(|next| match next.catalog.get_mut(name) {
            Some(Entry { identity: latest, relation: Relation::Table(table), .. }) if latest == identity => {
                *table = Arc::new(processors.in_pool(|| table.append(&more))?);
                Ok(())
            }
            _ => {
                Err(Error::execution(format!("the table `{name}` was dropped, replaced or altered during the INSERT")))
            }
        })?;
        Ok(result)
    }

    pub(super) fn keep_rejects(&self, rejects: Rejects) -> Result<()> {
        if rejects.is_empty() {
            return Ok(());
        }
        self.commit(|next| {
            rejects.into_iter().try_for_each(|(name, rows)| match next.catalog.get_mut(&name) {
                None => next.catalog.create_with_defaults(
                    &name,
                    Relation::Table(rows.into()),
                    Vec::new(),
                    true,
                    OnExisting::Fail,
                ),
                Some(Entry { relation: Relation::Table(table), .. }) if table.fields() == rows.fields() => {
                    next.processors.in_pool(|| table.append(&rows)).map(|longer| *table = longer.into())
                }
                Some(_) => Err(Error::invalid(format!("`{name}` exists, and is not a table of rejects"))),
            })
        })
    }

    pub(super) fn define(&self, definition: Definition) -> Result<Rows> {
        self.commit(|next| {
            Arc::make_mut(&mut next.catalog.definitions).apply(definition);
            Ok(())
        })?;
        Ok(Rows::none(Vec::new()))
    }

    pub(super) fn create_view(&self, name: &str, view: View, on_existing: OnExisting) -> Result<Rows> {
        self.commit(|next| next.catalog.create(name, Relation::View(view), on_existing))?;
        Ok(Rows::none(Vec::new()))
    }

    pub(super) fn drop_relation(&self, kind: RelationKind, name: &str, if_exists: bool) -> Result<Rows> {
        self.commit(|next| match next.catalog.get(name) {
            None if if_exists => Ok(()),
            _ => next.catalog.remove(kind, name),
        })?;
        Ok(Rows::none(Vec::new()))
    }

    pub(super) fn configure(&self, change: impl FnOnce(&Config) -> Result<Config>) -> Result<Rows> {
        self.commit(|next| {
            let config = change(&next.config)?;
            if !Processors::serve_both(&config, &next.config) {
                let processors = Arc::new(Processors::charging(&config, next.processors.memory.clone())?);
                std::mem::replace(&mut next.processors, processors).background.stop();
            }
            if config.memory_limit != next.config.memory_limit {
                next.processors.memory.set_limit(config.memory_limit_bytes())?;
            }
            super::grouping::warn_of_change(&next.config, &config);
            next.config = config;
            Ok(())
        })?;
        Ok(Rows::none(Vec::new()))
    }
}
