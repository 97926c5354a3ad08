//! Rows that a statement gathers, to plan its next query on: a table while they are few, and then a temporary file.

use std::path::PathBuf;
use std::sync::Arc;

use yokedb_ir::column::Table;
use yokedb_ir::{Field, Result, Value};

use super::{Added, Content, FileTable};
use crate::{Block, Chunk, PieceReader, PieceSource, Spill, Spool, StoredTable};

const MAX_BLOCK_ROWS: u64 = 1 << 17;

/// Its methods work on the caller's rayon pool.
#[derive(Clone, Debug)]
pub struct Backlog {
    /// It stays empty. All blocks are in its file.
    spool: Arc<Spool>,
    earlier: Vec<Arc<Block>>,
    earlier_rows: u64,
    recent: StoredTable,
    recent_bytes: u64,
    most_bytes: u64,
}

impl Backlog {
    /// It keeps about `most_bytes` in memory.
    pub fn new(fields: Vec<Field>, folder: PathBuf, most_bytes: u64) -> Result<Self> {
        let (spool, recent) = (Arc::new(Spill::new(folder, 0).spool()), StoredTable::empty(fields, &[])?);
        Ok(Self { spool, earlier: Vec::new(), earlier_rows: 0, recent, recent_bytes: 0, most_bytes })
    }

    pub fn rows(&self) -> u64 {
        self.earlier_rows + self.recent.rows()
    }

    pub fn push(&mut self, rows: &StoredTable) -> Result<()> {
        if rows.rows() > 0 {
            self.recent_bytes += Chunk::of_table(rows, 0..rows.fields().len())?.bytes();
            self.recent = if self.recent.rows() == 0 { rows.clone() } else { self.recent.append(rows)? };
        }
        if self.recent_bytes > self.most_bytes { self.write_recent() } else { Ok(()) }
    }

    pub fn append(&mut self, other: &Self) -> Result<()> {
        if !other.earlier.is_empty() {
            self.write_recent()?;
            self.earlier.extend_from_slice(&other.earlier);
            self.earlier_rows += other.earlier_rows;
        }
        self.push(&other.recent)
    }

    /// All its rows, if none has been written out.
    pub fn in_memory(&self) -> Option<&StoredTable> {
        self.earlier.is_empty().then_some(&self.recent)
    }

    pub fn in_place(&self) -> Result<FileTable> {
        FileTable::new(Content::Sequential(Arc::new(self.clone())), &[PathBuf::new()], Added::default())
    }

    pub fn to_rows(&self) -> Result<Vec<Vec<Value>>> {
        self.in_memory().map_or_else(|| Arc::new(self.in_place()?).load()?.to_rows(), StoredTable::to_rows)
    }

    fn write_recent(&mut self) -> Result<()> {
        let (all, mut spool) = (Chunk::of_table(&self.recent, 0..self.fields().len())?, self.spool.sibling());
        // A block should be no larger than a piece.
        let step = all.rows.div_ceil(1 + all.bytes() / (self.most_bytes / 4).max(1 << 14)).clamp(1, MAX_BLOCK_ROWS);
        for first in (0..all.rows).step_by(step as usize) {
            spool.push(all.slice(first..all.rows.min(first + step))?)?;
        }
        self.earlier.extend(spool.into_blocks().into_iter().map(Arc::new));
        self.earlier_rows += all.rows;
        (self.recent, self.recent_bytes) = (StoredTable::empty(self.fields().to_vec(), &[])?, 0);
        Ok(())
    }
}

impl PieceSource for Backlog {
    fn fields(&self) -> &[Field] {
        self.recent.fields()
    }

    fn estimated_rows(&self) -> u64 {
        self.rows()
    }

    fn read_files(&self, _: std::ops::Range<usize>, columns: &[usize]) -> Result<Box<dyn PieceReader>> {
        Ok(Box::new(Reader { rows: self.clone(), columns: columns.to_vec(), next: 0 }))
    }
}

struct Reader {
    rows: Backlog,
    columns: Vec<usize>,
    /// The recent rows count as the last block.
    next: usize,
}

impl PieceReader for Reader {
    fn next(&mut self, _: u64, _: u64) -> Result<Option<StoredTable>> {
        let (Backlog { earlier, recent, .. }, columns) = (&self.rows, self.columns.iter().copied());
        let fields = recent.fields();
        let chunk = match earlier.get(self.next) {
            Some(block) => block.read(&Vec::from_iter(fields.iter().map(|field| field.ty)))?.select(columns.clone()),
            None if self.next == earlier.len() && recent.rows() > 0 => Chunk::of_table(recent, columns.clone())?,
            None => return Ok(None),
        };
        self.next += 1;
        Chunk::table(columns.map(|at| fields[at].clone()).collect(), vec![chunk]).map(Some)
    }
}
