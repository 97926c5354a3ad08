//! The CPU's loop: a thread takes a morsel, narrows a selection vector with one branch-free loop for each
//! selective step, and runs the rest of the pipeline fused for the survivors.

use yokedb_ir::kernel::{Access, RegionId, Type, Unary, Val, Var};
use yokedb_ir::pipeline::ProbeKind;

use super::members::Members;
use super::schedule::{Action, Kind};
use super::sift::{self, GROUP_ROWS, Sift};
use super::{Inputs, Row, Scan, Sink, fuse, zones};
use crate::lower::context::Context;
use crate::lower::draft::{AHEAD_ROWS, MORSEL};
use crate::lower::join::Stretch;

/// The morsel of a pipeline that probes large tables: what one stage touches must stay cached for the next.
const PROBING_MORSEL: u64 = 4 << 10;
/// A branch that passes this share of rows is predicted well enough.
const PREDICTABLE: f64 = 0.98;
/// Below this share of survivors, the hardware no longer prefetches their columns.
const SPARSE: f64 = 0.1;

type Touch<'a> = Box<dyn FnOnce(&mut Row) + 'a>;

pub struct Shape {
    pub morsel: u64,
}

/// A join's least and greatest key, as a range of a column's stored offsets.
struct Bounds {
    column: usize,
    low: Val,
    span: Val,
    /// Whether it is narrow enough to be worth testing.
    narrow: Val,
}

/// The rows of one morsel that still live.
struct Morsel<'a> {
    cx: &'a Context<'a>,
    scan: &'a Scan<'a>,
    start: Val,
    end: Val,
    selection: RegionId,
    selected: Var,
    /// For each join that a stage has probed, the entry of each row of the morsel.
    entries: Vec<Option<RegionId>>,
    /// A join that expands, and the start and end of each row's entries.
    stretches: Option<(usize, [RegionId; 2])>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Visit {
    All,
    Selected,
}

impl Shape {
    pub fn of(scan: &Scan) -> Self {
        let probes = scan.actions.iter().any(|action| matches!(action.kind, Kind::Probe(_)) || action.effects.slow);
        let most = if probes { PROBING_MORSEL } else { MORSEL };
        let growth = (scan.rows / scan.source.bound().max(1) as f64).max(scan.matches_per_row()).max(1.0);
        Self { morsel: ((most as f64 / growth) as u64).next_power_of_two().clamp(GROUP_ROWS.into(), most) }
    }

    /// Scans the rows below the second of `rows`, from the first if there is one.
    pub fn emit(&self, cx: &Context, scan: &Scan, rows: (Option<Val>, Val), sink: &dyn Sink, sink_inputs: &Inputs) {
        let (k, (first, count)) = (&cx.k, rows);
        let (mut sifts, mut actions) = (Vec::new(), Vec::new());
        for action in &scan.actions {
            match if let Kind::Filter(predicate) = action.kind {
                Sift::of(scan, predicate, sift::MAX_LANE_BYTES)
            } else {
                None
            } {
                Some(sift) => sifts.push(sift),
                None => actions.push(action.clone()),
            }
        }
        let sift = (!sifts.is_empty()).then(|| Sift::all(sifts));
        let bounds: Vec<Bounds> = (0..scan.joins.len()).filter_map(|join| Bounds::of(cx, scan, join)).collect();
        let (staged, fused) = actions.split_at(staged_count(scan, &actions, sink));
        let selection = k.workgroup_memory(MORSEL as u32 + GROUP_ROWS);

        // Sifting needs morsels that start with a group.
        let base = first.map_or(k.i32(0), |first| k.and(first, !(GROUP_ROWS - 1)));
        let count = first.map_or(count, |_| k.max(k.sub(count, base), 0));
        let scan_morsel = |start, end| {
            let mut morsel = Morsel {
                cx,
                scan,
                start,
                end,
                selection,
                selected: k.var(0),
                entries: vec![None; scan.joins.len()],
                stretches: None,
            };
            let mut visit = Visit::All;
            let mut staged = staged;
            if sift.is_some() {
                morsel.sift(sift.as_ref(), &bounds);
                visit = Visit::Selected;
            } else if let (false, Some((first @ Action { kind: Kind::Sieve(_) | Kind::Filter(_), .. }, rest))) =
                (bounds.is_empty(), staged.split_first())
            {
                let sifted = || {
                    morsel.sift(None, &bounds);
                    morsel.narrow(Visit::Selected, first);
                };
                k.if_else(k.any(bounds.iter().map(|bounds| bounds.narrow)), sifted, || {
                    morsel.narrow(Visit::All, first)
                });
                (visit, staged) = (Visit::Selected, rest);
            }
            for action in staged {
                morsel.stage(visit, action);
                visit = Visit::Selected;
            }
            if let Some(join) = fused.first().and_then(|next| next.expanding_join(scan))
                && scan.joins[join].table.has_plain_stretches()
            {
                morsel.find_stretches(visit, join);
                visit = Visit::Selected;
            }
            morsel.touch_columns(visit, fused, sink_inputs);
            morsel.finish(visit, fused, sink);
        };
        cx.for_each_morsel(count, self.morsel, |start, end| {
            let (start, end) = (k.add(start, base), k.add(end, base));
            let start = first.map_or(start, |first| k.max(start, first));
            // A morsel of a shared scan may reach into a second zone.
            let ends = [start].into_iter().chain(first.map(|_| k.sub(end, 1)));
            let may_pass = k.any(ends.map(|row| zones::may_pass(cx, scan, row)).collect::<Vec<_>>());
            k.if_(may_pass, || scan_morsel(start, end));
        });
    }
}

