//! The `yokedb` binary: inputs, formats and exit statuses.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

fn command(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_yokedb"));
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// The exit status, standard output and standard error.
fn finish(command: &mut Command, input: &[u8]) -> (i32, String, String) {
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

fn yokedb(arguments: &[&str]) -> (i32, String, String) {
    finish(&mut command(arguments), b"")
}

#[test]
fn commands_and_files_run_in_the_order_given() {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    write!(file, "-- rows\nINSERT INTO t VALUES (1); INSERT INTO t VALUES (2)").unwrap();
    let path = file.path().to_str().unwrap();
    let create = "CREATE TABLE t (n INTEGER)";
    let found = yokedb(&["--format", "csv", "-c", create, "-f", path, "-c", "FROM t", "-f", path, "-c", "FROM t"]);
    assert_eq!(found, (0, "n\n1\n2\nn\n1\n2\n1\n2\n".to_owned(), String::new()));
}

#[test]
fn a_script_stops_at_its_first_error() {
    let (status, out, error) = finish(&mut command(&["--format", "csv"]), b"SELECT 1 AS a;\n\nSELECT b;\nSELECT 3");
    assert_eq!((status, out.as_str()), (1, "a\n1\n"));
    assert!(error.starts_with("error: ") && error.contains("1 | SELECT b\n  |        ^\n"), "{error}");
    assert!(error.ends_with("note: the statement starts at line 3 of standard input\n"), "{error}");
}

#[test]
fn a_report_has_one_line_for_each_statement_whatever_happens() {
    let script =
        b"CREATE TABLE t AS FROM range(3); SELEC ';'; SELECT '\xff'; SELECT max(range) AS n, NULL::DATE AS d FROM t";
    let (status, out, error) = finish(&mut command(&["--format", "report", "--device", "cpu"]), script);
    let lines: Vec<Value> = out.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!((status, lines.len(), error.as_str()), (1, 4, ""));
    assert_eq!(lines[0]["rows"], json!([]));
    assert_eq!(lines[1]["kind"], "invalid");
    assert_eq!(lines[2], json!({"error": "the statement is not valid UTF-8", "kind": "invalid"}));
    assert_eq!(lines[3]["columns"], json!(["n", "d"]));
    assert_eq!(lines[3]["types"], json!(["BIGINT", "DATE"]));
    assert_eq!(lines[3]["rows"], json!([["2", null]]));
    assert_eq!(lines[3]["pipelines"][0], json!({"device": "cpu", "rows_in": 3, "reason": "requested"}));
    assert!(lines[3]["ms"].is_f64());
}

#[test]
fn a_pipe_is_answered_as_it_is_written() {
    let mut child = command(&["--format", "jsonl"]).spawn().unwrap();
    let (mut input, mut lines) = (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
    for n in 1..=2 {
        write!(input, "SELECT {n} AS n;").unwrap();
        assert_eq!(lines.next().unwrap().unwrap(), format!("{{\"n\":{n}}}"));
    }
    drop(input);
    assert!(child.wait().unwrap().success());
}

#[test]
fn dot_commands_work_in_scripts() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a b.sql"), "CREATE TABLE t AS SELECT 7 AS n;\n.mode csv").unwrap();
    std::fs::write(folder.path().join("loop.sql"), ".read loop.sql").unwrap();
    let run = |script: &str| finish(command(&[]).current_dir(&folder), script.as_bytes());
    let (status, out, error) = run(".read 'a b.sql'\n.tables\n.timer on\nFROM t;\n.quit\nnonsense;");
    assert_eq!((status, out.as_str()), (0, "name\nt\nn\n7\n"));
    assert!(error.starts_with("time: ") && error.lines().count() == 1, "{error}");
    assert!(run(".help").1.contains(".timer on|off"));
    for (script, cause) in
        [(".mode xml", "usage: `.mode FORMAT`"), (".shell ls", "unknown"), (".read loop.sql", "deep")]
    {
        let (status, _, error) = run(script);
        assert!(status == 1 && error.contains(cause), "{script}: {error}");
    }
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let mut child = command(&["--format", "csv", "-c", "FROM range(200000)"]).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 5]).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}

