//! What a column's values say about its type.

use std::ops::BitAnd;

use super::kind::{Kind, Spelling};
use super::number;
use super::temporal::{self, Order};

/// The first that fits every value wins. Among orders of dates, this is DuckDB's preference.
const CANDIDATES: [Kind; 21] = [
    Kind::PatternDate,
    Kind::PatternTimestamp,
    Kind::Boolean,
    Kind::BigInt,
    Kind::HugeInt,
    Kind::SpelledInteger,
    Kind::Double,
    Kind::SpelledDouble,
    Kind::GroupedDouble,
    Kind::CommaDouble,
    Kind::Decorated,
    Kind::Date(Order::Evident),
    Kind::Date(Order::Ymd),
    Kind::Date(Order::Dmy),
    Kind::Date(Order::Mdy),
    Kind::Timestamp(Order::Evident),
    Kind::Timestamp(Order::Ymd),
    Kind::Timestamp(Order::Dmy),
    Kind::Timestamp(Order::Mdy),
    Kind::Zoned,
    Kind::Time,
];

/// A column with more different values that fit no type is simply text.
const MAX_ODD_VALUES: usize = 3;

/// What people write for a missing value, in lower case.
const MISSING: [&str; 14] =
    ["", "na", "n/a", "n.a.", "#n/a", "<na>", "null", "none", "nil", "nat", "\\n", "-", "?", "."];

/// A set of candidates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Kinds(u32);

impl Kinds {
    /// Those that the options allow.
    pub fn allowed(spelling: &Spelling) -> Self {
        Self::all(|kind| match kind {
            Kind::PatternDate => spelling.date_pattern.is_some(),
            Kind::PatternTimestamp => spelling.timestamp_pattern.as_ref().is_some_and(|it| !it.has_zone()),
            Kind::SpelledDouble => spelling.has_marks(),
            Kind::SpelledInteger => spelling.thousands.is_some(),
            Kind::Double => !spelling.has_marks(),
            Kind::GroupedDouble | Kind::CommaDouble | Kind::Decorated => {
                spelling.decimal_mark.is_none() && spelling.thousands.is_none()
            }
            Kind::Date(order) => order == Order::Evident || spelling.date_pattern.is_none(),
            Kind::Timestamp(order) => order == Order::Evident || spelling.timestamp_pattern.is_none(),
            _ => true,
        })
    }

    pub fn all(accept: impl Fn(Kind) -> bool) -> Self {
        Self(u32::MAX).filter(accept)
    }

    pub fn filter(self, accept: impl Fn(Kind) -> bool) -> Self {
        Self(self.bits().filter(|&bit| accept(CANDIDATES[bit])).map(|bit| 1 << bit).sum())
    }

    pub fn iter(self) -> impl Iterator<Item = Kind> {
        self.bits().map(|bit| CANDIDATES[bit])
    }

