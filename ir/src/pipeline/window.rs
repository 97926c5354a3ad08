//! The few functions of sorted rows that SQL's window functions are written in.
//!
//! They speak of *positions*: the rows are numbered from 0 across all partitions, and a *span* is two positions, its
//! first and the one after its last. Every function accepts any integers and NULL. A span is cut to the rows that
//! there are, and is empty if it has a NULL or runs backwards.

use std::fmt;
use std::sync::Arc;

use crate::{ColumnId, Comparison, DataType, Expr};

/// Adds columns to all rows of a [`Sink::Collect`](super::Sink::Collect), which are its pipeline's source, with no
/// step between. Its state is rows of `columns`, in the same order.
#[derive(Clone, Debug)]
pub struct Window {
    /// The rows are sorted by these, and then by `order`.
    pub partition: Vec<Expr>,
    pub order: Vec<Expr>,
    pub calls: Vec<WindowCall>,
    pub columns: Vec<Expr>,
}

/// Its expressions may mention the `output` of earlier calls.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WindowCall {
    pub function: WindowFunction,
    /// What it reads in other rows.
    pub values: Vec<Expr>,
    /// What it takes from the current row.
    pub arguments: Vec<Expr>,
    pub output: ColumnId,
    pub ty: DataType,
}

/// Each is shown as `[values](arguments)`, and gives a BIGINT that is never NULL unless it says otherwise.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum WindowFunction {
    /// A number that rises from each row to the next. Only plans have it, alone in a window without keys.
    /// Unless it is `required`, a constant may replace it.
    Arrival { required: bool },
    /// The current row's.
    Position,
    /// `(value)`: gives it a name.
    Value,
    /// `(rank)`: as `Value`, for a rank by the window's order, from 1.
    Rank,
    /// `(condition, value)`: the value, or a failure with this message where the condition is not true.
    Require(&'static str),
    /// `[value](position)`: the value there, or NULL if there is no such row.
    Fetch,
    /// `(position)`: the marked rows before it.
    CountBefore(Marked),
    /// `(count)`: the position of the marked row that has so many before it. If there is none, it is -1 for a
    /// negative count, and otherwise the number of rows.
    Locate(Marked),
    /// `[key](sought, span)`: the first position at which `key comparison sought` is true, or the span's end. Once
    /// true it must stay so. Where the key is NULL it is taken to be `nulls_pass`.
    Search { comparison: Comparison, nulls_pass: bool },
    /// `[values](spans)`: combines the rows of disjoint spans. With `running` there is one span, which is empty or
    /// starts where its partition does and ends within it.
    Reduce { fold: Fold, running: bool },
    /// `[keys]`: the number of rows that come before the current one in a second order.
    Place(Directions, Ties),
    /// `[keys](place)`: the position of the row with this place in a second order, where ties keep their order.
    Placed(Directions),
    /// `[number](bound, spans)`: how many numbers are below the bound. All are from 0 to the number of rows.
    CountBelow,
    /// `[number](count, spans)`: the number that has so many before it once they are sorted; arbitrary if none has.
    NthLeast,
    /// `[text](span)`: the texts or lists that are not NULL, end to end with this between them.
    Concatenate(Arc<str>),
    /// Only what a loop or a sweep evaluates may depend on it.
    Variable(Variable),
    /// `[condition](count, spans)`: the least [index](Variable::Index) below the count for which the condition is true in the
    /// current row, or else the count. Once true it must stay so. It reads no rows but those of the spans.
    Bisect,
    /// `[text](count, spans)`: as `Concatenate`, of the current row's text for each [index](Variable::Index) below the
    /// count. It reads no rows but those of the spans.
    Join(Arc<str>),
    /// `[keys](result, spans)`: the result, computed beside a *tally* of the keys in the rows of the spans, which are
    /// in order and apart. With `steady`, it is quickest to take the rows in order, as their spans seldom move back.
    Sweep { directions: Directions, steady: bool },
    /// `[values]`: combines one row for each key in the tally. It is any row with that key, even outside the spans.
    Tallied(Fold),
    /// `[weight](count)`: the position of that row for the key at which, in their order, the sum of the weights passes
    /// the count. They are 0 or 1. It is arbitrary if there is no such key.
    NthTallied,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Variable {
    /// The round of a loop, from 0. Loops do not nest.
    Index,
    /// In the values of a tally: how many of its rows have the key.
    Frequency,
    /// In the values of a tally: one of the edges of its spans. The values are computed again only when a row with
    /// their key comes or goes.
    Edge(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Marked {
    /// The first of each run of rows that agree on the partition and on this many keys of the order.
    Runs(usize),
    /// `[condition]`: the rows where it is true.
    Where,
}

/// Each skips rows with a NULL value, and gives its neutral element for no rows.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Fold {
    /// With the types of [`AggregateFunction::Sum`](super::AggregateFunction::Sum).
    Sum,
    /// Of DOUBLEs.
    Product,
    BitAnd,
    BitOr,
    BitXor,
    /// `[x, y]`, both DOUBLE: the sum of the products of their distances from their means.
    Comoment,
    /// `[condition, keys]`: among the rows where it is true, the position of the first by the keys; or else -1.
    First(Directions),
}

/// For each key of an order, whether it descends and whether its NULLs come first.
pub type Directions = Vec<(bool, bool)>;

/// Which of the rows with the current one's keys count as coming before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ties {
    None,
    Earlier,
    /// The row itself too.
    All,
}

impl WindowCall {
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        self.values.iter().chain(&self.arguments)
    }

    /// What follows its output's name and `=`.
    pub fn text(&self, expr: &dyn Fn(&Expr) -> String) -> String {
        let list = |exprs: &[Expr]| exprs.iter().map(expr).collect::<Vec<_>>().join(", ");
        match (&self.function, &self.values[..]) {
            (WindowFunction::Value | WindowFunction::Rank, _) => list(&self.arguments),
            (function, []) => format!("{function}({})", list(&self.arguments)),
            (function, values) => format!("{function}[{}]({})", list(values), list(&self.arguments)),
        }
    }
}

