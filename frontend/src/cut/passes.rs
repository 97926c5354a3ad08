//! An aggregate of groups that are too large to be seen whole, as several passes over their rows.
//!
//! A call that uses another's result reads the rows again, joined to that result. A quantile sorts them, and a mode
//! counts each value first. Each pass gives a row for each group, and the last step joins those.

use std::collections::HashMap;

use yokedb_ir::pipeline::AggregateFunction::{self, Count, Max, Min};
use yokedb_ir::pipeline::{AggregateCall, Quantile};
use yokedb_ir::{ColumnId, Comparison, DataType, Error, Expr, Result, Value};

use super::aggregate::combines;
use super::{Cut, Pass, Whole, cut_owned};
use crate::bind::call;
use crate::limits::with_deep_stack;
use crate::plan::expr::{bigint, boolean, cast, compare, double, is_not_null, same_values, substituted, when};
use crate::plan::{Aggregate, Context, JoinKind, Node, Plan, ScanSource, SharedId, SortKey, Substitution};

impl Cut {
    /// Gives these columns of an aggregate's groups. It is given `rows` rows of the input.
    pub fn in_passes(&self, whole: &Whole, columns: &[ColumnId], rows: u64) -> Result<Pass> {
        let Node::Aggregate(aggregate) = &*whole.layer.0 else {
            return Err(Error::internal("groups have no aggregate"));
        };
        let mut context = self.context.clone();
        let stand_in = Node::scan(ScanSource::Range { start: 0, step: 1, count: rows }, Vec::new());
        let given = context.add_shared(stand_in, whole.input.input.columns.clone());
        let mut passes = Passes { context, given, aggregate, results: Vec::new(), sorted: HashMap::new() };
        passes.add_all()?;
        let (root, names) = passes.joined();
        let outputs = columns.iter().map(|id| names[id].clone()).collect();
        let plan = Plan { root, outputs, fields: self.fields(columns), context: passes.context };
        Ok(Pass { cut: with_deep_stack(|| cut_owned(plan)), given: given.0 })
    }
}

struct Passes<'a> {
    context: Context,
    given: SharedId,
    aggregate: &'a Aggregate,
    /// For each pass so far: its groups, with their keys first, and the calls whose outputs follow.
    results: Vec<(SharedId, Vec<ColumnId>)>,
    /// For an argument of quantiles: the keys and its values, in order.
    sorted: HashMap<Expr, SharedId>,
}

