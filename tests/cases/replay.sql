-- case: the last row of a key wins
-- key: userId
-- partitions: 1
-- plan: may end at a different table, because the last row of a key wins
-- batch: SELECT userId, max(id) FROM payments GROUP BY userId
SELECT userId, id FROM payments

-- case: floating-point sums round in the order of rows
-- key: userId
-- plan: A replay ends at the same table, apart from floating-point rounding.
SELECT userId, sum(score) AS total FROM payments GROUP BY userId

-- case: the clock has moved on in a replay
-- key: userId
-- plan: because now() reads the clock
SELECT userId, count(*) AS n FROM payments WHERE at < now() + INTERVAL '100 years' GROUP BY userId
