//! Binds whole statements.

use std::collections::HashSet;
use std::sync::Arc;

use sqlparser::ast::helpers::stmt_create_table::CreateTableBuilder;
use sqlparser::ast::{self, ColumnOption, Ident, TableConstraint};
use yokedb_ir::column::Table;
use yokedb_ir::{DataType, Error, Expr, Field, Result, distinct_names};

use super::macros::variable_name;
use super::types::data_type;
use super::{Binder, Bound, refuse, simple_name, unknown};
use crate::limits::{MAX_COLUMNS, exceeded};
use crate::parse::span;
use crate::plan::Node;
use crate::plan::expr::null;
use crate::{CreateTable, Definition, Key, OnExisting, Parsed, Plan, Relation, RelationKind, Statement, View};

impl Binder<'_> {
    pub(super) fn statement(&mut self, parsed: &Parsed, statement: &ast::Statement) -> Result<Statement> {
        use ast::Statement as Ast;
        match statement {
            Ast::Query(query) if let Some(statement) = super::change::statement_of(query) => {
                query.with.iter().try_for_each(|with| self.with(with))?;
                self.statement(parsed, statement)
            }
            Ast::Query(query) => {
                let Bound { node, columns } = self.query(query)?;
                let columns: Vec<_> = columns.into_iter().map(|(name, id)| (name, self.context.expr(id))).collect();
                self.require_readable(&columns)?;
                Ok(Statement::Query(self.plan(node, columns)))
            }
            Ast::CreateTable(create) => self.create_table(create).map(Statement::CreateTable),
            Ast::CreateView(create) => self.create_view(parsed, create),
            Ast::CreateMacro { name, or_replace, .. } if std::ptr::eq(statement, parsed.statement()) => {
                self.create_macro(name, *or_replace).map(Statement::Define)
            }
            Ast::DropFunction(drop) => self.drop_macro(drop).map(Statement::Define),
            Ast::Set(ast::Set::SingleAssignment { variable, values, .. })
                if let (Some(name), [value]) = (variable_name(variable), &values[..]) =>
            {
                self.set_variable(name, value).map(Statement::Define)
            }
            Ast::Reset(ast::ResetStatement { reset: ast::Reset::ConfigurationParameter(name) })
                if let Some(name) = variable_name(name) =>
            {
                Ok(Statement::Define(Definition::Variable(name.value.to_ascii_lowercase(), None)))
            }
            Ast::CreateIndex(create) => self.create_index(create).map(Statement::CreateIndex),
            Ast::Insert(insert) => self.insert(insert),
            Ast::Copy { source, .. } if let Some(file) = &parsed.forms().copied => self.copy_statement(source, file),
            Ast::Update(update) => self.update(update).map(Statement::Change),
            Ast::Delete(delete) => self.delete(delete).map(Statement::Change),
            Ast::Truncate(truncate) => self.truncate(truncate).map(Statement::Change),
            Ast::AlterTable(alter) => self.alter_table(alter).map(Statement::AlterTable),
            Ast::Drop {
                object_type,
                if_exists,
                names,
                cascade: _,
                restrict: _,
                purge: false,
                temporary: false,
                table: None,
            } => {
                let kind = match object_type {
                    ast::ObjectType::Table => Some(RelationKind::Table),
                    ast::ObjectType::View => Some(RelationKind::View),
                    ast::ObjectType::Index => None,
                    other => return Err(Error::unsupported(format!("DROP {other}"))),
                };
                let [name] = &names[..] else { return Err(Error::unsupported("dropping several relations at once")) };
                let (name, if_exists) = (simple_name(name)?.value.clone(), *if_exists);
                Ok(match kind {
                    Some(kind) => Statement::Drop { kind, name, if_exists },
                    None => Statement::DropIndex { name, if_exists },
                })
            }
            Ast::Set(ast::Set::SingleAssignment { scope: _, hivevar: false, variable, values })
                if let [value] = &values[..] =>
            {
                Ok(Statement::Set { name: simple_name(variable)?.value.to_ascii_lowercase(), value: self.word(value)? })
            }
            Ast::Set(ast::Set::SetTimeZone { local: _, value }) => {
                Ok(Statement::Set { name: "timezone".to_owned(), value: self.word(value)? })
            }
            Ast::Reset(ast::ResetStatement { reset: ast::Reset::ConfigurationParameter(name) }) => {
                Ok(Statement::Reset { name: simple_name(name)?.value.to_ascii_lowercase() })
            }
            Ast::Explain {
                describe_alias: ast::DescribeAlias::Explain,
                analyze,
                verbose: false,
                query_plan: false,
                estimate: false,
                statement,
                format: None,
                options,
            } if !matches!(**statement, Ast::CreateView(_)) => {
                let (mut analyze, mut format) = (*analyze, None);
                for ast::UtilityOption { name, arg } in options.iter().flatten() {
                    match (name.value.to_ascii_lowercase().as_str(), arg) {
                        ("analyze", None) => analyze = true,
                        ("format", Some(stage)) => format = Some(self.word(stage)?.to_ascii_lowercase()),
                        _ => return Err(unknown("option of EXPLAIN", name, ["ANALYZE", "FORMAT"])),
                    }
                }
                Ok(Statement::Explain { analyze, format, statement: Box::new(self.statement(parsed, statement)?) })
            }
            _ => Err(Error::unsupported(format!("this {} statement", parsed.keywords()))),
        }
    }

    /// Names all the columns of a result whose types are not supported, where running it would stop at one.
    fn require_readable(&self, columns: &[(String, Expr)]) -> Result<()> {
        let (names, refusals): (Vec<_>, Vec<_>) =
            columns.iter().filter_map(|(name, expr)| Some((name, self.refusal(expr)?))).unzip();
        let Some(refusal) = refusals.into_iter().next() else { return Ok(()) };
        let names: Vec<_> = names.into_iter().map(|name| super::name::identifier(&Ident::new(name))).collect();
        let json = "`read_parquet` and `read_arrow` take `nested_as_json = true`";
        Err(refusal.hint(format!("`SELECT * EXCLUDE ({})` gives the other columns; {json}", names.join(", "))))
    }

    pub(super) fn plan(&mut self, root: Node, columns: Vec<(String, Expr)>) -> Plan {
        Plan::new(root, columns, std::mem::take(&mut self.context))
    }

    fn create_table(&mut self, create: &ast::CreateTable) -> Result<CreateTable> {
        let ast::CreateTable { name, or_replace, if_not_exists, temporary, columns, constraints, query, .. } = create;
        // The statement has dozens of other parts. It is rebuilt from the known ones, to see that it uses none.
        let known = CreateTableBuilder::new(name.clone())
            .or_replace(*or_replace)
            .if_not_exists(*if_not_exists)
            .temporary(*temporary);
        let known = known.columns(columns.clone()).constraints(constraints.clone()).query(query.clone()).build();
        refuse([
            (known != *create, "this option of CREATE TABLE"),
            (query.is_some() && !columns.is_empty(), "a column list with AS"),
        ])?;
        let mut table = CreateTable::empty(simple_name(name)?.value.clone(), on_existing(*or_replace, *if_not_exists)?);
        table.temporary = *temporary;
        if let Some(query) = query {
            let Bound { node, columns } = self.query(query)?;
            let (names, ids): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
            let typed = |expr: Expr| if expr.ty == DataType::Null { null(DataType::Integer) } else { expr };
            let columns =
                distinct_names(names).into_iter().zip(ids.into_iter().map(|id| typed(self.context.expr(id)))).collect();
            let plan = self.plan(node, columns);
            (table.fields, table.query) = (plan.fields.clone(), Some(plan));
        }
        define_columns(&mut table, columns)?;
        table.defaults = self.defaults(columns, &table.fields)?;
        constraints.iter().try_for_each(|constraint| constrain(&mut table, constraint))?;
        if table.keys.iter().filter(|key| key.primary).count() > 1 {
            return Err(Error::invalid("a table has at most one primary key"));
        }
        table.not_null.extend(table.keys.iter().filter(|key| key.primary).flat_map(|key| &key.columns));
        table.not_null.sort_unstable();
        table.not_null.dedup();
        if table.fields.is_empty() { Err(Error::invalid("a table needs at least one column")) } else { Ok(table) }
    }

    fn create_view(&mut self, parsed: &Parsed, create: &ast::CreateView) -> Result<Statement> {
        let ast::CreateView {
            or_alter,
            or_replace,
            materialized,
            secure,
            name,
            name_before_not_exists: _,
            columns,
            query: _,
            options,
            cluster_by,
            comment,
            with_no_schema_binding,
            if_not_exists,
            temporary: _,
            copy_grants,
            to,
            params,
        } = create;
        let flagged = *or_alter || *secure || *with_no_schema_binding || *copy_grants || !cluster_by.is_empty();
        let optioned =
            *options != ast::CreateTableOptions::None || comment.is_some() || to.is_some() || params.is_some();
        refuse([
            (*materialized, "materialized views"),
            (
                flagged || optioned || columns.iter().any(|c| c.data_type.is_some() || c.options.is_some()),
                "this option of CREATE VIEW",
            ),
            (parsed.parameters() > 0, "parameters in a view"),
        ])?;
        let view = View(parsed.clone());
        self.view(&view)?;
        Ok(Statement::CreateView {
            name: simple_name(name)?.value.clone(),
            view,
            on_existing: on_existing(*or_replace, *if_not_exists)?,
        })
    }

    pub(super) fn stored_table(&self, name: &Ident) -> Result<Arc<dyn Table>> {
        match self.catalog.relation(&name.value) {
            Some(Relation::Table(table)) => Ok(table),
            Some(Relation::View(_)) => {
                Err(Error::invalid(format!("`{}` is a view, not a table", name.value)).at(span(name.span)))
            }
            None => Err(unknown("table", name, self.catalog.names())),
        }
    }
}

