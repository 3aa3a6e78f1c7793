//! A running aggregate: each payment updates its user's row.
//! Reads `STORAGE`, `BROKERS`, `IN` and `OUT` from the environment.

use swiftwater::env;
use swiftwater::prelude::*;

const PAYMENT: &str = "id BIGINT, user_id STRING, merchant_id BIGINT, amount BIGINT, sent_us BIGINT";

#[tokio::main]
async fn main() -> swiftwater::Result<()> {
    let mut pipeline = Pipeline::new("totals").storage(env("STORAGE")?);
    let kafka = Kafka::new(env("BROKERS")?);

    let totals = pipeline
        .read_stream(kafka.clone().subscribe(env("IN")?).starting_offsets("earliest").json(PAYMENT))?
        .group_by(["user_id"])
        .agg(["count(*) AS n", "sum(amount) AS total", "max(sent_us) AS sent_us"])?;

    pipeline.create_sink("out", kafka.topic(env("OUT")?).write_json().key_column("user_id"))?;
    pipeline.update_flow("totals", "out", totals).trigger(Trigger::real_time("10 seconds")?);
    pipeline.cli().await
}
