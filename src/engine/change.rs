//! UPDATE, DELETE, TRUNCATE, ALTER TABLE, and an INSERT that resolves conflicts.
//!
//! They name rows and columns by position, so they take turns, and each is bound once its turn has come. Meanwhile
//! rows can only be appended, which moves none.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use yokedb_frontend::{AlterTable, Change, Plan};
use yokedb_ir::column::Table;
use yokedb_ir::{Error, Result};
use yokedb_storage::StoredTable;

use super::catalog::{Catalog, Entry, Relation};
use super::compiled::{Compiled, Purpose};
use super::scope::Scope;
use super::{Engine, check_cancelled};
use crate::rows::Header;
use crate::{PipelineReport, Rows};

impl Engine {
    pub(super) fn change(&self, scope: &Scope<'_>, change: Change, cancel: &AtomicBool) -> Result<Rows> {
        let (changes, pipelines) = run(scope, change.rows, cancel)?;
        let result = match &changes {
            Some(changes) => returned(scope, changes, change.returned, pipelines)?,
            None => Rows::none(pipelines),
        };
        if changes.as_ref().is_some_and(|changes| changes.rows() == 0) {
            return Ok(result);
        }
        self.commit(|next| {
            let (entry, table) = same_table(&mut next.catalog, scope, &change.table)?;
            let table = scope.snapshot.processors.in_pool(|| match &changes {
                None => table.emptied(),
                Some(changes) if change.adds => table.with_values_or_rows(&change.columns, changes),
                Some(changes) if change.columns.is_empty() => table.without_rows(changes),
                Some(changes) => table.with_values(&change.columns, changes),
            })?;
            entry.relation = Relation::Table(Arc::new(table));
            entry.rewrites += u64::from(!change.adds || !change.columns.is_empty());
            check_cancelled(cancel)
        })?;
        Ok(result)
    }

    pub(super) fn alter_table(
        &self,
        scope: &Scope<'_>,
        alter: Option<AlterTable>,
        cancel: &AtomicBool,
    ) -> Result<Rows> {
        let Some(AlterTable { table: name, new_name, columns, computed, not_null, defaults }) = alter else {
            return Ok(Rows::none(Vec::new()));
        };
        let (computed, pipelines) = run(scope, computed, cancel)?;
        self.commit(|next| {
            let (entry, table) = same_table(&mut next.catalog, scope, &name)?;
            let table = scope.snapshot.processors.in_pool(|| table.altered(&columns, computed.as_ref(), &not_null))?;
            (entry.relation, entry.defaults) = (Relation::Table(Arc::new(table)), defaults.into());
            next.catalog.redefine(&name, new_name.as_deref())?;
            check_cancelled(cancel)
        })?;
        Ok(Rows::none(pipelines))
    }
}

/// The result of a statement whose RETURNING is the last so many columns of a table.
pub(super) fn returned(
    scope: &Scope<'_>,
    table: &StoredTable,
    count: usize,
    pipelines: Vec<PipelineReport>,
) -> Result<Rows> {
    if count == 0 {
        return Ok(Rows::none(pipelines));
    }
    let at = table.fields().len() - count..table.fields().len();
    let header = Header::new(&table.fields()[at.clone()]);
    let batches = scope.snapshot.processors.in_pool(|| {
        let columns = at.map(|index| table.column(index)).collect::<Result<Vec<_>>>()?;
        yokedb_storage::to_arrow(&header.schema, &columns, 0..table.rows() as usize)
    })?;
    Ok(Rows::new(header, batches, pipelines))
}

fn run(
    scope: &Scope<'_>,
    plan: Option<Plan>,
    cancel: &AtomicBool,
) -> Result<(Option<StoredTable>, Vec<PipelineReport>)> {
    let Some(plan) = plan else { return Ok((None, Vec::new())) };
    let fields = plan.fields().to_vec();
    let (table, pipelines) = Compiled::new(scope, plan, Purpose::Store)?.table(&fields, cancel)?;
    Ok((Some(table), pipelines))
}

/// The latest version of the table that the statement was bound to.
fn same_table<'c>(
    catalog: &'c mut Catalog,
    scope: &Scope<'_>,
    name: &str,
) -> Result<(&'c mut Entry, Arc<StoredTable>)> {
    let bound = scope.snapshot.catalog.get(name).map(|entry| entry.identity);
    let entry = catalog.get_mut(name).filter(|entry| Some(entry.identity) == bound);
    match entry.map(|entry| (entry.relation.clone(), entry)) {
        Some((Relation::Table(table), entry)) => Ok((entry, table)),
        _ => Err(Error::execution(format!("the table `{name}` was dropped or replaced while it was changed"))),
    }
}
