//! One sorted row in a kernel. Its columns are loaded, and its calls computed, where they are first used.

use std::collections::{HashMap, HashSet};

use yokedb_functions::{Emitter, emit_compare};
use yokedb_ir::kernel::Val;
use yokedb_ir::pipeline::{Fold, Variable, WindowCall, WindowFunction};
use yokedb_ir::{ColumnId, Comparison, DataType, Error, Expr, Range, Value};

use super::items::Pass;
use super::tally::Tally;
use super::{Column, Sheet, Span, join};
use crate::lower::expr::Evaluator;
use crate::lower::value::Cell;

#[derive(Clone)]
pub struct Cursor<'a> {
    sheet: &'a Sheet<'a>,
    pass: Pass<'a>,
    position: Val,
    cells: HashMap<ColumnId, Cell>,
    variables: HashMap<Variable, Val>,
    tally: Option<&'a Tally<'a>>,
}

impl Sheet<'_> {
    pub(super) fn at<'a>(&'a self, pass: Pass<'a>, position: Val) -> Cursor<'a> {
        Cursor { sheet: self, pass, position, cells: HashMap::new(), variables: HashMap::new(), tally: None }
    }
}

impl<'a> Cursor<'a> {
    pub fn with(mut self, variable: Variable, value: Val) -> Self {
        self.variables.insert(variable, value);
        self
    }

    pub fn beside(self, tally: &'a Tally<'a>) -> Self {
        Self { tally: Some(tally), ..self }
    }

    pub fn evaluate_all(&mut self, exprs: &[Expr]) -> Vec<Cell> {
        exprs.iter().flat_map(Expr::columns).for_each(|id| self.load(id));
        let evaluator = Evaluator { cx: self.pass.cx, column: &|id| self.cells[&id].clone() };
        exprs.iter().map(|expr| evaluator.evaluate(expr)).collect()
    }

    fn load(&mut self, id: ColumnId) {
        if !self.cells.contains_key(&id) {
            let cell = match self.sheet.columns[&id] {
                Column::Stored(column) => self.sheet.rows.cell(self.pass.cx, self.position, column),
                Column::Call(_) if let Some(swept) = self.sheet.swept.get(&id) => {
                    swept.cell(self.pass.cx, self.position, 0)
                }
                Column::Call(call) => self.call(call),
            };
            self.cells.insert(id, cell);
        }
    }

    fn call(&mut self, call: &WindowCall) -> Cell {
        let (sheet, pass, cx, k) = (self.sheet, self.pass, self.pass.cx, &self.pass.cx.k);
        let (arguments, values) = (self.evaluate_all(&call.arguments), &call.values[..]);
        let first = |least: i32| pass.clamped(&arguments[0], least);
        let (number, least) = match &call.function {
            WindowFunction::Arrival { .. } | WindowFunction::Position => (self.position, 0),
            WindowFunction::Value | WindowFunction::Rank => return arguments[0].clone(),
            WindowFunction::Require(message) => {
                cx.fail_if(k.not(arguments[0].is_true(cx)), Error::execution(*message).at(call.arguments[0].span));
                return arguments[1].clone();
            }
            WindowFunction::Fetch => {
                let position = first(-1);
                let exists = k.lt_unsigned(position, pass.rows);
                let cell = sheet.values(values)(pass, k.select(exists, position, self.position)).remove(0);
                let null = k.or(cell.null(), k.not(exists));
                return cell.with_null(null);
            }
            WindowFunction::CountBefore(marked) => (sheet.marks[&(*marked, values)].count_before(pass, first(0)), 0),
            WindowFunction::Locate(marked) => (sheet.marks[&(*marked, values)].locate(pass, first(-1)), -1),
            &WindowFunction::Search { comparison, nulls_pass } => {
                let span = pass.spans(&arguments[1..])[0];
                (self.search(values, (comparison, nulls_pass), &arguments[0], span), 0)
            }
            WindowFunction::Reduce { .. } => {
                let reduction = &sheet.reductions[&(&call.function, values)];
                return reduction.of(pass, &sheet.values(values), &pass.spans(&arguments));
            }
            WindowFunction::Place(keys, ties) => (sheet.places[&(keys, values)].place(pass, self.position, *ties), 0),
            WindowFunction::Placed(keys) => {
                (sheet.places[&(keys, values)].position(pass, k.min(first(0), k.sub(pass.rows, 1))), 0)
            }
            WindowFunction::CountBelow => {
                (sheet.wavelets[values].count_below(pass, first(0), &pass.spans(&arguments[1..])), 0)
            }
            WindowFunction::NthLeast => {
                (sheet.wavelets[values].nth_least(pass, first(0), &pass.spans(&arguments[1..])), 0)
            }
            WindowFunction::Concatenate(_) => {
                return sheet.concatenations[&(&call.function, values)].of(pass, call.ty, pass.spans(&arguments)[0]);
            }
            WindowFunction::Bisect => (self.bisect(values, first(0)), 0),
            WindowFunction::Join(separator) => {
                return join::join(cx, &sheet.heaps[&call.output], first(0), &self.rounds(values), separator, call.ty);
            }
            WindowFunction::Variable(variable) if let Some(&value) = self.variables.get(variable) => (value, 0),
            WindowFunction::Tallied(fold) if let Some(tally) = self.tally => return tally.total((fold, values)),
            WindowFunction::NthTallied if let Some(tally) = self.tally => {
                (tally.nth((&Fold::Sum, values), first(0)), 0)
            }
            WindowFunction::Variable(_)
            | WindowFunction::Sweep { .. }
            | WindowFunction::Tallied(_)
            | WindowFunction::NthTallied => {
                cx.fail_if(k.bool(true), Error::internal(format!("`{}` is outside its loop", call.function)));
                return Cell::literal(cx, &Value::Null, call.ty);
            }
        };
        Cell::int(k, DataType::BigInt, number, Range::new(least, sheet.rows.bound.into()), k.bool(false))
    }