impl WindowFunction {
    pub fn result_type(&self, values: &[Expr], arguments: &[Expr]) -> DataType {
        let type_of = |expr: Option<&Expr>| expr.map_or(DataType::Null, |expr| expr.ty);
        match (self, type_of(values.first())) {
            (Self::Value | Self::Rank | Self::Require(_), _) => type_of(arguments.last()),
            (Self::Sweep { .. }, _) => type_of(arguments.first()),
            (Self::Reduce { fold, .. } | Self::Tallied(fold), ty) => fold.result_type(ty),
            (Self::Fetch | Self::Concatenate(_) | Self::Join(_), ty) => ty,
            _ => DataType::BigInt,
        }
    }
}

impl Fold {
    /// Given the type of its first value.
    pub fn result_type(&self, ty: DataType) -> DataType {
        match (self, ty) {
            (Self::First(_), _) => DataType::BigInt,
            (Self::Sum, DataType::Decimal { scale, .. }) => {
                DataType::Decimal { width: DataType::MAX_DECIMAL_WIDTH, scale }
            }
            (Self::Sum, ty) if ty.is_integer() => DataType::HugeInt,
            _ => ty,
        }
    }
}

impl fmt::Display for WindowFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let order = |directions: &Directions| -> String {
            let key = |&(descending, nulls_first): &(bool, bool)| {
                format!("_{}{}", if descending { "desc" } else { "asc" }, if nulls_first { "_nulls" } else { "" })
            };
            directions.iter().map(key).collect()
        };
        let folded = |fold: &Fold| {
            if let Fold::First(keys) = fold { format!("first{}", order(keys)) } else { format!("{fold:?}") }
        };
        let name = match self {
            Self::Arrival { .. } => "arrival".to_owned(),
            Self::Require(_) => "require".to_owned(),
            Self::CountBefore(Marked::Runs(keys)) => format!("runs{keys}_before"),
            Self::CountBefore(Marked::Where) => "count_before".to_owned(),
            Self::Locate(Marked::Runs(keys)) => format!("locate_run{keys}"),
            Self::Locate(Marked::Where) => "locate".to_owned(),
            Self::Search { comparison, .. } => format!("search_{comparison:?}"),
            Self::Reduce { fold, running } => format!("{}{}", if *running { "running_" } else { "" }, folded(fold)),
            Self::Place(keys, ties) => format!("place{}_ties_{ties:?}", order(keys)),
            Self::Placed(keys) => format!("placed{}", order(keys)),
            Self::CountBelow => "count_below".to_owned(),
            Self::NthLeast => "nth_least".to_owned(),
            Self::Concatenate(_) => "concatenate".to_owned(),
            Self::Variable(Variable::Edge(edge)) => format!("edge{edge}"),
            Self::Variable(variable) => format!("{variable:?}"),
            Self::Join(_) => "join".to_owned(),
            Self::Sweep { directions, steady } => {
                format!("{}sweep{}", if *steady { "steady_" } else { "" }, order(directions))
            }
            Self::Tallied(fold) => format!("tallied_{}", folded(fold)),
            Self::NthTallied => "nth_tallied".to_owned(),
            Self::Position | Self::Value | Self::Rank | Self::Fetch | Self::Bisect => format!("{self:?}"),
        };
        f.write_str(&name.to_lowercase())
    }
}
