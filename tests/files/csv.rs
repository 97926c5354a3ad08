//! CSV: detection, options, several files, and files of many blocks.

use std::fmt::Write;

use super::{Desk, assert_has};

#[test]
fn names_and_types_are_detected() {
    let desk = Desk::new();
    for (contents, columns, rows) in [
        ("a,b,c\n1,.5,t\n-2,1e3,No\n", "a BIGINT, b DOUBLE, c BOOLEAN", "1|0.5|true / -2|1000.0|false"),
        ("a|b|c\n007|+5|\n1|2|\n", "a VARCHAR, b VARCHAR, c VARCHAR", "007|+5|NULL / 1|2|NULL"),
        ("a\t1\nb\t9223372036854775808\n", "column0 VARCHAR, column1 HUGEINT", "a|1 / b|9223372036854775808"),
        (" a ,,a\n1,2,3\n", "a BIGINT, column1 BIGINT, a_1 BIGINT", "1|2|3"),
        ("a;b\n10:30;2026-01-13T10:30:00.25\n", "a TIME, b TIMESTAMP", "10:30:00|2026-01-13 10:30:00.25"),
        (
            "a\n2026-01-13 10:30+01\n2026-01-13 10:30:00 Europe/Paris\n2026-01-13\n",
            "a TIMESTAMP WITH TIME ZONE",
            "2026-01-13 09:30:00+00 / 2026-01-13 09:30:00+00 / 2026-01-13 00:00:00+00",
        ),
        ("a\n12/31/1999 12:05:00 AM\n", "a TIMESTAMP", "1999-12-31 00:05:00"),
        ("a;b\n1.2.10;192.168.100.200\n", "a VARCHAR, b VARCHAR", "1.2.10|192.168.100.200"),
        ("land,2020-01-01\nx,2\n", "land VARCHAR, 2020-01-01 BIGINT", "x|2"),
        ("note\nfine\nwell, yes\nno\n", "note VARCHAR", "fine / well, yes / no"),
        ("a\n1\n\n3\n", "a BIGINT", "1 / NULL / 3"),
        ("#a,b\n1,x\"y\n", "#a BIGINT, b VARCHAR", "1|x\"y"),
        ("a,b\n\"C:\\dir\\\",1\n", "a VARCHAR, b BIGINT", "C:\\dir\\|1"),
        ("a,b\n'Tis,1\nO'Neil,2\n", "a VARCHAR, b BIGINT", "'Tis|1 / O'Neil|2"),
        ("x,y\nz,w\n", "x VARCHAR, y VARCHAR", "z|w"),
        ("1,2", "column0 BIGINT, column1 BIGINT", "1|2"),
        ("a,b", "a VARCHAR, b VARCHAR", ""),
        ("", "column0 VARCHAR", ""),
        // DuckDB loses a row of each of these, or makes the header one.
        ("a,b\n#fff,2\nred,4\n", "a VARCHAR, b BIGINT", "#fff|2 / red|4"),
        ("name\nSmith, Jo\nDoe, Al\n", "name VARCHAR", "Smith, Jo / Doe, Al"),
        (",a\n0,x\n1,y\n", "column0 BIGINT, a VARCHAR", "0|x / 1|y"),
        // DuckDB reads the first as February, and the second as text.
        ("a,b\n01/02/2026,01/13/2026\n", "a DATE, b DATE", "2026-01-02|2026-01-13"),
    ] {
        desk.save("t.csv", contents);
        let answer = desk.run("FROM '@t.csv'");
        assert_eq!((&*answer.columns, &*answer.rows, &*answer.warnings), (columns, rows, ""), "{contents:?}");
    }
}

