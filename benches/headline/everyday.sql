-- latest_order
SELECT * FROM orders QUALIFY row_number() OVER (PARTITION BY o_custkey ORDER BY o_orderdate DESC, o_orderkey) = 1;

-- sessions
WITH gaps AS (SELECT o_custkey, o_orderkey, o_orderdate, o_totalprice, CASE WHEN o_orderdate > lag(o_orderdate) OVER (PARTITION BY o_custkey ORDER BY o_orderdate, o_orderkey) + INTERVAL '90 days' THEN 1 ELSE 0 END AS fresh FROM orders), numbered AS (SELECT *, sum(fresh) OVER (PARTITION BY o_custkey ORDER BY o_orderdate, o_orderkey) AS n FROM gaps) SELECT o_custkey, n, count(*) AS orders, sum(o_totalprice) AS spent FROM numbered GROUP BY o_custkey, n;

-- monthly_rank
SELECT * FROM (SELECT date_trunc('month', l_shipdate) AS month, l_suppkey, sum(l_extendedprice * (1 - l_discount)) AS revenue FROM lineitem GROUP BY 1, 2) t QUALIFY rank() OVER (PARTITION BY month ORDER BY revenue DESC) <= 10;

-- joined_running_total
SELECT o_custkey, l_orderkey, sum(l_extendedprice) OVER (PARTITION BY o_custkey ORDER BY l_shipdate, l_orderkey, l_linenumber) AS total FROM lineitem JOIN orders ON l_orderkey = o_orderkey;

-- best_per_brand
SELECT p_brand, l_orderkey, l_extendedprice FROM lineitem JOIN part ON l_partkey = p_partkey QUALIFY row_number() OVER (PARTITION BY p_brand ORDER BY l_extendedprice DESC, l_orderkey, l_linenumber) <= 100;

-- monthly_percentiles
SELECT date_trunc('month', l_shipdate) AS month, l_shipmode, median(CAST(l_extendedprice AS DOUBLE)) AS p50, percentile_cont(0.99) WITHIN GROUP (ORDER BY CAST(l_extendedprice AS DOUBLE)) AS p99 FROM lineitem GROUP BY 1, 2 ORDER BY 1, 2;

-- change_since_last
SELECT l_orderkey, l_extendedprice - coalesce(lag(l_extendedprice) OVER (PARTITION BY l_partkey ORDER BY l_shipdate, l_orderkey, l_linenumber), 0) AS change FROM lineitem;

-- deciles
SELECT decile, count(*) AS customers, sum(spent) AS spent FROM (SELECT spent, ntile(10) OVER (ORDER BY spent, o_custkey) AS decile FROM (SELECT o_custkey, sum(o_totalprice) AS spent FROM orders GROUP BY o_custkey) c) t GROUP BY decile ORDER BY decile;

-- search_and_sort
SELECT l_orderkey, l_shipdate, l_comment FROM lineitem WHERE l_comment LIKE '%special%' AND extract(year FROM l_shipdate) >= 1995 ORDER BY lower(l_comment), l_orderkey;

-- union_and_sort
SELECT * FROM (SELECT l_shipdate AS day, l_orderkey, 'shipped' AS what FROM lineitem UNION ALL SELECT o_orderdate, o_orderkey, 'ordered' FROM orders) t ORDER BY day, l_orderkey, what;

-- count_distinct
SELECT l_suppkey, count(DISTINCT l_partkey) AS parts, count(DISTINCT l_shipdate) AS days FROM lineitem GROUP BY l_suppkey;

-- distinct_pairs
SELECT DISTINCT l_partkey, l_suppkey FROM lineitem;

-- many_groups
SELECT l_orderkey, count(*) AS n, sum(l_extendedprice) AS total, max(l_shipdate) AS last FROM lineitem GROUP BY l_orderkey;

-- frequent_strings
SELECT l_comment, count(*) AS n FROM lineitem GROUP BY l_comment ORDER BY n DESC, l_comment LIMIT 20;

-- rollup
SELECT l_shipmode, l_returnflag, l_shipdate, sum(l_quantity) AS quantity, count(*) AS n FROM lineitem GROUP BY ROLLUP (l_shipmode, l_returnflag, l_shipdate);
