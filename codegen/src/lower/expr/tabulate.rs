//! Work that the host does once for each distinct value, so that a kernel only looks the answer up.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use yokedb_functions::{compare, evaluate};
use yokedb_ir::column::Strings;
use yokedb_ir::kernel::Val;
use yokedb_ir::{DataType, Expr, ExprKind, Range, Result, Value};

use crate::lower::context::Context;
use crate::lower::draft::Draft;
use crate::lower::value::{Cell, Constants, Flags};

/// The widest range of integers that an IN list keeps as a bitmap.
const MAX_BITMAP_SPAN: u128 = 1 << 22;

/// Made once for a query, however many kernels and unrolled rows use them.
#[derive(Default)]
pub struct Tabulations {
    functions: RefCell<HashMap<(Expr, u64, bool), Rc<Tabulated>>>,
    /// By the list's address, which the entry keeps alive.
    lists: RefCell<HashMap<*const Value, List>>,
}

type List = (Arc<[Value]>, Rc<Members>);

/// An expression's result for each code of a dictionary, then, if the column has NULLs, for NULL.
pub struct Tabulated {
    results: Constants,
    /// A failure is raised only when a live row reaches it.
    failure_codes: Option<Constants>,
    is_true: Flags,
}

enum Members {
    Bitmap(Range, Flags),
    Sorted(Constants),
    None,
}

impl Tabulations {
    fn function(&self, draft: &Draft, expr: &Expr, dictionary: &Strings, nullable: bool) -> Rc<Tabulated> {
        let tabulate = || {
            let mut results = results_over(draft, expr, dictionary);
            results.extend(nullable.then(|| evaluate(expr, &|_| Value::Null)));
            let code =
                |result: &Result<Value>| result.as_ref().err().map_or(0, |error| draft.failure_code(error.clone()));
            let codes: Vec<Value> = results.iter().map(|result| Value::Int(code(result).into())).collect();
            let failure_codes = results.iter().any(Result::is_err).then(|| Constants::new(&codes, DataType::Integer));
            let values: Vec<Value> = results.into_iter().map(|result| result.unwrap_or(Value::Null)).collect();
            let is_true = Flags::new(values.iter().map(|value| value.as_int() == Some(1)));
            Rc::new(Tabulated { results: Constants::new(&values, expr.ty), failure_codes, is_true })
        };
        self.functions
            .borrow_mut()
            .entry((expr.clone(), dictionary.bytes.id(), nullable))
            .or_insert_with(tabulate)
            .clone()
    }

    /// The codes for which a predicate is true, unless it can fail or is true of a NULL that may occur.
    pub fn true_codes(
        &self,
        draft: &Draft,
        predicate: &Expr,
        dictionary: &Strings,
        nullable: bool,
    ) -> Option<Vec<Range>> {
        let tabulated = self.function(draft, predicate, dictionary, nullable);
        let runs = &tabulated.is_true.runs;
        let plain = tabulated.failure_codes.is_none() && runs.iter().all(|run| run.end <= dictionary.len);
        plain.then(|| runs.iter().map(|run| Range::new(run.start as i128, run.end as i128 - 1)).collect())
    }
}

fn results_over(draft: &Draft, expr: &Expr, dictionary: &Strings) -> Vec<Result<Value>> {
    match &expr.kind {
        ExprKind::Compare(comparison, left, right) if left.as_column().is_some() => {
            if let Some(Value::Text(text)) = right.as_literal() {
                return dictionary.iter().map(|entry| Ok(comparison.holds(entry.cmp(text)).into())).collect();
            }
        }
        ExprKind::InList(argument, values) if argument.as_column().is_some() => {
            let absent = if values.iter().any(Value::is_null) { Value::Null } else { false.into() };
            let mut results = vec![Ok(absent); dictionary.len];
            for code in values.iter().filter_map(|value| dictionary.search(value.as_text()?).ok()) {
                results[code] = Ok(true.into());
            }
            return results;
        }
        _ => {}
    }
    let entries = dictionary.iter().inspect(|_| draft.stop_if_cancelled());
    entries.map(Value::from).map(|entry| evaluate(expr, &|_| entry.clone())).collect()
}

/// The value of an expression whose only column has this code.
pub fn look_up(cx: &Context, expr: &Expr, dictionary: &Strings, code: Val, null: Val) -> Cell {
    let k = &cx.k;
    let tabulated = cx.draft.tabulations.function(cx.draft, expr, dictionary, k.as_constant(null) != Some(0));
    let index = k.select(null, cx.number(dictionary.len as u64), code);
    if let Some(codes) = &tabulated.failure_codes {
        let all_codes = Range::new(0, i32::MAX.into());
        cx.fail_with(codes.get(cx, index).ordinal(cx).offset_from(k, all_codes).0);
    }
    tabulated.results.get(cx, index)
}

/// Whether a cell equals one of the values; arbitrary if it is NULL.
pub fn is_member(cx: &Context, cell: &Cell, values: &Arc<[Value]>) -> Val {
    let k = &cx.k;
    let prepare = || (values.clone(), Rc::new(Members::new(values, cell.ty())));
    let members = cx.draft.tabulations.lists.borrow_mut().entry(values.as_ptr()).or_insert_with(prepare).1.clone();
    match &*members {
        Members::Bitmap(range, flags) => {
            let (offset, inside) = cell.ordinal(cx).offset_from(k, *range);
            k.and(inside, flags.get(cx, k.select(inside, offset, 0)))
        }
        Members::Sorted(constants) => constants.contain(cx, cell),
        Members::None => k.bool(false),
    }
}

impl Members {
    fn new(values: &[Value], ty: DataType) -> Self {
        let mut values: Vec<Value> = values.iter().filter(|value| !value.is_null()).cloned().collect();
        values.sort_unstable_by(|a, b| compare(a, b, ty));
        match (values.first(), values.last()) {
            (None, _) => Self::None,
            (Some(&Value::Int(min)), Some(&Value::Int(max)))
                if ty != DataType::Interval && max.abs_diff(min) < MAX_BITMAP_SPAN =>
            {
                let mut flags = vec![false; max.abs_diff(min) as usize + 1];
                values.iter().filter_map(Value::as_int).for_each(|value| flags[value.abs_diff(min) as usize] = true);
                Self::Bitmap(Range::new(min, max), Flags::new(flags.into_iter()))
            }
            _ => Self::Sorted(Constants::new(&values, ty)),
        }
    }
}
