use swiftwater::connectors::formats::type_name;

use super::*;

/// A column's type in Postgres, what it is read as, and values that must survive a copy.
const TYPES: &[(&str, &str, &[&str])] = &[
    ("boolean", "BOOLEAN", &["true", "false"]),
    ("smallint", "SMALLINT", &["-32768", "32767"]),
    ("integer", "INT", &["-2147483648", "2147483647"]),
    ("bigint", "BIGINT", &["-9223372036854775808", "9223372036854775807", "9007199254740993"]),
    ("real", "FLOAT", &["NaN", "-Infinity", "3.4028235e38", "1e-45", "-0", "0.1"]),
    ("double precision", "DOUBLE", &["NaN", "Infinity", "1.7976931348623157e308", "5e-324", "-0"]),
    ("numeric(38, 0)", "DECIMAL(38,0)", &["99999999999999999999999999999999999999", "-10000", "0"]),
    ("numeric(38, 37)", "DECIMAL(38,37)", &["-9.9999999999999999999999999999999999999", "1e-37"]),
    ("numeric(12, 2)", "DECIMAL(12,2)", &["0.01", "-9999999999.99", "100000000", "12.5"]),
    ("numeric(9, 3)", "DECIMAL(9,3)", &["0.001", "10000.1"]),
    ("numeric(3, 8)", "DECIMAL(8,8)", &["0.00000123"]),
    ("numeric(2, -3)", "DECIMAL(5,0)", &["99000"]),
    ("text", "STRING", &["", "it''s \\ \"é🦀\"\n\t\\N"]),
    ("varchar(3)", "STRING", &["abc", " "]),
    ("char(3)", "STRING", &["a"]),
    ("bytea", "BINARY", &["", "\\x00ff5c"]),
    ("date", "DATE", &["4713-01-01 BC", "1970-01-01", "5874897-12-31"]),
    ("timestamp", "TIMESTAMP", &["4713-01-01 00:00:00 BC", "1969-12-31 23:59:59.999999", "250000-01-01"]),
    ("timestamptz", "TIMESTAMP", &["2024-03-31 02:30:00.000001+05:45"]),
    ("uuid", "STRING", &["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"]),
    ("json", "STRING", &["{\"a\":  [1, null]}"]),
    ("jsonb", "STRING", &["{\"a\": 1}", "null"]),
    ("mood", "STRING", &["so so"]),
    ("positive", "INT", &["7"]),
];

/// The same for types that only the server can parse, so that they travel in `INSERT`s.
const PARSED_TYPES: &[(&str, &str, &[&str])] = &[
    ("bigint[]", "ARRAY<BIGINT>", &["{}", "{1,NULL,-9223372036854775808}"]),
    ("text[]", "ARRAY<STRING>", &["{\"a,b\",\"NULL\",NULL,\"\",\"\\\\\\\"\"}"]),
    ("numeric(5, 2)[]", "ARRAY<DECIMAL(5,2)>", &["{1.50,-0.01}"]),
    ("timestamptz[]", "ARRAY<TIMESTAMP>", &["{\"2024-01-01 00:00:00.5+01\"}"]),
    ("mood[]", "ARRAY<STRING>", &["{glad}"]),
    ("positive[]", "ARRAY<INT>", &["{1,2}"]),
    ("interval", "STRING", &["1 year -2 days 00:00:00.000001"]),
    ("money", "STRING", &["-12.34"]),
    ("xml", "STRING", &["<a>b</a>"]),
    ("inet", "STRING", &["127.0.0.1", "127.0.0.1/8", "::1"]),
    ("point", "STRING", &["(1.5,-2)"]),
    ("int4range", "STRING", &["[1,5)", "empty"]),
    ("tsvector", "STRING", &["a:1 b"]),
    ("pg_lsn", "STRING", &["16/B374D848"]),
    ("pair", "STRING", &["(1,\"a b\")", "(,)"]),
];