/// How many leading actions get a loop of their own.
fn staged_count(scan: &Scan, actions: &[Action], sink: &dyn Sink) -> usize {
    let single = actions.iter().take_while(|action| action.expanding_join(scan).is_none()).count();
    if single == actions.len() && sink.misses_cache() {
        return single;
    }
    let gains = |action: &Action| action.selectivity < PREDICTABLE || matches!(action.kind, Kind::Probe(_));
    actions[..single].iter().rposition(gains).map_or(0, |last| last + 1)
}

impl Bounds {
    fn of(cx: &Context, scan: &Scan, join: usize) -> Option<Self> {
        let (k, join) = (&cx.k, &scan.joins[join]);
        if !matches!(join.probe.kind, ProbeKind::Inner | ProbeKind::Semi) || join.probe.hit_rate > 0.5 {
            return None;
        }
        let (column, stored) = sift::siftable(scan, join.probe.keys.first()?)?;
        let [least, greatest] = join.table.keyed()?.bounds_from(cx, stored.min)?;
        let last = k.literal(Type::I64, stored.span());
        let low = k.min(k.max(least, 0), last);
        let span = k.max(k.sub(k.min(greatest, last), low), 0);
        Some(Self {
            column,
            low: k.resize(low, Type::I32),
            span: k.resize(span, Type::I32),
            narrow: k.lt(k.mul(span, 3), last),
        })
    }
}

impl<'a> Morsel<'a> {
    /// Fills the selection from SIMD range tests.
    fn sift(&self, sift: Option<&Sift>, bounds: &[Bounds]) {
        let (cx, k) = (self.cx, &self.cx.k);
        let ragged = self.scan.lane.is_some();
        let start = if ragged { k.and(self.start, !(GROUP_ROWS - 1)) } else { self.start };
        k.for_(start, self.end, GROUP_ROWS, |first| {
            let group = k.shr(first, GROUP_ROWS.ilog2());
            let mut inside = k.shr(k.int(Type::I64, -1), k.sub(GROUP_ROWS, k.min(k.sub(self.end, first), GROUP_ROWS)));
            if ragged {
                inside = k.and(inside, k.shl(k.int(Type::I64, -1), k.max(k.sub(self.start, first), 0)));
            }
            let mask = k.var(sift.map_or(inside, |sift| k.and(inside, sift.mask(cx, self.scan, group))));
            for Bounds { column, low, span, narrow } in bounds {
                k.if_(*narrow, || k.set(mask, k.and(mask, sift::within(cx, self.scan, *column, group, *low, *span))));
            }
            // Four rows at a time, past the last if need be: a loop for each bit would mispredict its end.
            let (cursor, total) = (k.var(self.selected), k.resize(k.unary(Unary::CountOnes, k.get(mask)), Type::I32));
            k.add_assign(self.selected, total);
            k.loop_(|| {
                for offset in 0..4 {
                    let bit = k.resize(k.unary(Unary::TrailingZeros, k.get(mask)), Type::I32);
                    k.store_word(self.selection, k.add(k.resize(k.get(cursor), Type::I64), offset), k.add(first, bit));
                    k.set(mask, k.and(mask, k.sub(mask, 1)));
                }
                k.add_assign(cursor, 4);
                k.break_if(k.eq(mask, 0));
            });
        });
    }

    fn stage(&mut self, visit: Visit, action: &Action) {
        let Kind::Probe(join) = action.kind else { return self.narrow(visit, action) };
        let k = &self.cx.k;
        let entries = k.workgroup_memory(PROBING_MORSEL as u32);
        self.select(visit, self.touch_table(visit, join), |row| {
            let passes = action.test(row);
            k.store_word(entries, k.sub(row.index, self.start), row.entry(join));
            passes
        });
        self.entries[join] = Some(entries);
    }

    /// Finds each row's entries ahead of the loop that visits them, which can then start with them in the cache.
    fn find_stretches(&mut self, visit: Visit, index: usize) {
        let (k, join) = (&self.cx.k, &self.scan.joins[index]);
        let saved = [(); 2].map(|()| k.workgroup_memory(PROBING_MORSEL as u32));
        self.select(visit, self.touch_table(visit, index), |row| {
            let Stretch { start, end, .. } = row.stretch(index);
            k.store_word(saved[0], k.sub(row.index, self.start), start);
            k.store_word(saved[1], k.sub(row.index, self.start), end);
            k.resize(k.or(k.ne(start, end), join.probe.kind == ProbeKind::Left), Type::I32)
        });
        self.stretches = Some((index, saved));
    }

