//! The GPU's loop: an invocation takes several rows from wide loads, tests them into a bit mask, and runs the
//! rest of the pipeline for the survivors.

use std::cell::RefCell;
use std::collections::HashMap;

use yokedb_ir::kernel::{Builder, Element, RegionId, Unary, Val};
use yokedb_ir::pipeline::ProbeKind;
use yokedb_ir::program::Extent;

use super::schedule::{Action, Kind};
use super::{Row, Scan, Sink, Source, fuse, zones};
use crate::lower::context::Context;

/// Unrolling multiplies code, so small inputs and large predicates go without.
const MIN_TILED_ROWS: u64 = 1 << 15;
const MAX_UNROLLED_NODES: usize = 64;
const MAX_UNROLLED_ACTIONS: usize = 6;
/// Invocations that keep a large GPU busy.
const BUSY_INVOCATIONS: f64 = 262_144.0;

pub struct Shape {
    /// Rows that an invocation takes at once: 1, 4, 8 or 16.
    tile_rows: u32,
    /// The leading actions that are tested for a whole tile.
    unrolled: usize,
    /// A join with a large fan-out, and the invocations that share each row's matches.
    spread: Option<(usize, u32)>,
}

/// The wide loads of one invocation's rows, made at first use.
pub struct Tile {
    number: Val,
    rows: u32,
    words: RefCell<HashMap<RegionId, Vec<Val>>>,
}

impl Shape {
    pub fn of(scan: &Scan) -> Self {
        let spread = spread(scan);
        if spread.is_some() || !matches!(scan.source, Source::Table { rows, .. } if rows >= MIN_TILED_ROWS) {
            return Self { tile_rows: 1, unrolled: 0, spread };
        }
        let (mut unrolled, mut survivors) = (0, 1.0);
        for action in scan.actions.iter().take(MAX_UNROLLED_ACTIONS) {
            // With few survivors a wide load would fetch mostly dead rows.
            if survivors < 0.1 || !is_unrollable(action) {
                break;
            }
            unrolled += 1;
            survivors *= action.selectivity;
        }
        // Survivors load their columns one by one, which coalesces only if neighbours' rows are near.
        let many_rows = scan.source.bound() as f64 >= 16.0 * BUSY_INVOCATIONS;
        let tile_rows = match unrolled {
            0 => 1,
            _ if survivors > 0.25 || !many_rows => 4,
            _ if survivors > 0.05 => 8,
            _ => 16,
        };
        Self { tile_rows, unrolled, spread }
    }

    /// The pieces of work that invocations share.
    pub fn units(&self, rows: Extent) -> Extent {
        rows.div_ceil(u64::from(self.tile_rows)) * u64::from(self.spread.map_or(1, |spread| spread.1))
    }

    pub fn emit(&self, cx: &Context, scan: &Scan, count: Val, sink: &dyn Sink) {
        let k = &cx.k;
        if sink.works_in_teams() {
            return cx.for_each_in_team(count, |index, exists| {
                k.if_(exists, || fuse(&mut Row::new(cx, scan, index), &scan.actions, sink));
                sink.converge(cx);
            });
        }
        if self.tile_rows == 1 {
            let shares = self.spread.map_or(1, |spread| spread.1);
            return cx.for_each(k.mul(count, shares), |unit| {
                let mut row = Row::new(cx, scan, k.shr(unit, shares.ilog2()));
                row.share = self.spread.map(|(join, shares)| (join, k.and(unit, shares - 1), shares));
                k.if_(zones::may_pass(cx, scan, row.index), || fuse(&mut row, &scan.actions, sink));
            });
        }
        cx.for_each(k.shr(k.add(count, self.tile_rows - 1), self.tile_rows.ilog2()), |number| {
            let may_pass = zones::may_pass(cx, scan, k.mul(number, self.tile_rows));
            k.if_(may_pass, || self.emit_tile(cx, scan, number, count, sink));
        });
    }

