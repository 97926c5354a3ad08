//! Columns to Arrow batches.

use std::borrow::Borrow;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, NullArray, PrimitiveArray, RecordBatch, RecordBatchOptions, StringArray};
use arrow::array::{BinaryArray, FixedSizeBinaryArray};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::{self as at, ArrowPrimitiveType, DataType as ArrowType, Schema, SchemaRef};
use rayon::prelude::*;
use yokedb_ir::column::{Column, Encoding, Narrowed};
use yokedb_ir::{Cancel, DataType, Error, Field, Interval, Result};

use super::{EXTENSION_KEY, JSON, SQL_TYPE_KEY, UUID, import, list};
use crate::encode::{Int, is_valid, nulls_of, pieces, with_lane};

/// What Arrow's 32-bit offsets can address.
const MAX_ARRAY_BYTES: usize = i32::MAX as usize;

/// Fewer rows are converted on the calling thread, which need not belong to a pool.
const MIN_PARALLEL_ROWS: usize = 8192;

/// The Arrow schema of a result. A HUGEINT is a marked `Decimal128(38, 0)`, whose extremes have 39 digits.
pub fn arrow_schema(fields: &[Field]) -> SchemaRef {
    Arc::new(Schema::new(fields.iter().map(|field| arrow_field(&field.name, field.ty)).collect::<Vec<_>>()))
}

fn arrow_field(name: &str, ty: DataType) -> at::Field {
    let marks: &[(&str, &str)] = match ty {
        DataType::HugeInt => &[(SQL_TYPE_KEY, "HUGEINT")],
        DataType::Uuid => &[(EXTENSION_KEY, UUID)],
        DataType::Json => &[(EXTENSION_KEY, JSON), ("ARROW:extension:metadata", "")],
        _ => &[],
    };
    let marks: HashMap<String, String> = marks.iter().map(|&(key, value)| (key.into(), value.into())).collect();
    at::Field::new(name, arrow_type(ty), true).with_metadata(marks)
}

pub(super) fn element_field(element: DataType) -> at::Field {
    arrow_field(at::Field::LIST_FIELD_DEFAULT_NAME, element)
}

/// Some rows of columns as batches of an [`arrow_schema`]; none if the range is empty.
pub fn to_arrow<C: Borrow<Column> + Sync>(
    schema: &SchemaRef,
    columns: &[C],
    rows: Range<usize>,
) -> Result<Vec<RecordBatch>> {
    let columns: Vec<&Column> = columns.iter().map(Borrow::borrow).collect();
    let parallel = rows.len() >= MIN_PARALLEL_ROWS;
    let mut stretches = Vec::new();
    pieces(rows).for_each(|rows| fit(&columns, rows, MAX_ARRAY_BYTES, &mut stretches));
    let batch = |rows: Range<usize>| {
        // A stored column does not know the zone that it is shown in.
        let array = |at: usize| {
            Cancel::check_current()?;
            let ty = if columns[at].ty.zone().is_some() { import::type_of(schema.field(at))? } else { columns[at].ty };
            array(columns[at], ty, rows.clone())
        };
        let all = 0..columns.len();
        let arrays: Result<_> =
            if parallel { all.into_par_iter().map(array).collect() } else { all.map(array).collect() };
        let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
        RecordBatch::try_new_with_options(schema.clone(), arrays?, &options)
            .map_err(|error| Error::internal(error.to_string()))
    };
    if parallel { stretches.into_par_iter().map(batch).collect() } else { stretches.into_iter().map(batch).collect() }
}

