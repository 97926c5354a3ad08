//! Exact searches for a repeated key, the cheapest first.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rayon::prelude::*;
use yokedb_ir::column::{Column, Narrowed};
use yokedb_ir::{Cancel, Result};

use super::keys::HASH;
use super::partitions::Partitions;
use super::{Cell, Entry, Keys, integers, suits_bitmap};
use crate::encode::{Int, PIECE_ROWS, is_valid, pieces, with_lane};

/// A key that repeats mostly does so within this many rows.
const EARLY_ROWS: usize = 2048;
/// The hash table of this many rows stays in a core's cache.
const CACHED_ROWS: usize = 1 << 13;
/// A bitmap is made of blocks of this many words, which threads clear.
const BLOCK_WORDS: usize = 1 << 17;

/// Whether columns without NULLs hold no combination twice.
pub(crate) fn is_unique(columns: &[Arc<Column>], rows: u64) -> Result<bool> {
    Ok(combinations(columns).is_none_or(|count| count >= rows.into()) && find_duplicate(columns, rows)?.is_none())
}

/// Some row whose key has no NULL and is another row's too.
pub(crate) fn find_duplicate(columns: &[Arc<Column>], rows: u64) -> Result<Option<usize>> {
    let len = rows as usize;
    let early = by_hash(columns, 0..len.min(EARLY_ROWS))?;
    if early.is_some() || len <= EARLY_ROWS {
        return Ok(early);
    }
    let sorted = columns.iter().filter(|column| column.sorted).find_map(|column| integers(column));
    if let (Some(ints), [_]) = (sorted, columns) {
        return search(pieces(1..len), |rows| Ok(by_neighbours(ints, rows)));
    }
    match (combinations(columns), sorted) {
        (Some(count), _) if suits_bitmap(count, rows) && columns.iter().all(|column| column.nulls == 0) => {
            by_bitmap(columns, count as usize, len)
        }
        (_, Some(sorted)) => {
            // Equal keys lie in one run of the sorted column, so stretches of whole runs are searched apart.
            let run_start = |row: usize| first_not_below(sorted, len, row);
            search((0..len).step_by(CACHED_ROWS), |row| by_hash(columns, run_start(row)..run_start(row + CACHED_ROWS)))
        }
        _ if len > 8 * PIECE_ROWS
            && let Some(row) = by_hash(columns, 0..PIECE_ROWS)? =>
        {
            Ok(Some(row))
        }
        _ => by_hash(columns, 0..len),
    }
}

/// Runs short tasks in parallel, until one finds a row or the statement is cancelled.
fn search<T: Send>(
    tasks: impl Iterator<Item = T>,
    find: impl Fn(T) -> Result<Option<usize>> + Sync,
) -> Result<Option<usize>> {
    let run = |task| Cancel::check_current().and_then(|()| find(task)).transpose();
    Vec::from_iter(tasks).into_par_iter().find_map_any(run).transpose()
}

/// How many keys the ranges allow.
fn combinations(columns: &[Arc<Column>]) -> Option<u128> {
    columns.iter().try_fold(1_u128, |count, column| count.checked_mul(integers(column)?.range.span().checked_add(1)?))
}

/// The first row of a sorted column that holds the value of `row`.
fn first_not_below(sorted: &Narrowed, len: usize, row: usize) -> usize {
    with_lane!(sorted.width_bytes, Lane => {
        let offsets = &sorted.offsets.as_slice::<Lane>()[..len];
        offsets.get(row).map_or(len, |value| offsets.partition_point(|offset| offset < value))
    })
}

fn by_neighbours(sorted: &Narrowed, rows: Range<usize>) -> Option<usize> {
    with_lane!(sorted.width_bytes, Lane => {
        let offsets = &sorted.offsets.as_slice::<Lane>()[rows.start - 1..rows.end];
        let equals = || offsets.iter().zip(&offsets[1..]).map(|(a, b)| a == b);
        // Only a loop that cannot end early is vectorized.
        equals().fold(false, |any, equal| any | equal).then(|| equals().position(|equal| equal))?
    })
    .map(|position| rows.start + position)
}

