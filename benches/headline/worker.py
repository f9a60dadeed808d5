"""Keeps an engine warm in a process of its own, which can be stopped in the middle of a query."""

import functools
import multiprocessing
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeVar

import machine
import pyarrow as pa
from check import Digest, digest
from engines import LIBRARIES, Engine, copy_statement
from variants import Variant

Answer = TypeVar("Answer")

# No step that is not a query, such as loading a table, may take more seconds than this.
LONGEST_STEP = 300.0


class EngineError(Exception):
    pass


class Runner:
    """Lives in the worker's process, and holds the engine and its last result."""

    def __init__(self, variant: Variant) -> None:
        self.variant = variant
        self.tables: set[str] = set()
        self.result: pa.Table | None = None

    @functools.cached_property
    def engine(self) -> Engine:
        return LIBRARIES[self.variant.library](self.variant)

    def start(self) -> None:
        """A warm process has opened the GPU, even if its queries are too small to pay for that."""
        LIBRARIES[self.variant.library].import_packages()
        if self.variant.is_cold:
            return
        self.engine.read("SELECT 1")
        if self.variant.uses_gpu:
            import sortie

            sort = "SELECT * FROM range(1000) ORDER BY -value"
            sortie.connect({"gpu.placement": "require"}).sql(sort).to_arrow()

    def register(self, tables: dict[str, Path]) -> None:
        for name in sorted(tables.keys() - self.tables):
            self.engine.register(name, tables[name])
            self.tables.add(name)

    def run(self, sql: str, tables: dict[str, Path], target: Path | None) -> float:
        """Returns the seconds, which include registering any table that is still unknown."""
        self.result = None  # Freeing the last result is no part of this run.
        started = time.perf_counter()
        self.register(tables)
        if target:
            self.engine.write(sql, target)
        else:
            self.result = self.engine.read(sql)
        return time.perf_counter() - started

    def shape(self) -> tuple[int, int, int]:
        """The last result's rows, columns and bytes."""
        assert self.result is not None
        return self.result.num_rows, self.result.num_columns, self.result.nbytes

    def digest(self, sql: str) -> Digest:
        return digest(self.result, sql)

    def analyze(self, sql: str, target: Path | None) -> str:
        self.result = None
        return self.engine.analyze(copy_statement(sql, target) if target else sql)

    def reset_peak_memory(self) -> None:
        """sortie first gives back the memory that it has kept from earlier queries."""
        if self.variant.is_ours and not self.variant.is_cold:
            import sortie

            sortie.release_memory()
        machine.reset_peak_memory()

    def peak_memory(self) -> int:
        return machine.peak_memory()


def serve(variant: Variant, pipe: Connection) -> None:
    runner = Runner(variant)
    while True:
        try:
            method, arguments = pipe.recv()
        except EOFError:
            return
        try:
            pipe.send(method(runner, *arguments))
        except BaseException as error:  # A panic in a library's Rust is no Exception.
            pipe.send(EngineError(" ".join(f"{type(error).__name__}: {error}".split())))


class Worker:
    """Starts its process at the first call, and again at the first call after a stop."""

    def __init__(self, variant: Variant) -> None:
        self.variant = variant
        self.process: multiprocessing.process.BaseProcess | None = None
        self.is_fresh = True
        """Whether the process has yet to time a query."""

    def start(self) -> None:
        if self.process:
            return
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(self.variant, theirs), daemon=True)
        self.process.start()
        theirs.close()
        self.call(Runner.start)

    def call(
        self, method: Callable[..., Answer], *arguments: Any, timeout: float = LONGEST_STEP
    ) -> Answer:
        """Calls a method of the Runner. Past the timeout, stops it and raises TimeoutError."""
        self.start()
        try:
            self.pipe.send((method, arguments))
            is_late = not self.pipe.poll(timeout)
            answer: Answer | EngineError | None = None if is_late else self.pipe.recv()
        except (EOFError, ConnectionError):
            self.stop()
            raise EngineError("its process died") from None
        if is_late:
            self.stop()
            raise TimeoutError(timeout)
        if isinstance(answer, EngineError):
            raise answer
        return answer  # type: ignore[return-value]

    def stop(self) -> None:
        """Waits until the process has given back its memory, so that no later run pays for that."""
        if self.process:
            self.process.kill()
            self.process.join()
            self.pipe.close()
        self.process, self.is_fresh = None, True
