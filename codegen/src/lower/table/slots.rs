//! Records reached by key: directly by rank, or by open addressing with linear probing.
//!
//! Insertion is lock-free on relaxed 32-bit atomics. A row claims a slot word by word, and moves on at the first
//! word that differs. A word never changes once set, so equal keys agree on a slot without any ordering.

use yokedb_ir::column::MAX_ROWS;
use yokedb_ir::kernel::{Access, Atomic, Builder, RegionId, Type, Val, Var};
use yokedb_ir::program::{BufferId, Extent, Fill};

use super::keys::{CLAIMED, Key, KeyText, Keys};
use crate::lower::context::Context;
use crate::lower::draft::{Draft, Room};
use crate::lower::value::Cell;

/// No key lies further from its home. A table that is half full practically never needs more.
const MAX_PROBES: u32 = 256;
const SLOTS_PER_KEY: u64 = 2;
/// How much a table that ran full grows.
const GROWTH: u64 = 8;
/// A table beyond this size is not in the nearer caches.
const CACHED_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Indexing {
    /// A slot for each of this many ranks.
    Direct(u64),
    /// For about `keys` keys, and never more than `bound`.
    Hashed { keys: u64, bound: u64 },
}

pub struct Slots {
    pub buffer: BufferId,
    /// Words in a slot.
    pub stride: u32,
    /// The first word after the key's.
    pub data: u32,
    indexing: Indexing,
    /// Of a hashed table: its room, which counts keys, and its salt.
    hashed: Option<(Room, u32)>,
}

/// What one invocation has inserted.
pub struct Claims {
    keys: Var,
    gave_up: Var,
    /// Whether it exchanges a word without looking first.
    blindly: bool,
}

/// A search along the slots.
struct Walk<'a> {
    k: &'a Builder,
    slots: Extent,
    slot: Var,
    tries: Var,
    result: Var,
}

impl Slots {
    /// With `align` 2, data starts at an even word. `fill` is that of direct slots; hashed ones start as zeros.
    pub fn new(draft: &Draft, keys: &Keys, indexing: Indexing, data_words: u32, align: u32, fill: Fill) -> Self {
        let (data, hashed, fill) = match indexing {
            Indexing::Direct(_) => (0, None, fill),
            Indexing::Hashed { keys: estimate, bound } => {
                let room = draft.room("keys", estimate.saturating_mul(2).saturating_add(4096).min(bound));
                (keys.words().next_multiple_of(align), Some((room, draft.stage_index() as u32)), Fill::Zeros)
            }
        };
        let mut slots =
            Self { buffer: BufferId(0), stride: (data + data_words).next_multiple_of(align), data, indexing, hashed };
        slots.buffer = draft.scratch("slots", slots.count() * u64::from(slots.stride), fill);
        slots
    }

    pub fn count(&self) -> Extent {
        match (self.indexing, &self.hashed) {
            (Indexing::Direct(count), _) => count.into(),
            (_, Some((room, _))) => (room.capacity.clone() * SLOTS_PER_KEY + 8).min(MAX_ROWS),
            (_, None) => 0.into(),
        }
    }

    /// No run has more slots than this.
    pub fn bound(&self) -> u64 {
        if let Indexing::Direct(count) = self.indexing { count } else { MAX_ROWS }
    }

    pub fn room(&self) -> Option<&Room> {
        self.hashed.as_ref().map(|(room, _)| room)
    }

    pub fn is_direct(&self) -> bool {
        self.hashed.is_none()
    }

    pub fn misses_cache(&self) -> bool {
        let slots = match self.indexing {
            Indexing::Direct(count) => count,
            Indexing::Hashed { keys, .. } => keys.saturating_mul(SLOTS_PER_KEY),
        };
        slots.saturating_mul(4 * u64::from(self.stride)) > CACHED_BYTES
    }

    pub fn region(&self, cx: &Context) -> RegionId {
        cx.k.buffer(self.buffer)
    }

    /// The index of a word of a slot.
    pub fn word(&self, cx: &Context, slot: Val, word: u32) -> Val {
        cx.k.add(cx.k.mul(slot, self.stride), word)
    }

    pub fn load(&self, cx: &Context, slot: Val, word: u32) -> Val {
        cx.k.load_word(self.region(cx), self.word(cx, slot, word))
    }

    pub fn key_cell(&self, cx: &Context, keys: &Keys, slot: Val, index: usize) -> Cell {
        if self.is_direct() {
            keys.unrank(cx, slot, index)
        } else {
            keys.unpack(&cx.k, index, |word| self.load(cx, slot, word))
        }
    }

    /// The slot where a search for any key would start.
    pub fn first_tried(&self, cx: &Context, keys: &Keys, key: &Key) -> Val {
        cx.k.select(key.possible, self.home(cx, keys, key), 0)
    }

    pub fn touch(&self, cx: &Context, access: Access, slot: Val) {
        cx.k.touch_for(access, self.region(cx), self.word(cx, slot, 0));
    }

    /// The slot of a possible key in a finished table, or -1. A direct table has a slot for every key.
    pub fn find(&self, cx: &Context, keys: &Keys, key: &Key) -> Val {
        let k = &cx.k;
        if self.is_direct() {
            return keys.rank(cx, key);
        }
        let words = keys.pack(k, key);
        self.walk(cx, keys, key, |walk| {
            let slot = k.get(walk.slot);
            let stored: Vec<Val> = (0..words.len() as u32).map(|word| self.load(cx, slot, word)).collect();
            let mut same = k.all(stored.iter().zip(&words).map(|(&stored, &word)| k.eq(stored, word)));
            for (word, text) in (keys.packed_words()..).zip(&key.texts) {
                [same] = k.choose(same, || [is_same_text(cx, text, self.load(cx, slot, word))], || [k.bool(false)]);
            }
            k.set(walk.result, k.select(same, slot, -1));
            k.or(same, k.eq(stored[0], 0))
        })
    }

