//! A pipeline's source and steps as one fused loop, shaped for its processor, that hands rows to a sink.

mod cpu;
mod gpu;
mod members;
mod probe;
mod row;
mod schedule;
mod sift;
mod source;
mod zones;

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

pub use row::Row;
pub use source::{Source, stored_cell};
use yokedb_ir::kernel::{Type, Val};
use yokedb_ir::pipeline::{Pipeline, Probe, ProbeKind, Step};
use yokedb_ir::program::{Count, Counter, Extent, Lane};
use yokedb_ir::{ColumnId, Error, Expr, Result, Target};

use super::State;
use super::context::Context;
use super::draft::Draft;
use super::join::JoinTable;
use super::rows::Rows;
use schedule::Action;

/// The most rows in one dispatch: indices stay far from wrapping, and no kernel runs for long.
const MAX_CHUNK_ROWS: u64 = 1 << 28;
/// The rows between two looks at whether a LIMIT is met.
const LIMIT_CHUNK_ROWS: u64 = 1 << 20;
/// A GPU that shares a source takes it in at least this many windows, of at least this many rows.
const SHARED_WINDOWS: u64 = 32;
const MIN_SHARED_WINDOW_ROWS: u64 = 2048;
/// About the most matches in one dispatch on a GPU, where nothing can stop it and the next statement must wait.
const MAX_CHUNK_MATCHES: f64 = (1_u64 << 34) as f64;
/// A join promises no order. One that may give more rows than this stops at a LIMIT with whichever it has found.
const MAX_ORDERED_MATCHES: u64 = 1 << 22;
/// No pipeline passes on more rows than this in any time that someone would wait.
const MAX_BOUND: u64 = 1 << 50;

/// Takes the rows that pass all steps. It is made at the start of a kernel, once for each invocation.
pub trait Sink {
    fn write(&self, row: &mut Row);

    /// Whether `write` goes to memory that is seldom in the cache.
    fn misses_cache(&self) -> bool {
        false
    }

    /// Touches the memory that `write` will use. It runs some rows ahead, so that their misses overlap.
    fn touch(&self, _row: &mut Row) {}

    /// Whether the sink has no use for any row, which spares the scan.
    fn is_idle(&self, cx: &Context) -> Val {
        cx.k.bool(false)
    }

    /// Whether a GPU's workgroup must [`converge`](Self::converge) after each row. The scan then must not expand.
    fn works_in_teams(&self) -> bool {
        false
    }

    /// Runs in all invocations of a workgroup together, once each has written at most one more row.
    fn converge(&self, _cx: &Context) {}

    /// Runs in every invocation after its last row.
    fn finish(&self, _cx: &Context) {}
}

/// Where a column's value comes from.
#[derive(Clone, Copy)]
enum Binding<'a> {
    Source(usize),
    RowId,
    Computed(&'a Expr),
    Payload { join: usize, field: usize },
    Mark { join: usize },
}

/// What a value is made from, through any computed columns.
#[derive(Clone, Default)]
struct Inputs {
    columns: BTreeSet<usize>,
    joins: BTreeSet<usize>,
}

struct Join<'a> {
    probe: &'a Probe,
    table: Rc<JoinTable>,
}

pub struct Scan<'a> {
    pub draft: &'a Draft,
    source: Source,
    bindings: HashMap<ColumnId, (Binding<'a>, Inputs)>,
    joins: Vec<Join<'a>>,
    actions: Vec<Action<'a>>,
    /// The estimated rows that reach the sink.
    pub rows: f64,
    /// No more rows than this reach the sink.
    pub bound: u64,
    /// No source row past this many matters.
    source_limit: u64,
    /// The scan may end once this counter has reached this value.
    enough: Option<(Counter, u32)>,
    /// A last test before the sink.
    gate: Option<Gate>,
    /// Present if the other processor takes some of the source's rows.
    lane: Option<Lane>,
    /// It takes the last zone of a table, and one in this many, which is a power of two.
    zone_step: u32,
}

