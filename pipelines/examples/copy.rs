//! Kafka to Kafka, untouched. Reads `STORAGE`, `BROKERS`, `IN` and `OUT` from the environment.

use swiftwater::env;
use swiftwater::prelude::*;

#[tokio::main]
async fn main() -> swiftwater::Result<()> {
    let mut pipeline = Pipeline::new("copy").storage(env("STORAGE")?);
    let kafka = Kafka::new(env("BROKERS")?);

    let payments = pipeline.read_stream(kafka.clone().subscribe(env("IN")?).starting_offsets("earliest"))?;

    pipeline.create_sink("out", kafka.topic(env("OUT")?))?;
    pipeline.update_flow("copy", "out", payments.select(["key", "value"])?).trigger(Trigger::real_time("10 seconds")?);
    pipeline.cli().await
}
