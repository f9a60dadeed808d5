-- These queries were written before sortie had run them, over the tables of tables.py.

-- top_pages
SELECT split_part(url, '?', 1) AS page, count(*) AS hits, count(DISTINCT ip) AS visitors, avg(latency_ms) AS latency
FROM requests WHERE method = 'GET' AND status = 200
GROUP BY 1 ORDER BY hits DESC, page LIMIT 100;

-- hourly_health
SELECT date_trunc('hour', ts) AS hour, count(*) AS hits, count(*) FILTER (WHERE status >= 500) AS errors,
  sum(size) AS traffic, median(latency_ms) AS latency
FROM requests GROUP BY 1 ORDER BY hour;

-- browser_share
SELECT country,
  CASE WHEN lower(user_agent) LIKE '%bot%' THEN 'robot' WHEN user_agent LIKE '%Firefox/%' THEN 'Firefox'
    WHEN user_agent LIKE '%Edg/%' THEN 'Edge' WHEN user_agent LIKE '%Chrome/%' THEN 'Chrome' ELSE 'other' END AS browser,
  count(*) AS hits, count(DISTINCT user_id) AS users
FROM requests GROUP BY 1, 2 ORDER BY country, hits DESC, browser;

-- referring_hosts
SELECT regexp_replace(referrer, '^https?://(?:www\.)?([^/]+)/.*$', '\1') AS host, count(*) AS hits, max(ts) AS latest
FROM requests WHERE referrer IS NOT NULL
GROUP BY 1 HAVING count(*) >= 10 ORDER BY hits DESC, host LIMIT 50;

-- next_page
WITH steps AS (
  SELECT url, lead(url) OVER (PARTITION BY user_id ORDER BY ts, request_id) AS next_url
  FROM requests WHERE user_id IS NOT NULL)
SELECT url, next_url, count(*) AS n FROM steps WHERE next_url IS NOT NULL
GROUP BY url, next_url ORDER BY n DESC, url, next_url LIMIT 100;

-- trace_a_user
SELECT * FROM requests WHERE user_id = 4242 ORDER BY ts, request_id;

-- downsample
SELECT device_id, date_trunc('day', ts) AS day, count(temperature) AS samples, avg(temperature) AS mean,
  min(temperature) AS low, max(temperature) AS high, stddev(humidity) AS spread
FROM readings GROUP BY 1, 2 ORDER BY device_id, day;

-- low_batteries
WITH latest AS (
  SELECT device_id, ts, battery, row_number() OVER (PARTITION BY device_id ORDER BY ts DESC) AS age FROM readings)
SELECT site, serial, ts, battery FROM latest JOIN devices ON latest.device_id = devices.device_id
WHERE age = 1 AND battery < 20 ORDER BY site, serial;

-- outages
WITH gaps AS (
  SELECT device_id, ts, lag(ts) OVER (PARTITION BY device_id ORDER BY ts) AS previous FROM readings WHERE state <> 'offline')
SELECT model, count(*) AS outages, count(DISTINCT gaps.device_id) AS affected, max(ts) AS latest
FROM gaps JOIN devices ON gaps.device_id = devices.device_id
WHERE ts > previous + INTERVAL '25 minutes' GROUP BY model ORDER BY outages DESC, model;

-- spikes
WITH trends AS (
  SELECT device_id, ts, temperature,
    avg(temperature) OVER (PARTITION BY device_id ORDER BY ts ROWS BETWEEN 12 PRECEDING AND CURRENT ROW) AS trend
  FROM readings WHERE temperature IS NOT NULL)
SELECT * FROM trends WHERE abs(temperature - trend) > 15 ORDER BY ts, device_id;

-- statements
SELECT account_id, posted, entry_id, memo, amount,
  sum(amount) OVER (PARTITION BY account_id ORDER BY posted, entry_id) AS balance
FROM entries ORDER BY account_id, posted, entry_id;

-- trial_balance
SELECT kind, extract(quarter FROM posted) AS quarter,
  sum(CASE WHEN amount > 0 THEN amount * rate ELSE 0 END) AS debit,
  sum(CASE WHEN amount < 0 THEN -amount * rate ELSE 0 END) AS credit
FROM entries JOIN accounts ON entries.account_id = accounts.account_id
  JOIN rates ON entries.currency = rates.currency AND entries.posted = rates.day
GROUP BY 1, 2 ORDER BY kind, quarter;

-- paid_twice
SELECT a.account_id, a.amount, a.entry_id AS first_entry, b.entry_id AS second_entry
FROM entries a JOIN entries b ON a.account_id = b.account_id AND a.amount = b.amount AND a.currency = b.currency
WHERE a.amount > 100 AND a.entry_id < b.entry_id AND b.posted <= a.posted + INTERVAL '3 days'
ORDER BY first_entry, second_entry;

-- dormant_accounts
SELECT account_id, iban, holder, opened FROM accounts
WHERE NOT EXISTS (SELECT 1 FROM entries WHERE entries.account_id = accounts.account_id AND posted >= DATE '2024-07-01')
ORDER BY opened, account_id;

-- copied_reviews
SELECT body, count(*) AS copies, count(DISTINCT author) AS authors, min(review_id) AS original
FROM reviews GROUP BY body HAVING count(*) > 1 ORDER BY copies DESC, original;

-- complaints
SELECT product_id, count(*) AS complaints, avg(stars) AS stars, max(length(body)) AS longest
FROM reviews WHERE body ILIKE '%refund%' OR body ILIKE '%never again%' OR title ILIKE '%broken%'
GROUP BY product_id ORDER BY complaints DESC, product_id LIMIT 100;

-- most_helpful
SELECT product_id, review_id, votes, lower(title) AS headline, body FROM reviews
QUALIFY row_number() OVER (PARTITION BY product_id ORDER BY votes DESC, review_id) <= 3
ORDER BY product_id, votes DESC, review_id;

-- word_counts
SELECT word, count(*) AS n FROM (SELECT unnest(string_to_array(lower(body), ' ')) AS word FROM reviews WHERE stars = 1) words
WHERE length(word) > 3 GROUP BY word ORDER BY n DESC, word LIMIT 200;

-- current_profiles
SELECT * FROM profiles QUALIFY row_number() OVER (PARTITION BY customer_id ORDER BY version DESC) = 1;

-- segment_features
SELECT segment, label_1, count(*) AS customers,
  avg(score_1) AS s1, avg(score_2) AS s2, avg(score_3) AS s3, avg(score_4) AS s4, avg(score_5) AS s5, avg(score_6) AS s6,
  stddev(score_7) AS s7, stddev(score_8) AS s8, min(score_9) AS s9, max(score_10) AS s10, corr(score_11, score_11 + score_12) AS s11,
  sum(count_1) AS c1, sum(count_2) AS c2, sum(count_3) AS c3, sum(count_4) AS c4, max(count_5) AS c5, max(count_6) AS c6,
  sum(spend_1) AS m1, sum(spend_2) AS m2, sum(spend_3) AS m3, count(spend_4) AS m4, count(DISTINCT label_2) AS labels,
  sum(CASE WHEN flag_1 THEN 1 ELSE 0 END) AS f1, sum(CASE WHEN flag_2 AND NOT flag_3 THEN 1 ELSE 0 END) AS f2
FROM profiles GROUP BY segment, label_1 ORDER BY segment, label_1;
