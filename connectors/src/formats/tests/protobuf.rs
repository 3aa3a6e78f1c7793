use tempfile::TempDir;

use super::*;

const PROTO: &str = "\u{feff}syntax = \"proto3\";\r
message M {
  message P { int32 x = 1; repeated int32 ys = 2; }
  enum E { A = 0; B = 1; }
  int32 n = 1;
  repeated sint32 ns = 2;
  P p = 3;
  oneof one { string s = 4; P q = 5; }
  E e = 6;
  M next = 7;
  map<string, P> m = 8;
}";

fn with_schema(test: impl FnOnce(Pairs)) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("m.proto");
    std::fs::write(&path, PROTO).unwrap();
    test(&[("valueFormat", "protobuf"), ("protobufSchema", path.to_str().unwrap())]);
}

#[test]
fn fields_may_come_in_any_order_and_any_number_of_times() {
    let cases: [(&[usize], &[u8], &str); 9] = [
        (&[0, 1, 2, 3, 5, 7], b"", r#"{"n":0,"ns":[],"e":"A","m":{}}"#),
        (&[0, 1], b"\x08\x01\x10\x01\x08\x02\x12\x02\x02\x04\x10\x03", r#"{"n":2,"ns":[-1,1,2,-2]}"#),
        (&[2], b"\x1a\x04\x08\x01\x10\x05\x08\x09\x1a\x02\x10\x06", r#"{"p":{"x":1,"ys":[5,6]}}"#),
        (&[3, 4], b"\x2a\x02\x10\x01\x22\x01a", r#"{"s":"a"}"#),
        (&[4], b"\x2a\x02\x10\x01\x22\x01a\x2a\x00", r#"{"q":{"x":0,"ys":[]}}"#),
        (&[5, 6], b"\x30\x07\x3a\x02\x08\x01", r#"{"e":"7","next":"CAE="}"#),
        (&[7], b"\x42\x04\x12\x02\x08\x01\x42\x03\x0a\x01k", r#"{"m":{"":{"x":1,"ys":[]},"k":null}}"#),
        (&[0], b"\x7b\x08\x05\x7c\x79\0\0\0\0\0\0\0\0\x08\x01", r#"{"n":1}"#),
        (&[0], b"\x08\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01", r#"{"n":-1}"#),
    ];
    with_schema(|options| {
        let format = read_format(options).unwrap();
        for (wanted, message, row) in cases {
            assert_eq!(read_columns(&format, wanted, &[message, message]), [row; 2]);
        }
        assert_damage_stays_local(options, &cases.map(|(_, message, _)| message).concat());
    });
}

#[test]
fn broken_messages_and_those_past_a_limit_are_refused() {
    let deep = [0x7b; 100_000];
    let messages: [&[u8]; 6] = [
        b"\x22\xff\xff\xff\xff\xff\xff\xff\xff\x7f",
        &deep,
        b"\x0a\x01a",
        b"\x22\x01\xff",
        b"\x08\x80\x80\x80\x80\x10",
        b"\0\0\0\0\x01\0",
    ];
    let reasons =
        ["too soon", "200 deep", "field `n`: it has the wire type 2", "UTF-8", "does not fit INT", "schemaRegistry"];
    with_schema(|options| assert_says(&read(options, &messages), &reasons));
}

#[test]
fn only_the_rows_that_do_not_fit_the_message_are_refused() {
    let ddl = "n BIGINT, ns ARRAY<INT>, s STRING, q STRUCT<x: INT>, e STRING";
    let rows =
        [r#"{"n":2147483648}"#, r#"{"ns":[null]}"#, r#"{"s":"","q":{}}"#, r#"{"e":"C"}"#, r#"{"n":0,"s":"","e":"B"}"#];
    with_schema(|options| {
        let mut values = write(options, ddl, &rows).unwrap();
        assert_eq!(values.pop(), Some(Ok(b"\x22\x00\x30\x01".to_vec())));
        let reasons: Vec<_> = values.into_iter().map(Result::unwrap_err).collect();
        assert_says(&reasons, &["the schema's int32", "field `ns`: it is NULL", "one `oneof`", "the schema's enum"]);
        let refusals = ["n DOUBLE", "ns INT", "z INT"].map(|ddl| write(options, ddl, &[]).unwrap_err().to_string());
        assert_says(&refusals, &["DOUBLE cannot be written", "repeated field", "no field `z`"]);
    });
}