#[test]
fn options_override_detection() {
    let desk = Desk::new();
    for (contents, options, columns, rows) in [
        (
            "a,b:NA\n:4\n",
            "header = false, delim = ':', nullstr = 'NA'",
            "column0 VARCHAR, column1 BIGINT",
            "a,b|NULL / |4",
        ),
        ("a||b\n1||x|y\n", "delim = '||'", "a BIGINT, b VARCHAR", "1|x|y"),
        ("x\ny\n1,2\n", "skip = 2, names = ['a']", "a BIGINT, column1 BIGINT", "1|2"),
        ("a,b\n1,2\n", "columns = {'x': 'INTEGER', 'y': 'TEXT'}", "x INTEGER, y VARCHAR", "1|2"),
        ("a,b\n007,1.255\n", "types = ['SMALLINT', 'DECIMAL(5,2)']", "a SMALLINT, b DECIMAL(5,2)", "7|1.26"),
        (
            "a,b\n1 day,\"[1, 2]\"\n",
            "types = {'a': 'INTERVAL', 'b': 'INT[]'}",
            "a INTERVAL, b INTEGER[]",
            "1 day|[1, 2]",
        ),
        ("a\n13/01/2026\n", "types = ['TIMESTAMP']", "a TIMESTAMP", "2026-01-13 00:00:00"),
        ("a,b\n1,2\n", "all_varchar = true", "a VARCHAR, b VARCHAR", "1|2"),
        ("a\n20260102\n", "dateformat = '%Y%m%d'", "a DATE", "2026-01-02"),
        (
            "a\n1.2.26 3:04:05.5 PM\n",
            "timestampformat = '%d.%m.%y %I:%M:%S.%f %p'",
            "a TIMESTAMP",
            "2026-02-01 15:04:05.5",
        ),
        ("a;b\n1.234,5;1.000\n", "decimal_separator = ',', thousands = '.'", "a DOUBLE, b BIGINT", "1234.5|1000"),
        ("a,b\n~x,y~,~!~~\n", "quote = '~', escape = '!'", "a VARCHAR, b VARCHAR", "x,y|~"),
        ("a,b\n1,x%c\n%d\n3,y\n", "comment = '%'", "a BIGINT, b VARCHAR", "1|x / 3|y"),
        ("a,b\n1\n3,y,z\n", "null_padding = true", "a BIGINT, b VARCHAR, column2 VARCHAR", "1|NULL|NULL / 3|y|z"),
        ("a,b\n1,\"x\"y\"\n", "strict_mode = false", "a BIGINT, b VARCHAR", "1|x\"y"),
        ("a,b\n\"\",x\n,y\n", "allow_quoted_nulls = false", "a VARCHAR, b VARCHAR", "|x / NULL|y"),
        ("a,b\n,x\nz,\n", "force_not_null = ['a']", "a VARCHAR, b VARCHAR", "|x / z|NULL"),
        ("A b,1x,name\n1,2,3\n", "normalize_names = true", "a_b BIGINT, _1x BIGINT, _name BIGINT", "1|2|3"),
        (
            "a,b\n1,2\n",
            "auto_detect = false, columns = {'x': 'TEXT', 'y': 'TEXT'}",
            "x VARCHAR, y VARCHAR",
            "a|b / 1|2",
        ),
    ] {
        desk.save("t.csv", contents);
        let answer = desk.run(&format!("FROM read_csv('@t.csv', {options})"));
        assert_eq!((&*answer.columns, &*answer.rows), (columns, rows), "{options}");
    }
    desk.save("t.csv", b"a\n\x93\xfa\x96\x7b\n");
    assert_eq!(desk.run("FROM read_csv('@t.csv', encoding = 'shift_jis')").rows, "日本");
    assert_has(&desk.failure("FROM read_csv('@t.csv', column_statistics = true)"), "`column_statistics`");
    assert_has(&desk.failure("FROM read_csv('@t.csv', skip = -1)"), "`skip` takes");
}

