//! Writes Parquet. Each column of each row group is encoded by a thread of its own.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, FixedSizeBinaryBuilder, ListArray, RecordBatch};
use arrow::datatypes::{self as at, DataType as ArrowType, Field, Schema, SchemaRef};
use parquet::arrow::ArrowSchemaConverter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::{
    BrotliLevel, Compression, ConvertedType, GzipLevel, LogicalType, Repetition, Type as Physical, ZstdLevel,
};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{Type, TypePtr};
use rayon::prelude::*;
use yokedb_ir::{Cancel, DataType, Error};

use super::behind::Behind;
use super::settings::{Codec, Settings};
use super::target::Sink;
use super::{Encoder, Outcome, repeats};
use crate::arrow::import::type_of;

/// Parquet's INTERVAL is three unsigned 32-bit counts: of months, days and milliseconds.
const INTERVAL_BYTES: i32 = 12;

pub(super) struct ParquetEncoder {
    writer: Behind<SerializedFileWriter<Sink>>,
    /// For columns with a dictionary, and without.
    coded: ArrowRowGroupWriterFactory,
    plain: ArrowRowGroupWriterFactory,
    /// How many row groups it has been given.
    groups: usize,
    /// The fields as the column writers take them.
    schema: SchemaRef,
    settings: Arc<Settings>,
}

impl ParquetEncoder {
    pub fn new(file: Sink, schema: &Schema, settings: Arc<Settings>) -> Outcome<Self> {
        let compression = match settings.codec {
            Codec::None => Compression::UNCOMPRESSED,
            Codec::Snappy => Compression::SNAPPY,
            Codec::Lz4 => Compression::LZ4_RAW,
            Codec::Gzip => Compression::GZIP(GzipLevel::try_new(settings.level_in(0..=9)?.unwrap_or(6) as u32)?),
            Codec::Brotli => Compression::BROTLI(BrotliLevel::try_new(settings.level_in(0..=11)?.unwrap_or(4) as u32)?),
            Codec::Zstd => Compression::ZSTD(ZstdLevel::try_new(settings.level_in(1..=22)?.unwrap_or(3) as i32)?),
        };
        // A column that outgrows a small dictionary gains little from a larger one.
        let properties = WriterProperties::builder().set_compression(compression);
        let coded = properties.clone().set_dictionary_page_size_limit(256 << 10).build();
        let plain = properties.set_dictionary_enabled(false).build();
        let columns = schema.fields().iter().map(|field| column(field.name(), field)).collect::<Outcome<_>>()?;
        let root = Arc::new(Type::group_type_builder("schema").with_fields(columns).build()?);
        let writer = SerializedFileWriter::new(file, root.clone(), Arc::new(coded))?;
        // Column writers take their properties from a file's.
        let unused = SerializedFileWriter::new(std::io::sink(), root, Arc::new(plain))?;
        let schema =
            Arc::new(Schema::new(schema.fields().iter().map(|field| storable_field(field)).collect::<Vec<_>>()));
        Ok(Self {
            coded: ArrowRowGroupWriterFactory::try_new(&writer, schema.clone())?,
            plain: ArrowRowGroupWriterFactory::try_new(&unused, schema.clone())?,
            writer: Behind::new(writer),
            groups: 0,
            schema,
            settings,
        })
    }

    fn encode(&self, group: usize, batches: &[RecordBatch]) -> Outcome<Vec<ArrowColumnChunk>> {
        let encode = |(index, (coded, plain)): (usize, (ArrowColumnWriter, ArrowColumnWriter))| {
            let arrays: Vec<ArrayRef> = batches.iter().map(|batch| batch.column(index).clone()).collect();
            // Filling a dictionary only to give it up takes longer than all the rest, and makes the file larger.
            let mut column = if repeats::are_rare(&arrays) { plain } else { coded };
            for array in &arrays {
                Cancel::check_current()?;
                let array = storable(batches[0].schema_ref().field(index), array)?;
                compute_leaves(self.schema.field(index), &array)?.iter().try_for_each(|leaf| column.write(leaf))?;
            }
            Outcome::Ok(column.close()?)
        };
        let (coded, plain) = (self.coded.create_column_writers(group)?, self.plain.create_column_writers(group)?);
        coded.into_par_iter().zip(plain).enumerate().with_max_len(1).map(encode).collect()
    }
}

impl Encoder for ParquetEncoder {
    fn group_rows(&self) -> usize {
        self.settings.group_rows
    }

