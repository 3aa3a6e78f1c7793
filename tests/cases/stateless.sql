-- case: every column passes through
-- mode: append
SELECT * FROM payments

-- case: only the columns in use are read
-- plan: read payments [id, amount]
SELECT id, amount * 2 + 1 AS odd FROM payments WHERE amount % 20 <> 0

-- case: a query may use no column at all
-- plan: read payments []
SELECT 1 AS one FROM payments

-- case: a filter that nothing passes still reads its source
-- plan: read payments
SELECT id FROM payments WHERE 1 = 2

-- case: expressions of every kind
SELECT id, upper(userId) || '/' || colour AS label, -amount AS negated, price * 2 AS twice, place.city AS city,
  CASE WHEN amount > 30 THEN 'high' WHEN amount IS NULL THEN 'none' END AS band, colour IN ('red', 'blue') AS cold,
  date_trunc('minute', at) AS minute, coalesce(shop, 0) BETWEEN 2 AND 4 AS near
FROM payments WHERE userId LIKE '%n%' OR paid

-- case: patterns that are compiled once
SELECT id, regexp_like(userId, '^\w{3}$') AS short, regexp_match(colour, '(.)e')[1] AS before_e,
  regexp_replace(colour, '([aeiou])', '<\1>', 'g') AS marked
FROM payments WHERE colour !~* '^B\w+' OR paid

-- case: subqueries and their aliases
WITH large AS (SELECT id AS n, amount AS a FROM payments WHERE amount > 10)
SELECT t.a AS n, t.n AS a FROM (SELECT * FROM large) t WHERE t.n > 3

-- case: one source twice in a union
-- plan: read payments#2 [id, shop]
SELECT id, amount AS n FROM payments WHERE paid UNION ALL SELECT id, shop FROM payments

-- case: distinct rows are appended once
-- mode: append
SELECT DISTINCT userId, colour FROM payments

-- case: a union without ALL drops repeats
SELECT userId AS word FROM payments UNION SELECT colour FROM payments UNION SELECT k FROM extremes

-- case: distributing by an expression keeps every row
-- plan: shuffled by key
-- batch: SELECT id, amount FROM payments
SELECT id, amount FROM payments DISTRIBUTE BY id % 3

-- case: unnest of a list
SELECT id, unnest(tags) AS tag FROM payments

-- case: unnest of two lists side by side
SELECT id, unnest(tags) AS tag, unnest([id, amount]) AS n FROM payments

-- case: unnest of lists in lists
SELECT id, unnest(unnest(grid)) AS cell FROM extremes

-- case: unnest of a struct
-- batch: SELECT id, place.city, place.zip FROM payments WHERE place IS NOT NULL UNION ALL SELECT id, NULL, NULL FROM payments WHERE place IS NULL
SELECT id, unnest(place) FROM payments
