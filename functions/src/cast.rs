//! Casts. Those from and to text run on the host; the rest are kernel builders.

use yokedb_ir::DataType::{self, *};
use yokedb_ir::kernel::{Convert, Type, Unary, Val};
use yokedb_ir::{CastFailure, Error, ErrorKind, Range, Result, Value, list};

use crate::calendar::{DAY, finite_range, infinity, is_infinite};
use crate::coercion::decimal_shape;
use crate::emitter::Call;
use crate::host::Folder;
use crate::int::{Int, power_of_ten};
use crate::{Datum, Emitter, Scalar, float, format, json, parse, zone};

/// Whether an explicit cast exists.
pub fn can_cast(from: DataType, to: DataType) -> bool {
    let is_number = |ty: DataType| ty.is_numeric() || ty == Boolean;
    match (from, to) {
        (List(&from), List(&to)) => can_cast(from, to),
        (Null | Varchar | Json, _) | (_, Varchar | Json) | (Uuid, Blob) | (Blob, Uuid) => true,
        (_, Time) if from.is_moment() => from != Date,
        _ => from == to || (is_number(from) && is_number(to)) || (from.is_moment() && to.is_moment()),
    }
}

/// Casts a value. An error of kind `Execution` means that it has no form in the new type.
pub fn cast(value: &Value, from: DataType, to: DataType) -> Result<Value> {
    convert(value, from, to, cast)
}

/// As [`cast`], but a value or an element of a list that has no form in the new type is NULL.
pub fn try_cast(value: &Value, from: DataType, to: DataType) -> Result<Value> {
    match convert(value, from, to, try_cast) {
        Err(error) if error.kind == ErrorKind::Execution => Ok(Value::Null),
        outcome => outcome,
    }
}

pub(crate) type Cast = fn(&Value, DataType, DataType) -> Result<Value>;

fn convert(value: &Value, from: DataType, to: DataType, cast_element: Cast) -> Result<Value> {
    let fits = |int| from.is_integer() && to.is_integer() && to.range().is_some_and(|range| range.contains(int));
    let listed = |values: Vec<Value>, from, to| {
        let values = values.iter().map(|value| cast_element(value, from, to));
        Ok(list::encode(&values.collect::<Result<Vec<_>>>()?, to))
    };
    match (value, from, to) {
        _ if from == to || value.is_null() || value.as_int().is_some_and(fits) => Ok(value.clone()),
        (_, _, Varchar) => Ok(Value::Text(format(value, from).into())),
        (Value::Text(all), List(&from), List(&to)) => listed(list::elements(all, from).collect(), from, to),
        (Value::Text(text), Varchar, List(&to)) if let Some(items) = parse::list::items(text) => {
            listed(items, Varchar, to)
        }
        (Value::Text(text), Varchar, _) => parse::value(text, to),
        (Value::Text(text), Json, _) => json::Json::read(text)?.cast(to, cast_element),
        (_, _, Json) => Ok(json::Json::of(value, from)?.value()),
        (_, Uuid, Blob) => Ok(Value::blob(&value.as_uuid().unwrap_or_default().to_be_bytes())),
        (_, Blob, Uuid) => match value.as_blob().unwrap_or_default().try_into() {
            Ok(bytes) => Ok(Value::uuid(u128::from_be_bytes(bytes))),
            Err(_) => Err(Error::execution("only a BLOB of 16 bytes can be cast to UUID")),
        },
        _ => {
            let folder = Folder::new();
            let datum = emit_cast(&folder, &Datum::constant(&folder.k, value, from), to, CastFailure::Error);
            folder.finish(&datum.ok_or_else(|| Error::execution(format!("cannot cast {from} to {to}")))?)
        }
    }
}

/// Builds a cast into the kernel; `None`, with nothing emitted, if it needs a host call.
pub fn emit_cast(e: &dyn Emitter, datum: &Datum, to: DataType, failure: CastFailure) -> Option<Datum> {
    if datum.ty == to {
        return Some(datum.clone());
    }
    if datum.ty.is_text() || to.is_text() || !can_cast(datum.ty, to) {
        return None;
    }
    if datum.ty == Null {
        return Some(Datum::constant(e.k(), &Value::Null, to));
    }
    let mut call = Call::new(e, "cast", std::slice::from_ref(datum), to);
    call.failure = failure;
    let (scalar, failed) = match (call.float(0), to) {
        (Some(x), _) => from_float(&call, x),
        (None, _) if datum.ty.is_moment() => between_moments(&call)?,
        (None, _) => from_exact(&call),
    };
    call.fail_if(failed, || match &datum.literal {
        Some(value) => format!("cannot cast {} to {to}: it is out of range", format(value, datum.ty)),
        None => format!("cannot cast a value of type {} to {to}: it is out of range", datum.ty),
    });
    Some(call.finish(scalar))
}

