//! Collects the rows that a program needs all at once, and partitions them by their keys if they do not fit.

use yokedb_frontend::cut::Keyed;
use yokedb_ir::{ColumnId, Result};
use yokedb_storage::{Chunk, Spool};

use super::budget::{Size, Use};
use super::log::HostWork;
use super::scan::Pace;
use super::{Demand, Execution, Flow};

/// A partition with this share of the rows that it was split from has mostly one key, and would not shrink again.
const SKEWED_SHARE: f64 = 0.9;
const MAX_DEPTH: u32 = 12;

/// Some rows' columns, and the positions of their keys among those.
#[derive(Clone, Copy)]
pub(super) struct Shape<'a> {
    pub columns: &'a [ColumnId],
    pub keys: &'a [usize],
}

impl<'a> Shape<'a> {
    pub fn of(keyed: &'a Keyed) -> Self {
        Self { columns: &keyed.input.columns, keys: &keyed.keys }
    }
}

pub(super) enum Gathered {
    Whole(Vec<Chunk>),
    /// Just one if there are no keys.
    Partitions(Vec<Spool>),
}

pub(super) struct Gather<'a> {
    execution: &'a Execution<'a>,
    shape: Shape<'a>,
    /// `None` once the rows are being partitioned.
    usage: Option<Use>,
    seed: u32,
    /// All the rows while they fit, and then those that are too few to be worth dealing out.
    held: Vec<Chunk>,
    size: Size,
    partitions: Vec<Spool>,
}

impl Gather<'_> {
    /// Whether the rows would still be whole with so many more.
    pub fn has_room(&self, more: Size) -> bool {
        self.usage.is_some_and(|usage| self.execution.budget.fits(usage, self.size + more, self.shape.columns.len()))
    }

    pub fn is_whole(&self) -> bool {
        self.usage.is_some()
    }

    /// By how many rows the largest partition exceeds the mean.
    pub fn excess_rows(&self) -> u64 {
        let rows = self.partitions.iter().map(Spool::rows);
        rows.clone().max().unwrap_or(0) - rows.sum::<u64>() / self.partitions.len() as u64
    }

    /// Takes back the rows of one that is whole.
    pub fn take(&mut self) -> Vec<Chunk> {
        self.size = Size::default();
        std::mem::take(&mut self.held)
    }

    pub fn push(&mut self, chunk: Chunk) -> Result<()> {
        if !self.is_whole() && self.is_worth_dealing(Size::of_chunk(&chunk)) {
            self.flush()?;
            return self.deal(chunk);
        }
        let chunks = self.execution.on_host(HostWork::Copying, chunk.rows, || chunk.tightened())?;
        self.size = chunks.iter().fold(self.size, |size, chunk| size + Size::of_chunk(chunk));
        self.held.extend(chunks);
        if !self.has_room(Size::default()) {
            self.usage = None;
        }
        if !self.is_whole() && self.is_worth_dealing(self.size) { self.flush() } else { Ok(()) }
    }

    pub fn finish(mut self) -> Result<Gathered> {
        if self.is_whole() {
            Ok(Gathered::Whole(self.take()))
        } else {
            self.into_partitions().map(Gathered::Partitions)
        }
    }

    pub fn into_partitions(mut self) -> Result<Vec<Spool>> {
        self.flush()?;
        Ok(self.partitions)
    }

    fn is_worth_dealing(&self, size: Size) -> bool {
        let piece = self.execution.budget.piece;
        size.bytes >= (piece.bytes / 4).min(8 << 20) || size.rows >= piece.rows || self.shape.keys.is_empty()
    }

    /// Deals out the held rows in their order, small chunks together.
    fn flush(&mut self) -> Result<()> {
        let (mut batch, mut size) = (Vec::new(), Size::default());
        let mut held = self.take().into_iter().peekable();
        while let Some(chunk) = held.next() {
            size = size + Size::of_chunk(&chunk);
            batch.push(chunk);
            if self.is_worth_dealing(size) || held.peek().is_none() {
                let (mut chunks, _) = (std::mem::take(&mut batch), std::mem::take(&mut size));
                let is_one = chunks.len() == 1;
                self.deal(if is_one {
                    chunks.remove(0)
                } else {
                    self.execution.concat(chunks, self.shape.columns)?
                })?;
            }
        }
        Ok(())
    }

    fn deal(&mut self, chunk: Chunk) -> Result<()> {
        let (keys, seed, partitions) = (self.shape.keys, self.seed, &mut self.partitions);
        self.execution.log.meter().expect(if keys.is_empty() { 0 } else { chunk.rows });
        let work = if keys.is_empty() { HostWork::Copying } else { HostWork::Partitioning };
        self.execution.on_host(work, chunk.rows, || match &mut partitions[..] {
            [only] => only.push(chunk),
            partitions => yokedb_storage::partition(&chunk, keys, seed, partitions, Spool::push),
        })
    }
}

