//! SHOW, DESCRIBE and SUMMARIZE.

use std::collections::HashMap;
use std::sync::Arc;

use sqlparser::ast;
use sqlparser::parser::Parser;
use yokedb_ir::{ColumnId, DataType, Error, Expr, Field, Result, Value, list};

use super::expr::text;
use super::name::default_name;
use super::reshape::Named;
use super::{Binder, Bound, Scope};
use crate::dialect::Dialect;
use crate::forms::Subject;
use crate::plan::expr::substituted;
use crate::plan::{Node, Origin, Scan, ScanSource};
use crate::{Relation, Rules};

const PERCENTAGE: DataType = DataType::Decimal { width: 9, scale: 2 };

impl Binder<'_> {
    pub(super) fn show_tables(&mut self, of_schema: bool) -> Result<Bound> {
        let mut names = self.catalog.names();
        names.retain(|name| !of_schema || !self.is_temporary(name));
        names.sort();
        self.text_table(["name"], names.into_iter().map(|name| [Some(name)]))
    }

    pub(super) fn show_all_tables(&mut self) -> Result<Bound> {
        let mut rows = Vec::new();
        for name in self.catalog.names() {
            let columns = self.relation_columns(&name);
            let temporary = self.is_temporary(&name);
            let list = |text: fn(&(Field, String)) -> &str| {
                list::encode(&Vec::from_iter(columns.iter().map(|column| text(column).into())), DataType::Varchar)
            };
            let database = if temporary { "temp" } else { "memory" };
            let (names, types) = (list(|column| &column.0.name), list(|column| &column.1));
            rows.push(vec![database.into(), "main".into(), name.as_str().into(), names, types, temporary.into()]);
        }
        rows.sort_by(|a, b| (a[0].as_text(), a[2].as_text()).cmp(&(b[0].as_text(), b[2].as_text())));
        let (text, list) = (DataType::Varchar, DataType::list_of(DataType::Varchar));
        let fields = ["database", "schema", "name", "column_names", "column_types", "temporary"].into_iter();
        let fields = fields.zip([text, text, text, list, list, DataType::Boolean]);
        let fields = fields.map(|(name, ty)| Field { name: name.to_owned(), ty }).collect();
        self.scan("VALUES", self.catalog.constant_table(fields, &rows)?)
    }

    pub(super) fn is_temporary(&self, name: &str) -> bool {
        match self.catalog.relation(name) {
            Some(Relation::View(view)) => matches!(view.0.statement(), ast::Statement::CreateView(it) if it.temporary),
            _ => self.catalog.rules(name).temporary,
        }
    }

    /// Each column of a table or a view, with the name of its type. A view whose tables are gone has none, and so
    /// has a binder of its own.
    pub(super) fn relation_columns(&self, name: &str) -> Vec<(Field, String)> {
        let mut binder = Binder { is_listing: true, ..Binder::new(&self.parsed, self.catalog, &[]) };
        let bound = match self.catalog.relation(name) {
            Some(Relation::Table(table)) => binder.scan(name, table),
            Some(Relation::View(view)) if !self.is_listing => binder.view(&view),
            _ => return Vec::new(),
        };
        let column =
            |(name, id)| (Field { name, ty: binder.context.ty(id) }, binder.type_name(&binder.context.expr(id)));
        bound.map_or(Vec::new(), |bound| bound.columns.into_iter().map(column).collect())
    }

    /// A column of a file may have a type that is not supported, which its refusal names.
    fn type_name(&self, expr: &Expr) -> String {
        let Some(refusal) = self.refusal(expr) else { return expr.ty.to_string() };
        let nested =
            ["STRUCT", "MAP", "UNION"].into_iter().find(|name| refusal.message.contains(&format!("type {name}")));
        nested.unwrap_or("UNKNOWN").to_owned()
    }

    pub(super) fn refusal(&self, expr: &Expr) -> Option<Error> {
        let Origin::Stored(table, at) = self.context.origin(expr.as_column()?) else { return None };
        table.refusal(*at)
    }

    pub(super) fn show_databases(&mut self) -> Result<Bound> {
        self.text_table(["database_name"], [[Some("memory".to_owned())]])
    }

    /// A table's column has its constraints and its default with it, until something is computed from it.
    pub(super) fn describe(&mut self, subject: &Subject) -> Result<Bound> {
        let (node, columns) = self.subject(subject)?;
        let mut stored = HashMap::<ColumnId, (Arc<Rules>, usize)>::new();
        for (name, scan) in node.descendants().filter_map(|node| self.catalog_scan(node)) {
            let rules = Arc::new(self.catalog.rules(name));
            stored.extend(scan.columns.iter().map(|&(id, at)| (id, (rules.clone(), at))));
        }
        let row = |(name, expr): (String, Expr)| {
            let (rules, at) = expr.as_column().and_then(|id| stored.get(&id).cloned()).unwrap_or_default();
            let primary = rules.keys.iter().filter(|key| key.columns.contains(&at)).map(|key| key.primary).max();
            let key = primary.map(|primary| if primary { "PRI" } else { "UNI" }.to_owned());
            let nullable = if rules.not_null.contains(&at) { "NO" } else { "YES" }.to_owned();
            let default = rules.default_of(at).map(|default| default_name(&default.expr));
            [Some(name), Some(self.type_name(&expr)), Some(nullable), key, default, None]
        };
        let rows: Vec<_> = columns.into_iter().map(row).collect();
        self.text_table(["column_name", "column_type", "null", "key", "default", "extra"], rows)
    }

    /// Each column is aggregated by itself. Anything but a table in memory is first computed or read, once.
    pub(super) fn summarize(&mut self, subject: &Subject) -> Result<Bound> {
        let (mut node, columns) = self.subject(subject)?;
        if self.catalog_scan(&node).is_none() && node.free_columns().is_empty() {
            node = self.context.share(node);
        }
        let (mut rows, arguments) = (Vec::new(), std::mem::take(&mut self.arguments));
        for (name, column) in columns {
            let (copy, renaming) = self.context.duplicate(&node)?;
            let scope = Scope::of(None, vec![("x".to_owned(), substituted(&column, &renaming))]);
            let (row, _) = self.in_scope(scope, |binder| {
                let figures = summary(column.ty).into_iter().map(|figure| binder.expr(&template(&figure)?));
                let names = [name, column.ty.to_string()].map(|name| Ok(text(&name)));
                let mut row = names.into_iter().chain(figures).collect::<Result<Vec<_>>>()?;
                Ok((binder.group(copy, Vec::new(), row.iter_mut().collect())?, row))
            })?;
            rows.push(row);
        }
        self.arguments = arguments;
        let names = "column_name column_type min max approx_unique avg std q25 q50 q75 count null_percentage";
        let field = |name: &str| Field {
            name: name.to_owned(),
            ty: match name {
                "approx_unique" | "count" => DataType::BigInt,
                "null_percentage" => PERCENTAGE,
                _ => DataType::Varchar,
            },
        };
        let mut bound = self.union(rows, names.split(' ').map(field).collect());
        bound.node.for_each_mut(|node| node.exprs_mut().into_iter().for_each(super::from::forget_spans));
        Ok(bound)
    }

    fn subject(&mut self, subject: &Subject) -> Result<Named> {
        Ok(match subject {
            Subject::Query(query) => {
                let Bound { node, columns } = self.query(query)?;
                (node, columns.into_iter().map(|(name, id)| (name, self.context.expr(id))).collect())
            }
            Subject::Table(table) => {
                let (node, scope) = self.table_factor(table)?;
                (node, scope.columns.into_iter().filter(|it| !it.merged).map(|it| (it.name, it.expr)).collect())
            }
        })
    }

    /// The scan and its table's name, if the node reads a table of the catalog.
    fn catalog_scan<'n>(&self, node: &'n Node) -> Option<(&'n str, &'n Scan)> {
        let Node::Scan(scan @ Scan { source: ScanSource::Table { name, .. }, .. }) = node else { return None };
        matches!(self.catalog.relation(name), Some(Relation::Table(table)) if node.scans(&table))
            .then_some((name, scan))
    }

    fn text_table<const N: usize>(
        &mut self,
        names: [&str; N],
        rows: impl IntoIterator<Item = [Option<String>; N]>,
    ) -> Result<Bound> {
        let fields = names.map(|name| Field { name: name.to_owned(), ty: DataType::Varchar }).into();
        let value = |cell: Option<String>| cell.map_or(Value::Null, |text| text.as_str().into());
        let rows: Vec<_> = rows.into_iter().map(|row| row.map(value).into()).collect();
        self.scan("VALUES", self.catalog.constant_table(fields, &rows)?)
    }
}

