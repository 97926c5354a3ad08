//! Hashed rows, split by the top bits of their hashes into partitions that one thread soon gets through.

use std::ops::Range;

use rayon::prelude::*;
use yokedb_ir::{Cancel, Result};

use super::Entry;
use crate::encode::pieces;

const PARTITION_ROWS: usize = 1 << 14;
const MAX_PARTITIONS: usize = 1 << 10;

pub(super) struct Partitions {
    count: usize,
    /// For each piece of the rows, its entries by partition and then by row, and where each partition starts.
    pieces: Vec<(Vec<Entry>, Vec<u32>)>,
}

impl Partitions {
    pub fn new(rows: Range<usize>, entries: impl Fn(Range<usize>) -> Vec<Entry> + Sync) -> Result<Self> {
        let count = count_for(rows.len());
        let split = |rows| {
            Cancel::check_current()?;
            let (entries, mut starts) = (entries(rows), vec![0; count + 2]);
            entries.iter().for_each(|entry| starts[partition_of(entry.hash(), count) + 2] += 1);
            (2..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
            let mut placed = entries.clone();
            for entry in entries {
                let next = &mut starts[partition_of(entry.hash(), count) + 1];
                placed[*next as usize] = entry;
                *next += 1;
            }
            Ok((placed, starts))
        };
        Ok(Self { count, pieces: Vec::from_iter(pieces(rows)).into_par_iter().map(split).collect::<Result<_>>()? })
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// A partition's entries, in the order of their rows.
    pub fn get(&self, at: usize) -> Vec<Entry> {
        let slices = self.pieces.iter().map(|(all, starts)| &all[starts[at] as usize..starts[at + 1] as usize]);
        Vec::from_iter(slices).concat()
    }
}

/// The entries of some rows, in order.
#[derive(Debug)]
pub(crate) struct Run {
    pub rows: usize,
    partitions: Vec<Vec<Entry>>,
}

impl Run {
    pub fn new(rows: Range<usize>, entry: impl Fn(usize) -> Option<Entry> + Sync) -> Result<Self> {
        let partitions = Partitions::new(rows.clone(), |rows| rows.filter_map(&entry).collect())?;
        Self::of_partitions(rows.len(), |at| {
            let mut entries = partitions.get(at);
            entries.sort_unstable();
            entries
        })
    }

    pub fn merged(&self, other: &Self) -> Result<Self> {
        let rows = self.rows + other.rows;
        let first_hash = |at: usize| ((at as u64) << 32) / count_for(rows) as u64;
        Self::of_partitions(rows, |at| {
            let (least, greatest) = (first_hash(at) as u32, (first_hash(at + 1) - 1) as u32);
            let mut entries = [self, other].map(|run| run.between(least, greatest)).concat();
            // The stable sort merges two sorted stretches in linear time.
            entries.sort();
            entries
        })
    }

    pub fn with_hash(&self, hash: u32) -> impl Iterator<Item = Entry> {
        self.starting_at(hash).iter().copied().take_while(move |entry| entry.hash() == hash)
    }

    fn of_partitions(rows: usize, partition: impl Fn(usize) -> Vec<Entry> + Sync) -> Result<Self> {
        let partitions = (0..count_for(rows)).into_par_iter().map(|at| Cancel::check_current().map(|()| partition(at)));
        Ok(Self { rows, partitions: partitions.collect::<Result<_>>()? })
    }

    /// Both hashes belong to one partition.
    fn between(&self, least: u32, greatest: u32) -> &[Entry] {
        let entries = self.starting_at(least);
        &entries[..entries.partition_point(|entry| entry.hash() <= greatest)]
    }

    fn starting_at(&self, hash: u32) -> &[Entry] {
        let entries = &self.partitions[partition_of(hash, self.partitions.len())];
        &entries[entries.partition_point(|entry| entry.hash() < hash)..]
    }
}

fn count_for(rows: usize) -> usize {
    (rows / PARTITION_ROWS).next_power_of_two().min(MAX_PARTITIONS)
}

fn partition_of(hash: u32, count: usize) -> usize {
    ((u64::from(hash) * count as u64) >> 32) as usize
}
