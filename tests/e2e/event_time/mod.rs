//! Watermarks, windows, deduplication, `OVER`, joins of streams and `stateTtl`.

mod behaviour;
mod changes;
mod idleness;
mod models;
mod partitions;
mod refusals;

use serde::Serialize;
use serde_json::Value;
use swiftwater::Result;
use swiftwater::prelude::*;
use swiftwater::progress::StateProgress;
use swiftwater::testing::TestRun;

const SCHEMA: &str = "k BIGINT, t BIGINT, v BIGINT";
const TIME: &str = "to_timestamp_seconds(t) AS ts";
/// Of both sources' watermarks, in seconds.
const DELAY: i64 = 5;
/// A window's edges in seconds.
const EDGES: &str = "to_unixtime(window.start) AS s, to_unixtime(window.end) AS e";

#[derive(Clone, Copy, Debug, Serialize)]
struct Event {
    k: i64,
    t: i64,
    v: Option<i64>,
}

/// A result whose columns are all integers.
type Row = Vec<Option<i64>>;

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Update,
    Append,
}

/// The flow `flow` writes to `out`, and its dead letters to `dead`. It may read `a` and `b`, and `plain`, which has no
/// watermark.
fn build(mode: Mode, query: impl FnOnce(&Pipeline) -> Result<Stream>, set: impl FnOnce(&mut Flow)) -> Result<Pipeline> {
    let mut pipeline = Pipeline::new("events");
    for name in ["a", "b"] {
        let events = pipeline.read_stream(MemorySource::new(SCHEMA, 1)?)?;
        pipeline.create_view(name, events.with_watermark(TIME, &*format!("{DELAY} seconds"))?)?;
    }
    let plain = pipeline.read_stream(MemorySource::new("k BIGINT, ts TIMESTAMP", 1)?)?;
    pipeline.create_view("plain", plain)?;
    pipeline.create_sink("out", MemorySink::new())?;
    pipeline.create_sink("dead", MemorySink::new())?;
    let stream = query(&pipeline)?;
    let flow = match mode {
        Mode::Update => pipeline.update_flow("flow", "out", stream),
        Mode::Append => pipeline.append_flow("flow", "out", stream),
    };
    set(flow.dead_letter("dead"));
    Ok(pipeline)
}

fn sql(mode: Mode, query: &str) -> Result<Pipeline> {
    build(mode, |pipeline| pipeline.sql(query), |_| {})
}

fn events<const N: usize>(rows: [(i64, i64, i64); N]) -> [Event; N] {
    rows.map(|(k, t, v)| Event { k, t, v: Some(v) })
}

fn row<const N: usize>(values: [i64; N]) -> Row {
    values.map(Some).into()
}

/// The rows that are new in `out`, sorted.
fn output(test: &mut TestRun, columns: &str) -> Vec<Row> {
    let values = |object: Value| columns.split(' ').map(|name| object[name].as_i64()).collect();
    sorted(test.output_json("out").unwrap().into_iter().map(values).collect())
}

fn sorted(mut rows: Vec<Row>) -> Vec<Row> {
    rows.sort();
    rows
}

/// The step of each new dead letter.
fn dead_steps(test: &mut TestRun) -> Vec<String> {
    test.output_json("dead").unwrap().iter().map(|letter| letter["step"].as_str().unwrap().to_owned()).collect()
}

/// Stops the flow, for its last report.
async fn last_state(test: &mut TestRun) -> StateProgress {
    test.stop().await.unwrap();
    test.flow("flow").unwrap().last_progress().unwrap().state_operators.remove(0)
}
