//! Runs each sqllogictest file under `tests/sql` in each mode.
//!
//! A query's label lists its exact column types, and an error's pattern is matched against `kind: message`.
//! `scripts/fill_expected.py` writes the expected types and rows.

use std::path::Path;

use sqllogictest::{DefaultColumnType, QueryExpect, Record, SortMode, StatementExpect};
use yokedb::{Database, Device, Rows};

use crate::support::{cells, database, database_in_pieces, has_gpu};

const GPU: &str = "SET device = 'gpu'";
const HYBRID: &str = "SET device = 'hybrid'";

/// Makes a test of each file in each mode that is listed after it.
macro_rules! files {
    ($($name:ident: $($mode:ident)*,)*) => {
        const FILES: &[&str] = &[$(concat!(stringify!($name), ".slt")),*];

        $(mod $name {
            $(#[test]
            fn $mode() {
                super::$mode(concat!(stringify!($name), ".slt"));
            })*
        })*
    };
}

files! {
    aggregates: cpu gpu,
    changes: cpu gpu,
    correlated: cpu gpu unoptimized,
    dialect: cpu gpu,
    everyday: cpu,
    failures: cpu gpu apple_with_small_bindings unoptimized in_pieces,
    frames: cpu gpu,
    functions: cpu,
    groups: cpu gpu mostly_cpu apple_with_small_bindings unoptimized chaining_on_cpu chaining_on_gpu in_pieces,
    guards: cpu gpu unoptimized,
    indexes: cpu gpu unoptimized,
    joins: cpu gpu apple_with_small_bindings unoptimized,
    json: cpu,
    // Without the optimizer, a join compares every pair of rows.
    large: cpu gpu apple_with_small_bindings chaining_on_cpu,
    lists: cpu unoptimized,
    lists_in_kernels: cpu gpu,
    moments: cpu gpu,
    nulls: cpu gpu apple_with_small_bindings unoptimized in_pieces,
    order: cpu gpu apple_with_small_bindings unoptimized,
    ranks: cpu gpu apple_with_small_bindings,
    recursion: cpu gpu,
    reshaping: cpu unoptimized,
    sets: cpu gpu apple_with_small_bindings unoptimized in_pieces,
    shares: cpu mostly_cpu mostly_gpu,
    shorthand: cpu,
    sorted_joins: cpu unoptimized,
    sorted_series: cpu gpu,
    subqueries: cpu gpu apple_with_small_bindings unoptimized,
    tables: cpu gpu apple_with_small_bindings unoptimized,
    text: cpu gpu apple_with_small_bindings unoptimized,
    types: cpu gpu apple_with_small_bindings unoptimized,
    upserts: cpu,
    windows: cpu gpu,
    windows_large: cpu apple_with_small_bindings,
}

/// The Apple profile also compiles each kernel for aarch64.
fn cpu(file: &str) {
    run(file, &["SET device = 'cpu'", "SET threads = 3", "SET gpu_profile = 'apple'"]);
}

fn gpu(file: &str) {
    run(file, &[GPU]);
}

/// The CPU merges the parts, and runs what is not shared.
fn mostly_cpu(file: &str) {
    run(file, &[HYBRID, "SET hybrid_split = 0.4", "SET threads = 3"]);
}

fn mostly_gpu(file: &str) {
    run(file, &[HYBRID, "SET hybrid_split = 0.7", "SET unified_memory = 'off'"]);
}

fn apple_with_small_bindings(file: &str) {
    run(file, &[GPU, "SET gpu_profile = 'apple'", "SET gpu_binding_limit = '1MiB'"]);
}

fn chaining_on_cpu(file: &str) {
    run(file, &["SET device = 'cpu'", "SET threads = 3", "SET group_by = 'chaining'"]);
}

fn chaining_on_gpu(file: &str) {
    run(file, &[GPU, "SET group_by = 'chaining'"]);
}

fn unoptimized(file: &str) {
    run(file, &["SET device = 'cpu'", "SET optimizer = 'off'"]);
}

fn in_pieces(file: &str) {
    check_file(file, Device::Cpu, &database_in_pieces(3, &["SET device = 'cpu'", "SET threads = 2"]));
}

#[test]
fn every_file_is_listed() {
    let entries = std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/sql")).unwrap();
    let mut found: Vec<String> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    found.sort();
    assert_eq!(found, FILES);
}

fn run(file: &str, settings: &[&str]) {
    let asked = [(GPU, Device::Gpu), (HYBRID, Device::Hybrid)].into_iter().find(|(it, _)| settings.contains(it));
    let device = asked.map_or(Device::Cpu, |(_, device)| device);
    if device != Device::Cpu && !has_gpu() {
        return;
    }
    check_file(file, device, &database(settings));
}

fn check_file(file: &str, device: Device, db: &Database) {
    let records = sqllogictest::parse_file(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/sql").join(file));
    let faults: Vec<String> = records.unwrap().into_iter().filter_map(|record| fault_in(db, device, record)).collect();
    assert!(faults.is_empty(), "{} records failed:\n\n{}", faults.len(), faults.join("\n\n"));
}

fn fault_in(db: &Database, device: Device, record: Record<DefaultColumnType>) -> Option<String> {
    let execute = |sql| db.execute(sql).map_err(|error| format!("{}: {}", error.kind(), error.message()));
    let (place, sql, verdict) = match &record {
        Record::Statement { loc, sql, expected: StatementExpect::Ok, .. } => (loc, sql, execute(sql).map(drop)),
        Record::Statement { loc, sql, expected: StatementExpect::Error(pattern), .. } => match execute(sql) {
            Ok(_) => (loc, sql, Err("it did not fail".to_owned())),
            Err(error) => (loc, sql, if pattern.is_match(&error, None) { Ok(()) } else { Err(error) }),
        },
        Record::Query { loc, sql, expected: QueryExpect::Results { sort_mode, label, results, .. }, .. } => {
            let types = label.as_deref().unwrap_or_default();
            (loc, sql, execute(sql).and_then(|rows| check(rows, device, types, *sort_mode, results)))
        }
        Record::Comment(_) | Record::Newline => return None,
        other => panic!("this runner does not know {other:?}"),
    };
    verdict.err().map(|fault| format!("{place}\n{sql}\n{fault}"))
}

fn check(rows: Rows, device: Device, types: &str, sort: Option<SortMode>, expected: &[String]) -> Result<(), String> {
    let found_types =
        rows.columns().iter().map(|column| column.sql_type()).collect::<Vec<_>>().join(",").replace(' ', "_");
    let only_host_work = |reason: &str| reason.contains("host") || reason.contains("passed on unchanged");
    let may_be_whole = |reason: &str| reason.starts_with("not shared") || reason.starts_with("it merges");
    let is_excused = |reason: &str| only_host_work(reason) || (device == Device::Hybrid && may_be_whole(reason));
    let stray = rows.pipelines().iter().find(|p| p.device != device && !is_excused(&p.reason)).cloned();
    let mut cells = cells(rows);
    if sort == Some(SortMode::RowSort) {
        cells.sort();
    }
    let found: Vec<String> = cells.iter().map(|row| row.join(" ").trim_end().to_owned()).collect();
    if found != expected {
        return Err(format!("expected {expected:?}\n   found {:?}", &found[..found.len().min(50)]));
    }
    if found_types != types {
        return Err(format!("expected {types}\n   found {found_types}"));
    }
    stray.map_or(Ok(()), |pipeline| Err(format!("not on the {device}: {pipeline:?}")))
}
