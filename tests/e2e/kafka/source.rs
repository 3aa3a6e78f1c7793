//! What is read: columns, holes in the offsets, new partitions, micro-batches and tables.

use std::future::poll_fn;
use std::time::Duration;

use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use swiftwater::connectors::IntoSource;
use swiftwater_engine::{FlowContext, Output, ReadRequest};
use swiftwater_tests::PATIENCE;

use super::*;

#[tokio::test]
async fn raw_columns_are_sparks() -> Result<()> {
    let first = Record::new("v").key("k").timestamp(1_700_000_000_123).header("a", "1").header("a", "");
    let topic = topic_of([first, Record::default().timestamp(1000)]).await;
    let rows = Job::new().rows(from_start(&topic).await.include_headers(), "SELECT * FROM input").await?;

    let names: Vec<_> = rows[0].as_object().unwrap().keys().collect();
    assert_eq!(names, ["key", "value", "topic", "partition", "offset", "timestamp", "timestampType", "headers"]);
    let row = &rows[0];
    assert_eq!(
        json!([row["key"], row["value"], row["topic"], row["partition"], row["offset"], row["timestampType"]]),
        json!(["aw==", "dg==", topic, 0, 0, 0])
    );
    assert!(row["timestamp"].as_str().unwrap().starts_with("2023-11-14T22:13:20.123"), "{row}");
    assert_eq!(row["headers"], json!([{"key": "a", "value": "MQ=="}, {"key": "a", "value": ""}]));
    assert_eq!(json!([rows[1]["key"], rows[1]["value"], rows[1]["headers"]]), json!([null, null, null]));
    Ok(())
}

#[tokio::test]
async fn a_run_to_the_end_passes_transaction_markers_and_aborted_records() -> Result<()> {
    let (broker, topic) = (kafka().await, kafka().await.topic(1).await);
    let (mut config, name) = (broker.config(), topic.clone());
    let write = move || {
        let producer: BaseProducer = config.set("transactional.id", &name).create().unwrap();
        producer.init_transactions(PATIENCE).unwrap();
        for (numbers, commit) in [(0..5, true), (5..8, false)] {
            producer.begin_transaction().unwrap();
            for number in numbers {
                producer.send(BaseRecord::<(), _>::to(&name).payload(&number.to_string())).unwrap();
            }
            producer.flush(PATIENCE).unwrap();
            if commit { producer.commit_transaction(PATIENCE) } else { producer.abort_transaction(PATIENCE) }.unwrap();
        }
    };
    tokio::task::spawn_blocking(write).await.unwrap();
    eventually_eq(vec![10], async || broker.end_offsets(&topic).await).await;

    let (job, sink) = (Job::new(), MemorySink::new());
    let flow = drain(&job.pipeline(from_start(&topic).await, TEXTS, sink.clone())?).await?;
    assert_eq!(sorted_numbers(&sink.json_rows()), all(0..5));
    assert_eq!(flow.last_progress().unwrap().lag(), Some(0));

    let live = Job::new();
    let running = live.pipeline(from_start(&topic).await, TEXTS, MemorySink::new())?.start().await?;
    running.process_all_available().await?;
    running.stop().await?;
    assert_eq!(running.flows()[0].last_progress().unwrap().lag(), Some(0));

    let uncommitted = from_start(&topic).await.option("kafka.isolation.level", "read_uncommitted");
    assert_eq!(Job::new().numbers(uncommitted).await?, all(0..8));
    Ok(())
}

#[tokio::test]
async fn holes_from_compaction_are_not_lost_data() -> Result<()> {
    let settings = [("cleanup.policy", "compact"), ("min.cleanable.dirty.ratio", "0"), ("segment.ms", "1000")];
    let (broker, topic) = (kafka().await, kafka().await.topic_with(1, &settings).await);
    let key = |offset| ["a", "b", "c"][usize::from(offset > 0) + usize::from(offset > 7)];
    broker.produce(&topic, (0..20).map(|n| Record::new(n.to_string()).key(key(n)).timestamp(1000))).await;
    // A much later record starts a new segment, which lets the first be compacted.
    broker.produce(&topic, [Record::new("20").key("d")]).await;
    eventually_eq(vec![0, 7, 19, 20], async || numbers_in(&broker.records(&topic).await)).await;

    assert_eq!(Job::new().numbers(from_start(&topic).await).await?, [0, 7, 19, 20]);
    assert_eq!(Job::new().numbers(from_start(&topic).await.max_offsets_per_trigger(3)).await?, [0, 7, 19, 20]);
    Ok(())
}

