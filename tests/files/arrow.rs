//! Arrow IPC files and streams, as other programs write them.

use std::sync::Arc;

use yokedb::arrow::array::{
    ArrayRef, DictionaryArray, Int32Array, Int32Builder, MapBuilder, RecordBatch, StringBuilder, StructArray,
};
use yokedb::arrow::datatypes::Int8Type;
use yokedb::arrow::ipc::CompressionType;
use yokedb::arrow::ipc::writer::{FileWriter, IpcWriteOptions, StreamWriter};

use super::{Desk, assert_has};

/// A file and a stream of five batches.
fn written(compression: Option<CompressionType>) -> [Vec<u8>; 2] {
    let numbers: ArrayRef = Arc::new(Int32Array::from_iter_values(0..10));
    let words: DictionaryArray<Int8Type> = (0..10).map(|n| [Some("a"), None, Some("b")][n % 3]).collect();
    let nested = StructArray::try_from(vec![("x", numbers.clone())]).unwrap();
    let all = RecordBatch::try_from_iter([("s", Arc::new(nested) as ArrayRef), ("n", numbers), ("w", Arc::new(words))])
        .unwrap();
    let options = IpcWriteOptions::default().try_with_compression(compression).unwrap();
    let mut file = FileWriter::try_new_with_options(Vec::new(), &all.schema(), options.clone()).unwrap();
    let mut stream = StreamWriter::try_new_with_options(Vec::new(), &all.schema(), options).unwrap();
    for (start, len) in [(0, 3), (3, 0), (3, 1), (4, 4), (8, 2)] {
        file.write(&all.slice(start, len)).unwrap();
        stream.write(&all.slice(start, len)).unwrap();
    }
    [file.into_inner().unwrap(), stream.into_inner().unwrap()]
}

#[test]
fn files_and_streams_are_read_and_a_nested_column_blocks_no_other() {
    let desk = Desk::new();
    for bytes in [None, Some(CompressionType::ZSTD), Some(CompressionType::LZ4_FRAME)].into_iter().flat_map(written) {
        desk.save("t.feather", &bytes);
        assert_eq!(desk.run("SELECT w, n FROM '@t.feather' WHERE n > 6").rows, "NULL|7 / b|8 / a|9");
        assert_eq!(desk.run("SELECT count(*) FROM read_arrow(['@t.feather', '@t.feather'])").rows, "20");
        assert_has(&desk.failure("SELECT s FROM '@t.feather'"), "STRUCT");
        assert_has(&desk.failure("FROM '@t.feather'"), "EXCLUDE (s)");
        assert_eq!(
            desk.run("SELECT s FROM read_arrow('@t.feather', nested_as_json = true) WHERE n = 5").rows,
            r#"{"x":5}"#
        );
        // A stream that lacks only its end marker might lack any number of batches.
        for lost_bytes in [8, 100] {
            desk.save("t.feather", &bytes[..bytes.len() - lost_bytes]);
            assert_has(&desk.failure("SELECT sum(n) FROM '@t.feather'"), "cut short");
        }
    }
}

/// The text is that of DuckDB's `to_json`.
#[test]
fn structs_and_maps_of_parquet_are_read_as_json() {
    let mut tags = MapBuilder::new(None, Int32Builder::new(), StringBuilder::new());
    for (key, value) in [(1, Some("a\"b")), (2, None)] {
        tags.keys().append_value(key);
        tags.values().append_option(value);
    }
    [true, false].into_iter().for_each(|is_valid| tags.append(is_valid).unwrap());
    let (tags, numbers): (ArrayRef, ArrayRef) =
        (Arc::new(tags.finish()), Arc::new(Int32Array::from(vec![None, Some(7)])));
    let nested = StructArray::try_from(vec![("x", numbers.clone()), ("tags", tags.clone())]).unwrap();
    let all = RecordBatch::try_from_iter([("m", tags), ("s", Arc::new(nested) as ArrayRef), ("n", numbers)]).unwrap();
    let mut writer = parquet::arrow::ArrowWriter::try_new(Vec::new(), all.schema(), None).unwrap();
    writer.write(&all).unwrap();
    let desk = Desk::new();
    desk.save("t.parquet", writer.into_inner().unwrap());
    assert_eq!(desk.run("SELECT column_type FROM (DESCRIBE '@t.parquet')").rows, "MAP / STRUCT / INTEGER");
    assert_eq!(
        desk.run("FROM read_parquet('@t.parquet', nested_as_json = true)").rows,
        r#"{"1":"a\"b","2":null}|{"x":null,"tags":{"1":"a\"b","2":null}}|NULL / NULL|{"x":7,"tags":null}|7"#
    );
}

#[test]
fn damage_is_an_error() {
    let desk = Desk::new();
    for (name, compression) in [("t.arrow", "none"), ("t.arrows", "none"), ("t.ipc", "zstd")] {
        desk.run(&format!(
            "COPY (SELECT range, range || 'x', [range] FROM range(9)) TO '@{name}' (COMPRESSION {compression})"
        ));
        desk.survives_damage(name, 80);
    }
}
