//! Macros and variables. A macro's arguments are bound where it is called, and its body wherever they then stand.

use std::collections::hash_map::{Entry, HashMap};

use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, MacroDefinition};
use yokedb_ir::{DataType, Error, Expr, Result, Value};

use super::from::forget_spans;
use super::{Binder, Bound, Scope, refuse, simple_name, unknown};
use crate::parse::span;
use crate::{Definition, Parsed};

/// What each parameter of a macro stands for, by its name in lower case.
pub(super) type Arguments = HashMap<String, Expr>;

impl Binder<'_> {
    pub(super) fn create_macro(&self, name: &ast::ObjectName, or_replace: bool) -> Result<Definition> {
        refuse([(self.parsed.parameters() > 0, "parameters in a macro")])?;
        let name = simple_name(name)?;
        if !or_replace && self.find_macro(name).is_some() {
            let error = Error::invalid(format!("the macro `{}` already exists", name.value));
            return Err(error.at(span(name.span)).hint("`CREATE OR REPLACE` replaces it".to_owned()));
        }
        Ok(Definition::Macro(name.value.to_ascii_lowercase(), Some(self.parsed.clone())))
    }

    pub(super) fn drop_macro(&self, drop: &ast::DropFunction) -> Result<Definition> {
        let [ast::FunctionDesc { name, args: None }] = &drop.func_desc[..] else {
            return Err(Error::unsupported("this form of DROP MACRO"));
        };
        let name = simple_name(name)?;
        if !drop.if_exists && self.find_macro(name).is_none() {
            return Err(unknown("macro", name, self.catalog.definitions().into_iter().flat_map(|it| it.macros.keys())));
        }
        Ok(Definition::Macro(name.value.to_ascii_lowercase(), None))
    }

    /// `None` unless a macro of expressions has this name.
    pub(super) fn macro_call(&mut self, call: &ast::Function) -> Option<Result<Expr>> {
        let parsed = self.find_macro(simple_name(&call.name).ok()?)?;
        let (MacroDefinition::Expr(body), FunctionArguments::List(list)) = (parts(&parsed)?.1, &call.args) else {
            return None;
        };
        let has_clauses = call.over.is_some() || call.filter.is_some() || call.null_treatment.is_some();
        if has_clauses
            || !call.within_group.is_empty()
            || list.duplicate_treatment.is_some()
            || !list.clauses.is_empty()
        {
            return Some(Err(Error::invalid("a macro takes no DISTINCT, FILTER, ORDER BY or OVER")));
        }
        Some(self.expand(&parsed, &list.args, |binder| binder.expr(body)).and_then(|mut expr| {
            forget_spans(&mut expr);
            self.context.spend_expression_nodes(expr.nodes().count()).map(|()| expr)
        }))
    }

    /// `None` unless a macro of tables has this name.
    pub(super) fn table_macro(&mut self, name: &Ident, arguments: &[FunctionArg]) -> Option<Result<Bound>> {
        let parsed = self.find_macro(name)?;
        let MacroDefinition::Table(body) = parts(&parsed)?.1 else { return None };
        let expanded = self.in_scope(Scope::default(), |binder| {
            let mut bound = binder.expand(&parsed, arguments, |binder| binder.query(body))?;
            refuse([(!binder.frame.subqueries.is_empty(), "a subquery as the argument of a table macro")])?;
            bound.node.for_each_mut(|node| node.exprs_mut().into_iter().for_each(forget_spans));
            Ok(bound)
        });
        Some(expanded.map(|(bound, _)| bound))
    }

    fn expand<T>(
        &mut self,
        parsed: &Parsed,
        given: &[FunctionArg],
        body: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let parameters = parts(parsed).map_or(&[][..], |(parameters, _)| parameters);
        let (key, mut arguments) = (|name: &Ident| name.value.to_ascii_lowercase(), Arguments::new());
        for (at, argument) in given.iter().enumerate() {
            let (parameter, value) = match argument {
                FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), operator: _ } => {
                    (parameters.iter().find(|parameter| key(&parameter.name) == key(name)), value)
                }
                _ => (parameters.get(at), super::call::unnamed(argument)?),
            };
            let free = parameter.map(|parameter| key(&parameter.name)).filter(|name| !arguments.contains_key(name));
            let name = free.ok_or_else(|| Error::invalid("the macro has no parameter for one of these arguments"))?;
            arguments.insert(name, self.expr(value)?);
        }
        let outer = (std::mem::take(&mut self.arguments), std::mem::replace(&mut self.parsed, parsed.clone()));
        let bind = || {
            for ast::MacroArg { name, default_expr } in parameters {
                if let Entry::Vacant(argument) = arguments.entry(key(name)) {
                    let missing = || Error::invalid(format!("the macro's argument `{}` is missing", name.value));
                    argument.insert(self.constant_expr(default_expr.as_ref().ok_or_else(missing)?, "a default")?);
                }
            }
            self.arguments = arguments;
            body(self)
        };
        // Places in its text mean nothing in the statement that calls it.
        let bound = bind().map_err(|error| Error { span: None, ..error })?;
        (self.arguments, self.parsed) = outer;
        Ok(bound)
    }

    fn find_macro(&self, name: &Ident) -> Option<Parsed> {
        let macros = &self.catalog.definitions().filter(|all| !all.macros.is_empty())?.macros;
        macros.get(&name.value.to_ascii_lowercase()).cloned()
    }

    /// `SET VARIABLE`, whose value may take a query.
    pub(super) fn set_variable(&mut self, name: &Ident, value: &ast::Expr) -> Result<Definition> {
        let ((node, value), _) = self.in_scope(Scope::default(), |binder| {
            let value = match value {
                ast::Expr::Identifier(word) => super::expr::text(&word.value),
                _ => binder.expr(value)?,
            };
            Ok((binder.join_subqueries(crate::plan::Node::unit(), [&value])?, value))
        })?;
        let ty = value.ty;
        let rows = self.catalog.answer(self.plan(node, vec![(name.value.clone(), value)]))?;
        let value = rows.into_iter().flatten().next().unwrap_or(Value::Null);
        Ok(Definition::Variable(name.value.to_ascii_lowercase(), Some((value, ty))))
    }

    /// NULL if it is not set.
    pub(super) fn variable(&self, name: &str) -> Expr {
        let known = self.catalog.definitions().and_then(|all| all.variables.get(name)).cloned();
        let (value, ty) = known.unwrap_or((Value::Null, DataType::Null));
        Expr::literal(value, ty.in_session())
    }
}

/// The name after `SET VARIABLE` or `RESET VARIABLE`.
pub(super) fn variable_name(name: &ast::ObjectName) -> Option<&Ident> {
    let [kind, name] = &name.0[..] else { return None };
    name.as_ident().filter(|_| kind.as_ident().is_some_and(crate::forms::is_marker))
}

fn parts(parsed: &Parsed) -> Option<(&[ast::MacroArg], &MacroDefinition)> {
    let ast::Statement::CreateMacro { args, definition, .. } = parsed.statement() else { return None };
    Some((args.as_deref().unwrap_or_default(), definition))
}
