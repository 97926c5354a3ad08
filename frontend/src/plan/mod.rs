//! Logical plans: trees of relational operators over columns that keep their ids.

mod context;
pub(crate) mod dependency;
pub(crate) mod estimate;
pub(crate) mod expr;
pub(crate) mod inequality;
mod node;
mod nulls;
mod print;
mod recursion;
mod safety;
mod selectivity;
mod verify;
mod window;

use std::sync::Arc;

use yokedb_ir::column::Table;
use yokedb_ir::{Cancel, Expr, Field, Result};

pub(crate) use context::{Context, Origin, Shared, SharedId};
pub(crate) use expr::{ColumnSet, Substitution};
pub(crate) use node::{Aggregate, Join, JoinKind, Node, Scan, ScanSource, Sort, SortKey};
pub(crate) use nulls::{is_strict, rejects_nulls};
pub use recursion::Recursion;
pub(crate) use recursion::{Definition, Part};
pub(crate) use safety::{arithmetic_symbol, exact_scale};
pub(crate) use window::Window;

/// A bound query. Its `Display` is the `plan` stage of `EXPLAIN`.
#[derive(Clone, Debug)]
pub struct Plan {
    pub(crate) root: Node,
    /// One for each field.
    pub(crate) outputs: Vec<Expr>,
    pub(crate) fields: Vec<Field>,
    pub(crate) context: Context,
}

impl Plan {
    /// A plan of the named expressions, without what they do not need.
    pub(crate) fn new(root: Node, columns: Vec<(String, Expr)>, context: Context) -> Self {
        let (fields, outputs) = columns.into_iter().map(|(name, expr)| (Field { name, ty: expr.ty }, expr)).unzip();
        let mut plan = Self { root, outputs, fields, context };
        crate::optimize::prune(&mut plan);
        plan
    }

    /// The result's columns.
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// The table and a position in it for each field, if the result is just all its rows, in order.
    pub fn as_table_columns(&self) -> Option<(Arc<dyn Table>, Vec<usize>)> {
        let Node::Scan(Scan { source: ScanSource::Table { table, .. }, columns, .. }) = &self.root else { return None };
        let positions: std::collections::HashMap<_, _> = columns.iter().copied().collect();
        let positions = self.outputs.iter().map(|output| positions.get(&output.as_column()?).copied());
        Some((table.clone(), positions.collect::<Option<_>>()?))
    }

    /// The columns that each scan of a table reads, so that the caller can load them together before optimizing.
    pub fn scans(&self) -> Vec<(Arc<dyn Table>, Vec<usize>)> {
        let scans = self.trees().into_iter().flat_map(Node::descendants).filter_map(|node| match node {
            Node::Scan(Scan { source: ScanSource::Table { table, .. }, columns, .. }) => {
                Some((table.clone(), columns.iter().map(|&(_, position)| position).collect()))
            }
            _ => None,
        });
        scans.collect()
    }

    /// The shared subplans that the result depends on, each after those that it reads.
    pub(crate) fn shared_in_order(&self) -> Vec<SharedId> {
        fn visit(node: &Node, context: &Context, order: &mut Vec<SharedId>) {
            for id in node.descendants().filter_map(Node::shared_input) {
                if !order.contains(&id) {
                    visit(&context.shared(id).node, context, order);
                    order.push(id);
                }
            }
        }
        let mut order = Vec::new();
        visit(&self.root, &self.context, &mut order);
        order
    }

    /// Every shared subplan, then the root.
    pub(crate) fn trees(&self) -> Vec<&Node> {
        self.shared_in_order().into_iter().map(|id| &self.context.shared(id).node).chain([&self.root]).collect()
    }

    /// Rewrites every shared subplan, then the root. A rewrite keeps its tree's rows and columns.
    pub(crate) fn rewrite(&mut self, mut rewrite: impl FnMut(&mut Node, &mut Context) -> Result<()>) -> Result<()> {
        for id in self.shared_in_order() {
            let mut node = self.context.shared_mut(id).node.take();
            rewrite(&mut node, &mut self.context)?;
            self.context.shared_mut(id).node = node;
        }
        rewrite(&mut self.root, &mut self.context)
    }

    /// Applies a rule to every node, inputs first.
    pub(crate) fn rewrite_nodes(&mut self, rule: fn(&mut Node, &mut Context) -> Result<()>) -> Result<()> {
        let cancel = Cancel::current();
        self.rewrite(|tree, context| tree.transform_up(&mut |node| cancel.check().and_then(|()| rule(node, context))))
    }
}
