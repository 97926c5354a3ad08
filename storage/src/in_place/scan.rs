//! One pass over some columns of a file table.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use rayon::prelude::*;
use yokedb_ir::column::{Bounds, Column, Table};
use yokedb_ir::{DataType, Error, Result, Value};

use super::{Content, FileTable, Origin, Part};
use crate::parquet::{Group, GroupReader, ParquetFiles};
use crate::{Chunk, PieceReader, PieceSource, encode};

/// Says why a scan must stop, if it must.
pub type Check<'a> = &'a (dyn Fn() -> Result<()> + Sync);

/// The size of fewer rows says little about that of more.
const MEASURED_ROWS: u64 = 1024;

pub struct FileScan {
    target: Arc<Target>,
    parts: VecDeque<Part>,
    /// How many parts it had at first, and how many it skips.
    kept: usize,
    skipped: usize,
    /// A row group that was too large for a piece, with its unread rows.
    open_group: Option<(Group, GroupReader, u64)>,
    open_file: Option<(usize, Box<dyn PieceReader>)>,
}

/// What all of a scan's pieces have in common.
struct Target {
    table: Arc<FileTable>,
    columns: Vec<usize>,
    /// The positions among the files' own columns of those that are read from them.
    read: Vec<usize>,
    /// The memory that rows have turned out to take, as a share of the guess from the footer.
    correction: Mutex<f64>,
}

pub enum NextPiece {
    Read(Chunk),
    /// It can be read while the scan goes on.
    Claimed(Groups),
}

pub struct Groups {
    target: Arc<Target>,
    groups: Vec<Group>,
    guessed_bytes: f64,
}

/// What is known of each column's values in a part of a file.
type BoundsOf<'a> = &'a dyn Fn(usize) -> Bounds;

impl FileTable {
    /// A scan of the row groups and files that `may_match`, given the bounds there of the column at any position.
    pub fn scan(self: &Arc<Self>, columns: &[usize], may_match: &dyn Fn(BoundsOf<'_>) -> bool) -> Result<FileScan> {
        let own = |&at: &usize| if let Origin::Content(at) = self.origins[at] { Some(at) } else { None };
        let mut read: Vec<_> = columns.iter().filter_map(own).collect();
        read.sort_unstable();
        read.dedup();
        if let Some((at, refusal)) = columns.iter().find_map(|&at| Some((at, self.refusal(at)?))) {
            return Err(crate::table::in_column(&self.fields[at].name, refusal));
        }
        let all = self.parts();
        let parts: VecDeque<_> = all.iter().copied().filter(|&part| may_match(&|at| self.bounds(part, at))).collect();
        Ok(FileScan {
            target: Arc::new(Target { table: self.clone(), columns: columns.to_vec(), read, correction: 1.0.into() }),
            kept: parts.len(),
            skipped: all.len() - parts.len(),
            parts,
            open_group: None,
            open_file: None,
        })
    }
}

impl FileScan {
    /// How many row groups or files it reads, and how many it skips.
    pub fn parts(&self) -> (usize, usize) {
        (self.kept, self.skipped)
    }

    /// The next rows, about as many as these limits allow; `None` at the end. It works on the caller's rayon pool.
    pub fn next(&mut self, rows: u64, bytes: u64, check: Check) -> Result<Option<Chunk>> {
        match self.claim(rows, bytes, check)? {
            Some(NextPiece::Read(chunk)) => Ok(Some(chunk)),
            Some(NextPiece::Claimed(groups)) => groups.read(check).map(Some),
            None => Ok(None),
        }
    }

    /// As [`Self::next`], but whole row groups are left for the caller to read.
    pub fn claim(&mut self, rows: u64, bytes: u64, check: Check) -> Result<Option<NextPiece>> {
        let table = self.target.table.clone();
        match &table.content {
            Content::Parquet(files) => self.next_groups(files, rows.max(1), bytes as f64, check),
            Content::Sequential(source) => {
                Ok(self.next_pieces(&**source, rows.max(1), bytes, check)?.map(NextPiece::Read))
            }
        }
    }

