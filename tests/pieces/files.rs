//! Files that are queried in place.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use parquet::arrow::ArrowWriter;
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder, WriterVersion};
use yokedb::arrow::array::{ArrayRef, Float64Array, Int32Array, Int64Array, RecordBatch, StringArray, UInt32Array};
use yokedb::{Database, ErrorKind};

use crate::support::{cells, database, database_in_pieces, text};

fn write(path: &Path, batch: &RecordBatch, properties: WriterPropertiesBuilder) -> String {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    let mut writer =
        ArrowWriter::try_new(File::create(path).unwrap(), batch.schema(), Some(properties.build())).unwrap();
    writer.write(batch).unwrap();
    writer.close().unwrap();
    format!("'{}'", path.display())
}

fn groups_of(rows: usize) -> WriterPropertiesBuilder {
    WriterProperties::builder().set_max_row_group_row_count(Some(rows))
}

fn numbers(rows: i64) -> RecordBatch {
    let all = || 0..rows;
    let columns: [(&str, ArrayRef); 6] = [
        ("id", Arc::new(Int64Array::from_iter_values(all()))),
        (
            "few",
            Arc::new(Int32Array::from_iter(all().map(|n| (n % 7 != 3 && n / 100 != 2).then_some(n as i32 % 5 - 2)))),
        ),
        ("wide", Arc::new(Int64Array::from_iter(all().map(|n| (n % 50 != 9).then_some((n * 37 % 300 - 150) << 40))))),
        ("x", Arc::new(Float64Array::from_iter_values(all().map(|n| if n == 150 { f64::NAN } else { n as f64 })))),
        (
            "s",
            Arc::new(StringArray::from_iter(
                all().map(|n| (n % 11 != 0).then(|| format!("ż{}", n / 100 * 100 + n % 60))),
            )),
        ),
        ("u", Arc::new(UInt32Array::from_iter_values(all().map(|n| n as u32 * 5_000_000 % 4_000_000_000)))),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

/// The first count of parts that a scan skipped.
fn skipped(db: &Database, sql: &str) -> usize {
    let report = text(db.execute(&format!("EXPLAIN ANALYZE {sql}")));
    report.rsplit_once(": skipped ").unwrap().1.split(' ').next().unwrap().parse().unwrap()
}

#[test]
fn every_kind_of_page_gives_the_rows_that_were_written() {
    let (folder, batch) = (tempfile::tempdir().unwrap(), numbers(700));
    let db = database_in_pieces(97, &[]);
    db.register("t", [batch.clone()]).unwrap();
    let expected = cells(db.execute("FROM t").unwrap());
    for version in [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0] {
        // The dictionary holds all values, the first few, or none.
        for dictionary_bytes in [1 << 20, 200, 0] {
            let properties = groups_of(400).set_writer_version(version).set_write_batch_size(10);
            let properties = properties.set_data_page_row_count_limit(70).set_dictionary_enabled(dictionary_bytes > 0);
            let file = write(
                &folder.path().join("t.parquet"),
                &batch,
                properties.set_dictionary_page_size_limit(dictionary_bytes),
            );
            assert_eq!(
                cells(db.execute(&format!("FROM {file}")).unwrap()),
                expected,
                "{version:?}, {dictionary_bytes}"
            );
        }
    }
}

#[test]
fn statistics_skip_only_row_groups_without_a_match() {
    let (folder, batch) = (tempfile::tempdir().unwrap(), numbers(600));
    let file = write(&folder.path().join("t.parquet"), &batch, groups_of(100));
    let (whole, db) = (database(&[]), database_in_pieces(599, &[]));
    whole.register("t", [batch]).unwrap();
    for (test, skips) in [
        ("id BETWEEN 199 AND 300", 3),
        ("id IN (5, 599) OR id < 0", 4),
        ("NOT (id < 500)", 5),
        ("few IS NOT NULL", 1),
        ("few IS NOT DISTINCT FROM NULL AND id::DOUBLE >= 100", 1),
        ("s = 'ż410'", 4),
        ("u > 2600000000", 5),
        ("x < 100", 5),
        // A NaN is greater, and is not in the statistics.
        ("x > 1000", 0),
        ("id IN (SELECT range FROM range(250, 260))", 5),
        ("id NOT IN (SELECT range FROM range(250, 260))", 0),
    ] {
        let query = |table| format!("SELECT count(*), sum(id) FROM {table} WHERE {test}");
        assert_eq!(text(db.execute(&query(&*file))), text(whole.execute(&query("t"))), "{test}");
        assert_eq!(skipped(&db, &query(&file)), skips, "{test}");
    }
}

#[test]
fn pieces_that_are_read_at_once_keep_their_order_and_meet_the_keys_of_their_range() {
    let (folder, batch) = (tempfile::tempdir().unwrap(), numbers(600));
    let file = write(&folder.path().join("t.parquet"), &batch, groups_of(50));
    let (whole, db) = (database(&[]), database_in_pieces(100, &["SET threads = 8"]));
    whole.register("t", [batch]).unwrap();
    let query = |table| {
        format!(
            "SELECT id, n FROM {table} LEFT JOIN (SELECT nullif(range * 37 % 401, 74) AS k, range AS n FROM range(60))
             ON id = k ORDER BY id"
        )
    };
    assert_eq!(text(db.execute(&query(&*file))), text(whole.execute(&query("t"))));
    let ids = format!("SELECT id FROM {file}");
    assert_eq!(text(db.execute(&ids)), text(whole.execute("FROM range(600)")));
    let report = text(db.execute(&format!("EXPLAIN ANALYZE {}", query(&*file))));
    assert!(report.contains("dealing rows out by their keys\n  60 rows"), "{report}");
}

#[test]
fn folders_become_columns_and_prune_files() {
    let folder = tempfile::tempdir().unwrap();
    for path in [
        "day=2020-01-02/n=1/who=a%20b",
        "day=2020-01-03/n=NULL/who=01",
        "day=2021-05-06/n=-3/who=__HIVE_DEFAULT_PARTITION__",
    ] {
        let path = folder.path().join(path);
        write(&path.join("f.parquet"), &numbers(2).project(&[0]).unwrap(), groups_of(2));
        std::fs::write(path.join("f.csv"), "id\n0\n1\n").unwrap();
    }
    let db = database(&[]);
    for (reader, ending) in [("read_parquet", "parquet"), ("read_csv", "csv")] {
        let files = |options| format!("{reader}('{}/**/*.{ending}'{options})", folder.path().display());
        let rows = db.execute(&format!("FROM {} WHERE id = 1", files(""))).unwrap();
        assert_eq!(
            Vec::from_iter(rows.columns().iter().map(|it| it.sql_type())),
            ["BIGINT", "DATE", "BIGINT", "VARCHAR"]
        );
        assert_eq!(text(Ok(rows)), "1 2020-01-02 1 a b, 1 2020-01-03 NULL 01, 1 2021-05-06 -3 NULL");
        assert_eq!(skipped(&db, &format!("FROM {} WHERE year(day) = 2021", files(""))), 2);
        let typed = files(", filename = true, hive_types = {'n': 'DOUBLE'}");
        db.execute(&format!("CREATE OR REPLACE TABLE t AS FROM {typed}")).unwrap();
        assert_eq!(text(db.execute("SELECT sum(n), count(DISTINCT filename) FROM t")), "-4.0 3");
        assert_eq!(db.execute(&format!("FROM {}", files(", hive_partitioning = false"))).unwrap().columns().len(), 1);
    }
}

#[test]
fn a_limit_stops_before_damage_that_a_whole_scan_meets() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t.parquet");
    let file = write(&path, &numbers(800).project(&[0]).unwrap(), groups_of(200).set_dictionary_enabled(false));
    let mut bytes = std::fs::read(&path).unwrap();
    bytes[3000..5500].fill(0xFF);
    std::fs::write(&path, bytes).unwrap();
    let db = database_in_pieces(200, &[]);
    assert_eq!(text(db.execute(&format!("FROM {file} LIMIT 2 OFFSET 3"))), "3, 4");
    assert_eq!(db.execute(&format!("SELECT sum(id) FROM {file}")).unwrap_err().kind(), ErrorKind::Io);
}

#[test]
fn a_text_file_that_changes_during_a_scan_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t.csv");
    std::fs::write(&path, format!("s\n{}", format!("{}\n", "x".repeat(99)).repeat(60_000))).unwrap();
    let db = database_in_pieces(3000, &["SET threads = 1", "SET memory_limit = '16MB'"]);
    let mut rows = db.execute(&format!("FROM '{}'", path.display())).unwrap();
    File::options().write(true).open(&path).unwrap().set_len(5_000_002).unwrap();
    let error = rows.find_map(Result::err).unwrap();
    assert!(error.kind() == ErrorKind::Io && error.message().contains("has changed"), "{error}");
}

