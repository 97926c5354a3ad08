//! Subqueries in expressions. Each is bound to a column, and joined in below the first operator that mentions it.

use sqlparser::ast;
use yokedb_ir::pipeline::AggregateFunction::{Count, Max, Min};
use yokedb_ir::{ColumnId, Comparison, DataType, Error, Expr, Result};

use super::describe::template;
use super::row::fields;
use super::types::tested_type;
use super::{Binder, Bound, Scope, refuse};
use crate::plan::expr::{bigint, boolean, case, cast, columns_of, compare, is_null, null, or, when};
use crate::plan::{ColumnSet, Context, JoinKind, Node, Origin};

/// What matters about a BOOLEAN.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Need {
    Value,
    /// Only whether it is true: NULL may become false.
    Truth,
}

pub(super) struct Subquery {
    node: Node,
    kind: Kind,
    /// Its value is needed only where all these hold.
    pub guards: Vec<Expr>,
}

enum Kind {
    Scalar,
    Exists,
    Any(Any),
    /// No subquery, but it too waits for the rows: each element of a list.
    Element(Expr),
    /// Likewise, a number that tells the rows apart.
    RowNumber,
}

/// `operand test ANY (SELECT value ...)`.
struct Any {
    operand: Expr,
    test: Comparison,
    value: Expr,
    need: Need,
}

impl Subquery {
    fn operand(&self) -> Option<&Expr> {
        if let Kind::Any(Any { operand, .. }) | Kind::Element(operand) = &self.kind { Some(operand) } else { None }
    }

    /// The columns that it needs from outside.
    pub fn inputs(&self) -> ColumnSet {
        &self.node.free_columns() | &columns_of(self.operand().into_iter().chain(&self.guards))
    }

    pub fn can_fail(&self, context: &Context) -> bool {
        matches!(self.kind, Kind::Scalar) && !self.node.is_one_row()
            || matches!(&self.kind, Kind::Any(any) if context.can_fail(&any.operand) || context.can_fail(&any.value))
            || self.node.descendants().any(|node| context.operator_can_fail(node))
    }

    pub fn try_for_each_expr(&mut self, visit: &dyn Fn(&mut Expr) -> Result<()>) -> Result<()> {
        if let Kind::Any(Any { operand, .. }) | Kind::Element(operand) = &mut self.kind {
            visit(operand)?;
        }
        self.guards.iter_mut().try_for_each(visit)?;
        self.node.transform_up(&mut |node| node.exprs_mut().into_iter().try_for_each(visit))
    }
}

