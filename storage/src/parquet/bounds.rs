//! A chunk's statistics, where their order is surely SQL's. They decide only which row groups are skipped: the
//! ranges that kernels rely on come from the values.

use arrow::datatypes::{DataType as ArrowType, TimeUnit};
use parquet::basic::{ColumnOrder, SortOrder};
use parquet::file::metadata::ParquetMetaData;
use parquet::file::statistics::Statistics;
use yokedb_ir::column::Bounds;
use yokedb_ir::{DataType, Value};

use super::schema::Leaf;

pub(super) fn of_chunk(metadata: &ParquetMetaData, group: usize, leaf: &Leaf) -> Bounds {
    let group = metadata.row_group(group);
    let flat = group
        .columns()
        .get(leaf.index)
        .filter(|chunk| chunk.column_descr().max_rep_level() == 0 && leaf.nested.is_none());
    let Some((chunk, statistics)) = flat.and_then(|chunk| Some((chunk, chunk.statistics()?))) else {
        return Bounds::UNKNOWN;
    };
    // Early writers compared everything as signed, bytes included.
    let order = metadata.file_metadata().column_orders().and_then(|orders| orders.get(leaf.index));
    let is_ordered = !statistics.is_min_max_deprecated() && order.is_some_and(|it| *it != ColumnOrder::UNDEFINED);
    let is_signed_number = matches!(statistics, Statistics::Int32(_) | Statistics::Int64(_))
        && chunk.column_descr().sort_order() == SortOrder::SIGNED;
    let [min, max] =
        [false, true].map(|upper| bound(statistics, leaf, upper).filter(|_| is_ordered || is_signed_number));
    let is_reversed =
        min.as_ref().and_then(Value::as_int).zip(max.as_ref().and_then(Value::as_int)).is_some_and(|(a, b)| a > b);
    if is_reversed {
        return Bounds::UNKNOWN;
    }
    let nulls = statistics.null_count_opt();
    let may_have_values = nulls != Some(group.num_rows() as u64) || statistics.min_bytes_opt().is_some();
    Bounds { min, max, may_have_nulls: nulls != Some(0), may_have_values }
}

fn bound(statistics: &Statistics, leaf: &Leaf, upper: bool) -> Option<Value> {
    let bytes = if upper { statistics.max_bytes_opt() } else { statistics.min_bytes_opt() }?;
    let narrow = || bytes.try_into().ok().map(i32::from_le_bytes);
    let wide = || bytes.try_into().ok().map(i64::from_le_bytes);
    // NaN is above every number, and writers leave it out, so floats have no upper bound.
    let float = |value: f64| (!upper && !value.is_nan()).then_some(Value::Float(value));
    let int = match (statistics, leaf.decoded.data_type()) {
        (
            Statistics::Int32(_),
            ArrowType::Int8 | ArrowType::Int16 | ArrowType::Int32 | ArrowType::Date32 | ArrowType::Decimal32(..),
        ) => i128::from(narrow()?),
        (Statistics::Int32(_), ArrowType::UInt8 | ArrowType::UInt16 | ArrowType::UInt32) => (narrow()? as u32).into(),
        (
            Statistics::Int64(_),
            ArrowType::Int64 | ArrowType::Decimal64(..) | ArrowType::Timestamp(TimeUnit::Microsecond, _),
        ) => wide()?.into(),
        (Statistics::Int64(_), ArrowType::Timestamp(TimeUnit::Millisecond, _)) => i128::from(wide()?) * 1000,
        (Statistics::Int64(_), ArrowType::UInt64) => (wide()? as u64).into(),
        (Statistics::Boolean(_), ArrowType::Boolean) => (*bytes.first()?).into(),
        (Statistics::Float(_), ArrowType::Float32) => return float(f32::from_bits(narrow()? as u32).into()),
        (Statistics::Double(_), ArrowType::Float64) => return float(f64::from_bits(wide()? as u64)),
        (Statistics::ByteArray(_), ArrowType::Utf8View) if leaf.ty == DataType::Varchar => {
            return std::str::from_utf8(bytes).ok().map(Value::from);
        }
        _ => return None,
    };
    leaf.ty.range().filter(|range| (range.min..=range.max).contains(&int)).map(|_| Value::Int(int))
}
