//! Tables, encodings, statistics and indexes; Arrow, Parquet, CSV and JSON.
//!
//! Parallel work runs on the caller's rayon pool. No lock is held across it, because a waiting thread steals
//! other work, which may want the same lock. Two callers may so compute one cached thing twice; the first is kept.

mod arrow;
mod chunk;
mod constraint;
mod csv;
mod encode;
mod files;
mod in_place;
mod input;
mod ipc;
mod json;
mod options;
mod parquet;
mod positioned;
mod slot;
mod source;
mod spill;
mod statistics;
mod table;
#[cfg(test)]
mod tests;
mod text;
mod tree;
mod write;

pub use self::arrow::{arrow_cell, arrow_schema, check_key_type, key_buffers, sql_type, to_arrow};
pub use chunk::{Chunk, mean_text_bytes};
pub use constraint::Constraint;
pub use encode::take;
pub use files::open_files;
#[cfg(test)]
use files::read_files;
pub use in_place::{Backlog, Check, FileScan, FileTable, NextPiece};
pub use options::{FileOptions, Session};
pub use source::{PieceReader, PieceSource};
pub use spill::{Block, Spill, SpillFile, Spool, Zones, partition, sorted};
pub use table::StoredTable;
pub use text::is_late_value;
pub use tree::SortedKeys;
pub use write::FileWriter;