fn on_existing(or_replace: bool, if_not_exists: bool) -> Result<OnExisting> {
    match (or_replace, if_not_exists) {
        (false, false) => Ok(OnExisting::Fail),
        (true, false) => Ok(OnExisting::Replace),
        (false, true) => Ok(OnExisting::Keep),
        (true, true) => Err(Error::invalid("OR REPLACE and IF NOT EXISTS exclude each other")),
    }
}

pub(super) fn define_columns(table: &mut CreateTable, columns: &[ast::ColumnDef]) -> Result<()> {
    if columns.len() > MAX_COLUMNS {
        return Err(exceeded("the number of columns", MAX_COLUMNS));
    }
    let mut taken = HashSet::new();
    for (at, ast::ColumnDef { name, data_type: ty, options }) in columns.iter().enumerate() {
        let place = span(name.span);
        if !taken.insert(name.value.to_ascii_lowercase()) {
            return Err(Error::invalid(format!("column `{}` is defined twice", name.value)).at(place));
        }
        table.fields.push(Field { name: name.value.clone(), ty: data_type(ty).map_err(|error| error.at(place))? });
        for definition in options {
            let refused = match &definition.option {
                ColumnOption::Null | ColumnOption::Default(_) => continue,
                ColumnOption::NotNull => {
                    table.not_null.push(at);
                    continue;
                }
                ColumnOption::PrimaryKey(ast::PrimaryKeyConstraint { characteristics: None, .. })
                | ColumnOption::Unique(ast::UniqueConstraint { characteristics: None, .. }) => {
                    table.keys.push(Key {
                        columns: vec![at],
                        primary: matches!(definition.option, ColumnOption::PrimaryKey(_)),
                    });
                    continue;
                }
                ColumnOption::Check(_) => "CHECK",
                ColumnOption::ForeignKey(_) => "foreign keys",
                ColumnOption::Collation(_) => "COLLATE",
                ColumnOption::Generated { .. } => "generated columns",
                _ => "this option of a column",
            };
            return Err(Error::unsupported(refused).at(place));
        }
    }
    Ok(())
}

