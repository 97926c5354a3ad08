import _thread
import datetime
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import duckdb
import pytest

import yokedb

ENDLESS = "SELECT count(*) FROM range(2000000000) a, range(100000) b WHERE (a.range * b.range) % 977 = 5"


@pytest.fixture
def db():
    with yokedb.connect(device="cpu") as connection:
        yield connection


def typed(rows):
    return [[(type(cell), cell) for cell in row] for row in rows]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT true, 1::TINYINT, 2::UBIGINT, 1.5::FLOAT, 2.5::DOUBLE, 1.50, 'é', NULL, NULL::DATE",
        "SELECT sum(range), avg(range), 170141183460469231731687303715884105727::HUGEINT FROM range(5)",
        "SELECT DATE '1969-02-03', TIMESTAMP '2026-01-02 03:04:05.678', TIME '01:02:03', INTERVAL '2 months 3 hours'",
        "SELECT [1, NULL, 3], [['a'], []], [1::HUGEINT], '\\x00\\xFF'::BLOB",
        "SELECT '01234567-89ab-cdef-0123-456789abcdef'::UUID",
        "SELECT DATE '10000-01-01' UNION ALL SELECT DATE '2000-01-01'",
        "FROM range(0)",
    ],
)
def test_rows_are_duckdbs(db, sql):
    ours, theirs = db.sql(sql), duckdb.sql(sql)
    assert typed(ours.fetchall()) == typed(theirs.fetchall())
    assert ours.types == [str(it) for it in theirs.types]


@pytest.mark.parametrize(
    "value",
    [
        None,
        True,
        -7,
        2**40,
        0.1,
        Decimal("-12.340"),
        "'; DROP TABLE t; --",
        b"\x00\xff",
        datetime.date(2026, 2, 1),
        datetime.time(1, 2, 3, 4),
        datetime.datetime.fromisoformat("2026-02-01 01:02:03.000004"),
        datetime.datetime.fromisoformat("2026-02-01 01:02:03+05:30"),
        datetime.timedelta(days=2, microseconds=5),
        ["a", None],
    ],
)
def test_a_parameter_comes_back(db, value):
    assert typed(db.execute("SELECT ?", [value]).fetchall()) == typed([(value,)])


def test_parameters_are_checked(db):
    assert db.execute("SELECT $2 - $1", (1, 10**30)).fetchone() == (10**30 - 1,)
    with pytest.raises(yokedb.InvalidError, match="takes 1 parameter"):
        db.execute("SELECT ?")
    with pytest.raises(yokedb.InvalidError, match="parameter 1"):
        db.execute("SELECT ?", [object()])
    with pytest.raises(TypeError):
        db.execute("SELECT ?", "a")


def test_a_script_gives_its_last_result(db):
    db.execute(
        "CREATE TABLE t (s VARCHAR); INSERT INTO t VALUES (';'), ('b'), ('c'); FROM t WHERE s <> ?; -- end", ["x"]
    )
    assert (db.fetchone(), db.fetchmany(1), db.fetchall()) == ((";",), [("b",)], [("c",)])
    assert list(db.sql("FROM range(3000)")) == [(n,) for n in range(3000)]


@pytest.mark.parametrize(
    ("sql", "error"),
    [
        ("SELECT nothing", yokedb.InvalidError),
        ("CREATE SCHEMA s", yokedb.UnsupportedError),
        ("SELECT 127::TINYINT + range::TINYINT FROM range(2)", yokedb.ExecutionError),
        ("FROM 'no such.parquet'", yokedb.FileError),
    ],
)
def test_errors_have_types(db, sql, error):
    with pytest.raises(error) as caught:
        db.sql(sql)
    assert isinstance(caught.value, yokedb.Error)
    assert db.sql("SELECT 1").fetchall() == [(1,)]


def test_settings_and_closing(db):
    with pytest.raises(yokedb.InvalidError, match="did you mean `threads`"):
        yokedb.connect(treads=2)
    with pytest.raises(yokedb.InvalidError, match="in memory"):
        yokedb.connect("sales.db")
    result = db.sql("SELECT 1")
    db.close()
    assert result.fetchall() == [(1,)]
    with pytest.raises(yokedb.InvalidError, match="closed"):
        db.sql("SELECT 1")


def test_a_warning_is_a_python_warning(db, tmp_path):
    (tmp_path / "days.csv").write_text("day\n01/02/2026\n03/04/2026\n")
    with pytest.warns(yokedb.EngineWarning, match="dateformat"):
        db.sql(f"FROM '{tmp_path / 'days.csv'}'")


def test_explain_and_repr(db):
    assert "kernel void" in db.explain("SELECT sum(range) FROM range(9)", stage="msl")
    assert repr(db.sql("SELECT chr(27) AS s, 1.50 AS n")) == "s        n\nvarchar  decimal(3,2)\n\\x1b     1.50\n1 row"


def test_the_gpu_gives_the_same_answer():
    with yokedb.connect(device="gpu") as db:
        assert db.sql("SELECT sum(range) FROM range(1000)").fetchall() == [(499500,)]


def test_ctrl_c_cancels_and_keeps_the_tables(db):
    db.execute("CREATE TABLE t AS SELECT 1")
    # A process that a shell starts in the background ignores the signal.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # The timer's thread runs only if the query has let go of the GIL.
    threading.Timer(0.2, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        db.sql(ENDLESS)
    assert db.sql("FROM t").fetchall() == [(1,)]


def test_threads_share_a_connection(db):
    def count(n):
        db.execute("SELECT count(*) FROM range(?)", [n])
        return db.fetchone()[0]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count, range(40))) == list(range(40))
