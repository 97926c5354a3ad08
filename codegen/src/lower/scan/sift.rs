//! Range tests on stored columns, which the CPU runs in SIMD on 64 rows at once.

use yokedb_ir::column::Encoding;
use yokedb_ir::kernel::{Element, Type, Val};
use yokedb_ir::{Comparison, DataType, Expr, ExprKind, Range};

use super::Scan;
use super::source::{column_domain, element_of};
use crate::lower::context::Context;

pub const GROUP_ROWS: u32 = 64;
pub const MAX_LANE_BYTES: u32 = 4;
/// With more ranges than this, a test of each row is quicker.
const MAX_RANGES: usize = 12;

/// A predicate that is true exactly where the sift passes. It has no NOT, so NULL may count as false throughout.
pub enum Sift {
    /// The column is not NULL, and its stored offset lies in the range.
    Within(usize, Range),
    All(Vec<Sift>),
    Any(Vec<Sift>),
}

impl Sift {
    /// `None` unless it tests only columns of up to this width.
    pub fn of(scan: &Scan, predicate: &Expr, max_width_bytes: u32) -> Option<Self> {
        let columns = scan.inputs([predicate]).columns;
        let fits = columns.into_iter().all(|column| scan.source.width_bytes(column) <= max_width_bytes);
        fits.then(|| Self::of_outcome(scan, predicate, true))?.filter(|sift| sift.ranges() <= MAX_RANGES)
    }

    /// The sift for where a predicate has this value.
    fn of_outcome(scan: &Scan, predicate: &Expr, outcome: bool) -> Option<Self> {
        if outcome && let Some(sift) = Self::of_codes(scan, predicate) {
            return Some(sift);
        }
        let terms =
            |terms: &[Expr]| terms.iter().map(|term| Self::of_outcome(scan, term, outcome)).collect::<Option<Vec<_>>>();
        match (&predicate.kind, outcome) {
            (ExprKind::And(all), true) | (ExprKind::Or(all), false) => Some(Self::all(terms(all)?)),
            (ExprKind::Or(any), true) | (ExprKind::And(any), false) => Some(Self::Any(terms(any)?)),
            (ExprKind::Not(inner), _) => Self::of_outcome(scan, inner, !outcome),
            (ExprKind::Compare(comparison, left, right), _) => match left.as_literal() {
                Some(value) => Self::of_comparison(scan, right, comparison.mirrored(), value.as_int()?, outcome),
                None => Self::of_comparison(scan, left, *comparison, right.as_literal()?.as_int()?, outcome),
            },
            (ExprKind::InList(column, values), true) if values.len() <= MAX_RANGES => {
                let equal =
                    |value: &yokedb_ir::Value| Self::of_comparison(scan, column, Comparison::Eq, value.as_int()?, true);
                Some(Self::Any(values.iter().map(equal).collect::<Option<_>>()?))
            }
            _ => None,
        }
    }

    fn of_comparison(scan: &Scan, column: &Expr, comparison: Comparison, value: i128, outcome: bool) -> Option<Self> {
        let (index, stored) = stored_integers(scan, column)?;
        if matches!(comparison, Comparison::Distinct | Comparison::NotDistinct) {
            return None;
        }
        // Just outside the stored range is as good as far outside, and cannot overflow.
        let last = stored.span() as i128;
        let at = value.saturating_sub(stored.min).clamp(-1, last + 1);
        let sides = [(0, at - 1), (at, at), (at + 1, last)].into_iter().zip([-1, 0, 1]);
        let mut ranges: Vec<Range> = Vec::new();
        for ((min, max), _) in sides.filter(|(_, side)| comparison.holds(side.cmp(&0)) == outcome) {
            match (Range::new(min, max).intersect(Range::new(0, last)), ranges.last_mut()) {
                (Some(range), Some(previous)) if previous.max + 1 == range.min => previous.max = range.max,
                (range, _) => ranges.extend(range),
            }
        }
        Some(Self::any_of(index, ranges))
    }

