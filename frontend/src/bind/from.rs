//! Binds the relations of a FROM clause: tables, views, files and subqueries.

use std::sync::Arc;

use sqlparser::ast::{self, TableFactor};
use yokedb_ir::column::Table;
use yokedb_ir::{Error, Expr, Result};

use super::{Binder, Bound, Frame, Scope, refuse, simple_name, unknown};
use crate::limits::with_stack;
use crate::parse::span;
use crate::plan::expr::substituted;
use crate::plan::{Node, Origin, ScanSource};
use crate::{FileRequest, Relation, View};

const FILE_EXTENSIONS: &[&str] = &["parquet", "csv", "tsv", "gz", "zst"];

impl Binder<'_> {
    pub(super) fn table_factor(&mut self, factor: &TableFactor) -> Result<(Node, Scope)> {
        match factor {
            TableFactor::Table { sample: Some(form), .. } | TableFactor::Derived { sample: Some(form), .. } => {
                self.reshaped(factor, form)
            }
            _ => self.plain_factor(factor),
        }
    }

    /// A relation without the PIVOT, UNPIVOT or TABLESAMPLE after it.
    pub(super) fn plain_factor(&mut self, factor: &TableFactor) -> Result<(Node, Scope)> {
        let (bound, name, alias) = match factor {
            TableFactor::Table {
                name,
                alias,
                args,
                with_hints,
                version,
                with_ordinality,
                partitions,
                json_path,
                sample: _,
                index_directives,
                inheritance,
            } => {
                let hinted = !with_hints.is_empty() || !partitions.is_empty() || !index_directives.is_empty();
                refuse([
                    (*with_ordinality && args.is_none(), "WITH ORDINALITY"),
                    (
                        hinted || version.is_some() || json_path.is_some() || inheritance.is_some(),
                        "this clause after a table",
                    ),
                    (args.as_ref().is_some_and(|args| args.settings.is_some()), "SETTINGS"),
                ])?;
                let (bound, name) = match args {
                    Some(args) if *with_ordinality => self.numbered_relation(simple_name(name)?, &args.args)?,
                    Some(args) => self.table_function(simple_name(name)?, &args.args)?,
                    None => self.named_relation(name)?,
                };
                (bound, name, alias)
            }
            TableFactor::Function { lateral: _, name, args, with_ordinality: false, alias } => {
                let (bound, name) = self.table_function(simple_name(name)?, args)?;
                (bound, name, alias)
            }
            TableFactor::Derived { lateral: _, subquery, alias, sample: _ } => {
                (self.query(subquery)?, "unnamed_subquery".to_owned(), alias)
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                let (node, scope) = with_stack(|| self.joined_tables(table_with_joins))?;
                let Some(alias) = alias else { return Ok((node, scope)) };
                let visible = scope.columns.into_iter().filter(|column| !column.merged);
                return Ok((node, aliased(visible.map(|column| (column.name, column.expr)).collect(), alias)?));
            }
            TableFactor::UNNEST { .. } => return Err(Error::unsupported("UNNEST")),
            _ => return Err(Error::unsupported("this kind of relation in FROM")),
        };
        let columns = bound.columns.into_iter().map(|(name, id)| (name, self.context.expr(id))).collect();
        let is_function = matches!(factor, TableFactor::Table { args: Some(_), .. } | TableFactor::Function { .. });
        let scope = match alias {
            Some(alias) if is_function && alias.columns.is_empty() => aliased(columns, alias)?.named_by_alias(),
            Some(alias) => aliased(columns, alias)?,
            None => Scope::of(Some(&name), columns),
        };
        Ok((bound.node, scope))
    }

    /// The relation, and the name that qualifies its columns.
    pub(super) fn named_relation(&mut self, name: &ast::ObjectName) -> Result<(Bound, String)> {
        let parts: Vec<_> = name.0.iter().filter_map(|part| Some(part.as_ident()?.value.as_str())).collect();
        let path = parts.join(".");
        let is_file =
            path.rsplit_once('.').is_some_and(|(_, end)| FILE_EXTENSIONS.contains(&end.to_ascii_lowercase().as_str()));
        let ident = match simple_name(name) {
            Err(_) if is_file => return self.path(path),
            Err(_)
                if let [.., schema, table] = &name.0[..]
                    && let (Some(schema), Some(table)) = (schema.as_ident(), table.as_ident())
                    && schema.value.eq_ignore_ascii_case("information_schema") =>
            {
                return Ok((self.information_schema(table)?, table.value.clone()));
            }
            ident => ident?,
        };
        let cte = self.ctes.iter().rev().find(|(name, _)| parts.len() == 1 && name.eq_ignore_ascii_case(&ident.value));
        let bound = if let Some((_, Bound { node, columns })) = cte {
            let (node, renaming) = self.context.duplicate(node)?;
            let renamed = |id| substituted(&self.context.expr(id), &renaming).as_column().unwrap_or(id);
            Bound { node, columns: columns.iter().map(|(name, id)| (name.clone(), renamed(*id))).collect() }
        } else {
            match self.catalog.relation(&ident.value) {
                Some(Relation::Table(table)) => self.stored_scan(&ident.value, table)?,
                Some(Relation::View(view)) => {
                    self.view(&view).map_err(|error| Error { span: span(ident.span), ..error })?
                }
                None if is_file || ident.quote_style == Some('\'') => {
                    return self.path(path).map_err(|error| error.at(span(ident.span)));
                }
                None => {
                    let ctes = self.ctes.iter().map(|(name, _)| name.clone());
                    return Err(unknown("table", ident, self.catalog.names().into_iter().chain(ctes)));
                }
            }
        };
        Ok((bound, ident.value.clone()))
    }

    fn path(&mut self, path: String) -> Result<(Bound, String)> {
        let stem =
            path.rsplit(['/', '\\']).next().and_then(|file| file.split('.').next()).unwrap_or_default().to_owned();
        Ok((self.files(&FileRequest { paths: vec![path], format: None, options: Vec::new() })?, stem))
    }

    pub(super) fn files(&mut self, request: &FileRequest) -> Result<Bound> {
        self.scan(&request.paths.join(", "), self.catalog.files(request)?)
    }

    /// A table of the catalog, which has a `rowid`.
    pub(super) fn stored_scan(&mut self, name: &str, table: Arc<dyn Table>) -> Result<Bound> {
        let mut bound = self.scan(name, table)?;
        if let Some(&(_, first)) = bound.columns.first().filter(|_| self.parsed.has_rowid()) {
            self.row_ids.insert(first, self.context.number_rows(&mut bound.node));
        }
        Ok(bound)
    }

    pub(super) fn scan(&mut self, name: &str, table: Arc<dyn Table>) -> Result<Bound> {
        self.context.spend_relations(1)?;
        let column = |(at, field): (usize, &yokedb_ir::Field)| {
            (field.name.clone(), self.context.add_column(&field.name, field.ty, Origin::Stored(table.clone(), at)))
        };
        let columns: Vec<_> = table.fields().iter().enumerate().map(column).collect();
        let positions = columns.iter().map(|(_, id)| *id).zip(0..).collect();
        Ok(Bound { node: Node::scan(ScanSource::Table { name: name.to_owned(), table }, positions), columns })
    }

    /// A view sees none of the names around its use. Places in its text mean nothing in the statement that uses it.
    pub(super) fn view(&mut self, view: &View) -> Result<Bound> {
        let ast::Statement::CreateView(definition) = view.0.statement() else {
            return Err(Error::internal("a view has no definition"));
        };
        let frame = std::mem::replace(&mut self.frame, Frame::new(Scope::default(), self.context.next_column()));
        let (outer_frames, ctes) = (std::mem::take(&mut self.outer_frames), std::mem::take(&mut self.ctes));
        let parsed = std::mem::replace(&mut self.parsed, view.0.clone());
        let arguments = std::mem::take(&mut self.arguments);
        let mut bound = self.query(&definition.query)?;
        self.arguments = arguments;
        (self.frame, self.outer_frames, self.ctes, self.parsed) = (frame, outer_frames, ctes, parsed);
        if definition.columns.len() > bound.columns.len() {
            return Err(Error::invalid("the view has more column names than columns"));
        }
        bound
            .columns
            .iter_mut()
            .zip(&definition.columns)
            .for_each(|(column, alias)| column.0.clone_from(&alias.name.value));
        bound.node.for_each_mut(|node| node.exprs_mut().into_iter().for_each(forget_spans));
        Ok(bound)
    }
}

pub(super) fn forget_spans(expr: &mut Expr) {
    expr.span = None;
    expr.children_mut().into_iter().for_each(forget_spans);
}

pub(super) fn aliased(mut columns: Vec<(String, Expr)>, alias: &ast::TableAlias) -> Result<Scope> {
    let names = column_aliases(alias)?;
    if names.len() > columns.len() {
        let message =
            format!("`{}` has {} columns but is given {} names", alias.name.value, columns.len(), names.len());
        return Err(Error::invalid(message).at(span(alias.name.span)));
    }
    columns.iter_mut().zip(names).for_each(|(column, name)| column.0.clone_from(name));
    Ok(Scope::of(Some(&alias.name.value), columns))
}

pub(super) fn column_aliases(alias: &ast::TableAlias) -> Result<Vec<&String>> {
    let ast::TableAlias { explicit: _, name: _, columns, at } = alias;
    refuse([(at.is_some() || columns.iter().any(|column| column.data_type.is_some()), "this form of alias")])?;
    Ok(columns.iter().map(|column| &column.name.value).collect())
}
