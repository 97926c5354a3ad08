//! A tree of totals over the rows. A span is combined from a few nodes of each level, and from nothing outside it.

use yokedb_ir::kernel::{Val, Var};

use super::items::{Items, Pass, Records};
use super::monoid::{Monoid, States};
use super::{Span, pick};

const FAN_OUT_BITS: u32 = 3;
const FAN_OUT: u32 = 1 << FAN_OUT_BITS;
/// Up to this many rows are simply combined in order.
const SHORT_SPAN: u32 = 16;

/// The levels above the rows, from the lowest up, each with only its whole nodes.
pub struct Tree(Records);

impl Tree {
    pub fn new(rows: &Items, monoid: &Monoid, leaves: States) -> Self {
        let capacity = rows.capacity().div_ceil(u64::from(FAN_OUT - 1));
        let nodes = Records::new(rows.draft, "tree", capacity, monoid.types());
        let levels = std::iter::successors(Some(rows.blocks(FAN_OUT_BITS)), |level| Some(level.blocks(FAN_OUT_BITS)));
        for (height, level) in (0_u32..).zip(levels.take_while(|level| level.bound() > 0)) {
            level.for_each("grow tree", |pass @ Pass { cx, .. }, node| {
                let k = &cx.k;
                let (below, start, size) = (k.var(0), k.var(0), k.var(pass.rows));
                k.for_(0, cx.number(height), 1, |_| {
                    k.set(below, start);
                    k.set(size, k.shr(size, FAN_OUT_BITS));
                    k.add_assign(start, size);
                });
                let (total, first) = (monoid.total(k, &monoid.neutral(k)), k.shl(node, FAN_OUT_BITS));
                k.for_(first, k.add(first, FAN_OUT), 1, |child| {
                    total.add(cx, &if height == 0 { leaves(pass, child) } else { nodes.load(cx, k.add(below, child)) });
                });
                nodes.store(cx, k.add(start, node), &total.get(k));
            });
        }
        Self(nodes)
    }

    /// The monoid must be commutative.
    pub fn total(&self, pass: Pass, monoid: &Monoid, leaves: States, spans: &[Span]) -> Vec<Val> {
        let (cx, k) = (pass.cx, &pass.cx.k);
        let total = monoid.total(k, &monoid.neutral(k));
        // Takes nodes from both ends until what is left is whole nodes of the next level.
        let climb = |[start, end]: [Var; 2], short: u32, state: &dyn Fn(Val) -> Vec<Val>| {
            k.loop_(|| {
                let is_ragged = |edge| k.ne(k.and(edge, FAN_OUT - 1), 0);
                let from_start = k.or(is_ragged(start), k.le(k.sub(end, start), short));
                k.break_if(k.or(k.eq(start, end), k.not(k.or(from_start, is_ragged(end)))));
                let node = k.select(from_start, start, k.sub(end, 1));
                k.set(start, k.select(from_start, k.add(node, 1), start));
                k.set(end, k.select(from_start, end, node));
                total.add(cx, &state(node));
            });
            [start, end].into_iter().for_each(|edge| k.set(edge, k.shr(edge, FAN_OUT_BITS)));
        };
        k.for_(0, spans.len() as u32, 1, |which| {
            let (edges, first, size) = (pick(k, spans, which).map(|edge| k.var(edge)), k.var(0), k.var(pass.rows));
            climb(edges, SHORT_SPAN, &|row| leaves(pass, row));
            k.while_(
                || k.lt(edges[0], edges[1]),
                || {
                    climb(edges, 0, &|node| self.0.load(cx, k.add(first, node)));
                    k.set(size, k.shr(size, FAN_OUT_BITS));
                    k.add_assign(first, size);
                },
            );
        });
        total.get(k)
    }
}
