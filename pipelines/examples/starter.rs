//! Counts made-up orders for each shop, and prints every change. It needs no other system.
//!
//! With no arguments it runs until Ctrl-C. `check` shows its plan, and `preview` its first rows.

use swiftwater::prelude::*;

#[tokio::main]
async fn main() -> swiftwater::Result<()> {
    // With `.storage("checkpoints")`, a run goes on from where the last one stopped.
    let mut pipeline = Pipeline::new(env!("CARGO_PKG_NAME"));

    // To read JSON from Kafka:
    // Kafka::new("localhost:9092").subscribe("orders").json("value BIGINT, timestamp TIMESTAMP")
    let orders_by_shop = pipeline
        .read_stream(Rate::new().rows_per_second(2))?
        .select(["value % 3 AS shop", "timestamp"])?
        .group_by(["shop"])
        .agg(["count(*) AS orders", "max(timestamp) AS latest"])?;

    // To keep a table in Postgres up to date:
    // Postgres::url(swiftwater::env("DATABASE_URL")?).table("orders_by_shop")
    pipeline.create_sink("out", Console::new())?;
    pipeline.update_flow("orders_by_shop", "out", orders_by_shop);
    pipeline.cli().await
}
