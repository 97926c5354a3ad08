//! Integers as narrow offsets from their minimum, and floats as they are.

use std::borrow::Cow;

use arrow::buffer::NullBuffer;
use bytemuck::Pod;
use rayon::prelude::*;
use yokedb_ir::column::{Column, Encoding, Narrowed};
use yokedb_ir::{DataType, Error, HostBuffer, HostBufferMut, Range, Result};

use super::{copy_bytes, fill, grain, has_values, mismatch, piece, split};

/// A primitive integer. Both conversions wrap, and compile to nothing wider than their ends.
pub(crate) trait Int: Pod + Ord + Default + Send + Sync {
    fn widen(self) -> i128;
    fn truncate(value: i128) -> Self;
}

macro_rules! impl_int {
    ($($ty:ty),*) => {$(
        impl Int for $ty {
            #[inline]
            fn widen(self) -> i128 {
                self as i128
            }

            #[inline]
            fn truncate(value: i128) -> Self {
                value as Self
            }
        }
    )*};
}
impl_int!(i8, i16, i32, i64, i128, u8, u16, u32, u64, u128);

/// Evaluates `$body` with `$lane` naming the unsigned integer of `$width` bytes.
#[rustfmt::skip]
macro_rules! with_lane {
    ($width:expr, $lane:ident => $body:expr) => {
        match $width {
            1 => { type $lane = u8; $body }
            2 => { type $lane = u16; $body }
            4 => { type $lane = u32; $body }
            8 => { type $lane = u64; $body }
            _ => { type $lane = u128; $body }
        }
    };
}
pub(crate) use with_lane;

/// A piece of the integers `base + value`. What a NULL row holds is ignored.
pub(crate) fn ints<T: Int>(ty: DataType, base: i128, values: &[T], nulls: Option<&NullBuffer>) -> Result<Column> {
    let mut values = Cow::Borrowed(values);
    let mut base = base;
    if let Some(nulls) = nulls.filter(|nulls| nulls.null_count() > 0) {
        let filler = nulls.valid_indices().next().map(|row| values[row]);
        base = filler.map_or(0, |_| base);
        let values = values.to_mut();
        (!nulls.inner()).set_indices().for_each(|row| values[row] = filler.unwrap_or_default());
    }
    let narrowed = narrow(base, &values)?;
    if !ty.range().is_some_and(|range| range.covers(narrowed.range)) {
        return Err(Error::execution(format!("a value is out of range for {ty}")));
    }
    let column = piece(ty, values.len(), Encoding::Int(narrowed), nulls)?;
    Ok(Column { sorted: column.nulls == 0 && values.is_sorted(), ..column })
}

pub(crate) fn floats<T: Pod>(ty: DataType, values: &[T], nulls: Option<&NullBuffer>) -> Result<Column> {
    piece(ty, values.len(), Encoding::Float(HostBuffer::from_slice(values)?), nulls)
}

pub(super) fn narrow<T: Int>(base: i128, values: &[T]) -> Result<Narrowed> {
    let first = values.first().copied().unwrap_or_default();
    let (min, max) = values.iter().fold((first, first), |(min, max), &value| (min.min(value), max.max(value)));
    let range = Range::new(base.wrapping_add(min.widen()), base.wrapping_add(max.widen()));
    let width_bytes = Narrowed::width_for(range);
    let mut offsets = HostBufferMut::zeroed(values.len() * width_bytes as usize)?;
    with_lane!(width_bytes, Lane => shift::<T, Lane>(values, min.widen().wrapping_neg(), offsets.as_mut_slice()));
    Ok(Narrowed { range, width_bytes, offsets: offsets.freeze() })
}

/// Writes `value + delta`, which the caller knows to fit.
pub(crate) fn shift<From: Int, To: Int>(values: &[From], delta: i128, out: &mut [To]) {
    for (out, value) in out.iter_mut().zip(values) {
        *out = To::truncate(value.widen().wrapping_add(delta));
    }
}