    fn emit_tile(&self, cx: &Context, scan: &Scan, number: Val, count: Val, sink: &dyn Sink) {
        let (k, (unrolled, rest)) = (&cx.k, scan.actions.split_at(self.unrolled));
        let first = k.mul(number, self.tile_rows);
        let mut mask = k.sub(k.shl(1, k.min(k.sub(count, first), self.tile_rows)), 1);
        let tile = Tile { number, rows: self.tile_rows, words: RefCell::default() };
        for (position, action) in unrolled.iter().enumerate() {
            let bits = (0..self.tile_rows).map(|lane| {
                let mut row = Row::new(cx, scan, k.add(first, lane));
                row.tile = Some((&tile, lane));
                // A look-up costs a memory access, so it is worth skipping for a dead row.
                let bit = match action.kind {
                    Kind::Sieve(join) if position > 0 => row.sieve(join, k.ne(k.and(mask, 1_u32 << lane), 0)),
                    _ => action.test(&mut row),
                };
                k.shl(bit, lane)
            });
            mask = k.and(mask, bits.fold(k.i32(0), |all, bit| k.or(all, bit)));
        }
        let survivors = k.var(mask);
        k.while_(
            || k.ne(survivors, 0),
            || {
                let index = k.add(first, k.unary(Unary::TrailingZeros, k.get(survivors)));
                k.set(survivors, k.and(survivors, k.sub(survivors, 1)));
                fuse(&mut Row::new(cx, scan, index), rest, sink);
            },
        );
    }
}

/// Whether an action is short, and harmless on a dead row or on the padding past the last.
fn is_unrollable(action: &Action) -> bool {
    let short = match action.kind {
        Kind::Filter(predicate) => {
            predicate.nodes().all(|node| !node.ty.is_float() || node.children().is_empty())
                && predicate.nodes().count() <= MAX_UNROLLED_NODES
        }
        Kind::Sieve(_) => true,
        Kind::Occupied | Kind::Probe(_) => false,
    };
    short
        && !action.effects.fails
        && !action.effects.slow
        && action.inputs.joins.is_empty()
        && action.selectivity < 0.999
}

fn spread(scan: &Scan) -> Option<(usize, u32)> {
    let joins = scan.actions.iter().filter_map(|action| action.expanding_join(scan));
    let fan_out = |join: usize| scan.joins[join].probe.fan_out;
    let join = joins
        .filter(|&join| scan.joins[join].probe.kind == ProbeKind::Inner)
        .max_by(|&a, &b| fan_out(a).total_cmp(&fan_out(b)))?;
    let rows = match &scan.source {
        Source::Groups(groups) => groups.slots.bound(),
        other => scan.chunk_rows().unwrap_or(other.bound()),
    };
    // Units must fit 31 bits for any number of rows.
    let shares = (fan_out(join) / 8.0).min(f64::from(1 << 30) / rows.max(1) as f64).min(BUSY_INVOCATIONS);
    (shares >= 8.0).then(|| (join, 1 << (shares as u32).ilog2()))
}

impl Tile {
    /// One row's value, from a region of values of this many bytes.
    pub fn offset(&self, k: &Builder, (region, width): (RegionId, u32), lane: u32) -> Val {
        let count = self.rows * width / 4;
        let load = || match count {
            0..4 => (0..count).map(|word| k.load_word(region, k.add(k.mul(self.number, count), word))).collect(),
            _ => (0..count / 4)
                .map(|vector| k.load(region, Element::V128, k.add(k.mul(self.number, count / 4), vector)))
                .flat_map(|vector| (0..4).map(move |word| k.word(vector, word)))
                .collect(),
        };
        let mut loaded = self.words.borrow_mut();
        let words: &Vec<Val> = loaded.entry(region).or_insert_with(load);
        let first = (lane * width / 4) as usize;
        match width {
            1 | 2 => k.and(k.shr(words[first], lane * width % 4 * 8), (1_u32 << (8 * width)) - 1),
            _ => k.join_words(&words[first..][..width as usize / 4]),
        }
    }

    /// One row's bit of a validity bitmap.
    pub fn valid(&self, k: &Builder, region: RegionId, lane: u32) -> Val {
        let first = k.mul(self.number, self.rows);
        let load = || vec![k.shr(k.load_word(region, k.shr(first, 5)), first)];
        let bits = self.words.borrow_mut().entry(region).or_insert_with(load)[0];
        k.and(k.shr(bits, lane), 1)
    }
}
