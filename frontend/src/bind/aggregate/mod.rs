//! SQL's aggregate functions, each written once in a few primitives that both groups and frames have.

mod mean;
mod ordered;
mod quantile;
mod statistics;
mod table;
mod writer;

pub use table::aggregate_names;
pub(super) use table::{Aggregate, find, is_ordered_set, names};
use yokedb_ir::pipeline::Fold;
use yokedb_ir::{DataType, Error, Expr, Result, Value};

use super::Binder;
use super::call::Call;
use super::grouping::Aggregates;
use super::term::Term;
use super::window::Frame;
use crate::plan::expr::{and, boolean, coalesce, when};
use crate::plan::{Context, SortKey};
use quantile::Fractions;
use writer::Writer;

/// A call whose parts are bound.
pub(super) struct Inputs {
    name: String,
    aggregate: Aggregate,
    /// Those that vary from row to row.
    arguments: Vec<Expr>,
    constant: Constant,
    filter: Option<Expr>,
    /// Empty unless the result depends on it.
    order: Vec<SortKey>,
    distinct: bool,
    /// The arguments are the fields of a row, and then `true`.
    is_row: bool,
}

/// The last argument, for functions where that is a constant.
enum Constant {
    None,
    Separator(Value),
    /// The result is a list of up to so many.
    Length(i64),
    Fractions(Fractions),
}

impl Binder<'_> {
    /// An expression over the outputs of primitive calls, which are added to the current SELECT's.
    pub(super) fn aggregate(&mut self, aggregate: Aggregate, call: &Call) -> Result<Expr> {
        let having_keys = self.frame.having_keys.take();
        let inputs = self.aggregate_inputs(aggregate, call)?;
        self.frame.having_keys = having_keys;
        inputs.exprs().try_for_each(|input| self.forbid_aggregates(input, "another aggregate"))?;
        // It belongs to the innermost query whose columns it mentions.
        let newest = inputs.exprs().flat_map(Expr::columns).max();
        let mut frames = std::iter::once(&mut self.frame).chain(self.outer_frames.iter_mut().rev());
        let owner = frames.find(|frame| newest.is_none_or(|id| id >= frame.first_column));
        let aggregates = &mut owner.ok_or_else(|| Error::internal("a column belongs to no query"))?.aggregates;
        if inputs.exprs().flat_map(Expr::columns).any(|id| aggregates.is_output(id)) {
            return Err(Error::invalid("an aggregate is not allowed in another aggregate"));
        }
        inputs.write_into(aggregates, &mut self.context)
    }

    pub(super) fn aggregate_inputs(&mut self, aggregate: Aggregate, call: &Call) -> Result<Inputs> {
        use Aggregate::{AnyValue, ArgExtreme, Extreme, First, Last, List, Logical, Mode, Ranked, StringAgg};
        if call.within_group.is_none() && call.name.starts_with("percentile") {
            return Err(Error::invalid(format!("`{}` needs WITHIN GROUP (ORDER BY ...)", call.name)));
        }
        let (mut written, mut order) = (&call.arguments[..], self.sort_keys(call.order)?);
        let mut arguments = Vec::new();
        if let Some((values, descending)) = call.within_group {
            arguments.push(self.expr(values)?);
            order = vec![SortKey { descending, ..SortKey::ascending(self.copy(&arguments[0])?) }];
        }
        let constant = match (aggregate, arguments.len() + written.len(), written.last()) {
            (StringAgg, 2, Some(last)) => Constant::Separator(self.constant(last, DataType::Varchar, "a separator")?),
            (Extreme(_), 2, Some(last)) | (ArgExtreme(..), 3, Some(last)) => Constant::Length(self.length(last)?),
            (Ranked(ranking), 2, Some(last)) if ranking.takes_fraction() => Constant::Fractions(self.fractions(last)?),
            (Ranked(ranking), ..) if ranking.takes_fraction() => {
                return Err(Error::invalid(format!("`{}` takes values and a fraction from 0 to 1", call.name)));
            }
            _ => Constant::None,
        };
        written = &written[..written.len() - usize::from(!matches!(constant, Constant::None))];
        let row = match written {
            [only] if matches!(aggregate, Aggregate::Count | Aggregate::CountDistinct) => super::row::fields(only),
            _ => None,
        };
        match row {
            // A row is not NULL even where all its fields are.
            Some(fields) => arguments.extend(self.exprs(fields)?.into_iter().chain([boolean(true)])),
            None => arguments.extend(self.exprs(written.iter().copied())?),
        }
        if arguments.is_empty() && aggregate == Aggregate::Count && !call.distinct {
            arguments.push(boolean(true));
        }
        if call.distinct && !order.iter().all(|key| arguments.contains(&key.expr)) {
            return Err(Error::invalid("with DISTINCT, an aggregate can be ordered only by its arguments"));
        }
        if !matches!(aggregate, ArgExtreme(..) | First | Last | AnyValue | StringAgg | List | Ranked(_) | Mode) {
            order.clear();
        }
        let picks = matches!(aggregate, Extreme(_) | Logical(_) | ArgExtreme(..) | First | Last | AnyValue);
        let distinct = call.distinct && (!picks || matches!(constant, Constant::Length(_)));
        let (name, distinct) = (call.name.clone(), distinct || aggregate == Aggregate::CountDistinct);
        let filter = call.filter.map(|filter| self.condition(filter)).transpose()?;
        Ok(Inputs { name, aggregate, arguments, constant, filter, order, distinct, is_row: row.is_some() })
    }

    fn length(&mut self, expr: &sqlparser::ast::Expr) -> Result<i64> {
        let length = self.constant(expr, DataType::Integer, "the number of values to keep")?.as_int();
        let length = length.and_then(|length| i64::try_from(length).ok()).filter(|&length| length > 0);
        length.ok_or_else(|| Error::invalid("the number of values to keep must be above zero"))
    }
}

