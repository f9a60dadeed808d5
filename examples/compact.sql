-- Compacts a partitioned lake of small files into sorted files of a target size: sortie -f examples/compact.sql

-- A made-up lake of three days. Each of three loads adds a small file to every day.
CREATE VIEW trips AS
SELECT DATE '2026-03-01' + CAST(n % 3 AS INT) AS day, n * 7919 % 263 AS zone, n AS id, n * 104729 % 9973 / 100.0 AS fare
FROM range(90000) AS numbers(n);

COPY (SELECT * FROM trips WHERE id < 30000) TO 'example_lake/' STORED AS PARQUET PARTITIONED BY (day) OPTIONS (overwrite true);
COPY (SELECT * FROM trips WHERE id BETWEEN 30000 AND 59999) TO 'example_lake/' STORED AS PARQUET PARTITIONED BY (day) OPTIONS (append true);
COPY (SELECT * FROM trips WHERE id >= 60000) TO 'example_lake/' STORED AS PARQUET PARTITIONED BY (day) OPTIONS (append true);

-- The partition column leads the order, so only one file is open at a time. A real lake would take '256M' or so.
COPY (SELECT * FROM 'example_lake/' ORDER BY day, zone, id) TO 'example_compacted/' STORED AS PARQUET PARTITIONED BY (day)
OPTIONS (overwrite true, file_size_bytes '100K', max_row_group_size 5000);

-- Each file now holds a range of one day's zones, so a filter on those skips most files.
SELECT count(*) AS trips, count(DISTINCT id) AS distinct_trips FROM 'example_compacted/';
