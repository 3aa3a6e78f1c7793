-- case: every input row gives an output row
-- partitions: 1
-- batch: SELECT userId, count(*) OVER w, sum(amount) OVER w, count(DISTINCT colour) OVER w, median(score) OVER w FROM payments WINDOW w AS (PARTITION BY userId ORDER BY id)
SELECT userId, count(*) AS n, sum(amount) AS total, count(DISTINCT colour) AS colours, median(score) AS middle FROM payments GROUP BY userId

-- case: HAVING sees every count whatever the batches
-- batch: SELECT userId FROM payments GROUP BY userId HAVING count(*) >= 5
SELECT userId FROM payments GROUP BY userId HAVING count(*) = 5

-- case: typed aggregates of every type
-- key: userId
-- plan: from stage 2 directly
SELECT userId, count(*) AS a, count(amount) AS b, sum(amount) AS c, sum(shop) AS d, sum(score) AS e, sum(price) AS f,
  avg(amount) AS g, avg(price) AS h, min(amount) AS i, max(score) AS j, min(price) AS k, max(at) AS l, min(colour) AS m,
  max(colour) AS n, max(paid) AS o, count(NULL) AS p
FROM payments GROUP BY userId

-- case: DISTINCT and FILTER
-- key: userId
SELECT userId, count(DISTINCT colour) AS a, sum(DISTINCT amount) AS b, avg(DISTINCT score) AS c, max(DISTINCT shop) AS d,
  count(*) FILTER (WHERE paid) AS e, count(DISTINCT shop) FILTER (WHERE amount > 20) AS f,
  median(score) FILTER (WHERE NOT paid) AS g, array_sort(array_agg(DISTINCT colour)) AS h, median(DISTINCT amount) AS i,
  string_agg(DISTINCT colour, ',' ORDER BY colour) AS k, count(DISTINCT place) AS l
FROM payments GROUP BY userId

-- case: DISTINCT holds for bit_xor, where DataFusion's grouped batch ignores it
-- key: userId
-- batch: SELECT userId, bit_xor(shop) FROM (SELECT DISTINCT userId, shop FROM payments) GROUP BY userId
SELECT userId, bit_xor(DISTINCT shop) AS bits FROM payments GROUP BY userId

-- case: FILTER guards its argument
-- key: userId
-- batch: SELECT userId, sum(900 / nullif(amount, 0)) FROM payments GROUP BY userId
SELECT userId, sum(900 / amount) FILTER (WHERE amount <> 0) AS n FROM payments GROUP BY userId

-- case: statistics
-- key: paid
SELECT paid, var_samp(score) AS a, var_pop(score) AS b, stddev(score) AS c, stddev_pop(score) AS d,
  covar_samp(score, id) AS e, covar_pop(score, id) AS f, corr(score, id) AS g, regr_slope(score, id) AS h,
  regr_intercept(score, id) AS i, regr_count(score, id) AS j, regr_r2(score, id) AS k, regr_avgx(score, id) AS l,
  regr_avgy(score, id) AS m, regr_sxx(score, id) AS n, regr_syy(score, id) AS o, regr_sxy(score, id) AS p
FROM payments GROUP BY paid

-- case: percentiles, sketches and bits
-- key: userId
SELECT userId, median(amount) AS a, percentile_cont(0.25) WITHIN GROUP (ORDER BY score) AS b, approx_distinct(colour) AS c,
  approx_median(score) AS d, approx_percentile_cont(0.75) WITHIN GROUP (ORDER BY score DESC) AS e,
  approx_percentile_cont_with_weight(1, 0.5) WITHIN GROUP (ORDER BY score) AS f, bit_and(shop) AS g, bit_or(shop) AS h,
  bit_xor(id) AS i, bool_and(paid) AS j, bool_or(paid) AS k, approx_distinct(id) AS l
FROM payments GROUP BY userId

