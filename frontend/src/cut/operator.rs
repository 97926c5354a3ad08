//! What a plan is cut into.

use std::sync::Arc;

use yokedb_ir::column::Table;
use yokedb_ir::{ColumnId, Expr, pipeline};

use crate::plan::{Node, SortKey};

pub struct Operator {
    pub kind: Kind,
    /// Those that are wanted of it.
    pub columns: Vec<ColumnId>,
    /// Whether anything depends on the order of its rows.
    pub ordered: bool,
}

pub enum Kind {
    Scan(Scan),
    /// Works on each row by itself. It drops every row for which one of the `tests` is not true.
    Map {
        input: Box<Operator>,
        layer: Layer,
        tests: Vec<Expr>,
    },
    Join(Box<Join>),
    Grouping(Box<Grouping>),
    Whole(Box<Whole>),
    Sort(Box<Sort>),
    /// Numbers its input's rows from 0.
    Numbered {
        input: Box<Operator>,
        number: ColumnId,
    },
    /// The rows of each in turn.
    Union(Vec<Operator>),
}

/// One operator of a plan, without its inputs.
#[derive(Clone)]
pub struct Layer(pub(super) Arc<Node>);

impl Layer {
    pub(super) fn new(node: Node) -> Self {
        Self(Arc::new(node))
    }
}

pub struct Scan {
    pub name: Arc<str>,
    pub source: Source,
    /// Binds the source's columns, by position.
    pub columns: Vec<(ColumnId, usize)>,
    /// Numbers the rows of the whole source from 0.
    pub number: Option<ColumnId>,
}

pub enum Source {
    Table(Arc<dyn Table>),
    Range { start: i64, step: i64, count: u64 },
    Shared(usize),
}

/// Rows that are computed once, for several scans.
pub struct Shared {
    pub operator: Operator,
    pub readers: usize,
}

/// Rows that may be partitioned by some of their columns. With no keys they cannot be.
pub struct Keyed {
    pub input: Operator,
    /// Positions among the input's columns.
    pub keys: Vec<usize>,
}

/// Its layer is right for any piece of the probing rows, given all the built rows that have their keys.
pub struct Join {
    pub probe: Keyed,
    pub build: Keyed,
    pub layer: Layer,
    pub blockwise: Blockwise,
    /// Columns of the probing rows that must equal a built one, by its position, for a row to be kept.
    pub required: Vec<(Expr, usize)>,
    /// The estimated rows for each probing row.
    pub growth: f64,
}

/// How a piece of the probing rows meets built rows that come a block at a time.
pub enum Blockwise {
    /// The join's layer, for each block.
    Pairs,
    /// With the piece's rows numbered in `number`, `matches` gives the rows that match in a block. The answer is the
    /// `pairs` of each block, and then what `finish` makes of the piece with a `flag` that says which rows matched.
    Flags {
        number: ColumnId,
        matches: Layer,
        /// `matches` gives a row for each match, and a second one is an error.
        single: bool,
        pairs: Option<Layer>,
        flag: ColumnId,
        finish: Vec<Layer>,
    },
    /// The join's layer and then `matched` give the built rows that are nearest so far, which go into the next block.
    Nearest { matched: Layer },
}

/// Groups whose results can be combined.
pub struct Grouping {
    pub input: Operator,
    /// Gives `columns` for any piece of the input. The first `keys` of them are the keys.
    pub partial: Layer,
    /// The same, with each row as a group of its own.
    pub singles: Layer,
    pub columns: Vec<ColumnId>,
    pub keys: usize,
    /// Gives `columns` again, from such rows under the names `partials`.
    pub combine: Vec<Layer>,
    pub partials: Vec<ColumnId>,
}

/// Its layer must see together all the rows that have the same keys.
pub struct Whole {
    pub input: Keyed,
    pub layer: Layer,
}

/// Orders rows, if it has keys, and keeps a stretch of them.
pub struct Sort {
    pub input: Operator,
    /// Among the input's columns.
    pub keys: Vec<pipeline::SortKey>,
    pub offset: u64,
    pub limit: Option<u64>,
    pub(super) columns: Vec<Expr>,
}

impl Sort {
    /// The same order, with another stretch. Without keys it needs an offset or a limit.
    pub fn layer(&self, offset: u64, limit: Option<u64>) -> Layer {
        let keys = self.keys.iter().map(|key| SortKey {
            expr: self.columns[key.column].clone(),
            descending: key.descending,
            nulls_first: key.nulls_first,
        });
        Layer::new(Node::unit().sort(keys.collect(), offset, limit))
    }
}
