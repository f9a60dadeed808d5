"""s3:// and https://. They need SeaweedFS's `weed` and the command line `sortie` on the path."""

import io
import os
import re
import ssl
import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sortie
import trustme
from deltalake import write_deltalake
from servers import LOOPBACK, Relay, SeaweedFS, Website, serving, worker

ROW_GROUPS, COLUMNS = 8, 4
TABLE = pa.table(
    {f"c{i}": np.random.default_rng(i).integers(0, 2**62, 24_000) for i in range(COLUMNS)}
)


def parquet(table: pa.Table) -> bytes:
    file = io.BytesIO()
    pq.write_table(table, file, row_group_size=len(TABLE) // ROW_GROUPS, use_dictionary=False)
    return file.getvalue()


def check_sort(con: sortie.Connection, table: str) -> None:
    result = con.sql(f"SELECT * FROM {table} ORDER BY c0")
    assert result.to_arrow() == TABLE.sort_by("c0")
    assert f"gpu_columns={COLUMNS}" in result.explain(analyze=True)


@pytest.fixture(scope="module")
def seaweed(tmp_path_factory: pytest.TempPathFactory) -> Iterator[SeaweedFS]:
    server = SeaweedFS(tmp_path_factory.mktemp("seaweed"))
    try:
        server.wait()
        server.put("t.parquet", parquet(TABLE))
        yield server
    finally:
        server.stop()


@pytest.fixture
def s3(seaweed: SeaweedFS, monkeypatch: pytest.MonkeyPatch) -> Iterator[Relay]:
    """With an endpoint and keys of their own, no test looks for credentials anywhere else."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    with serving(Relay(seaweed.ports["s3.port"])) as relay:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{LOOPBACK}:{relay.server_address[1]}")
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", seaweed.KEY)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", seaweed.SECRET)
        yield relay


@pytest.fixture
def site(monkeypatch: pytest.MonkeyPatch) -> Iterator[Website]:
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(LOOPBACK).configure_cert(tls)
    authority.cert_pem.write_to_path("authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", os.path.abspath("authority.pem"))
    monkeypatch.delenv("SSL_CERT_DIR", raising=False)
    with serving(Website(tls)) as server:
        server.files["/t.parquet"] = parquet(TABLE)
        yield server


def url(server: Website | Relay, name: str = "t.parquet") -> str:
    return f"'https://{LOOPBACK}:{server.server_address[1]}/{name}'"


def test_s3_has_files_folders_and_patterns(
    con: sortie.Connection, s3: Relay, seaweed: SeaweedFS
) -> None:
    for part in range(3):
        seaweed.put(f"hive/part={part}/0.parquet", parquet(TABLE[part * 8000 :][:8000]))
    seaweed.put("hive/_SUCCESS", b"{}")
    con.register("t", "s3://bucket/t.parquet")
    check_sort(con, "t")
    for name in ["hive", "hive/", "hive/*/?.parquet"]:
        check_sort(con, f"(SELECT * EXCLUDE (part) FROM 's3://bucket/{name}')")
    count = con.sql("SELECT count(*) FROM 's3://bucket/hive/' WHERE part > 0")
    assert count.to_polars().item() == 16_000


def test_the_command_line_writes_and_reads_s3(s3: Relay) -> None:
    sql = """SET gpu.placement = require;
        COPY (SELECT c0 FROM 's3://bucket/t.parquet' ORDER BY c0) TO 's3://bucket/a b.csv';
        SELECT * FROM 's3://bucket/a b.csv' ORDER BY c0 LIMIT 1"""
    out = subprocess.check_output(["sortie", "--format=csv", "-qc", sql], text=True)
    assert out.split() == ["count", str(len(TABLE)), "c0", str(min(TABLE["c0"].to_pylist()))]


def test_workers_read_and_write_s3_themselves(s3: Relay, seaweed: SeaweedFS) -> None:
    for part in range(2):
        seaweed.put(f"halves/part={part}/0.parquet", parquet(TABLE[part * 12_000 :][:12_000]))
    token = "sixteen-characters"
    with worker(token) as first, worker(token) as second:
        options = {
            "gpu.placement": "require",
            "cluster.spread": "always",
            "cluster.task_bytes": "1K",
        }
        con = sortie.connect(options, workers=[first, second], token=token)
        result = con.sql("SELECT * EXCLUDE (part) FROM 's3://bucket/halves/' ORDER BY c0")
        assert result.to_arrow() == TABLE.sort_by("c0")
        plan = result.explain(analyze=True)
        assert plan.count("GpuParquetExec") == 2 and "GpuSortExec" in plan, plan
        assert f"worker={first}" in plan and f"worker={second}" in plan

        rows = "SELECT * EXCLUDE (part) FROM 's3://bucket/halves/' ORDER BY c0"
        copy = f"COPY ({rows}) TO 's3://bucket/ranges/' STORED AS PARQUET OPTIONS (overwrite true)"
        for _ in range(2):
            plan = con.sql(f"EXPLAIN ANALYZE {copy}").fetchall()[0][1]
            assert len(re.findall("GpuWriteExec.*column_chunks_on_gpu=4", plan)) == 2, plan
        written = sortie.connect().sql("SELECT * FROM 's3://bucket/ranges/' ORDER BY c0")
        assert written.to_arrow() == TABLE.sort_by("c0")
    with pytest.raises(sortie.Error, match=f"{first}|{second}"):
        result.to_arrow()


def test_s3_says_what_is_missing_or_refused(s3: Relay, monkeypatch: pytest.MonkeyPatch) -> None:
    with pytest.raises(sortie.Error, match="no table or file 's3://bucket/none.parquet'"):
        sortie.connect().sql("SELECT * FROM 's3://bucket/none.parquet'")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "mistyped")
    for name in ["t.parquet", "hive/"]:
        with pytest.raises(sortie.Error, match="(?s)403.*AWS_ACCESS_KEY_ID") as error:
            sortie.connect().sql(f"SELECT * FROM 's3://bucket/{name}'")
        assert "mistyped" not in str(error.value)


def test_a_dropped_connection_is_taken_up_again(con: sortie.Connection, s3: Relay) -> None:
    con.register("t", "s3://bucket/t.parquet")
    s3.drops = 3
    check_sort(con, "t")
    assert s3.drops <= 0


def test_a_dropped_connection_that_cannot_be_resumed_is_an_error(
    con: sortie.Connection, site: Website
) -> None:
    site.has_tags = False  # Nothing would tell that the rest is of the same file.
    con.sql("SET datafusion.execution.parquet.metadata_size_hint = 20000")
    with serving(Relay(site.server_port)) as relay:
        con.sql(f"CREATE VIEW t AS SELECT * FROM {url(relay)}")
        relay.drops = 1000
        with pytest.raises(sortie.Error, match="cannot read column c. of t.parquet"):
            check_sort(con, "t")
        relay.drops = 0
        check_sort(con, "t")


def test_ranges_are_merged_and_asked_for_at_once(con: sortie.Connection, site: Website) -> None:
    result = con.sql(f"SELECT * FROM {url(site)} ORDER BY c0")
    site.ranges.clear()
    assert f"gpu_columns={COLUMNS}" in result.explain(analyze=True)
    assert len(site.ranges) <= ROW_GROUPS  # Not one for each column chunk.

    far_apart = TABLE.add_column(1, "wide", pa.array([os.urandom(400) for _ in range(len(TABLE))]))
    site.files["/wide.parquet"] = parquet(far_apart)
    result = con.sql(f"SELECT * EXCLUDE (wide) FROM {url(site, 'wide.parquet')} ORDER BY c0")
    site.ranges.clear()
    assert result.to_arrow() == TABLE.sort_by("c0")
    assert sum(map(len, site.ranges)) < 1.5 * TABLE.nbytes and site.most_at_once >= ROW_GROUPS / 2


@pytest.mark.parametrize("name", ["a%2Fb/t.parquet", "t.parquet?key=a%2Fb&v=2", "a//%7E.parquet"])
def test_a_url_is_read_as_given(con: sortie.Connection, site: Website, name: str) -> None:
    site.files = {f"/{name}": parquet(TABLE), "/t.csv?v=2": b"n\n1\n"}
    check_sort(con, url(site, name))
    assert con.sql(f"SELECT n FROM {url(site, 't.csv?v=2')}").to_polars().item() == 1


def test_a_tag_that_varies_is_no_change(con: sortie.Connection, site: Website) -> None:
    site.tag_varies = True
    check_sort(con, url(site))


def test_a_reply_may_take_over_half_a_minute(con: sortie.Connection, site: Website) -> None:
    site.files["/t.csv"], site.has_tags = b"n\n1\n2\n", False
    con.sql(f"CREATE EXTERNAL TABLE t (n INT) STORED AS CSV LOCATION {url(site, 't.csv')}")
    site.pause = 31
    assert con.sql("SELECT sum(n) FROM t").to_polars().item() == 3


def test_two_servers_do_not_share_what_is_known_of_a_path(site: Website) -> None:
    con = sortie.connect()
    with serving(Website(site.tls)) as other:
        for server, value in [(site, 1), (other, 2)]:
            server.files["/t.parquet"], server.has_tags = parquet(pa.table({"n": [value]})), False
            assert con.sql(f"SELECT max(n) FROM {url(server)}").to_polars().item() == value


def test_a_copy_to_s3_is_all_or_nothing(s3: Relay, seaweed: SeaweedFS) -> None:
    con = sortie.connect({"datafusion.execution.target_partitions": 1})
    rows = "SELECT value / 60000 AS k, repeat(md5(value::TEXT), 8) AS s, 1 / (value - {}) AS n"
    copy = f"""COPY ({rows} FROM range(120000)) TO 's3://bucket/out/' STORED AS CSV
        PARTITIONED BY (k) OPTIONS (overwrite true)"""
    con.sql(copy.format(-1))
    with pytest.raises(sortie.Error, match="Divide by zero"):
        con.sql(copy.format(119_999))
    assert not seaweed.names(".uploads")
    count = "SELECT count(*) FROM 's3://bucket/out/'"
    assert con.sql(count).to_polars().item() == 120_000
    con.sql(copy.format(-1).replace("120000", "10"))
    assert con.sql(count).to_polars().item() == 10


def test_a_delta_table_is_read_from_s3(con: sortie.Connection, s3: Relay, seaweed: SeaweedFS):
    write_deltalake("delta", TABLE[:10])
    write_deltalake("delta", TABLE, mode="overwrite")
    for file in filter(Path.is_file, Path("delta").rglob("*")):
        seaweed.put(str(file), file.read_bytes())
    check_sort(con, "'s3://bucket/delta'")


def test_https_says_what_is_wrong(con: sortie.Connection, site: Website) -> None:
    site.has_ranges = False
    for name, cause in [
        ("none.parquet", "no table or file"),
        ("t.parquet", "Range request not supported"),
    ]:
        with pytest.raises(sortie.Error, match=cause):
            con.sql(f"SELECT * FROM {url(site, name)}")
    trustme.CA().cert_pem.write_to_path("authority.pem")
    with pytest.raises(sortie.Error, match="certificate"):
        sortie.connect().sql(f"SELECT * FROM {url(site)}")
