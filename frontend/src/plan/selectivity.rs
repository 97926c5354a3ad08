//! Estimates of the share of rows that a predicate keeps, and of how many values an expression takes.

use std::collections::HashSet;
use std::sync::{Arc, PoisonError};

use yokedb_functions as functions;
use yokedb_ir::column::{Column, Encoding, MAX_ROWS};
use yokedb_ir::{ColumnId, Comparison, DataType, Expr, ExprKind, Range, Value};

use super::expr::{and, columns_of, is_true, only_column, stays_small, substitute};
use super::{Context, Origin};

const SAMPLE_ROWS: u64 = 1024;
/// A predicate with more nodes is too slow to sample.
const MAX_SAMPLED_NODES: usize = 200;
/// Fewer passing rows than this say little about a rare value.
const TRUSTED_HITS: usize = 8;

impl Context {
    pub fn selectivity(&self, predicate: &Expr) -> f64 {
        self.remembered(predicate, || self.estimated(predicate))
    }

    /// Sampling is slow, and planning asks about the same predicate many times.
    pub(super) fn remembered(&self, predicate: &Expr, estimate: impl FnOnce() -> f64) -> f64 {
        let cache = || self.selectivities.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&known) = cache().get(predicate) {
            return known;
        }
        let selectivity = estimate().clamp(1e-9, 1.0);
        cache().insert(predicate.clone(), selectivity);
        selectivity
    }

    fn estimated(&self, predicate: &Expr) -> f64 {
        match self.sample(predicate) {
            Some(values) => {
                let hits = values.iter().filter(|&value| *value == true.into()).count();
                let share = |hits: usize| hits as f64 / values.len() as f64;
                if hits >= TRUSTED_HITS || values.len() < SAMPLE_ROWS as usize {
                    share(hits).max(share(1) / 2.0)
                } else {
                    self.modelled(predicate).clamp(share(hits) / 4.0, share(hits + 1) * 1.5)
                }
            }
            None => self.modelled(predicate),
        }
    }

    /// Joins the predicates on each single column into one conjunct, so that a range is estimated and tested as one.
    /// Those that can fail stay apart, after all the others.
    pub fn group_by_column(&self, predicates: &[Expr]) -> Vec<Expr> {
        let (failing, safe): (Vec<_>, Vec<_>) = predicates.iter().cloned().partition(|p| self.can_fail(p));
        let mut groups: Vec<(Option<ColumnId>, Vec<Expr>)> = Vec::new();
        for predicate in safe {
            let column = bound(&predicate).map(|(column, _)| column);
            match column.and_then(|_| groups.iter_mut().find(|group| group.0 == column)) {
                Some((_, group)) => group.push(predicate),
                None => groups.push((column, vec![predicate])),
            }
        }
        groups.into_iter().map(|(_, group)| and(group)).chain(failing).collect()
    }

    /// How many values a column takes before any filter; infinite if that is unknown.
    pub fn domain(&self, id: ColumnId) -> f64 {
        self.expr_domain(&self.expr(id), 3)
    }

    pub(super) fn expr_domain(&self, expr: &Expr, depth: u32) -> f64 {
        let count = match expr.as_column().map(|id| self.origin(id)) {
            Some(Origin::Stored(table, position)) => table.distinct(*position).unwrap_or(table.rows() as f64),
            Some(Origin::Within(range)) => range.span() as f64 + 1.0,
            Some(Origin::Computed(expr)) if depth > 0 => self.expr_domain(expr, depth - 1),
            Some(_) => f64::INFINITY,
            None => self.sampled_domain(expr).unwrap_or_else(|| {
                columns_of([expr]).into_iter().take(4).map(|id| self.expr_domain(&self.expr(id), depth)).product()
            }),
        };
        count.max(1.0).min(if expr.ty == DataType::Boolean { 2.0 } else { f64::INFINITY })
    }

    /// The count for an expression such as `year(day)`, if a sample shows that it is small.
    fn sampled_domain(&self, expr: &Expr) -> Option<f64> {
        let values = self.sample(expr)?;
        let distinct = values.iter().collect::<HashSet<_>>().len();
        (distinct * 2 <= values.len()).then_some(distinct as f64)
    }

    /// As `sample`, through computed columns, and for a column of which only the range is known.
    pub(super) fn sample_computed(&self, expr: &Expr) -> Option<Vec<Value>> {
        let mut expr = expr.clone();
        for _ in 0..4 {
            let definition =
                |id| if let Origin::Computed(expr) = self.origin(id) { Some((id, (**expr).clone())) } else { None };
            let definitions = expr.columns().filter_map(definition).collect();
            if stays_small(&expr, &definitions) {
                substitute(&mut expr, &definitions);
            }
        }
        let Some(Origin::Within(range)) = only_column(&expr).map(|id| self.origin(id)) else {
            return self.sample(&expr);
        };
        let values = u64::try_from(range.span()).ok().filter(|&span| span < MAX_ROWS - 1)? + 1;
        let cell = |row: u64| Value::Int(range.min + i128::from(row));
        let small = expr.nodes().nth(MAX_SAMPLED_NODES).is_none() && !expr.nodes().any(is_long_list);
        small.then(|| sampled_rows(values).map(|row| sampled_value(&expr, &|_| cell(row))).collect())
    }

    /// The expression's values in rows spread over a table, if all its columns come from one.
    fn sample(&self, expr: &Expr) -> Option<Vec<Value>> {
        if expr.nodes().nth(MAX_SAMPLED_NODES).is_some() || expr.nodes().any(is_long_list) {
            return None;
        }
        let ids = columns_of([expr]);
        let table_of = |id: &ColumnId| if let Origin::Stored(table, _) = self.origin(*id) { Some(table) } else { None };
        let table = table_of(ids.first()?)?;
        if table.rows() == 0 || !ids.iter().all(|id| table_of(id).is_some_and(|other| Arc::ptr_eq(table, other))) {
            return None;
        }
        let position = |id: ColumnId| if let Origin::Stored(_, at) = self.origin(id) { Some(*at) } else { None };
        // One column under two names is that of two rows, as in a self-join.
        if ids.iter().map(|&id| position(id)).collect::<HashSet<_>>().len() < ids.len() {
            return None;
        }
        let sample = |id| table.sample(position(id)?).ok();
        let columns = ids.iter().map(|&id| Some((id, sample(id)?))).collect::<Option<Vec<_>>>()?;
        let rows = columns.iter().map(|(_, column)| column.rows).min().filter(|&rows| rows > 0)?;
        let values = sampled_rows(rows).map(|row| {
            let value = |id| columns.iter().find(|c| c.0 == id).map_or(Value::Null, |c| cell(&c.1, row as usize));
            sampled_value(expr, &value)
        });
        Some(values.collect())
    }

    /// Assumes uniform and independent values.
    fn modelled(&self, predicate: &Expr) -> f64 {
        if let Some(share) = self.range_share(predicate) {
            return share;
        }
        let one_in = |count: f64| if count.is_finite() { 1.0 / count } else { 0.05 };
        match &predicate.kind {
            ExprKind::Literal(_) => f64::from(u8::from(is_true(predicate))),
            ExprKind::And(terms) => terms.iter().map(|term| self.modelled(term)).product(),
            ExprKind::Or(terms) => 1.0 - terms.iter().map(|term| 1.0 - self.modelled(term)).product::<f64>(),
            ExprKind::Not(operand) => 1.0 - self.modelled(operand).min(0.95),
            ExprKind::IsNull(_) => 0.05,
            ExprKind::InList(operand, list) => (list.len() as f64 * one_in(self.expr_domain(operand, 2))).min(1.0),
            ExprKind::Compare(comparison, left, right) => {
                let equal = || one_in(self.expr_domain(left, 2).max(self.expr_domain(right, 2)));
                match comparison {
                    Comparison::Eq | Comparison::NotDistinct => equal(),
                    Comparison::Ne | Comparison::Distinct => 1.0 - equal().min(0.5),
                    // A bound on an aggregate usually picks out its extremes.
                    _ if only_column(predicate).is_some_and(|id| matches!(self.origin(id), Origin::Unknown)) => 0.05,
                    _ => 0.3,
                }
            }
            _ => 0.25,
        }
    }

    /// The share of a column's range that lies within one or several bounds on it.
    fn range_share(&self, predicate: &Expr) -> Option<f64> {
        let terms = if let ExprKind::And(terms) = &predicate.kind { terms } else { std::slice::from_ref(predicate) };
        let column = only_column(predicate)?;
        let whole = self.range(column).filter(|range| range.bits() < 48 || self.stored(column).is_some())?;
        let mut kept = Some(whole);
        for term in terms {
            let (_, range) = bound(term)?;
            kept = kept.and_then(|kept| kept.intersect(range));
        }
        let share = |kept: Range| (kept.span() as f64 + 1.0) / (whole.span() as f64 + 1.0);
        Some(kept.map_or(0.0, |kept| share(kept).max(1.0 / self.domain(column))))
    }
}

