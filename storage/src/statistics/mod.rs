//! What the data says about a column's values: how many differ, and where they lie.

mod distinct;
mod keys;
mod partitions;
mod unique;
mod zones;

use yokedb_ir::DataType;
use yokedb_ir::column::{Column, Encoding, Narrowed};

pub(crate) use distinct::distinct;
pub(crate) use keys::{Cell, Entry, Keys};
pub(crate) use partitions::Run;
pub(crate) use unique::{find_duplicate, is_unique};
pub(crate) use zones::zones;

/// Whether the column stores integers or codes that are equal exactly where its values are.
pub(crate) fn is_integer(column: &Column) -> bool {
    integers(column).is_some()
}

fn integers(column: &Column) -> Option<&Narrowed> {
    match &column.encoding {
        // One month equals thirty days, but is stored differently.
        Encoding::Int(_) if column.ty == DataType::Interval => None,
        Encoding::Int(ints) | Encoding::Dictionary { codes: ints, .. } => Some(ints),
        Encoding::Float(_) | Encoding::Text(_) => None,
    }
}

/// Whether a bit for each of so many values takes no more room than hashing the rows would.
fn suits_bitmap(values: u128, rows: u64) -> bool {
    values <= u128::from(rows) * 64
}
