-- case: a failing cast rejects only its row
-- bad rows: 2
-- batch: SELECT id, CAST(text AS INT) FROM extremes WHERE id NOT IN (3, 6)
SELECT id, CAST(text AS INT) AS n FROM extremes

-- case: a failing filter rejects only its row
-- bad rows: 1
-- batch: SELECT id FROM extremes WHERE id IN (4, 5)
SELECT id FROM extremes WHERE 10 / n <> 0

-- case: a guard in the same filter holds whatever the batches
-- batch: SELECT id FROM extremes WHERE id IN (4, 5)
SELECT id FROM extremes WHERE n <> 0 AND 10 / n <> 0

-- case: addition never wraps
-- bad rows: 1
-- batch: SELECT n + 1 FROM extremes WHERE id <> 3
SELECT n + 1 AS m FROM extremes

-- case: subtraction never wraps
-- bad rows: 1
-- batch: SELECT n - 1 FROM extremes WHERE id <> 6
SELECT n - 1 AS m FROM extremes

-- case: multiplication never wraps
-- bad rows: 2
-- batch: SELECT n * 2 FROM extremes WHERE id NOT IN (3, 6)
SELECT n * 2 AS m FROM extremes

-- case: negation never wraps
-- bad rows: 1
-- batch: SELECT -n FROM extremes WHERE id <> 6
SELECT -n AS m FROM extremes

-- case: a row that overflows a sum changes no aggregate
-- key: k
-- partitions: 1
-- bad rows: 1
-- batch: SELECT k, count(*), count(DISTINCT id), sum(n), array_agg(id), max(id) FROM extremes WHERE id <> 4 GROUP BY k
SELECT k, count(*) AS a, count(DISTINCT id) AS b, sum(n) AS c, array_agg(id) AS d, max(id) AS e FROM extremes GROUP BY k

-- case: a sum of distinct values never wraps
-- key: k
-- partitions: 1
-- bad rows: 1
-- batch: SELECT k, sum(DISTINCT n) FROM extremes WHERE id <> 4 GROUP BY k
SELECT k, sum(DISTINCT n) AS total FROM extremes GROUP BY k

-- case: a failing argument keeps its row out of every aggregate
-- key: k
-- bad rows: 2
-- batch: SELECT k, count(*), sum(CAST(text AS INT)) FROM extremes WHERE id NOT IN (3, 6) GROUP BY k
SELECT k, count(*) AS n, sum(CAST(text AS INT)) AS total FROM extremes GROUP BY k

-- case: a row whose join condition fails gives none of its matches
-- bad rows: 1
-- batch: SELECT id, name FROM extremes, shops WHERE id <> 5 AND shop = 2
SELECT id, name FROM extremes JOIN shops ON shop = 2 AND 100 / (cap - id * 14) IS NOT NULL
