use proptest::collection::{btree_map, vec};
use proptest::option;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::{JsonDecoder, JsonEncoder};
use crate::formats::parse_schema;

/// Decodes the messages into one batch, and gives for each its row as JSON again, or its error.
fn recode(ddl: &str, messages: &[impl AsRef<[u8]>]) -> Vec<Result<String, String>> {
    let schema = parse_schema(ddl).unwrap();
    let mut decoder = JsonDecoder::new(schema.fields()).unwrap();
    let outcomes: Vec<_> = messages.iter().map(|message| decoder.push(message.as_ref())).collect();
    let mut rows = encode(ddl, &mut decoder).into_iter();
    let row = |outcome: Result<_, crate::formats::Malformed>| {
        outcome.map(|()| rows.next().unwrap()).map_err(|e| e.to_string())
    };
    let recoded = outcomes.into_iter().map(row).collect();
    assert_eq!(rows.next(), None, "a row was invented");
    recoded
}

fn encode(ddl: &str, decoder: &mut JsonDecoder) -> Vec<String> {
    let (encoder, columns) = (JsonEncoder::new(parse_schema(ddl).unwrap().fields(), false).unwrap(), decoder.finish());
    columns.iter().for_each(|column| column.to_data().validate_full().unwrap());
    let rows = encoder.bind(&columns).unwrap();
    let text = |row| {
        let mut json = Vec::new();
        rows.write(row, &mut json);
        String::from_utf8(json).unwrap()
    };
    (0..columns[0].len()).map(text).collect()
}

