//! Gathers the primitive calls of window functions, in a layer for each sort, and plans them.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use yokedb_ir::pipeline::{Marked, Variable, WindowCall, WindowFunction};
use yokedb_ir::{ColumnId, DataType, Expr, Result};

use super::Frame;
use crate::bind::term::Term;
use crate::plan::expr::{is_constant, substitute};
use crate::plan::{Context, Node, Origin, SortKey, Substitution, Window};

#[derive(Default)]
pub(in crate::bind) struct Layers {
    /// What the query wrote is computed once, below all the layers, which mention only these columns of it.
    inputs: Vec<(ColumnId, Expr)>,
    known_inputs: HashMap<Expr, ColumnId>,
    /// The inputs' columns and the calls' outputs.
    own: HashSet<ColumnId>,
    /// The rising numbers that may be dropped, and those that may not.
    arrivals: [Option<ColumnId>; 2],
    layers: Vec<Layer>,
}

#[derive(Default)]
struct Layer {
    partition: Vec<Expr>,
    order: Vec<SortKey>,
    calls: Vec<WindowCall>,
    known: HashMap<(WindowFunction, Vec<Expr>, Vec<Expr>), ColumnId>,
}

/// Adds calls to the layer of one partitioning and order.
pub(in crate::bind) struct Sheet<'a> {
    state: RefCell<(&'a mut Layers, &'a mut Context)>,
    layer: usize,
    /// The layer may be sorted by more keys than these.
    pub order: Vec<SortKey>,
}

impl Layers {
    /// Orders share a sort if one begins with the other. No order at all is that of the input, so it shares none.
    pub fn sheet<'a>(&'a mut self, partition: &[Expr], order: &[SortKey], context: &'a mut Context) -> Sheet<'a> {
        let (mut partition, mut order) = (partition.to_vec(), order.to_vec());
        partition.iter_mut().chain(order.iter_mut().map(|key| &mut key.expr)).for_each(|key| self.store(key, context));
        partition.sort_by_key(Expr::as_column);
        partition.dedup();
        let fits = |layer: &Layer| {
            layer.partition == partition
                && (layer.order.starts_with(&order) || order.starts_with(&layer.order))
                && (!partition.is_empty() || layer.order.is_empty() == order.is_empty())
        };
        let layer = self.layers.iter().position(fits).unwrap_or(self.layers.len());
        if layer == self.layers.len() {
            self.layers.push(Layer { partition, ..Layer::default() });
        }
        if self.layers[layer].order.len() < order.len() {
            self.layers[layer].order.clone_from(&order);
        }
        Sheet { state: RefCell::new((self, context)), layer, order }
    }

    /// A column that [rises](WindowFunction::Arrival) from each row of the input to the next.
    pub fn arrival(&mut self, required: bool, context: &mut Context) -> Expr {
        let new = || context.add_column("arrival", DataType::BigInt, Origin::Unknown);
        Expr::column(*self.arrivals[usize::from(required)].get_or_insert_with(new), DataType::BigInt)
    }

    pub fn inputs_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        self.inputs.iter_mut().map(|(_, expr)| expr)
    }

    /// The sorts that it will take.
    pub fn len(&self) -> usize {
        self.layers.len()
    }

    /// Each layer is partitioned by the keys too, which become columns.
    pub fn plan(mut self, mut node: Node, keys: Vec<&mut Expr>, context: &mut Context) -> Node {
        for (required, output) in [false, true].into_iter().zip(self.arrivals) {
            let Some(output) = output else { continue };
            let (function, (values, arguments)) = (WindowFunction::Arrival { required }, Default::default());
            let calls = vec![WindowCall { function, values, arguments, output, ty: DataType::BigInt }];
            node = Node::Window(Box::new(Window { input: node, partition: Vec::new(), order: Vec::new(), calls }));
        }
        if self.layers.is_empty() {
            return node;
        }
        // The inputs may have been rewritten since they were stored.
        self.known_inputs = self.inputs.iter().map(|(id, expr)| (expr.clone(), *id)).collect();
        let mut keys = keys;
        keys.iter_mut().for_each(|key| self.store(key, context));
        let (copies, computed): (Vec<_>, Vec<_>) = self.inputs.into_iter().partition(|it| it.1.as_column().is_some());
        let originals: Substitution = copies.iter().cloned().collect();
        keys.iter_mut().for_each(|key| substitute(key, &originals));

        self.layers.sort_by_key(|layer| !layer.partition.is_empty() || !layer.order.is_empty());
        let stack = |input, Layer { partition, order, calls, .. }| {
            let partition = keys.iter().map(|key| (**key).clone()).chain(partition).collect();
            let mut node = Node::Window(Box::new(Window { input, partition, order, calls }));
            node.substitute(&originals);
            node
        };
        self.layers.into_iter().fold(node.compute(computed), stack).compute(copies)
    }

    /// Replaces the largest parts that are neither constant nor made from this one's columns by inputs.
    fn store(&mut self, expr: &mut Expr, context: &mut Context) {
        if expr.columns().any(|id| self.own.contains(&id)) {
            expr.children_mut().into_iter().for_each(|child| self.store(child, context));
        } else if !is_constant(expr) {
            let id = *self.known_inputs.entry(expr.clone()).or_insert_with(|| {
                let id = context.column_for("input", expr);
                self.inputs.push((id, expr.clone()));
                id
            });
            self.own.insert(id);
            *expr = Expr { span: expr.span, ..context.expr(id) };
        }
    }
}

