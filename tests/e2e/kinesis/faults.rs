//! Throttling, expired iterators, bad records and lost ones.

use super::*;

const DAY: Duration = Duration::from_hours(24);
const THROTTLED: &str = "ProvisionedThroughputExceededException";

async fn await_throttling(running: &Running) {
    eventually("throttling shows", async || running.flows()[0].status().message.contains(THROTTLED)).await;
}

#[tokio::test]
async fn throttling_and_expired_iterators_lose_and_repeat_nothing() -> Result<()> {
    let job = Job::new(2).await;
    let running = job.pipeline(job.source())?.start().await?;
    job.put(0..50).await;
    eventually_eq(all(0..50), async || job.numbers()).await;
    job.server.refuse_fetches(THROTTLED).await;
    job.put(50..100).await;
    await_throttling(&running).await;
    assert!(!running.flows()[0].status().message.contains(SESSION_TOKEN));
    job.server.pass(Duration::from_mins(6)).await;
    job.server.refuse_fetches("").await;
    eventually_eq(all(0..100), async || job.numbers()).await;

    job.server.refuse_fetches("AccessDeniedException").await;
    assert_refused(running.await_termination().await, &["AccessDeniedException", "the token ***"]);
    Ok(())
}

#[tokio::test]
async fn expired_records_stop_the_flow_even_after_the_retention_is_raised() -> Result<()> {
    let job = Job::new(1).await;
    job.put(0..10).await;
    job.drain(job.source()).await?;
    job.put(10..20).await;
    job.server.pass(DAY + DAY / 2).await;
    job.put(20..30).await;
    assert_refused(job.drain(job.source()).await, &["may have lost data", &shard_id(0), "failOnDataLoss"]);
    // kinesalite trims what a fetch finds too old.
    let other = Folder::new("kinesis-job");
    drain(&pipeline_of(job.source(), "SELECT n FROM input", &other, &MemorySink::new(), Trigger::AvailableNow)?)
        .await?;
    job.server.change(STREAM, "IncreaseStreamRetentionPeriod", json!({"RetentionPeriodHours": 168})).await;
    assert_refused(job.drain(job.source()).await, &["may have lost data"]);

    job.drain(job.source().fail_on_data_loss(false)).await?;
    job.drain(job.source()).await?;
    assert_eq!(job.numbers(), [all(0..10), all(20..30)].concat());
    Ok(())
}

#[tokio::test]
async fn records_that_expire_while_the_flow_runs_stop_it() -> Result<()> {
    let job = Job::new(1).await;
    let running = job.pipeline(job.source())?.start().await?;
    job.server.refuse_fetches(THROTTLED).await;
    await_throttling(&running).await;
    job.put(0..10).await;
    job.server.pass(2 * DAY).await;
    job.server.refuse_fetches("").await;
    assert_refused(running.await_termination().await, &["may have lost data"]);
    Ok(())
}

#[tokio::test]
async fn a_shard_that_was_quiet_or_a_retention_raised_in_time_is_no_loss() -> Result<()> {
    let job = Job::new(1).await;
    job.put(0..10).await;
    for _ in 0..3 {
        job.drain(job.source()).await?;
        job.server.pass(DAY * 3 / 4).await;
    }
    job.put(10..20).await;
    job.drain(job.source()).await?;
    job.put(20..30).await;
    job.server.change(STREAM, "IncreaseStreamRetentionPeriod", json!({"RetentionPeriodHours": 168})).await;
    job.server.pass(2 * DAY).await;
    job.drain(job.source()).await?;
    assert_eq!(job.numbers(), all(0..30));
    Ok(())
}

#[tokio::test]
async fn a_missing_or_recreated_stream_is_named() -> Result<()> {
    let job = Job::new(1).await;
    job.drain(job.source()).await?;
    job.server.change(STREAM, "DeleteStream", json!({})).await;
    assert_refused(job.pipeline(job.source())?.check().await, &["`orders`", "ResourceNotFoundException", "`region`"]);
    job.server.pass(Duration::from_secs(5)).await;
    job.server.change(STREAM, "CreateStream", json!({"ShardCount": 1})).await;
    job.put(0..10).await;
    assert_refused(job.drain(job.source()).await, &["created anew"]);
    job.drain(job.source().fail_on_data_loss(false)).await?;
    assert_eq!(job.numbers(), all(0..10));
    Ok(())
}

#[tokio::test]
async fn a_bad_record_is_named_and_never_passed() -> Result<()> {
    let job = Job::new(1).await;
    job.server.put(STREAM, [("k".into(), "not JSON".into())]).await;
    for _ in 0..2 {
        assert_refused(job.drain(job.source()).await, &["bad row", "orders", "sequence number 4"]);
    }
    Ok(())
}
