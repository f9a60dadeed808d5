"""A short run of the search. `python -m random_queries` makes a long one."""

from pathlib import Path

import pytest
from random_queries.search import search

QUERIES = 40


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_every_session_gives_duckdbs_answer(seed: int, tmp_path: Path) -> None:
    findings = search(seed, QUERIES, tmp_path)
    assert not findings.faults, "\n\n".join(findings.faults)
    assert findings.counts["compared with DuckDB"] >= 0.8 * QUERIES
    assert findings.counts["on the GPU"] >= 0.6 * QUERIES
