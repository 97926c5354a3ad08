//! `COPY` to and from files.

use yokedb::{Cancellation, ErrorKind};

use super::{Desk, assert_has};

const TABLE: &str = r#"CREATE TABLE t AS SELECT 1 AS i, -0.05::DECIMAL(5,2) AS d, 1e20::DOUBLE AS f, 'nan'::DOUBLE AS n,
    'a,"b' AS s, NULL::TEXT AS z, true AS b, DATE '2020-01-02' AS dt, TIMESTAMP '2020-01-02 03:04:05.12' AS ts,
    INTERVAL 3 DAY AS iv, [1, NULL] AS l, TIME '10:00' AS tm, 'a\x00'::BLOB AS bl,
    TIMESTAMPTZ '2020-01-02 03:04:05+00' AS tz, '47183823-2574-4bfd-b411-99ed177d3e43'::UUID AS u"#;

#[test]
fn text_is_written_as_duckdb_writes_it() {
    let desk = Desk::new();
    desk.run(TABLE);
    for (source, target, options, expected) in [
        (
            "t",
            "t.csv",
            "(HEADER false)",
            "1,-0.05,1e+20,nan,\"a,\"\"b\",,true,2020-01-02,2020-01-02 03:04:05.12,3 days,\"[1, NULL]\",10:00:00,a\\x00,\
             2020-01-02 03:04:05+00,47183823-2574-4bfd-b411-99ed177d3e43\n",
        ),
        ("t (z, s)", "t.txt", r"(DELIMITER '|', NULL 'NA', ESCAPE '\')", "z|s\nNA|\"a,\\\"b\"\n"),
        ("(SELECT '' AS \"a b\", '#' AS c, i FROM t)", "t.csv", "(FORCE_QUOTE (i))", "a b,c,i\n\"\",\"#\",\"1\"\n"),
        ("t (dt, ts)", "t.csv", "(DATEFORMAT '%d/%m/%Y', TIMESTAMPFORMAT '%H.%M')", "dt,ts\n02/01/2020,03.04\n"),
        ("t (i, b)", "t.csv", "WITH CSV HEADER DELIMITER ';'", "i;b\n1;true\n"),
        ("(FROM t SELECT i WHERE false)", "t.csv", "", "i\n"),
        (
            "t (d, n, s, z, l, dt)",
            "t.jsonl",
            "",
            "{\"d\":-0.05,\"n\":NaN,\"s\":\"a,\\\"b\",\"z\":null,\"l\":[1,null],\"dt\":\"2020-01-02\"}\n",
        ),
        ("(FROM range(2))", "t.out", "(FORMAT json, ARRAY)", "[\n\t{\"range\":0},\n\t{\"range\":1}\n]\n"),
    ] {
        desk.run(&format!("COPY {source} TO '@{target}' {options}"));
        assert_eq!(desk.contents(target), expected, "{source} {options}");
    }
    assert_has(&desk.failure("COPY t TO '@t.parquet' (HEADER)"), "`header`");
    assert_has(&desk.failure("COPY t TO '@t.x' (FORMAT xlsx)"), "`xlsx`");
}

#[test]
fn every_type_comes_back_from_every_format() {
    let desk = Desk::new();
    desk.run(TABLE);
    desk.run("INSERT INTO t (i) VALUES (2)");
    let expected = desk.run("FROM t");
    for name in ["t.parquet", "t.arrow", "t.arrows", "t.csv", "t.tsv.gz", "t.json", "t.ndjson.zst"] {
        desk.run(&format!("COPY t TO '@{name}'"));
        desk.run("CREATE OR REPLACE TABLE back AS FROM t LIMIT 0");
        desk.run(&format!("COPY back FROM '@{name}'"));
        assert_eq!(desk.run("FROM back"), expected, "{name}");
    }
    for name in ["t.parquet", "t.arrow"] {
        assert_eq!(desk.run(&format!("FROM '@{name}'")), expected, "{name}");
    }
}

#[test]
fn many_rows_keep_their_order() {
    let desk = Desk::new();
    desk.run("CREATE TABLE t AS SELECT range AS n, range / 8 AS x FROM range(70000)");
    desk.run("SET memory_limit = '16MB'");
    for (name, options) in [
        ("t.parquet", "(ROW_GROUP_SIZE 3000, COMPRESSION zstd)"),
        ("t.csv.gz", ""),
        ("t.json", "(ARRAY true)"),
        ("t.arrow", "(ROW_GROUP_SIZE 3000, COMPRESSION lz4)"),
    ] {
        desk.run(&format!("COPY t TO '@{name}' {options}"));
        assert_eq!(
            desk.run(&format!("SELECT count(*), sum(n), sum(x) FROM '@{name}'")).rows,
            "70000|2449965000|306245625.0"
        );
        assert_eq!(desk.run(&format!("SELECT n FROM '@{name}' LIMIT 2 OFFSET 65535")).rows, "65535 / 65536");
    }
}

