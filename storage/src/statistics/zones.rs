//! The least and the greatest value in each zone of a column, by which scans skip rows.

use rayon::prelude::*;
use yokedb_ir::column::{Column, ZONE_ROWS};
use yokedb_ir::{HostBuffer, Result};

use super::integers;
use crate::encode::{Int, is_valid, with_lane};

const ZONE: usize = ZONE_ROWS as usize;
/// A shorter column is scanned about as soon as it is skipped.
const MIN_ZONES: usize = 4;
const SAMPLED_ZONES: usize = 32;
const SAMPLED_ROWS: usize = 8;

pub(crate) fn zones(column: &Column) -> Result<Option<HostBuffer>> {
    let Some(ints) = integers(column).filter(|ints| ints.width_bytes <= 8 && column.rows as usize >= MIN_ZONES * ZONE)
    else {
        return Ok(None);
    };
    with_lane!(ints.width_bytes, Lane => {
        let offsets = ints.offsets.as_slice::<Lane>();
        let extremes = |(zone, offsets): (usize, &[Lane])| match column.validity {
            None if column.sorted => extremes([offsets[0], offsets[offsets.len() - 1]]),
            None => extremes(offsets.iter().copied()),
            Some(_) => extremes((zone * ZONE..).zip(offsets).filter(|(row, _)| is_valid(column, *row)).map(|it| *it.1)),
        };
        let find = || HostBuffer::from_slice(&offsets.par_chunks(ZONE).enumerate().map(extremes).collect::<Vec<_>>());
        is_clustered(column, offsets).then(find).transpose()
    })
}

/// With no value the least is above the greatest.
fn extremes<T: Int>(offsets: impl IntoIterator<Item = T>) -> [u64; 2] {
    let ends = (T::truncate(u64::MAX.into()), T::default());
    let (least, greatest) = offsets.into_iter().fold(ends, |(least, most), next| (least.min(next), most.max(next)));
    [least, greatest].map(|offset| offset.widen() as u64)
}

/// Whether a sample shows most zones to cover a small part of what all of them do.
fn is_clustered<T: Int>(column: &Column, offsets: &[T]) -> bool {
    let zones = offsets.len() / ZONE;
    let sample = |number: usize| {
        let first = number * zones / SAMPLED_ZONES * ZONE;
        // An odd step, so that a period of a power of two does not pass for a constant.
        let rows = (first..).step_by(ZONE / SAMPLED_ROWS - 1).take(SAMPLED_ROWS);
        extremes(rows.filter(|&row| is_valid(column, row)).map(|row| offsets[row]))
    };
    let samples: Vec<[u64; 2]> = (0..SAMPLED_ZONES).map(sample).filter(|[least, most]| least <= most).collect();
    let [least, greatest] = extremes(samples.iter().flatten().copied());
    let narrow = samples.iter().filter(|[low, high]| high - low < (greatest - least).div_ceil(3)).count();
    2 * narrow > samples.len()
}
