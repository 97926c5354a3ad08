//! Dates and times as files spell them.

use std::ops::RangeInclusive;

use chrono::format::{Fixed, Item, Parsed, StrftimeItems};
use chrono::{DateTime, Datelike, FixedOffset, NaiveDate};
use yokedb_ir::Result;

use crate::options::Argument;

pub(crate) const MICROS_PER_DAY: i64 = 86_400_000_000;

/// 1970-01-01, counted from the start of the year 1.
const EPOCH_DAY: i32 = 719_163;

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

/// The order of year, month and day.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Order {
    /// It is evident: a year of four digits comes first, or the month is named.
    Evident,
    /// With a year of two digits.
    Ymd,
    Dmy,
    Mdy,
}

/// What [`date`] gives for exactly `YYYY-MM-DD`.
#[inline(always)]
pub(super) fn iso_date(text: &[u8]) -> Option<i32> {
    let &[y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1] = text else { return None };
    days(two_digits(y0, y1)? * 100 + two_digits(y2, y3)?, two_digits(m0, m1)?, two_digits(d0, d1)?)
}

/// What [`timestamp`] gives for exactly `YYYY-MM-DD HH:MM:SS`.
#[inline(always)]
pub(super) fn iso_timestamp(text: &[u8]) -> Option<i64> {
    let (date, &[b' ' | b'T', h0, h1, b':', m0, m1, b':', s0, s1]) = text.split_at_checked(10)? else { return None };
    let (hour, minute, second) = (two_digits(h0, h1)?, two_digits(m0, m1)?, two_digits(s0, s1)?);
    let micros = i64::from(hour * 3600 + minute * 60 + second) * 1_000_000;
    (hour < 24 && minute < 60 && second < 60).then_some(i64::from(iso_date(date)?) * MICROS_PER_DAY + micros)
}

#[inline(always)]
fn two_digits(tens: u8, ones: u8) -> Option<u32> {
    let (tens, ones) = (u32::from(tens.wrapping_sub(b'0')), u32::from(ones.wrapping_sub(b'0')));
    (tens < 10 && ones < 10).then_some(tens * 10 + ones)
}

#[inline(always)]
fn days(year: u32, month: u32, day: u32) -> Option<i32> {
    Some(NaiveDate::from_ymd_opt(year as i32, month, day)?.num_days_from_ce() - EPOCH_DAY)
}

/// Days since 1970.
pub(super) fn date(text: &[u8], order: Order) -> Option<i32> {
    let mut text = Cursor(text.trim_ascii());
    text.date(order).filter(|_| text.0.is_empty())
}

/// Microseconds since 1970. A date alone is its midnight.
pub(super) fn timestamp(text: &[u8], order: Order) -> Option<i64> {
    let mut text = Cursor(text.trim_ascii());
    text.timestamp(order).filter(|_| matches!(text.0, b"" | b" UTC"))
}

/// Microseconds since 1970 in UTC, if the text has an offset from that.
pub(super) fn instant(text: &[u8]) -> Option<i64> {
    let mut text = Cursor(text.trim_ascii());
    let local = text.timestamp(Order::Evident)?;
    let mut zone = Cursor(text.0.trim_ascii_start());
    if matches!(zone.0, b"Z" | b"UTC") {
        return Some(local);
    }
    let sign = if zone.eat(b"+-")? == b'-' { -1 } else { 1 };
    let minutes = match *zone.0 {
        [h0, h1] => two_digits(h0, h1)? * 60,
        [h0, h1, m0, m1] | [h0, h1, b':', m0, m1] => {
            two_digits(h0, h1)? * 60 + two_digits(m0, m1).filter(|&m| m < 60)?
        }
        _ => return None,
    };
    (minutes < 24 * 60).then(|| local - sign * i64::from(minutes) * 60_000_000)
}

/// A timestamp in the standard spelling, and what may be the name of a time zone after it.
pub(super) fn local_time(text: &[u8]) -> Option<String> {
    let mut text = Cursor(text.trim_ascii());
    let local = standard(text.timestamp(Order::Evident)?)?;
    let zone = str::from_utf8(text.0).ok().filter(|zone| zone.is_empty() || zone.starts_with(' '))?;
    Some(local + zone)
}

pub(super) fn standard(micros: i64) -> Option<String> {
    Some(DateTime::from_timestamp_micros(micros)?.naive_utc().to_string())
}

/// Microseconds since midnight.
pub(super) fn time(text: &[u8]) -> Option<i64> {
    let mut text = Cursor(text.trim_ascii());
    text.time().filter(|_| text.0.is_empty())
}

