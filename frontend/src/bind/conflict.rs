//! An INSERT whose rows may have the keys of rows that are there, and RETURNING.

use std::sync::Arc;

use sqlparser::ast::{self, ConflictTarget, Ident, OnConflictAction, OnInsert, SqliteOnConflict};
use yokedb_ir::column::Table;
use yokedb_ir::{Comparison, Error, Expr, Result};

use super::change::assigned;
use super::reshape::Named;
use super::statement::positions;
use super::window::Layers;
use super::{Binder, Bound, Scope, refuse};
use crate::plan::expr::{case, compare, is_not_null, is_null, or, when};
use crate::plan::{JoinKind, SortKey};
use crate::{Change, Key};

pub(super) struct Destination<'s> {
    pub name: &'s Ident,
    pub alias: Option<ast::TableAlias>,
    pub table: Arc<dyn Table>,
    /// The columns that the statement gives values for.
    pub given: Vec<usize>,
}

impl Destination<'_> {
    pub fn qualifier(&self) -> &Ident {
        self.alias.as_ref().map_or(self.name, |alias| &alias.name)
    }
}

pub(super) enum Action<'s> {
    Nothing,
    Replace,
    Update(&'s ast::DoUpdate),
}

/// What to do where a key is taken, and the columns that name the key.
pub(super) fn action(insert: &ast::Insert) -> Result<Option<(Action<'_>, &[Ident])>> {
    Ok(Some(match (&insert.or, &insert.on) {
        (None, None) => return Ok(None),
        (Some(SqliteOnConflict::Ignore), None) => (Action::Nothing, &[]),
        (Some(SqliteOnConflict::Replace), None) => (Action::Replace, &[]),
        (None, Some(OnInsert::OnConflict(ast::OnConflict { conflict_target, action }))) => {
            let columns = match conflict_target {
                None => &[][..],
                Some(ConflictTarget::Columns { columns, predicate: None }) => columns,
                Some(_) => return Err(Error::unsupported("ON CONFLICT with WHERE or ON CONSTRAINT")),
            };
            match action {
                OnConflictAction::DoNothing => (Action::Nothing, columns),
                OnConflictAction::DoUpdate(update) => (Action::Update(update), columns),
            }
        }
        _ => return Err(Error::unsupported("this way to resolve a conflict")),
    }))
}