    /// Whole row groups if one fits, and else a stretch of one.
    fn next_groups(&mut self, files: &ParquetFiles, rows: u64, bytes: f64, check: Check) -> Result<Option<NextPiece>> {
        let (target, correction) = (self.target.clone(), *self.target.correction.lock());
        let row_bytes = |group| target.read.iter().map(|&at| files.row_bytes(group, at)).sum::<f64>();
        let (mut groups, mut taken_rows, mut guess) = (Vec::new(), 0, 0.0);
        while let (None, Some(&Part::Group(group))) = (&self.open_group, self.parts.front()) {
            let group_bytes = row_bytes(group) * group.rows as f64;
            if taken_rows + group.rows <= rows && (guess + group_bytes) * correction <= bytes {
                (taken_rows, guess) = (taken_rows + group.rows, guess + group_bytes);
                groups.push(group);
            } else if groups.is_empty() {
                self.open_group = Some((group, files.reader(group, &target.read)?, group.rows));
            } else {
                break;
            }
            self.parts.pop_front();
        }
        let Some((group, mut reader, left)) = self.open_group.take() else {
            return Ok((!groups.is_empty()).then_some(NextPiece::Claimed(Groups {
                target,
                groups,
                guessed_bytes: guess,
            })));
        };
        let most = rows.min((bytes / (row_bytes(group) * correction)) as u64).max(1);
        let rows = left.div_ceil(left.div_ceil(most));
        let stretch = Stretch::of_group(group, rows, reader.read(rows, check)?);
        self.open_group = (rows < left).then_some((group, reader, left - rows));
        Ok(Some(NextPiece::Read(target.join(vec![stretch], row_bytes(group) * rows as f64)?)))
    }

    /// Small files are taken together.
    fn next_pieces(&mut self, source: &dyn PieceSource, rows: u64, bytes: u64, check: Check) -> Result<Option<Chunk>> {
        let (mut stretches, mut taken_rows, mut taken_bytes) = (Vec::new(), 0, 0);
        while taken_rows <= rows / 2 && taken_bytes <= bytes / 4 {
            check()?;
            let (file, mut reader) = match self.open_file.take() {
                Some(open) => open,
                None if let Some(part) = self.parts.pop_front() => {
                    (part.file(), source.read_files(part.file()..part.file() + 1, &self.target.read)?)
                }
                None => break,
            };
            if let Some(piece) = reader.next(rows - taken_rows, bytes - taken_bytes)? {
                let chunk = Chunk::of_table(&piece, 0..self.target.read.len())?;
                (taken_rows, taken_bytes) = (taken_rows + chunk.rows, taken_bytes + chunk.bytes());
                let pieces = chunk.columns.into_iter().map(|column| vec![column]).collect();
                stretches.push(Stretch { file, rows: chunk.rows, pieces });
                self.open_file = Some((file, reader));
            }
        }
        (!stretches.is_empty()).then(|| self.target.join(stretches, 0.0)).transpose()
    }
}

impl Groups {
    /// It works on the caller's rayon pool.
    pub fn read(self, check: Check) -> Result<Chunk> {
        let Target { table, read, .. } = &*self.target;
        let Content::Parquet(files) = &table.content else { return Err(Error::internal("a text file has row groups")) };
        let stretch = |group: Group| {
            Ok(Stretch::of_group(group, group.rows, files.reader(group, read)?.read(group.rows, check)?))
        };
        let stretches = self.groups.into_par_iter().with_max_len(1).map(stretch).collect::<Result<_>>()?;
        self.target.join(stretches, self.guessed_bytes)
    }
}

impl Target {
    fn join(&self, stretches: Vec<Stretch>, guessed_bytes: f64) -> Result<Chunk> {
        let column = |&at: &usize| {
            let (ty, mut pieces) = (self.table.fields[at].ty, Vec::new());
            for stretch in &stretches {
                match &self.table.origins[at] {
                    Origin::Content(own) => {
                        pieces.extend_from_slice(&stretch.pieces[self.read.partition_point(|at| at < own)])
                    }
                    Origin::Path(values) => pieces.push(repeated(ty, &values[stretch.file], stretch.rows)?),
                }
            }
            Ok((ty, pieces))
        };
        let (rows, columns) =
            (stretches.iter().map(|it| it.rows).sum(), self.columns.iter().map(column).collect::<Result<_>>()?);
        drop(stretches);
        let chunk = Chunk::of_pieces(rows, columns)?;
        if guessed_bytes > 0.0 && rows >= MEASURED_ROWS {
            *self.correction.lock() = (chunk.bytes() as f64 / guessed_bytes).max(0.2);
        }
        Ok(chunk)
    }
}

/// Some rows of one file, with the pieces of each column that was read.
struct Stretch {
    file: usize,
    rows: u64,
    pieces: Vec<Vec<Arc<Column>>>,
}

impl Stretch {
    fn of_group(group: Group, rows: u64, pieces: Vec<Vec<Column>>) -> Self {
        let pieces = pieces.into_iter().map(|pieces| pieces.into_iter().map(Arc::new).collect()).collect();
        Self { file: group.file, rows, pieces }
    }
}

/// A piece in which every row has one value.
pub(super) fn repeated(ty: DataType, value: &Value, rows: u64) -> Result<Arc<Column>> {
    let one = Chunk::new(1, vec![Arc::new(encode::values(ty, &[value])?)]);
    Ok(one.gather(&vec![0; rows as usize])?.columns.remove(0))
}
