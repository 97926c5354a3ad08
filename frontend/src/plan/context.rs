//! What the trees of one plan have in common: their columns, and subplans with several readers.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use yokedb_ir::column::{Column, MAX_ROWS, Table};
use yokedb_ir::pipeline::{AggregateCall, AggregateFunction};
use yokedb_ir::{ColumnId, DataType, Expr, Range, Result};

use super::estimate::Estimate;
use super::{ColumnSet, Definition, Node, ScanSource, Substitution};
use crate::limits::{MAX_EXPRESSION_NODES, MAX_RELATIONS, exceeded};

#[derive(Clone, Debug, Default)]
pub(crate) struct Context {
    columns: Vec<ColumnInfo>,
    shared: Vec<Shared>,
    /// The recursive common table expressions, each after those that it reads.
    pub recursions: Vec<Definition>,
    /// The tables that stand for their rows.
    pub pending: Vec<Arc<dyn Table>>,
    relations: usize,
    expression_nodes: usize,
    /// Sampling a predicate is too slow to repeat.
    pub(super) selectivities: Arc<Mutex<HashMap<Expr, f64>>>,
}

#[derive(Clone, Debug)]
struct ColumnInfo {
    name: Arc<str>,
    ty: DataType,
    origin: Origin,
}

/// Where a column's values other than NULL come from.
#[derive(Clone, Debug)]
pub(crate) enum Origin {
    /// Each is found in this column of a table.
    Stored(Arc<dyn Table>, usize),
    /// Each lies in this range.
    Within(Range),
    /// Good for estimates only.
    Computed(Arc<Expr>),
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SharedId(pub usize);

/// A subplan that runs once, however many scans read it. It mentions no column of another tree.
#[derive(Clone, Debug)]
pub(crate) struct Shared {
    pub node: Node,
    pub columns: Vec<ColumnId>,
    pub(super) estimate: OnceLock<Estimate>,
}

impl Context {
    pub fn add_column(&mut self, name: &str, ty: DataType, origin: Origin) -> ColumnId {
        self.columns.push(ColumnInfo { name: name.into(), ty: ty.in_session(), origin });
        ColumnId(self.columns.len() as u32 - 1)
    }

    /// A new column to hold an expression's values.
    pub fn column_for(&mut self, name: &str, expr: &Expr) -> ColumnId {
        match expr.as_column() {
            Some(id) => self.twin(id),
            None => self.add_column(name, expr.ty, Origin::Computed(Arc::new(expr.clone()))),
        }
    }

    /// A new column with the same name, type and origin.
    pub fn twin(&mut self, id: ColumnId) -> ColumnId {
        self.columns.push(self.columns[id.0 as usize].clone());
        ColumnId(self.columns.len() as u32 - 1)
    }

    /// A call of a primitive aggregate, with a new column for its output.
    pub fn add_call(&mut self, function: AggregateFunction, argument: Expr) -> AggregateCall {
        let kept = argument.as_column().map_or(Origin::Unknown, |id| self.origin(id).clone());
        let (ty, origin) = match (function, argument.ty) {
            (AggregateFunction::Count, _) => (DataType::BigInt, Origin::Within(Range::new(0, 1 << 56))),
            (AggregateFunction::Sum, DataType::Decimal { scale, .. }) => {
                (DataType::Decimal { width: DataType::MAX_DECIMAL_WIDTH, scale }, Origin::Unknown)
            }
            (AggregateFunction::Sum, DataType::Double) => (DataType::Double, Origin::Unknown),
            (AggregateFunction::Sum, _) => (DataType::HugeInt, Origin::Unknown),
            (_, ty) => (ty, kept),
        };
        let output = self.add_column(&function.to_string(), ty, origin);
        AggregateCall { function, argument, output, ty }
    }

    /// The id that the next new column gets; ids only grow.
    pub fn next_column(&self) -> ColumnId {
        ColumnId(self.columns.len() as u32)
    }

    pub fn name(&self, id: ColumnId) -> &str {
        &self.columns[id.0 as usize].name
    }

    pub fn ty(&self, id: ColumnId) -> DataType {
        self.columns[id.0 as usize].ty
    }

    pub fn origin(&self, id: ColumnId) -> &Origin {
        &self.columns[id.0 as usize].origin
    }

    pub fn expr(&self, id: ColumnId) -> Expr {
        Expr::column(id, self.ty(id))
    }

    /// The stored column behind a column. One that cannot be read is unknown here, and fails when it is scanned.
    pub fn stored(&self, id: ColumnId) -> Option<Arc<Column>> {
        let Origin::Stored(table, position) = self.origin(id) else { return None };
        table.column(*position).ok()
    }

