//! Partitions that fall idle, and wake again.

use std::time::Duration;

use serde_json::json;
use swiftwater_tests::eventually_eq;

use super::*;

/// A pipeline with the view `quiet` and the sink `out`, and a query of that view.
fn with_quiet_source(
    source: MemorySource,
    idle_timeout: &str,
    query: &str,
    sink: MemorySink,
) -> Result<(Pipeline, Stream)> {
    let mut pipeline = Pipeline::new("idleness");
    let watermark = Watermark::delay("0s").idle_timeout(idle_timeout).future_limit("1 hour");
    let events = pipeline.read_stream(source)?.with_watermark(TIME, watermark)?;
    pipeline.create_view("quiet", events)?;
    pipeline.create_sink("out", sink)?;
    let stream = pipeline.sql(query)?;
    Ok((pipeline, stream))
}

async fn start(query: &str) -> Result<TestRun> {
    let (mut pipeline, stream) = with_quiet_source(MemorySource::new(SCHEMA, 1)?, "5s", query, MemorySink::new())?;
    pipeline.append_flow("flow", "out", stream);
    TestRun::options().partitions(2).parallelism(4).start(pipeline).await
}

const COUNTS: &str = "SELECT window, count(*) AS n FROM quiet GROUP BY k, window(ts, '10 seconds')";

#[tokio::test]
async fn the_first_actor_to_wake_does_not_make_the_rows_of_the_others_late() -> Result<()> {
    let mut test = start(&format!("SELECT sum(n) AS n FROM ({COUNTS}) GROUP BY window(window, '10 seconds')")).await?;
    for round in 0..=10 {
        test.push("quiet", (0..100).map(|k| Event { k, t: 10 * round, v: None })).await?;
        test.advance(Duration::from_secs(5)).await?;
    }
    assert_eq!(output(&mut test, "n"), vec![row([100]); 10]);
    Ok(())
}

#[tokio::test]
async fn a_partition_with_no_usable_times_falls_idle() -> Result<()> {
    let mut test = start(COUNTS).await?;
    for t in 0..3 {
        test.push("quiet", events([(1, 10 * t, 0)])).await?;
        test.push_to("quiet", 1, [json!({"k": 2}), json!({"k": 2, "t": 4_000_000_000_i64})]).await?;
        test.advance(Duration::from_secs(3)).await?;
    }
    assert_eq!(output(&mut test, "n"), [row([1]), row([1])]);
    Ok(())
}

#[tokio::test]
async fn a_micro_batch_wakes_every_partition_that_it_will_read() -> Result<()> {
    let (source, sink) = (MemorySource::new(SCHEMA, 2)?, MemorySink::new());
    let (mut pipeline, counts) = with_quiet_source(source.clone(), "10 ms", COUNTS, sink.clone())?;
    pipeline.append_flow("flow", "out", counts).parallelism(1).trigger(Trigger::processing_time("200 ms")?);
    let counted = async || sink.json_rows().iter().filter_map(|row| row["n"].as_i64()).sum::<i64>();

    source.push_json(0, &[r#"{"t": 0}"#, r#"{"t": 20}"#])?;
    let running = pipeline.start().await?;
    eventually_eq(1, counted).await;
    // Partition 1 is idle by now, and is read second.
    source.push_json(1, &[r#"{"t": 21}"#])?;
    source.push_json(0, &[r#"{"t": 100}"#])?;
    eventually_eq(3, counted).await;
    running.stop().await
}