/// An uneven step, so that the sample does not resonate with periodic data.
fn sampled_rows(rows: u64) -> impl Iterator<Item = u64> {
    let count = rows.min(SAMPLE_ROWS);
    (0..count)
        .map(move |index| index * rows / count + (index.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 33) % (rows / count))
}

fn sampled_value(expr: &Expr, value: &dyn Fn(ColumnId) -> Value) -> Value {
    if is_cheap(expr, value) { functions::evaluate(expr, value).unwrap_or(Value::Null) } else { Value::Null }
}

/// The column and values of an inequality against an integer constant.
fn bound(predicate: &Expr) -> Option<(ColumnId, Range)> {
    let ExprKind::Compare(comparison, left, right) = &predicate.kind else { return None };
    let (column, value) = (left.as_column()?, right.as_literal()?.as_int()?);
    let range = match comparison {
        Comparison::Lt => Range::new(i128::MIN, value.saturating_sub(1)),
        Comparison::Le => Range::new(i128::MIN, value),
        Comparison::Gt => Range::new(value.saturating_add(1), i128::MAX),
        Comparison::Ge => Range::new(value, i128::MAX),
        _ => return None,
    };
    Some((column, range))
}

fn is_long_list(expr: &Expr) -> bool {
    matches!(&expr.kind, ExprKind::InList(_, list) if list.len() > MAX_SAMPLED_NODES)
}