impl Binder<'_> {
    pub(super) fn scalar_subquery(&mut self, query: &ast::Query) -> Result<Expr> {
        let (node, column) = self.one_column(query)?;
        self.defer(column, node, Kind::Scalar)
    }

    /// `ARRAY(query)`. Its order is given to the aggregate, because a correlated query keeps none.
    pub(super) fn array_subquery(&mut self, query: &ast::Query) -> Result<Expr> {
        let (node, column) = self.one_column(query)?;
        let (mut columns, mut order) = (vec![("x".to_owned(), self.context.expr(column))], Vec::new());
        for (at, key) in (if let Node::Sort(sort) = &node { &sort.keys[..] } else { &[] }).iter().enumerate() {
            let (direction, nulls) =
                (["ASC", "DESC"][usize::from(key.descending)], ["LAST", "FIRST"][usize::from(key.nulls_first)]);
            order.push(format!("{} k{at} {direction} NULLS {nulls}", if at == 0 { " ORDER BY" } else { "," }));
            columns.push((format!("k{at}"), key.expr.clone()));
        }
        let outer = std::mem::take(&mut self.arguments);
        let (Bound { node, columns }, _) = self.in_scope(Scope::of(None, columns), |binder| {
            let mut list = binder.expr(&template(&format!("coalesce(list(x{}), [])", order.concat()))?)?;
            let node = binder.group(node, Vec::new(), vec![&mut list])?;
            binder.project(node, vec![("array".to_owned(), list)], &mut [])
        })?;
        self.arguments = outer;
        self.defer(columns[0].1, node, Kind::Scalar)
    }

    pub(super) fn exists_subquery(&mut self, query: &ast::Query) -> Result<Expr> {
        let node = self.query(query)?.node;
        // Unless it is correlated, one row settles it.
        self.exists(if node.free_columns().is_empty() { node.sort(Vec::new(), 0, Some(1)) } else { node })
    }

    pub(super) fn exists(&mut self, node: Node) -> Result<Expr> {
        let mark = self.context.add_column("exists", DataType::Boolean, Origin::Unknown);
        self.defer(mark, node, Kind::Exists)
    }

    pub(super) fn any_subquery(
        &mut self,
        operand: &ast::Expr,
        test: Comparison,
        query: &ast::Query,
        need: Need,
    ) -> Result<Expr> {
        if let Some(row) = fields(operand) {
            refuse([(test != Comparison::Eq, "a row in ANY or ALL other than `= ANY` and `<> ALL`")])?;
            return self.row_in_subquery(row, query, need);
        }
        let operand = self.expr(operand)?;
        let (node, value) = self.one_column(query)?;
        let value = self.context.expr(value);
        let ty = tested_type(test, &[&operand, &value])?;
        let any = Any { operand: cast(operand, ty), test, value: cast(value, ty), need };
        let result = self.context.add_column("any", DataType::Boolean, Origin::Unknown);
        self.defer(result, node, Kind::Any(any))
    }

    pub(super) fn defer_unnest(&mut self, list: Expr) -> Result<Expr> {
        let list = super::unnest::as_list(list, "unnest")?;
        let is_element =
            |id| self.frame.subqueries.get(&id).is_some_and(|other| matches!(other.kind, Kind::Element(_)));
        if list.columns().any(is_element) {
            return Err(Error::invalid("one `unnest` cannot be inside another").hint("use `flatten`".to_owned()));
        }
        let element = self.context.add_column("unnest", list.ty.element().unwrap_or(list.ty), Origin::Unknown);
        self.defer(element, Node::unit(), Kind::Element(list))
    }

    pub(super) fn defer_row_number(&mut self) -> Result<Expr> {
        let number = self.context.add_column("row", DataType::BigInt, Origin::Unknown);
        self.defer(number, Node::unit(), Kind::RowNumber)
    }

    /// All the lists of one SELECT are unnested side by side.
    fn join_elements(&mut self, input: Node, first: (ColumnId, Expr)) -> Result<Node> {
        let others = self.frame.subqueries.extract_if(|_, other| matches!(other.kind, Kind::Element(_)));
        let mut lists: Vec<_> = others.filter_map(|(id, other)| Some((id, other.operand()?.clone()))).collect();
        lists.push(first);
        lists.sort_by_key(|(id, _)| *id);
        lists.iter().try_for_each(|(_, list)| self.forbid_aggregates(list, "this `unnest`"))?;
        let input = self.join_subqueries(input, lists.iter().map(|(_, list)| list))?;
        self.unnest(input, lists)
    }

    fn one_column(&mut self, query: &ast::Query) -> Result<(Node, ColumnId)> {
        let Bound { node, columns } = self.query(query)?;
        match columns[..] {
            [(_, column)] => Ok((node, column)),
            _ => Err(Error::invalid(format!("the subquery gives {} columns where one is expected", columns.len()))),
        }
    }

    fn defer(&mut self, column: ColumnId, node: Node, kind: Kind) -> Result<Expr> {
        self.spend_join()?;
        self.frame.subqueries.insert(column, Subquery { node, kind, guards: Vec::new() });
        Ok(self.context.expr(column))
    }

    /// Joins to `input` the subqueries that these expressions mention, unless that has been done.
    pub(super) fn join_subqueries<'e>(
        &mut self,
        input: Node,
        exprs: impl IntoIterator<Item = &'e Expr>,
    ) -> Result<Node> {
        columns_of(exprs).into_iter().try_fold(input, |input, column| self.join_subquery(input, column))
    }

    pub(super) fn join_subquery(&mut self, input: Node, column: ColumnId) -> Result<Node> {
        let Some(subquery) = self.frame.subqueries.remove(&column) else { return Ok(input) };
        let needed = subquery.inputs();
        if needed.iter().any(|&id| self.frame.aggregates.is_output(id)) {
            return Err(Error::invalid("an aggregate is not allowed in a subquery here"));
        }
        let mut input = needed.into_iter().try_fold(input, |input, column| self.join_subquery(input, column))?;
        let Subquery { mut node, kind, guards } = subquery;
        let taken = (!guards.is_empty()).then(|| self.apply_guards(&mut input, &mut node, guards)).transpose()?;
        let taken = Vec::from_iter(taken);
        match kind {
            Kind::Scalar => Ok(input.join(JoinKind::Single, node, taken)),
            Kind::Exists => Ok(input.join(JoinKind::Mark(column), node, taken)),
            Kind::Element(list) => self.join_elements(input, (column, list)),
            Kind::RowNumber => {
                let number = self.row_number(&mut input);
                let number =
                    number.ok_or_else(|| Error::unsupported("a random value after a correlated join or group"))?;
                Ok(input.compute(vec![(column, number)]))
            }
            Kind::Any(any) => self.join_any(input, node, any, column, taken),
        }
    }

    /// A mark join or the extremes tell whether some value passes. If none does, counts tell false from NULL.
    fn join_any(
        &mut self,
        mut input: Node,
        mut values: Node,
        any: Any,
        result: ColumnId,
        taken: Vec<Expr>,
    ) -> Result<Node> {
        let Any { operand, test, mut value, need } = any;
        let operand = taken.iter().cloned().fold(operand, |operand, taken| when(taken, operand));
        let context = &mut self.context;
        let mut calls = Vec::new();
        let mut aggregate = |context: &mut Context, function, argument: &Expr| {
            calls.push(context.add_call(function, argument.clone()));
            context.expr(calls[calls.len() - 1].output)
        };
        let found = match test {
            Comparison::Eq => {
                let equal = [&taken[..], &[compare(test, operand.clone(), value.clone())]].concat();
                if need == Need::Truth || context.never_null(&operand, &input) && context.never_null(&value, &values) {
                    return Ok(input.join(JoinKind::Mark(result), values, equal));
                }
                let (copy, renaming) = context.fork(&mut values)?;
                let mark = context.twin(result);
                input = input.join(JoinKind::Mark(mark), std::mem::replace(&mut values, copy), equal);
                crate::plan::expr::substitute(&mut value, &renaming);
                context.expr(mark)
            }
            Comparison::Gt | Comparison::Ge => compare(test, operand.clone(), aggregate(context, Min, &value)),
            Comparison::Lt | Comparison::Le => compare(test, operand.clone(), aggregate(context, Max, &value)),
            _ => {
                or([Min, Max].map(|extreme| compare(test, operand.clone(), aggregate(context, extreme, &value))).into())
            }
        };
        let answer = if need == Need::Truth {
            found
        } else {
            let (rows, known) = (aggregate(context, Count, &boolean(true)), aggregate(context, Count, &value));
            let empty = compare(Comparison::Eq, rows.clone(), bigint(0));
            let unknown = or(vec![is_null(operand), compare(Comparison::Lt, known, rows)]);
            case(
                vec![(found, boolean(true)), (empty, boolean(false)), (unknown, null(DataType::Boolean))],
                boolean(false),
            )
        };
        Ok(input.join(JoinKind::Single, values.aggregate(Vec::new(), calls), taken).compute(vec![(result, answer)]))
    }

    /// Filters by a condition. Conjuncts without subqueries go first, so that those run for fewer rows.
    pub(super) fn filter(&mut self, mut node: Node, condition: Expr) -> Result<Node> {
        let mut later = Vec::new();
        for conjunct in crate::plan::expr::conjuncts(condition) {
            let waits = conjunct.columns().any(|id| self.frame.subqueries.contains_key(&id));
            if waits || !later.is_empty() && self.context.can_fail(&conjunct) {
                later.push(conjunct);
            } else {
                node = node.filter([conjunct]);
            }
        }
        later
            .into_iter()
            .try_fold(node, |node, conjunct| Ok(self.join_subqueries(node, [&conjunct])?.filter([conjunct])))
    }
}
