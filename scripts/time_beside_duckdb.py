#!/usr/bin/env python3
"""Time a workload in yokedb and in DuckDB, on the same Parquet files and cores, and check every answer.

Both load the tables into memory. Each query has a first run and then warm ones, whose median is its time.
With --bandwidths it also has a floor: the time to read its columns once, and that of a query with one row.
The exit status is 1 if an answer differs.
"""

import argparse
import json
import math
import re
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
from compare_duckdb import Answer, answer_of, difference, duckdb_answer

PEER_RUNS = 5
PEER_SECONDS = 3
ROUND_TRIP = "SELECT count(*) FROM range(1)"


@dataclass
class Peer:
    """What DuckDB made of a workload."""

    load_ms: float
    times_ms: dict[str, list[float]]
    answers: dict[str, Answer]


def run_duckdb(load: list[str], queries: dict[str, str]) -> Peer:
    with duckdb.connect() as db:

        def timed_ms(sql: str) -> float:
            start = time.perf_counter()
            db.execute(sql).fetchall()
            return (time.perf_counter() - start) * 1e3

        peer = Peer(sum(map(timed_ms, load)), {}, {})
        for name, sql in queries.items():
            times = peer.times_ms[name] = [timed_ms(sql), timed_ms(sql)]
            while len(times) <= PEER_RUNS and sum(times) < PEER_SECONDS * 1e3:
                times.append(timed_ms(sql))
            peer.answers[name] = duckdb_answer(db, sql)
        return peer


def run_yokedb(command: list[str], statements: list[str]) -> list[dict[str, Any]]:
    script = ";\n".join(statements).encode()
    lines = subprocess.run(command, input=script, stdout=subprocess.PIPE, check=False).stdout.splitlines()
    if len(lines) != len(statements):
        sys.exit(f"yokedb stopped after {len(lines)} of {len(statements)} statements")
    return [json.loads(line) for line in lines]


def warm_ms(reports: list[dict[str, Any]]) -> float:
    return statistics.median(float(report["ms"]) for report in reports[1:])


def column_bytes(explained: dict[str, Any]) -> float:
    """Not a number for a query that ran in pieces."""
    found = re.search(r"take (\d+) bytes", str(explained.get("rows")))
    return float(found[1] if found else "nan")


def compare(command: list[str], load: list[str], queries: dict[str, str], peer: Peer, runs: int, gb_s: float) -> bool:
    """Print one device's table, and say whether every answer was right."""
    timed = [statement for sql in queries.values() for statement in [sql] * (1 + runs) + [f"EXPLAIN ANALYZE {sql}"]]
    others = run_yokedb(command, load + timed + [ROUND_TRIP] * (1 + runs))
    reports, trips = iter(others), others[-1 - runs :]
    print(f"load {sum(next(reports).get('ms', 0) for _ in load):.0f} ms, DuckDB {peer.load_ms:.0f} ms")
    print(
        f"{'query':14}{'first ms':>10}{'DuckDB':>10}{'warm ms':>10}{'DuckDB':>10}{'ratio':>9}{'floor ms':>10}  ran on"
    )
    times, ratios, distances = [], [], []
    for name, sql in queries.items():
        *own, explained = (next(reports) for _ in range(2 + runs))
        faults = (difference(sql, peer.answers[name], answer_of(report)) for report in own)
        if fault := next(filter(None, faults), None):
            print(f"{name:14}WRONG {fault}")
            continue
        peer_first, *peer_warm = peer.times_ms[name]
        times.append(warm := warm_ms(own))
        ratios.append(statistics.median(peer_warm) / warm)
        floor = column_bytes(explained) / gb_s / 1e6 + warm_ms(trips)
        distances.append(warm / floor)
        devices = ", ".join(sorted({pipeline["device"] for pipeline in own[-1]["pipelines"]}))
        figures = f"{own[0]['ms']:10.2f}{peer_first:10.2f}{warm:10.3f}{warm * ratios[-1]:10.3f}{ratios[-1]:9.2f}"
        print(f"{name:14}{figures}{floor:10.3f}  {devices}".replace("  nan  ", "    -  "))
    if ratios:
        mean, ratio = statistics.geometric_mean(times), statistics.geometric_mean(ratios)
        print(f"geometric mean {mean:.3f} ms, {ratio:.2f} times DuckDB's speed; the least ratio is {min(ratios):.2f}")
        if math.isfinite(distance := math.prod(distances) ** (1 / len(distances))):
            print(f"{distance:.2f} times the floor; the most is {max(distances):.2f}")
    return len(ratios) == len(queries)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=["ssb", "tpch", "ops"])
    parser.add_argument("--scale", default="1")
    parser.add_argument("--devices", default="cpu,gpu")
    parser.add_argument("--bandwidths", default="", help="each device's in GB/s, as `yokedb bench memory` gives them")
    parser.add_argument("--runs", type=int, default=51, help="warm runs in yokedb; an idle GPU is slow at first")
    parser.add_argument("--binary", default="target/release/yokedb")
    parser.add_argument("--flags", default="", help="more of yokedb's, as in --flags='--gpu-profile apple'")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        export = ["bench", arguments.workload, "--scale", arguments.scale, "--device", "cpu", "--export", folder]
        subprocess.run([arguments.binary, *export], check=True)
        tables = {path.stem: str(path).replace("'", "''") for path in Path(folder).glob("*.parquet")}
        load = [f"CREATE TABLE \"{name}\" AS FROM '{path}'" for name, path in tables.items()]
        queries = {path.stem: path.read_text().strip("; \n") for path in sorted(Path(folder).glob("*.sql"))}
        peer, right = run_duckdb(load, queries), True
        bandwidths = map(float, filter(None, arguments.bandwidths.split(",")))
        for device in arguments.devices.split(","):
            print(f"\n--device {device}")
            command = [arguments.binary, "--format", "report", "--device", device, *arguments.flags.split()]
            right &= compare(command, load, queries, peer, max(arguments.runs, 1), next(bandwidths, math.nan))
    sys.exit(not right)


if __name__ == "__main__":
    main()