#[test]
fn a_file_that_is_cut_short_during_a_scan_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t.parquet");
    let batch = RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from_iter_values(0..40_000)) as ArrayRef)]);
    let file = write(&path, &batch.unwrap(), groups_of(40_000).set_data_page_row_count_limit(1000));
    let mut rows = database_in_pieces(3000, &[]).execute(&format!("FROM {file}")).unwrap();
    File::options().write(true).open(&path).unwrap().set_len(1000).unwrap();
    let error = rows.find_map(Result::err).unwrap();
    assert!(error.kind() == ErrorKind::Io && error.message().contains("has changed"), "{error}");
}

#[test]
fn a_pattern_that_repeats_over_row_groups_does_not_hide_its_values_from_the_planner() {
    let folder = tempfile::tempdir().unwrap();
    // Each of 16 row groups in turn has ten values of its own.
    let keys: ArrayRef = Arc::new(Int64Array::from_iter_values((0..128 * 2048).map(|n| n / 2048 % 16 * 100 + n % 10)));
    let file =
        write(&folder.path().join("t.parquet"), &RecordBatch::try_from_iter([("k", keys)]).unwrap(), groups_of(2048));
    let plan = text(database(&[]).execute(&format!("EXPLAIN SELECT k, count(*) FROM {file} GROUP BY k")));
    let groups: u64 = plan.split_once("into ~").unwrap().1.split(' ').next().unwrap().parse().unwrap();
    assert!((40..=160).contains(&groups), "{plan}");
}
