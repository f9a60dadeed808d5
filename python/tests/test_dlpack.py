"""Results that stay on the device, as a consumer of DLPack sees them."""

import ctypes
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sortie
from dlpack import Tensor, call, driver, is_emulated, new_stream

TYPES = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]
COUNTDOWN = "SELECT value AS n FROM range(1000) ORDER BY -value"


def values_of(column: sortie.DeviceColumn) -> np.ndarray:
    tensor = Tensor(column.__dlpack__(max_version=(1, 0)))
    values = tensor.read()
    tensor.delete()
    return values


def allocated_bytes() -> int:
    count = driver().emulator_allocated_bytes
    count.restype = ctypes.c_size_t
    return count()


def eventually(condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()


@pytest.mark.parametrize("placement", ["require", "never"])
def test_every_numeric_type(placement: str) -> None:
    random, con = np.random.default_rng(1), sortie.connect({"gpu.placement": placement})
    arrays = {kind: random.integers(-100, 100, 777).astype(kind) for kind in TYPES}
    arrays["id"] = random.permutation(777)
    con.register("t", pa.table(arrays).slice(5))
    result = con.sql("SELECT * FROM t ORDER BY id")
    assert ("GpuSortExec" in result.explain()) == (placement == "require")
    columns, order = result.to_device(), np.argsort(arrays["id"][5:])
    assert list(columns) == list(arrays)
    for name, column in columns.items():
        assert (len(column), column.__dlpack_device__()) == (772, (2, 0))
        np.testing.assert_array_equal(values_of(column), arrays[name][5:][order], strict=True)
    assert repr(columns["f4"]) == "<DeviceColumn 'f4': 772 of Float32 on GPU 0>"


@pytest.mark.parametrize(
    "options", [{}, {"gpu.memory_limit": "1M"}, {"gpu.cache_limit": "8M"}, {"gpu.devices": "0,0"}]
)
@pytest.mark.parametrize(
    "query",
    [
        "SELECT id, n, x * 2 AS y FROM t WHERE n > 0 AND x IS NOT NULL",
        "SELECT id, coalesce(x, 0) AS x FROM t ORDER BY id DESC",
        "SELECT id, coalesce(n, 0) AS n FROM t ORDER BY id LIMIT 45 OFFSET 7",
        "SELECT min(id) AS id, count(x) AS c FROM t GROUP BY n",
        "SELECT id, rank() OVER (PARTITION BY s ORDER BY id)::BIGINT AS r FROM t",
        "SELECT a.id, b.id AS j FROM t a JOIN t b ON a.n = b.id",
    ],
)
def test_queries_agree_with_duckdb(rows: pa.Table, query: str, options: dict[str, str]) -> None:
    pq.write_table(rows, "t.parquet", row_group_size=500)
    con = sortie.connect({"gpu.placement": "require", "gpu.chunk_rows": 700, **options})
    con.register("t", "t.parquet")
    expected = duckdb.sql(f"WITH t AS (FROM 't.parquet') {query}").fetchnumpy()
    found = {name: values_of(column) for name, column in con.sql(query).to_device().items()}
    if "FROM t ORDER BY" not in query:
        found, expected = (
            {name: values[np.argsort(it["id"])] for name, values in it.items()}
            for it in (found, expected)
        )
    assert list(found) == list(expected) and len(found["id"]) > 0
    for name, values in found.items():
        np.testing.assert_array_equal(values, expected[name])
    sortie.release_memory()


def test_an_empty_result(con: sortie.Connection) -> None:
    column = con.sql("SELECT value AS n FROM range(9) WHERE value > 9 ORDER BY -n").to_device()["n"]
    tensor = Tensor(column.__dlpack__())
    assert (len(column), tensor.fields.data, tensor.read().dtype) == (0, None, np.int64)
    tensor.delete()


@pytest.mark.parametrize("placement", ["require", "never"])
@pytest.mark.parametrize(
    ("columns", "error", "words"),
    [
        ("id, x", sortie.DataError, "'x' has nulls.*coalesce"),
        ("nullif(id, 2999) AS last", sortie.DataError, "'last' has nulls"),
        ("id, s", sortie.NotSupportedError, "'s' is of type Utf8.*Cast it"),
        ("id > 1 AS b", sortie.NotSupportedError, "'b' is of type Boolean"),
        ("id::DECIMAL(9, 2) AS d", sortie.NotSupportedError, "'d' is of type Decimal"),
        ("t.id, u.id FROM (SELECT 1 AS id) u, t --", sortie.ProgrammingError, "two columns"),
    ],
)
def test_what_cannot_stay_is_an_error(
    rows: pa.Table, placement: str, columns: str, error: type[Exception], words: str
) -> None:
    con = sortie.connect({"gpu.placement": placement})
    con.register("t", rows)
    with pytest.raises(error, match=words):
        con.sql(f"SELECT {columns} FROM t ORDER BY id").to_device()


def test_the_keywords_of_the_protocol(con: sortie.Connection) -> None:
    column, expected = con.sql(COUNTDOWN).to_device()["n"], list(range(999, -1, -1))
    shared = Tensor(column.__dlpack__())
    assert (shared.name, shared.read().tolist()) == (b"dltensor", expected)
    for stream in [None, -1, 1, 2, new_stream().value]:
        for copy in [None, False, True]:
            capsule = column.__dlpack__(
                stream=stream, max_version=(1, 3), dl_device=(2, 0), copy=copy
            )
            tensor = Tensor(capsule)
            assert (tensor.name, list(tensor.managed.version)) == (b"dltensor_versioned", [1, 0])
            assert tensor.managed.flags == (2 if copy else 0)
            assert (tensor.fields.data != shared.fields.data) == bool(copy)
            assert tensor.read().tolist() == expected
            tensor.delete()
    shared.delete()
    assert '"dltensor"' in repr(column.__dlpack__(max_version=(0, 8)))
    for stream in [0, -2]:
        with pytest.raises(ValueError, match="stream must be"):
            column.__dlpack__(stream=stream)
    for device in [(1, 0), (2, 1)]:
        with pytest.raises(BufferError, match="is on GPU 0"):
            column.__dlpack__(dl_device=device)


def test_the_memory_lasts_until_its_last_user_is_done(con: sortie.Connection) -> None:
    if not is_emulated():
        pytest.skip("only the emulator tells what is allocated")
    sortie.release_memory()
    assert eventually(lambda: allocated_bytes() == 0)
    column = con.sql(COUNTDOWN).to_device()["n"]
    unused, tensor = column.__dlpack__(), Tensor(column.__dlpack__(max_version=(1, 0)))
    con.close()
    del column, unused
    sortie.release_memory()
    assert eventually(lambda: allocated_bytes() == 8000)

    # The emulator runs a stream's work only once something waits for it.
    values = tensor.queue_read(stream := new_stream())
    assert not values.any()
    tensor.delete()
    assert (values.tolist(), allocated_bytes()) == (list(range(999, -1, -1)), 0)
    call("cuStreamDestroy_v2", stream)


def test_a_result_that_does_not_fit_is_an_error() -> None:
    con = sortie.connect({"gpu.placement": "never", "gpu.memory_limit": "4K"})
    with pytest.raises(sortie.OperationalError, match="the memory limit is 4.0 KiB"):
        con.sql(COUNTDOWN).to_device()


@pytest.mark.parametrize(("gpus", "words"), [("0", "no usable GPU"), ("3", "(2, 2) [0, 1, 2]")])
def test_other_machines(gpus: str, words: str) -> None:
    if not is_emulated():
        pytest.skip("only the emulator has other machines")
    script = """if True:
        import sortie, test_dlpack
        con = sortie.connect({"gpu.placement": "always", "gpu.devices": "2,1,0"})
        query = "SELECT value AS n FROM range(30000) ORDER BY n % 30001"
        column = con.sql(query).to_device()["n"]
        values = test_dlpack.values_of(column).tolist()
        assert values == list(range(30000))
        print(column.__dlpack_device__(), values[:3])
    """
    run = subprocess.run(
        [sys.executable, "-B", "-c", script],
        cwd=Path(__file__).parent,
        env={**os.environ, "EMULATED_GPUS": gpus},
        capture_output=True,
        text=True,
    )
    assert words in run.stdout + run.stderr


@pytest.mark.parametrize("name", ["torch", "cupy"])
def test_pytorch_and_cupy(con: sortie.Connection, name: str) -> None:
    if is_emulated():
        pytest.skip("their kernels need a real GPU")
    library = pytest.importorskip(name)
    column = con.sql(COUNTDOWN).to_device()["n"]
    first, second = library.from_dlpack(column), library.from_dlpack(column)
    del column
    assert "cuda" in str(first.device).lower()
    first += 1
    del first
    assert second.tolist() == list(range(1000, 0, -1))
