//! A row's side of a join: testing the table's filter, finding matches, and reading their payload.

use yokedb_ir::Error;
use yokedb_ir::kernel::Val;
use yokedb_ir::pipeline::ProbeKind;

use super::{Join, Row};
use crate::lower::context::Context;
use crate::lower::join::Stretch;
use crate::lower::value::Cell;

/// The most entries that a CPU thread visits between two looks at whether its statement is cancelled.
const LEG_ENTRIES: u32 = 1 << 16;

impl Join<'_> {
    /// Whether a row may come out more than once.
    pub(super) fn expands(&self) -> bool {
        self.table.has_lists() && matches!(self.probe.kind, ProbeKind::Inner | ProbeKind::Left)
    }

    /// Whether the table's filter is a step of its own, which can run before costlier ones.
    pub(super) fn is_sieved(&self) -> bool {
        match self.probe.kind {
            ProbeKind::Inner | ProbeKind::Semi => self.table.filter_bytes().is_some(),
            ProbeKind::Anti => self.is_lazy(),
            ProbeKind::Left | ProbeKind::Single | ProbeKind::Nearest | ProbeKind::Mark(_) => false,
        }
    }

    /// Whether the filter settles the join, so that the payload, if any, is read only where it is used.
    pub(super) fn is_lazy(&self) -> bool {
        let (probe, Some(table)) = (self.probe, self.table.keyed()) else { return false };
        table.has_bitmap()
            && probe.residual.is_none()
            && match probe.kind {
                ProbeKind::Inner => !table.has_lists() && (table.is_direct() || probe.columns.is_empty()),
                ProbeKind::Semi | ProbeKind::Anti => true,
                ProbeKind::Left | ProbeKind::Single | ProbeKind::Nearest | ProbeKind::Mark(_) => false,
            }
    }

    /// Visits the entries of a stretch, and any numbers from its end to below `end`.
    fn walk(&self, cx: &Context, stretch: &Stretch, end: Val, stride: u32, body: impl FnOnce(Val)) {
        let k = &cx.k;
        let next = k.var(stretch.start);
        let walk_to = |end: Val| {
            k.loop_(|| {
                self.table.skip(cx, stretch, next);
                let entry = k.get(next);
                k.break_if(k.le_unsigned(end, entry));
                body(entry);
                k.set(next, k.add(entry, stride));
            });
        };
        if cx.draft.on_gpu() || self.table.bound() <= LEG_ENTRIES.into() {
            cx.poll();
            return walk_to(end);
        }
        k.loop_(|| {
            cx.poll();
            let leg_end = k.min_unsigned(end, k.add(next, LEG_ENTRIES));
            walk_to(leg_end);
            // It falls short of the leg's end only if `body` broke off.
            k.break_if(k.or(k.le_unsigned(end, next), k.lt_unsigned(next, leg_end)));
        });
    }

    fn pads_with_nulls(&self) -> bool {
        matches!(self.probe.kind, ProbeKind::Left | ProbeKind::Single | ProbeKind::Nearest)
    }
}

