"""Prints the table of the results that run.py has kept, and draws their chart."""

import argparse
import json
import math
import statistics
from dataclasses import asdict, dataclass, field
from html import escape
from pathlib import Path

from check import Digest

CPU_ENGINES = ["stock", "duckdb", "polars"]
LINK = (50.0, 54.0)


@dataclass
class Record:
    """What is known of one query. Times are in seconds, of each engine that answered."""

    warm: dict[str, float] = field(default_factory=dict)
    cold: dict[str, float] = field(default_factory=dict)
    expected: Digest | None = None
    bytes_up: int = 0
    bytes_down: int = 0


def load(path: Path) -> dict[str, Record]:
    return {name: Record(**record) for name, record in json.loads(path.read_text()).items()}


def save(records: dict[str, Record], path: Path) -> None:
    path.write_text(json.dumps({name: asdict(record) for name, record in records.items()}))


def speed_up(times: dict[str, float], over: list[str]) -> float:
    fastest = min((times[engine] for engine in over if engine in times), default=math.nan)
    return fastest / times.get("sortie", math.nan)


def mean(values: list[float]) -> float:
    """Leaves out the values that are absent, which are NaN."""
    return statistics.geometric_mean([v for v in values if not math.isnan(v)] or [math.nan])


def print_table(records: dict[str, Record], link: tuple[float, float] = LINK) -> None:
    """`link` is the GB/s up and down."""
    engines = list({engine: None for record in records.values() for engine in record.warm})

    def row(record: Record) -> dict[str, float]:
        floor = (record.bytes_up / link[0] + record.bytes_down / link[1]) / 1e9 or math.nan
        return {
            **{engine: record.warm.get(engine, math.nan) for engine in engines},
            "floor": floor,
            "sortie / floor": record.warm.get("sortie", math.nan) / floor,
            "fastest CPU / sortie": speed_up(record.warm, CPU_ENGINES),
            "stock / sortie": speed_up(record.warm, ["stock"]),
            "sortie, cold": record.cold.get("sortie", math.nan),
            "cold: fastest CPU / sortie": speed_up(record.cold, CPU_ENGINES),
            "cold: stock / sortie": speed_up(record.cold, ["stock"]),
        }

    rows = {name: row(record) for name, record in records.items()}
    columns = list(next(iter(rows.values())))
    counts = [sum(not math.isnan(row[key]) for row in rows.values()) for key in columns]
    rows["geometric mean"] = {key: mean([row[key] for row in rows.values()]) for key in columns}
    print("| seconds |", " | ".join(columns), "|")
    print("|---|" + "--:|" * len(columns))
    for name, values in rows.items():
        cells = ("–" if math.isnan(value) else f"{value:#.3g}" for value in values.values())
        print(f"| {name} |", " | ".join(cells), "|")
    if any(0 < count < len(records) for count in counts):
        print("| queries in the mean |", " | ".join(map(str, counts)), "|")


def draw(records: dict[str, Record]) -> str:
    """A bar for each query: how many times as fast sortie is as the fastest CPU engine."""
    bars = {name: speed_up(record.warm, CPU_ENGINES) for name, record in records.items()}
    bars = {name: ratio for name, ratio in bars.items() if not math.isnan(ratio)}
    bars["geometric mean"] = mean(list(bars.values()))
    left, step, scale = 150, 24, 480 / max(bars.values())
    height = step * (len(bars) + 2)
    marks = [
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{left}" y="20">Times as fast as the fastest CPU engine</text>',
    ]
    for number, (name, ratio) in enumerate(bars.items()):
        y, width = step * (number + 2), ratio * scale
        colour = "#0072b2" if name in records else "#e69f00"
        marks += [
            f'<text x="{left - 8}" y="{y}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{left}" y="{y - 14}" width="{width:.1f}" height="18" fill="{colour}"/>',
            f'<text x="{left + width + 6:.1f}" y="{y}">{ratio:.1f}</text>',
        ]
    style = 'font-family="sans-serif" font-size="13"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 680 {height}" {style}>'
    return "\n".join([opening, *marks, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument(
        "--link", type=float, nargs=2, default=LINK, help="GB/s up and down, for the floors"
    )
    parser.add_argument("--chart", type=Path, metavar="SVG")
    arguments = parser.parse_args()
    records = load(arguments.results)
    print_table(records, tuple(arguments.link))
    if arguments.chart:
        arguments.chart.write_text(draw(records))


if __name__ == "__main__":
    main()
