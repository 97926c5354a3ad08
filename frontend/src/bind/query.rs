//! Binds a query's outer clauses (WITH, ORDER BY, LIMIT) and VALUES.

use sqlparser::ast::{self, OrderByKind, OrderBySort, SetExpr};
use yokedb_ir::{DataType, Error, Expr, Field, Result, Value};

use super::expr::select_span;
use super::operator::{signed_digits, unparenthesized};
use super::types::{common_type, constant_value, convert};
use super::{Binder, Bound, Scope, refuse};
use crate::forms::{Form, is_marker};
use crate::limits::{MAX_NESTING, exceeded, with_stack};
use crate::parse::span;
use crate::plan::expr::cast;
use crate::plan::{Node, Origin, SortKey};

impl Binder<'_> {
    pub(super) fn query(&mut self, query: &ast::Query) -> Result<Bound> {
        let ast::Query {
            with,
            body,
            order_by,
            limit_clause,
            fetch,
            locks,
            for_clause,
            settings,
            format_clause,
            pipe_operators,
        } = query;
        refuse([
            (!locks.is_empty() || for_clause.is_some(), "FOR after a query"),
            (settings.is_some() || format_clause.is_some(), "SETTINGS and FORMAT"),
            (!pipe_operators.is_empty(), "pipe operators"),
        ])?;
        self.query_depth += 1;
        if self.query_depth > MAX_NESTING {
            return Err(exceeded("the depth of nesting", MAX_NESTING));
        }
        let (outer_ctes, outer_synonyms) = (self.ctes.len(), std::mem::take(&mut self.synonyms));
        with.iter().try_for_each(|with| self.with(with))?;
        let (Bound { node, columns }, keys) = with_stack(|| match &**body {
            SetExpr::Select(select) => self.select(select, order_by.as_ref()),
            _ => self.set_expr(body).and_then(|bound| self.order_result(bound, order_by.as_ref())),
        })
        .map_err(|error| error.at(select_span(body)))?;
        let node = self.limit(node, keys, limit_clause.as_ref(), fetch.as_ref())?;
        self.ctes.truncate(outer_ctes);
        self.synonyms = outer_synonyms;
        self.query_depth -= 1;
        Ok(Bound { node, columns })
    }

    /// A definition is shared by all its uses unless it is correlated. One that is used once is put back later.
    pub(super) fn with(&mut self, with: &ast::With) -> Result<()> {
        let ast::With { with_token: _, recursive, cte_tables } = with;
        let first = self.ctes.len();
        for ast::Cte { alias, query, from, materialized: _, closing_paren_token: _ } in cte_tables {
            refuse([(from.is_some(), "FROM after a common table expression")])?;
            let name = alias.name.value.to_ascii_lowercase();
            if self.ctes[first..].iter().any(|(other, _)| *other == name) {
                return Err(Error::invalid(format!("`{name}` is defined twice in WITH")).at(span(alias.name.span)));
            }
            self.spend_join()?;
            let Bound { node, mut columns } =
                if *recursive { self.recursive_query(alias, query)? } else { self.query(query)? };
            columns
                .iter_mut()
                .zip(super::from::column_aliases(alias)?)
                .for_each(|(column, name)| column.0.clone_from(name));
            let node = if node.free_columns().is_empty() {
                self.context.share_columns(node, columns.iter().map(|(_, id)| *id).collect())
            } else {
                node
            };
            self.ctes.push((name, Bound { node, columns }));
        }
        Ok(())
    }

    /// ORDER BY after something other than a SELECT sees only the result's columns.
    fn order_result(&mut self, bound: Bound, order_by: Option<&ast::OrderBy>) -> Result<(Bound, Vec<SortKey>)> {
        let Bound { node, columns } = bound;
        let items: Vec<_> = columns.iter().map(|(name, id)| (name.clone(), self.context.expr(*id))).collect();
        let ((node, keys), _) = self.in_scope(Scope::of(None, items.clone()), |binder| {
            let keys = binder.order_by(order_by, &items)?;
            keys.iter().try_for_each(|key| binder.forbid_aggregates(&key.expr, "this ORDER BY"))?;
            Ok((binder.join_subqueries(node, keys.iter().map(|key| &key.expr))?, keys))
        })?;
        Ok((Bound { node, columns }, keys))
    }

    /// A bare name means an item of the select list before it means a column.
    pub(super) fn order_by(
        &mut self,
        order_by: Option<&ast::OrderBy>,
        items: &[(String, Expr)],
    ) -> Result<Vec<SortKey>> {
        let Some(ast::OrderBy { kind, interpolate }) = order_by else { return Ok(Vec::new()) };
        refuse([(interpolate.is_some(), "INTERPOLATE")])?;
        let terms = match kind {
            OrderByKind::All(options) => return self.order_by_all(items, options),
            OrderByKind::Expressions(terms) => terms,
        };
        if let [ast::OrderByExpr { expr, options, with_fill: None }] = &terms[..]
            && self.is_plain_star(expr)
        {
            return self.order_by_all(items, options);
        }
        let mut keys = Vec::new();
        for ast::OrderByExpr { expr, options, with_fill } in terms {
            refuse([(with_fill.is_some(), "WITH FILL")])?;
            // A row's NULL fields count as the greatest.
            if let Some(fields) = super::row::fields(expr) {
                let descending = is_descending(options)?;
                keys.extend(
                    self.exprs(fields)?
                        .into_iter()
                        .map(|expr| Ok(SortKey { expr, descending, nulls_first: descending })),
                );
                continue;
            }
            if let (term, Some(collation)) = super::collation::split(expr) {
                let key = self.ordered_item(term, items)?.map_or_else(|| self.expr(term), Ok)?;
                keys.push(sort_key(super::collation::key(key, &collation)?, options));
                continue;
            }
            let exprs = match self.ordered_item(expr, items)? {
                Some(item) => vec![self.copy(&item)?],
                None => self.order_terms(expr)?,
            };
            keys.extend(exprs.into_iter().map(|expr| sort_key(expr, options)));
        }
        keys.into_iter().collect()
    }

    fn order_by_all(&mut self, items: &[(String, Expr)], options: &ast::OrderByOptions) -> Result<Vec<SortKey>> {
        items.iter().map(|(_, expr)| sort_key(self.copy(expr)?, options)).collect()
    }

    /// The item of the select list that a term of ORDER BY names, if it names one.
    fn ordered_item(&self, term: &ast::Expr, items: &[(String, Expr)]) -> Result<Option<Expr>> {
        let item = match unparenthesized(term) {
            ast::Expr::Identifier(name) if !is_marker(name) => {
                self.frame.aliases.get(&name.value.to_ascii_lowercase()).or_else(|| {
                    items.iter().find(|(item, _)| item.eq_ignore_ascii_case(&name.value)).map(|(_, expr)| expr)
                })
            }
            ast::Expr::Value(value)
                if signed_digits(term).is_none() && !matches!(value.value, ast::Value::Placeholder(_)) =>
            {
                return Err(Error::invalid("ORDER BY a constant has no effect").at(span(value.span)));
            }
            _ => self.ordinal(term, items, "ORDER BY")?,
        };
        Ok(item.or_else(|| self.item_by_synonym(term, items)).cloned())
    }

    /// The item of the select list that `2` or `#2` stands for; `None` for anything else.
    pub(super) fn ordinal<'i>(
        &self,
        expr: &ast::Expr,
        items: &'i [(String, Expr)],
        clause: &str,
    ) -> Result<Option<&'i Expr>> {
        let number = match (signed_digits(expr), self.parsed.forms().get(expr)) {
            (Some((digits, negative)), _) => digits.parse::<usize>().ok().filter(|_| !negative),
            (_, Some(&Form::Position(number))) => number.try_into().ok(),
            _ => return Ok(None),
        };
        let item = number.and_then(|number| items.get(number.checked_sub(1)?));
        let out_of_range = || Error::invalid(format!("a position in {clause} must be from 1 to {}", items.len()));
        item.map(|(_, expr)| Some(expr)).ok_or_else(|| out_of_range().at(super::expr::first_span(expr)))
    }

    /// `defaults` are of the columns that an INSERT fills; without them each column takes its values' common type.
    pub(super) fn values(&mut self, values: &ast::Values, defaults: Option<&[Expr]>) -> Result<Values> {
        let ast::Values { explicit_row, value_keyword, rows } = values;
        refuse([(*explicit_row || *value_keyword, "this form of VALUES")])?;
        let width = defaults.map_or_else(|| rows.first().map_or(0, |row| row.content.len()), <[_]>::len);
        if let Some(row) = rows.iter().find(|row| row.content.len() != width || width == 0) {
            let message = format!("this row has {} values where {width} are expected", row.content.len());
            return Err(Error::invalid(message).at(span(row.opening_token.0.span.union(&row.closing_token.0.span))));
        }
        let (values, _) = self.in_scope(Scope::default(), |binder| {
            let mut cell = |(at, expr): (usize, &ast::Expr)| match (expr, defaults) {
                (_, Some(defaults)) if super::change::is_default(expr) => Ok(defaults[at].clone()),
                _ => binder.expr(expr).and_then(|expr| binder.forbid_aggregates(&expr, "VALUES").map(|()| expr)),
            };
            let rows = rows
                .iter()
                .map(|row| row.content.iter().enumerate().map(&mut cell).collect())
                .collect::<Result<Vec<Vec<_>>>>()?;
            let types = match defaults {
                Some(defaults) => defaults.iter().map(|default| default.ty).collect::<Vec<_>>(),
                None => (0..width).map(|at| common_type(rows.iter().map(|row| &row[at]))).collect::<Result<_>>()?,
            };
            let convert = |row: Vec<Expr>| row.into_iter().zip(&types).map(|(expr, &ty)| convert(expr, ty)).collect();
            let rows = rows.into_iter().map(convert).collect::<Result<Vec<Vec<_>>>>()?;
            match rows.iter().map(|row| row.iter().map(constant_value).collect()).collect::<Option<Result<_>>>() {
                Some(rows) => Ok(Values::Constant(types, rows?)),
                None => binder.computed_rows(rows, &types).map(Values::Computed),
            }
        })?;
        Ok(values)
    }

    fn computed_rows(&mut self, rows: Vec<Vec<Expr>>, types: &[DataType]) -> Result<Bound> {
        self.context.spend_relations(rows.len())?;
        let inputs =
            rows.into_iter().map(|row| Ok((self.join_subqueries(Node::unit(), &row)?, row))).collect::<Result<_>>()?;
        Ok(self.union(inputs, value_fields(types)))
    }

    pub(super) fn values_relation(&mut self, values: Values) -> Result<Bound> {
        match values {
            Values::Constant(types, rows) => {
                self.scan("VALUES", self.catalog.constant_table(value_fields(&types), &rows)?)
            }
            Values::Computed(bound) => Ok(bound),
        }
    }

    /// All rows of the inputs, cast to the fields' types.
    pub(super) fn union(&mut self, inputs: Vec<(Node, Vec<Expr>)>, fields: Vec<Field>) -> Bound {
        let cast_row =
            |row: Vec<Expr>| row.into_iter().zip(&fields).map(|(expr, field)| cast(expr, field.ty)).collect();
        let inputs = inputs.into_iter().map(|(node, row)| (node, cast_row(row))).collect();
        let ids: Vec<_> =
            fields.iter().map(|field| self.context.add_column(&field.name, field.ty, Origin::Unknown)).collect();
        let columns = fields.into_iter().map(|field| field.name).zip(ids.clone()).collect();
        Bound { node: Node::Union { inputs, columns: ids }, columns }
    }
}

pub(super) enum Values {
    Constant(Vec<DataType>, Vec<Vec<Value>>),
    Computed(Bound),
}

fn value_fields(types: &[DataType]) -> Vec<Field> {
    types.iter().enumerate().map(|(at, &ty)| Field { name: format!("col{at}"), ty }).collect()
}

pub(super) fn sort_key(expr: Expr, options: &ast::OrderByOptions) -> Result<SortKey> {
    Ok(SortKey { expr, descending: is_descending(options)?, nulls_first: options.nulls_first.unwrap_or(false) })
}

pub(super) fn is_descending(options: &ast::OrderByOptions) -> Result<bool> {
    refuse([(matches!(options.sort, Some(OrderBySort::Using(_))), "ORDER BY with USING")])?;
    Ok(options.sort == Some(OrderBySort::Desc))
}
