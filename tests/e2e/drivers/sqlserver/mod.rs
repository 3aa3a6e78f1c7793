//! The formats `sqlserver` and `sqldw`. Neither server runs here, so these check the SQL and the bytes that we send.

mod mock;

use mock::{Mock, NVARCHAR_MAX, error, long_text, metadata};
use swiftwater::SaveMode;

use super::contract::{extremes, numbers};
use super::{assert_fails, lines, select};
use crate::cli::assert_has;

const BIGINT: &[u8] = &[0x26, 8];

fn one_bigint(name: &str) -> Vec<u8> {
    [metadata(&[(name, BIGINT)]), vec![0xD1, 8, 1, 0, 0, 0, 0, 0, 0, 0]].concat()
}

/// A server on which every table exists, with the column `id`.
async fn with_tables(format: &'static str) -> Mock {
    let mock = Mock::start(format).await;
    mock.describe(&[("id", "bigint")]);
    mock.reply("SELECT 1 WHERE OBJECT_ID", one_bigint(""));
    mock.reply("SELECT TOP 0", metadata(&[("id", BIGINT)]));
    mock
}

/// The statements that change something, with the test for an identity column left out.
fn changes(mock: &Mock) -> Vec<String> {
    let is_change = |sql: &String| {
        !["(login)", "SET", "SELECT 1", "SELECT OBJECT", "SELECT TOP", "EXEC sp_d"].iter().any(|it| sql.starts_with(it))
    };
    let shorten =
        |sql: String| sql.split("; ").filter(|part| !part.contains("IDENTITY_INSERT")).collect::<Vec<_>>().join("; ");
    mock.heard().into_iter().filter(is_change).map(shorten).collect()
}

#[tokio::test]
async fn extremes_that_are_loaded_read_back_the_same() {
    let (mock, schema) = (Mock::start("sqlserver").await, extremes(&[]).schema());
    let bytes =
        [&[0x68, 1], BIGINT, &[0x6D, 8], &[0x6A, 17, 38, 9], NVARCHAR_MAX, &[0xA5, 0xFF, 0xFF], &[0x28], &[0x2A, 6]];
    let names = ["bit", "bigint", "float", "decimal(38,9)", "nvarchar(max)", "varbinary(max)", "date", "datetime2(6)"];
    let columns =
        || schema.fields().iter().map(|field| field.name().as_str()).zip([1, 0, 1, 1, 1, 1, 2, 2, 3, 4, 5, 6, 7, 7]);
    mock.reply("SELECT TOP 0", metadata(&columns().map(|(name, kind)| (name, bytes[kind])).collect::<Vec<_>>()));
    let table = mock.place.table("a");
    table.write(extremes(&[]), SaveMode::Append).await.unwrap();
    let created = "CREATE TABLE [scratch] ([id] BIGINT, [flag] BIT, [tiny] SMALLINT, [small] SMALLINT, [select] INT, \
        [big] BIGINT, [single] REAL, [wide] FLOAT, [exact] DECIMAL(38, 9), [words] NVARCHAR(MAX), \
        [bytes] VARBINARY(MAX), [day] DATE, [local] DATETIME2(6), [zoned] DATETIMEOFFSET(6))";
    assert_eq!(changes(&mock)[1], created);

    mock.describe(&columns().map(|(name, kind)| (name, names[kind])).collect::<Vec<_>>());
    mock.reply("SELECT [id]", mock.loaded());
    let read = table.with("customSchema", "single FLOAT, `local` TIMESTAMP_NTZ").rows("SELECT * FROM t").await;
    assert_eq!(read, lines(&extremes(&[]).collect().await.unwrap()));
}

