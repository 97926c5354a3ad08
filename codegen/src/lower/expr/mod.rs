//! Turns an expression into kernel code for one row.

mod branches;
mod host;
mod tabulate;

pub use tabulate::Tabulations;
use yokedb_functions::{Datum, Emitter, emit_call, emit_cast, emit_compare, evaluate};
use yokedb_ir::kernel::Val;
use yokedb_ir::{ColumnId, Comparison, DataType, Expr, ExprKind, Value};

use super::context::Context;
use super::value::{Cell, Domain};
use branches::Arm;

/// An IN list this short is compared value by value.
const MAX_COMPARED_VALUES: usize = 4;

/// Evaluates expressions over columns that are already loaded, so that a branch never holds their only load.
pub struct Evaluator<'a> {
    pub cx: &'a Context<'a>,
    pub column: &'a dyn Fn(ColumnId) -> Cell,
}

impl Evaluator<'_> {
    pub fn evaluate(&self, expr: &Expr) -> Cell {
        self.cx.draft.stop_if_cancelled();
        let outer = self.cx.span.get();
        self.cx.span.set(expr.span.or(outer));
        let cell = self.without_kernel(expr).unwrap_or_else(|| self.node(expr));
        self.cx.span.set(outer);
        cell
    }

    /// An expression of no column, or of one with a dictionary, is worked out on the host for each value.
    fn without_kernel(&self, expr: &Expr) -> Option<Cell> {
        if matches!(expr.kind, ExprKind::Column(_) | ExprKind::Literal(_)) {
            return None;
        }
        let mut columns = expr.columns();
        let Some(first) = columns.next() else {
            let value = evaluate(expr, &|_| Value::Null).unwrap_or_else(|error| {
                self.cx.fail_if(self.cx.k.bool(true), error);
                Value::Null
            });
            return Some(Cell::literal(self.cx, &value, expr.ty));
        };
        let cell = (self.column)(first);
        let (dictionary, code) = cell.coded()?;
        columns.all(|other| other == first).then(|| tabulate::look_up(self.cx, expr, dictionary, code, cell.null()))
    }

    fn node(&self, expr: &Expr) -> Cell {
        let (cx, k) = (self.cx, &self.cx.k);
        match &expr.kind {
            ExprKind::Column(id) => (self.column)(*id),
            ExprKind::Literal(value) => Cell::literal(cx, value, expr.ty),
            ExprKind::Call(function, arguments) => {
                let arguments: Vec<Datum> = arguments.iter().map(|arg| self.operand(arg)).collect();
                let datum = emit_call(cx, *function, &arguments, expr.ty);
                Cell::Plain(datum.unwrap_or_else(|| host::call(cx, expr, &arguments)))
            }
            ExprKind::Apply(_, operands) => {
                Cell::Plain(host::call(cx, expr, &Vec::from_iter(operands.iter().map(|operand| self.operand(operand)))))
            }
            ExprKind::Cast(argument, _) if argument.ty == expr.ty => self.evaluate(argument),
            ExprKind::Cast(argument, _) if argument.ty == DataType::Null => Cell::literal(cx, &Value::Null, expr.ty),
            ExprKind::Cast(argument, failure) => {
                let argument = self.operand(argument);
                let datum = emit_cast(cx, &argument, expr.ty, *failure);
                Cell::Plain(datum.unwrap_or_else(|| host::call(cx, expr, &[argument])))
            }
            ExprKind::Compare(comparison, left, right) => {
                self.compare(*comparison, &self.evaluate(left), &self.evaluate(right))
            }
            ExprKind::And(terms) => self.connective(terms, false),
            ExprKind::Or(terms) => self.connective(terms, true),
            ExprKind::Not(argument) => {
                let cell = self.evaluate(argument);
                Cell::boolean(k.not(cell.truth(cx)), cell.null())
            }
            ExprKind::IsNull(argument) => Cell::boolean(self.evaluate(argument).null(), k.bool(false)),
            ExprKind::Case(arms, otherwise) => {
                let arm = |(condition, result): &(Expr, Expr)| {
                    Arm::new(cx, || (self.evaluate(condition).is_true(cx), ()), |()| self.evaluate(result))
                };
                let last = || Arm::new(cx, || (k.bool(true), ()), |()| self.evaluate(otherwise));
                branches::first_taken(cx, || arms.iter().map(arm).chain(std::iter::once_with(last)).collect())
            }
            ExprKind::Coalesce(arguments) => self.coalesce(arguments),
            ExprKind::InList(argument, values) => self.in_list(&self.evaluate(argument), values),
        }
    }

    /// Only the expression knows which kind of text a value is, and its time zone.
    fn operand(&self, expr: &Expr) -> Datum {
        Datum { ty: expr.ty, ..self.evaluate(expr).datum(self.cx) }
    }

    fn compare(&self, comparison: Comparison, left: &Cell, right: &Cell) -> Cell {
        let cx = self.cx;
        let both_coded = left.coded().is_some() && right.coded().is_some();
        let merged = both_coded.then(|| Domain::union(cx, &[left.domain(cx), right.domain(cx)])).flatten();
        let operand = |cell: &Cell| match &merged {
            Some(merged) => {
                Cell::int(&cx.k, DataType::Integer, cell.offset_in(cx, merged), merged.range, cell.null()).datum(cx)
            }
            None => cell.datum(cx),
        };
        Cell::Plain(emit_compare(&cx.k, comparison, &operand(left), &operand(right)))
    }

    /// AND, which `decisive` false settles, or OR, which true settles.
    fn connective(&self, terms: &[Expr], decisive: bool) -> Cell {
        let (cx, k) = (self.cx, &self.cx.k);
        let (mut settled, mut unknown) = (k.bool(false), k.bool(false));
        for term in terms {
            let outcome = || {
                let cell = self.evaluate(term);
                let decides = if decisive { cell.truth(cx) } else { k.not(cell.truth(cx)) };
                [k.and(decides, k.not(cell.null())), cell.null()]
            };
            let ((block, outcome), effects) = cx.watch(|| k.block(outcome));
            let run = || {
                branches::splice(k, block);
                outcome
            };
            let [decides, null] =
                if effects.fails || effects.slow { k.choose(settled, || [k.bool(false); 2], run) } else { run() };
            settled = k.or(settled, decides);
            unknown = k.or(unknown, if k.as_constant(outcome[1]) == Some(0) { outcome[1] } else { null });
        }
        Cell::boolean(if decisive { settled } else { k.not(settled) }, k.and(unknown, k.not(settled)))
    }

    fn coalesce(&self, arguments: &[Expr]) -> Cell {
        let (cx, k) = (self.cx, &self.cx.k);
        let arm = |(index, argument): (usize, &Expr)| {
            let test = || {
                let cell = self.evaluate(argument);
                if index + 1 == arguments.len() {
                    return (k.bool(true), cell);
                }
                (k.not(cell.null()), cell.with_null(k.bool(false)))
            };
            Arm::new(cx, test, |cell| cell)
        };
        branches::first_taken(cx, || arguments.iter().enumerate().map(arm).collect())
    }

    fn in_list(&self, cell: &Cell, values: &std::sync::Arc<[Value]>) -> Cell {
        let (cx, k) = (self.cx, &self.cx.k);
        let found: Val = if values.len() <= MAX_COMPARED_VALUES {
            let equals = |value| self.compare(Comparison::Eq, cell, &Cell::literal(cx, value, cell.ty())).is_true(cx);
            k.any(values.iter().map(equals))
        } else {
            tabulate::is_member(cx, cell, values)
        };
        let open = k.and(k.not(found), values.iter().any(Value::is_null));
        Cell::boolean(found, k.or(cell.null(), open))
    }
}
