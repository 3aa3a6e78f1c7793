//! The workloads that Swiftwater runs from its Rust API. They read the same variables as the files in `examples/`.
//!
//! This is a program apart from the harness, which would otherwise get Swiftwater's allocator and pass it on to the
//! yardsticks.

mod alarms;
mod unusual;

use clap::Parser;
use swiftwater::env;
use swiftwater::prelude::*;

const PAYMENT: &str = "id BIGINT, user_id STRING, merchant_id BIGINT, amount BIGINT, sent_us BIGINT";
const TOTALS: [&str; 3] = ["count(*) AS n", "sum(amount) AS total", "max(sent_us) AS sent_us"];

#[derive(Parser)]
enum Workload {
    Copy,
    Enrich,
    Totals,
    Handler,
    Windowed,
    Timers,
    Velocity {
        /// About how many rows a window holds.
        rows: u64,
    },
}

#[tokio::main]
async fn main() -> swiftwater::Result<()> {
    let workload = Workload::parse();
    let mut pipeline = Pipeline::new("bench").storage(env("STORAGE")?);
    let kafka = Kafka::new(env("BROKERS")?);
    let source = kafka.clone().subscribe(env("IN")?).starting_offsets("earliest");
    let payments = pipeline.read_stream(source.clone().json(PAYMENT))?;
    let raw = kafka.topic(env("OUT")?);
    let sink = raw.clone().write_json();
    let by_user = sink.clone().key_column("user_id");

    let (rows, sink) = match workload {
        Workload::Copy => (pipeline.read_stream(source)?.select(["key", "value"])?, raw),
        Workload::Enrich => (enrich(&mut pipeline, payments).await?, by_user),
        Workload::Totals => (payments.group_by(["user_id"]).agg(TOTALS)?, by_user),
        Workload::Handler => (payments.group_by(["user_id"]).transform_with_state(unusual::Unusual)?, by_user),
        Workload::Windowed => (windowed(&mut pipeline, payments)?, sink),
        Workload::Timers => (payments.group_by(["id"]).transform_with_state(alarms::Alarms)?, sink),
        Workload::Velocity { rows } => (velocity(&mut pipeline, payments, rows)?, by_user),
    };
    pipeline.create_sink("out", sink)?;
    match workload {
        Workload::Totals => pipeline.update_flow("bench", "out", rows),
        _ => pipeline.append_flow("bench", "out", rows),
    };
    pipeline.run().await
}

async fn enrich(pipeline: &mut Pipeline, payments: Stream) -> swiftwater::Result<Stream> {
    let merchants = pipeline.read(Csv::new(env("MERCHANTS")?).schema("merchant_id BIGINT, merchant STRING")).await?;
    let joined = payments.filter("amount % 10 <> 0")?.join(broadcast(merchants), ["merchant_id"])?;
    joined.select(["id", "user_id", "merchant", "amount", "sent_us"])
}

fn windowed(pipeline: &mut Pipeline, payments: Stream) -> swiftwater::Result<Stream> {
    pipeline.create_view("payments", payments.with_watermark("to_timestamp_micros(sent_us) AS ts", "240 ms")?)?;
    pipeline.sql(
        "SELECT merchant_id, CAST(window.start AS BIGINT) AS start_us, count(*) AS n
         FROM payments GROUP BY merchant_id, window(ts, '250 ms')",
    )
}

/// A user pays too seldom to fill a window, so the key is one of eight cards. Each card stays in one partition, which
/// fixes the order of its rows. Payments are a microsecond apart.
fn velocity(pipeline: &mut Pipeline, payments: Stream, rows: u64) -> swiftwater::Result<Stream> {
    let cards = payments.with_column("card", "_partition * 4 + id % 4")?;
    pipeline.create_view("payments", cards.with_watermark("to_timestamp_micros(id) AS ts", "0 ms")?)?;
    let recent = format!("(PARTITION BY card ORDER BY ts RANGE INTERVAL '{} microseconds' PRECEDING)", rows * 8);
    pipeline.sql(format!(
        "SELECT id, user_id, count(*) OVER {recent} AS n, sum(amount) OVER {recent} AS total,
         max(amount) OVER {recent} AS highest FROM payments"
    ))
}
