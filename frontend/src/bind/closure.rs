//! `try` and the lambdas over lists. A body is closed: the columns that it mentions become the operands of its call.

use sqlparser::ast;
use yokedb_functions as functions;
use yokedb_ir::{Closure, ClosureUse, ColumnId, DataType, Error, Expr, ExprKind, Result};

use super::operator::unparenthesized;
use super::types::convert;
use super::unnest::as_list;
use super::{Binder, Scope, refuse};
use crate::plan::Origin;
use crate::plan::expr::{deduplicate, substituted};

impl Binder<'_> {
    /// `list_transform` or `list_filter`. A lambda's second parameter counts from 1.
    pub(super) fn lambda_call(&mut self, name: &str, used_to: ClosureUse, arguments: &[&ast::Expr]) -> Result<Expr> {
        let (list, lambda) = match arguments {
            [list, last]
                if let ast::Expr::Lambda(lambda) = unparenthesized(last)
                    && lambda.params.len() <= 2 =>
            {
                (as_list(self.expr(list)?, name)?, lambda)
            }
            _ => return Err(Error::invalid(format!("`{name}` takes a list and a lambda, such as `lambda x: x + 1`"))),
        };
        refuse([(lambda.params.iter().any(|parameter| parameter.data_type.is_some()), "types in a lambda")])?;
        let types = [list.ty.element().unwrap_or(DataType::Null), DataType::BigInt];
        let parameters = lambda.params.iter().zip(types).map(|(parameter, ty)| {
            let id = self.context.add_column(&parameter.name.value, ty, Origin::Unknown);
            (parameter.name.value.clone(), self.context.expr(id))
        });
        let parameters: Vec<_> = parameters.collect();
        let arguments = self.arguments.clone();
        self.arguments.retain(|name, _| !parameters.iter().any(|(own, _)| own.eq_ignore_ascii_case(name)));
        let (body, _) = self.in_scope(Scope::of(None, parameters.clone()), |binder| {
            let body = binder.expr(&lambda.body)?;
            let is_open = !binder.frame.subqueries.is_empty() || !binder.frame.windows.is_empty();
            refuse([(is_open, "a subquery, a window, `unnest` or a random value in a lambda")]).map(|()| body)
        })?;
        self.arguments = arguments;
        let (ty, body) = match used_to {
            ClosureUse::Filter => (list.ty, convert(body, DataType::Boolean)?),
            _ => (functions::list_type(body.ty)?, body),
        };
        let parameters: Vec<_> = parameters.into_iter().map(|(_, parameter)| parameter).collect();
        Ok(closed(used_to, &body, Some(list), &parameters, ty))
    }
}

/// NULL wherever the expression would fail.
pub(super) fn attempt(body: &Expr) -> Expr {
    if functions::can_fail(body) { closed(ClosureUse::Try, body, None, &[], body.ty) } else { body.clone() }
}

fn closed(used_to: ClosureUse, body: &Expr, list: Option<Expr>, parameters: &[Expr], ty: DataType) -> Expr {
    let is_captured = |node: &&Expr| node.as_column().is_some() && !parameters.contains(node);
    let mut captured: Vec<_> = body.nodes().filter(is_captured).cloned().collect();
    deduplicate(&mut captured);
    let numbered = captured.iter().chain(parameters).zip(u32::from(list.is_some())..);
    let renaming =
        numbered.filter_map(|(column, at)| Some((column.as_column()?, Expr::column(ColumnId(at), column.ty))));
    let mut closure = Closure { used_to, body: substituted(body, &renaming.collect()) };
    // No pass sees the body, so it must hold no place in what may be a view's text.
    super::from::forget_spans(&mut closure.body);
    Expr::new(ExprKind::Apply(closure.into(), list.into_iter().chain(captured).collect()), ty)
}
