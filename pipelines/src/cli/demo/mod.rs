//! `swiftwater demo`: payments go into Kafka, through a running aggregate and back to Kafka, with the latency shown.

mod broker;
mod payments;

use std::num::NonZeroU32;
use std::time::Duration;

use broker::Broker;
use swiftwater_connectors::kafka::Kafka;
use swiftwater_engine::{Error, Result};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::progress::{grouped, progress_line};
use super::terminal::{print, try_print};
use crate::Pipeline;
use crate::pipeline::Signals;

const QUERY: &str = "SELECT user_id, count(*) AS n, sum(amount) AS total FROM payments GROUP BY user_id";

#[derive(clap::Args)]
pub(super) struct DemoFlags {
    /// Use this Kafka cluster. The demo creates two topics there, and deletes them at its end
    #[arg(long, value_name = "HOST:PORT")]
    brokers: Option<String>,
    /// End after this many seconds, and not only at Ctrl-C
    #[arg(long, value_name = "N")]
    seconds: Option<NonZeroU32>,
    /// Serve the dashboard here. Port 0 takes any that is free
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0")]
    listen: String,
}

pub(super) async fn demo(DemoFlags { brokers, seconds, listen }: DemoFlags) -> Result<()> {
    let signals = Signals::listen()?;
    let broker = match brokers {
        Some(address) => Broker::real(address).await?,
        None => Broker::simulated()?,
    };
    let length = seconds.map_or(Duration::MAX, |seconds| Duration::from_secs(seconds.get().into()));
    let outcome = run(&broker, length, &listen, &signals).await;
    outcome.and(broker.clean_up().await)
}

async fn run(broker: &Broker, length: Duration, listen: &str, signals: &Signals) -> Result<()> {
    let checkpoints =
        tempfile::tempdir().map_err(|cause| Error::external(format!("cannot make a temporary folder: {cause}")))?;
    let mut pipeline = totals(broker)?.storage(&checkpoints);
    let (reports, mut lines) = unbounded_channel();
    pipeline.listen(listen).report_every(Duration::from_secs(1)).on_progress(move |progress| {
        reports.send(progress_line(progress)).ok();
    });
    let running = pipeline.start().await?;
    print(introduction(broker, running.dashboard_url().unwrap_or_default()))?;
    let outcome = tokio::select! {
        Err(error) = payments::send(broker) => Err(error),
        outcome = running.await_termination() => outcome,
        outcome = show(&mut lines) => outcome,
        () = signals.first() => Ok(()),
        () = tokio::time::sleep(length) => Ok(()),
    };
    outcome.and(running.stop().await)?;
    print("\nNext, `swiftwater init NAME` writes a pipeline of your own.")
}

/// Returns once nobody reads the lines.
async fn show(lines: &mut UnboundedReceiver<String>) -> Result<()> {
    while let Some(line) = lines.recv().await
        && try_print(line)?
    {}
    Ok(())
}

fn totals(broker: &Broker) -> Result<Pipeline> {
    let mut source = Kafka::new(&broker.address).subscribe(&broker.payments).json(payments::SCHEMA);
    if broker.is_simulated() {
        // Unlike Kafka, the mock sits out the whole wait of an empty fetch even if a message arrives meanwhile.
        source = source.option("kafka.fetch.wait.max.ms", 1);
    }
    let sink = Kafka::new(&broker.address).topic(&broker.totals).write_json();
    let mut pipeline = Pipeline::new("swiftwater-demo");
    pipeline.create_view("payments", pipeline.read_stream(source.starting_offsets("earliest"))?)?;
    pipeline.create_sink("totals", sink.key_column("user_id"))?;
    pipeline.update_flow("totals", "totals", pipeline.sql(QUERY)?);
    Ok(pipeline)
}

fn introduction(broker: &Broker, dashboard: &str) -> String {
    let Broker { address, payments, totals, .. } = broker;
    let place = if broker.is_simulated() {
        "a simulated Kafka broker inside this process (`--brokers` uses a real one)".to_owned()
    } else {
        format!("Kafka at {address}")
    };
    format!(
        "Broker:  {place}\n\
         Input:   {rate} made-up payments a second, as JSON, in topic {payments}\n\
         Query:   {QUERY}\n\
         Output:  the user's new totals after every payment, in topic {totals}\n\
         Latency: from a payment's timestamp until the broker acknowledges its result\n\n\
         The dashboard is at {dashboard}\n\
         Ctrl-C stops the demo.\n",
        rate = grouped(payments::PER_SECOND.into()),
    )
}