    /// The number that the next shared subplan gets.
    pub fn next_shared(&self) -> usize {
        self.shared.len()
    }

    pub fn shared(&self, id: SharedId) -> &Shared {
        &self.shared[id.0]
    }

    pub fn shared_mut(&mut self, id: SharedId) -> &mut Shared {
        self.shared[id.0].estimate.take();
        &mut self.shared[id.0]
    }

    /// Moves an uncorrelated tree to a shared subplan, and returns a scan of it that has the same columns.
    pub fn share(&mut self, node: Node) -> Node {
        let columns = node.columns();
        self.share_columns(node, columns)
    }

    /// As [`share`](Self::share), but the scan has only these columns.
    pub fn share_columns(&mut self, node: Node, columns: ColumnSet) -> Node {
        let columns = Vec::from_iter(columns);
        let positions = columns.iter().copied().zip(0..).collect();
        Node::scan(ScanSource::Shared(self.add_shared(node, columns)), positions)
    }

    pub fn add_shared(&mut self, node: Node, columns: Vec<ColumnId>) -> SharedId {
        self.shared.push(Shared { node, columns, estimate: OnceLock::new() });
        SharedId(self.shared.len() - 1)
    }

    /// Makes a scan of a shared subplan number its rows. Every such scan gives a row the same number.
    pub fn number_rows(&mut self, reader: &mut Node) -> Expr {
        let mut id = self.add_column("row", DataType::BigInt, Origin::Within(Range::below(MAX_ROWS)));
        if let Node::Scan(scan) = reader {
            id = *scan.row_id.get_or_insert(id);
        }
        self.expr(id)
    }

    /// A second tree with the rows of `node`, and its name for each column. The work is shared where that can be done.
    pub fn fork(&mut self, node: &mut Node) -> Result<(Node, Substitution)> {
        if !matches!(node, Node::Scan(_)) && node.free_columns().is_empty() {
            *node = self.share(node.take());
        }
        self.duplicate(node)
    }

    /// As [`fork`](Self::fork), but a table is read twice, which costs less than storing what was read.
    pub fn reread(&mut self, node: &mut Node) -> Result<(Node, Substitution)> {
        let is_cheap = |node: &Node| matches!(node, Node::Scan(_) | Node::Filter { .. } | Node::Compute { .. });
        if node.descendants().all(is_cheap) { self.duplicate(node) } else { self.fork(node) }
    }

    /// A copy of a tree that defines new columns, and its name for each old one.
    pub fn duplicate(&mut self, node: &Node) -> Result<(Node, Substitution)> {
        self.spend_relations(node.descendants().filter(|node| matches!(node, Node::Scan(_))).count())?;
        self.spend_expression_nodes(node.descendants().flat_map(Node::exprs).flat_map(Expr::nodes).count())?;
        let mut copy = node.clone();
        let mut renaming = Substitution::new();
        copy.for_each_mut(|node| {
            for id in node.defined_mut() {
                let twin = self.twin(*id);
                renaming.insert(std::mem::replace(id, twin), self.expr(twin));
            }
        });
        copy.for_each_mut(|node| node.substitute(&renaming));
        Ok((copy, renaming))
    }

    /// Puts one table in the stead of another that has the same fields, in every tree but the root.
    pub(super) fn replace_table(&mut self, old: &Arc<dyn Table>, new: &Arc<dyn Table>) {
        for column in &mut self.columns {
            if let Origin::Stored(table, _) = &mut column.origin
                && Arc::ptr_eq(table, old)
            {
                *table = new.clone();
            }
        }
        self.pending.retain(|table| !Arc::ptr_eq(table, old));
        self.selectivities = Arc::default();
        self.shared.iter_mut().for_each(|shared| _ = shared.estimate.take());
        let parts = self.recursions.iter_mut().flat_map(Definition::trees_mut);
        self.shared
            .iter_mut()
            .map(|shared| &mut shared.node)
            .chain(parts)
            .for_each(|tree| tree.replace_table(old, new));
    }

    pub fn spend_relations(&mut self, count: usize) -> Result<()> {
        self.relations += count;
        if self.relations > MAX_RELATIONS { Err(exceeded("the number of relations", MAX_RELATIONS)) } else { Ok(()) }
    }

    pub fn spend_expression_nodes(&mut self, count: usize) -> Result<()> {
        self.expression_nodes += count;
        if self.expression_nodes > MAX_EXPRESSION_NODES {
            return Err(exceeded("the number of expression nodes", MAX_EXPRESSION_NODES));
        }
        Ok(())
    }
}
