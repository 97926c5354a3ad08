//! Chooses a keyed table's parts and fills it.

use yokedb_ir::kernel::{Access, Atomic, Val, Var};
use yokedb_ir::pipeline::{Build, Duplicates, JoinKey};
use yokedb_ir::program::{BufferId, Count, Fill};
use yokedb_ir::{DataType, Expr};

use super::Demand;
use super::keyed::{Filter, KeyedTable, LIST_LEN, LIST_START};
use crate::lower::collect;
use crate::lower::context::Context;
use crate::lower::draft::{AHEAD_ROWS, Draft, Growing};
use crate::lower::rows::Appender;
use crate::lower::scan::{Row, Scan, Sink};
use crate::lower::table::{Claims, Indexing, Keys, Slots};
use crate::lower::value::Layout;

/// Ranges up to this size are dense whatever they hold.
const ALWAYS_DENSE: u64 = 1 << 17;
/// Clearing this many bits of a bitmap costs less than scanning a row.
const BITMAP_BITS_PER_ROW: u64 = 32;
/// Slots for each key up to which a direct array wins: one that needs no clearing, and one that does.
const SPARSEST_UNCLEARED: u64 = 64;
const SPARSEST_CLEARED: u64 = 8;
const MAX_DIRECT_WORDS: u64 = 1 << 28;
/// A Bloom filter of more keys misses the cache about as the table does.
const MAX_CHEAP_BLOOM_KEYS: u64 = 1 << 21;
/// An entry waits for its place as its slot, its rank in that slot's list, and its payload.
const PENDING_HEADER: u32 = 2;

pub fn build(scan: Scan, build: &Build, demand: Demand) -> KeyedTable {
    let key_exprs = || build.keys.iter().map(|key| &key.expr);
    if scan.preview(|row| row.evaluate_all(key_exprs()).iter().any(|cell| cell.is_computed_text())) {
        let (scan, mut columns) = collect::materialize(scan, &key_exprs().chain(&build.payload).collect::<Vec<_>>());
        let payload = columns.split_off(build.keys.len());
        let keys = columns.into_iter().zip(&build.keys).map(|(expr, key)| JoinKey { expr, null_safe: key.null_safe });
        return self::build(scan, &Build { keys: keys.collect(), payload, ..build.clone() }, demand);
    }

    let draft = scan.draft;
    let mut table = design(&scan, build, demand);
    let listed = table.has_lists() && table.payload.words > 0;
    let pending =
        listed.then(|| draft.growing("pending", PENDING_HEADER + table.payload.words, collect::first_capacity(&scan)));
    let exprs: Vec<&Expr> = key_exprs().chain(&build.payload).collect();
    scan.run("build", &exprs, |cx| Filler::new(cx, &scan, build, &table, pending.as_ref()));
    if let (Some(pending), Some(slots)) = (&pending, &table.slots) {
        table.lists = Some(Some(list_entries(draft, slots, pending)));
    }
    table
}

fn design(scan: &Scan, build: &Build, demand: Demand) -> KeyedTable {
    let draft = scan.draft;
    let (keys, payload) = scan.preview(|row| {
        let keys = row.evaluate_all(build.keys.iter().map(|key| &key.expr));
        let payload = row.evaluate_all(&build.payload).iter().map(|cell| cell.domain(row.cx)).collect();
        (Keys::new(row.cx, &keys, |index| build.keys[index].null_safe), Layout::new(payload))
    });
    let lists = build.duplicates == Duplicates::Kept && scan.bound > 1;
    let data_words = if lists { 1 + payload.words.min(1) } else { payload.words };

    let scanned = scan.source_bound().min(1 << 31).max(demand.probing_rows);
    let dense = keys.cardinality().filter(|&ranks| ranks <= ALWAYS_DENSE + BITMAP_BITS_PER_ROW * scanned);
    let sparsest = if lists { SPARSEST_CLEARED } else { SPARSEST_UNCLEARED };
    let direct = dense.filter(|&ranks| {
        ranks <= ALWAYS_DENSE + sparsest * scan.estimate() && ranks * u64::from(data_words) <= MAX_DIRECT_WORDS
    });
    let indexing = direct.map_or(Indexing::Hashed { keys: scan.estimate(), bound: scan.bound }, Indexing::Direct);
    let fill = if lists { Fill::Zeros } else { Fill::Any };
    let slots = (dense.is_none() || data_words > 0).then(|| Slots::new(draft, &keys, indexing, data_words, 1, fill));

    let wants_bloom = demand.very_selective || demand.selective && scan.estimate() <= MAX_CHEAP_BLOOM_KEYS;
    let filter = match (dense, slots.as_ref().and_then(Slots::room)) {
        (Some(bits), _) => {
            Some(Filter::Bitmap { buffer: draft.scratch("bitmap", bits.div_ceil(32), Fill::Zeros), bits })
        }
        (None, Some(room)) if wants_bloom && !keys.has_free_text() => {
            let words = room.capacity.clone().div_ceil(4_u64);
            Some(Filter::Bloom {
                buffer: draft.scratch("bloom", words.clone(), Fill::Zeros),
                words,
                estimated_bytes: scan.estimate(),
            })
        }
        (None, _) => None,
    };
    let ranged = keys.domains.first().zip(build.keys.first()).is_some_and(|(domain, key)| {
        domain.range.bits() <= 32
            && !domain.nullable
            && key.expr.ty.range().is_some()
            && key.expr.ty != DataType::Interval
    });
    let bounds = (demand.ranged && ranged).then(|| [draft.counter(), draft.counter()]);
    KeyedTable { keys, bound: scan.bound, filter, slots, payload, lists: lists.then_some(None), bounds }
}

