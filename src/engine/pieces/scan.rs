//! The sources of pieces: stored tables, files, ranges, and rows that an earlier step kept.

use std::rc::Rc;
use std::sync::Arc;

use rayon::prelude::*;
use yokedb_frontend::cut::{self, Kind, Operator, Scan, Source};
use yokedb_ir::column::{Bounds, Table};
use yokedb_ir::{ColumnId, Result};
use yokedb_storage::{Check, Chunk, FileTable, Spool};

use super::budget::Size;
use super::log::HostWork;
use super::progress::Scanning;
use super::{Demand, Execution, Flow, Sink, Task};

/// A join's table is built again for each piece, so a piece should have this many times its rows.
const PROBES_PER_ENTRY: u64 = 8;
/// Pieces that start small grow by this factor.
const GROWTH: u64 = 4;
const MIN_FIRST_ROWS: u64 = 2048;

/// The sizes of a source's pieces, one after another.
#[derive(Clone, Copy)]
pub(super) struct Pace {
    rows: u64,
    most: Size,
}

impl Pace {
    pub fn steady(size: Size) -> Self {
        Self { rows: size.rows, most: size }
    }

    pub fn is_starting(self) -> bool {
        self.rows < self.most.rows
    }

    pub fn next(&mut self) -> Size {
        let size = Size { rows: self.rows, ..self.most };
        self.rows = self.most.rows.min(self.rows.saturating_mul(GROWTH));
        size
    }
}

