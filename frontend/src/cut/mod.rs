//! Cuts an optimized plan into operators that can each work on a piece of their input at a time.
//!
//! The engine decides from actual sizes how to feed them. Whatever it runs is an ordinary plan: [layers](Layer) over
//! ordinary small tables, which [`Cut::plan`] puts together.

mod aggregate;
mod bounds;
mod join;
mod operator;
mod passes;
mod window;

use std::collections::HashMap;
use std::sync::Arc;

use yokedb_ir::column::{MAX_ROWS, Table};
use yokedb_ir::{ColumnId, DataType, Expr, Field, pipeline};

pub use self::bounds::may_match;
pub use self::operator::{Blockwise, Grouping, Join, Keyed, Kind, Layer, Operator, Scan, Shared, Sort, Source, Whole};
pub use self::window::{Call, Computed, Folding, Form, Formula, Kept, Method, Stretched};
use crate::limits::with_deep_stack;
use crate::plan::expr::{columns_of, is_constant};
use crate::plan::{self, ColumnSet, Context, Node, Plan, ScanSource, SharedId};

pub struct Cut {
    pub root: Operator,
    /// By the numbers that scans have for them.
    pub shared: HashMap<usize, Shared>,
    context: Context,
}

/// A plan over rows that the engine already has. It reads them as the shared rows of the number `given`.
pub struct Pass {
    pub cut: Cut,
    pub given: usize,
}

/// A table, and the ids by which layers know its columns.
#[derive(Clone)]
pub struct Input {
    pub name: Arc<str>,
    pub table: Arc<dyn Table>,
    pub columns: Arc<[ColumnId]>,
}

/// The root's columns are the plan's fields.
pub fn cut(plan: &Plan) -> Cut {
    with_deep_stack(|| cut_owned(plan.clone()))
}

fn cut_owned(plan: Plan) -> Cut {
    let order = plan.shared_in_order();
    let mut cutter = Cutter { context: plan.context, readers: HashMap::new() };
    let (root, columns) = cutter.as_columns(plan.root, &plan.outputs);
    let root = Operator { columns: columns.clone(), ..cutter.cut(root, &columns.into_iter().collect(), true) };
    let mut shared = HashMap::new();
    for id in order.into_iter().rev() {
        let plan::Shared { node, columns, .. } = cutter.context.shared_mut(id);
        let (node, columns) = (node.take(), columns.clone());
        if let Some(&(readers, ordered)) = cutter.readers.get(&id) {
            let operator = cutter.cut(node, &columns.iter().copied().collect(), ordered);
            shared.insert(id.0, Shared { operator: Operator { columns, ..operator }, readers });
        }
    }
    Cut { root, shared, context: cutter.context }
}

impl Cut {
    pub fn types(&self, columns: &[ColumnId]) -> Vec<DataType> {
        columns.iter().map(|&id| self.context.ty(id)).collect()
    }

    pub fn fields(&self, columns: &[ColumnId]) -> Vec<Field> {
        columns.iter().map(|&id| Field { name: self.context.name(id).to_owned(), ty: self.context.ty(id) }).collect()
    }

    /// Some columns of an input's rows after each layer in turn. A join's layer comes with the table to build.
    pub fn plan(&self, input: &Input, layers: &[(Layer, Option<Input>)], columns: &[ColumnId]) -> Plan {
        let scan = |input: &Input| {
            let source = ScanSource::Table { name: input.name.to_string(), table: input.table.clone() };
            Node::scan(source, input.columns.iter().copied().zip(0..).collect())
        };
        let root = layers.iter().fold(scan(input), |below, (layer, built)| {
            let mut node = Node::clone(&layer.0);
            let inputs = [below].into_iter().chain(built.as_ref().map(scan));
            node.inputs_mut().into_iter().zip(inputs).for_each(|(place, input)| *place = input);
            node
        });
        let outputs = columns.iter().map(|&id| self.context.expr(id)).collect();
        Plan { root, outputs, fields: self.fields(columns), context: self.context.clone() }
    }
}

impl Plan {
    /// The estimated rows of the result. Those of a vast range all count, because finding out that too many pass its
    /// filters would take a whole pass over it.
    pub fn estimated_rows(&self) -> f64 {
        let mut source = &self.root;
        while let Node::Filter { .. } | Node::Compute { .. } | Node::Join(_) = source {
            source = source.inputs()[0];
        }
        match source {
            &Node::Scan(plan::Scan { source: ScanSource::Range { count, .. }, .. }) if count > MAX_ROWS => count as f64,
            _ => with_deep_stack(|| self.context.estimate(&self.root).rows),
        }
    }
}

struct Cutter {
    context: Context,
    /// How many scans read each shared subplan, and whether one observes its order.
    readers: HashMap<SharedId, (usize, bool)>,
}

