//! Binds operators, and the forms that are written in terms of comparisons.

use std::collections::HashSet;

use sqlparser::ast::{self, BinaryOperator, UnaryOperator};
use yokedb_ir::{Comparison, DataType, Error, Expr, ExprKind, Result};

use super::call::call;
use super::expr::{covering, number};
use super::row::fields;
use super::subquery::Need;
use super::types::{common_type, comparison_type, constant_value, convert, tested_type};
use super::{Binder, collation};
use crate::plan::expr::{and, case, cast, compare, negated, not, null, or};

impl Binder<'_> {
    pub(super) fn binary(&mut self, left: &ast::Expr, op: &BinaryOperator, right: &ast::Expr) -> Result<Expr> {
        if let Some(test) = comparison_of(op) {
            return self.compare(test, left, right);
        }
        let name = match op {
            BinaryOperator::Plus => "+",
            BinaryOperator::Minus => "-",
            BinaryOperator::Multiply => "*",
            BinaryOperator::Divide => "/",
            BinaryOperator::DuckIntegerDivide => "//",
            BinaryOperator::Modulo => "%",
            BinaryOperator::StringConcat => "||",
            BinaryOperator::BitwiseAnd => "&",
            BinaryOperator::BitwiseOr => "|",
            BinaryOperator::PGBitwiseShiftLeft => "<<",
            BinaryOperator::PGBitwiseShiftRight => ">>",
            BinaryOperator::BitwiseXor | BinaryOperator::PGExp => "^",
            BinaryOperator::PGStartsWith => "starts_with",
            BinaryOperator::Glob => "glob",
            BinaryOperator::Arrow => "json_extract",
            BinaryOperator::LongArrow => "json_extract_string",
            BinaryOperator::AtArrow => "list_has_all",
            BinaryOperator::ArrowAt => return self.call("list_has_all", [right, left]),
            BinaryOperator::PGOverlap => "list_has_any",
            BinaryOperator::PGRegexMatch => "regexp_matches",
            BinaryOperator::PGRegexNotMatch => return self.call("regexp_matches", [left, right]).map(not),
            BinaryOperator::PGRegexIMatch | BinaryOperator::PGRegexNotIMatch => {
                let test = call("regexp_matches", vec![self.expr(left)?, self.expr(right)?, super::expr::text("i")])?;
                return Ok(if *op == BinaryOperator::PGRegexIMatch { test } else { not(test) });
            }
            BinaryOperator::PGLikeMatch => "like",
            BinaryOperator::PGILikeMatch => "ilike",
            BinaryOperator::PGNotLikeMatch => return self.call("like", [left, right]).map(not),
            BinaryOperator::PGNotILikeMatch => return self.call("ilike", [left, right]).map(not),
            _ => return Err(Error::unsupported(format!("the operator {op}"))),
        };
        self.call(name, [left, right])
    }

    pub(super) fn compare(&mut self, test: Comparison, left: &ast::Expr, right: &ast::Expr) -> Result<Expr> {
        match fields(left) {
            Some(left) => self.exprs(left).and_then(|left| self.compare_rows(test, &left, right)),
            None => self.each_compared([left, right]).and_then(|[left, right]| comparison(test, left, right)),
        }
    }

    pub(super) fn unary(&mut self, op: &UnaryOperator, operand: &ast::Expr) -> Result<Expr> {
        match op {
            UnaryOperator::Not => Ok(not(convert(self.expr(operand)?, DataType::Boolean)?)),
            UnaryOperator::Minus => match signed_digits(operand) {
                Some((digits, true)) => number(digits),
                Some((digits, false)) => number(&format!("-{digits}")),
                None => self.call("-", [operand]),
            },
            UnaryOperator::Plus => self.call("+", [operand]),
            UnaryOperator::BitwiseNot => self.call("~", [operand]),
            UnaryOperator::PGAbs => self.call("abs", [operand]),
            _ => Err(Error::unsupported(format!("the operator {op}"))),
        }
    }

    pub(super) fn between(&mut self, operand: &ast::Expr, low: &ast::Expr, high: &ast::Expr) -> Result<Expr> {
        if let Some(row) = fields(operand) {
            let row = self.exprs(row)?;
            let tests = [(Comparison::Ge, low), (Comparison::Le, high)];
            return tests
                .into_iter()
                .map(|(test, end)| self.compare_rows(test, &row, end))
                .collect::<Result<_>>()
                .map(and);
        }
        let [operand, low, high] = self.each_compared([operand, low, high])?;
        let ty = tested_type(Comparison::Le, &[&operand, &low, &high])?;
        let operand = cast(operand, ty);
        let above = compare(Comparison::Ge, self.copy(&operand)?, cast(low, ty));
        Ok(and(vec![above, compare(Comparison::Le, operand, cast(high, ty))]))
    }

    /// The constants become one list, and each other item an equality.
    pub(super) fn in_list(&mut self, operand: &ast::Expr, items: &[ast::Expr]) -> Result<Expr> {
        if let Some(row) = fields(operand) {
            return self.row_in_list(row, items);
        }
        let (operand, items) = if [operand].into_iter().chain(items).any(|it| collation::split(it).1.is_some()) {
            let mut all = self.compared([operand].into_iter().chain(items))?;
            (all.remove(0), all)
        } else {
            (self.expr(operand)?, self.exprs(items)?)
        };
        let ty = comparison_type([&operand].into_iter().chain(&items))?;
        let operand = cast(operand, ty);
        let (mut values, mut seen, mut terms) = (Vec::new(), HashSet::new(), Vec::new());
        for item in items.into_iter().map(|item| cast(item, ty)) {
            match constant_value(&item) {
                Some(Ok(value)) => values.extend(seen.insert(value.clone()).then_some(value)),
                _ => terms.push(compare(Comparison::Eq, self.copy(&operand)?, item)),
            }
        }
        if !values.is_empty() {
            terms.insert(0, Expr::new(ExprKind::InList(Box::new(operand), values.into()), DataType::Boolean));
        }
        Ok(or(terms))
    }

    pub(super) fn any(&mut self, left: &ast::Expr, op: &BinaryOperator, right: &ast::Expr, need: Need) -> Result<Expr> {
        match quantified(op, right)? {
            (test, Some(query)) => self.any_subquery(left, test, query, need),
            (test, None) => self.any_element(left, test, right),
        }
    }

    pub(super) fn all(&mut self, left: &ast::Expr, op: &BinaryOperator, right: &ast::Expr) -> Result<Expr> {
        match quantified(op, right)? {
            (test, Some(query)) => self.any_subquery(left, negated(test), query, Need::Value).map(not),
            (test, None) => self.any_element(left, negated(test), right).map(not),
        }
    }

    pub(super) fn case(
        &mut self,
        operand: Option<&ast::Expr>,
        arms: &[ast::CaseWhen],
        otherwise: Option<&ast::Expr>,
    ) -> Result<Expr> {
        let operand = operand.map(|operand| self.expr(operand)).transpose()?;
        let mut bound = Vec::new();
        for ast::CaseWhen { condition, result } in arms {
            let condition = match &operand {
                Some(operand) => comparison(Comparison::Eq, self.copy(operand)?, self.expr(condition)?)?,
                None => self.truth(condition)?,
            };
            bound.push((condition, self.expr(result)?));
        }
        choose(bound, otherwise.map_or(Ok(null(DataType::Null)), |otherwise| self.expr(otherwise))?)
    }

    pub(super) fn call<'e>(&mut self, name: &str, arguments: impl IntoIterator<Item = &'e ast::Expr>) -> Result<Expr> {
        call(name, self.exprs(arguments)?)
    }
}