impl Binder<'_> {
    /// Of the new rows that share a key, the first counts.
    pub(super) fn upsert(
        &mut self,
        into: &Destination,
        (node, row): Named,
        (action, named): (Action, &[Ident]),
        returning: Option<&[ast::SelectItem]>,
    ) -> Result<Change> {
        let keys = self.conflict_keys(into, named, &action)?;
        let Bound { node, columns } = self.project(node, row, &mut [])?;
        let new: Vec<_> = columns.into_iter().map(|(name, id)| (name, self.context.expr(id))).collect();
        let mut layers = Layers::default();
        let order = vec![SortKey::ascending(layers.arrival(true, &mut self.context))];
        let mut node = layers.plan(node, Vec::new(), &mut self.context);
        let mut matched = None;
        for key in &keys {
            let (mut stored, scope) = self.own_scope(into.name, into.alias.as_ref(), into.table.clone())?;
            let number = self.context.number_rows(&mut stored);
            let same = |&at: &usize| compare(Comparison::Eq, new[at].1.clone(), scope.columns[at].expr.clone());
            node = node.join(JoinKind::Left, stored, key.iter().map(same).collect());
            if matches!(action, Action::Nothing) {
                node = node.filter([is_null(number.clone())]);
            }
            matched = Some((number, scope));
        }
        for key in &keys {
            let mut values: Vec<_> = key.iter().map(|&at| new[at].1.clone()).collect();
            values.push(when(or(values.iter().cloned().map(is_null).collect()), order[0].expr.clone()));
            let rows = Bound { node, columns: Vec::new() };
            node = self.distinct_on(rows, values.into_iter().map(SortKey::ascending).collect(), &order)?.node;
        }
        let (number, mut scope) = matched.ok_or_else(|| Error::internal("a conflict has no key"))?;
        let old: Vec<_> = scope.columns.iter().map(|column| column.expr.clone()).collect();
        let mut set = Vec::new();
        match action {
            Action::Nothing => {}
            Action::Replace => {
                set.extend(into.given.iter().filter(|at| !keys[0].contains(at)).map(|&at| (at, new[at].1.clone())));
            }
            Action::Update(ast::DoUpdate { assignments, selection }) => {
                let mut excluded = Scope::of(Some("excluded"), new.clone()).columns;
                excluded.iter_mut().for_each(|column| column.merged = true);
                scope.extend(excluded);
                let assignments = assigned(into.table.fields(), assignments)?;
                (node, _) = self.in_scope(scope, |binder| {
                    if let Some(selection) = selection {
                        let condition = binder.condition(selection)?;
                        binder.forbid_aggregates(&condition, "WHERE")?;
                        node = binder.filter(node, or(vec![is_null(number.clone()), condition]))?;
                    }
                    set = binder.new_values(&into.name.value, into.table.fields(), assignments)?;
                    binder.join_subqueries(node, set.iter().map(|(_, value)| value))
                })?;
            }
        }
        let last = |(at, (name, value)): (usize, (String, Expr))| {
            let updated = set.iter().find(|(column, _)| *column == at).map_or(&old[at], |(_, value)| value);
            (name, case(vec![(is_not_null(number.clone()), updated.clone())], value))
        };
        let row: Vec<_> = new.into_iter().enumerate().map(last).collect();
        let returned = self.returning(into.qualifier(), &row, returning)?;
        let columns: Vec<_> = set.iter().map(|&(at, _)| at).collect();
        let updated: Vec<_> = columns.iter().map(|&at| row[at].clone()).collect();
        let (count, outputs) = (returned.len(), [vec![("row".to_owned(), number)], updated, row, returned].concat());
        let rows = Some(self.plan(node.sort(order, 0, None), outputs));
        Ok(Change { table: into.name.value.clone(), columns, rows, adds: true, returned: count })
    }

    fn conflict_keys(&self, into: &Destination, named: &[Ident], action: &Action) -> Result<Vec<Vec<usize>>> {
        let declared = self.catalog.rules(&into.name.value).keys.into_iter().map(|Key { columns, .. }| columns);
        let indexes = into.table.indexes().iter().filter(|index| index.definition.unique);
        let mut keys: Vec<_> = declared.chain(indexes.map(|index| index.definition.columns.to_vec())).collect();
        let mut named = positions(into.table.fields(), &Vec::from_iter(named))?;
        keys.iter_mut().chain([&mut named]).for_each(|key| key.sort_unstable());
        keys.sort();
        keys.dedup();
        keys.retain(|key| named.is_empty() || *key == named);
        match keys.len() {
            0 => Err(Error::invalid(format!("`{}` has no such PRIMARY KEY or UNIQUE constraint", into.name.value))),
            2.. if !matches!(action, Action::Nothing) => {
                Err(Error::invalid("the table has several keys, so ON CONFLICT must name one"))
            }
            _ => Ok(keys),
        }
    }

    /// The items after RETURNING, which see a row of the table.
    pub(super) fn returning(
        &mut self,
        table: &Ident,
        row: &[(String, Expr)],
        items: Option<&[ast::SelectItem]>,
    ) -> Result<Vec<(String, Expr)>> {
        let Some(items) = items else { return Ok(Vec::new()) };
        let (items, _) = self.in_scope(Scope::of(Some(&table.value), row.to_vec()), |binder| {
            let items = binder.items(items)?;
            refuse([(!binder.frame.subqueries.is_empty(), "a subquery, `unnest` or a random value in RETURNING")])?;
            Ok(items)
        })?;
        Ok(items)
    }
}
