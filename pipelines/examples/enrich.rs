//! Decode JSON, filter, join a static table, encode JSON.
//! Reads `STORAGE`, `BROKERS`, `IN`, `OUT` and `MERCHANTS` (a CSV file) from the environment.

use swiftwater::env;
use swiftwater::prelude::*;

const PAYMENT: &str = "id BIGINT, user_id STRING, merchant_id BIGINT, amount BIGINT, sent_us BIGINT";

#[tokio::main]
async fn main() -> swiftwater::Result<()> {
    let mut pipeline = Pipeline::new("enrich").storage(env("STORAGE")?);
    let kafka = Kafka::new(env("BROKERS")?);

    let merchants = pipeline.read(Csv::new(env("MERCHANTS")?).schema("merchant_id BIGINT, merchant STRING")).await?;
    let enriched = pipeline
        .read_stream(kafka.clone().subscribe(env("IN")?).starting_offsets("earliest").json(PAYMENT))?
        .filter("amount % 10 <> 0")?
        .join(broadcast(merchants), ["merchant_id"])?
        .select(["id", "user_id", "merchant", "amount", "sent_us"])?;

    pipeline.create_sink("out", kafka.topic(env("OUT")?).write_json().key_column("user_id"))?;
    pipeline.update_flow("enrich", "out", enriched).trigger(Trigger::real_time("10 seconds")?);
    pipeline.cli().await
}
