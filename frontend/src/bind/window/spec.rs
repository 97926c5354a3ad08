//! What follows OVER: names of windows, keys, and the frame as it is written.

use sqlparser::ast::{self, NamedWindowExpr, WindowFrameBound, WindowFrameUnits, WindowType};
use yokedb_ir::{DataType, Error, Expr, Result};

use crate::bind::query::sort_key;
use crate::bind::types::constant_value;
use crate::bind::{Binder, refuse, unknown};
use crate::frames::Exclusion;
use crate::parse::span;
use crate::plan::SortKey;
use crate::plan::expr::{cast, is_constant};

pub(super) struct Spec {
    pub partition: Vec<Expr>,
    pub order: Vec<SortKey>,
    pub units: WindowFrameUnits,
    pub edges: [Edge; 2],
    pub exclusion: Exclusion,
}

pub(super) enum Edge {
    Unbounded,
    Current,
    Preceding(Expr),
    Following(Expr),
}

impl Spec {
    pub fn covers_partition(&self) -> bool {
        let all_are_peers = self.order.is_empty() && self.units != WindowFrameUnits::Rows;
        let reaches = |edge: &Edge| matches!(edge, Edge::Unbounded) || matches!(edge, Edge::Current) && all_are_peers;
        self.exclusion == Exclusion::NoOthers && self.edges.iter().all(reaches)
    }

    /// The most rows in a frame, if its offsets say so.
    pub fn longest(&self) -> Option<u64> {
        let rows = |offset: &Expr| constant_value(&cast(offset.clone(), DataType::BigInt))?.ok()?.as_int();
        let [start, end] = self.edges.each_ref().map(|edge| match edge {
            Edge::Unbounded => None,
            Edge::Current => Some(0),
            Edge::Preceding(offset) => rows(offset).map(|rows| -rows),
            Edge::Following(offset) => rows(offset),
        });
        u64::try_from(end? - start? + 1).ok().filter(|_| self.units == WindowFrameUnits::Rows)
    }

    /// Whether all rows have the same offsets.
    pub fn is_steady(&self) -> bool {
        self.offsets().all(is_constant)
    }

    pub fn offsets(&self) -> impl Iterator<Item = &Expr> {
        self.edges.iter().filter_map(|edge| match edge {
            Edge::Preceding(offset) | Edge::Following(offset) => Some(offset),
            Edge::Unbounded | Edge::Current => None,
        })
    }

    /// Whether every frame starts where its partition does, and has no gap.
    pub fn is_running(&self) -> bool {
        self.exclusion == Exclusion::NoOthers && matches!(self.edges[0], Edge::Unbounded)
    }
}

impl Binder<'_> {
    /// The WINDOW clause. A window may build on those before it.
    pub(in crate::bind) fn name_windows(&mut self, definitions: &[ast::NamedWindowDefinition]) -> Result<()> {
        for ast::NamedWindowDefinition(name, window) in definitions {
            let window = match window {
                NamedWindowExpr::NamedWindow(other) => self.named_window(other)?.clone(),
                NamedWindowExpr::WindowSpec(window) => self.inherit(window)?,
            };
            if self.frame.windows.named.insert(name.value.to_ascii_lowercase(), window).is_some() {
                return Err(Error::invalid(format!("the window `{}` is defined twice", name.value)).at(span(name.span)));
            }
        }
        Ok(())
    }

    /// The window with every part written out.
    pub(super) fn resolve_window(&self, window: &WindowType) -> Result<ast::WindowSpec> {
        match window {
            WindowType::NamedWindow(name) => self.named_window(name).cloned(),
            WindowType::WindowSpec(window) => self.inherit(window),
        }
    }

    fn named_window(&self, name: &ast::Ident) -> Result<&ast::WindowSpec> {
        let named = &self.frame.windows.named;
        named.get(&name.value.to_ascii_lowercase()).ok_or_else(|| unknown("window", name, named.keys()))
    }

    fn inherit(&self, window: &ast::WindowSpec) -> Result<ast::WindowSpec> {
        let Some(name) = &window.window_name else { return Ok(window.clone()) };
        let base = self.named_window(name)?;
        let conflicts = [
            (base.window_frame.is_some(), "a frame, so no other can build on it"),
            (!base.partition_by.is_empty() && !Exclusion::of(window).1.is_empty(), "its own PARTITION BY"),
            (!base.order_by.is_empty() && !window.order_by.is_empty(), "its own ORDER BY"),
        ];
        if let Some((_, part)) = conflicts.into_iter().find(|conflict| conflict.0) {
            return Err(Error::invalid(format!("the window `{}` has {part}", name.value)).at(span(name.span)));
        }
        Ok(ast::WindowSpec {
            window_name: None,
            partition_by: [&window.partition_by[..], &base.partition_by].concat(),
            order_by: [&window.order_by[..], &base.order_by].concat(),
            window_frame: window.window_frame.clone(),
        })
    }

    pub(super) fn spec(&mut self, window: &WindowType) -> Result<Spec> {
        let window = self.resolve_window(window)?;
        let (exclusion, partition) = Exclusion::of(&window);
        let (partition, order) = (self.exprs(partition)?, self.sort_keys(&window.order_by)?);
        let ast::WindowFrame { units, start_bound, end_bound } = window.window_frame.unwrap_or_default();
        let bounds = [start_bound, end_bound.unwrap_or(WindowFrameBound::CurrentRow)];
        let [first, last] = bounds.each_ref().map(|bound| match bound {
            WindowFrameBound::Preceding(offset) => u8::from(offset.is_some()),
            WindowFrameBound::CurrentRow => 2,
            WindowFrameBound::Following(offset) => 3 + u8::from(offset.is_none()),
        });
        if first > last || first == 4 || last == 0 {
            return Err(Error::invalid("a frame cannot end before it starts"));
        }
        let [start, end] = bounds.map(|bound| match bound {
            WindowFrameBound::CurrentRow => Ok(Edge::Current),
            WindowFrameBound::Preceding(Some(offset)) => self.offset(&offset, units).map(Edge::Preceding),
            WindowFrameBound::Following(Some(offset)) => self.offset(&offset, units).map(Edge::Following),
            WindowFrameBound::Preceding(None) | WindowFrameBound::Following(None) => Ok(Edge::Unbounded),
        });
        let spec = Spec { partition, order, units, edges: [start?, end?], exclusion };
        if units == WindowFrameUnits::Range && spec.order.len() != 1 && (first % 2 == 1 || last % 2 == 1) {
            return Err(Error::invalid("a RANGE frame with an offset needs exactly one key in ORDER BY"));
        }
        Ok(spec)
    }

    /// The parser takes any offset in quotes for an interval.
    fn offset(&mut self, offset: &ast::Expr, units: WindowFrameUnits) -> Result<Expr> {
        match offset {
            ast::Expr::Interval(interval) if interval.leading_field.is_none() && units != WindowFrameUnits::Range => {
                self.expr(&interval.value)
            }
            _ => self.expr(offset),
        }
    }

    /// An ORDER BY within a call, where a number is just a constant.
    pub(in crate::bind) fn sort_keys(&mut self, terms: &[ast::OrderByExpr]) -> Result<Vec<SortKey>> {
        let key = |ast::OrderByExpr { expr, options, with_fill }: &ast::OrderByExpr| {
            refuse([(with_fill.is_some(), "WITH FILL")])?;
            sort_key(self.expr(expr)?, options)
        };
        terms.iter().map(key).collect()
    }
}
