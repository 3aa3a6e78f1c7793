use std::time::Duration;

use futures::TryStreamExt;
use swiftwater::arrow::array::RecordBatch;
use swiftwater::engine::{Comparison, Literal, Predicate, Scan};
use swiftwater_tests::{PostgresServer, eventually, eventually_eq};

use super::*;

pub const MIXED: &str = r#"
    CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
    CREATE TABLE mixed (id int, n bigint, d float8, f real, m numeric(6, 2), b bool, day date, ts timestamp,
                        s text COLLATE "und-x-icu", ci text COLLATE blind, c char(3), u uuid);
    INSERT INTO mixed VALUES
        (1, 1, 'NaN', 0.1, 1.5, true, '2024-01-01', '2024-01-01 00:00:00.000001', 'a', 'a', 'a', NULL),
        (2, -5, '-0', 'NaN', -0.01, false, '1969-12-31', '1969-12-31 23:00', 'B', 'A', 'abc', NULL),
        (3, 9007199254740993, 0, -1, 0, true, '2024-01-02', '2024-01-01', 'it''s', 'b', '', NULL),
        (4, 2, 'inf'::float8 - 'inf', 0, 2, NULL, NULL, NULL, 'a\b', 'B', NULL, 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'),
        (5, NULL, -1.5, NULL, NULL, false, '2000-02-29', '2024-01-01 05:00', NULL, NULL, 'b', NULL),
        (6, 3, NULL, 1, 9999.99, NULL, NULL, NULL, '', '', 'a  ', NULL);
    DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET timezone = ''Asia/Kathmandu''', current_database()); END $$"#;

pub const FILTERS: &str = r"n > 1; 2 >= n; n <> 2; n = 9007199254740993; n IN (1, 2, 3, 4, NULL); n NOT IN (1, 2, 7, 8);
    n NOT IN (1, 7, 8, NULL); n IS NULL; NOT (n < 2 OR s = 'a'); n BETWEEN 1 AND 2; n < 1.5; n > 1 OR s > 'B';
    (n > 1 AND s < 'a') OR b; d > 1; d < -1; d <> 1; d = 0; d < 0; d >= 0; d = CAST('NaN' AS DOUBLE);
    d < CAST('inf' AS DOUBLE); f = 0.1; f = CAST(0.1 AS FLOAT); f > CAST(0.1 AS FLOAT); m >= 1.5;
    m < CAST(0 AS DECIMAL(6, 2)); m = CAST(-0.01 AS DECIMAL(6, 2)); b; NOT b; b IS NOT TRUE; b IS FALSE;
    day > '2024-01-01'; day <= DATE '1969-12-31'; ts > '2024-01-01T00:00:00Z'; ts <= '2024-01-01T05:00:00Z';
    s < 'a'; s >= 'B'; s = 'it''s'; s = 'a\b'; s = ''; s = concat('a', chr(0)); s IN ('a', 'b', 'c', 'd'); s <> 'a';
    ci = 'a'; ci <> 'a'; ci NOT IN ('a', 'b', 'c', 'd'); c = 'a'; c = 'a  '; c <> 'a'; u = 'oops';
    u = 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'; u IS NOT NULL";

/// The rows in memory, where nothing is pushed down, are the judge.
pub async fn assert_pushdown_changes_nothing(table: impl IntoTable + Clone) -> Result<()> {
    let whole = MemoryTable::new(over(table.clone(), "SELECT * FROM t").await?.collect().await?);
    for filter in FILTERS.split(';') {
        let sql = format!("SELECT id FROM t WHERE {filter} ORDER BY id");
        assert_eq!(ask(table.clone(), &sql).await?, ask(whole.clone(), &sql).await?, "{filter}");
    }
    Ok(())
}

#[tokio::test]
async fn pushdown_never_changes_an_answer() -> Result<()> {
    assert_pushdown_changes_nothing(table(&database(MIXED).await, "mixed")).await
}

#[tokio::test]
async fn the_server_is_asked_for_only_the_columns_and_rows_that_are_needed() -> Result<()> {
    let server = PostgresServer::builder().setting("log_statement", "all").start().await;
    let database = server.database().await;
    database.execute(MIXED).await;
    let (mixed, query) = (table(&database, "mixed"), Postgres::url(database.url()).query("SELECT * FROM mixed;"));
    for (table, sql, expected) in [
        (&mixed, "SELECT id FROM t WHERE n > 1 AND s > 'a'", r#"SELECT "id", "n", "s" FROM "mixed" WHERE "n" > 1"#),
        (&mixed, "SELECT count(*) FROM t", r#"SELECT 1 FROM "mixed""#),
        (&mixed, "SELECT id FROM t LIMIT 2", r#"SELECT "id" FROM "mixed" LIMIT 2"#),
        (&mixed, "SELECT s FROM t WHERE s = 'a' LIMIT 1", r#"SELECT "s" FROM "mixed" WHERE "s" = 'a'"#),
        (&mixed, "SELECT day FROM t WHERE day < '2000-01-01'", r#"WHERE "day" < DATE '2000-01-01'"#),
        (&mixed, "SELECT ts FROM t WHERE ts < '2000-01-01'", r#"WHERE "ts" < TIMESTAMP '2000-01-01 00:00:00.000000'"#),
        (&mixed.clone().option("pushDownPredicate", false), "SELECT n FROM t WHERE n = 1", r#""n" FROM "mixed""#),
        (&query, "SELECT n FROM t WHERE n = 1", ") swiftwater_query"),
    ] {
        ask(table.clone(), sql).await?;
        let log = server.log();
        let sent = log.rsplit("COPY (").next().unwrap().split(") TO STDOUT").next().unwrap();
        assert!(sent.ends_with(expected), "{sql}: {sent}");
    }
    Ok(())
}

const NUMBERS: &str = "
    CREATE TABLE numbers AS SELECT n, DATE '2024-01-01' + n AS day, TIMESTAMP '2024-01-01' + n * INTERVAL '1 hour' AS ts
    FROM generate_series(-2, 12) n; INSERT INTO numbers VALUES (NULL)";

async fn part_sizes(table: Postgres, filters: Vec<Predicate>, meanwhile: impl Future) -> Result<Vec<usize>> {
    let table = table.into_table().await?;
    let parts = table.partitioned().unwrap().parts(&Scan { filters, ..Scan::default() }).await?;
    meanwhile.await;
    let mut sizes = Vec::new();
    for part in parts {
        sizes.push(part().try_collect::<Vec<_>>().await?.iter().map(RecordBatch::num_rows).sum());
    }
    Ok(sizes)
}

#[tokio::test]
async fn bounds_place_the_cuts_and_leave_no_row_out() -> Result<()> {
    let database = database(NUMBERS).await;
    let cut = |column, lower, upper| table(&database, "numbers").partition_by(column, lower, upper, 4);
    // The cuts are at 3, 5 and 7.
    for table in [cut("N", "0", "10"), cut("day", "2024-01-01", "2024-01-11")] {
        assert_eq!(part_sizes(table, vec![], async {}).await?, [6, 2, 2, 6]);
    }
    let by_time = cut("ts", "2024-01-01", "2024-01-01 08:00:00");
    assert_eq!(part_sizes(by_time.clone(), vec![], async {}).await?, [5, 2, 2, 7]);
    assert_eq!(ask(by_time, "SELECT count(*), sum(n) FROM t").await?, ["16|75"]);
    assert_eq!(part_sizes(cut("n", "5", "5"), vec![], async {}).await?, [16]);
    let above_three = Predicate::Compare { column: 0, comparison: Comparison::Greater, value: Literal::Integer(3) };
    assert_eq!(part_sizes(cut("n", "0", "10"), vec![above_three], async {}).await?, [0, 1, 2, 6]);
    Ok(())
}

#[tokio::test]
async fn partitions_see_the_table_at_one_moment() -> Result<()> {
    let database = database(NUMBERS).await;
    let table = table(&database, "numbers").partition_by("n", 0, 10, 4);
    assert_eq!(part_sizes(table, vec![], database.execute("UPDATE numbers SET n = 0")).await?, [6, 2, 2, 6]);
    Ok(())
}

#[tokio::test]
async fn a_read_that_waits_for_an_overwrite_gets_the_new_rows() -> Result<()> {
    let database = database(NUMBERS).await;
    let (numbers, writer) = (over(table(&database, "numbers"), "SELECT n FROM t").await?, database.client().await);
    writer.batch_execute("BEGIN; TRUNCATE numbers; INSERT INTO numbers VALUES (1)").await.unwrap();
    let read = tokio::spawn(numbers.collect());
    let waiting =
        "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
    eventually_eq(["1"], async || database.rows(waiting).await).await;
    writer.batch_execute("COMMIT").await.unwrap();
    assert_eq!(read.await.unwrap()?.iter().map(RecordBatch::num_rows).sum::<usize>(), 1);
    Ok(())
}

#[tokio::test]
async fn rows_are_fetched_only_as_they_are_taken() -> Result<()> {
    let database = database("").await;
    let endless = Postgres::url(database.url()).query("SELECT generate_series(1, 1000000000000) AS n");
    let mut batches = over(endless, "SELECT n FROM t").await?.batches().await?;
    assert!(batches.try_next().await?.is_some());
    let readers = "SELECT wait_event FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'COPY%'";
    eventually_eq(["ClientWrite"], async || database.rows(readers).await).await;
    drop(batches);
    eventually("the read to end", async || database.rows(readers).await.is_empty()).await;
    Ok(())
}

#[tokio::test]
async fn the_users_sql_reaches_the_server_as_it_is() -> Result<()> {
    let database = database(NUMBERS).await;
    let postgres = || Postgres::url(database.url());
    for table in [
        postgres().query("SELECT max(n) AS n FROM numbers -- the last"),
        postgres().table("(SELECT n FROM numbers WHERE n > 11) AS last"),
        postgres().query("SELECT * FROM last").option("prepareQuery", "WITH last AS (SELECT 12 AS n)"),
        postgres().table("own").option("sessionInitStatement", "CREATE TEMP TABLE own AS SELECT 12 AS n"),
    ] {
        assert_eq!(ask(table, "SELECT n FROM t").await?, ["12"]);
    }
    Ok(())
}

#[tokio::test]
async fn each_mistake_is_named() -> Result<()> {
    let database = database(NUMBERS).await;
    let (numbers, query) = (|| table(&database, "numbers"), |sql| Postgres::url(database.url()).query(sql));
    for (table, expected) in [
        (Postgres::url(database.url()), "`dbtable` or `query` is required"),
        (numbers().query("SELECT 1"), "cannot go with `dbtable`"),
        (numbers().option("fetchsise", 1), "did you mean `fetchsize`?"),
        (numbers().option("partitionColumn", "n"), "needs all of"),
        (numbers().partition_by("n", 9, 1, 2), "above `upperBound`"),
        (numbers().partition_by("n", "1.5", 9, 2), "`1.5` is not a BIGINT"),
        (numbers().partition_by("m", 1, 9, 2), "there is no column `m`"),
        (numbers().partition_by("n", 1, 9, 100_000), "from 1 to 256"),
        (numbers().custom_schema("m INT"), "option `customSchema`"),
        (table(&database, "missing"), "\"missing\" does not exist"),
        (query("SELECT 1 AS n").partition_by("n", 1, 9, 2), "cannot go with `query`"),
        (query("SELECT 1 AS n, 2 AS n"), "two columns are named `n`"),
        (query("SELECT pg_sleep(60)::text AS n").option("queryTimeout", "500 ms"), "statement timeout"),
    ] {
        assert_fails(ask(table, "SELECT * FROM t").await, expected);
    }
    let before = over(numbers(), "SELECT n FROM t").await?;
    database.execute("ALTER TABLE numbers ALTER n TYPE real").await;
    assert_fails(before.collect().await, "column `n` has changed to float4");
    Ok(())
}

#[tokio::test]
async fn a_flow_looks_rows_up_in_a_table_that_is_read_again() -> Result<()> {
    let database =
        database("CREATE TABLE rates (id bigint, rate int); INSERT INTO rates VALUES (0, 10), (0, -1)").await;
    let mut pipeline = Pipeline::new("test");
    let rates = table(&database, "rates").refresh_interval(Duration::from_millis(50));
    pipeline.create_view("rates", pipeline.read(rates).await?)?;
    pipeline.create_view(
        "ticks",
        pipeline.read_stream(Rate::from(swiftwater::connectors::Options::default()).option("rowsPerSecond", 50))?,
    )?;
    pipeline.create_sink("seen", table(&database, "seen").upsert_key(["rate"]))?;
    let joined = pipeline.sql("SELECT rate FROM ticks JOIN rates ON value % 2 = id WHERE rate > 0")?;
    pipeline.append_flow("flow", "seen", joined);
    let running = pipeline.start().await?;
    let seen = async || database.try_rows("SELECT rate FROM seen ORDER BY 1").await.unwrap_or_default();
    eventually_eq(["10"], seen).await;
    write("SELECT 0 AS id, 20 AS rate", table(&database, "rates").truncate(), SaveMode::Overwrite).await?;
    eventually_eq(["10", "20"], seen).await;
    running.stop().await
}