fn by_bitmap(columns: &[Arc<Column>], combinations: usize, rows: usize) -> Result<Option<usize>> {
    let words = combinations.div_ceil(64);
    let block = |at: usize| {
        Cancel::check_current()?;
        Ok((at * BLOCK_WORDS..words.min((at + 1) * BLOCK_WORDS)).map(|_| AtomicU64::new(0)).collect())
    };
    let seen: Vec<Vec<AtomicU64>> =
        (0..words.div_ceil(BLOCK_WORDS)).into_par_iter().map(block).collect::<Result<_>>()?;
    // With a sorted column in the top digits, neighbouring rows mostly set bits of one word, and do so at once.
    let mut digits: Vec<_> = columns.iter().filter_map(|column| Some((!column.sorted, integers(column)?))).collect();
    digits.sort_by_key(|digit| digit.0);
    search((0..rows).step_by(CACHED_ROWS), |first| {
        let mut bits = vec![0_usize; CACHED_ROWS.min(rows - first)];
        for (_, column) in &digits {
            let radix = column.range.span() as usize + 1;
            with_lane!(column.width_bytes, Lane => {
                let offsets = &column.offsets.as_slice::<Lane>()[first..];
                bits.iter_mut().zip(offsets).for_each(|(bit, offset)| *bit = *bit * radix + offset.widen() as usize);
            });
        }
        let mut row = first;
        for neighbours in bits.chunk_by(|a, b| a / 64 == b / 64) {
            let (word, mask) = (neighbours[0] / 64, neighbours.iter().fold(0_u64, |mask, bit| mask | 1 << (bit % 64)));
            let mut known = seen[word / BLOCK_WORDS][word % BLOCK_WORDS].fetch_or(mask, Ordering::Relaxed);
            for bit in neighbours {
                if known & 1 << (bit % 64) != 0 {
                    return Ok(Some(row));
                }
                (known, row) = (known | 1 << (bit % 64), row + 1);
            }
        }
        Ok(None)
    })
}

fn by_hash(columns: &[Arc<Column>], rows: Range<usize>) -> Result<Option<usize>> {
    if rows.len() <= 4 * CACHED_ROWS {
        return Ok(first_repeat(columns, &entries(columns, rows)));
    }
    let partitions = Partitions::new(rows, |rows| entries(columns, rows))?;
    search(0..partitions.count(), |at| Ok(first_repeat(columns, &partitions.get(at))))
}

/// Of the rows whose key has no NULL. It hashes integers as they are stored, so the hashes hold only for these columns.
fn entries(columns: &[Arc<Column>], rows: Range<usize>) -> Vec<Entry> {
    let (mut hashes, hasher) = (vec![0_u64; rows.len()], &*HASH);
    for column in columns {
        match integers(column) {
            Some(ints) => with_lane!(ints.width_bytes, Lane => {
                let offsets = &ints.offsets.as_slice::<Lane>()[rows.clone()];
                hashes.iter_mut().zip(offsets).for_each(|(hash, offset)| *hash = hasher.hash_one((*hash, offset)));
            }),
            None => (hashes.iter_mut().zip(rows.clone()))
                .for_each(|(hash, row)| *hash = hasher.hash_one((*hash, Cell::of(column, row)))),
        }
    }
    let mut entries: Vec<Entry> = hashes.into_iter().zip(rows).map(|(hash, row)| Entry::new(hash, row)).collect();
    for column in columns.iter().filter(|column| column.nulls > 0) {
        entries.retain(|entry| is_valid(column, entry.row()));
    }
    entries
}

fn first_repeat(columns: &[Arc<Column>], entries: &[Entry]) -> Option<usize> {
    const EMPTY: u32 = u32::MAX;
    let (keys, mut slots) = (Keys::whole(columns), vec![EMPTY; (4 * entries.len()).next_power_of_two()]);
    let mask = slots.len() - 1;
    for (number, entry) in (0..).zip(entries) {
        let mut slot = entry.hash() as usize & mask;
        while slots[slot] != EMPTY {
            let earlier = entries[slots[slot] as usize];
            if earlier.hash() == entry.hash() && keys.cells(earlier.row()).eq(keys.cells(entry.row())) {
                return Some(entry.row());
            }
            slot = (slot + 1) & mask;
        }
        slots[slot] = number;
    }
    None
}
