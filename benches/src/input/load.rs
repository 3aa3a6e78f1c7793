//! Writing payments to a topic: all at once, or each when it is due.

use std::ops::Range;
use std::sync::Arc;
use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use rdkafka::producer::{BaseProducer, Producer};
use swiftwater_tests::{Broker, PATIENCE};

use super::batch_producer::BatchProducer;
use super::payment::Key;
use super::{Input, Payment, Shape, until};

/// Usual rows that may await the broker. More would only fall out of the cache.
const IN_FLIGHT: u64 = 50_000;
/// The most usual rows in a burst.
const BURST: u64 = 5000;

/// A connected producer of payments.
#[derive(Clone)]
pub struct Load {
    producer: Arc<BaseProducer>,
    topic: String,
}

impl Load {
    /// Writes all of the input now, in the large batches of a busy producer.
    pub fn preload(broker: &Broker, topic: &str, input: &Input) -> Result<()> {
        Self::new(broker, topic, input.shape, "20")?.send(input, 0..input.rows)
    }

    /// A load that holds no row back.
    pub fn connect(broker: &Broker, topic: &str, shape: &Shape) -> Result<Self> {
        Self::new(broker, topic, shape, "0")
    }

    /// Writes the payments after the primer, each when it is due.
    pub async fn pace(&self, input: Input) -> Result<()> {
        let load = self.clone();
        tokio::task::spawn_blocking(move || load.send(&input, input.primer..input.rows)).await?
    }

    fn new(broker: &Broker, topic: &str, shape: &Shape, linger_ms: &str) -> Result<Self> {
        let producer: BaseProducer = broker
            .config()
            .set("linger.ms", linger_ms)
            .set("batch.size", "262144")
            .set("compression.type", shape.compression)
            .set("max.in.flight", "5")
            .set("retries", "0") // A retry could reorder a user's payments.
            .set("queue.buffering.max.messages", "0")
            .set("delivery.report.only.error", "true")
            .create()?;
        producer.client().fetch_metadata(Some(topic), PATIENCE)?;
        Ok(Self { producer: Arc::new(producer), topic: topic.into() })
    }

    fn send(&self, input: &Input, ids: Range<u64>) -> Result<()> {
        let shape = input.shape;
        let mut topic = BatchProducer::new(&self.producer, &self.topic)?;
        let mut shares: Vec<_> = (0..shape.partitions).map(|_| Share::default()).collect();
        let mut payments = ids.map(|id| shape.payment(id)).peekable();
        while let Some(due) = payments.peek().map(|&payment| input.sent_us(payment)) {
            // The burst is made before it is due, so that making it adds nothing to its latency.
            let burst = std::iter::from_fn(|| payments.next_if(|&payment| input.sent_us(payment) == due));
            for payment in burst.take((BURST / shape.weight) as usize) {
                shares[payment.partition() as usize].push(payment, due);
            }
            self.await_room((IN_FLIGHT / shape.weight) as i32);
            sleep(until(due));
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
    rows: Vec<(Key, Range<usize>)>,
}

impl Share {
    fn push(&mut self, payment: Payment, sent_us: u64) {
        let start = self.values.len();
        payment.write(sent_us, &mut self.values);
        self.rows.push((payment.user().key(), start..self.values.len()));
    }

    fn rows(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.rows.iter().map(|(key, value)| (&key[..], &self.values[value.clone()]))
    }

    fn clear(&mut self) {
        self.values.clear();
        self.rows.clear();
    }
}
