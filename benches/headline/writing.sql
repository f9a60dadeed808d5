-- Each result is written to Zstandard Parquet.

-- write_sorted
SELECT * FROM lineitem ORDER BY l_shipdate, l_partkey;

-- write_sorted_narrow
SELECT l_shipdate, l_suppkey, l_orderkey, l_extendedprice FROM lineitem ORDER BY l_shipdate, l_suppkey, l_orderkey;

-- write_deduplicated
SELECT * FROM lineitem QUALIFY row_number() OVER (PARTITION BY l_orderkey ORDER BY l_linenumber DESC) = 1;
