//! The name that DuckDB gives a column with no alias. It is asked only of expressions that were bound.

use sqlparser::ast::{self, BinaryOperator, CastKind, InTarget, UnaryOperator};
use yokedb_ir::DataType;

use super::call::{Call, interval_unit, part_name, special_form};
use super::expr::first_span;
use super::operator::{comparison_of, operands, signed_digits, unparenthesized};
use super::query_name::query_name;
use crate::limits::with_stack;
use crate::plan::expr::negated;

pub(super) fn default_name(expr: &ast::Expr) -> String {
    with_stack(|| name(expr))
}

fn name(expr: &ast::Expr) -> String {
    use ast::Expr as Ast;
    let n = default_name;
    let negate = |negated: bool, name: String| if negated { format!("(NOT {name})") } else { name };
    let truth = |operand, test| format!("(CAST({} AS BOOLEAN) IS {test})", n(operand));
    let rows = |expr| match unparenthesized(expr) {
        Ast::Subquery(_) => n(expr),
        list => format!("(SELECT unnest({}))", n(list)),
    };
    match expr {
        Ast::Nested(inner) => n(inner),
        Ast::Identifier(name) => identifier(name),
        Ast::CompoundIdentifier(parts) => parts.iter().map(identifier).collect::<Vec<_>>().join("."),
        Ast::UnaryOp { .. } if let Some((digits, negative)) = signed_digits(expr) => {
            format!("{}{digits}", if negative { "-" } else { "" })
        }
        Ast::UnaryOp { op: UnaryOperator::Not, expr } => negate(true, n(expr)),
        Ast::UnaryOp { op, expr } => format!("({op}({}))", n(expr)),
        Ast::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), .. } => {
            format!("({})", list(operands(expr, op), &format!(" {op} ")))
        }
        Ast::BinaryOp { left, op: op @ (BinaryOperator::PGRegexMatch | BinaryOperator::PGRegexNotMatch), right } => {
            negate(*op != BinaryOperator::PGRegexMatch, format!("regexp_matches({}, {})", n(left), n(right)))
        }
        Ast::Array(list) if list.named => format!("(ARRAY[{}])", self::list(&list.elem, ", ")),
        Ast::CompoundFieldAccess { root, access_chain } => {
            n(root) + &String::from_iter(access_chain.iter().map(|it| it.to_string()))
        }
        Ast::In { expr, target: InTarget::Unnest(whole), negated, .. } => {
            negate(*negated, format!("contains({}, {})", n(whole), n(expr)))
        }
        Ast::BinaryOp { left, op, right } => format!("({} {} {})", n(left), symbol(op), n(right)),
        Ast::Cast { kind, expr, data_type, .. } => {
            format!(
                "{}CAST({} AS {})",
                if *kind == CastKind::TryCast { "TRY_" } else { "" },
                n(expr),
                type_name(data_type)
            )
        }
        Ast::TypedString(typed) => format!("CAST({} AS {})", typed.value, type_name(&typed.data_type)),
        Ast::Interval(interval) => match (n(&interval.value), interval.leading_field.as_ref().map(interval_unit)) {
            (value, Some(Ok((function, DataType::Double)))) => format!("{function}(CAST({value} AS DOUBLE))"),
            (value, Some(Ok((function, ty)))) => format!("{function}(CAST(trunc(CAST({value} AS DOUBLE)) AS {ty}))"),
            (value, _) => format!("CAST({value} AS INTERVAL)"),
        },
        Ast::IsNull(operand) | Ast::IsUnknown(operand) => format!("({} IS NULL)", n(operand)),
        Ast::IsNotNull(operand) | Ast::IsNotUnknown(operand) => format!("({} IS NOT NULL)", n(operand)),
        Ast::IsTrue(operand) => truth(operand, "NOT DISTINCT FROM true"),
        Ast::IsNotTrue(operand) => truth(operand, "DISTINCT FROM true"),
        Ast::IsFalse(operand) => truth(operand, "NOT DISTINCT FROM false"),
        Ast::IsNotFalse(operand) => truth(operand, "DISTINCT FROM false"),
        Ast::IsDistinctFrom(left, right) => format!("({} IS DISTINCT FROM {})", n(left), n(right)),
        Ast::IsNotDistinctFrom(left, right) => format!("({} IS NOT DISTINCT FROM {})", n(left), n(right)),
        Ast::Between { expr, negated, low, high } => {
            negate(*negated, format!("({} BETWEEN {} AND {})", n(expr), n(low), n(high)))
        }
        Ast::In { expr, target: InTarget::List(items), negated, .. } => {
            negate(*negated, format!("({} IN ({}))", n(expr), list(items, ", ")))
        }
        Ast::In { expr, target: InTarget::Subquery(query), negated, .. } => {
            negate(*negated, format!("({} = ANY({}))", n(expr), query_name(query)))
        }
        Ast::AnyOp { left, compare_op, right, .. } => {
            format!("({} {} ANY{})", n(left), symbol(compare_op), rows(right))
        }
        Ast::AllOp { left, compare_op, right } if let Some(test) = comparison_of(compare_op) => {
            negate(true, format!("({} {} ANY{})", n(left), symbol(&negated(test)), rows(right)))
        }
        Ast::Exists { subquery, negated } => negate(*negated, format!("EXISTS({})", query_name(subquery))),
        Ast::Subquery(query) => format!("({})", query_name(query)),
        Ast::Like { negated, expr: text, pattern, escape_char, .. }
        | Ast::ILike { negated, expr: text, pattern, escape_char, .. } => {
            let (function, operator) = if matches!(expr, Ast::Like { .. }) { ("like", "~~") } else { ("ilike", "~~*") };
            let (not, bang) = if *negated { ("not_", "!") } else { ("", "") };
            match escape_char {
                Some(escape) => format!("{not}{function}_escape({})", list([&**text, pattern, escape], ", ")),
                None => format!("({} {bang}{operator} {})", n(text), n(pattern)),
            }
        }
        Ast::Case { operand, conditions, else_result, .. } => {
            let operand = operand.as_deref().map(n);
            let arms = conditions.iter().map(|arm| match &operand {
                Some(operand) => format!(" WHEN (({operand} = {})) THEN ({})", n(&arm.condition), n(&arm.result)),
                None => format!(" WHEN ({}) THEN ({})", n(&arm.condition), n(&arm.result)),
            });
            format!(
                "CASE {} ELSE {} END",
                arms.collect::<String>(),
                else_result.as_deref().map_or("NULL".to_owned(), n)
            )
        }
        Ast::Extract { field, expr, .. } => {
            let part = part_name(field);
            let is_keyword = matches!(field, ast::DateTimeField::Custom(_)) || interval_unit(field).is_ok();
            format!("date_part('{}', {})", if is_keyword { part } else { part.to_lowercase() }, n(expr))
        }
        Ast::Tuple(fields) => format!("\"row\"({})", list(fields, ", ")),
        Ast::Collate { expr, collation } => format!("{} COLLATE {collation}", n(expr)),
        // `a.upper()`, whose first argument comes before its name.
        Ast::Function(function)
            if let Ok(mut call) = Call::new(function)
                && let Some(first @ (Ast::Identifier(_) | Ast::CompoundIdentifier(_))) =
                    call.arguments.first().copied()
                && first_span(first).zip(first_span(expr)).is_some_and(|(first, name)| first.start < name.start) =>
        {
            call.arguments.remove(0);
            format!("{}.{}", n(first), call_name(&call))
        }
        Ast::Function(function) if let Ok(call) = Call::new(function) => call_name(&call),
        _ => match special_form(expr) {
            Some((name, arguments)) => call_name(&Call { name: name.to_owned(), arguments, ..Call::default() }),
            None => expr.to_string(),
        },
    }
}

