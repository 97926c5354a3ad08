//! LIMIT, top-N and ORDER BY.

use yokedb_frontend::cut::{Kind, Sort};
use yokedb_storage::Chunk;

use super::budget::{Size, Use};
use super::large_sort::{Intake, LargeSort};
use super::task::Division;
use super::{Demand, Execution, Flow, Sink, Stop, Task};

const SORTED: &str = "sorted rows";

impl Execution<'_> {
    pub(super) fn sort(&self, sort: &Sort, demand: &Demand, sink: Sink<Task>) -> Flow {
        let end = sort.limit.map(|limit| limit.saturating_add(sort.offset));
        if sort.limit == Some(0) {
            return Ok(());
        }
        if sort.keys.is_empty() {
            return self.limit(sort, end, sink);
        }
        let (columns, large) = (&sort.input.columns, LargeSort::new(self, sort)?);
        let take: Sink<Chunk> = &mut |chunk| sink(Task::new(SORTED, chunk, columns));
        let (held, runs) = std::thread::scope(|scope| -> Flow<_> {
            let mut intake = large.intake(scope);
            Ok((self.rows_to_sort(sort, end, &mut intake)?, intake.finish()?))
        })?;
        if runs.is_empty() {
            return self.slices(&self.sort_in_memory(sort, held)?, self.pace(demand), take);
        }
        large.finish(runs, take)
    }

    /// The input's rows, if one program can sort them. Otherwise `intake` gets them all.
    fn rows_to_sort(&self, sort: &Sort, end: Option<u64>, intake: &mut Intake) -> Flow<Vec<Chunk>> {
        let columns = &sort.input.columns;
        let fits = |size| self.budget.fits(Use::Sort, size, columns.len());
        // Of each piece, only its own first rows can be among the first of all.
        let top = end.filter(|&end| end <= self.budget.piece.rows / 2).map(|end| (end, sort.layer(0, Some(end))));
        let (mut runner, mut held, mut size) = (self.runner(columns, false), Vec::new(), Size::default());
        let piece = (top.is_none() && matches!(sort.input.kind, Kind::Scan(_))).then(|| intake.piece());
        self.tasks(&sort.input, Demand { piece, ..Demand::default() }, &mut |task| {
            runner.run(top.iter().fold(task, |task, (_, layer)| task.then(layer)), &mut |chunk| {
                let mut chunks = vec![chunk];
                if let Some((end, layer)) = &top
                    && size.rows > *end
                    && !fits(size + Size::of_chunk(&chunks[0]))
                {
                    let candidates = Task::new("first rows", self.concat(std::mem::take(&mut held), columns)?, columns);
                    chunks.insert(0, self.run(&candidates.then(layer), columns, true)?);
                    size = Size::default();
                }
                for chunk in chunks {
                    let tight = self.in_pool(|| chunk.tightened())?;
                    size = tight.iter().fold(size, |size, chunk| size + Size::of_chunk(chunk));
                    held.extend(tight);
                }
                if intake.has_rows() || !fits(size) {
                    size = Size::default();
                    held.drain(..).try_for_each(|chunk| intake.push(chunk))?;
                }
                Ok(())
            })
        })?;
        Ok(held)
    }

    fn sort_in_memory(&self, sort: &Sort, chunks: Vec<Chunk>) -> Flow<Chunk> {
        let columns = &sort.input.columns;
        let task = Task::new("rows to sort", self.concat(chunks, columns)?, columns).divided(Division::None);
        Ok(self.run(&task.then(&sort.layer(sort.offset, sort.limit)), columns, true)?)
    }

    /// Keeps the rows from the offset to `end`, and stops its input there.
    fn limit(&self, sort: &Sort, end: Option<u64>, sink: Sink<Task>) -> Flow {
        let columns = &sort.input.columns;
        let (mut runner, mut seen, mut is_met) = (self.runner(columns, true), 0, false);
        let outcome = self.tasks(&sort.input, Demand { limit: end, ..Demand::default() }, &mut |task| {
            let task = match end {
                Some(end) if task.has_layers() => task.then(&sort.layer(0, Some(end - seen))),
                _ => task,
            };
            runner.run(task, &mut |chunk| {
                let kept = sort.offset.saturating_sub(seen)..end.map_or(chunk.rows, |end| chunk.rows.min(end - seen));
                seen += chunk.rows;
                if !kept.is_empty() {
                    sink(Task::new("first rows", self.in_pool(|| chunk.slice(kept))?, columns))?;
                }
                is_met = end.is_some_and(|end| seen >= end);
                if is_met { Err(Stop::Enough) } else { Ok(()) }
            })
        });
        if is_met { Ok(()) } else { outcome }
    }
}
