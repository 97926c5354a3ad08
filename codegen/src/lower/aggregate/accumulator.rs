//! Accumulators: integers in a slot that start as zero and only ever combine with another such integer.
//!
//! The same update works in a register, in workgroup memory and in the shared table. In memory it takes relaxed
//! atomics on limbs: 32 bits on a GPU, 64 on the CPU.

use yokedb_ir::kernel::{Atomic, Element, RegionId, Type, Val};

use crate::lower::context::Context;
use crate::lower::value::Texts;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct AccumulatorId(pub usize);

#[derive(Clone)]
pub enum Combine {
    /// Wrapping, over any number of limbs.
    Add,
    /// Unsigned, of one limb.
    Max,
    Or,
    /// The bits of a DOUBLE, which must be one limb.
    FloatAdd,
    /// One more than the code of the least or the greatest text.
    Text {
        texts: Texts,
        greatest: bool,
    },
}

pub struct Accumulator {
    pub ty: Type,
    pub combine: Combine,
    /// The pass over the pipeline that fills it.
    pub pass: u32,
}

pub struct Accumulators {
    pub list: Vec<Accumulator>,
    /// The widest integer that one atomic changes.
    pub limb: Type,
    /// A count or a flag that takes a 1 from every row, in the first pass.
    pub each_row: Option<AccumulatorId>,
}

/// Where one group's accumulators are: word `w` has the index `slot * stride + (first + w) * step`.
#[derive(Clone, Copy)]
pub struct Address {
    pub region: RegionId,
    pub slot: Val,
    pub stride: u32,
    pub first: u32,
    pub step: u32,
}

impl Accumulators {
    pub fn add(&mut self, ty: Type, combine: Combine, pass: u32) -> AccumulatorId {
        self.list.push(Accumulator { ty, combine, pass });
        AccumulatorId(self.list.len() - 1)
    }

    pub fn passes(&self) -> u32 {
        self.list.iter().map(|accumulator| accumulator.pass + 1).fold(1, u32::max)
    }

    pub fn words(&self) -> u32 {
        self.list.iter().map(|accumulator| accumulator.ty.bits() / 32).sum()
    }

    /// In words.
    pub fn align(&self) -> u32 {
        self.list.iter().map(|accumulator| accumulator.ty.min(self.limb).bits() / 32).fold(1, u32::max)
    }

    /// Wide accumulators come first, which aligns them.
    fn first_word(&self, id: AccumulatorId) -> u32 {
        let place = |index: usize| (self.list[index].ty == Type::I32, index);
        (0..self.list.len())
            .filter(|&other| place(other) < place(id.0))
            .map(|other| self.list[other].ty.bits() / 32)
            .sum()
    }

    /// The type of an accumulator's limbs, and their indices in that unit, lowest first.
    fn limbs(&self, cx: &Context, at: Address, id: AccumulatorId) -> (Type, Vec<Val>) {
        cx.draft.stop_if_cancelled();
        let (k, ty) = (&cx.k, self.list[id.0].ty);
        let limb = ty.min(self.limb);
        let (size, first) = (limb.bits() / 32, at.first + self.first_word(id));
        let base = k.mul(at.slot, at.stride / size);
        (limb, (0..ty.bits() / limb.bits()).map(|index| k.add(base, (first / size + index) * at.step)).collect())
    }

    pub fn read(&self, cx: &Context, at: Address, id: AccumulatorId) -> Val {
        let (k, ty) = (&cx.k, self.list[id.0].ty);
        let (limb, indices) = self.limbs(cx, at, id);
        (0_u32..).zip(indices).fold(k.int(ty, 0), |all, (position, index)| {
            k.or(all, k.shl(k.resize(load(cx, at.region, limb, index), ty), position * limb.bits()))
        })
    }

    pub fn combined(&self, cx: &Context, id: AccumulatorId, a: Val, b: Val) -> Val {
        let k = &cx.k;
        match &self.list[id.0].combine {
            Combine::Add => k.add(a, b),
            Combine::Max => k.max_unsigned(a, b),
            Combine::Or => k.or(a, b),
            Combine::FloatAdd => k.bitcast(k.add(k.bitcast(a), k.bitcast(b))),
            Combine::Text { texts, greatest } => {
                let better = || {
                    let order = texts.text(cx, k.sub(b, 1)).compare(k, &texts.text(cx, k.sub(a, 1)));
                    [k.select(if *greatest { k.gt(order, 0) } else { k.lt(order, 0) }, b, a)]
                };
                k.choose(k.or(k.eq(a, 0), k.eq(b, 0)), || [k.or(a, b)], better)[0]
            }
        }
    }

    /// Combines a value into memory that no other invocation uses.
    pub fn apply_alone(&self, cx: &Context, at: Address, id: AccumulatorId, value: Val) {
        let k = &cx.k;
        let all = self.combined(cx, id, self.read(cx, at, id), value);
        let (limb, indices) = self.limbs(cx, at, id);
        for (position, index) in (0_u32..).zip(indices) {
            k.store(at.region, element(limb), index, k.resize(k.shr(all, position * limb.bits()), limb));
        }
    }

    /// Combines a value into shared memory.
    pub fn apply(&self, cx: &Context, at: Address, id: AccumulatorId, value: Val) {
        let (k, region) = (&cx.k, at.region);
        let (limb, indices) = self.limbs(cx, at, id);
        // Most rows change no maximum and no flag, and a load is far cheaper than an atomic.
        let if_it_changes = |op: Atomic| {
            let seen = load(cx, region, limb, indices[0]);
            k.if_(k.ne(self.combined(cx, id, seen, value), seen), || {
                k.atomic(op, region, indices[0], value);
            });
        };
        match self.list[id.0].combine {
            Combine::Add => add_limbs(cx, region, limb, &indices, value),
            Combine::Max => if_it_changes(Atomic::Max),
            Combine::Or => if_it_changes(Atomic::Or),
            Combine::FloatAdd | Combine::Text { .. } => {
                let seen = k.var(load(cx, region, limb, indices[0]));
                k.loop_(|| {
                    let expected = k.get(seen);
                    let wanted = self.combined(cx, id, expected, value);
                    k.break_if(k.eq(wanted, expected));
                    k.set(seen, k.compare_exchange(region, indices[0], expected, wanted));
                    k.break_if(k.eq(seen, expected));
                });
            }
        }
    }
}

/// Each limb wraps on its own, and the invocation that wraps it carries. So the total is exact in any order.
fn add_limbs(cx: &Context, region: RegionId, limb: Type, indices: &[Val], value: Val) {
    let k = &cx.k;
    let mut carry = k.bool(false);
    for (position, &index) in (0_u32..).zip(indices) {
        let addend = k.add(k.resize(k.shr(value, position * limb.bits()), limb), k.resize(carry, limb));
        let add = || [k.lt_unsigned(k.add(k.atomic(Atomic::Add, region, index, addend), addend), addend)];
        // An addend of zero is either nothing at all, or all ones plus a carry, which carries on.
        [carry] = k.choose(k.ne(addend, 0), add, || [carry]);
    }
}

fn element(limb: Type) -> Element {
    if limb == Type::I64 { Element::U64 } else { Element::U32 }
}

fn load(cx: &Context, region: RegionId, limb: Type, index: Val) -> Val {
    cx.k.load(region, element(limb), index)
}
