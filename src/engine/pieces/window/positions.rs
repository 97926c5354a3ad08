//! The calls that ask about one position for each row.

use yokedb_frontend::cut::Formula;
use yokedb_ir::{DataType, Result};
use yokedb_storage::Chunk;

use super::Sheet;

impl Sheet<'_> {
    /// An argument, cut to the rows that there are. NULL is 0.
    pub(super) fn positions(&self, arguments: &Chunk, at: usize) -> Vec<u64> {
        let rows = self.stretches.rows() as i64;
        arguments.integers(at).into_iter().map(|position| position.unwrap_or(0).clamp(0, rows) as u64).collect()
    }

    /// The kept rows at these positions, or NULLs where there is none.
    pub(super) fn fetch(&self, kept: usize, positions: &[Option<i64>]) -> Result<Chunk> {
        let (strip, stretches) = &self.kept[kept];
        let routes = stretches.route(positions.iter().map(|&position| u64::try_from(position?).ok()));
        self.answers(&strip.types, positions.len(), routes, Chunk::nulls(&strip.types, 1)?, |askers| {
            let wanted = || askers.iter().filter_map(|&asker| positions[asker as usize]);
            let (first, last) = (wanted().min().unwrap_or(0), wanted().max().unwrap_or(0));
            let rows: Vec<_> = wanted().map(|position| (position - first) as u32).collect();
            self.in_pool(|| strip.read(first as u64..last as u64 + 1)?.gather(&rows))
        })
    }

    pub(super) fn nearest(&self, kept: usize, arguments: &Chunk) -> Result<Chunk> {
        let last = self.stretches.rows() - 1;
        self.fetch(kept, &Vec::from_iter(self.positions(arguments, 0).into_iter().map(|at| Some(at.min(last) as i64))))
    }

    /// A row for each of some askers: the answer of the stretch that it is routed to, or else the one row `otherwise`.
    pub(super) fn answers(
        &self,
        types: &[DataType],
        askers: usize,
        routes: Vec<(usize, Vec<u32>)>,
        otherwise: Chunk,
        mut ask: impl FnMut(&[u32]) -> Result<Chunk>,
    ) -> Result<Chunk> {
        if let [(_, all)] = &routes[..]
            && all.len() == askers
        {
            return ask(all);
        }
        let (mut parts, mut places, mut next) = (vec![otherwise], vec![0; askers], 1..);
        for (_, askers) in routes {
            parts.push(ask(&askers)?);
            askers.into_iter().zip(&mut next).for_each(|(asker, place)| places[asker as usize] = place);
        }
        self.in_pool(|| Chunk::concat(types, parts)?.gather(&places))
    }

    pub(super) fn count_before(&self, kept: usize, arguments: &Chunk) -> Result<Vec<i64>> {
        let ((strip, marks), positions) = (&self.kept[kept], self.positions(arguments, 0));
        let mut counts = vec![strip.len() as i64; positions.len()];
        for (stretch, askers) in self.stretches.route(positions.iter().copied().map(Some)) {
            let (rows, marked) = (self.stretches.range(stretch), self.read(strip, marks.range(stretch))?.integers(0));
            let mut before = Vec::with_capacity((rows.end - rows.start) as usize);
            for (count, mark) in marked.iter().flatten().map(|&mark| mark as u64).chain([rows.end - 1]).enumerate() {
                before.resize((mark + 1 - rows.start) as usize, count as u32);
            }
            for asker in askers.into_iter().map(|asker| asker as usize) {
                counts[asker] =
                    marks.start(stretch) as i64 + i64::from(before[(positions[asker] - rows.start) as usize]);
            }
        }
        Ok(counts)
    }

    pub(super) fn locate(&self, kept: usize, arguments: &Chunk) -> Result<Vec<i64>> {
        let counts = arguments.integers(0);
        let beyond = |count: Option<i64>| if count >= Some(0) { self.stretches.rows() as i64 } else { -1 };
        let found = self.fetch(kept, &counts)?.integers(0);
        Ok(found.into_iter().zip(counts).map(|(found, count)| found.unwrap_or_else(|| beyond(count))).collect())
    }

    /// The positions of a stretch's rows in which a condition is true, and perhaps of its first too.
    pub(super) fn marked(&self, condition: &Chunk, first: u64, with_first: bool) -> Result<Chunk> {
        let mut flags = condition.integers(0);
        if with_first {
            flags[0] = Some(1);
        }
        let marked = flags.into_iter().zip(first as i64..).filter(|&(flag, _)| flag == Some(1));
        Chunk::of_integers(&Vec::from_iter(marked.map(|(_, position)| position)))
    }

    /// The positions at which the keys change. `last_row` goes from each stretch to the next.
    pub(super) fn run_starts(
        &self,
        differs: &Formula,
        keys: &Chunk,
        first: u64,
        last_row: &mut Option<Chunk>,
    ) -> Result<Chunk> {
        if keys.columns.is_empty() {
            return Chunk::of_integers(if first == 0 { &[0] } else { &[] });
        }
        let types: Vec<_> = keys.columns.iter().map(|column| column.ty).collect();
        let previous = self.in_pool(|| {
            let before = last_row.replace(keys.slice(keys.rows - 1..keys.rows)?);
            Chunk::concat(&types, vec![before.map_or_else(|| keys.slice(0..1), Ok)?, keys.slice(0..keys.rows - 1)?])
        })?;
        self.marked(&self.run(differs, keys.clone().beside(&previous))?, first, first == 0)
    }
}
