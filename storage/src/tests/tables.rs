//! Encodings, appends, constraints and statistics.

use std::collections::HashSet;

use yokedb_ir::column::{Encoding, Narrowed, Table};
use yokedb_ir::{Cancel, DataType, ErrorKind, Interval, Range, Value};

use super::{fields, ints, one_column, texts, values};
use crate::{Constraint, StoredTable};

fn random_values(random: &mut fastrand::Rng, ty: DataType) -> Vec<Value> {
    let rows = random.choice([0, 1, 1, 2, 33, 700, 5000]).unwrap();
    let null_percent = random.choice([0, 0, 0, 30, 100]).unwrap();
    let (base, bits) = (random.i128(-300..300), random.choice([0, 3, 8, 13, 33, 70, 126]).unwrap());
    let mut numbers: Vec<i128> = (0..rows).map(|_| base + random.i128(0..1 << bits)).collect();
    if random.bool() {
        numbers.sort_unstable();
    }
    let value = |number: i128| match ty {
        _ if random.u32(0..100) < null_percent => Value::Null,
        DataType::Varchar => format!("{number}{}", if number % 7 == 0 { "é" } else { "" }).as_str().into(),
        DataType::Double => Value::Float(number as f64),
        _ => Value::Int(number),
    };
    numbers.into_iter().map(value).collect()
}

fn check_against(table: &StoredTable, expected: &[Value]) {
    assert_eq!(values(table, 0), expected);
    let column = table.column(0).unwrap();
    let present: HashSet<_> = expected.iter().filter(|value| !value.is_null()).collect();
    let nulls = expected.iter().filter(|value| value.is_null()).count();
    assert_eq!((column.nulls, column.validity.is_some()), (nulls as u64, nulls > 0));
    assert_eq!(table.is_unique(&[0]).unwrap(), present.len() == expected.len());
    assert!(expected.len() > 16_000 || table.distinct(0).unwrap().round() == present.len() as f64);
    let few = present.len() <= 1024.max(expected.len() / 2);
    match &column.encoding {
        Encoding::Int(ints) => {
            let range = present.iter().filter_map(|value| value.as_int()).map(Range::point).reduce(Range::union);
            assert_eq!(ints.range, range.unwrap_or(Range::point(0)));
            assert_eq!(ints.width_bytes, Narrowed::width_for(ints.range));
            assert!((0..expected.len()).all(|row| ints.range.contains(ints.get(row))));
            assert_eq!(column.sorted, nulls == 0 && expected.is_sorted_by_key(Value::as_int));
        }
        Encoding::Dictionary { strings, .. } => {
            assert!(few && strings.len == present.len().max(1) && strings.iter().is_sorted_by(|a, b| a < b));
            assert_eq!(column.sorted, nulls == 0 && expected.iter().map(Value::as_text).is_sorted());
        }
        Encoding::Text(strings) => assert!(!few && strings.ascii == strings.iter().all(str::is_ascii)),
        Encoding::Float(_) => assert!(!column.sorted),
    }
}

#[test]
fn every_version_keeps_its_values_in_the_tightest_encoding() {
    let mut random = fastrand::Rng::with_seed(1);
    for ty in [DataType::HugeInt, DataType::Varchar, DataType::Double].repeat(12) {
        let mut versions = vec![(StoredTable::empty(fields(&[ty]), &[]).unwrap(), Vec::new())];
        for _ in 0..4 {
            let more = random_values(&mut random, ty);
            let (table, old) = &versions[versions.len() - 1];
            versions.push((table.append(&one_column(ty, more.clone())).unwrap(), [&old[..], &more].concat()));
        }
        versions.iter().for_each(|(table, expected)| check_against(table, expected));
    }
}

#[test]
fn the_whole_range_of_hugeint_fits() {
    let extremes = [Value::Int(i128::MAX), Value::Null, Value::Int(i128::MIN)];
    let [first, rest] = [&extremes[..1], &extremes[1..]].map(|part| one_column(DataType::HugeInt, part.to_vec()));
    check_against(&first.append(&rest).unwrap(), &extremes);
}

#[test]
fn a_dictionary_has_at_most_65536_strings() {
    for (distinct, is_dictionary) in [(65_536, true), (65_537, false)] {
        let table = one_column(DataType::Varchar, (0..140_000).map(|i| (i % distinct).to_string().as_str().into()));
        assert_eq!(matches!(table.column(0).unwrap().encoding, Encoding::Dictionary { .. }), is_dictionary);
    }
}

#[test]
fn a_result_is_tightened() {
    for (ty, all) in [(DataType::Varchar, texts(&["m", "n", "a", "z"])), (DataType::BigInt, ints([5, 6, -9, 1 << 40]))]
    {
        let source = one_column(ty, all.clone());
        let column = source.column(0).unwrap();
        let table = StoredTable::from_chunks(fields(&[ty]), &[(2, std::slice::from_ref(&*column))]).unwrap();
        check_against(&table, &all[..2]);
    }
}

#[test]
fn one_row_appends_leave_a_short_tail_and_an_untouched_base() {
    let mut table = one_column(DataType::BigInt, ints(0..5000));
    let base = table.column(0).unwrap();
    for value in 0..1000 {
        table = table.append(&one_column(DataType::BigInt, ints([value]))).unwrap();
    }
    let parts = table.slots[0].parts().unwrap();
    assert!(parts.len() <= 11 && std::sync::Arc::ptr_eq(&parts[0], &base));
}

