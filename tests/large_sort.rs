//! ORDER BY on more rows than the device or the host holds.

use yokedb::arrow::array::AsArray;
use yokedb::arrow::datatypes::Int64Type;
use yokedb::{Cancellation, Database, Device, ErrorKind, Rows, SortReport};

use crate::support::{cells, database, database_in_pieces, has_gpu, text};

const TABLE: &str = "CREATE TABLE t AS SELECT range AS id, nullif(range * 37 % 11, 4)::INTEGER - 5 AS few, 7 AS same,
    CASE range % 9 WHEN 0 THEN 'nan'::DOUBLE WHEN 1 THEN '-0.0'::DOUBLE WHEN 2 THEN 0 WHEN 3 THEN NULL
        WHEN 4 THEN '-inf'::DOUBLE ELSE (range * 53 % 31 - 15) / 4 END AS x,
    if(range % 7 = 3, NULL, repeat('é', (range % 3)::INTEGER) || range * 29 % 23) AS word,
    to_months((range % 2)::INTEGER) + to_days((range * 10 % 70)::INTEGER) AS span,
    (range * 41 % 97 - 48)::HUGEINT * 1000000000000000000000000000000 AS huge, (range / 8)::FLOAT AS small,
    DATE '2020-01-01' + (range * 13 % 50)::INTEGER AS day, nullif(range % 3, 2) = 1 AS flag,
    (range * 17 % 100 / 4)::DECIMAL(9, 2) AS price, [range % 4, NULL] AS list, ('b' || range % 5)::BLOB AS bytes
    FROM range(120)";

/// Both sorts keep the table's order among equal keys.
const QUERIES: [&str; 7] = [
    "FROM t ORDER BY few DESC NULLS FIRST, word",
    "SELECT id, x FROM t ORDER BY x",
    "SELECT id, x, word FROM t ORDER BY word DESC, x DESC NULLS FIRST",
    "SELECT id, span FROM t ORDER BY span, flag DESC",
    "SELECT id FROM t ORDER BY same",
    "SELECT id, list FROM t WHERE id % 10 > 0 ORDER BY list DESC, -huge LIMIT 50 OFFSET 31",
    "SELECT id FROM t ORDER BY price, day LIMIT 20 OFFSET 2",
];

fn compare_with_one_program(device: &str, rows: u64, queries: &[&str]) {
    let (whole, cut) =
        (database(&["SET device = 'cpu'", TABLE]), database_in_pieces(rows, &["SET device = 'cpu'", TABLE]));
    cut.execute(&format!("SET device = '{device}'")).unwrap();
    for sql in queries {
        let rows = cut.execute(sql).unwrap_or_else(|error| panic!("{sql}: {error}"));
        assert!(rows.pipelines().iter().all(|pipeline| pipeline.device.to_string() == device), "{sql}");
        assert_eq!(cells(rows), cells(whole.execute(sql).unwrap()), "{sql}");
    }
}

#[test]
fn every_type_sorts_as_in_one_program() {
    compare_with_one_program("cpu", 32, &QUERIES);
}

#[test]
fn too_many_runs_take_another_pass() {
    compare_with_one_program("cpu", 5, &["SELECT id, few FROM t ORDER BY few DESC OFFSET 3"]);
}

#[test]
fn the_gpu_sorts_chunks_and_buckets() {
    if has_gpu() {
        compare_with_one_program("gpu", 64, &QUERIES[2..3]);
    }
}

const UNIFORM: &str = "range * 2654435761 % 4294967291 * 2000000011";

fn uniform(row: i64) -> i64 {
    row * 2654435761 % 4294967291 * 2000000011
}

fn check_keys(db: &Database, count: i64, expression: &str, key: impl Fn(i64) -> i64) -> (Rows, SortReport) {
    let mut rows = db.execute(&format!("SELECT {expression} AS k FROM range({count}) ORDER BY k")).unwrap();
    let mut keys = Vec::new();
    rows.by_ref()
        .for_each(|batch| keys.extend_from_slice(batch.unwrap().column(0).as_primitive::<Int64Type>().values()));
    let mut expected: Vec<_> = (0..count).map(key).collect();
    expected.sort_unstable();
    assert!(keys == expected, "{expression}");
    let sort = rows.sorts().pop().expect("it was one program");
    (rows, sort)
}

