//! INSERT: the rows that it adds, and the defaults of the columns that it leaves out.

use std::ops::ControlFlow;

use sqlparser::ast::{self, ColumnOption, SetExpr};
use yokedb_ir::{DataType, Error, Expr, Field, Result, Value};

use super::conflict::{self, Destination};
use super::expr::select_span;
use super::query::Values;
use super::reshape::Named;
use super::statement::positions;
use super::types::convert;
use super::{Binder, Bound, refuse, simple_name};
use crate::limits::{MAX_NESTING, exceeded};
use crate::{ColumnDefault, Insert, Rows, Statement};

/// Rows with all the columns of their table.
enum Inserted {
    Constant(Vec<Vec<Value>>),
    Query(Named),
}

impl Binder<'_> {
    pub(super) fn insert(&mut self, insert: &ast::Insert) -> Result<Statement> {
        let ast::Insert {
            insert_token: _,
            optimizer_hints: _,
            or: _,
            ignore,
            into: _,
            table,
            table_alias,
            columns,
            by_name,
            overwrite,
            source,
            assignments,
            partitioned,
            after_columns,
            overriding,
            has_table_keyword,
            on: _,
            returning,
            output,
            replace_into,
            priority,
            insert_alias,
            settings,
            format_clause,
            multi_table_insert_type,
            multi_table_into_clauses: _,
            multi_table_when_clauses: _,
            multi_table_else_clause: _,
        } = insert;
        let flagged = *overwrite || *has_table_keyword || !assignments.is_empty() || !after_columns.is_empty();
        let optioned = partitioned.is_some()
            || overriding.is_some()
            || priority.is_some()
            || insert_alias.is_some()
            || settings.is_some();
        refuse([
            (*ignore || *replace_into, "INSERT IGNORE and REPLACE INTO"),
            (output.is_some(), "OUTPUT"),
            (*by_name && !columns.is_empty(), "a column list with BY NAME"),
            (
                flagged || optioned || format_clause.is_some() || multi_table_insert_type.is_some(),
                "this option of INSERT",
            ),
        ])?;
        let ast::TableObject::TableName(name) = table else { return Err(Error::unsupported("this form of INSERT")) };
        let name = simple_name(name)?;
        let table = self.stored_table(name)?;
        let fields = table.fields();
        let names = columns.iter().map(simple_name).collect::<Result<Vec<_>>>()?;
        let mut targets = if names.is_empty() { (0..fields.len()).collect() } else { positions(fields, &names)? };
        let mut defaults = vec![Value::Null; fields.len()];
        for default in self.catalog.rules(&name.value).defaults {
            defaults[default.column] = self.default_value(Some(&default), fields[default.column].ty)?;
        }
        let rows = match source {
            Some(source) if *by_name => {
                let bound = self.query(source)?;
                let names: Vec<_> = bound.columns.iter().map(|(name, _)| ast::Ident::new(name)).collect();
                targets =
                    positions(fields, &Vec::from_iter(&names)).map_err(|error| error.at(select_span(&source.body)))?;
                Inserted::Query(self.widened(bound, fields, &defaults, &targets)?)
            }
            Some(source) => self.inserted_rows(source, fields, defaults, &targets)?,
            None => Inserted::Constant(vec![defaults]),
        };
        let (action, returning) = (conflict::action(insert)?, returning.as_deref());
        let (node, row) = match rows {
            Inserted::Constant(rows) if action.is_none() && returning.is_none() => {
                return Ok(Statement::Insert(Insert {
                    table: name.value.clone(),
                    rows: Rows::Constant(rows),
                    returned: 0,
                }));
            }
            Inserted::Constant(rows) => {
                let Bound { node, columns } =
                    self.scan("VALUES", self.catalog.constant_table(fields.to_vec(), &rows)?)?;
                (node, columns.into_iter().map(|(name, id)| (name, self.context.expr(id))).collect())
            }
            Inserted::Query(rows) => rows,
        };
        let alias = table_alias.as_ref().map(|it| ast::TableAlias {
            explicit: true,
            name: it.alias.clone(),
            columns: Vec::new(),
            at: None,
        });
        let into = Destination { name, alias, table: table.clone(), given: targets };
        if let Some(action) = action {
            return self.upsert(&into, (node, row), action, returning).map(Statement::Change);
        }
        let items = self.returning(into.qualifier(), &row, returning)?;
        let (returned, rows) = (items.len(), Rows::Query(self.plan(node, [row, items].concat())));
        Ok(Statement::Insert(Insert { table: name.value.clone(), rows, returned }))
    }

    /// Each DEFAULT in a table's definition.
    pub(super) fn defaults(&mut self, columns: &[ast::ColumnDef], fields: &[Field]) -> Result<Vec<ColumnDefault>> {
        let mut defaults = Vec::new();
        for (at, column) in columns.iter().enumerate() {
            for definition in &column.options {
                if let ColumnOption::Default(expr) = &definition.option {
                    defaults.push(self.column_default(at, expr, fields[at].ty)?);
                }
            }
        }
        Ok(defaults)
    }

    pub(super) fn column_default(&mut self, column: usize, expr: &ast::Expr, ty: DataType) -> Result<ColumnDefault> {
        refuse([(self.parsed.parameters() > 0, "parameters in a statement with a DEFAULT")])?;
        self.constant(expr, ty, "DEFAULT")?;
        // The tree outlives its statement, and is dropped on any stack.
        let mut nodes = 0;
        _ = ast::visit_expressions(expr, |_| {
            nodes += 1;
            ControlFlow::<()>::Continue(())
        });
        if nodes > MAX_NESTING {
            return Err(exceeded("the size of a DEFAULT", MAX_NESTING));
        }
        Ok(ColumnDefault { column, expr: expr.clone().into() })
    }

    pub(super) fn default_value(&mut self, default: Option<&ColumnDefault>, ty: DataType) -> Result<Value> {
        let value = default.map_or(Ok(Value::Null), |default| self.constant(&default.expr, ty, "DEFAULT"));
        value.map_err(|error| Error { span: None, ..error })
    }

    /// The source's columns go to the `targets` among the fields, and the other fields get their defaults.
    fn inserted_rows(
        &mut self,
        source: &ast::Query,
        fields: &[Field],
        defaults: Vec<Value>,
        targets: &[usize],
    ) -> Result<Inserted> {
        let bare = source.with.is_none()
            && source.order_by.is_none()
            && source.limit_clause.is_none()
            && source.fetch.is_none();
        let default = |at: usize| Expr::literal(defaults[at].clone(), fields[at].ty);
        let filled: Vec<_> = targets.iter().copied().map(default).collect();
        let bound = match &*source.body {
            SetExpr::Values(values) if bare => match self.values(values, Some(&filled))? {
                Values::Computed(bound) => bound,
                Values::Constant(_, rows) => {
                    let widen = |row: Vec<Value>| {
                        let mut wide = defaults.clone();
                        targets.iter().zip(row).for_each(|(&at, value)| wide[at] = value);
                        wide
                    };
                    return Ok(Inserted::Constant(rows.into_iter().map(widen).collect()));
                }
            },
            _ => self.query(source)?,
        };
        self.widened(bound, fields, &defaults, targets).map(Inserted::Query)
    }

    pub(super) fn widened(
        &mut self,
        bound: Bound,
        fields: &[Field],
        defaults: &[Value],
        targets: &[usize],
    ) -> Result<Named> {
        let Bound { node, columns } = bound;
        let default = |at: usize| Expr::literal(defaults[at].clone(), fields[at].ty);
        if columns.len() != targets.len() {
            let (given, expected) = (columns.len(), targets.len());
            return Err(Error::invalid(format!("the query gives {given} columns where {expected} are expected")));
        }
        let mut wide: Vec<_> = fields.iter().enumerate().map(|(at, field)| (field.name.clone(), default(at))).collect();
        for (&at, (_, id)) in targets.iter().zip(columns) {
            wide[at].1 = convert(self.context.expr(id), fields[at].ty)?;
        }
        Ok((node, wide))
    }
}
