//! What tests do to a broker, through plain rdkafka clients that share nothing with the product's.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::config::FromClientConfigAndContext;
use rdkafka::consumer::{BaseConsumer, Consumer, DefaultConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::producer::{BaseProducer, DeliveryResult, Producer, ProducerContext};
use rdkafka::{ClientConfig, ClientContext, Message, Offset, TopicPartitionList};

use super::record::Record;
use crate::wait::{PATIENCE, blocking};
use crate::{eventually, unique};

/// A client's view of a broker.
#[derive(Clone)]
pub struct Broker {
    address: String,
}

impl Broker {
    pub fn at(address: &str) -> Self {
        Self { address: address.into() }
    }

    /// The value for `bootstrap.servers`.
    pub fn brokers(&self) -> &str {
        &self.address
    }

    /// The start of a configuration for a client of the test's own.
    pub fn config(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &self.address).set("reconnect.backoff.max.ms", "500");
        config
    }

    /// Creates a topic with a unique name, and returns the name once the topic can be used.
    pub async fn topic(&self, partitions: i32) -> String {
        self.topic_with(partitions, &[]).await
    }

    /// Like [`topic`](Self::topic), with settings such as `("cleanup.policy", "compact")`.
    pub async fn topic_with(&self, partitions: i32, settings: &[(&str, &str)]) -> String {
        let name = unique("topic");
        self.create_topic(&name, partitions, settings).await;
        name
    }

    pub async fn create_topic(&self, name: &str, partitions: i32, settings: &[(&str, &str)]) {
        let topic =
            NewTopic { config: settings.to_vec(), ..NewTopic::new(name, partitions, TopicReplication::Fixed(1)) };
        let results = self.admin().create_topics([&topic], &patient()).await;
        results.expect("reach the broker").remove(0).expect("create a topic");
        self.await_partitions(name, partitions).await;
    }

    pub async fn delete_topic(&self, topic: &str) {
        let results = self.admin().delete_topics(&[topic], &patient()).await;
        results.expect("reach the broker").remove(0).expect("delete a topic");
    }

    /// Grows a topic to `partitions` in all.
    pub async fn grow(&self, topic: &str, partitions: i32) {
        let growth = NewPartitions::new(topic, partitions as usize);
        let results = self.admin().create_partitions([&growth], &patient()).await;
        results.expect("reach the broker").remove(0).expect("add partitions");
        self.await_partitions(topic, partitions).await;
    }

    /// Deletes a partition's records below `offset`.
    pub async fn delete_records(&self, topic: &str, partition: i32, offset: i64) {
        let mut below = TopicPartitionList::new();
        below.add_partition_offset(topic, partition, Offset::Offset(offset)).expect("a valid offset");
        let results = self.admin().delete_records(&below, &patient()).await.expect("reach the broker");
        results.elements()[0].error().expect("delete records");
    }

    /// Writes records in order, and returns once the broker has them all.
    pub async fn produce(&self, topic: &str, records: impl IntoIterator<Item = impl Into<Record>>) {
        self.produce_with(&[], topic, records).await;
    }

    /// Like [`produce`](Self::produce), with producer settings such as `("compression.type", "zstd")`.
    pub async fn produce_with(
        &self,
        settings: &[(&str, &str)],
        topic: &str,
        records: impl IntoIterator<Item = impl Into<Record>>,
    ) {
        let defaults = [
            ("partitioner", "murmur2_random"),
            ("max.in.flight", "1"), // Keeps the order without the wait for a producer id.
            ("queue.buffering.max.messages", "0"),
            ("message.timeout.ms", "120000"),
        ];
        let producer = self.client(&[&defaults, settings].concat(), Deliveries);
        let (topic, records) = (topic.to_owned(), records.into_iter().map(Into::into).collect::<Vec<_>>());
        blocking(move || write(&producer, &topic, &records)).await.expect("write to a topic");
    }

    /// Every committed record that the topic holds now, ordered by partition and offset.
    pub async fn records(&self, topic: &str) -> Vec<Record> {
        self.consume(topic, 0).await
    }

    /// Waits until the topic holds `at_least` committed records, and then returns all that it holds.
    pub async fn consume(&self, topic: &str, at_least: usize) -> Vec<Record> {
        self.ask(topic, "reader", move |consumer, topic| read(consumer, topic, at_least)).await.expect("read a topic")
    }

    /// The offset after the last record, for each partition.
    pub async fn end_offsets(&self, topic: &str) -> Vec<i64> {
        self.ask(topic, "reader", end_offsets).await.expect("read end offsets")
    }

    /// What a consumer group has committed, for each partition.
    pub async fn group_offsets(&self, group: &str, topic: &str) -> Vec<Option<i64>> {
        let committed = self.ask(topic, group, |consumer, topic| {
            let committed = consumer.committed_offsets(partitions(consumer, topic, Offset::Invalid)?, PATIENCE)?;
            Ok(committed.elements().iter().map(|entry| entry.offset().to_raw().filter(|&raw| raw >= 0)).collect())
        });
        committed.await.expect("read a group's offsets")
    }

    /// The controller answers before the broker leads the new partitions.
    async fn await_partitions(&self, topic: &str, count: i32) {
        let led = async || self.ask(topic, "reader", end_offsets).await.is_ok_and(|ends| ends.len() == count as usize);
        eventually("new partitions to have a leader", led).await;
    }

    async fn ask<T: Send + 'static>(
        &self,
        topic: &str,
        group: &str,
        question: impl FnOnce(&BaseConsumer, &str) -> KafkaResult<T> + Send + 'static,
    ) -> KafkaResult<T> {
        let consumer = self.client(
            &[
                ("group.id", group),
                ("enable.auto.commit", "false"),
                ("enable.partition.eof", "true"),
                ("fetch.wait.max.ms", "50"),
                ("fetch.queue.backoff.ms", "10"),
            ],
            DefaultConsumerContext,
        );
        let topic = topic.to_owned();
        blocking(move || question(&consumer, &topic)).await
    }

    fn admin(&self) -> AdminClient<DefaultClientContext> {
        self.client(&[], DefaultClientContext)
    }

    fn client<X: ClientContext, C: FromClientConfigAndContext<X>>(&self, settings: &[(&str, &str)], context: X) -> C {
        let mut config = self.config();
        config.extend(settings.iter().map(|&(name, value)| (name.into(), value.into())));
        config.create_with_context(context).expect("create a Kafka client")
    }
}

