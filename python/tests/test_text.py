"""CSV and JSON, as people and spreadsheets save them."""

import bz2
import csv
import gzip
import io
import json
import lzma
import random
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pytest
import sortie

from files import read, values, write

CSV = 'n,s\n2,"b, c"\n1,é\n'
ROWS = [{"n": 1, "s": "é"}, {"n": 2, "s": "b, c"}]
LINES = "\n".join(map(json.dumps, ROWS))
# More than two blocks, which are parsed apart.
LONG = ("1," + "x" * 997 + "\n") * 9000

LIKE_THE_CLEAN_FILE = {
    "t.csv": CSV,
    "excel.CSV": "\ufeff" + CSV.replace("\n", "\r\n"),
    "mac.csv": CSV.replace("\n", "\r"),
    "unicode.csv": CSV.encode("utf-16"),
    "t.tsv": "n\ts\n2\tb, c\n1\té",
    "tabs.csv": "n\ts\n2\tb, c\n1\té",
    "semicolons.csv": "n;s\n2;b, c\n1;é\n",
    "bars.csv": "n|s\n2|b, c\n1|é\n",
    "sep.csv": "sep=;\nn;s\n2;b, c\n1;é\n",
    "title.csv": "Sales\n" + CSV,
    "sheet.csv": "Sales,\n,\n" + CSV,
    "spaces.csv": 'n, s\n2, "b, c"\n1, é\n',
    "names.csv": CSV.replace("n,s", "n ,s "),
    "gaps.csv": '\nn,s\n\n2,"b, c"\n   \n1,é\n\n\n',
    "trailing.csv": 'n,s,\n2,"b, c",\n1,é,\n',
    "quoted.csv": '"n","s"\n"2","b, c"\n"1","é"',
    "t.csv.gz": gzip.compress(CSV.encode()),
    "t.csv.bz2": bz2.compress(CSV.encode()),
    "t.csv.zst": pa.compress(CSV.encode(), "zstd", asbytes=True),
    "t.jsonl": LINES,
    "mark.json": "\ufeff" + LINES.replace("\n", "\r\n \r\n"),
    "unicode.json": LINES.encode("utf-16"),
    "t.ndjson.xz": lzma.compress(LINES.encode()),
    "array.json": json.dumps(ROWS, indent=2),
    "indented.json": "\n".join(json.dumps(row, indent=2) for row in ROWS),
}


@pytest.mark.parametrize("name", LIKE_THE_CLEAN_FILE)
def test_an_unambiguous_file_reads_like_a_clean_one(con: sortie.Connection, name: str) -> None:
    write(name, LIKE_THE_CLEAN_FILE[name])
    assert read(con, f"'{name}'") == ROWS


def test_each_file_has_its_own_dialect_and_header(con: sortie.Connection) -> None:
    write("d/a.csv", "n,s\n1,é\n")
    write("d/b.csv.gz", gzip.compress(b"S;n\nb, c;2\n"))
    assert read(con, "'d/'") == ROWS


@pytest.mark.parametrize(
    ("contents", "option", "value", "expected"),
    [
        ("n;s, t\n1;2,5\n", "delimiter", ";", [{"n": 1, "s, t": "2,5"}]),
        ("2,b\n2,b\n", "has_header", "false", [{"column_1": 2, "column_2": "b"}] * 2),
        ("n,s\n1\n2,b\n", "truncated_rows", "true", [{"n": 1, "s": None}, {"n": 2, "s": "b"}]),
        ("Sales\ns,t\na,b\n", "skip_rows", "1", [{"s": "a", "t": "b"}]),
        (CSV.encode("latin-1"), "encoding", "windows-1252", ROWS),
    ],
)
def test_the_option_that_an_error_names_reads_the_file(
    con: sortie.Connection, contents: str, option: str, value: str, expected: Any
) -> None:
    write("t.csv", contents)
    table = "CREATE EXTERNAL TABLE t STORED AS CSV LOCATION 't.csv'"
    for sql in ["SELECT * FROM 't.csv'", table]:
        with pytest.raises(sortie.Error) as error:
            con.sql(sql)
        assert f"OPTIONS ({option} '{value}')" in str(error.value)
    con.sql(f"{table} OPTIONS ({option} '{value}')")
    con.register("u", "t.csv", **{option: value})
    assert read(con, "t") == read(con, "u") == expected


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["1", "0.5"], [1.0, 0.5]),
        (["1", "02134"], ["1", "02134"]),
        (["1", "", "3"], [1, None, 3]),
        ([str(2**64 - 1), "0"], [2**64 - 1, 0]),
        ([str(2**64 - 1), "-1"], [Decimal(2**64 - 1), Decimal(-1)]),
        ([str(2**53 + 1), "0.5"], [str(2**53 + 1), "0.5"]),
        ([str(10**30), "1"], [str(10**30), "1"]),
        (["TRUE", "false"], [True, False]),
        (["2024-02-29", "9999-12-31"], [date(2024, 2, 29), date(9999, 12, 31)]),
        (["2024-02-29", "2023-02-29"], ["2024-02-29", "2023-02-29"]),
        (["2024-01-02", "2024-01-02T03:00:00+01:00"], [datetime(2024, 1, 2, h) for h in [0, 2]]),
        (["a;b", "c;d"], ["a;b", "c;d"]),
        (["red;blue", "1;2"], ["red;blue", "1;2"]),
    ],
)
def test_a_type_loses_no_value(con: sortie.Connection, texts: list[str], expected: Any) -> None:
    write("t.csv", "\n".join(["x", *texts, ""]))
    assert list(map(repr, values(con, "SELECT x FROM 't.csv'"))) == list(map(repr, expected))