/// A name is in quotes only where it needs them, or is a keyword.
pub(super) fn identifier(name: &ast::Ident) -> String {
    let mut characters = name.value.chars();
    let plain = characters.next().is_some_and(|first| first.is_ascii_alphabetic() || first == '_')
        && characters.all(|character| character.is_ascii_alphanumeric() || character == '_');
    match plain && !super::keywords::is_keyword(&name.value) || crate::forms::is_marker(name) {
        true => name.value.clone(),
        false => format!("\"{}\"", name.value.replace('"', "\"\"")),
    }
}

fn call_name(call: &Call) -> String {
    let name = match call.name.as_str() {
        "first" | "last" if call.over.is_some() => format!("{}_value", call.name),
        "count" if call.arguments.is_empty() && call.over.is_none() => "count_star".to_owned(),
        "grouping" | "grouping_id" => "GROUPING".to_owned(),
        "coalesce" | "ifnull" => "COALESCE".to_owned(),
        keyword if super::keywords::is_keyword(keyword) => format!("\"{keyword}\""),
        name => name.to_owned(),
    };
    let distinct = if call.distinct { "DISTINCT " } else { "" };
    let filter = call.filter.map_or(String::new(), |filter| format!(" FILTER (WHERE {})", default_name(filter)));
    let arguments = list(call.arguments.iter().copied(), ", ");
    let (clauses, over) = super::window::window_name(call);
    let filter = filter + &over;
    let Some((values, descending)) = call.within_group else {
        return format!("{name}({distinct}{arguments}{clauses}){filter}");
    };
    let order = format!(" ORDER BY {}{}", default_name(values), if descending { " DESC" } else { "" });
    match name.strip_prefix("percentile") {
        Some(kind) => format!("quantile{kind}({arguments}{order}){filter}"),
        None => format!("{name}({arguments}) WITHIN GROUP ({order}){filter}"),
    }
}

/// Types that are keywords are shown in one spelling, and others as they were typed.
fn type_name(ty: &ast::DataType) -> String {
    use ast::DataType as Ast;
    match (ty, super::types::data_type(ty)) {
        (Ast::Int(_) | Ast::Real, Ok(ty)) => ty.to_string(),
        _ => ty.to_string().replace(',', ", ").replacen("NUMERIC", "DECIMAL", 1),
    }
}

fn symbol(operator: &dyn std::fmt::Display) -> String {
    operator.to_string().replace("<>", "!=").replace("GLOB", "~~~")
}

pub(super) fn list<'e>(exprs: impl IntoIterator<Item = &'e ast::Expr>, separator: &str) -> String {
    exprs.into_iter().map(default_name).collect::<Vec<_>>().join(separator)
}
