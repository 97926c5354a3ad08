//! The sink that takes rows to their group's accumulators, by way of cheaper places where rows crowd together:
//! registers for a run of rows of one group, and a table in workgroup memory for few groups.

use yokedb_ir::kernel::{Access, Builtin, RegionId, Val, Var};
use yokedb_ir::pipeline::Aggregate;
use yokedb_ir::{Expr, Target};

use super::Groups;
use super::accumulator::{Accumulator, AccumulatorId, Address, Combine};
use super::calls::Call;
use crate::lower::context::Context;
use crate::lower::scan::{Row, Scan, Sink};
use crate::lower::table::{Claims, Key};

/// Workgroup memory for the local table. On a GPU more would leave room for fewer workgroups.
const GPU_LOCAL_WORDS: u32 = 6 << 10;
const CPU_LOCAL_WORDS: u32 = 64 << 10;
/// Below this many rows, nothing contends for long.
const MIN_CROWDED_ROWS: u64 = 1 << 14;
/// A large cache of groups pays only if rows return to a group this often.
const MIN_ROWS_PER_GROUP: f64 = 16.0;
/// A small one is there in case a few groups have most of the rows, which no estimate tells.
const GPU_PRECAUTION_ENTRIES: u32 = 256;
const CPU_PRECAUTION_ENTRIES: u32 = 1024;
const MAX_REGISTERS: usize = 64;

type Updates = Vec<(AccumulatorId, Val)>;

/// One pass in one kernel.
struct Updater<'a> {
    keys: &'a [Expr],
    groups: &'a Groups,
    pass: u32,
    /// The accumulators of this pass.
    filled: Vec<AccumulatorId>,
    claims: Claims,
    run: Option<Run>,
    local: Option<Local>,
}

/// The latest row's slot, and what the rows since that changed have added up to.
struct Run {
    slot: Var,
    totals: Vec<Var>,
}

/// Accumulators in workgroup memory.
struct Local {
    region: RegionId,
    entries: u32,
    /// Of each entry, so that a GPU's lanes seldom meet. A power of two.
    copies: u32,
    /// With tags it is a cache: an entry belongs to the first slot that claims it, and other rows go past.
    /// Without, the entry is the slot.
    tags: Option<RegionId>,
    /// Whether it is a small cache that most rows are expected to go past.
    is_precaution: bool,
}

pub fn run_pass(scan: &Scan, aggregate: &Aggregate, groups: &Groups, pass: u32) {
    let list = &groups.accumulators.list;
    let filled: Vec<AccumulatorId> =
        (0..list.len()).filter(|&index| list[index].pass == pass).map(AccumulatorId).collect();
    if filled.is_empty() && !groups.has_gaps() {
        return;
    }
    let arguments = groups.calls.iter().filter(|call| call.takes_part(pass)).map(|call| &call.argument);
    let exprs: Vec<&Expr> = aggregate.keys.iter().chain(arguments).collect();
    if let Some(lock) = aggregate.chaining {
        return super::chaining::run_pass(scan, aggregate, groups, (pass, &filled), &exprs, lock);
    }
    let clustered = !scan.draft.on_gpu() && matches!(&aggregate.keys[..], [key] if scan.is_clustered(key));
    scan.run("aggregate", &exprs, |cx| {
        let k = &cx.k;
        let run = ((aggregate.keys.is_empty() || clustered) && filled.len() <= MAX_REGISTERS).then(|| Run {
            slot: k.var(if clustered { -1 } else { 0 }),
            totals: filled.iter().map(|id| k.var(k.int(list[id.0].ty, 0))).collect(),
        });
        let local =
            if run.is_some() && !cx.draft.on_gpu() { None } else { Local::new(cx, scan, aggregate, groups, pass) };
        Updater {
            keys: &aggregate.keys,
            groups,
            pass,
            filled,
            claims: Claims::new(cx, scan.rows / aggregate.groups),
            run,
            local,
        }
    });
}

