//! What every database must do, checked through the product alone so that it also runs on a user's own server.

use std::ops::Range;
use std::sync::Arc;

use swiftwater::Written;
use swiftwater::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use swiftwater::prelude::*;

use super::{Place, assert_fails, lines, select};

/// Each column's name, its type, and its lowest, highest and awkward values.
const COLUMNS: [(&str, &str, [&str; 3]); 13] = [
    ("flag", "Boolean", ["false", "true", "true"]),
    ("tiny", "Int8", ["-128", "127", "0"]),
    ("small", "Int16", ["-32768", "32767", "0"]),
    ("select", "Int32", ["-2147483648", "2147483647", "0"]),
    ("big", "Int64", ["-9223372036854775808", "9223372036854775807", "9007199254740993"]),
    ("single", "Float32", ["-3.4e38", "3.4e38", "0.1"]),
    ("wide", "Float64", ["-1.7976931348623157e308", "1.7976931348623157e308", "0.30000000000000004"]),
    ("exact", "Decimal128(38, 9)", ["-99999999999999999999999999999.999999999", "1.5", "-0.000000001"]),
    ("words", "Utf8", ["", "Ann ", "é😀 ''; -- \\ ?"]),
    ("bytes", "Binary", ["", "é", "\\x00"]),
    ("day", "Date32", ["0001-01-01", "9999-12-31", "1969-12-31"]),
    ("local", "Timestamp(Microsecond, None)", TIMES),
    ("zoned", r#"Timestamp(Microsecond, Some("UTC"))"#, TIMES),
];
const TIMES: [&str; 3] = ["0001-01-01T00:00:00", "9999-12-31T23:59:59.999999", "1969-12-31T23:59:59.000001"];

/// Three rows of extremes and one of NULLs, numbered by `id`.
pub fn extremes(without: &[&str]) -> StaticTable {
    let row = |row: usize| {
        let cells = COLUMNS.iter().filter(|(name, ..)| !without.contains(name)).map(|(name, data_type, values)| {
            let value = values.get(row).map_or("NULL".to_owned(), |value| format!("'{value}'"));
            format!("arrow_cast({value}, '{data_type}') AS \"{name}\"")
        });
        format!("SELECT {row} AS id, {}", cells.collect::<Vec<_>>().join(", "))
    };
    select(&format!("{} ORDER BY id", [0, 1, 2, 3].map(row).join(" UNION ALL ")))
}

/// Leaves the [`extremes`] in the table. A database may widen a type, but must keep each value.
pub async fn values_survive(table: &Place, without: &[&str]) {
    assert_eq!(table.write(extremes(without), SaveMode::Overwrite).await, Ok(Written::Rows(4)));
    let schema = extremes(without).schema();
    let columns = schema.fields().iter().map(|it| format!("arrow_cast(\"{}\", '{}')", it.name(), it.data_type()));
    let query = format!("SELECT {} FROM t ORDER BY id", columns.collect::<Vec<_>>().join(", "));
    assert_eq!(table.rows(&query).await, lines(&extremes(without).collect().await.unwrap()));
}

/// Each filter must give the same rows whether or not the server applies it. The table has an `id`.
pub async fn filters_agree(table: &Place, filters: &[&str]) {
    let mut pipeline = Pipeline::new("test");
    let all = table.query("SELECT * FROM t").await.unwrap().collect().await.unwrap();
    pipeline.create_view("t", pipeline.read(MemoryTable::new(all)).await.unwrap()).unwrap();
    for filter in filters {
        let query = format!("SELECT id FROM t WHERE {filter} ORDER BY id");
        let expected = lines(&pipeline.batch_sql(&query).unwrap().collect().await.unwrap());
        assert!(!expected.is_empty(), "`{filter}` keeps no row, so it could not lose one");
        assert_eq!(table.rows(&query).await, expected, "{filter}");
    }
}

/// Filters on the [`extremes`].
pub const FILTERS: [&str; 9] = [
    "flag = true AND tiny < 1",
    "big = 9007199254740993 OR big < -9223372036854775807",
    "single = CAST(0.1 AS FLOAT) AND wide > 0.3",
    "exact < 0 AND exact >= CAST('-0.000000001' AS DECIMAL(38, 9))",
    "words IN ('', 'Ann ', 'x', 'y')",
    "words <> 'ann' AND words < 'a'",
    "words IS NULL OR day = DATE '1969-12-31'",
    "\"local\" = '1969-12-31T23:59:59.000001' AND zoned <= '1969-12-31T23:59:59.000001Z'",
    "bytes IS NOT NULL AND \"select\" IN (0, 1, 2, 2147483647)",
];

pub async fn numbers(ids: Range<i64>) -> StaticTable {
    over(ids, "SELECT id FROM t").await
}

async fn over(ids: Range<i64>, query: &str) -> StaticTable {
    let batch = |first: i64| {
        let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(first..ids.end.min(first + 1000)));
        RecordBatch::try_from_iter([("id", ids)]).unwrap()
    };
    let (mut pipeline, batches) = (Pipeline::new("test"), ids.clone().step_by(1000).map(batch));
    pipeline.create_view("t", pipeline.read(MemoryTable::new(batches)).await.unwrap()).unwrap();
    pipeline.batch_sql(query).unwrap()
}

