//! Rows that are kept in order, and read by their positions.

use std::ops::Range;

use rayon::prelude::*;
use yokedb_ir::{DataType, Result};
use yokedb_storage::{Chunk, Spool};

/// A neighbour's few rows cost a block of so many.
const BLOCK_ROWS: u64 = 1 << 16;

/// Its methods work on the caller's pool.
pub(super) struct Strip {
    pub types: Vec<DataType>,
    spool: Spool,
    /// The position after each block.
    ends: Vec<u64>,
}

impl Strip {
    pub fn new(spool: Spool, types: Vec<DataType>) -> Self {
        Self { types, spool, ends: Vec::new() }
    }

    pub fn len(&self) -> u64 {
        self.spool.rows()
    }

    pub fn push(&mut self, chunk: &Chunk) -> Result<()> {
        for first in (0..chunk.rows).step_by(BLOCK_ROWS as usize) {
            self.spool.push(chunk.slice(first..chunk.rows.min(first + BLOCK_ROWS))?)?;
        }
        for block in &self.spool.blocks()[self.ends.len()..] {
            self.ends.push(self.ends.last().unwrap_or(&0) + block.rows);
        }
        Ok(())
    }

    pub fn read(&self, rows: Range<u64>) -> Result<Chunk> {
        let first = self.ends.partition_point(|&end| end <= rows.start);
        let last = if rows.is_empty() { first } else { self.ends.partition_point(|&end| end < rows.end) + 1 };
        let part = |at: usize| {
            let block = &self.spool.blocks()[at];
            let start = self.ends[at] - block.rows;
            block.read(&self.types)?.slice(rows.start.saturating_sub(start)..block.rows.min(rows.end - start))
        };
        Chunk::concat(&self.types, (first..last).into_par_iter().map(part).collect::<Result<_>>()?)
    }
}

/// Positions from 0, cut into stretches.
#[derive(Clone)]
pub(super) struct Stretches {
    /// Where each starts, and then where the last ends.
    edges: Vec<u64>,
}

impl Default for Stretches {
    fn default() -> Self {
        Self { edges: vec![0] }
    }
}

impl Stretches {
    pub fn push(&mut self, rows: u64) {
        self.edges.push(self.rows() + rows);
    }

    pub fn len(&self) -> usize {
        self.edges.len() - 1
    }

    pub fn rows(&self) -> u64 {
        self.edges[self.len()]
    }

    /// That of the stretch after the last is the number of rows.
    pub fn start(&self, stretch: usize) -> u64 {
        self.edges[stretch]
    }

    pub fn range(&self, stretch: usize) -> Range<u64> {
        self.edges[stretch]..self.edges[stretch + 1]
    }

    /// The stretch that has a position. Past the rows it is the number of stretches.
    pub fn of(&self, position: u64) -> usize {
        self.edges[1..].partition_point(|&end| end <= position)
    }

    /// For each stretch that has some of these positions, where they stand in the list.
    pub fn route(&self, positions: impl Iterator<Item = Option<u64>>) -> Vec<(usize, Vec<u32>)> {
        let (mut askers, mut stretch) = (vec![Vec::new(); self.len()], 0);
        for (asker, position) in positions.enumerate() {
            let Some(position) = position.filter(|&position| position < self.rows()) else { continue };
            if !self.range(stretch).contains(&position) {
                stretch = self.of(position);
            }
            askers[stretch].push(asker as u32);
        }
        askers.into_iter().enumerate().filter(|(_, askers)| !askers.is_empty()).collect()
    }
}