fn constrain(table: &mut CreateTable, constraint: &TableConstraint) -> Result<()> {
    let (columns, primary) = match constraint {
        TableConstraint::PrimaryKey(key) if key.characteristics.is_none() => (&key.columns, true),
        TableConstraint::Unique(key)
            if key.characteristics.is_none() && key.nulls_distinct != ast::NullsDistinctOption::NotDistinct =>
        {
            (&key.columns, false)
        }
        TableConstraint::Check(_) => return Err(Error::unsupported("CHECK")),
        TableConstraint::ForeignKey(_) => return Err(Error::unsupported("foreign keys")),
        _ => return Err(Error::unsupported("this kind of constraint")),
    };
    let names = columns.iter().map(|column| match &column.column.expr {
        ast::Expr::Identifier(name) => Ok(name),
        _ => Err(Error::invalid("a key is a list of columns")),
    });
    table.keys.push(Key { columns: positions(&table.fields, &names.collect::<Result<Vec<_>>>()?)?, primary });
    Ok(())
}

/// The position of each named field. None may be named twice.
pub(super) fn positions(fields: &[Field], names: &[&Ident]) -> Result<Vec<usize>> {
    let mut seen = HashSet::new();
    let position = |name: &&Ident| match fields.iter().position(|field| field.name.eq_ignore_ascii_case(&name.value)) {
        Some(at) if seen.insert(at) => Ok(at),
        Some(_) => Err(Error::invalid(format!("column `{}` is named twice", name.value)).at(span(name.span))),
        None => Err(unknown("column", name, fields.iter().map(|field| &field.name))),
    };
    names.iter().map(position).collect()
}