const OWN_TYPES: &str = "
    CREATE TYPE mood AS ENUM ('glad', 'so so'); CREATE DOMAIN positive AS int CHECK (VALUE > 0);
    CREATE TYPE pair AS (n int, s text);
    DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET timezone = ''Asia/Kathmandu''', current_database()); END $$";

/// The table `given`, with a column for each type. Columns that have run out of values are NULL.
pub async fn table_of(types: &[(&str, &str, &[&str])]) -> Database {
    let columns: Vec<_> = types.iter().enumerate().map(|(index, (name, ..))| format!("c{index} {name}")).collect();
    let row = |row: usize| {
        let values = types.iter().map(|(.., values)| values.get(row).map_or("NULL".into(), |text| format!("'{text}'")));
        format!("({row}, {})", values.collect::<Vec<_>>().join(", "))
    };
    let (columns, rows) = (columns.join(", "), (0..7).map(row).collect::<Vec<_>>().join(", "));
    database(&format!("{OWN_TYPES}; CREATE TABLE given (id int, {columns}); INSERT INTO given VALUES {rows}")).await
}

pub async fn assert_same(database: &Database, copy: &str) {
    let rows = async |table| database.rows(&format!("SELECT * FROM {table} ORDER BY id")).await;
    assert_eq!(rows(copy).await, rows("given").await);
}

pub async fn assert_read_as(table: impl IntoTable, types: &[(&str, &str, &[&str])]) -> Result<()> {
    let schema = Pipeline::new("test").read(table).await?.schema();
    let found: Vec<_> = schema.fields().iter().skip(1).map(|field| type_name(field.data_type())).collect();
    assert_eq!(found, Vec::from_iter(types.iter().map(|(_, read_as, _)| *read_as)));
    Ok(())
}

#[tokio::test]
async fn every_type_survives_a_copy_into_a_like_table_and_into_a_new_one() -> Result<()> {
    for types in [TYPES, PARSED_TYPES] {
        let database = table_of(types).await;
        let given = || table(&database, "given");
        assert_read_as(given(), types).await?;

        database.execute("CREATE TABLE alike (LIKE given)").await;
        assert_eq!(copy(given(), table(&database, "alike"), SaveMode::Append).await?, Written::Rows(7));
        assert_same(&database, "alike").await;
        copy(given(), table(&database, "alike").truncate(), SaveMode::Overwrite).await?;
        assert_same(&database, "alike").await;

        copy(given().option("preferTimestampNTZ", true), table(&database, "made"), SaveMode::ErrorIfExists).await?;
        assert_same(&database, "made").await;
    }
    Ok(())
}

#[tokio::test]
async fn a_time_goes_back_into_a_time_column_and_no_day_is_dropped() -> Result<()> {
    let time = ("time", "TIMESTAMP", &["00:00", "12:30:00.000001", "24:00"][..]);
    for types in [&[time][..], &[time, ("inet", "STRING", &["::1"])]] {
        let database = table_of(types).await;
        database.execute("CREATE TABLE alike (LIKE given)").await;
        let (given, alike) = (|| table(&database, "given"), || table(&database, "alike"));
        copy(given(), alike(), SaveMode::Append).await?;
        assert_same(&database, "alike").await;
        copy(given().option("preferTimestampNTZ", true), alike().truncate(), SaveMode::Overwrite).await?;
        let dated = "TIMESTAMP '2024-01-01 12:00:00'";
        assert_fails(write(&format!("SELECT {dated} AS c0"), alike(), SaveMode::Append).await, "any other day");
        assert_same(&database, "alike").await;
        write(&format!("SELECT 9 AS id, CAST({dated} AS TIME) AS c0"), alike(), SaveMode::Append).await?;
        assert_eq!(database.rows("SELECT c0 FROM alike WHERE id = 9").await, ["12:00:00"]);
    }
    Ok(())
}

#[tokio::test]
async fn values_are_read_as_spark_reads_them() -> Result<()> {
    let database = database(OWN_TYPES).await;
    for (value, expected) in [
        ("B'1'::bit(1)", "true"),
        ("B'101'", "313031"),
        ("4294967295::oid", "4294967295"),
        ("time '12:30:00.5'", "1970-01-01T12:30:00.500Z"),
        ("timetz '12:30+02'", "1970-01-01T10:30:00Z"),
        ("timestamp '2024-01-01 12:00'", "2024-01-01T12:00:00Z"),
        ("date '1969-12-31'", "1969-12-31"),
        ("-12345.678", "-12345.678000000000000000"),
        ("1e19::numeric(50, 2)", "10000000000000000000.00"),
        ("'[5:6]={1,2}'::int[]", "[1, 2]"),
    ] {
        let query = Postgres::url(database.url()).query(format!("SELECT {value} AS v"));
        assert_eq!(ask(query, "SELECT v FROM t").await?, [expected], "{value}");
    }
    Ok(())
}

#[tokio::test]
async fn a_value_that_its_type_cannot_hold_fails_until_another_is_named() -> Result<()> {
    let database = database("").await;
    for (value, custom, expected) in [
        ("'NaN'::numeric", "DOUBLE", "NaN"),
        ("1e-19", "DECIMAL(38,20)", "0.00000000000000000010"),
        ("2 / 3.0", "DECIMAL(5,2)", "0.67"),
        ("1e20", "STRING", "100000000000000000000"),
        ("date 'infinity'", "STRING", "infinity"),
        ("timestamp '-infinity'", "STRING", "-infinity"),
        ("timestamp '294276-01-01'", "STRING", "294276-01-01 00:00:00"),
        ("ARRAY[[1], [2]]", "STRING", "{{1},{2}}"),
    ] {
        let query = Postgres::url(database.url()).query(format!("SELECT {value} AS v"));
        assert_fails(ask(query.clone(), "SELECT v FROM t").await, "column `v` has a value that");
        assert_eq!(ask(query.custom_schema(format!("V {custom}")), "SELECT v FROM t").await?, [expected]);
    }
    let narrowed = Postgres::url(database.url()).query("SELECT 300 AS v").custom_schema("v TINYINT");
    assert_fails(ask(narrowed, "SELECT v FROM t").await, "column `v`");
    Ok(())
}

#[tokio::test]
async fn awkward_names_stay_names() -> Result<()> {
    let database = database(
        r#"CREATE SCHEMA "My.Shop"; CREATE TABLE "user" ("select" int, "a ""b""; --" text, "É" int, "é" int);
           INSERT INTO "user" VALUES (1, 'x', 2, 3)"#,
    )
    .await;
    let name = r#""My.Shop"."it's ""$$"" \ here""#;
    copy(table(&database, "USER"), table(&database, name), SaveMode::ErrorIfExists).await?;
    copy(table(&database, name), table(&database, name), SaveMode::Overwrite).await?;
    copy(table(&database, name), table(&database, name).truncate(), SaveMode::Overwrite).await?;
    let sql = r#"SELECT * FROM t WHERE "a ""b""; --" = 'x' AND "É" = 2"#;
    assert_eq!(ask(table(&database, name), sql).await?, ["1|x|2|3"]);
    assert_fails(
        copy(table(&database, "user"), table(&database, "a; DROP TABLE b"), SaveMode::Append).await,
        "not a table's name",
    );
    assert_fails(copy(table(&database, "user"), table(&database, &"a".repeat(64)), SaveMode::Append).await, "63 bytes");
    Ok(())
}

#[tokio::test]
async fn a_value_is_never_cut_to_fit_its_column() {
    let database = database("CREATE TABLE t (n smallint, s varchar(2), a inet)").await;
    for (sql, expected) in [
        ("SELECT 40000 AS n", "column `n`"),
        ("SELECT 1.5 AS n", "DOUBLE cannot be stored as int2"),
        ("SELECT 'abc' AS s", "too long"),
        ("SELECT 'abc' AS s, '::1' AS a", "too long"),
        ("SELECT 1 AS m", "there is no column `m`"),
    ] {
        assert_fails(write(sql, table(&database, "t"), SaveMode::Append).await, expected);
    }
    assert_eq!(database.rows("SELECT count(*) FROM t").await, ["0"]);
}
