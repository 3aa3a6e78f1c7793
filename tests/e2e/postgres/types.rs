//! Values of every type, and tables of every shape.

use super::*;

const EVERY_TYPE: &str = "flag BOOLEAN, tiny TINYINT, whole INT, big BIGINT, single FLOAT, wide DOUBLE, \
    price DECIMAL(38, 2), note STRING, raw BINARY, day DATE, moment TIMESTAMP, wall TIMESTAMP_NTZ, tags ARRAY<STRING>, \
    grid ARRAY<ARRAY<INT>>, blobs ARRAY<BINARY>, moments ARRAY<TIMESTAMP>, counts MAP<STRING, INT>, \
    point STRUCT<x: INT, label: STRING>, points ARRAY<STRUCT<x: INT>>";

#[tokio::test]
async fn a_created_table_holds_every_type_exactly() {
    let job = Job::new(EVERY_TYPE, "").await;
    let full = json!({
        "flag": true, "tiny": -128, "whole": 7, "big": 9007199254740993_i64, "single": 0.1, "wide": 0.30000000000000004,
        "price": "-123456789012345678901234567890123456.78", "note": "it's \"é\" \\", "raw": "AP8=", "day": "1969-12-31",
        "moment": "2026-03-01T09:30:00.250700+02:00", "wall": "1900-01-01T00:00:01",
        "tags": ["a,b", null, "NULL", "", "q\"\\{}"], "grid": [[1, 2], [3, null]], "blobs": ["AP8="],
        "moments": ["2026-03-01T09:30:00+02:00"], "counts": {"a": 1}, "point": {"x": 1}, "points": [{"x": 2}],
    });
    job.push([full, json!({})]);
    job.drain(job.sink()).await;

    let expected = [
        ("boolean", "t"),
        ("smallint", "-128"),
        ("integer", "7"),
        ("bigint", "9007199254740993"),
        ("real", "0.1"),
        ("double precision", "0.30000000000000004"),
        ("numeric(38,2)", "-123456789012345678901234567890123456.78"),
        ("text", r#"it's "é" \"#),
        ("bytea", r"\x00ff"),
        ("date", "1969-12-31"),
        ("timestamp with time zone", "2026-03-01 07:30:00.2507+00"),
        ("timestamp without time zone", "1900-01-01 00:00:01"),
        ("text[]", r#"{"a,b",NULL,"NULL","","q\"\\{}"}"#),
        ("integer[]", "{{1,2},{3,NULL}}"),
        ("bytea[]", r#"{"\\x00ff"}"#),
        ("timestamp with time zone[]", r#"{"2026-03-01 07:30:00+00"}"#),
        ("jsonb", r#"{"a": 1}"#),
        ("jsonb", r#"{"x": 1, "label": null}"#),
        ("jsonb", r#"[{"x": 2}]"#),
    ];
    let types = "SELECT format_type(atttypid, atttypmod) FROM pg_attribute \
        WHERE attrelid = 't'::regclass AND attnum > 0 ORDER BY attnum";
    assert_eq!(job.database.rows(types).await, expected.map(|(name, _)| name));
    assert_eq!(job.table().await, [expected.map(|(_, value)| value).join("|"), ["NULL"; 19].join("|")]);
}

#[tokio::test]
async fn values_are_converted_to_an_existing_tables_types() {
    // An expression, its column's type, and what is stored.
    let cases = [
        ("'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'", "uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
        (r#"'{"b":  1}'"#, "jsonb", r#"{"b": 1}"#),
        ("named_struct('a', id)", "json", r#"{"a":1}"#),
        ("id", "jsonb", "1"),
        ("'glad'", "mood", "glad"),
        ("['sad', 'glad']", "mood[]", "{sad,glad}"),
        ("['ab']", "varchar(2)[]", "{ab}"),
        ("[named_struct('a', 'x\"')]", "jsonb[]", r#"{"{\"a\": \"x\\\"\"}"}"#),
        ("'abc'", "short_code", "abc"),
        ("'ab'", "char(3)", "ab "),
        ("'101'", "bit(3)", "101"),
        (r"'\x'", "bytea", r"\x5c78"),
        ("'10.0.0.0/8'", "cidr", "10.0.0.0/8"),
        ("'12.50'", "numeric", "12.50"),
        ("id", "smallint", "1"),
        ("-9223372036854775807 - id", "numeric", "-9223372036854775808"),
        ("9223372036854775806 + id", "text", "9223372036854775807"),
        ("CAST(18446744073709551615 AS BIGINT UNSIGNED)", "numeric", "18446744073709551615"),
        ("CAST(0.30000000000000004 AS DOUBLE)", "numeric", "0.30000000000000004"),
        ("CAST('NaN' AS DOUBLE)", "numeric", "NaN"),
        ("CAST(2.5 AS DECIMAL(4, 2))", "real", "2.5"),
        ("id = 1", "text", "true"),
        ("moment", "timestamp", "2026-03-01 07:30:00"),
        ("moment", "timestamptz(0)", "2026-03-01 07:30:00+00"),
        ("moment", "text", "2026-03-01T07:30:00Z"),
        ("DATE '2026-03-01'", "timestamptz", "2026-03-01 00:00:00+00"),
        ("TIME '09:30:01'", "time", "09:30:01"),
        ("INTERVAL '1 month 2 days 3 seconds'", "interval", "1 mon 2 days 00:00:03"),
        ("[INTERVAL '-90 minutes']", "interval[]", "{-01:30:00}"),
        ("moment - moment", "interval", "00:00:00"),
        ("arrow_cast('x', 'Dictionary(Int8, Utf8)')", "text", "x"),
        ("NULL", "uuid", "NULL"),
    ];
    let list = |part: fn(usize, &(&str, &str, &str)) -> String| {
        cases.iter().enumerate().map(|(index, case)| part(index, case)).collect::<Vec<_>>().join(", ")
    };
    let setup = format!(
        "CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE DOMAIN code AS varchar(3); CREATE DOMAIN short_code AS code;
         CREATE TABLE t ({})",
        list(|index, case| format!("c{index} {}", case.1))
    );
    let query = format!("SELECT {} FROM input", list(|index, case| format!("{} AS c{index}", case.0)));
    let job = Job::new("id BIGINT, moment TIMESTAMP", &setup).await.query(&query);
    job.push([json!({"id": 1, "moment": "2026-03-01T09:30:00+02:00"})]);
    job.drain(job.sink().option("url", job.database.url() + "?options=-c%20TimeZone%3DAsia/Tokyo")).await;
    assert_eq!(job.value("SELECT * FROM t").await.split('|').collect::<Vec<_>>(), cases.map(|case| case.2));
}

#[tokio::test]
async fn any_column_name_stays_a_name() {
    let query = r#"SELECT id AS "order", n AS "userId", n AS "a""; DROP TABLE t; --", n AS "$1 é" FROM input"#;
    let job = Job::new(NUMBERS, "").await.query(query);
    for n in [1, 2] {
        job.push_pairs([(1, n)]);
        job.drain(job.sink().upsert_key(["order"])).await;
    }
    let stored = job.value("SELECT row_to_json(t) FROM t").await;
    assert_eq!(stored, r#"{"order":1,"userId":2,"a\"; DROP TABLE t; --":2,"$1 é":2}"#);
}

#[tokio::test]
async fn a_column_is_found_whatever_its_letter_case() {
    let job = Job::new("userId BIGINT, N BIGINT", "CREATE TABLE t (n bigint, userid bigint PRIMARY KEY)").await;
    job.push([json!({"userId": 1, "N": 2})]);
    job.drain(job.sink().upsert_key(["userid"])).await;
    assert_eq!(job.table().await, ["2|1"]);
}

#[tokio::test]
async fn a_batch_may_hold_more_values_than_a_statement_has_parameters() {
    let columns: Vec<_> = (0..120).map(|index| format!("n AS c{index}")).collect();
    let job = Job::new(NUMBERS, "").await.query(&format!("SELECT id, {} FROM input", columns.join(", ")));
    job.push_ids(0..1000);
    job.drain(job.sink().upsert_key(["id"])).await;
    assert_eq!(job.value("SELECT count(*), count(DISTINCT xmin::text), max(c119) FROM t").await, "1000|1|999");
}

#[tokio::test]
async fn keys_that_are_equal_only_once_stored_keep_the_last_row() {
    for delivery in DELIVERIES {
        let job = Job::new("k DECIMAL(5, 2), n INT", "CREATE TABLE t (k numeric(5, 1) PRIMARY KEY, n int)").await;
        job.push([json!({"k": 1.02, "n": 1}), json!({"k": 2, "n": 2}), json!({"k": 1.01, "n": 3})]);
        job.drain(job.sink().delivery(delivery)).await;
        assert_eq!(job.table().await, ["1.0|3", "2.0|2"]);
    }
}

#[tokio::test]
async fn tables_of_every_shape_take_the_same_rows() {
    let shapes: [(&str, &[&str]); _] = [
        ("(id bigint, n bigint, PRIMARY KEY (n, id))", &["1|1", "1|2"]),
        ("(id bigint, n bigint, PRIMARY KEY (id) INCLUDE (n))", &["1|2"]),
        ("(id bigint PRIMARY KEY, n bigint GENERATED ALWAYS AS (id * 10) STORED)", &["1|10"]),
        ("(id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, n bigint)", &["1|2"]),
        ("(id bigint PRIMARY KEY, n bigint GENERATED ALWAYS AS IDENTITY)", &["1|1"]),
        ("(id bigint PRIMARY KEY, n bigint, tier int NOT NULL DEFAULT 4)", &["1|2|4"]),
        ("(number serial PRIMARY KEY, id bigint, n bigint)", &["1|1|1", "2|1|1", "3|1|2"]),
        ("(gone int, id bigint PRIMARY KEY, n bigint); ALTER TABLE t DROP gone", &["1|2"]),
        (
            "(id bigint PRIMARY KEY, n bigint) PARTITION BY RANGE (id); CREATE TABLE part PARTITION OF t DEFAULT",
            &["1|2"],
        ),
    ];
    let database = postgres().await.database().await;
    for (shape, expected) in shapes {
        database.execute(&format!("DROP TABLE IF EXISTS t; CREATE TABLE t {shape}")).await;
        let job = Job::on(database.clone(), NUMBERS);
        job.push_pairs([(1, 1), (1, 1), (1, 2)]);
        job.drain(job.sink().batch_size(1)).await;
        assert_eq!(job.table().await, expected, "{shape}");
    }
}
