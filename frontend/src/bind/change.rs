//! Binds UPDATE, DELETE and TRUNCATE, each to a query for the numbers of its rows and their new values.

use std::sync::Arc;

use sqlparser::ast::{self, AssignmentTarget, FromTable, Ident, SetExpr, TableFactor, UpdateTableFromKind};
use yokedb_ir::column::Table;
use yokedb_ir::{Error, Expr, Field, Result};

use super::from::aliased;
use super::row::fields;
use super::statement::positions;
use super::types::convert;
use super::{Binder, Bound, Scope, refuse, simple_name};
use crate::Change;
use crate::plan::{JoinKind, Node, SortKey};

/// The INSERT, UPDATE or DELETE after a WITH.
pub(crate) fn statement_of(query: &ast::Query) -> Option<&ast::Statement> {
    match &*query.body {
        SetExpr::Insert(statement) | SetExpr::Update(statement) | SetExpr::Delete(statement) => Some(statement),
        _ => None,
    }
}

pub(super) fn is_default(expr: &ast::Expr) -> bool {
    matches!(expr, ast::Expr::Identifier(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("default"))
}

struct Target<'s> {
    name: &'s Ident,
    alias: Option<&'s ast::TableAlias>,
    table: Arc<dyn Table>,
}

impl Binder<'_> {
    pub(super) fn update(&mut self, update: &ast::Update) -> Result<Change> {
        let ast::Update {
            update_token: _,
            optimizer_hints: _,
            table,
            on_cluster,
            assignments,
            from,
            selection,
            returning,
            output,
            or,
            order_by,
            limit,
            settings,
        } = update;
        let optioned = on_cluster.is_some() || or.is_some() || settings.is_some();
        refuse([
            (output.is_some(), "OUTPUT"),
            (optioned || limit.is_some() || !order_by.is_empty(), "this option of UPDATE"),
        ])?;
        let target = self.target(table)?;
        let assignments = assigned(target.table.fields(), assignments)?;
        let from =
            from.as_ref().map(|(UpdateTableFromKind::BeforeSet(from) | UpdateTableFromKind::AfterSet(from))| from);
        self.change(&target, from, selection.as_ref(), assignments, returning.as_deref())
    }

    pub(super) fn delete(&mut self, delete: &ast::Delete) -> Result<Change> {
        let ast::Delete {
            delete_token: _,
            optimizer_hints: _,
            tables,
            from,
            on_cluster,
            using,
            selection,
            returning,
            output,
            order_by,
            limit,
            settings,
        } = delete;
        let optioned = on_cluster.is_some() || settings.is_some() || !tables.is_empty();
        refuse([
            (output.is_some(), "OUTPUT"),
            (optioned || limit.is_some() || !order_by.is_empty(), "this option of DELETE"),
        ])?;
        let (FromTable::WithFromKeyword(from) | FromTable::WithoutKeyword(from)) = from;
        let [table] = &from[..] else { return Err(Error::invalid("DELETE changes one table; USING names others")) };
        let target = self.target(table)?;
        if using.is_none() && selection.is_none() && returning.is_none() {
            return Ok(Change {
                table: target.name.value.clone(),
                columns: Vec::new(),
                rows: None,
                adds: false,
                returned: 0,
            });
        }
        self.change(&target, using.as_ref(), selection.as_ref(), Vec::new(), returning.as_deref())
    }

    pub(super) fn truncate(&mut self, truncate: &ast::Truncate) -> Result<Change> {
        let ast::Truncate { table_names, partitions, table: _, if_exists, identity, cascade, on_cluster } = truncate;
        let optioned = partitions.is_some() || identity.is_some() || cascade.is_some() || on_cluster.is_some();
        refuse([(optioned || *if_exists, "this option of TRUNCATE")])?;
        let [target] = &table_names[..] else { return Err(Error::unsupported("truncating several tables at once")) };
        let name = simple_name(&target.name)?;
        self.stored_table(name).map(|_| Change {
            table: name.value.clone(),
            columns: Vec::new(),
            rows: None,
            adds: false,
            returned: 0,
        })
    }

    fn target<'s>(&self, table: &'s ast::TableWithJoins) -> Result<Target<'s>> {
        match &table.relation {
            TableFactor::Table {
                name, alias, args: None, sample: None, with_ordinality: false, with_hints, ..
            } if table.joins.is_empty() && with_hints.is_empty() => {
                let name = simple_name(name)?;
                Ok(Target { name, alias: alias.as_ref(), table: self.stored_table(name)? })
            }
            _ => Err(Error::invalid("only a table can be changed")),
        }
    }

    /// A scan of a table, whatever common table expression shares its name.
    pub(super) fn own_scope(
        &mut self,
        name: &Ident,
        alias: Option<&ast::TableAlias>,
        table: Arc<dyn Table>,
    ) -> Result<(Node, Scope)> {
        let Bound { node, columns } = self.stored_scan(&name.value, table)?;
        let columns = columns.into_iter().map(|(name, id)| (name, self.context.expr(id))).collect();
        Ok((
            node,
            if let Some(alias) = alias { aliased(columns, alias)? } else { Scope::of(Some(&name.value), columns) },
        ))
    }

    fn change(
        &mut self,
        target: &Target,
        from: Option<&Vec<ast::TableWithJoins>>,
        selection: Option<&ast::Expr>,
        assignments: Vec<(usize, &ast::Expr)>,
        returning: Option<&[ast::SelectItem]>,
    ) -> Result<Change> {
        let (mut node, mut scope) = self.own_scope(target.name, target.alias, target.table.clone())?;
        let number = self.context.number_rows(&mut node);
        let mut row: Vec<_> = scope.columns.iter().map(|column| (column.name.clone(), column.expr.clone())).collect();
        if let Some(from) = from {
            let (others, their_scope) = self.from(from)?;
            node = node.join(JoinKind::Inner, others, Vec::new());
            scope.extend(their_scope.columns);
        }
        let ((mut node, set), _) = self.in_scope(scope, |binder| {
            if let Some(selection) = selection {
                let condition = binder.condition_of_each(selection)?;
                binder.forbid_aggregates(&condition, "WHERE")?;
                node = binder.filter(node, condition)?;
            }
            let set = binder.new_values(&target.name.value, target.table.fields(), assignments)?;
            Ok((binder.join_subqueries(node, set.iter().map(|(_, value)| value))?, set))
        })?;
        if returning.is_some() && from.is_some() {
            let rows = Bound { node, columns: Vec::new() };
            node = self.distinct_on(rows, vec![SortKey::ascending(number.clone())], &[])?.node;
        }
        let (columns, mut outputs) = (set.iter().map(|&(at, _)| at).collect(), vec![("row".to_owned(), number)]);
        for (at, value) in set {
            row[at].1 = value;
            outputs.push(row[at].clone());
        }
        let items = self.returning(target.alias.map_or(target.name, |alias| &alias.name), &row, returning)?;
        let (returned, rows) = (items.len(), Some(self.plan(node, [outputs, items].concat())));
        Ok(Change { table: target.name.value.clone(), columns, rows, adds: false, returned })
    }

    pub(super) fn new_values(
        &mut self,
        table: &str,
        fields: &[Field],
        assignments: Vec<(usize, &ast::Expr)>,
    ) -> Result<Vec<(usize, Expr)>> {
        let rules = self.catalog.rules(table);
        let bind = |(at, value): (usize, &ast::Expr)| {
            let value = match is_default(value) {
                true => Expr::literal(self.default_value(rules.default_of(at), fields[at].ty)?, fields[at].ty),
                false => convert(self.expr(value)?, fields[at].ty)?,
            };
            self.forbid_aggregates(&value, "UPDATE").map(|()| (at, value))
        };
        assignments.into_iter().map(bind).collect()
    }
}