    fn write(&mut self, groups: &[Vec<RecordBatch>]) -> Outcome<()> {
        for wave in groups.chunks((4 * rayon::current_num_threads()).div_ceil(self.schema.fields().len())) {
            let encoded = wave.par_iter().enumerate().map(|(index, batches)| self.encode(self.groups + index, batches));
            let encoded: Vec<Vec<ArrowColumnChunk>> = encoded.with_max_len(1).collect::<Outcome<_>>()?;
            self.groups += wave.len();
            let bytes = encoded.iter().flatten().map(|chunk| chunk.close().bytes_written as usize).sum();
            self.writer.start(bytes, |writer| {
                for chunks in encoded {
                    let mut group = writer.next_row_group()?;
                    chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
                    group.close()?;
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Outcome<()> {
        Ok(self.writer.take()?.close().map(drop)?)
    }
}

fn column(name: &str, field: &Field) -> Outcome<TypePtr> {
    let fixed = |len| Type::primitive_type_builder(name, Physical::FIXED_LEN_BYTE_ARRAY).with_length(len);
    let ty = match (type_of(field)?, field.data_type()) {
        (_, ArrowType::List(element)) => {
            let entry = Type::group_type_builder("list").with_fields(vec![column("element", element)?]);
            let entry = entry.with_repetition(Repetition::REPEATED).build()?;
            let list = Type::group_type_builder(name).with_fields(vec![Arc::new(entry)]);
            list.with_logical_type(Some(LogicalType::List)).with_repetition(Repetition::OPTIONAL).build()
        }
        (DataType::Interval, _) => fixed(INTERVAL_BYTES).with_converted_type(ConvertedType::INTERVAL).build(),
        (DataType::Uuid, _) => fixed(16).with_logical_type(Some(LogicalType::Uuid)).build(),
        (DataType::Json, _) => {
            Type::primitive_type_builder(name, Physical::BYTE_ARRAY).with_logical_type(Some(LogicalType::Json)).build()
        }
        _ => {
            let converted = ArrowSchemaConverter::new().convert(&Schema::new(vec![field.clone().with_name(name)]))?;
            return Ok(converted.root_schema().get_fields()[0].clone());
        }
    };
    Ok(Arc::new(ty?))
}

fn storable_field(field: &Field) -> Field {
    let ty = match field.data_type() {
        ArrowType::List(element) => ArrowType::List(storable_field(element).with_name("element").into()),
        ArrowType::Interval(_) => ArrowType::FixedSizeBinary(INTERVAL_BYTES),
        other => other.clone(),
    };
    Field::new(field.name(), ty, true)
}

/// The array in the type of its [`storable_field`]. What Parquet cannot hold is refused.
fn storable(field: &Field, array: &ArrayRef) -> Outcome<ArrayRef> {
    Ok(match field.data_type() {
        ArrowType::List(element) => {
            let lists = array.as_list::<i32>();
            let (values, field) = (storable(element, lists.values())?, storable_field(element).with_name("element"));
            Arc::new(ListArray::try_new(field.into(), lists.offsets().clone(), values, lists.nulls().cloned())?)
        }
        ArrowType::Interval(_) => {
            let mut stored = FixedSizeBinaryBuilder::with_capacity(array.len(), INTERVAL_BYTES);
            for interval in array.as_primitive::<at::IntervalMonthDayNanoType>() {
                let Some(at::IntervalMonthDayNano { months, days, nanoseconds }) = interval else {
                    stored.append_null();
                    continue;
                };
                match [months.into(), days.into(), nanoseconds / 1_000_000].map(u32::try_from) {
                    [Ok(months), Ok(days), Ok(millis)] if nanoseconds % 1_000_000 == 0 => {
                        stored.append_value([months, days, millis].map(u32::to_le_bytes).as_flattened())?;
                    }
                    _ => {
                        return Err(misfit(
                            field,
                            "an INTERVAL that is negative, finer than milliseconds or over 1,193 hours",
                        ));
                    }
                }
            }
            Arc::new(stored.finish())
        }
        &ArrowType::Decimal128(width @ DataType::MAX_DECIMAL_WIDTH, _)
            if array.as_primitive::<at::Decimal128Type>().validate_decimal_precision(width).is_err() =>
        {
            return Err(misfit(field, "a HUGEINT of 39 digits"));
        }
        _ => array.clone(),
    })
}

fn misfit(field: &Field, value: &str) -> Box<dyn std::error::Error + Send + Sync> {
    let error = Error::execution(format!("Parquet cannot hold {value}")).hint("cast it to VARCHAR".to_owned());
    crate::table::in_column(field.name(), error).into()
}
