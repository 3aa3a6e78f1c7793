-- case: an inner join repeats a row for each match
-- plan: join broadcast shops
SELECT p.id, s.name FROM payments p JOIN shops s ON p.shop = s.shop

-- case: the table may come first
SELECT s.name, p.id, s.cap FROM shops s JOIN payments p ON p.shop = s.shop AND p.amount < s.cap

-- case: a left join with an extra condition keeps rows that fail it
SELECT p.id, s.name FROM payments p LEFT JOIN shops s ON p.shop = s.shop AND p.amount > s.cap

-- case: a right join may keep the stream
SELECT s.name, p.id FROM shops s RIGHT JOIN payments p ON p.shop = s.shop

-- case: a left join to an empty table
SELECT p.id, s.name FROM payments p LEFT JOIN (SELECT * FROM shops WHERE cap > 999) s ON p.shop = s.shop

-- case: keys may be expressions
SELECT p.id, s.name FROM payments p JOIN shops s ON p.id % 7 = s.shop + 1 AND length(p.colour) > 3

-- case: NULL keys match only when asked to
SELECT p.id, s.name FROM payments p JOIN shops s ON p.shop IS NOT DISTINCT FROM s.shop

-- case: a join with no equal keys
SELECT p.id, s.name FROM payments p JOIN shops s ON p.amount BETWEEN s.cap AND s.cap + 10

-- case: two tables, joined in WHERE and with USING
SELECT id, country, name FROM payments JOIN users USING (userId), shops WHERE payments.shop = shops.shop

-- case: the table's side may be any query
SELECT p.id, s.total, s.rank FROM payments p
JOIN (SELECT shop, sum(cap) AS total, sum(count(*)) OVER (ORDER BY shop) AS rank FROM shops GROUP BY shop ORDER BY shop LIMIT 3) s
  ON p.shop = s.shop

-- case: one row may match many thousands
SELECT e.id, g.value FROM extremes e JOIN (SELECT unnest(range(9000)) AS value) g ON e.id + g.value > 3 WHERE e.id = 2

-- case: IN is a semi join
SELECT id FROM payments WHERE shop IN (SELECT shop FROM shops)

-- case: NOT EXISTS is an anti join
SELECT id FROM payments p WHERE NOT EXISTS (SELECT 1 FROM shops s WHERE s.shop = p.shop AND s.cap > p.amount)

-- case: NOT IN drops a NULL of the stream
SELECT id FROM payments WHERE userId NOT IN (SELECT userId FROM users)

-- case: NOT IN passes nothing when the table holds a NULL
SELECT id FROM payments WHERE shop NOT IN (SELECT shop FROM shops)

-- case: NOT IN passes everything when the table is empty
SELECT id FROM payments WHERE shop NOT IN (SELECT shop FROM shops WHERE cap > 999)

-- case: EXISTS under OR
SELECT id FROM payments p WHERE paid OR EXISTS (SELECT 1 FROM users u WHERE u.userId = p.userId)

-- case: scalar subqueries
SELECT id, (SELECT count(*) FROM shops s WHERE s.shop = p.shop) AS n FROM payments p WHERE amount > (SELECT avg(cap) FROM shops)

-- case: an anti join with the table first
SELECT id FROM shops s RIGHT ANTI JOIN payments p ON p.shop = s.shop

-- case: EXCEPT a table
SELECT shop FROM payments EXCEPT SELECT shop FROM shops

-- case: a comparison with ALL
SELECT id FROM payments WHERE amount > ALL (SELECT cap FROM shops WHERE cap < 50)

-- case: a lateral join
SELECT id, s.name FROM payments p, LATERAL (SELECT name FROM shops WHERE shop = p.shop) s

-- case: a join to VALUES
SELECT id, v FROM payments JOIN (VALUES (1, 'a'), (2, 'b')) t(k, v) ON shop = k
