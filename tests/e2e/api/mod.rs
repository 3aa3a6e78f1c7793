//! The Rust API and the SQL dialect, as a user's program meets them.

mod checks;
mod dialect;
mod joins;
mod json;
mod kafka;
mod postgres;
mod running;
mod steps;

use std::fmt::Debug;

use serde_json::Value;
use swiftwater::arrow::array::RecordBatch;
use swiftwater::connectors::formats::{JsonDecoder, parse_schema};
use swiftwater::prelude::*;

const DRAIN: RunOptions = RunOptions { available_now: true, full_refresh: false };

fn source(schema: &str, rows: &[&str]) -> MemorySource {
    let source = MemorySource::new(schema, 1).unwrap();
    source.push_json(0, rows).unwrap();
    source
}

fn table(schema: &str, rows: &[&str]) -> MemoryTable {
    let schema = parse_schema(schema).unwrap();
    let mut decoder = JsonDecoder::new(schema.fields()).unwrap();
    rows.iter().for_each(|row| decoder.push(row.as_bytes()).unwrap());
    MemoryTable::new([RecordBatch::try_new(schema, decoder.finish()).unwrap()])
}

fn payments() -> MemorySource {
    let rows = [
        r#"{"userId": "ann", "shop": 1, "amount": 10}"#,
        r#"{"userId": "bob", "shop": 2, "amount": -5}"#,
        r#"{"userId": "ann", "shop": 9, "amount": 7}"#,
    ];
    source("userId STRING, shop BIGINT, amount BIGINT", &rows)
}

fn shops() -> MemoryTable {
    table("shop BIGINT, city STRING", &[r#"{"shop": 1, "city": "Oslo"}"#, r#"{"shop": 2, "city": "Rome"}"#])
}

/// A pipeline with the views `payments` and `shops`.
async fn pipeline() -> Pipeline {
    let mut pipeline = Pipeline::new("test");
    pipeline.create_view("payments", pipeline.read_stream(payments()).unwrap()).unwrap();
    pipeline.create_view("shops", pipeline.read(shops()).await.unwrap()).unwrap();
    pipeline
}

async fn drain(pipeline: &Pipeline) -> swiftwater::Result<()> {
    pipeline.start_with(DRAIN).await?.await_termination().await
}

/// What `stream` writes to `sink`, as one JSON array.
async fn written_to(sink: MemorySink, stream: Stream) -> swiftwater::Result<Value> {
    let mut pipeline = Pipeline::new("test");
    pipeline.create_sink("out", sink.clone())?;
    pipeline.update_flow("flow", "out", stream).parallelism(1);
    drain(&pipeline).await.map(|()| sink.json_rows().into())
}

async fn written(stream: swiftwater::Result<Stream>) -> Value {
    written_to(MemorySink::new(), stream.unwrap()).await.unwrap()
}

fn names(stream: swiftwater::Result<Stream>) -> Vec<String> {
    stream.unwrap().schema().fields().iter().map(|field| field.name().clone()).collect()
}

#[track_caller]
fn assert_refused<T: Debug>(outcome: swiftwater::Result<T>, phrases: &[&str]) {
    let error = outcome.unwrap_err().to_string();
    for phrase in phrases {
        assert!(error.contains(phrase), "`{phrase}` is not in: {error}");
    }
}
