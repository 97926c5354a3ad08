//! A query as pipelines: each reads a source, passes rows through steps, and leaves a state in its sink.
//!
//! A pipeline reads only the states of earlier ones, any number of times. Column ids are local to a
//! pipeline; a state's columns are named by position. Estimates steer sizes and strategies, never answers.

mod print;
mod verify;
mod window;

use std::sync::Arc;

pub use window::{Directions, Fold, Marked, Ties, Variable, Window, WindowCall, WindowFunction};

use crate::column::Table;
use crate::index::Seek;
use crate::kernel::Lock;
use crate::{ColumnId, Comparison, DataType, Expr, Field};

/// A pipeline's position in its query, which also names the state that it leaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct PipelineId(pub usize);

#[derive(Clone, Debug)]
pub struct Query {
    /// In order of execution. The last one collects the result.
    pub pipelines: Vec<Pipeline>,
    /// One for each column that the last pipeline collects.
    pub fields: Vec<Field>,
}

#[derive(Clone, Debug)]
pub struct Pipeline {
    pub source: Source,
    /// Binds the source's columns, by position. Only those that the pipeline uses are listed.
    pub columns: Vec<(ColumnId, usize)>,
    /// Binds each source row's position, from 0, as a BIGINT. It is the same in every pipeline that reads that
    /// table or state, and unique, but a state of groups leaves gaps.
    pub row_id: Option<ColumnId>,
    pub steps: Vec<Step>,
    pub sink: Sink,
    /// The estimated rows that reach the sink.
    pub rows: f64,
}

#[derive(Clone, Debug)]
pub enum Source {
    /// A stored table, a file or constant rows, with a name for people.
    Table { name: String, table: Arc<dyn Table> },
    /// Some rows of a stored table, which keep their positions in it. Keys come from a [`Sink::Collect`].
    Index(Box<Seek<PipelineId>>),
    /// One BIGINT column of `count` values, all of which fit. With a count of 1 it serves a SELECT without FROM.
    Range { start: i64, step: i64, count: u64 },
    /// The rows that a [`Sink::Collect`] or a [`Sink::Window`] kept, or the groups of a [`Sink::Aggregate`].
    State(PipelineId),
    /// The rows of several [`Sink::Collect`]s with the same column types, one after another.
    Concat(Vec<PipelineId>),
}

/// Lowering may test a step that cannot fail earlier than listed, and computes a column only where it is used.
/// It never evaluates something that can fail for a row that an earlier step drops.
#[derive(Clone, Debug)]
pub enum Step {
    /// Keeps the rows where one conjunct is true; `selectivity` is the estimated share of those that reach it.
    Filter {
        predicate: Expr,
        selectivity: f64,
    },
    Compute {
        column: ColumnId,
        expr: Expr,
    },
    Probe(Probe),
}

/// Looks each row up in the table of a [`Sink::Build`].
#[derive(Clone, Debug)]
pub struct Probe {
    pub table: PipelineId,
    pub kind: ProbeKind,
    /// One for each of the table's keys, of the same type.
    pub keys: Vec<Expr>,
    /// One for each of the table's bounds, of the same type.
    pub bounds: Vec<Expr>,
    /// Binds the table's payload, by position: for the residual and, if the kind passes it on, for later steps.
    pub columns: Vec<(ColumnId, usize)>,
    /// An entry with equal keys and within the bounds matches only where this is true.
    pub residual: Option<Expr>,
    /// The estimated share of arriving rows that find such entries.
    pub hit_rate: f64,
    /// The estimated entries for each row that finds some.
    pub fan_out: f64,
}

