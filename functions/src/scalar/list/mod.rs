//! Functions of lists. Most only move [encoded elements](yokedb_ir::list) about, which compare as their values do.

mod aggregate;
mod series;
mod statistics;
mod subscript;

use std::collections::HashSet;

pub(super) use aggregate::FUNCTIONS as AGGREGATES;
pub(super) use series::FUNCTIONS as SERIES;
pub(super) use statistics::FUNCTIONS as STATISTICS;
pub(super) use subscript::FUNCTIONS as SUBSCRIPTS;
use yokedb_ir::DataType::{self, *};
use yokedb_ir::{Error, Result, Value, list};

use super::Arguments;
use super::string::{check_size, joined};
use crate::coercion::{Typing, overload};
use crate::parse::quoted;
use crate::registry::{Function, Typed};
use crate::{Argument, common_type, comparison_type, list_type};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::typed_by(&["list_value", "list_pack"], value_type).host(list_value).accepting_nulls(),
    // Text that is elements end to end, as a list of the second argument's type.
    Function::typed_by(&["list of encodings"], |a| Ok(a.get(1).map(|like| (vec![Varchar, like.ty], like.ty))))
        .kernel(|call| {
            call.set_null(call.arguments[0].null);
            call.text(0).cloned().map(crate::Scalar::Text)
        })
        .host(|a| Ok(a[0].0.clone()))
        .accepting_nulls(),
    Function::typed_by(&["list ||"], alike_type).host(|a| joined(a, "")),
    Function::typed_by(&["list_concat", "list_cat", "array_concat", "array_cat"], alike_type)
        .host(|a| joined(a, ""))
        .accepting_nulls(),
    Function::typed_by(&["list_append", "array_append", "array_push_back"], |a| with_value_type(a, 0))
        .host(|a| joined(&[a[0].clone(), (list_value(&a[1..])?, a[0].1)], ""))
        .accepting_nulls(),
    Function::typed_by(&["list_prepend", "array_prepend"], |a| with_value_type(a, 1))
        .host(|a| joined(&[(list_value(&a[..1])?, a[1].1), a[1].clone()], ""))
        .accepting_nulls(),
    Function::typed_by(&["list_contains", "list_has", "array_contains", "array_has"], |a| search_type(a, Boolean))
        .host(|a| Ok((!position(a)?.is_null()).into())),
    Function::typed_by(&["list_position", "list_indexof", "array_position", "array_indexof"], |a| {
        search_type(a, Integer)
    })
    .host(position)
    .accepting_nulls(),
    Function::typed_by(&["list_has_any", "array_has_any", "&&"], test_type)
        .host(|a| Ok((!set(a, 0).is_disjoint(&set(a, 1))).into())),
    Function::typed_by(&["list_has_all", "array_has_all", "@>"], test_type)
        .host(|a| Ok(set(a, 0).is_superset(&set(a, 1)).into())),
    Function::typed_by(&["list_intersect", "array_intersect"], |a| Ok(alike_type(a)?.filter(|_| a.len() == 2)))
        .host(|a| Ok(distinct(a, set(a, 1)))),
    Function::typed_by(&["list_distinct", "array_distinct"], |a| Ok(of_list(a, &[&[]], |list| list)))
        .host(|a| Ok(distinct(a, set(a, 0)))),
    Function::typed_by(&["list_unique", "array_unique"], |a| Ok(of_list(a, &[&[]], |_| UBigInt)))
        .host(|a| Ok(Value::Int(set(a, 0).len() as i128))),
    Function::typed_by(&["list_sort", "array_sort"], |a| {
        Ok(of_list(a, &[&[], &[Varchar], &[Varchar; 2]], |list| list))
    })
    .host(|a| sorted(a, a.texts().nth(1).unwrap_or("asc"), a.texts().nth(2)))
    .fallible_if(|a| a.len() > 1),
    Function::typed_by(&["list_reverse_sort", "array_reverse_sort"], |a| {
        Ok(of_list(a, &[&[], &[Varchar]], |list| list))
    })
    .host(|a| sorted(a, "desc", a.texts().nth(1)))
    .fallible_if(|a| a.len() > 1),
    Function::typed_by(&["list_reverse", "array_reverse"], |a| Ok(of_list(a, &[&[]], |list| list)))
        .host(|a| Ok(rejoined(items(a, 0).collect::<Vec<_>>().into_iter().rev()))),
    Function::typed_by(&["array_pop_front"], |a| Ok(of_list(a, &[&[]], |list| list)))
        .host(|a| Ok(rejoined(items(a, 0).skip(1)))),
    Function::typed_by(&["array_pop_back"], |a| Ok(of_list(a, &[&[]], |list| list)))
        .host(|a| Ok(rejoined(items(a, 0).zip(items(a, 0).skip(1)).map(|(item, _)| item)))),
    Function::typed_by(&["flatten"], flatten_type).host(flatten),
    Function::typed_by(&["array_to_string"], to_string_type).host(to_string),
];

pub(super) const TEXTS: DataType = List(&Varchar);

/// The list type of an argument. A bare NULL is a list too.
fn as_list(argument: &Argument) -> Option<DataType> {
    match argument.ty {
        Null => Some(List(&Null)),
        ty => ty.element().map(|_| ty),
    }
}

fn element(list: DataType) -> DataType {
    list.element().unwrap_or(Null)
}

