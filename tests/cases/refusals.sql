-- case: ORDER BY
-- refused: ORDER BY cannot run on a stream
SELECT id FROM payments ORDER BY id

-- case: LIMIT, even of nothing
-- refused: LIMIT and OFFSET cannot run on a stream
SELECT * FROM (SELECT id FROM payments LIMIT 0)

-- case: an aggregate of an aggregate
-- refused: an aggregate cannot follow an aggregate
SELECT n, count(*) FROM (SELECT count(*) AS n FROM payments GROUP BY userId) GROUP BY n

-- case: DISTINCT of an aggregate
-- refused: DISTINCT cannot follow an aggregate
SELECT DISTINCT count(*) FROM payments GROUP BY userId

-- case: an aggregate in append mode
-- mode: append
-- refused: cannot run in append mode
SELECT userId, count(*) FROM payments GROUP BY userId

-- case: an aggregate in a union
-- refused: an aggregate cannot be in a UNION
SELECT count(*) FROM payments UNION ALL SELECT id FROM payments

-- case: a table in a union
-- refused: a stream cannot be in a UNION with a table
SELECT userId FROM payments UNION ALL SELECT userId FROM users

-- case: grouping sets
-- refused: ROLLUP, CUBE and GROUPING SETS
SELECT userId, count(*) FROM payments GROUP BY ROLLUP (userId)

-- case: two streams joined with no bound
-- refused: a join of two streams
SELECT p.id FROM payments p JOIN extremes e ON p.id = e.id

-- case: a left join that keeps the table's rows
-- refused: this LEFT join keeps or drops the table's rows
SELECT name FROM shops s LEFT JOIN payments p ON p.shop = s.shop

-- case: a full join
-- refused: this FULL join
SELECT name FROM payments p FULL JOIN shops s ON p.shop = s.shop

-- case: a stream in a subquery
-- refused: a subquery in an expression cannot read a stream
SELECT name FROM shops WHERE shop IN (SELECT shop FROM payments)

-- case: NOT IN that refers to the stream
-- refused: write it with NOT EXISTS
SELECT id FROM payments p WHERE amount NOT IN (SELECT cap FROM shops s WHERE s.shop = p.shop)

-- case: a scalar subquery of several rows
-- refused: returned 7 rows
SELECT id, (SELECT name FROM shops) AS name FROM payments

-- case: unnest of an aggregate's list
-- refused: cannot be unnested
SELECT userId, unnest(ids) FROM (SELECT userId, array_agg(id) AS ids FROM payments GROUP BY userId)

-- case: a shuffle that would reorder updates
-- refused: overtake
SELECT * FROM (SELECT userId, count(*) AS n FROM payments GROUP BY userId) DISTRIBUTE BY n

-- case: a sink keyed by a table row that the aggregate picks
-- key: userId, name
-- refused: the sink's key holds `name`
SELECT userId, name FROM (SELECT userId, count(*) AS n FROM payments GROUP BY userId) JOIN shops ON n = shop

-- case: a filter on joined rows that share a sink's key
-- key: shop
-- refused: one that fails would delete one that passes
SELECT t.shop, n FROM (SELECT shop, count(*) AS n FROM payments GROUP BY shop) t LEFT JOIN shops s ON t.shop = s.shop
WHERE n * 20 < coalesce(cap, 0)

-- case: IN outside a filter
-- refused: cannot be turned into a join
SELECT id, shop IN (SELECT shop FROM shops) AS known FROM payments

-- case: a clock that would stand still
-- refused: would stand still
SELECT id FROM payments WHERE shop IN (SELECT shop FROM shops WHERE to_timestamp(cap) < now())

-- case: constants that overflow
-- refused: overflow
SELECT id, 9223372036854775807 + 1 AS n FROM payments

-- case: a table's sum that overflows
-- refused: a sum overflows
SELECT id FROM payments WHERE id < (SELECT sum(9223372036854775000 - cap) FROM shops)

-- case: no stream
-- refused: stream
SELECT name FROM shops
