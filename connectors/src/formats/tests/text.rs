//! CSV values, and declared spellings of time.

use super::*;

const CSV: [(&str, &str); 2] = [("valueFormat", "csv"), ("schema", "n INT, s STRING")];

#[test]
fn a_csv_message_is_one_record_however_it_is_ended() {
    let messages = ["1,a", "\u{feff}1,a\r\n", "\n 1 , a \n\n", r#""1","a""#];
    assert_eq!(read(&CSV, &messages), [r#"{"n":1,"s":"a"}"#; 4]);
    let messages = ["", "1", "1;a", "1,a,", "1,a\n2,b", "1,\"a", "1, \"a\"", "n,s", "1,"];
    let reasons = [
        "has 1 columns",
        "is `sep` right",
        "`1;a`",
        "has 3",
        "one line",
        "never closed",
        "a space",
        "`n` does not",
        "{\"n\":1}",
    ];
    assert_says(&read(&CSV, &messages), &reasons);
    assert_damage_stays_local(&CSV, b"12,\"a \"\"b\"\",\nc\"");
}

#[test]
fn csv_reads_back_what_it_wrote() {
    let ddl = "s STRING, f FLOAT, d DECIMAL(5,2), t TIMESTAMP, b BOOLEAN";
    let rows = [
        r#"{"s":"a,b;\"c\"\r\n\\","f":0.1,"d":-1.50,"t":"2026-03-01T09:30:00.000Z","b":true}"#,
        r#"{"s":"","f":"NaN"}"#,
        r#"{"s":" NA "}"#,
        r#"{"s":"NA"}"#,
        "{}",
    ];
    for dialect in [&[][..], &[("sep", ";"), ("escape", "\\"), ("nullValue", "NA")]] {
        let values = write(&[&CSV[..1], dialect].concat(), ddl, &rows).unwrap();
        let values: Vec<_> = values.into_iter().map(Result::unwrap).collect();
        assert_eq!(read(&[&[CSV[0], ("schema", ddl)], dialect].concat(), &values), rows);
    }
    assert_eq!(write(&CSV[..1], ddl, &rows[1..2]).unwrap(), [Ok(br#""",NaN,,,"#.to_vec())]);
}

#[test]
fn a_timestamp_is_read_and_written_in_its_declared_unit_or_format() {
    let row = r#"{"t":"2026-03-01T09:30:00.250Z"}"#;
    for (option, value, written, also_read) in [
        ("timestampUnit", "milliseconds", "1772357400250", r#""1772357400250""#),
        ("timestampUnit", "microseconds", "1772357400250000", r#""2026-03-01T09:30:00.25Z""#),
        ("timestampUnit", "nanoseconds", "1772357400250000000", "1772357400250000999"),
        ("timestampUnit", "seconds", "1772357400", "1772357400.2500001"),
        (
            "timestampFormat",
            "dd/MM/yyyy HH:mm:ss.SSSXXX",
            r#""01/03/2026 09:30:00.250+00:00""#,
            r#""01/03/2026 10:30:00.250+0100""#,
        ),
        ("timestampFormat", "yyyyMMdd'T'HHmmssSSSX", r#""20260301T093000250+0000""#, r#""20260301T093000250Z""#),
        (
            "timestampFormat",
            "%b %-d %Y %I:%M:%S%.f %p",
            r#""Mar 1 2026 09:30:00.250 AM""#,
            r#""Mar 1 2026 9:30:00.25 am""#,
        ),
    ] {
        let options = [("valueFormat", "json"), (option, value), ("schema", "t TIMESTAMP")];
        assert_eq!(write(&options[..2], "t TIMESTAMP", &[row]).unwrap(), [Ok(format!(r#"{{"t":{written}}}"#).into())]);
        let rows = read(&options, &[also_read, written].map(|value| format!(r#"{{"t":{value}}}"#)));
        assert_eq!(rows, [row, &if value == "seconds" { row.replace("250", "000") } else { row.into() }], "{value}");
    }
}

#[test]
fn a_time_that_is_not_as_declared_is_never_guessed_at() {
    let schema = ("schema", "t TIMESTAMP, d DATE");
    let options = [("valueFormat", "json"), schema, ("timestampUnit", "milliseconds"), ("dateFormat", "d/M/yyyy")];
    let messages = [r#"{"t":1772357400250000}"#, r#"{"d":"1/3/26"}"#, r#"{"d":"3/13/2026"}"#, r#"{"d":"1/3/2026"}"#];
    assert_says(
        &read(&options, &messages),
        &["milliseconds since 1970", "as `d/M/yyyy`", "does not fit", "2026-03-01"],
    );
    assert_says(&read(&options[..2], &[r#"{"t":1772357400250}"#]), &["`timestampUnit`"]);
    for wrong in ["yyyy-mm-dd", "yyyy-MM-dd hh:mm", "YYYY-MM-dd", "HH:mm", "%F %T %Z", "%Q", "yyyy-MM-dd'T"] {
        let error = read_format(&[options[0], schema, ("timestampFormat", wrong)]).err().expect(wrong);
        assert_eq!(error.option(), Some("timestampFormat"));
    }
}