struct Filler<'a> {
    build: &'a Build,
    table: &'a KeyedTable,
    claims: Claims,
    pending: Option<Appender<'a>>,
    /// A word of the filter, and bits not yet set in it: neighbouring rows often share a word.
    filter_word: Var,
    filter_bits: Var,
    bounds: [Var; 2],
    /// Whether the keys come in order.
    is_clustered: bool,
}

impl<'a> Filler<'a> {
    fn new(cx: &Context, scan: &Scan, build: &'a Build, table: &'a KeyedTable, pending: Option<&'a Growing>) -> Self {
        let k = &cx.k;
        let rows_per_key = if build.duplicates == Duplicates::Merged { f64::INFINITY } else { 1.0 };
        let (claims, pending) = (Claims::new(cx, rows_per_key), pending.map(|pending| Appender::new(cx, pending)));
        Self {
            build,
            table,
            claims,
            pending,
            filter_word: k.var(0),
            filter_bits: k.var(0),
            bounds: [k.var(0), k.var(0)],
            is_clustered: matches!(&build.keys[..], [key] if scan.is_clustered(&key.expr)),
        }
    }

    /// A plain store waits for nothing, and needs no touch.
    fn reads_far_slots(&self) -> bool {
        self.table.misses_cache() && (self.table.has_lists() || !self.table.is_direct())
    }

    fn flush_filter(&self, cx: &Context, buffer: BufferId) {
        let (k, bits) = (&cx.k, cx.k.get(self.filter_bits));
        let filter = k.buffer(buffer);
        k.if_(k.ne(k.and(k.load_word(filter, self.filter_word), bits), bits), || {
            k.atomic(Atomic::Or, filter, self.filter_word, bits);
        });
    }

    fn fill_slot(&self, row: &mut Row, slots: &Slots, slot: Val) {
        let (cx, k) = (row.cx, &row.cx.k);
        let payload = self.table.payload.pack(cx, &row.evaluate_all(&self.build.payload));
        if !self.table.has_lists() {
            return cx.store_words(slots.region(cx), slots.word(cx, slot, slots.data), &payload);
        }
        let rank = k.atomic(Atomic::Add, slots.region(cx), slots.word(cx, slot, slots.data + LIST_LEN), 1);
        if let Some(pending) = &self.pending {
            pending.append(cx, &[&[slot, rank], &payload[..]].concat());
        }
    }
}

