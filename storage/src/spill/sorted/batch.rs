//! Rows that are sorted together, as stretches of the chunks that they lie in.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;
use yokedb_ir::column::{Column, Encoding, Narrowed};
use yokedb_ir::{DataType, Result};

use super::count_passing;
use crate::encode::{self, grain};
use crate::{Chunk, mean_text_bytes};

/// What a sort takes for a text beside its bytes, and for any row at least.
const ENTRY_BYTES: u64 = 8;

/// An amount of rows. Their bytes are those of their types, since narrow chunks can make a wide one.
#[derive(Clone, Copy, Debug, Default)]
pub struct Room {
    pub rows: u64,
    pub bytes: u64,
}

impl Room {
    pub fn holds(self, other: Self) -> bool {
        other.rows <= self.rows && other.bytes <= self.bytes
    }

    #[must_use]
    pub fn scaled(self, factor: f64) -> Self {
        let scale = |amount: u64| (amount as f64 * factor).ceil() as u64;
        Self { rows: scale(self.rows), bytes: scale(self.bytes) }
    }

    pub(super) fn add(&mut self, more: Self) {
        (self.rows, self.bytes) = (self.rows + more.rows, self.bytes + more.bytes);
    }
}

#[derive(Clone, Debug)]
pub(super) struct Stretch {
    pub chunk: Arc<Chunk>,
    pub rows: Range<usize>,
    /// The mean for a row of the chunk, of the texts that it has in dictionaries.
    coded_bytes: u64,
}

impl Stretch {
    pub fn of(chunk: Chunk) -> Self {
        let coded = chunk.columns.iter().filter(|column| matches!(column.encoding, Encoding::Dictionary { .. }));
        let coded_bytes = coded.map(|column| mean_text_bytes(column)).sum();
        Self { rows: 0..chunk.rows as usize, chunk: Arc::new(chunk), coded_bytes }
    }

    pub fn size(&self) -> Room {
        self.size_of_first(self.rows.len())
    }

    fn size_of_first(&self, len: usize) -> Room {
        let rows = self.rows.start..self.rows.start + len;
        let bytes: u64 = self.chunk.columns.iter().map(|column| plain_bytes(column, rows.clone())).sum();
        Room { rows: len as u64, bytes: (bytes + self.coded_bytes * len as u64).max(ENTRY_BYTES * len as u64) }
    }

    pub fn rows_within(&self, room: Room) -> usize {
        count_passing(self.rows.len(), |last| room.holds(self.size_of_first(last + 1)))
    }

    pub fn take_first(&mut self, len: usize) -> Self {
        self.rows.start += len;
        Self { chunk: self.chunk.clone(), rows: self.rows.start - len..self.rows.start, ..*self }
    }

    /// Its rows by themselves.
    pub fn to_chunk(&self) -> Result<Chunk> {
        if self.rows.len() as u64 == self.chunk.rows {
            return Ok(Chunk::clone(&self.chunk));
        }
        self.to_pieces()
    }

    /// As [`Self::to_chunk`], each column in as few bytes as its values need.
    pub fn to_pieces(&self) -> Result<Chunk> {
        let rows = &self.rows;
        let piece = |column: &Column| match &column.encoding {
            Encoding::Text(all) => {
                let texts = Encoding::Text(encode::copy_text(rows.len(), |row| all.bytes_of(rows.start + row))?);
                encode::piece(column.ty, rows.len(), texts, encode::nulls_of(column, rows.clone()).as_ref())
            }
            _ => encode::slice(column, rows.clone()),
        };
        let columns = self.chunk.columns.iter().map(|column| piece(column).map(Arc::new));
        Ok(Chunk::new(rows.len() as u64, columns.collect::<Result<_>>()?))
    }
}

