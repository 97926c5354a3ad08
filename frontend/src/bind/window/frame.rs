//! What can be asked of each row's frame: counts, totals, and the row at a place in it.

use yokedb_ir::DataType;
use yokedb_ir::pipeline::{Directions, Fold, Ties, Variable, WindowFunction};

use super::layers::Sheet;
use super::tally::Tally;
use crate::bind::term::Term;
use crate::plan::SortKey;

/// For frames of up to this many rows, two sorts of short stretches cost less than one of all the rows.
const MAX_TILED_ROWS: u64 = 1 << 14;

pub(in crate::bind) struct Frame<'a, 's> {
    pub sheet: &'a Sheet<'s>,
    /// In order, and apart.
    pub spans: Vec<[Term; 2]>,
    /// There is one span, which starts where the partition does.
    pub running: bool,
    /// No frame reaches over more rows than this.
    pub longest: Option<u64>,
    /// The frames of successive rows seldom move back.
    pub steady: bool,
    /// It has only one row for each key of this.
    pub(super) tally: Option<&'a Tally>,
}

impl<'a, 's> Frame<'a, 's> {
    pub fn of(sheet: &'a Sheet<'s>, span: [Term; 2]) -> Self {
        Self { sheet, spans: vec![span], running: false, longest: None, steady: true, tally: None }
    }

    /// The rows in which the condition is true.
    pub fn count(&self, condition: &Term) -> Term {
        if self.tally.is_some() {
            return self.sheet.named(self.fold(Fold::Sum, &[weight(condition)]).cast(DataType::BigInt));
        }
        let counts = self.counted_spans(condition).into_iter().map(|[start, end]| end - start);
        self.sheet.named(counts.reduce(|a, b| a + b).unwrap_or(0.into()))
    }

    /// NULL if no row has its first value.
    pub fn reduce(&self, fold: Fold, values: &[Term]) -> Term {
        let values: Vec<_> = values.iter().map(|value| self.sheet.stored(value)).collect();
        self.fold(fold, &values).only_if(self.count(&values[0].exists()).gt(0))
    }

    /// The position of the first row, by the keys and then by position, among those where the condition is true.
    pub fn first(&self, condition: &Term, keys: &[SortKey]) -> Term {
        if self.is_sorted_by(keys) {
            return self.nth(condition, keys, 0.into());
        }
        let (directions, keys) = split(keys);
        self.fold(Fold::First(directions), &[vec![condition.clone()], keys].concat())
    }

    /// As `first`, for the row that has `count` of those before it. Where there is none, it is no row's position.
    pub fn nth(&self, condition: &Term, keys: &[SortKey], count: Term) -> Term {
        let (sheet, count) = (self.sheet, self.sheet.named(count));
        let exists = count.ge(0).and(count.lt(self.count(condition)));
        if let Some(tally) = self.tally {
            tally.order_by(keys);
            return sheet.call(WindowFunction::NthTallied, &[weight(condition)], &[count]).only_if(exists);
        }
        if !self.is_sorted_by(keys) {
            let Some(longest) = self.longest.filter(|&longest| longest <= MAX_TILED_ROWS) else {
                let (directions, keys) = second_order(self.partition_key(), condition, keys);
                let places = sheet.call(WindowFunction::Place(directions.clone(), Ties::Earlier), &keys, &[]);
                let place = sheet.call(WindowFunction::NthLeast, &[places], &self.with_spans([count]));
                return sheet.call(WindowFunction::Placed(directions), &keys, &[place]).only_if(exists);
            };
            // Tiles twice as long as a frame are laid twice, half a tile apart. Each frame lies within some tile.
            let half = longest.max(16).next_power_of_two() as i64;
            let is_early = (&self.spans[0][0] % (2 * half)).lt(half);
            let [early, late] = [(0, is_early.clone()), (half, is_early.not())]
                .map(|(shift, fits)| self.nth_in_tile([2 * half, shift], fits, condition, keys, &count));
            return late.unless(is_early, early).only_if(exists);
        }
        // Past the end of a span, the count goes on from the start of the next.
        let spans = self.counted_spans(condition);
        let skip = |number: Term, pair: &[[Term; 2]]| {
            sheet.named(number.unless(number.ge(&pair[0][1]), &number - &pair[0][1] + &pair[1][0]))
        };
        sheet.locate(condition, spans.windows(2).fold(&spans[0][0] + count, skip).only_if(exists))
    }

    /// As `nth`, where the frame `fits` a tile. Only the rows of a tile are sorted together, so their places have few bits.
    fn nth_in_tile(
        &self,
        [size, shift]: [i64; 2],
        fits: Term,
        condition: &Term,
        keys: &[SortKey],
        count: &Term,
    ) -> Term {
        let (sheet, tile) = (self.sheet, |position: &Term| (position + shift).with("//", size));
        let first = |position: &Term| (tile(position) * size - shift).with("greatest", 0);
        let (directions, keys) = second_order(Some(tile(&sheet.position())), condition, keys);
        let place = sheet.call(WindowFunction::Place(directions.clone(), Ties::Earlier), &keys, &[]);
        let spans = self.spans.iter().flat_map(|[start, end]| [start.only_if(&fits), end.clone()]);
        let arguments: Vec<_> = [count.clone()].into_iter().chain(spans).collect();
        let place = sheet.call(WindowFunction::NthLeast, &[(place - first(&sheet.position())) % size], &arguments);
        sheet.call(WindowFunction::Placed(directions), &keys, &[first(&self.spans[0][0]) + place])
    }

