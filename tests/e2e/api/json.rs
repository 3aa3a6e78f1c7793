use serde_json::json;
use swiftwater::Result;

use super::*;

/// A pipeline whose view `texts` has these values in its column `value`.
fn texts(values: &[Option<&str>]) -> Pipeline {
    let rows: Vec<_> = values.iter().map(|value| json!({"value": value}).to_string()).collect();
    let source = source("value STRING", &rows.iter().map(String::as_str).collect::<Vec<_>>());
    let mut pipeline = Pipeline::new("test");
    pipeline.create_view("texts", pipeline.read_stream(source).unwrap()).unwrap();
    pipeline
}

#[tokio::test]
async fn from_json_gives_a_struct_and_null_for_no_text() {
    let pipeline = texts(&[Some(r#"{"userId": 9007199254740993, "extra": 1}"#), Some("{}"), Some(" "), None]);
    let query = pipeline.sql("SELECT FROM_JSON(CAST(value AS BINARY), 'userId BIGINT NOT NULL') AS v FROM texts");
    let expected = json!([{"v": {"userId": 9007199254740993_i64}}, {"v": {"userId": null}}, {"v": null}, {"v": null}]);
    assert_eq!(written(query).await, expected);
}

#[tokio::test]
async fn a_structs_fields_are_selected_by_name_or_by_star() -> Result<()> {
    let pipeline = texts(&[Some(r#"{"userId": 1, "at": {"city": "Oslo"}}"#)]);
    let schema = "userId INT, at STRUCT<city: STRING>";
    let expected = json!([{"userId": 1, "city": "Oslo"}]);
    let by_sql = format!("SELECT v.userId, v.at.* FROM (SELECT from_json(value, '{schema}') AS v FROM texts)");
    assert_eq!(written(pipeline.sql(by_sql)).await, expected);
    let parsed = pipeline.sql("SELECT * FROM texts")?.select([from_json(col("value"), schema).alias("v")])?;
    assert_eq!(written(parsed.select(["v.*"])?.select(["userId", "at.city"])).await, expected);
    Ok(())
}

#[tokio::test]
async fn nested_fields_may_be_missing_whatever_the_schema_says() {
    let schema = "m MAP<STRING, STRUCT<a: INT NOT NULL>>, l ARRAY<STRUCT<a: INT NOT NULL>>";
    let query = format!("SELECT from_json(value, '{schema}') AS v FROM texts");
    let rows = written(texts(&[Some(r#"{"m": {"k": {}}, "l": [{}]}"#)]).sql(query)).await;
    assert_eq!(rows, json!([{"v": {"m": {"k": {"a": null}}, "l": [{"a": null}]}}]));
}

#[tokio::test]
async fn malformed_json_is_a_bad_row() -> Result<()> {
    let pipeline = texts(&[Some(r#"{"n": 1}"#), Some(r#"{"n": 1.9}"#)]);
    let query = pipeline.sql("SELECT from_json(value, 'n BIGINT') AS v FROM texts")?;
    assert_refused(written_to(MemorySink::new(), query).await, &["bad row", "offset 1", "from_json", "1.9"]);
    Ok(())
}

#[tokio::test]
async fn permissive_mode_nulls_what_is_wrong_and_keeps_the_text() {
    let pipeline = texts(&[Some(r#"{"n": "x", "m": 2}"#), Some(r#"{"n": 1}"#), Some("{oops"), Some("{}")]);
    let parse = "from_json(value, 'n INT, m INT, _corrupt_record STRING', map('MODE', 'permissive'))";
    let expected = json!([
        {"n": null, "m": 2, "_corrupt_record": r#"{"n": "x", "m": 2}"#},
        {"n": 1, "m": null, "_corrupt_record": null},
        {"n": null, "m": null, "_corrupt_record": "{oops"},
        {"n": null, "m": null, "_corrupt_record": null},
    ]);
    assert_eq!(written(pipeline.sql(format!("SELECT v.* FROM (SELECT {parse} AS v FROM texts)"))).await, expected);
}

#[tokio::test]
async fn to_json_names_fields_after_their_columns_and_omits_nulls() -> Result<()> {
    let row = pipeline().await.sql("SELECT userId, nullif(shop, 9) AS shop FROM payments WHERE shop = 9")?;
    let texts = row.select([
        "to_json(struct(*)) AS star",
        "to_json(struct(shop, 1 + 1, 3 AS Three), map('ignoreNullFields', false)) AS nulls",
        "to_json([shop, 1]) AS list",
        "to_json(from_json(NULL, 'n INT')) AS nothing",
    ]);
    let expected = json!([{
        "star": r#"{"userId":"ann"}"#,
        "nulls": r#"{"shop":null,"col2":2,"Three":3}"#,
        "list": "[null,1]",
        "nothing": null,
    }]);
    assert_eq!(written(texts).await, expected);
    Ok(())
}

#[test]
fn wrong_schemas_and_options_are_refused_before_any_row() {
    let pipeline = texts(&[]);
    let select = |call: &str| pipeline.sql(format!("SELECT {call} FROM texts"));
    assert_refused(select("from_json(value, 'n BIGNIT')"), &["from_json", "BIGINT"]);
    assert_refused(select("from_json(value, value)"), &["a schema in quotes"]);
    assert_refused(select("from_json(1, 'n INT')"), &["expected STRING or BINARY"]);
    assert_refused(select("from_json(value, 'n INT', map('mode', 'DROPMALFORMED'))"), &["is not one of"]);
    assert_refused(select("from_json(value, 'n INT', map('mod', 'PERMISSIVE'))"), &["did you mean `mode`?"]);
    assert_refused(select("from_json(value, 'n INT', map('mode', value))"), &["pairs of constants"]);
    assert_refused(select("from_json(value, 'n INT', 'PERMISSIVE')"), &["map('name', 'value')"]);
    assert_refused(select("from_json(value, '_corrupt_record STRING')"), &["PERMISSIVE"]);
    assert_refused(select("to_json(value)"), &["expected a STRUCT"]);
}
