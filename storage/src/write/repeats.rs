//! Tells from a sample whether a column's values repeat enough for a dictionary.

use arrow::array::{Array, ArrayData, ArrayRef};
use arrow::datatypes::DataType as ArrowType;
use hashbrown::HashSet;

/// Among 32,768 distinct values, which fill a dictionary of 64-bit numbers, about twelve of so many repeat.
const SAMPLES: usize = 1024;
const MIN_REPEATS: usize = 4;
/// For fewer rows, trying a dictionary costs little more than the sample.
const MIN_ROWS: usize = 16 * SAMPLES;

/// Whether nearly all values of these arrays differ. It is false where that cannot be told.
pub(super) fn are_rare(arrays: &[ArrayRef]) -> bool {
    let rows: usize = arrays.iter().map(|array| array.len()).sum();
    if rows < MIN_ROWS {
        return false;
    }
    // Evenly spaced rows would miss short runs.
    let mut random = fastrand::Rng::with_seed(0);
    let mut picks: Vec<usize> = (0..SAMPLES).map(|_| random.usize(..rows)).collect();
    picks.sort_unstable();
    picks.dedup();
    let all: Vec<ArrayData> = arrays.iter().map(|array| array.to_data()).collect();
    let (mut seen, mut repeats, mut at, mut first) = (HashSet::with_capacity(SAMPLES), 0, 0, 0);
    for pick in picks {
        while pick - first >= all[at].len() {
            (first, at) = (first + all[at].len(), at + 1);
        }
        if all[at].is_valid(pick - first) {
            let Some(value) = bytes_of(&all[at], pick - first) else { return false };
            repeats += usize::from(!seen.insert(value));
        }
    }
    repeats < MIN_REPEATS && seen.len() > SAMPLES / 2
}

fn bytes_of(array: &ArrayData, row: usize) -> Option<&[u8]> {
    if let ArrowType::Utf8 | ArrowType::Binary = array.data_type() {
        let offsets = array.buffer::<i32>(0);
        return Some(&array.buffers()[1][offsets[row] as usize..offsets[row + 1] as usize]);
    }
    let width = array.data_type().primitive_width()?;
    Some(&array.buffers()[0][(array.offset() + row) * width..][..width])
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{Int64Array, StringArray};

    use super::*;

    #[test]
    fn only_values_that_seldom_repeat_go_without_a_dictionary() {
        for (value, expected) in
            [((|row| row) as fn(i64) -> i64, true), (|row| row / 8, false), (|row| row % 9000, false)]
        {
            let numbers: ArrayRef = Arc::new(Int64Array::from_iter_values((0..60_000).map(value)));
            let texts: ArrayRef =
                Arc::new(StringArray::from_iter_values((0..60_000).map(|row| value(row).to_string())));
            for array in [numbers, texts] {
                assert_eq!(are_rare(&[array.slice(7, 100), array.slice(107, 59_000)]), expected);
            }
        }
    }
}