impl Cutter {
    fn cut(&mut self, mut node: Node, needed: &ColumnSet, ordered: bool) -> Operator {
        let columns: Vec<_> = (needed & &node.columns()).into_iter().collect();
        let kind = match &mut node {
            Node::Scan(scan) => Kind::Scan(self.scan(scan, needed, ordered)),
            Node::Filter { input, predicates } => {
                let input = self.cut(input.take(), &(needed | &columns_of(&*predicates)), ordered);
                Kind::Map { input: input.into(), tests: predicates.clone(), layer: Layer::new(node) }
            }
            Node::Compute { input, columns: computed } => {
                computed.retain(|(id, _)| needed.contains(id));
                let mentioned = columns_of(computed.iter().map(|(_, expr)| expr));
                let input = self.cut(input.take(), &(needed | &mentioned), ordered);
                if computed.is_empty() {
                    return input;
                }
                Kind::Map { input: input.into(), tests: Vec::new(), layer: Layer::new(node) }
            }
            Node::Join(_) => self.join(node, needed, ordered),
            Node::Aggregate(aggregate) => {
                let input = aggregate.input.take();
                self.aggregate(input, (**aggregate).clone())
            }
            Node::Sort(sort) if !sort.drops_rows() && !ordered => return self.cut(sort.input.take(), needed, false),
            Node::Sort(sort) => Kind::Sort(self.sort(sort, needed).into()),
            Node::Window(window) if let Some(number) = window.arrival() => {
                Kind::Numbered { input: self.cut(window.input.take(), needed, true).into(), number }
            }
            Node::Window(window) => {
                let keys: Vec<_> = window.partition.iter().filter(|key| !is_constant(key)).cloned().collect();
                let mentioned = needed | &columns_of(window.exprs());
                let input = self.keyed(window.input.take(), &keys, &mentioned, window.order.is_empty());
                Kind::Whole(Box::new(Whole { input, layer: Layer::new(node) }))
            }
            Node::Union { inputs, columns } => {
                let part = |(input, row): (Node, Vec<Expr>)| {
                    self.cut(input.compute(columns.iter().copied().zip(row).collect()), needed, ordered)
                };
                Kind::Union(std::mem::take(inputs).into_iter().map(part).collect())
            }
        };
        Operator { kind, columns, ordered }
    }

    fn scan(&mut self, scan: &plan::Scan, needed: &ColumnSet, ordered: bool) -> Scan {
        let number = scan.row_id.filter(|id| needed.contains(id));
        let (name, source) = match &scan.source {
            ScanSource::Table { name, table } => (&**name, Source::Table(table.clone())),
            // The filter or the join above a seek stays, so the whole table gives the same answer.
            ScanSource::Index { seek, .. } => (&*seek.name, Source::Table(seek.table.clone())),
            &ScanSource::Range { start, step, count } => ("range", Source::Range { start, step, count }),
            &ScanSource::Shared(id) => {
                let is_ranked = number.is_some() && matches!(self.context.shared(id).node, Node::Sort(_));
                let (readers, is_observed) = self.readers.entry(id).or_default();
                (*readers, *is_observed) = (*readers + 1, *is_observed || ordered || is_ranked);
                ("shared rows", Source::Shared(id.0))
            }
        };
        let columns = scan.columns.iter().copied().filter(|(id, _)| needed.contains(id)).collect();
        Scan { name: name.into(), source, columns, number }
    }

    fn sort(&mut self, sort: &mut plan::Sort, needed: &ColumnSet) -> Sort {
        let ordered = sort.keys.is_empty();
        sort.keys.retain(|key| key.expr.as_literal().is_none());
        let exprs: Vec<_> = sort.keys.iter().map(|key| key.expr.clone()).collect();
        let Keyed { input, keys } = self.keyed(sort.input.take(), &exprs, needed, ordered);
        let keys = sort.keys.iter().zip(keys).map(|(key, column)| pipeline::SortKey {
            column,
            descending: key.descending,
            nulls_first: key.nulls_first,
        });
        let columns = input.columns.iter().map(|&id| self.context.expr(id)).collect();
        Sort { keys: keys.collect(), input, offset: sort.offset, limit: sort.limit, columns }
    }

    fn keyed(&mut self, node: Node, keys: &[Expr], needed: &ColumnSet, ordered: bool) -> Keyed {
        let (node, ids) = self.as_columns(node, keys);
        let input = self.cut(node, &needed.iter().chain(&ids).copied().collect(), ordered);
        Keyed { keys: ids.iter().map(|id| input.columns.partition_point(|other| other < id)).collect(), input }
    }

    /// Computes those of the expressions that are not columns yet.
    fn as_columns(&mut self, node: Node, exprs: &[Expr]) -> (Node, Vec<ColumnId>) {
        let ids: Vec<_> = exprs
            .iter()
            .map(|expr| expr.as_column().unwrap_or_else(|| self.context.column_for("value", expr)))
            .collect();
        let computed = ids.iter().copied().zip(exprs.iter().cloned()).filter(|(_, expr)| expr.as_column().is_none());
        (node.compute(computed.collect()), ids)
    }
}
