//! Redshift cannot run here. Its SQL runs on PostgreSQL, with stand-ins for the type, the function and the view that
//! it adds.

use swiftwater_tests::unique;

use super::reads::{MIXED, assert_pushdown_changes_nothing};
use super::types::{assert_read_as, assert_same, table_of};
use super::*;

const TYPES: &[(&str, &str, &[&str])] = &[
    ("boolean", "BOOLEAN", &["true", "false"]),
    ("smallint", "SMALLINT", &["-32768"]),
    ("integer", "INT", &["2147483647"]),
    ("bigint", "BIGINT", &["-9223372036854775808", "9223372036854775807"]),
    ("real", "FLOAT", &["NaN", "-Infinity", "3.4028235e38", "0.1"]),
    ("double precision", "DOUBLE", &["Infinity", "1.7976931348623157e308", "5e-324"]),
    ("numeric(38, 37)", "DECIMAL(38,37)", &["-9.9999999999999999999999999999999999999", "1e-37"]),
    ("varchar(100)", "STRING", &["", "it''s \"é🦀\"\n", "\\", "\\''); --", "~^|\\N", "NULL", "inf"]),
    ("bytea", "BINARY", &["", "\\x00ff5c"]),
    ("date", "DATE", &["0001-01-01", "9999-12-31"]),
    ("timestamp", "TIMESTAMP_NTZ", &["1969-12-31 23:59:59.999999"]),
    ("timestamptz", "TIMESTAMP", &["2024-03-31 02:30:00.000001+05:45"]),
];

/// Redshift reads a backslash in a literal as an escape.
const STAND_INS: &str = "
    CREATE DOMAIN varbyte AS bytea; CREATE FUNCTION from_hex(text) RETURNS bytea RETURN decode($1, 'hex');
    CREATE VIEW svv_rls_relation (datname, relschema, relname, is_rls_on) AS
        SELECT current_database(), schemaname, tablename, rowsecurity FROM pg_tables;
    DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET standard_conforming_strings = off', current_database()); END $$";

fn redshift(database: &Database, name: &str) -> Redshift {
    Redshift::url(database.url().replace("postgresql:", "jdbc:redshift:")).table(name)
}

#[tokio::test]
async fn every_type_survives_a_copy() -> Result<()> {
    let database = table_of(TYPES).await;
    database.execute(STAND_INS).await;
    let given = || redshift(&database, "given").option("preferTimestampNTZ", true);
    assert_read_as(given(), TYPES).await?;
    copy(given(), redshift(&database, "made").option("batchsize", 3), SaveMode::ErrorIfExists).await?;
    assert_same(&database, "made").await;
    assert_fails(write("SELECT [1] AS a", redshift(&database, "made"), SaveMode::Overwrite).await, "`to_json`");
    let staged = redshift(&database, "given").option("tempdir", "unused");
    assert_fails(ask(staged, "SELECT * FROM t").await, "is not needed");
    Ok(())
}

#[tokio::test]
async fn pushdown_never_changes_an_answer() -> Result<()> {
    let database = database(MIXED).await;
    // Redshift has no such type.
    database.execute("ALTER TABLE mixed ALTER u TYPE varchar").await;
    database.execute(STAND_INS).await;
    assert_pushdown_changes_nothing(redshift(&database, "mixed")).await
}

async fn assert_modes(table: Redshift) -> Result<()> {
    let row = r"SELECT 1 AS id, 'it''s \ é' AS s, CAST(1.5 AS DECIMAL(9, 2)) AS m, DATE '2024-02-29' AS day, decode('00ff', 'hex') AS b";
    write(row, table.clone(), SaveMode::ErrorIfExists).await?;
    write(row, table.clone(), SaveMode::Append).await?;
    assert_eq!(write(row, table.clone(), SaveMode::Ignore).await?, Written::Ignored);
    assert_fails(write(&fails_late(), table.clone().truncate(), SaveMode::Overwrite).await, "zero");
    copy(table.clone(), table.clone().truncate(), SaveMode::Overwrite).await?;
    copy(table.clone().partition_by("id", 0, 9, 2), table.clone(), SaveMode::Overwrite).await?;
    assert_eq!(ask(table, "SELECT * FROM t WHERE id = 1").await?, [r"1|it's \ é|1.50|2024-02-29|00ff"; 2]);
    Ok(())
}

#[tokio::test]
async fn every_mode_works() -> Result<()> {
    assert_modes(redshift(&database(STAND_INS).await, "t")).await
}

#[tokio::test]
async fn an_overwrite_drops_no_table_that_more_than_its_rows_hang_on() -> Result<()> {
    let database = database(&format!(
        "{STAND_INS}; CREATE TABLE viewed (id bigint); CREATE VIEW view AS TABLE viewed;
         CREATE TABLE parent (id bigint PRIMARY KEY); CREATE TABLE child (id bigint REFERENCES parent);
         CREATE TABLE guarded (id bigint); ALTER TABLE guarded ENABLE ROW LEVEL SECURITY"
    ))
    .await;
    for (name, obstacle) in
        [("viewed", "but a view"), ("parent", "but a foreign key"), ("guarded", "its row-level security")]
    {
        assert_fails(write("SELECT 1 AS id", redshift(&database, name), SaveMode::Overwrite).await, obstacle);
        write("SELECT 1 AS id", redshift(&database, name).truncate(), SaveMode::Overwrite).await?;
    }
    assert_eq!(database.rows("SELECT * FROM view, parent, guarded").await, ["1|1|1"]);
    Ok(())
}

#[tokio::test]
#[ignore = "needs a cluster, named in REDSHIFT_URL"]
async fn every_mode_works_on_a_real_cluster() -> Result<()> {
    let name = unique("swiftwater_test");
    let table = Redshift::url(swiftwater::env("REDSHIFT_URL")?).table(&name);
    assert_modes(table.clone()).await?;
    write("SELECT 1 AS id", table.option("postactions", format!("DROP TABLE {name}")), SaveMode::Append).await.map(drop)
}
