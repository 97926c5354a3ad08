//! How often each key of a tile is in a frame, under a tree of totals.
//!
//! A key's leaf holds its count and, unless that is 0, the states of one row with the key. A node is always combined
//! afresh from its children, so a total depends on nothing that has left the frame.

use std::collections::HashSet;

use yokedb_ir::kernel::{Builder, Type, Val};
use yokedb_ir::pipeline::{Fold, Variable, WindowFunction};
use yokedb_ir::{ColumnId, Expr};

use super::cursor::Cursor;
use super::items::{Pass, Records};
use super::reduction::Formula;
use super::tiles::{Tile, Tiles};
use super::{Column, Sheet, Span, pick};
use crate::lower::context::Context;
use crate::lower::draft::Room;
use crate::lower::value::Cell;

const FAN_OUT_BITS: u32 = 2;
/// On the CPU, the nodes between two tallies, so that their threads share no cache line.
const GAP_NODES: u32 = 16;

/// A fold and its values.
type Question<'a> = (&'a Fold, &'a [Expr]);

/// The tallies of a sweep. Each is its leaves and then the levels above them.
pub struct Tallies<'a> {
    sheet: &'a Sheet<'a>,
    tiles: &'a Tiles,
    parts: Vec<(Question<'a>, Formula)>,
    /// A count, and a state for each part.
    nodes: Records,
    pub room: Room,
}

#[derive(Clone, Copy)]
pub struct Tally<'a> {
    all: &'a Tallies<'a>,
    pass: Pass<'a>,
    tile: Tile,
    leaves: Val,
    /// The levels above the leaves.
    height: Val,
    first: Val,
    root: Val,
}

impl<'a> Tallies<'a> {
    /// They keep the totals that `result` asks for.
    pub fn new(sheet: &'a Sheet<'a>, tiles: &'a Tiles, result: &Expr) -> Self {
        let mut questions = Vec::new();
        gather(sheet, std::slice::from_ref(result), &mut HashSet::new(), &mut questions);
        let part = |question @ (fold, values): Question<'a>| {
            let formula = sheet.items.preview(|pass, row| {
                let cells = leaf_cursor(sheet, pass, row, row, &vec![[row; 2]; tiles.spans]).evaluate_all(values);
                Formula::new(pass.cx, fold, fold.result_type(values[0].ty), &cells, sheet.items.bound())
            });
            (question, formula)
        };
        let parts: Vec<_> = questions.into_iter().map(part).collect();
        let types = [Type::I32].into_iter().chain(parts.iter().flat_map(|part| part.1.monoid.types())).collect();
        let initial = (6 * sheet.items.bound() + 64).min(1 << 20);
        let (nodes, room) = Records::growing(sheet.items.draft, "tallies", initial, types);
        Self { sheet, tiles, parts, nodes, room }
    }

    pub fn nodes_each(&self, cx: &Context) -> Val {
        cx.k.add(measure(&cx.k, self.tiles.most_keys(cx))[1], if cx.draft.on_gpu() { 0 } else { GAP_NODES })
    }

    pub fn of(&'a self, pass: Pass<'a>, number: Val, tile: Tile) -> Tally<'a> {
        let (k, leaves) = (&pass.cx.k, self.tiles.most_keys(pass.cx));
        let [height, nodes] = measure(k, leaves);
        let first = k.mul(number, self.nodes_each(pass.cx));
        Tally { all: self, pass, tile, leaves, height, first, root: k.add(first, k.sub(nodes, 1)) }
    }

    /// The state of each part in a node.
    fn states<'n>(&self, node: &'n [Val]) -> Vec<&'n [Val]> {
        let mut rest = &node[1..];
        self.parts.iter().filter_map(|(_, formula)| rest.split_off(..formula.monoid.types().len())).collect()
    }

    fn part(&self, question: Question) -> usize {
        self.parts.iter().take_while(|part| part.0 != question).count()
    }
}

