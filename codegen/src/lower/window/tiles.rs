//! Small numbers for the keys that each frame can have, and an order of the frames in which each is near the last.
//!
//! The rows are cut into *halves*, of a power of two that no frame exceeds. A *tile* is a half and the next, so the
//! tile that begins in a frame's first half holds all of it. Each row is in an even and an odd tile, which makes two
//! *tilings*. A sort for each numbers the distinct keys of every tile.

use yokedb_ir::kernel::{Atomic, Type, Unary, Val};
use yokedb_ir::pipeline::Directions;
use yokedb_ir::program::Counter;
use yokedb_ir::{DataType, Range};

use super::items::{Items, Pass, Records};
use super::places::Places;
use super::{Span, Values};
use crate::lower::context::Context;
use crate::lower::value::Cell;

const MIN_HALF_BITS: u32 = 4;

pub struct Tiles {
    /// By position, the edges of the row's spans.
    edges: Records,
    /// A half has two to the power of this, and of `MIN_HALF_BITS` at least.
    half_bits: Counter,
    most_keys: Counter,
    /// By position, the number of the row's key. This and the next two have a record for each tiling.
    numbers: Records,
    /// Where each tile's rows are, their positions by key and then in order.
    members: Records,
    /// Where each tile's rows are, by the number of a key, its span of `members`.
    runs: Records,
    order: Option<Places>,
    pub spans: usize,
}

#[derive(Clone, Copy)]
pub struct Tile {
    /// The position of its first row.
    pub start: Val,
    pub tiling: Val,
}

impl Tiles {
    pub fn new(rows: &Items, directions: &Directions, keys: Values, edges: Values, steady: bool) -> Self {
        let (draft, spans) = (rows.draft, rows.preview(|pass, row| edges(pass, row).len() / 2));
        let twice = |name, words| Records::new(draft, name, rows.capacity() * 2, vec![Type::I32; words]);
        let mut tiles = Self {
            edges: rows.records("edges", vec![Type::I32; 2 * spans]),
            half_bits: draft.counter(),
            most_keys: draft.counter(),
            numbers: twice("numbers", 1),
            members: twice("members", 1),
            runs: twice("runs", 2),
            order: None,
            spans,
        };
        rows.for_each("measure frames", |pass @ Pass { cx, .. }, row| {
            let (k, edges) = (&cx.k, pass.spans(&edges(pass, row)).concat());
            tiles.edges.store(cx, row, &edges);
            let last = k.max(k.sub(k.sub(edges[edges.len() - 1], edges[0]), 1), 1);
            raise(cx, tiles.half_bits, k.sub(32, k.unary(Unary::LeadingZeros, last)));
        });
        (0..2).for_each(|tiling| tiles.number_keys(rows, tiling, directions, keys));
        if !steady {
            let keys = |pass: Pass, row| tiles.order_keys(rows, pass, row);
            tiles.order = Some(Places::new(rows, &vec![(false, false); 2 * spans], &keys));
        }
        tiles
    }

    fn number_keys(&self, rows: &Items, tiling: u32, directions: &Directions, keys: Values) {
        let tile_of =
            |cx: &Context, position| cx.k.shr(cx.k.add(cx.k.shr(position, self.half_bits(cx)), cx.number(tiling)), 1);
        let keys = |pass @ Pass { cx, .. }: Pass, row| {
            [vec![number(cx, tile_of(cx, row), (rows.bound() >> MIN_HALF_BITS).div_ceil(2))], keys(pass, row)].concat()
        };
        let places = Places::new(rows, &[&[(false, false)], &directions[..]].concat(), &keys);
        let runs = places.find_ties(rows, &keys);
        rows.for_each("number keys", |pass @ Pass { cx, .. }, place| {
            let (k, bits, tiling) = (&cx.k, self.half_bits(cx), cx.number(tiling));
            let first_half = k.sub(k.shl(tile_of(cx, place), 1), tiling);
            let [start, end] = [0, 2].map(|halves| {
                let edge = k.shl(k.resize(k.max(k.add(first_half, halves), 0), Type::I64), bits);
                k.resize(k.min(edge, k.resize(pass.rows, Type::I64)), Type::I32)
            });
            let [first_run, end_run] = [start, end].map(|edge| runs.count_before(pass, edge));
            raise(cx, self.most_keys, k.sub(end_run, first_run));

            let (position, at) = (places.position(pass, place), |index| k.add(k.shl(index, 1), tiling));
            self.members.store(cx, at(place), &[position]);
            self.numbers.store(
                cx,
                at(position),
                &[k.sub(k.sub(runs.count_before(pass, k.add(place, 1)), 1), first_run)],
            );
            let run = k.add(first_run, k.sub(place, start));
            self.runs.store(cx, at(place), &[run, k.add(run, 1)].map(|run| runs.locate(pass, k.min(run, end_run))));
        });
    }

