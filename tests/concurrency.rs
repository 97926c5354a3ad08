//! Statements beside each other, and their cancellation. Where that does not work, a test never ends.

use std::time::Duration;

use yokedb::{Cancellation, Database, ErrorKind};

use crate::support::{database, has_gpu, text};

/// In each, one morsel of the source would take days.
const ENDLESS: [&str; 3] = [
    "SELECT count(*) FROM range(1000000) x, range(1000000) y, range(1000000) z \
     WHERE (x.range + y.range + z.range) % 1001 = 7",
    "SELECT count(*) FROM range(999) a, range(999) b, range(999) c, range(999) d, range(999) e, range(999) f \
     WHERE (a.range + b.range + c.range + d.range + e.range + f.range) % 1001 = 7",
    "SELECT count(*) FROM range(1000000) x, range(1000000) y \
     WHERE NOT EXISTS (FROM range(1000000) z WHERE (x.range + y.range + z.range) % 1001 > x.range + y.range + 1000)",
];

/// Calls `meanwhile` once the statements are under way, and then cancels them.
fn beside(db: &Database, statements: &[&str], cancellation: &Cancellation, meanwhile: impl FnOnce()) {
    std::thread::scope(|scope| {
        let start = |sql| scope.spawn(move || db.execute_cancellable(sql, &[], cancellation));
        let running = Vec::from_iter(statements.iter().copied().map(start));
        std::thread::sleep(Duration::from_millis(400));
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(meanwhile));
        cancellation.cancel();
        for statement in running {
            assert_eq!(statement.join().unwrap().unwrap_err().kind(), ErrorKind::Cancelled);
        }
        outcome.unwrap();
    });
}

#[test]
fn a_join_that_fans_out_is_cancelled_within_a_morsel() {
    let db = database(&["SET device = 'cpu'", "SET threads = 1"]);
    ENDLESS.into_iter().for_each(|sql| beside(&db, &[sql], &Cancellation::default(), || ()));
}

#[test]
fn short_statements_pass_long_ones_that_have_every_thread() {
    let (db, shared) = (database(&["SET device = 'cpu'", "SET threads = 2"]), Cancellation::default());
    beside(&db, &[ENDLESS[0], ENDLESS[1]], &shared, || {
        db.execute("CREATE TABLE t AS FROM range(50000)").unwrap();
        assert_eq!(text(db.execute_cancellable("SELECT sum(range) FROM t", &[], &shared)), "1249975000");
        db.execute("DROP TABLE t").unwrap();
    });
}

/// The CPU walks such a stretch in legs.
#[test]
fn long_stretches_of_matches_are_walked_whole() {
    let db =
        database(&["SET device = 'cpu'", "CREATE TABLE many AS SELECT range % 2 AS k, range AS n FROM range(262144)"]);
    db.execute("SET optimizer = 'off'").unwrap();
    let left = "SELECT count(*), count(n), sum(n) FROM range(3) LEFT JOIN many ON k = range AND n % 2 + n > 4 * range";
    assert_eq!(text(db.execute(left)), "262142 262141 34359607292");
    let exists = "SELECT count(*) FROM range(262140, 262150) WHERE EXISTS (FROM many WHERE n + range = 2 * range)";
    assert_eq!(text(db.execute(exists)), "4");
}

#[test]
fn queries_run_beside_inserts_and_drops_on_every_device() {
    let devices = if has_gpu() { &["auto", "gpu", "hybrid"][..] } else { &["auto"] };
    for device in devices {
        let db = database(&["CREATE TABLE t AS SELECT range - 2 AS n FROM range(5)", "SET hybrid_split = 0.5"]);
        db.execute(&format!("SET device = '{device}'")).unwrap();
        let read = || match db.execute("SELECT sum(n), count(*) % 2 FROM t") {
            Err(error) => assert_eq!(error.kind(), ErrorKind::Invalid, "{error}"),
            rows => assert_eq!(text(rows), "0 1"),
        };
        std::thread::scope(|scope| {
            let writer = scope.spawn(|| {
                for _ in 0..3 {
                    db.execute("INSERT INTO t VALUES (2), (-2)").unwrap();
                    read();
                    db.execute("DROP TABLE t").unwrap();
                    db.execute("CREATE TABLE t AS FROM (VALUES (-2), (0), (2)) v(n)").unwrap();
                }
            });
            (0..3).for_each(|_| _ = scope.spawn(|| (0..6).for_each(|_| read())));
            writer.join().unwrap();
        });
    }
}

/// Each entry of the dictionary takes the host long enough for the cancellation to come while it is lowered.
#[test]
fn a_cancelled_compilation_leaves_nothing_behind() {
    let db = database(&["CREATE TABLE t AS SELECT (range % 1000)::VARCHAR AS s FROM range(2000)"]);
    let sql = format!("SELECT count(*) FROM t WHERE length(reverse(repeat(s, 1000))) = 3000 {}", " ".repeat(100_000));
    for micros in [0, 20_000, 100_000] {
        let cancellation = Cancellation::default();
        let outcome = std::thread::scope(|scope| {
            let running = scope.spawn(|| db.execute_cancellable(&sql, &[], &cancellation));
            std::thread::sleep(Duration::from_micros(micros));
            cancellation.cancel();
            running.join().unwrap()
        });
        assert!(outcome.err().is_none_or(|error| error.kind() == ErrorKind::Cancelled));
    }
    assert_eq!(text(db.execute(&sql)), "1800");
}