    /// Computes the calls that a loop's body needs, and that are the same in each round.
    fn hoist(&mut self, body: &[Expr], seen: &mut HashSet<ColumnId>) {
        for id in body.iter().flat_map(Expr::columns) {
            match self.sheet.columns[&id] {
                _ if !seen.insert(id) => {}
                Column::Call(call) if self.sheet.indexed.contains(&id) => self.hoist(&call.arguments, seen),
                _ => self.load(id),
            }
        }
    }

    /// Gives the value of a loop's body in a round.
    fn rounds<'c>(&'c mut self, body: &'c [Expr]) -> impl Fn(Val) -> Cell + 'c {
        self.hoist(body, &mut HashSet::new());
        move |index| self.clone().with(Variable::Index, index).evaluate_all(body).remove(0)
    }

    fn bisect(&mut self, condition: &[Expr], count: Val) -> Val {
        let (cx, holds) = (self.pass.cx, self.rounds(condition));
        let (k, [low, high]) = (&cx.k, [cx.k.i32(0), count].map(|edge| cx.k.var(edge)));
        k.while_(
            || k.lt(low, high),
            || {
                let index = k.shr(k.add(low, high), 1);
                let passes = holds(index).is_true(cx);
                k.set(low, k.select(passes, low, k.add(index, 1)));
                k.set(high, k.select(passes, index, high));
            },
        );
        k.get(low)
    }

    /// The step doubles away from the current row until it has passed the answer, which is usually near.
    fn search(&self, key: &[Expr], (comparison, nulls_pass): (Comparison, bool), sought: &Cell, span: Span) -> Val {
        let (cx, k, sought) = (self.pass.cx, &self.pass.cx.k, sought.datum(self.pass.cx));
        let ([low, high], guess, step) = (span.map(|edge| k.var(edge)), k.var(self.position), k.var(1));
        k.while_(
            || k.lt(low, high),
            || {
                let is_open = k.lt_unsigned(k.sub(guess, low), k.sub(high, low));
                let probe = k.select(is_open, guess, k.shr(k.add(low, high), 1));
                let key = self.sheet.values(key)(self.pass, probe)[0].datum(cx);
                let holds = Cell::Plain(emit_compare(k, comparison, &key, &sought)).truth(cx);
                let passes = k.select(key.null, nulls_pass, holds);
                k.set(low, k.select(passes, low, k.add(probe, 1)));
                k.set(high, k.select(passes, probe, high));
                k.set(guess, k.select(is_open, k.select(passes, k.sub(probe, step), k.add(probe, step)), -1));
                k.set(step, k.shl(step, 1));
            },
        );
        k.get(low)
    }
}