impl Tally<'_> {
    /// The same memory, for the keys of another tile.
    pub fn within(self, tile: Tile) -> Self {
        Self { tile, ..self }
    }

    /// Starts afresh with the rows of these spans.
    pub fn fill(&self, spans: &[Span]) {
        let (cx, k) = (self.pass.cx, &self.pass.cx.k);
        k.for_(0, self.leaves, 1, |key| {
            cx.poll();
            let count = k.var(0);
            k.for_(0, spans.len() as u32, 1, |which| {
                k.add_assign(count, self.all.tiles.count(self.pass, self.tile, key, pick(k, spans, which)));
            });
            self.all.nodes.store(cx, k.add(self.first, key), &self.leaf(key, k.get(count), spans));
        });
        let below = k.var(self.first);
        k.for_(0, self.height, 1, |level| {
            let (size, above) = (self.size(level), k.add(below, self.size(level)));
            k.for_(0, self.size(k.add(level, 1)), 1, |node| {
                self.all.nodes.store(cx, k.add(above, node), &self.combine(k.get(below), size, node));
            });
            k.set(below, above);
        });
    }

    /// Adds `step` to the count of a row's key, on the way to these spans.
    pub fn count(&self, position: Val, step: Val, spans: &[Span]) {
        let (cx, k, nodes) = (self.pass.cx, &self.pass.cx.k, &self.all.nodes);
        let key = self.all.tiles.key_at(self.pass, self.tile, position);
        let count = k.add(nodes.load(cx, k.add(self.first, key))[0], step);
        let fresh: Vec<_> = self.leaf(key, count, spans).into_iter().map(|value| k.var(value)).collect();
        let (start, node, level) = (k.var(self.first), k.var(key), k.var(0));
        k.loop_(|| {
            let (index, new) = (k.add(start, node), Vec::from_iter(fresh.iter().map(|&value| k.get(value))));
            let bits = |value: &Val| if value.ty.is_float() { k.bitcast(*value) } else { *value };
            let old = nodes.load(cx, index);
            let is_same = k.all(old.iter().zip(&new).skip(1).map(|(old, new)| k.eq(bits(old), bits(new))));
            nodes.store(cx, index, &new);
            k.break_if(k.or(is_same, k.eq(level, self.height)));
            let (size, parent) = (self.size(k.get(level)), k.shr(node, FAN_OUT_BITS));
            fresh.iter().zip(self.combine(k.get(start), size, parent)).for_each(|(&var, value)| k.set(var, value));
            k.set(node, parent);
            k.add_assign(start, size);
            k.add_assign(level, 1);
        });
    }

    pub fn total(&self, question: Question) -> Cell {
        let (cx, part) = (self.pass.cx, self.all.part(question));
        self.all.parts[part].1.result(cx, self.all.states(&self.all.nodes.load(cx, self.root))[part])
    }

    /// The position of a row with the key at which a sum of weights passes the count.
    pub fn nth(&self, weights: Question, count: Val) -> Val {
        let (cx, k, part) = (self.pass.cx, &self.pass.cx.k, self.all.part(weights));
        let (start, node, left) = (k.var(self.root), k.var(0), k.var(count));
        k.for_(0, self.height, 1, |depth| {
            let size = self.size(k.sub(k.sub(self.height, depth), 1));
            k.set(start, k.sub(start, size));
            k.set(node, k.shl(node, FAN_OUT_BITS));
            let last = k.sub(k.min_unsigned(k.add(node, 1 << FAN_OUT_BITS), size), 1);
            k.loop_(|| {
                let weight =
                    k.resize(self.all.states(&self.all.nodes.load(cx, k.add(start, node)))[part][0], Type::I32);
                k.break_if(k.or(k.lt(left, weight), k.eq(node, last)));
                k.set(left, k.sub(left, weight));
                k.add_assign(node, 1);
            });
        });
        self.all.tiles.row_with(self.pass, self.tile, k.get(node))
    }

    fn leaf(&self, key: Val, count: Val, spans: &[Span]) -> Vec<Val> {
        let (cx, k, parts) = (self.pass.cx, &self.pass.cx.k, &self.all.parts);
        let states: Vec<_> = parts.iter().flat_map(|part| part.1.monoid.neutral(k)).map(|value| k.var(value)).collect();
        k.if_(k.gt(count, 0), || {
            let position = self.all.tiles.row_with(self.pass, self.tile, key);
            let mut cursor = leaf_cursor(self.all.sheet, self.pass, position, count, spans);
            let own = parts
                .iter()
                .flat_map(|((_, values), formula)| formula.state(cx, &cursor.evaluate_all(values), position));
            states.iter().zip(own).for_each(|(&var, value)| k.set(var, value));
        });
        [count].into_iter().chain(states.into_iter().map(|var| k.get(var))).collect()
    }

    /// A node above the level that has this start and size.
    fn combine(&self, start: Val, size: Val, node: Val) -> Vec<Val> {
        let (cx, k, first) = (self.pass.cx, &self.pass.cx.k, self.pass.cx.k.shl(node, FAN_OUT_BITS));
        let monoids = self.all.parts.iter().map(|part| &part.1.monoid);
        let totals: Vec<_> = monoids.map(|monoid| monoid.total(k, &monoid.neutral(k))).collect();
        k.for_(first, k.min_unsigned(k.add(first, 1 << FAN_OUT_BITS), size), 1, |child| {
            let child = self.all.nodes.load(cx, k.add(start, child));
            totals.iter().zip(self.all.states(&child)).for_each(|(total, state)| total.add(cx, state));
        });
        [k.i32(0)].into_iter().chain(totals.iter().flat_map(|total| total.get(k))).collect()
    }

    fn size(&self, level: Val) -> Val {
        let k = &self.pass.cx.k;
        // The root of the tallest tree is 32 bits up.
        k.add(k.shr(k.sub(self.leaves, 1), k.min(k.mul(level, FAN_OUT_BITS), 31)), 1)
    }
}

