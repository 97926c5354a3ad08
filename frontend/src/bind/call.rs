//! Binds calls of scalar functions, and the special syntax that stands for some of them.

use sqlparser::ast::{
    self, CeilFloorKind, DateTimeField, FunctionArg, FunctionArgExpr, FunctionArguments, TrimWhereField,
};
use yokedb_functions::{self as functions, Signature};
use yokedb_ir::{CastFailure, ClosureUse, Comparison, DataType, Error, Expr, ExprKind, Result};

use super::expr::{covering, text};
use super::missing::is_missing;
use super::operator::{choose, comparison};
use super::types::{argument, common_type, convert};
use super::{Binder, aggregate, builtin, refuse, simple_name, unknown};
use crate::plan::expr::{case, cast, null};

/// A call with its arguments' syntax checked.
#[derive(Default)]
pub(super) struct Call<'e> {
    /// In lower case.
    pub name: String,
    /// None for `count(*)`.
    pub arguments: Vec<&'e ast::Expr>,
    pub distinct: bool,
    pub filter: Option<&'e ast::Expr>,
    /// What WITHIN GROUP orders by, and whether it descends.
    pub within_group: Option<(&'e ast::Expr, bool)>,
    /// The ORDER BY after its arguments.
    pub order: &'e [ast::OrderByExpr],
    pub nulls: Option<ast::NullTreatment>,
    pub over: Option<&'e ast::WindowType>,
}

impl<'e> Call<'e> {
    pub fn new(function: &'e ast::Function) -> Result<Self> {
        let ast::Function { name, uses_odbc_syntax, parameters, args, within_group, filter, null_treatment, over } =
            function;
        let name = simple_name(name)?.value.to_ascii_lowercase();
        refuse([
            (!within_group.is_empty() && !aggregate::is_ordered_set(&name), "WITHIN GROUP for this function"),
            (within_group.len() > 1 || within_group.iter().any(|key| key.with_fill.is_some()), "this WITHIN GROUP"),
            (*uses_odbc_syntax || *parameters != FunctionArguments::None, "this form of call"),
        ])?;
        let FunctionArguments::List(ast::FunctionArgumentList { duplicate_treatment, args, clauses }) = args else {
            return Err(Error::unsupported(format!("`{name}` without a list of arguments")));
        };
        let order = match &clauses[..] {
            [] => &[][..],
            [ast::FunctionArgumentClause::OrderBy(order)] if within_group.is_empty() => order,
            _ => return Err(Error::unsupported("this clause inside a call")),
        };
        let distinct = *duplicate_treatment == Some(ast::DuplicateTreatment::Distinct);
        let arguments = match &args[..] {
            [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)] if name == "count" && !distinct => Vec::new(),
            _ => args.iter().map(unnamed).collect::<Result<_>>()?,
        };
        let descends = |key: &ast::OrderByExpr| super::query::is_descending(&key.options);
        let within_group = within_group.first().map(|key| Ok::<_, Error>((&key.expr, descends(key)?))).transpose()?;
        let (filter, nulls, over) = (filter.as_deref(), *null_treatment, over.as_ref());
        Ok(Self { name, arguments, distinct, filter, within_group, order, nulls, over })
    }
}

pub(super) fn unnamed(argument: &FunctionArg) -> Result<&ast::Expr> {
    match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Ok(expr),
        FunctionArg::Unnamed(_) => Err(Error::unsupported("`*` as an argument")),
        _ => Err(Error::unsupported("named arguments")),
    }
}

impl Binder<'_> {
    pub(super) fn function(&mut self, function: &ast::Function) -> Result<Expr> {
        if function.args == FunctionArguments::None {
            let name = simple_name(&function.name)?.value.to_ascii_lowercase();
            refuse([(builtin::find(&name).is_none(), &format!("`{name}`"))])?;
            return self.scalar(&name, Vec::new());
        }
        if let FunctionArguments::Subquery(query) = &function.args
            && simple_name(&function.name)?.value.eq_ignore_ascii_case("array")
        {
            return self.array_subquery(query);
        }
        if let Some(expanded) = self.macro_call(function) {
            return expanded;
        }
        let parts = Call::new(function)?;
        let name = parts.name.as_str();
        if let Some(result) = self.window_call(&parts) {
            return result;
        }
        if let Some(aggregate) = aggregate::find(name) {
            return self.aggregate(aggregate, &parts);
        }
        if builtin::find(name).is_none() && !functions::is_known(name) {
            refuse([(is_missing(name), &format!("the function `{name}`"))])?;
            return Err(unknown(
                "function",
                simple_name(&function.name)?,
                functions::names()
                    .chain(builtin::names())
                    .chain(aggregate::names())
                    .chain(super::window_names().map(|(names, _)| names[0])),
            ));
        }
        if parts.distinct || parts.filter.is_some() || !parts.order.is_empty() || parts.over.is_some() {
            return Err(Error::invalid(format!(
                "`{name}` is not an aggregate, so it takes no DISTINCT, FILTER, ORDER BY or OVER"
            )));
        }
        match builtin::find(name) {
            Some("list_transform") => return self.lambda_call(name, ClosureUse::Transform, &parts.arguments),
            Some("list_filter") => return self.lambda_call(name, ClosureUse::Filter, &parts.arguments),
            _ => {}
        }
        let arguments = self.exprs(parts.arguments)?;
        match (name, &arguments[..]) {
            ("coalesce", [_, ..]) | ("ifnull", [_, _]) => {
                let ty = common_type(&arguments)?;
                Ok(Expr::new(
                    ExprKind::Coalesce(arguments.into_iter().map(|argument| cast(argument, ty)).collect()),
                    ty,
                ))
            }
            ("nullif", [value, other]) => {
                let equal = comparison(Comparison::Eq, self.copy(value)?, other.clone())?;
                Ok(case(vec![(equal, null(value.ty))], value.clone()))
            }
            ("if", [condition, then, otherwise]) => {
                choose(vec![(convert(condition.clone(), DataType::Boolean)?, then.clone())], otherwise.clone())
            }
            _ => self.scalar(name, arguments),
        }
    }

    /// `None` unless the expression is one such as `EXTRACT(year FROM day)`.
    pub(super) fn special_call(&mut self, expr: &ast::Expr) -> Option<Result<Expr>> {
        if let ast::Expr::Extract { field, expr, syntax: _ } = expr {
            return Some(self.expr(expr).and_then(|operand| call("date_part", vec![text(&part_name(field)), operand])));
        }
        special_form(expr).map(|(name, arguments)| self.call(name, arguments))
    }

    pub(super) fn interval(&mut self, interval: &ast::Interval) -> Result<Expr> {
        let ast::Interval { value, leading_field, leading_precision, last_field, fractional_seconds_precision } =
            interval;
        let qualified = leading_precision.is_some() || last_field.is_some() || fractional_seconds_precision.is_some();
        refuse([(qualified, "an INTERVAL with a precision or a range of units")])?;
        let value = self.expr(value)?;
        let Some(unit) = leading_field else {
            refuse([(value.ty != DataType::Varchar, "an INTERVAL without a unit")])?;
            return Ok(Expr::new(ExprKind::Cast(Box::new(value), CastFailure::Error), DataType::Interval));
        };
        let (function, ty) = interval_unit(unit)?;
        let count = convert(value, DataType::Double)?;
        call(&function, vec![if ty == DataType::Double { count } else { cast(call("trunc", vec![count])?, ty) }])
    }
}