impl Sink for Updater<'_> {
    fn write(&self, row: &mut Row) {
        let (cx, k, groups) = (row.cx, &row.cx.k, self.groups);
        let key = self.key(row);
        let slot = match self.pass {
            0 => groups.slots.claim(cx, &groups.keys, &key, &self.claims),
            _ => groups.slots.find(cx, &groups.keys, &key),
        };
        k.if_(k.or(groups.slots.is_direct(), k.ge(slot, 0)), || {
            let updates = groups.updates(row, self.pass, slot);
            let Some(run) = &self.run else { return self.apply(cx, slot, &updates) };
            if groups.has_gaps() {
                k.if_(k.ne(slot, run.slot), || {
                    self.end_run(cx, run);
                    run.totals.iter().for_each(|&total| k.set(total, 0));
                    k.set(run.slot, slot);
                });
            }
            for (id, value) in updates {
                let total = run.totals[self.filled.partition_point(|other| other.0 < id.0)];
                k.set(total, groups.accumulators.combined(cx, id, k.get(total), value));
            }
        });
    }

    fn misses_cache(&self) -> bool {
        self.run.is_none()
            && self.local.as_ref().is_none_or(|local| local.is_precaution)
            && self.groups.slots.misses_cache()
            && !self.groups.keys.has_free_text()
    }

    fn touch(&self, row: &mut Row) {
        let (cx, k, groups) = (row.cx, &row.cx.k, self.groups);
        let slot = groups.slots.first_tried(cx, &groups.keys, &self.key(row));
        let access = if groups.is_written_by_each_row(self.pass) { Access::Write } else { Access::Read };
        // A crowded group's rows only read its slot, and must not take it from the other threads.
        let is_local = self.local.as_ref().map_or(k.bool(false), |local| local.holds(cx, slot));
        k.if_(k.not(is_local), || groups.slots.touch(cx, access, slot));
    }

    fn finish(&self, cx: &Context) {
        self.claims.report(cx, &self.groups.slots);
        if let Some(run) = &self.run {
            self.end_run(cx, run);
        }
        if let Some(local) = &self.local {
            self.flush(cx, local);
        }
    }
}

impl Groups {
    /// Otherwise rows mostly just read their slot, since they seldom change a maximum or a flag.
    fn is_written_by_each_row(&self, pass: u32) -> bool {
        let adds = |it: &Accumulator| it.pass == pass && matches!(it.combine, Combine::Add | Combine::FloatAdd);
        self.accumulators.list.iter().any(adds)
    }

    /// What a row of the group in `slot` adds in a pass.
    pub(super) fn updates(&self, row: &mut Row, pass: u32, slot: Val) -> Updates {
        let cx = row.cx;
        let read = |id| self.read(cx, slot, id);
        let active: Vec<&Call> = self.calls.iter().filter(|call| call.takes_part(pass)).collect();
        for finished in self.calls.iter().filter(|call| call.passes.end <= pass) {
            if active.iter().flat_map(|call| call.argument.columns()).any(|id| id == finished.output) {
                row.bind(finished.output, finished.finish(cx, &read));
            }
        }
        let each_row = self.accumulators.each_row.filter(|_| pass == 0);
        let mut updates: Updates =
            each_row.map(|id| (id, cx.k.int(self.accumulators.list[id.0].ty, 1))).into_iter().collect();
        for call in active {
            updates.extend(call.contribute(cx, pass, &row.evaluate(&call.argument), &read));
        }
        updates
    }
}

impl Updater<'_> {
    fn key(&self, row: &mut Row) -> Key {
        self.groups.keys.encode(row.cx, &row.evaluate_all(self.keys))
    }

    fn end_run(&self, cx: &Context, run: &Run) {
        let k = &cx.k;
        let totals = || self.filled.iter().zip(&run.totals).map(|(&id, &total)| (id, k.get(total))).collect();
        k.if_(k.ge(run.slot, 0), || self.apply(cx, k.get(run.slot), &totals()));
    }

    fn apply(&self, cx: &Context, slot: Val, updates: &Updates) {
        let (k, accumulators) = (&cx.k, &self.groups.accumulators);
        let globally =
            || updates.iter().for_each(|&(id, value)| accumulators.apply(cx, self.groups.address(cx, slot), id, value));
        let Some(local) = &self.local else { return globally() };
        let (entry, owned) = local.claim(cx, slot);
        let locally = || {
            let at = local.address(cx, self.groups, entry, k.and(k.builtin(Builtin::Lane), local.copies - 1));
            for &(id, value) in updates {
                if cx.draft.on_gpu() {
                    accumulators.apply(cx, at, id, value)
                } else {
                    accumulators.apply_alone(cx, at, id, value)
                }
            }
        };
        k.if_else(owned, locally, globally);
    }

    fn flush(&self, cx: &Context, local: &Local) {
        let (k, accumulators) = (&cx.k, &self.groups.accumulators);
        k.barrier();
        cx.for_each_in_workgroup(local.entries, |entry| {
            let slot = local.tags.map_or(entry, |tags| k.sub(k.load_word(tags, entry), 1));
            k.if_(k.ge(slot, 0), || {
                for &id in &self.filled {
                    let read = |copy: Val| accumulators.read(cx, local.address(cx, self.groups, entry, copy), id);
                    let total = k.var(read(k.i32(0)));
                    if local.copies > 1 {
                        k.for_(1, local.copies, 1, |copy| {
                            k.set(total, accumulators.combined(cx, id, k.get(total), read(copy)))
                        });
                    }
                    k.if_(k.ne(total, 0), || accumulators.apply(cx, self.groups.address(cx, slot), id, k.get(total)));
                }
            });
        });
    }
}