/// The text that is still to be read.
struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn timestamp(&mut self, order: Order) -> Option<i64> {
        let midnight = i64::from(self.date(order)?) * MICROS_PER_DAY;
        let [b' ' | b'T', rest @ ..] = self.0 else { return Some(midnight) };
        self.0 = rest;
        Some(midnight + self.time()? + self.half_day_offset(rest)?)
    }

    fn date(&mut self, order: Order) -> Option<i32> {
        let first = self.digits();
        if order == Order::Evident && first.len() != 4 {
            return self.named_date(first);
        }
        let separator = [self.eat(if order == Order::Evident { b"-/. " } else { b"-/." })?];
        let second = self.digits();
        self.eat(&separator)?;
        let third = self.digits();
        let (year, month, day) = match order {
            Order::Evident | Order::Ymd => (first, second, third),
            Order::Dmy => (third, second, first),
            Order::Mdy => (third, first, second),
        };
        // `1.2.10` is a version.
        let widths = if year.len() == 2 && separator == *b"." { 2..=2 } else { 1..=2 };
        let is_dated = widths.contains(&month.len()) && widths.contains(&day.len());
        (is_dated && (order != Order::Ymd || year.len() == 2))
            .then(|| days(self::year(year)?, value(month), value(day)))?
    }

    /// `31 Jan 2026`, `31-Jan-26` or `January 31, 2026`, of which `day` has been read.
    fn named_date(&mut self, mut day: &'a [u8]) -> Option<i32> {
        if !day.is_empty() {
            self.eat(b" -/")?;
        }
        let name = self.take_while(u8::is_ascii_alphabetic);
        let is_it = |month: &&str| [&month[..3], month].iter().any(|it| it.as_bytes().eq_ignore_ascii_case(name));
        let month = MONTHS.iter().position(is_it)? as u32 + 1;
        if day.is_empty() {
            self.eat(b" -")?;
            day = self.digits();
        }
        self.eat(b",");
        self.eat(b" -/")?;
        (1..=2).contains(&day.len()).then(|| days(year(self.digits())?, month, value(day)))?
    }

    fn time(&mut self) -> Option<i64> {
        let hour = self.number(1..=2)?;
        self.eat(b":")?;
        let minute = self.number(2..=2)?;
        let (mut second, mut micros) = (0, 0);
        if self.eat(b":").is_some() {
            second = self.number(2..=2)?;
            if self.eat(b".").is_some() {
                let digits = self.digits();
                let kept = digits.len().min(6);
                micros = value(&digits[..kept]) * 10_u32.pow(6 - kept as u32);
            }
        }
        let micros = i64::from(hour * 3600 + minute * 60 + second) * 1_000_000 + i64::from(micros);
        (minute < 60 && second < 60 && micros <= MICROS_PER_DAY).then_some(micros)
    }

    /// What `AM` or `PM` adds to the time that was read from `time`.
    fn half_day_offset(&mut self, time: &[u8]) -> Option<i64> {
        let rest = self.0.trim_ascii_start();
        let Some(half) = [b"AM", b"PM"].iter().position(|suffix| rest.eq_ignore_ascii_case(*suffix)) else {
            return Some(0);
        };
        self.0 = &[];
        let hour = Cursor(time).number(1..=2).filter(|hour| (1..=12).contains(hour))?;
        Some((half as i64 - i64::from(hour / 12)) * MICROS_PER_DAY / 2)
    }

    fn number(&mut self, width: RangeInclusive<usize>) -> Option<u32> {
        let digits = self.digits();
        width.contains(&digits.len()).then(|| value(digits))
    }

    fn digits(&mut self) -> &'a [u8] {
        self.take_while(u8::is_ascii_digit)
    }

    fn take_while(&mut self, accept: impl Fn(&u8) -> bool) -> &'a [u8] {
        let (taken, rest) = self.0.split_at(self.0.iter().take_while(|byte| accept(byte)).count());
        self.0 = rest;
        taken
    }

    fn eat(&mut self, any_of: &[u8]) -> Option<u8> {
        let (&first, rest) = self.0.split_first().filter(|(first, _)| any_of.iter().any(|byte| byte == *first))?;
        self.0 = rest;
        Some(first)
    }
}

fn value(digits: &[u8]) -> u32 {
    digits.iter().fold(0, |value, digit| value * 10 + u32::from(digit - b'0'))
}

/// Two digits are a year from 1969 to 2068.
fn year(digits: &[u8]) -> Option<u32> {
    match digits.len() {
        2 => Some(value(digits) + if value(digits) < 69 { 2000 } else { 1900 }),
        4 => Some(value(digits)),
        _ => None,
    }
}