impl Execution<'_> {
    /// With no use, the rows are partitioned however few they are.
    pub(super) fn gatherer<'a>(&'a self, shape: Shape<'a>, usage: Option<Use>) -> Gather<'a> {
        let partitions = self.spill.spools(if shape.keys.is_empty() { 1 } else { self.budget.partitions });
        Gather { execution: self, shape, usage, seed: 0, held: Vec::new(), size: Size::default(), partitions }
    }

    pub(super) fn gather(&self, keyed: &Keyed, usage: Use) -> Flow<Gathered> {
        let mut gather = self.gatherer(Shape::of(keyed), Some(usage));
        self.chunks(&keyed.input, Demand::default(), &mut |chunk| Ok(gather.push(chunk)?))?;
        Ok(gather.finish()?)
    }

    /// Visits the partitions of one or two inputs, which were dealt alike. Neighbours are merged, and large ones are
    /// split again, so that those of the first input fit. `visit` is told when skew has prevented that.
    pub(super) fn visit_partitions<const N: usize>(
        &self,
        inputs: [Vec<Spool>; N],
        shapes: [Shape; N],
        usage: Use,
        visit: &mut dyn FnMut([Spool; N], bool) -> Flow,
    ) -> Flow {
        self.visit_level(inputs, shapes, usage, 0, visit)
    }

    fn visit_level<const N: usize>(
        &self,
        inputs: [Vec<Spool>; N],
        shapes: [Shape; N],
        usage: Use,
        depth: u32,
        visit: &mut dyn FnMut([Spool; N], bool) -> Flow,
    ) -> Flow {
        let fits = |size| self.budget.fits(usage, size, shapes[0].columns.len());
        let (count, all_rows) = (inputs[0].len(), inputs[0].iter().map(Spool::rows).sum::<u64>());
        let mut inputs = inputs.map(Vec::into_iter);
        let mut merged = None::<[Spool; N]>;
        for _ in 0..count {
            let partition = inputs.each_mut().map(|spools| spools.next().unwrap_or_else(|| self.spill.spool()));
            let size = Size::of_spool(&partition[0]);
            self.log.meter().advance(if count == 1 { 0 } else { partition.iter().map(Spool::rows).sum() });
            if let Some(merged) = merged.as_mut().filter(|merged| fits(Size::of_spool(&merged[0]) + size)) {
                merged.iter_mut().zip(partition).for_each(|(merged, more)| merged.append(more));
            } else if fits(size) {
                merged.replace(partition).map_or(Ok(()), |full| visit(full, true))?;
            } else if size.rows as f64 > SKEWED_SHARE * all_rows as f64 && (depth > 0 || count == 1)
                || depth == MAX_DEPTH
            {
                visit(partition, false)?;
            } else {
                // More parts than it needs would only have smaller blocks.
                let needed = size.rows.div_ceil(self.budget.largest(usage, size, shapes[0].columns.len()).rows);
                let parts = (2 * needed as usize).min(self.budget.partitions);
                let mut split = [const { Vec::new() }; N];
                for ((spool, shape), split) in partition.into_iter().zip(shapes).zip(&mut split) {
                    let mut gather =
                        Gather { seed: depth + 1, partitions: self.spill.spools(parts), ..self.gatherer(shape, None) };
                    self.read(&spool, shape.columns, Pace::steady(self.budget.piece), &mut |chunk| {
                        Ok(gather.push(chunk)?)
                    })?;
                    *split = gather.into_partitions()?;
                }
                self.visit_level(split, shapes, usage, depth + 1, visit)?;
            }
        }
        merged.map_or(Ok(()), |last| visit(last, true))
    }
}
