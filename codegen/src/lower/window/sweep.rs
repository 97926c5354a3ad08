//! Slides a tally from frame to frame, for what depends on how often each key is in a frame.
//!
//! Each invocation takes a stretch of the frames, with a tally of its own. A stretch is long enough to repay the
//! filling of that: a quarter of the keys that a tile can have. So work and memory stay in proportion to the rows,
//! and invocations are few only where frames are long and their keys mostly differ.

use yokedb_ir::Expr;
use yokedb_ir::column::MAX_ROWS;
use yokedb_ir::kernel::{Type, Val};
use yokedb_ir::program::Fill;

use super::items::Pass;
use super::tally::{Tallies, Tally};
use super::tiles::{Tile, Tiles};
use super::{Sheet, Span, pick};
use crate::lower::rows::Rows;
use crate::lower::value::Layout;

/// The shortest stretches on the GPU and on the CPU.
const MIN_STRETCH: [u64; 2] = [32, 4096];
/// Two to this power is enough invocations for any GPU.
const STRETCHES_BITS: u32 = 17;

/// Gives the result for each row.
pub fn sweep(sheet: &Sheet, tiles: &Tiles, result: &Expr) -> Rows {
    let (rows, draft) = (&sheet.items, sheet.items.draft);
    let tallies = Tallies::new(sheet, tiles, result);
    let evaluate =
        |pass: Pass, row, tally: &Tally| sheet.at(pass, row).beside(tally).evaluate_all(std::slice::from_ref(result));
    let domain = rows.preview(|pass, row| {
        let tally = tallies.of(pass, row, Tile { start: row, tiling: row });
        evaluate(pass, row, &tally)[0].domain(pass.cx)
    });
    let layout = Layout::of_rows(vec![domain]);
    let buffer = draft.scratch("swept", rows.capacity() * u64::from(layout.words), Fill::Any);

    let shortest = MIN_STRETCH[usize::from(!draft.on_gpu())];
    let stretches = |Pass { cx, rows }: Pass| {
        let k = &cx.k;
        let length = k.max(k.max(k.shr(tiles.most_keys(cx), 2), k.shr(rows, STRETCHES_BITS)), cx.number(shortest));
        (length, k.div_unsigned(k.add(rows, k.sub(length, 1)), length))
    };
    draft.launch("reserve tallies", 1.into(), |cx| {
        let (k, pass) = (&cx.k, Pass { cx, rows: cx.live(rows.rows.count) });
        let [count, size] = [stretches(pass).1, tallies.nodes_each(cx)].map(|number| k.resize(number, Type::I64));
        let nodes = k.resize(k.min(k.mul(count, size), MAX_ROWS + 1), Type::I32);
        k.if_(k.eq(cx.invocation(), 0), || cx.reserve(&tallies.room, nodes, |_| {}));
    });
    let most_stretches = rows.capacity().div_ceil(shortest).min(2_u64 << STRETCHES_BITS);
    draft.launch("sweep frames", draft.workgroups_by(most_stretches, 1), |cx| {
        let (k, pass) = (&cx.k, Pass { cx, rows: cx.live(rows.rows.count) });
        let ((length, count), tile_for) = (stretches(pass), tiles.finder(cx));
        cx.for_each_by(count, 1, |stretch| {
            let (first, held_tile) = (k.mul(stretch, length), k.var(-1));
            let held: Vec<_> = (0..tiles.spans).map(|_| [k.var(0), k.var(0)]).collect();
            let tally = tallies.of(pass, stretch, Tile { start: first, tiling: first });
            k.for_(first, k.min_unsigned(k.add(first, length), pass.rows), 1, |turn| {
                cx.poll();
                cx.poll();
                let row = tiles.row_in_turn(pass, turn);
                let spans = tiles.spans(pass, row);
                let tile = tile_for(spans[0][0]);
                let tally = tally.within(tile);
                let old: Vec<_> = held.iter().map(|span| span.map(|edge| k.get(edge))).collect();
                k.if_else(k.eq(held_tile, tile.start), || slide(pass, &tally, &old, &spans), || tally.fill(&spans));
                k.set(held_tile, tile.start);
                held.iter().flatten().zip(spans.iter().flatten()).for_each(|(&held, &edge)| k.set(held, edge));
                let words = layout.pack(cx, &evaluate(pass, row, &tally));
                cx.store_words(k.buffer(buffer), k.mul(row, layout.words), &words);
            });
        });
    });
    Rows { buffer, layout, ..rows.rows.clone() }
}

/// Adds the rows that each span gains, and then takes out those that it loses.
fn slide(Pass { cx, .. }: Pass, tally: &Tally, old: &[Span], new: &[Span]) {
    let k = &cx.k;
    let without = |all: &[Span], others: &[Span]| -> Vec<Span> {
        let sides = |(&[start, end], other): (&Span, &Span)| -> [Span; 2] {
            [[start, k.min(end, other[0])], [k.max(start, other[1]), end]]
        };
        all.iter().zip(others).flat_map(sides).collect()
    };
    let changes = [without(new, old), without(old, new)].concat();
    k.for_(0, changes.len() as u32, 1, |which: Val| {
        let ([start, end], step) = (pick(k, &changes, which), k.select(k.lt(which, 2 * old.len() as u32), 1, -1));
        k.for_(start, end, 1, |position| {
            cx.poll();
            tally.count(position, step, new);
        });
    });
}