impl Row<'_> {
    pub(super) fn sought(&mut self, join: usize) -> Vec<Cell> {
        let scan = self.scan;
        self.evaluate_all(scan.joins[join].probe.sought())
    }

    pub(super) fn stretch(&mut self, index: usize) -> Stretch {
        let join = &self.scan.joins[index];
        match self.found {
            Some((found, stretch)) if found == index => stretch,
            _ => join.table.stretch(self.cx, &self.sought(index), join.is_sieved()),
        }
    }

    /// 1 if the row passes the join's filter, else 0; arbitrary for a row that is not `alive`.
    pub(super) fn sieve(&mut self, join: usize, alive: Val) -> Val {
        let Join { probe, table } = &self.scan.joins[join];
        let present = table.may_hold(self.cx, &self.sought(join), alive);
        if probe.kind == ProbeKind::Anti { self.cx.k.xor(present, 1) } else { present }
    }

    pub(super) fn entry(&mut self, join: usize) -> Val {
        self.entries[join].unwrap_or_else(|| {
            let (cx, sought) = (self.cx, self.sought(join));
            let keys = self.scan.joins[join].table.keyed().map(|table| &table.keys);
            let entry = keys.map_or(cx.k.i32(-1), |keys| keys.rank(cx, &keys.encode(cx, &sought)));
            *self.entries[join].insert(entry)
        })
    }

    pub(super) fn payload(&mut self, join: usize, field: usize) -> Cell {
        let (cx, k, entry) = (self.cx, &self.cx.k, self.entry(join));
        let join = &self.scan.joins[join];
        let present = if join.pads_with_nulls() { k.ge(entry, 0) } else { k.bool(true) };
        let cell = join.table.payload(cx, entry, present, field);
        let null = k.or(cell.null(), k.not(present));
        cell.with_null(null)
    }

    /// Probes a join that gives each row once at most. 1 if the row goes on, else 0.
    pub(super) fn probe(&mut self, index: usize) -> Val {
        let (cx, k, join) = (self.cx, &self.cx.k, &self.scan.joins[index]);
        let sought = self.sought(index);
        let needs_entries = join.probe.residual.is_some() || join.probe.kind == ProbeKind::Single;
        let entry = match join.table.keyed().filter(|table| !(table.has_lists() && needs_entries)) {
            Some(table) => {
                let slot = table.find(cx, &table.keys.encode(cx, &sought), join.is_sieved());
                k.select(self.matches(index, slot, k.ge(slot, 0)), slot, -1)
            }
            None => self.first_match(index, &join.table.stretch(cx, &sought, join.is_sieved()), needs_entries),
        };
        self.entries[index] = Some(entry);
        let passes = match join.probe.kind {
            ProbeKind::Inner | ProbeKind::Semi => k.ge(entry, 0),
            ProbeKind::Anti => k.lt(entry, 0),
            ProbeKind::Left | ProbeKind::Single | ProbeKind::Nearest | ProbeKind::Mark(_) => k.bool(true),
        };
        k.resize(passes, entry.ty)
    }

    /// Runs `body` for each match of a join that expands, or for the padded row of a left join.
    pub(super) fn for_each_match(&mut self, index: usize, body: impl FnOnce(&mut Row)) {
        let (cx, k, join) = (self.cx, &self.cx.k, &self.scan.joins[index]);
        let mut stretch = self.stretch(index);
        let mut stride = 1;
        match self.share.filter(|share| share.0 == index) {
            Some((_, share, shares)) if stretch.has_gaps() => {
                let len = k.shr(k.add(k.sub(stretch.end, stretch.start), shares - 1), shares.ilog2());
                stretch.start = k.add(stretch.start, k.mul(share, len));
                stretch.end = k.min_unsigned(stretch.end, k.add(stretch.start, len));
            }
            Some((_, share, shares)) => (stretch.start, stride) = (k.add(stretch.start, share), shares),
            None => {}
        }
        self.load_residual_inputs(index);
        let padding = join.pads_with_nulls();
        let unmatched = k.var(true);
        join.walk(cx, &stretch, k.add(stretch.end, u32::from(padding)), stride, |entry| {
            let listed = if padding { k.ne(entry, stretch.end) } else { k.bool(true) };
            let matches = self.matches(index, entry, listed);
            let emits = k.or(matches, k.and(k.not(listed), unmatched));
            k.if_(emits, || {
                k.set(unmatched, false);
                let mut row = self.clone();
                row.entries[index] = Some(k.select(listed, entry, -1));
                body(&mut row);
            });
        });
    }

    /// The entry, or -1. Unless it `tests_entries`, any that the table finds is a match.
    fn first_match(&mut self, index: usize, stretch: &Stretch, tests_entries: bool) -> Val {
        let (cx, k, join) = (self.cx, &self.cx.k, &self.scan.joins[index]);
        let backwards = join.probe.kind == ProbeKind::Nearest && join.table.nearest_is_last();
        let turned = |entry| if backwards { k.sub(k.add(stretch.start, stretch.end), k.add(entry, 1)) } else { entry };
        if !tests_entries {
            let entry = k.var(stretch.start);
            join.table.skip(cx, stretch, entry);
            return k.select(k.lt_unsigned(entry, stretch.end), turned(k.get(entry)), -1);
        }
        self.load_residual_inputs(index);
        cx.note_slow();
        let found = k.var(-1);
        join.walk(cx, stretch, stretch.end, 1, |entry| {
            let entry = turned(entry);
            k.if_(self.matches(index, entry, k.bool(true)), || {
                let again = k.ge(found, 0);
                k.set(found, entry);
                if join.probe.kind == ProbeKind::Single {
                    let error = Error::execution("a scalar subquery gave more than one row");
                    yokedb_functions::Emitter::fail_if(cx, again, error.hint("add LIMIT 1, or aggregate".to_owned()));
                    k.break_if(again);
                } else {
                    k.break_();
                }
            });
        });
        k.get(found)
    }

    /// Whether an entry, which is read only if it `exists`, satisfies the residual.
    fn matches(&self, index: usize, entry: Val, exists: Val) -> Val {
        let k = &self.cx.k;
        let Some(residual) = &self.scan.joins[index].probe.residual else { return exists };
        let test = || {
            let mut row = self.clone();
            row.entries[index] = Some(entry);
            [row.evaluate(residual).is_true(self.cx)]
        };
        k.choose(exists, test, || [k.bool(false)])[0]
    }

    /// Takes the loads of source columns out of the loop over entries.
    fn load_residual_inputs(&mut self, index: usize) {
        let scan = self.scan;
        let nodes = scan.joins[index].probe.residual.iter().flat_map(|residual| residual.nodes());
        self.evaluate_all(nodes.filter(|node| node.as_column().is_some() && scan.stored_column(node).is_some()));
    }
}
