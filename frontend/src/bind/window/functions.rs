//! The functions that need a window: ranks, and the values of other rows.
//!
//! Ranks, `lag` and `lead` ignore the frame, unless the call has an ORDER BY of its own. They then work within the
//! frame, in that order.

use yokedb_ir::pipeline::Ties;
use yokedb_ir::{DataType, Error, Expr, Result};

use super::edges::FARTHEST;
use super::frame::Frame;
use super::layers::Sheet;
use crate::bind::term::Term;
use crate::plan::SortKey;
use crate::plan::expr::null;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Function {
    RowNumber,
    Rank,
    DenseRank,
    PercentRank,
    CumeDist,
    Ntile,
    Lag,
    Lead,
    FirstValue,
    LastValue,
    NthValue,
    Fill,
}

pub(super) const FUNCTIONS: &[(&[&str], Function)] = &[
    (&["row_number"], Function::RowNumber),
    (&["rank"], Function::Rank),
    (&["dense_rank", "rank_dense"], Function::DenseRank),
    (&["percent_rank"], Function::PercentRank),
    (&["cume_dist"], Function::CumeDist),
    (&["ntile"], Function::Ntile),
    (&["lag"], Function::Lag),
    (&["lead"], Function::Lead),
    (&["first_value", "first"], Function::FirstValue),
    (&["last_value", "last"], Function::LastValue),
    (&["nth_value"], Function::NthValue),
    (&["fill"], Function::Fill),
];

/// A call, within its window.
pub(super) struct Site<'a, 's> {
    pub frame: &'a Frame<'a, 's>,
    /// The call's own.
    pub order: &'a [SortKey],
    pub ignores_nulls: bool,
}

impl Function {
    pub fn find(name: &str) -> Option<Self> {
        FUNCTIONS.iter().find(|(names, _)| names.contains(&name)).map(|&(_, function)| function)
    }

    pub fn reads_frame(self) -> bool {
        matches!(self, Self::FirstValue | Self::LastValue | Self::NthValue)
    }

    pub fn write(self, name: &str, site: &Site, arguments: &[Expr]) -> Result<Expr> {
        let (sheet, frame) = (site.frame.sheet, site.frame);
        let arguments: Vec<Term> = arguments.iter().map(|argument| sheet.stored(argument)).collect();
        let share = |part: Term, whole: Term| (part.double() / whole.double()).unless(whole.le(0), 0.0);
        let rank = |before: Term| if site.order.is_empty() { sheet.rank(before) } else { before + 1 };
        let result = match (self, &arguments[..]) {
            (Self::RowNumber, []) => rank(site.before(Ties::Earlier)),
            (Self::Rank, []) => rank(site.before(Ties::None)),
            (Self::DenseRank, []) => {
                let run = |position| sheet.run(sheet.order.len(), position);
                rank(run(sheet.position()) - run(sheet.partition()[0].clone()))
            }
            (Self::PercentRank, []) => share(site.before(Ties::None), site.size() - 1),
            (Self::CumeDist, []) => share(site.before(Ties::All), site.size()),
            (Self::Ntile, [tiles]) => site.tile(&tiles.cast(DataType::BigInt)),
            (Self::Lag | Self::Lead, [value, rest @ ..]) if rest.len() <= 2 => {
                let steps = rest.first().map_or(1.into(), |steps| steps.cast(DataType::BigInt));
                let forward = steps.clamp(-FARTHEST, FARTHEST) * if self == Self::Lag { -1 } else { 1 };
                let default = rest.get(1).map_or(null(value.ty()).into(), |default| default.cast(value.ty()));
                site.shifted(value, sheet.named(forward), default).only_if(steps.exists())
            }
            (Self::FirstValue, [value]) => sheet.fetch(value, frame.first(&site.counts(value), site.order)),
            (Self::LastValue, [value]) => site.nth(value, frame.count(&site.counts(value)) - 1),
            (Self::NthValue, [value, nth]) => site.nth(value, nth.cast(DataType::BigInt).clamp(0, FARTHEST) - 1),
            (Self::Fill, [value]) => sheet.fill(value)?,
            _ => return Err(Error::invalid(format!("wrong number of arguments for `{name}`"))),
        };
        result.0
    }
}

impl<'s> Site<'_, 's> {
    fn sheet(&self) -> &Sheet<'s> {
        self.frame.sheet
    }

    /// Whether a row with this value counts.
    fn counts(&self, value: &Term) -> Term {
        if self.ignores_nulls { value.exists() } else { true.into() }
    }

    fn size(&self) -> Term {
        self.frame.count(&true.into())
    }

    /// The rows that come before the current one.
    fn before(&self, ties: Ties) -> Term {
        let position = match ties {
            _ if !self.order.is_empty() => return self.frame.rank(&true.into(), self.order, ties),
            Ties::Earlier => self.sheet().position(),
            Ties::None => self.sheet().peers()[0].clone(),
            Ties::All => self.sheet().peers()[1].clone(),
        };
        position - &self.sheet().partition()[0]
    }

    /// The first tiles have a row more than the others.
    fn tile(&self, tiles: &Term) -> Term {
        let (sheet, size) = (self.sheet(), self.size());
        let count = sheet.require(tiles.gt(0).or_else(true), "the argument of `ntile` must be above zero", tiles);
        let count = sheet.named(count.with("least", &size).with("greatest", 1));
        let (rows, larger) = (sheet.named(size.with("//", &count).with("greatest", 1)), &size % &count);
        let row = sheet.named(self.before(Ties::Earlier).with("least", &size - 1).with("greatest", 0));
        let tile = row.with("//", &rows + 1).with("greatest", (&row - larger).with("//", rows)) + 1;
        tile.only_if(tiles.exists().and(size.gt(0)))
    }

    fn nth(&self, value: &Term, count: Term) -> Term {
        self.sheet().fetch(value, self.frame.nth(&self.counts(value), self.order, count))
    }

    fn shifted(&self, value: &Term, steps: Term, default: Term) -> Term {
        let (sheet, counts, [start, end]) = (self.sheet(), self.counts(value), &self.frame.spans[0]);
        let position = sheet.position();
        let before = match self.order {
            [] => sheet.count_before(&counts, position.clone()) - sheet.count_before(&counts, start.clone()),
            order => self.frame.rank(&counts, order, Ties::Earlier),
        };
        let is_counted =
            if self.order.is_empty() { counts.clone() } else { counts.and(position.ge(start)).and(position.lt(end)) };
        // A row that is not counted takes up no place, so one step forward from it is already taken.
        let place = match is_counted.is_true() {
            true => before + &steps,
            false => before + steps.unless(is_counted.not().and(steps.gt(0)), &steps - 1),
        };
        let place = sheet.named(place);
        let found = default.unless(place.ge(0).and(place.lt(self.frame.count(&counts))), self.nth(value, place));
        if self.ignores_nulls { found.unless(steps.eq(0), value) } else { found }
    }
}
