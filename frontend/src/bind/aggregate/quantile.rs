//! `median`, the quantile functions and `mad`, written in the primitives that pick a value by its rank.

use sqlparser::ast;
use yokedb_ir::pipeline::Quantile;
use yokedb_ir::{DataType, Error, Expr, Result, Value, list};

use super::writer::Writer;
use crate::bind::Binder;
use crate::bind::term::Term;
use crate::bind::types::constant_value;
use crate::bind::window::Frame;
use crate::plan::SortKey;
use crate::plan::expr::{cast, null};

/// Where `mad` takes an infinite moment to be. A result that is owed to one is NULL.
const INFINITE_MICROS: i64 = 1 << 61;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::bind) enum Ranking {
    /// Interpolated where the type allows it.
    Median,
    Continuous,
    /// Interpolated, and then given the values' type.
    Rounded,
    Discrete,
    /// The lower of the two that would be interpolated.
    Lower,
}

pub(super) enum Fractions {
    One(Fraction),
    List(Vec<Fraction>),
}

#[derive(Clone, Copy)]
pub(super) struct Fraction {
    size: f64,
    /// The size as [`Quantile::Covering`] takes it.
    parts: u64,
    /// A negative fraction counts from the other end.
    negative: bool,
}

impl Ranking {
    pub(super) fn takes_fraction(self) -> bool {
        self != Self::Median
    }
}

impl Fractions {
    pub const HALF: Self = Self::One(Fraction { size: 0.5, parts: Quantile::WHOLE / 2, negative: false });
}

impl Fraction {
    fn of(expr: &Expr) -> Result<Self> {
        let value = |ty| constant_value(&cast(expr.clone(), ty)).unwrap_or(Ok(Value::Null));
        let number = if expr.ty.is_numeric() { value(DataType::Double)?.as_float() } else { None };
        let Some(fraction) = number.filter(|fraction| fraction.abs() <= 1.0) else {
            return Err(Error::invalid("a quantile must be a number from -1 to 1").at(expr.span));
        };
        let parts = if expr.ty.is_float() {
            // 5/6 as a DOUBLE is a little more than five sixths, but is not meant to be.
            (fraction.abs() * (1.0 - 2.0 * f64::EPSILON) * Quantile::WHOLE as f64) as u64
        } else {
            let parts = value(DataType::Decimal { width: 38, scale: Quantile::WHOLE.ilog10() as u8 })?;
            parts.as_int().unwrap_or(0).unsigned_abs() as u64
        };
        Ok(Self { size: fraction.abs(), parts, negative: fraction < 0.0 })
    }
}

impl Binder<'_> {
    pub(super) fn fractions(&mut self, expr: &ast::Expr) -> Result<Fractions> {
        let expr = self.constant_expr(expr, "a quantile's fraction")?;
        let (Some(ty), Some(Value::Text(encoded))) = (expr.ty.element(), constant_value(&expr).transpose()?) else {
            return Fraction::of(&expr).map(Fractions::One);
        };
        let fraction = |value| Fraction::of(&Expr { span: expr.span, ..Expr::literal(value, ty) });
        let fractions = list::elements(&encoded, ty).map(fraction).collect::<Result<Vec<_>>>()?;
        self.context.spend_expression_nodes(100 * fractions.len())?;
        Ok(Fractions::List(fractions))
    }
}

impl Writer<'_, '_> {
    /// `None` if values of this type cannot be interpolated.
    pub fn quantiles(&self, ranking: Ranking, fractions: &Fractions, descending: bool, x: &Term) -> Option<Term> {
        let one = |&fraction: &Fraction| self.ranked(ranking, fraction, descending != fraction.negative, x);
        let fractions = match fractions {
            Fractions::One(fraction) => return one(fraction),
            Fractions::List(fractions) => fractions,
        };
        let ty =
            Term::call("list_value", [null(self.quantiles(ranking, &Fractions::HALF, false, x)?.ty()).into()]).ty();
        let list = Term::call("list_value", fractions.iter().map(one).collect::<Option<Vec<_>>>()?);
        Some(list.cast(ty).only_if(self.count(x).gt(0)))
    }

