"""Makes the tables and the chart of the documentation from the results that run.py has kept.

With no page, it prints every table between the marks that stand for it in a page.
"""

import argparse
import re
import statistics
import sys
from collections.abc import Iterable
from pathlib import Path

from chart import draw
from figures import FASTEST, FLOOR, Figures, seconds, suites_of, times
from results import Query, Results, is_right
from variants import PEERS, variant_of

MARKED = re.compile(r"<!-- table: (\S+) -->\n.*?<!-- end -->", re.DOTALL)

# Each variant is compared with these. Any other is compared with sortie.
RIVALS = {
    "sortie-folder": [FASTEST],
    "sortie-cached": [FASTEST, "duckdb-loaded"],
    "sortie-cold": ["datafusion-cold", FASTEST],
}


def table(header: list[str], rows: Iterable[list[str]], texts: tuple[int, ...] = (0,)) -> str:
    """The columns whose indices are in `texts` are aligned left. Without rows there is no table."""
    lines = [f"| {' | '.join(row)} |" for row in [header, *rows]]
    rule = "".join("---|" if index in texts else "--:|" for index in range(len(header)))
    return "\n".join([lines[0], f"|{rule}", *lines[1:]]) if lines[1:] else ""


def duration(value: float | None) -> str:
    if value is None:
        return "–"
    return f"{value:.{1 if value >= 10 else 2 if value >= 1 else 3 if value >= 0.01 else 4}f}"


def time_cell(query: Query, label: str) -> str:
    if (time := seconds(query, label)) or label not in query:
        return duration(time)
    found = query[label]
    if found.stopped_after:
        return f"over {found.stopped_after:g}"
    return "fails" if found.error else "wrong"


def worst_cell(suite: Figures, label: str = "sortie", rival: str = FASTEST) -> str:
    return "`{}`: {}".format(*suite.worst(label, rival))


def summary_table(results: Results) -> str:
    """A query that sortie did not answer is in no mean, and counts as behind."""

    def row(suite: Figures) -> list[str]:
        ratios, unanswered = suite.ratios(), suite.unanswered()
        theirs, ours, floor = (suite.mean(label, ratios) for label in (FASTEST, "sortie", FLOOR))
        behind = len(unanswered) + sum(ratio < 1 for ratio in ratios.values())
        on_gpu = sum(bool(suite.queries[name]["sortie"].on_gpu) for name in ratios)
        counts = [f"{behind} of {len(ratios) + len(unanswered)}", str(on_gpu)]
        means = [*map(duration, (theirs, ours, floor)), f"**{times(theirs / ours)}**"]
        return [suite.title, *means, times(ours / floor), *counts, worst_cell(suite)]

    header = ["Suite", "Fastest CPU engine, s", "sortie, s", "Floor, s", "Times as fast"]
    header += ["sortie / floor", "Queries behind", "Wholly on the GPU", "Worst query"]
    return table(header, (row(suite) for suite in suites_of(results) if suite.ratios()), (0, 8))


def queries_table(suite: Figures) -> str:
    def row(name: str, query: Query) -> list[str]:
        cells = [time_cell(query, label) for label in [*suite.labels, FLOOR]]
        ratio = times(ratios[name]) if name in ratios else "–"
        on_gpu = query["sortie"].on_gpu if "sortie" in query else None
        return [f"`{name}`", *cells, ratio, {True: "yes", False: "no", None: "–"}[on_gpu]]

    ratios, titles = suite.ratios(), [variant_of(label).title for label in suite.labels]
    header = ["Seconds", *titles, "Floor", "Fastest CPU / sortie", "Wholly on the GPU"]
    return table(header, (row(name, query) for name, query in suite.queries.items() if query))


def variants_table(results: Results) -> str:
    def row(suite: Figures, label: str, rival: str) -> list[str]:
        ratios = suite.ratios(label, rival)
        ours, theirs = suite.mean(label, ratios), suite.mean(rival, ratios)
        beside = f"The {FASTEST}" if rival == FASTEST else variant_of(rival).title
        names = [suite.title, variant_of(label).title, beside]
        figures = [str(len(ratios)), duration(ours), times(theirs / ours)]
        return [*names, *figures, worst_cell(suite, label, rival)]

    rows = (
        row(suite, label, rival)
        for suite in suites_of(results)
        for label in suite.labels
        if label != "sortie" and variant_of(label).is_ours
        for rival in RIVALS.get(label, ["sortie"])
        if suite.ratios(label, rival)
    )
    header = ["Suite", "Engine", "Beside", "Queries", "Seconds", "Times as fast", "Worst query"]
    return table(header, rows, (0, 1, 2, 6))


