-- soak.py runs each of these with every $n from 0 to 7. Those named write_* go to Parquet.

-- pricing
SELECT l_returnflag, l_linestatus, sum(l_extendedprice * (1 - l_discount)) AS revenue,
  avg(CAST(l_quantity AS DOUBLE)) AS quantity, count(*) AS n
FROM lineitem WHERE extract(year FROM l_shipdate) <= 1992 + $n GROUP BY 1, 2 ORDER BY 1, 2;

-- many_groups
SELECT l_orderkey, sum(l_quantity) AS quantity, count(DISTINCT l_shipmode) AS modes, max(l_shipdate) AS last
FROM lineitem WHERE l_linenumber <> $n GROUP BY l_orderkey;

-- medians
SELECT l_suppkey, median(CAST(l_extendedprice AS DOUBLE)) AS price
FROM lineitem WHERE l_partkey % 8 <> $n GROUP BY l_suppkey ORDER BY l_suppkey;

-- revenue_by_nation
SELECT n_name, sum(l_extendedprice) AS revenue
FROM lineitem JOIN orders ON l_orderkey = o_orderkey JOIN customer ON o_custkey = c_custkey JOIN nation ON c_nationkey = n_nationkey
WHERE o_orderkey % 8 = $n GROUP BY n_name ORDER BY revenue DESC, n_name;

-- orders_per_customer
SELECT c_custkey, c_name, count(o_orderkey) AS n FROM customer LEFT JOIN orders ON c_custkey = o_custkey AND o_orderkey % 8 <> $n
GROUP BY c_custkey, c_name ORDER BY n DESC, c_custkey;

-- never_late
SELECT o_orderkey, o_clerk FROM orders
WHERE o_custkey % 8 = $n AND NOT EXISTS (SELECT 1 FROM lineitem WHERE l_orderkey = o_orderkey AND l_receiptdate > l_commitdate)
ORDER BY o_clerk, o_orderkey;

-- running_total
SELECT o_orderkey, sum(o_totalprice) OVER (PARTITION BY o_custkey ORDER BY o_orderdate, o_orderkey) AS total,
  lag(o_orderdate) OVER (PARTITION BY o_custkey ORDER BY o_orderdate, o_orderkey) AS previous
FROM orders WHERE o_custkey % 8 <> $n;

-- best_per_brand
SELECT p_brand, l_orderkey, l_extendedprice FROM lineitem JOIN part ON l_partkey = p_partkey WHERE p_size > 5 * $n
QUALIFY row_number() OVER (PARTITION BY p_brand ORDER BY l_extendedprice DESC, l_orderkey, l_linenumber) <= 10;

-- sort_strings
SELECT l_comment, l_orderkey FROM lineitem WHERE l_suppkey % 8 = $n ORDER BY l_comment;

-- sort_wide
SELECT * FROM orders WHERE o_custkey % 8 <> $n ORDER BY o_orderdate DESC, o_totalprice;

-- top
SELECT l_orderkey, l_linenumber, l_extendedprice FROM lineitem WHERE l_linenumber <> $n
ORDER BY l_extendedprice DESC, l_orderkey, l_linenumber LIMIT 100;

-- write_sorted
SELECT * FROM orders WHERE o_custkey % 8 = $n ORDER BY o_orderdate, o_orderkey;

-- write_joined
SELECT p_type, l_shipmode, sum(l_extendedprice) AS revenue, count(*) AS n
FROM lineitem JOIN part ON l_partkey = p_partkey WHERE l_orderkey % 8 <> $n GROUP BY 1, 2 ORDER BY 1, 2;
