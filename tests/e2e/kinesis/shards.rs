//! Columns, starting places, and reading through splits and merges.

use super::*;

#[tokio::test]
async fn records_of_two_streams_have_databricks_columns() -> Result<()> {
    let job = Job::new(1).await;
    job.server.change("refunds", "CreateStream", json!({"ShardCount": 1})).await;
    job.server.put(STREAM, [("ключ".into(), "a\"/b".into())]).await;
    job.server.put("refunds", [("r".into(), String::new())]).await;
    let source = connector(job.server.url(), " refunds, orders,orders").initial_position("EARLIEST");
    let sql = "SELECT partitionKey AS key, CAST(data AS STRING) AS text, stream, shardId AS shard, \
        length(sequenceNumber) AS digits, approximateArrivalTimestamp > now() - INTERVAL '1 hour' AS recent FROM input";
    drain(&pipeline_of(source, sql, &job.storage, &job.sink, Trigger::AvailableNow)?).await?;
    let row = |key, text, stream| json!({"key": key, "text": text, "stream": stream, "shard": shard_id(0), "digits": 56, "recent": true});
    let mut rows = job.sink.json_rows();
    rows.sort_by_key(|row| row["stream"].to_string());
    assert_eq!(rows, [row("ключ", "a\"/b", "orders"), row("r", "", "refunds")]);
    Ok(())
}

#[tokio::test]
async fn a_backlog_is_read_parents_first_and_each_run_goes_on_from_the_last() -> Result<()> {
    let job = Job::new(1).await;
    // Small fetches give a child every chance to overtake its parent.
    let source = job.source().option("maxRecordsPerFetch", 20);
    job.put(0..200).await;
    job.split(0).await;
    job.put(200..400).await;
    job.merge(1).await;
    job.put(400..450).await;
    job.drain(source.clone()).await?;
    assert_eq!(job.numbers(), all(0..450));

    job.put(450..600).await;
    job.split(3).await;
    job.put(600..650).await;
    for _ in 0..2 {
        job.drain(source.clone()).await?;
        assert_eq!(job.numbers(), all(0..650));
    }
    Ok(())
}

#[tokio::test]
async fn a_running_flow_follows_splits_and_merges_under_either_trigger() -> Result<()> {
    for trigger in [Trigger::real_time("1 second")?, Trigger::ProcessingTime(Duration::from_millis(20))] {
        let job = Job::new(1).await;
        let source = job.source().option("maxRecordsPerFetch", 20);
        let running = pipeline_of(source, "SELECT * FROM input", &job.storage, &job.sink, trigger)?.start().await?;
        job.put(0..100).await;
        running.process_all_available().await?;
        assert_eq!(job.numbers(), all(0..100));
        job.put(100..200).await;
        job.split(0).await;
        job.put(200..300).await;
        job.merge(1).await;
        job.put(300..400).await;
        eventually_eq(all(0..400), async || job.numbers()).await;
        running.stop().await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_first_run_starts_at_the_latest_record_or_at_a_time() -> Result<()> {
    let job = Job::new(2).await;
    job.put(0..10).await;
    job.server.pass(Duration::from_mins(10)).await;
    let latest = connector(job.server.url(), STREAM).json(SCHEMA);
    job.drain(latest.clone()).await?;
    // The start is kept, though no record has been read.
    job.put(10..20).await;
    job.server.pass(Duration::from_mins(10)).await;
    job.drain(latest.clone()).await?;
    assert_eq!(job.numbers(), all(10..20));

    let job = Job { storage: Folder::new("kinesis-job"), sink: MemorySink::new(), ..job };
    job.put(20..30).await;
    let time = chrono::Utc::now() + Duration::from_mins(15);
    job.drain(latest.initial_position(json!({"at_timestamp": time}))).await?;
    assert_eq!(job.numbers(), all(20..30));
    Ok(())
}

#[tokio::test]
async fn a_finished_shard_holds_no_window_open_and_its_children_are_not_late() -> Result<()> {
    let job = Job::new(1).await;
    let at = |second: i64| {
        (0..KEYS)
            .map(move |key| (format!("key {key}"), json!({"ts": format!("2026-01-01T00:00:{second:02}Z")}).to_string()))
    };
    job.server.put(STREAM, (0..15).flat_map(at)).await;
    job.split(0).await;
    job.server.put(STREAM, (15..=30).flat_map(at)).await;
    let mut pipeline = Pipeline::new("counts");
    let events =
        pipeline.read_stream(job.source().json("ts TIMESTAMP"))?.with_watermark("ts", Watermark::delay("0s"))?;
    pipeline.create_sink("out", job.sink.clone())?;
    pipeline.append_flow("flow", "out", events.group_by(["window(ts, '10 seconds')"]).count()?);
    let running = pipeline.start().await?;
    let counts = async || Vec::from_iter(job.sink.json_rows().iter().filter_map(|row| row["count"].as_i64()));
    eventually_eq([10 * KEYS; 3], counts).await;
    running.stop().await
}