/// The value of `dateformat` or `timestampformat`.
#[derive(Clone, Debug)]
pub(crate) struct Pattern(Vec<Item<'static>>);

impl Pattern {
    /// `None` asks for the standard spelling.
    pub fn of(argument: Argument<'_>) -> Result<Option<Self>> {
        let mut chars = argument.text()?.chars();
        if ["", "auto", "iso"].iter().any(|word| word.eq_ignore_ascii_case(chars.as_str())) {
            return Ok(None);
        }
        let mut pattern = String::new();
        while let Some(c) = chars.next() {
            if c != '%' {
                pattern.push(c);
                continue;
            }
            // Where the library's letters differ from DuckDB's.
            match chars.next() {
                Some('f') => pattern.push_str("%6f"),
                Some('g') => pattern.push_str("%3f"),
                Some('n') => pattern.push_str("%9f"),
                Some('x') => pattern.push_str("%Y-%m-%d"),
                Some('c') => pattern.push_str("%Y-%m-%d %H:%M:%S"),
                Some('Z') if !chars.as_str().is_empty() => return Err(argument.takes("`%Z` only at its end")),
                letter => pattern.extend(std::iter::once('%').chain(letter)),
            }
        }
        let items = StrftimeItems::new(&pattern).parse_to_owned();
        items.map(|items| Some(Self(items))).map_err(|_| argument.takes("a format such as '%d/%m/%Y'"))
    }

    /// As [`of`](Self::of), for writing.
    pub fn to_write(argument: Argument<'_>) -> Result<Option<Self>> {
        let pattern = Self::of(argument)?;
        if pattern.as_ref().is_some_and(Self::has_zone) {
            Err(argument.takes("no `%Z`; use `%z`"))
        } else {
            Ok(pattern)
        }
    }

    /// The same format for reading, where a fraction may have any length and an offset any form.
    pub fn for_reading(self) -> Self {
        let item = |pattern| StrftimeItems::new(pattern).next().map_or(Item::Error, Item::to_owned);
        let mut items: Vec<Item> = Vec::new();
        for next in self.0 {
            let is_fraction = ["%3f", "%6f", "%9f"].into_iter().any(|it| item(it) == next);
            match items.last_mut() {
                Some(last) if is_fraction && *last == item(".") => *last = item("%.f"),
                _ => items.push(if next == item("%z") { item("%#z") } else { next }),
            }
        }
        Self(items)
    }

    pub fn has_offset(&self) -> bool {
        ["%z", "%#z"].iter().any(|it| StrftimeItems::new(it).any(|offset| self.0.contains(&offset)))
    }

    pub fn has_zone(&self) -> bool {
        self.0.last() == Some(&Item::Fixed(Fixed::TimezoneName))
    }

    /// Microseconds since 1970, in UTC if it [has an offset](Self::has_offset). What it leaves out is at its start.
    pub fn parse(&self, text: &[u8]) -> Option<i64> {
        Some(self.parse_with_zone(text)?.0)
    }

    /// Also gives the name of the zone, which is empty unless it [has one](Self::has_zone).
    pub fn parse_with_zone<'t>(&self, text: &'t [u8]) -> Option<(i64, &'t str)> {
        let (mut parsed, items) = (Parsed::new(), &self.0[..self.0.len() - usize::from(self.has_zone())]);
        let zone =
            chrono::format::parse_and_remainder(&mut parsed, str::from_utf8(text.trim_ascii()).ok()?, items.iter());
        let zone = zone.ok().filter(|zone| zone.is_empty() != self.has_zone())?;
        // A part that is already set refuses another value.
        if parsed.ordinal().is_none() && parsed.weekday().is_none() {
            _ = (parsed.set_month(1), parsed.set_day(1));
        }
        if parsed.hour_mod_12().is_none() {
            _ = parsed.set_hour(0);
        }
        if parsed.year_mod_100() == Some(69) {
            _ = parsed.set_year_div_100(19);
        }
        _ = (parsed.set_ampm(false), parsed.set_minute(0));
        let local = parsed.to_naive_date().ok()?.and_time(parsed.to_naive_time().ok()?).and_utc().timestamp_micros();
        Some((local - i64::from(parsed.offset().unwrap_or(0)) * 1_000_000, zone))
    }

    /// Appends a moment as a clock shows it that is `east_micros` ahead of UTC. `None` if it cannot.
    pub fn format(&self, micros: i64, east_micros: i64, out: &mut Vec<u8>) -> Option<()> {
        let zone = FixedOffset::east_opt((east_micros / 1_000_000).try_into().ok()?)?;
        let mut text = String::new();
        DateTime::from_timestamp_micros(micros)?
            .with_timezone(&zone)
            .format_with_items(self.0.iter())
            .write_to(&mut text)
            .ok()?;
        out.extend_from_slice(text.as_bytes());
        Some(())
    }
}

/// What the clock shows, in a timestamp that may go on with a zone.
pub(crate) fn clock(text: &[u8]) -> Option<i64> {
    Cursor(text).timestamp(Order::Evident)
}
