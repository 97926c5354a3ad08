//! The CPU's sample sort. A sorted sample splits the rows into buckets that fit a cache, and each bucket is then
//! sorted by one thread.
//!
//! Positions break ties between a row and a splitter, so buckets are even however the keys are skewed.

mod bucket;
mod lead;
mod splitters;

use yokedb_ir::kernel::{Element, RegionId, Type, Val};
use yokedb_ir::program::{BufferId, Extent, Fill};

use super::{Array, Carry, Job};
use crate::lower::context::Context;
use splitters::Sample;

const BUCKET_ROWS_BITS: u64 = 14;
/// Enough buckets for every thread, and no more than a thread can write to at once.
const MIN_BUCKET_BITS: u64 = 6;
const MAX_BUCKET_BITS: u64 = 11;
const MIN_STRETCH_ROWS: u64 = 1 << 14;
/// A thread finishes its stretch even if the statement is cancelled.
const MAX_STRETCH_ROWS: u64 = 1 << 19;

/// The records, bucket by bucket. A record is a row, or else a key and its row's number.
struct Buckets {
    records: BufferId,
    stride: u32,
    count: Extent,
    /// Each bucket's first record, and then the end of the last.
    starts: BufferId,
}

/// The input, cut into stretches that are split independently.
struct Stretches<'a> {
    job: &'a Job<'a>,
    count: Extent,
    buckets: Extent,
    /// By stretch and then bucket: the rows, and once they are summed, the place of the first.
    places: BufferId,
    /// Each row's bucket, in 16 bits.
    choices: BufferId,
}

/// Whether a payload is short enough to move with its key.
pub fn carries(payload_words: u32) -> bool {
    payload_words <= 12
}

pub fn sort(job: &Job, threads: u64) -> Array {
    let draft = job.draft;
    let bits = (job.room().log2_ceil() - BUCKET_ROWS_BITS).max(MIN_BUCKET_BITS).min(MAX_BUCKET_BITS);
    let count = Extent::from(1).shifted_left(bits);
    let sample = Sample::new(job, count.clone());
    let stride = if job.carry == Carry::Number { job.key_words() + 1 } else { job.input.stride };
    let records = draft.scratch("buckets", job.room() * u64::from(stride), Fill::Any);
    let buckets =
        Buckets { records, stride, starts: draft.scratch("bucket starts", count.clone() + 1, Fill::Any), count };

    let count = job.room().div_ceil(MIN_STRETCH_ROWS).min(4 * threads).max(job.room().div_ceil(MAX_STRETCH_ROWS));
    let places = draft.scratch("places", count.clone() * buckets.count.clone(), Fill::Zeros);
    let choices = draft.scratch("choices", job.room().div_ceil(2_u64), Fill::Any);
    let stretches = Stretches { job, count, buckets: buckets.count.clone(), places, choices };
    let workgroups = stretches.count.clone().min(threads);
    draft.repeat(job.enabled.clone(), None, || {
        draft.launch("choose buckets", workgroups.clone(), |cx| stretches.choose(cx, &sample));
        draft.launch("sum counts", 1.into(), |cx| stretches.sum(cx, buckets.starts));
        draft.launch("fill buckets", workgroups, |cx| stretches.fill(cx, &buckets));
    });
    bucket::sort(job, &buckets, threads)
}

impl Stretches<'_> {
    fn choose(&self, cx: &Context, sample: &Sample) {
        let (k, count) = (&cx.k, cx.live(self.job.input.count));
        k.if_(k.ne(count, 0), || {
            let splitters = sample.splitters(cx);
            self.for_each(cx, |counters, start, end| {
                splitters.for_each(start, end, |row, bucket| {
                    k.store(k.buffer(self.choices), Element::U16, row, bucket);
                    k.store_word(counters, bucket, k.add(k.load_word(counters, bucket), 1));
                });
            });
        });
    }

    fn sum(&self, cx: &Context, starts: BufferId) {
        let k = &cx.k;
        let (places, buckets, sum) = (k.buffer(self.places), k.param(self.buckets.clone()), k.var(0));
        k.for_(0, buckets, 1, |bucket| {
            k.store_word(k.buffer(starts), bucket, sum);
            k.for_(bucket, k.mul(k.param(self.count.clone()), buckets), buckets, |index| {
                let rows = k.load_word(places, index);
                k.store_word(places, index, sum);
                k.add_assign(sum, rows);
            });
        });
        k.store_word(k.buffer(starts), buckets, sum);
    }

    fn fill(&self, cx: &Context, buckets: &Buckets) {
        let (k, job) = (&cx.k, self.job);
        let (from, to) = (k.buffer(job.input.buffer), k.buffer(buckets.records));
        let place_row = |counters, row| {
            let bucket = k.load(k.buffer(self.choices), Element::U16, row);
            let place = k.load_word(counters, bucket);
            k.store_word(counters, bucket, k.add(place, 1));
            if job.carry != Carry::Number {
                return copy_record(cx, buckets.stride, (from, row), (to, place));
            }
            let mut record = cx.load_record(from, row, job.input.stride, 0..job.key_words());
            record.push(row);
            cx.store_words(to, k.mul(place, buckets.stride), &record);
        };
        self.for_each(cx, |counters, start, end| k.for_(start, end, 1, |row| place_row(counters, row)));
    }

    /// `body` gets a stretch's word for each bucket, in the thread's own memory, and its start and end.
    fn for_each(&self, cx: &Context, body: impl FnOnce(RegionId, Val, Val)) {
        let k = &cx.k;
        let (count, stretches, buckets) =
            (cx.live(self.job.input.count), k.param(self.count.clone()), k.param(self.buckets.clone()));
        let (places, counters) = (k.buffer(self.places), k.workgroup_memory(1 << MAX_BUCKET_BITS));
        let len = k.add(k.div_unsigned(count, stretches), 1);
        cx.for_each_by(stretches, 1, |stretch| {
            let (start, first) = (k.mul(stretch, len), k.mul(stretch, buckets));
            k.for_(0, buckets, 1, |bucket| k.store_word(counters, bucket, k.load_word(places, k.add(first, bucket))));
            body(counters, start, k.min_unsigned(k.add(start, len), count));
            k.for_(0, buckets, 1, |bucket| k.store_word(places, k.add(first, bucket), k.load_word(counters, bucket)));
        });
    }
}

/// Each side is a region and a record's number in it.
fn copy_record(cx: &Context, stride: u32, from: (RegionId, Val), to: (RegionId, Val)) {
    let k = &cx.k;
    let (element, count) = if stride.is_multiple_of(2) { (Element::U64, stride / 2) } else { (Element::U32, stride) };
    let [source, target] = [from.1, to.1].map(|record| k.mul(k.resize(record, Type::I64), count));
    for index in 0..count {
        k.store(to.0, element, k.add(target, index), k.load(from.0, element, k.add(source, index)));
    }
}
