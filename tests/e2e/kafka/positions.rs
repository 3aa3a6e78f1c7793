//! Where a flow starts, and where it says that it is.

use super::*;

#[tokio::test]
async fn latest_is_saved_as_a_number_even_for_a_quiet_partition() -> Result<()> {
    let (broker, topic) = (kafka().await, kafka().await.topic(2).await);
    broker.produce(&topic, numbered(100..103, 0).chain(numbered(103..106, 1))).await;
    let (job, sink, source) = (Job::new(), MemorySink::new(), connector().await.subscribe(&topic));
    let running = job.pipeline(source.clone(), TEXTS, sink.clone())?.start().await?;
    broker.produce(&topic, numbered(0..2, 0)).await;
    eventually_eq(all(0..2), async || sorted_numbers(&sink.json_rows())).await;
    running.stop().await?;

    broker.produce(&topic, numbered(2..6, 1)).await;
    assert_eq!(job.numbers(source).await?, all(2..6));
    Ok(())
}

#[tokio::test]
async fn a_first_run_starts_at_offsets_or_times() -> Result<()> {
    let (broker, topic) = (kafka().await, kafka().await.topic(2).await);
    let stamped = |record: Record| record.clone().timestamp(1000 + record.text().parse::<i64>().unwrap());
    broker.produce(&topic, numbered(0..4, 0).chain(numbered(4..8, 1)).map(stamped)).await;
    let source = connector().await.subscribe(&topic);
    let read = async |source: Kafka| Job::new().numbers(source).await;
    let at = |first: i64, second: i64| json!({&topic: {"0": first, "1": second}});

    assert_eq!(read(source.clone().starting_offsets(at(3, -2))).await?, all(3..8));
    assert_eq!(read(source.clone().starting_offsets(at(-1, 2))).await?, all(6..8));
    assert_eq!(read(source.clone().option("startingOffsetsByTimestamp", at(1002, 1007))).await?, [2, 3, 7]);
    assert_eq!(read(source.clone().starting_offsets("earliest").starting_timestamp(1001)).await?, all(1..8));

    let too_late = source.clone().starting_timestamp(1005);
    assert_refused(read(too_late.clone()).await, &["startingTimestamp", "partition 0", "no message"]);
    assert_eq!(read(too_late.option("startingOffsetsByTimestampStrategy", "latest")).await?, all(5..8));
    let partial = source.clone().starting_offsets(json!({&topic: {"0": 1}}));
    assert_refused(read(partial).await, &["startingOffsets", "partition 1", "left out"]);
    assert_refused(read(source.starting_offsets(at(9, 0))).await, &["is 9", "ends at 4"]);

    let assigned =
        |number: i32| Kafka::new(broker.brokers()).assign(json!({&topic: [number]})).starting_offsets("earliest");
    assert_eq!(read(assigned(1)).await?, all(4..8));
    assert_refused(read(assigned(2)).await, &["no partition 2"]);
    Ok(())
}

#[tokio::test]
async fn checkpointed_positions_are_committed_to_a_consumer_group() -> Result<()> {
    let (broker, topic, job) = (kafka().await, kafka().await.topic(2).await, Job::new());
    broker.produce(&topic, numbered(0..3, 0)).await;
    let often = |flow: &mut Flow| _ = flow.interval(std::time::Duration::from_millis(100));
    let running = job.pipeline_with(from_start(&topic).await, TEXTS, MemorySink::new(), often)?.start().await?;
    let group = format!("swiftwater-{}-flow", job.name);
    eventually_eq(vec![Some(3), Some(0)], async || broker.group_offsets(&group, &topic).await).await;
    running.stop().await?;

    // The checkpoint says where to go on, and not the group.
    broker.produce(&topic, numbered(3..5, 1)).await;
    let named = unique("group");
    assert_eq!(job.numbers(from_start(&topic).await.group_id(&named)).await?, all(3..5));
    assert_eq!(broker.group_offsets(&named, &topic).await, [Some(3), Some(2)]);
    Ok(())
}

#[tokio::test]
async fn unnamed_sources_keep_their_positions_when_a_union_is_reordered() -> Result<()> {
    let (job, short, long) = (Job::new(), topic_of(numbered(0..2, 0)).await, topic_of(numbered(2..7, 0)).await);
    let read = async |topics: [&str; 2], first_name: Option<&str>| {
        let (mut pipeline, sink) = (Pipeline::new(&job.name).storage(job.storage.path()), MemorySink::new());
        let first = pipeline.read_stream(from_start(topics[0]).await)?;
        let first = first_name.into_iter().try_fold(first, Stream::named)?;
        let both = first.union(pipeline.read_stream(from_start(topics[1]).await)?)?;
        pipeline.create_sink("out", sink.clone())?;
        pipeline.append_flow("flow", "out", both.select(["CAST(value AS STRING) AS text"])?);
        drain(&pipeline).await.map(|_| sorted_numbers(&sink.json_rows()))
    };
    assert_eq!(read([&short, &long], None).await?, all(0..7));
    kafka().await.produce(&short, numbered(7..9, 0)).await;
    assert_eq!(read([&long, &short], None).await?, all(7..9));
    assert_refused(read([&long, &short], Some("renamed")).await, &["none for `renamed`"]);
    Ok(())
}

#[tokio::test]
async fn a_checkpoint_moves_to_another_topic_only_by_way_of_both() -> Result<()> {
    let (job, old, new) = (Job::new(), topic_of(numbered(0..3, 0)).await, topic_of(numbered(3..5, 0)).await);
    assert_eq!(job.numbers(from_start(&old).await).await?, all(0..3));
    assert_refused(job.numbers(from_start(&new).await).await, &[&old, &new, "--full-refresh"]);
    assert_eq!(job.numbers(from_start(&format!("{old},{new}")).await).await?, all(3..5));
    assert_eq!(job.numbers(from_start(&new).await).await?, all(0..0));
    Ok(())
}