type Gate = Box<dyn Fn(&mut Row) -> Val>;

impl<'a> Scan<'a> {
    pub(super) fn new(draft: &'a Draft, source: Source, pipeline: &'a Pipeline, states: &[State]) -> Result<Self> {
        draft.expect_rows(pipeline.rows);
        let mut scan = Self::of_source(draft, source, pipeline.columns.iter().copied(), pipeline.rows);
        if let yokedb_ir::pipeline::Source::Index(seek) = &pipeline.source {
            scan.bound = scan.bound.min(super::index::most_rows(seek));
        }
        scan.bindings.extend(pipeline.row_id.map(|id| (id, (Binding::RowId, Inputs::default()))));
        for step in &pipeline.steps {
            match step {
                Step::Filter { .. } => {}
                Step::Compute { column, expr } => {
                    scan.bindings.insert(*column, (Binding::Computed(expr), scan.inputs([expr])));
                }
                Step::Probe(probe) => match states.get(probe.table.0) {
                    Some(State::Table(table)) => scan.add_join(probe, table.clone()),
                    _ => return Err(Error::internal("a probe names no join table")),
                },
            }
        }
        scan.actions = schedule::schedule(&scan, &pipeline.steps);
        Ok(scan)
    }

    /// A plain pass over rows that this stage has materialized, whose columns get the given ids.
    pub fn of_rows(draft: &'a Draft, rows: Rc<Rows>, ids: &[ColumnId], estimate: f64) -> Self {
        Self::of_source(draft, Source::Rows(rows), ids.iter().copied().zip(0..), estimate)
    }

    fn of_source(
        draft: &'a Draft,
        source: Source,
        columns: impl Iterator<Item = (ColumnId, usize)>,
        rows: f64,
    ) -> Self {
        let bind =
            |(id, column)| (id, (Binding::Source(column), Inputs { columns: [column].into(), ..Inputs::default() }));
        let (bindings, bound) = (columns.map(bind).collect(), source.bound().min(MAX_BOUND));
        let (joins, actions) = (Vec::new(), Vec::new());
        let (source_limit, enough, gate, lane) = (u64::MAX, None, None, None);
        Self { draft, source, bindings, joins, actions, rows, bound, source_limit, enough, gate, lane, zone_step: 1 }
    }

    fn add_join(&mut self, probe: &'a Probe, table: Rc<JoinTable>) {
        let index = self.joins.len();
        let inputs = Inputs { joins: [index].into(), ..Inputs::default() };
        for &(id, field) in &probe.columns {
            self.bindings.insert(id, (Binding::Payload { join: index, field }, inputs.clone()));
        }
        if let ProbeKind::Mark(id) = probe.kind {
            self.bindings.insert(id, (Binding::Mark { join: index }, inputs));
        }
        let join = Join { probe, table };
        if join.expands() {
            self.bound = self.bound.saturating_mul(join.table.bound().max(1)).min(MAX_BOUND);
        }
        self.joins.push(join);
    }

    fn inputs<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> Inputs {
        let mut all = Inputs::default();
        for (_, inputs) in exprs.into_iter().flat_map(Expr::columns).filter_map(|id| self.bindings.get(&id)) {
            all.columns.extend(&inputs.columns);
            all.joins.extend(&inputs.joins);
        }
        all
    }

    /// Runs `body` on a row in a kernel that is thrown away, to learn domains and effects.
    pub fn preview<T>(&self, body: impl FnOnce(&mut Row) -> T) -> T {
        let cx = Context::new(self.draft, "");
        let mut row = Row::new(&cx, self, cx.k.literal(Type::I32, 0));
        row.entries = (0..self.joins.len()).map(|join| (!self.joins[join].is_lazy()).then_some(row.index)).collect();
        body(&mut row)
    }

    /// The rows that reach the sink and their capacity, if each source row reaches it exactly once.
    pub fn exact_rows(&self) -> Option<(Count, Extent)> {
        let whole = self.gate.is_none() && self.lane.is_none() && !matches!(self.source, Source::Listed { .. });
        let plain = whole && self.actions.iter().all(|action| action.keeps_rows(self));
        match self.source.count() {
            Count::Known(_) if plain => Some((Count::Known(self.known_rows()?), self.known_rows()?.into())),
            count => plain.then(|| (count, self.source.capacity())),
        }
    }