fn from_float(call: &Call, x: Val) -> (Scalar, Val) {
    let (k, to) = (call.k, call.result);
    let Some(range) = to.range() else {
        let resized = float::resize(k, x, float::kernel_type(to));
        let overflow = || k.and(float::is_finite(k, x), k.not(float::is_finite(k, resized)));
        return (Scalar::Float(resized), if to == Float { overflow() } else { k.bool(false) });
    };
    let (int, outside) = match to {
        Boolean => return (Scalar::Bool(k.ne(float::magnitude(k, x).0, 0)), k.bool(false)),
        Decimal { scale, .. } => {
            let whole = float::round(k, k.mul(float::resize(k, x, Type::F64), power_of_ten(scale)));
            // The lower bound may have no exact float, so both ends are tested as the upper one is.
            let inside = k.lt(float::abs(k, whole), range.max + 1);
            (float::to_int(k, k.select(inside, whole, 0), range).0, k.not(inside))
        }
        _ => float::to_int(k, k.unary(Unary::Nearest, x), range),
    };
    (int.into(), outside)
}

/// From a boolean, an integer or a decimal.
fn from_exact(call: &Call) -> (Scalar, Val) {
    let (k, value, to) = (call.k, call.int(0), call.result);
    let (from_scale, to_scale) = (decimal_shape(call.ty(0)).1, decimal_shape(to).1);
    let (int, outside) = match to.range() {
        None => return (Scalar::Float(exact_to_float(value, from_scale, float::kernel_type(to))), k.bool(false)),
        Some(_) if to == Boolean => return (Scalar::Bool(k.not(value.eq(0))), k.bool(false)),
        Some(range) if to_scale < from_scale => value.div_round(power_of_ten(from_scale - to_scale)).restrict(range),
        Some(range) => {
            let factor = power_of_ten(to_scale - from_scale);
            let (value, outside) = value.restrict(Range::new(range.min / factor, range.max / factor));
            (value * factor, outside)
        }
    };
    (int.into(), outside)
}

/// The nearest DOUBLE to a decimal, and from that the nearest FLOAT.
fn exact_to_float(value: Int, scale: u8, to: Type) -> Val {
    /// The highest power of ten that a DOUBLE holds exactly.
    const EXACT_POWER: u8 = 22;
    let k = value.k;
    if scale == 0 {
        return float::from_int(value, to);
    }
    // Dividing one exact DOUBLE by another rounds only once.
    let limit = if scale <= EXACT_POWER { 1 << f64::MANTISSA_DIGITS } else { 0 };
    let (short, is_long) = value.restrict(Range::new(-limit, limit));
    let quotient = || [k.div(float::from_int(short, Type::F64), power_of_ten(scale))];
    float::resize(k, k.choose(is_long, || [long_decimal_to_double(value, scale)], quotient)[0], to)
}

/// Divides by the power of five in integers, to more bits than a DOUBLE keeps, and by the power of two in floats.
/// The value is not zero.
fn long_decimal_to_double(value: Int, scale: u8) -> Val {
    let (k, divisor) = (value.k, 5_u128.pow(scale.into()));
    let size = value.max(-value).at(Type::I128);
    let shift = k.sub(k.resize(k.unary(Unary::LeadingZeros, size), Type::I32), 1);
    let divide = |dividend| {
        let quotient = k.div_unsigned(dividend, divisor);
        (quotient, k.sub(dividend, k.mul(quotient, divisor)))
    };
    let (mut quotient, mut remainder) = divide(k.shl(size, shift));
    let extra_bits = if divisor.ilog2() < 64 { 0 } else { 32 };
    if extra_bits > 0 {
        let (low, rest) = divide(k.shl(remainder, extra_bits));
        (quotient, remainder) = (k.or(k.shl(quotient, extra_bits), low), rest);
    }
    // The lowest bit stands for all that were cut off, so that an inexact quotient never looks like a tie.
    let rounded = k.convert(Convert::IntToFloat, k.or(quotient, k.resize(k.ne(remainder, 0), Type::I128)), Type::F64);
    let exponent = k.sub(f64::MAX_EXP - 1 - extra_bits - i32::from(scale), shift);
    let size = k.mul(rounded, k.bitcast(k.shl(k.resize(exponent, Type::I64), f64::MANTISSA_DIGITS - 1)));
    k.select(value.lt(0), float::negate(k, size), size)
}

/// Goes through the local time in microseconds; `None` if a zone has too many changes for a kernel.
fn between_moments(call: &Call) -> Option<(Scalar, Val)> {
    let (k, value, to) = (call.k, call.int(0), call.result);
    let infinite = is_infinite(value, call.ty(0));
    let local = match call.ty(0) {
        Date => value * DAY,
        TimestampNs => value.div_round(1000),
        TimestampTz(zone) => zone::to_local(zone, value)?,
        _ => value,
    };
    let converted = match to {
        Time => return Some((local.rem_floor(DAY).into(), infinite)),
        Date => local.div_floor(DAY),
        TimestampNs => local * 1000,
        TimestampTz(zone) => zone::from_local(zone, local)?,
        _ => local,
    };
    let (converted, outside) = converted.restrict(finite_range(to));
    Some((converted.unless(infinite, value.sign() * infinity(to)).into(), k.and(outside, k.not(infinite))))
}