fn with_little_memory(folder: &std::path::Path) -> Database {
    let temp_dir = format!("SET temp_dir = '{}'", folder.display());
    database(&["SET device = 'cpu'", "SET threads = 2", "SET memory_limit = '8MB'", &temp_dir])
}

#[test]
fn keys_beyond_the_memory_limit_spill_and_leave_no_file() {
    let folder = tempfile::tempdir().unwrap();
    let db = with_little_memory(folder.path());
    let skewed = format!("if(range % 3 = 0, 5, {UNIFORM})");
    let (_, sort) = check_keys(&db, 700_000, &skewed, |row| if row % 3 == 0 { 5 } else { uniform(row) });
    assert!(sort.written_bytes > 0, "{sort}");
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

/// Sorts a file of keys into another. Its thirds have uniform, skewed and equal keys.
fn sort_a_file(bytes: i64, settings: &[&str]) -> Rows {
    let (folder, count) = (tempfile::tempdir().unwrap(), bytes / 8);
    let [keys, sorted] = ["keys", "sorted"].map(|name| format!("'{}/{name}.parquet'", folder.path().display()));
    let key = |row: i64| [uniform(row), uniform(row) >> (row % 61), 1 << 62][(row * 3 / count) as usize];
    let sql = format!("CASE range * 3 // {count} WHEN 0 THEN k WHEN 1 THEN k >> (range % 61) ELSE 1::BIGINT << 62 END");
    let free = database(&["SET device = 'cpu'"]);
    free.execute(&format!("COPY (SELECT {sql} AS k FROM (SELECT *, {UNIFORM} AS k FROM range({count}))) TO {keys}"))
        .unwrap();
    let db = database(settings);
    db.execute(&format!("SET temp_dir = '{}'", folder.path().display())).unwrap();
    let copied = db.execute(&format!("COPY (FROM {keys} ORDER BY k) TO {sorted}")).unwrap();
    assert_eq!(folder.path().read_dir().unwrap().count(), 2);

    // The same keys in order: their number and the sum of their hashes are the input's.
    let hash =
        |sum: i64, key: i64| sum.wrapping_add((key ^ key >> 31).wrapping_mul(0x2545_F491_4F6C_DD1D).rotate_left(29));
    let (mut seen, mut sum, mut last) = (0, 0, i64::MIN);
    for batch in free.execute(&format!("FROM {sorted}")).unwrap() {
        for &key in batch.unwrap().column(0).as_primitive::<Int64Type>().values() {
            assert!(key >= last);
            (seen, sum, last) = (seen + 1, hash(sum, key), key);
        }
    }
    assert_eq!((seen, sum), (count, (0..count).map(key).fold(0, hash)));
    copied
}

/// Its chunks are as small as those of a GPU that has a 64th of the file.
#[test]
fn a_file_of_four_times_the_memory_limit_is_sorted() {
    sort_a_file(32_000_000, &["SET device = 'cpu'", "SET threads = 2", "SET memory_limit = '8MB'"]);
}

#[test]
#[ignore = "a software adapter takes minutes"]
fn a_file_of_sixty_four_times_the_gpu_limit_is_sorted() {
    let settings =
        ["SET device = 'gpu'", "SET unified_memory = off", "SET gpu_memory_limit = '2MB'", "SET memory_limit = '32MB'"];
    assert!(sort_a_file(128_000_000, &settings).pipelines().iter().all(|pipeline| pipeline.device == Device::Gpu));
}

#[cfg(target_os = "linux")]
#[test]
fn a_process_that_is_stopped_or_killed_leaves_the_folder_as_it_was() {
    use nix::sys::signal::{Signal, kill};
    let folder = tempfile::tempdir().unwrap();
    let target = folder.path().join("sorted.parquet");
    std::fs::write(&target, "old").unwrap();
    let sql = format!("COPY (SELECT {UNIFORM} AS k FROM range(1000000000) ORDER BY k) TO 'sorted.parquet'");
    for (signal, status) in [(Signal::SIGINT, Some(130)), (Signal::SIGKILL, None)] {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_yokedb"));
        command.args(["--device", "cpu", "--threads", "2", "--memory-limit", "8MB", "--temp-dir", ".", "-c", &sql]);
        let mut child = command.current_dir(&folder).stderr(std::process::Stdio::null()).spawn().unwrap();
        let (handles, inside) = (format!("/proc/{}/fd", child.id()), folder.path().canonicalize().unwrap());
        // The new target and the runs.
        let open_files = || {
            let paths = std::fs::read_dir(&handles).unwrap().filter_map(|handle| handle.ok()?.path().read_link().ok());
            paths.filter(|path| path.starts_with(&inside)).count()
        };
        while open_files() < 2 {
            assert_eq!(child.try_wait().unwrap(), None);
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
        kill(nix::unistd::Pid::from_raw(child.id() as i32), signal).unwrap();
        assert_eq!(child.wait().unwrap().code(), status);
        assert_eq!((folder.path().read_dir().unwrap().count(), std::fs::read(&target).unwrap()), (1, b"old".into()));
    }
}

#[test]
fn keys_beyond_the_gpu_limit_stay_in_host_memory() {
    if !has_gpu() {
        return;
    }
    let db = database(&["SET device = 'gpu'", "SET unified_memory = off", "SET gpu_memory_limit = '4MB'"]);
    let (rows, sort) = check_keys(&db, 300_000, UNIFORM, uniform);
    assert!(rows.pipelines().iter().all(|pipeline| pipeline.device == Device::Gpu), "{:?}", rows.pipelines());
    assert!(sort.runs > 1 && sort.written_bytes == 0, "{sort}");
}

#[test]
fn a_few_long_texts_do_not_make_all_rows_count_as_long() {
    let folder = tempfile::tempdir().unwrap();
    let file = format!("'{}/notes.parquet'", folder.path().display());
    let note = "if(range % 9000 = 0, repeat('n' || range, 12000), 'short')";
    database(&[&format!("COPY (SELECT range AS id, {note} AS note FROM range(120000)) TO {file}")]);
    let mut rows = with_little_memory(folder.path()).execute(&format!("FROM {file} ORDER BY id DESC")).unwrap();
    let mut ids = (0..120_000).rev();
    for batch in rows.by_ref().map(Result::unwrap) {
        let notes = batch.column(1).as_string::<i32>().iter().flatten();
        for ((&id, note), expected) in
            batch.column(0).as_primitive::<Int64Type>().values().iter().zip(notes).zip(&mut ids)
        {
            assert!(
                id == expected && note == if id % 9000 == 0 { format!("n{id}").repeat(12000) } else { "short".into() }
            );
        }
    }
    let sort = rows.sorts().pop().unwrap();
    assert!(ids.next().is_none() && sort.runs < 50, "{sort}");
}

#[test]
fn a_missing_folder_is_named() {
    let missing = tempfile::tempdir().unwrap().path().to_owned();
    let db = database_in_pieces(8, &[&format!("SET temp_dir = '{}'", missing.display())]);
    let error = db.execute("FROM range(100) ORDER BY range % 7").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Io);
    assert!(error.message().ends_with("there is no such folder"), "{error}");
}

#[test]
fn a_sort_shows_its_progress_and_can_be_cancelled() {
    let db = database_in_pieces(2100, &["SET device = 'cpu'"]);
    let mut cancellation = Cancellation::default();
    let done = cancellation.watch_progress();
    let sql = "FROM range(33000) ORDER BY range DESC";
    let mut rows = db.execute_cancellable(sql, &[], &cancellation).unwrap();
    // Nothing is said of a statement that has only just begun.
    std::thread::sleep(std::time::Duration::from_millis(300));
    let early = done().unwrap();
    assert!((0.5..1.0).contains(&early), "{early}");
    cancellation.cancel();
    assert_eq!(rows.find_map(Result::err).unwrap().kind(), ErrorKind::Cancelled);
    assert_eq!(text(db.execute("SELECT count(*) FROM range(3)")), "3");
}
