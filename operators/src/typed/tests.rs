use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray, TimestampNanosecondArray};
use chrono::{DateTime, NaiveDate, Utc};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::*;

fn read<T: DeserializeOwned>(batch: &RecordBatch) -> Vec<Result<T, String>> {
    let reader = RowReader::<T>::new(batch.schema_ref().fields()).unwrap();
    let columns = reader.prepare(batch.columns()).unwrap();
    let rows = reader.rows(&columns).unwrap();
    (0..batch.num_rows()).map(|row| rows.get(row)).collect()
}

fn batch(columns: Vec<(&str, ArrayRef)>) -> RecordBatch {
    RecordBatch::try_from_iter(columns).unwrap()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Level {
    Low,
    High,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Visit {
    at: Timestamp,
    level: Option<Level>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Everything {
    count: usize,
    seen: DateTime<Utc>,
    day: Option<NaiveDate>,
    address: std::net::IpAddr,
    visits: Vec<Visit>,
    last: Option<Visit>,
    scores: BTreeMap<String, f64>,
    place: (f32, f32),
}

#[test]
fn a_struct_of_every_kind_of_field_comes_back_as_it_was_written() {
    let visit = |micros, level| Visit { at: Timestamp::from_micros(micros), level };
    let full = Everything {
        count: 3,
        seen: DateTime::from_timestamp_micros(1_700_000_000_123_456).unwrap(),
        day: NaiveDate::from_ymd_opt(2026, 3, 1),
        address: [127, 0, 0, 1].into(),
        visits: vec![visit(i64::MAX, Some(Level::High)), visit(-1, None)],
        last: Some(visit(7, Some(Level::Low))),
        scores: BTreeMap::from([("a".into(), 0.5)]),
        place: (1.0, 2.0),
    };
    let sparse = Everything { day: None, visits: Vec::new(), last: None, scores: BTreeMap::new(), ..full.clone() };
    let written = RowWriter::new().unwrap().write(&[full.clone(), sparse.clone()]).unwrap();
    assert_eq!(written["seen"].data_type(), &shape::utc_micros());
    assert_eq!(read(&written), [Ok(full), Ok(sparse)]);
}

#[test]
fn a_timestamp_reads_any_unit_and_is_text_in_json() {
    let times = batch(vec![("at", Arc::new(TimestampNanosecondArray::from(vec![1_500_000_000])))]);
    assert_eq!(read(&times), [Ok(Timestamp::from_millis(1500))]);
    assert_eq!(serde_json::to_string(&Timestamp::from_millis(1500)).unwrap(), r#""1970-01-01T00:00:01.500Z""#);
}

#[test]
fn a_key_is_a_value_a_tuple_or_a_struct() {
    #[derive(Debug, PartialEq, Deserialize)]
    struct Key {
        shop: f64,
        user: String,
    }
    let keys =
        batch(vec![("user", Arc::new(StringArray::from(vec!["ann"]))), ("shop", Arc::new(Int64Array::from(vec![7])))]);
    assert_eq!(read(&keys), [Ok(("ann".to_owned(), 7))]);
    assert_eq!(read(&keys), [Ok(Key { shop: 7.0, user: "ann".into() })]);
    assert_eq!(read(&keys.project(&[1]).unwrap()), [Ok(Some(7_u8))]);
    assert_eq!(read(&keys.project(&[]).unwrap()), [Ok(())]);
    assert!(RowReader::<String>::new(keys.schema_ref().fields()).is_err());
}

#[test]
fn only_the_row_that_does_not_fit_is_refused() {
    let rows = read::<u8>(&batch(vec![("n", Arc::new(Int64Array::from(vec![Some(300), None, Some(3)])))]));
    assert!(rows[0].as_ref().is_err_and(|reason| reason.contains("does not fit `u8`")), "{rows:?}");
    assert!(rows[1].as_ref().is_err_and(|reason| reason.contains("`n` is NULL")), "{rows:?}");
    assert_eq!(rows[2], Ok(3));
}

#[test]
fn a_type_that_no_columns_can_hold_is_refused_with_the_reason() {
    #[derive(Serialize, Deserialize)]
    struct Row<T> {
        field: T,
    }
    #[derive(Serialize, Deserialize)]
    struct Tree(Vec<Tree>);
    #[derive(Serialize, Deserialize)]
    struct Skips {
        kept: i64,
        #[serde(skip_deserializing)]
        lost: i64,
    }
    fn refusal<T: Serialize + DeserializeOwned>() -> String {
        RowWriter::<T>::new().err().unwrap().to_string()
    }
    assert!(refusal::<i64>().contains("not a struct"));
    assert!(refusal::<Row<serde_json::Value>>().contains("`field` has no one type"));
    assert!(refusal::<Row<Result<i64, i64>>>().contains("`Result::Ok` has fields"));
    assert!(refusal::<Row<Tree>>().contains("holds itself"));
    assert!(refusal::<Skips>().contains("`lost`"));
}
