//! Messages that were deleted before they were read.

use super::*;

#[tokio::test]
async fn deleted_records_stop_the_flow_with_their_range_unless_it_may_go_on() -> Result<()> {
    let (broker, topic, job) = (kafka().await, topic_of(numbered(0..20, 0)).await, Job::new());
    assert_eq!(job.numbers(from_start(&topic).await).await?, all(0..20));
    broker.produce(&topic, numbered(20..60, 0)).await;
    broker.delete_records(&topic, 0, 50).await;

    assert_refused(job.numbers(from_start(&topic).await).await, &["offsets 20-49", &topic, "failOnDataLoss"]);
    assert_eq!(job.numbers(from_start(&topic).await.fail_on_data_loss(false)).await?, all(50..60));
    assert_eq!(Job::new().numbers(from_start(&topic).await).await?, all(50..60));
    Ok(())
}

#[tokio::test]
async fn a_topic_that_is_deleted_or_made_anew_is_a_loss() -> Result<()> {
    let (broker, topic, job) = (kafka().await, topic_of(numbered(0..5, 0)).await, Job::new());
    let source = from_start(&topic).await.option("partitionDiscoveryInterval", "100ms");
    assert_eq!(job.numbers(source.clone()).await?, all(0..5));
    let (tolerant_job, tolerant_sink) = (Job::new(), MemorySink::new());
    let tolerant = tolerant_job.pipeline(source.clone().fail_on_data_loss(false), TEXTS, tolerant_sink.clone())?;
    let tolerant = tolerant.start().await?;
    tolerant.process_all_available().await?;
    let running = job.pipeline(source.clone(), TEXTS, MemorySink::new())?.start().await?;

    broker.delete_topic(&topic).await;
    assert_refused(running.await_termination().await, &["has been deleted", &topic]);

    broker.create_topic(&topic, 1, &[]).await;
    broker.produce(&topic, numbered(5..7, 0)).await;
    assert_refused(job.numbers(source).await, &["is 5", "ends at 2"]);
    eventually_eq(all(0..7), async || sorted_numbers(&tolerant_sink.json_rows())).await;
    tolerant.stop().await
}