impl Sink for Filler<'_> {
    fn write(&self, row: &mut Row) {
        let (cx, k, table) = (row.cx, &row.cx.k, self.table);
        let key = table.keys.encode(cx, &row.evaluate_all(self.build.keys.iter().map(|key| &key.expr)));
        k.if_(key.possible, || {
            if let Some(filter) = &table.filter {
                let (buffer, word, bits) = filter.bits_of(cx, &table.keys, &key);
                k.if_(k.ne(word, self.filter_word), || {
                    self.flush_filter(cx, buffer);
                    k.set(self.filter_word, word);
                    k.set(self.filter_bits, 0);
                });
                k.set(self.filter_bits, k.or(self.filter_bits, bits));
            }
            if let (Some(_), Some(offset)) = (table.bounds, key.first_offset()) {
                k.set(self.bounds[0], k.max_unsigned(self.bounds[0], offset));
                k.set(self.bounds[1], k.max_unsigned(self.bounds[1], k.not(offset)));
            }
            if let Some(slots) = &table.slots {
                let slot = slots.claim(cx, &table.keys, &key, &self.claims);
                k.if_(k.or(slots.is_direct(), k.ge(slot, 0)), || self.fill_slot(row, slots, slot));
            }
        });
    }

    fn misses_cache(&self) -> bool {
        self.reads_far_slots() || self.table.has_large_filter() && !self.is_clustered
    }

    fn touch(&self, row: &mut Row) {
        let cells = row.evaluate_all(self.build.keys.iter().map(|key| &key.expr));
        let access = if self.build.duplicates == Duplicates::Merged { Access::Read } else { Access::Write };
        if self.reads_far_slots() {
            self.table.touch(row.cx, access, &cells);
        }
        if self.table.has_large_filter() {
            self.table.touch_filter(row.cx, access, &cells);
        }
    }

    fn finish(&self, cx: &Context) {
        let k = &cx.k;
        if let Some(Filter::Bitmap { buffer, .. } | Filter::Bloom { buffer, .. }) = self.table.filter {
            self.flush_filter(cx, buffer);
        }
        for (counter, bound) in self.table.bounds.into_iter().flatten().zip(self.bounds) {
            k.if_(k.lt_unsigned(cx.read(counter), bound), || {
                cx.update(Atomic::Max, counter, k.get(bound));
            });
        }
        if let Some(slots) = &self.table.slots {
            self.claims.report(cx, slots);
        }
        if let Some(pending) = &self.pending {
            pending.flush(cx);
        }
    }
}

/// Gives each slot a stretch of entries, and moves the pending ones there.
fn list_entries(draft: &Draft, slots: &Slots, pending: &Growing) -> BufferId {
    let (capacity, count) = (&pending.room.capacity, Count::Counted(pending.room.used));
    let (stride, payload_words) = (pending.record_words, pending.record_words - PENDING_HEADER);
    let entries = draft.scratch("entries", capacity.clone() * u64::from(payload_words), Fill::Any);
    let taken = draft.counter();
    let touch_ahead = |cx: &Context, entry: Val, count: Val| {
        if slots.misses_cache() && !draft.on_gpu() {
            let ahead = cx.k.min_unsigned(cx.k.add(entry, AHEAD_ROWS), cx.k.sub(count, 1));
            slots.touch(cx, Access::Read, cx.load_record(cx.k.buffer(pending.buffer), ahead, stride, 0..1)[0]);
        }
    };

    // An invocation takes room for several lists at once, so that few meet at the counter.
    let batch: u32 = if draft.on_gpu() { 8 } else { 1024 };
    let batches = capacity.clone().div_ceil(u64::from(batch));
    draft.launch("place lists", draft.workgroups_by(batches, 16), |cx| {
        let (k, count) = (&cx.k, cx.live(count));
        cx.for_each_by(k.shr(k.add(count, batch - 1), batch.ilog2()), 16, |number| {
            let first = k.mul(number, batch);
            let for_each_list = |body: &dyn Fn(Val, Val)| {
                k.for_(first, k.min_unsigned(k.add(first, batch), count), 1, |entry| {
                    touch_ahead(cx, entry, count);
                    let header = cx.load_record(k.buffer(pending.buffer), entry, stride, 0..PENDING_HEADER);
                    k.if_(k.eq(header[1], 0), || body(header[0], slots.load(cx, header[0], slots.data + LIST_LEN)));
                });
            };
            let next = k.var(0);
            for_each_list(&|_, len| k.add_assign(next, len));
            k.if_(k.ne(next, 0), || {
                k.set(next, cx.update(Atomic::Add, taken, k.get(next)));
                for_each_list(&|slot, len| {
                    k.store_word(slots.region(cx), slots.word(cx, slot, slots.data + LIST_START), next);
                    k.add_assign(next, len);
                });
            });
        });
    });
    draft.launch("fill lists", draft.workgroups(capacity.clone()), |cx| {
        let (k, count) = (&cx.k, cx.live(count));
        cx.for_each(count, |entry| {
            touch_ahead(cx, entry, count);
            let record = cx.load_record(k.buffer(pending.buffer), entry, stride, 0..stride);
            let place = k.add(slots.load(cx, record[0], slots.data + LIST_START), record[1]);
            cx.store_words(k.buffer(entries), k.mul(place, payload_words), &record[PENDING_HEADER as usize..]);
        });
    });
    entries
}
