//! Statistics of a list of numbers, and measures between two such lists.

use yokedb_ir::DataType::{self, *};
use yokedb_ir::{Error, Result, Value, list};

use super::{Arguments, element, of_list, values};
use crate::Argument;
use crate::coercion::{Typing, overload};
use crate::registry::{Function, Overloads, Typed};

const NUMBERS: DataType = List(&Double);
const ONE: Overloads = &[(&[NUMBERS], Double)];

pub(in crate::scalar) const FUNCTIONS: &[Function] = &[
    Function::new(&["list_product"], ONE).host(|a| Ok(float(numbers(a).into_iter().reduce(|a, b| a * b)))),
    Function::new(&["list_var_pop"], ONE).host(|a| Ok(float(variance(a, 0)))),
    Function::new(&["list_var_samp"], ONE).host(|a| Ok(float(variance(a, 1)))),
    Function::new(&["list_stddev_pop"], ONE).host(|a| Ok(float(variance(a, 0).map(f64::sqrt)))),
    Function::new(&["list_stddev_samp"], ONE).host(|a| Ok(float(variance(a, 1).map(f64::sqrt)))),
    Function::typed_by(&["list_median"], |a| match of_list(a, &[&[]], element) {
        Some((_, ty)) if !ty.is_integer() && !matches!(ty, Double | Null) => {
            Err(Error::unsupported(format!("`list_median` of {ty} values")))
        }
        typing => Ok(typing.map(|_| (vec![NUMBERS], Double))),
    })
    .host(|a| Ok(float(median(numbers(a))))),
    Function::typed_by(&["list_dot_product", "list_inner_product"], pair_type)
        .host(|a| sum_of_pairs(a, |x, y| x * y).map(Value::Float))
        .fallible(),
    Function::typed_by(&["list_distance"], pair_type)
        .host(|a| Ok(Value::Float(sum_of_pairs(a, |x, y| (x - y) * (x - y))?.sqrt())))
        .fallible(),
    Function::typed_by(&["list_cosine_similarity"], pair_type).host(|a| cosine(a).map(float)).fallible(),
    Function::typed_by(&["list_cosine_distance"], pair_type)
        .host(|a| Ok(float(cosine(a)?.map(|it| 1.0 - it))))
        .fallible(),
];

fn pair_type(arguments: &[Argument]) -> Result<Option<Typing>> {
    if arguments.iter().any(|it| it.ty == List(&Float)) && arguments.iter().all(|it| it.ty != NUMBERS) {
        return Err(Error::unsupported("measures between lists of FLOAT").hint("cast one to DOUBLE[]".to_owned()));
    }
    Ok(overload(arguments, [([NUMBERS; 2], Double)]))
}

fn float(number: Option<f64>) -> Value {
    number.map_or(Value::Null, Value::Float)
}

fn numbers(arguments: &[Typed]) -> Vec<f64> {
    values(arguments).filter_map(|value| value.as_float()).collect()
}

/// `lost` is 1 for a sample.
fn variance(arguments: &[Typed], lost: usize) -> Option<f64> {
    let (numbers, mut mean, mut squares) = (numbers(arguments), 0.0, 0.0);
    for (x, count) in numbers.iter().zip(1..) {
        let distance = x - mean;
        mean += distance / f64::from(count);
        squares += distance * (x - mean);
    }
    (numbers.len() > lost).then(|| squares / (numbers.len() - lost) as f64)
}

fn median(mut numbers: Vec<f64>) -> Option<f64> {
    numbers.sort_unstable_by(f64::total_cmp);
    Some(numbers.get(numbers.len() / 2)?.midpoint(numbers[(numbers.len() - 1) / 2]))
}

fn sum_of_pairs(arguments: &[Typed], term: fn(f64, f64) -> f64) -> Result<f64> {
    let [left, right] = [0, 1].map(|at| list::elements(arguments.text(at), Double).map(|value| value.as_float()));
    match (left.collect::<Option<Vec<_>>>(), right.collect::<Option<Vec<_>>>()) {
        (Some(left), Some(right)) if left.len() == right.len() => {
            Ok(left.into_iter().zip(right).fold(0.0, |sum, (x, y)| sum + term(x, y)))
        }
        _ => Err(Error::execution("two vectors must have one length, and no NULL")),
    }
}

fn cosine(arguments: &[Typed]) -> Result<Option<f64>> {
    let lengths = sum_of_pairs(arguments, |x, _| x * x)? * sum_of_pairs(arguments, |_, y| y * y)?;
    let cosine = sum_of_pairs(arguments, |x, y| x * y)? / lengths.sqrt();
    Ok((!arguments.text(0).is_empty()).then_some(if cosine.is_nan() { -1.0 } else { cosine.clamp(-1.0, 1.0) }))
}
