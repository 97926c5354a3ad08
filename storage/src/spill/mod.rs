//! Keeps a query's chunks until a later step reads them: in memory while its allowance lasts, and then in files.

mod block;
mod direct;
mod file;
mod partition;
pub mod sorted;
mod zones;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use rayon::prelude::*;
use yokedb_ir::Result;

pub use self::file::SpillFile;
pub use self::partition::partition;
pub use self::zones::Zones;
use crate::Chunk;

/// Where one query's chunks go.
#[derive(Debug)]
pub struct Spill {
    folder: PathBuf,
    /// What is left of the memory in which chunks may stay.
    allowance_bytes: AtomicU64,
    written_bytes: AtomicU64,
}

impl Spill {
    /// The folder is not touched until something has to be written.
    pub fn new(folder: PathBuf, allowance_bytes: u64) -> Arc<Self> {
        Arc::new(Self { folder, allowance_bytes: allowance_bytes.into(), written_bytes: 0.into() })
    }

    pub fn spool(self: &Arc<Self>) -> Spool {
        self.spools(1).remove(0)
    }

    /// Spools that share a file, which lasts as long as any of them.
    pub fn spools(self: &Arc<Self>, count: usize) -> Vec<Spool> {
        let store = Arc::new(Store { spill: self.clone(), file: Mutex::new(None) });
        (0..count).map(|_| Spool { store: store.clone(), blocks: Vec::new(), rows: 0, bytes: 0 }).collect()
    }

    pub fn written_bytes(&self) -> u64 {
        self.written_bytes.load(Ordering::Relaxed)
    }
}

#[derive(Debug)]
struct Store {
    spill: Arc<Spill>,
    file: Mutex<Option<Arc<SpillFile>>>,
}

impl Store {
    fn keep(&self, chunk: Chunk) -> Result<Block> {
        let (spill, rows, bytes) = (&self.spill, chunk.rows, chunk.bytes());
        if spill
            .allowance_bytes
            .try_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(bytes))
            .is_ok()
        {
            return Ok(Block { rows, bytes, place: Place::Memory(chunk, spill.clone()) });
        }
        let file = match &mut *self.file.lock() {
            Some(file) => file.clone(),
            none => none.insert(Arc::new(SpillFile::new(&spill.folder)?)).clone(),
        };
        let encoded = block::encode(&chunk);
        let start = file.append(&encoded)?;
        spill.written_bytes.fetch_add(encoded.len() as u64, Ordering::Relaxed);
        Ok(Block { rows, bytes: encoded.len() as u64, place: Place::File(file, start) })
    }
}

/// A sequence of chunks with the same column types. Its methods work on the caller's rayon pool.
#[derive(Debug)]
pub struct Spool {
    store: Arc<Store>,
    blocks: Vec<Block>,
    rows: u64,
    bytes: u64,
}

impl Spool {
    pub fn push(&mut self, chunk: Chunk) -> Result<()> {
        if chunk.rows > 0 {
            let blocks = chunk.tightened()?.into_par_iter().map(|chunk| self.store.keep(chunk));
            self.extend(blocks.collect::<Result<Vec<_>>>()?);
        }
        Ok(())
    }

    /// An empty one that shares its file.
    pub(crate) fn sibling(&self) -> Self {
        Self { store: self.store.clone(), blocks: Vec::new(), rows: 0, bytes: 0 }
    }

    /// Adds another's chunks after its own.
    pub fn append(&mut self, other: Self) {
        self.extend(other.blocks);
    }

    fn extend(&mut self, blocks: Vec<Block>) {
        self.rows += blocks.iter().map(|block| block.rows).sum::<u64>();
        self.bytes += blocks.iter().map(|block| block.bytes).sum::<u64>();
        self.blocks.extend(blocks);
    }

    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// About what its chunks take once they are read.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Its chunks, in order. Each may be read any number of times, and frees its memory when it is dropped.
    pub fn blocks(&self) -> &[Block] {
        &self.blocks
    }

    pub fn into_blocks(self) -> Vec<Block> {
        self.blocks
    }
}

/// A chunk that is kept somewhere.
#[derive(Debug)]
pub struct Block {
    pub rows: u64,
    pub bytes: u64,
    place: Place,
}

#[derive(Debug)]
enum Place {
    Memory(Chunk, Arc<Spill>),
    File(Arc<SpillFile>, u64),
}

impl Block {
    pub fn read(&self, types: &[yokedb_ir::DataType]) -> Result<Chunk> {
        match &self.place {
            Place::Memory(chunk, _) => Ok(chunk.clone()),
            Place::File(file, start) => block::decode(&file.read(*start, self.bytes as usize)?, self.rows, types),
        }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if let Place::Memory(_, spill) = &self.place {
            spill.allowance_bytes.fetch_add(self.bytes, Ordering::Relaxed);
        }
    }
}
