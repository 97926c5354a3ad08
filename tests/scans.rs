//! Holds a scan's short cuts, skipping zones and testing bitmaps by vectors, to a plain loop, on seeded inputs.

use std::collections::HashSet;
use std::sync::Arc;

use fastrand::Rng;
use yokedb::Database;
use yokedb::arrow::array::{ArrayRef, Int64Array, RecordBatch};

use crate::support::{database, has_gpu, text};

const ROWS: usize = 100_003;

#[test]
fn on_the_cpu() {
    let db = database(&["SET device = 'cpu'", "SET threads = 3"]);
    (0..12).for_each(|seed| check(&db, seed));
}

#[test]
fn on_the_gpu() {
    if has_gpu() {
        (0..4).for_each(|seed| check(&database(&["SET device = 'gpu'"]), seed * 3));
        check(&database(&["SET device = 'gpu'", "SET unified_memory = off", "SET gpu_memory_limit = '2MB'"]), 2);
        check(&database(&["SET device = 'hybrid'", "SET hybrid_split = 0.37"]), 2);
    }
}

#[test]
fn a_top_n_is_right_wherever_its_sample_falls() {
    const ROWS: i64 = 1 << 20;
    for device in ["cpu"].into_iter().chain(has_gpu().then_some("gpu")) {
        let create = format!("CREATE TABLE t AS SELECT range::INT AS id FROM range({ROWS})");
        let db = database(&[&format!("SET device = '{device}'"), &create]);
        let check = |filter: &str, key: &str, passes: fn(i64) -> bool, key_of: fn(i64) -> i64| {
            let mut keys: Vec<i64> = (0..ROWS).filter(|&id| passes(id)).map(key_of).collect();
            let best = keys.select_nth_unstable(5).0;
            best.sort_unstable();
            let sql = format!("SELECT {key} AS k FROM t WHERE {filter} ORDER BY k LIMIT 5");
            assert_eq!(text(db.execute(&sql)), best.iter().map(i64::to_string).collect::<Vec<_>>().join(", "), "{sql}");
        };
        check("true", "-id", |_| true, |id| -id);
        check("true", "abs(id - 40000)", |_| true, |id| (id - 40_000).abs());
        let rare = |id: i64| if id % 200_003 == 20_000 && id < 700_000 { -id } else { 0 };
        let outliers = "CASE WHEN id % 200003 = 20000 AND id < 700000 THEN -id ELSE 0 END";
        check("true", outliers, |_| true, rare);
        // Were all rows that tie with the last one kept, they would need more room.
        let doubles = format!("SELECT id, nullif({outliers}, 0)::DOUBLE AS k FROM t ORDER BY k LIMIT 5");
        assert!(text(db.execute(&format!("SELECT k FROM ({doubles})"))).ends_with("-20000.0, NULL"));
        assert!(!text(db.execute(&format!("EXPLAIN ANALYZE {doubles}"))).contains("more room"));
        // The sample has only two rows, and they are the best.
        let is_unsampled = |id| id < 2 || (id / 16_384 % 16 > 0 && id < 1_000_000);
        check("id < 2 OR (id // 16384 % 16 > 0 AND id < 1000000)", "id", is_unsampled, |id| id);
    }
}

#[test]
fn only_clustered_columns_have_zones() {
    let db = database(&[
        "SET device = 'cpu'",
        "CREATE TABLE t AS SELECT range + range % 7 * 100 AS near, range * 7919 % 100003 AS far FROM range(100003)",
    ]);
    let has_zones = |column| {
        let program = db.compile(&format!("SELECT count(*) FROM t WHERE {column} < 50")).unwrap();
        program.explain(yokedb::Stage::Program).unwrap().contains("zones")
    };
    assert_eq!([has_zones("near"), has_zones("far")], [true, false]);
}

/// Of each stored width; sorted, nearly so in either direction, or in no order; and with or without NULLs.
fn values(rng: &mut Rng, seed: u64) -> Vec<Option<i64>> {
    let (span, least) = ([200, 50_000, 3_000_000, 1 << 50][seed as usize % 4], rng.i64(-1000..1000));
    let value = |row: usize| {
        let rising = least + (i128::from(span) * row as i128 / ROWS as i128) as i64;
        match seed % 6 {
            0 => Some(rising),
            1 => Some(least + rng.i64(0..span)),
            2 => Some(rising + rng.i64(0..span / 50)),
            3 => Some(-rising),
            4 => (row / 20_000 != 2 && rng.u8(..) > 20).then_some(rising),
            _ => Some(if rng.u16(..) == 0 { least } else { rising }),
        }
    };
    (0..ROWS).map(value).collect()
}

fn check(db: &Database, seed: u64) {
    let rng = &mut Rng::with_seed(seed);
    let values = values(rng, seed);
    let present: Vec<i64> = values.iter().flatten().copied().collect();
    // Some keys lie outside the column's range, and the first and the last row of a zone have one.
    let first = rng.usize(..present.len() / 2);
    let mut keys: HashSet<i64> = (0..40).map(|_| present[first + rng.usize(..20_000)] + rng.i64(-1..2)).collect();
    keys.extend([present[32_767], present[32_768]]);
    keys.extend(seed.is_multiple_of(2).then_some(present.iter().min().unwrap() - 77));
    let register = |name: &str, columns: Vec<(&str, Int64Array)>| {
        db.execute(&format!("DROP TABLE IF EXISTS {name}")).unwrap();
        let columns = columns.into_iter().map(|(name, values)| (name, Arc::new(values) as ArrayRef));
        db.register(name, [RecordBatch::try_from_iter(columns).unwrap()]).unwrap();
    };
    register("t", vec![("v", values.clone().into()), ("id", (0..ROWS as i64).collect())]);
    register("keys", vec![("k", keys.iter().copied().collect())]);

    let expect = |from: &str, passes: &dyn Fn(usize, Option<i64>) -> bool| {
        let ids: Vec<usize> = (0..ROWS).filter(|&id| passes(id, values[id])).collect();
        let answer = text(db.execute(&format!("SELECT count(*), coalesce(sum(id), 0) FROM t {from}")));
        assert_eq!(answer, format!("{} {}", ids.len(), ids.iter().sum::<usize>()), "{from}, seed {seed}");
    };
    let (low, high) = (present[16_383].min(present[49_152]), present[16_383].max(present[49_152]));
    let inside = |value: i64| (low..=high).contains(&value);
    let is_key = |value: Option<i64>| value.is_some_and(|value| keys.contains(&value));
    expect(&format!("WHERE v BETWEEN {low} AND {high}"), &|_, v| v.is_some_and(inside));
    expect(&format!("WHERE v NOT BETWEEN {low} AND {high} OR id = 30000"), &|id, v| {
        v.is_some_and(|v| !inside(v)) || id == 30_000
    });
    expect(&format!("WHERE v = {high} OR v IS NULL"), &|_, v| v.is_none_or(|v| v == high));
    expect("JOIN keys ON v = k", &|_, v| is_key(v));
    expect("ANTI JOIN keys ON v = k", &|_, v| !is_key(v));
    expect("SEMI JOIN keys ON v = k WHERE id % 3 = 0 AND id > 5", &|id, v| is_key(v) && id % 3 == 0 && id > 5);
    expect("ANTI JOIN keys ON v = k WHERE id > 5", &|id, v| !is_key(v) && id > 5);
}
