use std::sync::{Arc, OnceLock};
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::json;
use swiftwater::prelude::*;
use swiftwater::progress::{Cause, Latencies, RowAccount};
use swiftwater_tests::{eventually_eq, kafka};

use super::{listening, numbers};

const DRAIN: RunOptions = RunOptions { available_now: true, full_refresh: false };

async fn reports(pipeline: &Pipeline) -> Vec<Progress> {
    let running = pipeline.start_with(DRAIN).await.unwrap();
    running.await_termination().await.unwrap();
    running.flows()[0].recent_progress()
}

/// Each upper bound is a span that the test measured and that leaves the other delays out, so a slow machine passes.
#[tokio::test(flavor = "multi_thread")]
async fn a_delay_before_inside_or_after_the_flow_shows_in_its_own_latency() {
    for delays in [[400, 0, 0], [0, 400, 0], [0, 0, 400]] {
        let [before, inside, after] = delays.map(Duration::from_millis);
        let (sent, step_began) = (Instant::now(), Arc::new(OnceLock::new()));
        let (mut pipeline, began) = (listening(numbers([1])), step_began.clone());
        let dawdle = move |n: i64| {
            began.get_or_init(Instant::now);
            sleep(inside);
            n
        };
        pipeline.register_udf(row_udf("dawdle", dawdle)).unwrap();
        let sink = Foreach::batch(move |_| {
            sleep(after);
            Ok(())
        });
        pipeline.create_sink("out", sink).unwrap();
        pipeline.append_flow("copy", "out", pipeline.sql("SELECT dawdle(n) AS n FROM numbers").unwrap());
        tokio::time::sleep(before).await;

        let started = Instant::now();
        let report = reports(&pipeline).await.into_iter().find(|report| report.rows.written == 1).unwrap();
        let Latencies { source_queuing, processing, e2e } = report.latencies;
        let is_between = |ms: f64, least: Duration, most: Duration| {
            (least.mul_f64(0.99)..=most.mul_f64(1.01)).contains(&Duration::from_secs_f64(ms / 1e3))
        };
        let found = format!("{delays:?}: {:?}", report.latencies);
        assert!(is_between(source_queuing.p50, before, *step_began.get().unwrap() - sent), "{found}");
        assert!(is_between(processing.p50, inside + after, started.elapsed()), "{found}");
        assert!(((source_queuing.p50 + processing.p50) / e2e.p50 - 1.0).abs() < 0.01, "{found}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_reports_account_for_every_row() {
    let kafka = kafka().await;
    let topic = kafka.topic(1).await;
    let row = |second: u32, n: i64| json!({"ts": format!("2026-01-01T00:00:{second:02}Z"), "n": n}).to_string();
    let (filtered, late, malformed, divides_by_zero) = (row(12, -1), row(2, 1), "{".to_owned(), row(13, 0));
    let two_windows = [row(1, 1), row(2, 1), row(3, 1), row(11, 1)];
    let closes_them = row(30, 1);
    kafka
        .produce(&topic, two_windows.into_iter().chain([filtered, late, malformed, divides_by_zero, closes_them]))
        .await;

    for has_dead_letters in [false, true] {
        let source = Kafka::new(kafka.brokers()).subscribe(&topic).starting_offsets("earliest");
        let (mut pipeline, out, letters) = (Pipeline::new("shop"), MemorySink::new(), MemorySink::new());
        let rows = pipeline.read_stream(source.json("ts TIMESTAMP, n BIGINT")).unwrap();
        pipeline.create_view("numbers", rows.with_watermark("ts", Watermark::delay("0 seconds")).unwrap()).unwrap();
        pipeline.create_sink("out", out.clone()).unwrap();
        pipeline.create_sink("letters", letters.clone()).unwrap();
        let sums = pipeline.sql("SELECT sum(6 / n) AS sum FROM numbers WHERE n >= 0 GROUP BY window(ts, '10 seconds')");
        let flow = pipeline.append_flow("sums", "out", sums.unwrap());
        if has_dead_letters {
            flow.dead_letter("letters");
        } else {
            flow.on_bad_row(OnBadRow::Skip);
        }

        let mut all = RowAccount::default();
        reports(&pipeline).await.iter().for_each(|report| all += report.rows);
        let bad = if has_dead_letters { (0, 2) } else { (2, 0) };
        assert_eq!((all.read, all.filtered, all.late, (all.skipped, all.dead_lettered)), (9, 1, 1, bad), "{all:?}");
        assert_eq!((all.written, out.json_rows().len(), all.absorbed - all.added), (2, 2, 3), "{all:?}");
        assert_eq!(letters.json_rows().len(), if has_dead_letters { 3 } else { 0 });
        assert!(all.is_balanced(), "{all:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_step_that_waits_for_a_slow_service_is_named_as_the_bottleneck() {
    #[derive(serde::Serialize, serde::Deserialize, Clone)]
    struct Row {
        value: i64,
    }
    let mut pipeline = listening(Rate::new().rows_per_second(1000));
    let (answers, gate) = tokio::sync::watch::channel(false);
    let ask = move |row: Row| {
        let mut gate = gate.clone();
        async move {
            tokio::time::timeout(Duration::from_secs(1), gate.wait_for(|&is_open| is_open)).await.ok();
            Ok(row)
        }
    };
    let answered = pipeline.sql("SELECT value FROM numbers").unwrap().map_async(AsyncMap::new(ask)).unwrap();
    pipeline.create_sink("out", MemorySink::new()).unwrap();
    pipeline.append_flow("ask", "out", answered).parallelism(1);
    let running = pipeline.start().await.unwrap();

    eventually_eq(Cause::BusyOperator, async || running.flows()[0].diagnosis().cause).await;
    answers.send_replace(true);
    running.stop().await.unwrap();
}
