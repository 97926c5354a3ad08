//! Encodes values as columns, in two parallel steps.
//!
//! First each stretch of rows becomes a *piece*: a [`Column`] with its own tight range or its own dictionary, whose
//! strings are all in use but may be unsorted or repeated. Then [`concat`] joins the pieces in the encoding that
//! suits them all. A finished column is a valid piece, so an append is merged in the same way.

mod dictionary;
mod numbers;
mod text;
mod validity;

use std::ops::Range;

use arrow::buffer::NullBuffer;
use rayon::prelude::*;
use yokedb_ir::column::{Column, Encoding};
use yokedb_ir::{Cancel, DataType, Error, Result, Value};

pub(crate) use dictionary::{coded, strings};
pub(crate) use numbers::{Int, floats, ints, join_ints, shift, with_lane};
pub(crate) use text::{check_text_parts, copy as copy_text};
pub(crate) use validity::{is_valid, nulls_of};

/// The most rows in a piece, where there is a choice.
pub(crate) const PIECE_ROWS: usize = 1 << 17;

pub(crate) fn concat(ty: DataType, pieces: &[&Column]) -> Result<Column> {
    let rows: u64 = pieces.iter().map(|piece| piece.rows).sum();
    let nulls: u64 = pieces.iter().map(|piece| piece.nulls).sum();
    let (encoding, ascending) = match ty {
        DataType::Float | DataType::Double => (numbers::concat_floats(pieces)?, false),
        _ if ty.is_text() => match dictionary::concat(pieces, rows as usize)? {
            Some(dictionary) => dictionary,
            None => (text::concat(pieces, rows as usize)?, false),
        },
        _ => numbers::concat_ints(pieces, rows as usize)?,
    };
    let validity = if nulls > 0 { Some(validity::concat(pieces, rows as usize)?) } else { None };
    Ok(Column { ty, rows, encoding, validity, nulls, sorted: ascending && nulls == 0 })
}

/// A piece from values in the physical form of `ty`.
pub(crate) fn values(ty: DataType, values: &[&Value]) -> Result<Column> {
    fn unpack<'a, T: Default>(values: &[&'a Value], get: impl Fn(&'a Value) -> Option<T>) -> Result<Vec<T>> {
        let unpacked = values.iter().map(|value| if value.is_null() { Some(T::default()) } else { get(value) });
        unpacked.collect::<Option<_>>().ok_or_else(|| Error::internal("a value does not have its column's type"))
    }
    let nulls: NullBuffer = values.iter().map(|value| !value.is_null()).collect();
    let nulls = Some(&nulls);
    match ty {
        DataType::Float => floats(ty, &unpack(values, |value| Some(value.as_float()? as f32))?, nulls),
        DataType::Double => floats(ty, &unpack(values, Value::as_float)?, nulls),
        _ if ty.is_text() => {
            let texts = unpack(values, Value::as_text)?;
            strings(texts.len(), nulls, |row| texts[row].as_bytes()).map(|piece| Column { ty, ..piece })
        }
        _ => ints(ty, 0, &unpack(values, Value::as_int)?, nulls),
    }
}

/// A piece from some rows of any column.
pub(crate) fn slice(column: &Column, rows: Range<usize>) -> Result<Column> {
    let nulls = nulls_of(column, rows.clone());
    let nulls = nulls.as_ref();
    let piece = match &column.encoding {
        Encoding::Int(all) => with_lane!(all.width_bytes, Lane => {
            ints(column.ty, all.range.min, &all.offsets.as_slice::<Lane>()[rows], nulls)
        }),
        Encoding::Float(all) if column.ty == DataType::Float => floats(column.ty, &all.as_slice::<f32>()[rows], nulls),
        Encoding::Float(all) => floats(column.ty, &all.as_slice::<f64>()[rows], nulls),
        Encoding::Dictionary { codes, strings } => {
            coded(rows.len(), nulls, |row| codes.get(rows.start + row) as usize, strings.len, |i| strings.bytes_of(i))
        }
        Encoding::Text(all) => strings(rows.len(), nulls, |row| all.bytes_of(rows.start + row)),
    };
    Ok(Column { ty: column.ty, ..piece? })
}

/// The values in some rows of a column, in a form that is good for [`to_arrow`](crate::to_arrow).
pub fn take(column: &Column, rows: &[u32]) -> Result<Column> {
    fn pick<T: Copy>(all: &[T], rows: &[u32]) -> Vec<T> {
        rows.iter().map(|&row| all[row as usize]).collect()
    }
    let nulls: Option<NullBuffer> =
        (column.nulls > 0).then(|| rows.iter().map(|&row| is_valid(column, row as usize)).collect());
    let (ty, nulls) = (column.ty, nulls.as_ref());
    let piece = match &column.encoding {
        Encoding::Int(all) => with_lane!(all.width_bytes, Lane => {
            ints(ty, all.range.min, &pick(all.offsets.as_slice::<Lane>(), rows), nulls)
        }),
        Encoding::Float(all) if ty == DataType::Float => floats(ty, &pick(all.as_slice::<f32>(), rows), nulls),
        Encoding::Float(all) => floats(ty, &pick(all.as_slice::<f64>(), rows), nulls),
        Encoding::Dictionary { codes, strings: all } => {
            strings(rows.len(), nulls, |at| all.bytes_of(codes.get(rows[at] as usize) as usize))
        }
        Encoding::Text(all) => strings(rows.len(), nulls, |at| all.bytes_of(rows[at] as usize)),
    };
    Ok(Column { ty, ..piece? })
}

/// Cuts rows into stretches of the size of a piece.
pub(crate) fn pieces(rows: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    rows.clone().step_by(PIECE_ROWS).map(move |start| start..rows.end.min(start + PIECE_ROWS))
}

/// A `with_min_len` that keeps work on few values on the calling thread: waking others would cost more.
pub(crate) fn grain(values: usize) -> usize {
    if values < 1 << 14 { usize::MAX } else { 1 }
}

/// Whatever makes many pieces stops here if its statement is cancelled.
pub(crate) fn piece(ty: DataType, rows: usize, encoding: Encoding, nulls: Option<&NullBuffer>) -> Result<Column> {
    Cancel::check_current()?;
    let nulls = nulls.filter(|nulls| nulls.null_count() > 0);
    let validity = nulls.map(|nulls| validity::words(nulls.inner())).transpose()?;
    let nulls = nulls.map_or(0, NullBuffer::null_count) as u64;
    Ok(Column { ty, rows: rows as u64, encoding, validity, nulls, sorted: false })
}

fn has_values(piece: &Column) -> bool {
    piece.nulls < piece.rows
}

/// Fills a buffer in parallel, a piece at a time, unless the statement is cancelled. `fill` also gets the first position.
fn fill<T: Send>(buffer: &mut [T], fill: impl Fn(usize, &mut [T]) + Sync) -> Result<()> {
    let pieces = buffer.par_chunks_mut(PIECE_ROWS).enumerate();
    pieces.try_for_each(|(number, piece)| Cancel::check_current().map(|()| fill(number * PIECE_ROWS, piece)))
}

fn copy_bytes(from: &[u8], to: &mut [u8]) -> Result<()> {
    fill(to, |first, to| to.copy_from_slice(&from[first..][..to.len()]))
}

/// Cuts a buffer into consecutive parts, for one task each to fill.
fn split<T>(mut buffer: &mut [T], lens: impl Iterator<Item = usize>) -> Vec<&mut [T]> {
    lens.filter_map(|len| buffer.split_off_mut(..len)).collect()
}

fn mismatch() -> Error {
    Error::internal("a column's encoding does not suit its type")
}
