"""Searches for as long as asked: `python -m random_queries FIRST_SEED SEEDS` in python/tests."""

import argparse
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from .search import search


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first_seed", type=int)
    parser.add_argument("seeds", type=int, help="each has tables of its own")
    parser.add_argument("--queries", type=int, default=100, help="for each seed")
    arguments = parser.parse_args()
    counts: Counter[str] = Counter()
    for seed in range(arguments.first_seed, arguments.first_seed + arguments.seeds):
        with TemporaryDirectory() as folder:
            findings = search(seed, arguments.queries, Path(folder))
        counts += findings.counts + Counter(faults=len(findings.faults))
        print(*findings.faults, f"After seed {seed}: {dict(counts)}", sep="\n\n", flush=True)
    sys.exit(counts["faults"] > 0)


if __name__ == "__main__":
    main()
