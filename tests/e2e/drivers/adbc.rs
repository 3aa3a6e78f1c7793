//! The format `adbc`, with the real driver for PostgreSQL.

use swiftwater::SaveMode;
use swiftwater_tests::{Database, Folder, adbc_driver, postgres};

use super::contract::{FILTERS, actions_all_run, filters_agree, numbers, save_modes_hold, values_survive};
use super::{Place, assert_fails, select};

async fn through_postgres() -> (Database, Place) {
    let database = postgres().await.database().await;
    let place =
        Place::new("adbc").with("driver", adbc_driver("postgresql").await.display()).with("uri", database.url());
    (database, place)
}

#[tokio::test]
async fn extremes_survive_in_postgres() {
    let (database, place) = through_postgres().await;
    values_survive(&place.table("a"), &[]).await;
    // The driver reads `numeric` as text.
    filters_agree(&place.table("a").with("customSchema", "exact DECIMAL(38, 9)"), &FILTERS).await;
    let stored = database.rows("SELECT exact, words, day, zoned AT TIME ZONE 'UTC' FROM a WHERE id = 2").await;
    assert_eq!(stored, [r"-0.000000001|é😀 '; -- \ ?|1969-12-31|1969-12-31 23:59:59.000001"]);
}

#[tokio::test]
async fn save_modes_hold_in_a_schema_of_postgres() {
    let (database, place) = through_postgres().await;
    database.execute(r#"CREATE SCHEMA "My ""s""""#).await;
    save_modes_hold(&place.table(r#""My ""s"""."a; b""#)).await;
    assert_eq!(database.rows("SELECT tablename FROM pg_tables WHERE schemaname !~ '^(pg_|info)'").await, ["a; b"]);
}

#[tokio::test]
async fn every_statement_of_an_action_runs() {
    let (_database, place) = through_postgres().await;
    actions_all_run(&place.table("a")).await;
}

#[tokio::test]
async fn the_server_converts_and_checks_rows_for_a_table_that_exists() {
    let (database, place) = through_postgres().await;
    database.execute("CREATE TABLE a (note text DEFAULT 'none', \"ID\" float8 CHECK (\"ID\" < 5))").await;
    let table = place.table("a");
    table.write(numbers(1..3).await, SaveMode::Append).await.unwrap();
    assert_fails(
        table.with("truncate", true).write(numbers(0..9).await, SaveMode::Overwrite).await,
        "check constraint",
    );
    database.execute("CREATE VIEW seen AS SELECT * FROM a").await;
    assert_fails(table.write(numbers(0..9).await, SaveMode::Overwrite).await, "depend");
    assert_eq!(database.rows("SELECT * FROM a ORDER BY 2").await, ["none|1", "none|2"]);
    assert_eq!(database.rows("SELECT tablename FROM pg_tables WHERE schemaname = 'public'").await, ["a"]);
}

#[tokio::test]
async fn rows_stream_and_a_late_failure_is_reported() {
    let (_database, place) = through_postgres().await;
    let failing = place.with("query", "SELECT 1 / (5000 - n) AS n FROM generate_series(1, 5000) n");
    let failing = failing.with("queryOptions.adbc.postgresql.batch_size_hint_bytes", 1000);
    assert_eq!(failing.rows("SELECT n FROM t LIMIT 2").await, ["0", "0"]);
    assert_fails(failing.try_rows("SELECT sum(n) FROM t").await, "division by zero");
    let slow = place.with("query", "SELECT 1 AS n FROM pg_sleep(100)").with("queryTimeout", "200 ms");
    assert_fails(slow.try_rows("SELECT n FROM t").await, "cancel");
}

#[tokio::test]
async fn mistakes_are_explained_without_the_password() {
    let ((database, place), folder) = (through_postgres().await, Folder::new("drivers"));
    let table = place.table("a");
    let missing = table.with("driver", folder.path().join("libmissing.so").display());
    assert_fails(missing.try_rows("SELECT * FROM t").await, "cannot load the ADBC driver");
    assert_fails(table.with("primaryKey", "id").write(select("SELECT 1 AS id"), SaveMode::Append).await, "primaryKey");
    let malformed = table.with("uri", database.url().replace("postgres@", "postgres:hunter2%zz@"));
    let error = malformed.try_rows("SELECT * FROM t").await.unwrap_err().to_string();
    assert!(error.contains("percent-encoded") && !error.contains("hunter2"), "{error}");
}
