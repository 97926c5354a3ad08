//! Queries that run a piece at a time: their answers, their limits and their faults.

#[cfg(target_os = "linux")]
mod faults;
mod files;
mod streams;
mod windows;

use yokedb::{Database, Device, ErrorKind};

use crate::support::{cells, database, database_in_pieces, has_gpu, text};

/// A third of `b` has one key, which no partitioning can spread.
const TABLES: [&str; 2] = [
    "CREATE TABLE a AS SELECT range AS id, nullif(range % 13, 5) AS k, 'n' || range % 7 AS s, (range - 9) / 4 AS x
     FROM range(30)",
    "CREATE TABLE b AS SELECT range AS id, if(range % 3 = 0, 2, nullif(range % 17, 9)) AS k, 'n' || range % 9 AS s,
     (range * 7 % 45 - 20) / 4 AS y FROM range(45)",
];

const QUERIES: [&str; 19] = [
    "SELECT a.id, b.id FROM a FULL JOIN b ON a.k = b.k AND a.id < b.id",
    "SELECT a.id, count(b.id) FROM a LEFT JOIN b ON a.x > b.y + 5 GROUP BY ALL",
    "SELECT id, k IN (SELECT k FROM b WHERE b.id > a.id + 30) FROM a",
    "SELECT id FROM a WHERE EXISTS (FROM b WHERE b.y = -a.x AND b.s <> a.s)",
    "SELECT id, (SELECT b.s FROM b WHERE b.id BETWEEN a.id * 2 AND a.id * 2) FROM a",
    "SELECT a.id, b.y FROM a ASOF LEFT JOIN b ON a.k = b.k AND a.x >= b.y",
    "SELECT s, k, count(*), sum(id), min(y), max(s) FROM b GROUP BY ALL",
    "SELECT count(*), count(DISTINCT s), sum(id) FILTER (WHERE id < 0) FROM b",
    "SELECT median(y), quantile_disc(id, 0.3), percentile_disc(0.3) WITHIN GROUP (ORDER BY id DESC), mode(k), arg_max(s, y) FROM b",
    "SELECT k, quantile_cont(nullif(y, 0), 0.75), round(var_pop(id), 6) FROM b GROUP BY k",
    "WITH c AS (SELECT k, sum(id) AS n FROM b GROUP BY k) FROM c WHERE n > (SELECT avg(n) FROM c)",
    "SELECT id, rank() OVER (PARTITION BY s ORDER BY y), lag(id) OVER (PARTITION BY k ORDER BY id) FROM b",
    "SELECT s, first(id), last(y), string_agg(k::VARCHAR, '' ORDER BY id) FROM b GROUP BY s",
    "SELECT s, k % 2, count(*) FROM b GROUP BY ROLLUP (s, k % 2)",
    "WITH RECURSIVE r AS (SELECT id, s FROM a UNION SELECT id // 6, s FROM r) FROM r",
    "SELECT b.id, a.s FROM b LEFT JOIN (FROM a WHERE id % 4 = 1) a ON a.id = b.id",
    "SELECT s FROM b EXCEPT ALL SELECT s FROM a",
    "SELECT id FROM (FROM b WHERE id % 2 = 1 LIMIT 9 OFFSET 7)",
    "SELECT id FROM (FROM b ORDER BY y DESC LIMIT 2 OFFSET 1)",
];

fn sorted(db: &Database, sql: &str) -> Vec<Vec<String>> {
    let mut rows = cells(db.execute(sql).unwrap_or_else(|error| panic!("{sql}: {error}")));
    rows.sort();
    rows
}

#[test]
fn every_operator_gives_the_answer_of_one_program() {
    let (whole, cut) = (database(&TABLES), database_in_pieces(8, &TABLES));
    for sql in QUERIES {
        assert_eq!(sorted(&cut, sql), sorted(&whole, sql), "{sql}");
    }
}

#[test]
fn a_second_match_in_another_block_fails_a_scalar_subquery() {
    let db = database_in_pieces(8, &TABLES);
    let error = db.execute("SELECT (SELECT b.id FROM b WHERE b.id + a.id IN (3, 43)) FROM a").unwrap_err();
    assert_eq!(error.message(), "a scalar subquery gave more than one row");
}