fn recode_value(data_type: &str, value: &str) -> Result<String, String> {
    let row = recode(&format!("v {data_type}"), &[format!(r#"{{"v":{value}}}"#)]).remove(0)?;
    Ok(row[r#"{"v":"#.len()..row.len() - 1].to_owned())
}

#[test]
fn every_digit_of_a_large_number_survives() {
    for number in ["9007199254740992", "9007199254740993", "9223372036854775807", "-9223372036854775808"] {
        assert_eq!(recode_value("BIGINT", number).as_deref(), Ok(number));
    }
    let widest = "-9999999999999999999999999999.9999999999";
    assert_eq!(recode_value("DECIMAL(38,10)", widest).as_deref(), Ok(widest));
    assert_eq!(
        recode_value("STRING", "123456789012345678901234567890").unwrap(),
        r#""123456789012345678901234567890""#
    );
}

#[test]
fn values_are_written_in_one_spelling() {
    for (data_type, value, expected) in [
        ("DECIMAL(5,2)", r#""1.5""#, "1.50"),
        ("DECIMAL(5,2)", "-5e-2", "-0.05"),
        ("FLOAT", "0.1", "0.1"),
        ("DOUBLE", "3", "3.0"),
        ("DOUBLE", "-Infinity", r#""-Infinity""#),
        ("DOUBLE", r#""NaN""#, r#""NaN""#),
        ("STRING", r#"{"a": [1]}"#, r#""{\"a\": [1]}""#),
        ("BINARY", r#""aGk=""#, r#""aGk=""#),
        ("DATE", r#""0987-03-01""#, r#""0987-03-01""#),
        ("TIMESTAMP", r#""2026-03-01T10:30:00.123456+01:00""#, r#""2026-03-01T09:30:00.123456Z""#),
        ("TIMESTAMP", r#""2026-03-01 09:30:00""#, r#""2026-03-01T09:30:00.000Z""#),
        ("TIMESTAMP", "-1", r#""1969-12-31T23:59:59.000Z""#),
        ("TIMESTAMP_NTZ", r#""2026-03-01T09:30:00.5""#, r#""2026-03-01T09:30:00.500""#),
    ] {
        assert_eq!(recode_value(data_type, value).as_deref(), Ok(expected), "{value} as {data_type}");
    }
}

#[test]
fn a_value_that_does_not_fit_is_malformed_and_never_rounded() {
    for (data_type, value) in [
        ("BIGINT", "1.9"),
        ("BIGINT", r#""12""#),
        ("BIGINT", "9223372036854775808"),
        ("BIGINT", "-9223372036854775809"),
        ("BIGINT", "123456789012345678901234567890"),
        ("BIGINT", "NaN"),
        ("TINYINT", "128"),
        ("FLOAT", "1e39"),
        ("DOUBLE", "1e999"),
        ("DOUBLE", "true"),
        ("DECIMAL(5,2)", "1.234"),
        ("DECIMAL(5,2)", "[1]"),
        ("BOOLEAN", r#""true""#),
        ("BINARY", r#""not base64""#),
        ("DATE", r#""2026-02-30""#),
        ("DATE", "20260301"),
        ("TIMESTAMP", "1772357400000"),
        ("TIMESTAMP_NTZ", r#""2026-03-01T09:30:00+01:00""#),
        ("ARRAY<INT>", "1"),
        ("STRUCT<a: INT>", "[]"),
    ] {
        let error = recode_value(data_type, value).expect_err(value);
        assert!(error.starts_with(&format!("field `v`: `{value}` does not fit")), "{error}");
    }
}

#[test]
fn an_error_names_the_path_to_its_value() {
    let error = recode_value("ARRAY<STRUCT<m: MAP<STRING, INT>>>", r#"[{}, {"m": {"k": 1.5}}]"#).unwrap_err();
    assert!(error.starts_with("field `v[1].m.k`: `1.5` does not fit INT"), "{error}");
    let missing = recode("a INT NOT NULL", &["{}"]).remove(0).unwrap_err();
    assert_eq!(missing, "field `a`: it is missing or null, but the schema says NOT NULL");
}

#[test]
fn a_broken_message_leaves_its_neighbours_alone() {
    let rows = recode("n BIGINT", &[r#"{"n":1}"#, r#"{"n":2x}"#, r#"{"n":3}"#, r#"{"n":4}"#]);
    assert!(rows[1].as_ref().is_err_and(|error| error.starts_with("invalid JSON at byte 7")), "{rows:?}");
    assert_eq!(rows.into_iter().flatten().collect::<String>(), r#"{"n":1}{"n":3}{"n":4}"#);
}

#[test]
fn messages_never_merge_or_split() {
    let rows = recode("n BIGINT", &["", r#"{"n":"#, "5}", r#"{"n":6}{"n":7}"#, r#"{"n":8}"#]);
    assert_eq!(
        rows.into_iter().map(Result::ok).collect::<Vec<_>>(),
        [None, None, None, None, Some(r#"{"n":8}"#.into())]
    );
}

#[test]
fn keys_may_be_missing_extra_repeated_or_in_any_order() {
    let rows = recode("a INT, b STRING", &[r#"{"b":"x","z":[{}],"a":1}"#, r#"{"a":1,"a":2,"B":"y"}"#]);
    assert_eq!(rows.into_iter().flatten().collect::<String>(), r#"{"a":1,"b":"x"}{"a":2,"b":null}"#);
}

#[test]
fn text_that_is_not_utf8_is_malformed() {
    assert!(recode("s STRING", &[b"{\"s\":\"caf\xe9\"}"])[0].is_err());
}

#[test]
fn deep_nesting_is_refused_at_the_stated_limit() {
    let nested = |key: &str, depth: usize| format!(r#"{{"{key}":{}{}}}"#, "[".repeat(depth), "]".repeat(depth));
    for key in ["v", "unused"] {
        let rows = recode("v STRING", &[nested(key, 200), nested(key, 100_000)]);
        assert!(rows[0].is_ok());
        assert!(rows[1].as_ref().is_err_and(|error| error.ends_with("values nest more than 200 deep")));
    }
}

#[test]
fn a_permissive_push_nulls_only_what_is_wrong() {
    let ddl = "a INT, s STRUCT<b: INT, c: INT>";
    let mut decoder = JsonDecoder::new(parse_schema(ddl).unwrap().fields()).unwrap();
    let messages = [r#"{"a":1,"s":{"b":"x","c":2}}"#, r#"{"a":1,"s":{"#, r#"{"a":3}"#];
    assert_eq!(messages.map(|message| decoder.push_permissive(message.as_bytes())), [false, false, true]);
    let expected = [r#"{"a":1,"s":{"b":null,"c":2}}"#, r#"{"a":null,"s":null}"#, r#"{"a":3,"s":null}"#];
    assert_eq!(encode(ddl, &mut decoder), expected);
}

const NESTED: &str = "n BIGINT, s STRING, l ARRAY<STRUCT<b: BOOLEAN, m: MAP<STRING, ARRAY<SMALLINT>>>>, f DOUBLE";

fn nested_row() -> impl Strategy<Value = Value> {
    let text = || vec(any::<char>(), 0..6).prop_map(String::from_iter);
    let map = btree_map(text(), option::of(vec(any::<Option<i16>>(), 0..3)), 0..3);
    let item = (any::<Option<bool>>(), option::of(map)).prop_map(|(b, m)| json!({"b": b, "m": m}));
    let list = option::of(vec(option::of(item), 0..3));
    (any::<Option<i64>>(), option::of(text()), list, any::<i32>())
        .prop_map(|(n, s, l, f)| json!({"n": n, "s": s, "l": l, "f": f64::from(f) / 8.0}))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn rows_survive_a_round_trip_among_messages_cut_short(rows in vec((nested_row(), any::<prop::sample::Index>()), 1..8)) {
        let cut_then_whole = |(row, cut): &(Value, prop::sample::Index)| {
            let whole = row.to_string().into_bytes();
            [whole[..cut.index(whole.len())].to_vec(), whole]
        };
        let recoded = recode(NESTED, &rows.iter().flat_map(cut_then_whole).collect::<Vec<_>>());
        for ((row, _), pair) in rows.iter().zip(recoded.chunks(2)) {
            prop_assert!(pair[0].is_err());
            prop_assert_eq!(&serde_json::from_str::<Value>(pair[1].as_ref().unwrap()).unwrap(), row);
        }
    }

    #[test]
    fn a_message_reads_the_same_after_one_that_is_spelled_nearly_alike(
        row in nested_row(),
        edits in vec((any::<prop::sample::Index>(), prop::sample::select(&b" ,:\"{}1nx"[..])), 0..3),
    ) {
        let first = row.to_string().into_bytes();
        let mut second = first.clone();
        for (at, byte) in edits {
            second.insert(at.index(second.len() + 1), byte);
        }
        for ddl in [NESTED, "s STRING, absent INT"] {
            prop_assert_eq!(&recode(ddl, &[&first, &second])[1], &recode(ddl, &[&second])[0]);
        }
    }
}
