//! An aggregate as partial results that are combined, where its calls allow that.

use yokedb_ir::Expr;
use yokedb_ir::pipeline::AggregateCall;
use yokedb_ir::pipeline::AggregateFunction::{Count, Determined, Max, Min, Sum};

use super::{Cutter, Grouping, Kind, Layer, Whole};
use crate::plan::expr::{bigint, case, cast, coalesce, columns_of, is_constant, is_null, mentions};
use crate::plan::{Aggregate, ColumnSet, Node};

impl Cutter {
    pub(super) fn aggregate(&mut self, input: Node, aggregate: Aggregate) -> Kind {
        let (keys, calls) = (aggregate.keys.clone(), aggregate.calls.clone());
        let node = Node::Aggregate(Box::new(aggregate));
        let (mentioned, columns) = (columns_of(node.exprs()), node.defined());
        let outputs: ColumnSet = calls.iter().map(|call| call.output).collect();
        if !calls.iter().all(|call| combines(call) && !mentions(&call.argument, &outputs)) {
            let keys: Vec<Expr> = keys.into_iter().map(|(_, key)| key).filter(|key| !is_constant(key)).collect();
            let input = self.keyed(input, &keys, &mentioned, false);
            return Kind::Whole(Box::new(Whole { input, layer: Layer::new(node) }));
        }
        let input = self.cut(input, &mentioned, false);
        let context = &mut self.context;
        let partials: Vec<_> = columns.iter().map(|&id| context.twin(id)).collect();
        let mut counts = Vec::new();
        let combined = calls.iter().zip(&partials[keys.len()..]).map(|(call, &partial)| {
            let argument = context.expr(partial);
            if call.function != Count {
                return AggregateCall { argument, ..call.clone() };
            }
            let sum = context.add_call(Sum, argument);
            counts.push((call.output, coalesce(cast(context.expr(sum.output), call.ty), bigint(0))));
            sum
        });
        let combined = combined.collect();
        let combined_keys =
            keys.iter().zip(&partials).map(|((id, _), &partial)| (*id, context.expr(partial))).collect();
        let mut combine = vec![Layer::new(Node::unit().aggregate(combined_keys, combined))];
        combine.extend((!counts.is_empty()).then(|| Layer::new(Node::unit().compute(counts))));
        let singles = keys.iter().cloned().chain(calls.iter().map(|call| (call.output, of_one_row(call))));
        Kind::Grouping(Box::new(Grouping {
            input,
            partial: Layer::new(node),
            singles: Layer::new(Node::unit().compute(singles.collect())),
            columns,
            keys: keys.len(),
            combine,
            partials,
        }))
    }
}

/// The result of a call that [`combines`], for a group of one row.
fn of_one_row(call: &AggregateCall) -> Expr {
    match call.function {
        Count => case(vec![(is_null(call.argument.clone()), bigint(0))], bigint(1)),
        _ => cast(call.argument.clone(), call.ty),
    }
}

/// Whether its results for parts of a group give that for the whole.
pub(super) fn combines(call: &AggregateCall) -> bool {
    matches!(call.function, Count | Sum | Min | Max | Determined)
}