/// 150,000 groups of two rows, whose table alone exceeds the limits below.
const PAIRS: &str =
    "SELECT count(*), sum(n) FROM (SELECT range % 150000 * 1000003 AS k, count(*) AS n, sum(range::HUGEINT << 70) AS s
    FROM range(300000) GROUP BY k) WHERE s > 0";

#[test]
fn groups_beyond_the_memory_limit_spill_and_leave_no_file() {
    let folder = tempfile::tempdir().unwrap();
    let temp_dir = format!("SET temp_dir = '{}'", folder.path().display());
    let db = database(&["SET device = 'cpu'", "SET threads = 2", "SET memory_limit = '8MB'", &temp_dir]);
    assert_eq!(text(db.execute(PAIRS)), "150000 300000");
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);

    folder.close().unwrap();
    let error = db.execute(PAIRS).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Io);
    assert!(error.message().starts_with("cannot create a temporary file in"), "{error}");
}

#[test]
fn a_frequent_key_among_unique_ones_needs_no_more_memory() {
    let db = database(&["SET device = 'cpu'", "SET threads = 2", "SET memory_limit = '8MB'"]);
    let sql = "SELECT count(*), max(n), sum(c), sum(s), sum(m) FROM (
        SELECT if(range % 5 = 0, NULL, range * 1000003) AS k, count(*) AS n, count(nullif(range % 3, 1)) AS c,
        sum(nullif(range % 7, 2) * 0.5) AS s, max(range) AS m FROM range(3000000) GROUP BY k)";
    assert_eq!(text(db.execute(sql)), "2400001 600000 2000000 4071425.0 3600002999995");
}

#[test]
fn a_frequent_key_after_unique_ones_fits_though_groups_have_gone_out() {
    let db = database(&["SET device = 'cpu'", "SET threads = 2", "SET memory_limit = '16MB'"]);
    let sums = Vec::from_iter((1..=14).map(|factor| format!("sum(i * {factor})"))).join(", ");
    let sql = format!("SELECT if(i < 100000, i, -1) AS k, {sums} FROM range(600000) r(i) GROUP BY k");
    let rows = cells(db.execute(&sql).unwrap());
    assert_eq!(rows.len(), 100_001);
    assert_eq!(rows.iter().find(|row| row[0] == "-1").unwrap()[14], "2449996500000");
}

#[test]
fn groups_beyond_the_gpu_limit_stay_on_the_gpu() {
    if !has_gpu() {
        return;
    }
    let db = database(&["SET device = 'gpu'", "SET unified_memory = off", "SET gpu_memory_limit = '8MB'"]);
    let rows = db.execute(PAIRS).unwrap();
    assert!(rows.pipelines().iter().all(|pipeline| pipeline.device == Device::Gpu), "{:?}", rows.pipelines());
    assert!(rows.pipelines().len() > 2, "it was one program");
    assert_eq!(text(Ok(rows)), "150000 300000");
}

#[test]
fn a_recursion_may_find_more_rows_than_fit() {
    let db = database(&["SET device = 'cpu'", "SET threads = 2", "SET memory_limit = '8MB'"]);
    let sql = "WITH RECURSIVE r AS (SELECT 1 AS n, range::HUGEINT << 100 AS x FROM range(100000)
        UNION ALL SELECT n + 1, x + 1 FROM r WHERE n < 6) SELECT count(*), sum(x % 8) FROM r";
    assert_eq!(text(db.execute(sql)), "600000 1500000");
}

#[test]
fn rows_without_columns_come_in_whole_blocks() {
    let sql = "EXPLAIN ANALYZE SELECT count(*) FROM range(60) a, range(50) b";
    let report = text(database_in_pieces(30, &[]).execute(sql));
    assert!(report.contains("100 rows in; runs 4,"), "{report}");
}

#[test]
fn a_limit_too_small_for_one_row_is_named() {
    let db = database(&["SET device = 'cpu'", "SET memory_limit = '8MB'"]);
    let error = db.execute("SELECT repeat('x', 9000000 + range::INTEGER) FROM range(2)").unwrap_err();
    assert_eq!((error.kind(), error.hint()), (ErrorKind::Resource, Some("raise `memory_limit`")));
}
