//! Rust functions and the clock.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering};

use chrono::{DateTime, Datelike, Utc};
use serde_json::{Value, json};
use swiftwater::arrow::datatypes::DataType;
use swiftwater::datafusion::logical_expr::ScalarUDF;
use swiftwater::prelude::*;
use swiftwater::udf::{row_udf, vectorised_udf, volatile};
use swiftwater::{ErrorKind, Result};

const WORDS: [&str; 4] = [r#"{"n":1,"word":"ff"}"#, r#"{"n":2,"word":"zz"}"#, r#"{"n":3}"#, r#"{"word":"10"}"#];

struct Query {
    source: MemorySource,
    sink: MemorySink,
    running: Running,
}

impl Query {
    async fn start(sql: &str, functions: impl IntoIterator<Item = ScalarUDF>, on_bad_row: OnBadRow) -> Result<Self> {
        let (source, sink) = (MemorySource::new("n BIGINT, word STRING", 1)?, MemorySink::new());
        let mut pipeline = Pipeline::new("functions");
        functions.into_iter().try_for_each(|function| pipeline.register_udf(function))?;
        pipeline.create_view("words", pipeline.read_stream(source.clone())?)?;
        pipeline.create_sink("out", sink.clone())?;
        let query = pipeline.sql(sql)?;
        pipeline.update_flow("query", "out", query).on_bad_row(on_bad_row);
        Ok(Self { source, sink, running: pipeline.start().await? })
    }

    /// Column `x` of all rows so far.
    async fn feed(&self, objects: &[&str]) -> Result<Value> {
        self.source.push_json(0, objects)?;
        self.running.process_all_available().await?;
        Ok(self.sink.json_rows().iter().map(|row| row["x"].clone()).collect())
    }
}

async fn column(expression: &str, function: ScalarUDF) -> Result<Value> {
    Query::start(&format!("SELECT {expression} AS x FROM words"), [function], OnBadRow::Skip).await?.feed(&WORDS).await
}

fn from_hex() -> ScalarUDF {
    row_udf("from_hex", |digits: &str| i64::from_str_radix(digits, 16))
}

#[tokio::test]
async fn a_function_gets_a_null_only_in_an_option() -> Result<()> {
    let repeat = row_udf("again", |word: Option<&str>, times: i64| word.unwrap_or("?").repeat(times as usize));
    assert_eq!(column("again(word, n)", repeat).await?, json!(["ff", "zzzz", "???", null]));
    Ok(())
}

#[tokio::test]
async fn a_function_may_take_a_time_and_return_nothing() -> Result<()> {
    let odd_day = row_udf("odd_day", |time: DateTime<Utc>| Some(time.day()).filter(|day| day % 2 == 1));
    assert_eq!(column("odd_day(to_timestamp(n * 86400))", odd_day).await?, json!([null, 3, null, null]));
    Ok(())
}

#[tokio::test]
async fn a_failing_function_rejects_only_its_row() -> Result<()> {
    assert_eq!(column("from_hex(word)", from_hex()).await?, json!([255, null, 16]));
    Ok(())
}

#[tokio::test]
async fn a_failing_function_stops_the_flow_with_its_row_and_cause() -> Result<()> {
    let query = Query::start("SELECT from_hex(word) AS x FROM words", [from_hex()], OnBadRow::Fail).await?;
    let error = query.feed(&WORDS).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::BadRow);
    assert!(error.message().contains("offset 1: computing `x`: from_hex() failed: invalid digit"), "{error}");
    Ok(())
}

#[tokio::test]
async fn a_vectorised_function_gets_no_more_rows_than_its_cap() -> Result<()> {
    let most = Arc::new(AtomicUsize::new(0));
    let seen = most.clone();
    let same = vectorised_udf("same", [DataType::Int64], DataType::Int64, 3, move |columns| {
        seen.fetch_max(columns[0].len(), Ordering::Relaxed);
        Ok(columns[0].clone())
    });
    assert_eq!(column("same(n)", same).await?, json!([1, 2, 3, null]));
    assert_eq!(most.load(Ordering::Relaxed), 3);
    Ok(())
}

#[tokio::test]
async fn a_vectorised_function_must_return_what_it_promised() -> Result<()> {
    let wrong = vectorised_udf("wrong", [DataType::Int64], DataType::Utf8, 8, |columns| Ok(columns[0].clone()));
    let error =
        Query::start("SELECT wrong(n) AS x FROM words", [wrong], OnBadRow::Fail).await?.feed(&WORDS).await.unwrap_err();
    assert!(error.message().contains("wrong() returned 1 values of type Int64, not 1 of type Utf8"), "{error}");
    Ok(())
}

#[tokio::test]
async fn a_volatile_function_of_constants_is_called_for_every_row() -> Result<()> {
    let counter = AtomicI64::new(0);
    let next = volatile(row_udf("next_number", move |step: i64| counter.fetch_add(step, Ordering::Relaxed)));
    assert_eq!(column("next_number(5)", next).await?, json!([0, 5, 10, 15]));
    Ok(())
}

#[tokio::test]
async fn the_clock_moves_with_the_stream() -> Result<()> {
    let sql =
        "SELECT CAST(now() AS BIGINT) AS x FROM words WHERE current_date() IS NOT NULL AND current_time() >= '00:00'";
    let query = Query::start(sql, [], OnBadRow::Fail).await?;
    for row in 0..2 {
        let before = Utc::now().timestamp_nanos_opt();
        assert!(query.feed(&WORDS[..1]).await?[row].as_i64() >= before);
    }
    Ok(())
}

#[tokio::test]
async fn date_patterns_may_have_the_letters_of_spark() -> Result<()> {
    let read = "to_timestamp('01/03/2026 09:30', 'dd/MM/yyyy HH:mm')";
    for (pattern, text) in [("HH:mm, d MMM", "09:30, 1 Mar"), ("%F", "2026-03-01")] {
        assert_eq!(column(&format!("date_format({read}, '{pattern}')"), from_hex()).await?[0], text);
    }
    let refusal = column(&format!("to_char({read}, 'YYYY-MM-DD')"), from_hex()).await.unwrap_err();
    assert!(refusal.message().contains("`YYYY` is not supported"), "{refusal}");
    Ok(())
}
