//! A frame as spans of positions.

use sqlparser::ast::WindowFrameUnits;
use yokedb_ir::pipeline::WindowFunction;
use yokedb_ir::{Comparison, DataType, Error, Expr, Value};

use super::frame::Frame;
use super::layers::Sheet;
use super::spec::{Edge, Spec};
use crate::bind::term::Term;
use crate::bind::types::comparison_type;
use crate::frames::Exclusion;

/// An offset of more rows than this reaches no further.
pub(super) const FARTHEST: i64 = 1 << 48;
const NEGATIVE: &str = "the offset of a frame cannot be negative";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Start,
    End,
}

impl<'s> Sheet<'s> {
    pub(super) fn frame(&self, spec: &Spec) -> Frame<'_, 's> {
        let start = self.edge(spec, Side::Start, &self.partition()[0]);
        let end = self.edge(spec, Side::End, &start);
        let within = |span: [Term; 2]| span.map(|edge| self.named(edge.clamp(&start, &end)));
        let own = || within([self.position(), self.position() + 1]);
        let around = |[first, last]: [Term; 2]| vec![[start.clone(), first], [last, end.clone()]];
        let mut spans = match spec.exclusion {
            Exclusion::NoOthers => vec![[start.clone(), end.clone()]],
            Exclusion::CurrentRow => around(own()),
            Exclusion::Group | Exclusion::Ties => around(within(self.peers())),
        };
        if spec.exclusion == Exclusion::Ties {
            spans.insert(1, own());
        }
        Frame {
            sheet: self,
            spans,
            running: spec.is_running(),
            longest: spec.longest(),
            steady: spec.is_steady(),
            tally: None,
        }
    }

    /// It lies from `least` to the partition's end.
    fn edge(&self, spec: &Spec, side: Side, least: &Term) -> Term {
        let (at, past) = (side as usize, side as i64);
        let (offset, sign) = match (&spec.edges[at], spec.units) {
            (Edge::Unbounded, _) => return self.partition()[at].clone(),
            (Edge::Current, WindowFrameUnits::Rows) => return self.named(self.position() + past),
            (Edge::Current, _) => return self.peers()[at].clone(),
            (Edge::Preceding(offset), _) => (self.stored(offset), "-"),
            (Edge::Following(offset), _) => (self.stored(offset), "+"),
        };
        let steps = |count: Term| self.require(count.ge(0), NEGATIVE, &count.with("least", FARTHEST));
        let position = match spec.units {
            WindowFrameUnits::Rows => {
                let count = offset.cast(DataType::BigInt);
                let count = self.require(count.exists(), "the offset of a ROWS frame cannot be NULL", &count);
                self.position().with(sign, steps(count)) + past
            }
            WindowFrameUnits::Groups => {
                let (keys, count) = (self.order.len(), steps(offset.cast(DataType::BigInt).or_else(0)));
                self.start_of(keys, self.run(keys, self.position()).with(sign, count) + past)
            }
            WindowFrameUnits::Range => self.search(side, sign, offset),
        };
        self.named(position.clamp(least, &self.partition()[1]))
    }

    /// Where the key or the offset is NULL, the edge is that of the row's peers.
    fn search(&self, side: Side, sign: &str, offset: Term) -> Term {
        let order = &self.order[0];
        let zero = |ty| Term::from(Expr::literal(Value::Int(0), ty));
        let (key, offset) = match (Term::from(&order.expr), offset) {
            (key, offset) if key.ty() == DataType::Null || offset.ty() == DataType::Null => {
                return self.peers()[side as usize].clone();
            }
            // Neither overflows, and a time does not go round the clock.
            (key, offset) if key.ty().is_integer() && offset.ty().is_integer() => (key.cast(DataType::HugeInt), offset),
            (key, offset) if key.ty() == DataType::Time => (zero(DataType::Date) + key, offset),
            (key, offset) if offset.ty().is_text() => (key.clone(), offset.cast(key.ty())),
            other => other,
        };
        if !offset.ty().is_numeric() && offset.ty() != DataType::Interval {
            let message = format!("the offset of a RANGE frame is a number or an INTERVAL, not {}", offset.ty());
            return Term(Err(Error::invalid(message)));
        }
        let least = if offset.ty() == DataType::Interval { zero(DataType::Interval) } else { zero(DataType::TinyInt) };
        let offset = self.require(offset.ge(least).or_else(true), NEGATIVE, &offset);
        let sought = self.named(key.with(if (sign == "+") == order.descending { "-" } else { "+" }, offset));
        let ty = match Term::all([key.clone(), sought.clone()]).and_then(|both| comparison_type(&both)) {
            Ok(ty) => ty,
            Err(error) => return Term(Err(error)),
        };
        let comparison = if side == Side::Start { Comparison::Ge } else { Comparison::Gt };
        let comparison = if order.descending { comparison.mirrored() } else { comparison };
        let (function, [start, end]) =
            (WindowFunction::Search { comparison, nulls_pass: !order.nulls_first }, self.partition());
        let found = self.call(function, &[key.cast(ty)], &[sought.cast(ty), start.only_if(sought.exists()), end]);
        self.peers()[side as usize].unless(sought.exists(), found)
    }
}