    fn of_codes(scan: &Scan, predicate: &Expr) -> Option<Self> {
        let mut mentions = predicate.nodes().filter(|node| node.as_column().is_some());
        let first = mentions.next()?;
        let (index, column) = scan.stored_column(first)?;
        let Encoding::Dictionary { strings, .. } = &column.encoding else { return None };
        if !mentions.all(|other| other == first) {
            return None;
        }
        let codes = scan.draft.tabulations.true_codes(scan.draft, predicate, strings, column.validity.is_some())?;
        Some(Self::any_of(index, codes))
    }

    fn any_of(column: usize, ranges: Vec<Range>) -> Self {
        match ranges[..] {
            [only] => Self::Within(column, only),
            _ => Self::Any(ranges.into_iter().map(|range| Self::Within(column, range)).collect()),
        }
    }

    /// A conjunction, in which ranges of one column are intersected.
    pub fn all(terms: Vec<Self>) -> Self {
        let mut kept: Vec<Self> = Vec::new();
        for term in terms.into_iter().flat_map(|term| if let Self::All(inner) = term { inner } else { vec![term] }) {
            let twin = kept.iter_mut().find_map(|known| match (known, &term) {
                (Self::Within(a, known), Self::Within(b, range)) if a == b => Some((known, *range)),
                _ => None,
            });
            match twin.map(|(known, range)| known.intersect(range).map(|both| *known = both)) {
                Some(Some(())) => {}
                Some(None) => return Self::Any(Vec::new()),
                None => kept.push(term),
            }
        }
        Self::All(kept)
    }

    fn ranges(&self) -> usize {
        match self {
            Self::Within(..) => 1,
            Self::All(terms) | Self::Any(terms) => terms.iter().map(Self::ranges).sum(),
        }
    }

    /// An `I64` with a bit for each row of a group that passes.
    pub fn mask(&self, cx: &Context, scan: &Scan, group: Val) -> Val {
        let k = &cx.k;
        match self {
            Self::Within(column, range) => {
                within(cx, scan, *column, group, cx.number(range.min as u64), cx.number(range.span() as u64))
            }
            Self::All(terms) => {
                terms.iter().fold(k.int(Type::I64, -1), |all, term| k.and(all, term.mask(cx, scan, group)))
            }
            Self::Any(terms) => {
                terms.iter().fold(k.int(Type::I64, 0), |any, term| k.or(any, term.mask(cx, scan, group)))
            }
        }
    }
}

/// The position and stored range of a column of integers that fit SIMD lanes.
pub fn siftable(scan: &Scan, expr: &Expr) -> Option<(usize, Range)> {
    stored_integers(scan, expr).filter(|&(index, _)| scan.source.width_bytes(index) <= MAX_LANE_BYTES)
}

fn stored_integers(scan: &Scan, expr: &Expr) -> Option<(usize, Range)> {
    let (index, column) = scan.stored_column(expr)?;
    let is_ordered = matches!(column.encoding, Encoding::Int(_)) && column.ty != DataType::Interval;
    is_ordered.then(|| (index, column_domain(column).range))
}

/// The mask of a group's rows whose stored offset is from `low` to `low + span`.
pub fn within(cx: &Context, scan: &Scan, column: usize, group: Val, low: Val, span: Val) -> Val {
    let k = &cx.k;
    let regions = scan.regions(cx, column);
    let Some((values, width)) = regions.values else { return k.int(Type::I64, -1) };
    let (lanes, vectors) = (16 / width, GROUP_ROWS * width / 16);
    let first = k.mul(k.resize(group, Type::I64), vectors);
    let mask = (0..vectors).fold(k.int(Type::I64, 0), |mask, vector| {
        let bits = k.lanes_within(k.load(values, Element::V128, k.add(first, vector)), element_of(width), low, span);
        k.or(mask, k.shl(k.resize(bits, Type::I64), vector * lanes))
    });
    regions.validity.map_or(mask, |validity| k.and(mask, k.load(validity, Element::U64, group)))
}