def estimates_table(results: Results) -> str:
    """Compares the cost model's times with whole queries, whose times include the planning."""

    def errors(pairs: list[tuple[float | None, float | None]]) -> list[str]:
        ratios = [expected / taken for expected, taken in pairs if expected and taken]
        if not ratios:
            return ["", ""]
        error = statistics.median(abs(ratio - 1) for ratio in ratios)
        return [f"{error:.0%}", times(statistics.median(ratios))]

    def row(suite: Figures, label: str) -> list[str]:
        ours = [query[label] for query in suite.queries.values() if label in query]
        cells = errors([(it.prediction, it.seconds) for it in ours])
        cells += errors([(it.estimate, it.seconds) for it in ours])
        profile = "default" if label == "sortie" else "calibrated"
        return [suite.title, profile, *cells] if any(cells) else []

    rows = (
        row(suite, label)
        for suite in suites_of(results)
        for label in suite.labels
        if label == "sortie" or "gpu.profile" in variant_of(label).options
    )
    header = ["Suite", "Profile", "Error of the prediction", "Prediction / time"]
    header += ["Error of the estimate", "Estimate / time"]
    return table(header, filter(None, rows), (0, 1))


def files_table(suite: Figures) -> str:
    rows = (
        [f"`{name}`", variant_of(label).title, f"{size / 1e6:,.0f}", f"{peak / 1e9:.1f}"]
        for name, query in suite.queries.items()
        for label in suite.labels
        if label in query
        if (size := query[label].result_bytes) and (peak := query[label].peak_memory)
    )
    return table(["Query", "Engine", "Files, MB", "Peak host memory, GB"], rows, (0, 1))


def setups_of(suite: Figures, results: Results, ours_only: bool = False) -> list[dict[str, str]]:
    used = {
        found.setup
        for query in suite.queries.values()
        for label, found in query.items()
        if variant_of(label).is_ours or not ours_only
    }
    return [results.setups[index] for index in sorted(used)]


def hardware_table(results: Results) -> str:
    """Each host has a row, with the suites that it ran."""
    setups: dict[str, dict[str, str]] = {}
    titles: dict[str, dict[str, None]] = {}
    for suite in suites_of(results):
        for setup in setups_of(suite, results):
            setups.setdefault(setup["host"], {}).update(setup)
            titles.setdefault(setup["host"], {})[suite.title] = None

    def row(host: str, setup: dict[str, str]) -> list[str]:
        libraries = (name for name in ["sortie", *PEERS] if name in setup)
        return [
            "; ".join(titles[host]),
            "{gpu}, driver {driver}".format_map(setup),
            "{cores} cores of {cpu}, {memory}".format_map(setup),
            ", ".join(f"{variant_of(name).title} {setup[name]}" for name in libraries),
        ]

    rows = (row(host, setup) for host, setup in setups.items())
    return table(["Suites", "GPU", "Host", "Versions"], rows, (0, 1, 2, 3))


def all_tables(results: Results) -> dict[str, str]:
    tables = {"hardware": hardware_table(results), "summary": summary_table(results)}
    tables |= {"variants": variants_table(results), "estimates": estimates_table(results)}
    for suite in suites_of(results):
        tables[suite.key] = queries_table(suite)
        tables[f"{suite.key}-files"] = files_table(suite)
    return {name: text for name, text in tables.items() if text}


def doubts(results: Results) -> list[str]:
    """Says what speaks against publishing these results."""
    found, builds = [], set()
    for suite in suites_of(results):
        builds |= {setup.get("build") for setup in setups_of(suite, results, ours_only=True)}
        if len({setup["host"] for setup in setups_of(suite, results)}) > 1:
            found.append(f"{suite.key} was timed on several hosts.")
        for label in (label for label in suite.labels if variant_of(label).is_ours):
            answered = {n: q for n, q in suite.queries.items() if label in q and q[label].seconds}
            verdicts = {name: is_right(query, label) for name, query in answered.items()}
            faults = {
                "a result that DIFFERS": [name for name in verdicts if verdicts[name] is False],
                "no reference": [name for name in verdicts if verdicts[name] is None],
                "no answer": [name for name in suite.unanswered(label) if name not in answered],
            }
            for fault, names in faults.items():
                if names:
                    found.append(f"{suite.key}, {label}: {fault} for {' '.join(names)}.")
    return found + (["Several builds of sortie were timed."] if len(builds) > 1 else [])


def marked(name: str, tables: dict[str, str]) -> str:
    if name not in tables:
        sys.exit(f"The results have no table {name}, but only {', '.join(tables)}.")
    return f"<!-- table: {name} -->\n\n{tables[name]}\n\n<!-- end -->"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("pages", type=Path, nargs="*", help="their marked tables are replaced")
    parser.add_argument("--chart", type=Path, metavar="SVG")
    arguments = parser.parse_args()
    results = Results.load(arguments.results)
    tables = all_tables(results)
    if not arguments.pages:
        print(*(marked(name, tables) for name in tables), sep="\n\n")
    for page in arguments.pages:
        page.write_text(MARKED.sub(lambda found: marked(found[1], tables), page.read_text()))
    if arguments.chart:
        arguments.chart.write_text(draw([suite for suite in suites_of(results) if suite.ratios()]))
    for doubt in doubts(results):
        print(doubt, file=sys.stderr)


if __name__ == "__main__":
    main()
