"""Signals, the GIL, fork and exit, each in a process of its own."""

import os
import signal
import subprocess
import sys
import textwrap
import time

import pytest
import sortie

START = """
import sortie
con = sortie.connect({"gpu.placement": "always"})
sort = con.sql("SELECT value FROM range(1000) ORDER BY -value")
silent = con.sql("SELECT sum(value % 7) FROM range(1000000000000)")
chatty = con.sql("SELECT value FROM range(1000000000000) WHERE value % 10 = 0")
"""


def command(script: str) -> list[str]:
    return [sys.executable, "-u", "-c", START + textwrap.dedent(script)]


def run(script: str, **environment: str) -> tuple[str, str]:
    done = subprocess.run(
        command(script), capture_output=True, text=True, timeout=120, env=os.environ | environment
    )
    assert done.returncode == 0, done.stderr
    return done.stdout, done.stderr


@pytest.mark.parametrize(
    "call",
    [
        "silent.to_arrow()",
        "chatty.to_polars()",
        "repr(silent)",
        "pyarrow.table(silent)",
        "con.register('t', chatty)",
        "con.sql('CREATE TABLE t AS SELECT sum(value % 7) FROM range(1000000000000)')",
    ],
)
def test_ctrl_c_cancels_the_query_and_leaves_the_connection(call: str) -> None:
    script = f"""
        import polars, pyarrow, signal, time
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            try:
                print("started")
                {call}
            finally:
                time.sleep(0)  # Another consumer raises its own error first.
        except KeyboardInterrupt:
            time.sleep(1)
            before = time.process_time()
            time.sleep(0.5)
            print("idle" if time.process_time() - before < 0.05 else "busy")
            print(sort.to_polars()["value"][0])
    """
    with subprocess.Popen(command(script), stdout=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout and child.stdout.readline() == "started\n"
            time.sleep(0.5)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=60)[0] == "idle\n999\n"
        finally:
            child.kill()


def test_python_goes_on_and_exits_while_queries_run_and_results_live() -> None:
    script = """
        import polars, pyarrow, threading, time
        kept = sort.to_arrow(), sort.to_polars()
        reader = pyarrow.RecordBatchReader.from_stream(chatty)
        reader.read_next_batch()
        for call in [silent.to_polars, silent.__repr__]:
            threading.Thread(target=call, daemon=True).start()
        time.sleep(0.5)
        print("went on")
    """
    assert run(script) == ("went on\n", "")


def test_a_forked_child_is_told_and_does_not_hang() -> None:
    script = """
        import os
        sort.explain(analyze=True)
        if os.fork() == 0:
            try:
                repr(sort)
            except sortie.Error as error:
                print(error)
            os._exit(0)
        os.wait()
        print("999" in repr(sort))
    """
    child, parent = run(script)[0].splitlines()
    assert "fork" in child and "spawn" in child and parent == "True"


def test_a_forked_child_can_read_earlier_results() -> None:
    script = """
        import os
        table = sort.to_arrow()
        if os.fork() == 0:
            os._exit(table["value"].to_pylist() != list(range(999, -1, -1)))
        print(os.wait()[1], sort.to_arrow() == table)
    """
    assert run(script)[0] == "0 True\n"


def test_a_copy_that_ctrl_c_ends_leaves_no_file() -> None:
    script = """
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        con.sql("SET datafusion.execution.objectstore_writer_buffer_size = 1000")
        con.sql("COPY (SELECT * FROM range(1000000000000)) TO 'out.csv'")
    """
    with subprocess.Popen(command(script), stderr=subprocess.PIPE, text=True) as child:
        try:
            while child.poll() is None and not os.listdir():
                time.sleep(0.01)
            child.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in child.communicate(timeout=60)[1] and not os.listdir()
        finally:
            child.kill()


def test_polars_needs_no_pyarrow() -> None:
    script = """
        import sys
        assert not {"pyarrow", "polars", "pandas", "numpy"} & set(sys.modules)
        sys.modules["pyarrow"] = None
        con.register("t", sort.to_polars())
        print(con.sql("SELECT min(value) FROM t").to_polars().item())
    """
    assert run(script)[0] == "0\n"


def test_without_a_gpu_the_cpu_answers_and_the_log_says_why_once() -> None:
    script = "print(sort.to_polars()['value'][0], sort.to_arrow().num_rows)"
    # These hide the emulator, and the real devices.
    out, err = run(script, LD_LIBRARY_PATH="", CUDA_VISIBLE_DEVICES="")
    assert out == "999 1000\n" and err.count("no usable GPU") == 1


def test_the_cpu_joins_in_small_batches_until_a_gpu_is_needed() -> None:
    script = """
        def largest(con, sql):
            return max(batch.num_rows for batch in con.sql(sql).to_arrow().to_batches())

        join = "SELECT a.value FROM range(100000) a JOIN range(100000) b USING (value)"
        cpu = {"gpu.placement": "never", "datafusion.execution.target_partitions": 1}
        con = sortie.connect(cpu)
        chosen = sortie.connect(cpu | {"datafusion.execution.batch_size": 20000})
        print(largest(con, join), largest(con, "SELECT * FROM range(100000)"))
        print(largest(chosen, join))
        sortie.devices()
        print(largest(con, join))
    """
    assert run(script)[0].split() == ["8192", "65536", "20000", "65536"]


def test_requiring_a_gpu_that_is_not_there_is_an_operational_error() -> None:
    script = """
        try:
            strict = sortie.connect({"gpu.placement": "require"})
            strict.sql("SELECT * FROM range(9) ORDER BY -value").to_arrow()
        except sortie.OperationalError as error:
            print(error)
    """
    assert "no usable GPU" in run(script, LD_LIBRARY_PATH="", CUDA_VISIBLE_DEVICES="")[0]


def test_the_devices_are_listed_or_an_error_says_why_there_is_none() -> None:
    first = sortie.devices()[0]
    assert (first.number, first.objection) == (0, None) and first.model and first.memory > 1 << 20
    script = """
        try:
            sortie.devices()
        except sortie.OperationalError as error:
            print(error)
    """
    assert "no usable GPU" in run(script, LD_LIBRARY_PATH="", CUDA_VISIBLE_DEVICES="")[0]


def test_calibration_saves_a_profile_that_queries_accept(tmp_path) -> None:
    script = """
        profile = sortie.calibrate()
        print(profile, flush=True)
        con.sql(f"SET gpu.profile = '{profile}'")
        assert sort.to_arrow()["value"][0].as_py() == 999
        try:
            sortie.calibrate(device=99)
        except sortie.OperationalError as error:
            print(error)
    """
    saved, refusal = run(script, XDG_CACHE_HOME=str(tmp_path))[0].splitlines()
    assert [str(file) for file in (tmp_path / "sortie").iterdir()] == [saved]
    assert "99" in refusal


def test_results_and_the_connection_outlast_a_release_of_memory(con) -> None:
    sort = con.sql("SELECT value FROM range(100000) ORDER BY -value")
    earlier = sort.to_arrow()
    sortie.release_memory()
    assert earlier["value"].to_pylist() == list(reversed(range(100000)))
    assert sort.to_arrow() == earlier
