//! Structs and maps as JSON, for `nested_as_json`. A map becomes an object, with its keys as text.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, AsArray};
use arrow::datatypes::{DataType as ArrowType, Field};
use yokedb_ir::column::Column;
use yokedb_ir::{DataType, Result, Value};

use super::import::{self, type_of};
use super::list;
use crate::encode;
use crate::options::Session;

/// Appends a row's JSON.
type Writer<'a> = Box<dyn Fn(usize, &mut String) + 'a>;

#[derive(Clone, Debug)]
pub(crate) struct NestedAsJson(pub Arc<dyn Session>);

impl NestedAsJson {
    /// Whether a field has no type of its own here, but a form in JSON.
    pub fn takes(field: &Field) -> bool {
        fn has_form(field: &Field) -> bool {
            match field.data_type() {
                ArrowType::Struct(fields) => fields.iter().all(|field| has_form(field)),
                ArrowType::Map(entries, _) => has_form(entries),
                ty => element(ty).map_or_else(|| type_of(field).is_ok(), has_form),
            }
        }
        type_of(field).is_err() && has_form(field)
    }

    pub fn piece(&self, field: &Field, array: &dyn Array) -> Result<Column> {
        let (write, mut all, mut ends) = (self.writer(field, array)?, String::new(), vec![0]);
        for row in 0..array.len() {
            write(row, &mut all);
            ends.push(all.len());
        }
        let texts = encode::strings(array.len(), array.nulls(), |row| &all.as_bytes()[ends[row]..ends[row + 1]])?;
        Ok(Column { ty: DataType::Json, ..texts })
    }

    fn writer<'a>(&'a self, field: &'a Field, array: &'a dyn Array) -> Result<Writer<'a>> {
        let write: Writer = match field.data_type() {
            ArrowType::Struct(fields) => {
                let members = fields.iter().zip(array.as_struct().columns());
                let members = members.map(|(field, values)| Ok((string(field.name()), self.writer(field, values)?)));
                let members = members.collect::<Result<Vec<_>>>()?;
                Box::new(move |row, out| {
                    enclose(['{', '}'], 0..members.len(), out, |at, out| {
                        out.extend([&members[at].0, ":"]);
                        members[at].1(row, out);
                    });
                })
            }
            ArrowType::Map(entries, _) if let ArrowType::Struct(fields) = entries.data_type() => {
                let map = array.as_map();
                let (key, value) = (self.writer(&fields[0], map.keys())?, self.writer(&fields[1], map.values())?);
                Box::new(move |row, out| {
                    let entries = map.value_offsets()[row] as usize..map.value_offsets()[row + 1] as usize;
                    enclose(['{', '}'], entries, out, |at, out| {
                        let mut name = String::new();
                        key(at, &mut name);
                        out.extend([&if name.starts_with('"') { name } else { string(&name) }, ":"]);
                        value(at, out);
                    });
                })
            }
            ty if let Some(element) = element(ty) => {
                let (values, stretches) = list::stretches(array)?;
                let element = self.writer(element, values)?;
                Box::new(move |row, out| enclose(['[', ']'], stretches[row].clone(), out, &element))
            }
            _ => {
                let column = import::piece(type_of(field)?, array)?;
                Box::new(move |row, out| *out += &self.scalar(&import::value(&column, row), column.ty))
            }
        };
        Ok(Box::new(move |row, out| if array.is_null(row) { *out += "null" } else { write(row, out) }))
    }

    fn scalar(&self, value: &Value, ty: DataType) -> String {
        let text = self.0.format(value, ty);
        match (value, text.split_once('.')) {
            (Value::Null, _) => "null".to_owned(),
            (Value::Float(x), _) if !x.is_finite() => x.to_string().replace("inf", "Infinity"),
            (_, Some((sign @ ("" | "-"), fraction))) if ty.is_numeric() => format!("{sign}0.{fraction}"),
            _ if ty.is_numeric() || matches!(ty, DataType::Boolean | DataType::Json) => text,
            _ => string(&text),
        }
    }
}

fn element(list: &ArrowType) -> Option<&Field> {
    use ArrowType::{FixedSizeList, LargeList, LargeListView, List, ListView};
    match list {
        List(it) | LargeList(it) | ListView(it) | LargeListView(it) | FixedSizeList(it, _) => Some(it),
        _ => None,
    }
}

fn enclose([open, close]: [char; 2], items: Range<usize>, out: &mut String, write: impl Fn(usize, &mut String)) {
    out.push(open);
    for at in items.clone() {
        out.extend((at > items.start).then_some(','));
        write(at, out);
    }
    out.push(close);
}

fn string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
