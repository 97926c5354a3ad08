//! A top-N or a deep OFFSET over many rows: histograms of the sort key's leading bits find a narrow band that holds
//! the wanted rows, and only that band is collected and sorted.

use std::rc::Rc;

use yokedb_ir::column::MAX_ROWS;
use yokedb_ir::kernel::{Atomic, Builder, Type, Val};
use yokedb_ir::pipeline::{Collect, Order, SortKey};
use yokedb_ir::program::{Count, Counter, Fill};

use super::Grouping;
use super::histogram::{Picks, Search, Sought};
use crate::lower::collect;
use crate::lower::context::Context;
use crate::lower::draft::Draft;
use crate::lower::rows::Rows;
use crate::lower::scan::{Row, Scan};
use crate::lower::sort::Normalized;
use crate::lower::value::Cell;

/// Fewer rows are sorted sooner than they are scanned again.
const MIN_ROWS: u64 = 1 << 17;
/// The band pays if no more than one row in this many is wanted.
const MIN_REDUCTION: u64 = 8;
/// The histograms take a key of up to so many bits whole, which a DOUBLE with NULLs is, and so many of a longer one.
const WHOLE_KEY_BITS: u32 = 65;
const LEADING_BITS: u32 = 48;
/// Rows beside the wanted ones that are not worth another pass.
const SLACK_ROWS: u32 = 1 << 14;
/// The last of a sample's top N is no better than that of all rows. So where N is small the histograms count only one
/// row in this many, and the band is that many times wider.
const SAMPLE_STEP: u32 = 16;
const MIN_SAMPLED_ROWS: u64 = 1 << 19;
const MAX_SAMPLED_LIMIT: u64 = 1 << 10;

/// Lowers a collecting sink, through a band if that pays.
pub fn collect(mut scan: Scan, sink: &Collect) -> Rc<Rows> {
    let (Order::Sorted(keys), Some(limit @ 1..)) = (&sink.order, sink.limit) else { return collect::lower(scan, sink) };
    let is_free_text = |row: &mut Row, key: &SortKey| match row.evaluate(&sink.columns[key.column]) {
        Cell::Stored { domain, .. } => domain.free_texts().is_some(),
        plain => plain.is_computed_text(),
    };
    let leading: Vec<SortKey> =
        scan.preview(|row| keys.iter().copied().take_while(|key| !is_free_text(row, key)).take(8).collect());
    let exprs: Vec<_> = leading.iter().map(|key| sink.columns[key.column].clone()).collect();
    let has_all_keys = leading.len() == keys.len();
    let normalized = move |row: &mut Row| {
        let cells = row.evaluate_all(&exprs);
        Normalized::new(row.cx, &cells, leading.iter().zip(0..).map(|(&key, column)| SortKey { column, ..key }))
    };
    let (all_bits, effects) = scan.preview(|row| row.cx.watch(|| normalized(row).shape.bits));
    let is_whole = has_all_keys && all_bits <= WHOLE_KEY_BITS;
    let bits = if is_whole { all_bits } else { all_bits.min(LEADING_BITS) };
    let key_of = Rc::new(move |row: &mut Row| leading_bits(&row.cx.k, &normalized(row), bits));
    let pays = scan.estimate() >= MIN_ROWS.max(limit.saturating_mul(MIN_REDUCTION)) && scan.is_cheap() && !effects.slow;
    if !pays || bits == 0 || scan.bound > MAX_ROWS || sink.offset >= MAX_ROWS {
        return collect::lower(scan, sink);
    }

    let (draft, offset) = (scan.draft, sink.offset);
    let at = |rank: u64| Sought { key: 0, rank: Box::new(move |k, count| k.min(k.param(rank), k.sub(count, 1))) };
    let last = (offset + limit - 1).min(MAX_ROWS);
    // A sample's last row may be one of very many that tie, so it takes a band that can leave those out.
    let ties = (is_whole && offset == 0 && limit <= MAX_ROWS).then(|| draft.counter());
    let samples =
        ties.is_some() && limit <= MAX_SAMPLED_LIMIT && scan.reads_table() && scan.estimate() >= MIN_SAMPLED_ROWS;
    let step = if samples { SAMPLE_STEP } else { 1 };
    let search = Search {
        grouping: &Grouping { keys: &[], slots: 1.into(), few: true, slot_of: &|row| row.cx.k.i32(0) },
        exprs: keys.iter().map(|key| &sink.columns[key.column]).collect(),
        key_bits: vec![bits],
        key_of: &|row, _| (key_of(row), row.cx.k.bool(true)),
        sought: [at(last)].into_iter().chain((offset > 0).then(|| at(offset))).collect(),
        close_enough: Some(SLACK_ROWS / step),
    };
    let picks = Rc::new(scan.sampled(step, |scan| search.run(scan)));

    let band = picks.clone();
    scan.admit_only(limit * u64::from(step) + u64::from(SLACK_ROWS), move |row| {
        let (cx, k) = (row.cx, &row.cx.k);
        let (key, last) = (key_of(row), band.get(cx, k.i32(0), 0));
        let above_first = if offset > 0 { k.le_unsigned(band.get(cx, k.i32(0), 1).prefix, key) } else { k.bool(true) };
        let is_short = if samples { k.lt_unsigned(last.count, cx.number(limit)) } else { k.bool(false) };
        let inside = k.and(above_first, k.le_unsigned(k.shr(key, last.open_bits), k.shr(last.prefix, last.open_bits)));
        let is_last = k.and(k.eq(last.open_bits, 0), k.eq(key, last.prefix));
        let wanted =
            ties.map_or(inside, |ties| k.choose(is_last, || [is_among_first(cx, ties, limit)], || [inside])[0]);
        k.or(is_short, wanted)
    });
    if offset == 0 {
        return collect::lower(scan, sink);
    }
    Rc::new(slice(
        draft,
        &collect::lower(scan, &Collect { offset: 0, limit: None, ..sink.clone() }),
        &picks,
        offset,
        limit,
    ))
}

