use super::*;

const OLD: &str = "CREATE TABLE t (id bigint PRIMARY KEY, note text DEFAULT 'old'); INSERT INTO t VALUES (0)";
const TABLES: &str = "SELECT tablename FROM pg_tables WHERE schemaname = 'public' ORDER BY 1";

/// Each way in which an overwrite is carried out.
fn overwrites(table: Postgres) -> [Postgres; 4] {
    let parallel = table.clone().option("numPartitions", 3);
    [table.clone().truncate(), parallel.clone().truncate(), table, parallel]
}

#[tokio::test]
async fn each_mode_creates_a_missing_table_and_has_its_way_with_an_existing_one() -> Result<()> {
    let database = database("").await;
    for (mode, outcome, expected) in [
        (SaveMode::ErrorIfExists, None, &["1"][..]),
        (SaveMode::Ignore, Some(Written::Ignored), &["1"]),
        (SaveMode::Append, Some(Written::Rows(1)), &["1", "2"]),
        (SaveMode::Overwrite, Some(Written::Rows(1)), &["2"]),
    ] {
        database.execute("DROP TABLE IF EXISTS t").await;
        assert_eq!(write("SELECT 1 AS id", table(&database, "t"), mode).await?, Written::Rows(1));
        let second = write(r#"SELECT 2 AS "ID""#, table(&database, "t"), mode).await;
        match outcome {
            Some(outcome) => assert_eq!(second?, outcome),
            None => assert_fails(second, "already exists"),
        }
        assert_eq!(database.rows("SELECT * FROM t ORDER BY 1").await, expected);
        assert_eq!(database.rows(TABLES).await, ["t"]);
    }
    Ok(())
}

#[tokio::test]
async fn a_failed_write_leaves_everything_as_it_was() {
    let database = database(OLD).await;
    for destination in overwrites(table(&database, "t")) {
        assert_fails(write(&fails_late(), destination.clone(), SaveMode::Overwrite).await, "zero");
        let fails_last = destination.option("postactions", "SELECT 1 / 0");
        assert_fails(write("SELECT 1 AS id", fails_last, SaveMode::Overwrite).await, "option `postactions`");
    }
    assert_fails(write(&fails_late(), table(&database, "t"), SaveMode::Append).await, "zero");
    assert_fails(write(&fails_late(), table(&database, "new"), SaveMode::Append).await, "zero");
    for mode in [SaveMode::Append, SaveMode::Overwrite] {
        let twice = "SELECT 1 AS id UNION ALL SELECT 1";
        assert_fails(write(twice, table(&database, "t").truncate(), mode).await, "duplicate key");
    }
    assert_eq!(database.rows("SELECT * FROM t").await, ["0|old"]);
    assert_eq!(database.rows(TABLES).await, ["t"]);
}

#[tokio::test]
async fn a_query_can_overwrite_the_table_that_it_reads() -> Result<()> {
    let database = database("CREATE TABLE t AS SELECT generate_series(1, 20000)::bigint AS id").await;
    let mut first = 1;
    for source in [table(&database, "t"), table(&database, "t").partition_by("id", 0, 20000, 3)] {
        for destination in overwrites(table(&database, "t")) {
            over(source.clone(), "SELECT id + 1 AS id FROM t").await?.write(destination, SaveMode::Overwrite).await?;
            first += 1;
            let expected = format!("20000|{first}|{}", first + 19999);
            assert_eq!(database.rows("SELECT count(DISTINCT id), min(id), max(id) FROM t").await, [expected]);
        }
    }
    // The reader stops early here, and must let go of the table all the same.
    let some = over(table(&database, "t").option("pushDownLimit", false), "SELECT id FROM t LIMIT 5").await?;
    assert_eq!(some.write(table(&database, "t"), SaveMode::Overwrite).await?, Written::Rows(5));
    assert_eq!(copy(table(&database, "t"), table(&database, "t"), SaveMode::Append).await?, Written::Rows(5));
    assert_eq!(database.rows(TABLES).await, ["t"]);
    Ok(())
}

#[tokio::test]
async fn truncate_keeps_the_table_and_reaches_others_only_if_asked() -> Result<()> {
    let database = database(&format!(
        "{OLD}; CREATE TABLE child (id bigint REFERENCES t); INSERT INTO child VALUES (0);
         CREATE TABLE parted (id bigint GENERATED ALWAYS AS IDENTITY) PARTITION BY HASH (id);
         CREATE TABLE part PARTITION OF parted FOR VALUES WITH (MODULUS 1, REMAINDER 0); INSERT INTO part VALUES (0)"
    ))
    .await;
    let overwrite = async |table| write("SELECT 1 AS id", table, SaveMode::Overwrite).await;
    assert_fails(overwrite(table(&database, "t")).await, "a foreign key refers to it");
    assert_fails(overwrite(table(&database, "t").truncate()).await, "foreign key");
    overwrite(table(&database, "t").truncate().option("cascadeTruncate", true)).await?;
    overwrite(table(&database, "parted").truncate()).await?;
    assert_eq!(database.rows("SELECT *, (SELECT count(*) FROM child) FROM t, part").await, ["1|old|1|0"]);
    Ok(())
}

#[tokio::test]
async fn an_overwrite_drops_no_table_that_more_than_its_rows_hang_on() -> Result<()> {
    let database = database(
        "CREATE TABLE whole (id bigint) PARTITION BY RANGE (id);
         CREATE TABLE part PARTITION OF whole FOR VALUES FROM (0) TO (9);
         CREATE TABLE viewed (id bigint); CREATE VIEW view AS TABLE viewed;
         CREATE TABLE guarded (id bigint); ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
         CREATE TABLE published (id bigint); CREATE PUBLICATION news FOR TABLE published",
    )
    .await;
    for (name, obstacle) in [
        ("whole", "lose its partitions"),
        ("part", "vanish from its parent"),
        ("viewed", "a view"),
        ("guarded", "row-level security"),
        ("published", "publication"),
    ] {
        assert_fails(write("SELECT 1 AS id", table(&database, name), SaveMode::Overwrite).await, obstacle);
        write("SELECT 1 AS id", table(&database, name).truncate(), SaveMode::Overwrite).await?;
    }
    assert_eq!(database.rows("SELECT * FROM whole, view, guarded, published").await, ["1|1|1|1"]);
    Ok(())
}

#[tokio::test]
async fn an_overwritten_table_stays_in_its_schema() -> Result<()> {
    // The user's own schema comes first in the search path.
    let database = database(&format!("{OLD}; CREATE SCHEMA AUTHORIZATION CURRENT_USER")).await;
    for destination in overwrites(table(&database, "t")) {
        write("SELECT 1 AS id", destination, SaveMode::Overwrite).await?;
        assert_eq!(database.rows("SELECT id FROM public.t").await, ["1"]);
    }
    Ok(())
}

#[tokio::test]
async fn a_new_table_is_shaped_by_its_options() -> Result<()> {
    let database = database("").await;
    let shaped = table(&database, "t")
        .option("createTableColumnTypes", "NAME VARCHAR(5), id INT")
        .option("createTableOptions", "WITH (fillfactor = 70)")
        .option("primaryKey", "id")
        .option("isolationLevel", "SERIALIZABLE")
        .option("batchsize", 1);
    let rows = "SELECT * FROM (VALUES (1, 'a'), (2, 'b')) AS given (id, name)";
    write(rows, shaped.clone(), SaveMode::Append).await?;
    let columns = "SELECT format_type(atttypid, atttypmod), attnotnull, reloptions FROM pg_attribute, pg_class c
                   WHERE attrelid = c.oid AND relname = 't' AND attnum > 0 ORDER BY attnum";
    assert_eq!(database.rows(columns).await, ["integer|t|{fillfactor=70}", "character varying(5)|f|{fillfactor=70}"]);
    write("SELECT 'c' AS name, 2 AS id", shaped.option("preactions", "DELETE FROM t WHERE id = 2"), SaveMode::Append)
        .await?;
    assert_eq!(database.rows("SELECT * FROM t ORDER BY id").await, ["1|a", "2|c"]);
    Ok(())
}

#[tokio::test]
async fn a_primary_key_is_named_after_its_table_unless_that_name_is_taken() -> Result<()> {
    let database = database("CREATE TABLE crowded_pkey ()").await;
    let long = "é".repeat(31);
    for (name, key) in [("t", "t_pkey"), (&*long, &*("é".repeat(29) + "_pkey")), ("crowded", "swiftwater_")] {
        for mode in [SaveMode::ErrorIfExists, SaveMode::Overwrite] {
            write("SELECT 1 AS id", table(&database, name).option("primaryKey", "id"), mode).await?;
            let keys =
                format!("SELECT conname FROM pg_constraint WHERE conrelid = '{name}'::regclass AND contype = 'p'");
            let keys = database.rows(&keys).await;
            assert!(keys.concat().starts_with(key), "{keys:?}");
        }
    }
    Ok(())
}