    pub fn contains(self, kind: Kind) -> bool {
        self.iter().any(|it| it == kind)
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    fn bits(self) -> impl Iterator<Item = usize> {
        let rests = std::iter::successors(Some(self.0), |rest| Some(rest & rest.wrapping_sub(1)));
        rests.map(|rest| rest.trailing_zeros() as usize).take_while(|&bit| bit < CANDIDATES.len())
    }

    /// Those that fit a value. One that is wider than a kind that fits is not tried.
    pub fn fitting(self, text: &[u8], spelling: &Spelling) -> Self {
        let mut fitting = 0;
        for bit in self.bits() {
            let fits = match CANDIDATES[bit] {
                _ if fitting >> bit & 1 == 1 => false,
                Kind::Date(Order::Evident) if temporal::iso_date(text).is_some() => true,
                kind => kind.fits(text, spelling),
            };
            fitting |= if fits { WIDER[bit] } else { 0 };
        }
        Self(self.0 & fitting)
    }
}

/// For each candidate, itself and those that take all that it takes.
const WIDER: [u32; CANDIDATES.len()] = {
    let mut wider = [0; CANDIDATES.len()];
    let mut pair = 0;
    while pair < CANDIDATES.len() * CANDIDATES.len() {
        let (narrow, wide) = (pair / CANDIDATES.len(), pair % CANDIDATES.len());
        let is_wider = match (CANDIDATES[narrow], CANDIDATES[wide]) {
            (Kind::BigInt, Kind::HugeInt | Kind::SpelledInteger)
            | (Kind::BigInt | Kind::HugeInt, Kind::Double | Kind::SpelledDouble | Kind::CommaDouble)
            | (Kind::BigInt | Kind::HugeInt | Kind::Double, Kind::GroupedDouble | Kind::Decorated)
            | (Kind::Date(Order::Evident) | Kind::Timestamp(Order::Evident), Kind::Zoned) => true,
            (Kind::Date(a), Kind::Timestamp(b)) => a as u8 == b as u8,
            _ => narrow == wide,
        };
        wider[narrow] |= (is_wider as u32) << wide;
        pair += 1;
    }
    wider
};

impl BitAnd for Kinds {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

/// A value, and where it is.
#[derive(Clone, Debug)]
pub(crate) struct Example {
    pub text: Vec<u8>,
    pub file: usize,
    pub line: u64,
}

#[derive(Clone, Debug)]
pub(crate) struct Evidence {
    /// What fits all values but the odd ones.
    pub kinds: Kinds,
    /// The count of those values.
    pub typed: u64,
    /// The last value that narrowed the kinds.
    pub telling: Option<Example>,
    /// The different values that fit none of the kinds, until there are too many.
    pub odd: Vec<Example>,
    pub odd_count: u64,
    /// Some value that fits the kinds has a comma.
    pub has_commas: bool,
    pub has_nulls: bool,
}

impl Evidence {
    pub fn new(kinds: Kinds) -> Self {
        Self { kinds, typed: 0, telling: None, odd: Vec::new(), odd_count: 0, has_commas: false, has_nulls: false }
    }

    /// `place` gives the value's file and line.
    #[inline]
    pub fn observe(&mut self, text: &[u8], spelling: &Spelling, place: impl FnOnce() -> (usize, u64)) {
        if self.is_plain_text() {
            return;
        }
        let example = || {
            let (file, line) = place();
            Example { text: text.to_vec(), file, line }
        };
        if self.odd.iter().any(|odd| odd.text == text) {
            self.odd_count += 1;
            return;
        }
        let fitting = self.kinds.fitting(text, spelling);
        if fitting.is_empty() {
            self.odd_count += 1;
            self.odd.push(example());
            return;
        }
        self.typed += 1;
        self.has_commas |= text.contains(&b',');
        if fitting != self.kinds || self.telling.is_none() {
            (self.kinds, self.telling) = (fitting, Some(example()));
        }
    }

    /// Takes in what later rows say.
    pub fn merge(&mut self, later: Self) {
        let kinds = self.kinds & later.kinds;
        let mut odd = later.odd;
        if later.typed > 0 && kinds.is_empty() {
            self.odd_count += later.typed;
            odd.extend(later.telling);
        } else if later.typed > 0 {
            if kinds != self.kinds || self.telling.is_none() {
                self.telling = later.telling;
            }
            (self.kinds, self.typed) = (kinds, self.typed + later.typed);
        }
        self.odd_count += later.odd_count;
        self.has_commas |= later.has_commas;
        self.has_nulls |= later.has_nulls;
        for example in odd {
            if !self.is_plain_text() && self.odd.iter().all(|known| known.text != example.text) {
                self.odd.push(example);
            }
        }
    }

    pub fn is_unseen(&self) -> bool {
        self.typed + self.odd_count == 0
    }

    fn is_plain_text(&self) -> bool {
        self.odd.len() > MAX_ODD_VALUES
    }

    /// What fits every value.
    pub fn fitting(&self) -> Kinds {
        if self.odd.is_empty() && self.typed > 0 { self.kinds } else { Kinds(0) }
    }

    /// The value that keeps a column as text which was probably not meant to be.
    pub fn spoiler(&self) -> Option<&Example> {
        let is_meant = self.odd.iter().any(|odd| number::is_code(&odd.text));
        let is_likely = self.odd.iter().all(|odd| is_missing(&odd.text))
            || (self.typed >= 2 * self.odd_count && !self.kinds.contains(Kind::Boolean));
        self.odd.first().filter(|_| self.typed > 0 && !self.is_plain_text() && !is_meant && is_likely)
    }
}

/// Whether it is a usual word for a missing value.
pub(crate) fn is_missing(text: &[u8]) -> bool {
    MISSING.iter().any(|word| word.as_bytes().eq_ignore_ascii_case(text.trim_ascii()))
}