/// The height of a tree with so many leaves, and all of its nodes.
fn measure(k: &Builder, leaves: Val) -> [Val; 2] {
    let (height, nodes, last) = (k.var(0), k.var(leaves), k.var(k.sub(leaves, 1)));
    k.while_(
        || k.ne(last, 0),
        || {
            k.set(last, k.shr(last, FAN_OUT_BITS));
            k.add_assign(nodes, k.add(last, 1));
            k.add_assign(height, 1);
        },
    );
    [k.get(height), k.get(nodes)]
}

fn leaf_cursor<'a>(sheet: &'a Sheet<'a>, pass: Pass<'a>, position: Val, count: Val, spans: &[Span]) -> Cursor<'a> {
    let cursor = sheet.at(pass, position).with(Variable::Frequency, count);
    spans.iter().flatten().enumerate().fold(cursor, |cursor, (at, &edge)| cursor.with(Variable::Edge(at), edge))
}

/// Lists what the calls behind some expressions ask of a tally.
fn gather<'a>(sheet: &Sheet<'a>, exprs: &[Expr], seen: &mut HashSet<ColumnId>, questions: &mut Vec<Question<'a>>) {
    for id in exprs.iter().flat_map(Expr::columns) {
        let (Column::Call(call), true) = (sheet.columns[&id], seen.insert(id)) else { continue };
        let fold = match &call.function {
            WindowFunction::Tallied(fold) => Some(fold),
            WindowFunction::NthTallied => Some(&Fold::Sum),
            WindowFunction::Bisect | WindowFunction::Join(_) => {
                gather(sheet, &call.values, seen, questions);
                None
            }
            _ => None,
        };
        let question = fold.map(|fold| (fold, &call.values[..]));
        questions.extend(question.filter(|question| !questions.contains(question)));
        gather(sheet, &call.arguments, seen, questions);
    }
}