/// The position of each column after SET, with its value.
pub(super) fn assigned<'s>(all: &[Field], assignments: &'s [ast::Assignment]) -> Result<Vec<(usize, &'s ast::Expr)>> {
    let (mut names, mut values) = (Vec::new(), Vec::new());
    for ast::Assignment { target, value } in assignments {
        let (columns, row) = match target {
            AssignmentTarget::ColumnName(name) => (std::slice::from_ref(name), std::slice::from_ref(value)),
            AssignmentTarget::Tuple(names) if names.len() == 1 => (&names[..], std::slice::from_ref(value)),
            AssignmentTarget::Tuple(names) => {
                (&names[..], fields(value).ok_or_else(|| Error::unsupported("setting columns to anything but a row"))?)
            }
        };
        if columns.len() != row.len() {
            return Err(Error::invalid(format!("{} columns are set to {} values", columns.len(), row.len())));
        }
        names.extend(columns.iter().map(column_name));
        values.extend(row);
    }
    Ok(positions(all, &names.into_iter().collect::<Result<Vec<_>>>()?)?.into_iter().zip(values).collect())
}

fn column_name(name: &ast::ObjectName) -> Result<&Ident> {
    match &name.0[..] {
        [ast::ObjectNamePart::Identifier(name)] => Ok(name),
        _ => Err(Error::invalid(format!("SET takes a column's name alone, not `{name}`"))),
    }
}