fn patient() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(PATIENCE)).operation_timeout(Some(PATIENCE))
}

/// All of a topic's partitions, each at `offset`.
fn partitions(consumer: &BaseConsumer, topic: &str, offset: Offset) -> KafkaResult<TopicPartitionList> {
    let metadata = consumer.fetch_metadata(Some(topic), PATIENCE)?;
    let found = &metadata.topics()[0];
    if let Some(code) = found.error() {
        return Err(KafkaError::MetadataFetch(code.into()));
    }
    let mut list = TopicPartitionList::new();
    list.add_partition_range(topic, 0, found.partitions().len() as i32 - 1);
    list.set_all_offsets(offset)?;
    Ok(list)
}

fn end_offsets(consumer: &BaseConsumer, topic: &str) -> KafkaResult<Vec<i64>> {
    let count = partitions(consumer, topic, Offset::End)?.count() as i32;
    (0..count).map(|partition| Ok(consumer.fetch_watermarks(topic, partition, PATIENCE)?.1)).collect()
}

/// Sends each record's fate back down the channel that came with it.
struct Deliveries;

impl ClientContext for Deliveries {}

impl ProducerContext for Deliveries {
    type DeliveryOpaque = Box<mpsc::Sender<KafkaResult<()>>>;

    fn delivery(&self, result: &DeliveryResult<'_>, fates: Self::DeliveryOpaque) {
        let _ = fates.send(result.as_ref().map(drop).map_err(|(error, _)| error.clone()));
    }
}

fn write(producer: &BaseProducer<Deliveries>, topic: &str, records: &[Record]) -> KafkaResult<()> {
    let (sender, fates) = mpsc::channel();
    for record in records {
        producer.send(record.bound_for(topic, Box::new(sender.clone()))).map_err(|(error, _)| error)?;
    }
    // `flush` would take 100 ms however soon the broker answered.
    while producer.in_flight_count() > 0 {
        producer.poll(Duration::from_millis(2));
    }
    fates.try_iter().collect()
}

fn read(consumer: &BaseConsumer, topic: &str, at_least: usize) -> KafkaResult<Vec<Record>> {
    let all = partitions(consumer, topic, Offset::Beginning)?;
    consumer.assign(&all)?;
    let (mut records, mut at_end, started) = (Vec::new(), vec![false; all.count()], Instant::now());
    while records.len() < at_least || at_end.contains(&false) {
        assert!(started.elapsed() < PATIENCE, "{topic} gave {} records; {at_least} were expected", records.len());
        match consumer.poll(Duration::from_millis(100)) {
            Some(Ok(message)) => {
                at_end[message.partition() as usize] = false;
                records.push(Record::consumed(&message));
            }
            Some(Err(KafkaError::PartitionEOF(partition))) => at_end[partition as usize] = true,
            Some(Err(error)) => return Err(error),
            None => {}
        }
    }
    records.sort_by_key(|record| (record.partition, record.offset));
    Ok(records)
}
