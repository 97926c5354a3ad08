//! Tests of the crate through its public API.

mod arrow;
mod parquet;
mod tables;

use yokedb_ir::column::Table;
use yokedb_ir::{DataType, Field, Result, Value};

use crate::{FileOptions, Session, StoredTable, arrow_cell, arrow_schema, to_arrow};

fn fields(types: &[DataType]) -> Vec<Field> {
    types.iter().enumerate().map(|(index, &ty)| Field { name: format!("c{index}"), ty }).collect()
}

fn no_options() -> FileOptions {
    #[derive(Debug)]
    struct Plain;
    impl Session for Plain {
        fn parse(&self, text: &str, _: DataType) -> Result<Value> {
            Ok(text.into())
        }

        fn format(&self, value: &Value, _: DataType) -> String {
            format!("{value:?}")
        }
    }
    FileOptions { named: Vec::new(), whole: false, session: std::sync::Arc::new(Plain) }
}

fn one_column(ty: DataType, values: impl IntoIterator<Item = Value>) -> StoredTable {
    StoredTable::from_rows(fields(&[ty]), &values.into_iter().map(|value| vec![value]).collect::<Vec<_>>()).unwrap()
}

fn ints(values: impl IntoIterator<Item = i128>) -> Vec<Value> {
    values.into_iter().map(Value::Int).collect()
}

fn texts(values: &[&str]) -> Vec<Value> {
    values.iter().map(|&text| text.into()).collect()
}

/// A column's values, by way of Arrow.
fn values(table: &StoredTable, index: usize) -> Vec<Value> {
    let schema = arrow_schema(&table.fields()[index..=index]);
    let batches = to_arrow(&schema, &[table.column(index).unwrap()], 0..table.rows() as usize).unwrap();
    let cells = batches.iter().flat_map(|batch| (0..batch.num_rows()).map(move |row| (batch.column(0), row)));
    cells.map(|(array, row)| arrow_cell(schema.field(0), array, row).unwrap().0).collect()
}