/// A CASE whose results are brought to one type.
pub(super) fn choose(arms: Vec<(Expr, Expr)>, otherwise: Expr) -> Result<Expr> {
    let ty = common_type([&otherwise].into_iter().chain(arms.iter().map(|(_, result)| result)))?;
    Ok(case(arms.into_iter().map(|(condition, result)| (condition, cast(result, ty))).collect(), cast(otherwise, ty)))
}

/// A comparison whose operands are brought to one type.
pub(super) fn comparison(test: Comparison, left: Expr, right: Expr) -> Result<Expr> {
    let ty = tested_type(test, &[&left, &right]).map_err(|error| error.at(covering([&left, &right])))?;
    Ok(compare(test, cast(left, ty), cast(right, ty)))
}

pub(super) fn comparison_of(op: &BinaryOperator) -> Option<Comparison> {
    Some(match op {
        BinaryOperator::Eq => Comparison::Eq,
        BinaryOperator::NotEq => Comparison::Ne,
        BinaryOperator::Lt => Comparison::Lt,
        BinaryOperator::LtEq => Comparison::Le,
        BinaryOperator::Gt => Comparison::Gt,
        BinaryOperator::GtEq => Comparison::Ge,
        _ => return None,
    })
}

/// The subquery is `None` for a list.
fn quantified<'e>(op: &BinaryOperator, right: &'e ast::Expr) -> Result<(Comparison, Option<&'e ast::Query>)> {
    match (comparison_of(op), unparenthesized(right)) {
        (Some(test), ast::Expr::Subquery(query)) => Ok((test, Some(query))),
        (Some(test), _) => Ok((test, None)),
        _ => Err(Error::unsupported("ANY and ALL other than in a comparison")),
    }
}

/// The terms of a chain of one operator, found without recursion.
pub(super) fn operands<'e>(chain: &'e ast::Expr, operator: &BinaryOperator) -> Vec<&'e ast::Expr> {
    let (mut pending, mut terms) = (vec![chain], Vec::new());
    while let Some(expr) = pending.pop() {
        match unparenthesized(expr) {
            ast::Expr::BinaryOp { left, op, right } if op == operator => pending.extend([&**right, left]),
            term => terms.push(term),
        }
    }
    terms
}

pub(super) fn unparenthesized(mut expr: &ast::Expr) -> &ast::Expr {
    while let ast::Expr::Nested(inner) = expr {
        expr = inner;
    }
    expr
}

/// The digits of a number under any minus signs, and whether those make it negative.
pub(super) fn signed_digits(mut expr: &ast::Expr) -> Option<(&str, bool)> {
    let mut negative = false;
    loop {
        match unparenthesized(expr) {
            ast::Expr::UnaryOp { op: UnaryOperator::Minus, expr: inner } => (expr, negative) = (inner, !negative),
            ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, false), .. }) => {
                return Some((digits, negative));
            }
            _ => return None,
        }
    }
}
