//! Keeps sorted runs as blocks: in memory while there is plenty, and then in a file.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::Mutex;
use rayon::prelude::*;
use yokedb_ir::memory::Account;
use yokedb_ir::{DataType, Error, Result};

use super::batch::Stretch;
use super::order::Key;
use super::{Busy, Check, Order, Room, steps};
use crate::Chunk;
use crate::encode::grain;
use crate::spill::direct::{Aligned, Buffers, DirectFile};

/// Reads under way at once. They have threads of their own, since those of the pool should not wait for a disk.
const READERS: usize = 8;
/// Each block's first key stays in memory, so even long rows share a block.
const MIN_BLOCK_ROWS: usize = 16;
/// For the same reason a block is this many times as long as a key, up to a quarter of its run.
const KEYS_PER_BLOCK: u64 = 256;

#[derive(Clone, Copy, Debug)]
pub struct StoreLimits {
    pub block: Room,
    /// The usual length of a read or a write.
    pub transfer_bytes: u64,
    /// A run stays in memory if this much is left beside it.
    pub reserve_bytes: u64,
}

/// Any number of threads may use it at once.
#[derive(Debug)]
pub struct RunStore {
    pub types: Vec<DataType>,
    pub order: Order,
    pub reading: Busy,
    pub writing: Busy,
    limits: StoreLimits,
    memory: Arc<Account>,
    folder: PathBuf,
    file: Mutex<Option<Arc<DirectFile>>>,
    buffers: Buffers,
    written_bytes: AtomicU64,
    is_direct: AtomicBool,
}

/// Sorted rows.
#[derive(Debug, Default)]
pub struct Run(pub(super) Vec<Block>);

impl Run {
    pub fn rows(&self) -> u64 {
        self.0.iter().map(|block| block.size.rows).sum()
    }

    /// The mean of its blocks.
    pub fn block_bytes(&self) -> u64 {
        self.0.iter().map(|block| block.size.bytes).sum::<u64>() / self.0.len().max(1) as u64
    }

    /// Adds rows that come after all of its own.
    pub fn append(&mut self, more: Self) {
        self.0.extend(more.0);
    }
}

#[derive(Debug)]
pub(super) struct Block {
    pub size: Room,
    /// Its first key.
    sample: (Arc<Chunk>, usize),
    place: Place,
}

impl Block {
    pub fn first_key(&self) -> Key<'_> {
        Key::Sample(&self.sample.0, self.sample.1)
    }
}

#[derive(Debug)]
enum Place {
    Memory(Chunk),
    File(Extent),
}

#[derive(Debug)]
struct Extent {
    file: Arc<DirectFile>,
    start: u64,
    len: usize,
}

impl RunStore {
    /// The folder is not touched until something has to be written.
    pub fn new(types: Vec<DataType>, order: Order, limits: StoreLimits, memory: Arc<Account>, folder: PathBuf) -> Self {
        Self {
            types,
            order,
            reading: Busy::default(),
            writing: Busy::default(),
            limits,
            memory,
            folder,
            file: Mutex::default(),
            buffers: Buffers::new(limits.transfer_bytes as usize),
            written_bytes: 0.into(),
            is_direct: false.into(),
        }
    }

    pub fn written_bytes(&self) -> u64 {
        self.written_bytes.load(Ordering::Relaxed)
    }

    /// Whether what it wrote bypassed the page cache.
    pub fn is_direct(&self) -> bool {
        self.is_direct.load(Ordering::Relaxed)
    }

    /// Later runs go to another file, so that this one is freed with the last of its blocks.
    pub fn close_file(&self) {
        self.file.lock().take();
    }

    /// Cuts sorted rows into blocks, on the caller's rayon pool.
    pub fn run_of(&self, sorted: Chunk) -> Result<Run> {
        let keys = sorted.select(self.order.0.iter().map(|key| key.column));
        let values = sorted.rows as usize * self.types.len();
        let (mut rest, mut stretches) = (Stretch::of(sorted), Vec::new());
        let key_bytes = Stretch::of(keys.clone()).size().bytes / keys.rows.max(1);
        let bytes = (KEYS_PER_BLOCK * key_bytes).min(rest.size().bytes / 4).max(self.limits.block.bytes);
        while !rest.rows.is_empty() {
            let least = MIN_BLOCK_ROWS.min(self.limits.block.rows as usize).min(rest.rows.len());
            let len = rest.rows_within(Room { bytes, ..self.limits.block }).max(least);
            // A few last rows are not worth a sample.
            stretches.push(rest.take_first(if rest.rows.len() - len < least / 2 { rest.rows.len() } else { len }));
        }
        let samples = Arc::new(keys.gather(&Vec::from_iter(stretches.iter().map(|it| it.rows.start as u32)))?);
        let blocks = stretches.into_par_iter().enumerate().with_min_len(grain(values)).map(|(index, stretch)| {
            let chunk = stretch.to_pieces()?;
            let size = Room { rows: chunk.rows, bytes: chunk.bytes().max(stretch.size().bytes) };
            Ok(Block { size, sample: (samples.clone(), index), place: Place::Memory(chunk) })
        });
        blocks.collect::<Result<_>>().map(Run)
    }