    /// A second order that keeps partitions apart keeps what their frames read close together.
    fn partition_key(&self) -> Option<Term> {
        self.sheet.is_partitioned().then(|| self.sheet.run(0, self.sheet.position()))
    }

    /// The rows where the condition is true that come before the current one by the keys.
    pub fn rank(&self, condition: &Term, keys: &[SortKey], ties: Ties) -> Term {
        let (directions, keys) = second_order(self.partition_key(), condition, keys);
        let place = |ties| self.sheet.call(WindowFunction::Place(directions.clone(), ties), &keys, &[]);
        let below =
            self.sheet.call(WindowFunction::CountBelow, &[place(Ties::Earlier)], &self.with_spans([place(ties)]));
        if condition.is_true() { below } else { below.with("least", self.count(condition)) }
    }

    /// The values that are not NULL, each once. There is one span.
    pub fn count_distinct(&self, value: &Term) -> Term {
        let after = self.after_previous(std::slice::from_ref(value));
        let after = after.unless(value.exists().not(), self.sheet.position() + 1);
        self.sheet.call(WindowFunction::CountBelow, &[after], &self.with_spans([&self.spans[0][0] + 1]))
    }

    /// Whether no earlier row of the partition has these values.
    pub fn is_new(&self, values: &[Term]) -> Term {
        self.after_previous(values).le(&self.sheet.partition()[0])
    }

    /// The first so many texts by the keys that are not NULL, or NULL if all are.
    pub fn concatenate(&self, text: &Term, separator: &str, keys: &[SortKey], most: Option<i64>) -> Term {
        let (sheet, text) = (self.sheet, self.sheet.stored(text));
        let (exists, separator) = (text.exists(), separator.into());
        let count = self.count(&exists);
        let joined = match &self.spans[..] {
            [[start, end]] if self.is_sorted_by(keys) => {
                let cut = |most| sheet.locate(&exists, sheet.count_before(&exists, start.clone()) + most);
                let end = most.map_or(end.clone(), |most| cut(most).with("least", end));
                sheet.call(WindowFunction::Concatenate(separator), &[text], &[start.clone(), end])
            }
            _ => {
                let each = sheet.fetch(&text, self.nth(&exists, keys, sheet.variable(Variable::Index)));
                let count = most.map_or(count.clone(), |most| count.with("least", most));
                sheet.call(WindowFunction::Join(separator), &[each], &self.with_spans([count]))
            }
        };
        joined.only_if(count.gt(0))
    }

    /// The position after that of the last row with the current one's values, or 0.
    fn after_previous(&self, values: &[Term]) -> Term {
        let (sheet, directions) = (self.sheet, vec![(false, false); values.len()]);
        let place = |ties| sheet.call(WindowFunction::Place(directions.clone(), ties), values, &[]);
        let previous = sheet.call(WindowFunction::Placed(directions.clone()), values, &[place(Ties::Earlier) - 1]);
        sheet.named((previous + 1).unless(place(Ties::Earlier).eq(place(Ties::None)), 0))
    }

    fn is_sorted_by(&self, keys: &[SortKey]) -> bool {
        let stored = |key: &SortKey| Some(SortKey { expr: self.sheet.stored(&key.expr).0.ok()?, ..*key });
        let keys = keys.iter().map(stored).collect::<Option<Vec<_>>>();
        self.tally.is_none() && keys.is_some_and(|keys| self.sheet.order.starts_with(&keys))
    }

    fn fold(&self, fold: Fold, values: &[Term]) -> Term {
        if self.tally.is_some() {
            return self.sheet.call(WindowFunction::Tallied(fold), values, &[]);
        }
        self.sheet.call(WindowFunction::Reduce { fold, running: self.running }, values, &self.with_spans([]))
    }

    /// The spans as they would be if only the rows where the condition is true had positions.
    fn counted_spans(&self, condition: &Term) -> Vec<[Term; 2]> {
        self.spans.iter().map(|span| span.clone().map(|edge| self.sheet.count_before(condition, edge))).collect()
    }

    pub(super) fn with_spans(&self, first: impl IntoIterator<Item = Term>) -> Vec<Term> {
        first.into_iter().chain(self.spans.iter().flatten().cloned()).collect()
    }
}

/// 1 where a condition is true. Elsewhere it is 0 or NULL.
fn weight(condition: &Term) -> Term {
    condition.cast(DataType::Integer)
}

/// Of the rows with one `lead`, those where the condition is true come first.
fn second_order(lead: Option<Term>, condition: &Term, keys: &[SortKey]) -> (Directions, Vec<Term>) {
    let (mut directions, mut keys) = split(keys);
    if !condition.is_true() {
        directions.insert(0, (true, false));
        keys.insert(0, condition.clone());
    }
    if let Some(lead) = lead {
        directions.insert(0, (false, false));
        keys.insert(0, lead);
    }
    (directions, keys)
}

pub(super) fn split(keys: &[SortKey]) -> (Directions, Vec<Term>) {
    keys.iter().map(|key| ((key.descending, key.nulls_first), Term::from(&key.expr))).unzip()
}
