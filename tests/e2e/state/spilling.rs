//! Every stateful operator gives the same answers with almost no `stateMemory` as with plenty.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rand::prelude::*;
use serde_json::{Value, json};
use swiftwater::Result;
use swiftwater::prelude::*;
use swiftwater::progress::{Listener, Progress, StateProgress};
use swiftwater::testing::TestRun;
use swiftwater_tests::eventually_eq;

const VALUES: &str = "count(*) AS n, sum(v) AS total, min(v) AS low, count(DISTINCT v) AS kinds, bit_or(v) AS bits";

#[derive(Clone, Copy)]
enum Kind {
    Update,
    UpdateWithTtl,
    Append,
}

fn pipeline(kind: Kind, query: &str, memory: u64) -> Result<Pipeline> {
    let mut pipeline = Pipeline::new("spilling");
    for name in ["a", "b"] {
        let events = pipeline.read_stream(MemorySource::new("k BIGINT, t BIGINT, v BIGINT", 1)?)?;
        pipeline.create_view(name, events.with_watermark("to_timestamp_seconds(t) AS ts", "5 seconds")?)?;
    }
    pipeline.create_sink("out", MemorySink::new())?;
    let stream = pipeline.sql(query)?;
    let flow = match kind {
        Kind::Update => pipeline.update_flow("flow", "out", stream),
        Kind::UpdateWithTtl => pipeline.update_flow("flow", "out", stream).state_ttl(Duration::from_secs(12)),
        Kind::Append => pipeline.append_flow("flow", "out", stream),
    };
    flow.state_memory(memory);
    Ok(pipeline)
}

/// The sorted output of each step of a seeded script, and the state at the end of each run.
async fn play(pipeline: Pipeline, sources: &[&str], seed: u64) -> Result<(Vec<Vec<String>>, Vec<StateProgress>)> {
    let (mut random, mut test) = (StdRng::seed_from_u64(seed), TestRun::start(pipeline).await?);
    let (mut outputs, mut states) = (Vec::new(), Vec::new());
    for step in 1..=18 {
        // The last rows close every window, and the clock ends every TTL.
        let (now, seconds) = if step == 18 { (10_000, 100) } else { (step * 3, random.random_range(0..5)) };
        test.advance(Duration::from_secs(seconds)).await?;
        for source in sources {
            let rows = *[2, 40, 150].choose(&mut random).unwrap();
            let mut number = |below| random.random_range(0..below);
            let event = |_| json!({ "k": number(120), "t": now - number(8), "v": number(6) });
            test.push(source, Vec::from_iter((0..rows).map(event))).await?;
        }
        outputs.push_mut(Vec::from_iter(test.output_json("out")?.iter().map(Value::to_string))).sort();
        if step % 6 == 0 {
            test.stop().await?;
            states.extend(test.flow("flow")?.last_progress().unwrap().state_operators);
            test.rescale(random.random_range(1..=3)).await?;
        }
    }
    Ok((outputs, states))
}

async fn check(kind: Kind, query: &str, seed: u64) -> Result<()> {
    let sources: &[_] = if query.contains("JOIN") { &["a", "b"] } else { &["a"] };
    let (expected, in_memory) = play(pipeline(kind, query, u64::MAX)?, sources, seed).await?;
    assert!(expected.concat().len() > 100 && in_memory.iter().all(|state| state.disk_used_bytes == 0), "{query}");
    let (found, spilled) = play(pipeline(kind, query, 1)?, sources, seed).await?;
    assert_eq!(found, expected, "{query}");
    let counts = |states: &[StateProgress]| Vec::from_iter(states.iter().map(|state| state.num_rows_total));
    assert_eq!(counts(&spilled), counts(&in_memory), "{query}");
    let state = &spilled[0];
    assert!(state.num_rows_on_disk + 1 >= state.num_rows_total && state.disk_used_bytes > 0, "{query}: {state:?}");
    Ok(())
}

#[tokio::test]
async fn aggregates_and_their_ttl() -> Result<()> {
    let query = format!("SELECT k, {VALUES}, first_value(t) AS first FROM a GROUP BY k");
    check(Kind::Update, &query, 1).await?;
    check(Kind::UpdateWithTtl, &query, 2).await
}

/// The state in the latest report, even an idle one.
#[derive(Clone, Default)]
struct Latest(Arc<Mutex<StateProgress>>);

impl Listener for Latest {
    fn on_period(&self, progress: &Progress) {
        *self.0.lock() = progress.state_operators[0].clone();
    }
}

/// The first key sets the actor's alarm before there is any need for the disk. No barrier comes to wake it.
#[tokio::test]
async fn keys_on_disk_expire_on_a_flow_with_no_more_rows() -> Result<()> {
    let (mut pipeline, source) = (Pipeline::new("quiet"), MemorySource::new("k BIGINT", 1)?);
    let counts = pipeline.read_stream(source.clone())?.group_by(["k"]).agg(["count(*) AS n"])?;
    let (sink, latest) = (MemorySink::new(), Latest::default());
    pipeline.report_every(Duration::from_millis(20)).add_listener(latest.clone()).create_sink("out", sink.clone())?;
    let flow = pipeline.update_flow("flow", "out", counts).parallelism(1).interval(Duration::from_hours(1));
    flow.state_ttl(Duration::from_secs(2)).state_memory(1);
    let running = pipeline.start().await?;
    source.push_json(0, &[r#"{"k": 1}"#])?;
    eventually_eq(1, async || sink.json_rows().len()).await;
    source.push_json(0, &[r#"{"k": 2}"#, r#"{"k": 3}"#])?;
    eventually_eq(3, async || sink.json_rows().len()).await;
    let keys = async || {
        let state = latest.0.lock();
        (state.num_rows_total, state.disk_used_bytes > 0)
    };
    eventually_eq((0, true), keys).await;
    running.stop().await
}

#[tokio::test]
async fn windows_and_sessions() -> Result<()> {
    let sliding = format!("SELECT k, window.start, {VALUES} FROM a GROUP BY k, window(ts, '9s', '3s')");
    check(Kind::Append, &sliding, 3).await?;
    check(Kind::Update, &sliding, 4).await?;
    let sessions = format!("SELECT k, session_window.end, {VALUES} FROM a GROUP BY k, session_window(ts, '4s')");
    check(Kind::Append, &sessions, 5).await
}

#[tokio::test]
async fn deduplication() -> Result<()> {
    check(Kind::Append, "SELECT DISTINCT k, v FROM a", 6).await?;
    check(Kind::Append, "SELECT DISTINCT ON (k) WITHIN WATERMARK k, t, v FROM a", 7).await
}

#[tokio::test]
async fn over() -> Result<()> {
    let values = VALUES.replace(" AS", " OVER w AS");
    let window = "PARTITION BY k ORDER BY ts RANGE INTERVAL '7 seconds' PRECEDING";
    check(Kind::Append, &format!("SELECT k, t, {values} FROM a WINDOW w AS ({window})"), 8).await
}

#[tokio::test]
async fn joins_of_streams() -> Result<()> {
    let query = "SELECT a.k, a.t, b.t AS u, b.v FROM a FULL JOIN b ON a.k = b.k AND a.v <= b.v \
        AND b.ts BETWEEN a.ts - INTERVAL '3 seconds' AND a.ts + INTERVAL '4 seconds'";
    check(Kind::Append, query, 9).await
}