    /// Mo's order: by the block of each edge but the last, and then by that. Of `n` rows in a half, the edges then move
    /// about `n^1/2` for each frame, or `n^2/3` where a gap moves too.
    fn order_keys(&self, rows: &Items, pass @ Pass { cx, .. }: Pass, position: Val) -> Vec<Cell> {
        let (k, bits, edges) = (&cx.k, self.half_bits(cx), self.spans(pass, position).concat());
        let block_bits = if self.spans == 1 { k.shr(bits, 1) } else { k.div_unsigned(k.shl(bits, 1), 3) };
        let key = |(at, &edge): (usize, &Val)| match at + 1 < edges.len() {
            true => number(cx, k.shr(edge, block_bits), rows.bound() >> (MIN_HALF_BITS / 2)),
            false => number(cx, edge, rows.bound()),
        };
        edges.iter().enumerate().map(key).collect()
    }

    fn half_bits(&self, cx: &Context) -> Val {
        cx.k.max(cx.read(self.half_bits), MIN_HALF_BITS)
    }

    /// No tile has more distinct keys. It is at least 1.
    pub fn most_keys(&self, cx: &Context) -> Val {
        cx.k.max(cx.read(self.most_keys), 1)
    }

    /// The position of the row whose frame has so many before it.
    pub fn row_in_turn(&self, pass: Pass, turn: Val) -> Val {
        self.order.as_ref().map_or(turn, |order| order.position(pass, turn))
    }

    pub fn spans(&self, pass: Pass, position: Val) -> Vec<Span> {
        self.edges.load(pass.cx, position).chunks(2).map(|edges| [edges[0], edges[1]]).collect()
    }

    /// Gives the tile for a frame that starts at a position.
    pub fn finder<'c>(&self, cx: &'c Context) -> impl Fn(Val) -> Tile + 'c {
        let (k, bits) = (&cx.k, self.half_bits(cx));
        move |start| Tile { start: k.shl(k.shr(start, bits), bits), tiling: k.and(k.shr(start, bits), 1) }
    }

    /// The number of the key of a row in the tile.
    pub fn key_at(&self, Pass { cx, .. }: Pass, tile: Tile, position: Val) -> Val {
        self.numbers.load(cx, tile.index(cx, position))[0]
    }

    /// The position of the tile's first row with a key, or of some row if it has no such key.
    pub fn row_with(&self, pass @ Pass { cx, .. }: Pass, tile: Tile, key: Val) -> Val {
        let place = cx.k.min(self.run(pass, tile, key)[0], cx.k.sub(pass.rows, 1));
        self.members.load(cx, tile.index(cx, place))[0]
    }

    /// The rows of a span in the tile that have a key.
    pub fn count(&self, pass @ Pass { cx, .. }: Pass, tile: Tile, key: Val, span: Span) -> Val {
        let (k, run) = (&cx.k, self.run(pass, tile, key));
        let [first, end] = span.map(|edge| {
            let [low, high] = run.map(|place| k.var(place));
            k.while_(
                || k.lt(low, high),
                || {
                    let middle = k.shr(k.add(low, high), 1);
                    let is_before = k.lt(self.members.load(cx, tile.index(cx, middle))[0], edge);
                    k.set(low, k.select(is_before, k.add(middle, 1), low));
                    k.set(high, k.select(is_before, high, middle));
                },
            );
            k.get(low)
        });
        k.sub(end, first)
    }

    fn run(&self, pass @ Pass { cx, .. }: Pass, tile: Tile, key: Val) -> Span {
        let (k, place) = (&cx.k, cx.k.add(tile.start, key));
        let exists = k.lt_unsigned(place, pass.rows);
        let run = self.runs.load(cx, tile.index(cx, k.select(exists, place, 0)));
        [run[0], run[1]].map(|edge| k.select(exists, edge, 0))
    }
}

impl Tile {
    fn index(self, cx: &Context, position: Val) -> Val {
        cx.k.add(cx.k.shl(position, 1), self.tiling)
    }
}

fn number(cx: &Context, value: Val, most: u64) -> Cell {
    Cell::int(&cx.k, DataType::BigInt, value, Range::new(0, most.into()), cx.k.bool(false))
}

/// Few of the invocations that raise a counter need to write to it.
fn raise(cx: &Context, counter: Counter, value: Val) {
    cx.k.if_(cx.k.lt(cx.read(counter), value), || _ = cx.update(Atomic::Max, counter, value));
}