/// Calls the overload that fits the arguments, casting them to its types.
pub(crate) fn call(name: &str, arguments: Vec<Expr>) -> Result<Expr> {
    let signature = functions::resolve(name, &arguments.iter().map(argument).collect::<Vec<_>>());
    let signature = signature.map_err(|error| error.at(covering(&arguments)))?;
    let Signature { function, arguments: types, result } =
        signature.ok_or_else(|| Error::unsupported(format!("the function `{name}`")))?;
    Ok(Expr::new(
        ExprKind::Call(function, arguments.into_iter().zip(types).map(|(expr, ty)| cast(expr, ty)).collect()),
        result,
    ))
}

/// The function and arguments that special syntax stands for.
pub(super) fn special_form(expr: &ast::Expr) -> Option<(&'static str, Vec<&ast::Expr>)> {
    use ast::Expr as Ast;
    Some(match expr {
        Ast::Array(list) => ("list_value", list.elem.iter().collect()),
        Ast::Ceil { expr, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) } => ("ceil", vec![expr]),
        Ast::Floor { expr, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) } => ("floor", vec![expr]),
        Ast::AtTimeZone { timestamp, time_zone } => ("timezone", vec![time_zone, timestamp]),
        Ast::Overlay { expr, overlay_what, overlay_from, overlay_for } => {
            ("overlay", [&**expr, overlay_what, overlay_from].into_iter().chain(overlay_for.as_deref()).collect())
        }
        Ast::SimilarTo { negated: false, expr, pattern, escape_char: None } => {
            ("regexp_full_match", vec![expr, pattern])
        }
        Ast::Position { expr, r#in } => ("position", vec![r#in, expr]),
        Ast::Substring { expr, substring_from: None, substring_for: Some(length), .. } => ("left", vec![expr, length]),
        Ast::Substring { expr, substring_from: Some(start), substring_for, shorthand, special: _ } => {
            let name = if *shorthand { "substr" } else { "substring" };
            (name, [&**expr, start].into_iter().chain(substring_for.as_deref()).collect())
        }
        Ast::Trim { trim_where, trim_what, expr, trim_characters } => {
            let name = match trim_where {
                None | Some(TrimWhereField::Both) => "trim",
                Some(TrimWhereField::Leading) => "ltrim",
                Some(TrimWhereField::Trailing) => "rtrim",
            };
            (name, [&**expr].into_iter().chain(trim_what.as_deref()).chain(trim_characters.iter().flatten()).collect())
        }
        _ => return None,
    })
}

pub(super) fn part_name(field: &DateTimeField) -> String {
    if let DateTimeField::Custom(name) = field { name.value.clone() } else { field.to_string() }
}

/// The function that makes an interval of a unit, and the type of its count.
pub(super) fn interval_unit(unit: &DateTimeField) -> Result<(String, DataType)> {
    let unit = part_name(unit).to_ascii_lowercase();
    let unit = unit.trim_end_matches('s');
    let ty = match unit {
        "century" => return Ok(("to_centuries".to_owned(), DataType::Integer)),
        "millennium" => return Ok(("to_millennia".to_owned(), DataType::Integer)),
        "year" | "quarter" | "month" | "week" | "day" | "decade" => DataType::Integer,
        "hour" | "minute" | "microsecond" => DataType::BigInt,
        "second" | "millisecond" => DataType::Double,
        _ => return Err(Error::unsupported(format!("an INTERVAL in the unit `{unit}`"))),
    };
    Ok((format!("to_{unit}s"), ty))
}
