//! The columns that a FROM clause brings into scope, and how names find them.

use std::collections::{HashMap, HashSet};

use sqlparser::ast::Ident;
use yokedb_ir::{DataType, Error, Expr, Result, distinct_names};

use super::{Binder, unknown};
use crate::limits::{MAX_EXPRESSION_DEPTH, exceeded};
use crate::parse::span;

#[derive(Clone, Default)]
pub(super) struct Scope {
    pub columns: Vec<ScopeColumn>,
    /// Positions by name in lower case.
    positions: HashMap<String, Vec<usize>>,
}

#[derive(Clone)]
pub(super) struct ScopeColumn {
    pub table: Option<String>,
    pub name: String,
    pub expr: Expr,
    /// `USING` has merged it with another, so only a qualified name finds it.
    pub merged: bool,
    /// Another name that finds it.
    pub synonym: Option<String>,
}

impl ScopeColumn {
    pub fn is_of(&self, table: &Ident) -> bool {
        self.table.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(&table.value))
    }

    /// Whether a name with this qualifier, or with none, can find the column.
    pub fn is_visible(&self, table: Option<&Ident>) -> bool {
        table.map_or(!self.merged, |table| self.is_of(table))
    }
}

impl Scope {
    /// The scope of one relation. A repeated name gets a suffix.
    pub fn of(table: Option<&str>, columns: Vec<(String, Expr)>) -> Self {
        let (names, exprs): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
        let columns = distinct_names(names).into_iter().zip(exprs);
        let mut scope = Self::default();
        scope.extend(columns.map(|(name, expr)| ScopeColumn {
            table: table.map(str::to_owned),
            name,
            expr,
            merged: false,
            synonym: None,
        }));
        scope
    }

    /// The one column of `range(3) t` is called `t`, and still answers to `range`.
    pub fn named_by_alias(mut self) -> Self {
        if let [ScopeColumn { table: Some(table), name, synonym, .. }] = &mut self.columns[..]
            && matches!(name.as_str(), "range" | "generate_series" | "unnest")
            && !table.eq_ignore_ascii_case(name)
        {
            self.positions.insert(table.to_ascii_lowercase(), vec![0]);
            *synonym = Some(std::mem::replace(name, table.clone()));
        }
        self
    }

    pub fn extend(&mut self, columns: impl IntoIterator<Item = ScopeColumn>) {
        for column in columns {
            for name in [&column.name].into_iter().chain(&column.synonym) {
                self.positions.entry(name.to_ascii_lowercase()).or_default().push(self.columns.len());
            }
            self.columns.push(column);
        }
    }

    pub fn position(&self, table: Option<&Ident>, name: &Ident) -> Result<Option<usize>> {
        let named = self.positions.get(&name.value.to_ascii_lowercase()).into_iter().flatten();
        let mut found = named.copied().filter(|&at| self.columns[at].is_visible(table));
        match (found.next(), found.next()) {
            (Some(first), Some(_)) => {
                let hint = self.columns[first]
                    .table
                    .as_ref()
                    .map(|table| format!("name its table, as in `{table}.{}`", name.value));
                Err(Error::invalid(format!("ambiguous column `{}`", name.value)).at(span(name.span)).hint(hint))
            }
            (first, _) => Ok(first),
        }
    }

    pub fn find(&self, table: Option<&Ident>, name: &Ident) -> Result<Option<&ScopeColumn>> {
        Ok(self.position(table, name)?.map(|at| &self.columns[at]))
    }

    pub fn unknown_column(&self, name: &Ident) -> Error {
        unknown("column", name, self.columns.iter().map(|column| &column.name))
    }
}

/// The table and column of a dotted name.
pub(super) fn split_name(parts: &[Ident]) -> Result<(Option<&Ident>, &Ident)> {
    match parts {
        [name] => Ok((None, name)),
        [table, name] => Ok((Some(table), name)),
        [schema @ .., table, name] if super::is_default_schema(schema) => Ok((Some(table), name)),
        _ => Err(Error::unsupported("names with a schema or a field")),
    }
}

impl Binder<'_> {
    /// Looks in each query from the innermost outwards, at its columns and then at its aliases.
    pub(super) fn column(&mut self, parts: &[Ident]) -> Result<Expr> {
        let (table, name) = split_name(parts)?;
        let mut found = self.arguments.get(&name.value.to_ascii_lowercase()).filter(|_| table.is_none());
        for frame in std::iter::once(&self.frame).chain(self.outer_frames.iter().rev()) {
            if found.is_some() {
                break;
            }
            let alias = frame.aliases.get(&name.value.to_ascii_lowercase()).filter(|_| table.is_none());
            let hidden = |column: &&Expr| {
                alias.is_some() && frame.having_keys.as_ref().is_some_and(|keys| !keys.contains(column))
            };
            found =
                frame.scope.find(table, name)?.map(|column| &column.expr).filter(|column| !hidden(column)).or(alias);
            if found.is_none() && name.value.eq_ignore_ascii_case("rowid") {
                found = self.row_id(&frame.scope, table)?;
            }
        }
        let expr = found.cloned().ok_or_else(|| self.unresolved(table, name))?;
        if self.expression_depth + depth(&expr) > MAX_EXPRESSION_DEPTH + 1 {
            return Err(exceeded("the depth of an expression", MAX_EXPRESSION_DEPTH));
        }
        self.context.spend_expression_nodes(expr.nodes().count())?;
        Ok(Expr { span: span(parts[0].span.union(&name.span)), ..expr })
    }

    fn row_id(&self, scope: &Scope, table: Option<&Ident>) -> Result<Option<&Expr>> {
        let columns = scope.columns.iter().filter(|it| table.map_or(it.table.is_some(), |table| it.is_of(table)));
        let mut ids = columns.filter_map(|column| self.row_ids.get(&column.expr.as_column()?));
        let first = ids.next();
        if ids.next().is_some() { Err(Error::invalid("ambiguous column `rowid`")) } else { Ok(first) }
    }

    /// The parts of a JSON value are not named as a struct's are.
    fn is_json(&self, column: &Ident) -> bool {
        self.frame.scope.find(None, column).is_ok_and(|it| it.is_some_and(|it| it.expr.ty == DataType::Json))
    }

    fn unresolved(&self, table: Option<&Ident>, name: &Ident) -> Error {
        let columns = || self.outer_frames.iter().chain([&self.frame]).flat_map(|frame| &frame.scope.columns);
        match table {
            Some(column) if self.is_json(column) => Error::unsupported("the fields of a struct")
                .at(span(name.span))
                .hint(format!("`{} ->> '{}'` gives that part of the JSON as text", column.value, name.value)),
            Some(table) if !columns().any(|column| column.is_of(table)) => {
                unknown("table", table, columns().filter_map(|column| column.table.as_ref()).collect::<HashSet<_>>())
            }
            None if columns().any(|column| column.is_of(name)) => {
                Error::unsupported("a whole row as a value").at(span(name.span))
            }
            _ => {
                unknown("column", name, columns().filter(|column| column.is_visible(table)).map(|column| &column.name))
            }
        }
    }
}

fn depth(expr: &Expr) -> usize {
    1 + expr.children().into_iter().map(depth).max().unwrap_or(0)
}
