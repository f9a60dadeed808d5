"""Draws each suite's ratios to the fastest CPU engine along a logarithmic axis, as SVG."""

import math
from dataclasses import dataclass
from html import escape

from figures import FASTEST, FLOOR, Figures, times

WIDTH, TOP, ROW = 910, 78, 46
LEFT, RIGHT = 150, 600
RATIO_COLUMN, FLOOR_COLUMN, WORST_COLUMN = 655, 705, 720
AHEAD, BEHIND, INK, GREY = "#0072b2", "#d55e00", "#111", "#777"
TICKS = [digit * 10.0**power for power in range(-5, 6) for digit in (1, 3)]


@dataclass
class Axis:
    ticks: list[float]

    @staticmethod
    def around(values: list[float]) -> "Axis":
        """The axis always reaches below 1, where the losses are."""
        low = max((tick for tick in TICKS if tick <= min(*values, 0.5)), default=TICKS[0])
        high = min((tick for tick in TICKS if tick >= max(*values, 2)), default=TICKS[-1])
        return Axis([tick for tick in TICKS if low <= tick <= high])

    def x(self, ratio: float) -> float:
        low, high = self.ticks[0], self.ticks[-1]
        return LEFT + (RIGHT - LEFT) * math.log(ratio / low, high / low)


def text(x: float, y: float, words: str, anchor: str = "start", style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y}" text-anchor="{anchor}"{style}>{escape(words)}</text>'


def upright(x: float, top: float, bottom: float, style: str) -> str:
    return f'<path d="M{x:.1f} {top}V{bottom}" {style}/>'


def query_mark(x: float, y: float, colour: str) -> str:
    return f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3.5" fill="{colour}" fill-opacity="0.6"/>'


def mean_mark(x: float, y: float, reach: int = 16) -> str:
    return upright(x, y - reach, y + reach, f'stroke="{INK}" stroke-width="3"')


def floor_mark(x: float, y: float) -> str:
    return f'<path d="M{x:.1f} {y - 7}l7 7l-7 7l-7 -7z" fill="none" stroke="{INK}"/>'


def mean_ratio(suite: Figures, label: str) -> float:
    ratios = suite.ratios()
    return suite.mean(FASTEST, ratios) / suite.mean(label, ratios)


def legend() -> list[str]:
    title = "How many times as fast sortie is as the fastest CPU engine"
    heading, y = f' fill="{GREY}"', 46
    return [
        text(12, 22, title, style=' font-weight="bold" font-size="14"'),
        query_mark(18, y, AHEAD) + text(28, y + 4, "A query"),
        query_mark(98, y, BEHIND) + text(108, y + 4, "A loss"),
        mean_mark(170, y, 8) + text(180, y + 4, "Geometric mean"),
        floor_mark(304, y) + text(316, y + 4, "Floor: the mean if only the link took time"),
        text(RATIO_COLUMN, TOP - 6, "Mean", "end", heading),
        text(FLOOR_COLUMN, TOP - 6, "Floor", "end", heading),
        text(WORST_COLUMN, TOP - 6, "Worst query", "start", heading),
    ]


def grid(axis: Axis, bottom: int) -> list[str]:
    return [
        upright(axis.x(tick), TOP, bottom, f'stroke="{INK if tick == 1 else "#ddd"}"')
        + text(axis.x(tick), bottom + 16, f"{tick:g}", "middle")
        for tick in axis.ticks
    ]


def row(suite: Figures, axis: Axis, y: int) -> list[str]:
    """Queries of nearly the same ratio lie at different heights, so that each can be seen."""
    mean, floor = mean_ratio(suite, "sortie"), mean_ratio(suite, FLOOR)
    ratios = sorted(suite.ratios().values())
    dots = [
        query_mark(axis.x(ratio), y + 5 * ((2 * rank + 2) % 5 - 2), BEHIND if ratio < 1 else AHEAD)
        for rank, ratio in enumerate(ratios)
    ]
    is_behind = ratios[0] < 1 or suite.unanswered()
    worst = "{}: {}".format(*suite.worst())
    return [
        text(LEFT - 12, y + 4, suite.title, "end"),
        *dots,
        mean_mark(axis.x(mean), y),
        floor_mark(axis.x(floor), y),
        text(RATIO_COLUMN, y + 4, times(mean), "end", ' font-weight="bold"'),
        text(FLOOR_COLUMN, y + 4, f"{floor:.0f}", "end"),
        text(WORST_COLUMN, y + 4, worst, "start", f' fill="{BEHIND if is_behind else INK}"'),
    ]


def draw(suites: list[Figures]) -> str:
    ratios = [ratio for suite in suites for ratio in suite.ratios().values()]
    axis = Axis.around([*ratios, *(mean_ratio(suite, FLOOR) for suite in suites)])
    bottom = TOP + ROW * len(suites)
    marks = ['<rect width="100%" height="100%" fill="white"/>', *legend(), *grid(axis, bottom)]
    for number, suite in enumerate(suites):
        marks += row(suite, axis, TOP + ROW * number + ROW // 2)
    frame = f'viewBox="0 0 {WIDTH} {bottom + 28}" font-family="sans-serif" font-size="13"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', *marks, "</svg>\n"])
