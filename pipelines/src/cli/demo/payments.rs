//! The demo's made-up payments.

use std::convert::Infallible;
use std::time::Duration;

use rand::Rng;
use rdkafka::ClientConfig;
use rdkafka::producer::{BaseRecord, DefaultProducerContext, ThreadedProducer};
use swiftwater_engine::{Error, Result};

use super::broker::Broker;

pub(super) const PER_SECOND: u32 = 1000;
pub(super) const SCHEMA: &str = "user_id STRING, amount BIGINT";
const USERS: u32 = 500;

/// Writes payments at a steady rate. Each is stamped as it is sent, so its trip to the broker counts as latency.
pub(super) async fn send(broker: &Broker) -> Result<Infallible> {
    let failed = |cause| Error::unavailable(format!("cannot send payments to {}: {cause}", broker.address));
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", &broker.address).set("linger.ms", "0");
    let producer: ThreadedProducer<DefaultProducerContext> = config.create().map_err(failed)?;
    let mut ticks = tokio::time::interval(Duration::from_secs(1) / PER_SECOND);
    loop {
        ticks.tick().await;
        let user = format!("user-{}", rand::rng().random_range(0..USERS));
        let payment = serde_json::json!({ "user_id": user, "amount": rand::rng().random_range(1..=200) }).to_string();
        producer
            .send(BaseRecord::to(&broker.payments).key(&user).payload(&payment))
            .map_err(|(cause, _)| failed(cause))?;
    }
}
