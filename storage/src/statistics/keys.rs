//! Hashes and compares rows by their SQL values, whatever their encodings.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::{Arc, LazyLock};

use hashbrown::DefaultHashBuilder;
use yokedb_ir::column::{Column, Encoding};
use yokedb_ir::{DataType, Interval};

use crate::encode::is_valid;

/// Seeded at random, so that no data can be made to collide.
pub(super) static HASH: LazyLock<DefaultHashBuilder> = LazyLock::new(DefaultHashBuilder::default);

/// A value in a form where equality is SQL's.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Cell<'a> {
    Null,
    Int(i128),
    Float(u64),
    Text(&'a [u8]),
}

impl<'a> Cell<'a> {
    #[inline]
    pub fn of(column: &'a Column, row: usize) -> Self {
        let float = |value: f64| Self::Float(if value.is_nan() { f64::NAN } else { value + 0.0 }.to_bits());
        match &column.encoding {
            _ if !is_valid(column, row) => Self::Null,
            Encoding::Int(ints) if column.ty == DataType::Interval => {
                let Interval { months, days, micros } = Interval::unpack(ints.get(row));
                Self::Int((i128::from(months) * 30 + i128::from(days)) * 86_400_000_000 + i128::from(micros))
            }
            Encoding::Int(ints) => Self::Int(ints.get(row)),
            Encoding::Float(floats) if column.ty == DataType::Float => float(floats.as_slice::<f32>()[row].into()),
            Encoding::Float(floats) => float(floats.as_slice::<f64>()[row]),
            Encoding::Dictionary { codes, strings } => Self::Text(strings.bytes_of(codes.get(row) as usize)),
            Encoding::Text(strings) => Self::Text(strings.bytes_of(row)),
        }
    }
}

/// A key's hash and its row, ordered by hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Entry(u64);

impl Entry {
    pub fn new(hash: u64, row: usize) -> Self {
        Self((hash ^ hash >> 32) << 32 | row as u64)
    }

    pub fn hash(self) -> u32 {
        (self.0 >> 32) as u32
    }

    pub fn row(self) -> usize {
        self.0 as u32 as usize
    }
}

/// The columns of a key, each as one or more consecutive parts.
pub(crate) struct Keys<'a>(Vec<&'a [Arc<Column>]>);

impl<'a> Keys<'a> {
    pub fn whole(columns: &'a [Arc<Column>]) -> Self {
        Self(columns.iter().map(std::slice::from_ref).collect())
    }

    pub fn in_parts(columns: &'a [Vec<Arc<Column>>]) -> Self {
        Self(columns.iter().map(Vec::as_slice).collect())
    }

    pub fn cells(&self, row: usize) -> impl Iterator<Item = Cell<'a>> {
        self.0.iter().map(move |parts| {
            let mut row = row;
            for part in *parts {
                match row.checked_sub(part.rows as usize) {
                    Some(rest) => row = rest,
                    None => return Cell::of(part, row),
                }
            }
            Cell::Null
        })
    }

    /// `None` if the key has a NULL.
    pub fn entry(&self, row: usize) -> Option<Entry> {
        let mut hasher = HASH.build_hasher();
        for cell in self.cells(row) {
            (cell != Cell::Null).then(|| cell.hash(&mut hasher))?;
        }
        Some(Entry::new(hasher.finish(), row))
    }
}