#[test]
fn keys_are_checked_as_a_set_would() {
    let mut random = fastrand::Rng::with_seed(2);
    let fields = fields(&[DataType::Integer, DataType::Varchar]);
    let mut table = StoredTable::empty(fields.clone(), &[Constraint::Unique(vec![0, 1])]).unwrap();
    let mut keys = HashSet::new();
    for _ in 0..400 {
        let row = |random: &mut fastrand::Rng| {
            let number = if random.u8(..10) == 0 { Value::Null } else { Value::Int(random.i128(0..40)) };
            vec![number, random.alphabetic().to_string().as_str().into()]
        };
        let rows: Vec<_> = (0..random.usize(1..6)).map(|_| row(&mut random)).collect();
        let mut grown = keys.clone();
        let allowed = rows.iter().all(|row| row[0].is_null() || grown.insert(row.clone()));
        let appended = table.append(&StoredTable::from_rows(fields.clone(), &rows).unwrap());
        assert_eq!(appended.is_ok(), allowed);
        if let Ok(next) = appended {
            (table, keys) = (next, grown);
        }
    }
}

/// Each shape of key takes another search.
#[test]
fn one_late_repeat_is_found_in_any_key() {
    const ROWS: i128 = 40_000;
    let shapes: [fn(i128) -> Vec<i128>; 6] = [
        |n| vec![n],
        |n| vec![n * 7919 % ROWS],
        |n| vec![n * 7919 % ROWS * 1_000_003],
        |n| vec![n % 4, n / 4],
        |n| vec![n / 5, n % 5 * 1_000_003],
        |n| vec![n / 39_000, n % 39_000 * 7919 % ROWS * 1_000_003],
    ];
    for (shape, key) in shapes.into_iter().enumerate() {
        for (repeated, expected) in [(ROWS, true), (ROWS - 1, false), (3 * 8192, false)] {
            let rows = Vec::from_iter((0..ROWS).map(|n| ints(key(n - i128::from(n == repeated)))));
            let table = StoredTable::from_rows(fields(&vec![DataType::BigInt; rows[0].len()]), &rows).unwrap();
            assert_eq!(table.is_unique(&Vec::from_iter(0..rows[0].len())).unwrap(), expected, "{shape} {repeated}");
        }
    }
}

#[test]
fn keys_of_several_large_appends_are_all_remembered() {
    let part = |numbers: std::ops::Range<i128>| one_column(DataType::BigInt, ints(numbers.map(|n| n * 7919 % 100_003)));
    let mut table = StoredTable::empty(fields(&[DataType::BigInt]), &[Constraint::Unique(vec![0])]).unwrap();
    for first in [0, 20_000, 40_000, 60_000] {
        table = table.append(&part(first..first + 20_000)).unwrap();
    }
    assert!((0..80_000).step_by(797).all(|n| table.append(&part(n..n + 1)).is_err()));
    assert!(table.append(&part(80_000..81_000)).is_ok());
}

#[test]
fn a_cancelled_merge_or_proof_leaves_no_answer_behind() {
    let table = one_column(DataType::Integer, ints((0..5000).rev())).append(&one_column(DataType::Integer, ints([-1])));
    let (table, cancel) = (table.unwrap(), Cancel::default());
    cancel.set();
    assert_eq!(cancel.during(|| table.column(0)).unwrap_err().kind, ErrorKind::Cancelled);
    assert_eq!(table.column(0).unwrap().rows, 5001);
    assert_eq!(cancel.during(|| table.is_unique(&[0])).unwrap_err().kind, ErrorKind::Cancelled);
    assert!(table.is_unique(&[0]).unwrap());
}

#[test]
fn a_primary_key_refuses_nulls_and_equal_values() {
    let refusal = |ty, values: Vec<Value>| {
        let table = StoredTable::empty(fields(&[ty]), &[Constraint::PrimaryKey(vec![0])]).unwrap();
        table.append(&one_column(ty, values)).unwrap_err().message
    };
    assert!(refusal(DataType::Integer, vec![Value::Null]).starts_with("NOT NULL"));
    assert!(refusal(DataType::Integer, ints([1, 7, 7])).contains("(c0 = 7) in new row 3"));
    assert!(refusal(DataType::Double, vec![Value::Float(0.0), Value::Float(-0.0)]).starts_with("PRIMARY KEY"));
    let [month, days] = [(1, 0), (0, 30)].map(|(months, days)| Interval { months, days, micros: 0 }.pack());
    assert!(refusal(DataType::Interval, ints([month, days])).starts_with("PRIMARY KEY"));
}

#[test]
fn a_late_duplicate_is_found_by_every_method() {
    const ROWS: i128 = 9000;
    let shapes: [fn(i128) -> [i128; 2]; 4] =
        [|i| [i * 3, 0], |i| [i * 7 % ROWS * 2, 0], |i| [(i / 4) << 40, i % 4], |i| [(i % 100) << 40, (i / 100) << 40]];
    for shape in shapes {
        for (last, unique) in [(ROWS - 1, true), (ROWS - 2, false)] {
            let rows: Vec<_> = (0..ROWS - 1).chain([last]).map(|i| ints(shape(i))).collect();
            let table = StoredTable::from_rows(fields(&[DataType::BigInt; 2]), &rows).unwrap();
            assert_eq!(table.is_unique(&[0, 1]).unwrap(), unique);
        }
    }
}

#[test]
fn a_sample_is_not_misled_by_clusters() {
    for repeats in [1, 4, 1000] {
        let scattered = (0..120_000).map(|row| row / repeats * 0x9e37_79b9_7f4a % (1 << 61));
        let estimate = one_column(DataType::BigInt, ints(scattered.map(|v| v ^ 0x5555_5555_5555_5555))).distinct(0);
        assert!((estimate.unwrap() * repeats as f64 / 120_000.0 - 1.0).abs() < 0.2);
    }
}
