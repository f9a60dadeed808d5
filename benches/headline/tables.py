"""Describes the tables of unseen.sql and cliffs.sql, as DuckDB's expressions of a row's `id`.

A `share` of 1 gives the tables their full size.
"""

import itertools
from dataclasses import dataclass

# Each of these draws a value from a number and a seed, so the tables are the same every time.
MACROS = """
    CREATE MACRO uniform(n, seed, size) AS CAST(hash(n * 1024 + seed) % size AS BIGINT);
    CREATE MACRO fraction(n, seed) AS uniform(n, seed, 1000000000) / 1e9;
    CREATE MACRO chance(n, seed, odds) AS fraction(n, seed) < odds;
    -- The odds of each value from 1 to size are about one over that value.
    CREATE MACRO zipf(n, seed, size) AS CAST(floor(pow(size + 1, fraction(n, seed))) AS BIGINT);
    CREATE MACRO skewed(n, seed, items) AS items[zipf(n, seed, len(items))];
    CREATE MACRO uuid_of(n) AS CAST(CAST(md5(CAST(n AS VARCHAR)) AS UUID) AS VARCHAR);
"""


@dataclass(frozen=True)
class Table:
    rows: int
    columns: str
    files: int = 1
    writer: str = "pyarrow"
    """The writer is `pyarrow`, which compresses with Snappy, or `duckdb`, with Zstandard."""


def web_logs(share: float) -> dict[str, Table]:
    """Four weeks of requests lie in a file a day. A few users and pages have most of them."""
    rows, users = int(20e6 * share), int(2e6 * share)
    systems = [
        "Windows NT 10.0; Win64; x64",
        "Linux; Android 14; Pixel 8",
        "iPhone; CPU iPhone OS 17_5 like Mac OS X",
        "Macintosh; Intel Mac OS X 10_15_7",
    ]
    webkit = "AppleWebKit/537.36 (KHTML, like Gecko)"
    browsers = [f"{webkit} Chrome/", f"{webkit} Version/", "Gecko/20100101 Firefox/"]
    browsers += [f"{webkit} Chrome/126.0.0.0 Safari/537.36 Edg/", "(compatible) ExampleBot/"]
    sections = ["products", "search", "blog/articles", "account/orders", "static/images/thumbnails"]
    countries = "US IN DE BR GB FR JP CA MX ES IT PL NL SE KR AU".split()
    client = f"zipf(id, 1, {users})"
    columns = f"""
        id AS request_id,
        TIMESTAMP '2024-03-01'
            + to_milliseconds(id * {28 * 86_400_000} // {rows} + uniform(id, 2, 900)) AS ts,
        concat_ws('.', 10, {", ".join(f"uniform({client}, {n}, 256)" for n in (3, 4, 5))}) AS ip,
        if(chance(id, 6, 0.6), {client}, NULL) AS user_id,
        skewed(id, 7, ['GET', 'GET', 'GET', 'POST', 'PUT', 'DELETE']) AS method,
        concat('/', skewed(id, 8, {sections}), '/item-', zipf(id, 9, 200000),
            if(chance(id, 10, 0.3), '?utm_source=newsletter&visit=' || hex(hash(id)), '')) AS url,
        if(chance(id, 11, 0.9), 200, skewed(id, 12, [304, 404, 302, 500, 503]))::SMALLINT AS status,
        200 + zipf(id, 13, 5000000) AS size,
        round(pow(2000, fraction(id, 14) * fraction(id, 15)), 3) AS latency_ms,
        if(chance(id, 16, 0.4), concat(skewed(id, 17, ['https://www.', 'https://', 'http://']),
            'site', zipf(id, 18, 50000), '.example/post/', uniform(id, 19, 999)), NULL) AS referrer,
        concat('Mozilla/5.0 (', skewed({client}, 20, {systems}), ') ',
            skewed({client}, 21, {browsers}), 130 - zipf({client}, 22, 40), '.0') AS user_agent,
        skewed({client}, 23, {countries}) AS country"""
    return {"requests": Table(rows, columns, files=28, writer="duckdb")}


def sensors(share: float) -> dict[str, Table]:
    """Each device reports every ten minutes for two weeks, and each round is a small file."""
    devices, rounds = int(10_000 * share**0.5), int(2016 * share**0.5)
    device, turn = f"(id % {devices})", f"(id // {devices})"
    readings = f"""
        {device}::INTEGER AS device_id,
        TIMESTAMP '2024-06-01' + to_seconds({turn} * 600 + uniform(id, 1, 60)) AS ts,
        if(chance(id, 2, 0.98), 10 + 15 * fraction({device}, 3) + 4 * sin({turn} / 23)
            + fraction(id, 4) + if(chance(id, 5, 0.002), 40, 0), NULL) AS temperature,
        (30 + 50 * fraction(id, 6))::FLOAT AS humidity,
        (100 - uniform({device}, 7, 100) * {turn} // {rounds})::TINYINT AS battery,
        if(chance(id, 8, 0.9), 'ok', skewed(id, 9, ['offline', 'degraded'])) AS state"""
    fleet = """
        id::INTEGER AS device_id, uuid_of(id) AS serial,
        concat('plant ', zipf(id, 10, 300)) AS site,
        concat('TH-', 100 * zipf(id, 11, 12)) AS model"""
    return {
        "readings": Table(devices * rounds, readings, files=rounds),
        "devices": Table(devices, fleet),
    }