/// A sampled row may be one that a filter guards, and `repeat(text, n)` could take any amount of memory for it.
fn is_cheap(expr: &Expr, value: &dyn Fn(ColumnId) -> Value) -> bool {
    let makes_text = |node: &&Expr| node.ty.is_text() && matches!(node.kind, ExprKind::Call(..));
    let is_large = |operand: &Expr| {
        operand.ty.is_integer() && functions::evaluate(operand, value).is_ok_and(|n| n.as_int() > Some(1000))
    };
    !expr.nodes().filter(makes_text).flat_map(Expr::children).any(is_large)
}

fn cell(column: &Column, row: usize) -> Value {
    if column.validity.as_ref().is_some_and(|bits| bits.as_slice::<u32>()[row / 32] >> (row % 32) & 1 == 0) {
        return Value::Null;
    }
    match &column.encoding {
        Encoding::Int(integers) => Value::Int(integers.get(row)),
        Encoding::Float(bits) if column.ty == DataType::Float => Value::Float(bits.as_slice::<f32>()[row].into()),
        Encoding::Float(bits) => Value::Float(bits.as_slice::<f64>()[row]),
        Encoding::Dictionary { codes, strings } => strings.get(codes.get(row) as usize).into(),
        Encoding::Text(strings) => strings.get(row).into(),
    }
}
