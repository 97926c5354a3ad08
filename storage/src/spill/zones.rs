//! Finds the rows whose keys lie in a range, which is quick where neighbours have keys that are close.

use rayon::prelude::*;
use yokedb_ir::column::{Column, Encoding, Narrowed};
use yokedb_ir::{DataType, Range, Result};

use crate::Chunk;
use crate::encode::{Int, with_lane};

const ZONE_ROWS: usize = 1 << 13;

/// Some rows, with the range of one column's integers in each zone of them.
pub struct Zones {
    rows: Chunk,
    keys: Narrowed,
    has_nulls: bool,
    zones: Vec<Range>,
}

impl Zones {
    /// `None` unless keys are equal just where their integers are.
    pub fn new(rows: Chunk, key: usize) -> Option<Self> {
        let (keys, has_nulls) = (integers(&rows.columns[key])?.clone(), rows.columns[key].nulls > 0);
        let zones = with_lane!(keys.width_bytes, Lane => {
            let zones = keys.offsets.as_slice::<Lane>()[..rows.rows as usize].par_chunks(ZONE_ROWS).map(|zone| {
                let (min, max) = zone.iter().fold((zone[0], zone[0]), |(min, max), &key| (min.min(key), max.max(key)));
                Range::new(keys.range.min.wrapping_add(min.widen()), keys.range.min.wrapping_add(max.widen()))
            });
            zones.collect()
        });
        Some(Self { rows, keys, has_nulls, zones })
    }

    /// At least the rows whose keys are among a column's values, in their order. `None` if that may be most of them.
    pub fn near(&self, values: &Column) -> Result<Option<Chunk>> {
        let Some(range) = integers(values).map(|ints| ints.range) else { return Ok(None) };
        let span = |range: Range| range.max.abs_diff(range.min);
        let wanted = range.intersect(self.keys.range);
        if self.has_nulls && values.nulls > 0 || wanted.is_some_and(|it| span(it) >= span(self.keys.range) / 2) {
            return Ok(None);
        }
        let none = || Chunk::concat(&Vec::from_iter(self.rows.columns.iter().map(|column| column.ty)), Vec::new());
        let Some(wanted) = wanted else { return none().map(Some) };
        let found: Vec<Vec<u32>> = with_lane!(self.keys.width_bytes, Lane => {
            let offsets = [wanted.min, wanted.max].map(|key| Lane::truncate(key.wrapping_sub(self.keys.range.min)));
            let keys = &self.keys.offsets.as_slice::<Lane>()[..self.rows.rows as usize];
            let zones = keys.par_chunks(ZONE_ROWS).zip(&self.zones).enumerate();
            let found = zones.filter(|(_, (_, zone))| zone.intersect(wanted).is_some()).map(|(zone, (keys, _))| {
                let rows = keys.iter().zip((zone * ZONE_ROWS) as u32..);
                rows.filter(|(key, _)| (offsets[0]..=offsets[1]).contains(key)).map(|(_, row)| row).collect()
            });
            found.collect()
        });
        let found = found.concat();
        if found.is_empty() { none() } else { self.rows.gather(&found) }.map(Some)
    }
}

fn integers(column: &Column) -> Option<&Narrowed> {
    match &column.encoding {
        Encoding::Int(ints) if column.ty != DataType::Interval => Some(ints),
        _ => None,
    }
}