    /// The slot of a possible key, which is inserted if new; -1 if the table is full.
    pub fn claim(&self, cx: &Context, keys: &Keys, key: &Key, claims: &Claims) -> Val {
        let k = &cx.k;
        let Some((room, _)) = &self.hashed else { return keys.rank(cx, key) };
        let texts = (0..keys.packed_words()).map(|_| None).chain(key.texts.iter().map(Some));
        let words: Vec<_> = keys.record(k, key).into_iter().zip(texts).collect();
        let takes = |slot: Val, index: usize| {
            let (word, text) = words[index];
            let stored = self.claim_word(cx, self.word(cx, slot, index as u32), word, claims, index + 1 == words.len());
            let equal = k.eq(stored, word);
            text.map_or([equal], |text| k.choose(equal, || [k.bool(true)], || [is_same_text(cx, text, stored)]))
        };
        let attempt = |walk: &Walk| {
            // Lanes wait for the longest walk among them, so its steps touch only the first word.
            if words.len() > 1 {
                k.loop_(|| {
                    k.break_if(takes(k.get(walk.slot), 0)[0]);
                    walk.advance();
                });
                k.break_if(k.eq(walk.tries, MAX_PROBES));
            }
            let slot = k.get(walk.slot);
            let rest = usize::from(words.len() > 1)..words.len();
            let same =
                rest.fold(k.bool(true), |same, index| k.choose(same, || takes(slot, index), || [k.bool(false)])[0]);
            k.set(walk.result, k.select(same, slot, -1));
            same
        };
        let insert = || {
            let slot = self.walk(cx, keys, key, attempt);
            k.if_(k.lt(slot, 0), || {
                k.set(claims.gave_up, true);
                cx.overflow(room, k.param(self.grown(room)));
            });
            [slot]
        };
        k.choose(k.get(claims.gave_up), || [k.i32(-1)], insert)[0]
    }

    fn grown(&self, room: &Room) -> Extent {
        let bound = if let Indexing::Hashed { bound, .. } = self.indexing { bound } else { u64::MAX };
        let capacity = || room.capacity.clone();
        (capacity() * GROWTH).min(bound).max(capacity() * 2).min(u64::from(u32::MAX))
    }

    /// Sets a word that is unclaimed, and gives what it then holds. Whoever sets the `last` has inserted the key.
    fn claim_word(&self, cx: &Context, index: Val, word: Val, claims: &Claims, last: bool) -> Val {
        let (k, region) = (&cx.k, self.region(cx));
        let seen = if claims.blindly { k.i32(0) } else { k.load_word(region, index) };
        let exchange = || {
            let earlier = k.compare_exchange(region, index, 0, word);
            if last {
                k.add_assign(claims.keys, k.resize(k.eq(earlier, 0), Type::I32));
            }
            [k.select(k.eq(earlier, 0), word, earlier)]
        };
        k.choose(k.eq(seen, 0), exchange, || [seen])[0]
    }

    /// Tries slots from a key's home until `attempt`, which sets the result, says that it is done.
    fn walk(&self, cx: &Context, keys: &Keys, key: &Key, attempt: impl FnOnce(&Walk) -> Val) -> Val {
        let k = &cx.k;
        let walk =
            Walk { k, slots: self.count(), slot: k.var(self.home(cx, keys, key)), tries: k.var(0), result: k.var(-1) };
        k.loop_(|| {
            k.break_if(attempt(&walk));
            walk.advance();
        });
        k.get(walk.result)
    }

    fn home(&self, cx: &Context, keys: &Keys, key: &Key) -> Val {
        match &self.hashed {
            Some((_, salt)) => cx.k.mul_high(keys.hash(cx, key, *salt), cx.k.param(self.count())),
            None => keys.rank(cx, key),
        }
    }
}

/// NULLs differ from text in the packed words, so here they equal anything.
fn is_same_text(cx: &Context, key: &KeyText, stored: Val) -> Val {
    let k = &cx.k;
    k.or(key.cell.null(), key.stored.text(cx, k.and(stored, !CLAIMED)).equals(k, &key.text))
}

impl Walk<'_> {
    /// Moves to the next slot, or leaves the loop if that would be too far from home.
    fn advance(&self) {
        let k = self.k;
        k.add_assign(self.tries, 1);
        k.break_if(k.eq(self.tries, MAX_PROBES));
        let next = k.add(self.slot, 1);
        k.set(self.slot, k.select(k.eq(next, k.param(self.slots.clone())), 0, next));
    }
}

impl Claims {
    /// On a GPU a look costs as long as an exchange, so it pays only if most rows find their key present.
    pub fn new(cx: &Context, rows_per_key: f64) -> Self {
        Self { keys: cx.k.var(0), gave_up: cx.k.var(false), blindly: cx.draft.on_gpu() && rows_per_key < 4.0 }
    }

    /// Adds this invocation's new keys to the table's count.
    pub fn report(&self, cx: &Context, slots: &Slots) {
        if let Some(room) = slots.room() {
            cx.k.if_(cx.k.ne(self.keys, 0), || {
                cx.update(Atomic::Add, room.used, cx.k.get(self.keys));
            });
        }
    }
}
