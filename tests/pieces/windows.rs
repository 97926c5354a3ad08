//! Windows whose partitions are cut into stretches.

use super::sorted;
use crate::support::{database, database_in_pieces, has_gpu, text};

/// Keys tie across the ends of stretches, and `x` is NULL in a whole one.
const TABLE: &str = "CREATE TABLE t AS SELECT range AS id, range // 19 AS p, nullif(range * 7 % 22 // 3, 2) AS k,
    if(range BETWEEN 5 AND 12, NULL, range * 5 % 11 - 3) AS x, nullif('n' || range * 3 % 7, 'n4') AS s FROM range(22)";

const CALLS: [&str; 11] = [
    "row_number() OVER (ORDER BY k, id), dense_rank() OVER (ORDER BY k), cume_dist() OVER (ORDER BY k)",
    "lag(s, x, 'none') OVER w, lead(x, 2 IGNORE NULLS) OVER w",
    "sum(x) OVER (ORDER BY k DESC RANGE BETWEEN 3 PRECEDING AND 1 FOLLOWING EXCLUDE GROUP)",
    "arg_min(id, s ORDER BY x DESC) OVER (w ROWS BETWEEN id PRECEDING AND 9 FOLLOWING)",
    "round(covar_pop(x, id) OVER w, 9), bit_and(x + 8) OVER (w ROWS 7 PRECEDING)",
    "string_agg(s, '-') OVER (w ROWS BETWEEN 13 PRECEDING AND 1 PRECEDING), list(x) OVER w",
    "count(DISTINCT s) OVER (ORDER BY id ROWS 20 PRECEDING)",
    "quantile_disc(x, 0.5) OVER (ORDER BY id)",
    "mad(x) OVER v, mode(s) OVER v, list(DISTINCT x ORDER BY x) OVER v, max(x, 2) OVER v",
    "sum(x) OVER (), product(id + 0.5) FILTER (id % 5 = 0) OVER ()",
    "sum(x) OVER (ROWS 1 PRECEDING)",
];

const MOVING: &str = "v AS (ORDER BY k GROUPS BETWEEN 2 PRECEDING AND 1 PRECEDING)";

#[test]
fn stretches_give_the_answer_of_one_program() {
    let setup = ["SET device = 'cpu'", "SET threads = 1", TABLE];
    let (whole, cut) = (database(&setup), database_in_pieces(6, &setup));
    for calls in CALLS {
        let sql = format!("SELECT id, {calls} FROM t WINDOW w AS (PARTITION BY p ORDER BY id), {MOVING}");
        assert_eq!(sorted(&cut, &sql), sorted(&whole, &sql), "{sql}");
    }
}

const RUNNING: &str = "SELECT count(*), sum(n), max(s) FROM (SELECT row_number() OVER w AS n, sum(range) OVER w AS s
    FROM range(200000) WINDOW w AS (ORDER BY -range ROWS UNBOUNDED PRECEDING))";

#[test]
fn a_partition_may_exceed_the_memory_limit() {
    let db = database(&["SET device = 'cpu'", "SET threads = 2", "SET memory_limit = '8MB'"]);
    assert_eq!(text(db.execute(RUNNING)), "200000 20000100000 19999900000");
}

#[test]
fn the_host_owns_up_to_its_part_in_a_window_on_the_gpu() {
    if !has_gpu() {
        return;
    }
    let db = database_in_pieces(8, &["SET device = 'gpu'"]);
    let sql = "SELECT max(n) FROM (SELECT sum(range) OVER (ROWS UNBOUNDED PRECEDING) AS n FROM range(16))";
    let rows = db.execute(sql).unwrap();
    assert!(rows.pipelines().iter().all(|it| it.reason.contains("the host dealt out")), "{:?}", rows.pipelines());
    assert_eq!(text(Ok(rows)), "120");
    let report = text(db.execute(&format!("EXPLAIN ANALYZE {sql}")));
    assert!(report.contains("the host, routing rows among a window's stretches"), "{report}");
}
