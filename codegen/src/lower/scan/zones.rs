//! Skips the zones of a table whose least and greatest values rule out a filter or a join.

use yokedb_ir::column::ZONE_ROWS;
use yokedb_ir::kernel::{Element, Type, Val};
use yokedb_ir::pipeline::ProbeKind;

use super::schedule::Kind;
use super::sift::{self, Sift};
use super::{Row, Scan};
use crate::lower::context::Context;
use crate::lower::draft::MORSEL;

/// Of the columns that have zones.
const MAX_WIDTH_BYTES: u32 = 8;
const _: () = assert!(ZONE_ROWS.is_multiple_of(MORSEL), "a morsel lies in one zone");

/// A `Bool`: false if no row in the zone of the row at `index` passes the scan's steps, or a sample leaves it out.
pub fn may_pass(cx: &Context, scan: &Scan, index: Val) -> Val {
    let k = &cx.k;
    let zone = Zone { cx, scan, index };
    let test = |kind| match kind {
        Kind::Filter(predicate) => Some(zone.may_hold(&Sift::of(scan, predicate, MAX_WIDTH_BYTES)?)),
        Kind::Sieve(join) | Kind::Probe(join) => zone.may_match(join),
        Kind::Occupied => None,
    };
    k.all(scan.actions.iter().filter_map(|action| test(action.kind)).chain(zone.is_sampled()).collect::<Vec<_>>())
}

struct Zone<'a> {
    cx: &'a Context<'a>,
    scan: &'a Scan<'a>,
    /// Of one of its rows.
    index: Val,
}

impl Zone<'_> {
    fn may_hold(&self, sift: &Sift) -> Val {
        let k = &self.cx.k;
        match sift {
            Sift::Within(column, range) => self.extremes(*column).map_or(k.bool(true), |[least, greatest]| {
                let [low, high] = [range.min, range.max].map(|end| k.literal(Type::I64, end as u128));
                k.and(k.le_unsigned(least, high), k.le_unsigned(low, greatest))
            }),
            Sift::All(terms) => terms.iter().fold(k.bool(true), |all, term| k.and(all, self.may_hold(term))),
            Sift::Any(terms) => terms.iter().fold(k.bool(false), |any, term| k.or(any, self.may_hold(term))),
        }
    }

    fn may_match(&self, join: usize) -> Option<Val> {
        let (k, join) = (&self.cx.k, &self.scan.joins[join]);
        let (table, key) = (join.table.keyed()?, join.probe.keys.first()?);
        let (column, stored) = sift::siftable(self.scan, key)?;
        if !matches!(join.probe.kind, ProbeKind::Inner | ProbeKind::Semi) {
            return None;
        }
        let ([least, greatest], [low, high]) = (self.extremes(column)?, table.bounds_from(self.cx, stored.min)?);
        Some(k.and(k.le(least, high), k.le(low, greatest)))
    }

    fn is_sampled(&self) -> Option<Val> {
        let (k, scan) = (&self.cx.k, self.scan);
        (scan.zone_step > 1).then(|| {
            // Rows that were stored in order have their extremes at the two ends.
            let (number, last) = (self.number(), self.cx.number(scan.source.bound().saturating_sub(1) / ZONE_ROWS));
            k.or(k.eq(k.and(number, scan.zone_step - 1), 0), k.eq(number, last))
        })
    }

    fn number(&self) -> Val {
        let k = &self.cx.k;
        k.resize(k.shr(Row::new(self.cx, self.scan, self.index).position(), ZONE_ROWS.ilog2()), Type::I32)
    }

    /// The zone's least and greatest stored offset, as `I64`s.
    fn extremes(&self, column: usize) -> Option<[Val; 2]> {
        let k = &self.cx.k;
        let region = self.cx.host_region("zones", &self.scan.source.zones(column)?);
        let first = k.shl(self.number(), 1);
        Some([0, 1].map(|end| k.load(region, Element::U64, k.add(first, end))))
    }
}
