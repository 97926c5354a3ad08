//! How large pieces and tables may be, given the memory that is free when a query starts.

use yokedb_frontend::cut::Whole;
use yokedb_ir::Result;
use yokedb_storage::{Block, Chunk, Spool};

use crate::Device;
use crate::engine::Snapshot;

/// Beyond these, larger pieces are no faster, and only delay the first rows.
const MAX_PIECE_BYTES: u64 = 512 << 20;
const ROWS_PER_THREAD: u64 = 1 << 17;
/// With this many threads, and memory to spare, a file has this many readers.
const READERS: [(usize, usize); 2] = [(8, 3), (3, 2)];
const MIN_ROWS: u64 = 1 << 20;
const GPU_ROWS: u64 = 1 << 22;
/// Well within what a table may have.
const MAX_ROWS: u64 = 1 << 30;
const MIN_BYTES: u64 = 64 << 10;
/// Partitions are as many as leave each a block of about this size from each piece.
const BLOCK_BYTES: u64 = 16 << 10;
const PARTITIONS: std::ops::RangeInclusive<u64> = 16..=256;
/// A table's largest buffer should take few bindings.
const BINDINGS_PER_TABLE: u64 = 4;

/// An amount of data.
#[derive(Clone, Copy, Debug, Default)]
pub struct Size {
    pub rows: u64,
    pub bytes: u64,
}

impl Size {
    pub fn of_chunk(chunk: &Chunk) -> Self {
        Self { rows: chunk.rows, bytes: chunk.bytes() }
    }

    pub fn of_block(block: &Block) -> Self {
        Self { rows: block.rows, bytes: block.bytes }
    }

    pub fn of_spool(spool: &Spool) -> Self {
        Self { rows: spool.rows(), bytes: spool.bytes() }
    }

    pub fn within(self, limit: Self) -> bool {
        self.rows <= limit.rows && self.bytes <= limit.bytes
    }

    /// How many of these rows are within a limit, if they are all alike. There is always one.
    pub fn rows_within(self, limit: Self) -> u64 {
        if self.bytes == 0 {
            return limit.rows.max(1);
        }
        ((self.rows as f64 * limit.bytes as f64 / self.bytes as f64) as u64).min(limit.rows).max(1)
    }
}

impl std::ops::Add for Size {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { rows: self.rows + other.rows, bytes: self.bytes + other.bytes }
    }
}

/// What a program makes of rows that it must have all at once.
#[derive(Clone, Copy, Debug)]
pub enum Use {
    Join,
    Group,
    Sort,
    Window { calls: usize },
}

impl Use {
    pub fn of(whole: &Whole) -> Self {
        whole.window_calls().map_or(Self::Group, |calls| Self::Window { calls })
    }

    /// A guess at the memory for the rows and all that is made of them.
    pub fn footprint(self, size: Size, columns: usize) -> u64 {
        let (copies, row_bytes) = match self {
            Self::Join => (2, 24 + 4 * columns as u64),
            Self::Group => (3, 32 + 24 * columns as u64),
            Self::Sort => (4, 24 + 4 * columns as u64),
            Self::Window { calls } => (4, 32 + 16 * (columns + calls) as u64),
        };
        copies * size.bytes + row_bytes * size.rows
    }
}

/// On the host, a quarter of the memory each is for the pieces being read, for the tables of the running program, for
/// its result, and for the chunks that wait for a later step.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// The most in a piece.
    pub piece: Size,
    /// The rows of a piece, unless there is a reason for more.
    pub usual_rows: u64,
    /// The most rows in a table, and the most for the [footprints](Use::footprint) of one program's tables.
    pub tables: Size,
    pub waiting_bytes: u64,
    pub partitions: usize,
    /// How many pieces of a file may be read at once.
    pub readers: usize,
}

impl Budget {
    pub fn new(Snapshot { config, processors, .. }: &Snapshot) -> Result<Self> {
        let free = processors.memory.available();
        let (mut piece_bytes, mut table_bytes) = ((free / 16).min(MAX_PIECE_BYTES), free / 4);
        let threads = processors.threads();
        let mut usual_rows = MIN_ROWS.max(ROWS_PER_THREAD * threads as u64);
        let readers = READERS.into_iter().find(|&(least, _)| threads >= least && piece_bytes >= MAX_PIECE_BYTES / 2);
        if config.device == Device::Gpu {
            let gpu = processors.runtime.gpu()?;
            let room = gpu.memory.limit().min(2 * BINDINGS_PER_TABLE * gpu.limits.page_bytes);
            (piece_bytes, table_bytes) = (piece_bytes.min(room / 8), table_bytes.min(room / 2));
            usual_rows = usual_rows.max(GPU_ROWS);
        }
        let mut budget = Self {
            piece: Size { rows: MAX_ROWS, bytes: piece_bytes.max(MIN_BYTES) },
            usual_rows,
            readers: readers.map_or(1, |(_, readers)| readers),
            tables: Size { rows: MAX_ROWS, bytes: table_bytes.max(4 * MIN_BYTES) },
            waiting_bytes: free / 4,
            partitions: (piece_bytes / BLOCK_BYTES).clamp(*PARTITIONS.start(), *PARTITIONS.end()) as usize,
        };
        // Narrow rows, too, take some memory each in a result.
        budget.piece.rows = MAX_ROWS.min(budget.piece.bytes / 4);
        if let Some(rows) = config.piece_rows {
            (budget.piece.rows, budget.tables.rows) = (rows, rows);
            (budget.waiting_bytes, budget.partitions) = (MIN_BYTES / 4, 3);
        }
        Ok(budget)
    }

    /// For another try, after memory ran out.
    pub fn smaller(self) -> Self {
        let quarter = |size: Size| Size { rows: size.rows.div_ceil(4), bytes: size.bytes.div_ceil(4) };
        Self { piece: quarter(self.piece), tables: quarter(self.tables), waiting_bytes: self.waiting_bytes / 4, ..self }
    }

    pub fn fits(&self, usage: Use, size: Size, columns: usize) -> bool {
        Size { bytes: usage.footprint(size, columns), ..size }.within(self.tables)
    }

    /// The most of such rows that fit.
    pub fn largest(&self, usage: Use, like: Size, columns: usize) -> Size {
        let rows = Size { bytes: usage.footprint(like, columns), ..like }.rows_within(self.tables);
        Size { rows, bytes: (like.bytes as f64 * rows as f64 / like.rows.max(1) as f64) as u64 }
    }
}
