//! Reads values from text.

mod bytes;
pub(crate) mod list;
mod number;
pub(crate) mod temporal;

pub use number::numeric_literal;
use yokedb_ir::{DataType, Error, Result, Value};

/// Casts text to any type but a list.
pub(crate) fn value(text: &str, ty: DataType) -> Result<Value> {
    let trimmed = text.trim_matches(is_space);
    let value = match ty {
        DataType::Null | DataType::List(_) => None,
        DataType::Blob => bytes::blob(text),
        DataType::Uuid => bytes::uuid(text),
        DataType::Json => crate::json::Json::read(text).ok().map(|_| text.into()),
        DataType::Time => temporal::time_of_day(trimmed).map(Value::Int),
        DataType::Varchar => Some(text.into()),
        DataType::Boolean => boolean(text).map(Value::from),
        DataType::Float | DataType::Double => number::float(trimmed, ty).map(Value::Float),
        _ if ty.is_moment() => temporal::moment(trimmed, ty).map(Value::Int),
        DataType::Interval => temporal::interval(trimmed).map(|interval| Value::Int(interval.pack())),
        _ => number::exact(trimmed, ty).map(Value::Int),
    };
    value.ok_or_else(|| {
        let form = match ty {
            DataType::Date => Some("write a date as YYYY-MM-DD"),
            DataType::Timestamp => Some("write a timestamp as YYYY-MM-DD HH:MM:SS"),
            DataType::TimestampTz(_) => Some("write YYYY-MM-DD HH:MM:SS, then perhaps +02:00 or Europe/Paris"),
            DataType::Time => Some("write a time as HH:MM:SS"),
            DataType::Blob => Some("write each byte that is not ASCII as \\xFF, or use `encode`"),
            DataType::List(_) => Some("write a list like '[1, 2]'"),
            DataType::Interval => Some("write an interval like '1 year 2 days 03:04:05'"),
            _ => None,
        };
        Error::execution(format!("cannot cast {} to {ty}", quoted(text))).hint(form.map(str::to_owned))
    })
}

/// A user's text for a message: shortened, and with no control characters.
pub(crate) fn quoted(text: &str) -> String {
    const SHOWN_CHARS: usize = 60;
    let shown: String = text.chars().take(SHOWN_CHARS).collect();
    format!("'{}{}'", shown.escape_debug(), if shown.len() < text.len() { "..." } else { "" })
}

fn boolean(text: &str) -> Option<bool> {
    let among = |words: [&str; 5]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    if among(["true", "t", "yes", "y", "1"]) {
        Some(true)
    } else {
        among(["false", "f", "no", "n", "0"]).then_some(false)
    }
}

pub(crate) fn is_space(c: char) -> bool {
    matches!(c, ' ' | '\t'..='\r')
}

/// The text that is still to be read.
pub(crate) struct Cursor<'a>(pub &'a str);

impl<'a> Cursor<'a> {
    /// Passes over `word`, in either case, if it comes next.
    pub fn eat(&mut self, word: &str) -> bool {
        let found = self.0.get(..word.len()).is_some_and(|next| next.eq_ignore_ascii_case(word));
        if found {
            self.0 = &self.0[word.len()..];
        }
        found
    }

    pub fn take_while(&mut self, accept: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.0.split_at(self.0.find(|c| !accept(c)).unwrap_or(self.0.len()));
        self.0 = rest;
        taken
    }

    pub fn digits(&mut self) -> &'a str {
        self.take_while(|c| c.is_ascii_digit())
    }

    /// A whole number of at least one digit and at most `max_digits`.
    pub fn number(&mut self, max_digits: usize) -> Option<i128> {
        Some(self.digits()).filter(|digits| digits.len() <= max_digits)?.parse().ok()
    }

    /// Passes over a sign, and tells whether it was a minus.
    pub fn sign(&mut self) -> bool {
        !self.eat("+") && self.eat("-")
    }

    pub fn is_done(&self) -> bool {
        self.0.is_empty()
    }
}
