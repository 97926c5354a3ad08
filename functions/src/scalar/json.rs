//! Functions that take JSON apart and put it together. A document may be of type JSON or VARCHAR.

use yokedb_ir::DataType::{self, *};
use yokedb_ir::{Error, Result, Value, list};

use super::list::TEXTS;
use super::{Arguments, check_size};
use crate::Argument;
use crate::coercion::Typing;
use crate::json::Json as Tree;
use crate::json::path::Path;
use crate::registry::{Function, Typed};

/// A function of a document and a path. Its body makes a value of this type from each part that is found.
macro_rules! of_parts {
    ($names:expr, $least_arguments:expr, $ty:expr, $body:expr) => {
        Function::typed_by($names, |a| part_type(a, $least_arguments, $ty))
            .host_giving(|a, result| parts(a, $ty, result, $body))
            .fallible()
    };
}

pub(super) const FUNCTIONS: &[Function] = &[
    of_parts!(&["json_extract", "json_extract_path"], 2, Json, |part| Some(part?.value())),
    of_parts!(&["json_extract_string", "json_extract_path_text"], 2, Varchar, |part| Some(part?.contents())),
    of_parts!(&["json_value"], 2, Varchar, |part| match part? {
        Tree::Null | Tree::Array(_) | Tree::Object(_) => None,
        scalar => Some(scalar.value()),
    }),
    of_parts!(&["json_exists"], 2, Boolean, |part| Some(part.is_some().into())),
    of_parts!(&["json_type"], 1, Varchar, |part| Some(type_name(part?).into())),
    of_parts!(&["json_array_length"], 1, UBigInt, |part| {
        Some(Value::Int(if let Tree::Array(items) = part? { items.len() as i128 } else { 0 }))
    }),
    of_parts!(&["json_keys"], 1, TEXTS, |part| {
        let members = if let Tree::Object(members) = part? { &members[..] } else { &[] };
        Some(list::encode(&Vec::from_iter(members.iter().map(|member| Value::from(&*member.0))), Varchar))
    }),
    Function::new(&["json"], &[(&[Varchar], Json)]).host(|a| Ok(Tree::read(a.text(0))?.value())).fallible(),
    Function::new(&["json_valid"], &[(&[Varchar], Boolean)]).host(|a| Ok(Tree::read(a.text(0)).is_ok().into())),
    Function::typed_by(&["to_json", "json_quote", "array_to_json"], |a| Ok(any_values(a).filter(|_| a.len() == 1)))
        .host(|a| built(&Tree::of(&a[0].0, a[0].1)?))
        .fallible(),
    Function::typed_by(&["json_array"], |a| Ok(any_values(a))).host(array).accepting_nulls().fallible(),
    Function::typed_by(&["json_object"], object_type).host(object).accepting_nulls().fallible(),
];

/// Several paths, or a written one with a wildcard, give a list.
fn part_type(arguments: &[Argument], least: usize, one: DataType) -> Result<Option<Typing>> {
    let is_document = |document: &Argument| matches!(document.ty, Json | Varchar | Null) && arguments.len() >= least;
    let (path, is_many) = match arguments {
        [document] if is_document(document) => return Ok(Some((vec![Varchar], one))),
        [document, path] if is_document(document) => match (path.ty, path.literal) {
            (List(_), _) => (TEXTS, true),
            (Varchar, Some(written)) => (Varchar, Path::of(written)?.has_wildcard()),
            (Varchar | Null, _) => (Varchar, false),
            (ty, _) if ty.is_integer() => (BigInt, false),
            _ => return Ok(None),
        },
        _ => return Ok(None),
    };
    Ok(Some((vec![Varchar, path], if is_many { DataType::list_of(one) } else { one })))
}

fn parts(
    arguments: &[Typed],
    one: DataType,
    result: DataType,
    body: fn(Option<&Tree>) -> Option<Value>,
) -> Result<Value> {
    let (document, body) = (Tree::read(arguments.text(0))?, |part| body(part).unwrap_or(Value::Null));
    let only = |path: Path| match path.has_wildcard() {
        true => Err(Error::execution("a JSON path with a wildcard must be written as a string, and stand alone")),
        false => Ok(body(path.find(&document).pop())),
    };
    let values: Vec<_> = match arguments.get(1) {
        None => return only(Path::WHOLE),
        Some((path, _)) if result == one => return only(Path::of(path)?),
        Some((_, List(_))) => {
            let each = |path: Value| if path.is_null() { Ok(path) } else { only(Path::of(&path)?) };
            list::elements(arguments.text(1), Varchar).map(each).collect::<Result<_>>()?
        }
        Some((path, _)) => Path::of(path)?.find(&document).into_iter().map(|part| body(Some(part))).collect(),
    };
    Ok(list::encode(&values, one))
}

fn type_name(part: &Tree) -> &'static str {
    match part {
        Tree::Null => "NULL",
        Tree::Boolean(_) => "BOOLEAN",
        Tree::Number(digits) if digits.parse::<u64>().is_ok() => "UBIGINT",
        Tree::Number(digits) if digits.parse::<i64>().is_ok() => "BIGINT",
        Tree::Number(_) | Tree::Exact(_) => "DOUBLE",
        Tree::String(_) => "VARCHAR",
        Tree::Array(_) => "ARRAY",
        Tree::Object(_) => "OBJECT",
    }
}

fn any_values(arguments: &[Argument]) -> Option<Typing> {
    Some((arguments.iter().map(|argument| argument.ty).collect(), Json))
}

fn object_type(arguments: &[Argument]) -> Result<Option<Typing>> {
    Ok(any_values(arguments).filter(|_| arguments.chunks(2).all(|pair| pair.len() == 2 && pair[0].ty == Varchar)))
}

fn array(arguments: &[Typed]) -> Result<Value> {
    built(&Tree::Array(arguments.iter().map(|(value, ty)| Tree::of(value, *ty)).collect::<Result<_>>()?))
}

fn object(arguments: &[Typed]) -> Result<Value> {
    let mut members = Vec::new();
    for pair in arguments.chunks(2) {
        let key = pair[0].0.as_text().ok_or_else(|| Error::execution("the key of a JSON object cannot be NULL"))?;
        members.push((key.into(), Tree::of(&pair[1].0, pair[1].1)?));
    }
    built(&Tree::Object(members))
}

fn built(document: &Tree) -> Result<Value> {
    let value = document.value();
    check_size(value.as_text().map_or(0, str::len) as i128).map(|_| value)
}