    /// Lets a scan with [`exact_rows`](Self::exact_rows) leave out all but the first `rows`.
    pub fn truncate(&mut self, rows: u64) {
        if self.known_rows().is_some() && self.exact_rows().is_some() {
            self.source_limit = rows;
            self.bound = self.bound.min(rows);
        }
    }

    /// Lets the scan end after any leading part of the source in which `counter` has reached `rows`.
    pub fn stop_at(&mut self, counter: Counter, rows: u32) {
        self.enough = Some((counter, rows));
    }

    /// Lets only the rows that pass `test`, about `rows` of them, reach the sink.
    pub fn admit_only(&mut self, rows: u64, test: impl Fn(&mut Row) -> Val + 'static) {
        self.rows = rows as f64;
        self.gate = Some(Box::new(test));
    }

    /// Gives `body` a scan that may leave out any rows, and takes about one in `step` of a table's.
    pub fn sampled<T>(&mut self, step: u32, body: impl FnOnce(&Self) -> T) -> T {
        self.zone_step = step;
        let result = body(self);
        self.zone_step = 1;
        result
    }

    pub fn reads_table(&self) -> bool {
        matches!(self.source, Source::Table { .. })
    }

    /// Scans only the morsels that the runtime hands it, of a source whose rows are known.
    pub(super) fn share(&mut self) -> Lane {
        let rows = self.source.bound();
        let mut chunk_rows = self.chunk_rows().unwrap_or_else(|| rows.next_power_of_two());
        if self.draft.on_gpu() {
            chunk_rows = chunk_rows.min(1 << (rows / SHARED_WINDOWS).max(MIN_SHARED_WINDOW_ROWS).ilog2());
        }
        let [first, end] = ["first row", "end row"].map(|name| self.draft.given_size(name));
        *self.lane.insert(Lane { chunk_rows, first, end })
    }

    /// Whether running the pipeline again costs about as little as reading its source.
    pub fn is_cheap(&self) -> bool {
        self.actions.iter().all(|action| !action.effects.slow && !matches!(action.kind, schedule::Kind::Probe(_)))
    }

    /// The estimated rows at the sink, kept within what is possible.
    pub fn estimate(&self) -> u64 {
        (self.rows as u64).min(self.bound)
    }

    /// No more rows than this are in the source.
    pub fn source_bound(&self) -> u64 {
        self.source.bound()
    }

    /// Whether a source row may reach the sink more than once.
    pub fn expands(&self) -> bool {
        self.joins.iter().any(Join::expands)
    }

    pub fn reads_groups(&self) -> bool {
        matches!(self.source, Source::Groups(_))
    }

    /// Whether an expression is a stored column whose equal values are neighbours.
    pub fn is_clustered(&self, expr: &Expr) -> bool {
        self.stored_column(expr).is_some_and(|(_, column)| column.sorted)
    }

    pub fn stored_column(&self, expr: &Expr) -> Option<(usize, &yokedb_ir::column::Column)> {
        match self.bindings.get(&expr.as_column()?)?.0 {
            Binding::Source(index) => Some((index, self.source.column(index)?)),
            Binding::Computed(inner) => self.stored_column(inner),
            _ => None,
        }
    }

    fn known_rows(&self) -> Option<u64> {
        match self.source {
            Source::Table { rows, .. } | Source::Range { count: rows, .. } => Some(rows.min(self.source_limit)),
            Source::Listed { .. } | Source::Rows(_) | Source::Groups(_) => None,
        }
    }

    /// The most matches that a source row is expected to have at any join that expands.
    fn matches_per_row(&self) -> f64 {
        let (mut rows, mut most) = (1.0, 0.0_f64);
        for action in &self.actions {
            rows *= action.selectivity;
            if action.expanding_join(self).is_some() {
                most = most.max(rows);
            }
        }
        most
    }