def test_json_keeps_its_numbers_and_the_order_of_its_keys(con: sortie.Connection) -> None:
    rows = [{"z": 2**64 - 1, "m": 1, "a": 10**30}, {"z": 2**64 - 2, "m": 2.75, "a": 10**30 + 1}]
    write("t.json", json.dumps(rows))
    found = con.sql("SELECT * FROM 't.json'").to_arrow()
    assert found.column_names == ["z", "m", "a"]
    assert found.to_pylist() == [row | {"a": str(row["a"])} for row in rows]
    con.sql("CREATE EXTERNAL TABLE t (m BIGINT) STORED AS JSON LOCATION 't.json'")
    with pytest.raises(sortie.Error, match="column m"):
        values(con, "SELECT m FROM t")


def test_the_options_for_null_are_honoured(con: sortie.Connection) -> None:
    write("t.csv", "n,s\n1,a\nNA,b\n3,c\n")
    for option in [{"null_value": "NA"}, {"null_regex": "^N/?A$"}]:
        con.register("t", "t.csv", **option)
        assert values(con, "SELECT n FROM t") == [1, None, 3]


def test_a_note_says_why_numbers_are_text(
    con: sortie.Connection, caplog: pytest.LogCaptureFixture
) -> None:
    write("t.csv", "n,s\n9,a\nn/a,b\n10,3\n")
    assert values(con, "SELECT n FROM 't.csv' ORDER BY n") == ["10", "9", "n/a"]
    assert caplog.messages == ['the CSV column "n" is text, since "n/a" is no number or ISO date']


def test_nothing_depends_on_where_an_oddity_lies(con: sortie.Connection) -> None:
    con.sql("SET datafusion.execution.target_partitions = 16")
    con.sql("SET datafusion.optimizer.repartition_file_min_size = 1")
    write("t.csv", f'n,s\n{LONG}02134,"' + "5,b\n" * 2_000_000 + '"\n')
    assert values(con, "SELECT n || length(s) FROM 't.csv' WHERE n <> '1'") == ["021348000000"]
    for stray, cause in [('2,"a\n3,b\n', "never closed"), ('2,"a\n3,"b\n', "not closed at")]:
        write("t.csv", f"n,s\n{LONG}{stray}")
        with pytest.raises(sortie.Error, match=f"quote on line 9002 is {cause}"):
            read(con, "'t.csv'")


@pytest.mark.parametrize("seed", range(8))
def test_random_files_read_as_python_wrote_them(con: sortie.Connection, seed: int) -> None:
    draw = random.Random(seed)
    scale = 20_000 if seed < 2 else 1  # Records then cross the ends of blocks.
    letters = ["a", "é", " ", ",", ";", "\t", '"', "\n", "\r\n", "\\", "{", "}", "[", "]"]
    texts = ["".join(draw.choices(letters, k=draw.randrange(9))) * scale + "x" for _ in range(60)]
    rows = [{"n": n, "s": text} for n, text in enumerate(texts)]
    file = io.StringIO()
    dialect = {"delimiter": ",;\t"[seed % 3], "lineterminator": draw.choice(["\n", "\r\n"])}
    writer = csv.DictWriter(file, ["n", "s"], **dialect)
    writer.writeheader()
    writer.writerows(rows)
    write("t.csv", file.getvalue())
    write("t.json", json.dumps(rows, indent=draw.choice([None, 1])))
    for name in ["t.csv", "t.json"]:
        assert con.sql(f"SELECT * FROM '{name}'").to_arrow().to_pylist() == rows


def test_a_quote_within_a_value_is_part_of_it(con: sortie.Connection) -> None:
    write("t.csv", 'n,s\n1, "Bob" said\n2, "\n3,5" nail\n')
    assert values(con, "SELECT s FROM 't.csv'") == [' "Bob" said', ' "', '5" nail']


def test_declared_columns_are_found_by_position(con: sortie.Connection) -> None:
    write("t.csv", "a,b\n1,2.50\nx,3\n")
    con.sql("CREATE EXTERNAL TABLE t (n INT, d DECIMAL(4, 2)) STORED AS CSV LOCATION 't.csv'")
    assert values(con, "SELECT d FROM t") == [Decimal("2.50"), Decimal(3)]
    with pytest.raises(sortie.Error, match='t.csv.*line 3, "x" does not fit the column n'):
        values(con, "SELECT n FROM t")


@pytest.mark.parametrize(
    ("name", "contents", "cause"),
    [
        ("t.csv", CSV.encode("utf-16-le"), "not UTF-8"),
        ("t.csv", "n,s\n1,a\n2,b,c\n", "line 3 has 3 field"),
        ("t.csv", "name\nAlice\nSmith, John\nBob,3\n", "line 3 has 2 field"),
        ("t.csv", "n,n\na,b\n", 'two columns are named "n"'),
        ("t.csv", "n,,\na,b,c\n", "several columns have no name"),
        ("t.csv", "\n\n", "no rows"),
        ("t.csv.gz", CSV, "cannot read 't.csv.gz'"),
        ("t.json", json.dumps(ROWS)[:-1], "does not end"),
        ("t.json", "[1, 2]", "to be an object"),
        ("t.json", '{"n": 1}\n{"n": NaN}', "on line 2"),
        ("t.json", '{"n": 1}\n{"n": [1]}', '"n" holds a single value at first, but an array on'),
        ("t.json", json.dumps(dict.fromkeys(range(10_001))), "over 10000 different keys"),
        ("t.json", '{"n": ' + "[" * 9999 + "}", "recursion limit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_unreadable_file_gets_its_cause(
    con: sortie.Connection, name: str, contents: Any, cause: str
) -> None:
    write(name, contents)
    with pytest.raises(sortie.Error, match=cause):
        read(con, f"'{name}'")
