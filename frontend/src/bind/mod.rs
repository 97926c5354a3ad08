//! Resolves the names and types of a syntax tree, giving statements and unoptimized plans.
//!
//! Every part of the tree is either used or refused by name: a clause that is ignored gives a wrong answer.

mod aggregate;
mod alter;
mod asof;
mod builtin;
mod call;
mod change;
mod closure;
mod collation;
mod columns;
mod conflict;
mod copy;
mod describe;
mod expr;
mod from;
mod grouping;
mod grouping_sets;
mod guard;
mod index;
mod insert;
mod join;
mod keywords;
mod limit;
mod list;
mod macros;
mod missing;
mod name;
mod operator;
mod pivot;
mod position;
mod query;
mod query_name;
mod recursive;
mod reshape;
mod row;
mod schema;
mod scope;
mod select;
mod set_operation;
mod statement;
mod subquery;
mod table_function;
pub(crate) mod term;
mod types;
mod unnest;
mod unpivot;
mod wildcard;
mod window;

use std::collections::{HashMap, HashSet};

use sqlparser::ast;
use yokedb_ir::{ColumnId, DataType, Error, Expr, Result, Value};

use crate::limits::{MAX_JOINS, exceeded};
use crate::parse::span;
use crate::plan::{Context, Node};
use crate::{Catalog, Parsed, Statement};
pub use aggregate::aggregate_names;
pub use builtin::BUILTINS;
pub(crate) use call::call;
pub(crate) use change::statement_of;
use grouping::Aggregates;
use scope::Scope;
use subquery::Subquery;
pub use window::window_names;

/// Resolves a statement's names and types. Parameters become literals.
pub fn bind(parsed: &Parsed, catalog: &dyn Catalog, parameters: &[(Value, DataType)]) -> Result<Statement> {
    if parameters.len() != parsed.parameters() {
        let (needed, given) = (parsed.parameters(), parameters.len());
        return Err(Error::invalid(format!("the statement takes {needed} parameters, but was given {given}")));
    }
    let mut binder = Binder::new(parsed, catalog, parameters);
    crate::limits::with_deep_stack(|| binder.statement(parsed, parsed.statement()))
}

struct Binder<'a> {
    catalog: &'a dyn Catalog,
    parameters: &'a [(Value, DataType)],
    /// The statement, or the view, that is being bound.
    parsed: Parsed,
    /// What the sides of set operations call the columns of their results.
    synonyms: Vec<(ColumnId, ast::Expr)>,
    context: Context,
    frame: Frame,
    /// Those of the enclosing queries, outermost first.
    outer_frames: Vec<Frame>,
    /// The common table expressions in scope, outermost first.
    ctes: Vec<(String, Bound)>,
    /// Those of the macro that is being bound.
    arguments: macros::Arguments,
    /// The `rowid` of each table in FROM, by its first column.
    row_ids: HashMap<ColumnId, Expr>,
    /// It only finds a view's columns, for a list that this view may itself read.
    is_listing: bool,
    expression_depth: usize,
    query_depth: usize,
    joins: usize,
}

/// A bound query.
#[derive(Clone)]
struct Bound {
    node: Node,
    /// Named columns of `node`; one may be there twice.
    columns: Vec<(String, ColumnId)>,
}

/// What the expressions of one SELECT can see, and what binding them leaves to be planned.
struct Frame {
    scope: Scope,
    /// Columns with lower ids belong to enclosing queries.
    first_column: ColumnId,
    /// The select list's aliases so far, in lower case.
    aliases: HashMap<String, Expr>,
    /// Set within HAVING, where an alias hides a column that is not among these keys.
    having_keys: Option<HashSet<Expr>>,
    /// Subqueries not yet joined in, by the column that stands for each.
    subqueries: HashMap<ColumnId, Subquery>,
    aggregates: Aggregates,
    windows: window::Windows,
    sets: grouping_sets::Sets,
    /// Set within an expression that is bound once for each of its COLUMNS.
    expansion: Option<columns::Expansion>,
}