#[test]
fn formats() {
    let sql = "FROM (VALUES (1.50, 'a,\"b\"|', true, 'nan'::DOUBLE), (NULL, '', NULL, 2)) t(n, s, b, f)";
    let printed =
        ["table", "markdown", "csv", "json", "jsonl"].map(|format| yokedb(&["--format", format, "-c", sql]).1);
    insta::assert_snapshot!(printed.join("\n"), @r#"
    ┌──────────────┬─────────┬─────────┬────────┐
    │            n │ s       │ b       │      f │
    │ decimal(3,2) │ varchar │ boolean │ double │
    ╞══════════════╪═════════╪═════════╪════════╡
    │         1.50 │ a,"b"|  │ true    │    nan │
    │         NULL │         │ NULL    │    2.0 │
    └──────────────┴─────────┴─────────┴────────┘
    2 rows

    | n | s | b | f |
    | ---: | --- | --- | ---: |
    | 1.50 | a,"b"\| | true | nan |
    | NULL |  | NULL | 2.0 |

    n,s,b,f
    1.50,"a,""b""|",true,nan
    ,"",,2.0

    [{"n":1.50,"s":"a,\"b\"|","b":true,"f":"nan"},
    {"n":null,"s":"","b":null,"f":2.0}]

    {"n":1.50,"s":"a,\"b\"|","b":true,"f":"nan"}
    {"n":null,"s":"","b":null,"f":2.0}
    "#);
}

#[test]
fn data_cannot_reach_the_terminal_as_control_codes() {
    let text = "\u{1b}[2J\r\u{9b}31m";
    let statements = [
        format!("SELECT '{text}' AS \"{text}\""),
        format!("EXPLAIN SELECT range::VARCHAR = '{text}' FROM range(2)"),
        format!("SELECT \"{text}\""),
        format!("SELECT '{text}'::INTEGER"),
    ];
    for format in ["table", "markdown", "json"] {
        for sql in &statements {
            let (_, out, error) = yokedb(&["--format", format, "-c", sql]);
            let printed = out + &error;
            assert!(printed.contains("[2J") && !printed.contains(|c: char| c.is_control() && c != '\n'), "{printed:?}");
        }
    }
}

#[test]
fn wrong_usage_exits_with_2_and_other_failures_with_1() {
    for arguments in [&["--device", "tpu"][..], &["--threads", "0"], &["explain"], &["-c", "SELECT 1", "devices"]] {
        assert_eq!(yokedb(arguments).0, 2, "{arguments:?}");
    }
    let failures = [
        (&["-f", "no/such.sql"][..], "cannot read `no/such.sql`"),
        (&["--memory-limit", "1KB"], "too small to work in"),
    ];
    for (arguments, cause) in failures {
        let (status, _, error) = yokedb(arguments);
        assert!(status == 1 && error.contains(cause), "{arguments:?}: {error}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn without_an_adapter_only_running_on_the_gpu_fails() {
    let without_drivers = |arguments: &[&str]| {
        let hidden = ["VK_ICD_FILENAMES", "VK_DRIVER_FILES"].map(|name| (name, "/dev/null"));
        finish(command(arguments).envs(hidden), b"")
    };
    let sql = "SELECT sum(range) FROM range(9)";
    assert!(without_drivers(&["devices"]).1.contains("\ngpu: none"));
    assert!(without_drivers(&["-c", sql]).1.contains("36"));
    assert!(without_drivers(&["explain", "--device", "gpu", sql]).1.contains("on gpu: requested"));
    assert!(without_drivers(&["explain", "--stage", "msl", sql]).1.contains("kernel void"));
    let (status, _, error) = without_drivers(&["--device", "gpu", "-c", sql]);
    assert!(status == 1 && error.contains("install"), "{error}");
}

#[test]
fn bench_locks_checks_its_totals() {
    let (status, out, error) = yokedb(&["bench", "locks", "--scale", "0.01", "--runs", "1", "--device", "cpu"]);
    assert_eq!((status, error.as_str()), (0, ""));
    assert!(out.contains("1048576") && out.contains("Every total of 100 runs is exact"), "{out}");
}

#[test]
fn bench_memory_checks_its_results() {
    let (status, out, error) = yokedb(&["bench", "memory", "--scale", "0.01", "--runs", "1"]);
    assert_eq!((status, error.as_str()), (0, ""));
    assert!(out.contains("CPU reads, 1 thread") && out.contains("Every result was checked"), "{out}");
    assert_eq!(out.contains("GPU reads"), crate::support::has_gpu(), "{out}");
}

#[test]
fn bench_sort_checks_its_orders() {
    let (status, out, error) = yokedb(&["bench", "sort", "--scale", "0.01", "--runs", "1", "--device", "cpu"]);
    assert_eq!((status, error.as_str()), (0, ""));
    assert!(out.contains("65536") && out.contains("CPU, in core"), "{out}");
    assert!(out.contains("Every order is the standard library's") && out.contains("has the file's keys"), "{out}");
}

#[test]
fn bench_checks_its_answers_without_a_gpu() {
    let (status, out, error) = yokedb(&["bench", "ssb", "--scale", "0.01", "--runs", "1", "--device", "cpu"]);
    assert_eq!((status, error.as_str()), (0, ""));
    assert!(out.contains("Q4.3") && out.contains("All 13 answers agree"), "{out}");
    assert_eq!(yokedb(&["bench", "ssb", "--scale", "0"]).0, 2);
}

#[test]
fn bench_exports_tables_and_queries() {
    let parent = tempfile::tempdir().unwrap();
    let folder = parent.path().join("it's");
    assert_eq!(
        yokedb(&["bench", "ops", "--scale", "0.01", "--device", "cpu", "--export", folder.to_str().unwrap()]).0,
        0
    );
    let load = "CREATE VIEW lineorder AS FROM 'lineorder.parquet'; SELECT count(*) AS n FROM 'supplier.parquet'";
    let (status, out, error) =
        finish(command(&["--format", "csv", "-c", load, "-f", "top_n.sql"]).current_dir(folder), b"");
    assert!(status == 0 && out.starts_with("n\n20\n") && out.lines().count() == 103, "{out}{error}");
}

#[test]
fn the_index_bench_checks_its_answers() {
    let (status, out, error) = yokedb(&["bench", "index", "--scale", "0.01", "--runs", "1", "--device", "cpu"]);
    assert_eq!((status, error.as_str()), (0, ""));
    assert!(out.contains("the speed of BTreeMap") && out.contains("All answers are right"), "{out}");
}
