//! How much a large sort handles at a time.

use yokedb_ir::Result;
use yokedb_storage::sorted::{Room, Run, StoreLimits};

use crate::Device;
use crate::engine::Snapshot;
use crate::engine::pieces::budget::{Budget, Size};

/// The lanes and their programs take about a share.
const CHUNKS_PER_SHARE: u64 = 16;
/// A GPU holds a chunk's columns, their records, the two sides of a radix pass and the result.
const COPIES_ON_GPU: u64 = 6;
const CHUNK_BYTES: std::ops::RangeInclusive<u64> = 64 << 10..=128 << 20;
const BLOCKS_PER_SHARE: u64 = 4096;
const BLOCK_BYTES: std::ops::RangeInclusive<u64> = 4 << 10..=256 << 10;
/// Less of a column than this costs more to handle than to copy.
const MIN_COLUMN_BYTES: u64 = 2 << 10;
const TRANSFER_BYTES: std::ops::RangeInclusive<u64> = 16 << 10..=4 << 20;
const MAX_WINDOW_CHUNKS: u64 = 8;
const MIN_RUNS: u64 = 16;
const MIN_LONG_RUNS: u64 = 4;
const PIECE_BYTES: std::ops::RangeInclusive<u64> = 64 << 10..=64 << 20;
/// At least one each for the disk, the device and the host's threads. More fill the gaps in which a lane uses one core.
const LANES: std::ops::RangeInclusive<u64> = 3..=6;
/// A lane holds a chunk, the program's result, and the columns of that.
const COPIES_IN_LANE: u64 = 3;
/// While a GPU sorts one chunk, the next is staged for it and the last is copied out.
const TURNS_ON_GPU: u64 = 3;

pub(super) struct Sizes {
    /// What the device sorts at once: a chunk or a bucket.
    pub chunk: Room,
    /// What is read from the runs at once. It is several buckets, so that each read is long.
    pub window: Room,
    pub waiting_buckets: usize,
    /// How many chunks or buckets are under way at once, and how many of their programs.
    pub lanes: usize,
    pub turns: usize,
    /// What is read at once from an input that no program has to run on.
    pub piece: Size,
    pub store: StoreLimits,
    /// For the blocks that are half used, one of each run.
    open_bytes: u64,
    /// So many runs can each give a bucket more than a sliver.
    most_stretches: u64,
}

impl Sizes {
    pub fn new(Snapshot { config, processors, .. }: &Snapshot, budget: &Budget, columns: usize) -> Result<Self> {
        let clamp = |bytes: u64, range: std::ops::RangeInclusive<u64>| bytes.clamp(*range.start(), *range.end());
        // A quarter of the memory that the query may use.
        let share = budget.waiting_bytes;
        let on_gpu = match config.device {
            Device::Gpu => processors.runtime.gpu()?.memory.limit(),
            Device::Cpu => u64::MAX,
            _ => config.gpu_memory_limit.unwrap_or(u64::MAX),
        };
        let bytes = clamp((share / CHUNKS_PER_SHARE).min(on_gpu / COPIES_ON_GPU), CHUNK_BYTES);
        let chunk = Room { rows: budget.tables.rows, bytes };
        let least_bytes = MIN_COLUMN_BYTES * columns as u64;
        let block_bytes = clamp(share / BLOCKS_PER_SHARE, BLOCK_BYTES).max(least_bytes);
        let window_chunks = (share / 4 / bytes).clamp(2, MAX_WINDOW_CHUNKS);
        let lanes = clamp((share / bytes / COPIES_IN_LANE).min(processors.threads() as u64 / 2), LANES);
        // On the CPU one program has all the threads, so only one needs working memory.
        let turns = if config.device == Device::Gpu { TURNS_ON_GPU } else { 1 };
        let not_for_query = processors.memory.available().saturating_sub(share.saturating_mul(4));
        Ok(Self {
            chunk,
            window: chunk.scaled(window_chunks as f64),
            waiting_buckets: window_chunks as usize,
            lanes: lanes as usize,
            turns: turns as usize,
            piece: Size { rows: budget.tables.rows, bytes: clamp(share / 8, PIECE_BYTES) },
            open_bytes: (share / 2).max(MIN_RUNS * (block_bytes + least_bytes)),
            most_stretches: (bytes / least_bytes).max(MIN_RUNS),
            store: StoreLimits {
                block: Room { rows: chunk.rows.div_ceil(4), bytes: block_bytes },
                transfer_bytes: clamp(share / 64, TRANSFER_BYTES),
                reserve_bytes: not_for_query + share + (COPIES_IN_LANE * lanes + 2 * turns) * bytes,
            },
        })
    }

    /// The most runs like these that a bucket is gathered from. Long rows make long blocks.
    pub fn most_runs(&self, runs: &[Run]) -> usize {
        let block_bytes = runs.iter().map(Run::block_bytes).sum::<u64>() / runs.len().max(1) as u64;
        (self.open_bytes / block_bytes.max(1)).clamp(MIN_LONG_RUNS, self.most_stretches) as usize
    }
}
