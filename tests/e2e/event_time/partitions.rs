//! How the watermarks of a topic's partitions become one.

use std::sync::Once;
use std::time::Duration;

use swiftwater_tests::{Record, eventually, eventually_eq, kafka};

use super::*;

/// Counts the topic's rows in windows of 10 seconds.
async fn counting(topic: &str, watermark: Watermark, sink: impl swiftwater::connectors::IntoSink) -> Result<Running> {
    let mut pipeline = Pipeline::new("counts");
    pipeline.report_every(Duration::from_millis(50));
    let source = Kafka::new(kafka().await.brokers()).subscribe(topic).starting_offsets("earliest").json(SCHEMA);
    let events = pipeline.read_stream(source)?.with_watermark(TIME, watermark)?;
    let counts = events.group_by(["window(ts, '10 seconds')", "k"]).count()?;
    pipeline.create_sink("out", sink)?;
    pipeline.append_flow("flow", "out", counts).parallelism(2);
    pipeline.start().await
}

fn record(partition: i32, k: i64, t: i64) -> Record {
    Record::new(format!(r#"{{"k": {k}, "t": {t}}}"#)).partition(partition)
}

fn counted(sink: &MemorySink) -> i64 {
    sink.json_rows().iter().filter_map(|row| row["count"].as_i64()).sum()
}

async fn assert_none_late(running: Running) -> Result<()> {
    running.stop().await?;
    assert_eq!(running.flows()[0].recent_progress().iter().map(Progress::late_rows).sum::<u64>(), 0);
    Ok(())
}

#[tokio::test]
async fn an_empty_partition_is_named_and_holds_windows_open_only_until_it_is_idle() -> Result<()> {
    let (kafka, sink) = (kafka().await, MemorySink::new());
    let topic = kafka.topic(3).await;
    kafka.produce(&topic, (0..=60).flat_map(|t| [record(0, 0, t), record(1, 0, t)])).await;

    let held = counting(&topic, Watermark::delay("0s"), sink.clone()).await?;
    held.process_all_available().await?;
    let holder = || held.flows()[0].last_progress()?.event_time?.held_by;
    eventually("the empty partition is named", async || holder().is_some_and(|name| name.ends_with('2'))).await;
    held.stop().await?;
    assert_eq!(counted(&sink), 0);

    let running = counting(&topic, Watermark::delay("0s").idle_timeout("200 ms"), sink.clone()).await?;
    eventually_eq(120, async || counted(&sink)).await;
    assert_none_late(running).await
}

#[tokio::test]
async fn a_dense_partition_is_not_made_late_by_a_sparse_one() -> Result<()> {
    let (kafka, sink) = (kafka().await, MemorySink::new());
    let topic = kafka.topic(2).await;
    kafka.produce(&topic, (0..=73).map(|step| record(0, 0, step * 50))).await;
    kafka.produce(&topic, (0..7200).map(|step| record(1, 0, step / 2)).chain([record(1, 0, 3605)])).await;
    let running = counting(&topic, Watermark::delay("5s"), sink.clone()).await?;
    eventually_eq(72 + 7200, async || counted(&sink)).await;
    assert_none_late(running).await
}

#[tokio::test]
async fn time_spent_blocked_by_the_sink_is_not_idleness() -> Result<()> {
    const ROWS: i64 = 100_000;
    let (kafka, rows) = (kafka().await, std::sync::Arc::new(parking_lot::Mutex::new(0)));
    let topic = kafka.topic(2).await;
    for partition in 0..2 {
        kafka.produce(&topic, (0..=ROWS).map(|step| record(partition, partition.into(), step * 10))).await;
    }
    let (first, written) = (Once::new(), rows.clone());
    let sink = Foreach::batch(move |batch| {
        first.call_once(|| std::thread::sleep(Duration::from_millis(1500)));
        *written.lock() += batch.num_rows() as i64;
        Ok(())
    });
    let running = counting(&topic, Watermark::delay("0s").idle_timeout("50 ms"), sink).await?;
    eventually_eq(2 * ROWS, async || *rows.lock()).await;
    assert_none_late(running).await
}

#[tokio::test]
async fn a_row_from_the_far_future_is_set_aside_or_else_its_harm_is_reported() -> Result<()> {
    for (watermark, counted, steps) in [
        (Watermark::delay("5s").future_limit("1 hour"), 100, vec!["future"]),
        (Watermark::delay("5s"), 1, vec!["late"; 100]),
    ] {
        let query = |pipeline: &Pipeline| {
            let events = pipeline.sql("FROM plain")?.with_watermark("ts", watermark)?;
            events.group_by(["window(ts, '1 minute')"]).count()
        };
        let mut test = TestRun::start(build(Mode::Update, query, |_| {})?).await?;
        let at = |year| serde_json::json!({"ts": format!("{year}-01-01T00:00:00Z")});
        test.push("plain", [at(2027)]).await?;
        test.push("plain", vec![at(2026); 50]).await?;
        test.restart().await?;
        test.push("plain", vec![at(2026); 50]).await?;
        assert_eq!(output(&mut test, "count").pop(), Some(row([counted])));
        assert_eq!(dead_steps(&mut test), steps);
    }
    Ok(())
}
