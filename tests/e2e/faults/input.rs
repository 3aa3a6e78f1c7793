//! A steady trickle of messages, some of them bad, and the record of what was sent.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::json;
use swiftwater_tests::{Broker, PATIENCE};
use tokio::task::JoinHandle;

const PARTITIONS: usize = 3;
const PAUSE: Duration = Duration::from_millis(100);
const HOT_KEYS: i64 = 3;

pub struct Message {
    pub partition: i32,
    pub offset: i64,
    /// `None` is a message that is not JSON.
    pub payment: Option<Payment>,
}

#[derive(Clone, Copy)]
pub struct Payment {
    pub id: i64,
    pub key: i64,
    pub amount: i64,
}

pub struct Feed {
    pub broker: Broker,
    pub topic: String,
    /// Dropping it ends the feed.
    going: mpsc::Sender<()>,
    sent: JoinHandle<Vec<Message>>,
}

impl Feed {
    pub async fn start(broker: &Broker, seed: u64) -> Self {
        let (topic, (going, ended)) = (broker.topic(PARTITIONS as i32).await, mpsc::channel());
        let producer = broker.config().set("enable.idempotence", "true").set("message.timeout.ms", "0").create();
        let (producer, name) = (producer.unwrap(), topic.clone());
        let sent = tokio::task::spawn_blocking(move || send_until(&ended, &producer, &name, seed));
        Self { broker: broker.clone(), topic, going, sent }
    }

    /// Every message, in the order of sending.
    pub async fn finish(self) -> Vec<Message> {
        drop(self.going);
        let sent = self.sent.await.unwrap();
        let stored: i64 = self.broker.end_offsets(&self.topic).await.iter().sum();
        assert_eq!(stored, sent.len() as i64, "the input itself was lost or repeated");
        sent
    }
}

fn send_until(ended: &mpsc::Receiver<()>, producer: &BaseProducer, topic: &str, seed: u64) -> Vec<Message> {
    let (mut random, mut sent, mut ends) = (StdRng::seed_from_u64(seed), Vec::new(), [0; PARTITIONS]);
    while ended.recv_timeout(PAUSE) == Err(RecvTimeoutError::Timeout) {
        // A key keeps to one partition, so its running totals have one right order.
        let partition = random.random_range(0..PARTITIONS);
        for _ in 0..random.random_range(1..=3) {
            let id = sent.len() as i64;
            // A few keys live for ever. The others go cold, so that no later row can cover up a lost one.
            let age = if random.random_ratio(1, 3) { 0 } else { HOT_KEYS + id / 10 };
            let key = (random.random_range(0..HOT_KEYS) + age) * PARTITIONS as i64 + partition as i64;
            let amount = if random.random_ratio(1, 60) { 0 } else { random.random_range(1..=1000) };
            let payment = random.random_ratio(59, 60).then_some(Payment { id, key, amount });
            let json = |_| json!({ "id": id, "k": key, "amount": amount }).to_string();
            let text = payment.map_or("{\"id\":".to_owned(), json);
            producer.send(BaseRecord::<(), _>::to(topic).partition(partition as i32).payload(&text)).unwrap();
            sent.push(Message { partition: partition as i32, offset: ends[partition], payment });
            ends[partition] += 1;
        }
        producer.poll(Duration::ZERO);
    }
    // `finish` notices what did not arrive.
    producer.flush(PATIENCE / 8).ok();
    sent
}