impl Local {
    fn new(cx: &Context, scan: &Scan, aggregate: &Aggregate, groups: &Groups, pass: u32) -> Option<Self> {
        let (k, on_gpu) = (&cx.k, cx.draft.on_gpu());
        let budget = match cx.draft.target() {
            Target::Cpu { .. } => CPU_LOCAL_WORDS,
            Target::Gpu(limits) => GPU_LOCAL_WORDS.min(limits.workgroup_memory_bytes / 4),
        };
        let words = entry_words(groups);
        if words == 0 || words >= budget || scan.bound < MIN_CROWDED_ROWS {
            return None;
        }
        let (entries, copies, tagged) = match groups.slots.bound() {
            slots if slots * u64::from(words) <= budget.into() => {
                let copies = if on_gpu { (budget / (slots as u32 * words)).min(32) } else { 1 };
                (slots as u32, 1 << copies.ilog2(), false)
            }
            _ => (1 << (budget / (words + 1)).ilog2(), 1, true),
        };
        // A GPU's cache costs little and catches a crowded key among many. A CPU's mispredicts when it misses.
        let pays = scan.rows >= MIN_ROWS_PER_GROUP * aggregate.groups
            && (on_gpu || aggregate.groups <= 2.0 * f64::from(entries));
        let is_precaution = tagged && !pays;
        if is_precaution && !groups.is_written_by_each_row(pass) {
            return None;
        }
        let most = if on_gpu { GPU_PRECAUTION_ENTRIES } else { CPU_PRECAUTION_ENTRIES };
        let entries = if is_precaution { entries.min(most) } else { entries };
        let zeroed = |words| cx.zeroed_workgroup_memory(words);
        let (region, tags) = (zeroed(entries * copies * words), tagged.then(|| zeroed(entries)));
        k.barrier();
        Some(Self { region, entries, copies, tags, is_precaution })
    }

    /// The entry of a cache that a slot may have, and its tag there.
    fn place(&self, cx: &Context, slot: Val) -> (Val, Val) {
        (cx.k.mul_high(cx.k.mul(slot, 0x9E37_79B1_u32), self.entries), cx.k.add(slot, 1))
    }

    fn holds(&self, cx: &Context, slot: Val) -> Val {
        let (k, (entry, tag)) = (&cx.k, self.place(cx, slot));
        self.tags.map_or(k.bool(true), |tags| k.eq(k.load_word(tags, entry), tag))
    }

    /// A slot's entry, and whether the slot owns it.
    fn claim(&self, cx: &Context, slot: Val) -> (Val, Val) {
        let k = &cx.k;
        let Some(tags) = self.tags else { return (slot, k.bool(true)) };
        let (entry, tag) = self.place(cx, slot);
        let seen = k.load_word(tags, entry);
        let [earlier] = k.choose(k.eq(seen, 0), || [k.compare_exchange(tags, entry, 0, tag)], || [seen]);
        (entry, k.or(k.eq(earlier, tag), k.eq(earlier, 0)))
    }

    /// A GPU keeps like words together, which spreads lanes over banks. A CPU keeps an entry in one cache line.
    fn address(&self, cx: &Context, groups: &Groups, entry: Val, copy: Val) -> Address {
        let slot = cx.k.add(cx.k.mul(entry, self.copies), copy);
        let (stride, step) = if cx.draft.on_gpu() { (1, self.entries * self.copies) } else { (entry_words(groups), 1) };
        Address { region: self.region, slot, stride, first: 0, step }
    }
}

fn entry_words(groups: &Groups) -> u32 {
    groups.accumulators.words().next_multiple_of(groups.accumulators.align())
}