impl Inputs {
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        self.arguments.iter().chain(&self.filter).chain(self.order.iter().map(|key| &key.expr))
    }

    fn restrict(&mut self, condition: Expr) {
        self.filter = Some(and([condition].into_iter().chain(self.filter.take()).collect()));
    }

    /// Gives the order in which rows arrive, if that matters.
    pub fn then_order_by(&mut self, keys: impl IntoIterator<Item = SortKey>) {
        use Aggregate::{AnyValue, ArgExtreme, First, Last, List, StringAgg};
        if !self.distinct && matches!(self.aggregate, ArgExtreme(..) | First | Last | AnyValue | StringAgg | List) {
            self.order.extend(keys);
        }
    }

    pub fn write_into(mut self, aggregates: &mut Aggregates, context: &mut Context) -> Result<Expr> {
        self.apply_filter();
        if !self.distinct {
            return self.write(&Writer::of_groups(aggregates.level(None, context), context));
        }
        // A function that takes NULLs must still tell them from rows that the filter drops.
        let filter = self.filter.take().filter(|_| self.keeps_nulls()).map(|filter| coalesce(filter, boolean(false)));
        let mut columns: Vec<Expr> = self.arguments.iter().cloned().chain(filter).collect();
        let level = aggregates.level(Some(&mut columns), context);
        for key in &mut self.order {
            key.expr = columns[self.arguments.iter().take_while(|&argument| *argument != key.expr).count()].clone();
        }
        self.filter = columns.split_off(self.arguments.len()).pop();
        self.arguments = columns;
        if matches!(self.aggregate, Aggregate::StringAgg | Aggregate::List) && self.order.is_empty() {
            self.order.extend(self.arguments.iter().cloned().map(SortKey::ascending));
        }
        self.write(&Writer::of_groups(level, context))
    }

    pub fn write_over(mut self, frame: &Frame) -> Result<Expr> {
        self.apply_filter();
        let joins = matches!(self.aggregate, Aggregate::StringAgg | Aggregate::List)
            || matches!(self.constant, Constant::Length(_));
        // The texts to join are made before the sort, where they are made once.
        if !joins {
            self.arguments = Term::all(self.arguments.iter().map(|argument| frame.sheet.stored(argument)))?;
            self.order.iter_mut().try_for_each(|key| frame.sheet.stored(&key.expr).0.map(|expr| key.expr = expr))?;
        }
        let counts_rows = matches!(self.aggregate, Aggregate::Mode | Aggregate::Entropy);
        if !self.distinct && !counts_rows {
            return self.write(&Writer::Frames(frame));
        }
        let keys = self.arguments.iter().chain(self.filter.iter().filter(|_| self.keeps_nulls()));
        let keys: Vec<_> = keys.map(Term::from).collect();
        if frame.running && !counts_rows && !joins {
            self.restrict(frame.is_new(&keys).0?);
            self.apply_filter();
            return self.write(&Writer::Frames(frame));
        }
        if self.counts() && frame.spans.len() == 1 {
            return frame.count_distinct(&keys[0]).0;
        }
        frame.sweep(&keys, |distinct| Term(self.write(&Writer::Frames(distinct)))).0
    }

    /// Makes everything NULL in the rows that the filter drops, which is all that most functions need of it.
    fn apply_filter(&mut self) {
        let Some(filter) = &self.filter else { return };
        for expr in self.arguments.iter_mut().chain(self.order.iter_mut().map(|key| &mut key.expr)) {
            *expr = when(filter.clone(), expr.clone());
        }
    }

    fn counts(&self) -> bool {
        matches!(self.aggregate, Aggregate::Count | Aggregate::CountDistinct) && self.arguments.len() == 1
    }

    fn keeps_nulls(&self) -> bool {
        matches!(self.aggregate, Aggregate::List | Aggregate::ArgExtreme(_, 0))
    }

    fn write(&self, writer: &Writer) -> Result<Expr> {
        let types = || self.arguments.iter().map(|argument| argument.ty.to_string()).collect::<Vec<_>>().join(", ");
        let mismatch = || Error::invalid(format!("`{}` does not take ({})", self.name, types()));
        self.formula(writer).ok_or_else(mismatch)?.0
    }

    /// `None` if the aggregate does not take such arguments.
    fn formula(&self, writer: &Writer) -> Option<Term> {
        let arguments: Vec<Term> = self.arguments.iter().map(Term::from).collect();
        let all = |test: fn(DataType) -> bool| arguments.iter().all(|it| it.ty() == DataType::Null || test(it.ty()));
        let (numeric, logical) = (all(DataType::is_numeric), all(|ty| ty == DataType::Boolean));
        let bits = |fold, x: &Term| {
            writer.reduce(fold, &if x.ty() == DataType::Null { x.cast(DataType::BigInt) } else { x.clone() })
        };
        Some(match (self.aggregate, &arguments[..]) {
            (Aggregate::Count | Aggregate::CountDistinct, [x]) => writer.count(x),
            (_, [.., x]) if self.is_row => writer.count(x),
            (Aggregate::CountIf, [x]) if logical || numeric => writer.sum(&x.cast(DataType::Boolean)),
            (Aggregate::Sum, [x]) if logical || numeric => writer.sum(x),
            (Aggregate::FloatSum, [x]) if numeric => writer.sum(&x.double()),
            (Aggregate::Avg, [x]) => writer.avg(x)?,
            (Aggregate::FloatAvg, [x]) if numeric => writer.mean(&x.double()),
            (Aggregate::WeightedAvg, [x, weight]) if numeric => {
                writer.sum(&(x * weight)).double() / writer.sum(&weight.unless(x.exists().not(), 0)).double()
            }
            (Aggregate::Geomean, [x]) if numeric => writer.mean(&x.double().apply("ln")).apply("exp"),
            (Aggregate::Product, [x]) if numeric => writer.reduce(Fold::Product, &x.double()),
            (Aggregate::BitAnd, [x]) if all(DataType::is_integer) => bits(Fold::BitAnd, x),
            (Aggregate::BitOr, [x]) if all(DataType::is_integer) => bits(Fold::BitOr, x),
            (Aggregate::BitXor, [x]) if all(DataType::is_integer) => bits(Fold::BitXor, x),
            (Aggregate::Extreme(function), [x]) if matches!(self.constant, Constant::None) => {
                writer.extreme(function, x)
            }
            (Aggregate::Logical(function), [x]) if logical => writer.extreme(function, &x.cast(DataType::Boolean)),
            (Aggregate::Statistic(statistic), _) if numeric => writer.statistic(statistic, &arguments)?,
            (Aggregate::Ranked(ranking), [x]) => {
                let fractions =
                    if let Constant::Fractions(fractions) = &self.constant { fractions } else { &Fractions::HALF };
                writer.quantiles(ranking, fractions, self.descends(), x)?
            }
            (Aggregate::Mad, [x]) => writer.mad(x)?,
            _ => return self.ordered_formula(writer, &arguments),
        })
    }

    /// Whether it is ordered by its values, the greatest first.
    fn descends(&self) -> bool {
        matches!(&self.order[..], [key] if key.descending && Some(&key.expr) == self.arguments.first())
    }
}