/// The figures of SUMMARIZE for a column `x`.
fn summary(ty: DataType) -> Vec<String> {
    let is_temporal = matches!(ty, DataType::Date | DataType::Time | DataType::Timestamp | DataType::TimestampTz(_));
    let mean = if ty.is_numeric() || is_temporal { "avg(x)" } else { "NULL" };
    let quartiles = ["0.25", "0.5", "0.75"].map(|share| match ty {
        _ if ty.is_integer() || ty == DataType::Date => format!("quantile_disc(x, {share})"),
        _ if ty.is_numeric() || is_temporal => format!("quantile_cont(x, {share})"),
        _ => "NULL".to_owned(),
    });
    let first = ["min(x)", "max(x)", "count(DISTINCT x)", mean, if ty.is_numeric() { "stddev(x)" } else { "NULL" }];
    let last = ["count(*)", "(1 - count(x) / nullif(count(*), 0)) * 100"];
    first.map(str::to_owned).into_iter().chain(quartiles).chain(last.map(str::to_owned)).collect()
}

/// An expression that the binder itself writes in SQL.
pub(super) fn template(sql: &str) -> Result<ast::Expr> {
    let dialect = Dialect::default();
    let parsed = Parser::new(&dialect).try_with_sql(sql).and_then(|mut parser| parser.parse_expr());
    parsed.map_err(|error| Error::internal(format!("cannot parse `{sql}`: {error}")))
}