-- case: aggregates with an ORDER BY of their own
-- key: userId
SELECT userId, array_agg(amount ORDER BY at) AS a, first_value(colour ORDER BY at) AS b, last_value(place ORDER BY at) AS c,
  nth_value(amount, 2 ORDER BY at DESC) AS d, string_agg(colour, '+' ORDER BY at) AS e,
  last_value(shop ORDER BY at) IGNORE NULLS AS f
FROM payments GROUP BY userId

-- case: aggregates in the order of arrival
-- key: userId
-- partitions: 1
-- plan: may end at a different table, because array_agg() depends on the order of rows
SELECT userId, array_agg(id) AS a, first_value(colour) AS b, last_value(amount) AS c, nth_value(id, 2) AS d,
  string_agg(colour, '+') AS e, any_value(shop) AS f, array_agg(tags) AS g
FROM payments GROUP BY userId

-- case: no grouping columns
-- key:
SELECT count(*) AS n, sum(amount) / count(amount) AS mean FROM payments

-- case: keys may be expressions, structs and lists
-- key: band, place, tags
SELECT amount / 50 AS band, place, tags, count(*) AS n FROM payments GROUP BY amount / 50, place, tags

-- case: grouping with no aggregate
-- key: colour
SELECT colour FROM payments GROUP BY colour

-- case: large integers stay apart and keep every digit
-- key: n
SELECT n, count(*) AS times, max(n) AS same FROM extremes GROUP BY n

-- case: an aggregate of a join, a union and distinct rows
-- key: country
SELECT country, count(*) AS n FROM (SELECT userId, shop FROM payments UNION SELECT userId, 0 FROM payments) p
JOIN users USING (userId) GROUP BY country

-- case: a key that fails HAVING leaves a keyed table
-- key: userId
-- plan: A replay ends at the same table.
SELECT userId, count(*) AS n FROM payments GROUP BY userId HAVING count(*) < 6

-- case: a deleted row is no bad row although its expressions fail
-- key: userId
SELECT userId, 60 / (n - 2) AS ratio FROM (SELECT userId, count(*) AS n FROM payments GROUP BY userId HAVING count(*) <> 2)

-- case: a key that stops matching a join leaves a keyed table
-- key: userId
SELECT t.userId, total, country FROM (SELECT userId, sum(abs(amount)) AS total FROM payments GROUP BY userId) t
JOIN users u ON t.userId = u.userId WHERE total < budget

-- case: a key that enters an anti join leaves a keyed table
-- key: userId
SELECT * FROM (SELECT userId, count(*) AS n FROM payments GROUP BY userId) t
WHERE NOT EXISTS (SELECT 1 FROM shops s WHERE s.shop = 5 AND s.shop < t.n)

-- case: updates may fan out through a join on their key
-- key: shop, name
SELECT t.shop, name, n FROM (SELECT shop, count(*) AS n FROM payments GROUP BY shop) t JOIN shops s ON t.shop = s.shop WHERE n < 5

-- case: rows are shuffled to a sink whose key is computed
-- key: label
-- plan: from stage 2 shuffled by key
SELECT concat(userId, '/', colour) AS label, count(*) AS n FROM payments GROUP BY userId, colour HAVING count(*) < 3

-- case: a table row that fails does not delete the key of one that matches
-- key: userId
SELECT userId, n, name FROM (SELECT userId, count(*) * 10 AS n FROM payments GROUP BY userId)
JOIN shops ON n BETWEEN cap AND cap + 9

-- case: each joined row leaves a table that is keyed by both sides
-- key: userId, name
SELECT userId, name FROM (SELECT userId, count(*) * 5 AS n FROM payments GROUP BY userId) JOIN shops ON n < cap

-- case: subqueries before and after an aggregate
-- key: userId
SELECT userId, sum(amount + 1) AS a, sum(amount + 2) AS b FROM payments WHERE amount > (SELECT avg(cap) FROM shops)
GROUP BY userId HAVING sum(amount) < (SELECT max(budget) / 20 FROM users) AND userId IN (SELECT userId FROM users)