def ledger(share: float) -> dict[str, Table]:
    """A year's transactions have two entries each. One clearing account has a fifth of those."""
    rows, accounts = int(20e6 * share), int(1e6 * share)
    currencies = ["EUR", "USD", "GBP", "CHF", "JPY"]
    memos = ["Card payment ", "Invoice ", "Standing order ", "Salary ", "Überweisung "]
    entries = f"""
        id AS entry_id, id // 2 AS transaction_id,
        if(chance(id, 1, 0.2), 0, zipf(id, 2, {accounts - 1})) AS account_id,
        DATE '2024-01-01' + (id // 2 * 732 // {rows})::INTEGER AS posted,
        ((1 - id % 2 * 2) * (99 + zipf(id // 2, 3, 5000000)) / 100)::DECIMAL(18, 2) AS amount,
        skewed(id // 2, 4, {currencies}) AS currency,
        concat(skewed(id // 2, 5, {memos}), uniform(id // 2, 6, 10000000)) AS memo"""
    holders = f"""
        id AS account_id, concat('XX', {10**17} + uniform(id, 7, {9 * 10**17})) AS iban,
        concat('Customer ', hex(hash(id))) AS holder,
        skewed(id, 8, ['asset', 'liability', 'expense', 'income', 'equity']) AS kind,
        DATE '2000-01-01' + uniform(id, 9, 8700)::INTEGER AS opened"""
    rates = f"""
        {currencies}[1 + id % 5] AS currency, DATE '2024-01-01' + (id // 5)::INTEGER AS day,
        (0.5 + id % 5 / 4 + fraction(id, 10) / 50)::DECIMAL(10, 6) AS rate"""
    return {
        "entries": Table(rows, entries, files=12),
        "accounts": Table(accounts, holders),
        "rates": Table(5 * 366, rates),
    }


def text(share: float) -> dict[str, Table]:
    """A review has up to 400 words, not all in ASCII. One review in twenty is a copy."""
    rows = int(2e6 * share)
    words = """the and it was not very this for with great good product works quality price delivery
        never again would recommend after week Refund broken café größer 很好 👍""".split()
    syllables = "ba con di er fu gra hi jo ka len mo nis or pe qua ri sto tu ve wy".split()
    words += ["".join(parts) for parts in itertools.product(syllables, repeat=3)]
    vocabulary = f"string_split('{' '.join(words)}', ' ')"  # A literal list is slow to plan.

    def prose(number: str, seed: int, length: str) -> str:
        word = f"{vocabulary}[zipf({number} * 512 + place, {seed}, {len(words)})]"
        return f"array_to_string(list_transform(range({length}), lambda place: {word}), ' ')"

    original = f"if(chance(id, 1, 0.05), zipf(id, 2, {rows}), id)"
    columns = f"""
        id AS review_id, zipf(id, 3, {rows // 10}) AS product_id,
        concat('reader_', zipf(id, 4, {rows})) AS author,
        skewed(id, 5, [5, 4, 1, 3, 2])::TINYINT AS stars, (zipf(id, 6, 500) - 1)::INTEGER AS votes,
        {prose("id", 7, "2 + uniform(id, 8, 6)")} AS title,
        {prose(original, 9, f"10 + zipf({original}, 10, 390)")} AS body"""
    return {"reviews": Table(rows, columns, files=32, writer="duckdb")}


def features(share: float) -> dict[str, Table]:
    """A feature store of 203 columns holds several versions of most customers."""
    rows = int(1e6 * share)
    kinds = {
        "score": "fraction(id, {0})",
        "count": "(zipf(id, {0}, 1000) - 1)::INTEGER",
        "spend": "if(chance(id, {0}, 0.3), uniform(id, {0}, 99991) / 100, NULL)::DECIMAL(12, 2)",
        "label": "concat('category ', zipf(id, {0}, 30))",
        "flag": "chance(id, {0}, 0.2)",
    }
    columns = [f"uniform(id, 1, {rows // 3}) AS customer_id", "id AS version"]
    columns += ["skewed(id, 2, ['retail', 'business', 'student', 'premium', 'staff']) AS segment"]
    for seed, (number, kind) in enumerate(itertools.product(range(1, 41), kinds), 3):
        columns.append(f"{kinds[kind].format(seed)} AS {kind}_{number}")
    return {"profiles": Table(rows, ", ".join(columns), files=8)}


def unseen(share: float) -> dict[str, Table]:
    return features(share) | ledger(share) | web_logs(share) | text(share) | sensors(share)


def cliffs(share: float) -> dict[str, Table]:
    rows = int(10e6 * share)
    keys = f"""
        id, id // 3 AS ascending, {rows} - id AS descending, 7 AS constant,
        zipf(id, 1, 1000000) AS zipf, uuid_of(id) AS uuid,
        concat('https://www.example.com/catalogue/departments/', uniform(id, 2, 20),
            '/products/reviews?item=', uniform(id, 3, {rows})) AS url,
        if(chance(id, 4, 0.1), uniform(id, 5, {10**9}), NULL) AS sparse"""
    kinds = ["{}", "{} / 100", "({} % 1000)::INTEGER", "concat('item ', {} % 5000)"]
    wide = (f"{kinds[n % 4].format(f'uniform(id, {n}, {10**9})')} AS c{n}" for n in range(200))
    return {
        "keys": Table(rows, keys, writer="duckdb"),
        "wide": Table(rows // 10, ", ".join(wide), writer="duckdb"),
        "crumbs": Table(rows, f"uniform(id, 1, {10**9}) AS k, id", files=rows // 1000),
    }
