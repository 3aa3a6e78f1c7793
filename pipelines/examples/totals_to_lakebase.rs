//! A running aggregate in SQL, upserted into Lakebase.
//!
//! Reads `STORAGE`, `BROKERS`, `IN`, `ENDPOINT` (`project.branch`) and `OUT` (the table) from the environment. The
//! workspace and its credentials come from the `DATABRICKS_*` variables or a profile.

use swiftwater::env;
use swiftwater::prelude::*;

const PAYMENT: &str = "id BIGINT, user_id STRING, merchant_id BIGINT, amount BIGINT, sent_us BIGINT";

#[tokio::main]
async fn main() -> swiftwater::Result<()> {
    let mut pipeline = Pipeline::new("totals_to_lakebase").storage(env("STORAGE")?);

    let payments = Kafka::new(env("BROKERS")?).subscribe(env("IN")?).starting_offsets("earliest").json(PAYMENT);
    pipeline.create_view("payments", pipeline.read_stream(payments)?)?;
    let totals = pipeline.sql(
        "SELECT user_id, count(*) AS n, sum(amount) AS total, max(sent_us) AS sent_us FROM payments GROUP BY user_id",
    )?;

    pipeline.create_sink("out", Lakebase::endpoint(env("ENDPOINT")?).table(env("OUT")?).upsert_key(["user_id"]))?;
    pipeline.update_flow("totals", "out", totals).trigger(Trigger::real_time("10 seconds")?);
    pipeline.cli().await
}