    fn narrow(&self, visit: Visit, action: &Action) {
        let (cx, mut touch) = (self.cx, None::<Touch>);
        if let Kind::Sieve(join) = action.kind {
            if let Some(members) = (visit == Visit::All).then(|| Members::of(cx, self.scan, join)).flatten() {
                return cx.k.set(self.selected, members.select(cx, self.start, self.end, self.selection));
            }
            // The loop that tests a bitmap is short enough to overlap its own misses.
            if let Some(table) =
                self.scan.joins[join].table.keyed().filter(|it| it.has_large_filter() && !it.has_bitmap())
            {
                touch = Some(Box::new(move |row| table.touch_filter(cx, Access::Read, &row.sought(join))));
            }
        }
        self.select(visit, touch, |row| action.test(row));
    }

    fn select(&self, visit: Visit, touch: Option<Touch>, test: impl FnOnce(&mut Row) -> Val) {
        let k = &self.cx.k;
        let kept = k.var(0);
        self.each(visit, touch, |row| {
            let passes = test(row);
            k.store_word(self.selection, kept, row.index);
            k.add_assign(kept, passes);
        });
        k.set(self.selected, kept);
    }

    /// The way into a sorted table takes a miss of its own, so that is touched now, in a short loop.
    fn touch_table(&self, visit: Visit, join: usize) -> Option<Touch<'a>> {
        let (cx, table) = (self.cx, &self.scan.joins[join].table);
        let touch = table.misses_cache().then_some(move |row: &mut Row| table.touch(cx, &row.sought(join)))?;
        if table.keyed().is_some() {
            return Some(Box::new(touch));
        }
        self.each(visit, None, touch);
        None
    }

    /// Fetches the columns that the last loop reads, if its rows are too far apart for the hardware to do so.
    fn touch_columns(&self, visit: Visit, fused: &[Action], sink_inputs: &Inputs) {
        let (cx, k, scan) = (self.cx, &self.cx.k, self.scan);
        let staged = &scan.actions[..scan.actions.len() - fused.len()];
        if visit == Visit::Selected && staged.iter().map(|action| action.selectivity).product::<f64>() < SPARSE {
            let mut columns = sink_inputs.columns.clone();
            columns.extend(fused.iter().flat_map(|action| &action.inputs.columns));
            let regions: Vec<_> =
                columns.into_iter().filter_map(|column| scan.regions(cx, column).values).take(8).collect();
            if !regions.is_empty() {
                self.each(visit, None, |row| {
                    for (region, width) in regions {
                        k.touch(region, k.shr(k.mul(k.resize(row.index, Type::I64), width), 2));
                    }
                });
            }
        }
    }

    /// The last loop: all that has no stage, and the sink.
    fn finish(&self, visit: Visit, fused: &[Action], sink: &dyn Sink) {
        let touch: Option<Touch> = match fused.first().map(|next| next.kind) {
            Some(Kind::Probe(join)) if self.stretches.is_none() => self.touch_table(visit, join),
            Some(Kind::Probe(join)) if self.scan.joins[join].table.misses_cache() => {
                Some(Box::new(move |row| self.scan.joins[join].table.touch_entry(self.cx, row.stretch(join).start)))
            }
            None if sink.misses_cache() => Some(Box::new(|row| sink.touch(row))),
            _ => None,
        };
        self.each(visit, touch, |row| fuse(row, fused, sink));
    }

    fn each(&self, visit: Visit, touch: Option<Touch>, body: impl FnOnce(&mut Row)) {
        let k = &self.cx.k;
        let (start, end) = match visit {
            Visit::All => (self.start, self.end),
            Visit::Selected => (k.i32(0), k.get(self.selected)),
        };
        let row = |at| self.row(if visit == Visit::All { at } else { k.load_word(self.selection, at) });
        let visit_row = |at| {
            if self.cx.watch(|| body(&mut row(at))).1.slow {
                k.poll();
            }
        };
        let Some(touch) = touch else { return k.for_(start, end, 1, visit_row) };
        k.for_(start, k.add(end, AHEAD_ROWS), 1, |ahead| {
            k.if_(k.lt_unsigned(ahead, end), || touch(&mut row(ahead)));
            k.if_(k.le_unsigned(k.add(start, AHEAD_ROWS), ahead), || visit_row(k.sub(ahead, AHEAD_ROWS)));
        });
    }

    fn row(&self, index: Val) -> Row<'a> {
        let k = &self.cx.k;
        let load = |saved: RegionId| k.load_word(saved, k.sub(index, self.start));
        let mut row = Row::new(self.cx, self.scan, index);
        row.entries = self.entries.iter().map(|saved| saved.map(load)).collect();
        row.found = self.stretches.map(|(join, saved)| (join, Stretch::new(saved.map(load))));
        row
    }
}
