"""The tests need the installed package, and a GPU or `emulator/run`."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import sortie


@pytest.fixture
def con() -> sortie.Connection:
    """A sort, window or median that would run on the CPU is an error."""
    return sortie.connect({"gpu.placement": "require"})


@pytest.fixture
def rows() -> pa.Table:
    """`id` is distinct. The other columns have ties and nulls."""
    random, count = np.random.default_rng(1), 3000

    def with_nulls(values: object) -> pa.Array:
        return pa.array(values, mask=random.random(count) < 0.1)

    words = np.array(["", "é", "short", "longer than a view's twelve bytes"])
    return pa.table(
        {
            "id": random.permutation(count),
            "n": with_nulls(random.integers(-50, 50, count, dtype=np.int32)),
            "x": with_nulls(random.normal(size=count)),
            "s": with_nulls(random.choice(words, count)),
        }
    )


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