/// The table must not exist. It is left with no rows.
pub async fn save_modes_hold(table: &Place) {
    let held = async || table.rows("SELECT count(*), CAST(sum(id) AS BIGINT) FROM t").await.concat();
    let truncating = table.with("truncate", true);
    assert_eq!(table.write(numbers(0..3).await, SaveMode::ErrorIfExists).await, Ok(Written::Rows(3)));
    assert_fails(table.write(numbers(0..3).await, SaveMode::ErrorIfExists).await, "already exists");
    assert_eq!(table.write(numbers(0..3).await, SaveMode::Ignore).await, Ok(Written::Ignored));
    table.write(numbers(3..5).await, SaveMode::Append).await.unwrap();
    assert_eq!(held().await, "5|10");

    for (place, mode) in [(table, SaveMode::Append), (table, SaveMode::Overwrite), (&truncating, SaveMode::Overwrite)] {
        let failing = over(0..12_000, "SELECT id / (11999 - id) AS id FROM t").await;
        assert_fails(place.write(failing, mode).await, "zero");
        assert_eq!(held().await, "5|10", "{mode:?}");
    }

    table.write(table.query("SELECT id * 2 AS id FROM t").await.unwrap(), SaveMode::Overwrite).await.unwrap();
    assert_eq!(held().await, "5|20");
    truncating.write(numbers(0..2500).await, SaveMode::Overwrite).await.unwrap();
    let parts = table.with("partitionColumn", "id").with("lowerBound", 500).with("upperBound", 900);
    let counted = parts.with("numPartitions", 3).rows("SELECT count(*), count(DISTINCT id) FROM t").await;
    assert_eq!(counted, ["2500|2500"]);
    assert_eq!(table.rows("SELECT id FROM t LIMIT 7").await.len(), 7);
    table.write(over(0..1, "SELECT id FROM t WHERE id < 0").await, SaveMode::Overwrite).await.unwrap();
    assert_eq!(table.rows("SELECT count(*) FROM t").await, ["0"]);
}

/// The table must be called `a`, and must not exist.
pub async fn actions_all_run(table: &Place) {
    table.write(numbers(0..5).await, SaveMode::Append).await.unwrap();
    let acting = table.with("preactions", "DELETE FROM a WHERE id = 0 AND ';' <> ''; DELETE FROM a WHERE id = 1;");
    let acting = acting.with("postactions", "DELETE FROM a WHERE id = 2; -- a;\nDELETE FROM a WHERE id = 6");
    acting.write(numbers(5..7).await, SaveMode::Append).await.unwrap();
    let failing = table.with("postactions", "DELETE FROM a; DELETE FROM absent");
    assert_fails(failing.write(numbers(7..9).await, SaveMode::Append).await, "absent");
    assert_eq!(table.rows("SELECT id FROM t ORDER BY id").await, ["3", "4", "5"]);
}