fn arrow_type(ty: DataType) -> ArrowType {
    match ty {
        DataType::Null => ArrowType::Null,
        DataType::Boolean => ArrowType::Boolean,
        DataType::TinyInt => ArrowType::Int8,
        DataType::SmallInt => ArrowType::Int16,
        DataType::Integer => ArrowType::Int32,
        DataType::BigInt => ArrowType::Int64,
        DataType::HugeInt => ArrowType::Decimal128(DataType::MAX_DECIMAL_WIDTH, 0),
        DataType::UTinyInt => ArrowType::UInt8,
        DataType::USmallInt => ArrowType::UInt16,
        DataType::UInteger => ArrowType::UInt32,
        DataType::UBigInt => ArrowType::UInt64,
        DataType::Decimal { width, scale } => ArrowType::Decimal128(width, scale as i8),
        DataType::Float => ArrowType::Float32,
        DataType::Double => ArrowType::Float64,
        DataType::Varchar | DataType::Json => ArrowType::Utf8,
        DataType::Blob => ArrowType::Binary,
        DataType::Uuid => ArrowType::FixedSizeBinary(16),
        DataType::List(&element) => ArrowType::List(element_field(element).into()),
        DataType::Time => ArrowType::Time64(at::TimeUnit::Microsecond),
        DataType::TimestampTz(zone) => ArrowType::Timestamp(at::TimeUnit::Microsecond, Some(zone.name().into())),
        DataType::TimestampNs => ArrowType::Timestamp(at::TimeUnit::Nanosecond, None),
        DataType::Date => ArrowType::Date32,
        DataType::Timestamp => ArrowType::Timestamp(at::TimeUnit::Microsecond, None),
        DataType::Interval => ArrowType::Interval(at::IntervalUnit::MonthDayNano),
    }
}

/// Halves the rows until no column has more than `max_bytes` of text in them.
fn fit(columns: &[&Column], rows: Range<usize>, max_bytes: usize, stretches: &mut Vec<Range<usize>>) {
    let too_long = |column: &&Column| match &column.encoding {
        Encoding::Dictionary { strings, .. } | Encoding::Text(strings) => {
            rows.len() * strings.max_len_bytes as usize > max_bytes
                && rows.clone().map(|row| text(column, row).len()).sum::<usize>() > max_bytes
        }
        Encoding::Int(_) | Encoding::Float(_) => false,
    };
    if rows.len() > 1 && columns.iter().any(too_long) {
        let middle = rows.start.midpoint(rows.end);
        fit(columns, rows.start..middle, max_bytes, stretches);
        fit(columns, middle..rows.end, max_bytes, stretches);
    } else {
        stretches.push(rows);
    }
}

pub(super) fn array(column: &Column, ty: DataType, rows: Range<usize>) -> Result<ArrayRef> {
    let nulls = nulls_of(column, rows.clone());
    let ints = match &column.encoding {
        Encoding::Int(ints) => ints,
        Encoding::Float(all) if column.ty == DataType::Float => {
            return Ok(primitive::<at::Float32Type>(column.ty, all.as_slice()[rows].to_vec(), nulls));
        }
        Encoding::Float(all) => {
            return Ok(primitive::<at::Float64Type>(column.ty, all.as_slice()[rows].to_vec(), nulls));
        }
        Encoding::Dictionary { .. } | Encoding::Text(_) => return texts(column, ty, rows, nulls),
    };
    Ok(match ty {
        DataType::Null => Arc::new(NullArray::new(rows.len())),
        DataType::Boolean => {
            let values = BooleanBuffer::collect_bool(rows.len(), |row| ints.get(rows.start + row) != 0);
            Arc::new(BooleanArray::new(values, nulls))
        }
        DataType::TinyInt => primitive::<at::Int8Type>(ty, widen(ints, rows), nulls),
        DataType::SmallInt => primitive::<at::Int16Type>(ty, widen(ints, rows), nulls),
        DataType::Integer => primitive::<at::Int32Type>(ty, widen(ints, rows), nulls),
        DataType::BigInt => primitive::<at::Int64Type>(ty, widen(ints, rows), nulls),
        DataType::UTinyInt => primitive::<at::UInt8Type>(ty, widen(ints, rows), nulls),
        DataType::USmallInt => primitive::<at::UInt16Type>(ty, widen(ints, rows), nulls),
        DataType::UInteger => primitive::<at::UInt32Type>(ty, widen(ints, rows), nulls),
        DataType::UBigInt => primitive::<at::UInt64Type>(ty, widen(ints, rows), nulls),
        DataType::HugeInt | DataType::Decimal { .. } => primitive::<at::Decimal128Type>(ty, widen(ints, rows), nulls),
        DataType::Date => primitive::<at::Date32Type>(ty, widen(ints, rows), nulls),
        DataType::Time => primitive::<at::Time64MicrosecondType>(ty, widen(ints, rows), nulls),
        DataType::TimestampNs => primitive::<at::TimestampNanosecondType>(ty, widen(ints, rows), nulls),
        DataType::Uuid => {
            let bytes: Vec<u8> = rows.flat_map(|row| (ints.get(row) ^ i128::MIN).to_be_bytes()).collect();
            Arc::new(FixedSizeBinaryArray::new(16, bytes.into(), nulls))
        }
        DataType::Timestamp | DataType::TimestampTz(_) => {
            primitive::<at::TimestampMicrosecondType>(ty, widen(ints, rows), nulls)
        }
        DataType::Interval => {
            let values = rows.map(|row| interval(if is_valid(column, row) { ints.get(row) } else { 0 }));
            primitive::<at::IntervalMonthDayNanoType>(ty, values.collect::<Result<_>>()?, nulls)
        }
        DataType::Float
        | DataType::Double
        | DataType::Varchar
        | DataType::Blob
        | DataType::Json
        | DataType::List(_) => {
            return Err(Error::internal(format!("a {ty} column is stored as integers")));
        }
    })
}

