//! Output to Kafka: progress by end offsets, latency by a consumer.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use hdrhistogram::Histogram;
use memchr::memmem::Finder;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Message, Offset, TopicPartitionList};
use serde_json::Value;
use swiftwater_tests::{Broker, PATIENCE};

use super::{Output, histogram};
use crate::input::{Input, PARTITIONS, now_us};
use crate::workload::{Answers, PerPayment, Workload};

pub struct Topic {
    broker: Broker,
    name: String,
    workload: &'static Workload,
    expected: u64,
    /// Never fetches, since a question would wait behind a fetch on the same connection.
    client: BaseConsumer,
}

impl Topic {
    pub async fn create(broker: &Broker, name: &str, workload: &'static Workload, payments: u64) -> Result<Self> {
        broker.create_topic(name, PARTITIONS, &[]).await;
        let (expected, client) = (workload.answers.rows_from(payments), reader(broker, name, [])?);
        Ok(Self { broker: broker.clone(), name: name.into(), workload, expected, client })
    }

    fn end_offsets(&self) -> Result<Vec<i64>> {
        let ends = positions(&self.name, (0..PARTITIONS).map(|partition| (partition, Offset::End)))?;
        let ends = self.client.offsets_for_times(ends, PATIENCE)?;
        ends.elements().iter().map(|end| Ok(end.error().map(|()| end.offset().to_raw().unwrap_or(0))?)).collect()
    }

    fn rows(&self) -> Result<u64> {
        Ok(self.end_offsets()?.iter().sum::<i64>().try_into()?)
    }

    /// Visits the last `count` rows of each partition, with their keys.
    fn read_back(&self, count: i64, mut visit: impl FnMut(Value, Option<&[u8]>) -> Result<()>) -> Result<()> {
        let ends = self.end_offsets()?;
        let tails = (0..).zip(&ends).map(|(partition, end)| (partition, Offset::Offset((end - count).max(0))));
        let consumer = reader(&self.broker, &self.name, tails)?;
        for _ in 0..ends.iter().map(|&end| end.min(count)).sum() {
            let message = consumer.poll(PATIENCE).context("the output could not be read back")??;
            let row = serde_json::from_slice(message.payload().unwrap_or_default()).context("a row is not JSON")?;
            visit(row, message.key())?;
        }
        Ok(())
    }

    pub fn all_rows(&self) -> Result<Vec<Value>> {
        let mut rows = Vec::new();
        self.read_back(i64::MAX, |row, _| {
            rows.push(row);
            Ok(())
        })?;
        Ok(rows)
    }

    fn check_tails(&self, answers: &PerPayment, input: &Input) -> Result<()> {
        let mut seen = std::collections::HashSet::new();
        self.read_back(answers.checked, |row, key| {
            let cause = answers.check(&row, input)?;
            ensure!(key == Some(&cause.user().key()), "{row} is not keyed by its user");
            ensure!(seen.insert(cause.id), "wrote {row} twice");
            Ok(())
        })
    }
}

impl Output for Topic {
    async fn has_begun(&self) -> Result<bool> {
        Ok(self.rows()? > 0)
    }

    async fn progress(&self) -> Result<f64> {
        Ok(self.rows()? as f64 / self.expected as f64)
    }

    async fn is_complete(&self) -> Result<bool> {
        Ok(self.rows()? >= self.expected)
    }

    async fn latencies(&self, _: &Input, from_us: u64, deadline_us: u64) -> Result<Histogram<u64>> {
        let from_the_start = (0..PARTITIONS).map(|partition| (partition, Offset::Offset(0)));
        let (consumer, mut awaited) = (reader(&self.broker, &self.name, from_the_start)?, self.expected);
        let follow = move || {
            let (mut latencies, label, mut now) = (histogram(), Finder::new(r#""sent_us":"#), now_us());
            while awaited > 0 && now < deadline_us {
                let message = consumer.poll(Duration::from_millis(100));
                now = now_us();
                let Some(message) = message.transpose()? else { continue };
                let sent_us = message.payload().and_then(|row| number_after(&label, row));
                let sent_us = sent_us.context("a row has no sent_us")?;
                if sent_us >= from_us {
                    latencies.record(now.saturating_sub(sent_us))?;
                }
                awaited -= 1;
            }
            Ok(latencies)
        };
        tokio::task::spawn_blocking(follow).await?
    }

    async fn check(&self, input: &Input) -> Result<()> {
        let rows = self.rows()?;
        ensure!(rows == self.expected, "wrote {rows} rows for {}", self.expected);
        match &self.workload.answers {
            Answers::PerPayment(answers) => self.check_tails(answers, input),
            Answers::Few { check, .. } => check(&self.all_rows()?, input),
        }
    }

    /// Kafka Streams names its changelog after the output, so that goes too.
    async fn remove(self) -> Result<Option<u64>> {
        let metadata = self.client.fetch_metadata(None, PATIENCE)?;
        for topic in metadata.topics().iter().filter(|topic| topic.name().starts_with(&self.name)) {
            self.broker.delete_topic(topic.name()).await;
        }
        Ok(None)
    }
}

/// A consumer of the given partitions, each from the given offset.
pub fn reader(broker: &Broker, topic: &str, from: impl IntoIterator<Item = (i32, Offset)>) -> Result<BaseConsumer> {
    let consumer: BaseConsumer = broker
        .config()
        .set("group.id", "bench") // `assign` demands one. It is never joined.
        .set("enable.auto.commit", "false")
        .set("enable.auto.offset.store", "false")
        .set("fetch.queue.backoff.ms", "1")
        .create()?;
    consumer.fetch_metadata(Some(topic), PATIENCE)?;
    consumer.assign(&positions(topic, from)?)?;
    Ok(consumer)
}

fn positions(topic: &str, offsets: impl IntoIterator<Item = (i32, Offset)>) -> Result<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for (partition, offset) in offsets {
        list.add_partition_offset(topic, partition, offset)?;
    }
    Ok(list)
}

/// Parsing whole rows would take CPU from the engine under test.
fn number_after(label: &Finder<'_>, row: &[u8]) -> Option<u64> {
    let mut digits = row[label.find(row)? + label.needle().len()..].iter().take_while(|byte| byte.is_ascii_digit());
    digits.try_fold(0u64, |number, digit| number.checked_mul(10)?.checked_add(u64::from(digit - b'0')))
}
