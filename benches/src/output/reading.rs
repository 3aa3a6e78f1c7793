//! Consumers of a topic. Like every librdkafka consumer, they see only committed rows.

use anyhow::{Context, Result};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::BorrowedMessage;
use rdkafka::{ClientConfig, Offset, TopicPartitionList};
use swiftwater_tests::{Broker, PATIENCE};

/// A consumer of the given partitions, each from the given offset.
pub fn reader(broker: &Broker, topic: &str, from: impl IntoIterator<Item = (i32, Offset)>) -> Result<BaseConsumer> {
    open(&mut broker.config(), topic, &positions(topic, from)?)
}

/// Visits each message from the given offsets to the ends of their partitions.
pub fn read_to_the_end(
    broker: &Broker,
    topic: &str,
    from: impl IntoIterator<Item = (i32, Offset)>,
    mut visit: impl FnMut(&BorrowedMessage<'_>) -> Result<()>,
) -> Result<()> {
    let from = positions(topic, from)?;
    let consumer =
        open(broker.config().set("enable.partition.eof", "true").set("fetch.wait.max.ms", "10"), topic, &from)?;
    let mut unfinished: Vec<_> = from.elements().iter().map(|position| position.partition()).collect();
    while !unfinished.is_empty() {
        match consumer.poll(PATIENCE).context("the output could not be read back")? {
            Err(KafkaError::PartitionEOF(ended)) => unfinished.retain(|&partition| partition != ended),
            message => visit(&message?)?,
        }
    }
    Ok(())
}

pub fn positions(topic: &str, offsets: impl IntoIterator<Item = (i32, Offset)>) -> Result<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for (partition, offset) in offsets {
        list.add_partition_offset(topic, partition, offset)?;
    }
    Ok(list)
}

fn open(config: &mut ClientConfig, topic: &str, from: &TopicPartitionList) -> Result<BaseConsumer> {
    let consumer: BaseConsumer = config
        .set("group.id", "bench") // `assign` demands one. It is never joined.
        .set("enable.auto.commit", "false")
        .set("enable.auto.offset.store", "false")
        .set("fetch.queue.backoff.ms", "1")
        .create()?;
    consumer.fetch_metadata(Some(topic), PATIENCE)?;
    consumer.assign(from)?;
    Ok(consumer)
}
