//! Orders a pipeline's tests: the cheap and selective first.
//!
//! Any order gives the same rows. But an action that can fail waits for all those listed before it, so that it
//! never sees a row that they drop.

use yokedb_ir::Expr;
use yokedb_ir::kernel::{Type, Val};
use yokedb_ir::pipeline::{ProbeKind, Step};

use super::{Inputs, Row, Scan, Source};
use crate::lower::context::Effects;

/// The share of absent keys that a Bloom filter lets through.
const BLOOM_FALSE_POSITIVES: f64 = 0.04;

#[derive(Clone, Copy)]
pub enum Kind<'a> {
    /// Drops the empty slots of a table of groups.
    Occupied,
    Filter(&'a Expr),
    /// Tests a join's bitmap or Bloom filter.
    Sieve(usize),
    Probe(usize),
}

#[derive(Clone)]
pub struct Action<'a> {
    pub kind: Kind<'a>,
    /// The estimated rows out for each row in.
    pub selectivity: f64,
    pub effects: Effects,
    pub(super) inputs: Inputs,
}

pub fn schedule<'a>(scan: &Scan<'a>, steps: &'a [Step]) -> Vec<Action<'a>> {
    let mut pending = Vec::new();
    let mut joins = 0..;
    for step in steps {
        match step {
            Step::Filter { predicate, selectivity } => {
                pending.push(Action::new(scan, Kind::Filter(predicate), *selectivity))
            }
            Step::Probe(_) => pending.extend(joins.next().into_iter().flat_map(|join| join_actions(scan, join))),
            Step::Compute { .. } => {}
        }
    }
    let mut ordered = Vec::new();
    if matches!(&scan.source, Source::Groups(groups) if groups.has_gaps()) {
        ordered.push(Action::new(scan, Kind::Occupied, 0.5));
    }
    let mut pending: Vec<(Action, f64)> =
        pending.into_iter().map(|action| (action.clone(), action.rank(scan))).collect();
    while !pending.is_empty() {
        let mut unfinished = std::collections::BTreeSet::new();
        let mut best = 0;
        for (index, (action, rank)) in pending.iter().enumerate() {
            let own_sieve_waits = action.join().is_some_and(|join| unfinished.contains(&join));
            let ready = !action.effects.fails && !own_sieve_waits && action.inputs.joins.is_disjoint(&unfinished);
            if ready && *rank < pending[best].1 {
                best = index;
            }
            unfinished.extend(action.join());
        }
        ordered.push(pending.remove(best).0);
    }
    ordered
}

fn join_actions<'a>(scan: &Scan<'a>, index: usize) -> Vec<Action<'a>> {
    let join = &scan.joins[index];
    let hits = join.probe.hit_rate.clamp(0.0, 1.0);
    let matched = if join.probe.residual.is_some() { hits / 2.0 } else { hits };
    let kept = match join.probe.kind {
        ProbeKind::Inner if join.expands() => matched * join.probe.fan_out.max(1.0),
        ProbeKind::Left if join.expands() => 1.0 - hits + hits * join.probe.fan_out.max(1.0),
        ProbeKind::Inner | ProbeKind::Semi => matched,
        ProbeKind::Anti => 1.0 - matched,
        ProbeKind::Left | ProbeKind::Single | ProbeKind::Nearest | ProbeKind::Mark(_) => 1.0,
    };
    let sieved = if join.table.has_bitmap() { hits } else { (hits + BLOOM_FALSE_POSITIVES).min(1.0) };
    match (join.is_lazy(), join.is_sieved()) {
        (true, _) => vec![Action::new(scan, Kind::Sieve(index), kept)],
        (false, true) => {
            let rest = if sieved > 0.0 { kept / sieved } else { 1.0 };
            vec![Action::new(scan, Kind::Sieve(index), sieved), Action::new(scan, Kind::Probe(index), rest)]
        }
        (false, false) => vec![Action::new(scan, Kind::Probe(index), kept)],
    }
}

impl<'a> Action<'a> {
    fn new(scan: &Scan<'a>, kind: Kind<'a>, selectivity: f64) -> Self {
        let mut inputs = match kind {
            Kind::Occupied => Inputs::default(),
            Kind::Filter(predicate) => scan.inputs([predicate]),
            Kind::Sieve(join) => scan.inputs(scan.joins[join].probe.sought()),
            Kind::Probe(join) => scan.inputs(scan.joins[join].probe.sought().chain(&scan.joins[join].probe.residual)),
        };
        let mut action = Self { kind, selectivity, effects: Effects::default(), inputs: Inputs::default() };
        inputs.joins.retain(|&join| Some(join) != action.join());
        action.inputs = inputs;
        action.effects = scan.preview(|row| row.cx.watch(|| action.test(row)).1);
        action
    }

    /// An `I32`: 1 if the row goes on, else 0.
    pub fn test(&self, row: &mut Row) -> Val {
        let cx = row.cx;
        match (self.kind, &row.scan.source) {
            (Kind::Occupied, Source::Groups(groups)) => cx.k.resize(groups.is_occupied(cx, row.index), Type::I32),
            (Kind::Occupied, _) => cx.k.i32(1),
            (Kind::Filter(predicate), _) => cx.k.resize(row.evaluate(predicate).is_true(cx), Type::I32),
            (Kind::Sieve(join), _) => row.sieve(join, cx.k.bool(true)),
            (Kind::Probe(join), _) => row.probe(join),
        }
    }

    pub fn expanding_join(&self, scan: &Scan) -> Option<usize> {
        if let Kind::Probe(join) = self.kind { scan.joins[join].expands().then_some(join) } else { None }
    }

    /// Whether every row comes out exactly once.
    pub fn keeps_rows(&self, scan: &Scan) -> bool {
        let Kind::Probe(join) = self.kind else { return false };
        let join = &scan.joins[join];
        !join.expands()
            && matches!(join.probe.kind, ProbeKind::Left | ProbeKind::Single | ProbeKind::Nearest | ProbeKind::Mark(_))
    }

    fn join(&self) -> Option<usize> {
        if let Kind::Sieve(join) | Kind::Probe(join) = self.kind { Some(join) } else { None }
    }

    /// The cost for each part of later work that the action spares. That work falls only with about the root of the
    /// rows, since a few of them still fetch most cache lines. Actions that drop none keep their order, at the end.
    fn rank(&self, scan: &Scan) -> f64 {
        if self.selectivity >= 1.0 || self.expanding_join(scan).is_some() {
            return f64::INFINITY;
        }
        let bytes: u32 = self.inputs.columns.iter().map(|&column| scan.source.width_bytes(column)).sum();
        let work = match self.kind {
            Kind::Occupied | Kind::Filter(_) => 0.6,
            Kind::Sieve(join) => match scan.joins[join].table.filter_bytes() {
                Some(0..=0x8000) => 1.0,
                Some(0x8001..=0x80000) => 1.2,
                _ => 2.0,
            },
            Kind::Probe(_) => 6.0,
        };
        let slow = if self.effects.slow { 15.0 } else { 0.0 };
        (work + slow + 0.05 * f64::from(bytes) + self.inputs.joins.len() as f64) / (1.0 - self.selectivity.sqrt())
    }
}
