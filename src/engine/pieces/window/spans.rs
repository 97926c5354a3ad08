//! The calls that ask about a span of rows, which may lie across many stretches.

use std::collections::HashMap;
use std::ops::Range;

use yokedb_frontend::cut::{Computed, Folding, Formula};
use yokedb_ir::{ColumnId, Error, Result};
use yokedb_storage::Chunk;

use super::Sheet;
use crate::engine::pieces::is_too_large;

/// One for each row that asks. It lies within the rows, and does not run backwards.
type Spans = Vec<Range<u64>>;

/// So many stretches of one column of numbers fit in memory together.
const STRETCHES_AT_ONCE: u64 = 3;

impl Sheet<'_> {
    /// The arguments from `first` on, two at a time.
    pub(super) fn spans(&self, arguments: &Chunk, first: usize) -> Vec<Spans> {
        let spans = |at| {
            let edges = self.positions(arguments, at).into_iter().zip(self.positions(arguments, at + 1));
            let spans = edges.zip(arguments.integers(at));
            spans.map(|((start, end), given)| start..if given.is_some() { end.max(start) } else { start }).collect()
        };
        (first..arguments.columns.len()).step_by(2).map(spans).collect()
    }

    /// Runs a formula on some rows and some questions about them, side by side. The shorter is padded with NULLs.
    fn ask(&self, formula: &Formula, rows: Chunk, questions: Chunk) -> Result<Chunk> {
        let (count, both) = (questions.rows, rows.rows.max(questions.rows));
        let table = self.in_pool(|| Ok(rows.padded(both)?.beside(&questions.padded(both)?)))?;
        let answers = self.run(formula, table)?;
        self.in_pool(|| answers.slice(0..count))
    }

    /// Each span is a head within one stretch, some whole stretches, and a tail within another.
    pub(super) fn fold(&self, call: ColumnId, kept: usize, folding: &Folding, arguments: &Chunk) -> Result<Chunk> {
        let (stretches, types, askers) = (&self.stretches, folding.part.types(), arguments.rows as usize);
        let neutral = self.total(call, kept, folding, 0..0)?;
        let mut state = None::<Chunk>;
        let mut add = |later: Chunk| -> Result<()> {
            state = Some(match state.take() {
                Some(earlier) => self.run(&folding.merge, earlier.beside(&later))?,
                None => later,
            });
            Ok(())
        };
        let partial = |spans: &[Range<u64>]| {
            let routes = stretches.route(spans.iter().map(|span| (!span.is_empty()).then_some(span.start)));
            let ask = |askers: &[u32]| {
                let own = Vec::from_iter(askers.iter().map(|&asker| spans[asker as usize].clone()));
                self.fold_within(kept, folding, &own)
            };
            (!routes.is_empty()).then(|| self.answers(&types, askers, routes, neutral.clone(), ask)).transpose()
        };
        for spans in self.spans(arguments, 0) {
            let (mut heads, mut tails, mut middles) = (Vec::new(), Vec::new(), Vec::new());
            let (mut distinct, mut last) = (HashMap::from([(0..0, 0)]), (0..0, 0));
            for span in spans {
                let first = span.start.checked_sub(1).map_or(0, |before| stretches.of(before) + 1);
                let whole = first..stretches.of(span.end).max(first);
                heads.push(span.start..span.end.min(stretches.start(whole.start)));
                tails.push(span.end.min(stretches.start(whole.end))..span.end);
                let whole = if whole.is_empty() { 0..0 } else { whole };
                if last.0 != whole {
                    let next = distinct.len() as u32;
                    last = (whole.clone(), *distinct.entry(whole).or_insert(next));
                }
                middles.push(last.1);
            }
            partial(&heads)?.map_or(Ok(()), &mut add)?;
            if distinct.len() > 1 {
                let mut totals = vec![neutral.clone(); distinct.len()];
                for (whole, at) in distinct {
                    totals[at as usize] = self.total(call, kept, folding, whole)?;
                }
                add(self.in_pool(|| Chunk::concat(&types, totals)?.gather(&middles))?)?;
            }
            partial(&tails)?.map_or(Ok(()), &mut add)?;
        }
        Ok(state.map_or_else(|| self.in_pool(|| neutral.gather(&vec![0; askers])), Ok)?.select([0]))
    }

    /// The state of some whole stretches. They are halved at a round number, so that ranges have their parts in common.
    fn total(&self, call: ColumnId, kept: usize, folding: &Folding, whole: Range<usize>) -> Result<Chunk> {
        if let Some(known) = self.totals.borrow().get(&(call, whole.clone())) {
            return Ok(known.clone());
        }
        let total = if whole.len() > 1 {
            let bits = (whole.start ^ (whole.end - 1)).ilog2();
            let middle = (whole.end - 1) >> bits << bits;
            let earlier = self.total(call, kept, folding, whole.start..middle)?;
            self.run(&folding.merge, earlier.beside(&self.total(call, kept, folding, middle..whole.end)?))?
        } else {
            let span = self.stretches.start(whole.start)..self.stretches.start(whole.end);
            self.fold_within(kept, folding, &[span])?
        };
        self.totals.borrow_mut().insert((call, whole), total.clone());
        Ok(total)
    }

    fn fold_within(&self, kept: usize, folding: &Folding, spans: &[Range<u64>]) -> Result<Chunk> {
        let rows = hull(spans.iter()).unwrap_or(0..1);
        let mut values = self.read(&self.kept[kept].0, rows.clone())?;
        values.push_sequence(rows.start.into(), 1)?;
        self.ask(&folding.part, values, local(spans.iter(), &rows)?)
    }

    /// The last keys of the stretches tell which one has the answer.
    pub(super) fn search(&self, call: ColumnId, kept: usize, formula: &Formula, arguments: &Chunk) -> Result<Vec<i64>> {
        let (stretches, strip, sought) = (&self.stretches, &self.kept[kept].0, arguments.select([0]));
        let (spans, all) = (self.spans(arguments, 1).remove(0), 0..stretches.len());
        let known = self.totals.borrow().get(&(call, all.clone())).cloned();
        let lasts =
            || self.fetch(kept, &Vec::from_iter(all.clone().map(|at| Some(stretches.range(at).end as i64 - 1))));
        let lasts = known.map_or_else(lasts, Ok)?;
        self.totals.borrow_mut().insert((call, all.clone()), lasts.clone());

        let ended = Vec::from_iter(spans.iter().map(|it| stretches.of(it.start) as u64..stretches.of(it.end) as u64));
        let chosen = self.ask(formula, lasts, local(ended.iter(), &(0..all.end as u64))?.beside(&sought))?.integers(0);
        let mut found: Vec<_> = spans.iter().map(|span| span.end as i64).collect();
        for (stretch, askers) in stretches.route(chosen.into_iter().map(|at| Some(stretches.start(at? as usize)))) {
            let rows = stretches.range(stretch);
            let own = local(askers.iter().map(|&asker| &spans[asker as usize]), &rows)?;
            let questions = own.beside(&self.in_pool(|| sought.gather(&askers))?);
            let answers = self.ask(formula, self.read(strip, rows.clone())?, questions)?.integers(0);
            for (asker, answer) in askers.into_iter().zip(answers) {
                found[asker as usize] = rows.start as i64 + answer.unwrap_or(0);
            }
        }
        Ok(found)
    }

    /// Adds up the counts of all the rows that the spans reach, a few stretches at a time.
    pub(super) fn count_below(
        &self,
        kept: usize,
        formula: &Formula,
        bounds: &[u64],
        all: &[Spans],
    ) -> Result<Vec<i64>> {
        let (mut counts, step) = (vec![0; bounds.len()], self.rows_at_once());
        let reached = hull(all.iter().flatten()).unwrap_or_default();
        for first in reached.clone().step_by(step as usize) {
            let more = self.ask_of_numbers(kept, formula, first..reached.end.min(first + step), bounds, all)?;
            counts.iter_mut().zip(more).for_each(|(count, more)| *count += more);
        }
        Ok(counts)
    }

    /// Where the spans reach more rows than fit, the answer is fixed bit by bit from the counts below it.
    pub(super) fn nth_least(&self, kept: usize, [nth, below]: [&Formula; 2], arguments: &Chunk) -> Result<Vec<i64>> {
        let (counts, all) = (self.positions(arguments, 0), self.spans(arguments, 1));
        let reached = hull(all.iter().flatten()).unwrap_or(0..1);
        if reached.end - reached.start <= self.rows_at_once() {
            return self.ask_of_numbers(kept, nth, reached, &counts, &all);
        }
        let mut found = vec![0; counts.len()];
        for bit in (0..=self.stretches.rows().ilog2()).rev() {
            let bounds: Vec<_> = found.iter().map(|found| found | 1 << bit).collect();
            for (row, below) in self.count_below(kept, below, &bounds, &all)?.into_iter().enumerate() {
                found[row] |= u64::from(below as u64 <= counts[row]) << bit;
            }
        }
        Ok(found.into_iter().map(|found| found.min(self.stretches.rows()) as i64).collect())
    }

    fn ask_of_numbers(
        &self,
        kept: usize,
        formula: &Formula,
        rows: Range<u64>,
        first_argument: &[u64],
        all: &[Spans],
    ) -> Result<Vec<i64>> {
        let mut questions = Chunk::of_integers(&Vec::from_iter(first_argument.iter().map(|&number| number as i64)))?;
        for spans in all {
            questions = questions.beside(&local(spans.iter(), &rows)?);
        }
        let answers = self.ask(formula, self.read(&self.kept[kept].0, rows)?, questions)?;
        Ok(answers.integers(0).into_iter().map(Option::unwrap_or_default).collect())
    }

    /// Computes a call for some rows, from all the rows that their frames reach.
    pub(super) fn within_frames(&self, whole: &Computed, rows: Range<u64>, all: &[Spans]) -> Result<Chunk> {
        let count = rows.end - rows.start;
        let reached = hull(all.iter().flatten().chain([&rows])).unwrap_or_default();
        let attempt = || {
            let mut chunk = Chunk::bare(reached.end - reached.start);
            for id in &whole.reads {
                chunk = chunk.beside(&self.read(&self.inputs[id], reached.clone())?);
            }
            let result = self.run(&whole.formula, chunk)?;
            self.in_pool(|| result.slice(rows.start - reached.start..rows.end - reached.start))
        };
        match attempt() {
            Err(error) if is_too_large(&error) && count > (reached.end - reached.start).div_ceil(8) => {
                let halves = [0..count / 2, count / 2..count].into_iter().map(|half| {
                    let own = all.iter().map(|spans| spans[half.start as usize..half.end as usize].to_vec());
                    self.within_frames(whole, rows.start + half.start..rows.start + half.end, &Vec::from_iter(own))
                });
                let halves = halves.collect::<Result<_>>()?;
                let types = whole.formula.types();
                self.in_pool(|| Chunk::concat(&types, halves))
            }
            Err(error) if is_too_large(&error) => {
                let rows = reached.end - reached.start;
                let message = format!("an aggregate needs each frame in memory, and its frames reach over {rows} rows");
                Err(Error::resource(format!("{message}: {}", error.message)).hint(error.hint))
            }
            outcome => outcome,
        }
    }

    fn rows_at_once(&self) -> u64 {
        STRETCHES_AT_ONCE * self.stretches.rows().div_ceil(self.stretches.len() as u64)
    }
}

/// From the first row that a span has to the last, unless all are empty.
fn hull<'a>(spans: impl Iterator<Item = &'a Range<u64>>) -> Option<Range<u64>> {
    spans.filter(|span| !span.is_empty()).cloned().reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
}

/// The starts and the ends of spans, cut to some rows and counted from their first.
fn local<'a>(spans: impl Iterator<Item = &'a Range<u64>>, rows: &Range<u64>) -> Result<Chunk> {
    let within = |edge: u64| (edge.clamp(rows.start, rows.end) - rows.start) as i64;
    let (starts, ends): (Vec<_>, Vec<_>) = spans.map(|span| (within(span.start), within(span.end))).unzip();
    Ok(Chunk::of_integers(&starts)?.beside(&Chunk::of_integers(&ends)?))
}
