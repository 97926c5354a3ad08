//! Binds scalar expressions. Nothing is folded yet, because a literal coerces more freely than a constant.

use sqlparser::ast::{self, BinaryOperator, CastKind, InTarget};
use yokedb_functions as functions;
use yokedb_ir::{Cancel, CastFailure, Comparison, DataType, Error, Expr, ExprKind, Result, Span, Value};

use super::operator::operands;
use super::subquery::Need;
use super::types::{constant_value, convert, data_type, require_cast};
use super::{Binder, Scope, refuse};
use crate::limits::{MAX_EXPRESSION_DEPTH, exceeded, with_stack};
use crate::parse::span;
use crate::plan::expr::{and, boolean, compare, is_not_null, is_null, not, null, or};

impl Binder<'_> {
    pub(super) fn expr(&mut self, expr: &ast::Expr) -> Result<Expr> {
        self.expr_for(expr, Need::Value)
    }

    pub(super) fn exprs<'e>(&mut self, exprs: impl IntoIterator<Item = &'e ast::Expr>) -> Result<Vec<Expr>> {
        let mut bound = Vec::new();
        for expr in exprs {
            match self.unpacked(expr)? {
                Some(columns) => bound.extend(columns),
                None => bound.push(self.expr(expr)?),
            }
        }
        Ok(bound)
    }

    /// Binds a condition that keeps the rows where it is true. Its conjuncts are to be [filters](Self::filter).
    pub(super) fn condition(&mut self, expr: &ast::Expr) -> Result<Expr> {
        let conjuncts = operands(expr, &BinaryOperator::And).into_iter().map(|conjunct| self.truth(conjunct));
        let mut condition = and(conjuncts.collect::<Result<_>>()?);
        condition.span = condition.span.or_else(|| covering(condition.children()));
        Ok(condition)
    }

    /// Binds a BOOLEAN of which it matters only whether it is true.
    pub(super) fn truth(&mut self, expr: &ast::Expr) -> Result<Expr> {
        convert(self.expr_for(expr, Need::Truth)?, DataType::Boolean)
    }

    /// Binds an expression that sees no columns. Constants take no room in a plan, so they count against no limit.
    pub(super) fn constant_expr(&mut self, expr: &ast::Expr, clause: &str) -> Result<Expr> {
        let (expr, _) = self.in_scope(Scope::default(), |binder| binder.expr(expr))?;
        if expr.columns().next().is_some() {
            return Err(Error::unsupported(format!("a column or a subquery in {clause}")).at(expr.span));
        }
        Ok(expr)
    }

    pub(super) fn constant(&mut self, expr: &ast::Expr, ty: DataType, clause: &str) -> Result<Value> {
        constant_value(&convert(self.constant_expr(expr, clause)?, ty)?).unwrap_or(Ok(Value::Null))
    }

    fn expr_for(&mut self, expr: &ast::Expr, need: Need) -> Result<Expr> {
        Cancel::check_current()?;
        self.expression_depth += 1;
        if self.expression_depth > MAX_EXPRESSION_DEPTH {
            return Err(exceeded("the depth of an expression", MAX_EXPRESSION_DEPTH));
        }
        let first = self.context.next_column();
        let mut bound = with_stack(|| self.bind_expr(expr, need)).map_err(|error| error.at(first_span(expr)))?;
        if !matches!(expr, ast::Expr::Nested(_)) {
            self.guard_operands(&bound, first)?;
        }
        self.expression_depth -= 1;
        bound.span = bound.span.or_else(|| covering(bound.children())).or_else(|| first_span(expr));
        Ok(bound)
    }

    fn bind_expr(&mut self, expr: &ast::Expr, need: Need) -> Result<Expr> {
        use ast::Expr as Ast;
        let negate = |negated: bool, expr| if negated { not(expr) } else { expr };
        match expr {
            Ast::Identifier(name) if crate::forms::is_marker(name) => self.marked_column(expr),
            Ast::Identifier(name) => self.column(std::slice::from_ref(name)),
            Ast::CompoundIdentifier(parts) => self.column(parts),
            Ast::Value(value) => self.literal(&value.value),
            Ast::TypedString(ast::TypedString { data_type, value, uses_odbc_syntax: false }) => {
                explicit_cast(self.literal(&value.value)?, data_type, CastFailure::Error)
            }
            Ast::Interval(interval) => self.interval(interval),
            Ast::Nested(inner) => self.expr_for(inner, need),
            Ast::Cast { kind, expr, data_type, format } => {
                refuse([(format.is_some(), "FORMAT in a cast"), (*kind == CastKind::SafeCast, "SAFE_CAST")])?;
                let failure = if *kind == CastKind::TryCast { CastFailure::Null } else { CastFailure::Error };
                explicit_cast(self.expr(expr)?, data_type, failure)
            }
            Ast::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), .. } => {
                let terms =
                    operands(expr, op).into_iter().map(|term| convert(self.expr_for(term, need)?, DataType::Boolean));
                let terms = terms.collect::<Result<_>>()?;
                Ok(if *op == BinaryOperator::And { and(terms) } else { or(terms) })
            }
            Ast::BinaryOp { left, op, right } => self.binary(left, op, right),
            Ast::UnaryOp { op, expr } => self.unary(op, expr),
            Ast::IsNull(operand) | Ast::IsUnknown(operand) => Ok(is_null(self.expr(operand)?)),
            Ast::IsNotNull(operand) | Ast::IsNotUnknown(operand) => Ok(is_not_null(self.expr(operand)?)),
            Ast::IsTrue(operand) => self.truth_test(operand, Comparison::NotDistinct, true),
            Ast::IsNotTrue(operand) => self.truth_test(operand, Comparison::Distinct, true),
            Ast::IsFalse(operand) => self.truth_test(operand, Comparison::NotDistinct, false),
            Ast::IsNotFalse(operand) => self.truth_test(operand, Comparison::Distinct, false),
            Ast::IsDistinctFrom(left, right) => self.compare(Comparison::Distinct, left, right),
            Ast::IsNotDistinctFrom(left, right) => self.compare(Comparison::NotDistinct, left, right),
            Ast::Between { expr, negated, low, high } => Ok(negate(*negated, self.between(expr, low, high)?)),
            Ast::In { expr, target: InTarget::List(list), negated, global: false } => {
                Ok(negate(*negated, self.in_list(expr, list)?))
            }
            Ast::In { expr, target: InTarget::Subquery(query), negated, global: false } => {
                let need = if *negated { Need::Value } else { need };
                Ok(negate(*negated, self.any_subquery(expr, Comparison::Eq, query, need)?))
            }
            Ast::AnyOp { left, compare_op, right, is_some: _ } => self.any(left, compare_op, right, need),
            Ast::AllOp { left, compare_op, right } => self.all(left, compare_op, right),
            Ast::Exists { subquery, negated } => Ok(negate(*negated, self.exists_subquery(subquery)?)),
            Ast::Subquery(query) => self.scalar_subquery(query),
            Ast::Like { negated, any: false, expr: text, pattern, escape_char }
            | Ast::ILike { negated, any: false, expr: text, pattern, escape_char } => {
                let name = if matches!(expr, Ast::Like { .. }) { "like" } else { "ilike" };
                let operands = self.compared([&**text, pattern].into_iter().chain(escape_char.as_deref()))?;
                Ok(negate(*negated, super::call(name, operands)?))
            }
            Ast::Case { operand, conditions, else_result, case_token: _, end_token: _ } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())
            }
            Ast::Function(function) if super::grouping_sets::is_grouping(function) => self.grouping(function),
            Ast::SimilarTo { negated, expr, pattern, escape_char: None } => {
                Ok(negate(*negated, self.call("regexp_full_match", [&**expr, pattern])?))
            }
            Ast::In { expr, target: InTarget::Unnest(whole), negated, global: false } => {
                Ok(negate(*negated, self.member(expr, whole)?))
            }
            Ast::CompoundFieldAccess { root, access_chain } => self.subscripted(root, access_chain),
            Ast::Function(function) => self.function(function),
            _ => self.special_call(expr).unwrap_or_else(|| Err(Error::unsupported(feature(expr)))),
        }
    }

    fn literal(&self, value: &ast::Value) -> Result<Expr> {
        match value {
            ast::Value::Number(digits, false) => number(digits),
            ast::Value::SingleQuotedString(string)
            | ast::Value::EscapedStringLiteral(string)
            | ast::Value::DollarQuotedString(ast::DollarQuotedString { value: string, tag: _ }) => Ok(text(string)),
            ast::Value::HexStringLiteral(digits) => super::call("unhex", vec![text(digits)]),
            ast::Value::Boolean(value) => Ok(boolean(*value)),
            ast::Value::Null => Ok(null(DataType::Null)),
            ast::Value::Placeholder(name) => {
                let index = name.strip_prefix('$').and_then(|digits| digits.parse::<usize>().ok()?.checked_sub(1));
                let parameter = index.and_then(|index| self.parameters.get(index));
                let (value, ty) = parameter.ok_or_else(|| Error::unsupported("named parameters"))?;
                Ok(Expr::literal(value.clone(), ty.in_session()))
            }
            _ => Err(Error::unsupported("this kind of literal")),
        }
    }

    fn truth_test(&mut self, operand: &ast::Expr, test: Comparison, truth: bool) -> Result<Expr> {
        Ok(compare(test, convert(self.expr(operand)?, DataType::Boolean)?, boolean(truth)))
    }

    /// A second copy of an operand, charged to the statement's limit.
    pub(super) fn copy(&mut self, expr: &Expr) -> Result<Expr> {
        self.context.spend_expression_nodes(expr.nodes().count())?;
        Ok(expr.clone())
    }
}

