//! Join tables that are looked up by their keys alone: their parts, and how a finished one is read.
//!
//! A table has a filter, slots or both. Keys with a dense range get an exact bitmap, which is all that a semi
//! join needs; others get a Bloom filter if some probe is selective. With unique keys the payload lies in the
//! slot. With duplicates the slot holds the count and start of a list of entries.

use yokedb_ir::Range;
use yokedb_ir::kernel::{Access, Type, Val};
use yokedb_ir::program::{BufferId, Counter, Extent};

use crate::lower::context::Context;
use crate::lower::table::{Key, Keys, Slots};
use crate::lower::value::{Cell, Layout};

/// Where a listing slot keeps its list's length and first entry, after the key.
pub(super) const LIST_LEN: u32 = 0;
pub(super) const LIST_START: u32 = 1;
const BLOOM_SALT: u32 = u32::MAX;
/// A filter beyond this size is not in the nearer caches.
const CACHED_FILTER_BYTES: u64 = 1 << 18;

pub struct KeyedTable {
    pub keys: Keys,
    /// The table has no more entries than this.
    pub bound: u64,
    pub(super) filter: Option<Filter>,
    pub(super) slots: Option<Slots>,
    pub(super) payload: Layout,
    /// Present if keys may repeat; it has a buffer if there is a payload.
    pub(super) lists: Option<Option<BufferId>>,
    /// The greatest offset of the first key, and the complement of the least.
    pub(super) bounds: Option<[Counter; 2]>,
}

pub(super) enum Filter {
    /// A bit for each rank.
    Bitmap { buffer: BufferId, bits: u64 },
    /// Three bits of one word for each key.
    Bloom { buffer: BufferId, words: Extent, estimated_bytes: u64 },
}

impl KeyedTable {
    pub fn has_bitmap(&self) -> bool {
        matches!(self.filter, Some(Filter::Bitmap { .. }))
    }

    /// The bitmap and the values that its bits stand for, if the key is one integer that is never NULL.
    pub fn bitmap_of_integers(&self) -> Option<(BufferId, Range)> {
        let (Some(Filter::Bitmap { buffer, .. }), [domain]) = (&self.filter, &self.keys.domains[..]) else {
            return None;
        };
        (domain.ty.range().is_some() && !domain.nullable).then_some((*buffer, domain.range))
    }

    pub fn has_lists(&self) -> bool {
        self.lists.is_some()
    }

    /// Whether a key's slot, if the table has slots, is its rank.
    pub fn is_direct(&self) -> bool {
        self.slots.as_ref().is_none_or(Slots::is_direct)
    }

    pub fn filter_bytes(&self) -> Option<u64> {
        self.filter.as_ref().map(|filter| match filter {
            Filter::Bitmap { bits, .. } => bits / 8,
            Filter::Bloom { estimated_bytes, .. } => *estimated_bytes,
        })
    }

    pub fn misses_cache(&self) -> bool {
        self.slots.as_ref().is_some_and(Slots::misses_cache) && !self.keys.has_free_text()
    }

    pub fn touch(&self, cx: &Context, access: Access, cells: &[Cell]) {
        if let Some(slots) = &self.slots {
            slots.touch(cx, access, slots.first_tried(cx, &self.keys, &self.keys.encode(cx, cells)));
        }
    }

    pub fn has_large_filter(&self) -> bool {
        self.filter_bytes().is_some_and(|bytes| bytes > CACHED_FILTER_BYTES) && !self.keys.has_free_text()
    }

    pub fn touch_filter(&self, cx: &Context, access: Access, cells: &[Cell]) {
        if let Some(filter) = &self.filter {
            let key = self.keys.encode(cx, cells);
            let (buffer, word, _) = filter.bits_of(cx, &self.keys, &key);
            cx.k.touch_for(access, cx.k.buffer(buffer), cx.k.select(key.possible, word, 0));
        }
    }