#[tokio::test]
async fn new_partitions_and_topics_are_read_from_their_start_while_running_and_after_a_stop() -> Result<()> {
    let (broker, prefix) = (kafka().await, unique("family"));
    let [first, second, third, unrelated] = ["-a", "-b", "-c", "-ab"].map(|end| format!("{prefix}{end}"));
    broker.create_topic(&first, 2, &[]).await;
    let source =
        connector().await.subscribe_pattern(format!("{prefix}-.")).option("partitionDiscoveryInterval", "100ms");
    let (job, sink) = (Job::new(), MemorySink::new());

    let running = job.pipeline(source.clone(), TEXTS, sink.clone())?.start().await?;
    broker.grow(&first, 4).await;
    broker.produce(&first, numbered(0..10, 3)).await;
    for (topic, numbers) in [(&unrelated, 100..101), (&second, 10..15)] {
        broker.create_topic(topic, 1, &[]).await;
        broker.produce(topic, numbered(numbers, 0)).await;
    }
    eventually_eq(all(0..15), async || sorted_numbers(&sink.json_rows())).await;
    running.stop().await?;

    broker.grow(&first, 5).await;
    broker.produce(&first, numbered(15..25, 4)).await;
    broker.create_topic(&third, 1, &[]).await;
    broker.produce(&third, numbered(25..30, 0)).await;
    assert_eq!(job.numbers(source).await?, all(15..30));
    Ok(())
}

#[tokio::test]
async fn micro_batches_keep_to_their_limit_and_to_each_partitions_order() -> Result<()> {
    let (broker, topic) = (kafka().await, kafka().await.topic(3).await);
    broker.produce(&topic, numbered(0..900, 0).chain(numbered(900..1000, 1))).await;
    // A queue this small fills, so partitions stop and start again.
    let source = from_start(&topic).await.max_offsets_per_trigger(100).max_partitions(1);
    let (job, sink) = (Job::new(), MemorySink::new());
    let sql = r#"SELECT "partition" AS p, "offset" AS n FROM input"#;
    let flow = drain(&job.pipeline(source.option("kafka.queued.min.messages", 10), sql, sink.clone())?).await?;

    let rows = sink.json_rows();
    for (partition, count) in [(0, 900), (1, 100)] {
        let offsets = rows.iter().filter(|row| row["p"] == partition).map(|row| row["n"].as_i64().unwrap());
        assert_eq!(offsets.collect::<Vec<_>>(), all(0..count));
    }
    for (index, batch) in rows.chunks(100).enumerate() {
        assert_eq!(batch.iter().filter(|row| row["p"] == 1).count(), 10, "batch {index}");
    }
    assert!(flow.last_progress().unwrap().batch_id >= 9);
    Ok(())
}

#[tokio::test]
async fn statistics_events_do_not_swallow_the_wake_up() -> Result<()> {
    let topic = kafka().await.topic(1).await;
    let source = from_start(&topic).await.option("kafka.statistics.interval.ms", 5).into_source()?;
    let request = ReadRequest { name: "input".into(), columns: vec![1], parallelism: 1, resume: None };
    let mut open = source.open(&FlowContext::new("test", "flow"), request).await?;
    let (reader, mut output) = (&mut open.readers[0], Output::default());
    reader.read_until(None)?;
    for round in 1..=3 {
        // The reader is not polled while records and events arrive, and nothing is sent after them.
        kafka().await.produce(&topic, numbered(0..20, 0)).await;
        while output.batches.iter().map(|batch| batch.len()).sum::<usize>() < 20 * round {
            let read = poll_fn(|cx| reader.poll_read(cx, 7, &mut output));
            tokio::select! {
                biased;
                () = tokio::time::sleep(Duration::from_secs(60)) => panic!("the reader was not woken"),
                read = read => read?,
            };
        }
    }
    Ok(())
}

#[tokio::test]
async fn partitions_are_shared_among_no_more_readers_than_allowed() -> Result<()> {
    let topic = kafka().await.topic(5).await;
    for (source, shares) in
        [(from_start(&topic).await, vec![2, 2, 1]), (from_start(&topic).await.max_partitions(2), vec![3, 2])]
    {
        let request = ReadRequest { name: "input".into(), columns: vec![], parallelism: 3, resume: None };
        let open = source.into_source()?.open(&FlowContext::new("test", "flow"), request).await?;
        assert_eq!(open.readers.iter().map(|reader| reader.positions().iter().count()).collect::<Vec<_>>(), shares);
    }
    Ok(())
}

#[tokio::test]
async fn a_table_is_a_range_of_offsets() -> Result<()> {
    let topic = topic_of((0..10).map(|n| Record::from(json!({"n": n})).timestamp(1000 * (n + 1)))).await;
    let whole = connector().await.subscribe(&topic).json("n BIGINT");
    let count = async |table: Kafka| -> Result<usize> {
        let batches = Pipeline::new("test").read(table).await?.collect().await?;
        Ok(batches.iter().map(|batch| batch.num_rows()).sum())
    };
    let at = |offset: i64| json!({&topic: {"0": offset}});
    assert_eq!(count(whole.clone()).await?, 10);
    assert_eq!(count(whole.clone().starting_offsets(at(2)).option("endingOffsets", at(5))).await?, 3);
    assert_eq!(count(whole.clone().option("endingTimestamp", 4000)).await?, 3);
    assert_refused(count(whole.clone().option("endingOffsets", at(11))).await, &["ends at 10"]);
    assert_refused(count(whole.starting_offsets(at(5)).option("endingOffsets", at(2))).await, &["before its start"]);
    Ok(())
}
