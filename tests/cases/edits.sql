-- case: state outlives edits to filters, aliases and the order of columns
-- key: who, colour
-- before: SELECT who, colour, t + 1 AS total, n FROM (SELECT colour, userId AS who, count(*) AS n, sum(amount) AS t FROM payments GROUP BY colour, userId HAVING count(*) > 0)
SELECT who, colour, sum(a) + 1 AS total, count(*) AS n
FROM (SELECT userId AS who, amount AS a, colour FROM payments WHERE id > 0) renamed GROUP BY who, colour

-- case: an aggregate that nothing selects keeps its state
-- key: userId
-- before: SELECT userId FROM (SELECT userId, count(*) AS n FROM payments GROUP BY userId) WHERE false
SELECT userId, n FROM (SELECT userId, count(*) AS n FROM payments GROUP BY userId)

-- case: a sum of another column is refused
-- before: SELECT userId, sum(x) AS total FROM (SELECT userId, amount AS x FROM payments) GROUP BY userId
-- refused: was `key (userId STRING), values (sum(amount) [BIGINT])` and is now `key (userId STRING), values (sum(id) [BIGINT])`
SELECT userId, sum(x) AS total FROM (SELECT userId, id AS x FROM payments) GROUP BY userId

-- case: another key of the same type is refused
-- before: SELECT lower(userId) AS k, count(*) AS n FROM payments GROUP BY 1
-- refused: is now `key (upper(userId) STRING), values (count(1) [])`
SELECT upper(userId) AS k, count(*) AS n FROM payments GROUP BY 1

-- case: another FILTER on an aggregate is refused
-- before: SELECT count(*) FILTER (WHERE amount > 10) AS n FROM payments
-- refused: is now `key (), values (count(1) FILTER (WHERE amount > 20) [])`
SELECT count(*) FILTER (WHERE amount > 20) AS n FROM payments

-- case: the same column of another use of a table is refused
-- before: SELECT DISTINCT a.name FROM payments JOIN shops a ON id = a.shop JOIN shops b ON amount = b.cap
-- refused: is now `key (shops#2.name STRING)`
SELECT DISTINCT b.name FROM payments JOIN shops a ON id = a.shop JOIN shops b ON amount = b.cap

-- case: an ordered aggregate keeps its state when it changes places
-- key: userId
-- before: SELECT userId, max(amount) AS most, array_agg(colour ORDER BY id) AS colours FROM payments GROUP BY userId
SELECT userId, array_agg(colour ORDER BY id) AS colours, max(amount) AS most FROM payments GROUP BY userId
