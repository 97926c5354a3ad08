//! Which types convert without a cast, and which overload or common type that selects. The rules are DuckDB's.

use yokedb_ir::DataType::{self, *};
use yokedb_ir::{Error, Result, Value, list};

/// An operand as binding sees it.
#[derive(Clone, Copy, Debug)]
pub struct Argument<'a> {
    pub ty: DataType,
    /// Integer and string literals coerce more freely, and some functions choose their result's type by one.
    pub literal: Option<&'a Value>,
}

/// In an overload, stands for every DECIMAL type.
pub(crate) const ANY_DECIMAL: DataType = Decimal { width: 0, scale: 0 };

pub(crate) const INTEGERS: &[DataType] =
    &[TinyInt, SmallInt, Integer, BigInt, HugeInt, UTinyInt, USmallInt, UInteger, UBigInt];

/// The types to cast the arguments to, and the result's.
pub(crate) type Typing = (Vec<DataType>, DataType);

/// The type that CASE, COALESCE, UNION and VALUES give these operands.
pub fn common_type(arguments: &[Argument]) -> Result<DataType> {
    unify(arguments, "combine", combined)
}

/// The type in which the operands of a comparison, BETWEEN or IN are compared.
pub fn comparison_type(arguments: &[Argument]) -> Result<DataType> {
    unify(arguments, "compare", compared)
}

/// The type of a list of such elements, unless it is nested too deeply.
pub fn list_type(element: DataType) -> Result<DataType> {
    if element.list_depth() >= list::MAX_DEPTH {
        return Err(Error::resource(format!("lists may lie at most {} deep inside one another", list::MAX_DEPTH)));
    }
    Ok(DataType::list_of(element))
}

impl Argument<'_> {
    pub(crate) fn of(ty: DataType) -> Self {
        Self { ty, literal: None }
    }
}

fn compared(a: Argument, b: Argument) -> Option<DataType> {
    match (a.ty, b.ty) {
        (List(&x), List(&y)) => compared(Argument::of(x), Argument::of(y)).map(DataType::list_of),
        (Varchar, Json) | (Json, Varchar) => Some(Varchar),
        // Rounding either side would change the answer.
        (Decimal { .. }, Decimal { .. }) => Some(covering_decimal(a.ty, b.ty, 0)),
        (Varchar, other) | (other, Varchar) if other != Null => Some(other),
        (Boolean | Json, other) | (other, Boolean | Json) if other.is_numeric() => Some(other),
        _ => combined(a, b),
    }
}

/// The overload that the arguments reach most cheaply, unless there is none or a tie.
pub(crate) fn overload<P: AsRef<[DataType]>>(
    arguments: &[Argument],
    overloads: impl IntoIterator<Item = (P, DataType)>,
) -> Option<Typing> {
    let priced = overloads.into_iter().filter(|(parameters, _)| parameters.as_ref().len() == arguments.len());
    let priced = priced.filter_map(|(parameters, result)| {
        let costs = arguments.iter().zip(parameters.as_ref()).map(|(&argument, &to)| implicit_cost(argument, to));
        Some((costs.sum::<Option<u32>>()?, (parameters.as_ref().to_vec(), result)))
    });
    let mut priced: Vec<(u32, Typing)> = priced.collect();
    priced.sort_by_key(|(cost, _)| std::cmp::Reverse(*cost));
    let (cost, best) = priced.pop()?;
    priced.last().is_none_or(|(next, _)| *next > cost).then_some(best)
}

/// The width and scale of the decimal that holds every value of an integer or decimal type.
pub(crate) fn decimal_shape(ty: DataType) -> (u8, u8) {
    match ty {
        Decimal { width, scale } => (width, scale),
        _ => {
            let digits = ty.range().and_then(|range| range.max.checked_ilog10()).unwrap_or(0) as u8 + 1;
            (digits.min(DataType::MAX_DECIMAL_WIDTH), 0)
        }
    }
}

/// The decimal with the larger scale of two types and, as far as 38 digits go, room for both and `spare` digits.
pub(crate) fn covering_decimal(a: DataType, b: DataType, spare: u8) -> DataType {
    let (whole, scale) = covering_digits(a, b);
    Decimal { width: (whole + scale + spare).min(DataType::MAX_DECIMAL_WIDTH), scale }
}