#[test]
fn a_bad_row_is_reported_with_its_line() {
    let desk = Desk::new();
    for (contents, options, cause) in [
        ("a,b\n\"1\n\",2\n3\n4,5\n", "", "line 4: 1 field"),
        ("title\na,b\n1,2\n3,4\n5,6,7\n", "", "line 5: 3 fields"),
        ("a,b\r\n1,2\r\n3,\"x\r\n", "", "line 3: a quote is never closed"),
        ("a,b\r1,\"x\r2,\"y\"\r", "", "line 3: text follows a closing quote"),
        ("a\n1\n300\n", ", types = ['TINYINT']", "line 3: '300' is not a value of the TINYINT column `a`"),
    ] {
        desk.save("t.csv", contents);
        assert_has(&desk.failure(&format!("FROM read_csv('@t.csv'{options})")), cause);
    }
    desk.save("t.csv", "a,b\n1,2\nx,3\n4\n5,6\n");
    let answer = desk.run("SELECT b FROM read_csv('@t.csv', ignore_errors = true, types = {'a': 'INT'})");
    assert_eq!(answer.rows, "2 / 6");
    assert_has(&answer.warnings, "and 1 more: left out");
}

#[test]
fn files_are_matched_by_the_names_of_their_columns() {
    let desk = Desk::new();
    desk.save("a1.csv", "n,t\n1,x\n");
    desk.save("a2.csv", "");
    desk.save("a3.csv", "T;n\ny;2.5\n");
    desk.save("b.csv", "n,d\n3,2026-01-02\n");
    assert_eq!(desk.run("FROM '@a*.csv'").rows, "1.0|x / 2.5|y");
    assert_has(&desk.failure("FROM '@*.csv'"), "b.csv': it lacks the column `t`");
    let answer = desk.run("FROM read_csv('@*.csv', union_by_name = true)");
    assert_eq!(answer.columns, "n DOUBLE, t VARCHAR, d DATE");
    assert_eq!(answer.rows, "1.0|x|NULL / 2.5|y|NULL / 3.0|NULL|2026-01-02");
}

/// Fields look like rows and like the ends of fields, so a block that is cut in the wrong place shows.
#[test]
fn quoted_lines_may_span_blocks() {
    let desk = Desk::new();
    let mut random = fastrand::Rng::with_seed(3);
    let parts: [&[&str]; 3] = [&["7,x\n", "\"", ",", "\r\n", "é", "\\"], &["\n", ",", "\"\n", "\","], &["8,a row\n"]];
    for (parts, escape, longest) in
        [(parts[0], "\"", 40), (parts[0], "\\", 40), (parts[1], "\"", 40), (parts[2], "\"", 3000)]
    {
        let (mut text, mut expected) = ("n,t\n".to_owned(), Vec::new());
        while text.len() < 400_000 {
            let value: String = (0..random.usize(1..longest)).map(|_| *random.choice(parts).unwrap()).collect();
            let escaped = if escape == "\\" { value.replace('\\', "\\\\") } else { value.clone() };
            write!(text, "{},\"{}\"\r\n{0},5\" nail\n", expected.len(), escaped.replace('"', &format!("{escape}\"")))
                .unwrap();
            let number = expected.len().to_string();
            expected.extend([vec![number.clone(), value], vec![number, "5\" nail".to_owned()]]);
        }
        desk.save("t.csv", &text);
        assert!(desk.cells("FROM '@t.csv'") == expected, "{parts:?} escaped by {escape}");
        desk.save("t.csv", format!("{text}1,2,3\n"));
        assert_has(&desk.failure("FROM '@t.csv'"), &format!("line {}: 3 fields", text.lines().count() + 1));
    }
}

