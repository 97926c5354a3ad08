//! A few stretches of a file's rows, from which the planner estimates.

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};
use rayon::prelude::*;
use yokedb_ir::column::{Column, Table};
use yokedb_ir::{Result, Warnings};

use super::{Content, FileTable, Origin, scan};
use crate::encode;
use crate::statistics::Cell;

const ROWS: u64 = 8192;
const HEAD_BYTES: u64 = 2 << 20;
/// A stretch costs a page and a dictionary, so one is taken for this many row groups, up to a limit.
const GROUPS_PER_STRETCH: usize = 16;
const MAX_STRETCHES: usize = 8;

#[derive(Debug)]
pub(super) struct Sample {
    pub column: Arc<Column>,
    pub distinct: f64,
}

impl Sample {
    pub fn read(table: &FileTable, at: usize) -> Result<Self> {
        let (ty, origin) = (table.fields[at].ty, &table.origins[at]);
        let pieces: Vec<Arc<Column>> = match &table.content {
            Content::Parquet(files) => {
                let count = files.groups.len().div_ceil(GROUPS_PER_STRETCH).min(MAX_STRETCHES);
                let stretch = |index: usize| {
                    // Even steps could meet the same part of a repeating pattern each time.
                    let share = index * files.groups.len() / count..(index + 1) * files.groups.len() / count;
                    let group = files.groups[fastrand::Rng::with_seed(index as u64).usize(share)];
                    let rows = group.rows.min(ROWS / count as u64);
                    match origin {
                        Origin::Path(values) => Ok(vec![scan::repeated(ty, &values[group.file], rows)?]),
                        Origin::Content(at) => {
                            let pieces = files.reader(group, &[*at])?.read(rows, &|| Ok(()))?;
                            Ok(pieces.into_iter().flatten().map(Arc::new).collect())
                        }
                    }
                };
                (0..count).into_par_iter().map(stretch).collect::<Result<Vec<_>>>()?.concat()
            }
            Content::Sequential(source) => match origin {
                Origin::Path(values) => vec![scan::repeated(ty, &values[0], ROWS)?],
                // The scan gives the warnings.
                Origin::Content(at) => Warnings::default().during(|| {
                    let head = source.read_files(0..table.files, &[*at])?.next(ROWS, HEAD_BYTES)?;
                    head.iter().map(|head| head.column(0)).collect::<Result<_>>()
                })?,
            },
        };
        let column = encode::concat(ty, &pieces.iter().map(Arc::as_ref).collect::<Vec<_>>())?;
        let distinct = match origin {
            Origin::Path(values) => values.iter().collect::<HashSet<_>>().len() as f64,
            Origin::Content(_) => distinct(&column, table.rows as f64, span(table, at).unwrap_or(f64::INFINITY)),
        };
        Ok(Self { column: Arc::new(column), distinct })
    }
}

/// A first-order jackknife. Neighbours are often equal because the file is clustered, so a run counts as one row.
fn distinct(sample: &Column, table_rows: f64, span: f64) -> f64 {
    let mut cells: Vec<_> = (0..sample.rows as usize).map(|row| Cell::of(sample, row)).collect();
    cells.dedup();
    cells.retain(|&cell| cell != Cell::Null);
    if cells.is_empty() {
        return if sample.rows == 0 { table_rows.min(span) } else { 1.0 };
    }
    let mut counts = HashMap::<Cell, u32>::with_capacity(cells.len());
    for &cell in &cells {
        *counts.entry(cell).or_default() += 1;
    }
    let (sampled, once) = (cells.len() as f64, counts.values().filter(|&&count| count == 1).count() as f64);
    let all = (table_rows * sampled / sample.rows as f64).max(sampled);
    let estimate = sampled * counts.len() as f64 / (sampled - once + once * sampled / all);
    // Stretches of consecutive integers share many values or none, so one chance meeting cuts the estimate severalfold.
    let has_next =
        |cell: &&Cell| matches!(**cell, Cell::Int(it) if counts.contains_key(&Cell::Int(it.wrapping_add(1))));
    let is_consecutive = 2.0 * once > sampled && 4 * counts.keys().filter(has_next).count() > 3 * counts.len();
    let fills_span = is_consecutive && span <= MAX_STRETCHES as f64 * estimate;
    (if fills_span { span } else { estimate.min(span) }).min(all)
}

/// How many integers lie within the bounds that the footers give.
fn span(table: &FileTable, at: usize) -> Option<f64> {
    let (mut min, mut max) = (i128::MAX, i128::MIN);
    for bounds in table.parts().into_iter().map(|part| table.bounds(part, at)).filter(|it| it.may_have_values) {
        (min, max) = (min.min(bounds.min?.as_int()?), max.max(bounds.max?.as_int()?));
    }
    (min <= max).then(|| max.abs_diff(min) as f64 + 1.0)
}

#[cfg(test)]
mod tests {
    use yokedb_ir::DataType;

    use super::*;

    #[test]
    fn two_stretches_that_meet_do_not_hide_a_filled_range() {
        let estimate = |values: Vec<i64>, span| {
            distinct(&encode::ints(DataType::BigInt, 0, &values, None).unwrap(), 1e7, span).round()
        };
        let stretches = || [0, 9, 20, 31, 42, 20, 77, 90].into_iter().flat_map(|at| at * 1000..(at + 1) * 1000);
        assert_eq!(estimate(stretches().collect(), 1e5), 1e5);
        // A stray bound, scattered values, or a sample that has seen most values twice, leave the estimate alone.
        assert!(estimate(stretches().collect(), 1e9) < 30_000.0);
        assert!(estimate(stretches().map(|value| 2 * value).collect(), 2e5) < 30_000.0);
        assert_eq!(estimate((0..8000).map(|row| row % 100).collect(), 700.0), 100.0);
    }
}
