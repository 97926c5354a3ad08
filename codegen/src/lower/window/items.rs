//! The rows, or blocks of them, as things to share out and to keep a record for.

use yokedb_functions::Scalar;
use yokedb_ir::kernel::{Operand, Type, Val};
use yokedb_ir::program::{BufferId, Extent, Fill};

use super::Span;
use crate::lower::context::Context;
use crate::lower::draft::{Draft, MORSEL, Room};
use crate::lower::rows::Rows;
use crate::lower::value::Cell;

/// A kernel, and the number of rows. That is read once: every invocation would otherwise go to one word for each row.
#[derive(Clone, Copy)]
pub struct Pass<'a> {
    pub cx: &'a Context<'a>,
    pub rows: Val,
}

/// There are `((rows + added) >> shift) + more` of them.
#[derive(Clone, Copy)]
pub struct Items<'a> {
    pub draft: &'a Draft,
    pub rows: &'a Rows,
    added: u64,
    shift: u32,
    more: u64,
    /// The things that work on one item goes through.
    size: u64,
}

/// An array of a few numbers each.
pub struct Records {
    buffer: BufferId,
    types: Vec<Type>,
}

impl<'a> Items<'a> {
    pub fn of(draft: &'a Draft, rows: &'a Rows) -> Self {
        Self { draft, rows, added: 0, shift: 0, more: 0, size: 1 }
    }

    /// The whole blocks of `1 << bits` items.
    pub fn blocks(self, bits: u32) -> Self {
        Self {
            added: self.added + (self.more << self.shift),
            shift: self.shift + bits,
            more: 0,
            size: 1 << bits,
            ..self
        }
    }

    pub fn and_one_more(self) -> Self {
        Self { more: self.more + 1, ..self }
    }

    /// There are no more in any run.
    pub fn bound(&self) -> u64 {
        ((self.rows.bound + self.added) >> self.shift) + self.more
    }

    /// There are no more in the present run.
    pub fn capacity(&self) -> Extent {
        (self.rows.capacity.clone() + self.added).div_ceil(1_u64 << self.shift) + self.more
    }

    pub fn count(&self, Pass { cx, rows }: Pass) -> Val {
        cx.k.add(cx.k.shr(cx.k.add(rows, cx.number(self.added)), cx.number(self.shift)), cx.number(self.more))
    }

    /// Adds a kernel that runs `body` on each item's number.
    pub fn for_each(&self, name: &str, body: impl FnOnce(Pass, Val)) {
        let morsel = MORSEL / self.size;
        self.draft.launch(name, self.draft.workgroups_by(self.capacity(), morsel), |cx| {
            let pass = Pass { cx, rows: cx.live(self.rows.count) };
            cx.for_each_by(self.count(pass), morsel, |item| body(pass, item));
        });
    }

    /// Runs `body` in a kernel that is thrown away.
    pub fn preview<T>(&self, body: impl FnOnce(Pass, Val) -> T) -> T {
        let cx = &Context::new(self.draft, "");
        body(Pass { cx, rows: cx.number(0_u32) }, cx.number(0_u32))
    }

    pub fn records(&self, name: &str, types: Vec<Type>) -> Records {
        Records::new(self.draft, name, self.capacity(), types)
    }
}

impl Pass<'_> {
    /// An integer as an `I32` from `least` to the number of rows. NULL is `least`.
    pub fn clamped(self, cell: &Cell, least: impl Operand) -> Val {
        let (k, least) = (&self.cx.k, self.cx.k.i32(least));
        let Scalar::Int { value, .. } = cell.datum(self.cx).scalar else { return least };
        let [low, high] = [least, self.rows].map(|limit| k.resize_signed(limit, value.ty));
        k.select(cell.null(), least, k.resize(k.min(k.max(value, low), high), Type::I32))
    }

    /// Each two edges as a span of the rows that there are.
    pub fn spans(self, edges: &[Cell]) -> Vec<Span> {
        let span = |edges: &[Cell]| {
            let start = self.clamped(&edges[0], 0);
            [start, self.cx.k.select(edges[0].null(), start, self.clamped(&edges[1], start))]
        };
        edges.chunks(2).map(span).collect()
    }
}

impl Records {
    pub fn new(draft: &Draft, name: &str, capacity: Extent, types: Vec<Type>) -> Self {
        Self { buffer: draft.scratch(name, capacity * u64::from(words(&types)), Fill::Any), types }
    }

    /// As many as a kernel reserves in the room.
    pub fn growing(draft: &Draft, name: &str, initial: u64, types: Vec<Type>) -> (Self, Room) {
        let growing = draft.growing(name, words(&types), initial);
        (Self { buffer: growing.buffer, types }, growing.room)
    }

    pub fn load(&self, cx: &Context, index: Val) -> Vec<Val> {
        let (k, stride) = (&cx.k, words(&self.types));
        let mut loaded = cx.load_record(k.buffer(self.buffer), index, stride, 0..stride).into_iter();
        let next = |ty: &Type| {
            let bits = k.join_words(&loaded.by_ref().take(ty.bits() as usize / 32).collect::<Vec<_>>());
            if ty.is_float() { k.bitcast(bits) } else { bits }
        };
        self.types.iter().map(next).collect()
    }

    pub fn store(&self, cx: &Context, index: Val, values: &[Val]) {
        let k = &cx.k;
        let split = |&value: &Val| {
            let bits = if value.ty.is_float() { k.bitcast(value) } else { value };
            (0..bits.ty.bits() / 32).map(move |word| k.word(bits, word))
        };
        let stored: Vec<Val> = values.iter().flat_map(split).collect();
        cx.store_words(k.buffer(self.buffer), k.mul(index, words(&self.types)), &stored);
    }
}

fn words(types: &[Type]) -> u32 {
    types.iter().map(|ty| ty.bits() / 32).sum()
}
