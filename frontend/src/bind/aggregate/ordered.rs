//! Aggregates that depend on an order of the rows, or that sort them to count equal values.

use yokedb_ir::pipeline::AggregateFunction::{self, Determined, Max, Min};
use yokedb_ir::pipeline::Variable;
use yokedb_ir::{DataType, Result, Value};

use super::writer::Writer;
use super::{Aggregate, Constant, Inputs};
use crate::bind::term::Term;
use crate::bind::window::Frame;
use crate::plan::SortKey;
use crate::plan::expr::null;

/// Up to this many keys, a group's first row is found with a pass for each. With more, the rows are sorted.
const MAX_NARROWED_KEYS: usize = 4;

/// Which to take of the rows that tie on every key.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Tie {
    First,
    Last,
    /// The first, unless that costs much.
    Any,
}

impl Inputs {
    /// `None` if the aggregate is not one of these, or does not take such arguments.
    pub(super) fn ordered_formula(&self, writer: &Writer, arguments: &[Term]) -> Option<Term> {
        let (passes, order) = (self.filter.as_ref().map_or(true.into(), Term::from), &self.order[..]);
        let result = match (self.aggregate, arguments) {
            (Aggregate::First, [x]) => writer.first(x, &passes, order, Tie::First),
            (Aggregate::Last, [x]) => {
                let reversed = |key: &SortKey| SortKey {
                    descending: !key.descending,
                    nulls_first: !key.nulls_first,
                    ..key.clone()
                };
                writer.first(x, &passes, &order.iter().map(reversed).collect::<Vec<_>>(), Tie::Last)
            }
            (Aggregate::AnyValue, [x]) => writer.first(x, &x.exists(), order, Tie::Any),
            (Aggregate::Extreme(function), [x]) => self.best(writer, function, [x, x], x.exists()),
            (Aggregate::ArgExtreme(function, needed), [x, by]) => {
                let takes = arguments[2 - needed..].iter().map(Term::exists).reduce(|a, b| a.and(b));
                self.best(writer, function, [x, by], takes.unwrap_or(passes))
            }
            (Aggregate::StringAgg, [x]) => match &self.constant {
                Constant::Separator(Value::Text(separator)) => {
                    writer.joined(&x.cast(DataType::Varchar), separator, order, None)
                }
                Constant::Separator(_) => writer.joined(&null(DataType::Varchar).into(), "", &[], None),
                _ => writer.joined(&x.cast(DataType::Varchar), ",", order, None),
            },
            (Aggregate::List, [x]) => writer.joined(&x.apply("list_value").only_if(passes), "", order, None),
            (Aggregate::Mode, [x]) if let Writer::Frames(distinct) = writer => self.mode_over(distinct, x),
            (Aggregate::Entropy, [x]) if let Writer::Frames(distinct) = writer => {
                let rows = self.frequency_over(distinct).only_if(x.exists());
                let (size, weigh) = (writer.sum(&rows).double(), |rows: Term| rows.apply("log2") * rows);
                Ok(((weigh(size.clone()) - writer.sum(&weigh(rows.double()))) / size).or_else(0.0))
            }
            (Aggregate::Mode, [x]) if order.is_empty() || order[0].expr == self.arguments[0] => {
                let descending = order.first().is_some_and(|key| key.descending);
                Ok(writer.primitive(AggregateFunction::Mode { descending }, x, |_| x.clone()))
            }
            (Aggregate::Mode, [x]) => writer.frequency(x).0.and_then(|expr| {
                let keys = [&[SortKey { expr, descending: true, nulls_first: false }], order].concat();
                writer.first(x, &x.exists(), &keys, Tie::Any)
            }),
            (Aggregate::Entropy, [x]) => {
                let size =
                    writer.beside_rows(&[SortKey::ascending(self.arguments[0].clone())], |it| it.count(&x.exists()));
                let surprise = (size.double() / writer.frequency(x).double()).only_if(x.exists()).apply("log2");
                Ok(writer.mean(&surprise).or_else(0.0))
            }
            _ => return None,
        };
        Some(result.unwrap_or_else(|error| Term(Err(error))))
    }