#[test]
fn copy_from_fills_the_named_columns_or_nothing() {
    let desk = Desk::new();
    desk.run("CREATE TABLE t (a INTEGER, b TEXT DEFAULT 'none', c DATE)");
    desk.save("good.txt", "13/01/2026;007\n");
    desk.save("bad.csv", "a,b,c\n1,x,\nz,y,\n");
    desk.run("COPY t (c, a) FROM '@good.txt' (DELIMITER ';')");
    assert_has(
        &desk.failure("COPY t FROM '@bad.csv' (HEADER)"),
        "line 3: 'z' is not a value of the INTEGER column `a`",
    );
    assert_eq!(desk.run("FROM t").rows, "7|none|2026-01-13");
}

#[test]
fn partitions_go_to_folders_that_no_value_can_leave() {
    let desk = Desk::new();
    let copy = "COPY (FROM (VALUES (1, '../a'), (2, NULL), (3, '../a')) t(n, k)) TO '@out' (PARTITION_BY (k)";
    desk.run(&format!("{copy})"));
    assert_eq!(desk.contents("out/k=..%2Fa/data_0.csv"), "n\n1\n3\n");
    assert_has(&desk.failure(&format!("{copy})")), "is not empty");
    desk.run(&format!("{copy}, OVERWRITE_OR_IGNORE)"));
    desk.run(&format!("{copy}, APPEND)"));
    assert_eq!(desk.run("SELECT k, sum(n) FROM '@out/*/*.csv' GROUP BY k ORDER BY k").rows, "../a|8 / NULL|4");
    assert_eq!(desk.names(), ["out"]);
}

#[test]
fn a_failure_leaves_the_target_as_it_was() {
    let desk = Desk::new();
    desk.save("t.csv", "old");
    desk.save("t.parquet", "old");
    assert_has(&desk.failure("COPY (SELECT (range * 100)::TINYINT FROM range(3)) TO '@t.csv'"), "TINYINT");
    assert_has(&desk.failure("COPY (SELECT -INTERVAL 1 DAY AS i) TO '@t.parquet'"), "Parquet cannot hold an INTERVAL");
    assert_has(&desk.failure("COPY (SELECT 1) TO '@missing/t.csv'"), "cannot write");
    assert_has(&desk.failure("COPY (SELECT 1) TO '@'"), "cannot write");

    let cancellation = Cancellation::default();
    let endless = desk.sql(
        "COPY (SELECT sum(range % 7) FROM range(2000000000), range(1000) b(b) WHERE range % 5 > b % 3) TO '@t.csv'",
    );
    std::thread::scope(|scope| {
        let copy = scope.spawn(|| desk.db.execute_cancellable(&endless, &[], &cancellation));
        std::thread::sleep(std::time::Duration::from_millis(100));
        // What a killed process would leave.
        let names = desk.names();
        cancellation.cancel();
        assert_eq!(copy.join().unwrap().unwrap_err().kind(), ErrorKind::Cancelled);
        assert!(names.len() == 2 || !cfg!(target_os = "linux"), "{names:?}");
    });
    assert_eq!(desk.names(), ["t.csv", "t.parquet"]);
    assert_eq!([desk.contents("t.csv"), desk.contents("t.parquet")], ["old", "old"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_named() {
    let desk = Desk::new();
    for format in ["csv", "json", "parquet", "arrow"] {
        // Many rows are written on another thread.
        for rows in [5, 300_000] {
            let failure = desk.failure(&format!("COPY (FROM range({rows})) TO '/dev/full' (FORMAT {format})"));
            assert_has(&failure, "cannot write '/dev/full': No space left on device");
        }
    }
}

#[cfg(unix)]
#[test]
fn a_replaced_file_keeps_its_permissions_and_its_links() {
    use std::os::unix::fs::PermissionsExt;
    let desk = Desk::new();
    desk.save("t.csv", "n\n1\n");
    std::fs::set_permissions(desk.path("t.csv"), PermissionsExt::from_mode(0o600)).unwrap();
    std::os::unix::fs::symlink("t.csv", desk.path("link.csv")).unwrap();
    desk.run("COPY (SELECT n + 1 AS n FROM '@t.csv') TO '@link.csv'");
    assert_eq!(desk.contents("t.csv"), "n\n2\n");
    assert_eq!(desk.path("t.csv").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(desk.names(), ["link.csv", "t.csv"]);
}
