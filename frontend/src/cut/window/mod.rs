//! A window over more rows than fit in memory, as work on one *stretch* of the sorted rows at a time.
//!
//! What a call reads in other rows is computed first, and kept. Its arguments then say which stretches can answer for
//! each row. A stretch answers with the same primitive on its own rows, and the answers are combined.

mod fold;
mod formula;

use yokedb_ir::pipeline::{Directions, Marked, Ties, WindowCall, WindowFunction};
use yokedb_ir::{ColumnId, Comparison, DataType, Error, Expr, Result};

pub use self::fold::Folding;
pub use self::formula::Formula;
use self::formula::Writer;
use super::{Cut, Pass, Whole};
use crate::bind::term::Term;
use crate::plan::expr::{columns_of, is_constant, substituted};
use crate::plan::{ColumnSet, Context, Node, SortKey, Substitution, Window};

pub struct Stretched {
    /// Sorts the input, unless the window has no keys.
    pub sort: Option<Pass>,
    /// Each mentions only calls whose `kept` come before it.
    pub kept: Vec<Kept>,
    pub calls: Vec<Call>,
}

/// A formula for some columns of the input and outputs of calls.
pub struct Computed {
    pub reads: Vec<ColumnId>,
    pub formula: Formula,
}

/// What is made of some values of all the rows, before any call can read it.
pub struct Kept {
    pub values: Computed,
    pub form: Form,
}

pub enum Form {
    Values,
    /// The positions of the rows where the one value is true.
    Where,
    /// Those of the first row, and of each where this is true of its values and then those of the row before.
    Runs(Formula),
    /// What this gives for the values and their positions.
    Ordered(Pass),
}

pub struct Call {
    pub output: ColumnId,
    pub arguments: Computed,
    pub method: Method,
}

/// Most mean what the [primitives](WindowFunction) of the same names do. A number is a position among the `kept`.
pub enum Method {
    Position,
    /// The one argument.
    Value,
    Fetch(usize),
    /// What is kept for the current row.
    Own(usize),
    /// As `Fetch`, of the nearest row that there is.
    Nearest(usize),
    CountBefore(usize),
    Locate(usize),
    /// The formula takes a stretch's keys, a span within it, and what is sought.
    Search(usize, Formula),
    Fold(usize, Box<Folding>),
    /// Each formula takes a stretch's numbers, and the call's arguments with spans that lie within it.
    CountBelow(usize, Formula),
    NthLeast {
        kept: usize,
        nth: Formula,
        count_below: Box<Formula>,
    },
    /// A loop over a frame, whose spans are the arguments. This computes it for any consecutive rows, and is right
    /// where those hold all of the frame.
    WithinFrame(Computed),
}

impl Whole {
    /// The number of its calls, if it is a window.
    pub fn window_calls(&self) -> Option<usize> {
        if let Node::Window(window) = &*self.layer.0 { Some(window.calls.len()) } else { None }
    }
}

impl Cut {
    pub fn in_stretches(&self, whole: &Whole, columns: &[ColumnId]) -> Result<Stretched> {
        let Node::Window(window) = &*whole.layer.0 else { return Err(Error::internal("a window has no calls")) };
        let mut needed: ColumnSet = columns.iter().copied().collect();
        for call in window.calls.iter().rev() {
            if needed.contains(&call.output) {
                needed.extend(frame_of_loop(call).map_or_else(|| columns_of(call.exprs()), columns_of));
            }
        }
        let mut planner = Planner { window, context: &self.context, kept: Vec::new(), known: Vec::new() };
        let calls = window.calls.iter().filter(|call| needed.contains(&call.output));
        let calls = calls.map(|call| planner.call(call)).collect::<Result<_>>()?;
        Ok(Stretched { sort: self.sort_for(window, &whole.input.input.columns)?, kept: planner.kept, calls })
    }

    fn sort_for(&self, window: &Window, columns: &[ColumnId]) -> Result<Option<Pass>> {
        let writer = Writer::default();
        let names: Substitution = columns.iter().map(|&id| (id, writer.input(self.context.ty(id)))).collect();
        let keys = window.partition.iter().cloned().map(SortKey::ascending).chain(window.order.iter().cloned());
        let keys = keys.filter(|key| !is_constant(&key.expr));
        let keys: Vec<_> = keys.map(|key| SortKey { expr: substituted(&key.expr, &names), ..key }).collect();
        let outputs = columns.iter().map(|id| Term::from(&names[id])).collect();
        (!keys.is_empty()).then(|| writer.pass(keys, Vec::new(), outputs)).transpose()
    }
}

