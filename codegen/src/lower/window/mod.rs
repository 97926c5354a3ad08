//! Functions of sorted rows. A few passes build what each function reads, and a last one computes all the columns.
//!
//! An invocation works alone on a short block of rows or of nodes, and each level is a dispatch of its own. So
//! nothing waits for another workgroup, and both processors run the same kernels and add floats in the same order.

mod cursor;
mod items;
mod join;
mod marks;
mod monoid;
mod places;
mod prefixes;
mod reduction;
mod sweep;
mod tally;
mod text;
mod tiles;
mod tree;
mod wavelet;

use std::collections::{HashMap, HashSet};

use yokedb_functions::emit_compare;
use yokedb_ir::kernel::{Builder, Val};
use yokedb_ir::pipeline::{Directions, Marked, Ties, Variable, Window, WindowCall, WindowFunction};
use yokedb_ir::program::Fill;
use yokedb_ir::{ColumnId, Comparison, Error, Expr, Result};

use super::context::Context;
use super::draft::{Draft, Growing};
use super::rows::Rows;
use super::value::{Cell, Layout};
use items::{Items, Pass};
use marks::Marks;
use places::Places;
use reduction::Reduction;
use text::Concatenation;
use tiles::Tiles;
use wavelet::Wavelet;

/// A first position and the one after the last, within the rows and in order.
type Span = [Val; 2];

/// Gives some expressions' values in the row at a position.
type Values<'a> = &'a dyn Fn(Pass, Val) -> Vec<Cell>;

