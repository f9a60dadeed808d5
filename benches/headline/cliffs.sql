-- presorted
SELECT ascending, id FROM keys ORDER BY ascending;

-- reversed
SELECT descending, id FROM keys ORDER BY descending;

-- all_equal
SELECT constant, id FROM keys ORDER BY constant;

-- zipf
SELECT zipf, id FROM keys ORDER BY zipf;

-- zipf_partitions
SELECT id, rank() OVER (PARTITION BY zipf ORDER BY descending) AS r FROM keys;

-- uuids
SELECT uuid, id FROM keys ORDER BY uuid;

-- urls
SELECT url, id FROM keys ORDER BY url;

-- mostly_null
SELECT sparse, id FROM keys ORDER BY sparse;

-- many_columns
SELECT * FROM wide ORDER BY c0;

-- many_files
SELECT * FROM crumbs ORDER BY k;
