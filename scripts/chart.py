#!/usr/bin/env python3
"""Draw the warm times that time_beside_duckdb.py has printed, as SVG on standard output.

Each file is one panel, with its name as the title.
"""

import argparse
import math
import re
from collections.abc import Iterator
from html import escape
from pathlib import Path

COLOURS = {"DuckDB": "#888888", "cpu": "#1f6fd0", "gpu": "#1a9641", "auto": "#d95f02", "hybrid": "#9040b0"}
WIDTH, LEFT, RIGHT, ROW = 780, 120, 45, 16
TIMES = re.compile(r"(\S+)\s+[\d.]+\s+[\d.]+\s+([\d.]+)\s+([\d.]+)\s")

Panel = dict[str, dict[str, float]]
"""For each query, each engine's milliseconds."""


def read(path: Path) -> Panel:
    panel: Panel = {}
    device = ""
    for line in path.read_text().splitlines():
        if heading := re.match(r"--device (\w+)", line):
            device = heading[1]
        elif (row := TIMES.match(line)) and device in COLOURS:
            panel.setdefault(row[1], {}).update({"DuckDB": float(row[3]), device: float(row[2])})
    return panel


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y + 4:.0f}" {style}>{escape(words)}</text>'


def dot(x: float, y: float, engine: str) -> str:
    return f'<circle cx="{x:.0f}" cy="{y:.0f}" r="4" fill="{COLOURS[engine]}"/>'


def line(x1: float, y1: float, x2: float, y2: float) -> str:
    return f'<path d="M{x1:.0f} {y1:.0f}L{x2:.0f} {y2:.0f}" stroke="#dddddd"/>'


def draw(panels: dict[str, Panel]) -> Iterator[str]:
    rows = [times for panel in panels.values() for times in panel.values()]
    logarithms = [math.log10(ms) for times in rows for ms in times.values()]
    least, most = math.floor(min(logarithms)), math.floor(max(logarithms)) + 1
    height = ROW * (len(rows) + 2 * len(panels) + 4)

    def place(ms: float) -> float:
        return LEFT + (WIDTH - LEFT - RIGHT) * (math.log10(ms) - least) / (most - least)

    yield f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" font-family="sans-serif"'
    yield ' font-size="12"><rect width="100%" height="100%" fill="white"/>'
    for at, engine in enumerate(engine for engine in COLOURS if any(engine in times for times in rows)):
        yield dot(LEFT + 90 * at, ROW, engine) + text(LEFT + 90 * at + 10, ROW, engine)
    for ms in (10.0**power for power in range(least, most + 1)):
        yield line(place(ms), 2 * ROW, place(ms), height - 2 * ROW)
        yield text(place(ms), height - ROW, f"{ms:g} ms", 'text-anchor="middle"')
    y = ROW
    for title, panel in panels.items():
        y += 2 * ROW
        yield text(8, y, title, 'font-weight="bold"')
        for query, times in panel.items():
            y += ROW
            yield text(LEFT - 10, y, query, 'text-anchor="end"')
            yield line(place(min(times.values())), y, place(max(times.values())), y)
            yield "".join(dot(place(ms), y, engine) for engine, ms in times.items())
    yield "</svg>"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    panels = {path.stem: read(path) for path in parser.parse_args().files}
    if empty := [title for title, panel in panels.items() if not panel]:
        parser.error(f"no times in {', '.join(empty)}")
    print("\n".join(draw(panels)))


if __name__ == "__main__":
    main()