impl Execution<'_> {
    /// Pieces start small where a few rows may be enough, or may become very many.
    pub(super) fn pace(&self, demand: &Demand) -> Pace {
        if let Some(piece) = demand.piece {
            return Pace::steady(piece);
        }
        let rows = self.budget.usual_rows.max(PROBES_PER_ENTRY * demand.built.rows).min(self.budget.piece.rows);
        let needed = demand.limit.map_or(rows, |limit| limit.max(MIN_FIRST_ROWS).max(demand.built.rows));
        let first = needed.min((rows as f64 / demand.growth.unwrap_or(1.0)) as u64).clamp(1, rows);
        Pace { rows: first, most: Size { rows, ..self.budget.piece } }
    }

    pub(super) fn scan(&self, scan: &Scan, demand: &Demand, sink: Sink<Task>) -> Flow {
        let ids: Vec<_> = scan.columns.iter().map(|&(id, _)| id).chain(scan.number).collect();
        let positions: Vec<_> = scan.columns.iter().map(|&(_, at)| at).collect();
        let (pace, mut first_row) = (self.pace(demand), 0);
        let mut scanning = Scanning::new(self.log.meter().clone(), scan);
        let take: Sink<Chunk> = &mut |mut chunk| {
            let rows = chunk.rows;
            if scan.number.is_some() {
                self.in_pool(|| chunk.push_sequence(first_row, 1))?;
                first_row += i128::from(chunk.rows);
            }
            sink(Task::new(&scan.name, chunk, &ids)).map(|()| scanning.advance(rows))
        };
        match &scan.source {
            Source::Table(table) => match self.files_of(table) {
                Some(files) => self.scan_files(files, scan, demand, take),
                None => self.slices(&self.in_pool(|| Chunk::of_table(&**table, positions))?, pace, take),
            },
            &Source::Range { start, step, count } => {
                let mut done = 0;
                let next = |size: Size, _: Check| {
                    let mut chunk = Chunk::bare(size.rows.min(size.bytes / 16).min(count - done));
                    for _ in &positions {
                        chunk.push_sequence(i128::from(start) + i128::from(done) * i128::from(step), step)?;
                    }
                    done += chunk.rows;
                    Ok((chunk.rows > 0).then_some(chunk))
                };
                self.read_ahead(pace, next, take)
            }
            &Source::Shared(id) => {
                let (spool, columns) = self.shared_rows(id)?;
                self.read_some(&spool, columns, &positions, pace, take)
            }
        }
    }

    fn scan_files(&self, files: &Arc<FileTable>, scan: &Scan, demand: &Demand, take: Sink<Chunk>) -> Flow {
        // Rows that are skipped would not be counted.
        let tests = if scan.number.is_some() { &[][..] } else { &demand.tests };
        let may_match = |bounds: &dyn Fn(usize) -> Bounds| {
            let position = |id| scan.columns.iter().find(|&&(own, _)| own == id).map(|&(_, at)| at);
            cut::may_match(tests, &|id| position(id).map_or(Bounds::UNKNOWN, bounds))
        };
        let mut reader = files.scan(&Vec::from_iter(scan.columns.iter().map(|&(_, at)| at)), &may_match)?;
        self.log.add_scan(&scan.name, reader.parts());
        let pace = self.pace(demand);
        // Larger pieces are large to spare their joins, and one of them has work enough for all threads.
        let readers = if pace.most.rows > self.budget.usual_rows { 1 } else { self.budget.readers };
        self.read_with(readers, pace, |size, check| reader.claim(size.rows, size.bytes, check), take)
    }

    fn files_of(&self, table: &Arc<dyn Table>) -> Option<&Arc<FileTable>> {
        self.query.files.iter().find(|files| std::ptr::addr_eq(Arc::as_ptr(files), Arc::as_ptr(table)))
    }

    /// Whether each piece of an operator's tasks is likely to have a narrow part of a column's range.
    pub(super) fn is_clustered(&self, operator: &Operator, column: ColumnId) -> bool {
        match &operator.kind {
            Kind::Map { input, .. } => self.is_clustered(input, column),
            Kind::Join(join) => self.is_clustered(&join.probe.input, column),
            Kind::Scan(Scan { source: Source::Table(table), columns, .. }) => {
                columns.iter().filter(|&&(id, _)| id == column).any(|&(_, at)| match self.files_of(table) {
                    Some(files) => files.is_clustered(at),
                    None => self.in_pool(|| table.column(at)).is_ok_and(|column| column.sorted),
                })
            }
            _ => false,
        }
    }

    /// Computes them for their first reader, and forgets them for their last.
    fn shared_rows(&self, id: usize) -> Flow<(Rc<Spool>, &[ColumnId])> {
        let shared = &self.cut.shared[&id];
        let known = self.shared.borrow_mut().remove(&id);
        let (spool, readers) = match known {
            Some(known) => known,
            None => {
                let spool = self.spooled(|keep| self.chunks(&shared.operator, Demand::default(), keep))?;
                (Rc::new(spool), shared.readers)
            }
        };
        if readers > 1 {
            self.shared.borrow_mut().insert(id, (spool.clone(), readers - 1));
        }
        Ok((spool, &shared.operator.columns))
    }

    /// Keeps the chunks that `fill` gives.
    pub(super) fn spooled(&self, fill: impl FnOnce(Sink<Chunk>) -> Flow) -> Flow<Spool> {
        let mut spool = self.spill.spool();
        fill(&mut |chunk| Ok(self.on_host(HostWork::Copying, chunk.rows, || spool.push(chunk))?))?;
        Ok(spool)
    }

    pub(super) fn slices(&self, all: &Chunk, pace: Pace, take: Sink<Chunk>) -> Flow {
        let (whole, mut done) = (Size::of_chunk(all), 0);
        if whole.within(Size { rows: pace.rows, ..pace.most }) {
            return if all.rows > 0 { take(all.clone()) } else { Ok(()) };
        }
        let next = |size: Size, _: Check| {
            let rows = done..all.rows.min(done + whole.rows_within(size));
            done = rows.end;
            (!rows.is_empty()).then(|| all.slice(rows)).transpose()
        };
        self.read_ahead(pace, next, take)
    }

    /// A spool's rows, which have these columns, in pieces.
    pub(super) fn read(&self, spool: &Spool, columns: &[ColumnId], pace: Pace, take: Sink<Chunk>) -> Flow {
        self.read_some(spool, columns, &Vec::from_iter(0..columns.len()), pace, take)
    }

    fn read_some(&self, spool: &Spool, all: &[ColumnId], wanted: &[usize], pace: Pace, take: Sink<Chunk>) -> Flow {
        let types = self.cut.types(all);
        let wanted_types: Vec<_> = wanted.iter().map(|&at| types[at]).collect();
        // The blocks that are unread, and a block that was too large for one piece, with its first unread row.
        let (mut rest, mut open) = (spool.blocks(), None::<(Chunk, u64)>);
        let next = |size: Size, _: Check| {
            let (chunk, first) = match open.take() {
                Some(open) => open,
                None if rest.is_empty() => return Ok(None),
                None => {
                    let mut total = Size::default();
                    let fitting = rest.iter().take_while(|block| {
                        total = total + Size::of_block(block);
                        total.within(size)
                    });
                    let count = fitting.count();
                    let blocks = rest.split_off(..count.max(1)).unwrap_or_default().par_iter();
                    let chunks = blocks.map(|block| Ok(block.read(&types)?.select(wanted.iter().copied())));
                    let chunk = Chunk::concat(&wanted_types, chunks.collect::<Result<_>>()?)?;
                    if count > 0 {
                        return Ok(Some(chunk));
                    }
                    (chunk, 0)
                }
            };
            let end = chunk.rows.min(first + Size::of_chunk(&chunk).rows_within(size));
            let piece = chunk.slice(first..end)?;
            open = (end < chunk.rows).then_some((chunk, end));
            Ok(Some(piece))
        };
        self.read_ahead(pace, next, take)
    }

    /// All of a spool's chunks.
    pub(super) fn load(&self, spool: Spool, columns: &[ColumnId]) -> Result<Vec<Chunk>> {
        let (types, rows) = (self.cut.types(columns), spool.rows());
        let read = || spool.into_blocks().into_par_iter().map(|block| block.read(&types)).collect();
        self.on_host(HostWork::Reading, rows, read)
    }
}
