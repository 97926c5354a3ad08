//! Window functions, QUALIFY and DISTINCT ON, written in the [primitives](yokedb_ir::pipeline::WindowFunction) that
//! pipelines have.
//!
//! A call is bound to a column. It is planned after its SELECT's grouping and HAVING.

mod edges;
mod fill;
mod frame;
mod functions;
mod grouped;
mod layers;
mod name;
mod spec;
mod tally;

use std::collections::{BTreeMap, HashMap};

pub(super) use frame::Frame;
pub(super) use layers::Layers;
pub(super) use name::window_name;
use sqlparser::ast::{self, Distinct, NullTreatment};
use yokedb_ir::{ColumnId, Error, Expr, Result};

use super::aggregate::{self, Inputs};
use super::call::Call;
use super::term::Term;
use super::{Binder, Bound, refuse};
use crate::frames::Exclusion;
use crate::plan::{Node, SortKey};
use functions::{FUNCTIONS, Function, Site};
use grouped::Grouped;
use spec::{Edge, Spec};

/// The window calls of one SELECT.
#[derive(Default)]
pub(super) struct Windows {
    /// By name in lower case.
    named: HashMap<String, ast::WindowSpec>,
    layers: Layers,
    grouped: Vec<Grouped>,
    /// What each call's column is, in terms of the outputs of those two.
    results: BTreeMap<ColumnId, Expr>,
    known: HashMap<Expr, ColumnId>,
}

/// The names of each function that needs a window, and whether it makes a host call.
pub fn window_names() -> impl Iterator<Item = (&'static [&'static str], bool)> {
    FUNCTIONS.iter().map(|&(names, _)| (names, false))
}

impl Windows {
    pub fn is_empty(&self) -> bool {
        self.results.is_empty()
    }

    /// What the calls take from the rows below them.
    pub fn inputs_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        self.layers.inputs_mut().chain(self.grouped.iter_mut().flat_map(Grouped::exprs_mut))
    }
}

