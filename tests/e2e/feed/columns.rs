//! Values of every type, and columns that change.

use serde_json::json;
use swiftwater_tests::delta_peer;

use super::*;

#[tokio::test]
async fn a_snapshot_and_the_stream_give_each_type_the_same_value() {
    // The type, a value, and then its Arrow type and value in the history.
    let cases = [
        ("boolean", "true", "Boolean|true"),
        ("smallint", "-32768", "Int16|-32768"),
        ("positive", "7", "Int32|7"),
        ("bigint", "9007199254740993", "Int64|9007199254740993"),
        ("real", "'-Infinity'", "Float32|-inf"),
        ("float8", "0.1::float8 + 0.2", "Float64|0.30000000000000004"),
        ("text", r"E'é\t\\N'", "Utf8|é\t\\N"),
        ("jsonb", r#"'{"a":1}'"#, r#"Utf8|{"a": 1}"#),
        ("mood", "'glad'", "Utf8|glad"),
        ("text[]", "ARRAY['a', 'b']", "Utf8|{a,b}"),
        ("interval", "'1 day 2 hours'", "Utf8|1 day 02:00:00"),
        ("numeric(10, 2)", "-12.5", "Decimal128(10, 2)|-12.50"),
        ("numeric(10, 2)", "'NaN'", "Decimal128(10, 2)|NULL"),
        ("numeric(3, -2)", "12300", "Utf8|12300"),
        ("numeric", "'NaN'", "Utf8|NaN"),
        ("numeric", "'Infinity'", "Utf8|Infinity"),
        (
            "numeric(45)",
            "123456789012345678901234567890123456789012345",
            "Utf8|123456789012345678901234567890123456789012345",
        ),
        ("date", "'0001-02-03'", "Date32|0001-02-03"),
        ("date", "'infinity'", "Date32|NULL"),
        ("timestamp", "'2026-03-01 12:00:00.2507'", "Timestamp(µs)|2026-03-01T12:00:00.250700"),
        ("timestamptz", "'2026-03-01 12:00+05:30'", "Timestamp(µs, \"UTC\")|2026-03-01T06:30:00Z"),
        ("uuid", "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'", "Binary|a0eebc999c0b4ef8bb6d6bb9bd380a11"),
        ("bytea", r"'\x00ff'", "Binary|00ff"),
        ("int", "NULL", "Int32|NULL"),
    ];
    on_each_version(async |case| {
        let columns: String =
            (0..).zip(cases).map(|(nth, (kind, value, _))| format!("c{nth} {kind} DEFAULT {value}, ")).collect();
        let (name, insert) = (case.database.name(), "INSERT INTO t DEFAULT VALUES");
        let setup = format!(
            "ALTER DATABASE {name} SET DateStyle = 'SQL, DMY'; ALTER DATABASE {name} SET TimeZone = 'Asia/Tokyo';
             ALTER DATABASE {name} SET bytea_output = escape; ALTER DATABASE {name} SET extra_float_digits = 0;
             CREATE TYPE mood AS ENUM ('glad'); CREATE DOMAIN positive AS int CHECK (VALUE > 0);
             CREATE TABLE t ({columns} twice int GENERATED ALWAYS AS (2) STORED); {insert}"
        );
        let feed = case.start_after(&setup).await;
        case.apply(&feed, [insert]).await;
        for (nth, (kind, _, expected)) in cases.into_iter().enumerate() {
            let sql = format!("SELECT arrow_typeof(c{nth}), c{nth} FROM history");
            assert_eq!(case.query("lb_t_history", &sql).await, [expected; 2], "{kind}");
        }
        assert_eq!(case.status("t").await.nulled_values, 4);
        let nulled = case.query("lb_t_history", "SELECT _pg_nulled FROM history").await;
        assert_eq!(nulled, [r#"{"c12":"NaN","c18":"infinity"}"#; 2]);
    })
    .await;
}

#[tokio::test]
async fn a_value_that_its_column_cannot_hold_is_kept_as_text_through_restarts_and_new_snapshots() {
    on_each_version(async |case| {
        let feed = case.start_after("CREATE TABLE t (id int, until timestamptz); INSERT INTO t VALUES (1, NULL)").await;
        // The transaction has filled a batch before the history needs one more column.
        let late = "INSERT INTO t SELECT generate_series(10, 9009); INSERT INTO t VALUES (2, 'infinity')";
        case.apply(&feed, [late, "UPDATE t SET until = '-infinity' WHERE id = 1"]).await;
        assert_eq!(case.current("t", "id").await.len(), 9002);
        feed.stop().await.unwrap();

        let feed = case
            .start_after("DELETE FROM t WHERE id > 2; INSERT INTO t VALUES (3, '0044-03-15 00:00+00 BC'), (4, NULL)")
            .await;
        let expected = [
            r#"1|{"until":"-infinity"}"#,
            r#"2|{"until":"infinity"}"#,
            r#"3|{"until":"0044-03-15 00:00:00+00 BC"}"#,
            "4|NULL",
        ];
        assert_eq!(case.current("t", "id, _pg_nulled").await, expected);
        case.apply(&feed, ["ALTER TABLE t ADD _pg_nulled int DEFAULT 7"]).await;
        assert_eq!(case.current("t", "id, _pg_nulled, _pg_nulled_1").await, expected.map(|row| format!("{row}|7")));
    })
    .await;
}

#[tokio::test]
async fn a_large_value_that_an_update_leaves_alone_is_kept() {
    on_each_version(async |case| {
        let feed = case.start_after("CREATE TABLE t (n int, body text)").await;
        let insert = "INSERT INTO t SELECT 0, string_agg(md5(n::text), '') FROM generate_series(1, 1280) n";
        case.apply(&feed, [&format!("{insert}; UPDATE t SET n = 1")]).await;
        case.apply(&feed, ["UPDATE t SET n = 2"]).await;
        let bodies = "SELECT count(body), count(DISTINCT body), min(length(body)) FROM history";
        assert_eq!(case.query("lb_t_history", bodies).await, ["5|1|40960"]);
    })
    .await;
}

#[tokio::test]
async fn a_column_that_is_added_with_a_default_reaches_the_old_rows() {
    on_each_version(async |case| {
        let feed = case.start_after("CREATE TABLE t AS SELECT generate_series(1, 3) AS id").await;
        case.apply(&feed, ["ALTER TABLE t ADD tier int DEFAULT 4", "INSERT INTO t VALUES (4, 9)"]).await;
        assert_eq!(case.current("t", "id, tier").await, ["1|4", "2|4", "3|4", "4|9"]);
        assert_eq!(case.history("t", "id, tier").await[..3], ["insert|1|NULL", "insert|2|NULL", "insert|3|NULL"]);
    })
    .await;
}

#[tokio::test]
async fn a_sum_over_the_history_stays_right_however_a_quiet_table_is_altered() {
    on_each_version(async |case| {
        let feed =
            case.start_after("CREATE TABLE t (id int, n int, note text); INSERT INTO t VALUES (1, 5), (2, 7)").await;
        for (alteration, total) in [
            ("ALTER n TYPE int USING n * 2", "24"),
            ("ALTER n TYPE bigint USING n + 5000000000", "10000000024"),
            ("ALTER n TYPE numeric(12, 1) USING n - 4999999999.5", "25.0"),
            ("ALTER n TYPE smallint USING 1", "2.0"),
            ("DROP note", "2.0"),
            ("DROP n, ADD n smallint DEFAULT 3", "6.0"),
        ] {
            case.apply(&feed, [&format!("ALTER TABLE t {alteration}")]).await;
            let sum = case.query("lb_t_history", &format!("SELECT sum({SIGN} * n) FROM history")).await;
            assert_eq!(sum, [total], "after {alteration}");
        }
        case.apply(&feed, ["ALTER TABLE t ALTER id TYPE text USING 'no. ' || id"]).await;
        case.apply(&feed, ["VACUUM FULL t"]).await;
        case.apply(&feed, ["ALTER TABLE t ALTER n SET NOT NULL", "UPDATE t SET n = 4 WHERE id = 'no. 1'"]).await;
        assert_eq!(case.current("t", "id, n").await, ["no. 1|4.0", "no. 2|3.0"]);
        let history = case.history("t", "id, n").await;
        assert_eq!((&*history[0], history.len()), ("insert|1|5.0", 2 + 7 * 4 + 2));
    })
    .await;
}

#[tokio::test]
async fn names_that_delta_cannot_take_are_changed() {
    on_each_version(async |case| {
        let table = r#"CREATE TABLE "../a ""b""" AS SELECT 1 AS "unit price", 2 AS n, 3 AS "N", 4 AS _sort_by"#;
        let _feed = case.start_after(table).await;
        let columns = r#"SELECT unit_price, n, "N_1", _sort_by_1 FROM history"#;
        assert_eq!(case.query("lb____a__b__history", columns).await, ["1|2|3|4"]);
    })
    .await;
}

#[tokio::test]
async fn python_reads_a_history_that_has_gained_columns_and_been_rewritten() {
    let server = logical().start().await;
    let case = Case::on(&server).await;
    let feed = case.start_after("CREATE TABLE t (n int, until date); INSERT INTO t VALUES (1, '2026-03-01')").await;
    case.apply(&feed, ["UPDATE t SET until = 'infinity'"]).await;
    case.apply(&feed, ["ALTER TABLE t ALTER n TYPE bigint USING n + 1"]).await;
    let mut rows = delta_peer(&["read", case.folder.path().join("lb_t_history").to_str().unwrap()], &[]).await;
    rows.sort_by_key(|row| row["_sort_by"].as_i64());
    let read = rows.iter().map(|row| json!([row["_pg_change_type"], row["n"], row["until"], row["_pg_nulled"]]));
    let infinite = r#"{"until":"infinity"}"#;
    let expected = [
        json!(["insert", 1, "2026-03-01", null]),
        json!(["update_preimage", 1, "2026-03-01", null]),
        json!(["update_postimage", 1, null, infinite]),
        json!(["delete", 1, null, infinite]),
        json!(["insert", 2, null, infinite]),
    ];
    assert_eq!(read.collect::<Vec<_>>(), expected);
}
