//! Lays out a B+ tree over keys that are already normalized and sorted.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;
use yokedb_ir::column::Column;
use yokedb_ir::index::{KeyFormat, Tree};
use yokedb_ir::program::MAX_BUFFER_WORDS;
use yokedb_ir::{Cancel, Error, HostBuffer, HostBufferMut, Result};

use crate::encode::{grain, pieces};

/// Rows in the order of their keys.
pub struct SortedKeys {
    /// Where the rows of `columns` are in their table.
    pub rows: Range<u32>,
    pub columns: Vec<Arc<Column>>,
    /// Rows of `columns`.
    pub entries: HostBuffer,
    pub format: KeyFormat,
    /// The normalized key of each entry.
    pub words: Vec<u32>,
}

impl SortedKeys {
    pub fn into_tree(self, order: u32) -> Result<Tree> {
        let Self { rows, mut columns, entries, format, words } = self;
        let (width, count) = (format.words() as usize, rows.len());
        let key_of = |entry: usize| &words[entry * width..][..width];
        let is_first = |&entry: &u32| entry == 0 || key_of(entry as usize - 1).iter().ne(key_of(entry as usize));
        let cancel = Cancel::current();
        let all = || {
            let pieces = Vec::from_iter(pieces(0..count)).into_par_iter().filter(|_| cancel.check().is_ok());
            pieces.flat_map_iter(|entries| entries.start as u32..entries.end as u32)
        };
        let starts: Option<Vec<u32>> =
            (!all().all(|entry| is_first(&entry))).then(|| all().filter(is_first).chain([count as u32]).collect());
        cancel.check()?;
        let keys = starts.as_ref().map_or(count, |starts| starts.len() - 1);
        let key = |rank: usize| key_of(starts.as_ref().map_or(rank, |starts| starts[rank] as usize));
        let (nodes, levels) = lay_out(keys, order as usize, &format, key)?;
        if format.is_exact() {
            columns.clear();
        }
        let starts = starts.as_deref().map(HostBuffer::from_slice).transpose()?;
        Ok(Tree { rows, format, order, keys: keys as u32, nodes, levels, entries, starts, columns })
    }
}

/// The nodes over so many distinct keys, and the number of each level's first.
fn lay_out<'a>(
    keys: usize,
    order: usize,
    format: &KeyFormat,
    key: impl Fn(usize) -> &'a [u32] + Sync,
) -> Result<(HostBuffer, Vec<u32>)> {
    let width = format.words() as usize;
    let node_words = format.slots(order as u32) as usize * width;
    // For each level from the leaves up, the keys that one slot stands for.
    let spans: Vec<usize> = std::iter::successors(Some(1), |span| Some(span * order).filter(|&up| up < keys)).collect();
    let nodes_on = |span: usize| keys.div_ceil(span * order);
    let total_words = spans.iter().map(|&span| nodes_on(span)).sum::<usize>() * node_words;
    if total_words as u64 > MAX_BUFFER_WORDS {
        return Err(Error::resource("an index's nodes would exceed the 16 GiB that one buffer may hold"));
    }

    let mut buffer = HostBufferMut::zeroed(4 * total_words)?;
    let (mut levels, mut first, cancel) = (Vec::new(), 0, Cancel::current());
    for &span in spans.iter().rev() {
        let level = &mut buffer.as_mut_slice::<u32>()[first * node_words..][..nodes_on(span) * node_words];
        let (used_slots, used_keys) = if span == 1 { (order, keys) } else { (order - 1, keys - 1) };
        level.par_chunks_mut(node_words).with_min_len(grain(keys / span)).enumerate().try_for_each(
            |(number, node)| {
                node.fill(u32::MAX);
                let greatest = (1..=used_slots).map(|slot| (number * order + slot) * span - 1);
                for (slot, rank) in node.chunks_exact_mut(width).zip(greatest.take_while(|&rank| rank < used_keys)) {
                    slot.iter_mut().zip(key(rank)).for_each(|(to, from)| *to = *from);
                }
                cancel.check()
            },
        )?;
        levels.push(first as u32);
        first += nodes_on(span);
    }
    Ok((buffer.freeze(), levels))
}