fn frame_of_loop(call: &WindowCall) -> Option<&[Expr]> {
    let is_loop =
        matches!(call.function, WindowFunction::Bisect | WindowFunction::Join(_) | WindowFunction::Sweep { .. });
    is_loop.then(|| &call.arguments[1..])
}

struct Planner<'a> {
    window: &'a Window,
    context: &'a Context,
    kept: Vec<Kept>,
    /// What each of those is for: the values, and the function that needs more than the values themselves.
    known: Vec<(Vec<Expr>, Option<WindowFunction>)>,
}

impl Planner<'_> {
    fn call(&mut self, call: &WindowCall) -> Result<Call> {
        let values = &call.values[..];
        let method = match &call.function {
            WindowFunction::Arrival { .. } | WindowFunction::Position => Method::Position,
            WindowFunction::Value | WindowFunction::Rank | WindowFunction::Require(_) => Method::Value,
            WindowFunction::Fetch => Method::Fetch(self.values(values)?),
            &WindowFunction::CountBefore(marked) => Method::CountBefore(self.marks(marked, values)?),
            &WindowFunction::Locate(marked) => Method::Locate(self.marks(marked, values)?),
            WindowFunction::Search { .. } => Method::Search(self.values(values)?, search(call)?),
            WindowFunction::Reduce { fold, .. } => {
                Method::Fold(self.values(values)?, fold::reduction(call, fold)?.into())
            }
            WindowFunction::Concatenate(separator) => {
                Method::Fold(self.values(values)?, fold::concatenation(call, separator)?.into())
            }
            WindowFunction::Place(directions, ties) => Method::Own(self.ordered(call, directions, Some(*ties))?),
            WindowFunction::Placed(directions) => Method::Nearest(self.ordered(call, directions, None)?),
            WindowFunction::CountBelow => Method::CountBelow(self.values(values)?, ranked(call, count_below)?),
            WindowFunction::NthLeast => Method::NthLeast {
                kept: self.values(values)?,
                nth: ranked(call, nth_least)?,
                count_below: ranked(call, count_below)?.into(),
            },
            WindowFunction::Bisect | WindowFunction::Join(_) | WindowFunction::Sweep { .. } => {
                let (formula, reads) = Formula::of_call(self.window, call.output, self.context);
                Method::WithinFrame(Computed { reads, formula })
            }
            WindowFunction::Variable(_) | WindowFunction::Tallied(_) | WindowFunction::NthTallied => {
                return Err(Error::internal(format!("`{}` is outside its loop", call.function)));
            }
        };
        let arguments =
            computed(frame_of_loop(call).unwrap_or(&call.arguments), |writer, arguments| match call.function {
                WindowFunction::Require(_) => vec![writer.call(call.function.clone(), &[], &arguments)],
                _ => arguments,
            });
        Ok(Call { output: call.output, arguments: arguments?, method })
    }

    fn keep(
        &mut self,
        values: &[Expr],
        user: Option<WindowFunction>,
        form: impl FnOnce() -> Result<Form>,
    ) -> Result<usize> {
        let purpose = (values.to_vec(), user);
        if let Some(at) = self.known.iter().position(|known| *known == purpose) {
            return Ok(at);
        }
        self.kept.push(Kept { values: computed(values, |_, values| values)?, form: form()? });
        self.known.push(purpose);
        Ok(self.kept.len() - 1)
    }

    fn values(&mut self, values: &[Expr]) -> Result<usize> {
        self.keep(values, None, || Ok(Form::Values))
    }

    fn marks(&mut self, marked: Marked, values: &[Expr]) -> Result<usize> {
        let user = Some(WindowFunction::Locate(marked));
        let Marked::Runs(count) = marked else { return self.keep(values, user, || Ok(Form::Where)) };
        let keys = self.window.partition.iter().chain(self.window.order[..count].iter().map(|key| &key.expr));
        let keys: Vec<_> = keys.filter(|key| !is_constant(key)).cloned().collect();
        self.keep(&keys, user, || {
            let writer = Writer::default();
            let [own, previous] = [(); 2].map(|()| writer.inputs(keys.iter().map(|key| key.ty)));
            let differs = own.iter().zip(previous).map(|(own, previous)| own.same(previous).not());
            let differs = differs.reduce(|a, b| a.or(b)).unwrap_or(false.into());
            writer.formula([differs]).map(Form::Runs)
        })
    }

    /// Each row's place in a second order, or with no `ties` the position at each place.
    fn ordered(&mut self, call: &WindowCall, directions: &Directions, ties: Option<Ties>) -> Result<usize> {
        self.keep(&call.values, Some(call.function.clone()), || {
            let writer = Writer::default();
            let key = |(value, &(descending, nulls_first)): (&Expr, _)| SortKey {
                expr: writer.input(value.ty),
                descending,
                nulls_first,
            };
            let mut keys: Vec<_> = call.values.iter().zip(directions).map(key).collect();
            let (runs, position) = (Marked::Runs(keys.len()), writer.input(DataType::BigInt));
            keys.push(SortKey::ascending(position.clone()));
            let Some(ties) = ties else {
                return writer.pass(keys, Vec::new(), vec![position.into()]).map(Form::Ordered);
            };
            let mut place = writer.call(WindowFunction::Position, &[], &[]);
            if ties != Ties::Earlier {
                let next_run = writer.call(WindowFunction::CountBefore(runs), &[], &[place + 1]);
                place = writer.call(WindowFunction::Locate(runs), &[], &[next_run - i64::from(ties == Ties::None)]);
            }
            writer.pass(keys, vec![SortKey::ascending(position)], vec![place]).map(Form::Ordered)
        })
    }
}