fn plain_bytes(column: &Column, rows: Range<usize>) -> u64 {
    let len = rows.len() as u64;
    match &column.encoding {
        Encoding::Float(_) if column.ty == DataType::Float => 4 * len,
        Encoding::Int(_) | Encoding::Float(_) => len * u64::from(column.ty.range().map_or(8, Narrowed::width_for)),
        Encoding::Dictionary { .. } => len * ENTRY_BYTES,
        Encoding::Text(all) => len * ENTRY_BYTES + (all.offsets.get(rows.end) - all.offsets.get(rows.start)) as u64,
    }
}

/// Rows in an order that a sort keeps among equal keys.
#[derive(Debug, Default)]
pub struct Batch {
    /// None is empty.
    pub(super) stretches: VecDeque<Stretch>,
    size: Room,
}

impl Batch {
    pub fn size(&self) -> Room {
        self.size
    }

    pub fn is_empty(&self) -> bool {
        self.stretches.is_empty()
    }

    /// A few rows can come with a large dictionary, of which they then keep only what they use.
    pub fn push(&mut self, chunk: Chunk) -> Result<()> {
        let stretch = Stretch::of(chunk);
        let is_wasteful = stretch.coded_bytes > 0 && stretch.chunk.bytes() > 2 * stretch.size().bytes;
        self.push_stretch(if is_wasteful { Stretch::of(stretch.to_pieces()?) } else { stretch });
        Ok(())
    }

    pub(super) fn push_stretch(&mut self, stretch: Stretch) {
        if !stretch.rows.is_empty() {
            self.size.add(stretch.size());
            self.stretches.push_back(stretch);
        }
    }

    /// Removes as many of its first rows as fit, or else one.
    #[must_use]
    pub fn take_within(&mut self, room: Room) -> Self {
        let (mut taken, mut rest) = (Self::default(), Self::default());
        for mut stretch in std::mem::take(&mut self.stretches) {
            if rest.is_empty() {
                let Room { rows, bytes } = taken.size;
                let left = Room { rows: room.rows.saturating_sub(rows), bytes: room.bytes.saturating_sub(bytes) };
                let len = stretch.rows_within(left).max(taken.is_empty().into());
                taken.push_stretch(stretch.take_first(len));
            }
            rest.push_stretch(stretch);
        }
        *self = rest;
        taken
    }

    /// Copies its rows into one chunk, on the caller's rayon pool. From then on its stretches lie there.
    pub fn join(&mut self, types: &[DataType]) -> Result<Chunk> {
        let Self { stretches, size } = std::mem::take(self);
        let lens: Vec<usize> = stretches.iter().map(|stretch| stretch.rows.len()).collect();
        let grain = grain(size.rows as usize * types.len());
        let ints = types.par_iter().enumerate().with_min_len(grain).map(|(at, &ty)| {
            encode::join_ints(ty, &Vec::from_iter(stretches.iter().map(|it| (&*it.chunk.columns[at], it.rows.clone()))))
        });
        let ints: Vec<Option<Column>> = ints.collect::<Result<_>>()?;

        let others: Vec<usize> = (0..types.len()).filter(|&at| ints[at].is_none()).collect();
        let parts =
            stretches.into_iter().filter(|_| !others.is_empty()).flat_map(|Stretch { chunk, rows, coded_bytes }| {
                let all = if rows.len() as u64 == chunk.rows { vec![rows] } else { encode::pieces(rows).collect() };
                let chunk = Arc::new(chunk.select(others.iter().copied()));
                all.into_iter().map(move |rows| Stretch { chunk: chunk.clone(), rows, coded_bytes })
            });
        let parts = Vec::from_iter(parts).into_par_iter().with_min_len(grain).map(|part| part.to_chunk());
        let other_types: Vec<DataType> = others.iter().map(|&at| types[at]).collect();
        let mut chunk = Chunk::concat(&other_types, parts.collect::<Result<_>>()?)?;
        chunk.rows = size.rows;
        for (at, column) in ints.into_iter().enumerate().filter_map(|(at, column)| Some((at, column?))) {
            chunk.columns.insert(at, Arc::new(column));
        }
        let mut all = Stretch::of(chunk.clone());
        lens.into_iter().for_each(|len| self.push_stretch(all.take_first(len)));
        Ok(chunk)
    }
}
