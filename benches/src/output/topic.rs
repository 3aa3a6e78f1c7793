//! Output to Kafka: progress by end offsets, latency by a consumer.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use hdrhistogram::Histogram;
use memchr::memmem::Finder;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, Offset};
use serde_json::Value;
use swiftwater_tests::{Broker, PATIENCE};

use super::reading::{positions, read_to_the_end, reader};
use super::{Output, histogram};
use crate::input::{Input, now_us};
use crate::workload::{Answers, PerPayment, Workload};

const ALL: i64 = i64::MAX;
const STRETCHES: i64 = 20;

pub struct Topic {
    broker: Broker,
    name: String,
    workload: &'static Workload,
    expected: u64,
    /// Then offsets also count markers and aborted rows, and every row is checked.
    transactional: bool,
    /// Never fetches, since a question would wait behind a fetch on the same connection.
    client: BaseConsumer,
}

impl Topic {
    pub async fn create(
        broker: &Broker,
        name: &str,
        workload: &'static Workload,
        input: &Input,
        transactional: bool,
    ) -> Result<Self> {
        broker.create_topic(name, workload.shape.partitions, &[]).await;
        let (expected, client) = (workload.answers.rows_from(input), reader(broker, name, [])?);
        Ok(Self { broker: broker.clone(), name: name.into(), workload, expected, transactional, client })
    }

    fn end_offsets(&self) -> Result<Vec<i64>> {
        let ends = (0..self.workload.shape.partitions).map(|partition| (partition, Offset::End));
        let ends = self.client.offsets_for_times(positions(&self.name, ends)?, PATIENCE)?;
        ends.elements().iter().map(|end| Ok(end.error().map(|()| end.offset().to_raw().unwrap_or(0))?)).collect()
    }

    fn offsets(&self) -> Result<u64> {
        Ok(self.end_offsets()?.iter().sum::<i64>().try_into()?)
    }

    fn rows(&self) -> Result<u64> {
        if !self.transactional {
            return self.offsets();
        }
        let mut rows = 0;
        self.read_back(ALL, |_| {
            rows += 1;
            Ok(())
        })?;
        Ok(rows)
    }

    /// How many transactions wrote the answers to `input`. Each leaves a marker in each partition.
    pub fn transactions(&self, input: &Input) -> Result<f64> {
        let markers = self.offsets()?.saturating_sub(self.workload.answers.rows_from(input));
        Ok(markers as f64 / f64::from(self.workload.shape.partitions))
    }

    /// Where each partition's last `count` offsets begin.
    fn tails(&self, count: i64) -> Result<impl Iterator<Item = (i32, Offset)>> {
        Ok((0..)
            .zip(self.end_offsets()?)
            .map(move |(partition, end)| (partition, Offset::Offset((end - count).max(0)))))
    }

    fn read_back(&self, count: i64, visit: impl FnMut(&BorrowedMessage<'_>) -> Result<()>) -> Result<()> {
        read_to_the_end(&self.broker, &self.name, self.tails(count)?, visit)
    }

    pub fn all_rows(&self) -> Result<Vec<Value>> {
        let mut rows = Vec::new();
        self.read_back(ALL, |message| parse(message).map(|row| rows.push(row)))?;
        Ok(rows)
    }

    /// Checks stretches of rows all along each partition, up to its last. Rows may repeat. Returns how many it saw.
    pub fn check_samples(&self, input: &Input) -> Result<i64> {
        let Answers::PerPayment(answers) = &self.workload.answers else { anyhow::bail!("no row can be checked alone") };
        let (consumer, mut checked) = (reader(&self.broker, &self.name, [])?, 0);
        for (partition, end) in (0..).zip(self.end_offsets()?) {
            for stretch in 1..=STRETCHES {
                let (stop, rows) = (end * stretch / STRETCHES, answers.checked.min(end / STRETCHES));
                consumer.assign(&positions(&self.name, [(partition, Offset::Offset(stop - rows))])?)?;
                for _ in 0..rows {
                    answers.check(
                        &parse(&consumer.poll(PATIENCE).context("the output could not be read back")??)?,
                        input,
                    )?;
                }
                checked += rows;
            }
        }
        Ok(checked)
    }

    fn check_tails(&self, answers: &PerPayment, input: &Input) -> Result<()> {
        let mut seen = std::collections::HashSet::new();
        self.read_back(if self.transactional { ALL } else { answers.checked }, |message| {
            let row = parse(message)?;
            let cause = answers.check(&row, input)?;
            ensure!(message.key() == Some(&*cause.user().key()), "{row} is not keyed by its user");
            ensure!(seen.insert(cause.id), "wrote {row} twice");
            Ok(())
        })?;
        ensure!(!seen.is_empty(), "no row could be read back");
        Ok(())
    }
}

impl Output for Topic {
    async fn has_begun(&self) -> Result<bool> {
        Ok(self.offsets()? > 0)
    }

    async fn progress(&self) -> Result<f64> {
        Ok(self.offsets()? as f64 / self.expected as f64)
    }

    async fn has_answered(&self, input: &Input) -> Result<bool> {
        let expected = self.workload.answers.rows_from(input);
        Ok(self.offsets()? >= expected && self.rows()? >= expected)
    }

    async fn latencies(&self, input: &Input, from_us: u64, deadline_us: u64) -> Result<Histogram<u64>> {
        let consumer = reader(&self.broker, &self.name, self.tails(0)?)?;

        let mut awaited = self.workload.answers.rows_after_primer(input);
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
        let (rows, expected) = (self.rows()?, self.workload.answers.rows_from(input));
        ensure!(rows == expected, "wrote {rows} rows for {expected}");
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

fn parse(message: &BorrowedMessage<'_>) -> Result<Value> {
    serde_json::from_slice(message.payload().unwrap_or_default()).context("a row is not JSON")
}

/// Parsing whole rows would take CPU from the engine under test.
fn number_after(label: &Finder<'_>, row: &[u8]) -> Option<u64> {
    let mut digits = row[label.find(row)? + label.needle().len()..].iter().take_while(|byte| byte.is_ascii_digit());
    digits.try_fold(0u64, |number, digit| number.checked_mul(10)?.checked_add(u64::from(digit - b'0')))
}
