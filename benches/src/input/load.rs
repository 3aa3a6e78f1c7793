//! Writing payments to a topic: all at once, or each when it is due.

use std::ops::Range;
use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use rdkafka::producer::{BaseProducer, Producer};
use swiftwater_tests::{Broker, PATIENCE};

use super::batch_producer::BatchProducer;
use super::{Input, PARTITIONS, PRIMER, Payment, now_us};

/// Rows that may await the broker. More would only fall out of the cache.
const IN_FLIGHT: i32 = 50_000;

/// A connected producer of payments. Its calls block.
pub struct Load {
    producer: BaseProducer,
    topic: String,
}

impl Load {
    /// Writes a backlog, in the large batches of a busy producer.
    pub fn preload(broker: &Broker, topic: &str, rows: u64) -> Result<()> {
        Self::new(broker, topic, "20")?.send(&Input::backlog(rows), 0..rows)
    }

    /// Writes the primer, and returns a load that is ready for the rest.
    pub fn prime(broker: &Broker, topic: &str) -> Result<Self> {
        let load = Self::new(broker, topic, "0")?;
        load.send(&Input::backlog(PRIMER), 0..PRIMER)?;
        Ok(load)
    }

    /// Writes the payments after the primer, each when it is due.
    pub fn pace(self, input: &Input) -> Result<()> {
        self.send(input, PRIMER..input.rows)
    }

    fn new(broker: &Broker, topic: &str, linger_ms: &str) -> Result<Self> {
        let producer: BaseProducer = broker
            .config()
            .set("linger.ms", linger_ms)
            .set("batch.size", "262144")
            .set("max.in.flight", "5")
            .set("retries", "0") // A retry could reorder a user's payments.
            .set("queue.buffering.max.messages", "0")
            .set("delivery.report.only.error", "true")
            .create()?;
        producer.client().fetch_metadata(Some(topic), PATIENCE)?;
        Ok(Self { producer, topic: topic.into() })
    }

    fn send(&self, input: &Input, ids: Range<u64>) -> Result<()> {
        let mut topic = BatchProducer::new(&self.producer, &self.topic)?;
        let mut shares: [Share; PARTITIONS as usize] = Default::default();
        let mut payments = ids.map(|id| Payment { id }).peekable();
        while let Some(due) = payments.peek().map(|&payment| input.sent_us(payment)) {
            // The burst is made before it is due, so that making it adds nothing to its latency.
            while let Some(payment) = payments.next_if(|&payment| input.sent_us(payment) == due) {
                let user = payment.user();
                shares[user.partition() as usize].push(user.key(), payment, due);
            }
            self.await_room(IN_FLIGHT);
            sleep(Duration::from_micros(due.saturating_sub(now_us())));
            for (partition, share) in (0..).zip(&mut shares) {
                topic.send(partition, share.rows())?;
                share.clear();
            }
        }
        self.await_room(0);
        Ok(())
    }

    fn await_room(&self, in_flight: i32) {
        while self.producer.in_flight_count() > in_flight {
            self.producer.poll(Duration::ZERO);
            sleep(Duration::from_micros(500));
        }
    }
}

/// One partition's part of a burst.
#[derive(Default)]
struct Share {
    values: Vec<u8>,
    rows: Vec<([u8; 10], Range<usize>)>,
}

impl Share {
    fn push(&mut self, key: [u8; 10], payment: Payment, sent_us: u64) {
        let start = self.values.len();
        payment.write_json(sent_us, &mut self.values);
        self.rows.push((key, start..self.values.len()));
    }

    fn rows(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.rows.iter().map(|(key, value)| (&key[..], &self.values[value.clone()]))
    }

    fn clear(&mut self) {
        self.values.clear();
        self.rows.clear();
    }
}
