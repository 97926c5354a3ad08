//! A frame with only one row for each distinct key, which is how `DISTINCT`, `mode` and `entropy` see it.

use std::cell::OnceCell;

use yokedb_ir::Comparison;
use yokedb_ir::pipeline::{Fold, Ties, Variable, WindowFunction};

use super::frame::{Frame, split};
use crate::bind::term::Term;
use crate::plan::SortKey;

#[derive(Default)]
pub(super) struct Tally {
    order: OnceCell<Vec<SortKey>>,
}

impl Tally {
    /// One aggregate asks for only one order, and its keys follow from those of the tally.
    pub fn order_by(&self, keys: &[SortKey]) {
        self.order.get_or_init(|| keys.to_vec());
    }
}

impl Frame<'_, '_> {
    /// What `body` makes of one row for each distinct value of the keys.
    pub fn sweep(&self, keys: &[Term], body: impl FnOnce(&Frame) -> Term) -> Term {
        let tally = Tally::default();
        let result = body(&Frame { spans: self.spans.clone(), tally: Some(&tally), ..*self });
        let (mut directions, mut all) = split(tally.order.get().map_or(&[], Vec::as_slice));
        for key in keys {
            if !all.iter().any(|known| known.0.as_ref().ok() == key.0.as_ref().ok()) {
                directions.push((false, false));
                all.push(key.clone());
            }
        }
        self.sheet.call(WindowFunction::Sweep { directions, steady: self.steady }, &all, &self.with_spans([result]))
    }

    /// For the values of a tally of `x`: the position of the first row by the keys, among the frame's with this `x`.
    pub fn first_alike(&self, x: &Term, keys: &[SortKey]) -> Term {
        let (sheet, x, ascending) = (self.sheet, std::slice::from_ref(x), vec![(false, false)]);
        // Rows are read in the order of `x`, where those of one value in a span are again a span.
        let placed = |place| sheet.call(WindowFunction::Placed(ascending.clone()), x, &[place]);
        let [start, end] =
            [Ties::None, Ties::All].map(|ties| sheet.call(WindowFunction::Place(ascending.clone(), ties), x, &[]));
        let row = placed(sheet.position());
        let edge = |at| {
            let (search, edge) = (
                WindowFunction::Search { comparison: Comparison::Ge, nulls_pass: false },
                sheet.variable(Variable::Edge(at)),
            );
            sheet.call(search, std::slice::from_ref(&row), &[edge, start.clone(), end.clone()])
        };
        let (directions, keys) = split(keys);
        let values: Vec<_> =
            [true.into()].into_iter().chain(keys.iter().map(|key| sheet.fetch(key, row.clone()))).collect();
        let edges: Vec<_> = (0..2 * self.spans.len()).map(edge).collect();
        placed(sheet.call(WindowFunction::Reduce { fold: Fold::First(directions), running: false }, &values, &edges))
    }
}