    /// `x` in the row where `by` is least or greatest, or a list of it in the first few such rows.
    fn best(&self, writer: &Writer, function: AggregateFunction, [x, by]: [&Term; 2], takes: Term) -> Result<Term> {
        let by = SortKey { expr: by.0.clone()?, descending: function == Max, nulls_first: false };
        let keys = [&[by], &self.order[..]].concat();
        let Constant::Length(length) = self.constant else { return writer.first(x, &takes, &keys, Tie::Any) };
        writer.joined(&x.apply("list_value").only_if(&takes), "", &keys, Some(length))
    }

    /// The frame has one row for each value.
    fn mode_over(&self, distinct: &Frame, x: &Term) -> Result<Term> {
        let mut keys = vec![SortKey { expr: self.frequency_over(distinct).0?, descending: true, nulls_first: false }];
        if self.order.first().is_some_and(|key| key.expr != self.arguments[0]) {
            let first = distinct.first_alike(x, &self.order);
            for key in &self.order {
                keys.push(SortKey { expr: distinct.sheet.fetch(&(&key.expr).into(), first.clone()).0?, ..*key });
            }
        }
        let descending = self.order.first().is_some_and(|key| key.descending && key.expr == self.arguments[0]);
        keys.push(SortKey { descending, ..SortKey::ascending(x.0.clone()?) });
        Ok(distinct.sheet.fetch(x, distinct.first(&x.exists(), &keys)))
    }

    /// How many rows a row of a tally stands for.
    fn frequency_over(&self, distinct: &Frame) -> Term {
        if self.distinct { 1.into() } else { distinct.sheet.variable(Variable::Frequency) }
    }
}

impl Writer<'_, '_> {
    /// `x` in the first of the rows where the condition is true.
    fn first(&self, x: &Term, condition: &Term, keys: &[SortKey], tie: Tie) -> Result<Term> {
        let arrival =
            SortKey { expr: self.arrival(tie != Tie::Any).0?, descending: tie == Tie::Last, nulls_first: false };
        let all_keys = [keys, std::slice::from_ref(&arrival)].concat();
        if let Self::Frames(frame) = self {
            return Ok(frame.sheet.fetch(x, frame.first(condition, if tie == Tie::Last { &all_keys } else { keys })));
        }
        if keys.len() > MAX_NARROWED_KEYS {
            return Ok(self.in_order(&all_keys, |group| group.sheet.fetch(x, group.first(condition, &[]))));
        }
        // Each key's extreme is taken among the rows that tie on the keys before it.
        let mut ties = condition.clone();
        let mut narrow = |value: Term, descending: bool| {
            let extreme = self.extreme(if descending { Max } else { Min }, &value.only_if(&ties));
            ties = ties.and(value.same(extreme));
        };
        for key in keys {
            if key.nulls_first {
                narrow(Term::from(&key.expr).exists(), false);
            }
            narrow(Term::from(&key.expr), key.descending);
        }
        let number = Term::from(arrival.expr);
        let is_first = number.eq(self.extreme(if arrival.descending { Max } else { Min }, &number.only_if(&ties)));
        Ok(match tie {
            Tie::Any => self.extreme(Min, &x.only_if(ties.and(is_first))),
            Tie::First | Tie::Last => self.primitive(Determined, &x.only_if(is_first), |_| x.clone()),
        })
    }

    /// The first so many texts or lists that are not NULL, end to end.
    fn joined(&self, text: &Term, separator: &str, order: &[SortKey], most: Option<i64>) -> Result<Term> {
        if let Self::Frames(frame) = self {
            return Ok(frame.concatenate(text, separator, order, most));
        }
        let order = [order, &[SortKey::ascending(self.arrival(true).0?)]].concat();
        Ok(self.in_order(&order, |group| group.concatenate(text, separator, &[], most)))
    }

    /// How many rows of a row's group have its value.
    fn frequency(&self, x: &Term) -> Term {
        let Ok(key) = x.0.clone() else { return x.clone() };
        self.beside_rows(&[SortKey::ascending(key)], |group| {
            let [start, end] = group.sheet.peers();
            end - start
        })
    }
}