fn primitive<T: ArrowPrimitiveType>(ty: DataType, values: Vec<T::Native>, nulls: Option<NullBuffer>) -> ArrayRef {
    Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(arrow_type(ty)))
}

fn widen<T: Int>(ints: &Narrowed, rows: Range<usize>) -> Vec<T> {
    let min = ints.range.min;
    with_lane!(ints.width_bytes, Lane => {
        ints.offsets.as_slice::<Lane>()[rows].iter().map(|offset| T::truncate(min.wrapping_add(offset.widen()))).collect()
    })
}

fn interval(packed: i128) -> Result<at::IntervalMonthDayNano> {
    let Interval { months, days, micros } = Interval::unpack(packed);
    let too_long = || Error::execution("an INTERVAL with over 292 years in its hours does not fit Arrow's nanoseconds");
    Ok(at::IntervalMonthDayNano::new(months, days, micros.checked_mul(1000).ok_or_else(too_long)?))
}

fn texts(column: &Column, ty: DataType, rows: Range<usize>, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
    let strings: Vec<&[u8]> = rows.map(|row| text(column, row)).collect();
    if strings.iter().map(|string| string.len()).sum::<usize>() > MAX_ARRAY_BYTES {
        return Err(Error::resource(format!("a string may have at most {MAX_ARRAY_BYTES} bytes")));
    }
    if let Some(element) = ty.element() {
        return list::array(element, &strings, nulls);
    }
    if ty == DataType::Blob {
        let chars = |bytes| std::str::from_utf8(bytes).unwrap_or_default().chars();
        let offsets = OffsetBuffer::from_lengths(strings.iter().map(|string| chars(string).count()));
        let bytes: Vec<u8> = strings.iter().flat_map(|string| chars(string)).map(|c| c as u8).collect();
        return Ok(Arc::new(BinaryArray::new(offsets, bytes.into(), nulls)));
    }
    let offsets = OffsetBuffer::from_lengths(strings.iter().map(|string| string.len()));
    let array = StringArray::try_new(offsets, strings.concat().into(), nulls);
    Ok(Arc::new(array.map_err(|error| Error::internal(error.to_string()))?))
}

fn text(column: &Column, row: usize) -> &[u8] {
    match &column.encoding {
        Encoding::Dictionary { codes, strings } if is_valid(column, row) => strings.bytes_of(codes.get(row) as usize),
        Encoding::Text(strings) if is_valid(column, row) => strings.bytes_of(row),
        _ => &[],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_text_is_spread_over_batches() {
        let texts = ["aaaa", "b", "cc", "dddddd", "e"];
        let column = crate::encode::strings(texts.len(), None, |row| texts[row].as_bytes()).unwrap();
        let mut stretches = Vec::new();
        fit(&[&column], 0..5, 5, &mut stretches);
        assert_eq!(stretches, [0..2, 2..3, 3..4, 4..5]);
    }
}