impl Frame {
    fn new(scope: Scope, first_column: ColumnId) -> Self {
        let (aliases, subqueries, aggregates, windows, sets) = Default::default();
        Self { scope, first_column, aliases, having_keys: None, subqueries, aggregates, windows, sets, expansion: None }
    }
}

impl<'a> Binder<'a> {
    fn new(parsed: &Parsed, catalog: &'a dyn Catalog, parameters: &'a [(Value, DataType)]) -> Self {
        Self {
            catalog,
            parameters,
            parsed: parsed.clone(),
            synonyms: Vec::new(),
            context: Context::default(),
            frame: Frame::new(Scope::default(), ColumnId(0)),
            outer_frames: Vec::new(),
            ctes: Vec::new(),
            arguments: HashMap::new(),
            row_ids: HashMap::new(),
            is_listing: false,
            expression_depth: 0,
            query_depth: 0,
            joins: 0,
        }
    }

    /// Runs `body` with `scope` as the innermost one, and hands the scope back.
    fn in_scope<T>(&mut self, scope: Scope, body: impl FnOnce(&mut Self) -> Result<T>) -> Result<(T, Scope)> {
        let first_column = scope.columns.iter().flat_map(|column| column.expr.columns()).min();
        let frame = Frame::new(scope, first_column.unwrap_or(self.context.next_column()));
        let outer = std::mem::replace(&mut self.frame, frame);
        self.outer_frames.push(outer);
        let result = body(self)?;
        if self.frame.is_grouped() {
            return Err(Error::invalid("an aggregate is not allowed here"));
        }
        if !self.frame.windows.is_empty() {
            return Err(Error::invalid("a window function is not allowed here"));
        }
        let outer = self.outer_frames.pop().ok_or_else(|| Error::internal("a scope was closed twice"))?;
        Ok((result, std::mem::replace(&mut self.frame, outer).scope))
    }

    fn spend_join(&mut self) -> Result<()> {
        self.joins += 1;
        if self.joins > MAX_JOINS { Err(exceeded("the number of joins and subqueries", MAX_JOINS)) } else { Ok(()) }
    }
}

/// Refuses the first of these features that is present.
fn refuse<const N: usize>(features: [(bool, &str); N]) -> Result<()> {
    features.into_iter().find(|(present, _)| *present).map_or(Ok(()), |(_, name)| Err(Error::unsupported(name)))
}

/// The one part of a name, which may follow the default schema.
fn simple_name(name: &ast::ObjectName) -> Result<&ast::Ident> {
    use ast::ObjectNamePart::Identifier;
    match &name.0[..] {
        [Identifier(name)] => Ok(name),
        [schema @ .., Identifier(name)] if is_default_schema(schema.iter().filter_map(|it| it.as_ident())) => Ok(name),
        parts => {
            let place = parts.first().and_then(|part| span(part.as_ident()?.span));
            Err(Error::unsupported("names with a schema").at(place))
        }
    }
}

/// There is one schema, which also holds the temporary tables.
fn is_default_schema<'a>(parts: impl IntoIterator<Item = &'a ast::Ident>) -> bool {
    let parts: Vec<_> = parts.into_iter().map(|part| part.value.to_ascii_lowercase()).collect();
    matches!(parts.join(".").as_str(), "main" | "memory" | "memory.main" | "temp" | "temp.main")
}

/// The error for a name that is none of the candidates, with the nearest as a hint.
fn unknown<S: AsRef<str>>(what: &str, name: &ast::Ident, candidates: impl IntoIterator<Item = S>) -> Error {
    const MAX_COMPARED_BYTES: usize = 100;
    let wanted = name.value.to_lowercase();
    let comparable =
        candidates.into_iter().filter(|other| other.as_ref().len().max(wanted.len()) <= MAX_COMPARED_BYTES);
    let nearest = comparable
        .map(|other| (strsim::osa_distance(&wanted, &other.as_ref().to_lowercase()), other.as_ref().to_owned()))
        .filter(|(distance, _)| *distance <= wanted.len().div_ceil(3))
        .min();
    Error::invalid(format!("unknown {what} `{}`", name.value))
        .at(span(name.span))
        .hint(nearest.map(|(_, other)| format!("did you mean `{other}`?")))
}
