//! The SQL type of each Parquet column, and the Arrow type to decode it as. Each column is judged alone, so that
//! an odd one blocks no other. An embedded Arrow schema is ignored, as it is by DuckDB.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType as ArrowType, Field, TimeUnit};
use parquet::arrow::parquet_to_arrow_schema;
use parquet::basic::{ConvertedType, LogicalType, Type as Physical};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};
use yokedb_ir::{DataType, Error, Result};

use crate::arrow::import::{PARQUET_INTERVAL, type_of};
use crate::arrow::nested::NestedAsJson;
use crate::arrow::{EXTENSION_KEY, JSON, UUID};

/// A column of one file that has one sequence of values: it is flat, or lists of those. Or else it is `nested`.
#[derive(Clone, Debug)]
pub(super) struct Leaf {
    /// Its position among a row group's chunks.
    pub index: usize,
    pub ty: DataType,
    /// A schema with this column alone.
    pub schema: Arc<SchemaDescriptor>,
    pub decoded: Field,
    /// It has all the chunks of its schema, from `index` on.
    pub nested: Option<NestedAsJson>,
}

/// The top-level columns, by name.
pub(super) fn columns(schema: &SchemaDescriptor, nested: Option<&NestedAsJson>) -> Vec<(String, Result<Leaf>)> {
    let roots = schema.root_schema().get_fields();
    let mut first_leaf = vec![0; roots.len()];
    for index in (0..schema.num_columns()).rev() {
        first_leaf[schema.get_column_root_idx(index)] = index;
    }
    roots.iter().zip(first_leaf).map(|(root, index)| (root.name().to_owned(), leaf(root, index, nested))).collect()
}

fn leaf(column: &TypePtr, index: usize, nested: Option<&NestedAsJson>) -> Result<Leaf> {
    let refuse = |error: ParquetError| Error::unsupported(error.to_string().escape_debug());
    let alone = |column: TypePtr| {
        let root = Type::group_type_builder("schema").with_fields(vec![column]).build().map_err(refuse)?;
        Ok::<_, Error>(Arc::new(SchemaDescriptor::new(Arc::new(root))))
    };
    let (written, schema) = (alone(column.clone())?, alone(decodable(column).map_err(refuse)?)?);
    let arrow_schema = parquet_to_arrow_schema(&schema, None).map_err(refuse)?;
    let field = arrow_schema.fields().first().ok_or_else(|| Error::unsupported("the type STRUCT"))?;
    let decoded = decoded(field, &mut written.columns().iter().map(|values| values.self_type()));
    let nested = nested.filter(|_| NestedAsJson::takes(&decoded)).cloned();
    let ty = if nested.is_some() { DataType::Json } else { type_of(&decoded)? };
    if nested.is_none() && written.num_columns() != 1 {
        return Err(Error::unsupported("a nested type"));
    }
    Ok(Leaf { index, ty, schema, decoded, nested })
}

/// The decoder would drop an interval's months, and would not check that an enum or JSON is UTF-8.
fn decodable(column: &TypePtr) -> ParquetResult<TypePtr> {
    let info = column.get_basic_info();
    let rebuilt = if column.is_group() {
        let group = Type::group_type_builder(info.name())
            .with_converted_type(info.converted_type())
            .with_logical_type(info.logical_type_ref().cloned())
            .with_fields(column.get_fields().iter().map(decodable).collect::<ParquetResult<_>>()?);
        if info.has_repetition() { group.with_repetition(info.repetition()) } else { group }.build()
    } else {
        let plain = Type::primitive_type_builder(info.name(), column.get_physical_type());
        let plain = match info.converted_type() {
            ConvertedType::INTERVAL => plain.with_length(12),
            ConvertedType::ENUM | ConvertedType::JSON => plain.with_converted_type(ConvertedType::UTF8),
            _ => return Ok(column.clone()),
        };
        plain.with_repetition(info.repetition()).build()
    };
    rebuilt.map(Arc::new)
}

/// The field to ask of the decoder, given the one that it proposes and the types of the values inside it.
fn decoded(field: &Field, values: &mut dyn Iterator<Item = &Type>) -> Field {
    let ty = match field.data_type() {
        ArrowType::List(element) => ArrowType::List(decoded(element, values).into()),
        ArrowType::Struct(fields) => ArrowType::Struct(fields.iter().map(|field| decoded(field, values)).collect()),
        ArrowType::Map(entries, is_sorted) => ArrowType::Map(decoded(entries, values).into(), *is_sorted),
        _ => return values.next().map_or_else(|| field.clone(), |values| decoded_values(field, values)),
    };
    Field::new(field.name(), ty, field.is_nullable())
}

fn decoded_values(field: &Field, values: &Type) -> Field {
    let (physical, info) = (values.get_physical_type(), values.get_basic_info());
    let ty = match *field.data_type() {
        // Nanoseconds would wrap outside the years 1677 to 2262.
        ArrowType::Timestamp(..) if physical == Physical::INT96 => ArrowType::Timestamp(TimeUnit::Microsecond, None),
        // The old annotation says nothing of a time zone.
        ArrowType::Timestamp(unit, _) if info.logical_type_ref().is_none() => ArrowType::Timestamp(unit, None),
        ArrowType::Decimal128(width, scale) if physical == Physical::INT32 => ArrowType::Decimal32(width, scale),
        ArrowType::Decimal128(width, scale) if physical == Physical::INT64 => ArrowType::Decimal64(width, scale),
        ArrowType::Utf8 => ArrowType::Utf8View,
        ref other => other.clone(),
    };
    let extension = match (info.converted_type(), info.logical_type_ref()) {
        (ConvertedType::INTERVAL, _) => Some(PARQUET_INTERVAL),
        (ConvertedType::JSON, _) => Some(JSON),
        (_, Some(LogicalType::Uuid)) => Some(UUID),
        _ => None,
    };
    let marks: HashMap<_, _> = extension.map(|name| (EXTENSION_KEY.to_owned(), name.to_owned())).into_iter().collect();
    Field::new(field.name(), ty, field.is_nullable()).with_metadata(marks)
}