    /// The rows in each dispatch, if one dispatch does not take them all. Columns are then seen through windows.
    fn chunk_rows(&self) -> Option<u64> {
        let most = if self.enough.is_some() { LIMIT_CHUNK_ROWS } else { MAX_CHUNK_ROWS };
        let chunk = match self.draft.target() {
            Target::Gpu(limits) => {
                let by_matches = ((MAX_CHUNK_MATCHES / self.matches_per_row()) as u64).max(MIN_SHARED_WINDOW_ROWS);
                most.min(self.source.window_rows(limits)).min(1 << by_matches.ilog2())
            }
            Target::Cpu { .. } => most,
        };
        let chunk = self.lane.map_or(chunk, |lane| lane.chunk_rows);
        (self.known_rows()? > chunk).then_some(chunk)
    }

    /// Adds the pipeline's kernel. `exprs` are those that the sink evaluates.
    pub fn run<S: Sink>(&self, name: &str, exprs: &[&Expr], open: impl FnOnce(&Context) -> S) {
        let (chunks, rows) = match (self.known_rows(), self.chunk_rows()) {
            (Some(rows), Some(chunk)) => {
                (rows.div_ceil(chunk), (Extent::from(rows) - Extent::Iteration * chunk).min(chunk))
            }
            (Some(rows), None) => (1, rows.into()),
            (None, _) => (1, self.source.capacity()),
        };
        let (chunks, first, rows) = match self.lane {
            Some(lane) => (Extent::Morsels, Some(Extent::Size(lane.first)), Extent::Size(lane.end)),
            None => (chunks.into(), None, rows),
        };
        let count = |cx: &Context| match self.source.count() {
            Count::Counted(counter) => cx.live(Count::Counted(counter)),
            Count::Known(_) => cx.unless_overflowed(cx.k.param(rows.clone())),
        };
        let gpu = self.draft.on_gpu().then(|| gpu::Shape::of(self));
        let cpu = cpu::Shape::of(self);
        let scanned = rows.clone() - first.clone().unwrap_or(0.into());
        let workgroups = match &gpu {
            Some(shape) => self.draft.workgroups(shape.units(rows.clone())),
            None => self.draft.workgroups_by(scanned.clone(), cpu.morsel),
        };
        self.draft.repeat(chunks, self.enough, || {
            self.draft.launch(name, workgroups, |cx| {
                let sink = open(cx);
                let count = cx.k.select(sink.is_idle(cx), 0, count(cx));
                match &gpu {
                    Some(shape) => shape.emit(cx, self, count, &sink),
                    None => {
                        let first = first.map(|first| cx.k.param(first));
                        cpu.emit(cx, self, (first, count), &sink, &self.inputs(exprs.iter().copied()));
                    }
                }
                sink.finish(cx);
            });
            let matches = self.chunk_rows().map_or(0.0, |rows| rows as f64 * self.matches_per_row());
            self.draft.mark_scan(scanned, cpu.morsel, matches as u64);
        });
    }
}

/// Runs a row through actions with a branch for each, and then into the sink.
fn fuse(row: &mut Row, actions: &[Action], sink: &dyn Sink) {
    let Some((action, rest)) = actions.split_first() else {
        let admitted = row.scan.gate.as_ref().map_or(row.cx.k.bool(true), |gate| gate(row));
        return row.cx.k.if_(admitted, || sink.write(row));
    };
    match action.expanding_join(row.scan) {
        Some(join) => row.for_each_match(join, |row| {
            if let Some((counter, rows)) = row.scan.enough.filter(|_| row.scan.bound > MAX_ORDERED_MATCHES) {
                row.cx.k.break_if(row.cx.k.le_unsigned(row.cx.number(rows), row.cx.read(counter)));
            }
            fuse(row, rest, sink);
        }),
        None => {
            let k = &row.cx.k;
            k.if_(k.ne(action.test(row), 0), || fuse(row, rest, sink));
        }
    }
}
