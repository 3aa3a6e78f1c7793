//! One transaction an epoch, judged by a reader of committed messages.

use std::time::Duration;

use rdkafka::admin::{AdminClient, AdminOptions};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseProducer, Producer};
use rdkafka::{Offset, TopicPartitionList};
use swiftwater_tests::{Broker, PATIENCE, Process};

use super::sink::{one_large_among_small, set_aside};
use super::*;

#[tokio::test]
async fn a_failed_run_leaves_nothing_behind_and_a_forgotten_marker_does_no_harm() -> Result<()> {
    let (broker, job) = (kafka().await, Job::new());
    let (input, output) = (topic_of(numbered(0..100, 0)).await, broker.topic(1).await);
    let (source, sink) = (from_start(&input).await, connector().await.topic(&output).exactly_once());
    let sql = "SELECT CAST(CAST(CAST(value AS STRING) AS INT) AS STRING) AS value FROM input";
    drain(&job.pipeline(source.clone(), sql, sink.clone())?).await?;

    let rarely = |flow: &mut Flow| _ = flow.interval(Duration::from_secs(50));
    let running = job.pipeline_with(source.clone(), sql, sink.clone(), rarely)?.start().await?;
    broker.produce(&input, numbered(100..200, 0)).await;
    let uncommitted = from_start(&output).await.option("kafka.isolation.level", "read_uncommitted");
    eventually_eq(all(0..200), async || Job::new().numbers(uncommitted.clone()).await.unwrap()).await;
    broker.produce(&input, ["not a number"]).await;
    assert_refused(running.await_termination().await, &["offset 200"]);

    let group = format!("swiftwater-{}-flow-to-{output}", job.name);
    let admin: AdminClient<_> = broker.config().create().unwrap();
    admin.delete_groups(&[&group], &AdminOptions::new()).await.unwrap().remove(0).unwrap();
    assert_eq!(set_aside(&job, source, sql, sink).await?, [200]);
    assert_eq!(numbers_in(&broker.consume(&output, 200).await), all(0..200));
    Ok(())
}

#[tokio::test]
async fn a_refused_row_is_set_aside_and_the_rest_of_its_transaction_appears_once() -> Result<()> {
    let (source, output) = one_large_among_small().await;
    assert_eq!(set_aside(&Job::new(), source, COPY, connector().await.topic(&output).exactly_once()).await?, [500]);
    assert_eq!(numbers_in(&kafka().await.consume(&output, 999).await), [all(0..500), all(501..1000)].concat());
    Ok(())
}

#[tokio::test]
async fn a_transaction_that_outlives_fencing_ends_the_flow_until_it_is_aborted() -> Result<()> {
    let (broker, job) = (kafka().await, Job::new());
    let (input, output) = (topic_of(numbered(0..10, 0)).await, broker.topic(1).await);
    let (source, sink) = (from_start(&input).await, connector().await.topic(&output).exactly_once());
    // Under another id, it is as far out of the sink's reach as one that Kafka has lost track of.
    let hanging: BaseProducer = broker.config().set("transactional.id", &output).create().unwrap();
    let group = format!("swiftwater-{}-flow-to-{output}", job.name);
    let member: BaseConsumer = broker.config().set("group.id", group).create().unwrap();
    let mut offsets = TopicPartitionList::new();
    offsets.add_partition_offset(&output, 0, Offset::Offset(0)).unwrap();
    hanging.init_transactions(PATIENCE).unwrap();
    hanging.begin_transaction().unwrap();
    hanging.send_offsets_to_transaction(&offsets, &member.group_metadata().unwrap(), PATIENCE).unwrap();
    assert_refused(drain(&job.pipeline(source.clone(), COPY, sink.clone())?).await, &["left a transaction hanging"]);

    hanging.abort_transaction(PATIENCE).unwrap();
    drain(&job.pipeline(source, COPY, sink)?).await?;
    assert_eq!(numbers_in(&broker.consume(&output, 10).await), all(0..10));
    Ok(())
}

#[tokio::test]
async fn a_second_run_fences_the_first() -> Result<()> {
    let (broker, first) = (kafka().await, Job::new());
    let (input, output) = (broker.topic(1).await, broker.topic(1).await);
    let (source, sink) = (from_start(&input).await, connector().await.topic(&output).exactly_once());
    let old = first.pipeline(source.clone(), COPY, sink.clone())?.start().await?;
    let second = Job { name: first.name.clone(), ..Job::new() };
    let new = second.pipeline(source, COPY, sink)?.start().await?;

    broker.produce(&input, numbered(0..10, 0)).await;
    assert_refused(old.await_termination().await, &["taken over"]);
    new.process_all_available().await?;
    new.stop().await?;
    assert_eq!(numbers_in(&broker.consume(&output, 10).await), all(0..10));
    Ok(())
}

#[tokio::test]
async fn a_kill_at_any_moment_repeats_and_loses_nothing() {
    let (broker, folder) = (kafka().await, Folder::new("exactly-once"));
    let (input, output) = (broker.topic(1).await, broker.topic(1).await);
    let file = folder.write("pipeline.toml", pipeline_file(broker, &input, &output));
    let run = |flags: &[&str]| {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_swiftwater-under-test"));
        command.arg("run").arg(&file).args(flags);
        command
    };
    for round in 0..6 {
        let before = broker.end_offsets(&output).await;
        let process = Process::spawn(&mut run(&[]));
        broker.produce(&input, numbered(round * 200..round * 200 + 100, 0)).await;
        eventually("a commit", async || broker.end_offsets(&output).await != before).await;
        // The kill falls somewhere in the epoch of these rows, or in its commit.
        broker.produce(&input, numbered(round * 200 + 100..round * 200 + 200, 0)).await;
        tokio::time::sleep(Duration::from_millis(4 * round as u64)).await;
        drop(process);
    }
    Process::run(&mut run(&["--available-now"])).await;
    assert_eq!(numbers_in(&broker.consume(&output, 1200).await), all(0..1200));
}

fn pipeline_file(broker: &Broker, input: &str, output: &str) -> String {
    let brokers = broker.brokers();
    format!(
        r#"
        name = "killed"
        storage = "checkpoints"
        sources.input = {{ format = "kafka", kafka.bootstrap.servers = "{brokers}", subscribe = "{input}", startingOffsets = "earliest" }}
        sinks.out = {{ format = "kafka", kafka.bootstrap.servers = "{brokers}", topic = "{output}", delivery = "exactly_once" }}
        flows.copy = {{ target = "out", interval = "10 ms", sql = "{COPY}" }}
        "#
    )
}