#[tokio::test]
async fn times_are_read_as_the_protocol_defines_them() {
    let mock = Mock::start("sqlserver").await;
    mock.describe(&[("at", "datetimeoffset(0)")]);
    // Second 3,661 of day 738,885 since 0001-01-01, in UTC, and an offset of 120 minutes.
    let row = vec![0xD1, 8, 0x4D, 0x0E, 0, 0x45, 0x46, 0x0B, 120, 0];
    mock.reply("SELECT [at]", [metadata(&[("at", &[0x2B, 0])]), row].concat());
    assert_eq!(mock.place.table("a").rows("SELECT * FROM t").await, ["2024-01-01T01:01:01Z"]);
}

#[tokio::test]
async fn types_and_filters_are_spelled_in_transact_sql() {
    let mock = Mock::start("sqlserver").await;
    let stored = [
        "tinyint",
        "money",
        "datetime",
        "datetime2(7)",
        "uniqueidentifier",
        "time(7)",
        "timestamp",
        "bit",
        "varchar(9)",
    ];
    mock.describe(&["n", "m", "d", "d2", "u", "t]", "v", "b", "s"].into_iter().zip(stored).collect::<Vec<_>>());
    let table = mock.place.table("dbo.[it's]");
    let types = "SMALLINT,DECIMAL(19,4),TIMESTAMP,TIMESTAMP,STRING,STRING,BINARY,BOOLEAN,STRING";
    assert_eq!(table.types().await.replace(' ', ""), types);
    assert_has(&mock.heard().concat(), "@tsql = N'SELECT * FROM [dbo].[it''s] WHERE 1 = 0'");

    let sent = async |query| {
        table.rows(query).await;
        mock.heard().pop().unwrap()
    };
    let limited = "SELECT TOP (3) CONVERT(DECIMAL(19, 4), [m]), CONVERT(NVARCHAR(MAX), [t]]]) FROM [dbo].[it's]";
    assert_eq!(sent(r#"SELECT m, "t]" FROM t LIMIT 3"#).await, limited);
    assert_has(&sent("SELECT n FROM t WHERE b = true").await, "WHERE [b] = 1");
    assert_has(&sent("SELECT n FROM t WHERE s = 'é'';'").await, "WHERE [s] = N'é'';'");
    assert_eq!(sent("SELECT s FROM t WHERE s > 'a'").await, "SELECT [s] FROM [dbo].[it's]");
    let late = "WHERE CONVERT(DATETIME2(6), [d2]) <= CAST('2024-01-02 00:00:00.000000' AS DATETIME2(6))";
    assert_has(&sent("SELECT n FROM t WHERE d2 <= '2024-01-02'").await, late);
}

#[tokio::test]
async fn an_overwrite_is_one_transaction() {
    let mock = with_tables("sqlserver").await;
    mock.place.table("shop.dbo.[it's]").write(numbers(0..3).await, SaveMode::Overwrite).await.unwrap();
    let expected = [
        "BEGIN TRANSACTION",
        "CREATE TABLE [shop].[dbo].[scratch] ([id] BIGINT)",
        "CREATE TABLE [#swiftwater_rows] ([id] BIGINT NULL)",
        "INSERT BULK #swiftwater_rows ([id] bigint)",
        "(rows)",
        "INSERT INTO [shop].[dbo].[scratch] ([id]) SELECT [id] FROM [#swiftwater_rows]",
        "DROP TABLE [shop].[dbo].[it's]",
        "EXEC [shop].sys.sp_rename N'[shop].[dbo].[scratch]', N'it''s'",
        "COMMIT",
    ];
    assert_eq!(changes(&mock), expected);

    mock.reply("INSERT INTO", error(2627, "Violation of PRIMARY KEY"));
    assert_fails(mock.place.table("a").write(numbers(0..3).await, SaveMode::Overwrite).await, "KEY (error 2627)");
    assert!(changes(&mock).last().unwrap().starts_with("INSERT INTO"));
}

#[tokio::test]
async fn an_overwrite_moves_no_table_to_another_schema() {
    let mock = with_tables("sqlserver").await;
    mock.reply("OBJECT_SCHEMA_NAME", [metadata(&[("", NVARCHAR_MAX)]), vec![0xD1], long_text("dbo")].concat());
    for (name, schema) in [("a", "dbo"), ("own.a", "own")] {
        mock.place.table(name).write(numbers(0..3).await, SaveMode::Overwrite).await.unwrap();
        let changes = changes(&mock).join("; ");
        assert_has(&changes, &format!("CREATE TABLE [{schema}].[scratch]"));
        assert_has(&changes, &format!("DROP TABLE [{schema}].[a]; EXEC sys.sp_rename N'[{schema}].[scratch]', N'a'"));
    }
}

#[tokio::test]
async fn an_identity_column_is_looked_for_in_the_tables_own_database() {
    let mock = with_tables("sqlserver").await;
    mock.place.table("shop.dbo.a").write(numbers(0..3).await, SaveMode::Append).await.unwrap();
    let search = "FROM [shop].sys.identity_columns WHERE object_id = OBJECT_ID(N'[shop].[dbo].[a]')";
    assert_has(&mock.heard().concat(), search);
}

#[tokio::test]
async fn synapse_takes_no_primary_key() {
    let mock = with_tables("sqldw").await;
    let table = mock.place.table("a").with("primaryKey", "id");
    assert_fails(table.write(numbers(0..3).await, SaveMode::Overwrite).await, "enforces no key");
}

#[tokio::test]
async fn synapse_gets_no_ddl_within_a_transaction() {
    let mock = with_tables("sqldw").await;
    mock.place.table("a").write(numbers(0..3).await, SaveMode::Overwrite).await.unwrap();
    let expected = [
        "CREATE TABLE [scratch] ([id] BIGINT)",
        "CREATE TABLE [#swiftwater_rows] ([id] BIGINT NULL) WITH (HEAP, DISTRIBUTION = ROUND_ROBIN)",
        "INSERT BULK #swiftwater_rows ([id] bigint)",
        "(rows)",
        "BEGIN TRANSACTION",
        "INSERT INTO [scratch] ([id]) SELECT [id] FROM [#swiftwater_rows]",
        "COMMIT",
        "BEGIN TRANSACTION",
        "COMMIT TRANSACTION; RENAME OBJECT [a] TO [scratch]; BEGIN TRY RENAME OBJECT [scratch] TO [a]; END TRY \
         BEGIN CATCH RENAME OBJECT [scratch] TO [a]; THROW; END CATCH; DROP TABLE [scratch]; BEGIN TRANSACTION",
        "COMMIT",
    ];
    assert_eq!(changes(&mock), expected);
}

#[tokio::test]
async fn a_value_too_long_for_a_bulk_load_goes_as_a_parameter() {
    let mock = with_tables("sqlserver").await;
    mock.reply("SELECT TOP 0", metadata(&[("id", NVARCHAR_MAX)]));
    mock.place.table("a").write(select("SELECT repeat('x', 40000) AS id"), SaveMode::Append).await.unwrap();
    assert_has(&changes(&mock).join(" "), "(rows) (call of 80 kB) BEGIN TRANSACTION INSERT INTO [a]");
}

#[tokio::test]
async fn an_error_after_some_rows_fails_the_read() {
    let mock = with_tables("sqlserver").await;
    mock.reply("SELECT [id]", [one_bigint("id"), error(8134, "Divide by zero")].concat());
    assert_fails(mock.place.table("a").try_rows("SELECT * FROM t").await, "Divide by zero");
}

#[tokio::test]
async fn by_default_no_password_goes_to_a_server_without_tls() {
    let mock = with_tables("sqlserver").await;
    let mut table = mock.place.table("a");
    table.options.retain(|(name, _)| name != "encrypt");
    assert_fails(table.try_rows("SELECT * FROM t").await, "encryption");
    assert_eq!(mock.heard(), [""; 0]);
}