/// The sorted rows, and what has been built over them so far, by the values that it was built from.
struct Sheet<'a> {
    rows: &'a Rows,
    window: &'a Window,
    items: Items<'a>,
    columns: HashMap<ColumnId, Column<'a>>,
    marks: HashMap<(Marked, &'a [Expr]), Marks>,
    places: HashMap<(&'a Directions, &'a [Expr]), Places>,
    wavelets: HashMap<&'a [Expr], Wavelet>,
    reductions: HashMap<(&'a WindowFunction, &'a [Expr]), Reduction>,
    concatenations: HashMap<(&'a WindowFunction, &'a [Expr]), Concatenation>,
    /// By their call's function, keys and spans.
    tiles: HashMap<(&'a WindowFunction, &'a [Expr], &'a [Expr]), Tiles>,
    /// The result of each sweep, as one column.
    swept: HashMap<ColumnId, Rows>,
    /// The bytes of each join.
    heaps: HashMap<ColumnId, Growing>,
    /// The calls that differ from one round of a loop to the next.
    indexed: HashSet<ColumnId>,
}

#[derive(Clone, Copy)]
enum Column<'a> {
    Stored(usize),
    Call(&'a WindowCall),
}

/// `bound` names the columns of `rows`.
pub fn lower(draft: &Draft, rows: &Rows, bound: &[(ColumnId, usize)], window: &Window) -> Result<Rows> {
    let stored = bound.iter().map(|&(id, column)| (id, Column::Stored(column)));
    let mut sheet = Sheet {
        rows,
        window,
        items: Items::of(draft, rows),
        columns: stored.chain(window.calls.iter().map(|call| (call.output, Column::Call(call)))).collect(),
        marks: HashMap::new(),
        places: HashMap::new(),
        wavelets: HashMap::new(),
        reductions: HashMap::new(),
        concatenations: HashMap::new(),
        tiles: HashMap::new(),
        swept: HashMap::new(),
        heaps: HashMap::new(),
        indexed: HashSet::new(),
    };
    window.calls.iter().try_for_each(|call| sheet.prepare(call))?;

    let columns = sheet.values(&window.columns);
    let domains = sheet.items.preview(|pass, row| columns(pass, row).iter().map(|cell| cell.domain(pass.cx)).collect());
    let layout = Layout::of_rows(domains);
    let buffer = draft.scratch("rows", rows.capacity.clone() * u64::from(layout.words), Fill::Any);
    sheet.items.for_each("window", |pass @ Pass { cx, .. }, row| {
        let words = layout.pack(cx, &columns(pass, row));
        cx.store_words(cx.k.buffer(buffer), cx.k.mul(row, layout.words), &words);
    });
    Ok(Rows { buffer, layout, ..rows.clone() })
}

impl<'a> Sheet<'a> {
    fn values(&self, exprs: &[Expr]) -> impl Fn(Pass, Val) -> Vec<Cell> {
        move |pass, position| self.at(pass, position).evaluate_all(exprs)
    }

    /// Builds what a call reads, unless an earlier one has.
    fn prepare(&mut self, call: &'a WindowCall) -> Result<()> {
        let WindowCall { function, values, arguments, .. } = call;
        let values = &values[..];
        if *function == WindowFunction::Variable(Variable::Index)
            || arguments.iter().flat_map(Expr::columns).any(|id| self.indexed.contains(&id))
        {
            self.indexed.insert(call.output);
        }
        match function {
            WindowFunction::Arrival { .. } => return Err(Error::internal("a window numbers arriving rows")),
            WindowFunction::CountBefore(marked) => self.mark(*marked, values),
            WindowFunction::Locate(marked) => {
                self.mark(*marked, values);
                self.marks[&(*marked, values)].list(&self.items);
            }
            WindowFunction::Place(directions, _) | WindowFunction::Placed(directions) => {
                if !self.places.contains_key(&(directions, values)) {
                    let places = Places::new(&self.items, directions, &self.values(values));
                    self.places.insert((directions, values), places);
                }
                if matches!(function, WindowFunction::Place(_, Ties::None | Ties::All)) {
                    self.places[&(directions, values)].find_ties(&self.items, &self.values(values));
                }
            }
            WindowFunction::CountBelow | WindowFunction::NthLeast if !self.wavelets.contains_key(values) => {
                let wavelet = Wavelet::new(&self.items, &self.values(values));
                self.wavelets.insert(values, wavelet);
            }
            WindowFunction::Reduce { fold, running } if !self.reductions.contains_key(&(function, values)) => {
                if *running {
                    self.mark(Marked::Runs(0), &[]);
                }
                let partitions = self.marks.get(&(Marked::Runs(0), &[])).filter(|_| *running);
                let reduction = Reduction::new(&self.items, fold, call.ty, &self.values(values), partitions);
                self.reductions.insert((function, values), reduction);
            }
            WindowFunction::Concatenate(separator) if !self.concatenations.contains_key(&(function, values)) => {
                let concatenation = Concatenation::new(&self.items, separator, &self.values(values));
                self.concatenations.insert((function, values), concatenation);
            }
            WindowFunction::Join(_) => _ = self.heaps.insert(call.output, text::heap(&self.items)),
            WindowFunction::Sweep { directions, steady } => {
                let key @ (_, _, edges) = (function, values, &arguments[1..]);
                if !self.tiles.contains_key(&key) {
                    let tiles = Tiles::new(&self.items, directions, &self.values(values), &self.values(edges), *steady);
                    self.tiles.insert(key, tiles);
                }
                let results = sweep::sweep(self, &self.tiles[&key], &arguments[0]);
                self.swept.insert(call.output, results);
            }
            _ => {}
        }
        Ok(())
    }

    fn mark(&mut self, marked: Marked, values: &'a [Expr]) {
        if self.marks.contains_key(&(marked, values)) {
            return;
        }
        let marks = match marked {
            Marked::Runs(count) => {
                let keys: Vec<_> = self.window.partition.iter().chain(&self.window.order[..count]).cloned().collect();
                if keys.is_empty() { Marks::First } else { Marks::of_runs(&self.items, &self.values(&keys)) }
            }
            Marked::Where => {
                Marks::new(&self.items, &|pass, position| self.values(values)(pass, position)[0].is_true(pass.cx))
            }
        };
        self.marks.insert((marked, values), marks);
    }
}

/// The span with a number.
fn pick(k: &Builder, spans: &[Span], which: Val) -> Span {
    [0, 1]
        .map(|side| (0_u32..).zip(spans).fold(k.i32(0), |edge, (at, span)| k.select(k.eq(which, at), span[side], edge)))
}

/// Whether two values of one stored column are distinct.
fn differ(cx: &Context, a: &Cell, b: &Cell) -> Val {
    let k = &cx.k;
    if a.domain(cx).free_texts().is_some() {
        return Cell::Plain(emit_compare(k, Comparison::Distinct, &a.datum(cx), &b.datum(cx))).truth(cx);
    }
    let key = |cell: &Cell| {
        let ordinal = cell.ordinal(cx);
        k.select(cell.null(), 0, ordinal.offset_from(k, ordinal.range).0)
    };
    k.or(k.ne(a.null(), b.null()), k.ne(key(a), key(b)))
}
