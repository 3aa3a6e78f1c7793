//! Making the runs, and keeping the servers up for runs by hand.

use anyhow::{Context, Result, ensure};
use swiftwater_tests::connect;

use crate::engine::{Binaries, Engine, Places};
use crate::input::{Input, PARTITIONS, PRIMER, Shape};
use crate::measure::{Pace, Run, Schedule, Setting};
use crate::options::{Options, Test};
use crate::output::create_totals_table;
use crate::plan::one_round;
use crate::report::{self, Verdict};
use crate::servers::Servers;
use crate::workload::{COPY, Target};

pub async fn run(options: &Options) -> Result<()> {
    let round = one_round(options);
    ensure!(!round.is_empty(), "none of these engines has any of these workloads in any of these tests");
    for engine in options.engines.iter().filter(|&&engine| round.iter().any(|run| run.engine == engine)) {
        engine.prepare()?;
    }
    let needs_database = round.iter().any(|run| run.workload.target == Target::Table);
    let mut servers = Servers::open(options.brokers.as_deref(), options.database_url.as_deref(), needs_database).await;
    if options.brokers.is_none() {
        warm_broker(&servers, options.broker_warm_up).await?;
    } else {
        servers.distant_brokers.clone_from(&options.distant_brokers);
    }

    let (mut outcomes, total) = (Vec::new(), round.len() * options.repeats as usize);
    for run in round.iter().cycle().take(total) {
        let outcome = run.measure(&servers, &options.binaries).await?;
        eprintln!("[{}/{total}] {outcome}", outcomes.len() + 1);
        report::append(&options.results, &outcome)?;
        outcomes.push(outcome);
    }
    print!("{}", report::table(&outcomes));
    let failures = outcomes.iter().filter(|outcome| matches!(outcome.verdict, Verdict::Failed(_))).count();
    ensure!(failures == 0, "{failures} of {total} runs failed");
    Ok(())
}

/// The broker is a JVM too. Without this, the first engine would pay for its compilation.
pub async fn warm_broker(servers: &Servers, seconds: u64) -> Result<()> {
    if seconds > 0 {
        eprintln!("Warming the broker for {seconds} s");
        let pace = Pace::Live(Schedule { primer: PRIMER, rate: 40_000, warm_up: 0, seconds });
        Run {
            test: Test::Latency,
            engine: Engine::Relay,
            tuning: None,
            workload: &COPY,
            pace,
            setting: Setting::Usual,
        }
        .measure(servers, &Binaries::default())
        .await?;
    }
    Ok(())
}

/// Prints the environment for the files in `examples/`, and waits for Ctrl-C.
pub async fn serve(rows: u64, broker_warm_up: u64) -> Result<()> {
    let servers = Servers::open(None, None, true).await;
    warm_broker(&servers, broker_warm_up).await?;
    let backlog = servers.backlog(&Input::backlog(&Shape::USUAL, rows)).await?;
    let places = Places::new(&servers, Setting::Usual, &backlog, "by_hand")?;
    // Nobody deletes this topic between runs, so the broker keeps it small.
    let limits = [("segment.bytes", "268435456"), ("retention.bytes", "268435456"), ("file.delete.delay.ms", "0")];
    servers.broker.create_topic(places.output, PARTITIONS, &limits).await;
    let url = servers.database_url.as_deref().context("no database")?;
    create_totals_table(&connect(url).await, places.output).await?;

    for (name, value) in places.environment(&Shape::USUAL) {
        println!("export {name}='{value}'");
    }
    eprintln!("Ready. By hand:  swiftwater run examples/totals.toml --available-now --full-refresh");
    let (near, far) = (servers.broker.brokers(), servers.distant_brokers.as_deref().context("no proxy")?);
    eprintln!("To measure:      benches/run --brokers {near} --distant-brokers {far} --database-url {url}");
    Ok(tokio::signal::ctrl_c().await?)
}