    /// Moves a new run to the file, unless there is memory for it. It waits for the disk.
    pub fn keep(&self, run: &mut Run, check: Check) -> Result<()> {
        // The samples of very long keys may come to need all the memory that runs could have.
        let samples = run.0.first().map(|block| Stretch::of(Chunk::clone(&block.sample.0)).size());
        let has_long_keys = samples.is_some_and(|all| all.bytes / all.rows > self.limits.transfer_bytes / 32);
        if !has_long_keys && self.memory.available() >= self.limits.reserve_bytes {
            return Ok(());
        }
        let file = match &mut *self.file.lock() {
            Some(file) => file.clone(),
            none => none.insert(Arc::new(DirectFile::new(&self.folder)?)).clone(),
        };
        self.is_direct.store(file.is_direct, Ordering::Relaxed);
        self.buffers.lend(|buffer| {
            let (mut packed, mut used) = (Vec::new(), 0);
            for block in &mut run.0 {
                let Place::Memory(chunk) = &block.place else { continue };
                let parts = steps::encode(chunk, self.order.0[0]);
                let len = parts.iter().map(Vec::len).sum();
                if used + len > buffer.bytes().len() {
                    check()?;
                    self.write(&file, buffer, std::mem::take(&mut packed))?;
                    buffer.make_room(len)?;
                    used = 0;
                }
                for part in parts {
                    buffer.bytes()[used..][..part.len()].copy_from_slice(&part);
                    used += part.len();
                }
                packed.push((block, len));
            }
            self.write(&file, buffer, packed)
        })
    }

    /// Writes blocks of these lengths, which lie end to end in the buffer.
    fn write(&self, file: &Arc<DirectFile>, buffer: &mut Aligned, blocks: Vec<(&mut Block, usize)>) -> Result<()> {
        let total = blocks.iter().map(|(_, len)| len).sum();
        let mut start = self.writing.during(|| file.append(buffer, total))?;
        self.written_bytes.fetch_add(total as u64, Ordering::Relaxed);
        for (block, len) in blocks {
            block.place = Place::File(Extent { file: file.clone(), start, len });
            start += len as u64;
        }
        Ok(())
    }

    /// The blocks' rows. Neighbours in the list that are neighbours in a file take one read.
    pub(super) fn read(&self, blocks: &[Block], check: Check) -> Result<Vec<Chunk>> {
        let mut chunks = vec![Chunk::bare(0); blocks.len()];
        let mut reads = Vec::<Vec<(&Extent, u64, &mut Chunk)>>::new();
        for (block, chunk) in blocks.iter().zip(&mut chunks) {
            match &block.place {
                Place::Memory(kept) => *chunk = kept.clone(),
                Place::File(extent) => {
                    let wanted = (extent, block.size.rows, chunk);
                    match reads.last_mut().filter(|read| self.continues(read[0].0, read[read.len() - 1].0, extent)) {
                        Some(read) => read.push(wanted),
                        None => reads.push(vec![wanted]),
                    }
                }
            }
        }
        let (readers, reads) = (READERS.min(reads.len()), Mutex::new(reads.into_iter()));
        let work = || {
            let _charged = self.memory.enter();
            self.buffers.lend(|buffer| {
                std::iter::from_fn(|| reads.lock().next()).try_for_each(|read| {
                    check()?;
                    let (first, len) = (read[0].0, read.iter().map(|(extent, ..)| extent.len).sum());
                    let bytes = self.reading.during(|| first.file.read(first.start, len, buffer))?;
                    for (extent, rows, chunk) in read {
                        let own = &bytes[(extent.start - first.start) as usize..][..extent.len];
                        *chunk = steps::decode(own, rows, &self.types, self.order.0[0])?;
                    }
                    Ok(())
                })
            })
        };
        std::thread::scope(|scope| {
            let spawn = |_| std::thread::Builder::new().name("yokedb-read".to_owned()).spawn_scoped(scope, work).ok();
            let helpers: Vec<_> = (1..readers).filter_map(spawn).collect();
            let own = if readers > 0 { work() } else { Ok(()) };
            let failed = |_| Err(Error::internal("a thread that reads a temporary file has failed"));
            helpers.into_iter().map(|helper| helper.join().unwrap_or_else(failed)).fold(own, Result::and)
        })?;
        drop(reads);
        Ok(chunks)
    }

    /// Whether a read from `first` to `last` can take in `next`.
    fn continues(&self, first: &Extent, last: &Extent, next: &Extent) -> bool {
        Arc::ptr_eq(&last.file, &next.file)
            && last.start + last.len as u64 == next.start
            && (next.start - first.start) as usize + next.len <= self.buffers.len
    }
}
