//! The ways to read a column of text, and what each makes of one value.

use std::sync::Arc;

use yokedb_ir::DataType;

use super::number;
use super::temporal::{self, MICROS_PER_DAY, Order, Pattern};
use crate::options::Session;

/// What may stand between thousands where the decimal mark is a comma.
const CONTINENTAL_SEPARATORS: [char; 4] = ['.', ' ', '\u{a0}', '\u{202f}'];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Boolean,
    BigInt,
    HugeInt,
    /// With the separator that the options give.
    SpelledInteger,
    Double,
    /// With the marks that the options give.
    SpelledDouble,
    /// `1,234.5`.
    GroupedDouble,
    /// `1.234,5`.
    CommaDouble,
    /// `$12` or `(3.5)`. It is never read so, only pointed out.
    Decorated,
    /// By `dateformat`.
    PatternDate,
    /// By `timestampformat`.
    PatternTimestamp,
    Date(Order),
    Timestamp(Order),
    Zoned,
    Time,
    Text,
}

/// How the options say that values are spelled.
#[derive(Debug)]
pub(crate) struct Spelling {
    pub decimal_mark: Option<char>,
    pub thousands: Option<char>,
    pub date_pattern: Option<Pattern>,
    pub timestamp_pattern: Option<Pattern>,
    pub session: Arc<dyn Session>,
}

impl Spelling {
    pub fn new(session: Arc<dyn Session>) -> Self {
        Self { decimal_mark: None, thousands: None, date_pattern: None, timestamp_pattern: None, session }
    }

    pub fn has_marks(&self) -> bool {
        self.decimal_mark == Some(',') || self.thousands.is_some()
    }

    /// Microseconds since 1970 in UTC. A time with no offset is in the zone that it names, or else in the session's.
    fn instant(&self, text: &[u8]) -> Option<i64> {
        let by_pattern =
            self.timestamp_pattern.as_ref().and_then(|it| Some((it.parse_with_zone(text)?, it.has_offset())));
        let local = match by_pattern {
            Some(((micros, _), true)) => return Some(micros),
            Some(((micros, zone), false)) => format!("{} {zone}", temporal::standard(micros)?),
            None if let Some(micros) = temporal::instant(text) => return Some(micros),
            None => temporal::local_time(text)?,
        };
        self.session.parse(&local, DataType::TIMESTAMP_TZ).ok()?.as_int()?.try_into().ok()
    }

    /// A number in the plain spelling.
    pub fn plain_number(&self, text: &[u8]) -> Option<String> {
        let mut text = str::from_utf8(text).ok()?.to_owned();
        text.retain(|c| Some(c) != self.thousands);
        number::respelled(text.as_bytes(), self.decimal_mark.unwrap_or('.'), &[])
    }
}

impl Kind {
    pub fn sql_type(self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::BigInt | Self::SpelledInteger => DataType::BigInt,
            Self::HugeInt => DataType::HugeInt,
            Self::Double | Self::SpelledDouble | Self::GroupedDouble | Self::CommaDouble => DataType::Double,
            Self::PatternDate | Self::Date(_) => DataType::Date,

            Self::PatternTimestamp | Self::Timestamp(_) => DataType::Timestamp,
            Self::Zoned => DataType::TIMESTAMP_TZ,
            Self::Time => DataType::Time,
            Self::Decorated | Self::Text => DataType::Varchar,
        }
    }

    pub fn order(self) -> Option<Order> {
        if let Self::Date(order) | Self::Timestamp(order) = self { Some(order) } else { None }
    }

    pub fn fits(self, text: &[u8], spelling: &Spelling) -> bool {
        match self {
            Self::HugeInt => number::wide_integer(text).is_some(),
            Self::Double | Self::SpelledDouble | Self::GroupedDouble | Self::CommaDouble => {
                self.float(text, spelling).is_some()
            }
            Self::Decorated => number::is_decorated(text),
            Self::Text => true,
            _ => self.int(text, spelling).is_some(),
        }
    }

    /// The value, for a kind that is stored in 64 bits.
    pub fn int(self, text: &[u8], spelling: &Spelling) -> Option<i64> {
        match self {
            Self::Boolean => boolean(text),
            Self::BigInt => number::integer(text),
            Self::SpelledInteger => number::integer(spelling.plain_number(text)?.as_bytes()),
            Self::PatternDate => Some(spelling.date_pattern.as_ref()?.parse(text)?.div_euclid(MICROS_PER_DAY)),
            Self::PatternTimestamp => spelling.timestamp_pattern.as_ref()?.parse(text),
            Self::Date(order) => temporal::date(text, order).map(i64::from),
            Self::Timestamp(order) => temporal::timestamp(text, order),
            Self::Zoned => spelling.instant(text),
            Self::Time => temporal::time(text),
            _ => None,
        }
    }

    /// The value, for a kind of DOUBLE.
    pub fn float(self, text: &[u8], spelling: &Spelling) -> Option<f64> {
        let plain = match self {
            Self::SpelledDouble => spelling.plain_number(text)?,
            Self::GroupedDouble => number::respelled(text, '.', &[','])?,
            Self::CommaDouble => number::respelled(text, ',', &CONTINENTAL_SEPARATORS)?,
            _ => return number::double(text),
        };
        number::double(plain.as_bytes())
    }
}

fn boolean(text: &[u8]) -> Option<i64> {
    let is_any = |words: [&str; 3]| words.iter().any(|word| word.as_bytes().eq_ignore_ascii_case(text));
    if is_any(["true", "t", "yes"]) { Some(1) } else { is_any(["false", "f", "no"]).then_some(0) }
}
