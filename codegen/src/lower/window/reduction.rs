//! An aggregate of any span of rows.
//!
//! A sum of integers is the difference of two prefix sums, which is exact. Nothing else is ever taken out of a total:
//! it comes from a scan that restarts at each partition, or else from a tree.

use yokedb_functions::{Emitter, Scalar};
use yokedb_ir::kernel::{Binary, Type, Val};
use yokedb_ir::pipeline::Fold;
use yokedb_ir::{DataType, Error, Range};

use super::items::{Items, Pass, Records};
use super::marks::Marks;
use super::monoid::Monoid;
use super::places::sort_key;
use super::tree::Tree;
use super::{Span, Values, prefixes};
use crate::lower::context::Context;
use crate::lower::value::{Cell, Domain};

pub struct Reduction {
    formula: Formula,
    totals: Totals,
}

/// The way from values to a state, and from a state to the result.
pub struct Formula {
    fold: Fold,
    ty: DataType,
    pub monoid: Monoid,
    /// Of an integer result, before any check.
    range: Range,
}

enum Totals {
    Sums(Records),
    Running(Records),
    Tree(Tree),
}

impl Reduction {
    /// With `partitions`, every span will start where one of those does.
    pub fn new(rows: &Items, fold: &Fold, ty: DataType, values: Values, partitions: Option<&Marks>) -> Self {
        let formula = rows.preview(|pass, row| Formula::new(pass.cx, fold, ty, &values(pass, row), rows.bound()));
        let (monoid, states) = (&formula.monoid, &|pass: Pass, row| formula.state(pass.cx, &values(pass, row), row));
        let totals = match partitions {
            _ if *fold == Fold::Sum && !ty.is_float() => Totals::Sums(prefixes::scan(rows, monoid, states, None)),
            Some(marks) => {
                Totals::Running(prefixes::scan(rows, monoid, states, Some(&|pass, row| marks.contain(pass, row))))
            }
            None => Totals::Tree(Tree::new(rows, monoid, states)),
        };
        Self { formula, totals }
    }

    pub fn of(&self, pass: Pass, values: Values, spans: &[Span]) -> Cell {
        let (cx, k, formula) = (pass.cx, &pass.cx.k, &self.formula);
        let state = match &self.totals {
            Totals::Sums(sums) => spans.iter().fold(formula.monoid.neutral(k), |total, span| {
                let [before, after] = span.map(|edge| sums.load(cx, edge));
                (0..total.len()).map(|part| k.add(total[part], k.sub(after[part], before[part]))).collect()
            }),
            Totals::Running(totals) => {
                let [start, end] = spans[0];
                totals.load(cx, k.select(k.lt(start, end), end, 0))
            }
            Totals::Tree(tree) => {
                tree.total(pass, &formula.monoid, &|pass, row| formula.state(pass.cx, &values(pass, row), row), spans)
            }
        };
        formula.result(cx, &state)
    }
}

impl Formula {
    pub fn new(cx: &Context, fold: &Fold, ty: DataType, values: &[Cell], rows: u64) -> Self {
        let (rows, widest) = (Range::new(0, rows.into()), ty.range().unwrap_or(Range::FULL));
        let integers = |op, range: Range| (Monoid::Plain(op, vec![range.kernel_type()]), range);
        let (monoid, range) = match fold {
            Fold::Sum if ty.is_float() => (Monoid::Plain(Binary::Add, vec![Type::F64]), widest),
            Fold::Product => (Monoid::Plain(Binary::Mul, vec![Type::F64]), widest),
            Fold::Comoment => (Monoid::Comoment, widest),
            Fold::Sum => match values[0].domain(cx).range.checked_mul(rows) {
                Some(range) => integers(Binary::Add, range),
                // The lower and the upper 64 bits are summed apart.
                None => (Monoid::Plain(Binary::Add, vec![Type::I128; 2]), Range::FULL),
            },
            Fold::BitAnd => integers(Binary::And, widest),
            Fold::BitOr => integers(Binary::Or, widest),
            Fold::BitXor => integers(Binary::Xor, widest),
            Fold::First(keys) => (Monoid::Least(sort_key(cx, &values[1..], keys).shape), Range::new(-1, rows.max)),
        };
        Self { fold: fold.clone(), ty, monoid, range }
    }

    pub fn state(&self, cx: &Context, values: &[Cell], position: Val) -> Vec<Val> {
        let k = &cx.k;
        if let Fold::First(keys) = &self.fold {
            let position = k.select(values[0].is_true(cx), position, -1);
            return [sort_key(cx, &values[1..], keys).words, vec![position]].concat();
        }
        let number = |at: usize| match values[at].datum(cx).scalar {
            Scalar::Int { value, .. } | Scalar::Bool(value) | Scalar::Float(value) => value,
            Scalar::Text(text) => text.len,
        };
        let state = match self.monoid.types()[..] {
            [Type::F64] => vec![number(0)],
            [ty] => vec![k.resize_signed(number(0), ty)],
            [ty, _] => {
                let wide = k.resize_signed(number(0), ty);
                vec![k.and(wide, u64::MAX), k.shr_signed(wide, 64)]
            }
            _ => {
                // A value is at no distance from itself, unless it is not finite.
                let [x, y] = [number(0), number(1)];
                vec![k.i32(1), x, y, k.mul(k.sub(x, x), k.sub(y, y))]
            }
        };
        self.monoid.unless(k, k.any(values.iter().map(Cell::null)), &state)
    }

    pub fn result(&self, cx: &Context, state: &[Val]) -> Cell {
        let (k, last) = (&cx.k, state[state.len() - 1]);
        let Some(widest) = self.ty.range() else {
            return Domain::float(self.ty, false).cell(k.bitcast(last), k.bool(false));
        };
        let (value, wrapped) = match (&self.fold, state) {
            (Fold::Sum, &[low, high]) => {
                let high = k.add(high, k.shr(low, 64));
                let fitted = k.resize_signed(k.resize(high, Type::I64), Type::I128);
                (k.or(k.shl(high, 64), k.and(low, u64::MAX)), k.ne(fitted, high))
            }
            (Fold::BitAnd, _) if self.ty.is_unsigned() => (k.and(last, widest.max), k.bool(false)),
            _ => (last, k.bool(false)),
        };
        let range = widest.intersect(self.range).unwrap_or(self.range);
        let outside = (range != self.range).then(|| k.or(k.lt(value, range.min), k.gt(value, range.max)));
        let fails = k.or(wrapped, k.any(outside));
        cx.fail_if(fails, Error::execution(format!("overflow in a sum of type {}", self.ty)));
        Cell::int(k, self.ty, k.select(fails, 0, value), range, k.bool(false))
    }
}
