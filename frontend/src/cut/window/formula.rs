//! Small plans with columns of their own, over rows that the engine hands them.

use std::cell::RefCell;
use std::sync::Arc;

use yokedb_ir::column::Table;
use yokedb_ir::pipeline::{WindowCall, WindowFunction};
use yokedb_ir::{ColumnId, DataType, Expr, Field, Result};

use crate::bind::term::Term;
use crate::cut::{Pass, cut_owned};
use crate::plan::expr::columns_of;
use crate::plan::{Context, Node, Origin, Plan, ScanSource, SortKey, Window};

/// Gives a row for each row of a table that fits in memory. Its window calls see that table in its order.
pub struct Formula {
    draft: Draft,
    outputs: Vec<Expr>,
}

#[derive(Clone, Default)]
struct Draft {
    context: Context,
    inputs: Vec<ColumnId>,
    partition: Vec<Expr>,
    order: Vec<SortKey>,
    calls: Vec<WindowCall>,
}

impl Formula {
    /// One call of a window, for rows that are sorted as it sorts them. It reads the columns beside it.
    pub(super) fn of_call(window: &Window, output: ColumnId, context: &Context) -> (Self, Vec<ColumnId>) {
        let mut window = window.clone();
        window.prune(&mut [output].into());
        let outputs = window.calls.iter().map(|call| call.output).collect();
        let inputs = Vec::from_iter(&columns_of(window.exprs()) - &outputs);
        let Window { partition, order, calls, .. } = window;
        let draft = Draft { context: context.clone(), inputs: inputs.clone(), partition, order, calls };
        (Self { draft, outputs: vec![context.expr(output)] }, inputs)
    }

    /// Those of the table that it reads.
    pub fn fields(&self) -> Vec<Field> {
        fields(self.draft.inputs.iter().map(|&id| self.draft.context.ty(id)))
    }

    /// Those of its result.
    pub fn types(&self) -> Vec<DataType> {
        self.outputs.iter().map(|output| output.ty).collect()
    }

    /// The positions of the table's columns that it gives, if it computes nothing.
    pub fn as_selection(&self) -> Option<Vec<usize>> {
        let position = |output: &Expr| self.draft.inputs.iter().position(|&id| Some(id) == output.as_column());
        self.outputs.iter().map(position).collect()
    }

    pub fn plan(&self, name: &str, table: Arc<dyn Table>) -> Plan {
        self.draft.clone().plan(ScanSource::Table { name: name.to_owned(), table }, self.outputs.clone())
    }
}

impl Draft {
    fn plan(self, source: ScanSource, outputs: Vec<Expr>) -> Plan {
        let Self { context, inputs, partition, order, calls } = self;
        let input = Node::scan(source, inputs.into_iter().zip(0..).collect());
        let root = match calls.is_empty() {
            true => input.sort(order, 0, None),
            false => Node::Window(Box::new(Window { input, partition, order, calls })),
        };
        Plan { root, fields: fields(outputs.iter().map(|output| output.ty)), outputs, context }
    }
}

fn fields(types: impl Iterator<Item = DataType>) -> Vec<Field> {
    types.map(|ty| Field { name: "w".to_owned(), ty }).collect()
}

#[derive(Default)]
pub(super) struct Writer(RefCell<Draft>);

impl Writer {
    /// The table's next column.
    pub fn input(&self, ty: DataType) -> Expr {
        let draft = &mut *self.0.borrow_mut();
        let id = draft.context.add_column("w", ty, Origin::Unknown);
        draft.inputs.push(id);
        Expr::column(id, ty)
    }

    pub fn inputs(&self, types: impl IntoIterator<Item = DataType>) -> Vec<Term> {
        types.into_iter().map(|ty| self.input(ty).into()).collect()
    }

    /// The next columns, which hold positions.
    pub fn positions<const N: usize>(&self) -> [Term; N] {
        std::array::from_fn(|_| self.input(DataType::BigInt).into())
    }

    pub fn call(&self, function: WindowFunction, values: &[Term], arguments: &[Term]) -> Term {
        let add = |(values, arguments): (Vec<Expr>, Vec<Expr>)| {
            let (draft, ty) = (&mut *self.0.borrow_mut(), function.result_type(&values, &arguments));
            let output = draft.context.add_column("w", ty, Origin::Unknown);
            draft.calls.push(WindowCall { function, values, arguments, output, ty });
            Expr::column(output, ty)
        };
        Term(Term::all(values.to_vec()).and_then(|values| Ok((values, Term::all(arguments.to_vec())?))).map(add))
    }

    pub fn fetch(&self, value: &Term, position: &Term) -> Term {
        self.call(WindowFunction::Fetch, std::slice::from_ref(value), std::slice::from_ref(position))
    }

    pub fn formula(self, outputs: impl IntoIterator<Item = Term>) -> Result<Formula> {
        Ok(Formula { draft: self.0.into_inner(), outputs: Term::all(outputs)? })
    }

    /// As a formula, but for any number of rows. Its calls see them in `order`, and it then sorts them by `finally`.
    pub fn pass(self, order: Vec<SortKey>, finally: Vec<SortKey>, outputs: Vec<Term>) -> Result<Pass> {
        let mut draft = Draft { order, ..self.0.into_inner() };
        let stand_in = Node::scan(ScanSource::Range { start: 0, step: 1, count: 2 }, Vec::new());
        let given = draft.context.add_shared(stand_in, draft.inputs.clone());
        let mut plan = draft.plan(ScanSource::Shared(given), Term::all(outputs)?);
        plan.root = plan.root.sort(finally, 0, None);
        Ok(Pass { cut: cut_owned(plan), given: given.0 })
    }
}
