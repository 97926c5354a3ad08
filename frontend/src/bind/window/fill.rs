//! `fill`: a missing value is read off the line through the nearest two that are known.

use yokedb_ir::{DataType, Error, Expr, Result, Value};

use super::layers::Sheet;
use crate::bind::term::Term;

impl Sheet<'_> {
    pub(super) fn fill(&self, value: &Term) -> Result<Term> {
        let [key] = &self.order[..] else { return Err(Error::invalid("`fill` needs exactly one key in ORDER BY")) };
        let (x, y) = (number(&(&key.expr).into())?.double(), number(value)?);
        let is_placed = x.apply("isfinite");
        let is_known = is_placed.and(y.exists());
        let [first, end] = self.partition().map(|edge| self.count_before(&is_known, edge));
        // The line is through the rows on both sides, or else through the two at the nearer end.
        let before = self.count_before(&is_known, self.position()) - 1;
        let low = self.named(before.with("least", &end - 2).with("greatest", &first).only_if(first.lt(&end)));
        let rows = [low.clone(), (&low + 1).with("least", end - 1).only_if(low.exists())];
        let rows = rows.map(|count| self.locate(&is_known, count).only_if(low.exists()));
        let [[x0, x1], [y0, y1]] = [&x, &y].map(|axis| rows.clone().map(|row| self.fetch(axis, row)));
        let share = self.named(((&x - &x0) / (&x1 - &x0)).unless(x0.eq(&x1), 0.0));
        let step = || (&y1 - &y0).double() * &share;
        let rounded = || &y0 + step().apply("round").try_cast(DataType::HugeInt);
        let found = match value.ty() {
            ty if ty.is_float() => &y0 * (Term::from(1.0) - &share) + &y1 * &share,
            ty if ty.is_moment() && ty != DataType::Date || ty == DataType::Time => rounded(),
            // DuckDB rounds such a value only beyond the two.
            _ => {
                let cut = (y0.double() + step()).apply("trunc").try_cast(DataType::HugeInt);
                rounded().unless(share.gt(0.0).and(share.lt(1.0)), cut)
            }
        };
        Ok(value.unless(value.exists().not().and(is_placed), restored(&found, value.ty())))
    }
}

/// A DOUBLE, or else a count of the type's least steps.
fn number(value: &Term) -> Result<Term> {
    Ok(match value.ty() {
        ty if ty.is_float() => value.double(),
        DataType::Decimal { scale, .. } => {
            let (whole, wide) = (value.apply("trunc"), DataType::HugeInt);
            whole.cast(wide) * unit(scale) + ((value - whole).double() * unit(scale).double()).cast(wide)
        }
        ty if ty.is_integer() || ty == DataType::Null => value.cast(DataType::HugeInt),
        DataType::Date => (value - zero(DataType::Date)).cast(DataType::HugeInt),
        DataType::TimestampNs => value.apply("epoch_ns").cast(DataType::HugeInt),
        ty if ty.is_moment() || ty == DataType::Time => value.apply("epoch_us").cast(DataType::HugeInt),
        ty => return Err(Error::invalid(format!("`fill` takes numbers, dates and times, not {ty}"))),
    })
}

/// The inverse of [`number`].
fn restored(number: &Term, ty: DataType) -> Term {
    match ty {
        DataType::Decimal { scale, .. } => {
            let step = Expr::literal(Value::Int(1), DataType::Decimal { width: scale.max(1), scale });
            (number.cast(DataType::Decimal { width: DataType::MAX_DECIMAL_WIDTH, scale: 0 }) * step).try_cast(ty)
        }
        DataType::Date => zero(ty) + number.try_cast(DataType::Integer),
        DataType::TimestampNs => number.try_cast(DataType::BigInt).apply("make_timestamp_ns"),
        _ if ty.is_moment() || ty == DataType::Time => {
            zero(ty) + number.try_cast(DataType::BigInt).apply("to_microseconds")
        }
        _ => number.try_cast(ty),
    }
}

fn unit(scale: u8) -> Term {
    Expr::literal(Value::Int(10_i128.pow(scale.into())), DataType::HugeInt).into()
}

fn zero(ty: DataType) -> Term {
    Expr::literal(Value::Int(0), ty).into()
}
