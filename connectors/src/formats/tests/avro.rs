use super::*;
use crate::formats::wire::write_zigzag;

fn record(fields: &str) -> String {
    format!(r#"{{"type":"record","name":"R","fields":[{fields}]}}"#)
}

fn avro(schema: &str) -> [(&str, &str); 2] {
    [("valueFormat", "avro"), ("avroSchema", schema)]
}

fn longs(numbers: impl IntoIterator<Item = i64>) -> Vec<u8> {
    let mut bytes = Vec::new();
    numbers.into_iter().for_each(|number| write_zigzag(number, &mut bytes));
    bytes
}

#[test]
fn messages_never_merge_or_split() {
    let schema = record(r#"{"name":"a","type":"long"},{"name":"b","type":"string"}"#);
    let messages: [&[u8]; 6] = [b"", b"\x36\x06f", b"oo", b"\x36\x00\x36\x00", b"\0\0\0\0\x01\x36\x00", b"\x36\x06foo"];
    let reasons =
        ["too soon", "field `b`", "too soon", "2 bytes are left", "schemaRegistryAddress", r#"{"a":27,"b":"foo"}"#];
    assert_says(&read(&avro(&schema), &messages), &reasons);
}

#[test]
fn nested_values_survive_a_round_trip_and_damage_stays_local() {
    let schema = record(
        r#"{"name":"u","type":["null","long","string",{"type":"record","name":"P","fields":[{"name":"x","type":"int"}]}]},
        {"name":"m","type":{"type":"map","values":{"type":"array","items":["null","P"]}}},
        {"name":"d","type":{"type":"fixed","name":"D","size":17,"logicalType":"decimal","precision":38,"scale":1}}"#,
    );
    let ddl = "u STRUCT<long: BIGINT, string: STRING, P: STRUCT<x: INT>>, m MAP<STRING, ARRAY<STRUCT<x: INT>>>, d DECIMAL(38,1)";
    let rows = [
        r#"{"u":{"P":{"x":-1}},"m":{"a":[{"x":1},null],"b":[]},"d":-9999999999999999999999999999999999999.9}"#,
        r#"{"u":{"long":-9223372036854775808},"m":{},"d":12.8}"#,
        r#"{"m":{},"d":0.0}"#,
    ];
    let values: Vec<_> = write(&avro(&schema), ddl, &rows).unwrap().into_iter().map(Result::unwrap).collect();
    assert_eq!(read(&avro(&schema), &values), rows);
    assert_eq!(read_columns(&read_format(&avro(&schema)).unwrap(), &[2], &values[1..2]), [r#"{"d":12.8}"#]);
    assert_damage_stays_local(&avro(&schema), &values[0]);
}

#[test]
fn a_claimed_length_is_never_believed() {
    let schema = record(r#"{"name":"a","type":{"type":"array","items":"null"}},{"name":"s","type":"bytes"}"#);
    let messages =
        [longs([i64::MAX]), longs([i64::MIN, 0]), longs([0, i64::MAX]), longs([0, -1]), longs([-2, 0, 0, 0])];
    let format = read_format(&avro(&schema)).unwrap();
    for wanted in [&[0, 1][..], &[]] {
        assert_says(&read_columns(&format, wanted, &messages), &["no bytes", "no bytes", "too soon", "too soon", "{"]);
    }
}

#[test]
fn a_record_within_itself_keeps_its_bytes_up_to_the_stated_depth() {
    let schema = record(r#"{"name":"next","type":["null","R"]}"#);
    let chain = |length| longs(std::iter::repeat_n(1, length).chain([0]));
    let rows = read(&avro(&schema), &[chain(2), chain(200), chain(201), chain(1_000_000)]);
    assert_says(&rows, &[r#"{"next":"AgA="}"#, r#"{"next":"#, "more than 200 deep", "more than 200 deep"]);
}

#[test]
fn a_short_schema_cannot_stand_for_endless_columns() {
    let doubled = (1..40).map(|n| {
        let fields = format!(r#"{{"name":"a","type":"T{0}"}},{{"name":"b","type":"T{0}"}}"#, n - 1);
        format!(r#",{{"name":"f{n}","type":{{"type":"record","name":"T{n}","fields":[{fields}]}}}}"#)
    });
    let first = r#"{"name":"n","type":"int"},{"name":"f0","type":{"type":"record","name":"T0","fields":[]}}"#;
    let schema = record(&format!("{first}{}", String::from_iter(doubled)));
    assert_says(&[read_format(&avro(&schema)).err().unwrap().to_string()], &["more than 20000 fields"]);
    assert_says(&read(&[avro(&schema)[0], avro(&schema)[1], ("schema", "n INT")], &[[0]]), &["take no bytes"]);
}

#[test]
fn only_the_rows_that_do_not_fit_the_schema_are_refused() {
    let schema = record(
        r#"{"name":"n","type":"int"},{"name":"e","type":{"type":"enum","name":"E","symbols":["A","B"]}},
        {"name":"more","type":{"type":"array","items":"long"},"default":[3]}"#,
    );
    let rows = [r#"{"e":"A"}"#, r#"{"n":2147483648,"e":"A"}"#, r#"{"n":1,"e":"C"}"#, r#"{"n":1,"e":"B"}"#];
    let mut values = write(&avro(&schema), "e STRING, n BIGINT", &rows).unwrap();
    assert_eq!(values.pop(), Some(Ok(longs([1, 1, 1, 3, 0]))));
    let reasons: Vec<_> = values.into_iter().map(Result::unwrap_err).collect();
    assert_says(&reasons, &["field `n`: it is NULL", "`2147483648` does not fit the schema's int", "enum (A, B)"]);

    let refusals = ["n STRING, e STRING", "n INT", "n INT, e STRING, mor INT"]
        .map(|ddl| write(&avro(&schema), ddl, &[]).unwrap_err().to_string());
    assert_says(&refusals, &["column `n`: STRING cannot be written", "no column `e`", "did you mean `more`"]);
}
