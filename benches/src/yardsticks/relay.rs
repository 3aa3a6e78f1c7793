//! A plain rdkafka loop that copies one topic to another.

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::types::RDKafkaErrorCode::QueueFull;
use rdkafka::{Message, Offset};
use swiftwater_tests::{Broker, PATIENCE};

use crate::input::PARTITIONS;
use crate::output::reader;

#[derive(Args)]
pub struct Relay {
    brokers: String,
    input: String,
    output: String,
    linger_ms: String,
}

impl Relay {
    pub fn run(self) -> Result<()> {
        let broker = Broker::at(&self.brokers);
        let producer: BaseProducer = broker
            .config()
            .set("linger.ms", self.linger_ms)
            .set("batch.size", "262144")
            .set("enable.idempotence", "true")
            .set("partitioner", "murmur2_random")
            .set("delivery.report.only.error", "true")
            .create()?;
        producer.client().fetch_metadata(Some(&self.output), PATIENCE)?;
        let consumer = reader(&broker, &self.input, (0..PARTITIONS).map(|partition| (partition, Offset::Offset(0))))?;
        for message in &consumer {
            let message = message?;
            let mut record =
                BaseRecord { key: message.key(), payload: message.payload(), ..BaseRecord::to(&self.output) };
            while let Err((error, refused)) = producer.send(record) {
                anyhow::ensure!(error.rdkafka_error_code() == Some(QueueFull), error);
                std::thread::sleep(Duration::from_millis(1));
                record = refused;
            }
        }
        Ok(())
    }
}