/// The joined integers, and whether they never decrease.
pub(super) fn concat_ints(pieces: &[&Column], rows: usize) -> Result<(Encoding, bool)> {
    let parts = pieces.iter().map(|piece| match &piece.encoding {
        Encoding::Int(ints) => Ok(has_values(piece).then_some(ints)),
        _ => Err(mismatch()),
    });
    let parts = parts.collect::<Result<Vec<_>>>()?;
    let ranges = parts.iter().flatten().map(|part| part.range);
    let ascending = pieces.iter().all(|piece| piece.sorted) && ranges.clone().is_sorted_by(|a, b| a.max <= b.min);
    if let [Some(only)] = parts[..] {
        return Ok((Encoding::Int(only.clone()), ascending));
    }
    let range = ranges.reduce(Range::union).unwrap_or(Range::point(0));
    let width_bytes = Narrowed::width_for(range);
    let mut offsets = HostBufferMut::zeroed(rows * width_bytes as usize)?;
    with_lane!(width_bytes, To => {
        let outs = split(offsets.as_mut_slice::<To>(), pieces.iter().map(|piece| piece.rows as usize));
        outs.into_par_iter().zip(&parts).with_min_len(grain(rows)).try_for_each(|(out, part)| {
            let Some(part) = part else { return Ok(()) };
            let delta = part.range.min.wrapping_sub(range.min);
            fill(out, |first, out| rebase(part, first, delta, out))
        })?;
    });
    Ok((Encoding::Int(Narrowed { range, width_bytes, offsets: offsets.freeze() }), ascending))
}

/// Some rows of each of these columns, joined with one copy. `None` unless all are integers without NULLs. No range of
/// rows is empty.
pub(crate) fn join_ints(ty: DataType, parts: &[(&Column, std::ops::Range<usize>)]) -> Result<Option<Column>> {
    let ints = parts.iter().map(|(column, rows)| match &column.encoding {
        Encoding::Int(ints) if column.sorted => Some((ints, Range::new(ints.get(rows.start), ints.get(rows.end - 1)))),
        Encoding::Int(ints) if column.nulls == 0 => Some((ints, ints.range)),
        _ => None,
    });
    let Some(ints) = ints.collect::<Option<Vec<_>>>() else { return Ok(None) };
    let ranges = ints.iter().map(|&(_, range)| range);
    let sorted = parts.iter().all(|(column, _)| column.sorted) && ranges.clone().is_sorted_by(|a, b| a.max <= b.min);
    let range = ranges.reduce(Range::union).unwrap_or(Range::point(0));
    let (width_bytes, rows) = (Narrowed::width_for(range), parts.iter().map(|(_, rows)| rows.len()).sum::<usize>());
    let mut offsets = HostBufferMut::zeroed(rows * width_bytes as usize)?;
    with_lane!(width_bytes, To => {
        let outs = split(offsets.as_mut_slice::<To>(), parts.iter().map(|(_, rows)| rows.len()));
        (outs, parts, &ints).into_par_iter().with_min_len(grain(rows)).try_for_each(|(out, (_, rows), (part, _))| {
            let delta = part.range.min.wrapping_sub(range.min);
            fill(out, |first, out| rebase(part, rows.start + first, delta, out))
        })?;
    });
    let encoding = Encoding::Int(Narrowed { range, width_bytes, offsets: offsets.freeze() });
    Ok(Some(Column { ty, rows: rows as u64, encoding, validity: None, nulls: 0, sorted }))
}

/// Fills `out` with the offsets from `first_row` on, plus `delta`.
pub(super) fn rebase<To: Int>(part: &Narrowed, first_row: usize, delta: i128, out: &mut [To]) {
    with_lane!(part.width_bytes, From => shift(&part.offsets.as_slice::<From>()[first_row..], delta, out));
}

pub(super) fn concat_floats(pieces: &[&Column]) -> Result<Encoding> {
    let parts = pieces.iter().map(|piece| match &piece.encoding {
        Encoding::Float(floats) => Ok(floats.as_slice::<u8>()),
        _ => Err(mismatch()),
    });
    let parts = parts.collect::<Result<Vec<_>>>()?;
    let len_bytes = parts.iter().map(|part| part.len()).sum();
    let mut buffer = HostBufferMut::zeroed(len_bytes)?;
    let outs = split(buffer.as_mut_slice::<u8>(), parts.iter().map(|part| part.len()));
    outs.into_par_iter()
        .zip(&parts)
        .with_min_len(grain(len_bytes / 8))
        .try_for_each(|(out, part)| copy_bytes(part, out))?;
    Ok(Encoding::Float(buffer.freeze()))
}