    /// An `I32`: 0 if the filter rules the key out, else 1.
    pub fn may_hold(&self, cx: &Context, key: &Key) -> Val {
        let k = &cx.k;
        let present = match &self.filter {
            None => k.i32(1),
            Some(Filter::Bitmap { buffer, .. }) => {
                cx.bit(k.buffer(*buffer), k.select(key.possible, self.keys.rank(cx, key), 0))
            }
            Some(filter @ Filter::Bloom { .. }) => {
                let (buffer, word, bits) = filter.bits_of(cx, &self.keys, key);
                k.resize(
                    k.eq(k.and(k.load_word(k.buffer(buffer), k.select(key.possible, word, 0)), bits), bits),
                    Type::I32,
                )
            }
        };
        k.and(present, k.resize(key.possible, Type::I32))
    }

    /// The key's slot, or -1. A key that is `sieved` has passed the filter.
    pub fn find(&self, cx: &Context, key: &Key, sieved: bool) -> Val {
        let k = &cx.k;
        let candidate = if sieved { k.bool(true) } else { k.ne(self.may_hold(cx, key), 0) };
        match &self.slots {
            Some(slots) if !slots.is_direct() => {
                k.choose(candidate, || [slots.find(cx, &self.keys, key)], || [k.i32(-1)])[0]
            }
            _ => k.select(candidate, self.keys.rank(cx, key), -1),
        }
    }

    /// The first entry of a slot's list, and the one after its last. Slot -1 has an empty list.
    pub fn list(&self, cx: &Context, slot: Val) -> [Val; 2] {
        let k = &cx.k;
        let Some(slots) = &self.slots else { return [k.i32(0); 2] };
        let read = || {
            let start =
                if let Some(Some(_)) = self.lists { slots.load(cx, slot, slots.data + LIST_START) } else { k.i32(0) };
            [start, k.add(start, slots.load(cx, slot, slots.data + LIST_LEN))]
        };
        k.choose(k.ge(slot, 0), read, || [k.i32(0); 2])
    }

    /// A field of an entry, which is read only if it is `present`.
    pub fn payload(&self, cx: &Context, entry: Val, present: Val, field: usize) -> Cell {
        let k = &cx.k;
        let load = |word: u32| match (self.lists, &self.slots) {
            (Some(Some(entries)), _) => k.load_word(k.buffer(entries), k.add(k.mul(entry, self.payload.words), word)),
            (None, Some(slots)) => slots.load(cx, entry, slots.data + word),
            _ => k.i32(0),
        };
        self.payload.unpack(k, field, |word| k.choose(present, || [load(word)], || [k.i32(0)])[0])
    }

    /// The least and the greatest first key, as `I64` distances from `origin`.
    pub fn bounds_from(&self, cx: &Context, origin: i128) -> Option<[Val; 2]> {
        let k = &cx.k;
        let [greatest, not_least] = self.bounds?;
        let shift =
            self.keys.domains[0].range.min.checked_sub(origin).filter(|shift| shift.unsigned_abs() < 1 << 62)?;
        let distance = |offset| k.add(k.resize(offset, Type::I64), k.literal(Type::I64, shift as u128));
        Some([distance(k.not(cx.read(not_least))), distance(cx.read(greatest))])
    }
}

impl Filter {
    /// The buffer, the word and the bits that stand for a possible key.
    pub(super) fn bits_of(&self, cx: &Context, keys: &Keys, key: &Key) -> (BufferId, Val, Val) {
        let k = &cx.k;
        match self {
            Self::Bitmap { buffer, .. } => {
                let rank = keys.rank(cx, key);
                (*buffer, k.shr(rank, 5), k.shl(1, rank))
            }
            Self::Bloom { buffer, words, .. } => {
                let hash = keys.hash(cx, key, BLOOM_SALT);
                let more = k.mul(k.xor(hash, k.shr(hash, 15)), 0x2C1B_3C6D_u32);
                let bits =
                    [17, 22, 27].into_iter().fold(k.i32(0), |bits, shift| k.or(bits, k.shl(1, k.shr(more, shift))));
                (*buffer, k.mul_high(hash, k.param(words.clone())), bits)
            }
        }
    }
}