#[test]
fn a_late_value_widens_its_column() {
    let desk = Desk::new();
    let start = format!("n,code,t\n{}", format!("1,12,{}\n", "x".repeat(150)).repeat(9000));
    desk.save("t.csv", format!("{start}0.5,007,\"say \\\"hi\\\"\"\n"));
    let file = "read_csv('@t.csv', sample_size = 100)";
    let answer = desk.run(&format!("SELECT sum(n), min(code), min(t) FROM {file}"));
    assert_eq!(answer.rows, "9000.5|007|say \"hi\"");

    // No row is given out or written under a type that turns out wrong.
    desk.save("t.csv", format!("{start}0.5,12,y\n"));
    desk.run("SET memory_limit = '8MB'");
    let answer = desk.run(&format!("SELECT n FROM {file}"));
    assert_eq!((&*answer.columns, answer.rows), ("n DOUBLE", "1.0 / ".repeat(9000) + "0.5"));
    desk.run(&format!("COPY (SELECT n FROM {file}) TO '@out.csv'"));
    assert!(desk.contents("out.csv") == format!("n\n{}0.5\n", "1.0\n".repeat(9000)));
}

#[test]
fn a_limit_stops_early_and_a_change_is_noticed() {
    let desk = Desk::new();
    let rows = format!("n,t\n{}", format!("1,{}\n", "x".repeat(500)).repeat(12_000));
    desk.save("t.csv", format!("{rows}bad\n"));
    desk.run("SET memory_limit = '8MB'");
    let file = "read_csv('@t.csv', sample_size = 100, all_varchar = true)";
    assert_eq!(desk.run(&format!("SELECT n FROM {file} LIMIT 2")).rows, "1 / 1");
    assert_has(&desk.failure(&format!("SELECT count(*) FROM {file}")), "line 12002");

    desk.save("t.csv", &rows);
    let mut batches = desk.db.execute(&desk.sql(&format!("FROM {file}"))).unwrap();
    batches.next().unwrap().unwrap();
    desk.save("t.csv", &rows[..rows.len() / 2]);
    assert_has(&batches.find_map(Result::err).unwrap().to_string(), "it has changed since it was opened");
}

/// DuckDB has a row for each fault of a line, and gives the positions of bytes.
#[test]
fn rejected_rows_are_stored() {
    let desk = Desk::new();
    desk.save("t.csv", "a,b,c\n1,2,x\n3,oops,\"y\ny\"\n4,5\n6,7,z,extra\n10,11,v\n");
    let read = |options| desk.run(&format!("SELECT a FROM read_csv('@t.csv', types = {{b: 'INT'}}, {options})")).rows;
    assert_eq!(read("store_rejects = true"), "1 / 10");
    assert_eq!(
        desk.run("SELECT line, column_idx, column_name, error_type, csv_line FROM reject_errors").rows,
        "3|2|b|CAST|3,oops,\"y\ny\" / 5|2|c|MISSING COLUMNS|4,5 / 6|4|NULL|TOO MANY COLUMNS|6,7,z,extra"
    );
    read("rejects_table = 'bad', rejects_limit = 2");
    let scans = "SELECT count(*), count(DISTINCT scan_id), bool_and(has_header), max(line) FROM reject_scans LEFT JOIN bad USING (scan_id)";
    assert_eq!(desk.run(scans).rows, "3|2|true|5");
    assert_has(&desk.failure("FROM read_csv('@t.csv', store_rejects = true, ignore_errors = false)"), "forbids");
    assert_has(
        &desk.failure("FROM read_csv('@t.csv', rejects_table = 'x', rejects_scan = 'bad')"),
        "not a table of rejects",
    );
}

/// DuckDB's reader drops the zone. These are the instants of its `strptime`.
#[test]
fn a_format_may_name_a_zone() {
    let desk = Desk::new();
    desk.save("t.csv", "t\n01.06.2020 05:00 America/New_York\n01.01.2020 05:00 UTC\n");
    let answer = desk.run("FROM read_csv('@t.csv', timestampformat = '%d.%m.%Y %H:%M %Z')");
    assert_eq!(answer.rows, "2020-06-01 09:00:00+00 / 2020-01-01 05:00:00+00");
}