    fn ranked(&self, ranking: Ranking, fraction: Fraction, descending: bool, x: &Term) -> Option<Term> {
        let interpolated = match x.ty() {
            ty @ (DataType::Decimal { .. } | DataType::Time) => Some(ty),
            DataType::Interval if ranking == Ranking::Median => Some(DataType::Interval),
            DataType::Date => Some(DataType::Timestamp),
            ty if ty.is_moment() => Some(ty),
            ty => (ty.is_numeric() || ty == DataType::Null).then_some(DataType::Double),
        };
        let (pick, fraction_bits) = (|quantile| self.quantile(quantile, descending, x), fraction.size.to_bits());
        let ty = match (ranking, interpolated) {
            (Ranking::Lower, _) => return Some(pick(Quantile::Below { fraction_bits })),
            (Ranking::Discrete, _) | (Ranking::Median, None) => {
                return Some(pick(Quantile::Covering { parts: fraction.parts }));
            }
            (_, ty) => ty?,
        };
        let [low, high] =
            [Quantile::Below { fraction_bits }, Quantile::Above { fraction_bits }].map(|it| pick(it).cast(ty));
        let place = (self.count(x) - 1).double() * fraction.size;
        let value = Term::call("interpolate between", [low, high, &place - place.apply("floor")]);
        let keeps_type = x.ty() == DataType::Float || ranking == Ranking::Rounded && x.ty() != DataType::Null;
        Some(if keeps_type { value.cast(x.ty()) } else { value })
    }

    /// The median distance from the median.
    pub fn mad(&self, x: &Term) -> Option<Term> {
        let median = |writer: &Writer, x: &Term| writer.quantiles(Ranking::Median, &Fractions::HALF, false, x);
        let order = [SortKey::ascending(x.0.clone().ok()?)];
        let centre = self.beside_rows(&order, |all| median(&Writer::Frames(all), x).unwrap_or(false.into()));
        let (ty, zero) = (centre.ty(), Term::from(Expr::literal(Value::Int(0), DataType::Timestamp)));
        let is_time = ty.is_moment() || ty == DataType::Time;
        if !is_time && !matches!(ty, DataType::Decimal { .. } | DataType::Float | DataType::Double) {
            return None;
        }
        let micros = |x: &Term| {
            let infinite = Term::from(INFINITE_MICROS).unless(x.lt(Expr::literal(Value::Int(0), ty)), -INFINITE_MICROS);
            x.apply("epoch_us").or_else(infinite).only_if(x.exists())
        };
        let offset = |x: &Term| match ty {
            _ if is_time => micros(&x.cast(ty)) - micros(&centre),
            _ => x.cast(ty) - &centre,
        };
        // As a difference of timestamps, an interval has its whole days apart.
        let measure = |distance: Term| if is_time { &zero + distance.apply("to_microseconds") } else { distance };
        let middle = match self {
            Self::Groups(_) => median(self, &measure(offset(x).apply("abs")))?,
            Self::Frames(frame) => {
                let ends = middle_distances(frame, x, &order, &offset).map(measure);
                let [low, high] = ends.map(|end| if ty == DataType::Float { end.double() } else { end });
                Term::call("interpolate between", [low, high, 0.5.into()])
            }
        };
        if !is_time {
            return Some(middle.cast(ty));
        }
        Some((&middle - &zero).only_if(middle.lt(measure((INFINITE_MICROS / 4).into()))))
    }
}

/// The two distances from a centre between which their median lies. The values that are no farther than the lesser are
/// a stretch of the sorted ones, and a neighbour of that stretch has the greater.
fn middle_distances(frame: &Frame, x: &Term, order: &[SortKey], offset: &dyn Fn(&Term) -> Term) -> [Term; 2] {
    let (sheet, exists) = (frame.sheet, x.exists());
    let nth = |count: Term| sheet.named(offset(&sheet.fetch(x, frame.nth(&exists, order, count))));
    let distance = |count: Term| nth(count).apply("abs");
    let count = frame.count(&exists);
    let length = sheet.named((&count + 1).with("//", 2));
    let start = sheet.bisect(frame, &count - &length, |start| nth(start.clone()).apply("-").le(nth(start + &length)));
    let end = sheet.named(&start + &length);
    let lesser = sheet.named(distance(start.clone()).with("greatest", distance(&end - 1)));
    let greater = distance(start - 1).with("least", distance(end)).unless((count % 2).eq(1), &lesser);
    [lesser, greater]
}
