//! The rows in a second order, apart from their own.

use std::cell::OnceCell;

use yokedb_ir::column::MAX_ROWS;
use yokedb_ir::kernel::{Type, Val};
use yokedb_ir::pipeline::{Directions, SortKey, Ties};
use yokedb_ir::program::Fill;

use super::Values;
use super::items::{Items, Pass, Records};
use super::marks::Marks;
use crate::lower::context::Context;
use crate::lower::rows::Rows;
use crate::lower::sort::{self, Normalized, Unsorted};
use crate::lower::value::Cell;

pub struct Places {
    /// By place.
    positions: Records,
    /// By position.
    places: Records,
    /// The places at which the keys change.
    runs: OnceCell<Marks>,
}

impl Places {
    pub fn new(rows: &Items, directions: &Directions, keys: Values) -> Self {
        let key = |pass: Pass, row| sort_key(pass.cx, &keys(pass, row), directions);
        let shape = rows.preview(key).shape;
        let sorted = (!shape.words.is_empty()).then(|| {
            let (stride, Rows { count, capacity, bound, .. }) = (shape.words.len() as u32, rows.rows.clone());
            let buffer = rows.draft.scratch("keys", capacity.clone() * u64::from(stride), Fill::Any);
            rows.for_each("write keys", |pass @ Pass { cx, .. }, row| {
                cx.store_words(cx.k.buffer(buffer), cx.k.mul(row, stride), &key(pass, row).words);
            });
            sort::sort(rows.draft, &Unsorted { buffer, stride, count, capacity, bound }, &shape, MAX_ROWS)
        });
        let [positions, places] = ["positions", "places"].map(|name| rows.records(name, vec![Type::I32]));
        rows.for_each("place rows", |Pass { cx, .. }, place| {
            let position = sorted.as_ref().map_or(place, |sorted| sorted.row_at(cx, place));
            positions.store(cx, place, &[position]);
            places.store(cx, position, &[place]);
        });
        Self { positions, places, runs: OnceCell::new() }
    }

    /// Prepares for places that count ties other than the earlier ones. Gives the first place of each run of ties.
    pub fn find_ties(&self, rows: &Items, keys: Values) -> &Marks {
        let runs = || Marks::of_runs(rows, &|pass, place| keys(pass, self.position(pass, place)));
        let runs = self.runs.get_or_init(runs);
        runs.list(rows);
        runs
    }

    pub fn position(&self, pass: Pass, place: Val) -> Val {
        self.positions.load(pass.cx, place)[0]
    }

    pub fn place(&self, pass: Pass, position: Val, ties: Ties) -> Val {
        let (k, place) = (&pass.cx.k, self.places.load(pass.cx, position)[0]);
        let Some(runs) = self.runs.get().filter(|_| ties != Ties::Earlier) else { return place };
        runs.locate(pass, k.sub(runs.count_before(pass, k.add(place, 1)), u32::from(ties == Ties::None)))
    }
}

pub fn sort_key(cx: &Context, keys: &[Cell], directions: &Directions) -> Normalized {
    let key = |(column, &(descending, nulls_first))| SortKey { column, descending, nulls_first };
    Normalized::new(cx, keys, directions.iter().enumerate().map(key))
}