/// Counts a row, unless enough have come before it.
fn is_among_first(cx: &Context, counter: Counter, enough: u64) -> Val {
    let (k, enough) = (&cx.k, cx.number(enough));
    let count = || [k.lt_unsigned(cx.update(Atomic::Add, counter, k.i32(1)), enough)];
    k.choose(k.lt_unsigned(cx.read(counter), enough), count, || [k.bool(false)])[0]
}

/// The highest bits of a key without free text.
fn leading_bits(k: &Builder, key: &Normalized, kept: u32) -> Val {
    let words: Vec<Val> = key.words.iter().take(3).rev().copied().collect();
    let bits = key.shape.bits - 32 * (key.words.len() - words.len()) as u32;
    k.resize(k.shr(k.join_words(&words), bits - kept), Type::holding(kept))
}

/// Copies the wanted rows out of the sorted band.
fn slice(draft: &Draft, band: &Rows, picks: &Picks, offset: u64, limit: u64) -> Rows {
    let (capacity, words) = (band.capacity.clone().min(limit), band.layout.words);
    let (buffer, kept) = (draft.scratch("slice", capacity.clone() * u64::from(words), Fill::Any), draft.counter());
    draft.launch("slice", draft.workgroups(capacity.clone()), |cx| {
        let k = &cx.k;
        let first = picks.get(cx, k.i32(0), 1);
        let available = k.select(k.lt(cx.number(offset), first.count), k.sub(cx.live(band.count), first.rank), 0);
        let count = k.min(k.max(available, 0), cx.number(limit));
        cx.publish(kept, count);
        cx.for_each(count, |row| {
            let record = cx.load_record(k.buffer(band.buffer), k.add(first.rank, row), words, 0..words);
            cx.store_words(k.buffer(buffer), k.mul(row, words), &record);
        });
    });
    Rows { buffer, layout: band.layout.clone(), count: Count::Counted(kept), capacity, bound: band.bound.min(limit) }
}
