//! Statements beside each other, and their cancellation. Where that does not work, a test never ends.

use std::time::Duration;

use yokedb::{Cancellation, Database, ErrorKind};

use crate::support::{database, text};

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
