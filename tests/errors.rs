//! Error messages, as people read them.

use crate::support::{database, snapshot};

#[test]
fn messages() {
    let db = database(&[
        "CREATE TABLE orders (id INTEGER PRIMARY KEY, quantity INTEGER NOT NULL, note VARCHAR)",
        "INSERT INTO orders VALUES (1, 2147483647, 'rush'), (2, 0, NULL)",
    ]);
    let statements = [
        "SELECT id FROM orders WHERE",
        "SELECT 'open",
        "SELECT id,\n       quantiy\nFROM orders",
        "SELECT id FROM ordres",
        "SELECT lenght(note) FROM orders",
        "SELECT note + 1 FROM orders",
        "SELECT note, count(*) FROM orders",
        "SELECT ?",
        "SELECT 1; SELECT 2",
        "DELETE FROM orders RETURNING (SELECT 1)",
        "BEGIN TRANSACTION",
        "SELECT quantity + id FROM orders",
        "SELECT id // quantity FROM orders",
        "SELECT note::INTEGER FROM orders",
        "SELECT (SELECT id FROM orders)",
        "FROM 'missing.parquet'",
        "INSERT INTO orders VALUES (1, 1, '')",
        "INSERT INTO orders (id) VALUES (3)",
        "CREATE TABLE Orders (id INTEGER)",
        "DROP TABLE order_s",
        "DROP VIEW orders",
        "SET devise = 'gpu'",
        "SET device = 'tpu'",
        "SET hybrid_split = 1.5",
        "SET threads = 0",
        "SET memory_limit = '1MB'",
        "EXPLAIN (FORMAT ptx) SELECT 1",
    ];
    let rendered = statements.map(|sql| {
        let error = db.execute(sql).expect_err(sql);
        format!("> {}\n{}: {error}\n", sql.replace('\n', "\n> "), error.kind())
    });
    snapshot("errors", &rendered.join("\n"));
}