/// Types a function of any list and then one of these tails of parameters.
fn of_list(arguments: &[Argument], tails: &[&[DataType]], result: impl Fn(DataType) -> DataType) -> Option<Typing> {
    let (list, rest) = arguments.split_first()?;
    let (list, (tail, _)) = (as_list(list)?, overload(rest, tails.iter().map(|&tail| (tail, Null)))?);
    Some(([&[list], &tail[..]].concat(), result(list)))
}

fn value_type(arguments: &[Argument]) -> Result<Option<Typing>> {
    let element = common_type(arguments)?;
    Ok(Some((vec![element; arguments.len()], list_type(element)?)))
}

fn alike_type(arguments: &[Argument]) -> Result<Option<Typing>> {
    Ok(as_list(&Argument::of(common_type(arguments)?)).map(|list| (vec![list; arguments.len()], list)))
}

fn test_type(arguments: &[Argument]) -> Result<Option<Typing>> {
    Ok(alike_type(arguments)?.filter(|_| arguments.len() == 2).map(|(types, _)| (types, Boolean)))
}

/// A list at `at` and a value beside it, which `unify` brings to one type.
fn paired(arguments: &[Argument], at: usize, unify: fn(&[Argument]) -> Result<DataType>) -> Result<Option<Typing>> {
    let Some(list) = arguments.get(at).and_then(as_list).filter(|_| arguments.len() == 2) else { return Ok(None) };
    let mut types = vec![unify(&[Argument::of(element(list)), arguments[1 - at]])?; 2];
    types[at] = list_type(types[at])?;
    Ok(Some((types.clone(), types[at])))
}

fn with_value_type(arguments: &[Argument], at: usize) -> Result<Option<Typing>> {
    paired(arguments, at, common_type)
}

fn search_type(arguments: &[Argument], result: DataType) -> Result<Option<Typing>> {
    Ok(paired(arguments, 0, comparison_type)?.map(|(types, _)| (types, result)))
}

fn flatten_type(arguments: &[Argument]) -> Result<Option<Typing>> {
    let inner = of_list(arguments, &[&[]], element).and_then(|(_, inner)| as_list(&Argument::of(inner)));
    Ok(inner.map(|inner| (vec![DataType::list_of(inner)], inner)))
}

fn to_string_type(arguments: &[Argument]) -> Result<Option<Typing>> {
    Ok(of_list(arguments, &[&[Varchar]], |_| Varchar).map(|_| (vec![TEXTS, Varchar], Varchar)))
}

/// The encoded elements of an argument.
fn items(arguments: &[Typed], index: usize) -> impl Iterator<Item = &str> {
    list::split(arguments.text(index), element(arguments[index].1))
}

fn is_present(item: &&str) -> bool {
    item.starts_with(char::from(list::PRESENT))
}

/// Without NULL.
fn set(arguments: &[Typed], index: usize) -> HashSet<&str> {
    items(arguments, index).filter(is_present).collect()
}

/// The elements of the first argument that are not NULL.
fn values(arguments: &[Typed]) -> impl Iterator<Item = Value> {
    list::elements(arguments.text(0), element(arguments[0].1)).filter(|value| !value.is_null())
}

fn rejoined<'a>(items: impl IntoIterator<Item = &'a str>) -> Value {
    Value::Text(String::from_iter(items).into())
}

fn list_value(arguments: &[Typed]) -> Result<Value> {
    check_size(arguments.texts().map(|text| text.len() as i128).sum())?;
    Ok(list::encode(arguments.iter().map(|(value, _)| value), arguments.first().map_or(Null, |(_, ty)| *ty)))
}

fn position(arguments: &[Typed]) -> Result<Value> {
    let sought = list_value(&arguments[1..])?;
    let found = items(arguments, 0).position(|item| Some(item) == sought.as_text());
    Ok(found.map_or(Value::Null, |at| Value::Int(at as i128 + 1)))
}

/// Each of the wanted elements where it first comes.
fn distinct<'a>(arguments: &'a [Typed], mut wanted: HashSet<&'a str>) -> Value {
    rejoined(items(arguments, 0).filter(|item| wanted.remove(item)))
}

fn sorted(arguments: &[Typed], order: &str, nulls: Option<&str>) -> Result<Value> {
    let is_second = |word: &str, choices: [&str; 2]| {
        let at = choices.iter().position(|choice| word.eq_ignore_ascii_case(choice)).map(|at| at == 1);
        at.ok_or_else(|| Error::execution(format!("{} is neither '{}'", quoted(word), choices.join("' nor '"))))
    };
    let descending = is_second(order, ["ASC", "DESC"])?;
    let nulls_first = nulls.map_or(Ok(false), |nulls| is_second(nulls, ["NULLS LAST", "NULLS FIRST"]))?;
    let (mut present, absent): (Vec<_>, Vec<_>) = items(arguments, 0).partition(is_present);
    present.sort_unstable_by(|a, b| if descending { b.cmp(a) } else { a.cmp(b) });
    Ok(rejoined(if nulls_first { [absent, present] } else { [present, absent] }.concat()))
}

fn flatten(arguments: &[Typed]) -> Result<Value> {
    Ok(rejoined(values(arguments).collect::<Vec<_>>().iter().filter_map(Value::as_text)))
}

/// NULL only if there are elements, and all are NULL.
fn to_string(arguments: &[Typed]) -> Result<Value> {
    let texts: Vec<Typed> = values(arguments).map(|text| (text, Varchar)).collect();
    if texts.is_empty() && !arguments.text(0).is_empty() { Ok(Value::Null) } else { joined(&texts, arguments.text(1)) }
}