pub(super) fn number(digits: &str) -> Result<Expr> {
    functions::numeric_literal(&digits.replace('_', "")).map(|(value, ty)| Expr::literal(value, ty))
}

pub(super) fn text(string: &str) -> Expr {
    Expr::literal(string.into(), DataType::Varchar)
}

/// Even a cast to the same type is kept, since its result is no longer a literal.
fn explicit_cast(operand: Expr, ty: &ast::DataType, failure: CastFailure) -> Result<Expr> {
    let ty = data_type(ty)?;
    let operand = match require_cast(&operand, ty) {
        Err(_) if failure == CastFailure::Null => null(ty),
        outcome => outcome.map(|()| operand)?,
    };
    Ok(Expr::new(ExprKind::Cast(Box::new(operand), failure), ty))
}

pub(super) fn covering<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> Option<Span> {
    let spans = exprs.into_iter().filter_map(|expr| expr.span);
    spans.reduce(|a, b| Span { start: a.start.min(b.start), end: a.end.max(b.end) })
}

/// The place of an expression's first name or constant. The parser's own spans walk the whole tree recursively.
pub(super) fn first_span(mut expr: &ast::Expr) -> Option<Span> {
    use ast::Expr as Ast;
    for _ in 0..8 {
        expr = match expr {
            Ast::Identifier(name) => return span(name.span),
            Ast::CompoundIdentifier(parts) => return span(parts.first()?.span),
            Ast::Value(value) | Ast::TypedString(ast::TypedString { value, .. }) => return span(value.span),
            Ast::Function(function) => return span(function.name.0.last()?.as_ident()?.span),
            Ast::Case { case_token, .. } => return span(case_token.0.span),
            Ast::Nested(expr)
            | Ast::BinaryOp { left: expr, .. }
            | Ast::UnaryOp { expr, .. }
            | Ast::Cast { expr, .. } => expr,
            Ast::Tuple(fields) => fields.first()?,
            Ast::Subquery(query) | Ast::Exists { subquery: query, .. } => return select_span(&query.body),
            Ast::In { expr, .. } | Ast::Between { expr, .. } | Ast::Like { expr, .. } | Ast::Collate { expr, .. } => {
                expr
            }
            _ => return None,
        };
    }
    None
}

/// The place of the word SELECT, which stands for a query's when nothing closer is known.
pub(super) fn select_span(body: &ast::SetExpr) -> Option<Span> {
    span(body.as_select()?.select_token.0.span)
}

fn feature(expr: &ast::Expr) -> &'static str {
    use ast::Expr as Ast;
    match expr {
        Ast::Tuple(_) | Ast::Struct { .. } | Ast::Dictionary(_) | Ast::Map(_) => "row, struct and map values",
        Ast::Collate { .. } => "COLLATE, other than on an operand of a comparison or on a key of ORDER BY",
        Ast::SimilarTo { .. } | Ast::RLike { .. } => "REGEXP, and SIMILAR TO with ESCAPE",
        Ast::Like { .. } | Ast::ILike { .. } => "LIKE ANY",
        Ast::Lambda(_) => "lambda functions",
        Ast::JsonAccess { .. } | Ast::IsJson { .. } => "JSON",
        Ast::Convert { .. } => "CONVERT",
        Ast::Wildcard(_) | Ast::QualifiedWildcard(..) => "`*` inside an expression",
        _ => "this kind of expression",
    }
}
