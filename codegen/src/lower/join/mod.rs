//! Join tables, and what a probe may ask of one in any form.

mod build;
mod keyed;
mod sorted;

pub use sorted::Stretch;
use yokedb_ir::Device;
use yokedb_ir::kernel::{Access, Val, Var};
use yokedb_ir::pipeline::{Build, Form, PipelineId, Query, Source, Step};

use super::Placement;
use super::context::Context;
use super::scan::Scan;
use super::value::Cell;
use keyed::KeyedTable;
use sorted::SortedTable;

pub enum JoinTable {
    Keyed(KeyedTable),
    Sorted(SortedTable),
}

pub fn build(scan: Scan, build: &Build, demand: Demand) -> JoinTable {
    match build.form {
        Form::Keyed => JoinTable::Keyed(build::build(scan, build, demand)),
        Form::Sorted | Form::InOrder => JoinTable::Sorted(SortedTable::build(scan, build, demand)),
    }
}

/// What a table's probes want of it.
#[derive(Clone, Copy, Default)]
pub struct Demand {
    /// The rows of the largest table that probes it.
    probing_rows: u64,
    /// Some probe expects to drop most rows.
    selective: bool,
    /// Some probe expects to drop nearly all.
    very_selective: bool,
    /// A selective probe runs on the CPU, which can test the range of the keys in SIMD.
    ranged: bool,
    /// Every probe compares one value with both of two bounds, and expects to drop rows.
    stabbing: bool,
}

impl Demand {
    pub fn of(query: &Query, table: PipelineId, placements: &[Placement]) -> Self {
        let mut demand = Self { stabbing: true, ..Self::default() };
        for (pipeline, placement) in query.pipelines.iter().zip(placements).skip(table.0) {
            for step in &pipeline.steps {
                let Step::Probe(probe) = step else { continue };
                if probe.table == table {
                    let rows = if let Source::Table { table, .. } = &pipeline.source { table.rows() } else { 0 };
                    demand.probing_rows = demand.probing_rows.max(rows);
                    demand.stabbing &= matches!(&probe.bounds[..], [a, b] if a == b) && probe.hit_rate <= 0.9;
                    demand.selective |= probe.hit_rate <= 0.5;
                    demand.very_selective |= probe.hit_rate <= 0.1;
                    demand.ranged |= probe.hit_rate <= 0.5 && rows > 0 && placement.target.device() == Device::Cpu;
                }
            }
        }
        demand
    }
}

/// `sought` is always a probe's keys, then its bounds.
impl JoinTable {
    pub fn keyed(&self) -> Option<&KeyedTable> {
        if let Self::Keyed(table) = self { Some(table) } else { None }
    }

    /// The table has no more entries than this.
    pub fn bound(&self) -> u64 {
        match self {
            Self::Keyed(table) => table.bound,
            Self::Sorted(table) => table.bound(),
        }
    }

    pub fn has_bitmap(&self) -> bool {
        self.keyed().is_some_and(KeyedTable::has_bitmap)
    }

    /// Whether a probe finds a stretch of entries, rather than one slot.
    pub fn has_lists(&self) -> bool {
        self.keyed().is_none_or(KeyedTable::has_lists)
    }

    pub fn filter_bytes(&self) -> Option<u64> {
        match self {
            Self::Keyed(table) => table.filter_bytes(),
            Self::Sorted(table) => table.filter_bytes(),
        }
    }

    pub fn misses_cache(&self) -> bool {
        match self {
            Self::Keyed(table) => table.misses_cache(),
            Self::Sorted(table) => table.misses_cache(),
        }
    }

    pub fn touch(&self, cx: &Context, sought: &[Cell]) {
        match self {
            Self::Keyed(table) => table.touch(cx, Access::Read, sought),
            Self::Sorted(table) => table.touch(cx, sought),
        }
    }

    /// An `I32`: 0 if the filter rules the row out, else 1. Arbitrary for a row that is not `alive`.
    pub fn may_hold(&self, cx: &Context, sought: &[Cell], alive: Val) -> Val {
        match self {
            Self::Keyed(table) => {
                let mut key = table.keys.encode(cx, sought);
                key.possible = cx.k.and(key.possible, alive);
                table.may_hold(cx, &key)
            }
            Self::Sorted(table) => table.may_hold(cx, sought, alive),
        }
    }

    /// The entries for a row, in a table that has lists. One that is `sieved` has passed the filter.
    pub fn stretch(&self, cx: &Context, sought: &[Cell], sieved: bool) -> Stretch {
        match self {
            Self::Keyed(table) => Stretch::new(table.list(cx, table.find(cx, &table.keys.encode(cx, sought), sieved))),
            Self::Sorted(table) => table.search(cx, sought, sieved),
        }
    }

    /// Whether a stretch is only its two ends.
    pub fn has_plain_stretches(&self) -> bool {
        !matches!(self, Self::Sorted(table) if table.has_tree())
    }

    /// Brings the payload at the start of a stretch towards the cache.
    pub fn touch_entry(&self, cx: &Context, entry: Val) {
        let entries = match self {
            Self::Keyed(table) => table.lists.flatten().map(|buffer| (buffer, table.payload.words)),
            Self::Sorted(table) => Some(table.entries()),
        };
        if let Some((buffer, words)) = entries {
            cx.k.touch(cx.k.buffer(buffer), cx.k.mul(entry, words));
        }
    }

    /// Moves `entry` past any gap in its stretch.
    pub fn skip(&self, cx: &Context, stretch: &Stretch, entry: Var) {
        if let Self::Sorted(table) = self {
            table.skip(cx, stretch, entry);
        }
    }

    /// Whether the entry that is nearest to a probe's bound is the last of its stretch.
    pub fn nearest_is_last(&self) -> bool {
        matches!(self, Self::Sorted(table) if table.nearest_is_last())
    }

    /// A field of an entry, which is read only if it is `present`.
    pub fn payload(&self, cx: &Context, entry: Val, present: Val, field: usize) -> Cell {
        match self {
            Self::Keyed(table) => table.payload(cx, entry, present, field),
            Self::Sorted(table) => table.payload(cx, entry, present, field),
        }
    }
}