impl Binder<'_> {
    /// `None` unless the call has OVER, or is of a function that needs it.
    pub(super) fn window_call(&mut self, call: &Call) -> Option<Result<Expr>> {
        let (function, aggregate) = (Function::find(&call.name), aggregate::find(&call.name));
        let invalid = |problem: &str| Some(Err(Error::invalid(format!("`{}` {problem}", call.name))));
        let result = match (call.over, function, aggregate) {
            (None, Some(_), None) => return invalid("needs OVER"),
            (None, ..) | (_, None, _) if call.nulls.is_some() => {
                return invalid("takes neither IGNORE nor RESPECT NULLS");
            }
            (None, ..) => return None,
            (Some(over), Some(function), _) => {
                self.spec(over).and_then(|spec| self.window_function(function, call, spec))
            }
            (Some(over), None, Some(aggregate)) => self.spec(over).and_then(|spec| {
                let inputs = self.aggregate_inputs(aggregate, call)?;
                self.window_aggregate(inputs, &spec)
            }),
            (_, None, None) => return None,
        };
        Some(result.map(|result| {
            let Windows { results, known, .. } = &mut self.frame.windows;
            let id = *known.entry(result.clone()).or_insert_with(|| self.context.column_for(&call.name, &result));
            results.insert(id, result);
            self.context.expr(id)
        }))
    }

    fn window_function(&mut self, function: Function, call: &Call, mut spec: Spec) -> Result<Expr> {
        let (arguments, mut order) = (self.exprs(call.arguments.iter().copied())?, self.sort_keys(call.order)?);
        self.forbid_nesting(&spec, arguments.iter().chain(order.iter().map(|key| &key.expr)))?;
        let misplaced = [
            (call.distinct, "DISTINCT"),
            (call.filter.is_some(), "FILTER"),
            (call.nulls.is_some() && function == Function::Fill, "IGNORE or RESPECT NULLS"),
            (!order.is_empty() && function == Function::DenseRank, "ORDER BY"),
            (
                !order.is_empty() && !function.reads_frame() && spec.exclusion != Exclusion::NoOthers,
                "EXCLUDE with ORDER BY",
            ),
        ];
        if let Some((_, clause)) = misplaced.into_iter().find(|clause| clause.0) {
            return Err(Error::invalid(format!("`{}` does not take {clause}", call.name)));
        }
        if function == Function::Fill && !order.is_empty() {
            spec.order = std::mem::take(&mut order);
        }
        if order.is_empty() && !function.reads_frame() {
            (spec.edges, spec.exclusion) = ([Edge::Unbounded, Edge::Unbounded], Exclusion::NoOthers);
        }
        let sheet = self.frame.windows.layers.sheet(&spec.partition, &spec.order, &mut self.context);
        let ignores_nulls = call.nulls == Some(NullTreatment::IgnoreNulls);
        let result =
            function.write(&call.name, &Site { frame: &sheet.frame(&spec), order: &order, ignores_nulls }, &arguments);
        sheet.named(Term(result)).0
    }

    fn window_aggregate(&mut self, mut inputs: Inputs, spec: &Spec) -> Result<Expr> {
        self.forbid_nesting(spec, inputs.exprs())?;
        let Windows { layers, grouped, .. } = &mut self.frame.windows;
        if !spec.covers_partition() {
            let sheet = layers.sheet(&spec.partition, &spec.order, &mut self.context);
            return sheet.named(Term(inputs.write_over(&sheet.frame(spec)))).0;
        }
        inputs.then_order_by(spec.order.iter().cloned());
        let at = grouped.iter().position(|other| other.partition == spec.partition).unwrap_or_else(|| {
            grouped.push(Grouped { partition: spec.partition.clone(), aggregates: Default::default() });
            grouped.len() - 1
        });
        inputs.write_into(&mut grouped[at].aggregates, &mut self.context)
    }

    fn forbid_nesting<'e>(&self, spec: &'e Spec, arguments: impl Iterator<Item = &'e Expr>) -> Result<()> {
        let keys = spec.partition.iter().chain(spec.order.iter().map(|key| &key.expr));
        arguments
            .chain(keys)
            .chain(spec.offsets())
            .try_for_each(|expr| self.forbid_windows(expr, "another window function"))
    }

    pub(super) fn forbid_windows(&self, expr: &Expr, place: &str) -> Result<()> {
        if !self.frame.windows.is_empty() && expr.columns().any(|id| self.is_windowed(id)) {
            return Err(Error::invalid(format!("a window function is not allowed in {place}")).at(expr.span));
        }
        Ok(())
    }

    fn is_windowed(&self, id: ColumnId) -> bool {
        let mut inputs = self.frame.subqueries.get(&id).into_iter().flat_map(|subquery| subquery.inputs());
        self.frame.windows.results.contains_key(&id) || inputs.any(|id| self.is_windowed(id))
    }

    /// Adds the columns of the current SELECT's window calls to its rows, and applies QUALIFY.
    pub(super) fn plan_windows(&mut self, node: Node, qualify: Option<Expr>) -> Result<Node> {
        let mut windows = std::mem::take(&mut self.frame.windows);
        if let Some(condition) = qualify.as_ref().filter(|_| windows.is_empty()) {
            return Err(
                Error::invalid("QUALIFY needs a window function, in it or in the select list").at(condition.span)
            );
        }
        let node = self.join_subqueries(node, windows.inputs_mut().map(|expr| &*expr))?;
        (0..windows.layers.len()).try_for_each(|_| self.spend_join())?;
        let node = windows.layers.plan(node, Vec::new(), &mut self.context);
        let node = self.join_grouped(node, windows.grouped)?.compute(windows.results.into_iter().collect());
        qualify.into_iter().try_fold(node, |node, condition| self.filter(node, condition))
    }

    /// The keys of DISTINCT ON, which name things as those of ORDER BY do.
    pub(super) fn distinct_keys(
        &mut self,
        distinct: Option<&Distinct>,
        items: &[(String, Expr)],
    ) -> Result<Vec<SortKey>> {
        let Some(Distinct::On(keys)) = distinct else { return Ok(Vec::new()) };
        refuse([(keys.is_empty(), "DISTINCT ON without a key")])?;
        let kind = ast::OrderByKind::Expressions(
            keys.iter()
                .map(|key| ast::OrderByExpr { expr: key.clone(), options: Default::default(), with_fill: None })
                .collect(),
        );
        self.order_by(Some(&ast::OrderBy { kind, interpolate: None }), items)
    }

    /// Keeps the first row, in that order, of those that agree on the keys.
    pub(super) fn distinct_on(&mut self, bound: Bound, keys: Vec<SortKey>, order: &[SortKey]) -> Result<Bound> {
        if keys.is_empty() {
            return Ok(bound);
        }
        let (mut layers, keys) = (Layers::default(), Vec::from_iter(keys.into_iter().map(|key| key.expr)));
        let order: Vec<_> = order.iter().filter(|key| !keys.contains(&key.expr)).cloned().collect();
        let sheet = layers.sheet(&keys, &order, &mut self.context);
        let is_first = sheet.named(sheet.rank(sheet.position() - &sheet.partition()[0])).eq(1).0?;
        Ok(Bound { node: layers.plan(bound.node, Vec::new(), &mut self.context).filter([is_first]), ..bound })
    }
}
