use serde_json::{Value, json};

use super::*;

fn debezium(ddl: &str) -> [(&str, &str); 2] {
    [("valueFormat", "debezium"), ("schema", ddl)]
}

fn change(op: &str, before: Value, after: Value) -> Value {
    json!({"before": before, "after": after, "source": {"ts_ms": 1000, "table": "t"}, "op": op, "ts_ms": 2000})
}

fn with_schema(columns: Value, payload: &Value) -> Value {
    let image = |field| json!({"type": "struct", "fields": columns, "optional": true, "field": field});
    json!({"schema": {"type": "struct", "fields": [image("before"), image("after")]}, "payload": payload})
}

#[test]
fn each_change_is_one_row_with_or_without_a_schema() {
    let changes = [
        change("r", json!(null), json!({"id": 1, "s": "a"})),
        change("u", json!({"id": 1, "s": "a"}), json!({"id": 1, "s": "b"})),
        change("d", json!({"id": 1, "s": null}), json!(null)),
        change("t", json!(null), json!(null)),
        change("d", json!(null), json!(null)),
        change("u", json!(null), json!({"id": 1, "s": "__debezium_unavailable_value"})),
        json!({"id": 1}),
    ];
    let expected = [
        r#"{"id":1,"s":"a","_op":"insert"}"#,
        r#"{"id":1,"s":"b","_op":"update"}"#,
        r#"{"id":1,"_op":"delete"}"#,
        "truncated",
        "no `before`",
        "field `s`: Debezium left out",
        "no `op`",
    ];
    let options = debezium("id INT, s STRING");
    let wrapped = changes.each_ref().map(|change| with_schema(json!([]), change));
    assert_says(&read(&options, &changes.each_ref().map(Value::to_string)), &expected);
    assert_says(&read(&options, &wrapped.each_ref().map(Value::to_string)), &expected);
    assert_says(&read(&options, &wrapped.each_ref().map(|change| format!("{change:#}"))), &expected);
    assert_damage_stays_local(&options, wrapped[1].to_string().as_bytes());

    let format = read_format(&options).unwrap();
    let hidden = r#"{"_before":{"id":1,"s":"a"},"_changed_at":"1970-01-01T00:00:01.000Z","_source":"{\"ts_ms\":1000,"#;
    assert_says(&read_columns(&format, &[3, 4, 5], &[changes[1].to_string()]), &[hidden]);
    assert_eq!(read_columns(&format, &[0], &[changes[5].to_string()]), [r#"{"id":1}"#]);
    assert_eq!(format.decoder(&[0]).unwrap().push(None), Ok(Pushed::Nothing));
    assert_eq!(read(&options, &[r#"{"schema":null,"payload":null}"#]), ["Nothing"]);
}

#[test]
fn times_and_decimals_follow_the_schema_of_each_message() {
    let message = |time: &str, t: Value, decimal: Value, n: Value| {
        let date = json!({"type": "int32", "name": "io.debezium.time.Date", "field": "d"});
        let columns = json!([{"name": format!("io.debezium.time.{time}"), "field": "t"}, date, decimal]);
        with_schema(columns, &change("c", json!(null), json!({"t": t, "d": 20513, "n": n}))).to_string()
    };
    let bytes =
        |scale| json!({"name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": scale}, "field": "n"});
    let variable = json!({"type": "struct", "name": "io.debezium.data.VariableScaleDecimal", "field": "n"});
    let messages = [
        message("Timestamp", json!(1500), bytes("2"), json!("+y4=")),
        message("MicroTimestamp", json!(1_500_000), bytes("3"), json!("z8w=")),
        message("NanoTimestamp", json!(1_500_000_000), variable, json!({"scale": 2, "value": "+y4="})),
        message(
            "ZonedTimestamp",
            json!("1970-01-01T01:00:01.5+01:00"),
            json!({"type": "string", "field": "n"}),
            json!("-12.34"),
        ),
    ];
    let options = debezium("t TIMESTAMP, d DATE, n DECIMAL(6,2)");
    let row = r#"{"t":"1970-01-01T00:00:01.500Z","d":"2026-03-01","n":-12.34,"_op":"insert"}"#;
    assert_eq!(read(&options, &messages), [row; 4]);

    let bare = |after| change("c", json!(null), after).to_string();
    let mixed = [messages[0].clone(), bare(json!({"t": 1500})), bare(json!({"n": "1234"})), messages[0].clone()];
    assert_says(&read(&options, &mixed), &[row, "`timestampUnit`", "`decimalHandlingMode`", row]);
    let declared = [("timestampUnit", "milliseconds"), ("decimalHandlingMode", "precise")];
    assert_eq!(read(&[options, declared].concat(), &[bare(json!({"t": 1500, "d": 20513, "n": "+y4="}))]), [row]);
}

#[test]
fn a_placeholder_never_passes_for_a_value_of_any_type() {
    let text = "__debezium_unavailable_value";
    let update = |value| change("u", json!(null), json!({"v": value})).to_string();
    for (ddl, value) in [
        ("v BINARY", json!("X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==")),
        ("v ARRAY<STRING>", json!([text])),
        ("v ARRAY<STRING>", json!(["b68a35a7-17ad-35b3-af2a-ae46edb4545a"])),
        ("v ARRAY<BIGINT>", json!(text.as_bytes())),
        ("v ARRAY<DOUBLE>", json!(Vec::from_iter(text.bytes().map(f64::from)))),
        ("v MAP<STRING, STRING>", json!({text: text})),
        ("v STRING", json!(json!({text: text}).to_string())),
    ] {
        assert_says(&read(&debezium(ddl), &[update(value)]), &["field `v`: Debezium left out"]);
    }
    assert_says(&read(&debezium("v STRING"), &[update(json!(format!("why {text}?")))]), &[r#"{"v":"why"#]);
}
