//! Writing the events to Kafka, and reading a query's result back.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{Message, Offset};
use swiftwater_tests::{Broker, PATIENCE};

use super::events::{closing_event, events};
use super::query::Query;
use crate::input::PARTITIONS;
use crate::output::read_to_the_end;

/// Events that may await the broker.
const IN_FLIGHT: i32 = 50_000;

/// A topic with the first `events` events, dealt to its partitions in turn, and a closing event on each.
pub struct Backlog {
    pub topic: String,
    pub events: u64,
}

impl Backlog {
    pub async fn write(broker: &Broker, count: u64) -> Result<Self> {
        let topic = broker.topic(PARTITIONS).await;
        let mut config = broker.config();
        // A retry could reorder a partition. A lost event shows in the count below.
        config.set("linger.ms", "20").set("batch.size", "262144").set("retries", "0");
        let producer: BaseProducer = config.set("delivery.report.only.error", "true").create()?;
        let closing = (0..PARTITIONS).map(|_| closing_event(count));
        for (event, partition) in events().take(count as usize).chain(closing).zip((0..PARTITIONS).cycle()) {
            while producer.in_flight_count() > IN_FLIGHT {
                producer.poll(Duration::from_millis(1));
            }
            let record = BaseRecord::<(), _>::to(&topic).partition(partition).payload(&event);
            producer.send(record).map_err(|(error, _)| error)?;
        }
        producer.flush(PATIENCE)?;
        let found = messages(broker, &topic).await;
        ensure!(found == count + PARTITIONS as u64, "the input topic holds {found} messages for {count} events");
        Ok(Self { topic, events: count })
    }
}

/// What an engine wrote for a query.
pub struct Written<'a> {
    pub broker: &'a Broker,
    pub topic: String,
    pub query: &'a Query,
}

impl Written<'_> {
    pub async fn messages(&self) -> u64 {
        messages(self.broker, &self.topic).await
    }

    /// The result's rows, as JSON.
    pub fn rows(&self) -> Result<Vec<Vec<u8>>> {
        self.result(<[u8]>::to_vec)
    }

    /// How many rows the result has. Without a key, that takes no reading.
    pub async fn count(&self) -> Result<u64> {
        Ok(if self.query.key.is_empty() { self.messages().await } else { self.result(|_| ())?.len() as u64 })
    }

    /// What `keep` makes of each message, or of the last of each key that was not deleted.
    fn result<T>(&self, keep: impl Fn(&[u8]) -> T) -> Result<Vec<T>> {
        let (mut all, mut last_of_key) = (Vec::new(), HashMap::new());
        let start = (0..PARTITIONS).map(|partition| (partition, Offset::Offset(0)));
        read_to_the_end(self.broker, &self.topic, start, |message| {
            let row = message.payload().map(&keep);
            if self.query.key.is_empty() {
                all.push(row.context("a message has no value")?);
            } else {
                last_of_key.insert(message.key().context("a message has no key")?.to_vec(), row);
            }
            Ok(())
        })?;
        all.extend(last_of_key.into_values().flatten());
        Ok(all)
    }
}

async fn messages(broker: &Broker, topic: &str) -> u64 {
    broker.end_offsets(topic).await.iter().sum::<i64>().cast_unsigned()
}
