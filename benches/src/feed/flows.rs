//! How soon a commit shows in a flow. Changes are made one at a time, and each is timed from before its statement.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Message, Offset, TopicPartitionList};
use serde_json::Value;
use swiftwater::prelude::*;
use swiftwater_tests::{KafkaServer, PATIENCE};
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use super::rig::{Rig, insert};
use super::show_times;

const CHANGES: u64 = 1000;
/// These come first, and do not count.
const WARM_UP: u64 = 200;
const PAUSE: Duration = Duration::from_millis(5);

fn payments(rig: &Rig) -> PostgresChanges {
    PostgresChanges::url(rig.database.url()).table("payments")
}

pub async fn to_kafka(rig: Rig<'_>) -> Result<()> {
    let (kafka, mut pipeline) = (KafkaServer::start().await, Pipeline::new("relay"));
    let (topic, changes) = (kafka.topic(1).await, payments(&rig).schema("id BIGINT, note STRING").snapshot(false));
    pipeline.create_sink("out", Kafka::new(kafka.brokers()).option("topic", &topic).option("valueFormat", "json"))?;
    pipeline.append_flow("relay", "out", pipeline.read_stream(changes)?);
    let (running, client) = (pipeline.start().await?, rig.database.client().await);

    let consumer = Arc::new(kafka.config().set("group.id", "bench").create::<BaseConsumer>()?);
    let mut start = TopicPartitionList::new();
    start.add_partition_offset(&topic, 0, Offset::Beginning)?;
    consumer.assign(&start)?;
    let mut times = Vec::new();
    for nth in 0..WARM_UP + CHANGES {
        let (consumer, started) = (consumer.clone(), Instant::now());
        let arrival = spawn_blocking(move || {
            // A poll also returns for the client's own events.
            let polls = std::iter::from_fn(|| (started.elapsed() < PATIENCE).then(|| consumer.poll(PATIENCE)));
            polls.flatten().next().map(|read| read.map(|message| message.detach()))
        });
        client.batch_execute(&insert(nth, 1)).await?;
        let message = arrival.await?.context("no change reached Kafka")??;
        let row: Value = serde_json::from_slice(message.payload().unwrap_or_default())?;
        times.push(started.elapsed());
        ensure!(row["id"] == nth, "change {nth} came out as {row}");
        sleep(PAUSE).await;
    }
    show_times("Commit to read from Kafka", times.split_off(WARM_UP as usize));
    Ok(running.stop().await?)
}

/// After each update, its key is looked up again and again until the join gives the new value.
pub async fn lookup(rig: Rig<'_>, rows: u64) -> Result<()> {
    rig.database.execute(&insert(0, rows)).await;
    rig.settle().await;
    let (mut pipeline, keys) = (Pipeline::new("lookup"), MemorySource::new("id BIGINT", 1)?);
    let (sender, mut answers) = mpsc::unbounded_channel();
    pipeline.create_view("keys", pipeline.read_stream(keys.clone())?)?;
    pipeline.create_view("payments", pipeline.read(payments(&rig)).await?)?;
    pipeline.create_sink("out", Foreach::row(move |row: Value| Ok(sender.send(row)?)))?;
    pipeline.append_flow("lookup", "out", pipeline.sql("SELECT note FROM keys JOIN payments USING (id)")?);
    let (running, client) = (pipeline.start().await?, rig.database.client().await);

    let mut times = Vec::new();
    for nth in 0..WARM_UP + CHANGES {
        let (id, note, started) = (nth * 7919 % rows, nth.to_string(), Instant::now());
        client.batch_execute(&format!("UPDATE payments SET note = '{note}' WHERE id = {id}")).await?;
        loop {
            ensure!(started.elapsed() < PATIENCE, "the join never saw change {nth}");
            keys.push_json(0, &[&format!(r#"{{"id": {id}}}"#)])?;
            if timeout(PATIENCE, answers.recv()).await?.context("the flow has ended")?["note"] == note {
                break;
            }
        }
        times.push(started.elapsed());
        sleep(PAUSE).await;
    }
    show_times(&format!("Commit to joined, in a lookup table of {rows} rows"), times.split_off(WARM_UP as usize));
    Ok(running.stop().await?)
}
