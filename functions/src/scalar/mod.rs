//! The registry's entries, by subject. A new function is one more entry in one of these lists.

mod arithmetic;
mod bits;
mod date_part;
mod datetime;
mod display;
mod encoding;
mod integer;
mod interpolation;
mod interval;
mod json;
mod like;
mod list;
mod math;
mod moment;
pub(crate) mod part;
mod printf;
mod random;
mod regexp;
mod rounding;
mod similarity;
mod span;
mod strftime;
mod string;
mod strptime;
mod substring;

pub(crate) use string::check_size;
use yokedb_ir::DataType;

use crate::registry::{Function, Typed};

/// The headings of the manual, and what stands under each.
pub(crate) const SUBJECTS: &[(&str, &[&[Function]])] = &[
    (
        "Numbers",
        &[
            arithmetic::FUNCTIONS,
            bits::FUNCTIONS,
            integer::FUNCTIONS,
            interpolation::FUNCTIONS,
            math::FUNCTIONS,
            random::FUNCTIONS,
            rounding::FUNCTIONS,
        ],
    ),
    ("Text", &[similarity::FUNCTIONS, string::FUNCTIONS, substring::FUNCTIONS]),
    ("Patterns", &[like::FUNCTIONS, regexp::FUNCTIONS]),
    ("Formats and BLOBs", &[display::FUNCTIONS, encoding::FUNCTIONS, printf::FUNCTIONS]),
    (
        "Dates and times",
        &[
            date_part::FUNCTIONS,
            datetime::FUNCTIONS,
            interval::FUNCTIONS,
            span::FUNCTIONS,
            strftime::FUNCTIONS,
            strptime::FUNCTIONS,
        ],
    ),
    ("Lists", &[list::FUNCTIONS, list::AGGREGATES, list::SERIES, list::STATISTICS, list::SUBSCRIPTS]),
    ("JSON", &[json::FUNCTIONS]),
];

pub(crate) fn functions() -> impl Iterator<Item = &'static Function> {
    SUBJECTS.iter().flat_map(|(_, groups)| groups.iter().copied().flatten())
}

const TZ: DataType = DataType::TIMESTAMP_TZ;

/// When a function that may be given a zone's name has a kernel form.
const ZONED: &str = "any zone is named by a constant";

/// For a function of text that lists have too.
fn if_lists(arguments: &[crate::Argument], name: &'static str) -> Option<&'static str> {
    let is_list = |argument: &crate::Argument| argument.ty.element().is_some();
    let all_alike = arguments.iter().all(|argument| is_list(argument) || argument.ty == DataType::Null);
    (all_alike && arguments.iter().any(is_list)).then_some(name)
}

/// A host body's arguments, whose types its signature guarantees.
trait Arguments {
    fn int(&self, index: usize) -> i128;
    fn float(&self, index: usize) -> f64;
    fn text(&self, index: usize) -> &str;
    /// All that are text and not NULL.
    fn texts(&self) -> impl Iterator<Item = &str>;
}

impl Arguments for [Typed] {
    fn int(&self, index: usize) -> i128 {
        self[index].0.as_int().unwrap_or_default()
    }

    fn float(&self, index: usize) -> f64 {
        self[index].0.as_float().unwrap_or_default()
    }

    fn text(&self, index: usize) -> &str {
        self[index].0.as_text().unwrap_or_default()
    }

    fn texts(&self) -> impl Iterator<Item = &str> {
        self.iter().filter_map(|(value, _)| value.as_text())
    }
}