impl Probe {
    /// The keys, then the bounds.
    pub fn sought(&self) -> impl Iterator<Item = &Expr> {
        self.keys.iter().chain(&self.bounds)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProbeKind {
    /// A row for each match.
    Inner,
    /// A row for each match, or one with a NULL payload if there is none.
    Left,
    /// As `Left`, but a second match fails the query: a scalar subquery.
    Single,
    /// As `Left`, with only a match that is nearest to the table's one bound: an ASOF join.
    Nearest,
    /// The row, once, if it has a match.
    Semi,
    /// The row if it has no match.
    Anti,
    /// Every row, once, with a BOOLEAN that is never NULL and says whether it has a match.
    Mark(ColumnId),
}

#[derive(Clone, Debug)]
pub enum Sink {
    Collect(Collect),
    Build(Build),
    Aggregate(Aggregate),
    Window(Window),
}

/// Keeps rows. Its state's columns are `columns`, of which there may be none.
#[derive(Clone, Debug)]
pub struct Collect {
    pub columns: Vec<Expr>,
    pub order: Order,
    /// Rows dropped from the front, after ordering.
    pub offset: u64,
    pub limit: Option<u64>,
}

#[derive(Clone, Debug)]
pub enum Order {
    /// Nothing can observe the order, which is the cheapest.
    Any,
    /// That of the source.
    Source,
    /// By these keys; ties fall in any order.
    Sorted(Vec<SortKey>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SortKey {
    /// A position in [`Collect::columns`]. The result leaves out columns past the query's fields.
    pub column: usize,
    pub descending: bool,
    pub nulls_first: bool,
}

/// Makes a join table. With no keys and no bounds, every entry matches every probe.
#[derive(Clone, Debug)]
pub struct Build {
    pub keys: Vec<JoinKey>,
    /// At most one from each side on the first bound's expression, and at most one on any other.
    pub bounds: Vec<Bound>,
    pub payload: Vec<Expr>,
    pub duplicates: Duplicates,
    pub form: Form,
}

/// An entry matches a probe's value only where `expr comparison value` is true.
#[derive(Clone, Debug)]
pub struct Bound {
    pub expr: Expr,
    /// `<`, `<=`, `>` or `>=`.
    pub comparison: Comparison,
}

/// How a join table finds entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// By a bitmap, an array or a hash of the keys. It has no bounds.
    Keyed,
    /// By searching rows that it sorts by the keys, and then by the first bound's expression. No row reaches it
    /// with a NULL in a bound, or in a key that is not null-safe.
    Sorted,
    /// As `Sorted`, where the source is already in that order.
    InOrder,
}

#[derive(Clone, Debug)]
pub struct JoinKey {
    pub expr: Expr,
    /// Whether NULL matches NULL. Otherwise it matches nothing.
    pub null_safe: bool,
}

/// What a join table does about rows with equal keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duplicates {
    /// It is proved that there are none.
    Absent,
    /// One entry stands for all. There is no payload, and every probe is `Semi`, `Anti` or `Mark`.
    Merged,
    Kept,
}

/// Groups rows. Its state's columns are the keys, then the calls. With no keys there is always one group.
#[derive(Clone, Debug)]
pub struct Aggregate {
    pub keys: Vec<Expr>,
    pub calls: Vec<AggregateCall>,
    /// The estimated number of groups.
    pub groups: f64,
    /// If set, rows are pre-aggregated in a chaining table under this kind of lock. There are then keys.
    pub chaining: Option<Lock>,
}

/// One of the few aggregates that the rest are written in. Each skips NULLs.
///
/// `argument` may mention the `output` of earlier calls, which is then that call's finished value for the row's
/// group; the pipeline runs once more for it. A variance is a sum of squared distances from such a mean.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AggregateCall {
    pub function: AggregateFunction,
    pub argument: Expr,
    pub output: ColumnId,
    pub ty: DataType,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AggregateFunction {
    /// A BIGINT. `count(*)` counts a literal.
    Count,
    /// Of an integer, a HUGEINT; of a DECIMAL, a DECIMAL of width 38; of a DOUBLE, a DOUBLE. NULL if there is none.
    Sum,
    Min,
    Max,
    /// The value of an argument that is proved to be the same, or else NULL, in all rows of a group.
    Determined,
    /// The value at a position in ascending or descending order. No other call may mention it, nor it another.
    Quantile {
        quantile: Quantile,
        descending: bool,
    },
    /// The most frequent value, and among those the first in that order. It is restricted as `Quantile` is.
    Mode {
        descending: bool,
    },
}

/// A position among `n` ordered values, counted from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Quantile {
    /// The first at which this many parts in [`WHOLE`](Self::WHOLE) of the values have been seen.
    Covering { parts: u64 },
    /// `n - 1` times a DOUBLE from 0 to 1, rounded down.
    Below { fraction_bits: u64 },
    /// The same, rounded up.
    Above { fraction_bits: u64 },
}

impl Quantile {
    pub const WHOLE: u64 = 10_u64.pow(18);
}
