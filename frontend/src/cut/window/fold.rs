//! An aggregate of a span as that of its parts. A *state* is some columns, of which the first is the result.

use yokedb_ir::pipeline::{Directions, Fold, Marked, WindowCall, WindowFunction};
use yokedb_ir::{DataType, Expr, Result};

use super::formula::{Formula, Writer};
use crate::bind::term::Term;

pub struct Folding {
    /// From a stretch's values and their positions in the whole, and a span within it, to a state.
    pub part: Formula,
    /// From the states of an earlier span and a later one, to that of both.
    pub merge: Formula,
}

pub(super) fn reduction(call: &WindowCall, fold: &Fold) -> Result<Folding> {
    let (writer, values, position, span) = part_inputs(call);
    let reduce = |fold, values: &[Term]| writer.call(WindowFunction::Reduce { fold, running: false }, values, &span);
    let result = reduce(fold.clone(), &values);
    let state = match fold {
        Fold::First(_) => {
            let found = writer.fetch(&position, &result).or_else(-1);
            [found].into_iter().chain(values[1..].iter().map(|key| writer.fetch(key, &result))).collect()
        }
        Fold::Comoment => {
            let both = values[0].exists().and(values[1].exists());
            let (before, rows) = counted(&writer, &both, &span);
            let first = writer.call(WindowFunction::Locate(Marked::Where), std::slice::from_ref(&both), &[before]);
            // Equal values must have exactly that mean, or their parts would seem to differ.
            let mean = |value: &Term| {
                let value = value.only_if(&both);
                let is_constant = reduce(Fold::Comoment, &[value.clone(), value.clone()]).eq(0.0);
                let mean = reduce(Fold::Sum, std::slice::from_ref(&value)) / rows.double();
                mean.unless(is_constant, writer.fetch(&value, &first))
            };
            vec![result, rows.double(), mean(&values[0]), mean(&values[1])]
        }
        Fold::Sum | Fold::Product | Fold::BitAnd | Fold::BitOr | Fold::BitXor => vec![result],
    };
    folding(writer.formula(state)?, |a, b| match fold {
        Fold::Sum => vec![&a[0] + &b[0]],
        Fold::Product => vec![&a[0] * &b[0]],
        Fold::BitAnd => vec![a[0].with("&", &b[0])],
        Fold::BitOr => vec![a[0].with("|", &b[0])],
        Fold::BitXor => vec![a[0].with("xor", &b[0])],
        Fold::First(directions) => {
            let is_later = a[0].lt(0).or(b[0].ge(0).and(precedes(&b[1..], &a[1..], directions)));
            a.iter().zip(b).map(|(a, b)| a.unless(&is_later, b)).collect()
        }
        Fold::Comoment => {
            let (rows, [x, y]) = (&a[1] + &b[1], [2, 3].map(|mean| &b[mean] - &a[mean]));
            let share = &b[1] / &rows;
            let comoment = &a[0] + &b[0] + &x * &y * &a[1] * &share;
            unless_empty(a, b, [comoment, rows, &a[2] + x * &share, &a[3] + y * &share])
        }
    })
}

pub(super) fn concatenation(call: &WindowCall, separator: &str) -> Result<Folding> {
    let (writer, values, _, span) = part_inputs(call);
    let state = [writer.call(call.function.clone(), &values, &span), counted(&writer, &values[0].exists(), &span).1];
    folding(writer.formula(state)?, |a, b| {
        let start = match separator {
            "" => a[0].clone(),
            _ => a[0].with("||", Expr::literal(separator.into(), DataType::Varchar)),
        };
        unless_empty(a, b, [start.with("||", &b[0]), &a[1] + &b[1]])
    })
}

fn part_inputs(call: &WindowCall) -> (Writer, Vec<Term>, Term, [Term; 2]) {
    let writer = Writer::default();
    let values = writer.inputs(call.values.iter().map(|value| value.ty));
    let [position, start, end] = writer.positions();
    (writer, values, position, [start, end])
}

/// The rows where the condition is true: those before a span, and those in it.
fn counted(writer: &Writer, condition: &Term, span: &[Term; 2]) -> (Term, Term) {
    let count =
        |edge| writer.call(WindowFunction::CountBefore(Marked::Where), std::slice::from_ref(condition), &[edge]);
    let [before, after] = span.clone().map(count);
    (before.clone(), after - before)
}

fn folding(part: Formula, merge: impl FnOnce(&[Term], &[Term]) -> Vec<Term>) -> Result<Folding> {
    let (writer, types) = (Writer::default(), part.types());
    let merged = merge(&writer.inputs(types.clone()), &writer.inputs(types.clone()));
    Ok(Folding { part, merge: writer.formula(merged.iter().zip(types).map(|(column, ty)| column.cast(ty)))? })
}

/// For states whose second column counts their rows.
fn unless_empty(a: &[Term], b: &[Term], merged: impl IntoIterator<Item = Term>) -> Vec<Term> {
    merged
        .into_iter()
        .enumerate()
        .map(|(at, both)| both.unless(b[1].eq(0), &a[at]).unless(a[1].eq(0), &b[at]))
        .collect()
}

/// Whether the first keys come strictly before the second.
fn precedes(first: &[Term], second: &[Term], directions: &Directions) -> Term {
    let keys = first.iter().zip(second).zip(directions).rev();
    keys.fold(false.into(), |by_later_keys, ((a, b), &(descending, nulls_first))| {
        let by_value = if descending { a.gt(b) } else { a.lt(b) };
        by_value.or_else(if nulls_first { b.exists() } else { a.exists() }).unless(a.same(b), by_later_keys)
    })
}