impl Passes<'_> {
    fn add_all(&mut self) -> Result<()> {
        let (mut waiting, ranked): (Vec<_>, Vec<_>) = self.aggregate.calls.iter().partition(|call| combines(call));
        // The first pass lists every group, even if it has no call.
        while self.results.is_empty() || !waiting.is_empty() {
            let unknown: Vec<_> = waiting.iter().map(|call| call.output).collect();
            let ready = waiting.extract_if(.., |call| !call.argument.columns().any(|id| unknown.contains(&id)));
            self.add_level(&ready.collect::<Vec<_>>());
        }
        for call in ranked {
            match call.function {
                AggregateFunction::Quantile { quantile, descending } => {
                    self.add_quantile(call, quantile, descending)?
                }
                AggregateFunction::Mode { descending } => self.add_mode(call, descending),
                function => return Err(Error::internal(format!("`{function}` has no passes"))),
            }
        }
        Ok(())
    }

    fn add_level(&mut self, calls: &[&AggregateCall]) {
        let (rows, keys, mut names) = self.rows();
        let rows = self.join_results(rows, &keys, 0, &mut names);
        let own = calls.iter().map(|call| self.context.add_call(call.function, substituted(&call.argument, &names)));
        let mut own: Vec<_> = own.collect();
        if own.is_empty() {
            own.push(self.context.add_call(Count, boolean(true)));
        }
        let outputs = own.iter().map(|call| call.output).zip(calls.iter().map(|call| call.output)).collect();
        self.add_result(rows, &keys, own, outputs);
    }

    fn add_mode(&mut self, call: &AggregateCall, descending: bool) {
        let (rows, mut keys, names) = self.rows();
        let value = substituted(&call.argument, &names);
        keys.push(value.clone());
        let count = self.context.add_call(Count, boolean(true));
        let frequency = self.context.expr(count.output);
        let (counted, mut keys) = self.grouped(rows.filter([is_not_null(value)]), &keys, vec![count]);
        let value = keys.remove(keys.len() - 1);
        let most = self.context.add_call(Max, frequency.clone());
        let candidate = when(compare(Comparison::Eq, frequency, self.context.expr(most.output)), value);
        let first = self.context.add_call(if descending { Max } else { Min }, candidate);
        let outputs = vec![(first.output, call.output)];
        self.add_result(counted, &keys, vec![most, first], outputs);
    }

    fn add_quantile(&mut self, of: &AggregateCall, quantile: Quantile, descending: bool) -> Result<()> {
        let sorted = self.sorted_values(&of.argument);
        let mut numbered = || {
            let (mut rows, mut keys) = self.scan(sorted);
            (self.context.number_rows(&mut rows), keys.remove(keys.len() - 1), keys, rows)
        };
        let ((number, value, keys, rows), (counted_number, _, counted_keys, counted)) = (numbered(), numbered());
        let calls = vec![self.context.add_call(Min, counted_number), self.context.add_call(Count, boolean(true))];
        let [first, count] = [0, 1].map(|at| self.context.expr(calls[at].output));
        let (groups, _) = self.grouped(counted, &counted_keys, calls);

        let last = call("-", vec![count.clone(), bigint(1)])?;
        let rounded = |rounding, bits| {
            call(rounding, vec![call("*", vec![cast(last.clone(), DataType::Double), double(f64::from_bits(bits))])?])
        };
        let rank = match quantile {
            Quantile::Below { fraction_bits } => rounded("floor", fraction_bits)?,
            Quantile::Above { fraction_bits } => rounded("ceil", fraction_bits)?,
            Quantile::Covering { parts } => {
                // Division truncates, so a share of none gives the first value too.
                let huge = |number: u64| Expr::literal(Value::Int(number.into()), DataType::HugeInt);
                let covered = call("*", vec![cast(count, DataType::HugeInt), huge(parts)])?;
                call("//", vec![call("-", vec![covered, huge(1)])?, huge(Quantile::WHOLE)])?
            }
        };
        let rank = cast(rank, DataType::BigInt);
        let wanted = call("+", vec![first, if descending { call("-", vec![last, rank])? } else { rank }])?;
        let position = self.context.column_for("position", &wanted);
        let found = compare(Comparison::Eq, number, self.context.expr(position));
        let rows = rows.join(JoinKind::Semi, groups.compute(vec![(position, wanted)]), vec![found]);
        let only = self.context.add_call(Min, value);
        let outputs = vec![(only.output, of.output)];
        self.add_result(rows, &keys, vec![only], outputs);
        Ok(())
    }

    fn sorted_values(&mut self, argument: &Expr) -> SharedId {
        if let Some(&sorted) = self.sorted.get(argument) {
            return sorted;
        }
        let (rows, mut keys, names) = self.rows();
        let value = substituted(argument, &names);
        keys.push(value.clone());
        let columns: Vec<_> = keys.into_iter().map(|key| (self.context.column_for("key", &key), key)).collect();
        let ids: Vec<_> = columns.iter().map(|&(id, _)| id).collect();
        let order = ids.iter().map(|&id| SortKey::ascending(self.context.expr(id))).collect();
        let sorted =
            self.context.add_shared(rows.filter([is_not_null(value)]).compute(columns).sort(order, 0, None), ids);
        *self.sorted.entry(argument.clone()).or_insert(sorted)
    }

    /// All the results, and the names there of the aggregate's keys and outputs.
    fn joined(&mut self) -> (Node, Substitution) {
        let (first, outputs) = self.results[0].clone();
        let (groups, columns) = self.scan(first);
        let keys = columns[..self.aggregate.keys.len()].to_vec();
        let mut names = self.aggregate.keys.iter().map(|&(id, _)| id).chain(outputs).zip(columns).collect();
        (self.join_results(groups, &keys, 1, &mut names), names)
    }

    /// Gives rows the results of the passes from `first` on. A group with no values is missing from a ranking's.
    fn join_results(&mut self, mut rows: Node, keys: &[Expr], first: usize, names: &mut Substitution) -> Node {
        for index in first..self.results.len() {
            let (result, outputs) = self.results[index].clone();
            let (groups, mut columns) = self.scan(result);
            names.extend(outputs.into_iter().zip(columns.split_off(keys.len())));
            rows = rows.join(JoinKind::Left, groups, same_values(keys, &columns));
        }
        rows
    }

    /// `outputs` pairs some of the calls' outputs with those of the aggregate that they stand for.
    fn add_result(&mut self, rows: Node, keys: &[Expr], calls: Vec<AggregateCall>, outputs: Vec<(ColumnId, ColumnId)>) {
        let (groups, keys) = self.grouped(rows, keys, calls);
        let columns = keys.iter().filter_map(Expr::as_column).chain(outputs.iter().map(|&(own, _)| own)).collect();
        let result = self.context.add_shared(groups, columns);
        self.results.push((result, outputs.into_iter().map(|(_, output)| output).collect()));
    }

    /// The groups, and their keys.
    fn grouped(&mut self, rows: Node, keys: &[Expr], calls: Vec<AggregateCall>) -> (Node, Vec<Expr>) {
        let keys: Vec<_> = keys.iter().map(|key| (self.context.column_for("key", key), key.clone())).collect();
        let columns = keys.iter().map(|&(id, _)| self.context.expr(id)).collect();
        (rows.aggregate(keys, calls), columns)
    }

    /// The aggregate's input and keys, under new names.
    fn rows(&mut self) -> (Node, Vec<Expr>, Substitution) {
        let (rows, columns) = self.scan(self.given);
        let names = self.context.shared(self.given).columns.iter().copied().zip(columns).collect();
        (rows, self.aggregate.keys.iter().map(|(_, key)| substituted(key, &names)).collect(), names)
    }

    fn scan(&mut self, id: SharedId) -> (Node, Vec<Expr>) {
        let ids: Vec<_> = self.context.shared(id).columns.clone().into_iter().map(|id| self.context.twin(id)).collect();
        let columns = ids.iter().map(|&id| self.context.expr(id)).collect();
        (Node::scan(ScanSource::Shared(id), ids.into_iter().zip(0..).collect()), columns)
    }
}
