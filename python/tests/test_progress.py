"""The line that shows how far a long statement has come."""

import io
import os
import pty
import re
import signal
import subprocess
import sys

import pytest
import sortie

ENDLESS = "SELECT sum(value % 7) FROM range(1000000000000000)"
LINE = r"\r(Running for|[\d,]+ rows read in) \d+ s *"


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


@pytest.fixture
def shown(monkeypatch):
    """Returns what a call writes to `stream` as standard error, with no delay before progress."""

    def run(call, stream):
        with monkeypatch.context() as patch:
            patch.setattr(sortie._progress, "_PATIENCE", 0)
            patch.setattr(sortie._progress, "_REDRAW", 0)
            patch.setattr(sys, "stderr", stream)
            call()
        return stream.getvalue()

    return run


@pytest.mark.parametrize(
    "call",
    [
        f"con.sql('{ENDLESS}').to_arrow()",
        f"con.sql('{ENDLESS}').write_parquet('a.parquet')",
        f"con.execute('{ENDLESS}').fetchone()",
        f"con.sql('CREATE TABLE t AS {ENDLESS}')",
    ],
)
def test_a_terminal_shows_a_line_until_ctrl_c(call):
    script = f"""if True:
        import signal, sortie
        signal.signal(signal.SIGINT, signal.default_int_handler)
        con = sortie.connect()
        try:
            {call}
        except KeyboardInterrupt:
            print(con.sql("SELECT 1").fetchall())
    """
    ours, theirs = pty.openpty()
    command = [sys.executable, "-c", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=theirs, text=True) as child:
        try:
            os.close(theirs)
            text = os.read(ours, 4096).decode()
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=60)[0] == "[(1,)]\n"
            text += os.read(ours, 4096).decode()
        finally:
            child.kill()
            os.close(ours)
    assert re.fullmatch(rf"({LINE})+\r +\r", text)


@pytest.mark.parametrize("stream", [Terminal, Notebook])
def test_the_line_counts_the_rows_that_are_read(con, shown, stream):
    screen = stream()

    def write(text):
        stream.write(screen, text)
        if re.search(r"\d,\d{3} rows read", text):
            raise KeyboardInterrupt

    screen.write = write
    with pytest.raises(KeyboardInterrupt):
        shown(con.sql(ENDLESS).to_arrow, screen)
    assert re.fullmatch(rf"({LINE})+\r +\r", screen.getvalue())


def test_progress_can_be_turned_off_and_stays_out_of_files(shown):
    con = sortie.connect(progress=False)

    def query():
        con.sql("SELECT 1").to_polars()
        con.execute("SELECT 1").fetchall()

    assert shown(query, Terminal()) == ""
    con.progress = True
    assert shown(query, io.StringIO()) == "" and shown(query, Terminal()) != ""