fn computed(exprs: &[Expr], then: impl FnOnce(&Writer, Vec<Term>) -> Vec<Term>) -> Result<Computed> {
    let (writer, reads) = (Writer::default(), Vec::from_iter(columns_of(exprs)));
    let mention = |id| exprs.iter().flat_map(Expr::nodes).find(|node| node.as_column() == Some(id));
    let names: Substitution = reads.iter().filter_map(|&id| Some((id, writer.input(mention(id)?.ty)))).collect();
    let outputs = then(&writer, exprs.iter().map(|expr| substituted(expr, &names).into()).collect());
    Ok(Computed { reads, formula: writer.formula(outputs)? })
}

fn search(call: &WindowCall) -> Result<Formula> {
    let writer = Writer::default();
    let (key, [start, end]) = (writer.inputs([call.values[0].ty]), writer.positions());
    let found = writer.call(call.function.clone(), &key, &[writer.input(call.arguments[0].ty).into(), start, end]);
    writer.formula([found])
}

/// A stretch's numbers, which may be far greater than it has rows. Their ranks stand in for them.
struct Ranks<'a> {
    writer: &'a Writer,
    numbers: [Term; 1],
    ranks: [Term; 1],
}

impl Ranks<'_> {
    const ASCENDING: (bool, bool) = (false, false);

    fn number(&self, rank: Term) -> Term {
        let position = self.writer.call(WindowFunction::Placed(vec![Self::ASCENDING]), &self.numbers, &[rank]);
        self.writer.fetch(&self.numbers[0], &position)
    }
}

fn ranked(call: &WindowCall, answer: fn(&Ranks, Vec<Term>) -> Term) -> Result<Formula> {
    let writer = Writer::default();
    let numbers = [Term::from(writer.input(call.values[0].ty)).cast(DataType::BigInt).with("greatest", 0)];
    let ranks = [writer.call(WindowFunction::Place(vec![Ranks::ASCENDING], Ties::Earlier), &numbers, &[])];
    let arguments = writer.inputs(call.arguments.iter().map(|_| DataType::BigInt));
    let answer = answer(&Ranks { writer: &writer, numbers, ranks }, arguments);
    writer.formula([answer])
}

fn count_below(ranks: &Ranks, mut arguments: Vec<Term>) -> Term {
    let writer = ranks.writer;
    let sorted = ranks.number(writer.call(WindowFunction::Position, &[], &[]));
    let search = WindowFunction::Search { comparison: Comparison::Ge, nulls_pass: true };
    arguments[0] = writer.call(search, &[sorted], &[arguments[0].clone(), 0.into(), i64::from(i32::MAX).into()]);
    writer.call(WindowFunction::CountBelow, &ranks.ranks, &arguments)
}

fn nth_least(ranks: &Ranks, arguments: Vec<Term>) -> Term {
    ranks.number(ranks.writer.call(WindowFunction::NthLeast, &ranks.ranks, &arguments))
}