impl Sheet<'_> {
    /// The output of a call; equal calls share one.
    pub fn call(&self, function: WindowFunction, values: &[Term], arguments: &[Term]) -> Term {
        Term(self.try_call(function, values, arguments))
    }

    fn try_call(&self, function: WindowFunction, values: &[Term], arguments: &[Term]) -> Result<Expr> {
        let (layers, context) = &mut *self.state.borrow_mut();
        let (mut values, mut arguments) = (Term::all(values.iter().cloned())?, Term::all(arguments.iter().cloned())?);
        values.iter_mut().chain(&mut arguments).for_each(|expr| layers.store(expr, context));
        let (layer, ty) = (&mut layers.layers[self.layer], function.result_type(&values, &arguments));
        let output = *layer.known.entry((function.clone(), values.clone(), arguments.clone())).or_insert_with(|| {
            let output = context.add_column("w", ty, Origin::Unknown);
            layer.calls.push(WindowCall { function, values, arguments, output, ty });
            output
        });
        layers.own.insert(output);
        Ok(context.expr(output))
    }

    /// Has something that the query wrote computed before the sort, so that what is made from it need not be.
    pub fn stored(&self, term: impl Into<Term>) -> Term {
        let (layers, context) = &mut *self.state.borrow_mut();
        let mut term = term.into();
        term.0.iter_mut().for_each(|expr| layers.store(expr, context));
        term
    }

    /// A column for a term, which is then cheap to repeat.
    pub fn named(&self, term: Term) -> Term {
        match &term.0 {
            Ok(expr) if expr.children().is_empty() => term,
            _ => self.call(WindowFunction::Value, &[], &[term]),
        }
    }

    /// The rank of a row that has so many before it in the window's order.
    pub fn rank(&self, before: Term) -> Term {
        let rank = before + 1;
        if self.order.is_empty() { rank } else { self.call(WindowFunction::Rank, &[], &[rank]) }
    }

    pub fn require(&self, condition: Term, message: &'static str, value: &Term) -> Term {
        self.call(WindowFunction::Require(message), &[], &[condition, value.clone()])
    }

    pub fn position(&self) -> Term {
        self.call(WindowFunction::Position, &[], &[])
    }

    pub fn variable(&self, variable: Variable) -> Term {
        self.call(WindowFunction::Variable(variable), &[], &[])
    }

    /// The least number below `count` for which a condition is true, as it is for all greater ones; or else `count`.
    /// The condition reads only the rows of the frame.
    pub fn bisect(&self, frame: &Frame, count: Term, condition: impl FnOnce(Term) -> Term) -> Term {
        self.call(WindowFunction::Bisect, &[condition(self.variable(Variable::Index))], &frame.with_spans([count]))
    }

    pub fn fetch(&self, value: &Term, position: Term) -> Term {
        self.call(WindowFunction::Fetch, std::slice::from_ref(value), &[position])
    }

    /// The rows before a position in which the condition is true.
    pub fn count_before(&self, condition: &Term, position: Term) -> Term {
        self.among(WindowFunction::CountBefore, condition, position)
    }

    /// The inverse of [`count_before`](Self::count_before).
    pub fn locate(&self, condition: &Term, count: Term) -> Term {
        self.among(WindowFunction::Locate, condition, count)
    }

    fn among(&self, function: fn(Marked) -> WindowFunction, condition: &Term, argument: Term) -> Term {
        match condition.is_true() {
            true => argument,
            false => self.call(function(Marked::Where), std::slice::from_ref(condition), &[argument]),
        }
    }

    /// Numbers the runs of rows that agree on the partition and on so many keys. Gives that of the row at a position.
    pub fn run(&self, keys: usize, position: Term) -> Term {
        self.call(WindowFunction::CountBefore(Marked::Runs(keys)), &[], &[position + 1]) - 1
    }

    /// Where the run with this number starts.
    pub fn start_of(&self, keys: usize, run: Term) -> Term {
        self.call(WindowFunction::Locate(Marked::Runs(keys)), &[], &[run])
    }

    pub fn is_partitioned(&self) -> bool {
        !self.state.borrow().0.layers[self.layer].partition.is_empty()
    }

    pub fn partition(&self) -> [Term; 2] {
        self.own_run(0)
    }

    pub fn peers(&self) -> [Term; 2] {
        self.own_run(self.order.len())
    }

    fn own_run(&self, keys: usize) -> [Term; 2] {
        let run = self.run(keys, self.position());
        [self.start_of(keys, run.clone()), self.start_of(keys, run + 1)]
    }
}
