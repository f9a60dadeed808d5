-- A tour that needs no download: sortie -f examples/tour.sql

-- Write two million made-up trips to tour.parquet, in the current folder.
COPY (
  SELECT
    n AS trip,
    CAST(CAST(19000 + n * 7919 % 730 AS INT) AS DATE) AS day,
    'rider-' || CAST(n * 104729 % 250007 AS VARCHAR) AS rider,
    CAST(n * 15485863 % 9973 / 100.0 AS DECIMAL(8, 2)) AS fare
  FROM generate_series(1, 2000000) AS trips(n)
) TO 'tour.parquet';

-- By default so few rows would stay on the CPU, which is done before the GPU has opened.
SET gpu.placement = always;

-- The plan shows GpuSortExec, or why there is no GPU to use.
EXPLAIN FORMAT TREE SELECT * FROM 'tour.parquet' ORDER BY day DESC, rider, trip;

-- The first query on a GPU also pays for opening it.
SELECT * FROM 'tour.parquet' ORDER BY day DESC, rider, trip;

-- A page from deep within the order.
SELECT * FROM 'tour.parquet' ORDER BY fare DESC, trip LIMIT 5 OFFSET 500000;

-- Each day's two dearest trips. Only those rows come back from the GPU.
SELECT day, trip, fare FROM 'tour.parquet'
QUALIFY row_number() OVER (PARTITION BY day ORDER BY fare DESC, trip) <= 2
ORDER BY day, fare DESC, trip LIMIT 6;

-- The deep page again, on the CPU.
SET gpu.placement = never;
SELECT * FROM 'tour.parquet' ORDER BY fare DESC, trip LIMIT 5 OFFSET 500000;