/// The most digits that either type has before and after the point.
pub(crate) fn covering_digits(a: DataType, b: DataType) -> (u8, u8) {
    let ((a_width, a_scale), (b_width, b_scale)) = (decimal_shape(a), decimal_shape(b));
    ((a_width - a_scale).max(b_width - b_scale), a_scale.max(b_scale))
}

fn unify(arguments: &[Argument], verb: &str, pair: fn(Argument, Argument) -> Option<DataType>) -> Result<DataType> {
    let Some((&first, rest)) = arguments.split_first() else { return Ok(Null) };
    let unified = rest.iter().try_fold(first, |so_far, &next| match pair(so_far, next) {
        Some(ty) => Ok(Argument { ty, literal: None }),
        None => Err(Error::invalid(format!("cannot {verb} values of type {} and {}", so_far.ty, next.ty))
            .hint("add an explicit cast".to_owned())),
    });
    Ok(unified?.ty)
}

fn combined(a: Argument, b: Argument) -> Option<DataType> {
    let is_exact = |ty: DataType| ty.is_numeric() && !ty.is_float();
    Some(match (a.ty, b.ty) {
        (x, y) if x == y => x,
        (Null, other) | (other, Null) => other,
        (List(&x), List(&y)) => DataType::list_of(combined(Argument::of(x), Argument::of(y))?),
        (TimestampNs, Date | Timestamp) | (Date | Timestamp, TimestampNs) => TimestampNs,
        (Boolean, other) | (other, Boolean) if other.is_integer() => other,
        (Decimal { .. }, Decimal { .. }) => {
            let (whole, scale) = covering_digits(a.ty, b.ty);
            let scale = scale.min(DataType::MAX_DECIMAL_WIDTH - whole);
            Decimal { width: whole + scale, scale }
        }
        (Decimal { .. }, other) | (other, Decimal { .. }) if is_exact(other) => covering_decimal(a.ty, b.ty, 0),
        _ if is_string_literal(a) || (b.literal.is_none() && is_fitting_literal(a, b.ty)) => b.ty,
        _ if is_string_literal(b) || (a.literal.is_none() && is_fitting_literal(b, a.ty)) => a.ty,
        (x, y) if widens(x, y) => y,
        (x, y) if widens(y, x) => x,
        (x, y) if x.is_integer() && y.is_integer() => *INTEGERS.iter().find(|&&ty| widens(x, ty) && widens(y, ty))?,
        _ => return None,
    })
}

fn implicit_cost(argument: Argument, to: DataType) -> Option<u32> {
    let preference = match to {
        BigInt => 1,
        Integer => 2,
        HugeInt => 3,
        Double => 4,
        Decimal { .. } => 5,
        Timestamp => 20,
        TimestampNs | TimestampTz(_) | Time | Uuid | Blob | Json | List(_) => 30,
        Varchar => 49,
        _ => 10,
    };
    if argument.ty == to || matches!((argument.ty, to), (Decimal { .. }, Decimal { .. })) {
        Some(0)
    } else if is_string_literal(argument) {
        Some(20 + u32::from(preference == 30))
    } else if is_fitting_literal(argument, to) {
        Some(10 + preference)
    } else {
        widens(argument.ty, to).then_some(100 + preference)
    }
}

fn is_string_literal(argument: Argument) -> bool {
    argument.ty == Varchar && matches!(argument.literal, Some(Value::Text(_)))
}

fn is_fitting_literal(argument: Argument, to: DataType) -> bool {
    let value = argument.literal.and_then(Value::as_int).filter(|_| argument.ty.is_integer() && to.is_integer());
    value.zip(to.range()).is_some_and(|(value, range)| range.contains(value))
}

fn widens(from: DataType, to: DataType) -> bool {
    match (from, to) {
        (Null, _) | (Date, Timestamp) | (Float, Double) | (Decimal { .. }, Float | Double) => true,
        (Date | Timestamp, TimestampTz(_)) | (TimestampNs, Timestamp) | (Json, Varchar) => true,
        (List(&from), List(&to)) => from == to || widens(from, to),
        (_, Decimal { .. } | Float | Double) => from.is_integer(),
        _ if from.is_integer() && to.is_integer() => to.range().zip(from.range()).is_some_and(|(a, b)| a.covers(b)),
        _ => false,
    }
}
